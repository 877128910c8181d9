//! The race checker's state that all clusters of a launch share, and the part of it that lasts to the next launch.

use super::flags::Published;
use super::shadow::{PAGE_BYTES, Page};
use super::tested;
use crate::emu::program::{Action, Fence};
use crate::emu::{Access, FaultKind, Problem};
use crate::lab::sanitize::launch::Launch;
use crate::lab::sanitize::lock;
use crate::ptx::ast::Space;
use rustc_hash::FxHashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// The shadow pages of a global buffer are allocated on first use, in groups of this many.
const GROUP: u64 = 256;

type Group = OnceLock<Box<[Mutex<Page>]>>;

/// The 4-byte words of tables and of the module's variables that earlier launches have written, by address.
pub type WrittenTables = FxHashSet<u64>;

/// The accesses of one launch to global memory, and what its program can do to order them.
pub struct History<'a> {
    pub launch: &'a Launch<'a>,
    written_tables: &'a WrittenTables,
    /// Each buffer's address and shadow pages, sorted by address.
    groups: Vec<(u64, Vec<Group>)>,
    /// It is `None` if the kernel has no release and no fence.
    pub published: Option<Published>,
    /// Whether the kernel has a `griddepcontrol.wait`. If so, it may start before the previous launch has ended.
    pub starts_early: bool,
    /// Whether the kernel has a bulk copy that reads shared memory.
    pub copies_out_of_shared: bool,
    /// The operations that depend on any strong read, and those that depend on each particular one.
    dependents: OnceLock<Vec<bool>>,
    dependents_of: Vec<OnceLock<Vec<bool>>>,
    /// For each operation, whether anything reads its result.
    is_used: Vec<OnceLock<bool>>,
    /// The bytes that the shadow of global memory takes now, and the most that it may take.
    memory_used: AtomicU64,
    memory: u64,
}

impl<'a> History<'a> {
    pub fn new(launch: &'a Launch<'a>, written_tables: &'a WrittenTables, memory: u64) -> Self {
        let mut actions = launch.grid.program.operations.iter().map(|operation| operation.action);
        let releases = actions.clone().any(|action| match action {
            Action::Store { ordering, .. } | Action::Atomic { ordering, .. } => ordering.releases(),
            _ => matches!(action, Action::Fence(Fence::Memory(_))),
        });
        let groups_of = |bytes: u64| (0..bytes.div_ceil(GROUP * PAGE_BYTES)).map(|_| Group::new()).collect();
        Self {
            launch,
            written_tables,
            groups: launch.global.buffers().map(|buffer| (buffer.address(), groups_of(buffer.bytes()))).collect(),
            published: releases.then(Published::default),
            dependents: OnceLock::new(),
            dependents_of: vec![OnceLock::new(); actions.len()],
            is_used: vec![OnceLock::new(); actions.len()],
            copies_out_of_shared: actions
                .clone()
                .any(|action| matches!(action, Action::CopyBulk(bulk) if bulk.from.space == Some(Space::Shared))),
            starts_early: actions.any(|action| action == Action::Fence(Fence::PreviousLaunch)),
            memory_used: 0.into(),
            memory,
        }
    }

    /// The shadow page of a global address.
    pub fn page(&self, address: u64) -> Option<&Mutex<Page>> {
        let buffer = self.groups.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        let (start, groups) = &self.groups[buffer];
        let number = (address - start) / PAGE_BYTES;
        let group =
            groups.get((number / GROUP) as usize)?.get_or_init(|| (0..GROUP).map(|_| Mutex::default()).collect());
        Some(&group[(number % GROUP) as usize])
    }

    /// Records that the shadow of global memory has grown by `bytes`, and fails if it is now too large.
    pub fn grow(&self, bytes: u64, lane: usize) -> Result<(), Box<Problem>> {
        if bytes > 0 && self.memory_used.fetch_add(bytes, Relaxed) > self.memory {
            let mib = self.memory >> 20;
            let message = format!("too little host memory: the sanitizer has filled {mib} MiB; check a smaller launch");
            return FaultKind::Exhausted.at(lane, message);
        }
        Ok(())
    }

    /// Whether the operation `at` [depends](tested) on the value of a flag.
    pub fn depends_on_flag(&self, at: usize) -> bool {
        self.dependents.get_or_init(|| tested::dependents(&self.launch.grid.program, None))[at]
    }

    /// Whether the operation `at` depends on the value of the strong read at the operation `read`.
    pub fn depends_on_read(&self, at: usize, read: usize) -> bool {
        self.dependents_of[read].get_or_init(|| tested::dependents(&self.launch.grid.program, Some(read)))[at]
    }

    pub fn is_result_used(&self, at: usize) -> bool {
        *self.is_used[at].get_or_init(|| tested::is_result_used(&self.launch.grid.program.operations, at))
    }

    /// Whether a launch that is still running may write the global memory that `access` reads. It may write any data,
    /// but only those parts of a table that it has been seen to write.
    pub fn may_be_in_use(&self, Access { at, bytes, .. }: &Access) -> bool {
        let mut words = (at.address & !3..at.address + bytes).step_by(4);
        self.launch.is_data(at.address) || words.any(|word| self.written_tables.contains(&word))
    }

    /// The words of tables and of the module's variables that this launch has written.
    pub fn written_tables(&self) -> WrittenTables {
        let mut words = WrittenTables::default();
        for (start, groups) in self.groups.iter().filter(|(start, _)| !self.launch.is_data(*start)) {
            for (group, pages) in (0..).zip(groups).filter_map(|(index, group)| Some((index, group.get()?))) {
                for (number, page) in (group * GROUP..).zip(pages) {
                    let start = start + number * PAGE_BYTES;
                    words.extend(lock(page).written().flatten().map(|offset| (start + offset) & !3));
                }
            }
        }
        words
    }
}
