//! Decodes floating-point arithmetic, comparisons and conversions.
//!
//! Each becomes a pure instruction whose last input is a constant that holds its modifiers: a [`Mode`]. ptxas may fuse
//! a `mul` and an `add` that name no rounding mode into one `fma`. The emulator never does, and rounds both.

use super::decoder::Decoder;
use super::syntax::{Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Slot, window};
use crate::ptx::ast::{Class, Instruction, Operand, Space, Type};
use crate::ptx::isa::float::{Mode, Rounding, class};
use crate::ptx::isa::{Op, Pure};

/// Whether an instruction computes with `.f32` or `.f64` values. One that only moves them, as `ld` does, does not.
pub fn computes_with_floats(opcode: &str) -> bool {
    let has_float_type = opcode.as_bytes().array_windows().any(|part| matches!(part, b".f32" | b".f64"));
    has_float_type && super::float_grammar::has_forms(opcode.split('.').next().unwrap_or_default())
}

impl Suffixes<'_> {
    /// Removes and returns a rounding mode, from the four `names` that are given in the order of [`Rounding::ALL`].
    fn rounding(&mut self, names: [&str; 4]) -> Option<Rounding> {
        self.find(|suffix| names.iter().position(|&name| name == suffix)).map(|index| Rounding::ALL[index])
    }

    /// Removes and returns the modifiers that floating-point instructions share.
    pub fn mode(&mut self) -> Mode {
        Mode {
            rounding: self.rounding(["rn", "rz", "rm", "rp"]).unwrap_or_default(),
            flushes: self.has("ftz"),
            saturates: self.has("sat"),
            keeps_nan: self.has("NaN"),
            xorsign_abs: self.has("xorsign") && self.has("abs"),
            detail: 0,
        }
    }
}

impl<'a> Decoder<'a> {
    /// Decodes `instruction` and checks that ptxas accepts it. Returns `None` if it does not compute with floats.
    pub fn float(&mut self, instruction: &'a Instruction) -> Option<Decoded> {
        computes_with_floats(&instruction.opcode).then(|| self.float_instruction(instruction))
    }

    fn float_instruction(&mut self, instruction: &'a Instruction) -> Decoded {
        let suffixes = &mut Suffixes(instruction.opcode.split('.').skip(1).collect());
        let is_other_format = |suffix: &&str| {
            matches!(*suffix, "f16" | "bf16" | "tf32") || suffix.ends_with("x2") || suffix.ends_with("x4")
        };
        if suffixes.0.iter().any(is_other_format) {
            return unsupported();
        }
        // The grammar allows only modifiers that are understood below, so none is left over.
        self.check_legal(instruction)?;
        let operands = instruction.operands.as_slice();
        match instruction.name() {
            "cvt" => self.float_conversion(suffixes, operands),
            "setp" => self.setp(suffixes, operands),
            "set" => self.set(suffixes, operands),
            "slct" => self.slct(suffixes, operands),
            "selp" => self.pure(Pure::of(Op::Selp, suffixes.ty()?.as_integer()).expect("it has this width"), operands),
            "copysign" => self.copysign(suffixes.ty()?, operands),
            "testp" => self.testp(suffixes, operands),
            name @ ("min" | "max") => self.extreme(name == "min", suffixes, operands),
            name => self.float_arithmetic(name, suffixes, operands),
        }
    }

    /// Emits `op` for a destination and its sources, which all have the type `ty`.
    fn with_mode(&mut self, op: Op, ty: Type, mode: Mode, operands: &[Operand]) -> Decoded {
        let pure = Pure::of(op, ty).expect("the grammar allows only forms that exist");
        let count = pure.signature().inputs.len();
        if operands.len() != count {
            return Err(format!("it takes {count} operands, not {}", operands.len()));
        }
        self.pure(pure, &[operands, &[Operand::Immediate(mode.word().into())]].concat())
    }

    /// Emits `op` into new slots, and returns them.
    pub fn float_temporary(&mut self, op: Op, ty: Type, mode: Mode, mut inputs: Vec<Slot>) -> Vec<Slot> {
        inputs.push(self.constant(mode.word()));
        self.temporary(op, ty, inputs)
    }

    fn float_arithmetic(&mut self, name: &str, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (ty, mode, is_approximate) = (suffixes.ty()?, suffixes.mode(), suffixes.has("approx"));
        let op = match name {
            "add" => Op::FloatAdd,
            "sub" => Op::FloatSub,
            "mul" => Op::FloatMul,
            "fma" | "mad" => Op::Fma,
            "div" if is_approximate => Op::DivApprox,
            "div" if suffixes.has("full") => Op::DivFull,
            "div" => Op::FloatDiv,
            "rcp" if is_approximate => Op::RcpApprox,
            "rcp" => Op::Rcp,
            "sqrt" if is_approximate => Op::SqrtApprox,
            "sqrt" => Op::Sqrt,
            "rsqrt" => Op::Rsqrt,
            "abs" => Op::FloatAbs,
            "neg" => Op::FloatNeg,
            "sin" => Op::Sin,
            "cos" => Op::Cos,
            "lg2" => Op::Lg2,
            "ex2" => Op::Ex2,
            "tanh" => self.require(75, (7, 0)).map(|()| Op::Tanh)?,
            _ => return unsupported(),
        };
        self.with_mode(op, ty, mode, operands)
    }

    /// `min` or `max`, of two or three values.
    fn extreme(&mut self, is_min: bool, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (op, ty, mode) = (if is_min { Op::FloatMin } else { Op::FloatMax }, suffixes.ty()?, suffixes.mode());
        let of_magnitudes = suffixes.has("abs");
        if mode.xorsign_abs {
            self.require(86, (7, 2))?;
        } else if mode.keeps_nan {
            self.require(80, (7, 0))?;
        }
        let ([result, sources @ ..], 4, 32, false) = (operands, operands.len(), ty.bits, mode.xorsign_abs) else {
            if of_magnitudes {
                return Err("with two sources, `.abs` needs `.xorsign`".to_owned());
            }
            return self.with_mode(op, ty, mode, operands);
        };
        self.require(100, (8, 8))?;
        let mut values = self.inputs(sources, 32)?;
        for value in values.iter_mut().filter(|_| of_magnitudes) {
            *value = self.float_temporary(Op::FloatAbs, ty, mode, vec![*value])[0];
        }
        let first = self.float_temporary(op, ty, mode, values[..2].to_vec())[0];
        let inputs = vec![first, values[2], self.constant(mode.word())];
        self.output(result, 32).map(|output| self.compute(op, ty, inputs, output))
    }

    fn copysign(&mut self, ty: Type, operands: &[Operand]) -> Decoded {
        /// The table of `lop3` that takes each bit from a where c is set, and from b elsewhere.
        const MERGE: u32 = 0xE4;
        let [result, sign, magnitude] = exactly(operands)?;
        let (sign, mut words) = (self.input(sign, ty.bits)?, self.input(magnitude, ty.bits)?);
        let high = words.len() - 1;
        let inputs = vec![sign[high], words[high], self.constant(1 << 31), self.constant(MERGE)];
        words[high] = self.temporary(Op::Lop3, Type::B32, inputs)[0];
        self.output(result, ty.bits).map(|outputs| self.copy(&words, &outputs))
    }

    fn testp(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        use class::{INFINITE, NAN, NORMAL, SUBNORMAL};
        let classes = suffixes.choice(&[
            ("finite", NORMAL | SUBNORMAL),
            ("infinite", INFINITE),
            ("number", !NAN),
            ("notanumber", NAN),
            ("normal", NORMAL),
            ("subnormal", SUBNORMAL),
        ]);
        self.with_mode(Op::Testp, suffixes.ty()?, Mode { detail: classes.unwrap_or(0), ..Mode::default() }, operands)
    }

    /// `cvt` with a floating-point type on one side or on both.
    fn float_conversion(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (to_type, from_type, [to, from]) = (suffixes.ty()?, suffixes.ty()?, exactly(operands)?);
        if matches!(from, Operand::Special(_)) {
            return Err("operand 2 cannot be a special register; `mov` it to a register first".to_owned());
        }
        let (names_rounding, mut mode) = (suffixes.0.iter().any(|suffix| suffix.starts_with('r')), suffixes.mode());
        let to_whole = suffixes.rounding(["rni", "rzi", "rmi", "rpi"]);
        mode.rounding = to_whole.unwrap_or(mode.rounding);
        let mut value = self.low_input(from, from_type.bits)?;
        let (op, ty, mode) = match [to_type, from_type].map(|ty| ty.class == Class::Float) {
            [false, _] => (Op::ToInteger, from_type, mode.with_integer(to_type)),
            [_, false] => {
                value.resize(2, self.constant(0));
                (Op::FromInteger, to_type, mode.with_integer(from_type))
            }
            _ if to_type.bits > from_type.bits => (Op::Widen, from_type, mode),
            _ if to_type.bits < from_type.bits => (Op::Narrow, from_type, mode),
            _ if to_whole.is_some() => (Op::ToIntegral, from_type, mode),
            _ if mode.flushes || mode.saturates => (Op::Clamp, from_type, mode),
            _ => (Op::Mov, from_type.as_integer(), mode),
        };
        let (is_allowed, rule) = match op {
            Op::ToInteger => (to_whole.is_some(), "it needs `.rni`, `.rzi`, `.rmi` or `.rpi`"),
            Op::FromInteger | Op::Narrow => {
                (names_rounding && to_whole.is_none(), "it needs `.rn`, `.rz`, `.rm` or `.rp`")
            }
            _ => (!names_rounding || op == Op::ToIntegral, "its result is exact, so PTX does not allow this rounding"),
        };
        if !is_allowed {
            return Err(rule.to_owned());
        }
        if op != Op::Mov {
            value = self.float_temporary(op, ty, mode, value);
        }
        value.truncate(to_type.bits.div_ceil(32).into());
        self.extend_into(to, to_type, value)
    }

    /// The [`Mode`] with which `atom` and `red` add floats at `address`. For `.f32`, a GPU flushes subnormals in global
    /// memory, but not in shared memory.
    pub fn atomic_mode(&mut self, ty: Type, space: Option<Space>, address: &[Slot]) -> Slot {
        let [plain, flushing] = [false, true].map(|flushes| self.constant(Mode { flushes, ..Mode::default() }.word()));
        match (ty.bits, space) {
            (64, _) | (_, Some(Space::Shared)) => plain,
            (_, Some(_)) => flushing,
            (_, None) => {
                let shared = self.constant((window(Space::Shared) >> 32) as u32);
                let is_shared = self.temporary(Op::Eq, Type::U32, vec![address[1], shared])[0];
                self.temporary(Op::Selp, Type::U32, vec![plain, flushing, is_shared])[0]
            }
        }
    }
}
