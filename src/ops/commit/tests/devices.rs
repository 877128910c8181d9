//! Commitments that are shared among several devices.

use super::{COVERED, Case, Commit, Device, Hash, Partitions, count};
use crate::device::open_gpus;
use rayon::prelude::*;

fn emulators(count: usize) -> Vec<Device> {
    Vec::from_iter((0..count).map(|_| Device::emulator()))
}

/// Four CUDA contexts on the first GPU, which stand in for four GPUs.
pub fn contexts() -> Vec<Device> {
    open_gpus(&[0; 4], u64::MAX).unwrap().into_iter().map(|gpu| Device::running(gpu, Default::default())).collect()
}

/// On each number of devices, checks commitments with 1 to 9 partitions, and with one partition that is shared by
/// cosets.
fn check_batches(devices: &[Device], log_rows: u32) {
    let of_partitions =
        (1..=9).map(|partitions| Commit::new(log_rows, 2 * partitions - 1, 2).partitions(Partitions::Size(2)));
    let of_cosets = [2, 4, 8].map(|blowup| Commit::new(log_rows, 3, blowup));
    for (turn, commit) in of_partitions.chain(of_cosets).enumerate() {
        let (case, partitions) = (Case::new(commit.hash(COVERED[turn % 3])), commit.shape().unwrap().partitions());
        for used in 1..=devices.len() {
            let commitment = case.check(&devices[..used]);
            let mut taken = Vec::from_iter(commitment.usage().iter().flat_map(|usage| usage.partitions.clone()));
            taken.sort_unstable();
            assert_eq!(taken, if partitions == 1 { vec![0; used] } else { Vec::from_iter(0..partitions) });
            assert_eq!(commitment.usage().len(), if partitions == 1 { used } else { used.min(partitions) });
        }
    }
}

#[test]
fn no_number_of_devices_changes_the_root() {
    check_batches(&emulators(4), 1);
    check_batches(&[Device::cpu(), Device::emulator(), Device::cpu()], 2);
}

#[test]
#[ignore = "needs a GPU"]
fn no_number_of_contexts_changes_the_root_on_a_gpu() {
    check_batches(&contexts(), 10);
}

#[test]
fn a_tree_in_subtrees_has_the_nodes_of_a_whole_one() {
    let case = Case::new(Commit::new(4, 2, 8));
    let nodes = |devices: usize| case.check(&vec![Device::cpu(); devices]).tree().nodes().unwrap();
    assert!([2, 3, 4, 200].map(nodes) == [1; 4].map(nodes));
}

#[test]
fn four_devices_work_at_once_and_share_the_permutations() {
    let devices = emulators(4);
    for (partitions, blowup) in [(4, 8), (1, 8), (1, 2)] {
        let commit = Commit::new(8 - usize::ilog2(blowup), 64, blowup).partitions(count(partitions)).hash(Hash::Rpx);
        let commitment = Case::new(commit).check(&devices);
        let (usages, all) = (commitment.usage(), commit.shape().unwrap().permutations());
        assert_eq!(usages.len(), 4);
        for usage in usages {
            assert!(usage.permutations * 100 <= all * 30, "{usage:?}");
            assert!(usages.iter().all(|other| usage.started < other.ended), "{usages:?}");
            let trace = (8 * 64 / partitions as u64) << commit.log_rows;
            assert!(usage.uploaded_bytes > trace && usage.downloaded_bytes >= 32 * 256 / 4, "{usage:?}");
        }
    }
}

/// Every thread of rayon's pool waits for devices that need the pool themselves. This must not deadlock.
#[test]
fn commitments_may_run_inside_rayon() {
    let (case, devices) = (Case::new(Commit::new(2, 3, 2)), [Device::emulator(), Device::cpu()]);
    (0..4 * rayon::current_num_threads()).into_par_iter().for_each(|_| _ = case.check(&devices));
}
