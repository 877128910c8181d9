//! Bitwise instructions, expressed as arithmetic on terms. Operands and results are unsigned.
//!
//! For example, `x & 0xFF00` is `256 * ((x / 256) mod 256)`, and `a | b` is `a + b - (a & b)`. Unlike a bare range,
//! such a term lets the solver see that the fields of a word add up to the word.

use super::interval::Interval;
use super::terms::{Kind, Term, Terms};
use crate::ptx::ast::{Class, Type};

/// The smallest number of the form 2^k - 1 that is at least `value`.
pub fn covering(value: i128) -> i128 {
    (1 << (128 - value.leading_zeros())) - 1
}

impl Terms {
    pub fn not(&mut self, a: Term, bits: u8) -> Term {
        self.complement((1 << bits) - 1, a)
    }

    /// `a & b`. Here the operands need only be congruent to the registers' values modulo 2^`bits`.
    pub fn and(&mut self, a: Term, b: Term, bits: u8) -> Term {
        let [unsigned, signed] = [Class::Unsigned, Class::Signed].map(|class| Type { class, bits });
        let [x, y] = [a, b].map(|operand| self.wrap(operand, unsigned));
        if let Some((x, y)) = self.known(x).zip(self.known(y)) {
            return self.constant(x & y);
        }
        for (raw, this, other) in [(a, x, y), (b, y, x)] {
            let spread = self.wrap(raw, signed);
            if self[this].range.high >> self.zeros(other).min(64) == 0 {
                return self.constant(0);
            } else if self[spread].range.is_within(Interval::new(-1, 0)) {
                // The operand is 0 or -1, like a mask made from a carry, so it selects all of `other` or nothing.
                let is_set = self.complement(0, spread);
                return self.mul(is_set, other);
            } else if let Some(mask) = self.known(other)
                && let (start, run) = (mask.trailing_zeros(), mask >> mask.trailing_zeros())
                && run == covering(run)
            {
                let field = self.field(raw, start, run.count_ones());
                return self.scale(field, 1 << start);
            }
        }
        let range = Interval::new(0, self[x].range.high.min(self[y].range.high));
        self.build(Kind::And, [x.min(y), x.max(y)], |_| range)
    }

    /// `a + b - times * (a & b)`, which is `a | b` if `times` is 1 and `a ^ b` if it is 2.
    fn merge(&mut self, [a, b]: [Term; 2], times: i128, bits: u8) -> Term {
        let (sum, common) = (self.add(a, b), self.and(a, b, bits));
        let common = self.scale(common, times);
        let merged = self.sub(sum, common);
        self.narrow(merged, Interval::new(0, covering(self[a].range.high | self[b].range.high)))
    }

    pub fn or(&mut self, a: Term, b: Term, bits: u8) -> Term {
        self.merge([a, b], 1, bits)
    }

    pub fn xor(&mut self, a: Term, b: Term, bits: u8) -> Term {
        self.merge([a, b], 2, bits)
    }

    /// `lop3`: the function of three words that has the truth table `table`. The first call passes `row` = 0. Each
    /// level of recursion splits on the last word, and records in `row` whether that word is taken as all ones or all
    /// zeros.
    pub fn lookup(&mut self, words: &[Term], table: u32, row: u32) -> Term {
        const ONES: i128 = u32::MAX as i128;
        let Some((&word, rest)) = words.split_last() else { return self.constant(ONES * i128::from(table >> row & 1)) };
        let (set, clear) = (self.lookup(rest, table, row | 4 >> rest.len()), self.lookup(rest, table, row));
        let inverse = self.not(word, 32);
        match (self.known(set), self.known(clear)) {
            _ if set == clear => set,
            (Some(ONES), _) => self.or(word, clear, 32),
            (_, Some(ONES)) => self.or(inverse, set, 32),
            _ => {
                let (set, clear) = (self.and(word, set, 32), self.and(inverse, clear, 32));
                self.or(set, clear, 32)
            }
        }
    }

    /// `prmt`, with one selector for each byte of the result. Bytes that stay adjacent are moved as one field.
    pub fn permute(&mut self, words: [Term; 2], selectors: [u32; 4]) -> Term {
        let (mut sum, mut place) = (self.constant(0), 0);
        for run in selectors.chunk_by(|&byte, &next| next == byte + 1 && next < 8 && next != 4) {
            let (word, start) = (words[run[0] as usize / 4 % 2], run[0] % 4 * 8);
            let (field, factor) = match run[0] {
                ..8 => (self.field(word, start, 8 * run.len() as u32), 1),
                _ => (self.field(word, start + 7, 1), 0xFF),
            };
            let field = self.scale(field, factor << place);
            (sum, place) = (self.add(sum, field), place + 8 * run.len());
        }
        sum
    }

    /// `bfi`: `base`, with its `length` bits from `start` on replaced by the low bits of `field`.
    pub fn insert(&mut self, field: Term, base: Term, start: u32, length: u32) -> Term {
        let (below, field) = (self.field(base, 0, start), self.field(field, 0, length));
        let above = self.quotient(base, 1 << (start + length));
        let (field, above) = (self.scale(field, 1 << start), self.scale(above, 1 << (start + length)));
        let low = self.add(below, field);
        self.add(low, above)
    }
}
