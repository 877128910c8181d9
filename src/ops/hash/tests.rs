//! Compares the reference and every back end with the [oracles](super::oracles). The tests of `lab::diff` compare each
//! round of the kernels with the blueprint.

use super::oracles::{oracle_hash, oracle_merge, oracle_merge_many, oracle_permutation};
use super::{Digest, Hash, Operation, State};
use crate::device::{Emulator, Limits};
use crate::emu::{CARDS, Card};
use crate::field::EDGES;
use crate::{Device, Hasher, Layout};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The hashes of the Rescue family, in the order of `Rescue::ALL`.
pub const RESCUE_HASHES: [Hash; 4] = [Hash::Rp64, Hash::Rp64Legacy, Hash::Rpo, Hash::Rpx];

/// Random words, of which one in four is an edge value.
pub fn words(count: usize) -> Vec<u64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(count as u64);
    let word = |_| if rng.random_ratio(1, 4) { EDGES[rng.random_range(0..EDGES.len())] } else { rng.random() };
    (0..count).map(word).collect()
}

/// One state filled with each edge value, and then `count` states of mixed words.
pub fn states(count: usize) -> Vec<State> {
    EDGES.map(|edge| [edge; 12]).into_iter().chain(words(12 * count).as_chunks().0.iter().copied()).collect()
}

/// An emulated card with one multiprocessor. Batches of only 65 rows get the kernel that large batches get on a real
/// card.
pub fn small_emulator() -> Device {
    let card = Card { limits: Limits { multiprocessors: 1, ..CARDS[0].limits }, ..CARDS[0] };
    Device::running(Box::new(Emulator::new(&card, u64::MAX)), Default::default())
}

fn check_permutation<const WIDTH: usize>(hasher: &Hasher, states: &[State]) {
    let start = |state: &State| *state.first_chunk::<WIDTH>().unwrap();
    let mut permuted = Vec::from_iter(states.iter().map(start));
    hasher.permute_states(&mut permuted).unwrap();
    assert!(states.iter().map(|&state| start(&oracle_permutation(hasher.hash, state))).eq(permuted), "{hasher:?}");
}

/// Checks rows of one length in both layouts. The row-major matrix also starts at an odd word.
fn check_rows(hasher: &Hasher, rows: usize, length: usize) {
    let (device, elements) = (&hasher.device, words(rows * length));
    let expected = Vec::from_iter(elements.chunks(length).map(|row| oracle_hash(hasher.hash, row)));
    assert!(hasher.hash_rows(&elements, length).unwrap() == expected, "{hasher:?} of {length}");
    if !Hash::OF_PLONKY3.contains(&hasher.hash) {
        return;
    }
    let by_columns = Vec::from_iter((0..elements.len()).map(|at| elements[at % rows * length + at / rows]));
    for (layout, words, start) in
        [(Layout::ColumnMajor, by_columns, 0), (Layout::RowMajor, [&[0], &elements[..]].concat(), 1)]
    {
        let (matrix, mut digests) = (device.upload(&words).unwrap(), device.allocate(4 * rows).unwrap());
        hasher
            .enqueue_rows(&device.queue().unwrap(), matrix.slice(start..).unwrap(), length, layout, &mut digests)
            .unwrap();
        assert!(digests.to_vec().unwrap() == expected.as_flattened(), "{hasher:?} of {length}, {layout:?}");
    }
}

/// Checks every method of `Hasher` against the oracles, on batches of `rows` rows and of 3 rows.
fn check(device: &Device, rows: usize) {
    for (hash, rows) in Hash::ALL.into_iter().flat_map(|hash| [(hash, rows), (hash, 3)]) {
        let hasher = Hasher::new(device, hash).unwrap();
        match hash {
            Hash::Blake3 => {}
            Hash::Poseidon2W8 => check_permutation::<8>(&hasher, &states(rows)),
            _ => check_permutation::<12>(&hasher, &states(rows)),
        }
        (1..=9).chain([15, 16, 17, 25]).for_each(|length| check_rows(&hasher, rows, length));
        let digests = words(rows * 24).as_chunks().0.to_vec();
        let pairs = &digests.as_chunks().0[..rows];
        assert!(pairs.iter().map(|&pair| oracle_merge(hash, pair)).eq(hasher.merge(pairs).unwrap()), "{hash:?}");
        for group in [1, 2, 3] {
            let digests = &digests[..rows * group];
            let expected = digests.chunks(group).map(|run| oracle_merge_many(hash, run));
            assert!(expected.eq(hasher.merge_many(digests, group).unwrap()), "{hash:?} of {group} digests");
        }
        for length in [0, 1, 263] {
            assert_eq!(hasher.hash_elements(&words(length)).unwrap(), oracle_hash(hash, &words(length)));
        }
    }
}

/// Checks Plonky3's hashes on rows of 1 to 700 elements, which for BLAKE3 is up to six chunks. Only one length in
/// `step` is checked, and for BLAKE3 those at the end of a chunk too.
fn check_lengths(device: &Device, rows: usize, step: usize) {
    for hash in Hash::OF_PLONKY3 {
        let hasher = Hasher::new(device, hash).unwrap();
        let is_checked =
            |length: &usize| (700 - length).is_multiple_of(step) || hash == Hash::Blake3 && (length + 1) % 128 < 3;
        (1..=700).filter(is_checked).for_each(|length| check_rows(&hasher, rows, length));
    }
    let hasher = Hasher::new(device, Hash::Blake3).unwrap();
    [1024, 1025, 4097, 9000].into_iter().for_each(|length| check_rows(&hasher, 2, length));
}

#[test]
fn the_reference_is_the_oracles() {
    for hash in Hash::ALL {
        let reference = |operation, row: &[u64]| hash.function().kernels().reference(operation, row);
        let long = if hash == Hash::Blake3 { &[127, 128, 129, 256, 257, 700][..] } else { &[] };
        for row in (0..26).chain(long.iter().copied()).map(words).chain(states(0).into_iter().map(Vec::from)) {
            assert_eq!(reference(Operation::HashElements, &row), oracle_hash(hash, &row), "{hash:?}");
        }
        let pair: [Digest; 2] = words(8).as_chunks().0.try_into().unwrap();
        assert_eq!(reference(Operation::Compress, pair.as_flattened()), oracle_merge(hash, pair), "{hash:?}");
    }
}

#[test]
fn rows_of_every_length_give_plonky3s_digests() {
    check_lengths(&Device::cpu(), 2, 1);
    check_lengths(&Device::emulator(), 2, 233);
}

#[test]
#[ignore = "needs a GPU"]
fn rows_of_every_length_give_plonky3s_digests_on_a_gpu() {
    check_lengths(&Device::cuda(0).unwrap(), 35, 1);
}

#[test]
fn a_permutation_of_another_width_is_refused() {
    for hash in [Hash::Poseidon2W8, Hash::Blake3] {
        let error = Hasher::new(&Device::cpu(), hash).unwrap().permute(&mut [[0; 12]]).unwrap_err();
        assert!(error.to_string().contains("no permutation of 12 elements"));
    }
}

#[test]
fn the_cpu_gives_the_oracles_digests() {
    // On two threads, 203 rows are hashed in groups of eight with three left over, and 3 rows are hashed one by one.
    rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(|| check(&Device::cpu(), 203));
}

#[test]
fn the_emulator_gives_the_oracles_digests() {
    check(&small_emulator(), 67);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_gives_the_oracles_digests() {
    check(&Device::cuda(0).unwrap(), 9001);
}

#[test]
fn a_batch_may_be_empty_but_not_ragged() {
    for device in [Device::cpu(), Device::emulator()] {
        let hasher = Hasher::new(&device, Hash::Rpo).unwrap();
        assert!(hasher.hash_rows(&[], 3).unwrap().is_empty() && hasher.permute(&mut []).is_ok());
        for (result, cause) in [
            (hasher.hash_rows(&[1; 7], 3), "7 elements are not whole rows of 3"),
            (hasher.hash_rows(&[1], 0), "not 0"),
            (hasher.merge_many(&[[0; 4]; 3], 2), "3 digests are not whole groups of 2"),
            (hasher.merge_many(&[], 0), "groups of 0"),
        ] {
            assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
