//! The operations that open a polynomial commitment with FRI, over the [quadratic extension](Quadratic). They know nothing of a
//! transcript or of a proof's format. Their kernels are in `csrc/fri/`.
//!
//! A committed matrix is a column-major LDE whose rows are in bit-reversed order. Its first n rows are then a coset of the trace's
//! own size. They determine the polynomials, so only they are read:
//!
//! ```text
//! point z ──► distances ──► 1 / (z - x) ──┬─► evaluate ──► f(z) for each column
//!                                         │                  │
//!             the first n rows ───────────┴─► deep ◄─────────┘
//!                                              │  the sum of a^i (f_i(z) - f_i(x)) / (z - x), on n points
//!                                              ▼
//!                                             LDE ──► fold ──► fold ──► ...
//! ```
//!
//! | module | job |
//! |---|---|
//! | [`points`] | the table from which a kernel computes the point of a row |
//! | [`distances`], [`evaluate`], [`deep`], [`fold`] | the launch and the CPU code of each step above |
//! | [`grind`] | the search for a proof of work |
//! | `opening` | runs the steps up to the LDE, for matrices of several heights and any points |
#![cfg_attr(not(feature = "plonky3"), allow(dead_code, reason = "the tools only launch the kernels"))]

pub mod deep;
pub mod distances;
pub mod evaluate;
pub mod fold;
pub mod grind;
#[cfg(feature = "plonky3")]
pub mod opening;
pub mod points;

use crate::device::{Geometry, Kernel, LaunchSpec, Loader};
use crate::error::Result;
use crate::field::{Element, Quadratic, to_montgomery};
use std::sync::Arc;

/// The module that has all the kernels.
pub const MODULE: &str = "fri";
/// The fewest rows that are worth a rayon task.
const GRAIN: usize = 1 << 10;

/// A launch with a thread for each of `count` items.
fn launch_of(entry: &str, count: usize) -> LaunchSpec {
    LaunchSpec::new(entry, Geometry::linear(count.div_ceil(128) as u32, 128, 0))
}

fn with_kernel(loader: &Loader, launch: LaunchSpec) -> Result<[(Arc<Kernel>, LaunchSpec); 1]> {
    Ok([(loader.kernel(MODULE, &launch.entry)?, launch)])
}

/// `Factor` in `csrc/fri/quadratic.cuh`.
fn factor(element: Quadratic) -> [u64; 3] {
    let [a, b] = element.0;
    [a, b, element.times(Quadratic([0, 1])).0[0]].map(to_montgomery)
}

/// The element with this index, in words that hold each element's two coefficients side by side.
fn element_at(words: &[u64], index: usize) -> Quadratic {
    Quadratic(words.as_chunks().0[index])
}

/// The first `count` powers of `base`.
pub fn powers_of(base: Quadratic, count: usize) -> Vec<Quadratic> {
    std::iter::successors(Some(Quadratic::of(1)), |power| Some(power.times(base))).take(count).collect()
}
