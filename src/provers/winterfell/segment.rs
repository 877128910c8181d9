//! The commitment to one matrix of a proof: a segment of the trace, or the columns of the composition polynomial.

use super::DeviceMerkleTree;
use super::convert::{Felt, digest_of, elements_of, identify, proof_of};
use super::session::Session;
use crate::Commitment;
use crate::ops::commit::Shape;
use crate::ops::commit::request::{Request, Tile};
use crate::ops::commit::transfer::Source;
use rayon::prelude::*;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use winter_air::PartitionOptions;
use winter_prover::StarkDomain;
use winter_prover::crypto::ElementHasher;
use winter_prover::math::FieldElement;
use winter_prover::matrix::ColMatrix;
use winter_prover::proof::Queries;

/// What the columns of a matrix hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Values. The prover also needs their coefficients, and their LDE on the constraint evaluation domain.
    Trace,
    /// Polynomial coefficients. The prover needs only the commitment.
    Coefficients,
}

pub struct Segment {
    pub session: Session,
    commitment: Commitment,
    /// Each coset of the LDE, once it has been copied to the host.
    cosets: Vec<OnceLock<Vec<Tile>>>,
}

impl Segment {
    /// Commits to `matrix`. For a trace it also returns the coefficients, with a list for each column of the base
    /// field.
    pub fn new<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>>(
        session: Session,
        (matrix, form): (&ColMatrix<E>, Form),
        domain: &StarkDomain<Felt>,
        partitions: PartitionOptions,
    ) -> (Self, Vec<Vec<u64>>) {
        let hash = session.expect(identify::<H>());
        let (blowup, degree) = (domain.trace_to_lde_blowup(), E::EXTENSION_DEGREE);
        let widths = [matrix.num_cols(), partitions.partition_size::<E>(matrix.num_cols())];
        let shape = session.expect(Shape::new(matrix.num_rows().ilog2(), blowup, widths, degree, hash));
        let source = |column: usize, row: usize, words: &mut [u64]| {
            let elements = &matrix.get_column(column / degree)[row..];
            words.iter_mut().zip(elements).for_each(|(to, from)| *to = from.base_element(column % degree).as_int());
        };
        let progress = AtomicU64::new(0);
        let request = Request {
            has_coefficients: form == Form::Coefficients,
            wants_coefficients: form == Form::Trace,
            coset_step: (form == Form::Trace).then_some(domain.ce_to_lde_blowup()),
            reserve: session.reserve,
            ..Request::new(Shape { shift: domain.offset().as_int(), ..shape }, Source::Host(&source), &progress)
        };
        let (commitment, copies) = session.expect(request.run(&session.devices));
        let mut cosets = Vec::from_iter((0..blowup).map(|_| Vec::new()));
        copies.tiles.into_iter().for_each(|tile| cosets[tile.coset].push(tile));
        let cosets =
            cosets.into_iter().map(|tiles| if tiles.is_empty() { OnceLock::new() } else { tiles.into() }).collect();
        (Self { session, commitment, cosets }, copies.coefficients.into_values().collect())
    }

    pub fn root<H: ElementHasher>(&self) -> H::Digest {
        digest_of::<H>(self.commitment.root())
    }

    pub fn rows(&self) -> usize {
        self.commitment.tree().leaf_count()
    }

    /// Copies row `index` of the LDE. If it is outside the constraint evaluation domain, its whole coset is first
    /// computed and downloaded.
    #[inline]
    pub fn read(&self, index: usize, row: &mut [Felt]) {
        let (coset, within) = (index & (self.cosets.len() - 1), index >> self.cosets.len().ilog2());
        let tiles = self.cosets[coset].get().unwrap_or_else(|| {
            // This runs outside `get_or_init` because it uses rayon. While it waits, the thread may pick up another
            // task that needs the same cell, and would deadlock.
            let tiles = self.session.expect(self.commitment.coset(coset));
            self.cosets[coset].get_or_init(|| tiles)
        });
        for Tile { columns, words, .. } in tiles {
            let words = &words[within * columns.len()..];
            row[columns.clone()].iter_mut().zip(words).for_each(|(to, &word)| *to = Felt::new(word));
        }
    }

    pub fn query<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>>(
        &self,
        positions: &[usize],
    ) -> Queries {
        let opening = self.session.expect(self.commitment.open(positions));
        let rows = opening.rows.iter().map(|row| elements_of(row)).collect();
        Queries::new::<H, E, DeviceMerkleTree<H>>(proof_of(opening.paths), rows)
    }
}

impl std::fmt::Debug for Segment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Segment of {} rows", self.rows())
    }
}

/// Converts columns of words to a matrix over the base field, reusing each column's memory.
pub fn base_matrix(columns: Vec<Vec<u64>>) -> ColMatrix<Felt> {
    ColMatrix::new(columns.into_par_iter().map(|words| words.into_iter().map(Felt::new).collect()).collect())
}

/// Converts columns of words to a matrix over `E`. Each run of adjacent columns holds one column's coefficients.
pub fn extension_matrix<E: FieldElement<BaseField = Felt>>(columns: &[Vec<u64>]) -> ColMatrix<E> {
    let column = |parts: &[Vec<u64>]| {
        let element = |row: usize| {
            let coefficients = [0, 1, 2].map(|part| parts.get(part).map_or(Felt::ZERO, |words| Felt::new(words[row])));
            E::slice_from_base_elements(&coefficients[..parts.len()])[0]
        };
        (0..parts[0].len()).into_par_iter().map(element).collect()
    };
    ColMatrix::new(columns.par_chunks(E::EXTENSION_DEGREE).map(column).collect())
}
