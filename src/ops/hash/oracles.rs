//! The crates that define the hashes: winter-crypto, miden-crypto, Plonky3 and, through Plonky3, `blake3`.

use super::{Digest, Hash, State};
use crate::field::P;
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use p3_field::PrimeField64;
use p3_goldilocks::{Goldilocks, Poseidon2Goldilocks, default_goldilocks_poseidon2_8, default_goldilocks_poseidon2_12};
use p3_matrix::dense::RowMajorMatrix;
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{
    CompressionFunctionFromHasher, CryptographicHasher, PaddingFreeSponge, Permutation, PseudoCompressionFunction,
    SerializingHasher, TruncatedPermutation,
};
use std::sync::LazyLock;
use winter_crypto::hashers::{Blake3_256, Rp64_256};
use winter_crypto::{Digest as _, ElementHasher, Hasher as _};
use winter_crypto_legacy::hashers::Rp64_256 as Legacy;
use winter_crypto_legacy::{Digest as _, ElementHasher as _, Hasher as _};
use winter_math::fields::f64::BaseElement;

pub type LegacyElement = <Legacy as winter_crypto_legacy::ElementHasher>::BaseField;

static WIDE: LazyLock<Poseidon2Goldilocks<12>> = LazyLock::new(default_goldilocks_poseidon2_12);
static NARROW: LazyLock<Poseidon2Goldilocks<8>> = LazyLock::new(default_goldilocks_poseidon2_8);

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

fn canonical<const N: usize>(elements: [Goldilocks; N]) -> [u64; N] {
    elements.map(|element| element.as_canonical_u64())
}

pub fn words_of(elements: &[Goldilocks]) -> Vec<u64> {
    elements.iter().map(Goldilocks::as_canonical_u64).collect()
}

pub fn oracle_hash(hash: Hash, row: &[u64]) -> Digest {
    let elements = row.iter().copied().map(Goldilocks::new);
    match hash {
        Hash::Poseidon2 => canonical(PaddingFreeSponge::<_, 12, 8, 4>::new(WIDE.clone()).hash_iter(elements)),
        Hash::Poseidon2W8 => canonical(PaddingFreeSponge::<_, 8, 4, 4>::new(NARROW.clone()).hash_iter(elements)),
        Hash::Blake3 => digest(SerializingHasher::new(p3_blake3::Blake3).hash_iter(elements)),
        _ => by_oracle!(hash, |H, element| H::hash_elements(&Vec::from_iter(row.iter().copied().map(element)))),
    }
}

pub fn oracle_merge(hash: Hash, pair: [Digest; 2]) -> Digest {
    let elements = pair.map(|child| child.map(Goldilocks::new));
    match hash {
        Hash::Poseidon2 => canonical(TruncatedPermutation::<_, 2, 4, 12>::new(WIDE.clone()).compress(elements)),
        Hash::Poseidon2W8 => canonical(TruncatedPermutation::<_, 2, 4, 8>::new(NARROW.clone()).compress(elements)),
        Hash::Blake3 => {
            digest(CompressionFunctionFromHasher::<_, 2, 32>::new(p3_blake3::Blake3).compress(bytemuck::cast(pair)))
        }
        _ => by_oracle!(hash, |H, element| H::merge(&pair.map(|child| child.map(element).into()))),
    }
}

/// One of our digests as one of winter-crypto's. The words of a digest of elements must be canonical.
pub fn winter_digest<H: winter_crypto::Hasher>(words: Digest) -> H::Digest {
    winter_utils::Deserializable::read_from_bytes(bytemuck::bytes_of(&words)).unwrap()
}

pub fn oracle_merge_many(hash: Hash, group: &[Digest]) -> Digest {
    fn by<H: winter_crypto::Hasher>(hash: Hash, group: &[Digest]) -> Digest {
        let theirs = group.iter().map(|&words| winter_digest::<H>(hash.function().digest_kind().canonical(words)));
        digest(H::merge_many(&Vec::from_iter(theirs)).as_bytes())
    }
    match hash {
        Hash::Rp64 => by::<Rp64_256>(hash, group),
        Hash::Rpo => by::<Rpo256>(hash, group),
        Hash::Rpx => by::<Rpx256>(hash, group),
        Hash::Blake3 => by::<Blake3_256<BaseElement>>(hash, group),
        // Neither winter-crypto 0.3.1 nor Plonky3 has `merge_many`.
        _ => oracle_hash(hash, group.as_flattened()),
    }
}

/// A permutation of width 8 leaves the last four lanes as they are.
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
        Hash::Poseidon2 => return canonical(WIDE.permute(state.map(Goldilocks::new))),
        Hash::Poseidon2W8 => {
            let lanes = canonical(NARROW.permute(std::array::from_fn(|lane| Goldilocks::new(state[lane]))));
            return std::array::from_fn(|lane| *lanes.get(lane).unwrap_or(&state[lane]));
        }
        other => panic!("{other:?} has no oracle here"),
    }
    new.map(|lane| lane.as_int())
}

/// Gives the oracles' digests to Plonky3's trees, with one type for every hash.
#[derive(Clone, Debug)]
pub struct Oracle(Hash);

impl CryptographicHasher<Goldilocks, Digest> for Oracle {
    fn hash_iter<I: IntoIterator<Item = Goldilocks>>(&self, row: I) -> Digest {
        oracle_hash(self.0, &words_of(&Vec::from_iter(row)))
    }
}

impl PseudoCompressionFunction<Digest, 2> for Oracle {
    fn compress(&self, pair: [Digest; 2]) -> Digest {
        oracle_merge(self.0, pair)
    }
}

pub fn oracle_mmcs(hash: Hash, cap_height: u32) -> MerkleTreeMmcs<Goldilocks, u64, Oracle, Oracle, 2, 4> {
    MerkleTreeMmcs::new(Oracle(hash), Oracle(hash), cap_height as usize)
}

pub fn oracle_matrix(words: &[u64], columns: usize) -> RowMajorMatrix<Goldilocks> {
    RowMajorMatrix::new(words.iter().copied().map(Goldilocks::new).collect(), columns)
}
