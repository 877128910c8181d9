//! The files that this command will write. Two outputs that are one file are refused, because one result would be lost.

use crate::error::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// Whether other outputs may go to the same file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// The output is a stream that is already open, in which results follow one another.
    Shared,
    /// The output replaces the file, or opens it anew.
    Exclusive,
    /// It is no output, but source code or a job file that the command reads.
    Source,
}

/// What makes two names the same file, however they are spelt or linked.
#[derive(PartialEq)]
enum Identity {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    /// The absolute path, with no symbolic link, of a file that does not exist yet.
    Path(PathBuf),
}

impl Identity {
    /// The identity of `file`. A device such as `/dev/null` or a terminal has none, since it takes any number of
    /// results.
    fn of(file: &Path) -> Option<Self> {
        #[cfg(unix)]
        if let Ok(existing) = file.metadata() {
            use std::os::unix::fs::{FileTypeExt, MetadataExt};
            let inode = Self::Inode { device: existing.dev(), number: existing.ino() };
            return (!existing.file_type().is_char_device()).then_some(inode);
        }
        Some(Self::Path(file.to_owned()))
    }
}

struct Claim {
    name: String,
    identity: Identity,
    access: Access,
}

static CLAIMS: Mutex<Vec<Claim>> = Mutex::new(Vec::new());

/// Records that the output called `name` goes to `file`. Fails if it cannot share the file with an earlier output.
pub fn claim(name: &str, file: &Path, access: Access) -> Result<()> {
    let Some(identity) = Identity::of(file) else { return Ok(()) };
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    let clashes =
        |earlier: &&Claim| earlier.identity == identity && [earlier.access, access].contains(&Access::Exclusive);
    if let Some(Claim { name: earlier, access: earlier_access, .. }) = claims.iter().find(clashes) {
        if [*earlier_access, access].contains(&Access::Source) {
            return Err(Error::Input(format!("an output would replace {name}, which describes the kernel")));
        }
        return Err(Error::Input(format!(
            "two outputs name the same file: {earlier} and {name}; give each output a file of its own"
        )));
    }
    claims.push(Claim { name: name.to_owned(), identity, access });
    Ok(())
}
