//! Finds a linear equation that gives one step of a slice in terms of others, and proves it.
//!
//! The equation is guessed from samples, and proved by the simplex method. A guess can be wrong, because no sample has
//! hit a rare carry. The simplex method then returns a point at which it fails, and that point becomes one more sample.
//! At the higher levels of effort, a SAT solver gets the guesses that the simplex method cannot prove.

use crate::lab::bounds::circuit::{Circuit, Products, Search};
use crate::lab::bounds::{Point, Step, System, many_samples};
use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use std::iter::repeat;
use std::time::Instant;

/// The conflicts after which the SAT solver gives up on a guess.
const CONFLICTS: u32 = 5_000;

/// A product of two residues modulo this prime fits one word.
const SMALL_PRIME: u32 = (1 << 31) - 19;

/// The coefficients of an equation: the sum of the first one, and of each other one times its column, is zero.
pub type Equation = Vec<BigInt>;

/// The equations that every sample so far satisfies. Each has a later last column than the one before it.
struct Equations {
    all: Vec<Equation>,
    /// Whether they are only congruences modulo [`SMALL_PRIME`].
    is_modular: bool,
}

impl Equations {
    fn new(columns: usize, is_modular: bool) -> Self {
        let all = (0..=columns).map(|last| (0..=last).map(|at| u8::from(at == last).into()).collect()).collect();
        Self { all, is_modular }
    }

    /// Takes in one more sample, whose first value is the denominator of the others. Returns whether it broke an equation.
    fn refine(&mut self, sample: &[BigInt]) -> bool {
        let small = |value: BigInt| if self.is_modular { value % SMALL_PRIME } else { value };
        let sample = Vec::from_iter(sample.iter().cloned().map(small));
        let error =
            |equation: &Equation| small(equation.iter().zip(&sample).map(|(factor, value)| factor * value).sum());
        let mut errors: Vec<BigInt> = self.all.iter().map(error).collect();
        let Some(first) = errors.iter().position(|error| error.sign() != Sign::NoSign) else { return false };
        let (dropped, dropped_error) = (self.all.remove(first), errors.remove(first));
        for (equation, error) in self.all.iter_mut().zip(errors).filter(|(_, error)| error.sign() != Sign::NoSign) {
            for (factor, other) in equation.iter_mut().zip(dropped.iter().chain(repeat(&BigInt::ZERO))) {
                *factor = small(&*factor * &dropped_error - other * &error);
            }
            let common =
                equation.iter().filter(|_| !self.is_modular).fold(BigInt::ZERO, |common, factor| common.gcd(factor));
            equation.iter_mut().filter(|_| common.bits() > 1).for_each(|factor| *factor /= &common);
        }
        true
    }

    /// The equation that has the last of this many columns, if that column is still determined by the others.
    fn with_last(&self, columns: usize) -> Option<&Equation> {
        self.all.last().filter(|equation| equation.len() == columns + 1)
    }
}

/// Guesses an equation from samples. Exact arithmetic on all the columns would be slow, so arithmetic modulo a small prime
/// first finds the few columns that the equation has.
struct Guesses {
    modular: Equations,
    /// The samples that have broken an equation. The others say nothing new.
    samples: Vec<Vec<BigInt>>,
}

impl Guesses {
    /// Takes in a sample. Returns `None` if the last column then no longer depends on the others.
    fn refine(&mut self, sample: impl Iterator<Item = BigInt>) -> Option<()> {
        let sample = Vec::from_iter(sample);
        let columns = sample.len() - 1;
        if self.modular.refine(&sample) {
            self.samples.push(sample);
        }
        self.modular.with_last(columns).map(drop)
    }

    fn guess(&self) -> Option<Equation> {
        let modular = self.modular.all.last()?;
        let used = Vec::from_iter((0..modular.len()).filter(|&at| at == 0 || modular[at].sign() != Sign::NoSign));
        let mut exact = Equations::new(used.len() - 1, false);
        for sample in &self.samples {
            exact.refine(&Vec::from_iter(used.iter().map(|&at| sample[at].clone())));
        }
        let mut equation = vec![BigInt::ZERO; modular.len()];
        used.iter().zip(exact.with_last(used.len() - 1)?).for_each(|(&at, factor)| equation[at] = factor.clone());
        Some(equation)
    }
}

/// The search for one equation.
pub struct Problem<'a> {
    pub steps: &'a [Step],
    /// The steps that the equation may have. It must have the last one.
    pub columns: &'a [usize],
    pub deadline: Instant,
}

impl Problem<'_> {
    fn parts(&self, equation: &Equation, sign: i32) -> Vec<(usize, BigInt)> {
        self.columns.iter().zip(&equation[1..]).map(|(&step, factor)| (step, factor * sign)).collect()
    }

    /// Looks for integers at which `equation` fails. If some are found and no product was left free, also returns them.
    fn search(&self, equation: &Equation) -> (Search, Option<Point>) {
        let mut circuit = Circuit::new(self.steps, Products::Free, self.deadline, |_| (0, 0));
        let mut sum = circuit.constant(&equation[0]);
        for (step, factor) in self.parts(equation, 1) {
            let part = circuit.times(&circuit.steps[step].clone(), &circuit.constant(&factor));
            sum = circuit.add(&sum, &part, false);
        }
        circuit.require(&sum);
        let outcome = circuit.solve(CONFLICTS);
        let point = || Point {
            numerators: circuit.steps.iter().map(|step| circuit.value(step)).collect(),
            denominator: 1.into(),
        };
        (outcome, (outcome == Search::Found && !circuit.is_relaxed).then(point))
    }

    /// The guesses that these samples allow, or `None` if they show that the last column is independent.
    fn guesses(&self, samples: &[Vec<i128>]) -> Option<Guesses> {
        let mut guesses = Guesses { modular: Equations::new(self.columns.len(), true), samples: Vec::new() };
        for values in samples {
            guesses.refine([1].into_iter().chain(self.columns.iter().map(|&step| values[step])).map(BigInt::from))?;
        }
        Some(guesses)
    }

    /// Returns an equation that holds for all values of the slice's leaves, if it finds one.
    pub fn solve(&self, uses_circuit: bool) -> Option<Equation> {
        let samples = many_samples(self.steps);
        let (guesses, system) = (self.guesses(&samples)?, System::new(self.steps));
        // Where two columns are equal, a guess has the earlier one. The simplex method may prove only the guess with the other.
        self.prove(guesses, &system, uses_circuit).or_else(|| {
            let last = self.columns.len() - 1;
            let columns = &Vec::from_iter(self.columns[..last].iter().rev().chain(&self.columns[last..]).copied());
            let reversed = Problem { columns, ..*self };
            let mut equation = reversed.prove(reversed.guesses(&samples)?, &system, false)?;
            equation[1..=last].reverse();
            Some(equation)
        })
    }

    fn prove(&self, mut guesses: Guesses, system: &System, uses_circuit: bool) -> Option<Equation> {
        // Each round ends the search, or drops one of the equations.
        for _ in (0..=self.columns.len()).take_while(|_| Instant::now() < self.deadline) {
            let guess = guesses.guess()?;
            let at_most_zero = |sign: i32| system.bound(&self.parts(&guess, sign), &(&guess[0] * -sign));
            let Err(real_point) = at_most_zero(1).and_then(|_| at_most_zero(-1)) else { return Some(guess) };
            // A point that is not made of integers may spoil a true guess, so the SAT solver's is better.
            let Point { numerators, denominator } = match uses_circuit.then(|| self.search(&guess)) {
                Some((Search::Impossible, _)) => return Some(guess),
                Some((_, integer_point)) => integer_point.or(real_point)?,
                None => real_point?,
            };
            guesses
                .refine([denominator].into_iter().chain(self.columns.iter().map(|&step| numerators[step].clone())))?;
        }
        None
    }
}
