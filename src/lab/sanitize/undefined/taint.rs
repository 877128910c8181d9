//! The undefined bits of a word with their origin, and the table of them for a warp's registers.

use crate::emu::program::Slot;
use crate::emu::{LANES, Location};

/// What was read without having been written.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// A register, by its index in the kernel. The index after the last register is the carry flag.
    Register(usize),
    Memory(Location),
    /// A lane that has exited or is not in the member mask of a shuffle.
    Shuffle,
}

/// The undefined bits of one word.
#[derive(Clone, Copy)]
pub struct Taint {
    pub bits: u32,
    pub source: Source,
    /// The operation that first read the source, and the thread that executed it.
    pub first_read: Option<(u32, u16)>,
}

impl Taint {
    pub const DEFINED: Self = Self::new(0, Source::Shuffle);

    pub const fn new(bits: u32, source: Source) -> Self {
        Self { bits, source, first_read: None }
    }

    /// The taint as `thread` reads it at the operation `at`.
    pub fn read_by(self, at: usize, thread: usize) -> Self {
        Self { first_read: self.first_read.or(Some((at as u32, thread as u16))), ..self }
    }

    /// The taint of a word that was made from this one, and in which `bits` are undefined.
    pub fn with(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// This taint if it has an undefined bit, and otherwise `other`.
    pub fn or(self, other: Self) -> Self {
        if self.bits != 0 { self } else { other }
    }

    /// The taint of a word that is wholly undefined if any bit of this one is.
    pub fn spread(self) -> Self {
        self.with(if self.bits != 0 { u32::MAX } else { 0 })
    }
}

/// The taints of one warp's slots.
#[derive(Clone)]
pub struct Registers {
    /// For each slot, the lanes in which it has an undefined bit.
    lanes: Vec<u32>,
    /// The taints of each slot that has ever had one. Only those of the slot's `lanes` are valid.
    rows: Vec<Option<Box<[Taint; LANES]>>>,
    /// The number of slots that have an undefined bit in some lane.
    tainted: usize,
}

impl Registers {
    pub fn new(slots: usize) -> Self {
        Self { lanes: vec![0; slots], rows: vec![None; slots], tainted: 0 }
    }

    #[inline(always)]
    pub fn is_clean(&self) -> bool {
        self.tainted == 0
    }

    /// The lanes in which any of these slots has an undefined bit.
    #[inline(always)]
    pub fn lanes(&self, slots: &[Slot]) -> u32 {
        slots.iter().fold(0, |lanes, &slot| lanes | self.lanes[slot as usize])
    }

    #[inline]
    pub fn get(&self, slot: Slot, lane: usize) -> Taint {
        let row = self.rows[slot as usize].as_ref().filter(|_| self.lanes[slot as usize] >> lane & 1 == 1);
        row.map_or(Taint::DEFINED, |row| row[lane])
    }

    /// Makes these slots defined in `lanes`.
    #[inline(always)]
    pub fn define(&mut self, slots: &[Slot], lanes: u32) {
        for &slot in slots {
            let old = self.lanes[slot as usize];
            self.lanes[slot as usize] = old & !lanes;
            self.tainted -= usize::from(old != 0 && old & !lanes == 0);
        }
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, lane: usize, taint: Taint) {
        if taint.bits == 0 {
            return self.define(&[slot], 1 << lane);
        }
        self.tainted += usize::from(self.lanes[slot as usize] == 0);
        self.lanes[slot as usize] |= 1 << lane;
        self.rows[slot as usize].get_or_insert_with(|| Box::new([taint; LANES]))[lane] = taint;
    }
}
