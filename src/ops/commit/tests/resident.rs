//! Commitments to traces that are on the device already, with a kept LDE, and on other domains.

use super::{Case, Commit, Device, Hash, Layout, count};
use crate::field::{P, reduce};
use crate::ops::commit::plan::floor;
use crate::{ErrorKind, Hasher, Root, TreeOptions};
use p3_dft::{Radix2Bowers, TwoAdicSubgroupDft};
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;

/// The trace of a case in this layout.
fn laid_out(Case { commit, trace, .. }: &Case, layout: Layout) -> Vec<u64> {
    let elements = Vec::from_iter(trace.chunks(commit.extension));
    let columns = (0..commit.columns).flat_map(|column| elements[column..].iter().step_by(commit.columns));
    if layout == Layout::RowMajor { trace.clone() } else { columns.flat_map(|words| words.to_vec()).collect() }
}

fn check_enqueued(device: &Device, log_rows: u32) {
    for commit in [
        Commit::new(log_rows, 23, 4),
        Commit::new(log_rows, 9, 2).extension(3).partitions(count(2)).hash(Hash::Rpx),
        Commit::new(log_rows, 1, 8).extension(2).hash(Hash::Rpo),
    ] {
        let (case, last) = (Case::new(commit), (commit.blowup << log_rows) - 1);
        let least = floor(&commit.shape().unwrap(), device).unwrap();
        let lde_bytes = (commit.blowup * size_of_val(&case.trace[..])) as u64;
        for (layout, keeps_lde, limit) in [
            (Layout::RowMajor, true, u64::MAX),
            (Layout::ColumnMajor, false, u64::MAX),
            (Layout::ColumnMajor, true, least + lde_bytes),
            (Layout::RowMajor, false, least),
        ] {
            // The trace starts at an odd word of its buffer.
            let trace = device.upload(&[&[0], &laid_out(&case, layout)[..]].concat()).unwrap();
            let commit = if keeps_lde { commit.layout(layout).keep_lde() } else { commit.layout(layout) };
            let queue = device.with_memory_limit(limit).queue().unwrap();
            let commitment = commit.enqueue(&queue, trace.slice(1..).unwrap()).unwrap().wait().unwrap();
            assert_eq!(commitment.root(), case.root, "{commit:?} on {device:?}");
            assert!(commitment.lde().map(|lde| lde.to_vec().unwrap()) == keeps_lde.then(|| case.rows.concat()));
            let opening = commitment.open(&[last, 1]).unwrap();
            assert!(opening.rows == [last, 1].map(|row| &case.rows[row][..]) && commit.verify(&case.root, &opening));
            assert_eq!(commitment.usage()[0].permutations, commit.shape().unwrap().permutations());
            assert!(limit < u64::MAX || commitment.usage()[0].downloaded_bytes <= 32, "{:?}", commitment.usage());
        }
    }
}

#[test]
fn a_trace_on_the_device_gives_winterfells_root_and_lde() {
    check_enqueued(&Device::emulator(), 2);
    check_enqueued(&Device::cpu(), 5);
}

#[test]
#[ignore = "needs a GPU"]
fn a_trace_on_the_device_gives_winterfells_root_and_lde_on_a_gpu() {
    check_enqueued(&Device::cuda(0).unwrap(), 13);
}

#[test]
fn a_kept_lde_is_on_the_first_device_and_must_fit_there() {
    let (case, devices) = (Case::new(Commit::new(2, 5, 4).keep_lde()), [Device::emulator(), Device::cpu()]);
    let commitment = case.check(&devices);
    assert!(commitment.usage().len() == 1 && commitment.lde().unwrap().to_vec().unwrap() == case.rows.concat());
    let too_small = devices[0].with_memory_limit(floor(&case.commit.shape().unwrap(), &devices[0]).unwrap());
    assert_eq!(case.commit.run(&[too_small], &case.trace).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn another_root_and_coset_give_plonky3s_lde() {
    let (trace, shift) = (super::words(8 * 3), P - 5);
    let column = |first: usize| {
        let values = trace[first..].iter().step_by(3).map(|&word| Goldilocks::new(reduce(word))).collect();
        Radix2Bowers.coset_lde(values, 2, Goldilocks::new(shift))
    };
    let columns = [0, 1, 2].map(column);
    let lde = Vec::from_iter((0..32).flat_map(|row| columns.each_ref().map(|values| values[row].as_canonical_u64())));
    let hasher = Hasher::new(&Device::cpu(), Hash::Rp64).unwrap();
    let root = hasher.tree(&hasher.hash_rows(&lde, 3).unwrap(), TreeOptions::default()).unwrap().root();
    for device in [Device::emulator(), Device::cpu()] {
        let commitment = Commit::new(3, 3, 4).root(Root::Plonky3).coset(shift).run(&[device], &trace).unwrap();
        assert_eq!((commitment.root(), &commitment.open(&[7]).unwrap().rows[0][..]), (root, &lde[21..24]));
    }
}
