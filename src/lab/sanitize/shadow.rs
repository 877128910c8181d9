//! Shadow memory: the recent accesses to each piece of shared or global memory.
//!
//! Memory is divided into *cells* of 1 to 16 bytes. A cell keeps its last plain write and a few of the accesses since
//! then: the latest one, and the latest from another thread, from another warp and from another block. If warps and
//! blocks always synchronise as a whole, that is enough to find a race in every cell that has one. If only some of
//! their threads synchronise, a race with one of many readers can be missed.

use super::happens_before::Outlook;
use super::stamp::{Stamp, WRITES};

/// The bytes of memory that one [`Page`] shadows.
pub const PAGE_BYTES: u64 = 1024;

#[derive(Clone, Default)]
struct Cell {
    /// The last plain write.
    write: Stamp,
    /// The latest access since that write.
    latest: Stamp,
    /// Other accesses since that write, at most one for each [`Stamp::category`].
    earlier: Box<[Stamp]>,
}

/// The results of recording some accesses.
#[derive(Default)]
pub struct Outcome {
    /// The earlier accesses that race with the new ones.
    pub races: Vec<Stamp>,
    /// The bytes by which the shadow memory has grown.
    pub grown: usize,
}

impl Outcome {
    /// Records a race if the class of `old` is among `conflicts` and `old` is not ordered before the current thread.
    /// Returns whether `old` is a write.
    #[inline(always)]
    fn check(&mut self, old: Stamp, conflicts: u8, outlook: &Outlook) -> bool {
        if old.class() & conflicts != 0 && !outlook.is_after(old) {
            std::hint::cold_path();
            self.races.push(old);
        }
        old.writes()
    }
}

impl Cell {
    /// Checks an access against the cell's earlier ones, and records it. Returns whether the cell had been written.
    #[inline(always)]
    fn touch(&mut self, new: Stamp, outlook: &Outlook, outcome: &mut Outcome) -> bool {
        let conflicts = new.conflicts();
        let mut written =
            outcome.check(self.write, conflicts, outlook) | outcome.check(self.latest, conflicts, outlook);
        for &old in &self.earlier {
            written |= outcome.check(old, conflicts, outlook);
        }
        if new.class() == WRITES {
            (self.write, self.latest) = (new, Stamp::default());
            self.earlier.fill(Stamp::default());
        } else {
            let old = std::mem::replace(&mut self.latest, new);
            if old.class() != 0 && !(old.class() == new.class() && outlook.is_after(old)) {
                self.keep(old.followed_by(new), outcome);
            }
        }
        written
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
    /// Checks and records an access of `bytes` at `offset`, all within the page. Returns whether every one of those
    /// bytes had been written before.
    #[inline(always)]
    pub fn touch(&mut self, offset: u64, bytes: u64, stamp: Stamp, outlook: &Outlook, outcome: &mut Outcome) -> bool {
        let shift = (offset | bytes | 16).trailing_zeros();
        if shift < self.shift || self.cells.is_empty() {
            self.refine(shift, outcome);
        }
        let mut written = true;
        for cell in &mut self.cells[(offset >> self.shift) as usize..][..(bytes >> self.shift) as usize] {
            written &= cell.touch(stamp, outlook, outcome);
        }
        written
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
