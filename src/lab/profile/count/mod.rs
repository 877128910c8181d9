//! Counts the instructions and the memory traffic of a kernel launch on the emulator, as Nsight Compute does on a GPU.

mod banks;

use crate::emu::{Access, Cluster, Fault, Global, Grid, Observer, Problem, View, Words};
use crate::ptx::ast::Space;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// The size of a sector, the unit in which global memory moves.
pub const SECTOR_BYTES: u64 = 32;

/// The counts for one operation of the program, or their sum over several operations.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many times a warp issued the operation.
    pub issued: u64,
    /// Passes through the banks of shared memory.
    pub wavefronts: u64,
    /// The wavefronts beyond the fewest possible, which are due to bank conflicts.
    pub conflicts: u64,
    /// The sectors of global memory that are read and written, summed over all requests.
    pub sectors: [u64; 2],
    /// The bytes of global memory that the lanes asked to read and to write.
    pub bytes: [u64; 2],
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.issued += other.issued;
        self.wavefronts += other.wavefronts;
        self.conflicts += other.conflicts;
        for side in 0..2 {
            self.sectors[side] += other.sectors[side];
            self.bytes[side] += other.bytes[side];
        }
    }
}

/// The set of sectors read and the set of sectors written. Each entry has two bit masks for 64 adjacent sectors.
#[derive(Default)]
struct Sectors(HashMap<u64, [u64; 2]>);

impl Sectors {
    fn count(&self, pick: impl Fn([u64; 2]) -> u64) -> u64 {
        self.0.values().map(|&masks| u64::from(pick(masks).count_ones())).sum()
    }
}

/// The counts for a whole launch.
#[derive(Default)]
pub struct Counts {
    /// One tally for each operation of the program.
    pub tallies: Vec<Tally>,
    /// The sectors that are read, each counted once for each cluster that reads it.
    pub read_by_blocks: u64,
    /// The distinct sectors that are read, that are written, and that are either.
    pub distinct: [u64; 3],
}

/// The observer that counts one cluster.
#[derive(Default)]
struct Counter<'a> {
    parts: &'a [Option<banks::Part>],
    tallies: Vec<Tally>,
    sectors: Sectors,
    /// The current operation's accesses to shared memory.
    shared: Vec<Access>,
    /// The sectors that the current operation requests, each with 0 for a read or 1 for a write.
    requested: Vec<(u64, usize)>,
}

impl Observer<Words> for Counter<'_> {
    #[inline(always)]
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        let tally = &mut self.tallies[view.at];
        tally.issued += 1;
        let uses_banks = banks::makes_wavefronts(view.operation().action);
        self.shared.clear();
        self.requested.clear();
        let mut first_receiver = None;
        view.accesses(|access| {
            let Access { at, bytes, touch, lane, mbarrier, .. } = access;
            // A multicast reads once, however many blocks receive the data.
            let (first_lane, first_mbarrier) = *first_receiver.get_or_insert((lane, mbarrier));
            if lane == first_lane && mbarrier != first_mbarrier {
                return;
            }
            // An access that is larger than all of shared memory is about to fault, so it is not counted.
            if bytes == 0 || bytes > view.cluster.grid().shared_bytes().max(16) {
            } else if at.space == Space::Global {
                let side = usize::from(touch.writes());
                let sectors = at.address / SECTOR_BYTES..=at.address.saturating_add(bytes - 1) / SECTOR_BYTES;
                self.requested.extend(sectors.map(|sector| (sector, side)));
                tally.bytes[side] += bytes;
            } else if at.space == Space::Shared && uses_banks {
                self.shared.push(access);
            }
        });
        Ok(())
    }

    fn after(&mut self, view: &View<Words>, _: &[crate::emu::Event]) {
        let tally = &mut self.tallies[view.at];
        self.parts[view.at].inspect(|part| part.join(&mut self.shared));
        if !self.shared.is_empty() {
            let (all, fewest) = banks::wavefronts(&self.shared);
            (tally.wavefronts, tally.conflicts) = (tally.wavefronts + all, tally.conflicts + all - fewest);
        }
        self.requested.sort_unstable();
        self.requested.dedup();
        for group in self.requested.chunk_by(|one, next| one.0 / 64 == next.0 / 64) {
            let masks = self.sectors.0.entry(group[0].0 / 64).or_default();
            for &(sector, side) in group {
                tally.sectors[side] += 1;
                masks[side] |= 1 << (sector % 64);
            }
        }
    }
}

/// Runs a launch on all CPU cores, and returns its counts.
pub fn count(grid: &Grid, global: &Global) -> Result<Counts, Box<Fault>> {
    let blank = vec![Tally::default(); grid.program.operations.len()];
    let parts = banks::parts(&grid.program.operations);
    let all = Mutex::new((Counts { tallies: blank.clone(), ..Counts::default() }, Sectors::default()));
    let watch = |_: &Cluster<Words>| Counter { parts: &parts, tallies: blank.clone(), ..Counter::default() };
    grid.run_watched(global, watch, |counter, _, _| {
        let (counts, sectors) = &mut *all.lock().unwrap_or_else(PoisonError::into_inner);
        counts.tallies.iter_mut().zip(counter.tallies).for_each(|(total, tally)| *total += tally);
        counts.read_by_blocks += counter.sectors.count(|[read, _]| read);
        for (group, [read, written]) in counter.sectors.0 {
            let masks = sectors.0.entry(group).or_default();
            *masks = [masks[0] | read, masks[1] | written];
        }
    })?;
    let (counts, sectors) = all.into_inner().unwrap_or_else(PoisonError::into_inner);
    let picks: [fn([u64; 2]) -> u64; 3] = [|[read, _]| read, |[_, written]| written, |[read, written]| read | written];
    Ok(Counts { distinct: picks.map(|pick| sectors.count(pick)), ..counts })
}
