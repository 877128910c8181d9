//! What is particular to the fused kernel, `csrc/ntt/ntt_fused.cu`. It does a pass faster than the general kernel, but
//! only on sm_90 and only if the pass has this shape:
//!
//! ```text
//! [scale]   [head: NTT-4, twiddle]   first: NTT-2 to NTT-32   Gaussian twiddle   second: NTT-32   [twiddle]
//! ```
//!
//! The planner tries it first, and uses it if every pass of a transform fits.
//!
//! | module | contents |
//! |---|---|
//! | [`steps`] | which index bits select a thread and a register in each step |
//! | [`boxes`] | the boxes of a tensor in which the copy engine fetches a tile |
//! | [`limbs`] | the layout of the exchange between the last two steps |
//! | [`pipeline`] | two passes in one launch, with the data between them in L2 |
//! | [`encode`] | the kernel's records and parameters |

mod boxes;
mod encode;
mod limbs;
mod pipeline;
mod steps;

pub use encode::{ENTRY, FusedLaunch, FusedPass, MEMORY, Source, fits_card, module_name, resident_blocks};
pub use pipeline::Pipeline;
