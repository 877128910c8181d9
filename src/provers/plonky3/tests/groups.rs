//! A trace that is uploaded in groups of columns. Only a large one is divided by itself, so these tests choose the groups.

use super::stacks::{Blake3, Challenge, Poseidon2, Settings, Stack, Stock};
use super::{PLAIN, devices};
use crate::Device;
use crate::ops::hash::tests::words;
use crate::provers::plonky3::convert::{Domain, HostMatrix, elements_of};
use crate::provers::plonky3::extend::groups;
use p3_commit::Pcs;
use p3_goldilocks::Goldilocks;
use p3_uni_stark::StarkGenericConfig;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

fn groups_ending_at(ends: &[usize]) -> Vec<Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end)).collect()
}

fn trace(log_rows: u32, columns: usize) -> HostMatrix {
    HostMatrix::new(elements_of(words(columns << log_rows)), columns)
}

fn check<S: Stack>(device: &Device, (log_rows, log_blowup): (u32, usize), ends: &[usize]) {
    let (settings, trace) = (Settings { log_blowup, ..PLAIN }, trace(log_rows, ends[ends.len() - 1]));
    let stock: Stock<S> = settings.stock::<S, _>(Default::default());
    let domain = Domain::new(Goldilocks::new(1), log_rows as usize).unwrap();
    let (expected, _) = Pcs::<Challenge, S::Challenger>::commit(stock.pcs(), [(domain, trace.clone())]).unwrap();

    let (config, queue, groups) =
        (settings.ours::<S>(device).unwrap(), &device.queue().unwrap(), groups_ending_at(ends));
    let (pcs, backend) = (config.pcs(), &config.pcs().backend);
    let input = (&trace, &backend.extension(log_rows, 1, trace.width).unwrap());
    let hashed_by_group = backend.commit_trace(queue, input, &groups).unwrap();
    let lde = backend.extend(queue, input, &groups, None).unwrap();
    assert!(lde.buffer.to_vec().unwrap() == hashed_by_group.matrices()[0].buffer.to_vec().unwrap());
    for tree in [hashed_by_group, backend.inputs.hasher.matrix_tree(queue, vec![lde], None).unwrap()] {
        assert!(pcs.cap(queue, &tree).unwrap() == expected, "{groups:?} on {device:?}");
    }
}

fn check_each_hash(device: &Device, log_rows: u32) {
    check::<Poseidon2<12>>(device, (log_rows, 1), &[8, 24, 27]);
    check::<Poseidon2<8>>(device, (log_rows, 2), &[4, 12]);
    // BLAKE3's chunks have 128 words, and a group may end inside one or between two.
    check::<Blake3>(device, (log_rows, 1), &[8, 128, 264, 401]);
    // This blowup is too large for one LDE, so it takes an inverse NTT and an NTT.
    check::<Blake3>(device, (1, 8), &[8, 9]);
}

#[test]
fn any_groups_give_the_stock_commitment() {
    check_each_hash(&devices()[0], 10);
    check_each_hash(&devices()[1], 3);
}

#[test]
#[ignore = "needs a GPU"]
fn any_groups_give_the_stock_commitment_on_a_gpu() {
    check_each_hash(&Device::cuda(0).unwrap(), 16);
}

#[test]
fn the_footprint_covers_the_saved_states() {
    let (device, trace, groups) = (Device::emulator(), trace(11, 9), groups_ending_at(&[8, 9]));
    let attempt = |limit: u64| {
        let limited = device.with_memory_limit(limit);
        let config = PLAIN.ours::<Blake3>(&limited).unwrap();
        let (backend, queue) = (&config.pcs().backend, limited.queue().unwrap());
        let extension = backend.extension(11, 1, trace.width).unwrap();
        match backend.require(backend.trace_footprint(extension, &groups)) {
            Ok(()) => backend.commit_trace(&queue, (&trace, &extension), &groups).map(|_| None).unwrap(),
            Err(_) => Some(limit),
        }
    };
    let last_refused = (1 << 16..1 << 24).step_by(1 << 14).map_while(attempt).last().unwrap();
    assert!(last_refused < 2 * device.meter.peak.load(Relaxed), "{last_refused}");
}

#[test]
fn a_trace_is_divided_only_if_the_device_has_work_to_hide() {
    for columns in [1, 7, 8, 9, 72, 73, 2633] {
        for (rows, work) in [(1 << 4, 3.0), (1 << 20, 0.0), (1 << 20, 0.7), (1 << 20, 3.0)] {
            let groups = groups([rows, columns], 8, work);
            assert!(groups.iter().flat_map(Range::clone).eq(0..columns), "{groups:?}");
            assert!(groups.iter().all(|group| group.start % 8 == 0 && !group.is_empty()), "{groups:?}");
            if rows == 1 << 4 || work == 0.0 {
                assert_eq!(groups.len(), 1);
            } else if columns >= 72 {
                // A slow device should start early, and a fast one should have little left after the upload.
                assert_eq!(groups[0].len() < groups[groups.len() - 1].len(), work > 1.0, "{groups:?}");
                assert!(groups.len() > 1);
            }
        }
    }
}
