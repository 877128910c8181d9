//! Runs a commitment on all its devices. They first hash all the rows, and then build the tree.

use super::commitment::Commitment;
use super::extend::{Extender, Group};
use super::forest::Forest;
use super::ledger::{Account, Ledger};
use super::plan::MemoryPlan;
use super::request::{Copies, Request};
use super::rows::{Task, Worker};
use super::shape::share;
use super::transfer::{Source, TraceLayout};
use crate::device::{Meter, Pending, Queue, host_zeros, locked, reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::ops::strided::StridedCopy;
use crate::{Buffer, Device, Digest, Hasher, Layout, MerkleTree};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// What one device has when the hashing of all the rows is enqueued.
struct Share {
    account: Account,
    kernels: Queue,
    /// The rows' digests, if the plan keeps them on the device.
    digests: Option<Buffer>,
    lde: Option<Buffer>,
    groups: Vec<Group>,
    copies: Copies,
}

enum Tree {
    Enqueued(Pending<MerkleTree>),
    Built(Box<MerkleTree>),
}

/// Waits for a commitment, and adds the rest of its permutations to a count of progress.
pub type Finish = Box<dyn FnOnce(&AtomicU64) -> Result<Commitment> + Send>;

impl Request<'_> {
    /// Makes a task for each partition, or for each device if there is only one partition. The tasks share out
    /// `digests`, which has room for one partition after another, or is empty if the digests stay on the device.
    fn tasks<'d>(&self, plan: &MemoryPlan, mut digests: &'d mut [Digest]) -> Vec<Task<'d>> {
        let (partitions, rows) = (self.shape.partitions(), self.shape.extended_rows());
        let task = |number| {
            let (partition, rows) =
                if partitions == 1 { (0, share(rows, number, plan.devices)) } else { (number, 0..rows) };
            Task { partition, digests: digests.split_off_mut(..rows.len()), rows }
        };
        (0..partitions.max(plan.devices)).map(task).collect()
    }

    /// Hashes all the rows. Device i starts with task i, and then takes the next free task whenever it is idle. `whole`
    /// is the row-major trace, if it is to be uploaded first.
    fn hash_rows(
        &self,
        (plan, whole): (MemoryPlan, Option<&[u64]>),
        hashers: &[Hasher],
        digests: &mut [Digest],
        start: Instant,
    ) -> Result<Vec<Share>> {
        let mut tasks = self.tasks(&plan, digests);
        let free_tasks = Mutex::new(tasks.split_off(plan.devices).into_iter());
        let is_cancelled = AtomicBool::new(false);
        let work = |(hasher, first): (&Hasher, Task)| {
            let started = start.elapsed().as_secs_f64();
            let mut worker = Worker::new(self, plan, hasher, &is_cancelled)?;
            let mut copy = hasher.device.allocate(whole.map_or(0, <[u64]>::len))?;
            whole.map(|trace| worker.ledger.upload(trace, &mut copy)).transpose()?;
            let layout = TraceLayout { layout: Layout::RowMajor, degree: 1 };
            let source = whole.map_or(self.source, |_| Source::Device((&copy).into(), layout));
            for mut task in [first].into_iter().chain(std::iter::from_fn(|| locked(&free_tasks).next())) {
                worker.run(&mut task, source)?;
                // A device must be idle before it takes another task, or the first would take them all.
                if self.queue.is_none() {
                    worker.ledger.finish()?;
                }
            }
            let Ledger { mut account, kernels, .. } = worker.ledger;
            let usage = &mut account.usage;
            (usage.device, usage.started, usage.ended) = (hasher.device.name(), started, start.elapsed().as_secs_f64());
            let digests = plan.keeps_digests.then_some(worker.digests);
            // Openings read a kept LDE, and then need no coefficients.
            let groups = worker.groups.into_values().filter(|_| !self.shape.keeps_lde).collect();
            Ok(Share { account, kernels, digests, lde: worker.lde, groups, copies: worker.copies })
        };
        side_by_side(hashers.iter().zip(tasks), |pair| work(pair).inspect_err(|_| is_cancelled.store(true, Relaxed)))
    }

    fn load_kernels(&self, device: &Device, group: usize, uploads_whole: bool) -> Result<()> {
        if uploads_whole || self.shape.keeps_lde || matches!(self.source, Source::Device(..)) {
            device.load(StridedCopy::kernel)?;
        }
        Extender::load_kernels(&self.shape, device, group).and_then(|()| Hasher::load_kernels(device, self.shape.hash))
    }

    pub fn run(&self, devices: &[Device]) -> Result<(Commitment, Copies)> {
        let (finish, copies) = self.start(devices)?;
        Ok((finish(self.progress)?, copies))
    }

    /// Enqueues the commitment. If the digests go through the host, this does all of it.
    pub fn start(&self, devices: &[Device]) -> Result<(Finish, Copies)> {
        let shape = self.shape;
        let start = Instant::now();
        let (plan, rooms) = MemoryPlan::new(&shape, devices, self.reserve)?;
        let uploads_whole = self.row_major.is_some() && plan.uploads_whole(&shape, &devices[0], rooms[0])?;
        let planning = start.elapsed();
        reserve_host_memory(plan.host_bytes(&shape) + self.copied_bytes())?;
        side_by_side(&devices[..plan.devices], |device| self.load_kernels(device, plan.group, uploads_whole))?;
        // The commitment's time includes the planning, but not the loading of kernels.
        let start = Instant::now() - planning;
        let meters = Vec::from_iter(rooms.iter().map(|_| Arc::new(Meter::new(u64::MAX))));
        let hasher = |(device, meter): (&Device, &Arc<Meter>)| Hasher::new(&device.watched(meter.clone()), shape.hash);
        let hashers = devices.iter().zip(&meters).map(hasher).collect::<Result<Vec<_>>>()?;

        let rows = shape.extended_rows();
        let mut digests = host_zeros(if plan.keeps_digests { 0 } else { shape.partitions() * rows });
        let mut shares =
            self.hash_rows((plan, self.row_major.filter(|_| uploads_whole)), &hashers, &mut digests, start)?;
        let mut accounts = Vec::from_iter(shares.iter_mut().map(|share| std::mem::take(&mut share.account)));
        let tree = if let Some(kept) = shares[0].digests.take() {
            let mut ledger = Ledger::new(shares[0].kernels.clone(), accounts.remove(0), self.progress)?;
            let tree = Forest::of(&shape).subtree(&hashers[0], &mut ledger, kept, None)?;
            accounts.push(ledger.account);
            Tree::Enqueued(tree)
        } else {
            // The host has the digests by partition and then by coset. The tree needs them by leaf.
            let source = |row: usize, words: &mut [u64]| {
                let (coset, in_coset) = shape.place_of(row);
                let first = coset * shape.rows() + in_coset;
                let pairs = words.as_chunks_mut().0.iter_mut().zip(digests[first..].iter().step_by(rows));
                pairs.for_each(|(to, from)| *to = *from);
            };
            let reserves = Vec::from_iter(rooms.iter().map(|room| room.reserve));
            Tree::Built(Forest::of(&shape).grow((&hashers, &mut accounts), &reserves, &source, self.progress)?.into())
        };

        let (lde, mut copies, mut holdings) = (shares[0].lde.take(), Copies::default(), Vec::new());
        for (share, hasher) in shares.into_iter().zip(hashers) {
            copies.coefficients.extend(share.copies.coefficients);
            copies.tiles.extend(share.copies.tiles);
            holdings.push((hasher.device, share.groups));
        }
        let finish = move |progress: &AtomicU64| {
            let tree = match tree {
                Tree::Enqueued(tree) => accounts[0].wait_for_tree(tree, progress)?,
                Tree::Built(tree) => *tree,
            };
            let usages = accounts.into_iter().zip(meters).map(|(account, meter)| account.usage.with_bytes_of(&meter));
            let (usages, seconds) = (usages.collect(), start.elapsed().as_secs_f64());
            Ok(Commitment { shape, plan, holdings, lde, tree, usages, seconds })
        };
        Ok((Box::new(finish), copies))
    }
}
