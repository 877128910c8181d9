//! The IN argument of the data commands.

use super::{Contents, Format, Kind, Reader, name, refusal, unreadable};
use crate::Layout;
use crate::error::{Error, Result};
use crate::ops::hash::DigestKind;
use std::io::Read;
use std::path::{Path, PathBuf};

/// An input that is read whole may take half of the available memory.
const BYTES_PER_ELEMENT: u64 = 2 * 8;

/// The arguments that name the input of a data command, such as `gptx ntt` or `gptx hash`.
#[derive(clap::Args)]
#[group(skip)]
pub struct Input {
    /// A file of elements, or - for standard input. A .csv, a .tsv, a 2-D .npy or a .json list of lists is a matrix
    #[arg(value_name = "IN")]
    path: PathBuf,
    /// The format of IN, and of the output if that is elements [default: from the file extension, else dec]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

impl Input {
    /// The error for an input that cannot be used. `cause` ends a sentence that starts with the input's name.
    pub fn refusal(&self, cause: String) -> Error {
        refusal(&self.path, &cause)
    }

    fn open(&self) -> Result<Reader<'_>> {
        Reader::open(&self.path, self.format, Format::Dec)
    }

    /// Fills `piece` with the next words from `reader`, which reads this input.
    pub fn read_piece(&self, reader: &mut impl Read, piece: &mut [u64]) -> Result<()> {
        reader.read_exact(bytemuck::cast_slice_mut(piece)).map_err(|error| unreadable(&self.path, &error))
    }

    /// The format of a result that goes to `path`. `--format` decides if it was given. Otherwise a file gets the format
    /// of its extension, and standard output (`None`) gets that of the input's extension. The default is decimal.
    pub fn format_of_result(&self, path: Option<&Path>) -> Format {
        self.format.or(Format::of(path.unwrap_or(&self.path))).unwrap_or(Format::Dec)
    }

    /// Opens the input for streaming, and returns the reader and the number of words, which are not yet reduced. `None`
    /// unless the input is a non-empty regular binary file, whose length is known in advance.
    pub fn stream(&self) -> Result<Option<(Box<dyn Read + Send>, u64)>> {
        // A pipe can be opened only once, and `matrix` does that.
        if self.path == Path::new("-") || !self.path.is_file() {
            return Ok(None);
        }
        let reader = self.open()?;
        Ok(reader.raw_words()?.map(|words| (reader.into_bytes(), words)))
    }

    /// Reads the whole input, whose elements are to be taken in `layout`. The result has `columns` if the file is a
    /// matrix that says how many.
    pub fn read(&self, layout: Layout) -> Result<Contents> {
        self.read_as(DigestKind::Elements, layout)
    }

    /// Like [`Self::read`], for numbers that may be the words of digests.
    pub fn read_as(&self, meaning: DigestKind, layout: Layout) -> Result<Contents> {
        let contents = self.open()?.matrix().meaning(meaning).whole(BYTES_PER_ELEMENT)?;
        if contents.elements.is_empty() {
            return Err(self.refusal("holds no elements".into()));
        } else if layout == Layout::ColumnMajor && self.width(&contents).is_some() {
            return Err(self.refusal("says what its rows are, so it cannot be column-major; leave out --layout".into()));
        }
        if self.may_have_numbered_header(&contents) {
            let advice = "if it is a header, start it with #, or save the table with header=False";
            note!("note: the first row of {} numbers the columns, and was read as data; {advice}", name(&self.path));
        }
        Ok(contents)
    }

    /// Whether a table is 2^k rows below the row 0, 1, 2 and so on, which is what pandas writes for unnamed columns.
    fn may_have_numbered_header(&self, Contents { elements, columns, .. }: &Contents) -> bool {
        let (Kind::Table, Some(width)) = (Kind::of(&self.path, Format::Dec), *columns) else { return false };
        let rows_below = elements.len() / width - 1;
        rows_below > 1 && rows_below.is_power_of_two() && elements[..width].iter().copied().eq(0..width as u64)
    }

    /// The number of columns that the options must agree with. A table that is laid out as a plain list, with one
    /// number or four hex words to a line, may be given any width, because that is how the commands write one.
    pub fn width(&self, contents: &Contents) -> Option<usize> {
        contents.columns.filter(|&width| width != 1 && (width, self.format) != (4, Some(Format::Hex)))
    }

    /// Reads the whole input as [`Self::read`] does, and gives it `columns` columns if `--columns` says so. Fails if
    /// that contradicts the file, or does not give whole rows.
    pub fn matrix(&self, columns: Option<usize>, layout: Layout) -> Result<Contents> {
        let contents = self.read(layout)?;
        let count = contents.elements.len();
        Err(self.refusal(match (columns, self.width(&contents)) {
            (Some(given), Some(width)) if given != width => format!("has {width} columns, and --columns says {given}"),
            (Some(width), _) if !count.is_multiple_of(width) => {
                format!("has {count} elements, which are not whole rows of {width}")
            }
            _ => return Ok(Contents { columns: columns.or(contents.columns), ..contents }),
        }))
    }

    /// Says on standard error that the input has rows which the command does not use, if it has several rows of several
    /// elements. `reading` takes the length of a row, and says how the input was read and what would change that.
    pub fn note_unused_rows(&self, contents: &Contents, reading: impl FnOnce(usize) -> String) {
        let count = contents.elements.len();
        if let Some(width) = contents.columns.or(contents.row_length).filter(|width| (2..count).contains(width)) {
            let (name, rows) = (name(&self.path), count / width);
            note!("note: {name} has {rows} rows of {width} numbers, and was read as {}", reading(width));
        }
    }
}
