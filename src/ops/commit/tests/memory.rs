//! Commitments on devices that have too little memory for the fastest plan.

use super::devices::contexts;
use super::{Case, Commit, Device, Hash, count};
use crate::device::Emulator;
use crate::emu::{CARDS, Card};
use crate::ops::commit::forest::Forest;
use crate::ops::commit::plan::{MemoryPlan, floor};
use crate::ops::hash::tests::{RESCUE_HASHES, small_emulator};
use std::collections::HashSet;

/// Runs each case, a commitment and its number of devices, at the lowest memory limit that gives each kind of plan. A
/// device refuses any allocation past its limit.
pub fn check_limits(devices: &[Device], cases: &[(Commit, usize)]) {
    let mut kinds = HashSet::new();
    for &(commit, used) in cases {
        let (case, shape, mut seen) = (Case::new(commit), commit.shape().unwrap(), HashSet::new());
        let limited = |limit| Vec::from_iter(devices[..used].iter().map(|device| device.with_memory_limit(limit)));
        let least = floor(&shape, &devices[0]).unwrap();
        let lde_bytes = (8 * shape.width * shape.extended_rows()) as u64;
        let error = commit.run(&limited(least - 1), &case.trace).unwrap_err().to_string();
        assert!([least, least - 1].iter().all(|bytes| error.contains(&format!("({bytes} bytes)"))), "{error}");
        for limit in (0..=32).map(|step| least + lde_bytes * step / 16) {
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
fn every_kind_of_plan_gives_the_same_root_within_its_limit() {
    check_limits(&[Device::emulator(), Device::emulator(), Device::emulator()], &cases(2));
    check_limits(&vec![Device::cpu(); 3], &cases(5));
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_plan_gives_the_same_root_within_its_limit_on_a_gpu() {
    check_limits(&contexts(), &cases(14));
}

#[test]
fn the_kernel_with_a_thread_for_each_row_saves_its_sponge_state_too() {
    let device = small_emulator();
    for hash in RESCUE_HASHES {
        let case = Case::new(Commit::new(7, 23, 2).hash(hash));
        let least = floor(&case.commit.shape().unwrap(), &device).unwrap();
        assert_eq!(case.check(&[device.with_memory_limit(least)]).plan.group, 8);
    }
}

/// The limits range from room for one of the smallest subtrees to room for the whole tree.
#[test]
fn a_tree_that_is_larger_than_its_device_has_the_same_nodes() {
    let forest = Forest::new(Hash::Rpx, 256, Default::default());
    let nodes = |device: Device| {
        let source = |row: usize, words: &mut [u64]| words.fill(row as u64);
        forest.build(&[device], 0, &source).unwrap().nodes().unwrap()
    };
    let expected = nodes(Device::cpu());
    for extra_bytes in [0, 1 << 10, 3 << 10, 7 << 10, 1 << 15] {
        assert!(nodes(Device::emulator().with_memory_limit(forest.floor() + extra_bytes)) == expected, "{extra_bytes}");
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
