//! The input of a commitment, and the by-products that a prover may ask to have copied to the host.

use super::shape::Shape;
use super::transfer::Source;
use crate::device::Queue;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

pub struct Request<'a> {
    pub shape: Shape,
    pub source: Source<'a>,
    /// The words that `source` reads, if they are a row-major matrix in host memory.
    pub row_major: Option<&'a [u64]>,
    /// The caller's queue, if the commitment is enqueued there and is to wait as little as it can.
    pub queue: Option<&'a Queue>,
    /// Whether the source gives each column's coefficients, and not its values.
    pub has_coefficients: bool,
    /// Whether the host gets a copy of the coefficients.
    pub wants_coefficients: bool,
    /// If set, the host gets a copy of each coset whose number is a multiple of this.
    pub coset_step: Option<usize>,
    /// The bytes that must stay free on each device, for later work.
    pub reserve: u64,
    /// Counts the permutations that have been done.
    pub progress: &'a AtomicU64,
}

impl<'a> Request<'a> {
    /// A request for only the commitment to a trace.
    pub fn new(shape: Shape, source: Source<'a>, progress: &'a AtomicU64) -> Self {
        let (row_major, queue, coset_step, reserve) = (None, None, None, 0);
        Self {
            shape,
            source,
            row_major,
            queue,
            has_coefficients: false,
            wants_coefficients: false,
            coset_step,
            reserve,
            progress,
        }
    }

    /// The host memory that the requested [`Copies`] take.
    pub(super) fn copied_bytes(&self) -> u64 {
        let cosets = self.coset_step.map_or(0, |step| self.shape.blowup() / step);
        8 * ((usize::from(self.wants_coefficients) + cosets) * self.shape.width * self.shape.rows()) as u64
    }
}

/// The values of some columns of the LDE on one coset, as a row-major matrix in host memory.
#[cfg_attr(not(feature = "winterfell"), expect(dead_code, reason = "only the Winterfell back end asks for tiles"))]
pub struct Tile {
    pub coset: usize,
    pub columns: Range<usize>,
    pub words: Vec<u64>,
}

/// What a request asked to have copied to the host.
#[derive(Default)]
pub struct Copies {
    /// Each column's coefficients, by its number.
    pub coefficients: BTreeMap<usize, Vec<u64>>,
    pub tiles: Vec<Tile>,
}
