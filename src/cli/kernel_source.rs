//! Reads a user's module: PTX as it is, or CUDA C through nvcc.

use super::backend::read_text;
use crate::device::Limits;
use crate::error::Result;
use crate::ptx::Source;
use std::path::Path;

#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {}

impl Options {
    /// Whether any of these options was given.
    pub fn is_given(&self) -> bool {
        false
    }

    /// The unlinked PTX of the module at `path`, for a card with these limits. `with_others` says that it will be linked
    /// with other modules.
    pub fn read(&self, path: &Path, _limits: &Limits, _with_others: bool) -> Result<Source> {
        read_text(path)
    }
}
