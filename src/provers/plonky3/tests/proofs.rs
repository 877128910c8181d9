//! Whole proofs of p3-uni-stark, at each level.

use super::airs::{Random, TestAir, cubes, fibonacci};
use super::stacks::{Blake3, Ours, Poseidon2, Settings, Stack, Stock, bytes};
use super::{PLAIN, devices, on_one_thread};
use crate::Device;
use crate::provers::plonky3::convert::HostMatrix;
use crate::provers::plonky3::{Dft, prove_with_preprocessed};
use p3_air::{Air, DebugConstraintBuilder};
use p3_goldilocks::{GenericPoseidon2LinearLayersGoldilocks, Goldilocks};
use p3_keccak_air::KeccakAir;
use p3_matrix::Matrix;
use p3_poseidon2_air::{Poseidon2Air, RoundConstants};
use p3_uni_stark::{self as stock, QuotientAir, VerifierConstraintFolder, setup_preprocessed};
use std::array::from_fn;

/// Makes the proof at levels 2 and 3 on each device.
fn check<S: Stack, A>(
    devices: &[Device],
    settings: Settings,
    (air, trace, public_values): (A, HostMatrix, Vec<Goldilocks>),
) where
    A: QuotientAir<Stock<S>> + QuotientAir<Ours<S>> + for<'a> Air<VerifierConstraintFolder<'a, Stock<S>>>,
    A: for<'a> Air<DebugConstraintBuilder<'a, Goldilocks>>,
{
    let log_rows = trace.height().ilog2() as usize;
    let expected = on_one_thread(|| {
        let config = settings.stock::<S, _>(Default::default());
        let (data, key) = setup_preprocessed::<Stock<S>, _>(&config, &air, log_rows).unwrap().unzip();
        let proof =
            stock::prove_with_preprocessed(&config, &air, trace.clone(), &public_values, data.as_ref()).unwrap();
        // Our proofs must be these very bytes.
        let received = postcard::from_bytes(&bytes(&proof)).unwrap();
        stock::verify_with_preprocessed(&config, &air, &received, &public_values, key.as_ref()).unwrap();
        bytes(&proof)
    });
    for device in devices {
        let config = settings.ours::<S>(device).unwrap();
        let data = setup_preprocessed(&config, &air, log_rows).unwrap().map(|(data, _)| data);
        let case = format!("2^{log_rows} x {} on {device:?} with {settings:?}", trace.width());
        let proof = prove_with_preprocessed(&config, &air, &trace, &public_values, data.as_ref()).unwrap();
        assert!(bytes(&proof) == expected, "level 3, {case}");
        // The stock prover grinds before the opening point itself, on as many threads as it has.
        if settings.work[0] == 0 {
            let proof =
                stock::prove_with_preprocessed(&config, &air, trace.clone(), &public_values, data.as_ref()).unwrap();
            assert!(bytes(&proof) == expected, "level 2, {case}");
        }
    }
}

fn check_small_traces(devices: &[Device]) {
    for rows in [1, 2, 4, 8, 64] {
        check::<Blake3, _>(devices, PLAIN, fibonacci(rows));
    }
    check::<Poseidon2<12>, _>(devices, PLAIN, fibonacci(2));
    check::<Poseidon2<8>, _>(devices, PLAIN, fibonacci(4));
}

fn check_settings(devices: &[Device], rows: usize, columns: usize) {
    let wide = Settings { log_blowup: 3, max_log_arity: 2, log_final_poly_len: 2, num_queries: 27, ..PLAIN };
    check::<Blake3, _>(devices, Settings { work: [0, 0, 0, 9], ..wide }, cubes(rows, columns));
    let capped = Settings { max_log_arity: 3, work: [3, 2, 1, 4], cap_heights: [2, 3], ..PLAIN };
    check::<Blake3, _>(devices, capped, cubes(rows, 3));
    check::<Poseidon2<12>, _>(devices, capped, cubes(rows, columns));
    check::<Poseidon2<8>, _>(devices, Settings { log_final_poly_len: 1, work: [0, 3, 2, 5], ..capped }, cubes(rows, 5));
    check::<Blake3, _>(
        devices,
        Settings { log_blowup: 8, max_log_arity: 40, cap_heights: [40, 12], ..PLAIN },
        cubes(4, 2),
    );
}

fn check_random_airs(devices: &[Device], rows: usize) {
    // From degree 4 on, the quotient's domain is larger than one of these LDEs.
    for degree in 2..=7 {
        let settings = Settings { log_blowup: 1 + degree % 2 * 2, ..PLAIN };
        check::<Blake3, _>(devices, settings, Random::with_trace(degree, 40, if degree == 4 { 2 } else { rows }));
    }
    // Each of these constraints spans several kernels.
    check::<Blake3, _>(devices, PLAIN, Random::with_trace(3, 1500, rows));
}

fn check_upstream_airs(devices: &[Device], hashes: usize) {
    let trace =
        p3_keccak_air::generate_trace_rows((0..hashes as u64).map(|hash| from_fn(|at| hash << at)).collect(), 0);
    check::<Blake3, _>(devices, PLAIN, (KeccakAir {}, trace, Vec::new()));

    let constant = |at: usize| Goldilocks::new(0x9E37_79B9_7F4A_7C15u64.wrapping_mul(at as u64 + 1));
    let full_rounds = |first: usize| from_fn(|round| from_fn(|at| constant(first + 8 * round + at)));
    let constants = RoundConstants::new(full_rounds(100), from_fn(constant), full_rounds(200));
    let air = Poseidon2Air::<Goldilocks, GenericPoseidon2LinearLayersGoldilocks, 8, 7, 1, 4, 22>::new(constants);
    let trace = air.generate_random_trace_rows(8 * hashes, 0);
    check::<Blake3, _>(devices, PLAIN, (air, trace, Vec::new()));
}

/// Level 1.
fn check_dft(devices: &[Device], rows: usize) {
    let (air, trace, public_values) = cubes(rows, 9);
    let config = PLAIN.stock::<Blake3, _>(Default::default());
    let expected = stock::prove::<Stock<Blake3>, _>(&config, &air, trace.clone(), &public_values).unwrap();
    for device in devices {
        let proof = stock::prove(&PLAIN.stock::<Blake3, _>(Dft::new(device)), &air, trace.clone(), &public_values);
        assert!(bytes(&proof.unwrap()) == bytes(&expected), "{device:?}");
    }
}

#[test]
fn short_traces_give_the_stock_proofs() {
    check_small_traces(devices());
}

#[test]
fn a_claimed_degree_sets_the_number_of_chunks() {
    let (_, trace, public_values) = fibonacci(8);
    check::<Blake3, _>(&devices()[..1], PLAIN, (TestAir::ClaimedDegree(5), trace, public_values));
}

#[test]
fn a_constraint_over_the_extension_is_left_to_level_2() {
    let ((_, trace, last), air) = (fibonacci(8), TestAir::OverExtension);
    let (theirs, ours): (Stock<Blake3>, _) =
        (PLAIN.stock::<Blake3, _>(Default::default()), PLAIN.ours::<Blake3>(&devices()[0]).unwrap());
    let error = prove_with_preprocessed(&ours, &air, &trace, &last, None).err().unwrap();
    assert!(error.to_string().contains("`assert_zero_ext`"), "{error}");
    let expected = stock::prove(&theirs, &air, trace.clone(), &last).unwrap();
    assert!(bytes(&stock::prove(&ours, &air, trace, &last).unwrap()) == bytes(&expected));
}

#[test]
fn every_setting_of_fri_gives_the_stock_proof() {
    check_settings(devices(), 16, 72);
    check_settings(&devices()[..1], 1 << 11, 5);
}

#[test]
fn random_airs_give_the_stock_proofs() {
    check_random_airs(devices(), 16);
}

#[test]
fn upstreams_airs_give_the_stock_proofs() {
    check_upstream_airs(devices(), 1);
}

#[test]
fn the_dft_alone_gives_the_stock_proof() {
    check_dft(devices(), 32);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_gives_the_stock_proofs() {
    let gpu = &[Device::cuda(0).unwrap()];
    check_small_traces(gpu);
    check_settings(gpu, 1 << 14, 72);
    check_random_airs(gpu, 1 << 13);
    check_upstream_airs(gpu, 32);
    check_dft(gpu, 1 << 14);
    let work = Settings { work: [0, 0, 0, 20], ..PLAIN };
    check::<Blake3, _>(gpu, work, fibonacci(1 << 17));
    check::<Poseidon2<12>, _>(gpu, work, fibonacci(8));
}
