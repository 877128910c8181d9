//! Lists every *shape* that a pass can have: its sequence of steps, such as `scale, 32 x, 8`. The kernel's arithmetic
//! depends on nothing else, so the provers cover all transforms by proving one example of each shape.

use crate::device::{LaunchSpec, Limits};
use crate::ops::ntt::{Caching, KernelChoice, Kind, Layout, MAX_LOG_N, Order, Root, Schedule, TransformSpec, Tuning};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Transforms of up to 2^20 points have every shape of the fused kernel.
const LOG_ALL_FUSED: u32 = 20;

/// A launch of one block, which takes one full tile through one pass of the transform `spec`.
pub struct Example {
    pub spec: TransformSpec,
    pub schedule: Arc<Schedule>,
    /// The index of the pass in the schedule.
    pub pass: usize,
    pub launch: LaunchSpec,
}

fn kinds() -> impl Iterator<Item = Kind> {
    let orders = [Order::Natural, Order::BitReversed];
    [Layout::ColumnMajor, Layout::RowMajor].into_iter().flat_map(move |layout| {
        let pairs = orders.into_iter().flat_map(move |from| orders.map(|to| [from, to]));
        let ntts =
            pairs.flat_map(move |orders| [false, true].map(|is_inverse| Kind::Ntt { is_inverse, orders, layout }));
        let ldes = move |order| [1, 7].map(|log_blowup| Kind::Lde { log_blowup, layout, order });
        ntts.chain(orders.into_iter().flat_map(ldes))
    })
}

/// Every kind of transform of 2^`log_n` points, with and without a coset, and with enough columns to fill the smallest
/// tile and then the largest.
fn specs(log_n: u32) -> impl Iterator<Item = TransformSpec> {
    let columns = [10, 13].map(|log_words: u32| 1 << log_words.saturating_sub(log_n));
    let cases = columns.into_iter().flat_map(|columns| kinds().map(move |kind| (columns, kind)));
    let spec = move |(columns, kind), coset| TransformSpec::new(log_n, columns, Root::Winterfell, coset, kind).ok();
    cases.flat_map(move |case| [spec(case, 1), spec(case, 7)]).flatten()
}

/// Every shape of pass that the planner makes for one of the two kernels and a card with these limits, with the
/// smallest transform that has it.
pub fn shapes(limits: &Limits, kernel: KernelChoice) -> BTreeMap<String, Example> {
    let is_fused = kernel == KernelChoice::Fused;
    let mut shapes = BTreeMap::new();
    for spec in (0..=if is_fused { LOG_ALL_FUSED } else { MAX_LOG_N }).flat_map(specs) {
        let schedule = Schedule::new(&spec, limits, Tuning { caching: Caching::Dram, ..kernel.into() });
        let Some(schedule) = schedule.ok().filter(|schedule| schedule.route.is_fused() == is_fused) else { continue };
        let schedule = Arc::new(schedule);
        for (pass, shape, launch) in schedule.tile_launches(spec.columns) {
            shapes.entry(shape).or_insert(Example { spec, schedule: schedule.clone(), pass, launch });
        }
    }
    shapes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emu::CARDS;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn no_job_on_any_card_has_a_shape_that_an_h100_lacks() {
        let listed = [KernelChoice::General, KernelChoice::Fused].map(|kernel| shapes(&CARDS[0].limits, kernel));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for turn in 0..3000 {
            let (log_n, columns) = (rng.random_range(0..=MAX_LOG_N), rng.random_range(1..1 << (1 + turn % 14)));
            let kind = match kinds().nth(rng.random_range(0..kinds().count())).unwrap() {
                Kind::Lde { layout, order, .. } => Kind::Lde { log_blowup: rng.random_range(1..=7), layout, order },
                ntt => ntt,
            };
            let Ok(spec) = TransformSpec::new(log_n, columns, Root::Plonky3, rng.random_range(1..3), kind) else {
                continue;
            };
            let caching = [Caching::L2, Caching::Dram][rng.random_range(0..2)];
            let limits = &CARDS[turn % CARDS.len()].limits;
            let schedule = Schedule::new(&spec, limits, caching.into()).unwrap();
            for (_, shape, _) in schedule.tile_launches(spec.columns) {
                assert!(listed[usize::from(schedule.route.is_fused())].contains_key(&shape), "{spec:?} has {shape}");
            }
        }
    }
}
