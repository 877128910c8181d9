//! Looks for values of a slice's leaves that put its result outside the target range.
//!
//! If there are any, the simplex method must fail too, and would take far longer to do so. That matters for code in
//! which many instructions really wrap.

use super::interval::Interval;
use super::solver::Step;
use super::terms::Kind;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const SAMPLES: u32 = 128;

/// The value of the slice's first step, or `None` if these leaves put some step outside its range.
fn evaluate(steps: &[Step], values: &mut [i128], mut leaf: impl FnMut(Interval) -> i128) -> Option<i128> {
    for (place, &Step { range, kind, operands, .. }) in steps.iter().enumerate().rev() {
        let [a, b] = operands.map(|index| values[usize::from(index)]);
        let value = match kind {
            _ if range.width() == 0 => Some(range.low),
            Kind::Leaf | Kind::Opaque(_) => Some(leaf(range)),
            Kind::Sum => a.checked_add(b),
            Kind::Difference => a.checked_sub(b),
            Kind::Product => a.checked_mul(b),
            Kind::Quotient => a.checked_div_euclid(b),
        };
        values[place] = value.filter(|value| (range.low..=range.high).contains(value))?;
    }
    Some(values[0])
}

/// Whether some sample of the leaves, which are mostly at the ends of their ranges, takes the result out of `target`.
pub fn escapes(steps: &[Step], target: Interval) -> bool {
    let (mut rng, mut values) = (Xoshiro256PlusPlus::seed_from_u64(1), vec![0; steps.len()]);
    (0..SAMPLES).any(|sample| {
        let leaf = |Interval { low, high }| match if sample < 3 { sample } else { rng.random_range(0..sample % 4 + 2) }
        {
            0 => high,
            1 => low,
            2 => rng.random_range(low..=high),
            _ => low + (rng.random_range(0..=high - low) >> rng.random_range(0..64)),
        };
        evaluate(steps, &mut values, leaf).is_some_and(|value| !(target.low..=target.high).contains(&value))
    })
}
