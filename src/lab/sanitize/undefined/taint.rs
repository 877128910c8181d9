//! The undefined bits of a word with their origin, and the table of them for a warp's registers.

use crate::emu::program::Slot;
use crate::emu::{LANES, Location, lanes_of};
use std::sync::Arc;

/// What was read without having been written.
#[derive(Clone, Copy)]
pub enum Source {
    /// A register, by its index in the kernel. The index after the last register is the carry flag.
    Register(usize),
    Memory(Location),
    /// A lane that has exited or is not in the member mask of a shuffle.
    Shuffle,
}

/// Where undefined bits came from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub source: Source,
    /// The operation that first read the source, and the thread that executed it.
    pub first_read: Option<(u32, u16)>,
}

impl Origin {
    fn read_by(self, at: usize, thread: usize) -> Self {
        Self { first_read: self.first_read.or(Some((at as u32, thread as u16))), ..self }
    }
}

/// The undefined bits of one word.
#[derive(Clone, Copy)]
pub struct Taint {
    pub bits: u32,
    pub origin: Origin,
}

impl Taint {
    pub const DEFINED: Self = Self::new(0, Source::Shuffle);

    pub const fn new(bits: u32, source: Source) -> Self {
        Self { bits, origin: Origin { source, first_read: None } }
    }

    /// The taint as `thread` reads it at the operation `at`.
    pub fn read_by(self, at: usize, thread: usize) -> Self {
        Self { origin: self.origin.read_by(at, thread), ..self }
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

/// The lanes whose word has the same `key` as that of `lane`.
#[inline(always)]
pub fn lanes_equal(words: &[u32; LANES], lane: usize, key: impl Fn(u32) -> u32) -> u32 {
    let differs = |other: usize| key(words[other]) ^ key(words[lane]);
    if (0..LANES).fold(0, |any, other| any | differs(other)) == 0 {
        return u32::MAX;
    }
    (0..LANES).fold(0, |all, other| all | u32::from(differs(other) == 0) << other)
}

/// An origin for each lane. Arithmetic passes them on as a whole, without copying them.
pub type Origins = Arc<[Origin; LANES]>;

/// The taints of one slot.
#[derive(Clone)]
struct Row {
    bits: [u32; LANES],
    origins: Origins,
    /// The lanes whose origin has no first read yet.
    unread: u32,
}

/// The taints of one warp's slots.
#[derive(Clone)]
pub struct Registers {
    /// For each slot, the lanes in which it has an undefined bit.
    lanes: Vec<u32>,
    /// The row of each slot that has ever had an undefined bit. Only the entries of the slot's `lanes` are valid.
    rows: Vec<Option<Box<Row>>>,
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

    /// The row of a slot, if the slot has an undefined bit in `lane`.
    #[inline(always)]
    fn row(&self, slot: Slot, lane: usize) -> Option<&Row> {
        self.rows[slot as usize].as_deref().filter(|_| self.lanes[slot as usize] >> lane & 1 == 1)
    }

    #[inline(always)]
    pub fn bits(&self, slot: Slot, lane: usize) -> u32 {
        self.row(slot, lane).map_or(0, |row| row.bits[lane])
    }

    pub fn get(&self, slot: Slot, lane: usize) -> Taint {
        self.row(slot, lane).map_or(Taint::DEFINED, |row| Taint { bits: row.bits[lane], origin: row.origins[lane] })
    }

    /// The lanes in which a slot has the same undefined bits as in `lane`.
    #[inline(always)]
    pub fn lanes_like(&self, slot: Slot, lane: usize) -> u32 {
        let lanes = self.lanes[slot as usize];
        self.row(slot, lane).map_or(!lanes, |row| lanes & lanes_equal(&row.bits, lane, |bits| bits))
    }

    /// The origins of a slot that has undefined bits, as the operation `at` reads it. `first_thread` is in lane 0.
    pub fn origins(&self, slot: Slot, at: usize, first_thread: usize) -> Origins {
        let row = self.rows[slot as usize].as_ref().expect("the slot has undefined bits");
        if row.unread & self.lanes[slot as usize] == 0 {
            return row.origins.clone();
        }
        Arc::new(std::array::from_fn(|lane| row.origins[lane].read_by(at, first_thread + lane)))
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

    /// Makes `bits` of a slot undefined in `lanes`, and returns its row. The caller must set the origins.
    #[inline(always)]
    fn undefine(&mut self, slot: Slot, lanes: u32, bits: u32) -> &mut Row {
        let others = self.lanes[slot as usize] & !lanes;
        self.tainted += usize::from(self.lanes[slot as usize] == 0);
        self.lanes[slot as usize] |= lanes;
        let blank = || Box::new(Row { bits: [0; LANES], origins: Arc::new([Taint::DEFINED.origin; LANES]), unread: 0 });
        let row = self.rows[slot as usize].get_or_insert_with(blank);
        if others == 0 {
            row.bits = [bits; LANES];
        } else {
            lanes_of(lanes).for_each(|lane| row.bits[lane] = bits);
        }
        row.unread &= !lanes;
        row
    }

    pub fn set(&mut self, slot: Slot, lane: usize, Taint { bits, origin }: Taint) {
        if bits == 0 {
            return self.define(&[slot], 1 << lane);
        }
        let row = self.undefine(slot, 1 << lane, bits);
        Arc::make_mut(&mut row.origins)[lane] = origin;
        row.unread |= u32::from(origin.first_read.is_none()) << lane;
    }

    /// Gives a slot the same undefined bits in all of `lanes`. The origins must have been read.
    #[inline]
    pub fn set_alike(&mut self, slot: Slot, lanes: u32, bits: u32, origins: &Origins) {
        if bits == 0 {
            return self.define(&[slot], lanes);
        }
        let has_others = self.lanes[slot as usize] & !lanes != 0;
        let row = self.undefine(slot, lanes, bits);
        if !has_others {
            row.origins = origins.clone();
        } else if !Arc::ptr_eq(&row.origins, origins) {
            let kept = Arc::make_mut(&mut row.origins);
            lanes_of(lanes).for_each(|lane| kept[lane] = origins[lane]);
        }
    }
}
