//! The benchmarks. Each one checks its results, times its work with [`timing::measure`], and returns figures.
//!
//! | module | command |
//! |---|---|
//! | [`tester`], [`bottleneck`] | `tester`, `tester --analyze` |
//! | [`transforms`] | `gptx bench ntt` and `lde` |
//! | [`hashes`] | `gptx bench hash` and `merkle` |
//! | [`commits`] | `gptx bench commit` |
//! | [`fields`], [`chains`] | `gptx bench field` |
//! | [`card`] | `gptx rates` |
//! | [`report`], [`transfers`] | `gptx bench all` |

pub mod bottleneck;
pub mod card;
pub mod chains;
pub mod commits;
pub mod fields;
pub mod hashes;
pub mod inputs;
pub mod report;
mod sample;
pub mod tester;
pub mod timing;
pub mod transfers;
pub mod transforms;

pub use sample::{Results, require_right, spread};
pub use timing::Times;
