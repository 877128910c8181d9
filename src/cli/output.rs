//! Where a command writes its result: standard output, or the file that `-o` names.
//!
//! A regular file is written under a temporary name and then renamed, so a failure never leaves a partial file.

use crate::error::{Error, Result};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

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
    /// A device file or a named pipe. It is written directly, because a rename would replace it.
    Special(PathBuf),
    File(PathBuf),
}

/// Creates a hidden temporary file in the folder of `path`, with the permissions that `path` has or would get.
fn temporary(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let temporary = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Ok(existing) = path.metadata() {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    Ok(temporary)
}

impl Options {
    /// The file that `-o` names, or `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    /// Checks and returns the destination that `-o` selects.
    pub fn open(&self) -> Result<Output> {
        self.path().map_or(Ok(Output::Standard), Output::to)
    }

    /// Writes `json` if `--json` was given, and otherwise `text`.
    pub fn report(&self, output: &Output, text: &str, json: &serde_json::Value) -> Result<()> {
        output.write(|to| if self.json { writeln!(to, "{json:#}") } else { to.write_all(text.as_bytes()) })
    }
}

impl Output {
    /// Checks that `path` can be written, so that a command can fail before it does any work.
    pub fn to(path: &Path) -> Result<Self> {
        let refuse = |reason: &dyn Display| Error::Input(format!("cannot write {}: {reason}", path.display()));
        match path.metadata() {
            Ok(existing) if existing.is_dir() => Err(refuse(&"it is a folder")),
            Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => Err(refuse(&"it names a folder")),
            Ok(existing) if !existing.is_file() => Ok(Self::Special(path.to_owned())),
            _ => {
                // Follow a symbolic link, so that the rename replaces its target and not the link.
                let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                temporary(&target).map(|_| Self::File(target)).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => refuse(&"its folder does not exist"),
                    kind => refuse(&kind),
                })
            }
        }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Standard) && io::stdout().is_terminal()
    }

    /// Writes the whole result by calling `contents`. To fail with an [`Error`], `contents` wraps it in
    /// [`io::Error::other`].
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let to = |sink: &mut dyn Write| contents(sink).and_then(|()| sink.flush());
        let written = match self {
            Self::Standard => to(&mut io::stdout().lock()),
            Self::Special(path) => File::create(path).and_then(|mut file| to(&mut file)),
            Self::File(path) => temporary(path).and_then(|mut temporary| {
                to(temporary.as_file_mut())?;
                Ok(temporary.persist(path).map(drop)?)
            }),
        };
        written.map_err(|error| match (error.downcast(), self) {
            (Ok(cause), _) => cause,
            (Err(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Error::ClosedPipe,
            (Err(error), Self::Standard) => Error::Resource(format!("cannot write to standard output: {error}")),
            (Err(error), Self::Special(path) | Self::File(path)) => {
                Error::Resource(format!("cannot write {}: {error}", path.display()))
            }
        })
    }
}
