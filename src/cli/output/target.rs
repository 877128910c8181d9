//! Finds what the name of an output leads to, and checks that it may be written.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// What the name of an output leads to. Each kind is written in its own way.
pub enum Target {
    /// A copy of a descriptor that this process inherited, such as `/dev/stdout` or `/dev/fd/3`. It shares the
    /// original's position, so the result lands where the shell's `>` or `>>` points.
    Descriptor(File),
    /// A device, a named pipe, or a descriptor of another process. It is opened when it is written.
    Special(PathBuf),
    /// A regular file, which need not exist yet. Its path is absolute and has no symbolic link, so that a rename
    /// replaces the file and not a link to it.
    Regular(PathBuf),
}

fn refuse<T>(reason: &str) -> io::Result<T> {
    Err(io::Error::other(reason))
}

impl Target {
    /// Follows `path` to its target. The error is the reason why it cannot be written.
    pub fn of(path: &Path) -> io::Result<Self> {
        // This also refuses a loop of symbolic links, so the recursion below ends.
        let existing = match path.metadata() {
            Ok(existing) if existing.is_dir() => return refuse("it is a folder"),
            Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => return refuse("it names a folder"),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            existing => Some(existing?),
        };
        let absolute = std::path::absolute(path)?;
        let (Some(Ok(folder)), Some(name)) = (absolute.parent().map(fs::canonicalize), absolute.file_name()) else {
            return refuse("its folder does not exist");
        };
        let path = folder.join(name);

        // A descriptor looks like a symbolic link to the file behind it, so links are followed one at a time.
        if folder.ends_with("fd") && (folder.starts_with("/proc") || folder == Path::new("/dev/fd")) {
            let is_own =
                folder.starts_with("/dev") || fs::canonicalize("/proc/self").is_ok_and(|own| folder.starts_with(own));
            return match name.to_string_lossy().parse() {
                Ok(number) if existing.is_some() && is_own => duplicate(number).map(Self::Descriptor),
                Ok(_) if existing.is_some() => Ok(Self::Special(path)),
                _ => refuse("that descriptor is not open"),
            };
        } else if let Ok(link) = path.read_link() {
            return Self::of(&folder.join(link));
        }

        match existing {
            Some(existing) if !existing.is_file() => return Ok(Self::Special(path)),
            // A rename needs no permission on the file itself, and root may open any file, so both are checked here.
            Some(existing) if existing.permissions().readonly() => return refuse("it is read-only"),
            Some(_) => drop(File::options().write(true).open(&path)?),
            None => {}
        }
        tempfile::tempfile_in(&folder).map_err(|error| error.kind())?;
        Ok(Self::Regular(path))
    }
}

/// Copies one of this process's descriptors, if it is open for writing.
fn duplicate(number: i32) -> io::Result<File> {
    let mut file: File = cfg_select! {
        unix => filedescriptor::FileDescriptor::dup(&number).and_then(|copy| copy.as_file()).map_err(io::Error::other)?,
        _ => refuse(&format!("this system has no descriptor {number}"))?,
    };
    match file.write(&[]) {
        Err(error) if error.raw_os_error() == Some(BAD_DESCRIPTOR) => refuse("that descriptor is not open for writing"),
        _ => Ok(file),
    }
}

/// `EBADF`, which `std::io::ErrorKind` has no name for.
const BAD_DESCRIPTOR: i32 = 9;
