//! Picks the reader for a file, from its name, `--format` and its first bytes.
//!
//! The first bytes matter because version 0.1 wrote plain text to any name that it did not know, and digests as hex to
//! any name at all. Those files still open.

use super::text::Spelling;
use super::{Format, Kind, json, name, npy, open, refusal, text, unreadable, word};
use crate::device::{available_host_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::hash::DigestKind;
use std::io::{Cursor, Read};
use std::path::Path;

/// The bytes in a line of a digest in hex: four words of 16 digits, each followed by a space or by the line's end.
const DIGEST_LINE_BYTES: usize = 4 * 17;

/// What a file holds.
#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    /// The elements, row after row.
    pub elements: Vec<u64>,
    /// The number of columns, if the file is a matrix.
    pub columns: Option<usize>,
    /// For plain text, the number of elements in each row if all its rows are equally long.
    pub row_length: Option<usize>,
    /// Whether numbers were read as hex, although none of them has a letter or `0x` to show that it is.
    pub may_be_decimal: bool,
}

/// An open file of elements.
pub struct Reader<'a> {
    path: &'a Path,
    bytes: Box<dyn Read + Send>,
    /// The file's length in bytes, if it is a regular file.
    length: Option<u64>,
    kind: Kind,
    format: Format,
    is_matrix: bool,
    meaning: DigestKind,
}

fn is_digest_line(bytes: &[u8]) -> bool {
    let is_word = |word: &[u8]| word[..16].iter().all(u8::is_ascii_hexdigit) && word[16].is_ascii_whitespace();
    bytes.len() == DIGEST_LINE_BYTES && bytes.chunks(17).all(is_word)
}

impl<'a> Reader<'a> {
    /// Opens a file, or standard input for `-`. Its format is `given`, or that of its extension, or else `default`.
    pub fn open(path: &'a Path, given: Option<Format>, default: Format) -> Result<Self> {
        let length = path.metadata().ok().filter(|file| file.is_file() && path != "-").map(|file| file.len());
        Ok(Self { length, ..Self::new(open(path)?, path, given, default)? })
    }

    pub(super) fn new(
        mut bytes: Box<dyn Read + Send>,
        path: &'a Path,
        given: Option<Format>,
        default: Format,
    ) -> Result<Self> {
        let mut start = Vec::new();
        bytes
            .by_ref()
            .take(DIGEST_LINE_BYTES as u64)
            .read_to_end(&mut start)
            .map_err(|error| unreadable(path, &error))?;
        let mut format = given.or(Format::of(path)).unwrap_or(default);
        if format == Format::Bin && given.is_none() && is_digest_line(&start) {
            note!("note: {} holds hex text, and was read as that; --format bin reads its raw bytes", name(path));
            format = Format::Hex;
        }
        let kind = match Kind::of(path, format) {
            named if start.starts_with(npy::MAGIC) && (named == Kind::Npy || given != Some(Format::Bin)) => Kind::Npy,
            Kind::Npy if given.is_some() || start.first().is_none_or(u8::is_ascii_hexdigit) => Kind::Plain,
            named => named,
        };
        Ok(Self {
            path,
            bytes: Box::new(Cursor::new(start).chain(bytes)),
            length: None,
            kind,
            format,
            is_matrix: false,
            meaning: DigestKind::Elements,
        })
    }

    /// Requires the rows of a `.csv` or a `.tsv` to form a matrix, and so finds its number of columns.
    pub fn matrix(self) -> Self {
        Self { is_matrix: true, ..self }
    }

    /// Says whether the numbers are field elements, as they are by default, or words that must not be reduced.
    pub fn meaning(self, meaning: DigestKind) -> Self {
        Self { meaning, ..self }
    }

    /// The number of words, if the file is raw words whose number is known in advance and is not zero.
    pub fn raw_words(&self) -> Result<Option<u64>> {
        match self.length.filter(|&bytes| bytes > 0 && (self.kind, self.format) == (Kind::Plain, Format::Bin)) {
            Some(bytes) if !bytes.is_multiple_of(8) => Err(partial_element(self.path, bytes)),
            bytes => Ok(bytes.map(|bytes| bytes / 8)),
        }
    }

    /// The bytes of the file, from its start.
    pub fn into_bytes(self) -> Box<dyn Read + Send> {
        self.bytes
    }

    /// Reads the file, or returns `None` if it has more than `most` elements. An endless input cannot hang the command.
    pub fn at_most(self, most: usize) -> Result<Option<Contents>> {
        let Self { path, bytes, length, kind, format, is_matrix, meaning } = self;
        let spelling = Spelling::new(format == Format::Hex, meaning);
        let contents = match kind {
            Kind::Npy => return npy::read(bytes, path, length, meaning, most),
            Kind::Plain if format == Format::Bin => read_raw(bytes, path, meaning, most)?,
            Kind::Json => json::read(bytes, path, spelling, most)?,
            _ => text::read(text::decoded(bytes), path, spelling, most, is_matrix)?,
        };
        Ok(Some(contents).filter(|contents| contents.elements.len() <= most))
    }

    /// Reads the whole file, if the host has `bytes_per_element` of memory available for each of its elements.
    pub fn whole(self, bytes_per_element: u64) -> Result<Contents> {
        reserve_host_memory(self.raw_words()?.unwrap_or(0).saturating_mul(bytes_per_element))?;
        let too_large = Error::Resource(format!("too little host memory for all of {}", name(self.path)));
        self.at_most((available_host_memory() / bytes_per_element) as usize)?.ok_or(too_large)
    }
}

/// The error for a binary file whose length is not a multiple of 8.
fn partial_element(path: &Path, bytes: u64) -> Error {
    refusal(path, &format!("has {bytes} bytes, which is not a whole number of 8-byte elements"))
}

/// Reads little-endian words, and stops once it has more than `most`.
fn read_raw(mut bytes: impl Read, path: &Path, meaning: DigestKind, most: usize) -> Result<Contents> {
    let (mut elements, mut piece) = (Vec::new(), Vec::new());
    while elements.len() <= most {
        piece.clear();
        bytes.by_ref().take(1 << 20).read_to_end(&mut piece).map_err(|error| unreadable(path, &error))?;
        let (words, spare) = piece.as_chunks();
        elements.extend(words.iter().flat_map(|&bytes| word(u64::from_le_bytes(bytes), false, meaning)));
        match (words.len(), spare.len()) {
            (0, 0) => break,
            (_, 0) => {}
            (_, spare) => return Err(partial_element(path, (8 * elements.len() + spare) as u64)),
        }
    }
    Ok(Contents { elements, ..Contents::default() })
}
