//! Opens any number of [`MatrixTree`]s with one upload and one download. Waiting for transfers is most of an opening's time.

use super::gather::enqueue_gather;
use super::matrix_opening::sibling_positions;
use super::{Matrix, MatrixOpening, MatrixTree};
use crate::device::{Queue, Slice, SliceMut, host_zeros, reserve_host_memory};
use crate::error::Result;
use crate::field::reduce;
use crate::ops::hash::DIGEST_WORDS;
use crate::ops::strided::{StridedCopy, Strides};

/// The arguments of one [`MatrixTree::open`].
pub struct MatrixQuery<'a> {
    pub tree: &'a MatrixTree,
    pub indices: Vec<usize>,
    pub cap_height: u32,
}

/// A query with the positions of the digests that prove it. Its answer is those digests, and then the rows.
struct Planned<'a> {
    query: MatrixQuery<'a>,
    positions: Vec<usize>,
    /// The columns of all the tree's matrices.
    width: usize,
}

impl<'a> Planned<'a> {
    fn new(query: MatrixQuery<'a>) -> Result<Self> {
        let MatrixQuery { tree, ref indices, cap_height } = query;
        tree.heights.check_indices(indices)?;
        let width = tree.matrices().iter().map(|matrix| matrix.columns).sum();
        Ok(Self { positions: sibling_positions(tree.heights.depth, cap_height, indices), width, query })
    }

    /// What the device is given: the indices, and then the positions.
    fn list(&self) -> impl Iterator<Item = u64> {
        self.query.indices.iter().chain(&self.positions).map(|&number| number as u64)
    }

    /// The words of the answer. They are padded to whole digests, so that the next answer is aligned.
    fn answer_words(&self) -> usize {
        DIGEST_WORDS * (self.positions.len() + (self.query.indices.len() * self.width).div_ceil(DIGEST_WORDS))
    }

    /// `list` and `answer` may go on past this query's part.
    fn enqueue(&self, queue: &Queue, list: Slice, answer: SliceMut) -> Result<()> {
        let (tree, count) = (self.query.tree, self.query.indices.len());
        let (digests, mut rows) = answer.split_at(DIGEST_WORDS * self.positions.len())?;
        if !self.positions.is_empty() {
            enqueue_gather(queue, [&tree.nodes, &tree.leaves], list.part(count, self.positions.len())?, digests)?;
        }
        let mut column = 0;
        for (place, matrix) in tree.matrices().iter().enumerate() {
            let copy =
                StridedCopy::new(count, matrix.columns, matrix.strides(), Strides::row_major(column, self.width));
            let sources = [(&matrix.buffer).into(), list.slice(..count)?];
            copy.enqueue_picked(queue, sources, tree.heights.level_of(place), rows.reborrow())?;
            column += matrix.columns;
        }
        Ok(())
    }

    fn opening(self, answer: &[u64]) -> MatrixOpening {
        let (MatrixQuery { tree, indices, .. }, (digests, rows)) =
            (self.query, answer.split_at(DIGEST_WORDS * self.positions.len()));
        let mut elements = rows.iter().copied().map(reduce);
        let mut next_row = |matrix: &Matrix| elements.by_ref().take(matrix.columns).collect();
        let rows = indices.iter().map(|_| tree.matrices().iter().map(&mut next_row).collect()).collect();
        MatrixOpening { indices, rows, siblings: digests.as_chunks().0.to_vec() }
    }
}

/// Answers each query, as [`MatrixTree::open`] does.
pub fn open_trees(queue: &Queue, queries: Vec<MatrixQuery>) -> Result<Vec<MatrixOpening>> {
    let planned = queries.into_iter().map(Planned::new).collect::<Result<Vec<_>>>()?;
    let (lists, words) =
        (Vec::from_iter(planned.iter().flat_map(Planned::list)), planned.iter().map(Planned::answer_words).sum());
    reserve_host_memory((words as u64).saturating_mul(16))?;
    let (mut uploaded, mut answers) = (queue.device().allocate(lists.len())?, queue.device().allocate(words)?);
    queue.upload(&mut uploaded, &lists)?;
    let (mut list_start, mut answer_start) = (0, 0);
    for query in &planned {
        query.enqueue(queue, uploaded.slice(list_start..)?, answers.slice_mut(answer_start..)?)?;
        (list_start, answer_start) = (list_start + query.list().count(), answer_start + query.answer_words());
    }
    let mut downloaded = host_zeros(words);
    queue.download(&mut downloaded, &answers)?;
    let mut rest = &downloaded[..];
    let opening = |query: Planned| {
        let answer = rest.split_off(..query.answer_words()).expect("each answer has its part");
        query.opening(answer)
    };
    Ok(planned.into_iter().map(opening).collect())
}
