//! The domain of ranges. A thread's registers hold terms in unknowns of its own, so lanes that do the same share the work.
//!
//! What a thread loads or gets by a shuffle is a new unknown with the range of what was sent. The two halves of a 64-bit
//! value stay the halves of one.

use super::effect::{Effect, effect};
use super::interval::Interval;
use super::ledger::Ledger;
use super::memory::Word;
use super::needs::Need;
use super::terms::{Term, Terms};
use crate::emu::domain::Row;
use crate::emu::program::{Compute, Operation, Slot};
use crate::emu::{Domain, FaultKind, Grid, LANES, Observer, Problem, Thread, View, coordinates, lanes_of};
use crate::ptx::ast::{Mark, MarkKind, Statement, Type};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Op, Pure};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The most terms of a proof, and words that a block receives. Together they are about 1.5 GB.
const MAX_TERMS: usize = 1 << 23;

#[derive(Default)]
pub struct State {
    pub terms: Terms,
    pub ledger: Ledger,
    /// The owners that have been handed out, and that of the block's first thread.
    owners: u64,
    first_owner: u64,
    block: [u32; 3],
    warp: usize,
    /// Each thread's number of unknowns, and its unknown for each owner's term. A term that was sent as one word stands only
    /// for its low bits, so it has another than the same term sent as a whole.
    counts: Vec<u32>,
    received: FxHashMap<(usize, u64, Term, bool), Term>,
}

fn get(rows: &[Row<Word>], slot: Slot, lane: usize) -> Word {
    rows[slot as usize].0[lane]
}

/// The sets of lanes whose words in these slots are alike.
fn classes(rows: &[Row<Word>], slots: &[Slot], mut lanes: u32) -> Vec<u32> {
    let next = || {
        let first = lanes_of(lanes).next()?;
        let like_first = |slot| those(rows, slot, |word| word.is_like(get(rows, slot, first)));
        let class = slots.iter().fold(lanes, |class, &slot| class & like_first(slot));
        lanes &= !class;
        Some(class)
    };
    std::iter::from_fn(next).collect()
}

fn those(rows: &[Row<Word>], slot: Slot, holds: impl Fn(Word) -> bool) -> u32 {
    rows[slot as usize].0.iter().enumerate().fold(0, |set, (lane, &word)| set | u32::from(holds(word)) << lane)
}

/// The lanes in which all these slots are constants.
fn concrete(rows: &[Row<Word>], slots: &[Slot], lanes: u32) -> u32 {
    slots.iter().fold(lanes, |set, &slot| set & those(rows, slot, Word::is_constant))
}

impl State {
    pub fn start_block(&mut self, grid: &Grid, index: u64) {
        let threads = grid.geometry.threads();
        (self.first_owner, self.block) = (self.new_owners(threads), coordinates(index, grid.geometry.grid));
        self.counts = vec![0; threads as usize];
        self.received.clear();
    }

    fn new_owners(&mut self, count: u64) -> u64 {
        self.owners += count;
        Word::FIRST_OWNER + self.owners - count
    }

    /// The range that a word is known to be congruent to.
    fn range(&self, term: Term) -> Interval {
        Some(self.terms[term].range).filter(|range| range.width() >> 32 == 0).unwrap_or(Interval::of(Type::U32))
    }

    /// An unknown that is tied to no other.
    fn stranger(&mut self, range: Interval) -> Term {
        let name = 1 << 63 | self.new_owners(1);
        self.terms.unknown(name, range)
    }

    fn term(&mut self, word: Word) -> Term {
        match word.owner {
            Word::CONSTANT => self.terms.constant(word.value.into()),
            Word::UNDEFINED => self.stranger(Interval::of(Type::U32)),
            _ => Term(word.value),
        }
    }

    fn word(&self, term: Term, owner: u64) -> Word {
        self.terms.known(term).map_or(Word::of(term, owner), |bits| Ranges::constant(bits as u32))
    }

    /// The terms of a class of lanes, whose first thread the ledger then speaks of.
    fn gather(&mut self, rows: &[Row<Word>], slots: &[Slot], class: u32) -> Vec<Term> {
        let lane = class.trailing_zeros() as usize;
        self.ledger.thread = Thread { block: self.block, index: self.warp * LANES + lane };
        slots.iter().map(|&slot| self.term(get(rows, slot, lane))).collect()
    }

    fn scatter(&self, rows: &mut [Row<Word>], slots: &[Slot], terms: &[Term], class: u32) {
        let first = self.first_owner + (self.warp * LANES) as u64;
        for (&slot, &term) in slots.iter().zip(terms) {
            let word = self.word(term, first);
            for lane in lanes_of(class) {
                rows[slot as usize].0[lane] =
                    if word.is_constant() { word } else { Word::of(term, first + lane as u64) };
            }
        }
    }

    fn compute(&mut self, operation: &Operation, pure: Pure, rows: &mut [Row<Word>], active: u32) {
        let Operation { inputs, outputs, guard, .. } = operation;
        let undecided = guard.map_or(0, |guard| active & !concrete(rows, &[guard.slot], active));
        if undecided == 0 && pure.op() == Op::Mov && pure.ty().bits == 32 {
            return lanes_of(active).for_each(|lane| rows[outputs[0] as usize].0[lane] = get(rows, inputs[0], lane));
        }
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
        for class in classes(rows, inputs, left & !undecided) {
            let words = self.gather(rows, inputs, class);
            let results = self.ledger.execute(&mut self.terms, pure, &words, None);
            self.scatter(rows, outputs, &results, class);
        }
        // Under a guard that depends on the data, each output is a choice between the result and its old value.
        let Some(guard) = guard.filter(|_| undecided != 0) else { return };
        let slots = Vec::from_iter(operation.reads());
        for class in classes(rows, &slots, undecided) {
            let words = self.gather(rows, &slots, class);
            let (terms, (words, olds)) = (&mut self.terms, words.split_at(inputs.len()));
            let bit = terms.field(olds[outputs.len()], 0, 1);
            let holds = if guard.negated { terms.not(bit, 1) } else { bit };
            let results = self.ledger.execute(terms, pure, words, Some(holds));
            let choose = |(&new, &old)| {
                let [new, old] = terms.read_alike([&[new], &[old]], 32);
                terms.select(holds, new, old)
            };
            let chosen = Vec::from_iter(results.iter().zip(olds).map(choose));
            self.scatter(rows, outputs, &chosen, class);
        }
    }

    fn refuse_data(&mut self, rows: &[Row<Word>], slots: &[Slot], lanes: u32) {
        let data = lanes & !concrete(rows, slots, lanes);
        if data != 0 {
            self.gather(rows, &[], data);
            self.ledger.undecided("an atomic works on the data, so what it gives depends on the order of the threads");
        }
    }

    /// The sum fits if 32 times each lane's part does.
    fn sum_of_lanes(&mut self, rows: &[Row<Word>], slot: Slot, ty: Type, lanes: u32) {
        for class in classes(rows, &[slot], lanes) {
            let words = self.gather(rows, &[slot], class);
            let part = self.terms.read(&words, ty);
            let (most, is_data) = (self.terms.scale(part, LANES as i128), self.terms.known(part).is_none());
            self.ledger.require_fit(&mut self.terms, (most, ty), None, is_data);
        }
    }

    fn receive(&mut self, word: Word, thread: usize) -> Term {
        let sent = self.term(word);
        let half = self.terms.half_of(sent);
        let (source, range) = half.map_or((sent, self.range(sent)), |(whole, _)| (whole, self.terms[whole].range));
        let own = *self.received.entry((thread, word.owner, source, half.is_some())).or_insert_with(|| {
            self.counts[thread] += 1;
            let own = self.terms.unknown(u64::from(self.ledger.site()) << 32 | u64::from(self.counts[thread]), range);
            self.ledger.note(own, Some(source));
            own
        });
        half.map_or(own, |(_, half)| self.terms.halves(own)[half])
    }

    fn mark(&mut self, mark: &Mark, slots: &[Slot], rows: &mut [Row<Word>], mut lanes: u32) {
        if let MarkKind::Range { low, high } = mark.kind {
            let ty = Type::for_range(low, self.ledger.widths(mark)[0]);
            if ty.bits > 64 {
                return self.ledger.undecided("a @range is on at most 64 bits");
            }
            let holds = |&lane: &usize| {
                let bits =
                    slots.iter().rev().fold(0, |bits, &slot| bits << 32 | u64::from(get(rows, slot, lane).value));
                (low..=high).contains(&ty.value(bits))
            };
            lanes_of(concrete(rows, slots, lanes)).filter(holds).for_each(|lane| lanes &= !(1 << lane));
            for class in classes(rows, slots, lanes) {
                let words = self.gather(rows, slots, class);
                let value = self.terms.read(&words, ty);
                self.ledger.require_range(&mut self.terms, mark, value, Interval::new(low, high));
                // What is known of a whole value would be lost if the register kept words that are older than it.
                if ty.bits == 64 && self.terms.is_narrowed(value) {
                    self.terms.settle(value);
                    let halves = self.terms.halves(value);
                    self.scatter(rows, slots, &halves, class);
                } else if ty.bits == 32 {
                    self.scatter(rows, slots, &[value], class);
                }
            }
        } else if mark.kind != MarkKind::Item {
            let slots = &slots[usize::from(self.ledger.widths(mark)[0]).div_ceil(32)..];
            for class in classes(rows, slots, lanes) {
                let words = self.gather(rows, slots, class);
                self.ledger.record_stage(&mut self.terms, mark, &words);
            }
        }
    }
}

/// The domain, and the observer that tells it where the machine is.
#[derive(Clone, Copy)]
pub struct Ranges<'a>(pub &'a RefCell<State>);

impl Observer<Self> for Ranges<'_> {
    fn before(&mut self, view: &View<Self>) -> Result<(), Box<Problem>> {
        let (state, operation) = (&mut *self.0.borrow_mut(), view.operation());
        (state.warp, state.ledger.at) = (view.warp, view.at);
        if state.ledger.has_ended {
            return FaultKind::Mark.at(0, String::new());
        } else if state.terms.len().max(state.received.len()) > MAX_TERMS {
            let message = format!("the proof has reached its limit of {MAX_TERMS} values; use a smaller launch");
            return FaultKind::Exhausted.at(view.lanes.trailing_zeros() as usize, message);
        }
        match effect(operation.action) {
            _ if state.ledger.need() == Need::Unknowable && view.active != 0 => {
                state.gather(view.rows, &[], view.active);
                state.ledger.undecided("@no-wrap has no meaning on this instruction; put a @range on its operand");
            }
            Effect::Atomic => state.refuse_data(view.rows, &operation.inputs[2..], view.active),
            Effect::Reduce(pure) if pure.op() == Op::Add => {
                state.sum_of_lanes(view.rows, operation.inputs[0], pure.ty(), view.active);
            }
            Effect::None | Effect::Compute(_) | Effect::Reduce(_) | Effect::Receive => {}
            Effect::Arbitrary | Effect::Mark => {}
        }
        Ok(())
    }
}

impl Domain for Ranges<'_> {
    type Word = Word;
    const SELECTS: bool = true;

    fn constant(value: u32) -> Word {
        Word { value, owner: Word::CONSTANT }
    }

    fn undefined() -> Word {
        Word { value: 0, owner: Word::UNDEFINED }
    }

    fn known(word: Word) -> Option<u32> {
        word.is_constant().then_some(word.value)
    }

    /// The machine's own use, on words of memory and of other lanes. So they are tied to nothing.
    fn apply(&mut self, pure: Pure, inputs: &[Word]) -> [Word; MAX_OUTPUTS] {
        let state = &mut *self.0.borrow_mut();
        if let Some(bits) = inputs.iter().copied().map(Self::known).collect::<Option<Vec<_>>>() {
            return pure.apply(&bits).map(Self::constant);
        }
        let stranger = |&word: &Word| {
            let term = state.term(word);
            state.stranger(state.range(term))
        };
        let words = Vec::from_iter(inputs.iter().map(stranger));
        let (results, owner) = (state.terms.lower(pure, &words).words, state.new_owners(1));
        results.map(|term| state.word(term, owner))
    }

    fn run(&mut self, computes: &[Compute], rows: &mut [Row<Word>], active: u32) {
        let state = &mut *self.0.borrow_mut();
        let program = state.ledger.program().clone();
        debug_assert_eq!(computes.len(), 1, "the observer sees every operation");
        state.compute(&program.operations[state.ledger.at], computes[0].pure, rows, active);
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
            kind @ (Effect::Receive | Effect::Reduce(_) | Effect::Arbitrary) => {
                for &slot in &operation.outputs {
                    for lane in lanes_of(lanes) {
                        let word = if kind == Effect::Arbitrary { Self::undefined() } else { get(rows, slot, lane) };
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
