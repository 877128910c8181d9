//! Opens committed matrices, as `TwoAdicFriPcs::open` does. Plonky3's transcripts draw every challenge, and the device does the rest.

use super::backend::{Backend, SHIFT, step};
use super::challenger::{Challenger, Grinding};
use super::convert::{Challenge, FromDigests, challenge_of, elements_of, quadratic_of};
use super::trees::{MerkleMmcs, Trees};
use crate::device::Queue;
use crate::error::{Error, Result};
use crate::field::Quadratic;
use crate::ops::fri::fold::fold;
use crate::ops::fri::opening::{Opening, Request};
use crate::ops::merkle::{MatrixQuery, open_trees};
use crate::ops::ntt::Resampling;
use crate::ops::strided::reversed;
use crate::{Buffer, Layout, Matrix, MatrixOpening, MatrixTree};
use p3_challenger::CanObserve;
use p3_commit::OpenedValues;
use p3_dft::{Radix2Dit, TwoAdicSubgroupDft};
use p3_fri::{
    BatchMultiOpening, CommitPhaseMultiStep, FriProof, FriShape, PcsProverTranscript, PcsShape, ProverTranscript,
};
use p3_goldilocks::Goldilocks;
use std::collections::BTreeMap;
use tracing::info_span;

pub type Proof<I, F> = FriProof<Challenge, F, Goldilocks, Vec<BatchMultiOpening<Goldilocks, I>>>;

/// A commitment, with the opening points of each of its matrices.
pub type Round<'a> = (&'a MatrixTree, Vec<Vec<Challenge>>);

/// One request for each matrix of each round.
pub fn requests<'a>(rounds: &[Round<'a>]) -> Result<Vec<Request<'a>>> {
    let mut requests = Vec::new();
    for (tree, points) in rounds {
        if points.len() != tree.matrices().len() {
            let counts = format!("{} matrices, and points for {}", tree.matrices().len(), points.len());
            return Err(Error::Input(format!("a commitment that is opened has {counts}")));
        }
        let request =
            |(lde, points): (_, &Vec<_>)| Request { lde, points: points.iter().copied().map(quadratic_of).collect() };
        requests.extend(tree.matrices().iter().zip(points).map(request));
    }
    Ok(requests)
}

fn height(tree: &MatrixTree) -> usize {
    tree.matrices().iter().map(Matrix::rows).max().expect("a tree has a matrix")
}

/// The query of a tree at the rows above these indices of a domain of 2^`bits` points.
fn query<'a>(tree: &'a MatrixTree, kind: &Trees, indices: &[usize], bits: usize) -> MatrixQuery<'a> {
    let shift = bits - height(tree).ilog2() as usize;
    MatrixQuery { tree, indices: indices.iter().map(|index| index >> shift).collect(), cap_height: kind.cap_height }
}

/// The rows that the queries open in a committed tree, and their paths.
fn input_opening<I: MerkleMmcs<Goldilocks>>(opening: MatrixOpening) -> BatchMultiOpening<Goldilocks, I> {
    let opened_values = opening.rows.into_iter().map(|rows| rows.into_iter().map(elements_of).collect()).collect();
    BatchMultiOpening { opened_values, opening_proof: FromDigests::from_digests(opening.siblings) }
}

/// The opening of a layer of FRI at these indices of its values. The verifier computes each value there, and gets the rest of its row.
fn layer_opening<F: MerkleMmcs<Challenge>>(
    opening: MatrixOpening,
    indices: &[usize],
) -> CommitPhaseMultiStep<Challenge, F> {
    let others = |(rows, index): (&Vec<Vec<u64>>, &usize)| {
        let mut row = Vec::from_iter(rows[0].as_chunks().0.iter().map(challenge_of));
        let _ = row.remove(index % row.len());
        row
    };
    let sibling_values = opening.rows.iter().zip(indices).map(others).collect();
    CommitPhaseMultiStep { sibling_values, opening_proof: FromDigests::from_digests(opening.siblings) }
}

impl Backend {
    pub fn opening<'a>(&self, requests: &'a [Request]) -> Opening<'a> {
        Opening { requests, log_blowup: self.log_blowup(), shift: SHIFT }
    }

    /// The LDE of a DEEP quotient. It is row-major, so that the two coefficients of each value lie side by side.
    pub fn quotient_extension(&self, log_rows: u32) -> Result<Resampling> {
        Ok(Resampling { layout: Layout::RowMajor, ..self.extension(log_rows, SHIFT, 2)? })
    }

    /// The shape of FRI for traces of these heights, whose logs are distinct and ascending.
    pub fn fri_shape(&self, logs: impl DoubleEndedIterator<Item = u32>) -> FriShape {
        let log_heights = Vec::from_iter(logs.rev().map(|log_rows| log_rows as usize + self.fri.log_blowup));
        FriShape::new(&self.fri, &log_heights, log_heights[0])
    }

    /// The coefficients of FRI's last polynomial, from its values.
    fn final_polynomial(&self, queue: &Queue, values: &Buffer) -> Result<Vec<Challenge>> {
        let mut first = vec![[0; 2]; self.fri.final_poly_len()];
        queue.download(first.as_flattened_mut(), values.slice(..2 * self.fri.final_poly_len())?)?;
        let in_order =
            (0..first.len()).map(|at| challenge_of(&first[reversed(at, self.fri.log_final_poly_len as u32)]));
        Ok(Radix2Dit::<Goldilocks>::default().idft_algebra(in_order.collect()))
    }

    /// Commits to each layer of FRI and folds it. `draw` gives the challenge for a layer's tree. Returns the trees, and the final
    /// polynomial.
    fn fold_layers(
        &self,
        queue: &Queue,
        (quotients, log_arities): (BTreeMap<u32, Buffer>, &[usize]),
        draw: &mut dyn FnMut(&MatrixTree) -> Result<Challenge>,
    ) -> Result<(Vec<MatrixTree>, Vec<Challenge>)> {
        let extend =
            |(log_rows, quotient)| self.resampler.enqueue(queue, quotient, &self.quotient_extension(log_rows)?);
        let mut inputs = quotients.into_iter().map(extend).collect::<Result<Vec<_>>>()?;
        let (mut values, mut trees) = (inputs.pop().expect("an opening has a matrix"), Vec::new());
        for &log_arity in log_arities {
            let addend = inputs.pop_if(|input| input.len() == values.len() >> log_arity);
            let leaves = Matrix { buffer: values, columns: 2 << log_arity, layout: Layout::RowMajor };
            let tree = trees.push_mut(self.layers.hasher.matrix_tree(queue, vec![leaves], None)?);
            let (beta, buffers) = (quadratic_of(draw(tree)?), [&tree.matrices()[0].buffer, &self.points]);
            values = fold(queue, buffers.map(Into::into), (beta, log_arity), addend)?;
        }
        Ok((trees, self.final_polynomial(queue, &values)?))
    }

    /// Runs FRI on the DEEP quotients of `rounds`. The proof's `batch_pow_witness` is left as zero.
    fn run_fri<I: MerkleMmcs<Goldilocks>, F: MerkleMmcs<Challenge>, C: Challenger + CanObserve<F::Commitment>>(
        &self,
        queue: &Queue,
        (rounds, quotients): (&[Round], BTreeMap<u32, Buffer>),
        challenger: &mut Grinding<C>,
    ) -> Result<Proof<I, F>> {
        let (shape, fault) = (self.fri_shape(quotients.keys().copied()), challenger.fault);
        let mut transcript = ProverTranscript::<_, Goldilocks, Challenge>::new(challenger, shape.clone());
        let (mut commit_phase_commits, mut commit_pow_witnesses) = (Vec::new(), Vec::new());
        let mut draw = |tree: &MatrixTree| {
            let cap =
                commit_phase_commits.push_mut(F::Commitment::from_digests(tree.cap_on(queue, self.layers.cap_height)?));
            let (beta, witness) = transcript.commit_round(cap.clone());
            commit_pow_witnesses.push(witness.unwrap_or_default());
            Ok(beta)
        };
        let folded = step(info_span!("fold and commit"), queue, || {
            self.fold_layers(queue, (quotients, &shape.log_arities), &mut draw)
        });
        // This transcript cannot be abandoned, so after an error it is played to its end with zeros.
        let (layers, final_poly) = folded.unwrap_or_else(|error| {
            let _ = fault.set(error);
            (commit_pow_witnesses.len()..shape.log_arities.len())
                .for_each(|_| _ = transcript.commit_round(Goldilocks::new(0)));
            (Vec::new(), vec![Challenge::default(); shape.final_poly_len])
        });
        let (mut indices, witness) = transcript.query_phase(&final_poly);
        transcript.finish();
        if let Some(error) = fault.get() {
            return Err(Error::Resource(error.to_string()));
        }

        let inputs = rounds.iter().map(|&(tree, _)| (tree, &self.inputs));
        let trees = inputs.chain(layers.iter().map(|tree| (tree, &self.layers)));
        let queries = trees.map(|(tree, kind)| query(tree, kind, &indices, shape.index_bits)).collect();
        let mut openings = step(info_span!("answer the queries"), queue, || open_trees(queue, queries))?.into_iter();
        let input_openings = openings.by_ref().take(rounds.len()).map(input_opening).collect();
        let of_layer = |opening: MatrixOpening| {
            let in_layer = std::mem::replace(&mut indices, opening.indices.clone());
            layer_opening(opening, &in_layer)
        };
        Ok(FriProof {
            batch_pow_witness: Goldilocks::new(0),
            commit_phase_commits,
            commit_pow_witnesses,
            input_openings,
            commit_phase_openings: openings.map(of_layer).collect(),
            final_poly,
            query_pow_witness: witness.unwrap_or_default(),
        })
    }

    /// Evaluates each matrix of `rounds` at its points, and proves those values.
    pub fn open<I: MerkleMmcs<Goldilocks>, F: MerkleMmcs<Challenge>, C: Challenger + CanObserve<F::Commitment>>(
        &self,
        queue: &Queue,
        rounds: &[Round],
        challenger: &mut Grinding<C>,
    ) -> Result<(OpenedValues<Challenge>, Proof<I, F>)> {
        let requests = requests(rounds)?;
        let opening = self.opening(&requests);
        let (values, inverses) = step(info_span!("evaluate at the points"), queue, || {
            let inverses = opening.inverses(queue, (&self.points).into())?;
            Ok((opening.values(queue, &inverses)?, inverses))
        })?;
        let at_point = |values: &Vec<Quadratic>| values.iter().map(|value| challenge_of(&value.0)).collect();
        let mut by_matrix = values.iter().map(|at_points| at_points.iter().map(at_point).collect());
        let opened = Vec::from_iter(rounds.iter().map(|(_, points)| by_matrix.by_ref().take(points.len()).collect()));

        let shape = PcsShape::from_opened_values(&self.fri, &opened);
        let mut transcript = PcsProverTranscript::<_, Goldilocks, Challenge>::new(challenger, shape);
        transcript.claimed_openings(&opened);
        let (alpha, witness) = transcript.batch_phase();
        let proof = transcript.delegate(|challenger| {
            let claims = (&values, quadratic_of(alpha));
            let quotients = step(info_span!("DEEP quotient"), queue, || opening.quotients(queue, &inverses, claims))?;
            self.run_fri(queue, (rounds, quotients), challenger)
        });
        transcript.finish();
        Ok((opened, FriProof { batch_pow_witness: witness.unwrap_or_default(), ..proof? }))
    }
}
