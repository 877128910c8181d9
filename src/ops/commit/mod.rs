//! A commitment to a trace: interpolate each column, evaluate it on a larger domain (the LDE), hash each row
//! of the LDE, and build a Merkle tree over the digests.
//!
//! Unless the caller asks to keep it, the full LDE is never held in memory. It is computed one *group* of columns on
//! one *sweep* of cosets at a time:
//!
//! ```text
//! for each sweep of cosets:
//!     for each group of columns:
//!         upload the group and interpolate it, unless the device still has its coefficients
//!         evaluate the group on the sweep's cosets
//!         absorb the values into each row's sponge, and save the state or, after the last group, write the digest
//! build the tree over the digests
//! ```
//!
//! The next group is uploaded while this one is hashed. Only the coefficients and the tree are kept, and a row that is
//! opened is computed again. No choice of groups, sweeps or devices changes the root.
//!
//! Each module uses only those above it in this table.
//!
//! | module | holds |
//! |---|---|
//! | [`shape`] | the sizes of the trace and the LDE, and how a row is split into partitions |
//! | [`room`] | how much memory a device has |
//! | [`usage`], [`ledger`], [`transfer`] | one device's kernels and transfers, and the account of their time |
//! | [`request`] | the input, and what a prover wants copied to the host |
//! | [`extend`] | the LDE of one group |
//! | [`forest`] | the Merkle tree, in subtrees |
//! | [`plan`] | the choice of groups and sweeps, and of what stays on a device |
//! | [`rows`] | the loop above, on one device |
//! | [`commitment`] | the result, and its openings |
//! | [`run`] | the whole commitment, on all the devices |

mod commitment;
mod extend;
pub(crate) mod forest;
mod ledger;
pub(crate) mod plan;
pub(crate) mod request;
pub(crate) mod room;
mod rows;
mod run;
mod shape;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod transfer;
mod usage;

pub use commitment::{Commitment, RowOpening};
pub use shape::{Convention, Partitions};
pub(crate) use shape::{DEFAULT_HASH_RATE, MAX_COLUMNS, Shape};
pub use usage::Usage;

use crate::device::{Pending, Queue, Slice};
use crate::error::{Error, Result};
use crate::{Device, Digest, Hash, Layout, Root};
use request::Request;
use std::sync::atomic::AtomicU64;
use transfer::{Source, TraceLayout};

/// Describes a commitment to an execution trace: the Merkle tree over the hashed rows of the trace's low-degree
/// extension (LDE). The root equals that of `commit_to_rows` in Winterfell 0.13, or with
/// [`Convention::Plonky3`] that of `TwoAdicFriPcs::commit` in Plonky3 0.8.
///
/// ```
/// use goldilocks_ptx::{Commit, Device};
///
/// let trace = Vec::from_iter(0..16 * 3);
/// let commit = Commit::new(4, 3, 8);
/// let commitment = commit.run(&[Device::auto()], &trace)?;
/// let opening = commitment.open(&[5, 127])?;
/// assert!(commit.verify(&commitment.root(), &opening));
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Commit {
    log_rows: u32,
    columns: usize,
    blowup: usize,
    extension: usize,
    hash: Hash,
    partitions: Partitions,
    layout: Layout,
    convention: Convention,
    root: Option<Root>,
    coset: u64,
    keeps_lde: bool,
}

impl Commit {
    /// A commitment to 2^`log_rows` rows of 1 to 2^29 `columns`, whose LDE has `blowup` times as many rows.
    ///
    /// By default the trace is row-major and over the base field, the hash is [`Hash::Rp64`], and there is one
    /// partition. The rows and the blowup have the same limits as in an [`Lde`](crate::Lde).
    pub fn new(log_rows: u32, columns: usize, blowup: usize) -> Self {
        let (hash, partitions, layout, convention, root, keeps_lde) = Default::default();
        let coset = shape::DEFAULT_COSET;
        Self { log_rows, columns, blowup, extension: 1, hash, partitions, layout, convention, root, coset, keeps_lde }
    }

    /// Sets the degree of the columns' field: 1 for the base field, or 2 or 3 for an extension field. In either layout,
    /// the coefficients of one element are adjacent words.
    pub fn extension(self, extension: usize) -> Self {
        Self { extension, ..self }
    }

    /// Sets the hash for both the rows and the Merkle tree.
    pub fn hash(self, hash: Hash) -> Self {
        Self { hash, ..self }
    }

    /// Sets how a row is split before it is hashed. This changes the root.
    pub fn partitions(self, partitions: Partitions) -> Self {
        Self { partitions, ..self }
    }

    /// Sets whether the trace is row-major or column-major.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets whose commitment this is. The default is [`Convention::Winterfell`].
    ///
    /// In Plonky3's convention the LDE's rows are in bit-reversed order, in the tree, in openings and in a kept LDE. It has
    /// no partitions.
    pub fn convention(self, convention: Convention) -> Self {
        Self { convention, ..self }
    }

    /// Sets the root of unity, whose order is the number of rows of the LDE. The default is the convention's.
    pub fn root(self, root: Root) -> Self {
        Self { root: Some(root), ..self }
    }

    /// Sets the LDE's coset shift, which must not be zero modulo p. The default is 7.
    pub fn coset(self, coset: u64) -> Self {
        Self { coset, ..self }
    }

    /// Keeps the whole LDE on the device, for [`Commitment::lde`]. It must fit there, and only one device is used.
    pub fn keep_lde(self) -> Self {
        Self { keeps_lde: true, ..self }
    }

    pub(crate) fn shape(&self) -> Result<Shape> {
        let size = self.partitions.size(self.columns, self.extension)?;
        let shape = Shape::new(self.log_rows, self.blowup, [self.columns, size], self.extension, self.hash)?;
        let is_reversed = self.convention == Convention::Plonky3;
        if is_reversed && shape.is_merged {
            return Err(Error::Input("Plonky3 hashes each row whole, so its convention has no partitions".into()));
        }
        let root = self.root.unwrap_or(self.convention.root());
        Shape { is_reversed, keeps_lde: self.keeps_lde, ..shape }.on_domain(root, self.coset)
    }

    /// The shape and the layout, after checking that they are those of a trace of `words` words.
    fn of_trace(&self, words: usize) -> Result<(Shape, TraceLayout)> {
        let shape = self.shape()?;
        let (rows, width) = (shape.rows(), shape.width);
        if words != rows * width {
            let expected = format!("{rows} rows of {width} words are {} words", rows * width);
            return Err(Error::Input(format!("{expected}, and the trace has {words}")));
        }
        Ok((shape, TraceLayout { layout: self.layout, degree: self.extension }))
    }

    /// Commits to `trace`, in which any u64 stands for its residue mod p.
    ///
    /// With one partition, all the devices share the work. With several, at most one device for each partition is used.
    /// The work is split to fit each device's free memory, or the limit from [`Device::with_memory_limit`].
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the trace has the wrong length, `devices` is empty, a device has too little memory
    /// for even the smallest split, or a device fails. Everything that was allocated is then freed.
    pub fn run(&self, devices: &[Device], trace: &[u64]) -> Result<Commitment, Error> {
        self.run_counting(devices, trace, &AtomicU64::new(0))
    }

    /// Like [`Self::run`], and adds each finished permutation of the hash to `progress`.
    pub(crate) fn run_counting(&self, devices: &[Device], trace: &[u64], progress: &AtomicU64) -> Result<Commitment> {
        let (shape, layout) = self.of_trace(trace.len())?;
        let source = |column: usize, row: usize, words: &mut [u64]| {
            let strides = layout.strides(&shape, column);
            match &trace[strides.start + row * strides.row..] {
                cells if strides.row == 1 => words.copy_from_slice(&cells[..words.len()]),
                cells => words.iter_mut().zip(cells.iter().step_by(strides.row)).for_each(|(to, from)| *to = *from),
            }
        };
        let row_major = (self.layout == Layout::RowMajor).then_some(trace);
        Ok(Request { row_major, ..Request::new(shape, Source::Host(&source), progress) }.run(devices)?.0)
    }

    /// Enqueues the commitment to a trace that is on the queue's device. The trace is not changed.
    ///
    /// This does not wait, and waiting for the result downloads only the root. If the device is so short of memory that
    /// the coefficients or the digests must go through the host, most of the work is done before this returns.
    ///
    /// # Errors
    ///
    /// As for [`Self::run`], and if the trace belongs to another [`Device`].
    pub fn enqueue<'a>(&self, queue: &Queue, trace: impl Into<Slice<'a>>) -> Result<Pending<Commitment>, Error> {
        let (trace, progress) = (trace.into(), AtomicU64::new(0));
        let (shape, layout) = self.of_trace(trace.len())?;
        let request = Request { queue: Some(queue), ..Request::new(shape, Source::Device(trace, layout), &progress) };
        let (finish, _) = request.start(std::slice::from_ref(queue.device()))?;
        Ok(Pending(Box::new(move || finish(&progress))))
    }

    /// Checks on the CPU that the LDE committed to by `root` has the opening's rows at the opening's indices.
    #[must_use]
    pub fn verify(&self, root: &Digest, opening: &RowOpening) -> bool {
        self.shape().is_ok_and(|shape| {
            let leaves = opening.rows.iter().map(|row| (row.len() == shape.width).then(|| shape.leaf(row)));
            leaves.eq(opening.paths.leaves.iter().copied().map(Some))
                && opening.paths.verify(self.hash, root, shape.extended_rows())
        })
    }
}
