//! Between Winterfell's types and this crate's words.

use crate::error::{Error, Result};
use crate::ops::hash::rescue::cpu;
use crate::{BatchOpening, Digest, Hash};
use winter_prover::Deserializable;
use winter_prover::crypto::{self, BatchMerkleProof, ElementHasher};
use winter_prover::math::FieldElement;

pub type Felt = winter_prover::math::fields::f64::BaseElement;

pub fn words_of(digest: &impl crypto::Digest) -> Digest {
    bytemuck::cast(digest.as_bytes())
}

pub fn digest_of<H: crypto::Hasher>(words: Digest) -> H::Digest {
    H::Digest::read_from_bytes(bytemuck::bytes_of(&words)).expect("a covered hash reads any four canonical words")
}

/// Each element's coefficients are adjacent.
pub fn elements_of<E: FieldElement<BaseField = Felt>>(words: &[u64]) -> Vec<E> {
    E::slice_from_base_elements(&Vec::from_iter(words.iter().copied().map(Felt::new))).to_vec()
}

pub fn proof_of<H: crypto::Hasher>(opening: BatchOpening) -> BatchMerkleProof<H> {
    let nodes = opening.nodes.into_iter().map(|list| list.into_iter().map(digest_of::<H>).collect());
    BatchMerkleProof { nodes: nodes.collect(), depth: opening.depth }
}

/// Which hash `H` is, by what it does. So no crate of hashes is a dependency, and a wrapper of a covered hash is covered.
pub fn identify<H: ElementHasher<BaseField = Felt>>() -> Result<Hash> {
    let probe: [u64; 12] = std::array::from_fn(|place| (place as u64 + 1) << 33);
    let agrees = |&hash: &Hash| {
        let gives = |digest: H::Digest, length: usize| words_of(&digest) == cpu::hash_elements(hash, &probe[..length]);
        let digest = |place: usize| digest_of::<H>(probe.as_chunks().0[place]);
        gives(H::hash_elements(&elements_of::<Felt>(&probe[..11])), 11)
            && gives(H::merge(&[0, 1].map(digest)), 8)
            && gives(H::merge_many(&[0, 1, 2].map(digest)), 12)
    };
    [Hash::Rp64, Hash::Rpo, Hash::Rpx].into_iter().find(agrees).ok_or_else(|| {
        Error::Input(format!(
            "there are no kernels for the hash {}; those that are covered are Rp64_256 of winter-crypto 0.13, \
             and Rpo256 and Rpx256 of miden-crypto 0.19",
            std::any::type_name::<H>()
        ))
    })
}
