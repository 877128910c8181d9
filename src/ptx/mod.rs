//! PTX as text: its syntax tree, the table of pure instructions, the parser and the linker.
//!
//! Nothing here knows about Goldilocks or about devices. `build.rs` compiles this module too, so the kernels that
//! ship and the ones linked at load time go through the same code.

pub mod ast;
pub mod compat;
mod diagnostic;
pub mod isa;
mod link;
mod parse;
#[cfg(test)]
mod tests;

use diagnostic::Result;
pub use diagnostic::{Diagnostic, Source};
pub use link::{Library, Record, Trace};
pub use parse::{MAX_TEXT_BYTES, bound, parse};
