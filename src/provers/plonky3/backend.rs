//! What the clones of a [`Pcs`](super::Pcs) share, and its work on committed matrices. None of this depends on Plonky3's type
//! parameters.
//!
//! On the device every LDE is column-major, on the coset of [`SHIFT`], and in bit-reversed order.

use super::convert::{Domain, HostMatrix, download, upload};
use super::dft::log_height;
use super::trees::Trees;
use crate::device::{Queue, Slice};
use crate::error::{Error, Result};
use crate::ops::constraints::Programs;
use crate::ops::fri::points;
use crate::ops::ntt::{Form, Resampler, Resampling};
use crate::ops::strided::{StridedCopy, Strides};
use crate::{Buffer, Device, Layout, Matrix, Order, Root};
use p3_field::PrimeField64;
use p3_fri::FriParameters;
use p3_matrix::Matrix as _;

/// Plonky3's generator of the multiplicative group.
pub const SHIFT: u64 = 7;
/// The log of the most rows in an LDE. A tree has fewer than 2^32 leaves.
const MAX_LOG_HEIGHT: usize = 31;

pub struct Backend {
    pub resampler: Resampler,
    pub programs: Programs,
    /// [The tables of the points](points).
    pub points: Buffer,
    /// The trees of the committed matrices, and those of FRI's layers.
    pub inputs: Trees,
    pub layers: Trees,
    pub fri: FriParameters<()>,
}

/// Fails unless the verifier could check a proof of work of this many bits.
pub fn check_work(bits: usize) -> Result<()> {
    if bits < 64 { Ok(()) } else { Err(Error::Input(format!("a proof of work has at most 63 bits, not {bits}"))) }
}

/// The bits of the hardest of FRI's proofs of work.
pub fn most_work(fri: &FriParameters<()>) -> usize {
    fri.batch_proof_of_work_bits.max(fri.commit_proof_of_work_bits).max(fri.query_proof_of_work_bits)
}

/// Runs one step of a proof inside a `tracing` span. If the span is recorded, it lasts until the device has done the step.
pub fn step<T>(span: tracing::Span, queue: &Queue, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (_entered, result) = (span.enter(), work()?);
    if span.is_disabled() { Ok(result) } else { queue.finish().map(|()| result) }
}

/// Enqueues a copy of a matrix of this many rows and columns, into a new buffer with the layout `to`.
pub fn copy(
    queue: &Queue,
    (source, from): (Slice, Strides),
    [rows, columns]: [usize; 2],
    to: Layout,
) -> Result<Buffer> {
    let mut result = queue.device().allocate(rows * columns)?;
    let copy = StridedCopy::new(rows, columns, from, Strides::of(to, rows, columns));
    copy.enqueue(queue, source, (&mut result).into()).map(|()| result)
}

/// Enqueues the upload of a matrix, which becomes column-major.
pub fn upload_transposed(queue: &Queue, matrix: &HostMatrix) -> Result<Matrix> {
    let (rows, columns, layout) = (upload(queue, matrix)?, matrix.width(), Layout::ColumnMajor);
    let buffer = copy(queue, ((&rows).into(), Strides::row_major(0, columns)), [matrix.height(), columns], layout)?;
    Ok(Matrix { buffer, columns, layout })
}

/// Downloads the first `rows` rows of a matrix.
pub fn download_rows(queue: &Queue, matrix: &Matrix, rows: usize) -> Result<HostMatrix> {
    let source = ((&matrix.buffer).into(), matrix.strides());
    download(&copy(queue, source, [rows, matrix.columns], Layout::RowMajor)?, matrix.columns)
}

impl Backend {
    pub fn new(device: &Device, [inputs, layers]: [Trees; 2], fri: FriParameters<()>) -> Result<Self> {
        let counts =
            [("log_blowup", fri.log_blowup), ("max_log_arity", fri.max_log_arity), ("num_queries", fri.num_queries)];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(Error::Input(format!("FRI's {name} must be at least 1")));
        } else if fri.log_blowup.saturating_add(fri.log_final_poly_len) > MAX_LOG_HEIGHT {
            return Err(Error::Input(format!(
                "FRI's log_blowup and log_final_poly_len may add up to {MAX_LOG_HEIGHT}"
            )));
        }
        check_work(most_work(&fri))?;
        let (resampler, points) =
            (Resampler::new(device, Root::Plonky3), device.upload(&points::tables(Root::Plonky3))?);
        Ok(Self { resampler, programs: Programs::default(), points, inputs, layers, fri })
    }

    /// Runs `work` on a new queue. After an error, none of the memory that the work took is kept.
    pub fn run<T>(&self, work: impl FnOnce(&Queue) -> Result<T>) -> Result<T> {
        work(&self.resampler.device.queue()?).inspect_err(|_| self.resampler.clear())
    }

    pub fn log_blowup(&self) -> u32 {
        self.fri.log_blowup as u32
    }

    /// The LDE of values on the coset of `shift` with 2^`log_rows` points.
    pub fn extension(&self, log_rows: u32, shift: u64, columns: usize) -> Result<Resampling> {
        let log_height = log_rows + self.log_blowup();
        if log_height as usize > MAX_LOG_HEIGHT {
            return Err(Error::Input(format!("an LDE has at most 2^{MAX_LOG_HEIGHT} rows, not 2^{log_height}")));
        }
        let (from, to) =
            (Form::values(log_rows, shift, Order::Natural), Form::values(log_height, SHIFT, Order::BitReversed));
        Ok(Resampling { columns, layout: Layout::ColumnMajor, from, to })
    }

    /// The LDE of a matrix that has values on `domain`.
    pub fn extension_of(&self, (domain, matrix): &(Domain, HostMatrix)) -> Result<Resampling> {
        if domain.size() != matrix.height() {
            let sizes = format!("{} points, and its matrix has {} rows", domain.size(), matrix.height());
            return Err(Error::Input(format!("a domain has {sizes}")));
        }
        self.extension(log_height(matrix)?, domain.shift().as_canonical_u64(), matrix.width())
    }

    /// How to get from the LDE of a trace of 2^`log_rows` rows to its values on another coset, in bit-reversed order. It is `None` if
    /// those are the LDE's first rows.
    pub fn reevaluation(&self, log_rows: u32, columns: usize, (log_size, shift): (u32, u64)) -> Option<Resampling> {
        let [from, to] =
            [(log_rows, SHIFT), (log_size, shift)].map(|(log, shift)| Form::values(log, shift, Order::BitReversed));
        let is_inside = shift == SHIFT && log_size <= log_rows + self.log_blowup();
        (!is_inside).then_some(Resampling { columns, layout: Layout::ColumnMajor, from, to })
    }

    /// Enqueues a [reevaluation](Self::reevaluation) of `lde`.
    pub fn reevaluate(&self, queue: &Queue, lde: &Matrix, reevaluation: &Resampling) -> Result<Matrix> {
        let shape = [1 << reevaluation.from.log_rows, lde.columns];
        let first_rows = copy(queue, ((&lde.buffer).into(), lde.strides()), shape, lde.layout)?;
        Ok(Matrix { buffer: self.resampler.enqueue(queue, first_rows, reevaluation)?, ..*lde })
    }
}
