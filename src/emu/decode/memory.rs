//! Decodes the instructions that take an address: loads, stores, atomics, asynchronous copies, `mbarrier`, `cvta` and
//! `prefetch`.

use super::decoder::Decoder;
use super::syntax::{COMBINING, Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Atomic, Mbarrier, Semantics};
use crate::ptx::ast::{Class, Operand, Space, Type};
use crate::ptx::isa::{Op, Pure};

impl Suffixes<'_> {
    /// Removes the cache hints, which do not affect any result.
    fn cache_hints(&mut self) {
        self.any_of(&["ca", "cg", "cs", "lu", "cv", "wb", "wt"]);
        self.find(|suffix| (suffix.starts_with("L1::evict_") || suffix == "L1::no_allocate").then_some(()));
        self.any_of(&["L2::64B", "L2::128B", "L2::256B"]);
    }

    /// Removes the vector and type suffixes of a load or store. Returns the element type, the elements of `data`, and
    /// the total size in bytes.
    fn shape<'o>(&mut self, data: &'o Operand) -> Decoded<(Type, &'o [Operand], u8)> {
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
    pub fn prefetch(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        suffixes.any_of(&["L1", "L2", "L2::evict_last", "L2::evict_normal"]);
        let [address] = exactly(operands)?;
        self.address(address, suffixes.space()).map(|_| self.emit(Action::Nothing, Vec::new(), Vec::new()))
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
            Some(Op::Add) if ty.class == Class::Float => Pure::of(Op::FloatAdd, ty).map(Atomic::Apply),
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
        if ty.class == Class::Float {
            inputs.push(self.atomic_mode(ty, address.space, &inputs));
        }
        self.emit(Action::Atomic { address, atomic, bytes: ty.bytes() as u8, ordering }, inputs, outputs);
        Ok(())
    }

    /// `cp.async` and `cp.async.bulk`, and the instructions that commit and wait for groups of copies.
    pub fn copy_async(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        if !suffixes.has("async") {
            return unsupported();
        }
        let bulk = suffixes.has("bulk");
        if let Some(step) = suffixes.any_of(&["commit_group", "wait_group", "wait_all"]) {
            let actions: &[Action] = match (step, operands) {
                _ if bulk => return unsupported(),
                ("commit_group", []) => &[Action::CommitCopies],
                ("wait_all", []) => &[Action::CommitCopies, Action::WaitCopies(0)],
                ("wait_group", &[Operand::Immediate(newest @ 0..=0xFFFF)]) => &[Action::WaitCopies(newest as u32)],
                _ => return Err("only `wait_group` takes an operand, which must be a constant".to_owned()),
            };
            actions.iter().for_each(|&action| self.emit(action, Vec::new(), Vec::new()));
            return Ok(());
        }

        let spaces = [suffixes.space(), suffixes.space()];
        let ([Some(Space::Shared), Some(Space::Global)], [to, from, size, rest @ ..]) = (spaces, operands) else {
            return unsupported();
        };
        let (to, to_slots) = self.address(to, Some(Space::Shared))?;
        let (from, from_slots) = self.address(from, Some(Space::Global))?;
        let (action, more) = match (size, rest) {
            (_, [mbarrier]) if bulk && suffixes.has("mbarrier::complete_tx::bytes") => {
                let (mbarrier, slots) = self.address(mbarrier, Some(Space::Shared))?;
                (Action::CopyBulk { to, from, mbarrier }, [slots, self.input(size, 32)?].concat())
            }
            (&Operand::Immediate(bytes @ (4 | 8 | 16)), [] | [_]) if !bulk => {
                if matches!(rest, &[Operand::Immediate(read)] if !(0..=bytes).contains(&read)) {
                    return Err(format!("it can read from 0 to {bytes} bytes"));
                }
                suffixes.cache_hints();
                (Action::CopyAsync { to, from, bytes: bytes as u8 }, self.input(rest.first().unwrap_or(size), 32)?)
            }
            _ => return unsupported(),
        };
        self.emit(action, [to_slots, from_slots, more].concat(), Vec::new());
        Ok(())
    }

    pub fn mbarrier(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let is_remote = suffixes.0.contains(&"shared::cluster");
        let (space, true) = (suffixes.space(), suffixes.has("b64")) else { return unsupported() };
        let relaxed = suffixes.ordering(Semantics::AcquireRelease).semantics == Semantics::Relaxed;
        let (arrive, test) = (Mbarrier::Arrive { relaxed }, Mbarrier::Test { relaxed });
        let step = suffixes.any_of(&["init", "inval", "arrive", "test_wait", "try_wait"]);
        let (expects, parity) = (suffixes.has("expect_tx"), suffixes.has("parity"));
        let (zero, one, sink) = (&Operand::Immediate(0), &Operand::Immediate(1), &Operand::Sink);
        let (kind, result, address, values) = match (step, operands) {
            (Some("init"), [address, count]) => (Mbarrier::Init, sink, address, vec![count]),
            (Some("inval"), [address]) => (Mbarrier::Invalidate, sink, address, vec![zero]),
            (Some("arrive"), [state, address, bytes]) if expects => (arrive, state, address, vec![one, bytes]),
            (Some("arrive"), [state, address, count]) => {
                self.require(90, (7, 8))?;
                (arrive, state, address, vec![count, zero])
            }
            (Some("arrive"), [state, address]) if !expects => (arrive, state, address, vec![one, zero]),
            (None, [address, bytes]) if expects => (arrive, sink, address, vec![zero, bytes]),
            (Some("test_wait" | "try_wait"), [over, address, phase]) => (test, over, address, vec![phase]),
            (Some("try_wait"), [over, address, phase, time_limit]) => {
                self.input(time_limit, 32)?;
                (test, over, address, vec![phase])
            }
            _ => return unsupported(),
        };
        if is_remote && result != sink {
            return Err("with `.shared::cluster`, its result must be `_`".to_owned());
        }
        let (value_bits, result_bits) = match kind {
            Mbarrier::Init | Mbarrier::Invalidate => (32, 1),
            Mbarrier::Arrive { .. } => (32, 64),
            Mbarrier::Test { .. } => (if parity { 32 } else { 64 }, 1),
        };
        let (address, mut inputs) = self.address(address, space)?;
        for value in values {
            inputs.push(self.input(value, value_bits)?[0]);
        }
        let outputs = self.output(result, result_bits)?;
        self.emit(Action::Mbarrier(address, kind), inputs, outputs);
        Ok(())
    }
}
