//! PTX as text: the syntax tree, the parser, the linker, and the meaning of each pure instruction.
//!
//! ```text
//! kernel's PTX ---+
//!                 +--> Library::link --> linked PTX --+--> the CUDA driver
//! primitives -----+                                   +--> parse --> ast::Module --> the emulator
//! ```
//!
//! Nothing here knows about Goldilocks or about devices. `build.rs` compiles this module too, so the same code links
//! the built-in kernels at build time and a user's kernels at run time.

pub mod ast;
pub mod compat;
mod diagnostic;
pub mod isa;
mod link;
mod parse;
mod place;
#[cfg(test)]
mod tests;

use diagnostic::Result;
pub use diagnostic::{Diagnostic, Source};
#[allow(unused_imports, reason = "only the GPU back end uses it")]
pub use link::loadable;
pub use link::{Library, Reach, Record, Trace, is_the_drivers, join};
pub use parse::{MAX_TEXT_BYTES, bound, parse};
