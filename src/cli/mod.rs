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
mod diff;
mod elements;
mod gptx;
mod kernel_arguments;
mod kernels;
mod numbers;
mod output;
mod progress;
mod run;
mod selftest;
mod tester;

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
