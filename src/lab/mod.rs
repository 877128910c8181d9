//! The research tools behind `gptx` and `tester`. They return findings and figures, and print nothing.

pub mod bench;
pub mod bounds;
pub mod catalog;
pub mod compare;
pub mod cuda_sources;
pub mod debug;
pub mod diff;
pub mod fuzz;
pub mod profile;
pub mod prove;
pub mod sanitize;
pub mod selftest;
