//! A finished commitment, which opens rows by computing their cosets of the LDE again.

use super::extend::{Coefficients, Extender, Group};
use super::plan::MemoryPlan;
use super::queue::{Queue, Usage};
use super::shape::{Shape, pieces};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::hash::DIGEST_WORDS;
use crate::ops::merkle::Gather;
use crate::{BatchOpening, Buffer, Device, Digest, MerkleTree};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// A commitment to a trace, made by [`Commit::run`](crate::Commit::run). It has a root, and can open rows of the LDE.
///
/// It does not hold the LDE. Until it is dropped it holds the trace's polynomial coefficients and the Merkle tree, on
/// its devices if they fit there and otherwise on the host.
pub struct Commitment {
    pub(super) shape: Shape,
    pub(crate) plan: MemoryPlan,
    /// Each device, with the groups of columns that it extends for an opening.
    pub(super) holdings: Vec<(Device, Vec<Group>)>,
    pub(super) tree: MerkleTree,
    pub(super) usages: Vec<Usage>,
    pub(super) seconds: f64,
}

/// Some rows of a committed LDE, and the Merkle proof for them. [`Commit::verify`](crate::Commit::verify) checks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowOpening {
    /// The rows, in the order of `paths.indices`. The coefficients of an extension field element are adjacent.
    pub rows: Vec<Vec<u64>>,
    /// The rows' indices, their leaves, and the nodes that connect those leaves to the root.
    pub paths: BatchOpening,
}

/// Receives part of the LDE: a buffer with the values of some columns, those columns' numbers, and the coset's number.
/// The queue and the gather belong to the buffer's device.
type Visit<'a> = dyn FnMut(&mut Queue, &mut Gather, &Buffer, Range<usize>, usize) -> Result<()> + 'a;

impl Commitment {
    /// The root of the Merkle tree.
    pub fn root(&self) -> Digest {
        self.tree.root()
    }

    /// The Merkle tree, in which leaf r is the digest of row r of the LDE.
    pub fn tree(&self) -> &MerkleTree {
        &self.tree
    }

    /// The wall-clock time from the trace in host memory to the root. It excludes loading kernels on their first use.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// What each device did, in the order in which the devices were given. A device that got no work has no entry.
    pub fn usage(&self) -> &[Usage] {
        &self.usages
    }

    /// Evaluates every column on each of these cosets again, and calls `visit` for each group of columns on each coset.
    /// `visit` is expected to gather about `gathered_rows` words of each column.
    fn on_cosets(&self, cosets: &[usize], gathered_rows: usize, visit: &mut Visit) -> Result<()> {
        let (shape, rows) = (&self.shape, self.shape.rows());
        let (narrowest, progress) = (shape.hash.function().block_words(), AtomicU64::new(0));
        for (device, groups) in self.holdings.iter().filter(|(_, groups)| !groups.is_empty()) {
            // If the device no longer has room for a whole group, the group is evaluated in narrower pieces.
            let bytes = |width| Extender::bytes(shape, device, width).map(|ntts| ntts + 16 * (width * rows) as u64);
            let group_fits = self.plan.group <= narrowest || bytes(self.plan.group)? <= device.usable_memory()?;
            let width = if group_fits { self.plan.group } else { narrowest };
            let extender = Extender::new(shape, device, width, false)?;
            let mut values = device.allocate((width * rows).next_multiple_of(DIGEST_WORDS))?;
            let mut uploaded = device.allocate(if self.plan.keeps_coefficients { 0 } else { width * rows })?;
            let mut queue = Queue::new(device, Usage::default(), &progress)?;
            let mut gather = Gather::new(device, width * gathered_rows)?;
            for Group { columns, coefficients } in groups {
                for piece in pieces(0..columns.len(), width) {
                    let from = match coefficients {
                        Coefficients::Device(buffer) => (buffer, piece.clone()),
                        Coefficients::Host(on_host) => {
                            queue.upload_whole(&on_host[piece.clone()], &mut uploaded)?;
                            (&uploaded, 0..piece.len())
                        }
                    };
                    let columns = columns.start + piece.start..columns.start + piece.end;
                    for &coset in cosets {
                        extender.extend(&mut queue, from.clone(), coset..coset + 1, &mut values)?;
                        queue.finish()?;
                        visit(&mut queue, &mut gather, &values, columns.clone(), coset)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Computes one whole coset of the LDE, and downloads it.
    #[cfg(feature = "winterfell")]
    pub(crate) fn coset(&self, coset: usize) -> Result<Vec<super::request::Tile>> {
        let (rows, mut tiles) = (self.shape.rows(), Vec::new());
        reserve_host_memory(8 * (rows * self.shape.width) as u64)?;
        self.on_cosets(&[coset], 0, &mut |queue, _, values, columns, coset| {
            let starts = Vec::from_iter((0..columns.len()).map(|column| column * rows));
            let words = queue.download_transposed(values, &starts, rows)?;
            tiles.push(super::request::Tile { coset, columns, words });
            Ok(())
        })?;
        Ok(tiles)
    }

    /// Opens the rows of the LDE with these indices. The Merkle proof is the one that Winterfell's `prove_batch` gives.
    ///
    /// Every coset that has one of the rows is computed again, so one call for many rows is faster than many calls.
    ///
    /// # Errors
    ///
    /// If no index is given, one is given twice or is out of range, or a device fails or has too little memory.
    pub fn open(&self, indices: &[usize]) -> Result<RowOpening, Error> {
        let shape = &self.shape;
        let paths = self.tree.open_many(indices)?;
        reserve_host_memory(8 * (indices.len() * shape.width) as u64)?;
        let mut rows = vec![vec![0; shape.width]; indices.len()];
        // For each coset, the places in `indices` of the rows that it has.
        let mut places = BTreeMap::<_, Vec<_>>::new();
        (0..).zip(indices).for_each(|(place, index)| places.entry(index % shape.blowup()).or_default().push(place));
        let most_rows = places.values().map(Vec::len).fold(0, usize::max);
        let cosets = Vec::from_iter(places.keys().copied());
        self.on_cosets(&cosets, most_rows, &mut |_, gather, values, columns, coset| {
            let cells_of = |&place: &usize| {
                let row_in_coset = indices[place] >> shape.log_blowup;
                (0..columns.len()).map(move |column| column * shape.rows() + row_in_coset)
            };
            let words = gather.words(values, &Vec::from_iter(places[&coset].iter().flat_map(cells_of)))?;
            for (&place, cells) in places[&coset].iter().zip(words.chunks(columns.len())) {
                rows[place][columns.clone()].copy_from_slice(cells);
            }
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
