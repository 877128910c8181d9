//! The checks and measurements behind the commands. They return findings and figures, and print nothing.

pub mod bottleneck;
pub mod inputs;
pub mod selftest;
pub mod stages;
pub mod tester;
