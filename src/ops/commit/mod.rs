//! Winterfell's commitment to a trace: interpolate, extend, hash each row, and build the tree.
//!
//! The extension is never whole. A *group* of columns is extended to a *sweep* of cosets and absorbed, and each row's
//! sponge is parked until the next group, which is uploaded meanwhile. What is kept is the coefficients and the tree, and
//! a row that is opened is worked out again. No choice of groups, sweeps or devices changes the root.
//!
//! | module | holds |
//! |---|---|
//! | [`shape`] | what is committed to, and the rule of partitions |
//! | [`plan`] | the groups, the sweeps, and what stays on a device, by the memory that there is |
//! | [`queue`] | one device's hashes and transfers, and the account of them |
//! | [`extend`] | its transforms |
//! | [`rows`] | its share of the row hashes |
//! | [`forest`] | the leaves and the tree, in subtrees |
//! | [`run`] | all that, on all the devices |
//! | [`commitment`] | the result, and its openings |

mod commitment;
mod extend;
pub(crate) mod forest;
pub(crate) mod plan;
mod queue;
mod rows;
mod run;
mod shape;
#[cfg(test)]
pub(crate) mod tests;

pub use commitment::{Commitment, RowOpening};
pub use queue::Usage;
#[cfg(feature = "winterfell")]
pub(crate) use rows::Tile;
pub(crate) use run::Request;
pub use shape::Partitions;
pub(crate) use shape::Shape;

use crate::error::{Error, Result};
use crate::{Device, Digest, Hash, Layout};
use std::sync::atomic::AtomicU64;

/// The description of a commitment to a trace with 2^`log_rows` rows, as Winterfell 0.13's `commit_to_rows` makes it.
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
}

impl Commit {
    /// Row-major, over the base field, with `rp64` and one partition.
    ///
    /// There are from 1 to 255 columns. The rows and the blowup have the limits of an [`Lde`](crate::Lde).
    pub fn new(log_rows: u32, columns: usize, blowup: usize) -> Self {
        let (hash, partitions, layout) = Default::default();
        Self { log_rows, columns, blowup, extension: 1, hash, partitions, layout }
    }

    /// The degree of the columns' field: 1, 2 or 3. An element's coefficients are adjacent, in either layout.
    pub fn extension(self, extension: usize) -> Self {
        Self { extension, ..self }
    }

    /// That of the rows and of the tree.
    pub fn hash(self, hash: Hash) -> Self {
        Self { hash, ..self }
    }

    /// How a row is split before it is hashed. This changes the root.
    pub fn partitions(self, partitions: Partitions) -> Self {
        Self { partitions, ..self }
    }

    /// That of the trace.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub(crate) fn shape(&self) -> Result<Shape> {
        let size = self.partitions.size(self.columns, self.extension)?;
        Shape::new(self.log_rows, self.blowup, [self.columns, size], self.extension, self.hash)
    }

    /// Commits to `trace`, in which any u64 stands for its residue.
    ///
    /// It uses all the devices if there is one partition, and otherwise at most one for each partition. It plans within
    /// the memory that they have free, or that [`Device::with_memory_limit`] allows.
    ///
    /// # Errors
    ///
    /// If the description is out of range, the trace has another length, there is no device, no plan fits the memory,
    /// or a device fails. All that was allocated is then free again.
    pub fn run(&self, devices: &[Device], trace: &[u64]) -> Result<Commitment, Error> {
        self.run_counting(devices, trace, &AtomicU64::new(0))
    }

    /// The same, adding the permutations to `progress` as they are done.
    pub(crate) fn run_counting(&self, devices: &[Device], trace: &[u64], progress: &AtomicU64) -> Result<Commitment> {
        let shape = self.shape()?;
        let (rows, degree) = (shape.rows(), self.extension);
        if trace.len() != rows * shape.width {
            return Err(Error::Input(format!(
                "{rows} rows of {} words are {} words, and the trace has {}",
                shape.width,
                rows * shape.width,
                trace.len()
            )));
        }
        let source = |column: usize, row: usize, words: &mut [u64]| {
            let (first, stride) = match self.layout {
                Layout::RowMajor => (column, shape.width),
                Layout::ColumnMajor => (column / degree * degree * rows + column % degree, degree),
            };
            words
                .iter_mut()
                .zip(trace[first + row * stride..].iter().step_by(stride))
                .for_each(|(to, from)| *to = *from);
        };
        Ok(Request::new(shape, &source, progress).run(devices)?.0)
    }

    /// Whether the extension with this root has these rows at these indices.
    #[must_use]
    pub fn verify(&self, root: &Digest, opening: &RowOpening) -> bool {
        self.shape().is_ok_and(|shape| {
            let leaves = opening.rows.iter().map(|row| (row.len() == shape.width).then(|| shape.leaf(row)));
            leaves.eq(opening.paths.leaves.iter().copied().map(Some))
                && opening.paths.verify(self.hash, root, shape.extended_rows())
        })
    }
}
