//! Reads and writes files of field elements, as binary, hex or decimal.
//!
//! Input values may be any u64, and are reduced modulo p. Output values are canonical. `text` scans the text formats,
//! and `rows` checks that a `.csv` is a rectangular matrix.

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

/// The error for an input that could not be opened or read.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!("cannot read {}: {error}", name(path)))
}

/// The error for a binary file whose length is not a multiple of 8.
fn partial_element(path: &Path, bytes: u64) -> Error {
    Error::Input(format!("{} has {bytes} bytes, which is not a whole number of 8-byte elements", name(path)))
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

/// Reads the elements of a file. It stops after `most` elements, so that an endless input cannot hang the command.
pub fn read(path: &Path, format: Format, most: usize) -> Result<Vec<u64>> {
    read_from(open(path)?, path, format, most, None)
}

/// The arguments that name the input of a data command, such as `gptx ntt` or `gptx hash`.
#[derive(clap::Args)]
#[group(skip)]
pub struct Input {
    /// A file of elements, or - for standard input
    #[arg(value_name = "IN")]
    path: PathBuf,
    /// The format of IN, and of the output if that is elements [default: from the file extension, else dec]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

impl Input {
    /// The error for an input that cannot be used. `cause` ends a sentence that starts with the input's name.
    pub fn refusal(&self, cause: String) -> Error {
        Error::Input(format!("{} {cause}", name(&self.path)))
    }

    fn is_csv(&self) -> bool {
        has_extension(&self.path, "csv")
    }

    /// Checks that the input can have this layout: a `.csv` is always row-major.
    pub fn check_layout(&self, layout: Layout) -> Result<()> {
        if self.is_csv() && layout == Layout::ColumnMajor {
            return Err(Error::Input("each line of a .csv is a row, so it cannot be column-major".into()));
        }
        Ok(())
    }

    /// Fills `piece` with the next words from `reader`, which reads this input.
    pub fn read_piece(&self, reader: &mut impl Read, piece: &mut [u64]) -> Result<()> {
        reader.read_exact(bytemuck::cast_slice_mut(piece)).map_err(|error| unreadable(&self.path, &error))
    }

    fn format(&self) -> Format {
        self.format.or(Format::of(&self.path)).unwrap_or(Format::Dec)
    }

    /// The format of a result that goes to `path`. `--format` decides if it was given. Otherwise a file gets the format
    /// of its extension, or decimal, and standard output (`None`) gets the format of the input.
    pub fn format_of_result(&self, path: Option<&Path>) -> Format {
        self.format.unwrap_or(path.map_or(self.format(), |path| Format::of(path).unwrap_or(Format::Dec)))
    }

    /// Opens the input for streaming, and returns the reader and the number of words, which are not yet reduced. `None`
    /// unless the input is a non-empty regular binary file, whose length is known in advance.
    pub fn stream(&self) -> Result<Option<(Box<dyn Read + Send>, u64)>> {
        let file = self.path.metadata().ok().filter(|file| file.is_file() && self.path != Path::new("-"));
        match file.map(|file| file.len()).filter(|&bytes| bytes > 0 && self.format() == Format::Bin) {
            Some(bytes) if !bytes.is_multiple_of(8) => Err(partial_element(&self.path, bytes)),
            bytes => bytes.map(|bytes| Ok((open(&self.path)?, bytes / 8))).transpose(),
        }
    }

    /// Reads the whole input. Returns its elements, and the number of columns if `columns` gives it or the input is a
    /// `.csv`. Fails if the input is empty, or is not whole rows.
    pub fn matrix(&self, columns: Option<usize>) -> Result<(Vec<u64>, Option<usize>)> {
        let (path, format) = (&self.path, self.format());
        if format == Format::Bin {
            reserve_host_memory(path.metadata().map_or(0, |file| file.len()).saturating_mul(2))?;
        }
        let most = (available_host_memory() / 16) as usize;
        let mut rows = Rows::default();
        let elements = read_from(open(path)?, path, format, most, self.is_csv().then_some(&mut rows))?;
        let (count, columns) = (elements.len(), columns.or(rows.width()));
        if count == most {
            return Err(Error::Resource(format!("too little host memory for all of {}", name(path))));
        }
        Err(self.refusal(match (columns, rows.width()) {
            _ if count == 0 => "holds no elements".to_owned(),
            (Some(given), Some(width)) if given != width => format!("has {width} columns, and --columns says {given}"),
            (Some(width), _) if count % width != 0 => {
                format!("has {count} elements, which are not whole rows of {width}")
            }
            _ => return Ok((elements, columns)),
        }))
    }
}

/// Reads at most `most` elements from `reader`. If `rows` is given, it checks that text input is a matrix.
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
            (_, spare) => return Err(partial_element(path, (8 * elements.len() + spare) as u64)),
        }
    }
}

/// Writes canonical elements. Hex has four 16-digit words on each line, and decimal has one number on each line.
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

/// The JSON array for a list of digests. Each digest is a string of four 16-digit hex words.
pub fn digest_text(digests: &[Digest]) -> serde_json::Value {
    digests.iter().map(|[a, b, c, d]| format!("{a:016X} {b:016X} {c:016X} {d:016X}")).collect()
}
