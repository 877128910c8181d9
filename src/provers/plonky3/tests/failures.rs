//! Bad input, too little memory and faults of the device.

use super::airs::{Random, cubes, fibonacci};
use super::stacks::{Blake3, Settings, Stack, bytes};
use super::{PLAIN, devices};
use crate::ops::commit::tests::faults::fail_in_turn;
use crate::provers::plonky3::convert::{Domain, HostMatrix, challenge_of};
use crate::provers::plonky3::trees::Trees;
use crate::provers::plonky3::{Dft, prove, prove_with_preprocessed};
use crate::{Device, Error, ErrorKind};
use p3_commit::Pcs;
use p3_dft::TwoAdicSubgroupDft;
use p3_goldilocks::{Goldilocks, Poseidon2Goldilocks};
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{PaddingFreeSponge, TruncatedPermutation};
use p3_uni_stark::{ProvingError, StarkGenericConfig, setup_preprocessed};
use rand::SeedableRng;
use std::sync::atomic::Ordering::Relaxed;

/// A Poseidon2 of width 8 with other round constants.
pub fn other_poseidon2() -> Poseidon2Goldilocks<8> {
    Poseidon2Goldilocks::new_from_rng(8, 22, &mut rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1))
}

fn assert_refused<T>(outcome: Result<T, Error>, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("nothing is refused for: {words}"));
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains(words), "{error}");
}

#[test]
fn a_trace_that_breaks_a_constraint_gives_no_proof_that_verifies() {
    let config = PLAIN.ours::<Blake3>(&Device::cpu()).unwrap();
    let (air, trace, public_values) = cubes(8, 2);
    let verifies = |trace: &HostMatrix, public_values: &[Goldilocks]| {
        p3_uni_stark::verify(&config, &air, &prove(&config, &air, trace, public_values).unwrap(), public_values).is_ok()
    };
    assert!(verifies(&trace, &public_values));
    assert!(!verifies(&trace, &[public_values[0]; 2]) && !verifies(&trace, &[public_values[1]; 2]));
    for cell in 0..trace.values.len() {
        let mut broken = trace.clone();
        broken.values[cell] += Goldilocks::new(1);
        assert!(!verifies(&broken, &public_values), "{cell}");
    }
}

#[test]
fn what_does_not_fit_the_air_or_fri_is_refused_by_name() {
    let (cpu, (air, trace, last)) = (&Device::cpu(), fibonacci(4));
    let config = PLAIN.ours::<Blake3>(cpu).unwrap();
    assert_refused(prove(&config, &air, &trace, &[]), "the AIR has 1 public values, and the proof was given 0");
    assert_refused(prove(&config, &air, cubes(4, 3).1, &last), "the AIR has 2 columns");
    assert_refused(prove(&config, &air, fibonacci(6).1, &last), "a power of two, not 6");
    let mut ragged = trace.clone();
    ragged.values.push(last[0]);
    assert_refused(prove(&config, &air, ragged, &last), "9 elements are not whole rows of 2");
    let late = Settings { log_final_poly_len: 2, ..PLAIN }.ours::<Blake3>(cpu).unwrap();
    assert_refused(prove(&late, &air, &trace, &last), "more rows than the 2^2 coefficients");
    assert_refused(Settings { num_queries: 0, ..PLAIN }.ours::<Blake3>(cpu), "num_queries");
    assert_refused(Settings { work: [0, 0, 64, 0], ..PLAIN }.ours::<Blake3>(cpu), "at most 63 bits");

    let (random, longer, public_values) = Random::with_trace(2, 20, 8);
    assert_refused(prove(&config, &random, &longer, &public_values), "2 preprocessed columns");
    let (data, _) = setup_preprocessed(&config, &Random::with_trace(2, 20, 4).0, 2).unwrap().unwrap();
    assert_refused(
        prove_with_preprocessed(&config, &random, &longer, &public_values, Some(&data)),
        "the trace has 2^3 rows",
    );

    type Challenger = <Blake3 as Stack>::Challenger;
    let (_, data) =
        Pcs::<_, Challenger>::commit(config.pcs(), [(Domain::new(Goldilocks::new(1), 2).unwrap(), trace)]).unwrap();
    let request = (&data, vec![vec![challenge_of(&[7, 0])]]).into();
    assert_refused(config.pcs().open(vec![request], &mut Blake3::challenger()), "lies in the domain");

    let (hash, compress) = (
        PaddingFreeSponge::<_, 8, 4, 4>::new(other_poseidon2()),
        TruncatedPermutation::<_, 2, 4, 8>::new(other_poseidon2()),
    );
    let other = MerkleTreeMmcs::<Goldilocks, Goldilocks, _, _, 2, 4>::new(hash, compress, 0);
    assert_refused(Trees::of::<Goldilocks, _>(cpu, &other), "no kernels for the trees of p3_merkle_tree");
}

/// Under each limit, a proof is either refused before anything is uploaded, or made.
#[test]
fn a_proof_that_cannot_fit_is_refused_before_any_work() {
    let (air, trace, public_values) = cubes(1 << 9, 16);
    let device = Device::emulator();
    let attempt = |limit: u64| {
        let config = Settings { max_log_arity: 4, work: [0, 0, 0, 3], ..PLAIN }
            .ours::<Blake3>(&device.with_memory_limit(limit))
            .unwrap();
        let before = device.meter.uploaded.load(Relaxed);
        let error = prove(&config, &air, &trace, &public_values).err()?;
        assert!(error.kind() == ErrorKind::OutOfMemory && device.meter.uploaded.load(Relaxed) == before, "{error}");
        assert!(error.to_string().contains("the job needs") && error.to_string().ends_with(" free"), "{error}");
        Some(limit)
    };
    let last_refused = (1 << 16..1 << 24).step_by(1 << 13).map_while(attempt).last().unwrap();
    assert!(last_refused < 2 * device.meter.peak.load(Relaxed), "{last_refused}");
}

#[test]
fn a_fault_in_any_step_gives_an_error_and_frees_everything() {
    let (settings, (air, trace, public_values)) = (Settings { work: [0, 0, 0, 1], ..PLAIN }, fibonacci(2));
    let expected =
        bytes(&prove(&settings.ours::<Blake3>(&Device::cpu()).unwrap(), &air, &trace, &public_values).unwrap());
    let emulator = [Device::emulator()];
    for (is_whole, step) in [(true, 1), (false, 2)] {
        let calls = fail_in_turn(&emulator, step, |devices| {
            let config = settings.ours::<Blake3>(&devices[0])?;
            let free = devices[0].free_memory()?;
            let proof = match is_whole {
                true => prove(&config, &air, &trace, &public_values),
                false => p3_uni_stark::prove(&config, &air, trace.clone(), &public_values)
                    .map_err(|ProvingError::Pcs { source, .. }| source),
            };
            assert!(proof.is_ok() || devices[0].free_memory()? == free);
            proof.map(|proof| assert!(bytes(&proof) == expected))
        });
        assert!(calls > 80, "{calls}");
    }
}

#[test]
#[should_panic = "too little device memory: the job needs"]
fn the_dft_panics_with_the_devices_error() {
    Dft::new(&devices()[1].with_memory_limit(100)).dft(vec![Goldilocks::new(1); 64]);
}
