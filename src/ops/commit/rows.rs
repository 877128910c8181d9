//! Extends and hashes one device's share of the LDE's rows.
//!
//! In this module the rows are numbered coset by coset: row i of coset c has the number c * 2^log_rows + i. In the LDE
//! itself, and so in the tree, that row has the number i * blowup + c.

use super::extend::{Coefficients, Extender, Group};
use super::plan::MemoryPlan;
use super::queue::{Queue, Usage};
use super::request::{Copies, Request, Tile};
use super::shape::pieces;
use crate::error::Result;
use crate::ops::hash::{DIGEST_WORDS, Digest, Operation, Placement, Rows};
use crate::{Buffer, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Some rows of one partition, for one device to hash.
pub struct Task<'a> {
    pub partition: usize,
    pub rows: Range<usize>,
    /// Where the rows' digests go on the host. `None` if they stay on the device.
    pub digests: Option<&'a mut [Digest]>,
}

/// One device's buffers and results, over all the tasks that it takes.
pub struct Worker<'a> {
    request: &'a Request<'a>,
    plan: MemoryPlan,
    hasher: &'a Hasher,
    /// Set when another device has failed.
    cancelled: &'a AtomicBool,
    extender: Extender,
    /// A group's values on a sweep's cosets, and then the saved sponge states.
    work: Buffer,
    pub queue: Queue<'a>,
    /// If the plan keeps the digests, this gets those of each row's partitions, in the LDE's row order. Otherwise it
    /// holds one sweep's digests until they are downloaded.
    pub digests: Buffer,
    /// The groups whose coefficients this device will use for openings.
    pub groups: Vec<Group>,
    pub copies: Copies,
}

impl<'a> Worker<'a> {
    pub fn new(request: &'a Request, plan: MemoryPlan, hasher: &'a Hasher, cancelled: &'a AtomicBool) -> Result<Self> {
        let (shape, device) = (&request.shape, &hasher.device);
        let queue = Queue::new(device, Usage::default(), request.progress)?;
        let extender = Extender::new(shape, device, plan.group, !request.has_coefficients)?;
        let (work, digests) = (device.allocate(plan.work_words(shape))?, device.allocate(plan.digest_words(shape))?);
        let (groups, copies) = Default::default();
        Ok(Self { request, plan, hasher, cancelled, extender, work, queue, digests, groups, copies })
    }

    /// Hashes a task's rows. The task that has a partition's first row also stores that partition's coefficients.
    pub fn run(&mut self, task: &mut Task) -> Result<()> {
        let (shape, keeps_coefficients) = (&self.request.shape, self.plan.keeps_coefficients);
        let groups = Vec::from_iter(pieces(shape.columns_of(task.partition), self.plan.group));
        let mut buffers: Vec<Buffer> = Vec::new();
        for (sweep_number, sweep) in pieces(shape.cosets_of(&task.rows), self.plan.sweep).enumerate() {
            for (group_number, columns) in groups.iter().enumerate() {
                if self.cancelled.load(Relaxed) {
                    return Ok(());
                }
                // If coefficients are not kept, all groups use one buffer. The previous group has been extended by now.
                let slot = if keeps_coefficients { group_number } else { 0 };
                if slot == buffers.len() {
                    buffers.push(self.hasher.device.allocate(columns.len() * shape.rows())?);
                }
                let buffer = &mut buffers[slot];
                let stored = self.groups.iter().find(|group| group.columns == *columns);
                if let Some(Group { coefficients: Coefficients::Host(on_host), .. }) = stored {
                    self.queue.upload_whole(on_host, buffer)?;
                } else if sweep_number == 0 || !keeps_coefficients {
                    self.queue.upload_columns(self.request.source, columns.clone(), shape.rows(), buffer)?;
                    self.extender.interpolate(&mut self.queue, buffer, columns.len())?;
                }
                self.absorb(task, columns, buffer, &sweep)?;
            }
        }
        self.queue.finish()?;
        self.queue.usage.partitions.push(task.partition);
        if keeps_coefficients && task.rows.start == 0 {
            let group = |(columns, buffer)| Group { columns, coefficients: Coefficients::Device(buffer) };
            self.groups.extend(groups.into_iter().zip(buffers).map(group));
        }
        Ok(())
    }

    /// Describes some of a group's rows in the work buffer, for the hash. `piece` counts from the sweep's first row.
    fn batch(&self, task: &Task, columns: &Range<usize>, sweep: &Range<usize>, piece: Range<usize>) -> Rows {
        let shape = &self.request.shape;
        let partition = shape.columns_of(task.partition);
        let mut digests = Placement { first_row: piece.start, ..Placement::in_order(0) };
        if task.digests.is_none() {
            // Interleave the cosets and the partitions, so that the digests are in the order that the tree needs.
            let row_words = DIGEST_WORDS * shape.partitions();
            digests.first_word = sweep.start * row_words + DIGEST_WORDS * task.partition;
            digests.log_run = shape.log_rows;
            (digests.within_run, digests.between_runs) = (row_words * shape.blowup(), row_words);
        }
        Rows {
            operation: Operation::HashElements,
            count: piece.len(),
            first_word: piece.start,
            row_stride: 1,
            word_stride: sweep.len() * shape.rows(),
            words: columns.len(),
            absorbed: columns.start - partition.start,
            total_words: partition.len(),
            state_at: self.plan.group,
            digests,
        }
    }

    /// Extends a group, whose coefficients are in `buffer`, to a sweep's cosets, and absorbs it into each row's sponge.
    /// When this returns, `buffer` may be overwritten, but the hashes may still be running.
    fn absorb(&mut self, task: &mut Task, columns: &Range<usize>, buffer: &Buffer, sweep: &Range<usize>) -> Result<()> {
        let (shape, rows) = (&self.request.shape, self.request.shape.rows());
        let extended =
            self.extender.extend(&mut self.queue, (buffer, 0..columns.len()), sweep.clone(), &mut self.work)?;

        let downloads_digests = task.digests.is_some() && columns.end == shape.columns_of(task.partition).end;
        let first_row = sweep.start * rows;
        let hashed_rows = first_row.max(task.rows.start)..task.rows.end.min(sweep.end * rows);
        let mut launches = Vec::new();
        for piece in pieces(hashed_rows, self.queue.launch_rows(downloads_digests)) {
            let batch = self.batch(task, columns, sweep, piece.start - first_row..piece.end - first_row);
            launches.push((self.queue.hash(self.hasher, &batch, [&mut self.work, &mut self.digests])?, piece));
        }

        // The downloads below overlap with the hashes.
        self.queue.wait(extended)?;
        if task.rows.start == 0 && sweep.start == 0 {
            self.copy_coefficients(columns, buffer)?;
        }
        let is_wanted = |coset: &usize| self.request.coset_step.is_some_and(|step| coset.is_multiple_of(step));
        for coset in sweep.clone().filter(is_wanted).filter(|coset| task.rows.contains(&(coset * rows))) {
            let starts = Vec::from_iter((0..columns.len()).map(|at| (at * sweep.len() + coset - sweep.start) * rows));
            let words = self.queue.download_transposed(&self.work, &starts, rows)?;
            self.copies.tiles.push(Tile { coset, columns: columns.clone(), words });
        }
        if let Some(digests) = task.digests.as_mut().filter(|_| downloads_digests) {
            for (hashed, piece) in launches {
                self.queue.wait(hashed)?;
                let to = &mut digests[piece.start - task.rows.start..][..piece.len()];
                self.queue.download(&self.digests, DIGEST_WORDS * (piece.start - first_row), to.as_flattened_mut())?;
            }
        }
        Ok(())
    }

    /// Downloads a group's coefficients, if the request wants them or the device cannot keep them.
    fn copy_coefficients(&mut self, columns: &Range<usize>, buffer: &Buffer) -> Result<()> {
        let is_wanted = self.request.wants_coefficients;
        if self.plan.keeps_coefficients && !is_wanted {
            return Ok(());
        }
        let mut on_host = self.queue.download_columns(buffer, columns.len(), self.request.shape.rows())?;
        if !self.plan.keeps_coefficients {
            let kept = if is_wanted { on_host.clone() } else { std::mem::take(&mut on_host) };
            self.groups.push(Group { columns: columns.clone(), coefficients: Coefficients::Host(kept) });
        }
        self.copies.coefficients.extend(columns.clone().zip(on_host));
        Ok(())
    }
}
