//! Times this project's NTT, LDE and BN254 product against sppark's on one GPU, after checking that every word of the
//! results agrees.
//!
//! Building needs nvcc on the path. Running needs only the driver, and a card with 12 GB free.
//!
//! ```sh
//! micromamba create -p ~/cuda-13.0 -c conda-forge cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev
//! PATH=~/cuda-13.0/bin:$PATH cargo run --release --manifest-path benches/peer/Cargo.toml
//! ```
//!
//! The data is random and on the card, and each time is a median, measured with CUDA events. sppark is tried in each
//! element order, on several numbers of streams, and with and without a CUDA graph. The table shows its fastest
//! configuration, and its fastest in natural order. boojum-cuda has a faster NTT than sppark, but version 0.156.2 needs
//! nightly features that Rust 1.95 no longer has.
//!
//! The report of `gptx bench all` quotes these results from `src/lab/bench/report/peers.json`.
//!
//! The exit status is 1 if results differ or a call fails.

mod ours;
mod peer;
mod products;

use goldilocks_ptx::Device;
use ours::Ours;
use peer::{Config, Order, Peer};
use rayon::prelude::*;
use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const P: u64 = 0xFFFF_FFFF_0000_0001;
/// The number of runs of each configuration while choosing sppark's fastest.
const TRIAL_RUNS: usize = 4;
/// The number of runs behind a reported figure.
const RUNS: usize = 28;
/// The most words that are downloaded at once. For every one of [`WORKS`], this is a whole number of columns.
const CHUNK: usize = 1 << 24;

const WORKS: [Work; 5] = [
    Work { log_n: 20, columns: 256, log_blowup: 0 },
    Work { log_n: 20, columns: 1, log_blowup: 0 },
    Work { log_n: 16, columns: 4096, log_blowup: 0 },
    Work { log_n: 24, columns: 16, log_blowup: 0 },
    Work { log_n: 20, columns: 64, log_blowup: 3 },
];

/// A forward NTT of each column, or an LDE if there is a blowup. The data is column-major.
#[derive(Clone, Copy)]
struct Work {
    log_n: u32,
    columns: usize,
    log_blowup: u32,
}

impl Work {
    fn words_in(self) -> usize {
        self.columns << self.log_n
    }

    fn words_out(self) -> usize {
        self.words_in() << self.log_blowup
    }

    fn name(self) -> String {
        match self.log_blowup {
            0 => format!("NTT 2^{} x {}", self.log_n, self.columns),
            _ => format!("LDE 2^{} x {}, blowup {}", self.log_n, self.columns, 1 << self.log_blowup),
        }
    }

    /// Bit-reverses the row part of an index into the input, and keeps its column.
    fn reversed(self, index: usize) -> usize {
        index >> self.log_n << self.log_n | index.reverse_bits() >> (usize::BITS - self.log_n)
    }

    fn cell(self, seconds: f64) -> String {
        format!("{:.4} ms, {:.1} G/s", seconds * 1e3, self.words_out() as f64 / seconds / 1e9)
    }
}

/// The median of `times`, without their first quarter, which is the warm-up.
fn median(mut times: Vec<f64>) -> f64 {
    times.drain(..times.len() / 4);
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Finds the peer's fastest configuration, and its fastest in natural order.
fn choose(work: Work, peer: &mut Peer) -> Result<[Config; 2]> {
    let trials = Config::all(work).map(|config| Ok((median(peer.run(config, TRIAL_RUNS)?), config)));
    let mut trials = trials.collect::<Result<Vec<_>>>()?;
    trials.sort_by(|a, b| a.0.total_cmp(&b.0));
    let natural =
        trials.iter().find(|(_, config)| config.order == Order::Natural).expect("natural order is always tried");
    Ok([trials[0].1, natural.1])
}

/// Runs the peer on the input, and compares its result with the one that `ours` holds.
fn check(work: Work, input: &[u64], ours: &Ours, peer: &mut Peer, config: Config) -> Result<()> {
    if config.order == Order::ReversedIn {
        peer.upload(&(0..input.len()).into_par_iter().map(|i| input[work.reversed(i)]).collect::<Vec<_>>())?;
    } else {
        peer.upload(input)?;
    }
    peer.run(config, 1)?;
    let chunk = CHUNK.min(work.words_out());
    let (mut our_words, mut peer_words) = (vec![0; chunk], vec![0; chunk]);
    for offset in (0..work.words_out()).step_by(chunk) {
        ours.read(offset, &mut our_words)?;
        peer.read(offset, &mut peer_words)?;
        // The peer's words may be p or more. Ours must be canonical.
        let theirs = |i| peer_words[if config.order == Order::ReversedOut { work.reversed(i) } else { i }] % P;
        if let Some(i) = (0..chunk).into_par_iter().find_first(|&i| our_words[i] != theirs(i)) {
            let (index, rows) = (offset + i, work.words_out() / work.columns);
            let place = format!("column {}, row {}", index / rows, index % rows);
            return Err(format!("{place} is {:#x}, but {:#x} from sppark ({config})", our_words[i], theirs(i)).into());
        }
    }
    Ok(())
}

/// Checks and times one piece of work, prints its row, and returns a note on how the peer ran.
fn compare(device: &Device, work: Work, input: &[u64]) -> Result<String> {
    let mut ours = Ours::new(device, work, input)?;
    ours.run(1)?;
    let mut peer = Peer::new(work)?;
    peer.upload(input)?;
    let [fastest, natural] = choose(work, &mut peer)?;
    check(work, input, &ours, &mut peer, fastest)?;
    if natural != fastest {
        check(work, input, &ours, &mut peer, natural)?;
    }

    let our_time = median(ours.run(RUNS)?);
    let fastest_time = median(peer.run(fastest, RUNS)?);
    let natural_time = if natural == fastest { fastest_time } else { median(peer.run(natural, RUNS)?) };
    let cells = |time| format!("{} | {:.2}", work.cell(time), time / our_time);
    println!("| {} | {} | {} | {} |", work.name(), work.cell(our_time), cells(fastest_time), cells(natural_time));
    Ok(format!("- {}: {fastest}; {natural}", work.name()))
}

fn run() -> Result<()> {
    let device = Device::cuda(0)?;
    let words = WORKS.map(Work::words_in).into_iter().fold(0, usize::max);
    let random = RandomState::new();
    let input: Vec<u64> = (0..words).into_par_iter().map(|i| random.hash_one(i) % P).collect();

    println!("{}. G/s counts output elements. A ratio is sppark's time over ours.\n", device.name());
    println!("| work | ours, natural order | sppark, fastest order | ratio | sppark, natural order | ratio |");
    println!("|---|---|---|---|---|---|");
    let notes = WORKS.iter().map(|&work| {
        compare(&device, work, &input[..work.words_in()]).map_err(|error| format!("{}: {error}", work.name()).into())
    });
    let notes = notes.collect::<Result<Vec<_>>>()?;
    println!("\nAll results agree. How sppark ran, in its two columns:\n\n{}", notes.join("\n"));
    products::compare(&device, &input)
}

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
