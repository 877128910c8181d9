//! The `tester` and `gptx` commands: they parse arguments, call the library or a tool, and render the result.
//!
//! This module is public only so that the binaries, the fuzzer and `benches/peer` can reach it.

/// Prints a line to standard error. Unlike `eprintln!`, it does not panic if the pipe is closed.
macro_rules! note {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}

mod analyze;
mod backend;
mod bench;
mod bounds;
mod commit;
mod compare;
mod debug;
mod devices;
mod diff;
mod elements;
mod gptx;
mod hash;
mod hints;
mod job;
mod kernel_arguments;
mod kernel_source;
mod kernels;
mod matrix;
mod memory;
mod numbers;
mod nvcc;
mod output;
mod pipeline;
mod plot;
mod profile;
mod progress;
mod prove;
mod reference;
mod roofline;
mod run;
mod selftest;
mod subject;
mod sweep;
mod table;
mod terminal;
mod tester;
mod transform;

pub use crate::lab::bench::fields::time_bn254;
pub use memory::Allocator;

use crate::error::{Error, Result};
use clap::Parser;
use std::process::ExitCode;

/// Runs `tester` with the process's arguments, and returns its exit status.
pub fn tester() -> ExitCode {
    run(|| tester::Arguments::parse().run())
}

/// Runs `gptx` with the process's arguments, and returns its exit status.
pub fn gptx() -> ExitCode {
    run(|| gptx::Arguments::parse().run())
}

/// The fuzzer's entry point: parses, links, runs and profiles `text` as PTX, and stops quietly at the first error.
pub fn try_ptx(text: &str) {
    let _ = crate::lab::fuzz::try_ptx(text);
}

/// Runs a command, prints its error if there is one, and returns its exit status.
fn run(command: fn() -> Result<()>) -> ExitCode {
    memory::catch_failed_threads();
    let (status, message) = match command() {
        Ok(()) | Err(Error::ClosedPipe) => return ExitCode::SUCCESS,
        Err(Error::Check(message)) => (1, message),
        Err(Error::Input(message)) => (2, message),
        Err(Error::Resource(message)) => (3, message),
    };
    note!("error: {}", hints::with_options(&message));
    ExitCode::from(status)
}
