//! Joins two passes into one launch, in which the second reads what the first has just written while that is in L2.
//!
//! The index bits that lie within the tile of neither pass split the data into independent *bundles*. Both passes take
//! their items bundle by bundle, and an item of the second waits until its bundle of the first has been stored.
//! `csrc/ntt/ntt_fused.cuh` describes the order of the items.

use super::super::pass::{Pass, USUAL_TILE_BITS};
use super::encode::resident_blocks;
use crate::device::Limits;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pipeline {
    /// log2 of the number of items that each pass has in a bundle.
    pub log_bundle: usize,
    /// The number of items by which the first pass is ahead of the second.
    pub lead: u64,
}

impl Pipeline {
    /// Reorders both passes' tiles for a pipeline. Returns `None` instead if the data between the passes would not fit in
    /// L2, or if a chunk has `columns` columns and those are too few to gain from it.
    pub fn new([first, second]: &mut [Pass; 2], columns: Option<u64>, limits: &Limits) -> Option<Self> {
        let shared = Vec::from_iter(first.outer.iter().copied().filter(|bit| second.outer.contains(bit)));
        let log_bundle = first.outer.len() - shared.len();
        // Every block has an item of the first pass that it has not yet reported as stored, so the lead must cover those
        // and a bundle. Half as many again make waits rare, but only pay while they fit in L2. An H100's L2 keeps a lead
        // of up to a third of its size.
        let blocks = resident_blocks(limits);
        let (least, most) = ((1 << log_bundle) + blocks, limits.l2_bytes / 3 / (8 << USUAL_TILE_BITS));
        let lead = if least + blocks / 2 <= most { least + blocks / 2 } else { least };
        if least > most || columns.is_some_and(|columns| columns << first.outer.len() < 2 * lead) {
            return None;
        }
        for pass in [first, second] {
            pass.outer.retain(|bit| !shared.contains(bit));
            pass.outer.extend(&shared);
        }
        Some(Self { log_bundle, lead })
    }
}
