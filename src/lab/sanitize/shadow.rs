//! Who has lately used each piece of memory.
//!
//! A cell keeps its last plain write and a few of the accesses since: the latest, and the latest from another thread,
//! another warp and another block. That finds a race in every cell that has one if warps and blocks synchronise as
//! wholes. Where only parts of them do, a race with one of many readers can be missed.

use super::happens_before::Outlook;
use super::stamp::{Stamp, WRITES};

pub const PAGE_BYTES: u64 = 1024;

#[derive(Clone, Default)]
struct Cell {
    write: Stamp,
    latest: Stamp,
    earlier: Box<[Stamp]>,
}

/// What recording some accesses has brought up.
#[derive(Default)]
pub struct Outcome {
    /// The earlier accesses that they race with.
    pub races: Vec<Stamp>,
    /// By how many bytes the records have grown.
    pub grown: usize,
}

impl Outcome {
    /// Notes an earlier access if it is a rival that is not over. Returns whether it is a write.
    #[inline(always)]
    fn judge(&mut self, old: Stamp, rivals: u8, outlook: &Outlook) -> bool {
        if old.class() & rivals != 0 && !outlook.is_after(old) {
            std::hint::cold_path();
            self.races.push(old);
        }
        old.writes()
    }
}

impl Cell {
    /// Records an access, and returns whether the cell had been written.
    #[inline(always)]
    fn touch(&mut self, new: Stamp, outlook: &Outlook, outcome: &mut Outcome) -> bool {
        let rivals = new.rivals();
        let mut written = outcome.judge(self.write, rivals, outlook) | outcome.judge(self.latest, rivals, outlook);
        for &old in &self.earlier {
            written |= outcome.judge(old, rivals, outlook);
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

/// The cells of [`PAGE_BYTES`] of memory. They are as wide as the narrowest access so far, and 16 bytes at most.
#[derive(Clone, Default)]
pub struct Page {
    cells: Vec<Cell>,
    shift: u32,
}

impl Page {
    /// Records an access of `bytes` at `offset`, all within the page. Returns whether they had all been written.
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

    #[cold]
    fn refine(&mut self, shift: u32, outcome: &mut Outcome) {
        let (count, old) = ((PAGE_BYTES >> shift) as usize, std::mem::take(&mut self.cells));
        let finer = self.shift.saturating_sub(shift);
        self.cells = (0..count).map(|index| old.get(index >> finer).cloned().unwrap_or_default()).collect();
        self.shift = shift;
        outcome.grown += (count - old.len()) * size_of::<Cell>();
    }
}
