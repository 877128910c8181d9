//! Makes the same proof with Winterfell's concurrent prover and with this crate's back end, and times each step.
//!
//! `cargo bench --features winterfell,winter-prover/concurrent --bench proof [-- LOG_ROWS] [blake3]`
//!
//! The hash is `Rp64_256`, unless `blake3` is given.

#[path = "../examples/winterfell/air.rs"]
mod air;
#[path = "../examples/winterfell/prover.rs"]
mod prover;
#[path = "common/steps.rs"]
mod steps;
#[path = "../tests/common/stock_prover.rs"]
mod stock_prover;

use air::{Cubes, CubesAir};
use goldilocks_ptx::Device;
use goldilocks_ptx::winterfell::try_prove;
use std::cell::Cell;
use std::marker::PhantomData;
use std::time::Instant;
use winterfell::crypto::hashers::{Blake3_256, Rp64_256};
use winterfell::crypto::{DefaultRandomCoin, ElementHasher, MerkleTree};
use winterfell::math::fields::f64::BaseElement;
use winterfell::{AcceptableOptions, BatchingMethod, FieldExtension, Proof, ProofOptions, Prover};

const COLUMNS: usize = 72;
const RUNS: usize = 7;

/// The names of Winterfell's outermost `tracing` spans, each with its name in the printed table.
const STEPS: [(&str, &str); 7] = [
    ("commit_to_main_trace_segment", "commit to the trace"),
    ("evaluate_constraints", "evaluate the constraints"),
    ("commit_to_constraint_evaluations", "commit to them"),
    ("build_deep_composition_poly", "build the DEEP polynomial"),
    ("evaluate_deep_composition_poly", "evaluate it"),
    ("compute_fri_layers", "FRI's layers"),
    ("build_proof_object", "open the queries"),
];

/// Makes a proof of a copy of `trace`, and gives the times of [`steps::timed`].
fn timed(trace: &Cubes, prove: impl FnOnce(Cubes) -> Proof) -> (Proof, Vec<f64>) {
    let trace = trace.clone();
    steps::timed(&STEPS.map(|(name, _)| name), || prove(trace))
}

fn main() {
    if std::env::args().any(|text| text == "blake3") {
        compare::<Blake3_256<BaseElement>>()
    } else {
        compare::<Rp64_256>()
    }
}

fn compare<H: ElementHasher<BaseField = BaseElement> + Sync>() {
    let (devices, batching) = ([Device::auto()], BatchingMethod::Linear);
    let log_rows: u32 = std::env::args().find_map(|text| text.parse().ok()).unwrap_or(18);
    let options = ProofOptions::new(27, 8, 0, FieldExtension::Quadratic, 8, 31, batching, batching);
    let trace = Cubes::new(1 << log_rows, COLUMNS, 0);

    let stock = stock_prover::StockProver::<H>(options.clone(), PhantomData);
    // A stock proof that takes only seconds is made several times, since its first run is the slowest.
    let start = Instant::now();
    let rounds = (0..RUNS).take_while(|&run| run == 0 || start.elapsed().as_secs() < 10);
    let mut stock_runs = Vec::from_iter(rounds.map(|_| timed(&trace, |trace| stock.prove(trace).unwrap())));
    stock_runs.sort_by(|one, other| one.1[STEPS.len() + 1].total_cmp(&other.1[STEPS.len() + 1]));
    let (expected, theirs) = &stock_runs[stock_runs.len() / 2];
    let ours = prover::CubesProver::<H>(options.clone(), PhantomData);
    let acceptable = AcceptableOptions::OptionSet(vec![options]);
    let verify = |proof| {
        winterfell::verify::<CubesAir, H, DefaultRandomCoin<_>, MerkleTree<_>>(proof, trace.ends(), &acceptable)
            .unwrap()
    };
    let other_nonces = Cell::new(0);
    let run = |_| {
        let (proof, seconds) = timed(&trace, |trace| try_prove(&ours, trace, &devices).unwrap());
        // A concurrent prover takes the nonce that any thread finds first, and the nonce selects the queries.
        assert!(proof.commitments == expected.commitments && proof.ood_frame == expected.ood_frame, "the roots differ");
        assert!(proof.pow_nonce != expected.pow_nonce || proof.to_bytes() == expected.to_bytes(), "the proofs differ");
        other_nonces.update(|count| count + usize::from(proof.pow_nonce != expected.pow_nonce));
        verify(proof);
        seconds
    };
    let first = run(0);
    let mut runs = Vec::from_iter((0..RUNS).map(run));
    let whole = theirs.len() - 1;
    runs.sort_by(|one, other| one[whole].total_cmp(&other[whole]));

    let (threads, median) = (rayon::current_num_threads(), &runs[RUNS / 2]);
    let (device, stock_count) = (devices[0].name(), stock_runs.len());
    println!("2^{log_rows} x {COLUMNS}: medians of {stock_count} runs on {threads} threads, and of {RUNS} on {device}");
    println!("{:<28}{:>14}{:>14}{:>8}", "step", "Winterfell ms", "this crate ms", "share");
    for (step, name) in STEPS.iter().map(|(_, name)| *name).chain(["the rest", "the whole proof"]).enumerate() {
        let share = 100.0 * median[step] / median[whole];
        println!("{name:<28}{:>14.1}{:>14.1}{share:>7.0}%", 1e3 * theirs[step], 1e3 * median[step]);
    }
    let [fastest, slowest, first] = [&runs[0], &runs[RUNS - 1], &first].map(|run| 1e3 * run[whole]);
    println!(
        "{:.1} times as fast. Every proof has Winterfell's roots, and is verified.",
        theirs[whole] / median[whole]
    );
    let (proofs, others) = (1 + RUNS, other_nonces.get());
    println!("{} of {proofs} have the same bytes, and {others} another nonce and so other queries.", proofs - others);
    println!(
        "The runs took {fastest:.1} to {slowest:.1} ms. A first run, which loaded the kernels, took {first:.1} ms."
    );
}
