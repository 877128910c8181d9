//! Arguments in, report out. This is the inside of the two commands, and no part of the library's interface.

/// A line for standard error. Unlike `eprintln!`, it does not panic when nobody is reading.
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
mod kernel_arguments;
mod kernels;
mod numbers;
mod output;
mod pipeline;
mod plot;
mod profile;
mod progress;
mod roofline;
mod run;
mod selftest;
mod subject;
mod table;
mod tester;
mod transform;

pub use crate::lab::bench::fields::time_bn254;

use crate::error::{Error, Result};
use clap::Parser;
use std::process::ExitCode;

/// Runs `tester` on the process's arguments.
pub fn tester() -> ExitCode {
    exit(tester::Arguments::parse().run())
}

/// Runs `gptx` on the process's arguments.
pub fn gptx() -> ExitCode {
    exit(gptx::Arguments::parse().run())
}

/// For the fuzzer: takes `text` as far through the tools as it will go.
pub fn try_ptx(text: &str) {
    let _ = crate::lab::fuzz::try_ptx(text);
}

fn exit(outcome: Result<()>) -> ExitCode {
    let (status, message) = match outcome {
        Ok(()) | Err(Error::ClosedPipe) => return ExitCode::SUCCESS,
        Err(Error::Check(message)) => (1, message),
        Err(Error::Input(message)) => (2, message),
        Err(Error::Resource(message)) => (3, message),
    };
    note!("error: {message}");
    ExitCode::from(status)
}
