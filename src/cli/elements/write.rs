//! Writes canonical elements and digests: as a NumPy array to a `.npy`, and as a list of words or numbers to anything
//! else.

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
    is_npy: bool,
    format: Format,
    count: usize,
    columns: Option<usize>,
    layout: Layout,
}

impl Writer {
    /// Describes a list of `count` elements that goes to `path`, or to standard output for `None`.
    pub fn new(path: Option<&Path>, format: Format, count: usize) -> Self {
        let is_npy = path.is_some_and(|path| Kind::of(path, format) == Kind::Npy);
        Self { is_npy, format, count, columns: None, layout: Layout::RowMajor }
    }

    /// Describes `count` words of digests, each of which is a row. They are raw words in a `.bin`, and hex in any text.
    pub fn of_digests(path: Option<&Path>, count: usize) -> Self {
        let format = path.and_then(Format::of).filter(|&format| format == Format::Bin).unwrap_or(Format::Hex);
        Self::new(path, format, count).matrix(Some(DIGEST_WORDS), Layout::RowMajor)
    }

    pub fn is_text(&self) -> bool {
        !self.is_npy && self.format != Format::Bin
    }

    /// Makes the result a matrix if it has `columns`. Only a `.npy` records that.
    pub fn matrix(self, columns: Option<usize>, layout: Layout) -> Self {
        Self { columns, layout, ..self }
    }

    /// Says on standard error if the result is a matrix that goes to `path`, whose name promises rows that it will not
    /// have.
    pub fn note_lost_rows(&self, path: &Path) {
        if let (Kind::Table | Kind::Json, Some(columns @ 2..)) = (Kind::of(path, self.format), self.columns) {
            let name = path.display();
            note!("note: {name} gets a plain list; read it with --columns {columns}, or write a .npy to keep its rows");
        }
    }

    /// Writes the part of the result that starts at element `start`. The parts must be written in order.
    pub fn write(&self, to: &mut dyn Write, start: usize, elements: &[u64]) -> io::Result<()> {
        if self.is_npy && start == 0 {
            let shape = self.columns.map_or(vec![self.count], |columns| vec![self.count / columns, columns]);
            to.write_all(&npy::header(shape, self.layout)?)?;
        }
        if !self.is_text() {
            return to.write_all(bytemuck::cast_slice(elements));
        }
        // Format 64 pieces at a time in parallel, and write them in order.
        (start..).step_by(64 * PIECE).zip(elements.chunks(64 * PIECE)).try_for_each(|(start, part)| {
            let pieces =
                part.par_chunks(PIECE).enumerate().map(|(index, piece)| self.text(start + index * PIECE, piece));
            pieces.collect::<io::Result<Vec<_>>>()?.iter().try_for_each(|bytes| to.write_all(bytes))
        })
    }

    /// The text of the elements from number `start` on, each with the space or the end of line that follows it.
    fn text(&self, start: usize, elements: &[u64]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(24 * elements.len());
        for (written, element) in (start + 1..).zip(elements) {
            match self.format {
                Format::Hex if written.is_multiple_of(4) || written == self.count => writeln!(bytes, "{element:016X}"),
                Format::Hex => write!(bytes, "{element:016X} "),
                Format::Dec | Format::Bin => writeln!(bytes, "{element}"),
            }?;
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
