//! Checks arithmetic that has no mark, for `--unmarked`.
//!
//! A sum, a difference, the low half of a product and a left shift have the same bits for signed and for unsigned
//! operands, and nvcc writes `.s32` for both. So such an instruction is accepted if its result fits in either
//! *reading*. If it fits in only one, later instructions must agree:
//!
//! ```text
//! add.s32 s, x, y;     x and y are in 0..2^31-1, so s fits only as unsigned
//! shr.u32 c, s, 26;    agrees
//! shr.s32 d, s, 26;    reads s as signed, so the addition is listed
//! ```

use super::idioms::{extended_word_constant, is_top_word_unused};
use super::interval::Interval;
use super::ledger::Ledger;
use super::linear::{cancel_carries, cancel_in_word};
use super::lower::{Lowered, Reading};
use super::needs::Need;
use super::terms::{Term, Terms};
use crate::ptx::ast::Class::{Signed, Unsigned};
use crate::ptx::ast::{Statement, Type};
use crate::ptx::isa::{Op, Pure};
use rustc_hash::FxHashMap;

/// A result that fits its register in one reading, and perhaps not in the other.
#[derive(Clone, Copy)]
struct OneSided {
    /// The site of the instruction that computed it.
    site: u32,
    /// The type that it fits.
    fits: Type,
    /// The result in unbounded integers in the other reading, and the type that it must fit there.
    other: (Term, Type),
    /// Whether that instruction has an unsigned type, which no compiler gives it unasked.
    is_declared_unsigned: bool,
}

/// The one-sided results of a proof, by the term of the word that holds their sign bit.
#[derive(Default)]
pub struct Signs(FxHashMap<Term, OneSided>);

impl Signs {
    /// Records that the word `received` is a copy of `sent`, which went through memory or a shuffle.
    pub fn pass_on(&mut self, sent: Term, received: Term) {
        if let Some(&result) = self.0.get(&sent) {
            self.0.entry(received).or_insert(result);
        }
    }
}

/// Whether the instruction gives the same bits for signed and for unsigned operands.
pub fn ignores_signs(pure: Pure) -> bool {
    use Op::*;
    matches!(pure.op(), Add | AddCc | Addc | AddcCc | Sub | SubCc | Subc | SubcCc | Neg | MulLo | MadLo | Shl)
}

/// The number of the instruction's first operands whose signs decide its result.
fn signed_operands(pure: Pure) -> usize {
    use Op::*;
    match pure.op() {
        Shr | ShfRClamp | ShfRWrap | Extend | Abs => 1,
        MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc | MulWide | MadWide | Div | Rem | Sad | AddSat | SubSat => 2,
        Min | Max | MinRelu | MaxRelu | Lt | Le | Gt | Ge => 2,
        _ => 0,
    }
}

/// Whether the value of this many `bits` in `words` has a clear sign bit.
fn is_positive(terms: &mut Terms, words: &[Term], bits: u8) -> bool {
    let value = terms.read(words, Type { class: Signed, bits });
    terms[value].range.is_within(Interval::of(Type { class: Unsigned, bits }))
}

/// The readings to try. In the mixed ones, only a negative constant or a value that is much smaller as signed is taken
/// as signed, as in `add.s32 y, x, -1`. An instruction that is declared unsigned has no other signed operands.
fn readings(terms: &mut Terms, pure: Pure, words: &[Term]) -> Vec<Reading> {
    let bits = pure.ty().bits;
    let mut mixed = [Unsigned; 3];
    for (class, operand) in mixed.iter_mut().zip(words.chunks_exact(usize::from(bits).div_ceil(32))) {
        let [signed, unsigned] = [Signed, Unsigned].map(|class| terms.read(operand, Type { class, bits }));
        let is_negative_constant = terms.known(signed).is_some_and(|value| value < 0);
        if is_negative_constant || terms[signed].range.magnitude() < terms[unsigned].range.magnitude() / 2 {
            *class = Signed;
        }
    }
    let mut all = vec![([Unsigned; 3], Unsigned), (mixed, Unsigned), (mixed, Signed)];
    if pure.ty().class != Unsigned {
        all.insert(1, ([Signed; 3], Signed));
    }
    let reading = |(mut operands, result): ([_; 3], _)| {
        if pure.op() == Op::Shl {
            operands[1] = Unsigned;
        }
        Reading { operands, result }
    };
    all.into_iter().map(reading).collect()
}

impl Ledger {
    /// Translates an unmarked instruction on the data that [ignores signs](ignores_signs), and checks that it fits in
    /// some reading. A product or a carry whose excess may yet be used is left for the caller to follow.
    pub fn execute_unmarked(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], guard: Option<Term>) -> Lowered {
        if let Some(constant) = extended_word_constant(self.program(), self.at).filter(|_| pure.ty().bits == 64) {
            let on_word = Pure::of(pure.op(), Type { bits: 32, ..pure.ty() }).expect("it has a 32-bit form");
            let (words, zero) = ([words[0], terms.constant(constant.into())], terms.constant(0));
            let lowered = self.execute_unmarked(terms, on_word, &words, guard);
            return Lowered { words: [zero, lowered.words[0], zero], ..lowered };
        }
        let exact = |lowered: Lowered| lowered.exact.expect("these instructions can wrap");
        let readings = readings(terms, pure, words).into_iter();
        let mut candidates =
            Vec::from_iter(readings.map(|reading| (reading, exact(terms.lower_as(pure, words, Some(reading))))));
        candidates.iter().for_each(|&(_, (term, _))| cancel_carries(terms, term));
        candidates
            .sort_by_key(|&(_, (term, ty))| (terms[term].range.excess(Interval::of(ty)), terms[term].range.width()));
        candidates.iter().for_each(|&(_, (term, _))| self.note(term, None));
        if self.need() == Need::CarryRead {
            let lowered = terms.lower(pure, words);
            self.note(lowered.value, None);
            return Lowered { exact: Some(candidates[0].1), ..lowered };
        }
        let fitting = candidates.iter().copied().find(|&(_, exact)| self.fits(terms, exact, guard).is_some());
        let (reading, exact @ (_, ty)) = fitting.unwrap_or(candidates[0]);
        let lowered = terms.lower_as(pure, words, Some(reading));
        self.note(lowered.value, None);
        if ty.bits >= 32 {
            cancel_in_word(terms, lowered.words[0]);
        }
        if fitting.is_some() || pure.op() != Op::MulLo {
            self.prove_fit(terms, exact, guard, true, "it may wrap, whether it is signed or unsigned");
        }
        let other = candidates.iter().map(|&(_, exact)| exact).find(|other| other.1 != ty).expect("both are tried");
        if fitting.is_some() && guard.is_none() && !terms[other.0].range.is_within(Interval::of(other.1)) {
            let is_declared_unsigned = pure.ty().class == Unsigned;
            let result = OneSided { site: self.site(), fits: ty, other, is_declared_unsigned };
            self.signs.0.insert(lowered.words[usize::from(ty.bits == 64)], result);
            // nvcc writes a difference of unsigned values as signed too, so a negative one may be an underflow.
            let is_unsigned_difference = matches!(pure.op(), Op::Sub | Op::Neg)
                && words.chunks(usize::from(ty.bits).div_ceil(32)).all(|operand| is_positive(terms, operand, ty.bits));
            if pure.ty().is_integer() && pure.ty() != ty || is_unsigned_difference && ty.class == Signed {
                self.note_other_reading(ty);
            }
        }
        lowered
    }

    /// The integer type that the current instruction reads, if it converts an integer to a float.
    fn integer_converted(&self, pure: Pure) -> Option<Type> {
        let Some(Statement::Instruction(instruction)) = self.program().statement(self.at) else { return None };
        instruction.opcode.rsplit('.').find_map(Type::named).filter(|_| pure.op() == Op::FromInteger)
    }

    /// Passes a one-sided operand of a bitwise instruction or a selection on to its `results`, if they keep a sign bit.
    pub fn follow_signs(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], results: &[Term]) {
        let (bits, width) = (pure.ty().bits, usize::from(pure.ty().bits).div_ceil(32));
        if matches!(pure.op(), Op::And | Op::Or | Op::Selp)
            && bits >= 32
            && !is_positive(terms, &results[..width], bits)
        {
            words
                .chunks_exact(width)
                .take(2)
                .for_each(|operand| self.signs.pass_on(operand[width - 1], results[width - 1]));
        }
    }

    /// Checks that the current instruction reads each one-sided operand in the way that it fits.
    pub fn check_signs(&mut self, terms: &mut Terms, pure: Pure, words: &[Term]) {
        let ty = pure.ty().as_integer();
        let width = usize::from(ty.bits).div_ceil(32);
        // A carry is that of unsigned operands, and a word under a high word of zero has been widened as unsigned.
        let carried = if self.need() == Need::CarryRead && ignores_signs(pure) { 2 } else { 0 };
        let mut unsigned = Vec::from_iter(words.chunks(width).take(carried).filter_map(|operand| operand.last()));
        if ty.bits == 64 && !pure.is_float() {
            unsigned.extend(words.chunks_exact(2).filter(|pair| terms.known(pair[1]) == Some(0)).map(|pair| &pair[0]));
        }
        for word in unsigned {
            if let Some(&result) = self.signs.0.get(word).filter(|result| result.fits.class == Signed) {
                self.require_other_reading(terms, result, "reads");
            }
        }
        let (ty, count) = match self.integer_converted(pure) {
            Some(ty) => (ty, 1),
            None => (ty, signed_operands(pure)),
        };
        for operand in words.chunks(usize::from(ty.bits).div_ceil(32)).take(count) {
            let Some(&result) = operand.last().and_then(|word| self.signs.0.get(word)) else { continue };
            // nvcc shifts a signed value as unsigned if the bits that this changes are never used.
            let is_short = words.last().and_then(|&count| terms.known(count)).is_some_and(|count| count <= 32);
            let is_harmless = || {
                pure.op() == Op::Shr && ty.class == Unsigned && is_short && is_top_word_unused(self.program(), self.at)
            };
            if result.other.1 == ty && !is_harmless() {
                self.require_other_reading(terms, result, "reads");
            }
        }
    }

    /// Checks a word that is being stored. A store says nothing about signs, so the only mistake is a negative result
    /// of an instruction that is declared unsigned.
    pub fn check_stored(&mut self, terms: &mut Terms, word: Term) {
        if let Some(&result) = self.signs.0.get(&word)
            && result.is_declared_unsigned
            && result.fits.class == Signed
        {
            self.require_other_reading(terms, result, "stores");
        }
    }

    /// Lists the instruction that computed `result`, unless it also fits in the reading that the current one needs.
    fn require_other_reading(&mut self, terms: &mut Terms, result: OneSided, does: &str) {
        let OneSided { site, fits, other, .. } = result;
        if !self.has_failed(site) && self.fits(terms, other, None).is_none() {
            let user = self.name((self.site(), self.thread));
            self.overflow(terms, site, other, &format!("it fits .{fits}, but {user} {does} it as .{}", other.1));
        }
    }
}
