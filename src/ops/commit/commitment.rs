//! A commitment that has been made, and its openings.

use super::extend::Extender;
use super::plan::MemoryPlan;
use super::queue::{Queue, Usage};
use super::shape::{Shape, pieces};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::hash::rescue::RATE;
use crate::ops::merkle::Gather;
use crate::{BatchOpening, Buffer, Device, Digest, MerkleTree};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

pub enum Coefficients {
    /// Column after column.
    Device(Buffer),
    Host(Vec<Vec<u64>>),
}

pub struct Group {
    pub columns: Range<usize>,
    pub coefficients: Coefficients,
}

/// The result of a [`Commit`](crate::Commit).
///
/// Until it is dropped it holds the trace's coefficients and the tree, on its devices where they fit and otherwise on the
/// host. It does not hold the extension.
pub struct Commitment {
    pub(super) shape: Shape,
    pub(crate) plan: MemoryPlan,
    /// Each device, with the groups that it extends for an opening.
    pub(super) holdings: Vec<(Device, Vec<Group>)>,
    pub(super) tree: MerkleTree,
    pub(super) usages: Vec<Usage>,
    pub(super) seconds: f64,
}

/// Rows of an extension, and what shows that a commitment has them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowOpening {
    /// In the order of the indices. Each element's coefficients are adjacent.
    pub rows: Vec<Vec<u64>>,
    /// The indices, and the rows' leaves.
    pub paths: BatchOpening,
}

/// Gets a device's queue, and in a buffer of it some columns' values on a coset.
type Visit<'a> = dyn FnMut(&mut Queue, &mut Gather, &Buffer, Range<usize>, usize) -> Result<()> + 'a;

impl Commitment {
    /// That of its tree.
    pub fn root(&self) -> Digest {
        self.tree.root()
    }

    /// Its leaves are in the order of the extension's rows.
    pub fn tree(&self) -> &MerkleTree {
        &self.tree
    }

    /// From the trace on the host to the root, without the loading of kernels that a device had not yet used.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// For each device that had work, in the order in which they were given.
    pub fn usage(&self) -> &[Usage] {
        &self.usages
    }

    /// Extends every column to each of these cosets again. `visit` may gather about so many words of each column.
    fn on_cosets(&self, cosets: &[usize], gathered: usize, visit: &mut Visit) -> Result<()> {
        let (shape, rows, progress) = (&self.shape, self.shape.rows(), AtomicU64::new(0));
        for (device, groups) in self.holdings.iter().filter(|(_, groups)| !groups.is_empty()) {
            let needs = |width| Ok::<_, Error>(Extender::bytes(shape, device, width)? + 16 * (width * rows) as u64);
            let is_roomy = self.plan.group <= RATE || needs(self.plan.group)? <= device.usable_memory()?;
            let width = if is_roomy { self.plan.group } else { RATE };
            let extender = Extender::new(shape, device, width, false)?;
            let mut values = device.allocate((width * rows).next_multiple_of(4))?;
            let mut staged = device.allocate(if self.plan.keeps_coefficients { 0 } else { width * rows })?;
            let (mut queue, mut gather) =
                (Queue::new(device, Usage::default(), &progress)?, Gather::new(device, width * gathered)?);
            for Group { columns, coefficients } in groups {
                for piece in pieces(0..columns.len(), width) {
                    let from = match coefficients {
                        Coefficients::Device(buffer) => (buffer, piece.clone()),
                        Coefficients::Host(own) => {
                            queue.upload_whole(&own[piece.clone()], &mut staged)?;
                            (&staged, 0..piece.len())
                        }
                    };
                    for &coset in cosets {
                        extender.extend(&mut queue, from.clone(), coset..coset + 1, &mut values)?;
                        queue.finish()?;
                        visit(
                            &mut queue,
                            &mut gather,
                            &values,
                            columns.start + piece.start..columns.start + piece.end,
                            coset,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    /// All the rows of one coset.
    #[cfg(feature = "winterfell")]
    pub(crate) fn coset(&self, coset: usize) -> Result<Vec<super::Tile>> {
        let (rows, mut tiles) = (self.shape.rows(), Vec::new());
        reserve_host_memory(8 * (rows * self.shape.width) as u64)?;
        self.on_cosets(&[coset], 0, &mut |queue, _, values, columns, coset| {
            let starts = Vec::from_iter((0..columns.len()).map(|column| column * rows));
            super::Tile::download(queue, values, &starts, rows)
                .map(|words| tiles.push(super::Tile { coset, columns, words }))
        })?;
        Ok(tiles)
    }

    /// Some rows of the extension, and their batch opening as Winterfell's `prove_batch` gives it.
    ///
    /// The cosets that have any of them are worked out again, so one call for many rows is faster than many calls.
    ///
    /// # Errors
    ///
    /// If no index is given, one is given twice, there is no such row, or a device fails or has too little memory.
    pub fn open(&self, indices: &[usize]) -> Result<RowOpening, Error> {
        let (paths, shape) = (self.tree.open_many(indices)?, &self.shape);
        reserve_host_memory(8 * (indices.len() * shape.width) as u64)?;
        let (mut rows, mut places) = (vec![vec![0; shape.width]; indices.len()], BTreeMap::<_, Vec<_>>::new());
        (0..).zip(indices).for_each(|(place, index)| places.entry(index % shape.blowup()).or_default().push(place));
        let (cosets, most) =
            (Vec::from_iter(places.keys().copied()), places.values().map(Vec::len).fold(0, usize::max));
        self.on_cosets(&cosets, most, &mut |_, gather, values, columns, coset| {
            let cells = places[&coset].iter().flat_map(|&place| columns.clone().map(move |column| (place, column)));
            let word = |&(place, column): &(usize, usize)| {
                (column - columns.start) * shape.rows() + (indices[place] >> shape.log_blowup)
            };
            let fours = gather.run([values; 2], &Vec::from_iter(cells.clone().map(|cell| word(&cell) / 4)))?;
            cells.zip(fours).for_each(|(cell, four)| rows[cell.0][cell.1] = four[word(&cell) % 4]);
            Ok(())
        })?;
        Ok(RowOpening { rows, paths })
    }
}

impl std::fmt::Debug for Commitment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Commitment with the root {:016X?}", self.root())
    }
}
