//! One device's share of the row hashes.
//!
//! Here the rows of the extension are numbered coset by coset: row i of coset c is number c * 2^log_rows + i.

use super::commitment::{Coefficients, Group};
use super::extend::Extender;
use super::plan::MemoryPlan;
use super::queue::{BLOCK_ROWS, Queue, copy};
use super::run::Request;
use super::shape::pieces;
use crate::error::Result;
use crate::ops::hash::rescue::{Digest, RescueLaunch};
use crate::{Buffer, Hasher};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Some rows of one partition.
pub struct Task<'a> {
    pub partition: usize,
    pub rows: Range<usize>,
    /// Where their digests go, if they do not stay on the device.
    pub digests: Option<&'a mut [Digest]>,
}

/// Some columns on one coset, row-major.
#[cfg_attr(not(feature = "winterfell"), expect(dead_code, reason = "only that back end asks for tiles"))]
pub struct Tile {
    pub coset: usize,
    pub columns: Range<usize>,
    pub words: Vec<u64>,
}

/// What a request has asked to have on the host.
#[derive(Default)]
pub struct Copies {
    /// Each with the number of its column.
    pub coefficients: Vec<(usize, Vec<u64>)>,
    pub tiles: Vec<Tile>,
}

impl Tile {
    /// From values whose columns start at these offsets.
    pub(super) fn download(queue: &mut Queue, values: &Buffer, starts: &[usize], rows: usize) -> Result<Vec<u64>> {
        let (width, mut words) = (starts.len(), vec![0; starts.len() * rows]);
        queue.download_columns(values, starts, rows, |piece, staged| {
            let blocks = words[piece.start * width..piece.end * width].par_chunks_mut(BLOCK_ROWS * width);
            blocks.enumerate().for_each(|(block, words)| {
                for (column, staged) in staged.chunks(piece.len()).enumerate() {
                    words
                        .chunks_mut(width)
                        .zip(&staged[block * BLOCK_ROWS..])
                        .for_each(|(row, word)| row[column] = *word);
                }
            });
        })?;
        Ok(words)
    }
}

pub struct Worker<'a> {
    request: &'a Request<'a>,
    plan: MemoryPlan,
    hasher: &'a Hasher,
    /// Set when another device has failed.
    is_hopeless: &'a AtomicBool,
    extender: Extender,
    work: Buffer,
    pub queue: Queue<'a>,
    /// If the plan keeps them: the digests of each row's partitions, in the order of the extension.
    pub digests: Buffer,
    pub groups: Vec<Group>,
    pub copies: Copies,
}

impl<'a> Worker<'a> {
    pub fn new(
        request: &'a Request,
        plan: MemoryPlan,
        hasher: &'a Hasher,
        queue: Queue<'a>,
        is_hopeless: &'a AtomicBool,
    ) -> Result<Self> {
        let (shape, device) = (&request.shape, &hasher.device);
        let extender = Extender::new(shape, device, plan.group, !request.has_coefficients)?;
        let (work, digests) = (device.allocate(plan.work_words(shape))?, device.allocate(plan.digest_words(shape))?);
        let (groups, copies) = Default::default();
        Ok(Self { request, plan, hasher, is_hopeless, extender, work, queue, digests, groups, copies })
    }

    /// The task that has a partition's first row also leaves its coefficients.
    pub fn run(&mut self, task: &mut Task) -> Result<()> {
        let (shape, device, keeps) = (&self.request.shape, &self.hasher.device, self.plan.keeps_coefficients);
        let groups = Vec::from_iter(pieces(shape.columns_of(task.partition), self.plan.group));
        let mut buffers: Vec<Buffer> = Vec::new();
        for (number, sweep) in pieces(shape.cosets_of(&task.rows), self.plan.sweep).enumerate() {
            for (place, columns) in groups.iter().enumerate() {
                if self.is_hopeless.load(Relaxed) {
                    return Ok(());
                }
                // A group that is not kept takes the place of the one before, which has been extended by now.
                let place = if keeps { place } else { 0 };
                if place == buffers.len() {
                    buffers.push(device.allocate(columns.len() * shape.rows())?);
                }
                let buffer = &mut buffers[place];
                if let Some(Group { coefficients: Coefficients::Host(own), .. }) =
                    self.groups.iter().find(|own| own.columns == *columns)
                {
                    self.queue.upload_whole(own, buffer)?;
                } else if number == 0 || !keeps {
                    self.queue.upload_columns(self.request.source, columns.clone(), shape.rows(), buffer)?;
                    self.extender.interpolate(&mut self.queue, buffer, columns.len())?;
                }
                self.absorb(task, columns, buffer, &sweep)?;
            }
        }
        self.queue.finish()?;
        self.queue.usage.partitions.push(task.partition);
        if keeps && task.rows.start == 0 {
            let group = |(columns, buffer)| Group { columns, coefficients: Coefficients::Device(buffer) };
            self.groups.extend(groups.into_iter().zip(buffers).map(group));
        }
        Ok(())
    }

    /// Takes a group through a sweep. It returns once the group's buffer is free, and the hashes may still be running.
    fn absorb(&mut self, task: &mut Task, columns: &Range<usize>, buffer: &Buffer, sweep: &Range<usize>) -> Result<()> {
        let (shape, rows) = (&self.request.shape, self.request.shape.rows());
        let extended =
            self.extender.extend(&mut self.queue, (buffer, 0..columns.len()), sweep.clone(), &mut self.work)?;

        let (partition, first) = (shape.columns_of(task.partition), sweep.start * rows);
        let sponge = RescueLaunch {
            stride: 1,
            step: (sweep.len() * rows) as u64,
            parked: self.plan.group as u64,
            resumes: columns.start > partition.start,
            parks: columns.end < partition.end,
            tag: shape.hash.parameters().tag(partition.len()) as u32,
            ..RescueLaunch::plain(shape.hash, 0, columns.len() as u32)
        };
        let (row_words, mut leaving) = (4 * shape.partitions() as u64, Vec::new());
        let are_transferred = !sponge.parks && task.digests.is_some();
        let own = first.max(task.rows.start)..task.rows.end.min(sweep.end * rows);
        for piece in pieces(own, self.queue.launch_rows(are_transferred)) {
            let start = piece.start - first;
            let mut job =
                RescueLaunch { first_in: start as u64, first_row: start as u32, rows: piece.len() as u32, ..sponge };
            if task.digests.is_none() {
                job.first_out = sweep.start as u64 * row_words + 4 * task.partition as u64;
                (job.log_run, job.within_run, job.between_runs) =
                    (shape.log_rows, row_words << shape.log_blowup, row_words);
            }
            leaving.push((self.queue.hash(self.hasher, job, &mut self.work, &mut self.digests)?, piece));
        }

        self.queue.wait(extended)?;
        if task.rows.start == 0 && sweep.start == 0 {
            self.copy_coefficients(columns, buffer)?;
        }
        let is_wanted = |coset: &usize| self.request.coset_step.is_some_and(|step| coset.is_multiple_of(step));
        for coset in sweep.clone().filter(is_wanted).filter(|coset| task.rows.contains(&(coset * rows))) {
            let start = |column| (column * sweep.len() + coset - sweep.start) * rows;
            let words =
                Tile::download(&mut self.queue, &self.work, &Vec::from_iter((0..columns.len()).map(start)), rows)?;
            self.copies.tiles.push(Tile { coset, columns: columns.clone(), words });
        }
        if let Some(digests) = task.digests.as_mut().filter(|_| are_transferred) {
            for (ticket, piece) in leaving {
                self.queue.wait(ticket)?;
                let to = &mut digests[piece.start - task.rows.start..][..piece.len()];
                self.queue.download(&self.digests, 4 * (piece.start - first), to.as_flattened_mut())?;
            }
        }
        Ok(())
    }

    /// Brings a group's coefficients to the host, if the request wants them or the device cannot keep them.
    fn copy_coefficients(&mut self, columns: &Range<usize>, buffer: &Buffer) -> Result<()> {
        let (rows, is_wanted) = (self.request.shape.rows(), self.request.wants_coefficients);
        if self.plan.keeps_coefficients && !is_wanted {
            return Ok(());
        }
        let mut own = Vec::from_iter(columns.clone().map(|_| vec![0; rows]));
        let starts = Vec::from_iter((0..columns.len()).map(|column| column * rows));
        self.queue.download_columns(buffer, &starts, rows, |piece, staged| {
            own.par_iter_mut()
                .zip(staged.par_chunks(piece.len()))
                .for_each(|(to, from)| copy(from, &mut to[piece.clone()]));
        })?;
        if !self.plan.keeps_coefficients {
            let kept = if is_wanted { own.clone() } else { std::mem::take(&mut own) };
            self.groups.push(Group { columns: columns.clone(), coefficients: Coefficients::Host(kept) });
        }
        self.copies.coefficients.extend(columns.clone().zip(own));
        Ok(())
    }
}
