//! Rewrites the rare forms of operands into the usual ones, so that the rest of the decoder need not know them.
//!
//! | operand | becomes |
//! |---|---|
//! | `v + 1` | a new register, which an `add` sets |
//! | `array[3]`, `array[i + 1]` | an address, computed first if the index is a register |
//! | `@%is_explicit_cluster`, `!%is_explicit_cluster` | a new predicate |
//! | `%tid`, `%tid.w` | `{%tid.x, %tid.y, %tid.z, %tid.w}`, and a register that holds zero |
//! | `[x].unified`, and `{a}` in a scalar load or store | `[x]`, `a` |
//!
//! The added instructions have the place and the guard of the one that needs them.

use crate::ptx::ast::{Class, Function, Instruction, Modifier, Module, Operand, Register, Statement, Type, Variable};
use crate::ptx::ast::{RegisterId, VariableId};

/// The special registers that are vectors of four. Their fourth part is always zero.
const VECTORS: [&str; 8] =
    ["%tid", "%ntid", "%ctaid", "%nctaid", "%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid"];

fn is_rare(operand: &Operand) -> bool {
    match operand {
        Operand::Modified(..) | Operand::Element(_) => true,
        Operand::Special(name) => VECTORS.contains(&name.strip_suffix(".w").unwrap_or(name)),
        Operand::Vector(parts) => parts.len() == 1 || parts.iter().any(is_rare),
        _ => false,
    }
}

fn needs_lowering(instruction: &Instruction) -> bool {
    matches!(instruction.guard, Some(Operand::Special(_) | Operand::Modified(..)))
        || instruction.operands.iter().any(is_rare)
}

/// Builds the instructions that stand for one instruction.
struct Lowering<'a> {
    module: &'a Module,
    function: &'a mut Function,
    /// The instruction, without its operands.
    original: Instruction,
}

impl Lowering<'_> {
    /// Appends an instruction that sets a new register of type `ty` from `inputs`, and returns that register.
    fn compute(&mut self, opcode: String, ty: Type, inputs: Vec<Operand>) -> RegisterId {
        let id = self.function.registers.len();
        let name = format!("operand${id}");
        self.function.registers.push(Register { name, ty, in_vector: false, is_half_pair: false });
        let operands = [vec![Operand::Register(id)], inputs].concat();
        let wrap = self.original.wrap.filter(|_| ["add", "sub", "mad"].iter().any(|sum| opcode.starts_with(sum)));
        self.function.body.push(Statement::Instruction(Instruction {
            opcode,
            operands,
            wrap,
            ..self.original.clone()
        }));
        id
    }

    fn moved(&mut self, ty: Type, value: Operand) -> RegisterId {
        self.compute(format!("mov.{ty}"), ty, vec![value])
    }

    /// `base + constant`, in the width of `base`. Returns `None` if `base` is not an integer that `add` takes.
    fn sum(&mut self, base: &Operand, constant: i64) -> Option<Operand> {
        let id = if let Operand::Register(id) = *base { id } else { self.moved(Type::U32, base.clone()) };
        let ty = Some(self.function.registers[id].ty)
            .filter(|ty| ty.class != Class::Float && (16..=64).contains(&ty.bits))?;
        let opcode = format!("{}.{}", if constant < 0 { "sub" } else { "add" }, ty.as_integer());
        let inputs = vec![Operand::Register(id), Operand::Immediate(constant.wrapping_abs())];
        Some(Operand::Register(self.compute(opcode, ty, inputs)))
    }

    /// `array[index]`. It is the element's address in `mov` and `cvta`, and the element itself elsewhere.
    fn element(&mut self, array: VariableId, index: &Operand) -> Option<Operand> {
        let (&Variable { space, ty, .. }, opcode) = (&self.module.variables[array], self.original.opcode.clone());
        let (size, is_value) = (ty.bytes() as i64, matches!(self.original.name(), "mov" | "cvta"));
        let index = match self.operand(index.clone()) {
            Operand::Immediate(index) if is_value => return Some(Operand::Variable(array, index.wrapping_mul(size))),
            Operand::Immediate(index) => {
                return Some(Operand::Address(Box::new(Operand::Variable(array, 0)), index.wrapping_mul(size)));
            }
            Operand::Register(id) => id,
            special @ Operand::Special(_) => self.moved(Type::U32, special),
            _ => return None,
        };
        let wide = if is_value && opcode.ends_with("32") { Type::U32 } else { Type::U64 };
        let convert = format!("cvt.{wide}.u{}", self.function.registers[index].ty.bits);
        let index = Operand::Register(self.compute(convert, wide, vec![Operand::Register(index)]));
        let start = Operand::Register(self.moved(wide, Operand::Variable(array, 0)));
        let mut address = self.compute(format!("mad.lo.{wide}"), wide, vec![index, Operand::Immediate(size), start]);
        if is_value {
            return Some(Operand::Register(address));
        }
        if !opcode.contains(space.name()) {
            address = self.compute(format!("cvta.{}.u64", space.name()), wide, vec![Operand::Register(address)]);
        }
        Some(Operand::Address(Box::new(Operand::Register(address)), 0))
    }

    /// The usual form of `operand`. A form that has none is returned as it is, for the decoder to refuse.
    fn operand(&mut self, operand: Operand) -> Operand {
        let lowered = match &operand {
            Operand::Modified(base, Modifier::Plus(constant)) => self.sum(base, *constant),
            Operand::Modified(special, Modifier::Not) => {
                Some(Operand::Not(self.moved(Type::PRED, (**special).clone())))
            }
            Operand::Modified(address, _) if matches!(**address, Operand::Address(..)) => Some((**address).clone()),
            Operand::Element(parts) if let [Operand::Variable(array, _), index] = &parts[..] => {
                self.element(*array, index)
            }
            Operand::Special(name) if VECTORS.contains(&&**name) => {
                let parts = "xyzw".chars().map(|axis| Operand::Special(format!("{name}.{axis}")));
                Some(self.operand(Operand::Vector(parts.collect())))
            }
            Operand::Special(_) if is_rare(&operand) => {
                Some(Operand::Register(self.moved(Type::U32, Operand::Immediate(0))))
            }
            Operand::Vector(parts) if parts.len() == 1 && matches!(self.original.name(), "ld" | "ldu" | "st") => {
                Some(parts[0].clone())
            }
            Operand::Vector(parts) => {
                Some(Operand::Vector(parts.iter().map(|part| self.operand(part.clone())).collect()))
            }
            _ => None,
        };
        lowered.unwrap_or(operand)
    }

    fn instruction(mut self) {
        let operands = std::mem::take(&mut self.original.operands);
        self.original.guard = self.original.guard.take().map(|guard| match guard {
            Operand::Special(_) => Operand::Register(self.moved(Type::PRED, guard)),
            _ => self.operand(guard),
        });
        let has_result = !matches!(self.original.name(), "bar" | "barrier" | "brx" | "nanosleep")
            || self.original.opcode.contains(".red");
        let lower = |(index, operand)| match operand {
            Operand::Modified(_, Modifier::Plus(_) | Modifier::Not) | Operand::Special(_)
                if index == 0 && has_result =>
            {
                operand
            }
            // ptxas takes a negated special register only as a guard and in `mov`.
            Operand::Modified(_, Modifier::Not) if self.original.name() != "mov" => operand,
            _ => self.operand(operand),
        };
        let operands = operands.into_iter().enumerate().map(lower).collect();
        self.function.body.push(Statement::Instruction(Instruction { operands, ..self.original }));
    }
}

/// A copy of `function` that has only the usual forms of operands.
pub fn lowered(module: &Module, function: &Function) -> Function {
    let mut copy = function.clone();
    if !function.instructions().any(needs_lowering) {
        return copy;
    }
    // The new index of each statement, or of the first that was added for it.
    let mut indices = Vec::new();
    for statement in std::mem::take(&mut copy.body) {
        indices.push(copy.body.len());
        match statement {
            Statement::Instruction(original) if needs_lowering(&original) => {
                Lowering { module, function: &mut copy, original }.instruction()
            }
            _ => copy.body.push(statement),
        }
    }
    indices.push(copy.body.len());
    for scope in &mut copy.scopes {
        scope.statements = indices[scope.statements.start]..indices[scope.statements.end];
    }
    copy
}
