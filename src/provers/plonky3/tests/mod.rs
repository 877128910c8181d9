//! Compares every proof with the stock prover's, byte for byte, and checks it with the stock verifier.

mod airs;
#[path = "../../../../examples/plonky3/air.rs"]
mod example;
mod failures;
mod groups;
mod pcs;
mod proofs;
#[path = "../../../../tests/common/plonky3_stacks.rs"]
mod stacks;

use crate::Device;
use stacks::Settings;
use std::sync::LazyLock;

const PLAIN: Settings = Settings {
    log_blowup: 1,
    log_final_poly_len: 0,
    max_log_arity: 1,
    num_queries: 3,
    work: [0; 4],
    cap_heights: [0; 2],
};

/// The CPU and the emulator. The tests share them, so that each kernel is loaded once.
fn devices() -> &'static [Device; 2] {
    static DEVICES: LazyLock<[Device; 2]> = LazyLock::new(|| [Device::cpu(), Device::emulator()]);
    &DEVICES
}

/// Runs a stock prover on one thread, where it takes the smallest witness of a proof of work.
fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work)
}
