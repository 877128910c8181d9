//! Records the failures of a proof, and decides which of them end it.
//!
//! A proof of marks ends at its first real failure, because later ones would mostly follow from it. With `--unmarked`
//! it goes on past every overflow, with the value that the register really holds, so that all of them are listed.

use super::interval::{HUGE, Interval};
use super::ledger::Ledger;
use super::report::{Failure, Line, Misfit, Policy};
use super::terms::{Term, Terms};
use crate::emu::Fault;
use crate::ptx::ast::Type;

/// The most instructions that are listed for having no mark.
const MAX_UNMARKED: usize = 20;

impl Line {
    fn opcode(&self) -> Option<&str> {
        self.text.split_whitespace().find(|word| !word.starts_with('@'))
    }
}

impl Ledger {
    /// Records a failure at `site`. With `terms`, it shows the trail of the term in its claim.
    ///
    /// Copies of one instruction, from inlining or unrolling, share a failure. It describes the one with the widest
    /// range.
    fn record(&mut self, site: u32, mut failure: Failure, terms: Option<&Terms>) {
        let (Some(line), false) = (self.line(site), self.has_ended) else {
            if !std::mem::replace(&mut self.has_ended, true) {
                self.report.failures.push(failure);
            }
            return;
        };
        let goes_on = self.policy == Policy::Unmarked && matches!(failure.kind, "overflow" | "range");
        let is_copy = |earlier: &Failure| {
            let is_alike = |(other, _): &(Line, _)| {
                other.place.written_at() == line.place.written_at() && (!goes_on || other.opcode() == line.opcode())
            };
            earlier.kind == failure.kind && earlier.site.as_ref().is_some_and(is_alike)
        };
        let index = self.report.failures.iter().position(is_copy);
        let width = |failure: &Failure| failure.misfit.map(|misfit| misfit.range.width());
        self.failed.insert(site);
        if let Some(earlier) = index.map(|index| &mut self.report.failures[index]) {
            earlier.linked_lines.insert(line.place.line);
            if width(&failure) <= width(earlier) {
                return;
            }
            failure.linked_lines = std::mem::take(&mut earlier.linked_lines);
        }
        let trail = terms.zip(failure.claim).map_or(Vec::new(), |(terms, (term, _))| self.origins.trail(terms, term));
        failure.trail = trail.into_iter().filter_map(|(site, range)| Some((self.line(site)?, range))).collect();
        failure.linked_lines.insert(line.place.line);
        failure.site = Some((line, self.thread));
        self.has_ended = !goes_on && (failure.kind != "unmarked" || self.report.failures.len() + 1 == MAX_UNMARKED);
        match index {
            Some(index) => self.report.failures[index] = failure,
            None => self.report.failures.push(failure),
        }
    }

    /// Whether a failure has been recorded at `site`.
    pub fn has_failed(&self, site: u32) -> bool {
        self.failed.contains(&site)
    }

    /// Records a failure of the current operation. `claim` is the term and the range that were not proved.
    pub fn fail(&mut self, kind: &'static str, message: String, claim: Option<(&Terms, (Term, Interval))>) {
        let (terms, claim) = claim.unzip();
        self.record(self.site(), Failure { kind, message, claim, ..Failure::default() }, terms);
    }

    /// Records that the result `exact` of the instruction at `site` may not fit `ty`. The message starts with `why`.
    pub fn overflow(&mut self, terms: &Terms, site: u32, (exact, ty): (Term, Type), why: &str) {
        let (range, allowed) = (terms[exact].range, Interval::of(ty));
        let message = match self.policy {
            Policy::Marks | Policy::Values => {
                format!("{why}, but its result has the range {range}, which does not fit .{ty}")
            }
            Policy::Unmarked if range.magnitude() >= HUGE => {
                format!("{why}: its result may reach 2^{} or more, and .{ty} holds {allowed}", HUGE.ilog2())
            }
            Policy::Unmarked => format!("{why}: its result has the range {range}, and .{ty} holds {allowed}"),
        };
        let (misfit, claim) = (Some(Misfit { range, ty }), Some((exact, allowed)));
        self.record(site, Failure { kind: "overflow", message, misfit, claim, ..Failure::default() }, Some(terms));
    }

    pub fn undecided(&mut self, message: &str) {
        self.fail("undecided", message.to_owned(), None);
    }

    /// Ends the proof as undecided, for a reason that has nothing to do with one instruction.
    pub fn stop(&mut self, message: &str) {
        self.record(0, Failure { kind: "undecided", message: message.into(), ..Failure::default() }, None);
    }

    /// Records a fault of the emulator as a failure.
    pub fn fault(&mut self, fault: Fault) {
        use crate::emu::FaultKind::{Exhausted, StepLimit, Undecided};
        (self.at, self.thread) = (fault.operation, fault.thread);
        let kind = if matches!(fault.kind, Undecided | StepLimit | Exhausted) { "undecided" } else { "fault" };
        self.fail(kind, fault.message, None);
    }
}
