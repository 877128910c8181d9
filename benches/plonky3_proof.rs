//! Makes the same proofs with Plonky3's parallel prover and at each level of this crate's back end, and times them.
//!
//! `RUSTFLAGS='-C target-cpu=native' cargo bench --features plonky3,p3-uni-stark/parallel --bench plonky3_proof [-- PART...]`
//!
//! The parts are `table`, `keccak`, `sizes` and `limit`, and the default is all of them. With `ours`, no stock proof is made, and each
//! proof is only verified.

#[path = "../examples/plonky3/air.rs"]
mod air;
#[path = "../tests/common/plonky3_stacks.rs"]
mod stacks;
#[path = "common/steps.rs"]
mod steps;

use air::Cubes;
use goldilocks_ptx::Device;
use goldilocks_ptx::plonky3::{Dft, prove};
use p3_air::{Air, DebugConstraintBuilder};
use p3_goldilocks::Goldilocks;
use p3_keccak_air::KeccakAir;
use p3_matrix::Matrix;
use p3_matrix::dense::RowMajorMatrix;
use p3_uni_stark::{self as stock, QuotientAir, VerifierConstraintFolder};
use stacks::{Blake3, Ours, Poseidon2, Settings, Stack, Stock, bytes};
use std::time::Instant;

type Trace = RowMajorMatrix<Goldilocks>;

const CUBES: Cubes = Cubes { columns: 72 };
const BLOWUP_8: Settings = Settings {
    log_blowup: 3,
    log_final_poly_len: 5,
    max_log_arity: 2,
    num_queries: 27,
    work: [0, 0, 0, 16],
    cap_heights: [0; 2],
};
const BLOWUP_2: Settings = Settings { log_blowup: 1, num_queries: 100, ..BLOWUP_8 };
/// A median is of this many proofs, or of as many as start within these seconds.
const RUNS: (usize, f64) = (15, 3.0);
const STEPS: [&str; 10] = [
    "read the AIR",
    "upload the trace",
    "finish the trace's commitment",
    "evaluate the constraints",
    "commit to the quotient",
    "evaluate at the points",
    "DEEP quotient",
    "fold and commit",
    "grind",
    "answer the queries",
];

fn has_argument(word: &str) -> bool {
    std::env::args().any(|argument| argument == word)
}

/// The median of what `run` returns, by its last number.
fn median(mut run: impl FnMut() -> Vec<f64>) -> Vec<f64> {
    let start = Instant::now();
    let mut runs = Vec::from_iter(
        (0..RUNS.0).take_while(|&done| done == 0 || start.elapsed().as_secs_f64() < RUNS.1).map(|_| run()),
    );
    runs.sort_by(|one, other| one[one.len() - 1].total_cmp(&other[other.len() - 1]));
    runs.swap_remove((runs.len() - 1) / 2)
}

/// Times a proof at level 3 and, if it `has_levels`, at levels 1 and 2. Each time is from a trace in ordinary host memory to the proof.
fn compare<S: Stack, A>(
    name: &str,
    device: &Device,
    settings: Settings,
    (air, trace, public): (&A, &Trace, &[Goldilocks]),
    has_levels: bool,
) where
    A: QuotientAir<Stock<S>>
        + QuotientAir<Stock<S, Dft>>
        + QuotientAir<Ours<S>>
        + for<'a> Air<VerifierConstraintFolder<'a, Stock<S>>>,
    A: for<'a> Air<DebugConstraintBuilder<'a, Goldilocks>>,
{
    let theirs: Stock<S> = settings.stock::<S, _>(Default::default());
    let verify = |proof: Vec<u8>| stock::verify(&theirs, air, &postcard::from_bytes(&proof).unwrap(), public).unwrap();
    let time = |steps: &[&'static str], make: &dyn Fn() -> Vec<u8>| {
        let (proof, seconds) = steps::timed(steps, make);
        verify(proof);
        seconds
    };
    // A stock prover takes its trace by value, and the copy is not timed.
    let time_owning = |make: &dyn Fn(Trace) -> Vec<u8>| {
        median(|| {
            let copy = std::cell::Cell::new(Some(trace.clone()));
            time(&[], &|| make(copy.take().unwrap()))
        })[1]
    };
    let ours = settings.ours::<S>(device).unwrap();
    let whole = || bytes(&prove(&ours, air, trace, public).unwrap());
    let (first, seconds) = (time(&[], &whole)[1], median(|| time(&[], &whole))[1]);
    println!("\n{name}, 2^{} x {}, blowup {}", trace.height().ilog2(), trace.width(), 1 << settings.log_blowup);
    println!("  {:<32}{:>10.2} ms, and {:.0} ms for the first proof", "level 3", 1e3 * seconds, 1e3 * first);
    if has_levels {
        let owning = time_owning(&|trace| bytes(&prove(&ours, air, trace, public).unwrap()));
        println!("  {:<32}{:>10.2} ms", "level 3, trace by value", 1e3 * owning);
        for (step, seconds) in
            STEPS.iter().chain(&["the rest", "with a wait after each"]).zip(median(|| time(&STEPS, &whole)))
        {
            println!("    {step:<30}{:>10.2} ms", 1e3 * seconds);
        }
    }
    if has_argument("ours") {
        return;
    }

    // The parallel prover takes any witness that it finds, so the bytes are compared without grinding. This also warms it up.
    let plain = Settings { work: [0; 4], ..settings };
    let expected =
        stock::prove::<Stock<S>, _>(&plain.stock::<S, _>(Default::default()), air, trace.clone(), public).unwrap();
    assert!(
        bytes(&prove(&plain.ours::<S>(device).unwrap(), air, trace, public).unwrap()) == bytes(&expected),
        "the proofs differ"
    );
    let stock_seconds = time_owning(&|trace| bytes(&stock::prove(&theirs, air, trace, public).unwrap()));
    println!(
        "  {:<32}{:>10.2} ms, {:.1} times as long as level 3",
        "stock",
        1e3 * stock_seconds,
        stock_seconds / seconds
    );
    let with_dft = settings.stock::<S, _>(Dft::new(device));
    let levels: [&dyn Fn(Trace) -> Vec<u8>; 2] =
        [&|trace| bytes(&stock::prove(&with_dft, air, trace, public).unwrap()), &|trace| {
            bytes(&stock::prove(&ours, air, trace, public).unwrap())
        }];
    for (level, make) in (1..).zip(levels).filter(|_| has_levels) {
        verify(make(trace.clone()));
        let seconds = time_owning(make);
        println!(
            "  level {level:<26}{:>10.2} ms, {:.1} times as fast as stock",
            1e3 * seconds,
            stock_seconds / seconds
        );
    }
}

fn main() {
    let (device, parts) = (Device::auto(), ["table", "keccak", "sizes", "limit"]);
    let [table, keccak, sizes, limit] = parts.map(|part| has_argument(part) || !parts.into_iter().any(has_argument));
    println!(
        "{}, against {} threads. Every proof is checked by the stock verifier.",
        device.name(),
        rayon::current_num_threads()
    );
    let (large, ends) = CUBES.trace(if table || limit { 1 << 20 } else { 1 });
    if table {
        compare::<Blake3, _>("blake3", &device, BLOWUP_8, (&CUBES, &large, &ends), true);
        compare::<Poseidon2<12>, _>("poseidon2", &device, BLOWUP_8, (&CUBES, &large, &ends), true);
        compare::<Blake3, _>("blake3", &device, BLOWUP_2, (&CUBES, &large, &ends), true);
        let (small, ends) = CUBES.trace(1 << 16);
        compare::<Blake3, _>("blake3", &device, BLOWUP_8, (&CUBES, &small, &ends), true);
    }
    if keccak {
        let trace = KeccakAir {}.generate_random_trace_rows((1 << 15) / 24, 0);
        compare::<Blake3, _>("the Keccak AIR with blake3", &device, BLOWUP_2, (&KeccakAir {}, &trace, &[]), true);
    }
    for log_rows in [2, 4, 5, 6, 7, 8, 10, 12].into_iter().filter(|_| sizes) {
        let (trace, ends) = CUBES.trace(1 << log_rows);
        // Grinding would take most of the stock prover's time at these sizes.
        let settings = Settings { work: [0; 4], log_final_poly_len: 0, ..BLOWUP_8 };
        compare::<Blake3, _>("blake3 without grinding", &device, settings, (&CUBES, &trace, &ends), false);
    }
    if limit {
        device.release_memory();
        compare::<Blake3, _>(
            "blake3 within 8 GiB",
            &device.with_memory_limit(8 << 30),
            BLOWUP_8,
            (&CUBES, &large, &ends),
            false,
        );
        let refusal =
            prove(&BLOWUP_8.ours::<Blake3>(&device.with_memory_limit(4 << 30)).unwrap(), &CUBES, &large, &ends);
        println!("  within 4 GiB: {}", refusal.err().map_or("it fits".into(), |error| error.to_string()));
    }
}
