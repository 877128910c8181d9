//! A commitment on all its devices: first the row hashes, and when all those are done, the tree.

use super::commitment::{Commitment, Group};
use super::forest::Forest;
use super::plan::MemoryPlan;
use super::queue::{Queue, Source, Usage};
use super::rows::{Copies, Task, Worker};
use super::shape::{Shape, share};
use crate::device::{Meter, reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::ops::hash::rescue::{Digest, Entry};
use crate::ops::ntt::Scale;
use crate::{Buffer, Device, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

pub struct Request<'a> {
    pub shape: Shape,
    pub source: &'a Source<'a>,
    /// Whether the source gives coefficients, and not values.
    pub has_coefficients: bool,
    /// The host gets a copy of the coefficients, and of each coset whose number is a multiple of the step.
    pub wants_coefficients: bool,
    pub coset_step: Option<usize>,
    /// The bytes of each device that later work needs.
    pub reserve: u64,
    /// It grows by the permutations that are done.
    pub progress: &'a AtomicU64,
}

/// What a device is left with after its rows.
struct Share {
    usage: Usage,
    digests: Option<Buffer>,
    groups: Vec<Group>,
    copies: Copies,
}

/// Loads all that a commitment launches, so that no compiler runs while its clock does.
fn load_kernels(device: &Device, hash: Hash) -> Result<()> {
    let Some(loader) = device.loader() else { return Ok(()) };
    device.pass_kernel()?;
    loader.kernel(Scale::MODULE, Scale::ENTRY)?;
    [Entry::Thread, Entry::Spread]
        .iter()
        .try_for_each(|entry| loader.kernel(&hash.module_name(), entry.name()).map(drop))
}

impl<'a> Request<'a> {
    pub fn new(shape: Shape, source: &'a Source<'a>, progress: &'a AtomicU64) -> Self {
        Self {
            shape,
            source,
            has_coefficients: false,
            wants_coefficients: false,
            coset_step: None,
            reserve: 0,
            progress,
        }
    }

    /// The most that waits on the host, with the copies.
    fn host_bytes(&self, plan: &MemoryPlan) -> u64 {
        let copies =
            usize::from(self.wants_coefficients) + self.coset_step.map_or(0, |step| self.shape.blowup() / step);
        plan.host_bytes(&self.shape) + 8 * (copies * self.shape.width * self.shape.rows()) as u64
    }

    /// A task for each partition, or if there is only one, for each device. `digests` has a partition after another.
    fn tasks<'d>(&self, plan: &MemoryPlan, mut digests: &'d mut [Digest]) -> Vec<Task<'d>> {
        let (partitions, rows) = (self.shape.partitions(), self.shape.extended_rows());
        let task = |number| {
            let (partition, rows) =
                if partitions == 1 { (0, share(rows, number, plan.devices)) } else { (number, 0..rows) };
            Task { partition, digests: digests.split_off_mut(..rows.len()), rows }
        };
        (0..partitions.max(plan.devices)).map(task).collect()
    }

    /// Each device starts with a task of its own, and then takes the next that is left.
    fn hash_rows(
        &self,
        plan: MemoryPlan,
        hashers: &[Hasher],
        digests: &mut [Digest],
        start: Instant,
    ) -> Result<Vec<Share>> {
        let mut tasks = self.tasks(&plan, digests);
        let (left, is_hopeless) = (Mutex::new(tasks.split_off(plan.devices).into_iter()), AtomicBool::new(false));
        let work = |(hasher, first): (&Hasher, Task)| {
            let usage =
                Usage { device: hasher.device.name(), started: start.elapsed().as_secs_f64(), ..Usage::default() };
            let queue = Queue::new(&hasher.device, usage, self.progress)?;
            let mut worker = Worker::new(self, plan, hasher, queue, &is_hopeless)?;
            let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
            [first].into_iter().chain(std::iter::from_fn(next)).try_for_each(|mut task| worker.run(&mut task))?;
            let usage = Usage { ended: start.elapsed().as_secs_f64(), ..worker.queue.usage };
            let digests = plan.keeps_digests.then_some(worker.digests);
            Ok(Share { usage, digests, groups: worker.groups, copies: worker.copies })
        };
        side_by_side(hashers.iter().zip(tasks), |own| work(own).inspect_err(|_| is_hopeless.store(true, Relaxed)))
    }

    pub fn run(&self, devices: &[Device]) -> Result<(Commitment, Copies)> {
        let (start, shape) = (Instant::now(), &self.shape);
        let (plan, rooms) = MemoryPlan::new(shape, devices, self.reserve)?;
        let planning = start.elapsed();
        reserve_host_memory(self.host_bytes(&plan))?;
        side_by_side(&devices[..plan.devices], |device| load_kernels(device, shape.hash))?;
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
            let fill = |row: usize, words: &mut [u64]| {
                let number = row % shape.blowup() * shape.rows() + (row >> shape.log_blowup);
                let each = words.as_chunks_mut().0.iter_mut().zip(digests[number..].iter().step_by(rows));
                each.for_each(|(to, from)| *to = *from);
            };
            let reserves = Vec::from_iter(rooms.iter().map(|room| room.reserve));
            Forest::of(shape).grow((&hashers, &mut usages), &reserves, &fill, self.progress)?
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
        copies.coefficients.sort_by_key(|(column, _)| *column);
        let seconds = start.elapsed().as_secs_f64();
        Ok((Commitment { shape: *shape, plan, holdings, tree, usages, seconds }, copies))
    }
}
