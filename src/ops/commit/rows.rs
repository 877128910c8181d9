//! Extends and hashes one device's share of the LDE's rows.
//!
//! In this module the rows are numbered coset by coset: row i of coset c has the number c * 2^log_rows + i. In the LDE
//! itself that row has the number i * blowup + c. Its leaf has that number too, or that number with its bits reversed.

use super::extend::{Coefficients, Extender, Group};
use super::ledger::{Account, Ledger};
use super::plan::MemoryPlan;
use super::request::{Copies, Request, Tile};
use super::transfer::Source;
use crate::device::{Queue, Slice, SliceMut, host_zeros};
use crate::error::Result;
use crate::ops::hash::{DIGEST_WORDS, Digest, Operation, Placement, Rows};
use crate::ops::pieces;
use crate::ops::strided::{StridedCopy, Strides, reversed};
use crate::{Buffer, Hasher};
use std::collections::BTreeMap;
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
    pub ledger: Ledger<'a>,
    /// If the plan keeps the digests, this gets those of each row's partitions, in the order of the leaves. Otherwise it
    /// holds one sweep's digests until they are downloaded.
    pub digests: Buffer,
    /// The launches whose digests have yet to be downloaded: their rows, and the first row of their sweep.
    undownloaded: Vec<(Range<usize>, usize)>,
    /// The whole LDE, row-major, if it is kept.
    pub lde: Option<Buffer>,
    /// The groups whose coefficients this device will use for openings, by their first column.
    pub groups: BTreeMap<usize, Group>,
    pub copies: Copies,
}

impl<'a> Worker<'a> {
    pub fn new(request: &'a Request, plan: MemoryPlan, hasher: &'a Hasher, cancelled: &'a AtomicBool) -> Result<Self> {
        let (shape, device) = (&request.shape, &hasher.device);
        let kernels = request.queue.map_or_else(|| device.queue(), |queue| Ok(queue.through(device)))?;
        let ledger = Ledger::new(kernels, Account::default(), request.progress)?;
        let extender = Extender::new(shape, device, plan.group, !request.has_coefficients)?;
        let (work, digests) = (device.allocate(plan.work_words(shape))?, device.allocate(plan.digest_words(shape))?);
        let lde = shape.keeps_lde.then(|| device.allocate(shape.width * shape.extended_rows())).transpose()?;
        let (undownloaded, groups, copies) = Default::default();
        Ok(Self {
            request,
            plan,
            hasher,
            cancelled,
            extender,
            work,
            ledger,
            digests,
            undownloaded,
            lde,
            groups,
            copies,
        })
    }

    /// Enqueues the hashing of a task's rows. The task that has a partition's first row also stores that partition's
    /// coefficients. `source` is the request's, or a copy of it on the device.
    pub fn run(&mut self, task: &mut Task, source: Source) -> Result<()> {
        let (shape, keeps_coefficients) = (&self.request.shape, self.plan.keeps_coefficients);
        let groups = Vec::from_iter(pieces(shape.columns_of(task.partition), self.plan.group));
        let mut buffers: Vec<Buffer> = Vec::new();
        for (sweep_number, sweep) in pieces(shape.cosets_of(&task.rows), self.plan.sweep).enumerate() {
            for (group_number, columns) in groups.iter().enumerate() {
                if self.cancelled.load(Relaxed) {
                    return Ok(());
                }
                // If coefficients are not kept, all groups use one buffer.
                let (slot, words) = (if keeps_coefficients { group_number } else { 0 }, columns.len() * shape.rows());
                if slot == buffers.len() {
                    buffers.push(self.hasher.device.allocate(words)?);
                }
                let buffer = &mut buffers[slot];
                if let Some(Group { coefficients: Coefficients::Host(on_host), .. }) = self.groups.get(&columns.start) {
                    self.ledger.upload(on_host, buffer)?;
                } else if sweep_number == 0 || !keeps_coefficients {
                    self.ledger.fetch_columns(source, shape, columns.clone(), buffer)?;
                    self.extender.interpolate(&mut self.ledger, buffer.slice_mut(..words)?)?;
                }
                self.absorb(task, columns, buffer.slice(..words)?, &sweep)?;
            }
        }
        self.download_digests(task)?;
        self.ledger.account.usage.partitions.push(task.partition);
        if keeps_coefficients && task.rows.start == 0 {
            let group = |(columns, buffer)| Group { columns, coefficients: Coefficients::Device(buffer) };
            self.groups.extend(groups.into_iter().zip(buffers).map(group).map(|group| (group.columns.start, group)));
        }
        Ok(())
    }

    /// Describes some of a group's rows in the work buffer, for the hash. `piece` counts from the sweep's first row.
    fn batch(&self, task: &Task, columns: &Range<usize>, sweep: &Range<usize>, piece: Range<usize>) -> Rows {
        let shape = &self.request.shape;
        let partition = shape.columns_of(task.partition);
        let mut digests = Placement::in_order(0);
        if task.digests.is_none() {
            // Interleave the cosets and the partitions, so that the digests are in the order that the tree needs.
            let row_words = DIGEST_WORDS * shape.partitions();
            digests.first_word = DIGEST_WORDS * task.partition;
            (digests.first_row, digests.log_run) = (sweep.start * shape.rows() + piece.start, shape.log_rows);
            digests.reversed_bits = if shape.is_reversed { shape.log_rows + shape.log_blowup } else { 0 };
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

    /// Extends a group's coefficients to a sweep's cosets, and absorbs the values into each row's sponge.
    fn absorb(
        &mut self,
        task: &mut Task,
        columns: &Range<usize>,
        coefficients: Slice,
        sweep: &Range<usize>,
    ) -> Result<()> {
        let (shape, rows) = (&self.request.shape, self.request.shape.rows());
        self.extender.extend(&mut self.ledger, coefficients, sweep.clone(), &mut self.work)?;
        self.keep_values(columns, sweep)?;

        let is_last = columns.end == shape.columns_of(task.partition).end;
        if is_last {
            // The previous sweep's digests are about to be overwritten.
            self.download_digests(task)?;
        }
        let downloads_digests = is_last && task.digests.is_some();
        let (first_row, value_words) = (sweep.start * rows, self.plan.group * sweep.len() * rows);
        let hashed_rows = first_row.max(task.rows.start)..task.rows.end.min(sweep.end * rows);
        for piece in pieces(hashed_rows, self.ledger.launch_rows(downloads_digests)) {
            let within = piece.start - first_row..piece.end - first_row;
            let batch = self.batch(task, columns, sweep, within.clone());
            let (values, states) = SliceMut::from(&mut self.work).split_at(value_words)?;
            let output = match (is_last, downloads_digests) {
                (false, _) => SliceMut::empty(),
                (true, false) => (&mut self.digests).into(),
                (true, true) => self.digests.slice_mut(DIGEST_WORDS * within.start..DIGEST_WORDS * within.end)?,
            };
            self.ledger.hash(self.hasher, &batch, (values.as_slice(), states), output)?;
            self.undownloaded.extend(downloads_digests.then_some((piece, first_row)));
        }

        // The downloads below overlap with the hashes.
        if task.rows.start == 0 && sweep.start == 0 {
            self.copy_coefficients(columns, coefficients)?;
        }
        let is_wanted = |coset: &usize| self.request.coset_step.is_some_and(|step| coset.is_multiple_of(step));
        for coset in sweep.clone().filter(is_wanted).filter(|coset| task.rows.contains(&(coset * rows))) {
            let starts = Vec::from_iter((0..columns.len()).map(|at| (at * sweep.len() + coset - sweep.start) * rows));
            let words = self.ledger.download_transposed(self.work.slice(..value_words)?, &starts, rows)?;
            self.copies.tiles.push(Tile { coset, columns: columns.clone(), words });
        }
        if is_last { Ok(()) } else { self.download_digests(task) }
    }

    /// Copies a group's values on a sweep's cosets to their places in the LDE, if that is kept.
    fn keep_values(&mut self, columns: &Range<usize>, sweep: &Range<usize>) -> Result<()> {
        let (Some(lde), shape) = (&mut self.lde, &self.request.shape) else { return Ok(()) };
        let rows = shape.rows();
        let work = |queue: &Queue| {
            sweep.clone().try_for_each(|coset| {
                let from = Strides::column_major((coset - sweep.start) * rows, sweep.len() * rows);
                let (first_row, step) = if shape.is_reversed {
                    (reversed(coset, shape.log_blowup) * rows, 1)
                } else {
                    (coset, shape.blowup())
                };
                let to = Strides::row_major(first_row * shape.width + columns.start, step * shape.width);
                StridedCopy { rows, columns: columns.len(), from, to, reverses: shape.is_reversed }.enqueue(
                    queue,
                    (&self.work).into(),
                    lde.into(),
                )
            })
        };
        self.ledger.push(|usage| &mut usage.extend_seconds, 0, work)
    }

    /// Downloads the digests of earlier launches. This is put off until the device has other work to do meanwhile.
    fn download_digests(&mut self, task: &mut Task) -> Result<()> {
        let Some(digests) = &mut task.digests else { return Ok(()) };
        self.undownloaded.drain(..).try_for_each(|(piece, first_row)| {
            let from =
                self.digests.slice(DIGEST_WORDS * (piece.start - first_row)..DIGEST_WORDS * (piece.end - first_row))?;
            self.ledger.download(from, digests[piece.start - task.rows.start..][..piece.len()].as_flattened_mut())
        })
    }

    /// Downloads a group's coefficients, if the request wants them or the device cannot keep them.
    fn copy_coefficients(&mut self, columns: &Range<usize>, coefficients: Slice) -> Result<()> {
        if self.request.wants_coefficients {
            let on_host = self.ledger.download_columns(coefficients, self.request.shape.rows())?;
            self.copies.coefficients.extend(columns.clone().zip(on_host));
        }
        if !self.plan.keeps_coefficients {
            let mut on_host = host_zeros(coefficients.len());
            self.ledger.download(coefficients, &mut on_host)?;
            self.groups
                .insert(columns.start, Group { columns: columns.clone(), coefficients: Coefficients::Host(on_host) });
        }
        Ok(())
    }
}
