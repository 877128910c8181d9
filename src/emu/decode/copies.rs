//! Decodes asynchronous copies and stores, and the `mbarrier` instructions that track them.

use super::decoder::Decoder;
use super::syntax::{COMBINING, Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Address, Bulk, Group, Mbarrier, Reduction, Semantics, Slot};
use crate::ptx::ast::{Operand, Space, Type};
use crate::ptx::isa::Op;

const ON_MBARRIER: &str = "mbarrier::complete_tx::bytes";

impl Decoder<'_> {
    /// Every instruction that starts with `cp`.
    pub fn copy_async(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        if !suffixes.has("async") {
            return unsupported();
        }
        let group = if suffixes.has("bulk") { Group::Bulk } else { Group::Plain };
        if let Some(step) = suffixes.any_of(&["commit_group", "wait_group", "wait_all"]) {
            let only_reads = suffixes.has("read");
            let wait = |newest| Action::WaitCopies { group, newest, only_reads };
            let actions = match (step, operands) {
                ("commit_group", []) => vec![Action::CommitCopies(group)],
                ("wait_all", []) => vec![Action::CommitCopies(group), wait(0)],
                ("wait_group", &[Operand::Immediate(newest @ 0..=0xFFFF)]) => vec![wait(newest as u32)],
                _ => return Err("only `wait_group` takes an operand, which must be a constant".to_owned()),
            };
            actions.into_iter().for_each(|action| self.emit(action, Vec::new(), Vec::new()));
            Ok(())
        } else if group == Group::Bulk {
            self.copy_bulk(suffixes, operands)
        } else if suffixes.has("mbarrier") && suffixes.has("arrive") && suffixes.has("b64") {
            let (address, mut inputs) = self.address(&exactly::<1>(operands)?[0], suffixes.space())?;
            inputs.push(self.constant((!suffixes.has("noinc")).into()));
            self.emit(Action::Mbarrier(address, Mbarrier::ArriveAfterCopies), inputs, Vec::new());
            Ok(())
        } else {
            self.copy_plain(suffixes, operands)
        }
    }

    /// `cp.async` itself.
    fn copy_plain(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let spaces = [suffixes.space(), suffixes.space()];
        let (
            [Some(Space::Shared), Some(Space::Global)],
            [to, from, size @ Operand::Immediate(bytes @ (4 | 8 | 16)), rest @ ..],
        ) = (spaces, operands)
        else {
            return unsupported();
        };
        suffixes.cache_hints();
        let (to, to_slots) = self.address(to, Some(Space::Shared))?;
        let (from, from_slots) = self.address(from, Some(Space::Global))?;
        let filled = match rest {
            [] => self.input(size, 32)?,
            [Operand::Immediate(read)] if !(0..=*bytes).contains(read) => {
                return Err(format!("it can read from 0 to {bytes} bytes"));
            }
            [ignores_source] if self.type_of(ignores_source) == Type::PRED => {
                let choices = [self.immediate(0, 32), self.input(size, 32)?, self.input(ignores_source, 1)?];
                self.temporary(Op::Selp, Type::U32, choices.concat())
            }
            [read] => self.input(read, 32)?,
            _ => return unsupported(),
        };
        let action = Action::CopyAsync { to, from, bytes: *bytes as u8 };
        self.emit(action, [to_slots, from_slots, filled].concat(), Vec::new());
        Ok(())
    }

    /// One end of a bulk copy. If it is in a tensor of this `rank`, its coordinates are added to `coordinates`.
    fn bulk_end(
        &mut self,
        operand: &Operand,
        space: Space,
        rank: Option<usize>,
        coordinates: &mut Vec<Slot>,
    ) -> Decoded<(Address, Vec<Slot>)> {
        let Some(rank) = rank.filter(|_| space == Space::Global) else { return self.address(operand, Some(space)) };
        match operand {
            Operand::Indexed(parts)
                if let [map, Operand::Vector(place)] = &parts[..]
                    && place.len() == rank =>
            {
                *coordinates = self.inputs(place, 32)?;
                self.address(map, None)
            }
            _ => Err(format!("the tensor must be written `[map, {{x, ...}}]`, with {rank} coordinates")),
        }
    }

    /// `cp.async.bulk` and `cp.reduce.async.bulk`, with or without `.tensor`, and their prefetches.
    fn copy_bulk(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let ranks = [("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
        let rank = if suffixes.has("tensor") { suffixes.choice(&ranks) } else { None };
        suffixes.has("tile");
        let (mut extent, mut operands) = (Vec::new(), operands.iter());
        let mut next = || operands.next().ok_or("it needs more operands");
        if suffixes.has("prefetch") && suffixes.has("L2") && suffixes.has("global") {
            self.bulk_end(next()?, Space::Global, rank, &mut extent)?;
            if rank.is_none() {
                self.input(next()?, 32)?;
            }
            self.emit(Action::Nothing, Vec::new(), Vec::new());
        } else {
            let (Some(to_space), Some(from_space)) = (suffixes.space(), suffixes.space()) else { return unsupported() };
            let (to, mut inputs) = self.bulk_end(next()?, to_space, rank, &mut extent)?;
            let (from, from_slots) = self.bulk_end(next()?, from_space, rank, &mut extent)?;
            inputs.extend(from_slots);
            if rank.is_none() {
                extent = self.input(next()?, 32)?;
            }
            let mbarrier = match (to_space, from_space) {
                (Space::Shared, Space::Global | Space::Shared) if suffixes.has(ON_MBARRIER) => {
                    Some(self.address(next()?, Some(Space::Shared))?)
                }
                (Space::Global, Space::Shared) if suffixes.has("bulk_group") => None,
                _ => {
                    return Err(format!(
                        "a copy to shared memory needs `.{ON_MBARRIER}`, and one from there to global memory `.bulk_group`"
                    ));
                }
            };
            let (mbarrier, slots) = mbarrier.unzip();
            inputs.extend(slots.unwrap_or_else(|| self.immediate(0, 64)));
            let is_multicast = suffixes.has("multicast::cluster");
            inputs.extend(self.input(if is_multicast { next()? } else { &Operand::Immediate(0) }, 16)?);
            let (reduction, ty) = reduction(suffixes, rank.is_some())?;
            let bulk = Bulk { to, from, mbarrier, is_tensor: rank.is_some(), is_multicast, reduction, ty };
            self.emit(Action::CopyBulk(bulk), [inputs, extent].concat(), Vec::new());
        }
        operands.next().map_or(Ok(()), |_| Err("it has too many operands".to_owned()))
    }

    /// `red.async` if `reduces`, and otherwise `st.async`. Each is an ordinary access, and then a release that counts
    /// its bytes at an `mbarrier`.
    pub fn store_async(&mut self, reduces: bool, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let ([access @ .., mbarrier], true) = (operands, suffixes.has(ON_MBARRIER)) else { return unsupported() };
        let space = Suffixes(suffixes.0.clone()).space();
        if reduces {
            self.atomic(false, suffixes, access)?
        } else {
            self.store(suffixes, access)?
        }
        let Some(Action::Store { bytes, .. } | Action::Atomic { bytes, .. }) =
            self.code.operations.last().map(|access| access.action)
        else {
            unreachable!("the access was the last operation")
        };
        let (address, mut inputs) = self.address(mbarrier, space)?;
        inputs.extend([0, u32::from(bytes).wrapping_neg()].map(|value| self.constant(value)));
        self.emit(Action::Mbarrier(address, Mbarrier::Arrive { relaxed: false, drops: false }), inputs, Vec::new());
        Ok(())
    }

    pub fn mbarrier(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let is_remote = suffixes.0.contains(&"shared::cluster");
        let (space, true) = (suffixes.space(), suffixes.has("b64")) else { return unsupported() };
        if suffixes.has("pending_count") {
            let [count, state] = exactly(operands)?;
            let state = self.input(state, 64)?;
            return self.output(count, 32).map(|count| self.copy(&state[1..], &count));
        }
        let relaxed = suffixes.ordering(Semantics::AcquireRelease).semantics == Semantics::Relaxed;
        let drops = suffixes.has("arrive_drop");
        let (arrive, test) = (Mbarrier::Arrive { relaxed, drops }, Mbarrier::Test { relaxed });
        let count_bytes = Mbarrier::Arrive { relaxed: true, drops };
        let step = suffixes.any_of(&["init", "inval", "arrive", "complete_tx", "test_wait", "try_wait"]);
        let step = step.or(drops.then_some("arrive"));
        let (expects, parity) = (suffixes.has("expect_tx"), suffixes.has("parity"));
        let (zero, one, sink) = (&Operand::Immediate(0), &Operand::Immediate(1), &Operand::Sink);
        let (kind, result, address, values) = match (step, operands) {
            (Some("init"), [address, count]) => (Mbarrier::Init, sink, address, vec![count]),
            (Some("inval"), [address]) => (Mbarrier::Invalidate, sink, address, vec![zero]),
            (Some("arrive"), [state, address, bytes]) if expects => (arrive, state, address, vec![one, bytes]),
            (Some("arrive"), [state, address, count]) => {
                if !suffixes.has("noComplete") {
                    self.require(90, (7, 8))?;
                }
                (arrive, state, address, vec![count, zero])
            }
            (Some("arrive"), [state, address]) if !expects => (arrive, state, address, vec![one, zero]),
            (None, [address, bytes]) if expects => (count_bytes, sink, address, vec![zero, bytes]),
            (Some("complete_tx"), [address, bytes]) => (count_bytes, sink, address, vec![zero, bytes]),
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
            Mbarrier::Init | Mbarrier::Invalidate | Mbarrier::ArriveAfterCopies => (32, 1),
            Mbarrier::Arrive { .. } => (32, 64),
            Mbarrier::Test { .. } => (if parity { 32 } else { 64 }, 1),
        };
        let (address, mut inputs) = self.address(address, space)?;
        for value in values {
            inputs.push(self.input(value, value_bits)?[0]);
        }
        if step == Some("complete_tx") {
            inputs[3] = self.temporary(Op::Neg, Type::S32, vec![inputs[3]])[0];
        }
        let outputs = self.output(result, result_bits)?;
        self.emit(Action::Mbarrier(address, kind), inputs, outputs);
        Ok(())
    }
}

/// Removes the suffixes that make a bulk copy a reduction, and returns it with the type of its elements.
fn reduction(suffixes: &mut Suffixes, is_tensor: bool) -> Decoded<(Option<Reduction>, Type)> {
    if !suffixes.has("reduce") {
        return Ok((None, Type::U32));
    }
    let counting = suffixes.choice(&[("inc", Reduction::Increment), ("dec", Reduction::Decrement)]);
    let reduction = counting.or_else(|| suffixes.choice(&COMBINING).map(Reduction::Apply));
    let ty = if is_tensor { Type::U32 } else { suffixes.ty()? };
    if reduction.and_then(|reduction| reduction.on(ty)).is_some() { Ok((reduction, ty)) } else { unsupported() }
}
