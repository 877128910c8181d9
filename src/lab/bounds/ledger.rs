//! Checks each obligation as the run reaches it, and collects the results into a [`Report`].
//!
//! A *site* is one operation of one program. Sites are numbered from 1 across all the programs of a proof. An
//! obligation is checked every time a thread reaches its site, but is counted once. The ledger also remembers which
//! site first made each term, so that a failure can show how its range grew.

use super::carries::Excess;
use super::interval::Interval;
use super::lower::Lowered;
use super::needs::{Need, needs};
use super::report::{Failure, Line, Report, Stage};
use super::solver::{Solver, cancel};
use super::terms::{Kind, Term, Terms};
use crate::emu::{Fault, LANES, Program, Thread};
use crate::ptx::ast::{Class, Mark, MarkKind, Operand, Origin, Place, Statement, Type};
use crate::ptx::isa::Pure;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Any failure but `unmarked` ends a proof at once. Unmarked instructions are collected up to this number.
const MAX_FAILURES: usize = 20;
/// A long trail is cut down to this many of its oldest instructions, and [`TRAIL_NEWEST`] of its newest.
const TRAIL_OLDEST: usize = 4;
const TRAIL_NEWEST: usize = 12;

/// The characters that can end a register's name in a statement.
const SEPARATORS: [char; 9] = [' ', ',', ';', '{', '}', '[', ']', '+', '!'];

#[derive(Default)]
pub struct Ledger {
    solver: Solver,
    /// Each program, with the site of its first operation.
    programs: Vec<(Arc<Program>, u32)>,
    /// The index in `programs` of the one that is running.
    current: usize,
    /// For each site: its need, and the fewest bits to spare once an obligation has been proved there. That number is
    /// infinite for a `@range` or an unsigned result.
    sites: Vec<(Need, Option<f64>)>,
    /// For each site: whether a thread has executed it.
    reached: Vec<bool>,
    /// For each term: the site that first made it, or 0. For a term from memory or a shuffle, also the term that was
    /// sent.
    origins: Vec<(u32, Option<Term>)>,
    report: Report,
    /// The index in the report of the stage with each name, form and number of parts.
    stages: FxHashMap<(String, String, usize), usize>,
    /// The index of the current operation.
    pub at: usize,
    /// The thread that a failure would name.
    pub thread: Thread,
    /// Whether a failure has ended the proof.
    pub has_ended: bool,
}

impl Ledger {
    /// Makes `program` the current one, and gives it sites if it is new.
    pub fn enter(&mut self, program: &Arc<Program>) {
        self.current = self.programs.iter().position(|(seen, _)| Arc::ptr_eq(seen, program)).unwrap_or_else(|| {
            self.programs.push((program.clone(), self.sites.len() as u32 + 1));
            self.sites.extend(needs(program).into_iter().map(|need| (need, None)));
            self.reached.resize(self.sites.len(), false);
            self.programs.len() - 1
        });
    }

    /// Records that a thread executes the current operation.
    pub fn reach(&mut self) {
        let site = self.site() as usize - 1;
        self.reached[site] = true;
    }

    /// The source lines with a `@range` or `@no-wrap` mark of which no thread has reached any copy.
    pub fn unreached(&self) -> Vec<Origin> {
        let claims = (0..self.sites.len()).filter_map(|site| {
            let (program, at) = self.locate(site as u32 + 1)?;
            let is_range = matches!(program.statement(at)?, Statement::Mark(Mark { kind: MarkKind::Range { .. }, .. }));
            (is_range || self.sites[site].0 == Need::NoWrap).then_some((program.place(at)?.written_at(), site))
        });
        let (reached, others): (Vec<_>, Vec<_>) = claims.partition(|&(_, site)| self.reached[site]);
        let mut seen = FxHashSet::from_iter(reached.into_iter().map(|(line, _)| line));
        others.into_iter().filter(|(line, _)| seen.insert(line)).map(|(line, _)| line.clone()).collect()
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

    /// The program of a site, and the index of the operation in it.
    fn locate(&self, site: u32) -> Option<(&Program, usize)> {
        let (program, first) = self.programs.iter().rfind(|(_, first)| *first <= site)?;
        Some((program, (site - first) as usize))
    }

    /// The statement at a site, with its registers named as in the source of its primitive.
    fn line(&self, site: u32) -> Option<Line> {
        let (program, at) = self.locate(site)?;
        let place = program.place(at)?.clone();
        let rename = |piece: &str| {
            let name = piece.trim_end_matches(SEPARATORS);
            format!("{}{}", program.source_name(at, name), &piece[name.len()..])
        };
        Some(Line { text: program.text(&place).split_inclusive(SEPARATORS).map(rename).collect(), place })
    }

    /// Names a thread at a site, for a message.
    pub fn name(&self, (site, thread): (u32, Thread)) -> String {
        self.line(site).map_or_else(|| thread.to_string(), |line| format!("{thread} at {}", line.place))
    }

    /// Records the current site as the origin of a term, unless the term has one already.
    pub fn note(&mut self, Term(term): Term, source: Option<Term>) {
        let site = self.site();
        self.origins.resize(self.origins.len().max(term as usize + 1), (0, None));
        if self.origins[term as usize].0 == 0 {
            self.origins[term as usize] = (site, source);
        }
    }

    /// Traces a term back through its widest operand, until it reaches an input or an instruction that cut the range
    /// down.
    fn trail(&self, terms: &Terms, mut term: Term) -> Vec<(Line, Interval)> {
        let mut trail = Vec::new();
        loop {
            let (node, (site, source)) = (terms[term], self.origins.get(term.0 as usize).copied().unwrap_or_default());
            trail.push((site, node.range));
            let operands = node.operands.into_iter().filter(|&operand| terms.known(operand).is_none());
            let earlier = match node.kind {
                Kind::Leaf => source,
                Kind::Opaque(_) => None,
                _ if terms.is_remainder(term) => (site == 0).then_some(node.operands[0]),
                // The wider factor usually comes from a table, so follow the narrower one.
                Kind::Product => operands.min_by_key(|&operand| terms[operand].range.magnitude()),
                _ => operands.max_by_key(|&operand| terms[operand].range.magnitude()),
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

    /// Records a failure at the current site, unless its source line already has one of this kind.
    fn fail(&mut self, kind: &'static str, message: String, trail: Vec<(Line, Interval)>) {
        let written_at = self.program().place(self.at).map(Place::written_at);
        let is_repeat = |earlier: &Failure| {
            earlier.kind == kind && earlier.site.as_ref().map(|(line, _)| line.place.written_at()) == written_at
        };
        if !self.has_ended && !self.report.failures.iter().any(is_repeat) {
            let site = self.line(self.site()).map(|line| (line, self.thread));
            self.report.failures.push(Failure { kind, message, site, trail });
            self.has_ended = kind != "unmarked" || self.report.failures.len() == MAX_FAILURES;
        }
    }

    pub fn undecided(&mut self, message: &str) {
        self.fail("undecided", message.to_owned(), Vec::new());
    }

    /// Records a fault of the emulator as a failure.
    pub fn fault(&mut self, fault: Fault) {
        use crate::emu::FaultKind::{Exhausted, StepLimit, Undecided};
        (self.at, self.thread) = (fault.operation, fault.thread);
        let kind = if matches!(fault.kind, Undecided | StepLimit | Exhausted) { "undecided" } else { "fault" };
        self.fail(kind, fault.message, Vec::new());
    }

    /// Records that an obligation was proved at the current site.
    fn count(&mut self, spare_bits: f64) {
        let site = self.site() as usize - 1;
        self.sites[site].1 = Some(self.sites[site].1.map_or(spare_bits, |least| least.min(spare_bits)));
    }

    /// Translates an instruction into terms, checks its need, and returns the terms. `guard` is the term of a predicate
    /// that depends on the data. The need then applies only where that term is 1.
    pub fn execute(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], guard: Option<Term>) -> Lowered {
        let lowered = terms.lower(pure, words);
        lowered.exact.iter().map(|&(exact, _)| exact).chain([lowered.value]).for_each(|term| self.note(term, None));
        let Some((exact, ty)) = lowered.exact else { return lowered };
        let (range, is_data) = (terms[exact].range, words.iter().any(|&word| terms.known(word).is_none()));
        self.require_fit(terms, (exact, ty), guard, is_data);
        // If the solver has narrowed the result, translate again: the words may no longer need wrapping.
        if terms[exact].range == range { lowered } else { terms.lower(pure, words) }
    }

    /// Checks the current operation's need: that `exact`, its result in unbounded integers, fits the type `ty`.
    /// `is_data` says whether an operand depends on the data.
    pub fn require_fit(&mut self, terms: &mut Terms, (exact, ty): (Term, Type), guard: Option<Term>, is_data: bool) {
        let (range, allowed) = (terms[exact].range, Interval::of(ty));
        let why = match self.need() {
            Need::NoWrap => "it is marked @no-wrap",
            Need::NoCarry if is_data => "it ends a carry chain and has no @wraps",
            Need::Mark if is_data => {
                let fits = if range.is_within(allowed) { "fits" } else { "may not fit" };
                let cause = "it depends on the data, and has neither @no-wrap nor @wraps";
                return self.fail("unmarked", format!("{cause}; its result, {range:#}, {fits} .{ty}"), Vec::new());
            }
            _ => return,
        };
        self.prove_fit(terms, (exact, ty), guard, is_data, why);
    }

    /// Checks that bits which some lanes of `warp` never use are zero. A failure names the instruction that made them,
    /// and starts with the reason `why`.
    pub fn require_no_loss(&mut self, terms: &mut Terms, warp: usize, excess: Excess, why: &str) {
        let Excess { lanes, at, exact, guard } = excess;
        let now = (self.at, self.thread);
        (self.at, self.thread.index) = (at, warp * LANES + lanes.trailing_zeros() as usize);
        self.prove_fit(terms, exact, guard, true, why);
        (self.at, self.thread) = now;
    }

    /// Proves that `exact` fits `ty` wherever `guard` is 1, or records a failure that starts with the reason `why`.
    fn prove_fit(
        &mut self,
        terms: &mut Terms,
        (exact, ty): (Term, Type),
        guard: Option<Term>,
        is_data: bool,
        why: &str,
    ) {
        let (range, allowed) = (terms[exact].range, Interval::of(ty));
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

    /// The width in bits of each operand of a mark.
    pub fn widths(&self, mark: &Mark) -> Vec<u8> {
        mark.operands.iter().map(|operand| self.program().kernel.marked_bits(operand)).collect()
    }

    /// Checks a `@range` mark: that `value` lies in `wanted`.
    pub fn require_range(&mut self, terms: &mut Terms, mark: &Mark, value: Term, wanted: Interval) {
        let range = terms[value].range;
        if !self.solver.proves(terms, value, wanted) {
            let name = match mark.operands[0] {
                Operand::Register(id) => self.program().source_name(self.at, &self.program().kernel.registers[id].name),
                _ => "the constant",
            };
            let reading = if wanted.low < 0 { "signed" } else { "unsigned" };
            let message = format!("`{name}` must be in {wanted}, but read as {reading} it has the range {range}");
            self.fail("range", message, self.trail(terms, value));
        } else if range.width() > 0 {
            self.count(f64::INFINITY);
        }
    }

    /// Widens a stage's recorded ranges to include one element. `words` are the mark's operands after the element's
    /// index.
    pub fn record_stage(&mut self, terms: &mut Terms, mark: &Mark, mut words: &[Term]) {
        let MarkKind::Stage { name, form, numbered } = &mark.kind else { return };
        let is_signed = !matches!(form.as_str(), "u64" | "canonical");
        let (widths, ty) = (self.widths(mark), |bits: u8| Type::for_range(-i128::from(is_signed), bits.min(64)));
        let read = |&bits: &u8| {
            let operand = words.split_off(..usize::from(bits).div_ceil(32)).expect("a mark reads all its operands");
            (terms.read(operand, ty(bits)), is_signed.then_some(bits.min(64)))
        };
        let mut values = Vec::from_iter(widths[1..].iter().map(read));
        let number = values.pop_if(|_| *numbered).map(|(number, _)| terms[number].range);
        let name = number.map_or(name.clone(), |number| format!("{name}{number}"));
        let stages = &mut self.report.stages;
        let index = *self.stages.entry((name.clone(), form.clone(), values.len())).or_insert(stages.len());
        let place = (index < stages.len()).then_some(index);
        let part = |(index, (value, bits)): (usize, (Term, Option<u8>))| {
            let worst = place.map(|place| stages[place].parts[index].0);
            // Tightening a range is slow, so do it only if the range would widen the stage's.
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

    /// Returns the report, and resets the ledger for the next proof.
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
        self.stages.clear();
        self.has_ended = false;
        report
    }
}
