//! Loads, stores and atomics, one lane at a time. Every access is checked for bounds and alignment.

use super::{cluster::Cluster, executor::Executor};
use crate::emu::domain::{Domain, Row};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Address, Atomic, Location, Preset};
use crate::emu::{global::GlobalMemory, words::Words};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::Op;

/// The size, required alignment and direction of a memory access.
#[derive(Clone, Copy)]
pub struct Request {
    pub bytes: u64,
    pub align: u64,
    pub writes: bool,
}

impl Request {
    /// An access that must be aligned to its size.
    pub fn aligned(bytes: u8, writes: bool) -> Self {
        Self { bytes: bytes.into(), align: bytes.into(), writes }
    }

    #[cold]
    fn refuse(self, kind: FaultKind, lane: usize, Location { space, address }: Location, reason: &str) -> Stepped {
        let verb = if self.writes { "write" } else { "read" };
        kind.at(lane, format!("a {verb} of {} bytes at {} address {address:#x}: {reason}", self.bytes, space.name()))
    }
}

impl<D: Domain> Cluster<'_, D> {
    /// Fails if the access is out of bounds, writes to read-only memory, or is misaligned.
    #[inline(always)]
    pub(super) fn check(
        &self,
        at: Location,
        lane: usize,
        request: Request,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        let refuse = |kind, reason: &str| request.refuse(kind, lane, at, reason);
        if at.space == Space::Global {
            global.check(at.address, request.bytes).or_else(|reason| refuse(FaultKind::OutOfBounds, &reason))?;
        } else if at.space == Space::Shared {
            if !self.grid.placement.holds(at.address, request.bytes) {
                return self.refuse_shared(at, lane, request);
            }
        } else if at.address + request.bytes > self.grid.capacity(at.space) {
            return refuse(FaultKind::OutOfBounds, &format!("that memory has {} bytes", self.grid.capacity(at.space)));
        } else if request.writes && matches!(at.space, Space::Const | Space::Param) {
            return refuse(FaultKind::Illegal, "that memory is read-only");
        }
        if at.address & (request.align - 1) != 0 {
            return refuse(FaultKind::Misaligned, &format!("it is not aligned to {} bytes", request.align));
        }
        Ok(())
    }

    /// The fault of an access that lies outside the shared memory of every block of the cluster.
    #[cold]
    fn refuse_shared(&self, at: Location, lane: usize, request: Request) -> Stepped {
        let (placement, bytes) = (&self.grid.placement, self.grid.shared_bytes());
        let has_ranks = self.grid.program.has(Preset::SharedBase);
        let (address, reason) = match (at.address >> 32, placement.split(at.address)) {
            (0, (rank, offset)) if rank >= placement.ranks && (has_ranks || placement.ranks > 1) => {
                (offset, format!("it is in the block of rank {rank}, and a cluster has {} blocks", placement.ranks))
            }
            (0, (_, offset)) if placement.ranks > 1 => (offset, format!("that memory has {bytes} bytes")),
            (1, _) if (at.address as u32 as u64) < bytes => {
                (at.address as u32 as u64, "it is in another block, so it needs `.shared::cluster`".to_owned())
            }
            _ => (at.address as u32 as u64, format!("that memory has {bytes} bytes")),
        };
        request.refuse(FaultKind::OutOfBounds, lane, Location { address, ..at }, &reason)
    }

    /// Reads whole words, starting with the word that contains `at`. The warp and lane select the thread's local
    /// memory. The access must have been checked.
    #[inline]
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

    /// Writes whole words for a lane of the current warp, starting with the word that contains `at`. The access must
    /// have been checked.
    pub(super) fn write(&mut self, at: Location, lane: usize, words: &[D::Word], global: &impl GlobalMemory<D::Word>) {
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
            Space::Const | Space::Param => unreachable!("`check` refuses writes to read-only memory"),
        }
    }
}

impl Cluster<'_, Words> {
    /// Reads `count` bytes at `at` as one lane of a warp would, or says why that lane could not read them.
    pub fn bytes(
        &self,
        at: Location,
        count: u64,
        (warp, lane): (usize, usize),
        global: &impl GlobalMemory<u32>,
    ) -> Result<Vec<u8>, String> {
        let request = Request { bytes: count, align: 1, writes: false };
        self.check(at, lane, request, global).map_err(|problem| problem.message)?;
        let mut words = vec![0; (at.address % 4 + count).div_ceil(4) as usize];
        self.fetch(at, (warp, lane), &mut words, global);
        Ok(bytemuck::cast_slice(&words)[at.address as usize % 4..][..count as usize].to_vec())
    }
}

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Fails if one lane cannot make an access.
    #[inline(always)]
    pub fn check(&self, at: Location, lane: usize, request: Request) -> Stepped {
        self.cluster.check(at, lane, request, self.global)?;
        let placement = &self.cluster.grid.placement;
        let (rank, address) = placement.split(at.address);
        if placement.ranks > 1 && at.space == Space::Shared && self.cluster.has_exited(rank) {
            let reason = format!("the block of rank {rank} has exited; keep it alive with a barrier of the cluster");
            return request.refuse(FaultKind::Illegal, lane, Location { address, ..at }, &reason);
        }
        Ok(())
    }

    /// Resolves and checks one lane's address, whose base is in the inputs `first` and `first + 1`.
    pub fn locate(&self, address: Address, first: usize, lane: usize, request: Request) -> Stepped<Location> {
        let at = self.resolve(address, self.base(first, lane)?);
        self.check(at, lane, request).map(|()| at)
    }

    /// The bytes that an instruction reads for its own use, such as a format or a tensor map. Unknown words are zero.
    pub fn read_bytes(&self, at: Location, lane: usize, request: Request) -> Stepped<Vec<u8>> {
        self.check(at, lane, request)?;
        let mut words = vec![D::undefined(); (at.address % 4 + request.bytes).div_ceil(4) as usize];
        self.cluster.fetch(at, (self.cluster.current, lane), &mut words, self.global);
        let bytes = words.into_iter().flat_map(|word| D::known(word).unwrap_or(0).to_le_bytes());
        Ok(bytes.skip(at.address as usize % 4).take(request.bytes as usize).collect())
    }

    pub fn load(&mut self, address: Address, bytes: u8) -> Stepped {
        if self.whole_warp::<false>(address, bytes) {
            return Ok(());
        }
        let width = bytes.div_ceil(4).into();
        // Each lane has local memory of its own, and a generic address may lead there.
        let is_uniform = address.space.is_some_and(|space| space != Space::Local) && bytes >= 4 && self.is_uniform();
        for lane in lanes_of(if is_uniform { 1 } else { self.active }) {
            let at = self.locate(address, 0, lane, Request::aligned(bytes, false))?;
            let mut words = [D::undefined(); 4];
            self.cluster.fetch(at, (self.cluster.current, lane), &mut words[..width], self.global);
            if bytes < 4 {
                words[0] = self.extract(words[0], at, bytes);
            }
            self.set_outputs(lane, &words[..width]);
        }
        if is_uniform {
            self.broadcast();
        }
        Ok(())
    }

    pub fn store(&mut self, address: Address, bytes: u8) -> Stepped {
        if self.whole_warp::<true>(address, bytes) {
            return Ok(());
        }
        let values = &self.operation.inputs[2..][..bytes.div_ceil(4).into()];
        for lane in lanes_of(self.active) {
            let at = self.locate(address, 0, lane, Request::aligned(bytes, true))?;
            let mut words = [D::undefined(); 4];
            words.iter_mut().zip(values).for_each(|(word, &slot)| *word = self.warp().get(slot, lane));
            if bytes < 4 {
                self.cluster.fetch(at, (self.cluster.current, lane), &mut words[1..2], self.global);
                words[0] = self.insert(words[0], words[1], at, bytes);
            }
            self.cluster.write(at, lane, &words[..values.len()], self.global);
        }
        Ok(())
    }

    /// Executes an atomic for each active lane, from the lowest lane to the highest. Returns whether memory changed.
    pub fn atomic(&mut self, address: Address, atomic: Atomic, bytes: u8) -> Stepped<bool> {
        let (width, mut has_changed) = (self.operation.outputs.len(), false);
        let request = Request::aligned(bytes, true);
        for lane in lanes_of(self.active) {
            let at = self.locate(address, 0, lane, request)?;
            if at.space == Space::Local {
                request.refuse(FaultKind::Illegal, lane, at, "atomics work only on global and shared memory")?;
            }
            // `words` holds the old value, followed by the operands.
            let mut words = vec![D::undefined(); width];
            self.cluster.fetch(at, (self.cluster.current, lane), &mut words, self.global);
            words.extend(self.operation.inputs[2..].iter().map(|&slot| self.warp().get(slot, lane)));
            let whole = words[0];
            if bytes == 2 {
                words[0] = self.extract(whole, at, bytes);
                words[1] = self.apply(Op::And, Type::B32, &[words[1], D::constant(0xFFFF)]);
            }
            let mut new = self.combine(atomic, &words, width);
            if bytes == 2 {
                new[0] = self.insert(new[0], whole, at, bytes);
            }
            let old = std::iter::once(&whole).chain(&words[1..width]);
            if !old.zip(&new).all(|(&old, &new)| D::known(old).is_some() && D::known(old) == D::known(new)) {
                self.cluster.write(at, lane, &new[..width], self.global);
                has_changed = true;
            }
            self.set_outputs(lane, &words);
        }
        Ok(has_changed)
    }

    /// The 1 or 2 bytes at `at`, zero-extended, given the `whole` word that contains them.
    fn extract(&mut self, whole: D::Word, at: Location, bytes: u8) -> D::Word {
        let [start, length] = [at.address as u32 % 4, bytes.into()].map(|bytes| D::constant(8 * bytes));
        self.apply(Op::Bfe, Type::U32, &[whole, start, length])
    }

    /// The word `whole`, with the 1 or 2 bytes at `at` replaced by the low bytes of `value`.
    fn insert(&mut self, value: D::Word, whole: D::Word, at: Location, bytes: u8) -> D::Word {
        let [start, length] = [at.address as u32 % 4, bytes.into()].map(|bytes| D::constant(8 * bytes));
        self.apply(Op::Bfi, Type::B32, &[value, whole, start, length])
    }

    /// Computes the value that an atomic stores. `words` holds the old value and then the operands, `width` words each.
    pub fn combine(&mut self, atomic: Atomic, words: &[D::Word], width: usize) -> Vec<D::Word> {
        let (zero, one) = (D::constant(0), D::constant(1));
        let (old, operand) = (words[0], words[width]);
        match atomic {
            Atomic::Apply(pure) => self.cluster.domain.apply(pure, words).to_vec(),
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
                let next = self.apply(Op::Add, Type::U32, &[old, one]);
                let wraps = self.apply(Op::Ge, Type::U32, &[old, operand]);
                vec![self.apply(Op::Selp, Type::U32, &[zero, next, wraps])]
            }
            // Zero wraps around to `u32::MAX`, so `min` sends it to the operand, as it does any value above the
            // operand.
            Atomic::Decrement => {
                let next = self.apply(Op::Sub, Type::U32, &[old, one]);
                vec![self.apply(Op::Min, Type::U32, &[next, operand])]
            }
        }
    }
}
