//! Writes canonical elements and digests, in the kind of file that the output's extension names.

use super::{Format, Kind, npy};
use crate::ops::hash::DIGEST_WORDS;
use crate::{Digest, Layout};
use rayon::prelude::*;
use std::io::{self, Write};
use std::path::Path;

/// The number of elements that one thread turns into text at a time.
const PIECE: usize = 1 << 13;

/// The description of a result, from which any part of its file can be written.
#[derive(Clone, Copy)]
pub struct Writer {
    kind: Kind,
    format: Format,
    count: usize,
    columns: Option<usize>,
    layout: Layout,
}

impl Writer {
    /// Describes a list of `count` elements that goes to `path`, or to standard output for `None`.
    pub fn new(path: Option<&Path>, format: Format, count: usize) -> Self {
        let kind = path.map_or(Kind::Plain, |path| Kind::of(path, format));
        Self { kind, format, count, columns: None, layout: Layout::RowMajor }
    }

    /// Describes `count` words of digests, each of which is a row. They are raw words in a `.bin`, and hex in any text.
    pub fn of_digests(path: Option<&Path>, count: usize) -> Self {
        let format = path.and_then(Format::of).filter(|&format| format == Format::Bin).unwrap_or(Format::Hex);
        Self::new(path, format, count).matrix(Some(DIGEST_WORDS), Layout::RowMajor)
    }

    /// Whether the result is text in which the ends of lines mean nothing to a reader.
    pub fn is_plain_text(&self) -> bool {
        self.kind == Kind::Plain && self.format != Format::Bin
    }

    /// Makes the result a matrix if it has `columns`. Text has a row on each line only if the elements come row by row.
    pub fn matrix(self, columns: Option<usize>, layout: Layout) -> Self {
        Self { columns: columns.filter(|_| layout == Layout::RowMajor || self.kind == Kind::Npy), layout, ..self }
    }

    /// Writes the part of the result that starts at element `start`. The parts must be written in order.
    pub fn write(&self, to: &mut dyn Write, start: usize, elements: &[u64]) -> io::Result<()> {
        if self.kind == Kind::Npy && start == 0 {
            let shape = self.columns.map_or(vec![self.count], |columns| vec![self.count / columns, columns]);
            to.write_all(&npy::header(shape, self.layout)?)?;
        }
        if self.kind == Kind::Npy || self.format == Format::Bin {
            return to.write_all(bytemuck::cast_slice(elements));
        }
        // Format 64 pieces at a time in parallel, and write them in order.
        (start..).step_by(64 * PIECE).zip(elements.chunks(64 * PIECE)).try_for_each(|(start, part)| {
            let pieces =
                part.par_chunks(PIECE).enumerate().map(|(index, piece)| self.text(start + index * PIECE, piece));
            pieces.collect::<io::Result<Vec<_>>>()?.iter().try_for_each(|bytes| to.write_all(bytes))
        })
    }

    /// The text of the elements from number `start` on, each with the punctuation that follows it.
    fn text(&self, start: usize, elements: &[u64]) -> io::Result<Vec<u8>> {
        let is_hex = self.format == Format::Hex;
        let per_line = if self.kind == Kind::Plain { if is_hex { 4 } else { 1 } } else { self.columns.unwrap_or(1) };
        // What comes before the first element, between two in a line, between two lines, and after the last.
        let [opening, within_line, between_lines, closing] = match self.kind {
            Kind::Json if self.columns.is_some() => ["[[", ", ", "],\n [", "]]\n"],
            Kind::Json => ["[", "", ",\n ", "]\n"],
            Kind::Table(separator) => ["", separator, "\n", "\n"],
            Kind::Plain | Kind::Npy => ["", " ", "\n", "\n"],
        };
        let mut bytes = Vec::with_capacity(24 * elements.len());
        bytes.extend(if start == 0 { opening } else { "" }.as_bytes());
        for (written, element) in (start + 1..).zip(elements) {
            // With 0x, a matrix in hex reads back without `--format`.
            match self.kind {
                _ if !is_hex => write!(bytes, "{element}"),
                Kind::Json => write!(bytes, "\"0x{element:016X}\""),
                Kind::Table(_) => write!(bytes, "0x{element:016X}"),
                Kind::Plain | Kind::Npy => write!(bytes, "{element:016X}"),
            }?;
            let punctuation = if written.is_multiple_of(per_line) { between_lines } else { within_line };
            bytes.extend(if written == self.count { closing } else { punctuation }.as_bytes());
        }
        Ok(bytes)
    }
}

/// Writes digests to `path`, or to standard output for `None`.
pub fn write_digests(to: &mut dyn Write, path: Option<&Path>, digests: &[Digest]) -> io::Result<()> {
    Writer::of_digests(path, DIGEST_WORDS * digests.len()).write(to, 0, digests.as_flattened())
}

/// The JSON array for a list of digests. Each digest is a string of four 16-digit hex words.
pub fn digest_text(digests: &[Digest]) -> serde_json::Value {
    digests.iter().map(|[a, b, c, d]| format!("{a:016X} {b:016X} {c:016X} {d:016X}")).collect()
}
