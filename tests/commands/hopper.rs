//! Blocks that run together, and the instructions of Hopper.
