//! Runs a commitment on all its devices. They first hash all the rows, and then build the tree.

use super::commitment::Commitment;
use super::extend::{Extender, Group};
use super::forest::Forest;
use super::plan::MemoryPlan;
use super::queue::{Queue, Usage};
use super::request::{Copies, Request};
use super::rows::{Task, Worker};
use super::shape::share;
use crate::device::{Meter, reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::{Buffer, Device, Digest, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// What one device has when all the rows are hashed.
struct Share {
    usage: Usage,
    /// The rows' digests, if the plan keeps them on the device.
    digests: Option<Buffer>,
    groups: Vec<Group>,
    copies: Copies,
}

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

    /// Hashes all the rows. Device i starts with task i, and then takes the next free task whenever it is idle.
    fn hash_rows(
        &self,
        plan: MemoryPlan,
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
            let next = || free_tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
            [first].into_iter().chain(std::iter::from_fn(next)).try_for_each(|mut task| worker.run(&mut task))?;
            let ended = start.elapsed().as_secs_f64();
            let usage = Usage { device: hasher.device.name(), started, ended, ..worker.queue.usage };
            let digests = plan.keeps_digests.then_some(worker.digests);
            Ok(Share { usage, digests, groups: worker.groups, copies: worker.copies })
        };
        side_by_side(hashers.iter().zip(tasks), |pair| work(pair).inspect_err(|_| is_cancelled.store(true, Relaxed)))
    }

    pub fn run(&self, devices: &[Device]) -> Result<(Commitment, Copies)> {
        let shape = &self.shape;
        let start = Instant::now();
        let (plan, rooms) = MemoryPlan::new(shape, devices, self.reserve)?;
        let planning = start.elapsed();
        reserve_host_memory(plan.host_bytes(shape) + self.copied_bytes())?;
        let load = |device| Extender::load_kernels(device).and_then(|()| Hasher::load_kernels(device, shape.hash));
        side_by_side(&devices[..plan.devices], load)?;
        // The commitment's time includes the planning, but not the loading of kernels.
        let start = Instant::now() - planning;
        let meters = Vec::from_iter(rooms.iter().map(|_| Arc::new(Meter::new(u64::MAX))));
        let hasher = |(device, meter): (&Device, &Arc<Meter>)| Hasher::new(&device.watched(meter.clone()), shape.hash);
        let hashers = devices.iter().zip(&meters).map(hasher).collect::<Result<Vec<_>>>()?;

        let rows = shape.extended_rows();
        let mut digests = vec![Digest::default(); if plan.keeps_digests { 0 } else { shape.partitions() * rows }];
        let mut shares = self.hash_rows(plan, &hashers, &mut digests, start)?;
        let mut usages = Vec::from_iter(shares.iter_mut().map(|share| std::mem::take(&mut share.usage)));
        let tree = if let Some(kept) = shares[0].digests.take() {
            let mut queue = Queue::new(&hashers[0].device, usages.remove(0), self.progress)?;
            Forest::of(shape).subtree(&hashers[0], &mut queue, kept, None).inspect(|_| usages.push(queue.usage))?
        } else {
            // The host has the digests by partition and then by coset. The tree needs them by row of the LDE.
            let source = |row: usize, words: &mut [u64]| {
                let first = row % shape.blowup() * shape.rows() + (row >> shape.log_blowup);
                let pairs = words.as_chunks_mut().0.iter_mut().zip(digests[first..].iter().step_by(rows));
                pairs.for_each(|(to, from)| *to = *from);
            };
            let reserves = Vec::from_iter(rooms.iter().map(|room| room.reserve));
            Forest::of(shape).grow((&hashers, &mut usages), &reserves, &source, self.progress)?
        };

        for (usage, meter) in usages.iter_mut().zip(meters) {
            [usage.uploaded_bytes, usage.downloaded_bytes, usage.peak_bytes] =
                [&meter.uploaded, &meter.downloaded, &meter.peak].map(|bytes| bytes.load(Relaxed));
        }
        let (mut copies, mut holdings) = (Copies::default(), Vec::new());
        for (share, hasher) in shares.into_iter().zip(hashers) {
            copies.coefficients.extend(share.copies.coefficients);
            copies.tiles.extend(share.copies.tiles);
            holdings.push((hasher.device, share.groups));
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok((Commitment { shape: *shape, plan, holdings, tree, usages, seconds }, copies))
    }
}
