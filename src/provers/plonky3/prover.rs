//! Level 3: the protocol of p3-uni-stark, with every step on the device.

use super::air::read;
use super::backend::{Backend, check_work, step};
use super::challenger::{Challenger, Grinding};
use super::convert::{Challenge, HostMatrix, discard};
use super::dft::log_height;
use super::footprint::{Footprint, Shape};
use super::pcs::Pcs;
use super::quotient::Quotient;
use super::trees::MerkleMmcs;
use crate::error::{Error, Result};
use p3_air::Air;
use p3_air::symbolic::{AirLayout, SymbolicAirBuilder};
use p3_challenger::CanObserve;
use p3_field::TwoAdicField;
use p3_goldilocks::Goldilocks;
use p3_matrix::Matrix as _;
use p3_uni_stark::{
    Commitments, OpenedValues, PreprocessedOpenedValues, PreprocessedProverData, Proof, StarkGenericConfig,
    StarkProverTranscript, StarkShape,
};
use std::borrow::Borrow;
use tracing::info_span;

/// A `RowMajorMatrix<Goldilocks>`, or a reference to one.
pub trait Trace: Borrow<HostMatrix> + Sized {
    /// Ends the proof's use of the trace.
    fn release(self) {}
}

impl Trace for &HostMatrix {}

impl Trace for HostMatrix {
    fn release(self) {
        discard(self);
    }
}

/// Checks that the arguments of a proof fit the AIR, and prepares its quotient. `preprocessed` has the log of the height and the width
/// of the committed columns.
fn quotient_of<A: Air<SymbolicAirBuilder<Goldilocks>>>(
    backend: &Backend,
    air: &A,
    (trace, public_values): (&HostMatrix, &[Goldilocks]),
    preprocessed: Option<[usize; 2]>,
) -> Result<Quotient> {
    let (log_rows, periodic) = (log_height(trace)?, air.periodic_columns());
    let [log_preprocessed, preprocessed_width] = preprocessed.unwrap_or([log_rows as usize, 0]);
    let layout = AirLayout { preprocessed_width, ..AirLayout::from_air(air) };
    let counts = [
        ("columns", air.width(), trace.width()),
        ("public values", air.num_public_values(), public_values.len()),
        ("periodic columns", air.num_periodic_columns(), periodic.len()),
        // An AIR need not declare the columns that it was set up with.
        ("preprocessed columns", air.preprocessed_width().max(preprocessed_width), preprocessed_width),
    ];
    let refuse = |reason: String| Err(Error::Input(reason));
    if let Some((what, expected, given)) = counts.iter().find(|(_, expected, given)| expected != given) {
        return refuse(format!("the AIR has {expected} {what}, and the proof was given {given}"));
    } else if log_preprocessed != log_rows as usize {
        return refuse(format!(
            "the trace has 2^{log_rows} rows, and the preprocessed columns have 2^{log_preprocessed}"
        ));
    } else if !air.public_boundary_io().is_empty() {
        return refuse("p3-uni-stark has no boundary IO, so bind the public values with constraints".into());
    }
    backend.extension(log_rows, 1, trace.width())?;
    let (circuit, log_chunks) = read(air, layout, log_rows)?;
    Quotient::new(backend, circuit, (public_values, &periodic), [log_rows, log_chunks])
}

impl Backend {
    /// Fails unless a whole proof fits. `widths` are those of the trace, and of the preprocessed columns if there are any.
    fn require_proof(&self, quotient: &Quotient, widths: &[usize], work_bits: usize) -> Result<()> {
        check_work(work_bits)?;
        let (log_rows, chunks) = (quotient.log_rows, 1 << quotient.log_chunks);
        let mut shapes = vec![Shape { log_rows, columns: 2, points: 1 }; chunks];
        shapes.extend(widths.iter().map(|&columns| Shape { log_rows, columns, points: 2 }));
        let extension = self.extension(log_rows, 1, widths[0])?;
        let trace = self.trace_footprint(extension, &self.groups(&extension, true));
        let before_opening = trace.then(quotient.footprint(self, widths)?).then(Footprint::of_work(work_bits));
        self.require(before_opening.then(self.opening_footprint(&shapes, 4 << log_rows)?))
    }
}

/// A replacement for `p3_uni_stark::prove`, which evaluates the constraints on the device too. `config` must have a [`Pcs`].
///
/// The first proof of an AIR compiles its constraints to kernels, which the `Pcs` keeps for traces of any height. The trace is a
/// `RowMajorMatrix<Goldilocks>`, or a reference to one. As in a release build of Plonky3, it is not checked: if it breaks a constraint, the
/// proof does not verify.
///
/// # Errors
///
/// If the trace or the public values do not fit the AIR, the AIR calls `assert_zero_ext`, or the proof needs more memory than the device
/// has. These are found before any work. Also if the device fails, after which the memory of the proof is freed.
pub fn prove<SC, InputMmcs, FriMmcs, C, A>(
    config: &SC,
    air: &A,
    trace: impl Trace,
    public_values: &[Goldilocks],
) -> Result<Proof<SC>, Error>
where
    SC: StarkGenericConfig<Pcs = Pcs<InputMmcs, FriMmcs>, Challenge = Challenge, Challenger = C>,
    InputMmcs: MerkleMmcs<Goldilocks>,
    FriMmcs: MerkleMmcs<Challenge>,
    C: Challenger + CanObserve<InputMmcs::Commitment> + CanObserve<FriMmcs::Commitment>,
    A: Air<SymbolicAirBuilder<Goldilocks>>,
{
    prove_with_preprocessed(config, air, trace, public_values, None)
}

/// Like [`prove`], with the preprocessed columns that `p3_uni_stark::setup_preprocessed` has committed to under the same `config`.
///
/// # Errors
///
/// As for [`prove`], and if the preprocessed columns are missing or have another height than the trace.
pub fn prove_with_preprocessed<SC, InputMmcs, FriMmcs, C, A>(
    config: &SC,
    air: &A,
    trace: impl Trace,
    public_values: &[Goldilocks],
    preprocessed: Option<&PreprocessedProverData<SC>>,
) -> Result<Proof<SC>, Error>
where
    SC: StarkGenericConfig<Pcs = Pcs<InputMmcs, FriMmcs>, Challenge = Challenge, Challenger = C>,
    InputMmcs: MerkleMmcs<Goldilocks>,
    FriMmcs: MerkleMmcs<Challenge>,
    C: Challenger + CanObserve<InputMmcs::Commitment> + CanObserve<FriMmcs::Commitment>,
    A: Air<SymbolicAirBuilder<Goldilocks>>,
{
    let (pcs, backend, work_bits) = (config.pcs(), &*config.pcs().backend, config.ood_proof_of_work_bits());
    let fixed_size = preprocessed.map(|data| [data.degree_bits, data.width]);
    let fixed_tree = preprocessed.map(|data| data.prover_data.tree()).transpose()?;
    let widths = Vec::from_iter([air.width()].into_iter().chain(preprocessed.map(|data| data.width)));
    let quotient = info_span!("read the AIR").in_scope(|| {
        let quotient = quotient_of(backend, air, (trace.borrow(), public_values), fixed_size)?;
        backend.require_proof(&quotient, &widths, work_bits).map(|()| quotient)
    })?;
    let (degree_bits, chunks) = (quotient.log_rows as usize, 1 << quotient.log_chunks);
    let shape = StarkShape::new(
        air,
        fixed_size.map_or(0, |[_, width]| width),
        degree_bits,
        degree_bits,
        chunks,
        false,
        work_bits,
    );
    let reads_next =
        [air.main_next_row_columns(), air.preprocessed_next_row_columns()].map(|columns| !columns.is_empty());

    backend.run(|queue| {
        let extension = backend.extension(quotient.log_rows, 1, widths[0])?;
        let main_tree = backend.commit_trace(queue, (trace.borrow(), &extension), &backend.groups(&extension, true))?;
        trace.release();
        let main_cap = step(info_span!("finish the trace's commitment"), queue, || pcs.cap(queue, &main_tree))?;

        Grinding::run(&mut config.initialise_challenger(), queue, |challenger| {
            let mut transcript = StarkProverTranscript::<_, Goldilocks, Challenge>::new(challenger, shape);
            let fixed_cap = preprocessed.map(|data| data.commitment.clone());
            let alpha = transcript.constraint_phase(main_cap.clone(), fixed_cap, public_values);
            let ldes = Vec::from_iter([&main_tree].into_iter().chain(fixed_tree).map(|tree| &tree.matrices()[0]));
            let committed = quotient.commit((backend, queue), &ldes, alpha, pcs.dump_folder.as_deref());
            let with_cap = committed.and_then(|tree| Ok((pcs.cap(queue, &tree)?, tree)));
            let (quotient_cap, quotient_tree) = with_cap.inspect_err(|_| transcript.abort())?;

            let (zeta, witness) = transcript.ood_phase(quotient_cap.clone(), None);
            let both = [zeta, zeta * Goldilocks::two_adic_generator(degree_bits)];
            let [main_points, fixed_points] =
                reads_next.map(|reads_next| vec![both[..1 + usize::from(reads_next)].to_vec()]);
            let mut rounds = vec![(&main_tree, main_points), (&quotient_tree, vec![vec![zeta]; chunks])];
            rounds.extend(fixed_tree.map(|tree| (tree, fixed_points)));
            let opened = transcript.delegate(|challenger| backend.open(queue, &rounds, challenger));
            transcript.finish();

            let (values, opening_proof) = opened?;
            let rows = |round: &Vec<Vec<Vec<Challenge>>>| (round[0][0].clone(), round[0].get(1).cloned());
            let (trace_local, trace_next) = rows(&values[0]);
            let preprocessed = values.get(2).map(rows).map(|(local, next)| PreprocessedOpenedValues { local, next });
            Ok(Proof {
                commitments: Commitments { trace: main_cap, quotient_chunks: quotient_cap, random: None },
                opened_values: OpenedValues {
                    trace_local,
                    trace_next,
                    preprocessed,
                    quotient_chunks: values[1].concat(),
                    random: None,
                },
                opening_proof,
                degree_bits,
                ood_pow_witness: witness.unwrap_or_default(),
            })
        })
    })
}
