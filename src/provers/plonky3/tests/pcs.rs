//! The traits by themselves, and a batch of AIRs with lookups.

use super::stacks::{Blake3, Challenge, Ours, Settings, Stack, Stock, bytes};
use super::{PLAIN, devices, on_one_thread};
use crate::Device;
use crate::ops::hash::tests::words;
use crate::provers::plonky3::challenger::Grinding;
use crate::provers::plonky3::convert::{Domain, HostMatrix, challenge_of, elements_of};
use crate::provers::plonky3::{Challenger, Dft};
use p3_air::{Air, BaseAir, WindowAccess};
use p3_batch_stark::{ProverData, StarkInstance, prove_batch, verify_batch};
use p3_challenger::{CanObserve, DuplexChallenger, GrindingChallenger};
use p3_commit::{Pcs, UnivariateStarkPcs};
use p3_dft::{Radix2DitParallel, TwoAdicSubgroupDft};
use p3_goldilocks::Goldilocks;
use p3_lookup::{Count, InteractionBuilder};
use p3_matrix::Matrix;
use p3_matrix::bitrev::BitReversibleMatrix;
use p3_uni_stark::StarkGenericConfig;

fn matrix(log_rows: usize, columns: usize) -> HostMatrix {
    HostMatrix::new(elements_of(words(columns << log_rows)), columns)
}

/// The bound is the one that Miden's prover puts on its DFT.
fn dft_results<D>(dft: &D, matrix: &HostMatrix) -> Vec<HostMatrix>
where
    D: TwoAdicSubgroupDft<Goldilocks, Evaluations: BitReversibleMatrix<Goldilocks, BitRev = HostMatrix>>,
{
    let (shift, input) = (Goldilocks::new(1 << 40 | 5), || matrix.clone());
    let ldes = [0, 1, 3, 8].map(|added_bits| dft.coset_lde_batch(input(), added_bits, shift));
    let values = [dft.dft_batch(input()), dft.coset_dft_batch(input(), shift), dft.lde_batch(input(), 1)]
        .into_iter()
        .chain(ldes);
    values
        .map(BitReversibleMatrix::bit_reverse_rows)
        .chain([dft.idft_batch(input()), dft.coset_idft_batch(input(), shift)])
        .collect()
}

fn check_dft(device: &Device, log_rows: usize) {
    for matrix in [matrix(0, 3), matrix(1, 1), matrix(log_rows, 5)] {
        assert!(
            dft_results(&Dft::new(device), &matrix) == dft_results(&Radix2DitParallel::default(), &matrix),
            "{device:?}"
        );
    }
}

/// Opens two commitments of several heights and cosets at up to three points, and gives everything that the scheme returns.
fn transcript<SC>(config: &SC, (log_rows, widest): (usize, usize)) -> Vec<Vec<u8>>
where
    SC: StarkGenericConfig<Challenge = Challenge, Pcs: Pcs<Challenge, SC::Challenger, Domain = Domain>>,
{
    let (pcs, domain) = (config.pcs(), |shift, log| Domain::new(Goldilocks::new(shift), log).unwrap());
    let commit = |shapes: &[(u64, usize, usize)]| {
        pcs.commit(shapes.iter().map(|&(shift, log, columns)| (domain(shift, log), matrix(log, columns)))).unwrap()
    };
    let (first_cap, first) = commit(&[(1, log_rows - 2, 3), (5, log_rows, 7), (1, log_rows, 1), (1, 0, 2)]);
    let (second_cap, second) = commit(&[(1, 1, widest), (7, log_rows - 1, 4)]);
    let [a, b, c] = [[3, 4], [5, 0], [u64::MAX, 1]].map(|point| challenge_of(&point));
    let points = [vec![vec![a, b, c], vec![c], vec![a, a], vec![b]], vec![vec![a], Vec::new()]];
    let requests = [&first, &second].into_iter().zip(points).map(Into::into).collect();
    let mut results =
        vec![bytes(&(first_cap, second_cap, pcs.open(requests, &mut config.initialise_challenger()).unwrap()))];
    for other in [domain(7, 1), domain(7, log_rows + 3), domain(3, log_rows), domain(3, 1)] {
        results.push(bytes(&pcs.get_evaluations_on_domain(&first, 1, other).to_row_major_matrix().values));
    }
    results
}

fn check_openings(device: &Device, sizes: (usize, usize)) {
    let settings = Settings { max_log_arity: 3, work: [0, 2, 0, 0], cap_heights: [1, 0], ..PLAIN };
    let expected =
        on_one_thread(|| transcript::<Stock<Blake3>>(&settings.stock::<Blake3, _>(Default::default()), sizes));
    assert!(transcript(&settings.ours::<Blake3>(device).unwrap(), sizes) == expected, "{device:?}");
}

/// One side of a lookup. A row of the table has a value and how often it is looked up. A row of the other side has a value and its square.
#[derive(Clone)]
struct Lookup {
    is_table: bool,
}

impl BaseAir<Goldilocks> for Lookup {
    fn width(&self) -> usize {
        2
    }
}

impl<AB: InteractionBuilder<F = Goldilocks>> Air<AB> for Lookup {
    fn eval(&self, builder: &mut AB) {
        let [value, other] = [0, 1].map(|column| builder.main().current_slice()[column]);
        if self.is_table {
            builder.push_interaction("values", [value], Count::provided(-other.into()));
        } else {
            builder.assert_eq(value * value, other);
            builder.push_interaction("values", [value], 1);
        }
    }
}

fn check_batch(device: &Device, rows: u64) {
    let pairs =
        |rows: u64, pair: &dyn Fn(u64) -> [u64; 2]| HostMatrix::new(elements_of((0..rows).flat_map(pair).collect()), 2);
    let traces = [&pairs(rows, &|row| [row % 4, (row % 4).pow(2)]), &pairs(4, &|value| [value, rows / 4])];
    let (airs, public_values) = ([false, true].map(|is_table| Lookup { is_table }), [Vec::new(), Vec::new()]);
    let settings = Settings { max_log_arity: 2, ..PLAIN };

    let stock: Stock<Blake3> = settings.stock::<Blake3, _>(Default::default());
    let instances = StarkInstance::new_multiple(&airs, &traces, &public_values);
    let data = ProverData::from_instances(&stock, &instances).unwrap();
    let expected = prove_batch(&stock, &instances, &data).unwrap();
    assert!(expected.commitments.permutation.is_some());

    let ours: Ours<Blake3> = settings.ours::<Blake3>(device).unwrap();
    let instances = StarkInstance::new_multiple(&airs, &traces, &public_values);
    let proof =
        bytes(&prove_batch(&ours, &instances, &ProverData::from_instances(&ours, &instances).unwrap()).unwrap());
    assert!(proof == bytes(&expected), "{device:?}");
    verify_batch(&stock, &airs, &postcard::from_bytes(&proof).unwrap(), &public_values, &data.common).unwrap();
}

#[test]
fn every_method_of_the_dft_is_the_stock_ones() {
    devices().iter().for_each(|device| check_dft(device, 3));
}

#[test]
fn any_mix_of_heights_and_points_gives_the_stock_opening() {
    check_openings(&devices()[0], (12, 33_000));
    check_openings(&devices()[1], (5, 9));
}

#[test]
fn a_batch_with_lookups_gives_the_stock_proof() {
    devices().iter().for_each(|device| check_batch(device, 32));
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_gives_the_stock_results_of_each_trait() {
    let gpu = &Device::cuda(0).unwrap();
    check_dft(gpu, 12);
    check_openings(gpu, (15, 33_000));
    check_batch(gpu, 1 << 14);
}

/// Grinds with each number of elements in the challenger's buffer.
fn check_grinding<C: Challenger + Send>(mut challenger: C, has_kernel: bool) {
    let queue = Device::cpu().queue().unwrap();
    for element in 0..9 {
        challenger.observe(Goldilocks::new(element));
        assert_eq!(challenger.puzzle(1).is_some(), has_kernel);
        let (mut ours, mut theirs) = (challenger.clone(), challenger.clone());
        let witness = Grinding::run(&mut ours, &queue, |challenger| Ok(challenger.grind(6))).unwrap();
        assert_eq!((witness, ours.sample_bits(60)), on_one_thread(move || (theirs.grind(6), theirs.sample_bits(60))));
    }
}

#[test]
fn grinding_takes_the_smallest_witness_with_any_hash() {
    check_grinding(Blake3::challenger(), true);
    check_grinding(super::stacks::Poseidon2::<12>::challenger(), true);
    let mut other = DuplexChallenger::<_, _, 8, 4>::new(super::failures::other_poseidon2());
    other.observe(Goldilocks::new(1));
    check_grinding(other, false);
}
