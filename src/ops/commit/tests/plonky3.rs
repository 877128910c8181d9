//! Compares commitments in Plonky3's convention with those of `TwoAdicFriPcs`.

use super::memory::check_limits;
use super::{Case, Commit, Device, Hash, count};
use crate::ops::hash::oracles::{oracle_matrix, oracle_mmcs, words_of};
use crate::ops::hash::tests::words;
use crate::{Convention, Layout, Root};
use p3_challenger::{HashChallenger, SerializingChallenger64};
use p3_commit::{Mmcs, Pcs};
use p3_field::{PrimeCharacteristicRing, coset::TwoAdicMultiplicativeCoset};
use p3_fri::{FriParameters, TwoAdicFriPcs};
use p3_goldilocks::Goldilocks;

type Challenger = SerializingChallenger64<Goldilocks, HashChallenger<u8, p3_blake3::Blake3, 32>>;

/// Plonky3's commitment, and its proof for the rows with these indices.
pub fn case(commit: Commit, indices: &[usize]) -> (Case, Vec<crate::Digest>) {
    let (width, mmcs) = (commit.columns * commit.extension, oracle_mmcs(commit.hash, 0));
    let (trace, log_blowup) = (words(width << commit.log_rows), commit.blowup.ilog2() as usize);
    let fri = FriParameters { log_blowup, ..FriParameters::new_testing(mmcs.clone(), 0) };
    let pcs = TwoAdicFriPcs::new(p3_dft::Radix2Bowers, mmcs.clone(), fri);
    let domain = TwoAdicMultiplicativeCoset::new(Goldilocks::ONE, commit.log_rows as usize).unwrap();
    let (cap, tree) = Pcs::<Goldilocks, Challenger>::commit(&pcs, [(domain, oracle_matrix(&trace, width))]).unwrap();
    let rows = mmcs.get_matrices(&tree)[0].values.chunks(width).map(words_of).collect();
    (Case { commit, trace, rows, root: cap[0] }, mmcs.open_multi_batch(indices, &tree).1.sibling_hashes)
}

fn plonky3(hash: Hash, log_rows: u32, columns: usize, blowup: usize) -> Commit {
    Commit::new(log_rows, columns, blowup).hash(hash).convention(Convention::Plonky3)
}

fn check_shapes(device: &Device, log_rows: u32) {
    for hash in Hash::OF_PLONKY3 {
        for commit in [
            plonky3(hash, log_rows, 1, 2),
            plonky3(hash, log_rows, 11, 8).extension(2),
            plonky3(hash, 0, 5, 4),
            plonky3(hash, 1, 700, 2),
        ] {
            let (case, siblings) = case(commit.keep_lde(), &[3, 0, 1]);
            let commitment = case.check(std::slice::from_ref(device));
            assert!(commitment.lde().unwrap().to_vec().unwrap() == case.rows.concat(), "{commit:?}");
            assert_eq!(commitment.open(&[3, 0, 1]).unwrap().paths.siblings().unwrap(), siblings);
            Case { commit, ..case }.check(std::slice::from_ref(device));
        }
    }
}

/// The least memory splits a row into groups, so that the state is saved within and between BLAKE3's chunks.
fn limited_cases(log_rows: u32) -> [(Commit, usize); 5] {
    [
        (plonky3(Hash::Poseidon2, log_rows, 43, 4), 1),
        (plonky3(Hash::Poseidon2W8, log_rows, 26, 8), 2),
        (plonky3(Hash::Blake3, log_rows, 72, 4), 3),
        (plonky3(Hash::Blake3, log_rows - 1, 650, 2), 1),
        (Commit::new(log_rows, 52, 2).partitions(count(3)).hash(Hash::Blake3), 2),
    ]
}

#[test]
fn roots_rows_and_proofs_are_plonky3s() {
    check_shapes(&Device::cpu(), 7);
    check_shapes(&Device::emulator(), 6);
}

#[test]
fn every_kind_of_plan_gives_plonky3s_root() {
    check_limits(&[Device::emulator(), Device::emulator(), Device::emulator()], &limited_cases(2));
    check_limits(&vec![Device::cpu(); 3], &limited_cases(5));
}

#[test]
#[ignore = "needs a GPU"]
fn every_shape_and_kind_of_plan_gives_plonky3s_root_on_a_gpu() {
    check_shapes(&Device::cuda(0).unwrap(), 13);
    check_limits(&super::devices::contexts(), &limited_cases(12));
}

/// A copy of the whole trace shows in the peak memory.
#[test]
fn a_trace_is_uploaded_whole_only_for_a_fast_hash_and_if_it_fits() {
    let device = Device::emulator();
    for (hash, is_fast) in [(Hash::Blake3, true), (Hash::Poseidon2W8, false)] {
        let commit = Commit::new(3, 52, 8).partitions(count(3)).hash(hash);
        let (trace, root) =
            (words(8 * 52), |commit: Commit, trace| commit.run(&[Device::cpu()], trace).unwrap().root());
        let peak = |commit: Commit, limit: u64| {
            let commitment = commit.run(&[device.with_memory_limit(limit)], &trace).unwrap();
            assert_eq!(commitment.root(), root(commit, &trace));
            commitment.usage()[0].peak_bytes
        };
        let (ample, by_groups) = (peak(commit, u64::MAX), peak(commit.layout(Layout::ColumnMajor), u64::MAX));
        assert_eq!(ample - by_groups, if is_fast { size_of_val(&trace[..]) as u64 } else { 0 });
        assert!(peak(commit, ample - 1) <= by_groups);
    }
}

#[test]
fn the_convention_yields_to_a_root_but_not_to_partitions() {
    let root = |commit: Commit| commit.shape().unwrap().root;
    let plain = Commit::new(6, 9, 2);
    assert_eq!(root(plain.root(Root::Winterfell).convention(Convention::Plonky3)), root(plain));
    let error = plain.convention(Convention::Plonky3).partitions(count(2)).shape().unwrap_err();
    assert!(error.to_string().contains("no partitions"));
}
