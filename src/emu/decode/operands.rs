//! Translates operands (registers, constants, special registers, variables and addresses) to slots.

use super::{decoder::Decoder, gather::code_address, syntax::Decoded};
use crate::emu::program::{Action, Address, Home, Preset, Reach, Slot, window};
use crate::ptx::ast::{Operand, RegisterId, Space, Statement, Type};
use crate::ptx::isa::Op;

/// The preset for a special register such as `%tid.x`, if the emulator has it.
fn special(name: &str) -> Option<Preset> {
    let mask = |below, equal, above| Preset::LaneMask { below, equal, above };
    let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
    Some(match (stem, ["x", "y", "z"].iter().position(|&letter| letter == axis)) {
        ("%tid", Some(axis)) => Preset::Thread(axis),
        ("%ntid", Some(axis)) => Preset::BlockSize(axis),
        ("%ctaid", Some(axis)) => Preset::Block(axis),
        ("%nctaid", Some(axis)) => Preset::GridSize(axis),
        ("%clusterid", Some(axis)) => Preset::Cluster(axis),
        ("%nclusterid", Some(axis)) => Preset::Clusters(axis),
        ("%cluster_ctaid", Some(axis)) => Preset::BlockInCluster(axis),
        ("%cluster_nctaid", Some(axis)) => Preset::ClusterSize(axis),
        _ => match name {
            "%cluster_ctarank" => Preset::Rank,
            "%cluster_nctarank" => Preset::Ranks,
            "%is_explicit_cluster" => Preset::HasClusters,
            "%total_smem_size" => Preset::SharedBytes,
            // CUDA's grid barrier finds its counter through these two.
            "%envreg1" => Preset::WorkspaceHigh,
            "%envreg2" => Preset::Constant(0),
            "%laneid" => Preset::Lane,
            "%warpid" => Preset::Warp,
            "%lanemask_lt" => mask(true, false, false),
            "%lanemask_le" => mask(true, true, false),
            "%lanemask_eq" => mask(false, true, false),
            "%lanemask_ge" => mask(false, true, true),
            "%lanemask_gt" => mask(false, false, true),
            "%dynamic_smem_size" => Preset::DynamicSharedBytes,
            "%smid" => Preset::Multiprocessor,
            "%nsmid" => Preset::Multiprocessors,
            "%reserved_smem_offset_1" => Preset::Reserved,
            _ => return None,
        },
    })
}

fn describe(bits: u8) -> String {
    if bits == 1 { "a predicate".to_owned() } else { format!("{bits} bits") }
}

impl Decoder<'_> {
    /// The slot that holds the constant `bits`.
    pub fn constant(&mut self, bits: u32) -> Slot {
        self.code.preset(Preset::Constant(bits))
    }

    /// The slots of a constant that is `bits` wide, low word first.
    pub fn immediate(&mut self, value: i64, bits: u8) -> Vec<Slot> {
        let value = if bits == 1 { (value != 0).into() } else { value };
        (0..bits.div_ceil(32).min(2)).map(|word| self.constant((value >> (32 * word)) as u32)).collect()
    }

    /// The slots of a register, low word first.
    pub fn register(&self, id: RegisterId) -> Vec<Slot> {
        let words = self.kernel.registers[id].ty.bits.div_ceil(32);
        (self.code.registers[id]..).take(words.into()).collect()
    }

    /// The width in bits of `operand` if it is a register, and `otherwise` if it is not.
    pub fn width(&self, operand: &Operand, otherwise: u8) -> u8 {
        if let Operand::Register(id) = operand { self.kernel.registers[*id].ty.bits } else { otherwise }
    }

    fn sized_register(&self, id: RegisterId, bits: u8) -> Decoded<Vec<Slot>> {
        let register = &self.kernel.registers[id];
        if register.ty.bits != bits {
            let [actual, needed] = [register.ty.bits, bits].map(describe);
            return Err(format!("`{}` is {actual}, where it needs {needed}", register.source_name()));
        }
        Ok(self.register(id))
    }

    /// The slots of a source operand, which must be `bits` wide. This may emit operations, for example to negate `!p`.
    pub fn input(&mut self, operand: &Operand, bits: u8) -> Decoded<Vec<Slot>> {
        match operand {
            Operand::Register(id) => self.sized_register(*id, bits),
            Operand::Immediate(value) if bits <= 64 => Ok(self.immediate(*value, bits)),
            Operand::Float(float) if bits <= 64 => Ok(self.immediate(float.bits(bits), bits)),
            Operand::Not(id) if bits == 1 => Ok(self.temporary(Op::Not, Type::PRED, self.sized_register(*id, 1)?)),
            Operand::Special(name) if matches!((&**name, bits), ("%clock", 32) | ("%clock64" | "%globaltimer", 64)) => {
                let time = self.fresh(usize::from(bits / 32));
                self.emit(Action::Clock, Vec::new(), time.clone());
                Ok(time)
            }
            Operand::Name(name) if bits <= 64 => match code_address(self.module, name) {
                Some(address) => Ok(self.immediate(address, bits)),
                None => Err(format!("`{name:.80}` is not a `.func` with a body in this module")),
            },
            Operand::Special(name) => match special(name) {
                Some(_)
                    if name.contains("cluster")
                        && let Err(reason) = self.require(90, (7, 8)) =>
                {
                    Err(reason)
                }
                Some(preset @ Preset::HasClusters) if bits == 1 => Ok(vec![self.code.preset(preset)]),
                Some(Preset::HasClusters) => Err(format!("`{name}` is a predicate, where it needs {bits} bits")),
                Some(preset) if matches!(bits, 16 | 32) => Ok(vec![self.code.preset(preset)]),
                Some(_) => Err(format!("`{name}` is 32 bits, where it needs {}", describe(bits))),
                None => Err(format!("`{name:.40}` is not declared, nor a special register that the emulator has")),
            },
            Operand::Variable(id, offset) if matches!(bits, 32 | 64) => {
                let home @ &Home { space, .. } = &self.layout.homes[self.homes[id]];
                let mut slots = self.immediate((home.pointer() as i64).wrapping_add(*offset), bits);
                if space == Space::Global {
                    let high = slots.get_mut(1).ok_or("the address of a global variable needs 64 bits")?;
                    let base = self.code.preset(Preset::GlobalsHigh);
                    *high = self.temporary(Op::Add, Type::U32, vec![base, *high])[0];
                } else if let (Space::Local, Some(stack)) = (space, self.stack) {
                    slots[0] = self.temporary(Op::Add, Type::U32, vec![stack.frame, slots[0]])[0];
                } else if space == Space::Shared && self.has_ranks {
                    let base = self.code.preset(Preset::SharedBase);
                    slots[0] = self.temporary(Op::Add, Type::U32, vec![base, slots[0]])[0];
                }
                Ok(slots)
            }
            _ => Err(format!("an operand should be a register or a constant of {}", describe(bits))),
        }
    }

    /// The slots of several source operands, in order. Each must be `bits` wide.
    pub fn inputs(&mut self, operands: &[Operand], bits: u8) -> Decoded<Vec<Slot>> {
        Ok(operands.iter().map(|operand| self.input(operand, bits)).collect::<Decoded<Vec<_>>>()?.concat())
    }

    /// The slots that hold the low `bits` of a source operand. Conversions and stores may read from a wider register.
    pub fn low_input(&mut self, operand: &Operand, bits: u8) -> Decoded<Vec<Slot>> {
        let width = if matches!(operand, Operand::Special(_)) { 32 } else { self.width(operand, bits) };
        let mut slots = self.input(operand, width.max(bits))?;
        slots.truncate(bits.div_ceil(32).into());
        Ok(slots)
    }

    /// The slots of a destination operand, which must be `bits` wide. The sink `_` gets new slots that nothing reads.
    pub fn output(&mut self, operand: &Operand, bits: u8) -> Decoded<Vec<Slot>> {
        match operand {
            Operand::Register(id) => self.sized_register(*id, bits),
            Operand::Sink => Ok(self.fresh(bits.div_ceil(32).into())),
            _ => Err("the destination must be a register".to_owned()),
        }
    }

    /// Writes a value of type `ty` to a register. If the register is wider, the value is sign- or zero-extended as `ty`
    /// requires.
    pub fn extend_into(&mut self, operand: &Operand, ty: Type, mut value: Vec<Slot>) -> Decoded {
        let width = self.width(operand, ty.bits).clamp(ty.bits, ty.bits.max(64));
        let outputs = self.output(operand, width)?;
        if width > ty.bits {
            value = self.temporary(Op::Extend, ty.as_integer(), value);
        }
        self.copy(&value, &outputs);
        Ok(())
    }

    /// Decodes `[base + offset]` for an instruction that names `space`, or no state space. Returns the address and the
    /// two slots of its base.
    pub fn address(&mut self, operand: &Operand, space: Option<Space>) -> Decoded<(Address, Vec<Slot>)> {
        let Operand::Address(base, offset) = operand else {
            return Err("an address must be written `[base + offset]`".to_owned());
        };
        let reach = match (space, self.kernel.body.get(self.statement)) {
            _ if !self.has_ranks => Reach::Unranked,
            (None, _) => Reach::Cluster,
            (_, Some(Statement::Instruction(instruction))) if instruction.opcode.contains("::cluster") => {
                Reach::Cluster
            }
            _ => Reach::Block,
        };
        let mut address = Address { space, offset: *offset, is_tagged: self.options.bound_variables, reach };
        if let Operand::Variable(id, _) = **base {
            let (variable, home) = (&self.module.variables[id], self.layout.homes[self.homes[&id]].space);
            if space.is_some_and(|space| space != variable.space && space != home) {
                return Err(format!("`{}` is in {} memory", variable.name, variable.space.name()));
            }
            address.space = Some(home);
        } else if space == Some(Space::Param) && self.routine + 1 < self.routines.len() {
            address.space = Some(Space::Local);
        }
        let short = self.width(base, 64) == 32 && address.space.is_some_and(|space| space != Space::Global);
        let mut slots = self.input(base, if short { 32 } else { 64 })?;
        slots.resize(2, self.constant(0));
        Ok((address, slots))
    }

    /// Converts an address in `space` to a generic address if `op` is `Add`, and back if it is `Sub`.
    pub fn shift_by_window(&mut self, op: Op, space: Space, mut address: Vec<Slot>) -> Vec<Slot> {
        if space != Space::Global {
            address.extend(self.immediate(window(space) as i64, 64));
            address = self.temporary(op, Type::U64, address);
        }
        address
    }
}
