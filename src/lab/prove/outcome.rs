//! The result of one proof.

use crate::emu::Thread;
use crate::lab::bounds::{Failure, Interval, Kind, Line, State, Term};
use crate::lab::selftest::{Case, Counterexample};
use crate::ptx::ast::Place;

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

/// A variable in the term that is left over.
#[derive(Clone, Debug)]
pub struct Atom {
    pub name: String,
    /// What it stands for, such as "a carry".
    pub meaning: String,
    pub range: Interval,
    /// The instruction that it comes from.
    pub line: Option<Line>,
}

impl Atom {
    pub(super) fn new(state: &State, name: String, term: Term) -> Self {
        let (terms, range) = (&state.terms, state.terms[term].range);
        let meaning = match (terms[term].kind, terms.known(terms[term].operands[1])) {
            (Kind::Quotient, _) if range.width() == 1 => "a carry, a sign or a comparison".to_owned(),
            (Kind::Quotient, Some(divisor)) if divisor.count_ones() == 1 => {
                format!("the bits from bit {} up", divisor.ilog2())
            }
            (Kind::Quotient, _) => "a quotient".to_owned(),
            (Kind::And, _) => "a bitwise `and`".to_owned(),
            (Kind::Leaf, _) => "a value that the proof cannot follow, such as one that is never written".to_owned(),
            _ => "a result for which the prover has no rule".to_owned(),
        };
        let line = state.ledger.origins.site_of(terms, term).and_then(|site| state.ledger.line(site));
        Self { name, meaning, range, line }
    }
}

/// The difference between the PTX's value and the right one, which the prover could not show to be zero.
#[derive(Clone, Debug)]
pub struct LeftOver {
    pub term: String,
    pub atoms: Vec<Atom>,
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
}

impl Outcome {
    pub(super) fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        let (name, reason) = (String::new(), reason.into());
        let (stage, site, left_over, operands, input, log_chance) = Default::default();
        Self { name, verdict, reason, stage, site, left_over, operands, input, log_chance, is_certain: false }
    }

    pub(super) fn undecided(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Undecided, reason)
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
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
