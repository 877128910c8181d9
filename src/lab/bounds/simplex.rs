//! Finds an upper bound on a linear function of bounded integer variables, under linear constraints. It uses the dual
//! simplex method, with branch and bound on variables that have few values, such as carries.
//!
//! For example, take the objective `s - 256c + c`, with `s` in 0..510, `c` in 0..1, and the constraint that `s - 256c`
//! is in 0..255. The bounds of `s` and `c` alone give 510, but that point breaks the constraint. A *pivot* rewrites the
//! objective in terms of the constrained value `r = s - 256c`. Further pivots lead to the maximum over the reals, at
//! `s` = 510, `r` = 255 and `c` = 255/256. That is just below 256, and the objective is an integer, so the bound is
//! 255. If the bound were still too high, the search would split into the cases `c` = 0 and `c` = 1.
//!
//! All arithmetic is exact, and every line of the tableau is an identity. A bound is the objective's line with each
//! variable at one end of its range. So a poor choice of pivots can fail to find a proof, but cannot give a false one.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;

/// The search for one bound gives up after this many pivots and case splits.
const MAX_STEPS: u32 = 2000;
/// After this many steps, pivots follow Bland's rule, which is slow but cannot cycle.
const GREEDY_STEPS: u32 = 300;
/// The search splits cases only on variables that have at most this many values.
const MAX_CASES: u32 = 16;

/// A linear function: one coefficient for each *column*. The columns are the non-basic variables of the tableau.
pub type Form = Vec<BigInt>;
/// The lowest and the highest value of a variable.
pub type Bounds = [BigInt; 2];

/// Real values for some variables: their numerators, and one positive denominator.
pub struct Point {
    pub numerators: Vec<BigInt>,
    pub denominator: BigInt,
}

/// One row of the tableau: the identity `divisor * variable = sum of factors[i] * column i`. The divisor is positive.
#[derive(Clone)]
struct Line {
    variable: usize,
    divisor: BigInt,
    factors: Form,
}

impl Line {
    /// Eliminates the variable that has just left `column`. The line `by` expresses it in the new columns.
    fn substitute(&mut self, column: usize, by: &Self) {
        let weight = std::mem::take(&mut self.factors[column]);
        if weight.sign() == Sign::NoSign {
            return;
        }
        for (factor, other) in self.factors.iter_mut().zip(&by.factors) {
            *factor = &*factor * &by.divisor + &weight * other;
        }
        self.divisor *= &by.divisor;
        let step = |common: BigInt, factor| if common.bits() == 1 { common } else { common.gcd(&(factor % &common)) };
        let common = self.factors.iter().fold(self.divisor.clone(), step);
        self.factors.iter_mut().chain([&mut self.divisor]).for_each(|factor| *factor /= &common);
    }
}

/// A system of constraints, and an objective to bound.
#[derive(Clone)]
pub struct Tableau {
    /// The bounds of every variable: first the original columns, then one variable for each constraint.
    bounds: Vec<Bounds>,
    /// For each column: its variable, and whether that variable is at its upper bound rather than its lower one.
    columns: Vec<(usize, bool)>,
    lines: Vec<Line>,
    objective: Line,
}

impl Tableau {
    /// `columns` has the bounds of the variables. Each of `rows` requires a linear function of them to lie within
    /// bounds.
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

    /// Returns an upper bound on the objective that is at most `target`, if the search finds one. The error has a point
    /// that meets the constraints and exceeds the target, unless the search has run out of steps.
    pub fn bound(self, target: &BigInt) -> Result<BigInt, Option<Point>> {
        let (mut cases, mut most) = (vec![self], None);
        for step in 0..MAX_STEPS {
            let Some(mut case) = cases.pop() else { return Ok(most.unwrap_or_else(|| target.clone())) };
            for (factor, (_, is_high)) in case.objective.factors.iter().zip(&mut case.columns) {
                *is_high = factor.sign() == Sign::Plus || factor.sign() == Sign::NoSign && *is_high;
            }
            let bound = case.value(&case.objective).div_floor(&case.objective.divisor);
            if bound <= *target {
                most = most.max(Some(bound));
                continue;
            }
            let values = Vec::from_iter(case.lines.iter().map(|line| case.value(line)));
            match case.violated(&values, step >= GREEDY_STEPS) {
                Some((line, is_high)) => cases.extend(case.pivot(line, is_high)),
                None => cases.extend(case.split(&values).ok_or_else(|| case.point(&values))?),
            }
        }
        Err(None)
    }

    /// The current values of the original variables. `values` are those of the lines.
    fn point(&self, values: &[BigInt]) -> Point {
        let originals = self.lines.iter().zip(values).filter(|(line, _)| line.variable < self.columns.len());
        let denominator = originals.clone().fold(BigInt::from(1), |common, (line, _)| common.lcm(&line.divisor));
        let mut numerators = vec![BigInt::ZERO; self.bounds.len()];
        originals.for_each(|(line, value)| numerators[line.variable] = value * (&denominator / &line.divisor));
        for &(variable, is_high) in &self.columns {
            numerators[variable] = &self.bounds[variable][usize::from(is_high)] * &denominator;
        }
        Point { numerators, denominator }
    }

    /// The current value of a line's variable, multiplied by the line's divisor.
    fn value(&self, line: &Line) -> BigInt {
        let each = line.factors.iter().zip(&self.columns).filter(|(factor, _)| factor.sign() != Sign::NoSign);
        each.map(|(factor, &(variable, is_high))| factor * &self.bounds[variable][usize::from(is_high)]).sum()
    }

    fn width(&self, variable: usize) -> BigInt {
        &self.bounds[variable][1] - &self.bounds[variable][0]
    }

    /// Picks a line whose variable is outside its bounds, and says whether it is above them. With `takes_first` that is
    /// the lowest-numbered variable, as in Bland's rule. Otherwise it is the furthest out, relative to its width.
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

    /// Exchanges the variable of line `index` with a column, and puts it at the bound that it broke. Returns `None` if
    /// no column can move it toward that bound, which means that this case has no solution.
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

    /// Branches on a variable with few values whose current value is a fraction: one case lies below that value, and
    /// one above. It picks the highest-numbered original variable, which is the one computed closest to the objective.
    fn split(&self, values: &[BigInt]) -> Option<[Self; 2]> {
        let is_narrow = |variable| variable < self.columns.len() && self.width(variable) < MAX_CASES.into();
        let open = |(line, value): &(&Line, &BigInt)| is_narrow(line.variable) && !value.is_multiple_of(&line.divisor);
        let (line, value) = self.lines.iter().zip(values).filter(open).max_by_key(|(line, _)| line.variable)?;
        let (variable, below) = (line.variable, value.div_floor(&line.divisor));
        let mut cases = [self.clone(), self.clone()];
        (cases[1].bounds[variable][0], cases[0].bounds[variable][1]) = (&below + 1, below);
        Some(cases)
    }
}
