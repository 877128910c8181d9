//! The obligations: what each instruction and mark asks for, and the report of what was shown.

use super::interval::Interval;
use super::lower::Outputs;
use super::needs::{Need, needs};
use super::report::{Failure, Line, Report, Stage};
use super::solver::{Solver, cancel};
use super::terms::{Kind, Term, Terms};
use crate::emu::{Fault, Program, Thread};
use crate::ptx::ast::{Class, Mark, MarkKind, Operand, Type};
use crate::ptx::isa::Pure;
use std::sync::Arc;

/// An unmarked instruction does not end a proof, until there are so many.
const MAX_FAILURES: usize = 20;
/// How a range grew is shown by the first so many instructions, and the last so many.
const TRAIL_OLDEST: usize = 4;
const TRAIL_NEWEST: usize = 12;

const SEPARATORS: [char; 9] = [' ', ',', ';', '{', '}', '[', ']', '+', '!'];

#[derive(Default)]
pub struct Ledger {
    solver: Solver,
    /// Each program, with the *site* of its first operation. Sites count all the programs' operations, from 1.
    programs: Vec<(Arc<Program>, u32)>,
    current: usize,
    /// For each site: its need, and if data has met an obligation there, the bits to spare.
    sites: Vec<(Need, Option<f64>)>,
    /// For each term: the site that first made it, or 0, and the term that it was received as.
    origins: Vec<(u32, Option<Term>)>,
    report: Report,
    /// The operation and the thread at hand.
    pub at: usize,
    pub thread: Thread,
    pub has_ended: bool,
}

impl Ledger {
    pub fn enter(&mut self, program: &Arc<Program>) {
        self.current = self.programs.iter().position(|(own, _)| Arc::ptr_eq(own, program)).unwrap_or_else(|| {
            self.programs.push((program.clone(), self.sites.len() as u32 + 1));
            self.sites.extend(needs(program).into_iter().map(|need| (need, None)));
            self.programs.len() - 1
        });
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.programs[self.current].0
    }

    pub fn site(&self) -> u32 {
        self.programs[self.current].1 + self.at as u32
    }

    pub fn need(&self) -> Need {
        self.sites[self.site() as usize - 1].0
    }

    fn locate(&self, site: u32) -> Option<(&Program, usize)> {
        let (program, first) = self.programs.iter().rfind(|(_, first)| *first <= site)?;
        Some((program, (site - first) as usize))
    }

    fn line(&self, site: u32) -> Option<Line> {
        let (program, at) = self.locate(site)?;
        let place = program.place(at)?.clone();
        let rename = |piece: &str| {
            let name = piece.trim_end_matches(SEPARATORS);
            format!("{}{}", program.own_name(at, name), &piece[name.len()..])
        };
        Some(Line { text: program.text(&place).split_inclusive(SEPARATORS).map(rename).collect(), place })
    }

    /// Notes that the operation at hand has made a term, unless another did first.
    pub fn note(&mut self, Term(term): Term, source: Option<Term>) {
        let site = self.site();
        self.origins.resize(self.origins.len().max(term as usize + 1), (0, None));
        if self.origins[term as usize].0 == 0 {
            self.origins[term as usize] = (site, source);
        }
    }

    /// Goes back through the widest operand, as far as an input or an instruction that cut the range down.
    fn trail(&self, terms: &Terms, mut term: Term) -> Vec<(Line, Interval)> {
        let mut trail = Vec::new();
        loop {
            let (node, (site, source)) = (terms[term], self.origins.get(term.0 as usize).copied().unwrap_or_default());
            trail.push((site, node.range));
            let operands = node.operands.into_iter().filter(|&own| terms.known(own).is_none());
            let earlier = match node.kind {
                Kind::Leaf => source,
                Kind::Opaque(_) => None,
                _ if terms.is_remainder(term) => (site == 0).then_some(node.operands[0]),
                // The wider factor is a table's.
                Kind::Product => operands.min_by_key(|&own| terms[own].range.magnitude()),
                _ => operands.max_by_key(|&own| terms[own].range.magnitude()),
            };
            let Some(earlier) = earlier else { break };
            term = earlier;
        }
        trail.retain(|&(site, _)| site != 0);
        if trail.len() > TRAIL_NEWEST + TRAIL_OLDEST {
            trail.drain(TRAIL_NEWEST..trail.len() - TRAIL_OLDEST);
        }
        trail.into_iter().rev().filter_map(|(site, range)| Some((self.line(site)?, range))).collect()
    }

    fn fail(&mut self, kind: &'static str, message: String, trail: Vec<(Line, Interval)>) {
        let failure = Failure { kind, message, site: self.line(self.site()).map(|line| (line, self.thread)), trail };
        let is_repeat = |earlier: &Failure| earlier.kind == kind && earlier.source_line() == failure.source_line();
        if !self.has_ended && !self.report.failures.iter().any(is_repeat) {
            self.report.failures.push(failure);
            self.has_ended = kind != "unmarked" || self.report.failures.len() == MAX_FAILURES;
        }
    }

    pub fn undecided(&mut self, message: &str) {
        self.fail("undecided", message.to_owned(), Vec::new());
    }

    pub fn fault(&mut self, fault: Fault) {
        use crate::emu::FaultKind::{Exhausted, StepLimit, Undecided};
        (self.at, self.thread) = (fault.operation, fault.thread);
        let kind = if matches!(fault.kind, Undecided | StepLimit | Exhausted) { "undecided" } else { "fault" };
        self.fail(kind, fault.message, Vec::new());
    }

    fn count(&mut self, spare_bits: f64) {
        let site = self.site() as usize - 1;
        self.sites[site].1 = Some(self.sites[site].1.map_or(spare_bits, |least| least.min(spare_bits)));
    }

    /// The words of an instruction's results. It counts only where `guard` is 1.
    pub fn execute(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], guard: Option<Term>) -> Outputs {
        let lowered = terms.lower(pure, words);
        lowered.exact.iter().map(|own| own.0).chain([lowered.value]).for_each(|own| self.note(own, None));
        let Some((exact, ty)) = lowered.exact else { return lowered.words };
        let (range, is_data) = (terms[exact].range, words.iter().any(|&own| terms.known(own).is_none()));
        self.require_fit(terms, (exact, ty), guard, is_data);
        // A narrower result may need no wrapping.
        if terms[exact].range == range { lowered.words } else { terms.lower(pure, words).words }
    }

    /// Holds the exact result of the operation at hand to its need.
    pub fn require_fit(&mut self, terms: &mut Terms, (exact, ty): (Term, Type), guard: Option<Term>, is_data: bool) {
        let (range, allowed) = (terms[exact].range, Interval::of(ty));
        let why = match self.need() {
            Need::NoWrap => "it is marked @no-wrap",
            Need::NoCarry if is_data => "it ends a carry chain and has no @wraps",
            Need::Mark if is_data => {
                let fits = if range.is_within(allowed) { "fits" } else { "may not fit" };
                let cause = "it works on the data, and has neither @no-wrap nor @wraps";
                return self.fail("unmarked", format!("{cause}; its result, {range:#}, {fits} .{ty}"), Vec::new());
            }
            _ => return,
        };
        let zero = terms.constant(0);
        let counted = guard.map_or(exact, |guard| terms.select(guard, exact, zero));
        if !self.solver.proves(terms, counted, allowed) {
            let message = format!("{why}, but its result has the range {range}, which does not fit .{ty}");
            self.fail("overflow", message, self.trail(terms, exact));
        } else if is_data {
            let is_signed = ty.class == Class::Signed;
            self.count(if is_signed { terms[counted].range.spare_bits(ty.bits) } else { f64::INFINITY });
        }
    }

    /// The bits of each of a mark's operands.
    pub fn widths(&self, mark: &Mark) -> Vec<u8> {
        mark.operands.iter().map(|operand| self.program().kernel.marked_bits(operand)).collect()
    }

    pub fn require_range(&mut self, terms: &mut Terms, mark: &Mark, value: Term, wanted: Interval) {
        let range = terms[value].range;
        if !self.solver.proves(terms, value, wanted) {
            let name = match mark.operands[0] {
                Operand::Register(id) => self.program().own_name(self.at, &self.program().kernel.registers[id].name),
                _ => "the constant",
            };
            let reading = if wanted.low < 0 { "signed" } else { "unsigned" };
            let message = format!("`{name}` must be in {wanted}, but read as {reading} it has the range {range}");
            self.fail("range", message, self.trail(terms, value));
        } else if range.width() > 0 {
            self.count(f64::INFINITY);
        }
    }

    /// `words` are those of the mark's operands after the index.
    pub fn record_stage(&mut self, terms: &mut Terms, mark: &Mark, mut words: &[Term]) {
        let MarkKind::Stage { name, form, numbered } = &mark.kind else { return };
        let is_signed = !matches!(form.as_str(), "u64" | "canonical");
        let (widths, ty) = (self.widths(mark), |bits: u8| Type::for_range(-i128::from(is_signed), bits.min(64)));
        let read = |&bits: &u8| {
            let own = words.split_off(..usize::from(bits).div_ceil(32)).expect("a mark reads all its operands");
            (terms.read(own, ty(bits)), is_signed.then_some(bits.min(64)))
        };
        let mut values = Vec::from_iter(widths[1..].iter().map(read));
        let number = values.pop_if(|_| *numbered).map(|(number, _)| terms[number].range);
        let name = number.map_or(name.clone(), |number| format!("{name}{number}"));
        let stages = &mut self.report.stages;
        let place =
            stages.iter().rposition(|own| own.name == name && own.form == *form && own.parts.len() == values.len());
        let part = |(index, (value, bits)): (usize, (Term, Option<u8>))| {
            let worst = place.map(|place| stages[place].parts[index].0);
            // It is worth the time only for a range that would be the worst so far.
            if is_signed && !worst.is_some_and(|worst| terms[value].range.is_within(worst)) {
                cancel(terms, value);
                terms.halves(value);
            }
            (worst.into_iter().fold(terms[value].range, Interval::hull), bits)
        };
        let parts = values.into_iter().enumerate().map(part).collect();
        match place {
            Some(place) => stages[place].parts = parts,
            None => stages.push(Stage { name, form: form.clone(), parts }),
        }
    }

    /// Starts afresh, too.
    pub fn report(&mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        for site in 0..self.sites.len() {
            let Some(spare) = self.sites[site].1.take() else { continue };
            let Some((program, at)) = self.locate(site as u32 + 1) else { continue };
            let inlined = program.place(at).and_then(|place| place.inlined.as_ref());
            let function = inlined.map_or(&*program.kernel.name, |(name, _)| name);
            let (count, least) = report.functions.entry(function.into()).or_default();
            *count += 1;
            *least = Some(least.map_or(spare, |least| least.min(spare))).filter(|bits| bits.is_finite());
        }
        if report.failures.is_empty() && report.functions.is_empty() {
            let message = "there is nothing to prove: no @range or @no-wrap mark is on a value computed from the data";
            report.failures.push(Failure { kind: "no-obligation", message: message.into(), site: None, trail: vec![] });
        }
        self.has_ended = false;
        report
    }
}
