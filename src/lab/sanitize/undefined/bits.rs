//! Works out which bits of a pure instruction's result depend on undefined bits of its operands.
//!
//! The rules never call a bit defined if it is not. They are exact for logic, moves, shifts, bit fields, sums and
//! comparisons. A product is undefined from the lowest to the highest bit that could change. Any other instruction,
//! such as one that computes with floats, gives a wholly undefined result.

use crate::emu::program::Slot;
use crate::ptx::ast::Class;
use crate::ptx::isa::{Kind, MAX_INPUTS, MAX_OUTPUTS, Op, Pure, Signature};
use std::ops::Range;

/// A number of which some bits are unknown. Those bits are clear in `least`.
#[derive(Clone, Copy, Default)]
struct Bits {
    least: u128,
    unknown: u128,
}

fn ones(bits: u32) -> u128 {
    u128::MAX.unbounded_shr(128 - bits)
}

impl Bits {
    fn new(value: u128, unknown: u128) -> Self {
        Self { least: value & !unknown, unknown }
    }

    fn most(self) -> u128 {
        self.least | self.unknown
    }

    /// The field of `bits` bits that starts at `start`.
    fn field(self, start: u32, bits: u32) -> Self {
        Self { least: self.least >> start & ones(bits), unknown: self.unknown >> start & ones(bits) }
    }

    fn sign_extended(self, bits: u32) -> Self {
        let extend = |word: u128| ((word << (128 - bits)) as i128 >> (128 - bits)) as u128;
        Self { least: extend(self.least), unknown: extend(self.unknown) }
    }

    fn flipped(self, mask: u128) -> Self {
        Self::new(self.least ^ mask, self.unknown)
    }

    /// A carry only grows with the bits below it, so it is known if it is the same for the least and the greatest sum.
    fn add(self, other: Self, carry: Self) -> Self {
        let sum = |of: fn(Self) -> u128| of(self).wrapping_add(of(other)).wrapping_add(of(carry));
        let least = sum(|bits| bits.least);
        Self::new(least, self.unknown | other.unknown | least ^ sum(Self::most))
    }

    fn multiply(self, other: Self) -> Self {
        let lowest = |a: Self, b: Self| a.unknown.trailing_zeros() + b.most().trailing_zeros();
        let from = u128::MAX.unbounded_shl(lowest(self, other).min(lowest(other, self)));
        let least = self.least.wrapping_mul(other.least);
        let up_to = self.most().checked_mul(other.most()).map_or(128, |most| 128 - (least ^ most).leading_zeros());
        Self::new(least, from & ones(up_to))
    }
}

/// If the instruction only moves bits: the number of its first operands that they come from.
fn moved_operands(op: Op) -> Option<usize> {
    use Op::*;
    match op {
        Mov | Extend | Brev | Shl | Shr | Bfe | SzextClamp | SzextWrap => Some(1),
        Selp | Bfi | ShfLClamp | ShfLWrap | ShfRClamp | ShfRWrap => Some(2),
        Prmt | PrmtF4e | PrmtB4e | PrmtRc8 | PrmtEcl | PrmtEcr | PrmtRc16 => Some(2),
        _ => None,
    }
}

/// The input words of one lane: their slots, their values, and the masks of their undefined bits.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pure: Pure,
    signature: Signature,
    /// The index of each operand's first word, followed by the number of words.
    starts: [usize; 5],
    slots: &'a [Slot],
    pub values: [u32; MAX_INPUTS],
    pub masks: [u32; MAX_INPUTS],
}

impl<'a> Inputs<'a> {
    /// The inputs of `pure`, as defined zeros.
    pub fn new(pure: Pure, slots: &'a [Slot]) -> Self {
        let (signature, mut starts) = (pure.signature(), [0; 5]);
        (0..).zip(signature.inputs).for_each(|(index, kind)| starts[index + 1] = starts[index] + kind.words());
        Self { pure, signature, starts, slots, values: [0; MAX_INPUTS], masks: [0; MAX_INPUTS] }
    }

    fn kinds(&self) -> &'static [Kind] {
        self.signature.inputs
    }

    /// The indices of the words of operand number `index`.
    fn words(&self, index: usize) -> Range<usize> {
        self.starts[index]..self.starts[index + 1]
    }

    #[inline(always)]
    fn operand(&self, index: usize) -> Bits {
        let (first, bits) = (self.starts[index], if let Kind::Int(bits) = self.kinds()[index] { bits } else { 1 });
        let number = |words: &[u32; MAX_INPUTS]| {
            let high = if bits == 64 { words[first + 1] } else { 0 };
            u128::from((u64::from(high) << 32 | u64::from(words[first])) & u64::MAX >> (64 - bits))
        };
        Bits::new(number(&self.values), number(&self.masks))
    }

    /// Whether two operands are one register, whose undefined bits are then at least equal.
    fn are_same(&self, one: usize, other: usize) -> bool {
        self.slots[self.words(one)] == self.slots[self.words(other)]
    }

    fn are_defined_from(&self, first: usize) -> bool {
        (first..self.kinds().len()).all(|index| self.operand(index).unknown == 0)
    }

    /// For an instruction that only moves the bits of its first `count` operands, as the others say.
    fn moved(&self, count: usize) -> Option<[u32; MAX_OUTPUTS]> {
        let (mut words, data) = (self.values, self.words(count - 1).end);
        words[..data].copy_from_slice(&self.masks[..data]);
        self.are_defined_from(count).then(|| self.pure.apply(&words))
    }

    /// For an instruction that computes each bit from the same bit of its first `count` operands. It tries every way of
    /// filling each operand's undefined bits with all zeros or all ones.
    fn bitwise(&self, count: usize) -> Option<[u32; MAX_OUTPUTS]> {
        let result = |choice: usize| {
            let mut words = self.values;
            for index in 0..count {
                let first = (0..index).find(|&earlier| self.are_same(earlier, index)).unwrap_or(index);
                for word in self.words(index) {
                    words[word] = if choice >> first & 1 == 1 {
                        words[word] | self.masks[word]
                    } else {
                        words[word] & !self.masks[word]
                    };
                }
            }
            self.pure.apply(&words)
        };
        let first = result(0);
        let differing = |all: [u32; MAX_OUTPUTS], other: [u32; MAX_OUTPUTS]| {
            std::array::from_fn(|word| all[word] | first[word] ^ other[word])
        };
        self.are_defined_from(count).then(|| (1..1 << count).map(result).fold([0; MAX_OUTPUTS], differing))
    }

    /// The masks of the output words, given the unknown bits of the result. The bit above the result is its carry.
    fn outputs(&self, unknown: u128) -> [u32; MAX_OUTPUTS] {
        let bits = if let Kind::Int(bits) = self.signature.outputs[0] { bits.into() } else { 1 };
        let (result, carry) = (unknown & ones(bits), (unknown >> bits) as u32 & 1);
        if bits == 64 { [result as u32, (result >> 32) as u32, carry] } else { [result as u32, carry, 0] }
    }

    /// The unknown bits of an arithmetic result or of a comparison, or `None` if there is no rule.
    fn arithmetic(&self) -> Option<u128> {
        use Op::*;
        let (op, ty, count) = (self.pure.op(), self.pure.ty(), self.kinds().len());
        let [a, b, c] = [0, 1, 2].map(|index| if index < count { self.operand(index) } else { Bits::default() });
        let (bits, is_signed) = (u32::from(ty.bits), ty.class == Class::Signed);
        let (zero, one) = (Bits::default(), Bits::new(1, 0));
        let flag_or = |default| if self.kinds()[count - 1] == Kind::Flag { self.operand(count - 1) } else { default };
        let product = || if is_signed { a.sign_extended(bits).multiply(b.sign_extended(bits)) } else { a.multiply(b) };
        // Flipping the sign bit puts signed numbers into the order of unsigned ones.
        let [x, y] = [a, b].map(|operand| operand.flipped(u128::from(is_signed) << (bits - 1)));
        Some(match op {
            Add | AddCc | Addc | AddcCc => a.add(b, flag_or(zero)).unknown,
            Sub | SubCc | Subc | SubcCc if self.are_same(0, 1) => {
                Bits::new(ones(bits), 0).add(zero, flag_or(one)).unknown
            }
            Sub | SubCc | Subc | SubcCc => a.add(b.flipped(ones(bits)), flag_or(one)).unknown,
            Neg => zero.add(a.flipped(ones(bits)), one).unknown,
            MulLo | MadLo | MadLoCc | MadcLo | MadcLoCc => a.multiply(b).field(0, bits).add(c, flag_or(zero)).unknown,
            MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc => product().field(bits, bits).add(c, flag_or(zero)).unknown,
            MulWide | MadWide => product().field(0, 2 * bits).add(c, zero).unknown,
            Eq | Ne | Lt | Le | Gt | Ge if self.are_same(0, 1) => 0,
            Eq | Ne => ((a.least ^ b.least) & !(a.unknown | b.unknown) == 0).into(),
            Lt | Ge => ((x.least < y.most()) != (x.most() < y.least)).into(),
            Le | Gt => ((x.least <= y.most()) != (x.most() <= y.least)).into(),
            Min | Max if x.most() <= y.least => if op == Min { a } else { b }.unknown,
            Min | Max if y.most() <= x.least => if op == Min { b } else { a }.unknown,
            // The highest bit that is set decides these, so they are known if that bit is.
            Clz | Bfind | BfindShift if !is_signed && a.least.leading_zeros() == a.most().leading_zeros() => 0,
            Min | Max | Selp => a.unknown | b.unknown | a.least ^ b.least,
            _ => return None,
        })
    }

    /// The words whose defined bits can change which bits of the result are undefined.
    pub fn words_that_matter(&self) -> Range<usize> {
        let moved = moved_operands(self.pure.op()).filter(|&count| self.are_defined_from(count));
        self.starts[if self.pure.op() == Op::Xor { 2 } else { moved.unwrap_or(0) }]..self.slots.len()
    }

    /// Whether this is arithmetic, and the whole low word of an operand is undefined. Carries then spread from there.
    pub fn is_swamped(&self) -> bool {
        let op = self.pure.op();
        let is_logic = moved_operands(op).is_some() || matches!(op, Op::And | Op::Or | Op::Lop3);
        let is_whole =
            |index| matches!(self.kinds()[index], Kind::Int(32..)) && self.masks[self.starts[index]] == u32::MAX;
        !is_logic && self.signature.outputs[0] != Kind::Predicate && (0..self.kinds().len()).any(is_whole)
    }

    /// The index of an input word whose undefined bits are to blame for those of the result. It is not one that the
    /// instruction discards, as `selp` or a mask may.
    pub fn blamed(&self) -> usize {
        use Op::*;
        let mut suspects = (0..MAX_INPUTS).filter(|&word| self.masks[word] != 0);
        let first = suspects.clone().next().unwrap_or(0);
        let matters = |&word: &usize| {
            let mut alone = *self;
            alone.masks = std::array::from_fn(|other| if other == word { self.masks[word] } else { 0 });
            alone.undefined_outputs() != [0; MAX_OUTPUTS]
        };
        let may_discard = matches!(self.pure.op(), Selp | Bfi | Prmt | Lop3 | Shl | Shr | And | Or | Min | Max);
        if may_discard && suspects.clone().count() > 1 { suspects.find(matters).unwrap_or(first) } else { first }
    }

    /// The masks of the undefined bits of the output words.
    pub fn undefined_outputs(&self) -> [u32; MAX_OUTPUTS] {
        use Op::*;
        if self.are_defined_from(0) {
            return [0; MAX_OUTPUTS];
        }
        let exact = match self.pure.op() {
            op if let Some(count) = moved_operands(op) => self.moved(count),
            Not => self.bitwise(1),
            And | Or | Xor => self.bitwise(2),
            Lop3 => self.bitwise(3),
            _ => None,
        };
        exact.unwrap_or_else(|| self.outputs(self.arithmetic().unwrap_or(u128::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    fn word(rng: &mut Xoshiro256PlusPlus) -> u32 {
        let (any, shift) = (rng.random::<u32>(), rng.random_range(0..32));
        [0, 0, u32::MAX, 1 << shift, u32::MAX << shift, u32::MAX >> shift, any >> shift, any][rng.random_range(0..8)]
    }

    #[test]
    fn no_bit_that_is_called_defined_changes_with_the_undefined_bits() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for pure in Pure::all() {
            let count: usize = pure.signature().inputs.iter().map(|kind| kind.words()).sum();
            for _ in 0..300 {
                // A few slots, so that operands are often one register.
                let slots = Vec::from_iter((0..count as Slot).map(|slot| if rng.random_bool(0.2) { 0 } else { slot }));
                let in_slots = |words: [u32; MAX_INPUTS]| {
                    std::array::from_fn(|at| slots.get(at).map_or(0, |&slot| words[slot as usize]))
                };
                let [values, masks] = [(); 2].map(|()| in_slots(std::array::from_fn(|_| word(&mut rng))));
                let undefined = Inputs { values, masks, ..Inputs::new(pure, &slots) }.undefined_outputs();
                for _ in 0..8 {
                    let noise = in_slots(std::array::from_fn(|_| word(&mut rng)));
                    let other: [_; MAX_INPUTS] = std::array::from_fn(|at| values[at] ^ noise[at] & masks[at]);
                    let [one, other] = [values, other].map(|words| pure.apply(&words));
                    let is_sound = (0..MAX_OUTPUTS).all(|at| (one[at] ^ other[at]) & !undefined[at] == 0);
                    assert!(is_sound, "{pure} of {values:x?} in {slots:?}, with {masks:x?} undefined: {undefined:x?}");
                }
            }
        }
    }
}
