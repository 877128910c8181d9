//! Transforms of any size, order, root and coset, and low-degree extensions.

mod check;
pub mod cpu;
mod engine;
mod lde;
mod memory;
pub mod ntt1024;
mod passes;
pub mod reference;
mod scale;
mod spec;
#[cfg(test)]
mod tests;
mod transform;

pub use check::value_at;
pub use engine::Engine;
pub use lde::{Lde, LdePlan};
pub use memory::Memory;
pub use passes::{ENTRY, LoadedSchedule, Schedule, Tuning, module_name, pass_launch, shapes};
pub use scale::Scale;
use spec::inverse;
pub use spec::{Caching, Kind, Layout, MAX_LOG_N, Order, Root, TransformSpec, log_blowup};
pub use transform::{Ntt, NttPlan};
