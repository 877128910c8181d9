//! Number-theoretic transforms (NTTs) and low-degree extensions (LDEs) of any size, order, root and coset.
//!
//! ```text
//! Ntt, Lde -> TransformSpec -> Engine -+-> CpuTransform    on the CPU
//!                                      +-> Schedule        on a GPU or the emulator
//! ```
//!
//! | module | contents |
//! |---|---|
//! | [`transform`], [`lde`], [`memory`] | the public types: [`Ntt`], [`Lde`], their plans, and [`Memory`] |
//! | [`spec`] | the public options, and the validated description of a transform |
//! | [`engine`] | runs a transform on any back end |
//! | `resample` | moves a matrix between cosets and coefficients, with a cache of engines |
//! | [`measure`] | chooses among plans by timing them |
//! | [`cpu`] | the CPU back end |
//! | [`passes`] | plans the launches of the two pass kernels, which do every NTT and LDE on a GPU |
//! | [`ntt1024`] | the specialised 1024-point kernels that `tester` runs |
//! | [`scale`] | the kernel that moves a polynomial to a coset, for commitments |
//! | [`reference`](mod@reference), [`check`] | simple transforms and a linear-time check, to test results with |

mod check;
pub mod cpu;
mod engine;
mod lde;
mod measure;
mod memory;
pub mod ntt1024;
mod passes;
pub mod reference;
#[cfg(feature = "plonky3")]
mod resample;
mod scale;
mod spec;
#[cfg(test)]
mod tests;
mod transform;

pub use super::Layout;
pub use check::value_at;
pub use engine::Engine;
pub use lde::{Lde, LdePlan};
pub use memory::Memory;
pub use passes::{Example, KernelChoice, Schedule, Tuning, shapes};
#[cfg(feature = "plonky3")]
pub use resample::{Form, Resampler, Resampling};
pub use scale::Scale;
pub use spec::{Caching, Kind, MAX_LOG_N, Order, Root, TransformSpec, log_blowup};
pub use transform::{Ntt, NttPlan};
