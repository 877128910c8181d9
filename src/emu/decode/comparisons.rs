//! Decodes the instructions that compare values: `setp`, `set`, `slct` and `isspacep`.

use super::decoder::Decoder;
use super::syntax::{Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Preset, RANK_SHIFT, Slot, window};
use crate::ptx::ast::{Class, Operand, Space, Type};
use crate::ptx::isa::float::relation::{EQUAL, GREATER, LESS, UNORDERED};
use crate::ptx::isa::{Op, Pure, float::Mode};

/// The test that `setp` or `set` makes.
#[derive(Clone, Copy)]
struct Comparison {
    pure: Pure,
    /// For floats, the relations that make it true.
    mode: Option<Mode>,
    /// The boolean operation that combines its result with another predicate.
    combine: Option<Op>,
}

/// The relations that a floating-point comparison such as `le` or `ltu` accepts.
fn relations(name: &str) -> Option<u8> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" => LESS,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "ge" => GREATER | EQUAL,
        "num" => !UNORDERED,
        "nan" => UNORDERED,
        _ => relations(name.strip_suffix('u')?)? | UNORDERED,
    })
}

impl Suffixes<'_> {
    /// Removes and returns the suffixes of a comparison such as `.lt.and.s32`.
    fn comparison(&mut self) -> Decoded<Comparison> {
        use Op::{Eq, Ge, Gt, Le, Lt, Ne};
        let (mut ty, combine) = (self.ty()?, self.choice(&[("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)]));
        if let Some(pure) = Pure::of(Op::FloatCompare, ty) {
            let Some(detail) = self.find(relations) else { return unsupported() };
            return Ok(Comparison { pure, mode: Some(Mode { detail, ..self.mode() }), combine });
        }
        let unsigned =
            self.choice(&[("lo", Lt), ("ls", Le), ("hi", Gt), ("hs", Ge)]).filter(|_| ty.class != Class::Signed);
        if unsigned.is_some() && ty.class == Class::Bits {
            ty.class = Class::Unsigned;
        }
        let comparison =
            unsigned.or_else(|| self.choice(&[("eq", Eq), ("ne", Ne), ("lt", Lt), ("le", Le), ("gt", Gt), ("ge", Ge)]));
        let Some(pure) = comparison.and_then(|op| Pure::of(op, ty)) else { return unsupported() };
        Ok(Comparison { pure, mode: None, combine })
    }
}

impl Decoder<'_> {
    /// Emits the comparison for the operands `result, a, b` and an optional predicate. Returns the `result` operand,
    /// and the slots of the comparison and of its negation, each combined with that predicate.
    fn compare<'o>(
        &mut self,
        Comparison { pure, mode, combine }: Comparison,
        operands: &'o [Operand],
    ) -> Decoded<(&'o Operand, [Vec<Slot>; 2])> {
        let (results, a, b, other) = match combine {
            None => exactly(operands).map(|[results, a, b]| (results, a, b, None))?,
            Some(op) => exactly(operands).map(|[results, a, b, other]| (results, a, b, Some((op, other))))?,
        };
        let mut inputs = [self.input(a, pure.ty().bits)?, self.input(b, pure.ty().bits)?].concat();
        inputs.extend(mode.map(|mode| self.constant(mode.word())));
        let truth = self.temporary(pure.op(), pure.ty(), inputs);
        let mut values = [truth.clone(), self.temporary(Op::Not, Type::PRED, truth)];
        if let Some((op, other)) = other {
            let other = self.input(other, 1)?;
            values = values.map(|value| self.temporary(op, Type::PRED, [value, other.clone()].concat()));
        }
        Ok((results, values))
    }

    pub fn setp(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let comparison = suffixes.comparison()?;
        if let (Comparison { pure, mode: None, combine: None }, [Operand::Register(_), ..]) = (comparison, operands) {
            return self.pure(pure, operands);
        }
        let (results, values) = self.compare(comparison, operands)?;
        let results = if let Operand::Pair(pair) = results { pair.as_slice() } else { std::slice::from_ref(results) };
        for (result, value) in results.iter().zip(values) {
            let output = self.output(result, 1)?;
            self.copy(&value, &output);
        }
        Ok(())
    }

    pub fn set(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let if_true = match suffixes.ty()? {
            Type::U32 | Type::S32 => u32::MAX,
            Type { class: Class::Float, bits: 32 } => 1f32.to_bits(),
            _ => return unsupported(),
        };
        let (result, [truth, _]) = self.compare(suffixes.comparison()?, operands)?;
        let inputs = vec![self.constant(if_true), self.constant(0), truth[0]];
        self.output(result, 32).map(|output| self.compute(Op::Selp, Type::U32, inputs, output))
    }

    pub fn slct(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (ty, sign_type, [result, a, b, sign]) = (suffixes.ty()?.as_integer(), suffixes.ty()?, exactly(operands)?);
        let sign = vec![self.input(sign, 32)?[0], self.constant(0)];
        let takes_first = match sign_type {
            _ if Pure::of(Op::Selp, ty).is_none() => return unsupported(),
            Type::S32 => self.temporary(Op::Ge, sign_type, sign),
            Type { class: Class::Float, bits: 32 } => self.float_temporary(
                Op::FloatCompare,
                sign_type,
                Mode { detail: GREATER | EQUAL, ..suffixes.mode() },
                sign,
            ),
            _ => return unsupported(),
        };
        let inputs = [self.input(a, ty.bits)?, self.input(b, ty.bits)?, takes_first];
        self.output(result, ty.bits).map(|outputs| self.compute(Op::Selp, ty, inputs.concat(), outputs))
    }

    pub fn isspacep(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let takes_any_block = !self.has_ranks || suffixes.0.contains(&"shared::cluster");
        let (Some(space), [result, address]) = (suffixes.space(), exactly(operands)?) else { return unsupported() };
        // As on a GPU, the windows of constants and parameters count as global memory.
        let (spaces, op, join) = match space {
            Space::Global => ([Space::Shared, Space::Local], Op::Ne, Op::And),
            _ => ([space; 2], Op::Eq, Op::Or),
        };
        let address = self.input(address, 64)?;
        let high = address[1];
        if space == Space::Shared && !takes_any_block {
            let (base, ranks) = (self.code.preset(Preset::SharedBase), self.constant(u32::MAX << RANK_SHIFT));
            let rank = self.temporary(Op::And, Type::B32, vec![address[0], ranks])[0];
            let inputs = vec![rank, high, base, self.constant((window(space) >> 32) as u32)];
            return self.output(result, 1).map(|output| self.compute(Op::Eq, Type::U64, inputs, output));
        }
        let tests = spaces.map(|space| {
            let window_high = self.constant((window(space) >> 32) as u32);
            self.temporary(op, Type::U32, vec![high, window_high])[0]
        });
        self.output(result, 1).map(|output| self.compute(join, Type::PRED, tests.into(), output))
    }
}
