//! Bulk copies: `cp.async.bulk` and `cp.reduce.async.bulk`, of a run of bytes or of a box of a tensor.
//!
//! A copy is first planned as a list of pieces, which an observer sees as its accesses. Then the pieces are checked,
//! and join an `mbarrier` or their thread's group. Their data moves when a thread waits, as that of any
//! [copy](super::copies).

use super::pending::{Piece, Transfer};
use super::{executor::Executor, memory::Request};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Bulk, Group, Location};
use crate::emu::tensor_map::{self, CHUNK, TensorMap};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use crate::ptx::ast::Space;

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Lists the pieces of the active lanes' copies in the cluster's `planned`.
    #[inline(never)]
    pub fn plan(&mut self, bulk: Bulk) -> Stepped {
        self.cluster.planned.clear();
        for lane in lanes_of(self.active) {
            let first = self.cluster.planned.len();
            let bases = [self.base(0, lane)?, self.base(2, lane)?, self.base(4, lane)?];
            let [to, from] = [self.resolve(bulk.to, bases[0]), self.resolve(bulk.from, bases[1])];
            let pointers = [bulk.to.pointer_in(to.space, bases[0]), bulk.from.pointer_in(from.space, bases[1])];
            let mbarrier = bulk.mbarrier.map(|mbarrier| self.resolve(mbarrier, bases[2]).address);
            let bytes = self.known(Bulk::EXTENT, lane)?;
            let reduction = bulk.reduction.and_then(|reduction| Some((reduction.on(bulk.ty)?, bulk.ty.bits / 32)));
            let transfer = Transfer { to, from, bytes, filled: bytes, reduction };
            let whole = Piece { lane, transfer, pointers, mbarrier };
            if bulk.is_tensor {
                self.plan_box(bulk, whole)?;
            } else if bytes % 16 != 0 {
                let message = format!("a bulk copy must move a multiple of 16 bytes, not {bytes}");
                return FaultKind::Misaligned.at(lane, message);
            } else {
                self.cluster.planned.push(whole);
            }
            if bulk.is_multicast {
                self.multicast(first, self.known(Bulk::MASK, lane)? & 0xFFFF);
            }
        }
        Ok(())
    }

    /// Replaces the planned pieces from `first` on with a copy of them for each block in the mask `ranks`.
    fn multicast(&mut self, first: usize, ranks: u32) {
        let (placement, pieces) = (&self.cluster.grid.placement, self.cluster.planned.split_off(first));
        for (rank, mut piece) in lanes_of(ranks).flat_map(|rank| pieces.iter().map(move |&piece| (rank, piece))) {
            let moved = |address: u64| address >> 32 << 32 | placement.shared_address(rank, placement.split(address).1);
            (piece.transfer.to.address, piece.mbarrier) = (moved(piece.transfer.to.address), piece.mbarrier.map(moved));
            self.cluster.planned.push(piece);
        }
    }

    /// Plans the copy of a box. In `whole`, one end is the box's place in shared memory and the other is the tensor
    /// map.
    fn plan_box(&mut self, bulk: Bulk, whole @ Piece { lane, transfer, .. }: Piece) -> Stepped {
        let loads = bulk.mbarrier.is_some();
        let (shared, map) = if loads { (transfer.to, transfer.from) } else { (transfer.from, transfer.to) };
        let encoded =
            self.read_bytes(map, lane, Request { bytes: tensor_map::BYTES as u64, align: 64, writes: false })?;
        let Some(map) = encoded.try_into().ok().and_then(TensorMap::decode) else {
            return FaultKind::Illegal.at(lane, "this is no tensor map; describe one in a job's [tensor_maps]".into());
        };
        let coordinates = (Bulk::EXTENT..self.operation.inputs.len()).map(|input| Ok(self.known(input, lane)? as i32));
        let corner = coordinates.collect::<Stepped<Vec<_>>>()?;
        map.check_corner(&corner, loads).or_else(|reason| FaultKind::Illegal.at(lane, reason))?;
        self.check(shared, lane, Request { bytes: map.box_bytes(), align: 128, writes: loads })?;
        let ty = map.element.ty();
        let reduction = match bulk.reduction.map(|reduction| reduction.on(ty)) {
            Some(None) => return FaultKind::Illegal.at(lane, format!("the emulator has no such reduction of .{ty}")),
            atomic => atomic.flatten().map(|atomic| (atomic, ty.bits / 32)),
        };
        for (place, address, inside) in map.chunks(&corner, shared.address) {
            let mut ends = [Location { address: place, ..shared }, Location { space: Space::Global, address }];
            let mut pointers =
                [whole.pointers[usize::from(!loads)].wrapping_add(place.wrapping_sub(shared.address) as u32), 0];
            if !loads {
                ends.reverse();
                pointers.reverse();
            }
            // What lies outside the tensor is read as zeros. But a store writes the whole of a chunk that is partly
            // inside.
            let filled = if loads { inside } else { inside.next_multiple_of(CHUNK as u32) };
            let transfer = Transfer { to: ends[0], from: ends[1], bytes: CHUNK as u32, filled, reduction };
            self.cluster.planned.extend((loads || filled > 0).then_some(Piece { transfer, pointers, ..whole }));
        }
        Ok(())
    }

    /// Checks the planned pieces, and makes them pending.
    pub fn start_bulk_copies(&mut self) -> Stepped {
        for Piece { lane, transfer, mbarrier, .. } in std::mem::take(&mut self.cluster.planned) {
            self.check(transfer.to, lane, Request { bytes: transfer.bytes.into(), align: 16, writes: true })?;
            if transfer.filled > 0 {
                self.check(transfer.from, lane, Request { bytes: transfer.filled.into(), align: 16, writes: false })?;
            }
            let Some(address) = mbarrier else {
                let now = self.cluster.steps;
                self.warp().copies[Group::Bulk as usize].start(lane, now, transfer);
                continue;
            };
            self.check(Location { space: Space::Shared, address }, lane, Request::aligned(8, true))?;
            let placement = &self.cluster.grid.placement;
            if placement.split(address).0 != placement.split(transfer.to.address).0 {
                return FaultKind::Illegal.at(lane, "a copy's mbarrier must be in the block that receives it".into());
            }
            self.mbarrier_at(address, lane)?.pending.push(transfer);
        }
        Ok(())
    }
}
