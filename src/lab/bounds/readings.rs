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

use super::interval::Interval;
use super::ledger::Ledger;
use super::lower::{Lowered, Reading};
use super::needs::Need;
use super::terms::{Term, Terms};
use crate::emu::program::Action;
use crate::ptx::ast::Class::{Signed, Unsigned};
use crate::ptx::ast::{Statement, Type};
use crate::ptx::isa::{Op, Pure};
use rustc_hash::FxHashMap;

/// How many operations are searched for the one that reads a right shift's result.
const LOOKAHEAD: usize = 256;

/// A result that fits its register in one reading, and perhaps not in the other.
#[derive(Clone, Copy)]
struct OneSided {
    /// The site of the instruction that computed it.
    site: u32,
    /// The result in unbounded integers, and the type that it fits.
    exact: (Term, Type),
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
        Shr | Extend | Abs => 1,
        MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc | MulWide | MadWide | Div | Rem | Sad | AddSat | SubSat => 2,
        Min | Max | MinRelu | MaxRelu | Lt | Le | Gt | Ge => 2,
        _ => 0,
    }
}

fn opposite(ty: Type) -> Type {
    Type { class: if ty.class == Signed { Unsigned } else { Signed }, ..ty }
}

/// The readings to try: all unsigned, all signed, and then a large unsigned operand with small signed ones, as in
/// `add.s32 y, x, -1`.
fn readings(terms: &mut Terms, pure: Pure, words: &[Term]) -> Vec<Reading> {
    let bits = pure.ty().bits;
    let mut mixed = [Unsigned; 3];
    for (class, operand) in mixed.iter_mut().zip(words.chunks_exact(usize::from(bits).div_ceil(32))) {
        let [signed, unsigned] = [Signed, Unsigned].map(|class| terms.read(operand, Type { class, bits }));
        if terms[signed].range.magnitude() < terms[unsigned].range.magnitude() / 2 {
            *class = Signed;
        }
    }
    let all = [([Unsigned; 3], Unsigned), ([Signed; 3], Signed), (mixed, Unsigned)];
    let reading = |(mut operands, result): ([_; 3], _)| {
        if pure.op() == Op::Shl {
            operands[1] = Unsigned;
        }
        Reading { operands, result }
    };
    all[..if mixed.contains(&Signed) { 3 } else { 2 }].iter().copied().map(reading).collect()
}

impl Ledger {
    /// Translates an unmarked instruction on the data that [ignores signs](ignores_signs), and checks that it fits in
    /// some reading. A product or a carry whose excess may yet be used is left for the caller to follow.
    pub fn execute_unmarked(&mut self, terms: &mut Terms, pure: Pure, words: &[Term], guard: Option<Term>) -> Lowered {
        let exact = |lowered: Lowered| lowered.exact.expect("these instructions can wrap");
        let readings = readings(terms, pure, words).into_iter();
        let mut candidates =
            Vec::from_iter(readings.map(|reading| (reading, exact(terms.lower_as(pure, words, Some(reading))))));
        candidates.sort_by_key(|&(_, (term, ty))| terms[term].range.excess(Interval::of(ty)));
        candidates.iter().for_each(|&(_, (term, _))| self.note(term, None));
        if self.need() == Need::CarryRead {
            let lowered = terms.lower(pure, words);
            self.note(lowered.value, None);
            return Lowered { exact: Some(candidates[0].1), ..lowered };
        }
        let fitting = candidates.iter().copied().find(|&(_, exact)| self.fits(terms, exact, guard).is_some());
        let (reading, exact @ (term, ty)) = fitting.unwrap_or(candidates[0]);
        let lowered = terms.lower_as(pure, words, Some(reading));
        self.note(lowered.value, None);
        if fitting.is_some() || pure.op() != Op::MulLo {
            self.prove_fit(terms, exact, guard, true, "it may wrap, whether it is signed or unsigned");
        }
        if fitting.is_some() && guard.is_none() && !terms[term].range.is_within(Interval::of(opposite(ty))) {
            let result = OneSided { site: self.site(), exact, is_declared_unsigned: pure.ty().class == Unsigned };
            self.signs.0.insert(lowered.words[usize::from(ty.bits == 64)], result);
            if pure.ty().is_integer() && pure.ty() != ty {
                self.note_other_reading(ty);
            }
        }
        lowered
    }

    /// Checks that the current instruction reads each one-sided operand in the way that it fits.
    pub fn check_signs(&mut self, terms: &mut Terms, pure: Pure, words: &[Term]) {
        let ty = pure.ty().as_integer();
        for operand in words.chunks(usize::from(ty.bits).div_ceil(32)).take(signed_operands(pure)) {
            let Some(&result) = operand.last().and_then(|word| self.signs.0.get(word)) else { continue };
            if result.exact.1 == opposite(ty) && !(ty.class == Unsigned && self.is_shift_of_a_field()) {
                self.require_other_reading(terms, result, "reads");
            }
        }
    }

    /// Checks a word that is being stored. A store says nothing about signs, so the only mistake is a negative result
    /// of an instruction that is declared unsigned.
    pub fn check_stored(&mut self, terms: &mut Terms, word: Term) {
        if let Some(&result) = self.signs.0.get(&word)
            && result.is_declared_unsigned
            && result.exact.1.class == Signed
        {
            self.require_other_reading(terms, result, "stores");
        }
    }

    /// Whether the current operation is a right shift whose top bits are then dropped. nvcc makes such a shift an
    /// unsigned one even for a signed value.
    fn is_shift_of_a_field(&self) -> bool {
        let (program, shift) = (self.program(), &self.program().operations[self.at]);
        let mut later = program.operations.iter().enumerate().skip(self.at + 1).take(LOOKAHEAD);
        let reader = later.find(|(_, operation)| operation.reads().any(|slot| shift.outputs.contains(&slot)));
        let drops_top = reader.is_some_and(|(at, reader)| match program.statement(at) {
            Some(Statement::Instruction(instruction)) => match (instruction.name(), &shift.outputs[..]) {
                ("cvt" | "st", [_, high]) => !reader.inputs.contains(high),
                (name, _) => name == "and",
            },
            _ => false,
        });
        matches!(shift.action, Action::Compute(pure) if pure.op() == Op::Shr) && drops_top
    }

    /// Lists the instruction that computed `result`, unless it also fits in the reading that the current one needs.
    fn require_other_reading(&mut self, terms: &mut Terms, result: OneSided, does: &str) {
        let (term, ty) = result.exact;
        if !self.has_failed(result.site) && self.fits(terms, (term, opposite(ty)), None).is_none() {
            let user = self.name((self.site(), self.thread));
            let why = format!("it fits .{ty}, but {user} {does} it as .{}", opposite(ty));
            self.overflow(terms, result.site, (term, opposite(ty)), &why);
        }
    }
}
