//! Two versions of a kernel on the same job: do they give the same results, and which is faster?

mod race;

pub use race::{Pair, ROUNDS, Race};
