//! A finished commitment. Unless it keeps the LDE, it opens rows by computing their cosets again.

use super::extend::{Coefficients, Extender, Group};
use super::ledger::{Account, Ledger};
use super::plan::MemoryPlan;
use super::shape::Shape;
use super::usage::Usage;
use crate::device::{PIECE_WORDS, Piece, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::hash::DIGEST_WORDS;
use crate::ops::merkle::Gather;
use crate::ops::pieces;
use crate::{BatchOpening, Buffer, Device, Digest, MerkleTree};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// A commitment to a trace, made by [`Commit::run`](crate::Commit::run). It has a root, and can open rows of the LDE.
///
/// Until it is dropped it holds the trace's polynomial coefficients and the Merkle tree, on its devices if they fit
/// there and otherwise on the host. With [`Commit::keep_lde`](crate::Commit::keep_lde) it holds the LDE in place of the
/// coefficients.
pub struct Commitment {
    pub(super) shape: Shape,
    pub(crate) plan: MemoryPlan,
    /// Each device, with the groups of columns that it extends for an opening.
    pub(super) holdings: Vec<(Device, Vec<Group>)>,
    pub(super) lde: Option<Buffer>,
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
/// The ledger and the gather belong to the buffer's device.
type Visit<'a> = dyn FnMut(&mut Ledger, &mut Gather, &Buffer, Range<usize>, usize) -> Result<()> + 'a;

impl Commitment {
    /// The root of the Merkle tree.
    pub fn root(&self) -> Digest {
        self.tree.root()
    }

    /// The Merkle tree, in which leaf r is the digest of row r of the LDE.
    pub fn tree(&self) -> &MerkleTree {
        &self.tree
    }

    /// The LDE, row-major and in the convention's row order, if [`Commit::keep_lde`](crate::Commit::keep_lde) asked for it.
    pub fn lde(&self) -> Option<&Buffer> {
        self.lde.as_ref()
    }

    /// The wall-clock time from the trace to the root on the host. It excludes loading kernels on their first use.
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
            let mut ledger = Ledger::new(device.queue()?, Account::default(), &progress)?;
            let mut gather = Gather::new(ledger.kernels.clone(), width * gathered_rows)?;
            for Group { columns, coefficients } in groups {
                for piece in pieces(0..columns.len(), width) {
                    let words = piece.start * rows..piece.end * rows;
                    let from = match coefficients {
                        Coefficients::Device(buffer) => buffer.slice(words)?,
                        Coefficients::Host(on_host) => {
                            ledger.upload(&on_host[words.clone()], &mut uploaded)?;
                            uploaded.slice(..words.len())?
                        }
                    };
                    let columns = columns.start + piece.start..columns.start + piece.end;
                    for &coset in cosets {
                        extender.extend(&mut ledger, from, coset..coset + 1, &mut values)?;
                        visit(&mut ledger, &mut gather, &values, columns.clone(), coset)?;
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
        self.on_cosets(&[coset], 0, &mut |ledger, _, values, columns, coset| {
            let starts = Vec::from_iter((0..columns.len()).map(|column| column * rows));
            let words = ledger.download_transposed(values.into(), &starts, rows)?;
            tiles.push(super::request::Tile { coset, columns, words });
            Ok(())
        })?;
        Ok(tiles)
    }

    /// Opens the rows of the LDE with these indices. The Merkle proof is the one that Winterfell's `prove_batch` gives.
    /// [`BatchOpening::siblings`] puts its digests in Plonky3's order.
    ///
    /// Unless the LDE is kept, every coset that has one of the rows is computed again. One call for many rows is then
    /// faster than many calls.
    ///
    /// # Errors
    ///
    /// If no index is given, one is given twice or is out of range, or a device fails or has too little memory.
    pub fn open(&self, indices: &[usize]) -> Result<RowOpening, Error> {
        let shape = &self.shape;
        let paths = self.tree.open_many(indices)?;
        reserve_host_memory(8 * (indices.len() * shape.width) as u64)?;
        let mut rows = vec![vec![0; shape.width]; indices.len()];
        if let Some(lde) = &self.lde {
            let (width, count) = (shape.width, (PIECE_WORDS / shape.width).max(1));
            let runs = |indices: &[usize]| indices.iter().map(|index| index * width..(index + 1) * width).collect();
            let pieces = indices.chunks(count).zip(rows.chunks_mut(count));
            let pieces = pieces.map(|(indices, payload)| Piece { runs: runs(indices), payload }).collect();
            lde.device().queue()?.download_pieces(lde.into(), pieces, |rows, staged| {
                rows.iter_mut().zip(staged.chunks(width)).for_each(|(row, words)| row.copy_from_slice(words));
            })?;
            return Ok(RowOpening { rows, paths });
        }
        // For each coset, the places in `indices` of the rows that it has.
        let mut places = BTreeMap::<_, Vec<_>>::new();
        (0..).zip(indices).for_each(|(place, index)| places.entry(shape.place_of(*index).0).or_default().push(place));
        let most_rows = places.values().map(Vec::len).fold(0, usize::max);
        let cosets = Vec::from_iter(places.keys().copied());
        self.on_cosets(&cosets, most_rows, &mut |_, gather, values, columns, coset| {
            let cells_of = |&place: &usize| {
                let (_, row_in_coset) = shape.place_of(indices[place]);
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
