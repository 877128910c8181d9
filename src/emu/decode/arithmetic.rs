//! Instructions that only compute: those of the table, and moves, conversions and comparisons.

use super::{Decoded, Decoder, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Slot};
use crate::ptx::ast::{Class, Operand, Type};
use crate::ptx::isa::{Kind, Op, Pure};

impl Decoder<'_> {
    pub(super) fn pure(&mut self, pure: Pure, operands: &[Operand]) -> Decoded {
        let signature = pure.signature();
        let written = |kinds: &[Kind]| kinds.iter().filter(|&&kind| kind != Kind::Flag).count();
        let count = written(signature.outputs) + written(signature.inputs);
        if operands.len() != count {
            return Err(format!("it takes {count} operands, not {}", operands.len()));
        }
        let mut operands = operands.iter();
        let mut slots =
            |kinds: &[Kind], resolve: fn(&mut Self, &Operand, u8) -> Decoded<Vec<Slot>>| -> Decoded<Vec<Slot>> {
                let mut slots = Vec::new();
                for kind in kinds {
                    let bits = if let Kind::Int(bits) = kind { *bits } else { 1 };
                    match kind {
                        Kind::Flag => slots.push(self.flag),
                        _ => slots.extend(resolve(self, operands.next().expect("they were counted"), bits)?),
                    }
                }
                Ok(slots)
            };
        let (outputs, inputs) = (slots(signature.outputs, Self::output)?, slots(signature.inputs, Self::input)?);
        self.emit(Action::Compute(pure), inputs, outputs);
        Ok(())
    }

    /// Joins elements of `bits` each, the first lowest, into whole words.
    pub(super) fn pack(&mut self, elements: Vec<Vec<Slot>>, bits: u8) -> Vec<Slot> {
        let per_word = usize::from(32 / bits.min(32));
        let mut pack_word = |parts: &[Slot]| {
            parts.iter().zip(0..).skip(1).fold(parts[0], |word, (&part, index)| {
                let field = vec![part, word, self.constant(index * u32::from(bits)), self.constant(bits.into())];
                self.temporary(Op::Bfi, Type::B32, field)[0]
            })
        };
        elements.concat().chunks(per_word).map(&mut pack_word).collect()
    }

    /// Element `index` of packed words. Above a narrow element's bits lies whatever followed it.
    pub(super) fn unpack(&mut self, words: &[Slot], index: usize, bits: u8) -> Vec<Slot> {
        let start = index * usize::from(bits);
        let own = words[start / 32..][..bits.div_ceil(32).into()].to_vec();
        match start as u32 % 32 {
            0 => own,
            shift => {
                let shift = self.constant(shift);
                self.temporary(Op::Shr, Type::U32, vec![own[0], shift])
            }
        }
    }

    pub(super) fn mov(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (ty, [to, from]) = (suffixes.ty()?, exactly(operands)?);
        let part_bits = |parts: &[Operand]| match parts.len() {
            count @ (2 | 4) if ty.class == Class::Bits && ty.bits >= 8 * count as u8 => Ok(ty.bits / count as u8),
            _ => Err("a vector here is 2 or 4 parts of a `.b` type".to_owned()),
        };
        let words = match from {
            Operand::Vector(parts) => {
                let bits = part_bits(parts)?;
                let elements = parts.iter().map(|part| self.input(part, bits)).collect::<Decoded<_>>()?;
                self.pack(elements, bits)
            }
            _ => self.input(from, ty.bits)?,
        };
        let (parts, bits) = match to {
            Operand::Vector(parts) if !matches!(from, Operand::Vector(_)) => (parts.as_slice(), part_bits(parts)?),
            _ => (std::slice::from_ref(to), ty.bits),
        };
        for (index, part) in parts.iter().enumerate() {
            let (value, outputs) = (self.unpack(&words, index, bits), self.output(part, bits)?);
            self.copy(&value, &outputs);
        }
        Ok(())
    }

    pub(super) fn cvt(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (to_type, from_type, [to, from]) = (suffixes.ty()?, suffixes.ty()?, exactly(operands)?);
        if [to_type, from_type].iter().any(|ty| !matches!(ty.class, Class::Signed | Class::Unsigned)) {
            return unsupported();
        }
        let mut value = self.low_input(from, from_type.bits)?;
        let saturates = suffixes.has("sat");
        if saturates || to_type.bits > from_type.bits {
            value = self.temporary(Op::Extend, from_type, value);
        }
        if saturates {
            let (wide, (own, allowed)) = (Type { bits: 64, ..from_type }, (from_type.range(), to_type.range()));
            for (op, bound) in [(Op::Max, allowed.start().max(own.start())), (Op::Min, allowed.end().min(own.end()))] {
                value.extend(self.immediate(*bound as i64, 64));
                value = self.temporary(op, wide, value);
            }
        }
        value.truncate(to_type.bits.div_ceil(32).into());
        self.extend_into(to, to_type, value)
    }

    pub(super) fn setp(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        use Op::{Eq, Ge, Gt, Le, Lt, Ne};
        let mut ty = suffixes.ty()?;
        let unsigned =
            suffixes.choice(&[("lo", Lt), ("ls", Le), ("hi", Gt), ("hs", Ge)]).filter(|_| ty.class != Class::Signed);
        if unsigned.is_some() && ty.class == Class::Bits {
            ty.class = Class::Unsigned;
        }
        let comparison = unsigned
            .or_else(|| suffixes.choice(&[("eq", Eq), ("ne", Ne), ("lt", Lt), ("le", Le), ("gt", Gt), ("ge", Ge)]));
        let Some(pure) = comparison.and_then(|op| Pure::of(op, ty)) else { return unsupported() };
        let combine = suffixes.choice(&[("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)]);
        let (results, a, b, other) = match (combine, operands) {
            (None, [Operand::Register(_), ..]) => return self.pure(pure, operands),
            (None, _) => exactly(operands).map(|[results, a, b]| (results, a, b, None))?,
            (Some(op), _) => exactly(operands).map(|[results, a, b, other]| (results, a, b, Some((op, other))))?,
        };

        // `p|q` gets the comparison and its opposite, each combined with the other predicate.
        let inputs = [self.input(a, ty.bits)?, self.input(b, ty.bits)?].concat();
        let truth = self.temporary(pure.op(), ty, inputs);
        let mut values = [truth.clone(), self.temporary(Op::Not, Type::PRED, truth)];
        if let Some((op, other)) = other {
            let other = self.input(other, 1)?;
            values = values.map(|value| self.temporary(op, Type::PRED, [value, other.clone()].concat()));
        }
        let results = if let Operand::Pair(pair) = results { pair.as_slice() } else { std::slice::from_ref(results) };
        for (result, value) in results.iter().zip(values) {
            let output = self.output(result, 1)?;
            self.copy(&value, &output);
        }
        Ok(())
    }
}
