//! Uploads a trace, extends it and hashes its rows, so that the device works during most of the upload.
//!
//! An LDE needs whole columns, so the trace goes in groups of columns. Each row's hash state is saved between the groups.
//!
//! ```text
//! host      upload A  upload B
//! device              extend A  absorb A  extend B  absorb B
//! ```
//!
//! The trace is row-major, so each group costs the host another pass over it. [`groups`] weighs that against the overlap.

use super::backend::{Backend, copy, step};
use super::convert::{HostMatrix, upload_columns};
use super::footprint::Footprint;
use crate::device::{Queue, SliceMut};
use crate::error::Result;
use crate::ops::Mode;
use crate::ops::hash::{DIGEST_WORDS, Rows};
use crate::ops::ntt::Resampling;
use crate::ops::strided::Strides;
use crate::{Buffer, Layout, Matrix, MatrixTree};
use std::ops::Range;
use tracing::info_span;

// These were measured on an H100 and its host. The unit is the time that it takes to upload one word.
/// The device's time for each word that an LDE reads or writes, and for each issue slot of a hash.
const LDE_TIME: f64 = 0.06;
const SLOT_TIME: f64 = 1.0 / 7000.0;
/// If there are several groups, each adds `ROW_TIME` for every row to the host's time, and `GROUP_TIME` once.
const ROW_TIME: f64 = 13.0;
const GROUP_TIME: f64 = 6e5;
/// The groups are made of at most this many equal parts.
const PARTS: usize = 9;

/// Divides the columns into the groups that are predicted to be fastest. `work` is the device's time for each word of the trace. Each
/// group but the last has a multiple of `block` columns.
pub fn groups([rows, columns]: [usize; 2], block: usize, work: f64) -> Vec<Range<usize>> {
    let part = columns.div_ceil(PARTS).next_multiple_of(block);
    let parts = columns.div_ceil(part);
    // Bit i of `cuts` is set if a group ends after part i.
    let ends =
        |cuts: u32| (1..parts).filter(move |end| cuts >> (end - 1) & 1 == 1).map(|end| end * part).chain([columns]);
    let groups = |cuts| ends(cuts).scan(0, |start, end| Some(std::mem::replace(start, end)..end));
    let time = |cuts: u32| {
        let extra = if cuts == 0 { 0.0 } else { ROW_TIME + GROUP_TIME / rows as f64 };
        let (mut host, mut device) = (0.0, 0.0);
        for group in groups(cuts) {
            host += group.len() as f64 + extra;
            device = f64::max(host, device) + work * group.len() as f64;
        }
        device as u64
    };
    groups((0..1 << (parts - 1)).min_by_key(|&cuts| time(cuts)).unwrap_or(0)).collect()
}

impl Backend {
    /// The groups in which a trace is uploaded. `hashes` says whether each is hashed as it arrives.
    pub fn groups(&self, extension: &Resampling, hashes: bool) -> Vec<Range<usize>> {
        let (function, blowup) = (self.inputs.hasher.hash.function(), f64::from(self.log_blowup()).exp2());
        let slots = if hashes { function.kernels().cost().issue_slots() / function.block_words() as f64 } else { 0.0 };
        let work = (1.0 + blowup) * LDE_TIME + blowup * slots * SLOT_TIME;
        groups([1 << extension.from.log_rows, extension.columns], function.block_words(), work)
    }

    /// The columns after an LDE's own, which hold the rows' hash states between the groups.
    fn state_columns(&self, extension: &Resampling, groups: &[Range<usize>]) -> usize {
        if groups.len() > 1 { self.inputs.hasher.hash.function().saved_words(extension.columns) } else { 0 }
    }

    /// Enqueues the upload of a trace in these groups, and its LDE. If there are `leaves`, they get the digests of the LDE's rows.
    pub fn extend(
        &self,
        queue: &Queue,
        (trace, extension): (&HostMatrix, &Resampling),
        groups: &[Range<usize>],
        mut leaves: Option<&mut Buffer>,
    ) -> Result<Matrix> {
        let (Resampling { columns, layout, .. }, device) = (*extension, queue.device());
        let [rows, height] = [extension.from, extension.to].map(|form| 1 << form.log_rows);
        let state_columns = if leaves.is_some() { self.state_columns(extension, groups) } else { 0 };
        let (uploads, mut buffer) = (device.queue()?, device.allocate((columns + state_columns) * height)?);
        let mut enqueue = |group: &Range<usize>| {
            let (lde, states) = SliceMut::from(&mut buffer).split_at(columns * height)?;
            let mut values = lde.part(group.start * height, group.len() * height)?;
            // To save a buffer, the group is uploaded to where its LDE will be. Transposing it into `input` frees that place.
            upload_columns(&uploads, trace, group.clone(), values.slice_mut(..group.len() * rows)?)?;
            let arrived = (values.as_slice(), Strides::row_major(0, group.len()));
            let mut input = copy(queue, arrived, [rows, group.len()], layout)?;
            self.resampler.enqueue_into(queue, (&mut input).into(), extension, values.reborrow())?;
            let batch = Rows {
                absorbed: group.start,
                total_words: columns,
                state_at: columns - group.start,
                ..Rows::of_matrix(height, group.len(), Layout::ColumnMajor)
            };
            leaves.as_deref_mut().map_or(Ok(()), |leaves| {
                self.inputs.hasher.enqueue_batch(queue, &batch, (values.as_slice(), states), leaves.into(), Mode::Full)
            })
        };
        step(info_span!("upload the trace"), &uploads, || groups.iter().try_for_each(&mut enqueue))?;
        buffer.truncate(columns * height);
        Ok(Matrix { buffer, columns, layout })
    }

    /// Enqueues the commitment to one trace, which is uploaded in these groups.
    pub fn commit_trace(
        &self,
        queue: &Queue,
        (trace, extension): (&HostMatrix, &Resampling),
        groups: &[Range<usize>],
    ) -> Result<MatrixTree> {
        let mut leaves = queue.device().allocate(DIGEST_WORDS << extension.to.log_rows)?;
        let lde = self.extend(queue, (trace, extension), groups, Some(&mut leaves))?;
        self.inputs.hasher.matrix_tree(queue, vec![lde], Some(leaves))
    }

    /// The footprint of [`Self::commit_trace`]. The leaves and the saved states are there while the trace is extended.
    pub fn trace_footprint(&self, extension: Resampling, groups: &[Range<usize>]) -> Footprint {
        let (mut footprint, log_height) = (Footprint::of_commitment(vec![extension]), extension.to.log_rows);
        footprint.kept += self.state_columns(&extension, groups) << log_height;
        footprint.working += DIGEST_WORDS << log_height;
        footprint
    }
}
