//! Converts between Plonky3's types and this crate's u64 words.

use crate::device::{Queue, SliceMut};
use crate::error::Result;
use crate::field::Quadratic;
use crate::{Buffer, Digest};
use p3_field::coset::TwoAdicMultiplicativeCoset;
use p3_field::extension::BinomialExtensionField;
use p3_field::{BasedVectorSpace, PrimeField64};
use p3_goldilocks::Goldilocks;
use p3_matrix::dense::RowMajorMatrix;
use p3_merkle_tree::{MerkleCap, PrunedMerklePaths};
use std::ops::Range;

pub type Challenge = BinomialExtensionField<Goldilocks, 2>;
pub type Domain = TwoAdicMultiplicativeCoset<Goldilocks>;
pub type HostMatrix = RowMajorMatrix<Goldilocks>;

pub fn words_of(elements: &[Goldilocks]) -> Vec<u64> {
    elements.iter().map(Goldilocks::as_canonical_u64).collect()
}

/// This reuses the allocation.
pub fn elements_of(words: Vec<u64>) -> Vec<Goldilocks> {
    words.into_iter().map(Goldilocks::new).collect()
}

pub fn quadratic_of(challenge: Challenge) -> Quadratic {
    let coefficients: &[Goldilocks] = challenge.as_basis_coefficients_slice();
    Quadratic([0, 1].map(|at| coefficients[at].as_canonical_u64()))
}

pub fn challenge_of(coefficients: &[u64; 2]) -> Challenge {
    Challenge::from_basis_coefficients_fn(|at| Goldilocks::new(coefficients[at]))
}

/// Enqueues the upload of some columns of a matrix. `to` gets their canonical values as a row-major matrix.
pub fn upload_columns(queue: &Queue, matrix: &HostMatrix, columns: Range<usize>, to: SliceMut) -> Result<()> {
    queue.upload_columns(to, (&matrix.values, matrix.width), columns, Goldilocks::as_canonical_u64)
}

/// Enqueues the upload of a row-major matrix.
pub fn upload(queue: &Queue, matrix: &HostMatrix) -> Result<Buffer> {
    let mut buffer = queue.device().allocate(matrix.values.len())?;
    upload_columns(queue, matrix, 0..matrix.width, (&mut buffer).into()).map(|()| buffer)
}

/// Downloads a row-major matrix.
pub fn download(buffer: &Buffer, columns: usize) -> Result<HostMatrix> {
    Ok(RowMajorMatrix::new(elements_of(buffer.to_vec()?), columns))
}

/// Frees a value on another thread, because freeing a large matrix or a large AIR's expressions takes milliseconds.
pub fn discard(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}

/// One of Plonky3's types that is a list of digests.
#[diagnostic::on_unimplemented(note = "the device builds only trees of Goldilocks elements, and none that is hiding")]
pub trait FromDigests {
    fn from_digests(digests: Vec<Digest>) -> Self;
}

impl FromDigests for Vec<[Goldilocks; 4]> {
    fn from_digests(digests: Vec<Digest>) -> Self {
        digests.into_iter().map(Goldilocks::new_array).collect()
    }
}

impl FromDigests for Vec<[u8; 32]> {
    fn from_digests(digests: Vec<Digest>) -> Self {
        digests.into_iter().map(bytemuck::cast).collect()
    }
}

impl<D> FromDigests for MerkleCap<Goldilocks, D>
where
    Vec<D>: FromDigests,
{
    fn from_digests(digests: Vec<Digest>) -> Self {
        Self::new(Vec::from_digests(digests))
    }
}

impl<W, const N: usize> FromDigests for PrunedMerklePaths<W, N>
where
    Vec<[W; N]>: FromDigests,
{
    fn from_digests(digests: Vec<Digest>) -> Self {
        Self { sibling_hashes: Vec::from_digests(digests) }
    }
}
