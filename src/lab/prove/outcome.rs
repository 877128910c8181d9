//! The result of one proof.

use super::left_over::LeftOver;
use crate::emu::Thread;
use crate::lab::bounds::Failure;
use crate::lab::selftest::{Case, Counterexample};
use crate::ptx::ast::Place;
use std::time::{Duration, Instant};

/// The order is from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    /// Neither a proof nor a counterexample was found.
    Undecided,
    /// A run on a concrete input has shown a fault.
    Refuted,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["proved", "undecided", "refuted"][self as usize]
    }
}

/// Where a proof has failed.
#[derive(Clone, Debug)]
pub struct Site {
    pub place: Place,
    /// A primitive's proof has no threads.
    pub thread: Option<Thread>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The name of the primitive, the kernel or the shape of pass.
    pub name: String,
    pub verdict: Verdict,
    /// What was proved, or else why it was not.
    pub reason: String,
    /// The first stage of a kernel that is not proved.
    pub stage: Option<String>,
    pub site: Option<Site>,
    pub left_over: Option<LeftOver>,
    /// The operands that refute a primitive.
    pub operands: Option<Case>,
    /// The contents of the input buffer that refute a kernel.
    pub input: Option<Vec<u8>>,
    /// For a kernel that is proved: log2 of an upper bound on the chance that a wrong one would have passed. It is `None`
    /// if no claim rests on chance.
    pub log_chance: Option<f64>,
    /// Whether the result or the output is proved with no such chance.
    pub is_certain: bool,
    pub time: Duration,
}

impl Outcome {
    pub(super) fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        let (name, reason) = (String::new(), reason.into());
        let (stage, site, left_over, operands, input, log_chance, time) = Default::default();
        Self { name, verdict, reason, stage, site, left_over, operands, input, log_chance, is_certain: false, time }
    }

    pub(super) fn undecided(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Undecided, reason)
    }

    /// Gives the outcome its name, and the time since its proof started.
    pub(super) fn finished(self, name: &str, start: Instant) -> Self {
        Self { name: name.to_owned(), time: start.elapsed(), ..self }
    }
}

impl From<Counterexample> for Outcome {
    fn from(Counterexample { operands, reason }: Counterexample) -> Self {
        Self { operands: Some(operands), ..Self::new(Verdict::Refuted, reason) }
    }
}

/// A run that the range prover has stopped.
impl From<Failure> for Outcome {
    fn from(Failure { message, site, claim, .. }: Failure) -> Self {
        let reason = match (&site, claim) {
            (Some((line, _)), Some(_)) => format!("the mark on `{}` is not proved: {message}", line.text),
            _ => message,
        };
        let site = site.map(|(line, thread)| Site { place: line.place, thread: Some(thread) });
        Self { site, ..Self::undecided(reason) }
    }
}
