//! Where a command writes its result: standard output, or the file that `-o` names.
//!
//! A regular file is written under a temporary name and then renamed, so a failure never leaves a partial file. A
//! stream, such as `/dev/stdout`, a device or a named pipe, is written directly. Opening an [`Output`] refuses what
//! cannot be written, so a command opens all of them before it does any work.

mod claims;
mod target;
mod temporary;

pub use temporary::remove_unfinished;

use crate::error::{Error, Result};
use claims::{Access, claim};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use target::Target;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Output")]
pub struct Options {
    /// Write the result to FILE, which is created or replaced only once the result is complete
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// A destination for a result, already checked to be writable.
pub enum Output {
    Standard,
    /// A file, by the name that the user gave and by what that name leads to.
    Named(PathBuf, Target),
}

impl Options {
    /// The file that `-o` names, or `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    /// Checks and returns the destination that `-o` selects. A command calls this once.
    pub fn open(&self) -> Result<Output> {
        if self.path().is_none() || self.json {
            // The shell may have redirected standard output to a file that another argument would replace.
            claim("standard output", Path::new("/dev/stdout"), Access::Shared)?;
        }
        self.path().map_or(Ok(Output::Standard), Output::to)
    }

    /// Writes `json` if `--json` was given, and otherwise `text`.
    pub fn report(&self, output: &Output, text: &str, json: &serde_json::Value) -> Result<()> {
        output.write(|to| if self.json { writeln!(to, "{json:#}") } else { to.write_all(text.as_bytes()) })
    }
}

/// Keeps the outputs of this command from replacing `path`, which is CUDA C or a job file.
pub fn protect(path: &Path) -> Result<()> {
    claim(&path.display().to_string(), path, Access::Source)
}

/// Calls `run` while everything that the process writes to standard output goes to standard error.
pub fn to_standard_error<T>(run: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    {
        use filedescriptor::{FileDescriptor, StdioDescriptor::Stdout};
        let original = FileDescriptor::redirect_stdio(&io::stderr(), Stdout);
        let result = run();
        _ = original.and_then(|original| FileDescriptor::redirect_stdio(&original, Stdout));
        result
    }
    #[cfg(not(unix))]
    run()
}

impl Output {
    /// Checks that `path` can be written, and that no earlier output of this command is the same file.
    pub fn to(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let target = Target::of(path).map_err(|reason| Error::Input(format!("cannot write {name}: {reason}")))?;
        match &target {
            Target::Descriptor(_) => claim(&name, path, Access::Shared),
            Target::Special(file) | Target::Regular(file) => claim(&name, file, Access::Exclusive),
        }?;
        Ok(Self::Named(path.to_owned(), target))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Standard) && io::stdout().is_terminal()
    }

    /// Writes the whole result by calling `contents`. A reader that closes the pipe has seen all that it wants, so that
    /// is no error: the command goes on to its other files and its verdict.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        match self.stream(contents) {
            Err(Error::ClosedPipe) => Ok(()),
            outcome => outcome,
        }
    }

    /// Writes a result that `contents` computes as it goes, and returns [`Error::ClosedPipe`] if the reader leaves
    /// early. To fail with an [`Error`], `contents` wraps it in [`io::Error::other`].
    pub fn stream(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let to = |sink: &mut dyn Write| contents(sink).and_then(|()| sink.flush());
        let written = match self {
            Self::Standard => to(&mut io::stdout().lock()),
            Self::Named(_, Target::Descriptor(file)) => to(&mut &*file),
            Self::Named(_, Target::Special(path)) => {
                File::options().write(true).append(path.is_file()).open(path).and_then(|mut file| to(&mut file))
            }
            Self::Named(_, Target::Regular(path)) => temporary::replace(path, |file| to(file)),
        };
        written.map_err(|error| match (error.downcast(), self) {
            (Ok(cause), _) => cause,
            (Err(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Error::ClosedPipe,
            (Err(error), Self::Standard) => Error::Resource(format!("cannot write to standard output: {error}")),
            (Err(error), Self::Named(path, _)) => Error::Resource(format!("cannot write {}: {error}", path.display())),
        })
    }
}
