//! One device's hashes and transfers, and the account of them.
//!
//! A GPU's kernels are queued on one stream, and run while the host goes on. Transfers go on another stream and return
//! when they are done, so whoever makes one first waits for the kernels that use its buffer.

use super::shape::pieces;
use crate::device::{Event, Stream};
use crate::error::Result;
use crate::ops::hash::rescue::{self, RATE, RescueLaunch};
use crate::{Buffer, Device, Hasher};
use rayon::prelude::*;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// A transfer is prepared, or taken apart, about so many words at a time.
const STAGED_WORDS: usize = 1 << 20;
/// A thread does so many rows of all the columns, so that it finds a row-major trace in its cache.
pub const BLOCK_ROWS: usize = 1 << 10;

/// Fills a slice with one column's words, from a row on.
pub type Source<'a> = dyn Fn(usize, usize, &mut [u64]) + Sync + 'a;

/// What one device did for a commitment. On a GPU the transfers overlap the kernels.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Its name.
    pub device: String,
    /// Those that it hashed, wholly or in part.
    pub partitions: Vec<usize>,
    /// When it began to hash rows, in seconds from the start of the commitment.
    pub started: f64,
    /// When it had hashed the last of them. The tree comes after that.
    pub ended: f64,
    /// With the host's gathering of the columns.
    pub upload_seconds: f64,
    /// In the inverse transforms.
    pub interpolate_seconds: f64,
    /// In the transforms on the cosets.
    pub extend_seconds: f64,
    /// In the partitions' hashes, and the hash of their digests.
    pub hash_seconds: f64,
    /// In its subtrees.
    pub tree_seconds: f64,
    /// With the host's sorting of what arrives.
    pub download_seconds: f64,
    /// Of the rows and of the tree.
    pub permutations: u64,
    /// The CPU moves none.
    pub uploaded_bytes: u64,
    /// Likewise.
    pub downloaded_bytes: u64,
    /// The most that was allocated at once. It is not counted on the CPU.
    pub peak_bytes: u64,
}

/// The time that some work counts towards.
pub type Phase = fn(&mut Usage) -> &mut f64;

/// Stands for some work, and all before it.
#[derive(Clone, Copy)]
pub struct Ticket(usize);

pub struct Queue<'a> {
    pub device: &'a Device,
    pub usage: Usage,
    progress: &'a AtomicU64,
    /// `None` for the CPU.
    stream: Option<Box<dyn Stream + 'a>>,
    /// The work that has not been waited for, with its permutations.
    pending: VecDeque<(Phase, u64, [Event; 2])>,
    issued: usize,
    staging: Vec<u64>,
}

impl<'a> Queue<'a> {
    pub fn new(device: &'a Device, usage: Usage, progress: &'a AtomicU64) -> Result<Self> {
        let stream = device.kernels().map(|own| own.stream()).transpose()?;
        Ok(Self { device, usage, progress, stream, pending: VecDeque::new(), issued: 0, staging: Vec::new() })
    }

    pub fn count(&mut self, phase: Phase, permutations: u64, seconds: f64) {
        *phase(&mut self.usage) += seconds;
        self.usage.permutations += permutations;
        self.progress.fetch_add(permutations, Relaxed);
    }

    /// `work` queues kernels on the stream, or if it gets none does the work on the CPU.
    pub fn push(
        &mut self,
        phase: Phase,
        permutations: u64,
        work: impl FnOnce(Option<&dyn Stream>) -> Result<()>,
    ) -> Result<Ticket> {
        let start = Instant::now();
        if let Some(stream) = self.stream.as_deref() {
            let events = [stream.record()?, work(Some(stream)).and_then(|()| stream.record())?];
            self.pending.push_back((phase, permutations, events));
        } else {
            work(None)?;
            self.count(phase, permutations, start.elapsed().as_secs_f64());
        }
        self.issued += 1;
        // The emulator has done it already.
        if !self.device.is_gpu() {
            self.finish()?;
        }
        Ok(Ticket(self.issued))
    }

    pub fn wait(&mut self, Ticket(ticket): Ticket) -> Result<()> {
        while self.issued - self.pending.len() < ticket
            && let Some((stream, (phase, permutations, [start, end]))) =
                self.stream.as_ref().zip(self.pending.pop_front())
        {
            let seconds = stream.elapsed(&start, &end)?;
            self.count(phase, permutations, seconds);
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.wait(Ticket(self.issued))
    }

    /// The rows of one launch of hashes. A GPU's are fewer where a transfer is to overlap the next launch, and the others'
    /// so that progress shows.
    pub fn launch_rows(&self, are_transferred: bool) -> usize {
        1 << if !self.device.is_gpu() {
            14
        } else if are_transferred {
            20
        } else {
            24
        }
    }

    pub fn hash(
        &mut self,
        hasher: &Hasher,
        job: RescueLaunch,
        input: &mut Buffer,
        output: &mut Buffer,
    ) -> Result<Ticket> {
        let permutations = u64::from(job.rows) * u64::from(job.length).div_ceil(RATE as u64);
        self.push(
            |usage| &mut usage.hash_seconds,
            permutations,
            |stream| match hasher.plan.as_ref().zip(stream) {
                Some((plan, stream)) => {
                    plan.queue(stream, job.fastest(plan.loader.device.limits()), [input.memory(), output.memory()])
                }
                None => {
                    rescue::strided::run(hasher.hash, &job, input.words_mut(), output.words_mut());
                    Ok(())
                }
            },
        )
    }

    /// Runs a transfer with a buffer of so many words on the host.
    fn staged(&mut self, phase: Phase, words: usize, transfer: impl FnOnce(&mut [u64]) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        if self.staging.len() < words {
            self.staging = vec![0; words];
        }
        transfer(&mut self.staging[..words])?;
        self.count(phase, 0, start.elapsed().as_secs_f64());
        Ok(())
    }

    /// Puts some columns of `rows` words one after another in a buffer.
    pub fn upload_columns(
        &mut self,
        source: &Source,
        columns: Range<usize>,
        rows: usize,
        to: &mut Buffer,
    ) -> Result<()> {
        let height = staged_rows(columns.len(), rows);
        self.staged(
            |usage| &mut usage.upload_seconds,
            columns.len() * height,
            |staging| {
                pieces(0..rows, height).try_for_each(|piece| {
                    let mut blocks = Vec::from_iter(pieces(0..height, BLOCK_ROWS).map(|_| Vec::new()));
                    for column in staging.chunks_mut(height) {
                        blocks
                            .iter_mut()
                            .zip(column.chunks_mut(BLOCK_ROWS))
                            .for_each(|(block, words)| block.push(words));
                    }
                    blocks.into_par_iter().enumerate().for_each(|(number, block)| {
                        let first = piece.start + number * BLOCK_ROWS;
                        columns.clone().zip(block).for_each(|(column, words)| source(column, first, words));
                    });
                    let runs = staging.chunks(if height == rows { staging.len() } else { height });
                    runs.enumerate().try_for_each(|(column, words)| to.write(column * rows + piece.start, words))
                })
            },
        )
    }

    /// The same for columns that lie whole on the host.
    pub fn upload_whole(&mut self, columns: &[Vec<u64>], to: &mut Buffer) -> Result<()> {
        let each =
            |_: &mut [u64]| (0..).zip(columns).try_for_each(|(place, words)| to.write(place * words.len(), words));
        self.staged(|usage| &mut usage.upload_seconds, 0, each)
    }

    /// Fills some rows of a row-major buffer. `fill` gets the number of a row, and its words.
    pub fn upload_rows(
        &mut self,
        fill: &(dyn Fn(usize, &mut [u64]) + Sync),
        (rows, width): (Range<usize>, usize),
        to: &mut Buffer,
    ) -> Result<()> {
        let height = (STAGED_WORDS / width).clamp(1, rows.len());
        self.staged(
            |usage| &mut usage.upload_seconds,
            width * height,
            |staging| {
                pieces(rows, height).try_for_each(|piece| {
                    let staging = &mut staging[..width * piece.len()];
                    let each = staging.par_chunks_mut(width).with_min_len(BLOCK_ROWS).enumerate();
                    each.for_each(|(row, words)| fill(piece.start + row, words));
                    to.write(width * piece.start, staging)
                })
            },
        )
    }

    /// Fetches columns of `rows` words that start at these offsets. `take` gets each piece: some rows of each column.
    pub fn download_columns(
        &mut self,
        from: &Buffer,
        starts: &[usize],
        rows: usize,
        mut take: impl FnMut(Range<usize>, &[u64]),
    ) -> Result<()> {
        let height = staged_rows(starts.len(), rows);
        self.staged(
            |usage| &mut usage.download_seconds,
            starts.len() * height,
            |staging| {
                pieces(0..rows, height).try_for_each(|piece| {
                    let mut columns = staging.chunks_mut(height).zip(starts);
                    columns
                        .try_for_each(|(words, start)| from.read(start + piece.start, words))
                        .map(|()| take(piece, staging))
                })
            },
        )
    }

    /// Fetches a run of words. Fresh memory is slow to touch, so all the threads do that.
    pub fn download(&mut self, from: &Buffer, start: usize, to: &mut [u64]) -> Result<()> {
        self.staged(
            |usage| &mut usage.download_seconds,
            to.len().min(STAGED_WORDS),
            |staging| {
                (start..).step_by(STAGED_WORDS).zip(to.chunks_mut(STAGED_WORDS)).try_for_each(|(start, to)| {
                    let staging = &mut staging[..to.len()];
                    from.read(start, staging).map(|()| copy(staging, to))
                })
            },
        )
    }
}

/// A power of two, and so a divisor of `rows`.
fn staged_rows(columns: usize, rows: usize) -> usize {
    rows.min(1 << (STAGED_WORDS / columns).ilog2())
}

/// On all cores.
pub fn copy(from: &[u64], to: &mut [u64]) {
    let size = 16 * BLOCK_ROWS;
    to.par_chunks_mut(size).zip(from.par_chunks(size)).for_each(|(to, from)| to.copy_from_slice(from));
}
