//! Where results go: standard output, or a file that appears only when it is whole.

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
    /// Write the result to FILE, which appears only when it is whole
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give the report as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

pub enum Output {
    Standard,
    /// A device or a pipe, which cannot be replaced by a rename.
    Special(PathBuf),
    File(PathBuf),
}

fn failure(what: impl Display, error: io::Error) -> Error {
    match error.downcast() {
        Ok(own) => own,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Error::ClosedPipe,
        Err(error) => Error::Resource(format!("cannot write {what}: {error}")),
    }
}

/// A hidden file beside `path`, with the permissions that `path` has or would get.
fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft)
}

impl Options {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    pub fn open(&self) -> Result<Output> {
        self.path().map_or(Ok(Output::Standard), Output::to)
    }

    /// Writes a report in the form that was asked for.
    pub fn report(&self, output: &Output, text: &str, json: &serde_json::Value) -> Result<()> {
        output.write(|to| if self.json { writeln!(to, "{json:#}") } else { to.write_all(text.as_bytes()) })
    }
}

impl Output {
    /// Refuses, before any work is done, a file that could not be written.
    pub fn to(path: &Path) -> Result<Self> {
        let refuse = |reason: &dyn Display| Error::Input(format!("cannot write {}: {reason}", path.display()));
        match path.metadata() {
            Ok(existing) if existing.is_dir() => Err(refuse(&"it is a folder")),
            Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => Err(refuse(&"it names a folder")),
            Ok(existing) if !existing.is_file() => Ok(Self::Special(path.to_owned())),
            _ => {
                // A link keeps pointing where it did.
                let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                draft(&target).map(|_| Self::File(target)).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => refuse(&"its folder does not exist"),
                    kind => refuse(&kind),
                })
            }
        }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Standard) && io::stdout().is_terminal()
    }

    /// Writes the whole result. If making it fails, `contents` returns the cause in [`io::Error::other`].
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let to = |sink: &mut dyn Write| contents(sink).and_then(|()| sink.flush());
        match self {
            Self::Standard => to(&mut io::stdout().lock()).map_err(|error| failure("to standard output", error)),
            Self::Special(path) => {
                File::create(path).and_then(|mut file| to(&mut file)).map_err(|error| failure(path.display(), error))
            }
            Self::File(path) => {
                let written = draft(path)
                    .and_then(|mut draft| to(draft.as_file_mut()).and_then(|()| Ok(draft.persist(path).map(drop)?)));
                written.map_err(|error| failure(path.display(), error))
            }
        }
    }
}
