//! Decodes loads, stores, atomics and `cvta`, and the instructions that only advise the caches.

use super::decoder::Decoder;
use super::syntax::{COMBINING, Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Atomic, Semantics};
use crate::ptx::ast::{Class, Operand, Type};
use crate::ptx::isa::{Op, Pure};

impl Suffixes<'_> {
    /// Removes the cache hints, which do not affect any result.
    pub fn cache_hints(&mut self) {
        self.any_of(&["ca", "cg", "cs", "lu", "cv", "wb", "wt"]);
        self.find(|suffix| (suffix.starts_with("L1::evict_") || suffix == "L1::no_allocate").then_some(()));
        self.any_of(&["L2::64B", "L2::128B", "L2::256B"]);
    }

    /// Removes the vector and type suffixes of a load or store. Returns the element type, the elements of `data`, and
    /// the total size in bytes.
    pub fn shape<'o>(&mut self, data: &'o Operand) -> Decoded<(Type, &'o [Operand], u8)> {
        let (count, ty) = (self.choice(&[("v2", 2), ("v4", 4)]).unwrap_or(1), self.ty()?);
        let elements =
            if let Operand::Vector(elements) = data { elements.as_slice() } else { std::slice::from_ref(data) };
        let bytes = count * ty.bytes() as u8;
        if elements.len() != usize::from(count) || bytes > 16 || ty == Type::PRED {
            return Err(format!("{count} x .{ty} needs {count} data registers, and must fit in 16 bytes"));
        }
        Ok((ty, elements, bytes))
    }
}

impl Decoder<'_> {
    /// The operands of an instruction, without the cache policy that `.L2::cache_hint` adds to them.
    pub fn without_policy<'o>(&mut self, suffixes: &mut Suffixes, operands: &'o [Operand]) -> Decoded<&'o [Operand]> {
        match operands {
            [rest @ .., policy] if suffixes.has("L2::cache_hint") => {
                self.input(policy, 64).map(|_| rest).map_err(|_| "its last operand must be a 64-bit policy".to_owned())
            }
            _ => Ok(operands),
        }
    }

    /// `prefetch`, `prefetchu`, `applypriority` and `discard`.
    pub fn cache_control(&mut self, name: &str, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        suffixes.any_of(&["L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"]);
        let address =
            if name.starts_with("prefetch") { &exactly::<1>(operands)?[0] } else { &exactly::<2>(operands)?[0] };
        self.address(address, suffixes.space()).map(|_| self.emit(Action::Nothing, Vec::new(), Vec::new()))
    }

    /// `createpolicy`. A policy is opaque and changes no result, so every policy is zero.
    pub fn create_policy(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let counts = [("fractional", [1, 2]), ("range", [4, 4]), ("cvt", [2, 2])];
        let Some([fewest, most]) = suffixes.choice(&counts) else { return unsupported() };
        if !(fewest..=most).contains(&operands.len()) {
            return Err(format!("it takes {most} operands, not {}", operands.len()));
        }
        // The grammar checks the other modifiers.
        suffixes.0.clear();
        let zero = self.immediate(0, 64);
        self.output(&operands[0], 64).map(|policy| self.copy(&zero, &policy))
    }

    pub fn cvta(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let op = if suffixes.has("to") { Op::Sub } else { Op::Add };
        let (Some(space), true) = (suffixes.space(), suffixes.has("u64")) else { return unsupported() };
        let [to, from] = exactly(operands)?;
        let (address, outputs) = (self.input(from, 64)?, self.output(to, 64)?);
        let address = self.shift_by_window(op, space, address);
        self.copy(&address, &outputs);
        Ok(())
    }

    /// Decodes `ldu` if `is_uniform`, and otherwise `ld`.
    pub fn load(&mut self, is_uniform: bool, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let [data, address] = exactly(operands)?;
        let (address, inputs) = self.address(address, suffixes.space())?;
        let default = if suffixes.has("nc") || is_uniform { Semantics::NonCoherent } else { Semantics::Weak };
        let ordering = suffixes.ordering(default);
        let (ty, elements, bytes) = suffixes.shape(data)?;
        suffixes.cache_hints();
        let action = Action::Load { address, bytes, ordering };
        if ty.bits >= 32 && elements.iter().all(|element| self.width(element, ty.bits) == ty.bits) {
            let outputs = elements.iter().map(|element| self.output(element, ty.bits)).collect::<Decoded<Vec<_>>>()?;
            self.emit(action, inputs, outputs.concat());
            return Ok(());
        }
        let words = self.fresh(bytes.div_ceil(4).into());
        self.emit(action, inputs, words.clone());
        for (index, element) in elements.iter().enumerate() {
            let value = self.unpack(&words, index, ty.bits);
            self.extend_into(element, ty, value)?;
        }
        Ok(())
    }

    pub fn store(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let [address, data] = exactly(operands)?;
        let (address, mut inputs) = self.address(address, suffixes.space())?;
        let ordering = suffixes.ordering(Semantics::Weak);
        let (ty, elements, bytes) = suffixes.shape(data)?;
        suffixes.cache_hints();
        let elements = elements.iter().map(|element| self.low_input(element, ty.bits)).collect::<Decoded<Vec<_>>>()?;
        inputs.extend(self.pack(&elements.concat(), ty.bits));
        self.emit(Action::Store { address, bytes, ordering }, inputs, Vec::new());
        Ok(())
    }

    /// Decodes `atom` if `returns` is true, and otherwise `red`, which does not return the old value.
    pub fn atomic(&mut self, returns: bool, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (space, ordering, ty) = (suffixes.space(), suffixes.ordering(Semantics::Relaxed), suffixes.ty()?);
        let atomic = match suffixes.choice(&COMBINING) {
            Some(op) => Pure::of(op, ty).map(Atomic::Apply),
            None if ty.class == Class::Bits && returns => {
                suffixes.choice(&[("exch", Atomic::Exchange), ("cas", Atomic::CompareAndSwap)])
            }
            None if ty == Type::U32 => suffixes.choice(&[("inc", Atomic::Increment), ("dec", Atomic::Decrement)]),
            None => None,
        };
        let Some(atomic) = atomic else { return unsupported() };
        let (min_bits, values) = match atomic {
            Atomic::CompareAndSwap => (16, 2),
            Atomic::Apply(_) | Atomic::Exchange | Atomic::Increment | Atomic::Decrement => (32, 1),
        };
        if ty.bits < min_bits {
            return unsupported();
        }
        let count = usize::from(returns) + 1 + values;
        if operands.len() != count {
            return Err(format!("it takes {count} operands, not {}", operands.len()));
        }
        let outputs = self.output(if returns { &operands[0] } else { &Operand::Sink }, ty.bits)?;
        let (address, mut inputs) = self.address(&operands[usize::from(returns)], space)?;
        inputs.extend(self.inputs(&operands[1 + usize::from(returns)..], ty.bits)?);
        self.emit(Action::Atomic { address, atomic, bytes: ty.bytes() as u8, ordering }, inputs, outputs);
        Ok(())
    }
}
