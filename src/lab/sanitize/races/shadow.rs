//! Shadow memory: the recent accesses to each piece of shared or global memory.
//!
//! Memory is divided into *cells* of 1 to 16 bytes. A cell keeps its last plain write and a few of the accesses since
//! then: the latest one, and the latest from another thread, from another warp, block and cluster. If warps and
//! blocks always synchronise as a whole, that is enough to find a race in every cell that has one. If only some of
//! their threads synchronise, a race with one of many readers can be missed.

use super::happens_before::Outlook;
use super::stamp::{Conflicts, Stamp, WRITES};

/// The bytes of memory that one [`Page`] shadows.
pub const PAGE_BYTES: u64 = 1024;

#[derive(Clone, Default)]
struct Cell {
    /// The last plain write.
    write: Stamp,
    /// The latest access since that write. If there is none, it holds the [digest](Probe::digest) of the write.
    latest: Stamp,
    /// Other accesses since that write, and unordered writes of the same value. There is at most one for each
    /// [`Stamp::category`].
    earlier: Box<[Stamp]>,
}

/// A new access, with what is needed to check it.
pub struct Probe<'a> {
    pub stamp: Stamp,
    pub conflicts: Conflicts,
    pub outlook: Outlook<'a>,
    /// For a plain store, a hash of its address, size and value. Otherwise 0, which matches nothing.
    pub digest: u64,
}

/// The results of recording some accesses.
#[derive(Default)]
pub struct Outcome {
    /// The earlier accesses that conflict with the new ones.
    pub rivals: Vec<Stamp>,
    /// The earlier stores that would be rivals, had they not stored the same value.
    pub repeated: Vec<Stamp>,
    /// The bytes by which the shadow memory has grown.
    pub grown: usize,
}

impl Outcome {
    #[inline(always)]
    fn check(&mut self, old: Stamp, Probe { conflicts, outlook, .. }: &Probe) {
        if old.class() & conflicts.unless_ordered != 0
            && (old.class() & conflicts.always != 0 || !outlook.is_after(old))
        {
            std::hint::cold_path();
            self.rivals.push(old);
        }
    }
}

impl Cell {
    /// Checks an access against the cell's earlier ones, and records it.
    #[inline(always)]
    fn touch(&mut self, probe: &Probe, outcome: &mut Outcome) {
        let (new, known) = (probe.stamp, outcome.rivals.len());
        outcome.check(self.write, probe);
        outcome.check(self.latest, probe);
        self.earlier.iter().for_each(|&old| outcome.check(old, probe));
        if new.class() != WRITES {
            let old = std::mem::replace(&mut self.latest, new);
            if old.class() != 0 && !(old.class() == new.class() && probe.outlook.is_after(old)) {
                self.keep(old.followed_by(new), outcome);
            }
        } else if outcome.rivals.len() > known && probe.digest != 0 && self.latest == Stamp::of_digest(probe.digest) {
            outcome.repeated.extend(outcome.rivals.drain(known..));
            let old = std::mem::replace(&mut self.write, new);
            self.keep(old.followed_by(new), outcome);
        } else {
            (self.write, self.latest) = (new, Stamp::of_digest(probe.digest));
            self.earlier.fill(Stamp::default());
        }
    }

    /// Stores `old` among the earlier accesses, replacing the one of the same category.
    fn keep(&mut self, old: Stamp, outcome: &mut Outcome) {
        let free = || self.earlier.iter().position(|other| other.class() == 0);
        match self.earlier.iter().position(|other| other.category() == old.category()).or_else(free) {
            Some(place) => self.earlier[place] = old,
            None => {
                self.earlier = [&self.earlier[..], &[old]].concat().into();
                outcome.grown += 2 * size_of::<Stamp>();
            }
        }
    }
}

/// The cells of [`PAGE_BYTES`] of memory. Each is as wide as the page's narrowest access so far, and at most 16 bytes.
#[derive(Clone, Default)]
pub struct Page {
    cells: Vec<Cell>,
    /// The base-2 logarithm of a cell's width in bytes.
    shift: u32,
}

impl Page {
    /// Checks and records an access of `bytes` at `offset`, all within the page.
    #[inline(always)]
    pub fn touch(&mut self, offset: u64, bytes: u64, probe: &Probe, outcome: &mut Outcome) {
        let shift = (offset | bytes | 16).trailing_zeros();
        if shift < self.shift || self.cells.is_empty() {
            self.refine(shift, outcome);
        }
        for cell in &mut self.cells[(offset >> self.shift) as usize..][..(bytes >> self.shift) as usize] {
            cell.touch(probe, outcome);
        }
    }

    /// The offsets of the bytes that have been written, a range for each cell.
    pub fn written(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let is_written =
            |cell: &Cell| [cell.write, cell.latest].iter().chain(&cell.earlier).any(|stamp| stamp.writes());
        let written = (0..).zip(&self.cells).filter(move |(_, cell)| is_written(cell));
        written.map(|(index, _)| index << self.shift..(index + 1) << self.shift)
    }

    /// Splits the cells into narrower ones of 2^`shift` bytes, each with a copy of its parent's record.
    #[cold]
    fn refine(&mut self, shift: u32, outcome: &mut Outcome) {
        let (count, old) = ((PAGE_BYTES >> shift) as usize, std::mem::take(&mut self.cells));
        let finer = self.shift.saturating_sub(shift);
        self.cells = (0..count).map(|index| old.get(index >> finer).cloned().unwrap_or_default()).collect();
        self.shift = shift;
        outcome.grown += (count - old.len()) * size_of::<Cell>();
    }
}
