//! Who has lately used each piece of memory.
//!
//! A cell keeps its last plain write and a few of the accesses since: the latest, and the latest from another thread,
//! another warp and another block. That finds a race in every cell that has one if warps and blocks synchronise as
//! wholes. Where only parts of them do, a race with one of many readers can be missed.

use super::order::Outlook;
use crate::emu::{LANES, Touch};

pub const PAGE_BYTES: u64 = 1024;

// The classes of access, as bits.
const READS: u8 = 1;
const READS_STRONGLY: u8 = 2;
const WRITES_STRONGLY: u8 = 4;
const WRITES: u8 = 8;

/// One access, packed so that it moves as two words. Zeros stand for none.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// From the top: the block, the operation, and 10 bits for the thread.
    who: u64,
    /// From the top: the time, the agent, and a byte each for the distance and the class. The distance is set once it
    /// is no longer the latest, and says how far its thread is from the one that followed it.
    when: u64,
}

impl Stamp {
    #[inline(always)]
    pub fn new(block: u64, thread: usize, at: usize, touch: Touch, (agent, time): (usize, u32)) -> Self {
        let class = match touch {
            Touch::Read | Touch::CopyFrom => READS,
            Touch::StrongRead => READS_STRONGLY,
            Touch::StrongWrite | Touch::Atomic => WRITES_STRONGLY,
            Touch::Write | Touch::CopyTo => WRITES,
        };
        Self {
            who: block << 32 | (at << 10 | thread) as u64,
            when: u64::from(time) << 32 | (agent as u64) << 16 | u64::from(class),
        }
    }

    pub fn block(self) -> u32 {
        (self.who >> 32) as u32
    }

    pub fn at(self) -> usize {
        self.who as u32 as usize / 1024
    }

    pub fn thread(self) -> usize {
        self.who as usize % 1024
    }

    pub fn time(self) -> u32 {
        (self.when >> 32) as u32
    }

    pub fn agent(self) -> usize {
        usize::from((self.when >> 16) as u16)
    }

    fn class(self) -> u8 {
        self.when as u8
    }

    pub fn writes(self) -> bool {
        self.class() & (WRITES | WRITES_STRONGLY) != 0
    }

    /// The classes that it must be ordered with.
    fn rivals(self) -> u8 {
        match self.class() {
            READS => WRITES | WRITES_STRONGLY,
            READS_STRONGLY => WRITES,
            WRITES_STRONGLY => WRITES | READS,
            _ => u8::MAX,
        }
    }
}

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
            self.earlier.iter_mut().for_each(|old| old.when = 0);
        } else {
            let old = std::mem::replace(&mut self.latest, new);
            if old.class() != 0 && !(old.class() == new.class() && outlook.is_after(old)) {
                self.keep(old, new, outcome);
            }
        }
        written
    }

    fn keep(&mut self, mut old: Stamp, new: Stamp, outcome: &mut Outcome) {
        let distance = match old.thread() ^ new.thread() {
            _ if old.block() != new.block() => 3,
            0 => 0,
            apart => 1 + u64::from(apart >= LANES),
        };
        old.when |= distance << 8;
        let free = || self.earlier.iter().position(|other| other.class() == 0);
        match self.earlier.iter().position(|other| other.when as u16 == old.when as u16).or_else(free) {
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
