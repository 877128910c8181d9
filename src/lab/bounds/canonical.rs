//! Keeps what is known about a 64-bit value with the two words that hold it.
//!
//! The ranges of two words cannot say that they make a number below p. So they are replaced by the halves of one 64-bit
//! term, which has that range. A `@range` mark asks for this. In code without marks, a proof of values tries it after every
//! 64-bit result.

use super::assumptions::Elements;
use super::domain::{State, classes, concrete, lanes_where};
use super::guarded::writes_whole;
use super::memory::Word;
use super::terms::Term;
use crate::emu::domain::Row;
use crate::emu::program::{Program, Slot};
use crate::ptx::ast::Type;

impl State {
    /// Writes a 64-bit value whose range has just been narrowed to the two slots that held its words.
    pub(super) fn write_back(&mut self, rows: &mut [Row<Word>], slots: &[Slot], value: Term, class: u32) {
        self.terms.settle(value);
        let halves = self.terms.halves(value);
        self.scatter(rows, slots, &halves, class);
    }

    /// If the current operation completes a 64-bit register, narrows that to the canonical values where it can.
    pub(super) fn look_for_canonical(&mut self, program: &Program, rows: &mut [Row<Word>], lanes: u32) {
        let (at, operations) = (self.ledger.at, &program.operations);
        // `mov.b64 r, {low, high}` is two operations.
        let earlier = operations[..at].last().filter(|earlier| earlier.statement == operations[at].statement);
        let slots = match (&operations[at].outputs[..], earlier.map(|earlier| &earlier.outputs[..])) {
            _ if !writes_whole(program, at) => return,
            (&[low, high, ..], _) | (&[high], Some(&[low])) if low != high => [low, high],
            _ => return,
        };
        let is_defined = |slot| lanes_where(rows, slot, |word| word.owner != Word::UNDEFINED);
        let data = lanes & !concrete(rows, &slots, lanes) & is_defined(slots[0]) & is_defined(slots[1]);
        for class in classes(rows, &slots, data) {
            let words = self.gather(rows, &slots, class);
            let (value, canonical) = (self.terms.whole([words[0], words[1]], Type::U64), Elements::CANONICAL.range);
            let is_known = self.terms[value].range.is_within(canonical);
            if !is_known && self.ledger.solver.proves_quickly(&mut self.terms, value, canonical) {
                self.write_back(rows, &slots, value, class);
            }
        }
    }
}
