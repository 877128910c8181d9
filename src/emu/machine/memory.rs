//! Loads, stores and atomics. Every access is checked for bounds and alignment.

use super::{Block, Stepped};
use crate::emu::domain::Row;
use crate::emu::fault::FaultKind;
use crate::emu::program::{Address, Atomic, Operation, Slot};
use crate::emu::{Domain, GlobalMemory, LANES, lanes_of};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::{Op, Pure};

/// Where a space appears among generic addresses. Each has 2^32 bytes there, below every buffer.
pub const fn window(space: Space) -> u64 {
    (space as u64) << 36
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub space: Space,
    pub address: u64,
}

impl Address {
    /// Where it points if its two slots hold `base`.
    #[inline(always)]
    pub fn resolve(self, base: u64) -> Location {
        let full = base.wrapping_add_signed(self.offset);
        let in_window = || Space::ALL.into_iter().find(|&space| window(space) >> 32 == full >> 32);
        // As on a GPU, the windows of constants and parameters can be read as global memory.
        let space = match self.space {
            None => in_window(),
            Some(Space::Global) => in_window().filter(|space| matches!(space, Space::Const | Space::Param)),
            named => named,
        };
        let space = space.unwrap_or(Space::Global);
        // The small spaces have 32-bit addresses, and nvcc relies on their wrapping.
        Location { space, address: if space == Space::Global { full } else { full & 0xFFFF_FFFF } }
    }
}

/// What an access does, for its checks and their messages.
#[derive(Clone, Copy)]
pub struct Use {
    pub bytes: u64,
    pub align: u64,
    pub writes: bool,
}

impl Use {
    pub fn whole(bytes: u64, writes: bool) -> Self {
        Self { bytes, align: bytes, writes }
    }

    #[cold]
    fn refuse<T>(self, kind: FaultKind, lane: usize, at: Location, reason: &str) -> Stepped<T> {
        let verb = if self.writes { "write" } else { "read" };
        kind.at(
            lane,
            format!("a {verb} of {} bytes at {} address {:#x}: {reason}", self.bytes, at.space.name(), at.address),
        )
    }
}

impl<D: Domain> Block<'_, D> {
    pub(super) fn capacity(&self, space: Space) -> u64 {
        if space == Space::Shared { self.grid.shared_bytes() } else { self.grid.program.layout.bytes[space as usize] }
    }

    /// Where the two `slots` point in one lane of the current warp.
    pub(super) fn locate(
        &self,
        address: Address,
        slots: &[Slot],
        lane: usize,
        what: Use,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped<Location> {
        let warp = &self.warps[self.current];
        let base = u64::from(warp.known(slots[1], lane)?) << 32 | u64::from(warp.known(slots[0], lane)?);
        self.checked(address.resolve(base), lane, what, global)
    }

    #[inline(always)]
    pub(super) fn checked(
        &self,
        at: Location,
        lane: usize,
        what: Use,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped<Location> {
        let space = at.space;
        if space == Space::Global {
            if let Err(reason) = global.check(at.address, what.bytes) {
                return what.refuse(FaultKind::OutOfBounds, lane, at, &reason);
            }
        } else if at.address + what.bytes > self.capacity(space) {
            return what.refuse(
                FaultKind::OutOfBounds,
                lane,
                at,
                &format!("that memory has {} bytes", self.capacity(space)),
            );
        } else if what.writes && matches!(space, Space::Const | Space::Param) {
            return what.refuse(FaultKind::Illegal, lane, at, "that memory is read-only");
        }
        if at.address & (what.align - 1) != 0 {
            return what.refuse(FaultKind::Misaligned, lane, at, &format!("it is not aligned to {} bytes", what.align));
        }
        Ok(at)
    }

    /// Reads whole words, starting with the one that holds `at`, as a lane of a warp sees them.
    pub(super) fn fetch(
        &self,
        at: Location,
        (warp, lane): (usize, usize),
        words: &mut [D::Word],
        global: &impl GlobalMemory<D::Word>,
    ) {
        let range = (at.address / 4) as usize..(at.address / 4) as usize + words.len();
        match at.space {
            Space::Global => global.read(at.address & !3, words),
            Space::Shared => words.copy_from_slice(&self.shared[range]),
            Space::Local => {
                for (word, index) in words.iter_mut().zip(range) {
                    *word = self.warps[warp].local.get(index).map_or(D::undefined(), |row| row.0[lane]);
                }
            }
            Space::Const | Space::Param => {
                let image = if at.space == Space::Const { &self.grid.constants } else { &self.grid.parameters };
                words.iter_mut().zip(&image[range]).for_each(|(word, &bits)| *word = D::constant(bits));
            }
        }
    }

    fn write(&mut self, at: Location, lane: usize, words: &[D::Word], global: &impl GlobalMemory<D::Word>) {
        let range = (at.address / 4) as usize..(at.address / 4) as usize + words.len();
        match at.space {
            Space::Global => {
                self.stored += 4 * words.len() as u64;
                global.write(at.address & !3, words);
            }
            Space::Shared => self.shared[range].copy_from_slice(words),
            Space::Local => {
                let local = &mut self.warps[self.current].local;
                local.resize(local.len().max(range.end), Row([D::undefined(); LANES]));
                local[range].iter_mut().zip(words).for_each(|(row, &word)| row.0[lane] = word);
            }
            Space::Const | Space::Param => unreachable!("`locate` refuses to write there"),
        }
    }

    pub(super) fn apply(&mut self, op: Op, ty: Type, inputs: &[D::Word]) -> D::Word {
        self.domain.apply(Pure::of(op, ty).expect("the machine uses forms that exist"), inputs)[0]
    }

    pub(super) fn load(
        &mut self,
        operation: &Operation,
        address: Address,
        bytes: u8,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        if self.whole_warp::<false>(operation, address, bytes, active, global) {
            return Ok(());
        }
        let bytes = u32::from(bytes);
        let (slots, outputs) = (&operation.inputs[..2], &operation.outputs[..bytes.div_ceil(4) as usize]);
        for lane in lanes_of(active) {
            let at = self.locate(address, slots, lane, Use::whole(bytes.into(), false), global)?;
            let mut words = [D::undefined(); 4];
            self.fetch(at, (self.current, lane), &mut words[..outputs.len()], global);
            if bytes < 4 {
                words[0] = self.apply(
                    Op::Bfe,
                    Type::U32,
                    &[words[0], D::constant(at.address as u32 % 4 * 8), D::constant(8 * bytes)],
                );
            }
            let warp = &mut self.warps[self.current];
            outputs.iter().zip(words).for_each(|(&slot, word)| warp.set(slot, lane, word));
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        operation: &Operation,
        address: Address,
        bytes: u8,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        if self.whole_warp::<true>(operation, address, bytes, active, global) {
            return Ok(());
        }
        let bytes = u32::from(bytes);
        let (slots, values) = operation.inputs[..2 + bytes.div_ceil(4) as usize].split_at(2);
        for lane in lanes_of(active) {
            let at = self.locate(address, slots, lane, Use::whole(bytes.into(), true), global)?;
            let mut words = [D::undefined(); 4];
            words.iter_mut().zip(values).for_each(|(word, &slot)| *word = self.warps[self.current].get(slot, lane));
            if bytes < 4 {
                self.fetch(at, (self.current, lane), &mut words[1..2], global);
                let field = [words[0], words[1], D::constant(at.address as u32 % 4 * 8), D::constant(8 * bytes)];
                words[0] = self.apply(Op::Bfi, Type::B32, &field);
            }
            self.write(at, lane, &words[..values.len()], global);
        }
        Ok(())
    }

    /// The lanes take their turns in order.
    pub(super) fn atomic(
        &mut self,
        operation: &Operation,
        address: Address,
        atomic: Atomic,
        bytes: u8,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        let width = operation.outputs.len();
        for lane in lanes_of(active) {
            let what = Use::whole(bytes.into(), true);
            let at = self.locate(address, &operation.inputs, lane, what, global)?;
            if at.space == Space::Local {
                return what.refuse(FaultKind::Illegal, lane, at, "atomics work on global and shared memory");
            }
            // The old value, and then the operands.
            let mut words = vec![D::undefined(); width];
            self.fetch(at, (self.current, lane), &mut words, global);
            words.extend(operation.inputs[2..].iter().map(|&slot| self.warps[self.current].get(slot, lane)));
            let (whole, field) = (words[0], [D::constant(at.address as u32 % 4 * 8), D::constant(16)]);
            if bytes == 2 {
                words[0] = self.apply(Op::Bfe, Type::U32, &[whole, field[0], field[1]]);
                words[1] = self.apply(Op::And, Type::B32, &[words[1], D::constant(0xFFFF)]);
            }
            let mut new = self.combine(atomic, &words, width);
            if bytes == 2 {
                new[0] = self.apply(Op::Bfi, Type::B32, &[new[0], whole, field[0], field[1]]);
            }
            self.write(at, lane, &new[..width], global);
            operation
                .outputs
                .iter()
                .zip(words)
                .for_each(|(&slot, word)| self.warps[self.current].set(slot, lane, word));
        }
        Ok(())
    }

    fn combine(&mut self, atomic: Atomic, words: &[D::Word], width: usize) -> Vec<D::Word> {
        let (zero, one) = (D::constant(0), D::constant(1));
        let (old, operand) = (words[0], words[width]);
        match atomic {
            Atomic::Apply(pure) => self.domain.apply(pure, words).to_vec(),
            Atomic::Exchange => words[width..].to_vec(),
            Atomic::CompareAndSwap => {
                let equal = (0..width).fold(one, |all, word| {
                    let equal = self.apply(Op::Eq, Type::U32, &[words[word], words[width + word]]);
                    self.apply(Op::And, Type::PRED, &[all, equal])
                });
                (0..width)
                    .map(|word| self.apply(Op::Selp, Type::U32, &[words[2 * width + word], words[word], equal]))
                    .collect()
            }
            Atomic::Increment => {
                let (next, wraps) =
                    (self.apply(Op::Add, Type::U32, &[old, one]), self.apply(Op::Ge, Type::U32, &[old, operand]));
                vec![self.apply(Op::Selp, Type::U32, &[zero, next, wraps])]
            }
            // Zero, and anything above the bound, go to the bound.
            Atomic::Decrement => {
                let next = self.apply(Op::Sub, Type::U32, &[old, one]);
                vec![self.apply(Op::Min, Type::U32, &[next, operand])]
            }
        }
    }
}
