//! Level 2: Plonky3's polynomial commitment scheme on a device.

use super::backend::{Backend, download_rows, upload_transposed};
use super::challenger::{Challenger, Grinding};
use super::convert::{Challenge, Domain, FromDigests, HostMatrix, discard};
use super::dft::log_height;
use super::footprint::{Footprint, Shape};
use super::open::{Proof, Round, requests};
use super::trees::{MerkleMmcs, Trees};
use crate::device::Queue;
use crate::error::{Error, Result};
use crate::ops::fri::opening::Request;
use crate::ops::ntt::Resampling;
use crate::{Device, Matrix, MatrixTree};
use p3_challenger::CanObserve;
use p3_commit::{
    CommitmentOpening, OpenedValues, OpeningRequest, PeriodicLdeTable, PolynomialSpace, UnivariateStarkPcs,
};
use p3_dft::Radix2Dit;
use p3_field::{PrimeField64, TwoAdicField};
use p3_fri::verifier::FriError;
use p3_fri::{FriParameters, TwoAdicFriPcs, build_periodic_lde_table_two_adic};
use p3_goldilocks::Goldilocks;
use p3_matrix::Matrix as _;
use p3_matrix::bitrev::{BitReversedMatrixView, BitReversibleMatrix};
use p3_merkle_tree::MerkleTreeError;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A replacement for `TwoAdicFriPcs<Goldilocks, _, InputMmcs, FriMmcs>`, with the same commitments and proofs.
///
/// It works under the stock provers of p3-uni-stark and p3-batch-stark, and under this module's [`prove`](super::prove). The LDEs and
/// the trees stay on the device, and a proof of work takes the smallest witness. Verifying is left to `TwoAdicFriPcs`, on the host.
///
/// Clones share the plans of recent shapes, and the kernels of recent AIRs.
#[derive(Clone)]
pub struct Pcs<InputMmcs, FriMmcs> {
    pub(super) backend: Arc<Backend>,
    verifier: TwoAdicFriPcs<Goldilocks, Radix2Dit<Goldilocks>, InputMmcs, FriMmcs>,
    pub(super) dump_folder: Option<PathBuf>,
}

/// The LDEs and the tree of one commitment of a [`Pcs`]. They take device memory until this is dropped.
#[derive(Debug)]
pub struct ProverData {
    tree: MatrixTree,
    /// The error of a method that could not return one.
    fault: OnceLock<String>,
}

impl ProverData {
    /// The tree, unless an earlier fault has given the prover wrong values of it.
    pub(super) fn tree(&self) -> Result<&MatrixTree> {
        self.fault.get().map_or(Ok(&self.tree), |message| Err(Error::Resource(message.clone())))
    }
}

impl<InputMmcs: MerkleMmcs<Goldilocks>, FriMmcs: MerkleMmcs<Challenge>> Pcs<InputMmcs, FriMmcs> {
    /// Takes the arguments of `TwoAdicFriPcs::new`, with a device in place of the DFT.
    ///
    /// # Errors
    ///
    /// If a tree is not binary, or its hash is not BLAKE3 or Plonky3's default Poseidon2 of width 12 or 8. Also if a parameter is one
    /// for which Plonky3 would panic, such as no queries, or if the device fails.
    pub fn new(device: &Device, mmcs: InputMmcs, fri: FriParameters<FriMmcs>) -> Result<Self, Error> {
        let trees = [Trees::of(device, &mmcs)?, Trees::of(device, &fri.mmcs)?];
        let numbers = FriParameters {
            log_blowup: fri.log_blowup,
            log_final_poly_len: fri.log_final_poly_len,
            max_log_arity: fri.max_log_arity,
            num_queries: fri.num_queries,
            batch_proof_of_work_bits: fri.batch_proof_of_work_bits,
            commit_proof_of_work_bits: fri.commit_proof_of_work_bits,
            query_proof_of_work_bits: fri.query_proof_of_work_bits,
            mmcs: (),
        };
        let backend = Backend::new(device, trees, numbers)?.into();
        Ok(Self { backend, verifier: TwoAdicFriPcs::new(Radix2Dit::default(), mmcs, fri), dump_folder: None })
    }

    /// Makes [`prove`](super::prove) write the PTX of the AIR's constraints to `folder`, with the data that it ran on and a job file.
    ///
    /// `gptx run`, `bounds`, `debug` and `profile` take the folder's `job.toml`. The data includes the trace's whole LDE.
    #[must_use]
    pub fn dump_constraints(self, folder: impl AsRef<Path>) -> Self {
        Self { dump_folder: Some(folder.as_ref().into()), ..self }
    }

    pub(super) fn cap(&self, queue: &Queue, tree: &MatrixTree) -> Result<InputMmcs::Commitment> {
        tree.cap_on(queue, self.backend.inputs.cap_height).map(FromDigests::from_digests)
    }

    fn commitment(
        &self,
        build: impl FnOnce(&Queue) -> Result<MatrixTree>,
    ) -> Result<(InputMmcs::Commitment, ProverData)> {
        self.backend.run(|queue| {
            build(queue).and_then(|tree| Ok((self.cap(queue, &tree)?, ProverData { tree, fault: OnceLock::new() })))
        })
    }
}

impl<InputMmcs, FriMmcs> std::fmt::Debug for Pcs<InputMmcs, FriMmcs> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pcs on {:?}", self.backend.resampler.device)
    }
}

impl Backend {
    fn extend_and_discard(&self, queue: &Queue, matrix: HostMatrix, extension: &Resampling) -> Result<Matrix> {
        self.extend(queue, (&matrix, extension), &self.groups(extension, false), None).inspect(|_| discard(matrix))
    }

    fn commit_values(&self, queue: &Queue, mut values: Vec<(Domain, HostMatrix)>) -> Result<MatrixTree> {
        let extensions = values.iter().map(|values| self.extension_of(values)).collect::<Result<Vec<_>>>()?;
        if let [extension] = extensions[..] {
            let ((_, trace), groups) = (values.remove(0), self.groups(&extension, true));
            self.require(self.trace_footprint(extension, &groups))?;
            return self.commit_trace(queue, (&trace, &extension), &groups).inspect(|_| discard(trace));
        }
        self.require(Footprint::of_commitment(extensions.clone()))?;
        let ldes = values
            .into_iter()
            .zip(&extensions)
            .map(|((_, matrix), extension)| self.extend_and_discard(queue, matrix, extension));
        self.inputs.hasher.matrix_tree(queue, ldes.collect::<Result<_>>()?, None)
    }

    fn commit_ldes(&self, queue: &Queue, ldes: Vec<HostMatrix>) -> Result<MatrixTree> {
        if let Some(log) =
            ldes.iter().map(log_height).collect::<Result<Vec<_>>>()?.iter().find(|&&log| log < self.log_blowup())
        {
            return Err(Error::Input(format!("an LDE has 2^{log} rows, and the blowup is 2^{}", self.log_blowup())));
        }
        let words = || ldes.iter().map(|lde| lde.values.len());
        let uploads = Footprint { kept: words().sum(), working: words().max().unwrap_or(0), ..Footprint::default() };
        self.require(
            uploads.then(Footprint::of_tree(&Vec::from_iter(ldes.iter().map(|lde| [lde.height(), lde.width()])))),
        )?;
        let ldes = ldes.into_iter().map(|lde| upload_transposed(queue, &lde).inspect(|_| discard(lde)));
        self.inputs.hasher.matrix_tree(queue, ldes.collect::<Result<_>>()?, None)
    }

    fn host_lde(&self, queue: &Queue, values: (Domain, HostMatrix)) -> Result<HostMatrix> {
        let extension = self.extension_of(&values)?;
        self.require(Footprint { working: extension.words()[1], ..Footprint::of_resamplings(vec![extension]) })?;
        let lde = self.extend_and_discard(queue, values.1, &extension)?;
        download_rows(queue, &lde, lde.rows())
    }

    /// The values of a committed matrix on `domain`, in bit-reversed order. After an error they are zeros, and `data` has the error.
    fn host_values(&self, data: &ProverData, index: usize, domain: Domain) -> HostMatrix {
        let (lde, coset) =
            (&data.tree.matrices()[index], (domain.log_size() as u32, domain.shift().as_canonical_u64()));
        let values =
            self.run(|queue| match self.reevaluation(lde.rows().ilog2() - self.log_blowup(), lde.columns, coset) {
                Some(reevaluation) => download_rows(queue, &self.reevaluate(queue, lde, &reevaluation)?, domain.size()),
                None => download_rows(queue, lde, domain.size()),
            });
        values.unwrap_or_else(|error| {
            data.fault.get_or_init(|| error.to_string());
            HostMatrix::default(lde.columns, domain.size())
        })
    }

    fn require_opening(&self, rounds: &[Round]) -> Result<()> {
        let shape = |Request { lde, points }: &Request| Shape {
            log_rows: lde.rows().ilog2() - self.log_blowup(),
            columns: lde.columns,
            points: points.len(),
        };
        let requests = requests(rounds)?;
        let shapes = Vec::from_iter(requests.iter().map(shape));
        self.require(self.opening_footprint(&shapes, self.opening(&requests).inverse_words())?)
    }
}

impl<InputMmcs, FriMmcs, C> p3_commit::Pcs<Challenge, C> for Pcs<InputMmcs, FriMmcs>
where
    InputMmcs: MerkleMmcs<Goldilocks>,
    FriMmcs: MerkleMmcs<Challenge>,
    C: Challenger + CanObserve<FriMmcs::Commitment>,
{
    type Domain = Domain;
    type Commitment = InputMmcs::Commitment;
    type ProverData = ProverData;
    type Proof = Proof<InputMmcs, FriMmcs>;
    type Error = FriError<MerkleTreeError, MerkleTreeError>;
    type ProverError = Error;

    fn natural_domain_for_degree(&self, degree: usize) -> Domain {
        p3_commit::Pcs::<Challenge, C>::natural_domain_for_degree(&self.verifier, degree)
    }

    fn commit(&self, values: impl IntoIterator<Item = (Domain, HostMatrix)>) -> Result<(Self::Commitment, ProverData)> {
        self.commitment(|queue| self.backend.commit_values(queue, values.into_iter().collect()))
    }

    fn open(
        &self,
        requests: Vec<OpeningRequest<'_, ProverData, Challenge>>,
        challenger: &mut C,
    ) -> Result<(OpenedValues<Challenge>, Self::Proof)> {
        self.backend.run(|queue| {
            let rounds = requests.into_iter().map(|request| Ok((request.prover_data.tree()?, request.points)));
            let rounds = rounds.collect::<Result<Vec<_>>>()?;
            self.backend.require_opening(&rounds)?;
            Grinding::run(challenger, queue, |challenger| self.backend.open(queue, &rounds, challenger))
        })
    }

    fn verify(
        &self,
        claims: Vec<CommitmentOpening<Challenge, Self::Commitment, Domain>>,
        proof: &Self::Proof,
        challenger: &mut C,
    ) -> Result<(), Self::Error> {
        self.verifier.verify(claims, proof, challenger)
    }
}

impl<InputMmcs, FriMmcs, C> UnivariateStarkPcs<Challenge, C> for Pcs<InputMmcs, FriMmcs>
where
    InputMmcs: MerkleMmcs<Goldilocks>,
    FriMmcs: MerkleMmcs<Challenge>,
    C: Challenger + CanObserve<FriMmcs::Commitment>,
{
    type EvaluationsOnDomain<'a> = BitReversedMatrixView<HostMatrix>;

    const ZK: bool = false;

    fn log_max_trace_height(&self) -> usize {
        Goldilocks::TWO_ADICITY
    }

    fn log_min_trace_height(&self) -> usize {
        0
    }

    /// The trait's own method would take the chunks' LDEs through the host.
    fn commit_quotient(
        &self,
        domain: Domain,
        values: HostMatrix,
        chunks: usize,
    ) -> Result<(Self::Commitment, ProverData)> {
        let chunks = domain.split_domains(chunks).into_iter().zip(domain.split_evals(chunks, values));
        self.commitment(|queue| self.backend.commit_values(queue, chunks.collect()))
    }

    fn get_quotient_ldes(
        &self,
        chunks: impl IntoIterator<Item = (Domain, HostMatrix)>,
        _: usize,
    ) -> Result<Vec<HostMatrix>> {
        self.backend.run(|queue| chunks.into_iter().map(|chunk| self.backend.host_lde(queue, chunk)).collect())
    }

    fn commit_ldes(&self, ldes: Vec<HostMatrix>) -> Result<(Self::Commitment, ProverData)> {
        self.commitment(|queue| self.backend.commit_ldes(queue, ldes))
    }

    /// This cannot return an error. After one it returns zeros, and every later opening of `data` fails with that error.
    fn get_evaluations_on_domain<'a>(
        &self,
        data: &'a ProverData,
        index: usize,
        domain: Domain,
    ) -> Self::EvaluationsOnDomain<'a> {
        self.backend.host_values(data, index, domain).bit_reverse_rows()
    }

    fn build_periodic_lde_table(
        &self,
        columns: &[Vec<Goldilocks>],
        trace: Domain,
        quotient: Domain,
    ) -> PeriodicLdeTable<Goldilocks> {
        build_periodic_lde_table_two_adic(&Radix2Dit::default(), columns, &trace, &quotient)
    }
}
