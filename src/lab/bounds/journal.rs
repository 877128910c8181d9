//! What a run writes down for a [proof of values](crate::lab::prove): where each unknown of each thread came from, and
//! which terms the threads marked.
//!
//! The range prover forgets how a received word relates to the word that was sent. With the journal, the terms of all
//! threads can be joined into one computation again.

use super::domain::{State, get};
use super::memory::Word;
use super::terms::Term;
use crate::emu::domain::Row;
use crate::emu::program::Slot;
use crate::emu::{LANES, lanes_of};
use crate::field::Value;
use crate::ptx::ast::{Mark, MarkKind};

/// What an unknown of a thread is equal to.
#[derive(Clone, Copy)]
pub enum Source {
    /// A term in the unknowns of this [owner](Word::owner).
    Sent(u64, Term),
    /// A constant that the proof treats as [an unknown factor](super::factors), reduced modulo p.
    Factor(u64),
}

/// One unknown that a thread has received. Threads are numbered within their cluster.
#[derive(Clone, Copy)]
pub struct Import {
    pub thread: usize,
    pub unknown: Term,
    pub source: Source,
}

/// One thread's passing of a `@stage` or `@item` mark.
#[derive(Clone, Copy)]
pub struct Marked {
    pub thread: usize,
    /// The index of the mark's operation.
    pub at: usize,
    /// The element's index, or the item's.
    pub index: u64,
    /// The number in the name of a numbered stage.
    pub number: u64,
    /// For a stage in a known form, the integer that its registers stand for.
    pub value: Option<Term>,
}

/// One thread's write to global memory.
#[derive(Clone, Copy)]
pub struct Written {
    pub thread: usize,
    /// The index of the operation.
    pub at: usize,
    pub address: u64,
    pub bytes: u64,
}

/// The events of one cluster. Each list is in the order in which they happened.
#[derive(Default)]
pub struct Journal {
    pub imports: Vec<Import>,
    pub marks: Vec<Marked>,
    pub writes: Vec<Written>,
}

impl State {
    /// Writes down that a class of lanes has passed a `@stage` or `@item` mark. `slots` are the words of all its
    /// operands, and `parts` are the values of a stage's registers.
    pub(super) fn note_mark(
        &mut self,
        mark: &Mark,
        (slots, rows): (&[Slot], &[Row<Word>]),
        parts: &[Term],
        class: u32,
    ) {
        if self.journal.is_none() {
            return;
        }
        let words = |operand: Option<&_>| operand.map_or(0, |operand| self.ledger.marked_words(operand));
        let (index, mut number) = (&slots[..words(mark.operands.first())], &slots[..0]);
        let mut value = None;
        if let MarkKind::Stage { form, numbered, .. } = &mark.kind {
            number = &slots[slots.len() - words(mark.operands.last().filter(|_| *numbered))..];
            value = Value::step_of(form, parts.len()).map(|step| {
                let weighted = (0..).zip(parts).map(|(index, &part)| (part, 1 << (index * step)));
                self.terms.sum_of(weighted)
            });
        }
        for lane in lanes_of(class) {
            let bits = |slots: &[Slot]| {
                let mut words = slots.iter().rev().map(|&slot| get(rows, slot, lane));
                words.try_fold(0, |high, word| word.is_constant().then_some(high << 32 | u64::from(word.value)))
            };
            let (Some((index, number)), Some(journal)) = (bits(index).zip(bits(number)), &mut self.journal) else {
                return self.ledger.undecided("the index or the number in this mark depends on the data");
            };
            journal.marks.push(Marked { thread: self.warp * LANES + lane, at: self.ledger.at, index, number, value });
        }
    }
}
