//! The record of one memory access: who made it, at which instruction, and when.

use crate::emu::program::{Ordering, Scope, Semantics};
use crate::emu::{Domain, LANES, Touch, View};

/// A kind of access, or a set of kinds. Each kind is one bit.
pub type Class = u16;

const READS: Class = 1;
pub const WRITES: Class = 2;
const READS_NON_COHERENTLY: Class = 4;
// Each of these four has two bits: the lower for a read, and the higher for a write or an atomic.
const STRONG_IN_DEVICE: Class = 3 << 3;
pub const STRONG_IN_BLOCK: Class = 3 << 5;
pub const VOLATILE: Class = 3 << 7;
pub const STRONG_IN_CLUSTER: Class = 3 << 9;
pub const STRONG: Class = STRONG_IN_DEVICE | STRONG_IN_BLOCK | VOLATILE | STRONG_IN_CLUSTER;
const ALL_WRITES: Class = WRITES | 2 << 3 | 2 << 5 | 2 << 7 | 2 << 9;

/// The class of an access, and the classes of the earlier accesses that must be reported with it.
#[derive(Clone, Copy)]
pub struct Conflicts {
    pub class: Class,
    /// Those that must be ordered before it.
    pub unless_ordered: Class,
    /// Those that no order excuses.
    pub always: Class,
}

impl Conflicts {
    pub fn of(touch: Touch, Ordering { semantics, scope }: Ordering) -> Self {
        let strong = match (semantics, scope) {
            (Semantics::Volatile, _) => VOLATILE,
            (_, Scope::Block) => STRONG_IN_BLOCK,
            (_, Scope::Cluster) => STRONG_IN_CLUSTER,
            (_, Scope::Device) => STRONG_IN_DEVICE,
        };
        let class = match touch {
            Touch::Read if semantics == Semantics::NonCoherent => READS_NON_COHERENTLY,
            Touch::Read | Touch::CopyFrom => READS,
            Touch::Write | Touch::CopyTo => WRITES,
            Touch::StrongRead => strong & !ALL_WRITES,
            Touch::StrongWrite | Touch::Atomic => strong & ALL_WRITES,
        };
        let (rivals, always) = match class {
            READS_NON_COHERENTLY => (ALL_WRITES, ALL_WRITES),
            _ if class & ALL_WRITES != 0 => (Class::MAX, READS_NON_COHERENTLY),
            _ => (ALL_WRITES, 0),
        };
        let allies = if class & STRONG_IN_DEVICE != 0 { STRONG_IN_DEVICE } else { 0 };
        Self { class, unless_ordered: rivals & !allies, always }
    }
}

/// One access, packed into two words. The class 0 means that there is no access.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    /// From the top: 24 bits for the cluster, 4 for the rank of the block, 22 for the index of the operation, and 14
    /// for the thread's number in the cluster.
    who: u64,
    /// From the top: 32 bits for the time, 18 for the agent, 3 for the distance and 11 for the class. The distance is
    /// zero until [`Self::followed_by`] sets it.
    when: u64,
}

impl Stamp {
    /// The most clusters that stamps can tell apart.
    pub const MAX_CLUSTERS: u64 = 1 << 24;

    /// An access that one lane of the current operation makes.
    #[inline(always)]
    pub fn new<D: Domain>(view: &View<D>, lane: usize, class: Class, (agent, time): (usize, u32)) -> Self {
        Self {
            who: view.cluster.index() << 40
                | (view.cluster.rank(view.warp) << 36 | view.at << 14 | view.thread(lane)) as u64,
            when: u64::from(time) << 32 | (agent as u64) << 14 | u64::from(class),
        }
    }

    /// A stamp of no access, which holds a digest in place of one.
    pub fn of_digest(digest: u64) -> Self {
        Self { who: digest, when: 0 }
    }

    pub fn cluster(self) -> u32 {
        (self.who >> 40) as u32
    }

    pub fn rank(self) -> usize {
        (self.who >> 36) as usize % 16
    }

    pub fn is_in_block_of(self, other: Self) -> bool {
        self.who >> 36 == other.who >> 36
    }

    /// The index of the operation that made the access.
    pub fn at(self) -> usize {
        (self.who >> 14) as usize % (1 << 22)
    }

    pub fn thread(self) -> usize {
        self.who as usize % (1 << 14)
    }

    pub fn time(self) -> u32 {
        (self.when >> 32) as u32
    }

    pub fn agent(self) -> usize {
        (self.when as u32 >> 14) as usize
    }

    pub fn class(self) -> Class {
        self.when as Class & 0x7FF
    }

    pub fn writes(self) -> bool {
        self.class() & ALL_WRITES != 0
    }

    /// Adds the distance to the access that came next: 0 for the same thread, 1 for another lane of the warp, 2 for
    /// another warp, 3 for another block and 4 for another cluster.
    #[inline]
    pub fn followed_by(self, next: Self) -> Self {
        let distance = match self.thread() ^ next.thread() {
            _ if !self.is_in_block_of(next) => 3 + u64::from(self.cluster() != next.cluster()),
            0 => 0,
            apart => 1 + u64::from(apart >= LANES),
        };
        Self { when: self.when | distance << 11, ..self }
    }

    /// The distance and the class together. A cell keeps one earlier access of each category.
    pub fn category(self) -> u16 {
        self.when as u16 % (1 << 14)
    }
}
