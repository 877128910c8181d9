//! Converts between Winterfell's types and this crate's u64 words, and recognises Winterfell's hash types.

use crate::error::{Error, Result};
use crate::ops::hash::{Operation, PAIR_WORDS};
use crate::{BatchOpening, Digest, Hash};
use winter_prover::Deserializable;
use winter_prover::crypto::{self, BatchMerkleProof, ElementHasher};
use winter_prover::math::FieldElement;

pub type Felt = winter_prover::math::fields::f64::BaseElement;

pub fn words_of(digest: &impl crypto::Digest) -> Digest {
    bytemuck::cast(digest.as_bytes())
}

pub fn digest_of<H: crypto::Hasher>(words: Digest) -> H::Digest {
    H::Digest::read_from_bytes(bytemuck::bytes_of(&words)).expect("a supported hash reads any canonical digest")
}

/// Reads elements of the field `E` from words, in which each element's coefficients are adjacent.
pub fn elements_of<E: FieldElement<BaseField = Felt>>(words: &[u64]) -> Vec<E> {
    E::slice_from_base_elements(&Vec::from_iter(words.iter().copied().map(Felt::new))).to_vec()
}

pub fn proof_of<H: crypto::Hasher>(opening: BatchOpening) -> BatchMerkleProof<H> {
    let nodes = opening.nodes.into_iter().map(|list| list.into_iter().map(digest_of::<H>).collect());
    BatchMerkleProof { nodes: nodes.collect(), depth: opening.depth }
}

/// Finds the hash that gives the same digests as `H` on a test input. Comparing results, and not types, means that this
/// crate need not depend on miden-crypto, and that a wrapper around a supported hash is supported too.
pub fn identify<H: ElementHasher<BaseField = Felt>>() -> Result<Hash> {
    let probe: [u64; 12] = std::array::from_fn(|place| (place as u64 + 1) << 33);
    let agrees = |hash: &Hash| {
        let gives = |digest, operation, words| words_of(&digest) == hash.function().hash_row(operation, words);
        let digest = |place: usize| digest_of::<H>(probe.as_chunks().0[place]);
        gives(H::hash_elements(&elements_of::<Felt>(&probe[..11])), Operation::HashElements, &probe[..11])
            && gives(H::merge(&[0, 1].map(digest)), Operation::Compress, &probe[..PAIR_WORDS])
            && gives(H::merge_many(&[0, 1, 2].map(digest)), Operation::MergeDigests, &probe)
    };
    [Hash::Rp64, Hash::Rpo, Hash::Rpx, Hash::Blake3].into_iter().find(agrees).ok_or_else(|| {
        Error::Input(format!(
            "there are no kernels for the hash {}; the supported hashes are Rp64_256 and Blake3_256 of \
             winter-crypto 0.13, and Rpo256 and Rpx256 of miden-crypto 0.19",
            std::any::type_name::<H>()
        ))
    })
}
