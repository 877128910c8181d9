//! Plugs terms into the emulator, as the [`Domain`] whose words are symbolic.
//!
//! A thread's registers hold terms in that thread's private unknowns, and unknowns are named by the load that made
//! them. So lanes that run the same code hold the same terms, and an instruction is translated and checked once for a
//! whole *class* of such lanes.
//!
//! A value that arrives by a load or a shuffle becomes a new unknown, as [`receipts`](super::receipts) describes.

use super::carries::{Carries, Excess};
use super::effect::{Effect, effect};
use super::factors::Factors;
use super::interval::{HUGE, Interval};
use super::journal::{Journal, Written};
use super::ledger::Ledger;
use super::lower::Outputs;
use super::memory::Word;
use super::needs::{Need, ends_with_flag};
use super::paths::Path;
use super::products::Products;
use super::receipts::Receipts;
use super::report::Policy;
use super::schedule::Schedule;
use super::terms::{Term, Terms};
use crate::emu::domain::Row;
use crate::emu::program::{Action, Compute, Multiply, Operation, Slot};
use crate::emu::{Access, Domain, Event, FaultKind, Grid, LANES, Observer, Problem, View, lanes_of};
use crate::ptx::ast::{Mark, MarkKind, Space, Statement, Type};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Op, Pure};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The limit on the terms of a proof, and on the words that one cluster receives. Reaching both takes about 1.5 GB.
const MAX_TERMS: usize = 1 << 23;

/// A proof with a deadline looks at the clock once in this many operations.
const CLOCK_STEPS: u64 = 16;
/// The reason for a proof that has passed its deadline.
pub const OUT_OF_TIME: &str = "the proof has reached its time limit; --time-limit allows more";

/// The state of a proof, apart from the registers and the memory.
#[derive(Default)]
pub struct State {
    pub terms: Terms,
    pub ledger: Ledger,
    /// How many [`Word::owner`] numbers have been given out.
    owners: u64,
    /// The owner number of the current cluster's thread 0.
    pub first_owner: u64,
    pub(super) warp: usize,
    /// The number of operations that warps have executed.
    steps: u64,
    /// The unread carries of each warp of the cluster.
    carries: Vec<Carries>,
    /// The products of each warp of the cluster.
    products: Vec<Products>,
    /// The range of the results of the current `mma`.
    sums: Option<Interval>,
    pub(super) receipts: Receipts,
    /// In a proof of values, the outputs of each site for the inputs that it has had. Its obligation holds for them.
    executed: FxHashMap<(u32, [Term; MAX_INPUTS]), Outputs>,
    /// Each of the remaining fields switches on something that only a proof of values needs.
    pub journal: Option<Journal>,
    pub factors: Option<Factors>,
    pub path: Option<Path>,
    /// Whether to try to prove every 64-bit result canonical, as if it had a `@range` mark.
    pub looks_for_canonical: bool,
}

#[inline]
pub(super) fn get(rows: &[Row<Word>], slot: Slot, lane: usize) -> Word {
    rows[slot as usize].0[lane]
}

/// Partitions `lanes` into classes whose words in these slots are [alike](Word::is_like). Each class is a mask.
pub(super) fn classes(rows: &[Row<Word>], slots: &[Slot], mut lanes: u32) -> Vec<u32> {
    let next = || {
        let first = lanes_of(lanes).next()?;
        let like_first = |slot| lanes_where(rows, slot, |word| word.is_like(get(rows, slot, first)));
        let class = slots.iter().fold(lanes, |class, &slot| class & like_first(slot));
        lanes &= !class;
        Some(class)
    };
    std::iter::from_fn(next).collect()
}

/// The mask of lanes whose word in `slot` passes the test `holds`.
#[inline]
pub(super) fn lanes_where(rows: &[Row<Word>], slot: Slot, holds: impl Fn(Word) -> bool) -> u32 {
    rows[slot as usize].0.iter().enumerate().fold(0, |set, (lane, &word)| set | u32::from(holds(word)) << lane)
}

/// The mask of those `lanes` in which all these slots are constants.
pub(super) fn concrete(rows: &[Row<Word>], slots: &[Slot], lanes: u32) -> u32 {
    slots.iter().fold(lanes, |set, &slot| set & lanes_where(rows, slot, Word::is_constant))
}

impl State {
    pub fn start_cluster(&mut self, grid: &Grid, index: u64) {
        let threads = grid.placement.warps() * LANES;
        self.first_owner = self.new_owners(threads as u64);
        self.receipts.start_cluster(threads);
        self.carries = vec![Carries::default(); grid.placement.warps()];
        self.products = vec![Products::default(); self.carries.len()];
        self.ledger.cluster = Some((grid.placement, index));
        self.ledger.blame(0);
        self.factors.iter_mut().for_each(|factors| factors.start_cluster(grid.placement.warps()));
    }

    /// Reserves `count` owner numbers, and returns the first.
    fn new_owners(&mut self, count: u64) -> u64 {
        self.owners += count;
        Word::FIRST_OWNER + self.owners - count
    }

    /// A new unknown that is related to no other.
    fn fresh_unknown(&mut self, range: Interval) -> Term {
        let name = 1 << 63 | self.new_owners(1);
        self.terms.unknown(name, range)
    }

    pub fn term(&mut self, word: Word) -> Term {
        match word.owner {
            Word::CONSTANT => self.terms.constant(word.value.into()),
            Word::UNDEFINED => self.fresh_unknown(Interval::of(Type::U32)),
            _ => Term(word.value),
        }
    }

    fn word(&self, term: Term, owner: u64) -> Word {
        self.terms.known(term).map_or(Word::of(term, owner), |bits| Ranges::constant(bits as u32))
    }

    /// The terms that a class of lanes has in these slots. It also makes the class's first thread the one that a
    /// failure names.
    pub(super) fn gather(&mut self, rows: &[Row<Word>], slots: &[Slot], class: u32) -> Vec<Term> {
        let lane = class.trailing_zeros() as usize;
        self.ledger.blame(self.warp * LANES + lane);
        slots.iter().map(|&slot| self.term(get(rows, slot, lane))).collect()
    }

    /// Writes terms to these slots in every lane of a class, each owned by that lane's thread.
    pub(super) fn scatter(&self, rows: &mut [Row<Word>], slots: &[Slot], terms: &[Term], class: u32) {
        let first = self.first_owner + (self.warp * LANES) as u64;
        for (&slot, &term) in slots.iter().zip(terms) {
            let word = self.word(term, first);
            for lane in lanes_of(class) {
                rows[slot as usize].0[lane] =
                    if word.is_constant() { word } else { Word::of(term, first + lane as u64) };
            }
        }
    }

    /// Records what an operation does to the unread carries of `lanes`, wherever `guard` is 1.
    pub(super) fn use_flag(
        &mut self,
        operation: &Operation,
        pure: Pure,
        rows: &[Row<Word>],
        lanes: u32,
        guard: Option<Term>,
    ) {
        let carries = &mut self.carries[self.warp];
        if carries.0.is_empty() {
            return;
        }
        let signature = pure.signature();
        // A call makes the flag undefined. A carry from before the call is then out of reach.
        let unset = |flag: Slot| lanes & lanes_where(rows, flag, |word| word.owner == Word::UNDEFINED);
        if let Some(&flag) = operation.inputs.last().filter(|_| ends_with_flag(signature.inputs)) {
            carries.read(&mut self.terms, lanes & !unset(flag), guard);
        }
        if let Some(&flag) = operation.outputs.last().filter(|_| ends_with_flag(signature.outputs)) {
            carries.lose(&mut self.terms, &mut self.ledger, self.warp, unset(flag), None);
            carries.lose(&mut self.terms, &mut self.ledger, self.warp, lanes, guard);
        }
    }

    /// Executes an instruction for a class of lanes whose inputs are `words`, and remembers a carry that they must
    /// read.
    pub(super) fn execute(&mut self, pure: Pure, words: &[Term], lanes: u32, guard: Option<Term>) -> Outputs {
        let key = (self.ledger.site(), std::array::from_fn(|at| words.get(at).copied().unwrap_or_default()));
        let is_remembered = self.ledger.policy == Policy::Values && guard.is_none();
        if is_remembered && let Some(&outputs) = self.executed.get(&key) {
            return outputs;
        }
        let lowered = self.ledger.execute(&mut self.terms, pure, words, guard);
        self.executed.extend((is_remembered && !self.ledger.has_ended).then_some((key, lowered.words)));
        if let Some(exact) = lowered.exact.filter(|_| self.ledger.need() == Need::CarryRead)
            && words.iter().any(|&word| self.terms.known(word).is_none())
        {
            self.carries[self.warp].0.push(Excess { lanes, at: self.ledger.at, exact, guard });
        }
        self.products[self.warp].note(&mut self.terms, &self.ledger, (pure, words, lowered.exact), lanes, guard);
        lowered.words
    }

    /// Executes an arithmetic or logic operation in the `active` lanes.
    fn compute(&mut self, operation: &Operation, pure: Pure, rows: &mut [Row<Word>], active: u32) {
        let Operation { inputs, outputs, guard, .. } = operation;
        let undecided = guard.map_or(0, |guard| active & !concrete(rows, &[guard.slot], active));
        if undecided == 0 && pure.op() == Op::Mov && matches!(pure.ty().bits, 1 | 32) {
            return lanes_of(active).for_each(|lane| rows[outputs[0] as usize].0[lane] = get(rows, inputs[0], lane));
        }
        self.use_flag(operation, pure, rows, active & !undecided, None);
        // Lanes with constant operands are computed directly. One that breaks `@no-wrap` is left for the ledger to
        // report.
        let (need, mut left) = (self.ledger.need(), active);
        for lane in lanes_of(concrete(rows, inputs, active & !undecided)) {
            let mut bits = [0; MAX_INPUTS];
            bits.iter_mut().zip(inputs).for_each(|(bits, &slot)| *bits = get(rows, slot, lane).value);
            let fits = || pure.exact(bits.into_iter()).is_some_and(|(value, ty)| ty.range().contains(&value));
            if need != Need::NoWrap || fits() {
                for (&slot, result) in outputs.iter().zip(pure.apply(&bits)) {
                    rows[slot as usize].0[lane] = Ranges::constant(result);
                }
                left &= !(1 << lane);
            }
        }
        let (factor, unknown) = self.unknown_factor(pure, (inputs, rows), left & !undecided).unwrap_or_default();
        let others = [&inputs[..factor.start], &inputs[factor.end..]].concat();
        for class in classes(rows, &others, left & !undecided) {
            let mut words = self.gather(rows, &others, class);
            words.splice(factor.start..factor.start, unknown[..factor.len()].iter().copied());
            let results = self.execute(pure, &words, class, None);
            self.scatter(rows, outputs, &results, class);
        }
        if undecided != 0 {
            self.compute_guarded(operation, pure, rows, undecided);
        }
    }

    /// Ends the proof as undecided if one of these slots of an atomic depends on the data.
    fn refuse_data(&mut self, rows: &[Row<Word>], slots: &[Slot], lanes: u32) {
        let data = lanes & !concrete(rows, slots, lanes);
        if data != 0 {
            self.gather(rows, &[], data);
            self.ledger.undecided(
                "an atomic operates on the data, so its result depends on the order of the threads; if it is a work \
                 counter in argument N, add --assume N=counter",
            );
        }
    }

    /// Checks the signs of the words in these slots, which `lanes` are about to store.
    fn check_store(&mut self, rows: &[Row<Word>], slots: &[Slot], lanes: u32) {
        for class in classes(rows, slots, lanes) {
            for word in self.gather(rows, slots, class) {
                self.ledger.check_stored(&mut self.terms, word);
            }
        }
    }

    /// Checks the need of `redux.add`. The sum over a warp fits its type if 32 times each lane's value does.
    fn sum_of_lanes(&mut self, rows: &[Row<Word>], slot: Slot, ty: Type, lanes: u32) {
        for class in classes(rows, &[slot], lanes) {
            let words = self.gather(rows, &[slot], class);
            let part = self.terms.read(&words, ty);
            let (most, is_data) = (self.terms.scale(part, LANES as i128), self.terms.known(part).is_none());
            self.ledger.require_fit(&mut self.terms, (most, ty), None, is_data);
        }
    }

    /// Checks the need of `mma`, whatever the elements of A and B are, and notes the range of its results.
    fn multiply(&mut self, rows: &[Row<Word>], operation: &Operation, multiply: Multiply, lanes: u32) {
        let (inputs, [low, high]) = (&operation.inputs[..operation.inputs.len() - 1], multiply.extremes());
        let is_data = concrete(rows, inputs, lanes) != lanes;
        self.sums = None;
        for slot in inputs.chunks(1).skip(inputs.len() - operation.outputs.len()) {
            for class in classes(rows, slot, lanes) {
                let (words, products) = (self.gather(rows, slot, class), self.fresh_unknown(Interval::new(low, high)));
                let c = self.terms.read(&words, Type::S32);
                let sum = self.terms.add(c, products);
                self.ledger.require_fit(&mut self.terms, (sum, Type::S32), None, is_data);
                let range = self.terms[sum].range;
                let range = if range.is_within(Interval::of(Type::S32)) { range } else { Interval::of(Type::S32) };
                self.sums = Some(self.sums.map_or(range, |others| others.hull(range)));
            }
        }
    }

    /// Checks a `@range` mark or records a `@stage` mark. `slots` are the words of the mark's operands.
    fn mark(&mut self, mark: &Mark, slots: &[Slot], rows: &mut [Row<Word>], mut lanes: u32) {
        if let MarkKind::Range { low, high } = mark.kind {
            let ty = Type::for_range(low, self.ledger.widths(mark)[0]);
            if ty.bits > 64 {
                return self.ledger.undecided("a @range can cover at most 64 bits");
            }
            let wanted = Interval::new(low.clamp(-HUGE, HUGE), high.clamp(-HUGE, HUGE));
            let holds = |&lane: &usize| {
                let bits =
                    slots.iter().rev().fold(0, |bits, &slot| bits << 32 | u64::from(get(rows, slot, lane).value));
                (low..=high).contains(&ty.value(bits))
            };
            lanes_of(concrete(rows, slots, lanes)).filter(holds).for_each(|lane| lanes &= !(1 << lane));
            for class in classes(rows, slots, lanes) {
                let words = self.gather(rows, slots, class);
                let value = self.terms.read(&words, ty);
                self.ledger.require_range(&mut self.terms, mark, value, wanted);
                // Write the narrowed value back. The register's old words do not carry what was just proved about it.
                if ty.bits == 64 && self.terms.is_narrowed(value) {
                    self.write_back(rows, slots, value, class);
                } else if ty.bits == 32 {
                    self.scatter(rows, slots, &[value], class);
                }
            }
        } else {
            let after_index = &slots[self.ledger.marked_words(&mark.operands[0])..];
            for class in classes(rows, after_index, lanes) {
                let words = self.gather(rows, after_index, class);
                let parts = self.ledger.record_stage(&mut self.terms, mark, &words);
                self.note_mark(mark, (slots, rows), &parts, class);
            }
        }
    }
}

/// A handle to the proof's state. It is the emulator's domain.
#[derive(Clone, Copy)]
pub struct Ranges<'a>(pub &'a RefCell<State>);

/// The observer of a proof. It tracks the current operation, and makes the checks that are not about its result.
impl<'a> Observer<Ranges<'a>> for Schedule<'_> {
    fn before(&mut self, view: &View<Ranges<'a>>) -> Result<(), Box<Problem>> {
        let (state, operation) = (&mut *view.cluster.domain.0.borrow_mut(), view.operation());
        (state.warp, state.ledger.at, state.steps) = (view.warp, view.at, state.steps + 1);
        if state.ledger.has_ended {
            return FaultKind::Mark.at(0, String::new());
        } else if state.terms.len().max(state.receipts.len()) > MAX_TERMS {
            let message = format!("the proof has reached its limit of {MAX_TERMS} values; use a smaller launch");
            return FaultKind::Exhausted.at(view.lanes.trailing_zeros() as usize, message);
        } else if state.steps.is_multiple_of(CLOCK_STEPS) && state.ledger.solver.is_late() {
            return FaultKind::Exhausted.at(view.lanes.trailing_zeros() as usize, OUT_OF_TIME.to_owned());
        }
        if let Some(journal) = &mut state.journal {
            view.accesses(|Access { lane, at, bytes, touch, .. }| {
                if at.space == Space::Global && touch.writes() {
                    journal.writes.push(Written { thread: view.thread(lane), at: view.at, address: at.address, bytes });
                }
            });
        }
        if view.active != 0 {
            state.ledger.reach();
        }
        match effect(operation.action) {
            _ if operation.action == Action::Exit => {
                state.carries[view.warp].lose(&mut state.terms, &mut state.ledger, view.warp, view.active, None);
                state.products[view.warp].exit(&mut state.terms, &mut state.ledger, view.warp, view.active);
            }
            _ if matches!(operation.action, Action::Store { .. }) && state.ledger.policy == Policy::Unmarked => {
                state.check_store(view.rows, &operation.inputs[2..], view.active);
            }
            Effect::Atomic => state.refuse_data(view.rows, &operation.inputs[2..], view.active),
            Effect::Reduce(pure) if pure.op() == Op::Add => {
                state.sum_of_lanes(view.rows, operation.inputs[0], pure.ty(), view.active);
            }
            Effect::Multiply(multiply) if view.active == u32::MAX => {
                state.multiply(view.rows, operation, multiply, view.active)
            }
            Effect::Multiply(_) if view.active != 0 => {
                state.ledger.undecided("the lanes of a warp reach an `mma` apart")
            }
            Effect::None | Effect::Compute(_) | Effect::Reduce(_) | Effect::Multiply(_) | Effect::Receive => {}
            Effect::Arbitrary | Effect::Mark => {}
        }
        self.check(view, &mut state.ledger);
        Ok(())
    }

    fn after(&mut self, view: &View<Ranges<'a>>, events: &[Event]) {
        self.synchronise(view, events);
    }
}

impl Domain for Ranges<'_> {
    type Word = Word;
    const SELECTS: bool = true;

    #[inline]
    fn constant(value: u32) -> Word {
        Word { value, owner: Word::CONSTANT }
    }

    fn undefined() -> Word {
        Word { value: 0, owner: Word::UNDEFINED }
    }

    #[inline]
    fn known(word: Word) -> Option<u32> {
        word.is_constant().then_some(word.value)
    }

    /// The emulator calls this for its internal arithmetic, such as extracting a byte from a word of memory. The inputs
    /// may belong to other threads, so each is replaced by a new unknown with the same range.
    fn apply(&mut self, pure: Pure, inputs: &[Word]) -> [Word; MAX_OUTPUTS] {
        let state = &mut *self.0.borrow_mut();
        if let Some(bits) = inputs.iter().copied().map(Self::known).collect::<Option<Vec<_>>>() {
            return pure.apply(&bits).map(Self::constant);
        }
        let fresh_unknown = |&word: &Word| {
            let term = state.term(word);
            state.fresh_unknown(state.terms.range_of_copy(term))
        };
        let words = Vec::from_iter(inputs.iter().map(fresh_unknown));
        let (results, owner) = (state.terms.lower(pure, &words).words, state.new_owners(1));
        results.map(|term| state.word(term, owner))
    }

    fn run(&mut self, computes: &[Compute], rows: &mut [Row<Word>], active: u32) {
        let state = &mut *self.0.borrow_mut();
        let program = state.ledger.program().clone();
        assert_eq!(computes.len(), 1, "the observer sees every operation");
        let operation = &program.operations[state.ledger.at];
        state.compute(operation, computes[0].pure, rows, active);
        if state.path.is_some() {
            state.choose_path(operation, rows, active);
        } else if state.looks_for_canonical {
            state.look_for_canonical(&program, rows, active);
        }
    }

    fn settle(&mut self, operation: &Operation, rows: &mut [Row<Word>], lanes: u32) {
        let state = &mut *self.0.borrow_mut();
        match effect(operation.action) {
            Effect::Mark => {
                let program = state.ledger.program().clone();
                let Statement::Mark(mark) = &program.kernel.body[operation.statement] else { unreachable!() };
                state.mark(mark, &operation.inputs, rows, lanes);
            }
            Effect::Atomic => state.refuse_data(rows, &operation.outputs, lanes),
            kind @ (Effect::Receive | Effect::Reduce(_) | Effect::Multiply(_) | Effect::Arbitrary) => {
                for &slot in &operation.outputs {
                    for lane in lanes_of(lanes) {
                        let word = match (kind, get(rows, slot, lane), state.sums) {
                            (Effect::Arbitrary, ..) => Self::undefined(),
                            (Effect::Multiply(_), word, Some(range)) if !word.is_constant() => {
                                Word::of(state.fresh_unknown(range), state.new_owners(1))
                            }
                            (_, word, _) => word,
                        };
                        if !word.is_constant() {
                            let term = state.receive(word, state.warp * LANES + lane);
                            state.scatter(rows, &[slot], &[term], 1 << lane);
                        }
                    }
                }
            }
            Effect::None | Effect::Compute(_) => {}
        }
    }
}
