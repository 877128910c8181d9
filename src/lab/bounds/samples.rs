//! Evaluates a slice at random values of its leaves.
//!
//! If a sample puts a term outside its target range, the simplex method must fail too, and would take far longer to do
//! so. That matters for code in which many instructions really wrap.

use super::interval::Interval;
use super::slice::Step;
use super::terms::Kind;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const SAMPLES: u32 = 128;

/// Computes the value of every step, except that those in `cut` are leaves. The error is the index of a step that these
/// leaves put outside its range.
fn evaluate(steps: &[Step], cut: &[usize], mut leaf: impl FnMut(Interval) -> i128) -> Result<Vec<i128>, usize> {
    let mut values = vec![0i128; steps.len()];
    for (place, &Step { range, kind, operands, .. }) in steps.iter().enumerate().rev() {
        let [a, b] = operands.map(|index| values[index as usize]);
        let value = match kind {
            _ if range.width() == 0 => Some(range.low),
            _ if cut.contains(&place) => Some(leaf(range)),
            Kind::Leaf | Kind::Opaque(_) => Some(leaf(range)),
            Kind::Sum => a.checked_add(b),
            Kind::Difference => a.checked_sub(b),
            Kind::Product => a.checked_mul(b),
            Kind::Quotient => a.checked_div_euclid(b),
            Kind::And => Some(a & b),
        };
        values[place] = value.filter(|value| (range.low..=range.high).contains(value)).ok_or(place)?;
    }
    Ok(values)
}

fn draw(steps: &[Step], cut: &[usize]) -> impl Iterator<Item = Result<Vec<i128>, usize>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    (0..SAMPLES).map(move |sample| {
        let leaf = |Interval { low, high }| match if sample < 3 { sample } else { rng.random_range(0..sample % 4 + 2) }
        {
            0 => high,
            1 => low,
            2 => rng.random_range(low..=high),
            _ => low + (rng.random_range(0..=high - low) >> rng.random_range(0..64)),
        };
        evaluate(steps, cut, leaf)
    })
}

/// The values of the steps for some samples of the leaves, which are mostly at the ends of their ranges.
pub fn samples(steps: &[Step]) -> impl Iterator<Item = Vec<i128>> {
    draw(steps, &[]).flatten()
}

/// Like [`samples`], but with many of them. A slice that ends between a remainder and its quotient has almost none, because
/// the remainder is then rarely in its range. So the step that spoils the most samples is made a leaf, until few are spoiled.
pub fn many_samples(steps: &[Step]) -> Vec<Vec<i128>> {
    let mut cut = Vec::new();
    loop {
        let (mut good, mut spoiled) = (Vec::new(), vec![0; steps.len()]);
        draw(steps, &cut)
            .for_each(|sample| sample.map_or_else(|place| spoiled[place] += 1, |values| good.push(values)));
        if good.len() >= SAMPLES as usize / 3 {
            return good;
        }
        cut.extend((0..steps.len()).max_by_key(|&place| spoiled[place]));
    }
}
