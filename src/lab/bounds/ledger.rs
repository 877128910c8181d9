//! Checks each obligation as the run reaches it, and collects the results into a [`Report`].
//!
//! A *site* is one operation of one program. Sites are numbered from 1 across all the programs of a proof. An
//! obligation is checked every time a thread reaches its site, but is counted once.

use super::carries::Excess;
use super::interval::Interval;
use super::linear::cancel;
use super::lower::Lowered;
use super::needs::{Need, needs};
use super::readings::{Signs, ignores_signs};
use super::report::{Failure, Line, Policy, Report, Stage};
use super::solver::Solver;
use super::terms::{Kind, Term, Terms};
use super::trail::Origins;
use crate::emu::{LANES, Placement, Program, Thread, program::Action};
use crate::ptx::ast::{Class, Mark, MarkKind, Operand, Origin, Statement, Type};
use crate::ptx::isa::Pure;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The characters that can end a register's name in a statement.
const SEPARATORS: [char; 9] = [' ', ',', ';', '{', '}', '[', ']', '+', '!'];

#[derive(Default)]
pub struct Ledger {
    pub policy: Policy,
    pub solver: Solver,
    /// Each program, with the site of its first operation.
    programs: Vec<(Arc<Program>, u32)>,
    /// The index in `programs` of the one that is running.
    current: usize,
    /// For each site: its need, and the fewest bits to spare once an obligation has been proved there. That number is
    /// infinite for a `@range` or an unsigned result.
    sites: Vec<(Need, Option<f64>)>,
    /// For each site: whether a thread has executed it.
    reached: Vec<bool>,
    /// The sites at which a failure has been recorded.
    pub failed: FxHashSet<u32>,
    /// The sites that fit only in another reading than their type says, with the type that they fit.
    other_readings: BTreeMap<u32, Type>,
    pub origins: Origins,
    pub signs: Signs,
    pub report: Report,
    /// The index in the report of the stage with each name, form and number of parts.
    stages: FxHashMap<(String, String, usize), usize>,
    /// The index of the current operation.
    pub at: usize,
    /// The thread that a failure would name.
    pub thread: Thread,
    /// The launch's placement, and the index of the cluster that runs.
    pub cluster: Option<(Placement, u64)>,
    /// Whether a failure has ended the proof.
    pub has_ended: bool,
}

impl Ledger {
    /// Makes the thread with this number in the cluster the one that a failure names.
    pub fn blame(&mut self, thread: usize) {
        self.thread =
            self.cluster.as_ref().map(|(placement, index)| placement.thread(*index, thread)).unwrap_or_default();
    }

    /// Makes `program` the current one, and gives it sites if it is new.
    pub fn enter(&mut self, program: &Arc<Program>) {
        self.current = self.programs.iter().position(|(seen, _)| Arc::ptr_eq(seen, program)).unwrap_or_else(|| {
            self.programs.push((program.clone(), self.sites.len() as u32 + 1));
            let is_waived = |need| self.policy == Policy::Values && need != Need::NoWrap;
            let needs = needs(program).into_iter().map(|need| if is_waived(need) { Need::Nothing } else { need });
            self.sites.extend(needs.map(|need| (need, None)));
            self.reached.resize(self.sites.len(), false);
            self.programs.len() - 1
        });
    }

    /// Records that a thread executes the current operation.
    pub fn reach(&mut self) {
        let site = self.site() as usize - 1;
        self.reached[site] = true;
    }

    /// The source lines with a `@range` or `@no-wrap` mark of which no thread has reached any copy. With
    /// [`Policy::Unmarked`], unmarked arithmetic counts too.
    pub fn unreached(&self) -> Vec<Origin> {
        let claims = (0..self.sites.len()).filter_map(|site| {
            let (program, at) = self.locate(site as u32 + 1)?;
            let is_range = matches!(program.statement(at)?, Statement::Mark(Mark { kind: MarkKind::Range { .. }, .. }));
            let can_wrap = matches!(program.operations[at].action, Action::Compute(pure) if pure.has_exact_result());
            let need = self.sites[site].0;
            let is_checked =
                need == Need::NoWrap || self.policy == Policy::Unmarked && can_wrap && need != Need::Nothing;
            (is_range || is_checked).then_some((program.place(at)?.written_at(), site))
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
    pub fn line(&self, site: u32) -> Option<Line> {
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
    pub fn note(&mut self, term: Term, source: Option<Term>) {
        self.origins.note(term, self.site(), source);
    }

    /// Records that the current instruction was accepted because it fits `ty`, which is not its own type.
    pub fn note_other_reading(&mut self, ty: Type) {
        self.other_readings.insert(self.site(), ty);
    }

    /// Records that an obligation was proved at the current site.
    fn count(&mut self, spare_bits: f64) {
        let site = self.site() as usize - 1;
        self.sites[site].1 = Some(self.sites[site].1.map_or(spare_bits, |least| least.min(spare_bits)));
    }

    /// Translates an instruction into terms, checks its need, and returns the terms. `guard` is the term of a predicate
    /// that depends on the data. The need then applies only where that term is 1.
    pub fn execute(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], guard: Option<Term>) -> Lowered {
        let is_data = words.iter().any(|&word| terms.known(word).is_none());
        if self.policy == Policy::Unmarked && is_data {
            self.check_signs(terms, pure, words);
            if ignores_signs(pure) && !matches!(self.need(), Need::Nothing | Need::NoWrap) {
                return self.execute_unmarked(terms, pure, words, guard);
            }
        }
        let (known, lowered) = (terms.len(), terms.lower(pure, words));
        if self.policy == Policy::Unmarked && is_data {
            self.follow_signs(terms, pure, words, &lowered.words);
        }
        lowered.exact.iter().map(|&(exact, _)| exact).chain([lowered.value]).for_each(|term| self.note(term, None));
        if self.policy == Policy::Values {
            // The bits that an operand has lost by wrapping belong to the instruction that made the operand.
            let is_wrap = |term: Term| match (terms[term].kind, terms.known(terms[term].operands[1])) {
                (Kind::Quotient, Some(divisor)) => [1 << 32, 1 << 64].contains(&divisor),
                (kind, _) => kind == Kind::Sum,
            };
            let made = (known as u32..terms.len() as u32).map(Term).filter(|&term| !is_wrap(term));
            made.chain(lowered.words).for_each(|term| self.note(term, None));
        }
        let Some((exact, ty)) = lowered.exact else { return lowered };
        let range = terms[exact].range;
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
            Need::Mark if is_data && self.policy == Policy::Unmarked => "it may wrap",
            Need::Mark if is_data => {
                let fits = if range.is_within(allowed) { "fits" } else { "may not fit" };
                let cause = "it depends on the data, and has neither @no-wrap nor @wraps";
                return self.fail("unmarked", format!("{cause}; its result, {range:#}, {fits} .{ty}"), None);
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
        self.at = at;
        self.blame(warp * LANES + lanes.trailing_zeros() as usize);
        self.prove_fit(terms, exact, guard, true, why);
        (self.at, self.thread) = now;
    }

    /// Tries to prove that `exact` fits `ty` wherever `guard` is 1. If it does, returns its range there, with zero.
    pub fn fits(&mut self, terms: &mut Terms, (exact, ty): (Term, Type), guard: Option<Term>) -> Option<Interval> {
        let (zero, allowed) = (terms.constant(0), Interval::of(ty));
        let counted = guard.map_or(exact, |guard| terms.select(guard, exact, zero));
        // A site that is listed already is not worth the solver's time.
        let fits = match self.has_failed(self.site()) {
            true => terms[counted].range.is_within(allowed),
            false => self.solver.proves(terms, counted, allowed),
        };
        fits.then_some(terms[counted].range)
    }

    /// Proves that `exact` fits its type wherever `guard` is 1, or records a failure that starts with the reason `why`.
    pub fn prove_fit(&mut self, terms: &mut Terms, exact: (Term, Type), guard: Option<Term>, is_data: bool, why: &str) {
        match (self.fits(terms, exact, guard), exact.1) {
            (None, _) => self.overflow(terms, self.site(), exact, why),
            _ if !is_data => {}
            (Some(range), Type { class: Class::Signed, bits }) => self.count(range.spare_bits(bits)),
            _ => self.count(f64::INFINITY),
        }
    }

    /// The width in bits of each operand of a mark.
    pub fn widths(&self, mark: &Mark) -> Vec<u8> {
        mark.operands.iter().map(|operand| self.program().kernel.marked_bits(operand)).collect()
    }

    /// The number of words in an operand of a mark.
    pub fn marked_words(&self, operand: &Operand) -> usize {
        usize::from(self.program().kernel.marked_bits(operand)).div_ceil(32)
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
            self.fail("range", message, Some((terms, (value, wanted))));
        } else if range.width() > 0 {
            self.count(f64::INFINITY);
        }
    }

    /// Widens a stage's recorded ranges to include one element. `words` are the mark's operands after the element's
    /// index. Returns the value of each of the element's registers.
    pub fn record_stage(&mut self, terms: &mut Terms, mark: &Mark, mut words: &[Term]) -> Vec<Term> {
        let MarkKind::Stage { name, form, numbered } = &mark.kind else { return Vec::new() };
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
        let parts = values.iter().copied().enumerate().map(part).collect();
        match place {
            Some(place) => stages[place].parts = parts,
            None => stages.push(Stage { name, form: form.clone(), parts }),
        }
        values.into_iter().map(|(value, _)| value).collect()
    }

    /// Returns the report, and resets the ledger for the next proof.
    pub fn report(&mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        report.is_cut_short = self.has_ended;
        if self.policy == Policy::Unmarked {
            // The failure that ended the proof stays last.
            let listed = report.failures.len() - usize::from(self.has_ended);
            report.failures[..listed].sort_by_key(|failure| failure.linked_lines.first().copied());
        }
        let (others, mut seen) = (std::mem::take(&mut self.other_readings), FxHashSet::default());
        let others = others.into_iter().filter(|&(site, _)| !self.has_failed(site));
        report.other_readings.extend(others.filter_map(|(site, ty)| Some((self.line(site)?, ty))));
        report.other_readings.retain(|(line, ty)| seen.insert((line.place.written_at().clone(), *ty)));
        for site in 0..self.sites.len() {
            let proved = self.sites[site].1.take();
            let Some(spare) = proved.filter(|_| !self.has_failed(site as u32 + 1)) else { continue };
            let Some((program, at)) = self.locate(site as u32 + 1) else { continue };
            let inlined = program.place(at).and_then(|place| place.inlined.as_ref());
            let function = inlined.map_or(&*program.kernel.name, |(name, _)| name);
            let (count, least) = report.functions.entry(function.into()).or_default();
            *count += 1;
            *least = Some(least.map_or(spare, |least| least.min(spare))).filter(|bits| bits.is_finite());
        }
        if report.failures.is_empty() && report.functions.is_empty() && self.policy != Policy::Values {
            let message = match self.policy {
                Policy::Unmarked => "there is nothing to prove: no arithmetic without @wraps depends on the data",
                _ => "there is nothing to prove: no @range or @no-wrap mark is on a value computed from the data",
            };
            report.failures.push(Failure { kind: "no-obligation", message: message.into(), ..Failure::default() });
        }
        self.stages.clear();
        self.failed.clear();
        self.signs = Signs::default();
        self.has_ended = false;
        report
    }
}
