//! Recognises two ways in which nvcc computes 32-bit results in 64-bit registers. Both leave wrong bits in a word that
//! is never used, and would otherwise be listed by `--unmarked`.
//!
//! ```text
//! shr.u64 c, h, 26;  cvt.u32.u64 r, c;             the low word of a signed shift
//! mul.lo.s64 t, x, 19 << 32;  shr.s64 y, t, 32;    19 times the low word of x, sign-extended
//! ```
//!
//! They decide only what is listed. The values are always computed as the instructions say.

use super::readings::ignores_signs;
use crate::emu::program::{Action, Operation, Program};
use crate::ptx::ast::{Operand, Statement};
use crate::ptx::isa::Op;

/// How many operations are searched for the uses of a result.
const LOOKAHEAD: usize = 1024;

/// The operations that follow the one at `at`, each with its index.
fn following(program: &Program, at: usize) -> impl Iterator<Item = (usize, &Operation)> {
    program.operations.iter().enumerate().skip(at + 1).take(LOOKAHEAD)
}

/// What the operation at `at` does and its last operand, if it has a 64-bit type and that operand is a constant.
fn with_constant(program: &Program, at: usize) -> Option<(Op, i64)> {
    let (Action::Compute(pure), Statement::Instruction(instruction)) =
        (program.operations[at].action, program.statement(at)?)
    else {
        return None;
    };
    let &Operand::Immediate(constant) = instruction.operands.last()? else { return None };
    (pure.ty().bits == 64).then_some((pure.op(), constant))
}

/// If the operation at `at` multiplies by a multiple of 2^32, the constant for the 32-bit instruction that computes its
/// high word.
fn word_constant(program: &Program, at: usize) -> Option<u32> {
    match with_constant(program, at)? {
        (Op::MulLo, factor) if factor as u32 == 0 => Some((factor >> 32) as u32),
        (Op::Shl, count @ 32..64) => Some(count as u32 - 32),
        _ => None,
    }
}

/// If the operation at `at` is a 32-bit product or shift that is then extended to 64 bits, its constant.
pub fn extended_word_constant(program: &Program, at: usize) -> Option<u32> {
    let (constant, high) = (word_constant(program, at)?, program.operations[at].outputs[1]);
    let (reader, _) = following(program, at).find(|(_, operation)| operation.inputs.contains(&high))?;
    (with_constant(program, reader)? == (Op::Shr, 32)).then_some(constant)
}

/// Whether the operations after the one at `at` mask or discard the top word of its result, and the words that they
/// compute from it.
pub fn is_top_word_unused(program: &Program, at: usize) -> bool {
    let mut affected = Vec::from_iter(program.operations[at].outputs.last().copied());
    for (at, Operation { action, inputs, outputs, .. }) in following(program, at) {
        let read = Vec::from_iter((0..inputs.len()).filter(|&index| affected.contains(&inputs[index])));
        affected.retain(|slot| !outputs.contains(slot));
        match *action {
            _ if read.is_empty() || read == [1] && word_constant(program, at).is_some() => {}
            Action::Compute(pure) if pure.op() == Op::And => {}
            Action::Compute(pure)
                if ignores_signs(pure) || matches!(pure.op(), Op::Mov | Op::Or | Op::Xor | Op::Selp) =>
            {
                // The high word of an operand does not change the low word of the result.
                let spares_low = pure.ty().bits == 64 && read.iter().all(|index| index % 2 == 1);
                affected.extend(&outputs[usize::from(spares_low)..]);
            }
            _ => return false,
        }
    }
    true
}
