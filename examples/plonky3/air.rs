//! An AIR of degree 3, in which each column steps by x' = x^2 y + 1, where y is its right-hand neighbour.

use p3_air::{Air, AirBuilder, BaseAir, WindowAccess};
use p3_field::PrimeCharacteristicRing;
use p3_goldilocks::Goldilocks;
use p3_matrix::dense::RowMajorMatrix;

/// The public values are the first and the last element of column 0.
#[derive(Clone)]
pub struct Cubes {
    pub columns: usize,
}

impl Cubes {
    /// A trace of `rows` rows, and its public values.
    pub fn trace(&self, rows: usize) -> (RowMajorMatrix<Goldilocks>, Vec<Goldilocks>) {
        let mut values = Vec::with_capacity(rows * self.columns);
        values.extend((2..).take(self.columns).map(Goldilocks::new));
        for start in (0..rows - 1).map(|row| row * self.columns) {
            for column in 0..self.columns {
                let [x, y] = [column, (column + 1) % self.columns].map(|column| values[start + column]);
                values.push(x.square() * y + Goldilocks::ONE);
            }
        }
        let ends = vec![values[0], values[values.len() - self.columns]];
        (RowMajorMatrix::new(values, self.columns), ends)
    }
}

impl BaseAir<Goldilocks> for Cubes {
    fn width(&self) -> usize {
        self.columns
    }

    fn num_public_values(&self) -> usize {
        2
    }
}

impl<AB: AirBuilder<F = Goldilocks>> Air<AB> for Cubes {
    fn eval(&self, builder: &mut AB) {
        let (main, [first, last]) = (builder.main(), [0, 1].map(|at| builder.public_values()[at]));
        let (row, next) = (main.current_slice(), main.next_slice());
        builder.when_first_row().assert_eq(row[0], first);
        builder.when_last_row().assert_eq(row[0], last);
        for column in 0..self.columns {
            let (x, y) = (row[column], row[(column + 1) % self.columns]);
            builder.when_transition().assert_eq(next[column], x * x * y + AB::Expr::ONE);
        }
    }
}
