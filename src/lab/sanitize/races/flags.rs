//! Synchronisation through a *flag*: a location that one thread writes and another reads, both with strong accesses.
//!
//! ```text
//! st.global.u32 [data], x;                  WAIT: ld.acquire.gpu.u32 seen, [flag];
//! st.release.gpu.u32 [flag], 1;   ------>         setp.eq.u32 p, seen, 0;  @p bra WAIT;
//!                                                 ld.global.u32 y, [data];
//! ```
//!
//! As in PTX's memory model, the write must be a release or follow a fence, and the read must be an acquire or be
//! followed by a fence. The scope of each of these must include the other thread. A release passes on through atomics,
//! and through later writes of the same thread. Any other write to the flag ends it.
//!
//! One thing is accepted that the model does not promise: a fence may be in another thread than its write or read, if a
//! barrier lies between them.

use super::clocks::{Cover, Knowledge};
use super::happens_before::Order;
use crate::emu::program::{Ordering, Scope};
use crate::emu::{LANES, Location, Touch, View, Words};
use crate::lab::sanitize::lock;
use crate::ptx::ast::Space;
use rustc_hash::FxHashMap;
use std::sync::{Mutex, MutexGuard};

/// What a thread learns by acquiring a flag's current value.
pub struct Flag {
    /// The block and the thread of the last release.
    writer: (u32, usize),
    news: Knowledge,
}

type Table = FxHashMap<Location, Flag>;

/// The flags that are released to the whole device.
pub type Published = Mutex<Table>;

/// The flags as one block sees them.
pub struct Flags<'a> {
    block: u32,
    /// It is `None` if the kernel has no release and no fence, so that no flag can pass anything on.
    published: Option<&'a Published>,
    /// The lock on `published`. It is held while a strong access executes, so that the table matches the memory.
    held: Option<MutexGuard<'a, Table>>,
    /// The flags that are released to this block.
    in_block: Table,
    /// The locations that this block has read with strong accesses, each with the operation that last did.
    pub observed: FxHashMap<Location, usize>,
}

impl<'a> Flags<'a> {
    pub fn new(block: u64, published: Option<&'a Published>) -> Self {
        Self { block: block as u32, published, held: None, in_block: Table::default(), observed: FxHashMap::default() }
    }

    /// Records the strong access that some lanes are about to make at one location. Call [`Self::unlock`] after it.
    pub fn access(
        &mut self,
        order: &mut Order,
        view: &View<Words>,
        (at, lanes): (Location, u32),
        touch: Touch,
        ordering: Ordering,
    ) {
        let warp = view.warp;
        if touch != Touch::StrongWrite {
            self.observed.insert(at, view.at);
        }
        let Some(published) = self.published else { return };
        let writer = (self.block, warp * LANES + lanes.ilog2() as usize);
        let releases = touch != Touch::StrongRead && (ordering.releases() || order.has_fenced());
        let known = releases.then(|| order.release(warp, lanes, Knowledge::default()));
        let device = (at.space == Space::Global).then(|| &mut **self.held.get_or_insert_with(|| lock(published)));
        let tables = [(Scope::Block, Cover::Block, Some(&mut self.in_block)), (Scope::Device, Cover::Device, device)];
        for (scope, cover, table) in tables {
            let Some(table) = table else { continue };
            if touch == Touch::StrongWrite && table.get(&at).is_some_and(|flag| flag.writer != writer) {
                table.remove(&at);
            }
            if scope == Scope::Device && ordering.scope == Scope::Block {
                continue;
            }
            if let Some(known) = &known {
                let fenced = (!ordering.releases()).then(|| known.only_fenced(cover));
                let flag = table.entry(at).or_insert_with(|| Flag { writer, news: Knowledge::default() });
                flag.writer = writer;
                flag.news.join(&fenced.as_ref().unwrap_or(known).through_flag(self.block));
            }
            match table.get(&at).filter(|_| touch != Touch::StrongWrite) {
                Some(flag) if ordering.acquires() => order.acquire(warp, lanes, &flag.news),
                Some(flag) => order.acquire(warp, lanes, &flag.news.observed_in(scope)),
                None => {}
            }
        }
    }

    pub fn unlock(&mut self) {
        self.held = None;
    }
}
