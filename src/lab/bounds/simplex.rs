//! An upper bound on a linear function of bounded integers: the dual simplex method, and cases on the narrow variables.
//!
//! All arithmetic is exact, and each line of the tableau is an identity. A bound is such a line with every variable at
//! the end of its range, so a poor choice of pivots can only lose a proof.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;

/// The most pivots and cases for one bound.
const MAX_STEPS: u32 = 2000;
/// After so many, pivots follow Bland's rule, which is slow but cannot go round in a circle.
const HASTY_STEPS: u32 = 300;
/// Cases are made of variables with at most so many values, such as carries.
const MAX_CASES: u32 = 16;

/// A linear function of the first variables, the *columns*.
pub type Form = Vec<BigInt>;
pub type Bounds = [BigInt; 2];

/// `divisor` times `variable` is the sum of `factors` times the columns.
#[derive(Clone)]
struct Line {
    variable: usize,
    divisor: BigInt,
    factors: Form,
}

impl Line {
    /// Replaces a column by what `by` says of it, in which that column is already the new one.
    fn substitute(&mut self, column: usize, by: &Self) {
        let own = std::mem::take(&mut self.factors[column]);
        if own.sign() == Sign::NoSign {
            return;
        }
        for (factor, other) in self.factors.iter_mut().zip(&by.factors) {
            *factor = &*factor * &by.divisor + &own * other;
        }
        self.divisor *= &by.divisor;
        let step = |common: BigInt, factor| if common.bits() == 1 { common } else { common.gcd(&(factor % &common)) };
        let common = self.factors.iter().fold(self.divisor.clone(), step);
        self.factors.iter_mut().chain([&mut self.divisor]).for_each(|factor| *factor /= &common);
    }
}

#[derive(Clone)]
pub struct Tableau {
    bounds: Vec<Bounds>,
    /// Each column's variable, and whether it stands at its upper bound.
    columns: Vec<(usize, bool)>,
    lines: Vec<Line>,
    objective: Line,
}

impl Tableau {
    pub fn new(columns: Vec<Bounds>, rows: Vec<(Form, Bounds)>, objective: Form) -> Self {
        let (count, line) = (columns.len(), |variable, factors| Line { variable, divisor: 1.into(), factors });
        let (forms, bounds): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        Self {
            bounds: [columns, bounds].concat(),
            columns: (0..count).map(|variable| (variable, false)).collect(),
            lines: (count..).zip(forms).map(|(variable, form)| line(variable, form)).collect(),
            objective: line(usize::MAX, objective),
        }
    }

    /// A number that the objective never exceeds, if one can be found that is at most `target`.
    pub fn bound(self, target: &BigInt) -> Option<BigInt> {
        let (mut cases, mut most) = (vec![self], None);
        for step in 0..MAX_STEPS {
            let Some(mut case) = cases.pop() else { return Some(most.unwrap_or_else(|| target.clone())) };
            for (factor, (_, is_high)) in case.objective.factors.iter().zip(&mut case.columns) {
                *is_high = factor.sign() == Sign::Plus || factor.sign() == Sign::NoSign && *is_high;
            }
            let bound = case.value(&case.objective).div_floor(&case.objective.divisor);
            if bound <= *target {
                most = most.max(Some(bound));
                continue;
            }
            let values = Vec::from_iter(case.lines.iter().map(|line| case.value(line)));
            match case.violated(&values, step >= HASTY_STEPS) {
                Some((line, is_high)) => cases.extend(case.pivot(line, is_high)),
                None => cases.extend(case.split(&values)?),
            }
        }
        None
    }

    /// Its divisor times its value.
    fn value(&self, line: &Line) -> BigInt {
        let each = line.factors.iter().zip(&self.columns).filter(|(factor, _)| factor.sign() != Sign::NoSign);
        each.map(|(factor, &(variable, is_high))| factor * &self.bounds[variable][usize::from(is_high)]).sum()
    }

    fn width(&self, variable: usize) -> BigInt {
        &self.bounds[variable][1] - &self.bounds[variable][0]
    }

    /// A line that is outside its bounds, and whether it is above them: the first, or else the furthest for their width.
    fn violated(&self, values: &[BigInt], takes_first: bool) -> Option<(usize, bool)> {
        let violation = |(index, (line, value)): (usize, (&Line, &BigInt))| {
            let [low, high] = self.bounds[line.variable].each_ref().map(|end| end * &line.divisor);
            let (excess, is_high) = if *value > high { (value - &high, true) } else { (&low - value, false) };
            let urgency =
                if takes_first { -(line.variable as i64) } else { excess.bits() as i64 - (high - low).bits() as i64 };
            (excess.sign() == Sign::Plus).then_some((urgency, index, is_high))
        };
        let worst = self.lines.iter().zip(values).enumerate().filter_map(violation).max();
        worst.map(|(_, index, is_high)| (index, is_high))
    }

    /// Makes a column of a line's variable. `None` if no column can bring it within its bounds: this case is empty.
    fn pivot(mut self, index: usize, is_above: bool) -> Option<Self> {
        let mut line = self.lines.swap_remove(index);
        let helps = |&column: &usize| {
            let ((variable, is_high), sign) = (self.columns[column], line.factors[column].sign());
            sign == (if is_high == is_above { Sign::Plus } else { Sign::Minus }) && self.width(variable).bits() > 0
        };
        let cost = |one: usize, other: usize| self.objective.factors[one].magnitude() * line.factors[other].magnitude();
        let column = (0..self.columns.len())
            .filter(helps)
            .min_by(|&a, &b| cost(a, b).cmp(&cost(b, a)).then(self.columns[a].cmp(&self.columns[b])))?;

        let factor = std::mem::replace(&mut line.factors[column], -line.divisor);
        if factor.sign() == Sign::Plus {
            line.factors.iter_mut().for_each(|factor| *factor = -std::mem::take(factor));
        }
        let (variable, _) = std::mem::replace(&mut self.columns[column], (line.variable, is_above));
        let line = Line { variable, divisor: factor.into_parts().1.into(), factors: line.factors };
        self.lines.iter_mut().chain([&mut self.objective]).for_each(|other| other.substitute(column, &line));
        self.lines.push(line);
        Some(self)
    }

    /// Two cases that leave out the fraction at which a narrow variable stands. Of the first columns it takes the last,
    /// which is the nearest to the objective.
    fn split(self, values: &[BigInt]) -> Option<[Self; 2]> {
        let is_narrow = |variable| variable < self.columns.len() && self.width(variable) < MAX_CASES.into();
        let open = |(line, value): &(&Line, &BigInt)| is_narrow(line.variable) && !value.is_multiple_of(&line.divisor);
        let (line, value) = self.lines.iter().zip(values).filter(open).max_by_key(|(line, _)| line.variable)?;
        let (variable, below) = (line.variable, value.div_floor(&line.divisor));
        let mut cases = [self.clone(), self];
        (cases[1].bounds[variable][0], cases[0].bounds[variable][1]) = (&below + 1, below);
        Some(cases)
    }
}
