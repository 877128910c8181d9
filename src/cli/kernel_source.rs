//! Reads a user's module: PTX as it is, or CUDA C through nvcc.

use super::backend::read_text;
use super::nvcc::Nvcc;
use crate::device::Limits;
use crate::error::{Error, Result};
use crate::ptx::Source;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {
    /// Define a macro; may be repeated
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", help_heading = "CUDA C")]
    pub defines: Vec<String>,
    /// Look for headers in this folder; may be repeated. The primitives' headers are always found
    #[arg(short = 'I', long = "include", value_name = "DIR", help_heading = "CUDA C")]
    pub includes: Vec<PathBuf>,
    /// Pass one argument to nvcc, such as -arch=sm_90a or -std=c++20; may be repeated
    #[arg(long = "nvcc-option", value_name = "OPTION", allow_hyphen_values = true, help_heading = "CUDA C")]
    pub nvcc_options: Vec<String>,
}

/// Whether the file at `path` is CUDA C, going by its extension.
pub fn is_cuda(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
}

impl Options {
    /// Whether any of these options was given.
    pub fn is_given(&self) -> bool {
        !(self.defines.is_empty() && self.includes.is_empty() && self.nvcc_options.is_empty())
    }

    /// Refuses these options unless one of the command's `files` is CUDA C, since they would have no effect.
    pub fn require_use<'a>(&self, files: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        if self.is_given() && !files.into_iter().any(is_cuda) {
            return Err(Error::Input(
                "-D, -I and --nvcc-option are for compiling a .cu file, and there is none".into(),
            ));
        }
        Ok(())
    }

    /// The unlinked PTX of the module at `path`, for a card with these limits. `with_others` says that it will be
    /// linked with other modules.
    pub fn read(&self, path: &Path, limits: &Limits, with_others: bool) -> Result<Source> {
        if !is_cuda(path) {
            return read_text(path);
        }
        super::output::protect(path)?;
        Nvcc::find()?.compile(path, self, limits.sm, with_others)
    }
}
