//! Files of field elements. What is read is reduced, and what is written is canonical.

mod rows;
#[cfg(test)]
mod tests;
mod text;

use crate::device::{available_host_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::field::reduce;
use crate::{Digest, Layout};
use rayon::prelude::*;
use rows::Rows;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Little-endian u64s
    Bin,
    /// Hexadecimal text
    Hex,
    /// Decimal text
    Dec,
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

impl Format {
    /// The format that a file's extension names, if it names one.
    pub fn of(path: &Path) -> Option<Self> {
        clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!("cannot read {}: {error}", name(path)))
}

fn torn(path: &Path, bytes: u64) -> Error {
    Error::Input(format!("{} has {bytes} bytes, which is not a whole number of 8-byte elements", name(path)))
}

/// What messages call an input.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(std::fs::File::open(path).map_err(|error| unreadable(path, &error))?))
}

/// The elements of a file. Reading stops after `most`, so that an endless input is not followed for ever.
pub fn read(path: &Path, format: Format, most: usize) -> Result<Vec<u64>> {
    read_from(open(path)?, path, format, most, None)
}

/// The input of a data command.
#[derive(clap::Args)]
#[group(skip)]
pub struct Input {
    /// A file of elements, or - for standard input
    #[arg(value_name = "IN")]
    path: PathBuf,
    /// Its format, and that of a result which is elements [default: as the extension says, or else dec]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

impl Input {
    pub fn name(&self) -> String {
        name(&self.path)
    }

    fn is_csv(&self) -> bool {
        has_extension(&self.path, "csv")
    }

    /// Refuses a layout that it cannot have.
    pub fn admit(&self, layout: Layout) -> Result<()> {
        if self.is_csv() && layout == Layout::ColumnMajor {
            return Err(Error::Input("a .csv has its rows on its lines, so it cannot be column-major".into()));
        }
        Ok(())
    }

    pub fn unreadable(&self, error: &io::Error) -> Error {
        unreadable(&self.path, error)
    }

    fn format(&self) -> Format {
        self.format.or(Format::of(&self.path)).unwrap_or(Format::Dec)
    }

    /// That of a result which goes to this file, or to standard output.
    pub fn format_of_result(&self, path: Option<&Path>) -> Format {
        self.format.unwrap_or(path.map_or(self.format(), |path| Format::of(path).unwrap_or(Format::Dec)))
    }

    /// A reader of its words and their number, if it is a binary file whose length can be known beforehand.
    pub fn stream(&self) -> Result<Option<(Box<dyn Read + Send>, u64)>> {
        let file = self.path.metadata().ok().filter(|file| file.is_file() && self.path != Path::new("-"));
        match file.map(|file| file.len()).filter(|&bytes| bytes > 0 && self.format() == Format::Bin) {
            Some(bytes) if !bytes.is_multiple_of(8) => Err(torn(&self.path, bytes)),
            bytes => bytes.map(|bytes| Ok((open(&self.path)?, bytes / 8))).transpose(),
        }
    }

    /// Its elements, and the width of their rows if it is a `.csv` or `columns` gives that. They are whole rows.
    pub fn matrix(&self, columns: Option<usize>) -> Result<(Vec<u64>, Option<usize>)> {
        let (path, format) = (&self.path, self.format());
        if format == Format::Bin {
            reserve_host_memory(path.metadata().map_or(0, |file| file.len()).saturating_mul(2))?;
        }
        let (most, mut rows) = ((available_host_memory() / 16) as usize, Rows::default());
        let elements = read_from(open(path)?, path, format, most, self.is_csv().then_some(&mut rows))?;
        let refuse = |reason: String| Err(Error::Input(format!("{} {reason}", self.name())));
        match (columns.or(rows.width()), rows.width(), elements.len()) {
            (.., count) if count == most => {
                Err(Error::Resource(format!("too little host memory for all of {}", self.name())))
            }
            (.., 0) => refuse("holds no elements".to_owned()),
            (Some(columns), Some(own), _) if columns != own => {
                refuse(format!("has {own} columns, and --columns says {columns}"))
            }
            (Some(columns), _, count) if count % columns != 0 => {
                refuse(format!("has {count} elements, which are not whole rows of {columns}"))
            }
            (columns, ..) => Ok((elements, columns)),
        }
    }
}

/// With `rows`, text must be a matrix.
fn read_from(reader: impl Read, path: &Path, format: Format, most: usize, rows: Option<&mut Rows>) -> Result<Vec<u64>> {
    if format != Format::Bin {
        return text::read(reader, path, format == Format::Hex, most, rows);
    }
    let (mut reader, mut elements, mut piece) = (reader.take(8 * most as u64), Vec::new(), Vec::new());
    loop {
        piece.clear();
        reader.by_ref().take(1 << 20).read_to_end(&mut piece).map_err(|error| unreadable(path, &error))?;
        let (words, spare) = piece.as_chunks();
        elements.extend(words.iter().map(|&word| reduce(u64::from_le_bytes(word))));
        match (words.len(), spare.len()) {
            (0, 0) => return Ok(elements),
            (_, 0) => {}
            (_, spare) => return Err(torn(path, (8 * elements.len() + spare) as u64)),
        }
    }
}

/// `hex` is four 16-digit words to a line, and `dec` is one number to a line.
pub fn write(to: &mut dyn Write, elements: &[u64], format: Format) -> io::Result<()> {
    const PIECE: usize = 1 << 13;
    if format == Format::Bin {
        return to.write_all(bytemuck::cast_slice(elements));
    }
    let render = |piece: &[u64]| {
        let mut bytes = Vec::with_capacity(21 * piece.len());
        for (index, element) in piece.iter().enumerate() {
            let end = if index % 4 == 3 || index + 1 == piece.len() { '\n' } else { ' ' };
            if format == Format::Hex { write!(bytes, "{element:016X}{end}") } else { writeln!(bytes, "{element}") }?;
        }
        Ok(bytes)
    };
    // Format 64 pieces at a time in parallel, and write them in order.
    elements.chunks(64 * PIECE).try_for_each(|part| {
        let pieces: io::Result<Vec<_>> = part.par_chunks(PIECE).map(render).collect();
        pieces?.iter().try_for_each(|bytes| to.write_all(bytes))
    })
}

/// A list of digests as a report has them.
pub fn digest_text(digests: &[Digest]) -> serde_json::Value {
    digests.iter().map(|[a, b, c, d]| format!("{a:016X} {b:016X} {c:016X} {d:016X}")).collect()
}
