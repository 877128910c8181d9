//! The result of a proof.

use super::interval::{HUGE, Interval};
use super::terms::Term;
use crate::emu::Thread;
use crate::ptx::ast::{Origin, Place, Type};
use std::collections::{BTreeMap, BTreeSet};

/// What a proof makes of arithmetic on the data that has no mark.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Policy {
    /// It is a failure.
    #[default]
    Marks,
    /// It is accepted if it fits, and otherwise listed. The proof goes on past every overflow.
    Unmarked,
    /// It may wrap. A [proof of values](crate::lab::prove) follows the bits that are lost.
    Values,
}

/// A result that may not fit its type.
#[derive(Clone, Copy, Debug)]
pub struct Misfit {
    pub range: Interval,
    pub ty: Type,
}

impl Misfit {
    /// The result's range, unless it is too large for the prover to compute.
    pub fn known_range(self) -> Option<Interval> {
        Some(self.range).filter(|range| range.magnitude() < HUGE)
    }
}

/// A statement of the kernel: where it is, and its text with the register names of its source.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    pub text: String,
}

/// A reason why a kernel is not proved.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// `overflow`, `range`, `unmarked`, `undecided`, `fault` or `no-obligation`.
    pub kind: &'static str,
    pub message: String,
    /// The statement and the thread that failed. Only `no-obligation` has none.
    pub site: Option<(Line, Thread)>,
    /// How the range grew: the instructions that produced the widest operand, oldest first, each with its result's
    /// range.
    pub trail: Vec<(Line, Interval)>,
    /// For an `overflow`, what does not fit.
    pub misfit: Option<Misfit>,
    /// For an `overflow` or a `range`: the term, and the range that it was not proved to lie in.
    pub claim: Option<(Term, Interval)>,
    /// The line in the linked PTX of each copy of the statement that failed.
    pub linked_lines: BTreeSet<u32>,
}

/// The ranges that were seen at the `@stage` marks of one name.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    /// The form that the mark names, such as `limbs` or `canonical`.
    pub form: String,
    /// For each register of an element: its range over all elements, and its width in bits if it is read as signed.
    pub parts: Vec<(Interval, Option<u8>)>,
}

/// The result of a proof. The kernel is proved if there are no failures.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The stages, in the order in which they were first reached.
    pub stages: Vec<Stage>,
    /// For each primitive, and for the kernel's body: the number of obligations proved in it, and the fewest bits to
    /// spare in a signed result that must not wrap.
    pub functions: BTreeMap<String, (usize, Option<f64>)>,
    pub failures: Vec<Failure>,
    /// Whether the last failure stopped the proof before the end of its launches.
    pub is_cut_short: bool,
    /// The source lines with something to check that no thread reached, and that the proof therefore says nothing
    /// about. Only a proof of one job that ran to its end lists them.
    pub unreached: Vec<Origin>,
    /// The unmarked instructions that were accepted as signed though they are written as unsigned, or the reverse. Each
    /// has the type that it fits.
    pub other_readings: Vec<(Line, Type)>,
}

impl Stage {
    /// The fewest bits to spare in any signed part, or `None` if the stage is unsigned.
    pub fn spare_bits(&self) -> Option<f64> {
        self.parts.iter().filter_map(|&(range, bits)| Some(range.spare_bits(bits?))).reduce(f64::min)
    }
}

impl Report {
    /// The number of obligations that were proved.
    pub fn obligations(&self) -> usize {
        self.functions.values().map(|(count, _)| count).sum()
    }
}
