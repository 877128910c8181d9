//! Reads and writes files of field elements.
//!
//! A file has a [`Kind`], which its extension names and which says whether it records its rows, and a [`Format`], which
//! says how its numbers are spelt. Input values may be any u64, and are reduced modulo p. Output values are canonical.
//! The exception is the words of digests that are bytes, such as BLAKE3's, which are read and written unchanged.
//!
//! | module | job |
//! |---|---|
//! | `input` | the IN argument of the data commands, and what they require of it |
//! | `read` | picks the reader for a file, and reads raw words |
//! | `text`, `rows` | scan plain text, `.csv` and `.tsv`, and check that their rows form a matrix |
//! | `json`, `npy` | read JSON lists and NumPy arrays |
//! | `write` | writes lists and NumPy arrays |

mod input;
mod json;
mod npy;
mod read;
mod rows;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use input::Input;
pub use read::{Contents, Reader};
pub use write::{Writer, digest_text, write_digests};

use crate::error::{Error, Result};
use crate::field::{reduce, sub};
use crate::ops::hash::DigestKind;
use std::io::{self, Read};
use std::path::Path;

/// How the numbers of a file are spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Little-endian u64s
    Bin,
    /// Hexadecimal text
    Hex,
    /// Decimal text
    Dec,
}

impl Format {
    /// The format that a file's extension names, if it names one.
    pub fn of(path: &Path) -> Option<Self> {
        clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
    }
}

/// How a file arranges its numbers.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A list, in which the ends of lines mean nothing.
    Plain,
    /// A row on each line, with any one separator.
    Table,
    Json,
    Npy,
}

impl Kind {
    /// The kind that a file's extension names. Raw words are never a table or JSON, whatever their file is called.
    fn of(path: &Path, format: Format) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "npy" => Self::Npy,
            _ if format == Format::Bin => Self::Plain,
            "csv" | "tsv" => Self::Table,
            "json" => Self::Json,
            _ => Self::Plain,
        }
    }
}

/// The word that a number in a file stands for. The error is the end of a sentence that starts with the number.
fn word(magnitude: u64, is_negative: bool, meaning: DigestKind) -> Result<u64, &'static str> {
    match meaning {
        DigestKind::Elements => Ok(if is_negative { sub(0, magnitude) } else { reduce(magnitude) }),
        DigestKind::Bytes if is_negative && magnitude != 0 => {
            Err("is negative, and this hash's digests are unsigned words")
        }
        DigestKind::Bytes => Ok(magnitude),
    }
}

/// The error for an input that could not be opened or read.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!("cannot read {}: {error}", name(path)))
}

/// The error for an input that cannot be used. `cause` ends a sentence that starts with the input's name.
fn refusal(path: &Path, cause: &str) -> Error {
    Error::Input(format!("{} {cause}", name(path)))
}

/// The name of an input in messages: its path, or "standard input" for `-`.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(std::fs::File::open(path).map_err(|error| unreadable(path, &error))?))
}
