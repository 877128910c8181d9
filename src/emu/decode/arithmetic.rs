//! Decodes the instructions that only compute: those in the table of pure instructions, `mov` and `cvt`.

use super::decoder::Decoder;
use super::syntax::{Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Slot};
use crate::ptx::ast::{Class, Operand, Type};
use crate::ptx::isa::{Kind, Op, Pure};

impl Decoder<'_> {
    /// Decodes an instruction from the table. Its signature gives the number and the widths of its operands.
    pub fn pure(&mut self, pure: Pure, operands: &[Operand]) -> Decoded {
        let signature = pure.signature();
        let written = |kinds: &[Kind]| kinds.iter().filter(|&&kind| kind != Kind::Flag).count();
        let count = written(signature.outputs) + written(signature.inputs);
        if operands.len() != count {
            return Err(format!("it takes {count} operands, not {}", operands.len()));
        }
        let mut operands = operands.iter();
        let mut slots = |kinds: &[Kind], resolve: fn(&mut Self, &Operand, u8) -> Decoded<Vec<Slot>>| {
            let slots = kinds.iter().map(|&kind| match kind {
                Kind::Flag => Ok(vec![self.flag]),
                Kind::Predicate => resolve(self, operands.next().expect("the operands were counted"), 1),
                Kind::Int(bits) => resolve(self, operands.next().expect("the operands were counted"), bits),
            });
            slots.collect::<Decoded<Vec<_>>>().map(|slots| slots.concat())
        };
        let (outputs, inputs) = (slots(signature.outputs, Self::output)?, slots(signature.inputs, Self::input)?);
        self.emit(Action::Compute(pure), inputs, outputs);
        Ok(())
    }

    /// Packs elements that are `bits` wide into whole words, with the first element in the lowest bits. An element of
    /// more than 32 bits is given as several slots.
    pub fn pack(&mut self, elements: &[Slot], bits: u8) -> Vec<Slot> {
        let per_word = usize::from(32 / bits.min(32));
        let pack_word = |parts: &[Slot]| {
            parts.iter().zip(0..).skip(1).fold(parts[0], |word, (&part, index)| {
                let field = vec![part, word, self.constant(index * u32::from(bits)), self.constant(bits.into())];
                self.temporary(Op::Bfi, Type::B32, field)[0]
            })
        };
        elements.chunks(per_word).map(pack_word).collect()
    }

    /// Reads `parts`, which are `bits` wide each, and packs them into whole words.
    pub fn pack_from(&mut self, parts: &[Operand], bits: u8) -> Decoded<Vec<Slot>> {
        self.inputs(parts, bits).map(|elements| self.pack(&elements, bits))
    }

    /// Splits packed `words` into elements that are `bits` wide, and writes them to `parts`.
    pub fn unpack_into(&mut self, parts: &[Operand], bits: u8, words: &[Slot]) -> Decoded {
        parts.iter().enumerate().try_for_each(|(index, part)| {
            let value = self.unpack(words, index, bits);
            self.output(part, bits).map(|outputs| self.copy(&value, &outputs))
        })
    }

    /// Extracts element number `index` from packed `words`. The bits above an element narrower than 32 bits are not
    /// cleared.
    pub fn unpack(&mut self, words: &[Slot], index: usize, bits: u8) -> Vec<Slot> {
        let start = index * usize::from(bits);
        let element = words[start / 32..][..bits.div_ceil(32).into()].to_vec();
        match start as u32 % 32 {
            0 => element,
            shift => {
                let shift = self.constant(shift);
                self.temporary(Op::Shr, Type::U32, vec![element[0], shift])
            }
        }
    }

    /// `mov`, including the forms that pack a vector into one register or unpack it.
    pub fn mov(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (ty, [to, from]) = (suffixes.ty()?, exactly(operands)?);
        if let Some(count) = suffixes.choice(&[("v2", 2), ("v4", 4)]) {
            return self.move_vector(count, ty, to, from);
        }
        let part_bits = |parts: &[Operand]| match parts.len() {
            count @ (2 | 4) if ty.class == Class::Bits && ty.bits >= 8 * count as u8 => Ok(ty.bits / count as u8),
            _ => Err("a packed vector must have 2 or 4 parts and a `.b` type".to_owned()),
        };
        let words = match from {
            Operand::Vector(parts) => self.pack_from(parts, part_bits(parts)?)?,
            _ => self.input(from, ty.bits)?,
        };
        match to {
            Operand::Vector(parts) if !matches!(from, Operand::Vector(_)) => {
                self.unpack_into(parts, part_bits(parts)?, &words)
            }
            _ => self.unpack_into(std::slice::from_ref(to), ty.bits, &words),
        }
    }

    /// `mov.v2` and `mov.v4`, which move `count` elements.
    fn move_vector(&mut self, count: usize, ty: Type, to: &Operand, from: &Operand) -> Decoded {
        let (mut old, mut outputs) = (Vec::new(), Vec::new());
        match (to, from) {
            (Operand::Vector(to), Operand::Vector(from)) if [to.len(), from.len()] == [count; 2] => {
                for (to, from) in to.iter().zip(from) {
                    old.extend(self.input(from, ty.bits)?);
                    outputs.extend(self.output(to, ty.bits)?);
                }
            }
            _ => return Err(format!("both operands must be vectors of {count} elements")),
        }
        // Copy through new slots, because the two vectors may name the same registers in another order.
        let saved = self.fresh(old.len());
        self.copy(&old, &saved);
        self.copy(&saved, &outputs);
        Ok(())
    }

    /// `cvt.pack.sat`: clamps two numbers to a narrow type and packs them into the low bits of the result. The bits
    /// above them come from the optional last operand.
    fn cvt_pack(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let field = suffixes.find(|suffix| match suffix.split_at_checked(1)? {
            (sign @ ("u" | "s"), bits @ ("2" | "4" | "8" | "16")) => {
                Some(Type::for_range(-i128::from(sign == "s"), bits.parse().ok()?))
            }
            _ => None,
        });
        let (Some(field), true, true) = (field, suffixes.has("sat"), suffixes.has("s32")) else { return unsupported() };
        let ([to, a, b], rest) = match operands {
            [to, a, b] if field.bits == 16 => ([to, a, b], &Operand::Immediate(0)),
            [to, a, b, rest] if field.bits < 16 && suffixes.has("b32") => ([to, a, b], rest),
            _ => return Err("16-bit fields need 3 operands; narrower ones need `.b32` and 4 operands".to_owned()),
        };
        let (bits, mut word) = (self.constant(field.bits.into()), self.input(rest, 32)?[0]);
        for number in [a, b] {
            let mut value = self.input(number, 32)?[0];
            for (op, bound) in [(Op::Max, *field.range().start()), (Op::Min, *field.range().end())] {
                let bound = self.constant(bound as u32);
                value = self.temporary(op, Type::S32, vec![value, bound])[0];
            }
            let (above, zero) = (self.temporary(Op::Shl, Type::B32, vec![word, bits])[0], self.constant(0));
            word = self.temporary(Op::Bfi, Type::B32, vec![value, above, zero, bits])[0];
        }
        self.output(to, 32).map(|output| self.copy(&[word], &output))
    }

    /// `cvt` between integer types, with or without `.sat`.
    pub fn cvt(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        if suffixes.has("pack") {
            return self.cvt_pack(suffixes, operands);
        }
        let (to_type, from_type, [to, from]) = (suffixes.ty()?, suffixes.ty()?, exactly(operands)?);
        if [to_type, from_type].iter().any(|ty| !matches!(ty.class, Class::Signed | Class::Unsigned)) {
            return unsupported();
        }
        let mut value = self.low_input(from, from_type.bits)?;
        let saturates = suffixes.has("sat");
        let (possible, allowed) = (from_type.range(), to_type.range());
        if saturates && allowed.contains(possible.start()) && allowed.contains(possible.end()) {
            return Err(format!("every .{from_type} fits .{to_type}, so PTX does not allow `.sat` here"));
        }
        if saturates || to_type.bits > from_type.bits {
            value = self.temporary(Op::Extend, from_type, value);
        }
        if saturates {
            let (low, high) = (allowed.start().max(possible.start()), allowed.end().min(possible.end()));
            for (op, bound) in [(Op::Max, low), (Op::Min, high)] {
                value.extend(self.immediate(*bound as i64, 64));
                value = self.temporary(op, Type { bits: 64, ..from_type }, value);
            }
        }
        value.truncate(to_type.bits.div_ceil(32).into());
        self.extend_into(to, to_type, value)
    }
}
