//! The report of `gptx bench all`: its figures, its stored JSON format, and its comparison with an older report.

mod changes;
mod figure;
mod peers;
mod survey;

pub use changes::{Change, Changes, NOISE_FLOOR};
pub use figure::{Figure, Report};
pub use peers::{Peer, Source, peers};
pub use survey::{DRAM, L2, LIMITS, SIZES, measure};
