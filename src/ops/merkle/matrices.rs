//! [`MatrixTree`]: several matrices of different heights in one Merkle tree, as in Plonky3's `MerkleTreeMmcs`.
//!
//! The tree is stored like any other, for the next power of two of leaves. The nodes past the end of a level are zeros, and
//! node 0 is never read.

use super::matrix_opening::{Heights, MatrixOpening};
use super::matrix_queries::{MatrixQuery, open_trees};
use crate::device::{Pending, Queue, Slice, SliceMut, host_zeros, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::hash::{DIGEST_BYTES, DIGEST_WORDS, Digest, Operation, PAIR_WORDS, Placement, Rows, count_rows};
use crate::ops::strided::{StridedCopy, Strides};
use crate::{Buffer, Hasher, Layout, TreeOptions};

/// Matrices of one height are copied side by side before they are hashed, about this many words (128 MiB) at a time.
pub const JOINED_WORDS: usize = 1 << 24;

/// A matrix of field elements in a device's memory.
#[derive(Debug)]
pub struct Matrix {
    /// The elements. Any u64 stands for its residue mod p.
    pub buffer: Buffer,
    /// The number of columns.
    pub columns: usize,
    /// The order of the elements in the buffer.
    pub layout: Layout,
}

impl Matrix {
    pub(crate) fn rows(&self) -> usize {
        self.buffer.len() / self.columns
    }

    pub(crate) fn strides(&self) -> Strides {
        Strides::of(self.layout, self.rows(), self.columns)
    }
}

/// One Merkle tree over the rows of several matrices. Its nodes, caps and openings are those of Plonky3's binary
/// `MerkleTreeMmcs`.
///
/// A leaf is the digest of one row of each of the tallest matrices, joined in the order in which they were given. A
/// shorter matrix enters at the level that has as many nodes as it has rows. Each node there is hashed once more, together
/// with the digest of its row.
///
/// ```
/// use goldilocks_ptx::{Device, Hash, Hasher, Layout, Matrix};
///
/// let device = Device::auto();
/// let matrix = |rows: u64, columns: usize| {
///     let buffer = device.upload(&Vec::from_iter(0..rows * columns as u64))?;
///     Ok::<_, goldilocks_ptx::Error>(Matrix { buffer, columns, layout: Layout::RowMajor })
/// };
/// let hasher = Hasher::new(&device, Hash::Poseidon2)?;
/// let tree = hasher.enqueue_matrix_tree(&device.queue()?, vec![matrix(16, 3)?, matrix(4, 5)?])?.wait()?;
///
/// let (cap, opening) = (tree.cap(1)?, tree.open(&[13, 2], 1)?);
/// assert_eq!(opening.rows[0], [vec![39, 40, 41], vec![15, 16, 17, 18, 19]]);
/// assert!(opening.verify(Hash::Poseidon2, &cap, &[(16, 3), (4, 5)]));
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
#[derive(Debug)]
pub struct MatrixTree {
    matrices: Vec<Matrix>,
    pub(super) heights: Heights,
    pub(super) leaves: Buffer,
    pub(super) nodes: Buffer,
}

/// The words of `count` digests, from digest `first` on.
fn digests(first: usize, count: usize) -> std::ops::Range<usize> {
    DIGEST_WORDS * first..DIGEST_WORDS * (first + count)
}

impl Hasher {
    /// Enqueues the building of one tree over `matrices`, which the tree keeps. This does not wait.
    ///
    /// # Errors
    ///
    /// If there is no matrix, one is empty or is not whole rows, or the queue or a buffer belongs to another
    /// [`Device`](crate::Device). Also if a height is not the tallest one divided by a power of two, rounded up.
    pub fn enqueue_matrix_tree(&self, queue: &Queue, matrices: Vec<Matrix>) -> Result<Pending<MatrixTree>, Error> {
        let (tree, done) = (self.matrix_tree(queue, matrices, None)?, queue.record()?);
        Ok(Pending(Box::new(move || done.wait().map(|()| tree))))
    }

    /// Enqueues the building of a tree, whose reads then wait for that work. The caller may have hashed the leaves already.
    pub(crate) fn matrix_tree(
        &self,
        queue: &Queue,
        matrices: Vec<Matrix>,
        leaves: Option<Buffer>,
    ) -> Result<MatrixTree> {
        let heights = matrices.iter().map(|matrix| count_rows(matrix.buffer.len(), matrix.columns));
        let heights = Heights::new(heights.collect::<Result<_>>()?)?;
        queue.require(&self.device, "the hasher")?;
        let entering = |level| Vec::from_iter(heights.entering(level).map(|place| &matrices[place]));
        let array = || {
            let mut array = self.device.allocate(DIGEST_WORDS << heights.depth)?;
            if heights.width(0).is_power_of_two() { Ok(array) } else { queue.zero(&mut array).map(|()| array) }
        };
        let hashed = || {
            let mut leaves = array()?;
            self.enqueue_joined_rows(queue, &entering(0), (&mut leaves).into(), Placement::in_order(0)).map(|()| leaves)
        };
        let (leaves, mut nodes) = (leaves.map_or_else(hashed, Ok)?, array()?);

        for level in 1..=heights.depth {
            let (first, count) = (1 << (heights.depth - level), heights.width(level));
            let (mut above, below) = SliceMut::from(&mut nodes).split_at(DIGEST_WORDS * 2 * first)?;
            let children = if level == 1 { Slice::from(&leaves) } else { below.as_slice() };
            let children = children.slice(digests(0, 2 * count))?;
            if count == first && heights.width(level - 1) == 2 * count && level > heights.last_entry() {
                self.enqueue_nodes(queue, children, above, TreeOptions::default())?;
                break;
            }
            let (parents, pairs) =
                (above.slice_mut(digests(first, count))?, Rows::contiguous(Operation::Compress, count, PAIR_WORDS));
            if entering(level).is_empty() {
                self.enqueue_whole(queue, &pairs, (children, parents), Mode::Full)?;
                continue;
            }
            // Each parent and the digest of its row form a new pair.
            let mut joined = self.device.allocate(PAIR_WORDS * count)?;
            let side = |side| Placement { between_runs: PAIR_WORDS, ..Placement::in_order(side) };
            self.enqueue_whole(
                queue,
                &Rows { digests: side(0), ..pairs },
                (children, (&mut joined).into()),
                Mode::Full,
            )?;
            self.enqueue_joined_rows(queue, &entering(level), (&mut joined).into(), side(1))?;
            self.enqueue_whole(queue, &pairs, ((&joined).into(), parents), Mode::Full)?;
        }
        Ok(MatrixTree { matrices, heights, leaves, nodes })
    }

    /// Enqueues the hashing of matrices of one height, as if they stood side by side.
    fn enqueue_joined_rows(&self, queue: &Queue, matrices: &[&Matrix], mut to: SliceMut, at: Placement) -> Result<()> {
        let (height, width) = (matrices[0].rows(), matrices.iter().map(|matrix| matrix.columns).sum());
        if let [Matrix { buffer, layout, .. }] = matrices {
            let rows = Rows { digests: at, ..Rows::of_matrix(height, width, *layout) };
            return self.enqueue_whole(queue, &rows, (buffer.into(), to), Mode::Full);
        }
        count_rows(0, width)?;
        let most_rows = (JOINED_WORDS / width).clamp(1, height);
        let mut joined = self.device.allocate(most_rows * width)?;
        for first_row in (0..height).step_by(most_rows) {
            let (count, mut column) = (most_rows.min(height - first_row), 0);
            for matrix in matrices {
                let (from, to) =
                    (matrix.strides().starting_at(first_row), Strides::column_major(column * count, count));
                StridedCopy::new(count, matrix.columns, from, to).enqueue(
                    queue,
                    (&matrix.buffer).into(),
                    (&mut joined).into(),
                )?;
                column += matrix.columns;
            }
            let rows =
                Rows { digests: Placement { first_row, ..at }, ..Rows::of_matrix(count, width, Layout::ColumnMajor) };
            self.enqueue_whole(queue, &rows, ((&joined).into(), to.reborrow()), Mode::Full)?;
        }
        Ok(())
    }
}

impl MatrixTree {
    /// The matrices, in the order in which they were given.
    pub fn matrices(&self) -> &[Matrix] {
        &self.matrices
    }

    /// Downloads the 2^`height` digests that are `height` levels below the root. A height of 0 gives the root, and one
    /// that is greater than the tree's gives the leaves.
    ///
    /// A cap does not commit to a matrix that has fewer rows than the cap has digests.
    pub fn cap(&self, height: u32) -> Result<Vec<Digest>, Error> {
        self.cap_on(&self.leaves.device().queue()?, height)
    }

    pub(crate) fn cap_on(&self, queue: &Queue, height: u32) -> Result<Vec<Digest>> {
        let count = 1 << height.min(self.heights.depth);
        reserve_host_memory(DIGEST_BYTES * count as u64)?;
        let mut cap = host_zeros::<Digest>(count);
        let (buffer, first) = if height < self.heights.depth { (&self.nodes, count) } else { (&self.leaves, 0) };
        queue.download(cap.as_flattened_mut(), buffer.slice(digests(first, count))?).map(|()| cap)
    }

    /// Opens these rows of the tallest matrices, and the rows of the others that lie above them, against the cap of this
    /// height. The indices may be in any order, and may repeat.
    ///
    /// This is Plonky3's `open_multi_batch`. With one index it is also its `open_batch`.
    ///
    /// # Errors
    ///
    /// If no index is given or one is out of range, or the device fails.
    pub fn open(&self, indices: &[usize], cap_height: u32) -> Result<MatrixOpening, Error> {
        let query = MatrixQuery { tree: self, indices: indices.to_vec(), cap_height };
        Ok(open_trees(&self.leaves.device().queue()?, vec![query])?.remove(0))
    }
}
