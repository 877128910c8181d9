//! Traces that do not fit.

use super::devices::contexts;
use super::{Case, Commit, Device, Hash, count};
use crate::device::Emulator;
use crate::emu::{CARDS, Card};
use crate::ops::commit::plan::{MemoryPlan, floor};
use crate::ops::hash::rescue::tests::small_emulator;
use std::collections::HashSet;

/// Takes each case through the smallest limit of each kind of plan. A device refuses any allocation past its limit.
fn check_limits(devices: &[Device], cases: &[(Commit, usize)]) {
    let mut kinds = HashSet::new();
    for &(commit, used) in cases {
        let (case, shape, mut seen) = (Case::new(commit), commit.shape().unwrap(), HashSet::new());
        let limited = |limit| Vec::from_iter(devices[..used].iter().map(|device| device.with_memory_limit(limit)));
        let (least, extension) =
            (floor(&shape, &devices[0]).unwrap(), (8 * shape.width * shape.extended_rows()) as u64);
        let error = commit.run(&limited(least - 1), &case.trace).unwrap_err().to_string();
        assert!(
            error.contains(&format!("({least} bytes)")) && error.contains(&format!("({} bytes)", least - 1)),
            "{error}"
        );
        for limit in (0..=32).map(|step| least + extension * step / 16) {
            let (plan, _) = MemoryPlan::new(&shape, &limited(limit), 0).unwrap();
            let kind = [plan.keeps_coefficients, plan.keeps_digests, plan.sweep > 1 || plan.keeps_coefficients];
            if seen.insert(kind) {
                assert!(case.check(&limited(limit)).usage().iter().all(|usage| usage.peak_bytes <= limit));
                kinds.insert([plan.keeps_coefficients, plan.keeps_digests]);
            }
        }
    }
    assert_eq!(kinds.len(), 4, "{kinds:?}");
}

fn cases(log_rows: u32) -> [(Commit, usize); 4] {
    [
        (Commit::new(log_rows, 41, 4), 1),
        (Commit::new(log_rows, 7, 8).extension(3).hash(Hash::Rpo), 1),
        (Commit::new(log_rows, 52, 2).partitions(count(3)).hash(Hash::Rpx), 2),
        (Commit::new(log_rows, 25, 4).hash(Hash::Rp64Legacy), 3),
    ]
}

#[test]
fn every_kind_of_plan_gives_the_same_within_its_limit() {
    check_limits(&[Device::emulator(), Device::emulator(), Device::emulator()], &cases(2));
    check_limits(&vec![Device::cpu(); 3], &cases(5));
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_plan_gives_the_same_within_its_limit_on_a_gpu() {
    check_limits(&contexts(), &cases(14));
}

#[test]
fn a_thread_for_each_row_parks_its_sponge_too() {
    let device = small_emulator();
    for hash in Hash::ALL {
        let case = Case::new(Commit::new(7, 23, 2).hash(hash));
        let least = floor(&case.commit.shape().unwrap(), &device).unwrap();
        assert_eq!(case.check(&[device.with_memory_limit(least)]).plan.group, 8);
    }
}

#[test]
fn a_card_that_is_smaller_than_the_trace_needs_no_limit() {
    static TINY: Card = Card { memory_bytes: 120 << 10, ..CARDS[0] };
    let device = Device::running(Box::new(Emulator::new(&TINY, u64::MAX)), Default::default());
    let case = Case::new(Commit::new(6, 100, 2).extension(3).hash(Hash::Rpx));
    assert!(size_of_val(&case.trace[..]) as u64 > TINY.memory_bytes);
    assert!(!case.check(&[device]).plan.keeps_coefficients);
}
