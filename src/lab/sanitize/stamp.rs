//! The record of one memory access: who made it, at which instruction, and when.

use crate::emu::{LANES, Touch};

// The classes of access. Each is one bit, so that a set of classes is a mask.
const READS: u8 = 1;
const READS_STRONGLY: u8 = 2;
const WRITES_STRONGLY: u8 = 4;
pub const WRITES: u8 = 8;

/// One access, packed into two words. All zeros means that there is no access.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// From the top: 32 bits for the block, 22 for the index of the operation, and 10 for the thread.
    who: u64,
    /// From the top: 32 bits for the time, 16 for the agent, 8 for the distance and 8 for the class. The distance is
    /// zero until [`Self::followed_by`] sets it.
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

    /// The index of the operation that made the access.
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

    pub fn class(self) -> u8 {
        self.when as u8
    }

    pub fn writes(self) -> bool {
        self.class() & (WRITES | WRITES_STRONGLY) != 0
    }

    /// The classes of access that race with this one unless they are ordered with it.
    pub fn conflicts(self) -> u8 {
        match self.class() {
            READS => WRITES | WRITES_STRONGLY,
            READS_STRONGLY => WRITES,
            WRITES_STRONGLY => WRITES | READS,
            _ => u8::MAX,
        }
    }

    /// Adds the distance to the access that came next: 0 for the same thread, 1 for another lane of the warp, 2 for
    /// another warp and 3 for another block.
    #[inline]
    pub fn followed_by(self, next: Self) -> Self {
        let distance = match self.thread() ^ next.thread() {
            _ if self.block() != next.block() => 3,
            0 => 0,
            apart => 1 + u64::from(apart >= LANES),
        };
        Self { when: self.when | distance << 8, ..self }
    }

    /// The distance and the class together. A cell keeps one earlier access of each category.
    pub fn category(self) -> u16 {
        self.when as u16
    }
}
