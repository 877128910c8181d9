//! Vector clocks, and the sets of accesses that they stand for.
//!
//! A *clock* has a time for each [agent](super::happens_before) of one block. It stands for all the accesses that each
//! agent made before its time.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A time for each agent of one block. Agents past the end of the list have time zero.
type Clock = Vec<u32>;
/// Maps the index of a block to a clock of that block's agents.
pub type Clocks = BTreeMap<u32, Arc<Clock>>;

/// Sets `clock` to the element-wise maximum of both clocks.
fn join(clock: &mut Clock, other: &Clock) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(time, other)| *time = (*time).max(*other));
}

/// A set of accesses that are known to be complete.
#[derive(Clone, Default)]
pub struct Seen {
    /// The accesses of this block that barriers have ordered.
    pub by_barriers: Clock,
    /// The accesses of any block that flags in memory have ordered. They are kept apart, because they count only for
    /// code that [tests](super::tested) a flag.
    pub by_flags: Option<Arc<Clocks>>,
}

impl Seen {
    /// Adds the accesses that an agent of this block made before `time`.
    pub fn raise(&mut self, agent: usize, time: u32) {
        self.by_barriers.resize(self.by_barriers.len().max(agent + 1), 0);
        self.by_barriers[agent] = self.by_barriers[agent].max(time);
    }

    pub fn join(&mut self, other: &Self) {
        join(&mut self.by_barriers, &other.by_barriers);
        let Some(others) = &other.by_flags else { return };
        let clocks = self.by_flags.get_or_insert_with(|| others.clone());
        if !Arc::ptr_eq(clocks, others) {
            for (block, other) in others.iter() {
                let clock = Arc::make_mut(clocks).entry(*block).or_insert_with(|| other.clone());
                if !Arc::ptr_eq(clock, other) {
                    join(Arc::make_mut(clock), other);
                }
            }
        }
    }

    /// The same accesses, as another thread learns of them through a flag that a thread of `block` has written.
    fn through_flag(&self, block: u32) -> Self {
        let mut by_flags = self.by_flags.clone();
        if !self.by_barriers.is_empty() {
            let clock = Arc::make_mut(by_flags.get_or_insert_default()).entry(block).or_default();
            join(Arc::make_mut(clock), &self.by_barriers);
        }
        Self { by_barriers: Clock::new(), by_flags }
    }
}

/// What a fence lets the accesses before it be ordered with.
#[derive(Clone, Copy)]
pub enum Cover {
    /// The threads of the block, through a relaxed write.
    Block,
    /// All threads, through a relaxed write.
    Device,
    /// Bulk copies, in shared memory.
    SharedProxy,
    /// Bulk copies, in global memory.
    GlobalProxy,
}

/// The number of kinds of [`Cover`].
pub const COVERS: usize = 4;

/// The accesses that happen before some point of a thread.
#[derive(Clone, Default)]
pub struct Knowledge {
    pub all: Seen,
    /// For each [`Cover`], the accesses that also have such a fence between them and this point.
    pub fenced: [Seen; COVERS],
}

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        self.all.join(&other.all);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(fenced, other)| fenced.join(other));
    }

    /// What a relaxed write or arrival passes on: only what a fence with this cover has released.
    pub fn only_fenced(&self, cover: Cover) -> Self {
        Self { all: self.fenced[cover as usize].clone(), ..self.clone() }
    }

    /// What a thread learns through a flag that a thread of `block` has written with this knowledge.
    pub fn through_flag(&self, block: u32) -> Self {
        let mut news = Self { all: self.all.through_flag(block), ..Self::default() };
        for cover in [Cover::SharedProxy, Cover::GlobalProxy] {
            news.fenced[cover as usize] = self.fenced[cover as usize].through_flag(block);
        }
        news
    }
}
