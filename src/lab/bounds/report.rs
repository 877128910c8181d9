//! The result of a proof.

use super::interval::Interval;
use crate::emu::Thread;
use crate::ptx::ast::{Origin, Place};
use std::collections::BTreeMap;

/// A statement.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// `overflow`, `range`, `unmarked`, `undecided`, `fault` or `no-obligation`.
    pub kind: &'static str,
    pub message: String,
    pub site: Option<(Line, Thread)>,
    /// The instructions through which the widest operand came, oldest first, each with the range of its result.
    pub trail: Vec<(Line, Interval)>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub form: String,
    /// For each register of an element: its range over all elements, and the width of its type if that is signed.
    pub parts: Vec<(Interval, Option<u8>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// In the order in which they were first reached.
    pub stages: Vec<Stage>,
    /// For each function: its obligations, and the fewest bits to spare in a signed result that must not wrap.
    pub functions: BTreeMap<String, (usize, Option<f64>)>,
    pub failures: Vec<Failure>,
}

impl Failure {
    /// The line that the failing statement was written on. All inlined copies of a primitive have the same one.
    pub(super) fn source_line(&self) -> Option<&Origin> {
        let (Line { place, .. }, _) = self.site.as_ref()?;
        Some(place.inlined.as_ref().map_or(&place.origin, |(_, origin)| origin))
    }
}

impl Stage {
    pub fn spare_bits(&self) -> Option<f64> {
        self.parts.iter().filter_map(|&(range, bits)| Some(range.spare_bits(bits?))).reduce(f64::min)
    }
}

impl Report {
    pub fn obligations(&self) -> usize {
        self.functions.values().map(|(count, _)| count).sum()
    }
}
