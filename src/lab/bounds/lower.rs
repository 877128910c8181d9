//! Translates each arithmetic or logic instruction into terms.
//!
//! The term of a 32-bit word need only be congruent to the word's bits modulo 2^32. For example, with `x` and `y` in
//! 0..9, `sub.s32 d, x, y` gives the term `x - y` in -9..9. Wrapping it into 0..2^32-1 would lose that small range. An
//! instruction that reads the word wraps the term into its operand type, which changes nothing if the term already
//! fits.

use super::bitwise::covering;
use super::interval::{HUGE, Interval};
use super::terms::{Term, Terms};
use crate::ptx::ast::{Class, Type};
use crate::ptx::isa::{Kind, MAX_OUTPUTS, Op, Pure};

/// The output words of one instruction.
pub type Outputs = [Term; MAX_OUTPUTS];

/// The terms of one instruction's results.
pub struct Lowered {
    pub words: Outputs,
    /// The result, before it is wrapped and cut into words.
    pub value: Term,
    /// For an instruction that can wrap: its result in unbounded integers, and the type that `@no-wrap` says it fits.
    pub exact: Option<(Term, Type)>,
}

/// Whether each operand of an instruction, and its result, is taken as signed or as unsigned.
#[derive(Clone, Copy)]
pub struct Reading {
    pub operands: [Class; 3],
    pub result: Class,
}

/// One instruction that is being translated, with the words of all its operands.
pub struct Lowering<'a> {
    pub terms: &'a mut Terms,
    pub pure: Pure,
    pub words: &'a [Term],
    /// The classes in which to read the operands, if not as the instruction says.
    classes: Option<[Class; 3]>,
}

impl Terms {
    /// Translates the instruction `pure`, whose operands have these words.
    pub fn lower(&mut self, pure: Pure, words: &[Term]) -> Lowered {
        self.lower_as(pure, words, None)
    }

    /// Translates an instruction, in another `reading` than its own if one is given. That is allowed only if signs do
    /// not change the instruction's bits.
    pub fn lower_as(&mut self, pure: Pure, words: &[Term], reading: Option<Reading>) -> Lowered {
        let mut rules = Lowering { terms: self, pure, words, classes: reading.map(|reading| reading.operands) };
        let outputs = pure.signature().outputs;
        let bits = bits_of(outputs[0]);
        // `shl` has no signed form in PTX. It counts as signed here, because limbs are signed.
        let is_signed = matches!(pure.op(), Op::Shl | Op::Dp4aS | Op::Dp2aLoS | Op::Dp2aHiS);
        let class = if is_signed { Class::Signed } else { pure.ty().as_integer().class };
        let (ty, exact) = (Type { class: reading.map_or(class, |reading| reading.result), bits }, rules.arithmetic());
        rules.classes = None;
        let sum = (outputs.len() > 1).then(|| rules.with_carry());
        let value = if reading.is_some() { exact } else { sum.or_else(|| Some(rules.low_bits(exact?, ty))) };
        let value = value.or_else(|| rules.non_wrapping()).unwrap_or_else(|| rules.opaque(Interval::of(ty)));
        let mut words = [value; MAX_OUTPUTS];
        match bits {
            32 => {}
            64 => {
                let ty = if self[value].range.low < 0 && self[value].range.high < 1 << 63 { signed(64) } else { ty };
                let whole = self.wrap(value, ty);
                [words[0], words[1]] = self.halves(whole);
            }
            _ => words[0] = self.wrap(value, unsigned(bits)),
        }
        if let Some(sum) = sum {
            words[outputs[0].words()] = self.quotient(sum, 1 << bits);
        }
        Lowered { words, value, exact: exact.map(|exact| (exact, ty)) }
    }

    /// Reads several registers of one width either all as signed or all as unsigned, whichever gives the narrower
    /// range.
    pub fn read_alike<const N: usize>(&mut self, values: [&[Term]; N], bits: u8) -> [Term; N] {
        let [signed, unsigned] = [signed(bits), unsigned(bits)].map(|ty| values.map(|words| self.read(words, ty)));
        let width =
            |all: [Term; N]| all.map(|term| self[term].range).into_iter().reduce(Interval::hull).map(Interval::width);
        if width(signed) < width(unsigned) { signed } else { unsigned }
    }
}

fn bits_of(kind: Kind) -> u8 {
    if let Kind::Int(bits) = kind { bits } else { 1 }
}

pub fn signed(bits: u8) -> Type {
    Type { class: Class::Signed, bits }
}

fn unsigned(bits: u8) -> Type {
    Type { class: Class::Unsigned, bits }
}

impl<'a> Lowering<'a> {
    /// The words of the operand `index`, and its width in bits.
    fn operand(&self, index: usize) -> Option<(&'a [Term], u8)> {
        let kinds = self.pure.signature().inputs;
        let first = kinds.iter().take(index).map(|kind| kind.words()).sum::<usize>();
        kinds.get(index).map(|&kind| (&self.words[first..][..kind.words()], bits_of(kind)))
    }

    /// The operand `index` as a signed or unsigned value, or zero if the instruction has no such operand. A predicate
    /// or the carry flag is always 0 or 1.
    fn read_as(&mut self, index: usize, class: Class) -> Term {
        let class = self.classes.and_then(|classes| classes.get(index).copied()).unwrap_or(class);
        match self.operand(index) {
            Some((words, bits)) => self.terms.read(words, if bits == 1 { unsigned(1) } else { Type { class, bits } }),
            None => self.terms.constant(0),
        }
    }

    /// The operand `index`, signed or unsigned as the instruction's type says.
    pub fn typed(&mut self, index: usize) -> Term {
        self.read_as(index, self.pure.ty().class)
    }

    pub fn unsigned(&mut self, index: usize) -> Term {
        self.read_as(index, Class::Unsigned)
    }

    /// A term that is congruent to the operand `index`, with no needless wrapping.
    pub fn raw(&mut self, index: usize) -> Term {
        match self.operand(index) {
            Some((&[word], _)) => word,
            Some((words, bits)) => self.terms.read_alike([words], bits)[0],
            None => self.terms.constant(0),
        }
    }

    /// The value of the operand `index`, if it is a constant.
    pub fn known(&mut self, index: usize) -> Option<u32> {
        let operand = self.unsigned(index);
        self.terms.known(operand).map(|value| value as u32)
    }

    /// The instruction's result as an opaque function of its operands, somewhere in `range`.
    fn opaque(&mut self, range: Interval) -> Term {
        let ty = self.pure.ty();
        let function = (self.pure.op() as u16 + 1) << 8 | (ty.class as u16) << 4 | ty.bits.ilog2() as u16;
        self.terms.opaque(function, self.words, range)
    }

    /// Adds the operands `index` and `index + 1`, read in `class`, to `first`. These are the addend and the carry flag.
    pub fn add_operands(&mut self, first: Term, index: usize, class: Class) -> Term {
        let addends = [index, index + 1].map(|index| self.read_as(index, class));
        addends.into_iter().fold(first, |sum, addend| self.terms.add(sum, addend))
    }

    /// The first operand minus the second, both read in `class`, plus `offset`.
    fn difference(&mut self, class: Class, offset: i128) -> Term {
        let [a, b] = [0, 1].map(|index| self.read_as(index, class));
        let difference = self.terms.sub(a, b);
        self.terms.offset(difference, offset)
    }

    /// The minimum and the maximum of `a` and `b`.
    fn ordered(&mut self, a: Term, b: Term) -> [Term; 2] {
        let (is_less, [x, y]) = (self.terms.less(a, b), [a, b].map(|term| self.terms[term].range));
        let (least, most) = (self.terms.select(is_less, a, b), self.terms.select(is_less, b, a));
        [
            self.terms.narrow(least, Interval::new(x.low.min(y.low), x.high.min(y.high))),
            self.terms.narrow(most, Interval::new(x.low.max(y.low), x.high.max(y.high))),
        ]
    }

    /// The absolute difference of the first two operands. `abs` has no second operand, which then reads as zero.
    fn distance(&mut self) -> Term {
        let (a, b) = (self.typed(0), self.typed(1));
        let difference = self.terms.sub(a, b);
        let opposite = self.terms.complement(0, difference);
        let [_, size] = self.ordered(difference, opposite);
        self.terms.narrow(size, Interval::new(0, HUGE))
    }

    /// Two to the power of the shift count, which is the second operand. Counts above 64 act like 64.
    fn power(&mut self) -> Term {
        let count = self.unsigned(1);
        let Interval { low, high } = self.terms[count].range;
        self.terms.opaque(Op::Shl as u16, &[count], Interval::new(1 << low.min(64), 1 << high.min(64)))
    }

    /// `dp4a` and `dp2a`: the third operand plus `count` products, each of a field of type `first` and a byte.
    fn dot(&mut self, first: Type, count: i128) -> Term {
        let second = Type { bits: 8, ..self.pure.ty() };
        let product = Interval::of(first).times(Interval::of(second)).expect("these are small");
        let products = self.opaque(Interval::new(count * product.low, count * product.high));
        let addend = self.read_as(2, if product.low < 0 { Class::Signed } else { Class::Unsigned });
        self.terms.add(products, addend)
    }

    /// The exact result in unbounded integers, or `None` if the instruction is not one that can wrap.
    fn arithmetic(&mut self) -> Option<Term> {
        use Op::*;
        let (first, rest) = match self.pure.op() {
            Add | AddCc | Addc | AddcCc => (self.typed(0), 1),
            // The flag is 1 where there was no borrow.
            Sub | SubCc => (self.difference(self.pure.ty().class, 0), 2),
            Subc | SubcCc => (self.difference(self.pure.ty().class, -1), 2),
            Neg => {
                let a = self.typed(0);
                (self.terms.complement(0, a), 1)
            }
            Abs | Sad => (self.distance(), 2),
            MulLo | MulWide | MadLo | MadWide | MadLoCc | MadcLo | MadcLoCc => (self.product(), 2),
            MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc => (self.high_product(), 2),
            Mul24Lo | Mad24Lo => (self.product24(1), 2),
            Mul24Hi | Mad24Hi => (self.product24(1 << 16), 2),
            Shl => {
                let (a, power) = (self.read_as(0, Class::Signed), self.power());
                (self.terms.mul(a, power), 2)
            }
            Dp4aU => (self.dot(unsigned(8), 4), 3),
            Dp4aS => (self.dot(signed(8), 4), 3),
            Dp2aLoU | Dp2aHiU => (self.dot(unsigned(16), 2), 3),
            Dp2aLoS | Dp2aHiS => (self.dot(signed(16), 2), 3),
            Absdiff4AddU | Absdiff4AddS | Absdiff2AddU => (self.opaque(Interval::new(0, 2 * 0xFFFF)), 2),
            // These have two results in one word. They cannot have `@no-wrap`, so they need `@wraps`.
            AddU16x2 | AddS16x2 => (self.opaque(Interval::new(-HUGE, HUGE)), 2),
            _ => return None,
        };
        Some(self.add_operands(first, rest, self.pure.ty().class))
    }

    /// For an instruction that sets the carry flag: the unsigned sum whose low bits are the result and whose next bit
    /// is the flag.
    fn with_carry(&mut self) -> Term {
        let bits = self.pure.ty().bits;
        let (first, rest) = match self.pure.op() {
            Op::AddCc | Op::AddcCc => (self.unsigned(0), 1),
            Op::SubCc => (self.difference(Class::Unsigned, 1 << bits), 2),
            Op::SubcCc => (self.difference(Class::Unsigned, (1 << bits) - 1), 2),
            op => {
                let half = match op {
                    Op::MadLoCc | Op::MadcLoCc if bits == 64 => self.low_product(),
                    Op::MadLoCc | Op::MadcLoCc => self.product(),
                    _ => self.high_product(),
                };
                (self.terms.wrap(half, unsigned(bits)), 2)
            }
        };
        self.add_operands(first, rest, Class::Unsigned)
    }

    fn clamp(&mut self, a: Term, range: Interval) -> Term {
        let (low, high) = (self.terms.constant(range.low), self.terms.constant(range.high));
        let [_, raised] = self.ordered(a, low);
        self.ordered(raised, high)[0]
    }

    fn shift_right(&mut self) -> Option<Term> {
        let (a, power) = (self.typed(0), self.power());
        if let Some(divisor) = self.terms.known(power) {
            // For a signed number that is shifted as unsigned, keep the sign's share apart. It is a multiple of 2^32,
            // and so drops out of the low word.
            if self.pure.ty().as_integer() == Type::U64 && divisor <= 1 << 32 {
                let small = self.raw(0);
                if self.terms[small].range.low < 0 {
                    let [shifted, sign] = [divisor, 1 << 64].map(|by| self.terms.quotient(small, by));
                    let share = self.terms.scale(sign, (1 << 64) / divisor);
                    let result = self.terms.sub(shifted, share);
                    return Some(self.terms.narrow(result, Interval::new(0, (1 << 64) / divisor - 1)));
                }
            }
            return Some(self.terms.quotient(a, divisor));
        }
        let range = self.terms[a].range.corners(self.terms[power].range, i128::checked_div_euclid)?;
        Some(self.opaque(range))
    }

    /// `div` and `rem`. The result is `None` unless the divisor is always positive.
    fn divide(&mut self) -> Option<Term> {
        let (a, b) = (self.typed(0), self.typed(1));
        let (x, y) = (self.terms[a].range, self.terms[b].range);
        Some(match (self.pure.op(), self.terms.known(b)) {
            _ if y.low <= 0 => return None,
            (Op::Div, _) if x.low < 0 => self.opaque(x.corners(y, i128::checked_div)?),
            _ if x.low < 0 => self.opaque(Interval::new(1 - y.high, y.high - 1)),
            (Op::Div, Some(divisor)) => self.terms.quotient(a, divisor),
            (Op::Div, None) => self.opaque(Interval::new(x.low / y.high, x.high / y.low)),
            (_, Some(divisor)) => self.terms.reduce(a, Interval::new(0, divisor - 1)),
            (_, None) => self.opaque(Interval::new(0, x.high.min(y.high - 1))),
        })
    }

    /// `and`, `or` and `xor`. If both operands are small as signed numbers, the result gets a small signed range too.
    fn logic(&mut self) -> Term {
        let (op, bits) = (self.pure.op(), self.pure.ty().bits);
        let [a, b] = [0, 1].map(|index| if op == Op::And { self.raw(index) } else { self.unsigned(index) });
        // Clearing the low bits of a signed number rounds it down to a multiple of a power of two.
        if let (Op::And, Some(mask), true) = (op, self.terms.known(b), self.terms[a].range.low < 0)
            && let step = signed(bits).value(mask as u64).wrapping_neg()
            && step > 0
            && step.count_ones() == 1
        {
            let multiples = self.terms.quotient(a, step);
            return self.terms.scale(multiples, step);
        }
        let result = match op {
            Op::And => self.terms.and(a, b, bits),
            Op::Or => self.terms.or(a, b, bits),
            _ => self.terms.xor(a, b, bits),
        };
        if self.terms[result].range.high >> (bits - 1) == 0 {
            return result;
        }
        let [x, y] = [0, 1].map(|index| self.read_as(index, Class::Signed)).map(|term| self.terms[term].range);
        let (most, as_signed) = (covering(x.hull(y).high.max(!x.hull(y).low)), self.terms.wrap(result, signed(bits)));
        if 2 * most + 1 < self.terms[result].range.width() {
            self.terms.narrow(as_signed, Interval::new(!most, most))
        } else {
            result
        }
    }

    fn compare(&mut self) -> Term {
        let (a, b) = (self.typed(0), self.typed(1));
        let (below, above) = (self.terms.less(a, b), self.terms.less(b, a));
        let (holds, is_negated) = match self.pure.op() {
            op @ (Op::Lt | Op::Ge) => (below, op == Op::Ge),
            op @ (Op::Gt | Op::Le) => (above, op == Op::Le),
            op => {
                let differs = self.terms.add(below, above);
                (self.terms.narrow(differs, Interval::new(0, 1)), op == Op::Eq)
            }
        };
        if is_negated { self.terms.not(holds, 1) } else { holds }
    }

    /// The start and the length of a bit field, from the operands `first` and `first + 1`, if both are constants. Each
    /// is limited to the width of the type.
    fn bit_field(&mut self, first: usize) -> Option<(u32, u32)> {
        let bits = u32::from(self.pure.ty().bits);
        let [start, length] = [self.known(first)?, self.known(first + 1)?];
        let [start, length] = [start, length].map(|count| if bits == 64 { count } else { count & 0xFF }.min(bits));
        Some((start, length))
    }

    /// The `length` bits of the first operand from bit `start` on, sign-extended if the instruction's type is signed.
    fn extract(&mut self, start: u32, length: u32) -> Term {
        let (a, bits) = (self.typed(0), length as u8);
        let above = self.terms.quotient(a, 1 << start);
        if bits == 0 { self.terms.constant(0) } else { self.terms.wrap(above, Type { bits, ..self.pure.ty() }) }
    }

    /// The result of an instruction that cannot wrap, or `None` if there is no rule for it.
    fn non_wrapping(&mut self) -> Option<Term> {
        use Op::*;
        let (op, bits) = (self.pure.op(), self.pure.ty().bits);
        Some(match op {
            Mov => self.raw(0),
            Extend => self.typed(0),
            Min | Max | MinRelu | MaxRelu => {
                let (a, b) = (self.typed(0), self.typed(1));
                let chosen = self.ordered(a, b)[usize::from(matches!(op, Max | MaxRelu))];
                if matches!(op, Min | Max) { chosen } else { self.clamp(chosen, Interval::new(0, i32::MAX.into())) }
            }
            AddSat | SubSat => {
                let (a, b) = (self.typed(0), self.typed(1));
                let exact = if op == AddSat { self.terms.add(a, b) } else { self.terms.sub(a, b) };
                self.clamp(exact, Interval::of(Type::S32))
            }
            Div | Rem => self.divide()?,
            And | Or | Xor => self.logic(),
            Not => {
                let a = self.raw(0);
                self.terms.not(a, bits)
            }
            Lop3 => {
                let (words, table) = ([0, 1, 2].map(|index| self.unsigned(index)), self.known(3)?);
                self.terms.lookup(&words, table, 0)
            }
            Shr => self.shift_right()?,
            ShfLClamp | ShfLWrap | ShfRClamp | ShfRWrap => {
                let count = self.known(2)?;
                let count = if matches!(op, ShfLClamp | ShfRClamp) { count.min(32) } else { count % 32 };
                let [both] = self.terms.read_alike([&self.words[..2]], 64);
                self.terms.quotient(both, 1 << if matches!(op, ShfLClamp | ShfLWrap) { 32 - count } else { count })
            }
            Prmt | PrmtF4e | PrmtB4e | PrmtRc8 | PrmtEcl | PrmtEcr | PrmtRc16 => {
                let control = self.known(2)?;
                // To find a mode's selectors, apply it to bytes that hold their indices.
                let selectors = match op {
                    Prmt => [0, 4, 8, 12].map(|shift| control >> shift & 15),
                    _ => self.pure.apply(&[0x0302_0100, 0x0706_0504, control])[0].to_le_bytes().map(u32::from),
                };
                self.terms.permute([self.words[0], self.words[1]], selectors)
            }
            Bfe => self.bit_field(1).map(|(start, length)| self.extract(start, length))?,
            SzextClamp => self.known(1).map(|length| self.extract(0, length.min(32)))?,
            SzextWrap => self.known(1).map(|length| self.extract(0, length % 32))?,
            Bfi => {
                let ((start, length), field, base) = (self.bit_field(2)?, self.raw(0), self.unsigned(1));
                self.terms.insert(field, base, start, length.min(u32::from(bits) - start))
            }
            Popc | Clz => self.opaque(Interval::new(0, bits.into())),
            Cnot => self.opaque(Interval::new(0, 1)),
            Eq | Ne | Lt | Le | Gt | Ge => self.compare(),
            Selp => {
                let [yes, no] = self.terms.read_alike([self.operand(0)?.0, self.operand(1)?.0], bits);
                let condition = self.unsigned(2);
                self.terms.select(condition, yes, no)
            }
            _ => return None,
        })
    }
}
