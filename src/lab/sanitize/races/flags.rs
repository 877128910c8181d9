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
use std::sync::Mutex;

/// What a thread learns by acquiring a flag's current value.
pub struct Flag {
    /// The cluster and the thread of the last release.
    writer: (u32, usize),
    news: Knowledge,
}

type Table = FxHashMap<Location, Flag>;

/// The flags that are released to the whole device.
pub type Published = Mutex<Table>;

/// The flags as one cluster sees them.
pub struct Flags<'a> {
    cluster: u32,
    /// It is `None` if the kernel has no release and no fence, so that no flag can pass anything on. The scheduler runs
    /// one strong access to global memory at a time, so the table always matches the memory.
    published: Option<&'a Published>,
    /// The flags that are released to each block, and to the whole cluster if it has several.
    in_block: Vec<Table>,
    in_cluster: Option<Table>,
    /// The locations that this cluster has read with strong accesses, each with the operation that last did.
    pub observed: FxHashMap<Location, usize>,
}

impl<'a> Flags<'a> {
    pub fn new(cluster: u64, ranks: usize, published: Option<&'a Published>) -> Self {
        let (in_block, in_cluster) = ((0..ranks).map(|_| Table::default()).collect(), (ranks > 1).then(Table::default));
        Self { cluster: cluster as u32, published, in_block, in_cluster, observed: FxHashMap::default() }
    }

    /// Records the strong access that some lanes are about to make at one location.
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
        let writer = (self.cluster, warp * LANES + lanes.ilog2() as usize);
        let releases = touch != Touch::StrongRead && (ordering.releases() || order.has_fenced());
        let known = releases.then(|| order.release(warp, lanes, Knowledge::default()));
        let mut device = (at.space == Space::Global).then(|| lock(published));
        let tables = [
            (Scope::Block, Some(&mut self.in_block[view.block.rank(warp)])),
            (Scope::Cluster, self.in_cluster.as_mut()),
            (Scope::Device, device.as_deref_mut()),
        ];
        for (scope, table) in tables {
            let Some(table) = table else { continue };
            if touch == Touch::StrongWrite && table.get(&at).is_some_and(|flag| flag.writer != writer) {
                table.remove(&at);
            }
            if scope > ordering.scope {
                continue;
            }
            if let Some(known) = &known {
                let fenced = (!ordering.releases()).then(|| known.only_fenced(Cover::OF_SCOPE[scope as usize]));
                let flag = table.entry(at).or_insert_with(|| Flag { writer, news: Knowledge::default() });
                flag.writer = writer;
                flag.news.join(&fenced.as_ref().unwrap_or(known).through_flag(self.cluster));
            }
            match table.get(&at).filter(|_| touch != Touch::StrongWrite) {
                Some(flag) if ordering.acquires() => order.acquire(warp, lanes, &flag.news),
                Some(flag) => order.acquire(warp, lanes, &flag.news.observed_in(scope)),
                None => {}
            }
        }
    }
}
