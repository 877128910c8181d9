//! An observer that holds a run to its `@range` and `@no-wrap` marks.
//!
//! It sees only the values of this run, so it can refute a mark but not prove one. `@no-wrap` is checked on additions,
//! subtractions, negations, `mul`, `mad` and `shl`. On any other instruction it is taken to hold.

use super::fault::{FaultKind, Problem};
use super::program::Action;
use super::{Observer, View, Words, lanes_of};
use crate::ptx::ast::{Class, MarkKind, Statement, Type, Wrap};
use crate::ptx::isa::{Kind, Op, Pure};

pub struct MarkChecker;

/// The result of an instruction in unbounded integers, and the type that it must fit.
pub fn exact(pure: Pure, mut words: impl Iterator<Item = u32>) -> Option<(i128, Type)> {
    let (ty, signature) = (pure.ty(), pure.signature());
    let mut operands = [0; 4];
    for (operand, &kind) in operands.iter_mut().zip(signature.inputs) {
        let raw = (0..kind.words()).map(|word| u64::from(words.next().unwrap_or(0)) << (32 * word)).sum();
        *operand = if let Kind::Int(bits) = kind { Type { bits, ..ty }.value(raw) } else { raw.into() };
    }
    let [a, b, c, d] = operands;
    // Only u64 times u64 can pass 127 bits. Its high half is then right modulo 2^64, and the rest saturates.
    let high = || ty.value((a.wrapping_mul(b) >> ty.bits) as u64);
    let value = match pure.op() {
        Op::Add | Op::AddCc | Op::Addc | Op::AddcCc => a + b + c,
        Op::Sub | Op::SubCc => a - b,
        Op::Subc | Op::SubcCc => a - b - 1 + c,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::MulLo | Op::MadLo | Op::MadLoCc | Op::MadcLo | Op::MadcLoCc | Op::MadWide => {
            a.saturating_mul(b).saturating_add(c + d)
        }
        Op::MadHi | Op::MadHiCc | Op::MadcHi | Op::MadcHiCc => high() + c + d,
        // `shl` has no signed form. It is read as signed, since that is what limbs are.
        Op::Shl => {
            let signed = Type { class: Class::Signed, ..ty };
            return Some((signed.value(a as u64).saturating_mul(1 << (b as u32).min(64)), signed));
        }
        _ => return None,
    };
    let Kind::Int(bits) = signature.outputs[0] else { return None };
    Some((value, Type { bits, ..ty }))
}

impl Observer<Words> for MarkChecker {
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        match (view.program.statement(view.at), view.operation().action) {
            (Some(Statement::Mark(mark)), _) if matches!(mark.kind, MarkKind::Range { .. }) => {
                for lane in lanes_of(view.active) {
                    let (raw, _) = view.marked(mark, lane).next().expect("a range has one operand");
                    if let Some(message) = mark.broken_range(&view.program.kernel, raw) {
                        return FaultKind::Mark.at(lane, message);
                    }
                }
            }
            (Some(Statement::Instruction(instruction)), Action::Compute(pure))
                if instruction.wrap == Some(Wrap::Never) =>
            {
                for lane in lanes_of(view.active) {
                    if let Some((value, ty)) = exact(pure, view.inputs(lane))
                        && ty.value(value as u64) != value
                    {
                        return FaultKind::Mark.at(
                            lane,
                            format!("`{}` is marked @no-wrap, but {value} does not fit .{ty}", instruction.opcode),
                        );
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
