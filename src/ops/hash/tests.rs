//! Compares the reference and every back end with the oracles, which are winter-crypto and miden-crypto. The tests of
//! `lab::diff` compare each round of the kernels with the blueprint.

use super::rescue::{Rescue, reference};
use super::{Digest, Hash, HashKernels, Operation, State};
use crate::device::{Emulator, Limits};
use crate::emu::{CARDS, Card};
use crate::field::{EDGES, P, reduce};
use crate::{Device, Hasher};
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use winter_crypto::hashers::Rp64_256;
use winter_crypto::{Digest as _, ElementHasher, Hasher as _};
use winter_crypto_legacy::hashers::Rp64_256 as Legacy;
use winter_crypto_legacy::{Digest as _, ElementHasher as _, Hasher as _};
use winter_math::fields::f64::BaseElement;

/// The hashes that these oracles cover, in the order of `Rescue::ALL`.
pub const RESCUE_HASHES: [Hash; 4] = [Hash::Rp64, Hash::Rp64Legacy, Hash::Rpo, Hash::Rpx];

pub type LegacyElement = <Legacy as winter_crypto_legacy::ElementHasher>::BaseField;

/// Random words, of which one in four is an edge value.
pub fn words(count: usize) -> Vec<u64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(count as u64);
    let word = |_| if rng.random_ratio(1, 4) { EDGES[rng.random_range(0..EDGES.len())] } else { rng.random() };
    (0..count).map(word).collect()
}

pub fn element(word: u64) -> BaseElement {
    BaseElement::new(word % P)
}

pub fn legacy_element(word: u64) -> LegacyElement {
    (word % P).into()
}

pub fn digest(bytes: [u8; 32]) -> Digest {
    bytemuck::cast(bytes)
}

/// Evaluates `$body`, which gives a digest, with `$H` as the oracle's type for `$hash`, and `$element` as the function
/// that converts a word to that oracle's field element.
macro_rules! by_oracle {
    ($hash:expr, |$H:ident, $element:ident| $body:expr) => {
        match $hash {
            Hash::Rp64 => by_oracle!(Rp64_256, element, $H, $element, $body),
            Hash::Rp64Legacy => by_oracle!(Legacy, legacy_element, $H, $element, $body),
            Hash::Rpo => by_oracle!(Rpo256, element, $H, $element, $body),
            Hash::Rpx => by_oracle!(Rpx256, element, $H, $element, $body),
            other => panic!("{other:?} has no oracle here"),
        }
    };
    ($oracle:ty, $convert:ident, $H:ident, $element:ident, $body:expr) => {{
        type $H = $oracle;
        let $element = $convert;
        digest($body.as_bytes())
    }};
}

pub fn oracle_hash(hash: Hash, row: &[u64]) -> Digest {
    by_oracle!(hash, |H, element| H::hash_elements(&Vec::from_iter(row.iter().copied().map(element))))
}

fn oracle_merge(hash: Hash, pair: [Digest; 2]) -> Digest {
    by_oracle!(hash, |H, element| H::merge(&pair.map(|child| child.map(element).into())))
}

fn oracle_merge_many<H: ElementHasher<Digest: From<[BaseElement; 4]>>>(group: &[Digest]) -> Digest {
    digest(H::merge_many(&Vec::from_iter(group.iter().map(|words| words.map(element).into()))).as_bytes())
}

pub fn oracle_permutation(hash: Hash, state: State) -> State {
    let (mut new, mut old) = (state.map(element), state.map(legacy_element));
    match hash {
        Hash::Rp64 => Rp64_256::apply_permutation(&mut new),
        Hash::Rpo => Rpo256::apply_permutation(&mut new),
        Hash::Rpx => Rpx256::apply_permutation(&mut new),
        Hash::Rp64Legacy => {
            Legacy::apply_permutation(&mut old);
            return old.map(|lane| lane.to_string().parse().unwrap());
        }
        other => panic!("{other:?} has no oracle here"),
    }
    new.map(|lane| lane.as_int())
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

/// Checks every method of `Hasher` against the oracles, on batches of `rows` rows and of 3 rows.
fn check(device: &Device, rows: usize) {
    for (hash, rows) in RESCUE_HASHES.into_iter().flat_map(|hash| [(hash, rows), (hash, 3)]) {
        let (hasher, start) = (Hasher::new(device, hash).unwrap(), states(rows));
        let mut permuted = start.clone();
        hasher.permute(&mut permuted).unwrap();
        assert!(start.iter().map(|&state| oracle_permutation(hash, state)).eq(permuted), "{hash:?}");

        for length in (1..=9).chain([15, 16, 17, 25]) {
            let elements = words(rows * length);
            let expected = elements.chunks(length).map(|row| oracle_hash(hash, row));
            assert!(expected.eq(hasher.hash_rows(&elements, length).unwrap()), "{hash:?} of {length}");
        }
        let digests = words(rows * 24).as_chunks().0.to_vec();
        let pairs = &digests.as_chunks().0[..rows];
        assert!(pairs.iter().map(|&pair| oracle_merge(hash, pair)).eq(hasher.merge(pairs).unwrap()), "{hash:?}");
        for group in [1, 2, 3] {
            let digests = &digests[..rows * group];
            let expected = digests.chunks(group).map(|run| match hash {
                Hash::Rp64 => oracle_merge_many::<Rp64_256>(run),
                Hash::Rpo => oracle_merge_many::<Rpo256>(run),
                Hash::Rpx => oracle_merge_many::<Rpx256>(run),
                // winter-crypto 0.3.1 has no `merge_many`.
                _ => oracle_hash(hash, run.as_flattened()),
            });
            assert!(expected.eq(hasher.merge_many(digests, group).unwrap()), "{hash:?} of {group} digests");
        }
        for length in [0, 1, 263] {
            assert_eq!(hasher.hash_elements(&words(length)).unwrap(), oracle_hash(hash, &words(length)));
        }
    }
}

#[test]
fn the_reference_is_the_oracles() {
    for (hash, rescue) in RESCUE_HASHES.into_iter().zip(Rescue::ALL) {
        for state in states(8) {
            let mut ours = state.map(reduce);
            reference::permute(rescue, &mut ours, |_, _| {});
            assert_eq!(ours, oracle_permutation(hash, state));
        }
        for row in (0..26).map(words) {
            assert_eq!(rescue.reference(Operation::HashElements, &row), oracle_hash(hash, &row));
        }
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
