//! Implements Winterfell's `VectorCommitment`, which the prover uses for the Merkle tree of each FRI layer.

use super::convert::{Felt, digest_of, identify, proof_of, words_of};
use super::session::Session;
use crate::error::{Error, Result};
use crate::ops::commit::forest::Forest;
use crate::ops::merkle::check_leaf_count;
use crate::{MerkleTree, TreeOptions};
use std::marker::PhantomData;
use winter_prover::crypto::{self, BatchMerkleProof, ElementHasher, VectorCommitment};

/// Replaces Winterfell's `MerkleTree`, and gives the same roots and proofs. It is built on the proof's first device.
#[derive(Debug)]
pub struct DeviceMerkleTree<H> {
    session: Session,
    tree: MerkleTree,
    hash: PhantomData<fn() -> H>,
}

impl Session {
    /// Returns an error about bad input to the caller. A device failure ends the proof here, because Winterfell would
    /// turn it into a panic.
    fn unless_faulty<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(Error::Input(_)) = result { result } else { Ok(self.expect(result)) }
    }
}

impl<H: ElementHasher<BaseField = Felt>> VectorCommitment<H> for DeviceMerkleTree<H> {
    type Options = ();
    type Proof = Vec<H::Digest>;
    type MultiProof = BatchMerkleProof<H>;
    type Error = Error;

    fn with_options(items: Vec<H::Digest>, (): ()) -> Result<Self> {
        check_leaf_count(items.len())?;
        let session = Session::current();
        let forest = Forest::new(identify::<H>()?, items.len(), TreeOptions::default());
        let source = |row: usize, words: &mut [u64]| words.copy_from_slice(&words_of(&items[row]));
        let tree = session.expect(forest.build(&session.devices[..1], session.reserve, &source));
        Ok(Self { session, tree, hash: PhantomData })
    }

    fn commitment(&self) -> H::Digest {
        digest_of::<H>(self.tree.root())
    }

    fn domain_len(&self) -> usize {
        self.tree.leaf_count()
    }

    fn get_proof_domain_len(proof: &Self::Proof) -> usize {
        crypto::MerkleTree::<H>::get_proof_domain_len(proof)
    }

    fn get_multiproof_domain_len(proof: &Self::MultiProof) -> usize {
        crypto::MerkleTree::get_multiproof_domain_len(proof)
    }

    fn open(&self, index: usize) -> Result<(H::Digest, Self::Proof)> {
        let opening = self.session.unless_faulty(self.tree.open(index))?;
        Ok((digest_of::<H>(opening.leaf), opening.path.into_iter().map(digest_of::<H>).collect()))
    }

    fn open_many(&self, indexes: &[usize]) -> Result<(Vec<H::Digest>, Self::MultiProof)> {
        let opening = self.session.unless_faulty(self.tree.open_many(indexes))?;
        Ok((opening.leaves.iter().copied().map(digest_of::<H>).collect(), proof_of(opening)))
    }

    fn verify(commitment: H::Digest, index: usize, item: H::Digest, proof: &Self::Proof) -> Result<()> {
        crypto::MerkleTree::<H>::verify(commitment, index, item, proof).map_err(|error| Error::Check(error.to_string()))
    }

    fn verify_many(
        commitment: H::Digest,
        indexes: &[usize],
        items: &[H::Digest],
        proof: &Self::MultiProof,
    ) -> Result<()> {
        crypto::MerkleTree::verify_batch(&commitment, indexes, items, proof)
            .map_err(|error| Error::Check(error.to_string()))
    }
}
