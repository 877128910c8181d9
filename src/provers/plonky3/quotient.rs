//! Evaluates an AIR's [circuit](super::air) on the device, and commits to the quotient polynomial.

use super::air::{DISTANCES, FIRST_PERIODIC};
use super::backend::{Backend, SHIFT, step};
use super::convert::{Challenge, Domain, quadratic_of, words_of};
use super::footprint::Footprint;
use crate::device::{Queue, Slice};
use crate::error::{Error, Result};
use crate::field::{inverse, mul, pow, powers, sub};
use crate::ops::constraints::{Circuit, Evaluation, Program};
use crate::ops::fri::distances::Distances;
use crate::ops::ntt::Resampling;
use crate::ops::strided::Strides;
use crate::{Buffer, Matrix, MatrixTree, Root};
use p3_commit::PeriodicColumns;
use p3_dft::Radix2Dit;
use p3_field::PrimeField64;
use p3_fri::build_periodic_lde_table_two_adic;
use p3_goldilocks::Goldilocks;
use std::path::Path;
use std::sync::Arc;
use tracing::info_span;

/// The quotient polynomial of one AIR, for one height and one set of public values.
pub struct Quotient {
    program: Arc<Program>,
    pub log_rows: u32,
    pub log_chunks: u32,
    scalars: Vec<u64>,
    periodic: Vec<u64>,
    periodic_columns: usize,
}

impl Quotient {
    /// The quotient has 2^`log_chunks` chunks, each with as many rows as the trace.
    pub fn new(
        backend: &Backend,
        circuit: Circuit,
        (public_values, periodic): (&[Goldilocks], &[Vec<Goldilocks>]),
        [log_rows, log_chunks]: [u32; 2],
    ) -> Result<Self> {
        PeriodicColumns::new(periodic, 1 << log_rows).map_err(|error| Error::Input(error.to_string()))?;
        let domain = |shift, log: u32| {
            let refusal = || Error::Input(format!("the field has no domain of 2^{log} points for the quotient"));
            Domain::new(Goldilocks::new(shift), log as usize).ok_or_else(refusal)
        };
        let (trace, coset) = (domain(1, log_rows)?, domain(SHIFT, log_rows + log_chunks)?);
        let table = build_periodic_lde_table_two_adic(&Radix2Dit::default(), periodic, &trace, &coset);

        let first_power = pow(SHIFT, 1 << log_rows);
        let vanishing = powers(Root::Plonky3.of_order(log_chunks)?).map(|power| sub(mul(first_power, power), 1));
        let fixed = Vec::from_iter(vanishing.take(1 << log_chunks).map(|value| [sub(0, value), inverse(value)]));
        let row = |row: usize| {
            let table = &table;
            fixed[row % fixed.len()]
                .into_iter()
                .chain((0..periodic.len()).map(move |at| table.get(row, at).as_canonical_u64()))
        };
        Ok(Self {
            program: backend.programs.get(circuit),
            log_rows,
            log_chunks,
            scalars: [vec![inverse(Root::Plonky3.of_order(log_rows)?)], words_of(public_values)].concat(),
            periodic: (0..table.height().max(fixed.len())).flat_map(row).collect(),
            periodic_columns: FIRST_PERIODIC + periodic.len(),
        })
    }

    fn rows(&self) -> usize {
        1 << (self.log_rows + self.log_chunks)
    }

    fn reevaluation(&self, backend: &Backend, columns: usize) -> Option<Resampling> {
        backend.reevaluation(self.log_rows, columns, (self.log_rows + self.log_chunks, SHIFT))
    }

    /// The LDE of each chunk.
    fn extensions(&self, backend: &Backend) -> Result<Vec<Resampling>> {
        let roots = powers(Root::Plonky3.of_order(self.log_rows + self.log_chunks)?).take(1 << self.log_chunks);
        roots.map(|root| backend.extension(self.log_rows, mul(SHIFT, root), 2)).collect()
    }

    /// The footprint of [`Self::commit`], for committed matrices with these columns.
    pub fn footprint(&self, backend: &Backend, widths: &[usize]) -> Result<Footprint> {
        let values = Footprint::of_resamplings(
            widths.iter().filter_map(|&columns| self.reevaluation(backend, columns)).collect(),
        );
        let evaluation = 4 * self.rows() + self.program.words(self.rows(), self.scalars.len() + self.periodic.len());
        let working = values.kept + values.working.max(evaluation);
        let mut commitment = Footprint::of_commitment(self.extensions(backend)?);
        commitment.working += 2 * self.rows();
        Ok(Footprint { kept: 0, working, ..values }.then(commitment))
    }

    /// Enqueues the quotient's values. `ldes` are the trace's, and the preprocessed columns' if there are any.
    fn values(
        &self,
        (backend, queue): (&Backend, &Queue),
        ldes: &[&Matrix],
        alpha: Challenge,
        folder: Option<&Path>,
    ) -> Result<Buffer> {
        let on_coset = |lde: &&Matrix| {
            self.reevaluation(backend, lde.columns).map(|to| backend.reevaluate(queue, lde, &to)).transpose()
        };
        let reevaluated = ldes.iter().map(on_coset).collect::<Result<Vec<_>>>()?;
        let (mut ends, points) = (queue.device().allocate(4)?, Slice::from(&backend.points));
        queue.upload(&mut ends, &[1, 0, self.scalars[0], 0])?;
        let distances =
            Distances { points: 2, rows: self.rows(), shift: SHIFT }.enqueue(queue, (&ends).into(), points)?;

        let mut matrices = [(Slice::EMPTY, Strides::row_major(0, 0)); 3];
        for ((matrix, lde), reevaluated) in matrices.iter_mut().zip(ldes).zip(&reevaluated) {
            let values = reevaluated.as_ref().unwrap_or(lde);
            *matrix = ((&values.buffer).into(), values.strides());
        }
        // Both points are in the base field, so only the first coefficient of each distance is read.
        matrices[DISTANCES] = ((&distances).into(), Strides { start: 0, row: 2, column: 2 * self.rows() });
        let Self { ref program, log_rows, log_chunks, ref scalars, ref periodic, periodic_columns } = *self;
        let (challenge, shift) = (quadratic_of(alpha), SHIFT);
        Evaluation {
            program,
            matrices,
            points,
            scalars,
            periodic,
            periodic_columns,
            challenge,
            shift,
            log_rows,
            log_chunks,
        }
        .enqueue(queue, folder)
    }

    /// Computes the quotient and commits to its chunks. With a folder, it also dumps the constraints there.
    pub fn commit(
        &self,
        (backend, queue): (&Backend, &Queue),
        ldes: &[&Matrix],
        alpha: Challenge,
        folder: Option<&Path>,
    ) -> Result<MatrixTree> {
        let mut values =
            step(info_span!("evaluate the constraints"), queue, || self.values((backend, queue), ldes, alpha, folder))?;
        step(info_span!("commit to the quotient"), queue, || {
            let extend = |(chunk, extension): (usize, Resampling)| {
                let [words, lde_words] = extension.words();
                let (input, mut buffer) =
                    (values.slice_mut(chunk * words..(chunk + 1) * words)?, queue.device().allocate(lde_words)?);
                backend.resampler.enqueue_into(queue, input, &extension, (&mut buffer).into())?;
                Ok(Matrix { buffer, columns: extension.columns, layout: extension.layout })
            };
            let ldes = self.extensions(backend)?.into_iter().enumerate().map(extend).collect::<Result<_>>()?;
            backend.inputs.hasher.matrix_tree(queue, ldes, None)
        })
    }
}
