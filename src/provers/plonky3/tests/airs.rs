//! The tests' own AIRs. They are one type, because the stock prover is compiled again for each type of AIR.

use super::example::Cubes;
use crate::provers::plonky3::convert::HostMatrix;
use p3_air::{Air, AirBuilder, BaseAir, ExtensionBuilder, WindowAccess};
use p3_field::PrimeCharacteristicRing;
use p3_goldilocks::Goldilocks;
use p3_matrix::Matrix;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use std::borrow::Cow;

/// The columns of a random AIR that hold any values, and the columns that are computed from them.
const FREE: usize = 3;
const DERIVED: usize = 6;

/// An AIR whose derived columns are random polynomials in the free columns and the preprocessed ones, on this row and the next, and in
/// the periodic columns and the public values.
#[derive(Clone)]
pub struct Random {
    /// Each step is an operation, by its number, on two inputs or earlier steps.
    steps: Vec<[usize; 3]>,
    preprocessed: HostMatrix,
    periodic: Vec<Vec<Goldilocks>>,
}

fn elements(rng: &mut Rng, count: usize) -> Vec<Goldilocks> {
    (0..count)
        .map(|_| {
            Goldilocks::new(if rng.random_ratio(1, 4) { u64::MAX - rng.random::<u32>() as u64 } else { rng.random() })
        })
        .collect()
}

impl Random {
    /// The derived values, from the inputs in the order of the type's description.
    fn derive<E: PrimeCharacteristicRing>(&self, mut values: Vec<E>) -> Vec<E> {
        for &[operation, x, y] in &self.steps {
            let (x, y) = (values[x].clone(), values[y].clone());
            values.push(match operation {
                0 => x + y,
                1 => x - y,
                2 => E::from_u64(u64::MAX / 3) - x,
                3 => -x + y * E::NEG_ONE.double(),
                _ => x * y,
            });
        }
        values.split_off(values.len() - DERIVED)
    }

    /// An AIR of this degree with about this many steps, a trace of `rows` rows for it, and the public values.
    pub fn with_trace(degree: usize, steps: usize, rows: usize) -> (TestAir, HostMatrix, Vec<Goldilocks>) {
        let rng = &mut Rng::seed_from_u64((degree + steps + rows) as u64);
        let periodic = [2, 8].map(|period: usize| elements(rng, period.min(rows))).into();
        let mut air = Self { steps: Vec::new(), preprocessed: HostMatrix::new(elements(rng, 2 * rows), 2), periodic };
        let mut degrees = [vec![1; 2 * FREE + 6], vec![0; 2]].concat();
        while air.steps.len() < steps {
            // The first steps raise a column to the full degree. Later ones each use the one before, so that all of them count.
            let [x, y] = [degrees.len() - 1, rng.random_range(0..degrees.len())];
            let step = match air.steps.len() {
                0 => [4, 0, 0],
                done if done < degree - 1 => [4, x, 0],
                done if done % 2 == 1 => [rng.random_range(0..4), x, x - 1],
                _ => [rng.random_range(0..8), y, rng.random_range(0..degrees.len())],
            };
            let [x, y] = [degrees[step[1]], degrees[step[2]]];
            if let result @ ..=7 = if step[0] < 4 { x.max(y) } else { x + y }
                && result <= degree
            {
                degrees.push(result);
                air.steps.push(step);
            }
        }
        let free = HostMatrix::new(elements(rng, FREE * rows), FREE);
        let public_values = vec![free.values[0], free.values[FREE * rows - 1]];
        let row = |row: usize| {
            let both = |matrix: &HostMatrix| {
                [row, (row + 1) % rows].map(|row| matrix.row_slice(row).unwrap().to_vec()).concat()
            };
            let periodic = air.periodic.iter().map(|column| column[row % column.len()]).collect();
            let inputs = [both(&free), both(&air.preprocessed), periodic, public_values.clone()].concat();
            [inputs[..FREE].to_vec(), air.derive(inputs)].concat()
        };
        let trace = HostMatrix::new((0..rows).flat_map(row).collect(), FREE + DERIVED);
        (TestAir::Random(air), trace, public_values)
    }

    fn eval<AB: AirBuilder<F = Goldilocks>>(&self, builder: &mut AB) {
        let (main, fixed) = (builder.main(), builder.preprocessed().clone());
        let (row, public_values) = (main.current_slice(), builder.public_values().to_vec());
        let cells = [&row[..FREE], &main.next_slice()[..FREE], fixed.current_slice(), fixed.next_slice()].concat();
        let mut inputs: Vec<AB::Expr> = cells.into_iter().map(Into::into).collect();
        inputs.extend(builder.periodic_values().iter().map(|&value| value.into()));
        inputs.extend(public_values.iter().map(|&value| value.into()));
        builder.when_first_row().assert_eq(row[0], public_values[0]);
        for (index, value) in self.derive(inputs).into_iter().enumerate() {
            let selector = if index % 2 == 0 { builder.is_transition() } else { AB::Expr::ONE };
            builder.when(selector).assert_eq(row[FREE + index], value);
        }
        builder.when_last_row().assert_eq(row[FREE - 1], public_values[1]);
    }
}

#[derive(Clone)]
pub enum TestAir {
    /// The public value is the last number.
    Fibonacci,
    /// Fibonacci's constraints, with a claim that they have this degree.
    ClaimedDegree(usize),
    /// One constraint over the extension field, which the first row of Fibonacci's trace meets.
    OverExtension,
    Cubes(Cubes),
    Random(Random),
}

pub fn fibonacci(rows: usize) -> (TestAir, HostMatrix, Vec<Goldilocks>) {
    let pairs = std::iter::successors(Some(Goldilocks::new_array([0, 1])), |&[a, b]| Some([b, a + b]));
    let values = Vec::from_iter(pairs.take(rows).flatten());
    (TestAir::Fibonacci, HostMatrix::new(values.clone(), 2), vec![values[2 * rows - 1]])
}

pub fn cubes(rows: usize, columns: usize) -> (TestAir, HostMatrix, Vec<Goldilocks>) {
    let (trace, public_values) = Cubes { columns }.trace(rows);
    (TestAir::Cubes(Cubes { columns }), trace, public_values)
}

impl BaseAir<Goldilocks> for TestAir {
    fn width(&self) -> usize {
        match self {
            Self::Cubes(air) => air.columns,
            Self::Random(_) => FREE + DERIVED,
            _ => 2,
        }
    }

    fn num_public_values(&self) -> usize {
        if let Self::Cubes(_) | Self::Random(_) = self { 2 } else { 1 }
    }

    fn max_constraint_degree(&self) -> Option<usize> {
        if let Self::ClaimedDegree(degree) = *self { Some(degree) } else { None }
    }

    fn preprocessed_trace(&self) -> Option<HostMatrix> {
        if let Self::Random(air) = self { Some(air.preprocessed.clone()) } else { None }
    }

    fn preprocessed_width(&self) -> usize {
        if let Self::Random(air) = self { air.preprocessed.width } else { 0 }
    }

    fn periodic_columns(&self) -> Cow<'_, [Vec<Goldilocks>]> {
        Cow::Borrowed(if let Self::Random(air) = self { &air.periodic } else { &[] })
    }

    fn num_periodic_columns(&self) -> usize {
        self.periodic_columns().len()
    }
}

impl<AB: ExtensionBuilder<F = Goldilocks>> Air<AB> for TestAir {
    fn eval(&self, builder: &mut AB) {
        match self {
            Self::Cubes(air) => air.eval(builder),
            Self::Random(air) => air.eval(builder),
            Self::OverExtension => {
                let first: AB::Expr = builder.main().current_slice()[0].into();
                builder.when_first_row().assert_zero_ext(first);
            }
            Self::Fibonacci | Self::ClaimedDegree(_) => {
                let (main, last) = (builder.main(), builder.public_values()[0]);
                let (row, next) = (main.current_slice(), main.next_slice());
                builder.when_first_row().assert_zero(row[0]);
                builder.when_first_row().assert_one(row[1]);
                builder.when_transition().assert_eq(next[0], row[1]);
                builder.when_transition().assert_eq(next[1], row[0] + row[1]);
                builder.when_last_row().assert_eq(row[1], last);
            }
        }
    }
}
