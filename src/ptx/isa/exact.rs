//! An instruction's result before it wraps around. A `@no-wrap` mark claims that this result fits the type.

use super::{Kind, Op, Pure};
use crate::ptx::ast::{Class, Type};

impl Pure {
    /// Whether `@no-wrap` has a meaning for this instruction.
    pub fn has_exact_result(self) -> bool {
        self.exact(std::iter::empty()).is_some()
    }

    /// The result in unbounded integers for the input `words`, and the type that it must fit to satisfy `@no-wrap`.
    /// Returns `None` if `@no-wrap` has no meaning for this instruction.
    pub fn exact(self, mut words: impl Iterator<Item = u32>) -> Option<(i128, Type)> {
        let (ty, signature) = (self.ty(), self.signature());
        let mut operands = [0; 4];
        for (operand, &kind) in operands.iter_mut().zip(signature.inputs) {
            let raw = (0..kind.words()).map(|word| u64::from(words.next().unwrap_or(0)) << (32 * word)).sum();
            *operand = if let Kind::Int(bits) = kind { Type { bits, ..ty }.value(raw) } else { raw.into() };
        }
        let [a, b, c, d] = operands;
        // Only a u64 times a u64 can overflow an i128. The high half of the wrapped product is still right, and the
        // full product below saturates, which puts it out of range as it should be.
        let high = || ty.value((a.wrapping_mul(b) >> ty.bits) as u64);
        let product24 = || [a, b].map(|factor| Type { bits: 24, ..ty }.value(factor as u64)).iter().product::<i128>();
        // A dot product or a sum of distances is small, so it is exact when nothing is added to it.
        let small_sum = || i128::from(self.apply(&[a as u32, b as u32, 0])[0] as i32);
        let value = match self.op() {
            Op::Add | Op::AddCc | Op::Addc | Op::AddcCc => a + b + c,
            Op::Sub | Op::SubCc => a - b,
            Op::Subc | Op::SubcCc => a - b - 1 + c,
            Op::Neg => -a,
            Op::Abs | Op::Sad => (a - b).abs() + c,
            Op::MulLo | Op::MulWide | Op::MadLo | Op::MadLoCc | Op::MadcLo | Op::MadcLoCc | Op::MadWide => {
                a.saturating_mul(b).saturating_add(c + d)
            }
            Op::MulHi | Op::MadHi | Op::MadHiCc | Op::MadcHi | Op::MadcHiCc => high() + c + d,
            Op::Mul24Lo | Op::Mad24Lo => product24() + c,
            Op::Mul24Hi | Op::Mad24Hi => (product24() >> 16) + c,
            Op::Dp4aU | Op::Dp2aLoU | Op::Dp2aHiU => small_sum() + c,
            Op::Absdiff4AddU | Op::Absdiff4AddS | Op::Absdiff2AddU => small_sum() + c,
            Op::Dp4aS | Op::Dp2aLoS | Op::Dp2aHiS => return Some((small_sum() + Type::S32.value(c as u64), Type::S32)),
            // PTX has no signed `shl`. It counts as signed here, because limbs are signed.
            Op::Shl => {
                let signed = Type { class: Class::Signed, ..ty };
                return Some((signed.value(a as u64).saturating_mul(1 << (b as u32).min(64)), signed));
            }
            _ => return None,
        };
        let Kind::Int(bits) = signature.outputs[0] else { return None };
        Some((value, Type { bits, ..ty }))
    }
}
