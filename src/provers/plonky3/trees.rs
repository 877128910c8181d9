//! Finds out which Merkle trees a Plonky3 `Mmcs` builds. Its fields are private, so it is known by its results. A wrapper around a
//! supported hash is therefore supported too.

use super::convert::{FromDigests, elements_of};
use crate::error::{Error, Result};
use crate::{Device, Hash, Hasher, Layout, Matrix};
use p3_commit::{BatchOpeningRef, Mmcs};
use p3_field::ExtensionField;
use p3_goldilocks::Goldilocks;
use p3_matrix::Dimensions;
use p3_matrix::dense::RowMajorMatrix;
use p3_merkle_tree::MerkleTreeError;

/// No tree is deeper than this.
const MAX_DEPTH: usize = 32;
/// The test matrix has at most 2^this rows, and rows of this many words, which is more than one block of any hash.
const PROBE: (u32, usize) = (10, 10);

/// A `MerkleTreeMmcs` whose digests are four Goldilocks elements or 32 bytes, or an `ExtensionMmcs` over one.
///
/// A `MerkleTreeHidingMmcs` is not one, because its openings have salts. [`Pcs::new`](super::Pcs::new) checks the hash.
pub trait MerkleMmcs<F: Clone + Send + Sync>:
    Mmcs<
        F,
        Commitment: FromDigests + PartialEq,
        MultiProof: FromDigests + Sync,
        Proof: FromDigests,
        Error = MerkleTreeError,
    >
{
}

impl<F: Clone + Send + Sync, M> MerkleMmcs<F> for M where
    M: Mmcs<
            F,
            Commitment: FromDigests + PartialEq,
            MultiProof: FromDigests + Sync,
            Proof: FromDigests,
            Error = MerkleTreeError,
        >
{
}

/// How to build the trees of one `Mmcs`.
#[derive(Debug)]
pub struct Trees {
    pub hasher: Hasher,
    pub cap_height: u32,
}

impl Trees {
    pub fn of<F: ExtensionField<Goldilocks>, M: MerkleMmcs<F>>(device: &Device, mmcs: &M) -> Result<Self> {
        // Given an empty path in the deepest tree, the verifier says how long a path up to the cap is.
        let (cap, path) = (M::Commitment::from_digests(vec![[0; 4]]), M::Proof::from_digests(Vec::new()));
        let deepest = [Dimensions { width: 1, height: 1 << MAX_DEPTH }];
        let cap_height = match mmcs.verify_batch(&cap, &deepest, 0, BatchOpeningRef::new(&[Vec::new()], &path)) {
            Err(MerkleTreeError::WrongHeight { expected_proof_len, .. }) => {
                MAX_DEPTH.saturating_sub(expected_proof_len)
            }
            _ => MAX_DEPTH,
        } as u32;

        let (log_rows, columns) = (PROBE.0.min(cap_height + 2), PROBE.1);
        let words = Vec::from_iter(1..=(columns as u64) << log_rows);
        let elements = F::reconstitute_from_base(elements_of(words.clone()));
        let (theirs, _) = mmcs.commit_matrix(RowMajorMatrix::new(elements, columns / F::DIMENSION));
        let cpu = Device::cpu();
        for hash in [Hash::Blake3, Hash::Poseidon2, Hash::Poseidon2W8] {
            let matrix = Matrix { buffer: cpu.upload(&words)?, columns, layout: Layout::RowMajor };
            let ours = Hasher::new(&cpu, hash)?.enqueue_matrix_tree(&cpu.queue()?, vec![matrix])?.wait()?;
            if M::Commitment::from_digests(ours.cap(cap_height)?) == theirs {
                return Ok(Self { hasher: Hasher::new(device, hash)?, cap_height });
            }
        }
        Err(Error::Input(format!(
            "there are no kernels for the trees of {}; the supported trees are binary, with BLAKE3 or with Plonky3's default \
             Poseidon2 of width 12 or 8",
            std::any::type_name::<M>()
        )))
    }
}
