//! Reads NumPy's `.npy` arrays of integers, and makes the header of one. ndarray-npy parses and formats the header.

use super::{Contents, refusal, unreadable};
use crate::Layout;
use crate::error::Result;
use crate::ops::hash::DigestKind;
use ndarray_npy::npy::header::{self, Header};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// The first bytes of every `.npy` file.
pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The longest header that is read. NumPy has the same limit, and an array of integers needs about 128 bytes.
const MAX_HEADER_BYTES: u64 = 10_000;

/// The bytes before the header's text: the magic, the version and the text's length, which is 2 or 4 bytes.
const MAX_PREAMBLE_BYTES: u64 = 12;

/// The most opening brackets in a header. An array of integers needs two, and the parser's time doubles with each
/// level.
const MAX_HEADER_BRACKETS: usize = 8;

/// One of NumPy's integer types.
struct Integer {
    bytes: usize,
    is_signed: bool,
    is_big_endian: bool,
}

impl Integer {
    /// Parses a type such as `<u8`: the byte order, the kind and the size. The error says what the array holds.
    fn parse(name: &str) -> Result<Self, &'static str> {
        match *name.as_bytes() {
            [order @ (b'<' | b'>' | b'|' | b'='), kind @ (b'i' | b'u'), size @ (b'1' | b'2' | b'4' | b'8')] => {
                Ok(Self { bytes: usize::from(size - b'0'), is_signed: kind == b'i', is_big_endian: order == b'>' })
            }
            [_, b'f' | b'c', ..] => Err("floating-point numbers, which round large elements"),
            [_, b'O', ..] => Err("Python objects"),
            _ => Err("something other than integers"),
        }
    }

    /// The magnitude of the integer with these bytes, and whether it is negative.
    fn number(&self, bytes: &[u8]) -> (u64, bool) {
        // The integer goes in the top bytes of a word, so that shifting it down can extend its sign.
        let (mut word, spare) = ([0; 8], 8 - self.bytes);
        word[spare..].copy_from_slice(bytes);
        if self.is_big_endian {
            word[spare..].reverse();
        }
        match i64::from_le_bytes(word) >> (8 * spare) {
            value @ ..0 if self.is_signed => (value.unsigned_abs(), true),
            _ => (u64::from_le_bytes(word) >> (8 * spare), false),
        }
    }
}

/// Reads the header, whose text is one line. Returns it with the number of bytes that come before the data.
fn read_header(file: &mut impl BufRead, path: &Path) -> Result<(Header, u64)> {
    let mut bytes = Vec::new();
    let preamble = file.take(MAX_PREAMBLE_BYTES).read_to_end(&mut bytes);
    preamble
        .and_then(|_| file.take(MAX_HEADER_BYTES).read_until(b'\n', &mut bytes))
        .map_err(|error| unreadable(path, &error))?;
    if bytes.starts_with(MAGIC) && bytes.iter().filter(|byte| b"{[(".contains(byte)).count() > MAX_HEADER_BRACKETS {
        return Err(refusal(path, "holds something other than integers; make the array with dtype=numpy.uint64"));
    }
    let header = Header::from_reader(&mut &bytes[..]).map_err(|error| {
        let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
        refusal(path, &format!("is not a NumPy array, or its header is damaged: {reason}"))
    })?;
    Ok((header, bytes.len() as u64))
}

/// Reads an array of one or two dimensions, or returns `None` if it has more than `most` elements. `length` is the size
/// of the file, if that is known. Memory grows with the data that is there, and not with what the header claims.
pub fn read(
    file: impl Read,
    path: &Path,
    length: Option<u64>,
    meaning: DigestKind,
    most: usize,
) -> Result<Option<Contents>> {
    let mut file = BufReader::new(file);
    let refuse = |cause: String| refusal(path, &cause);
    let (header, header_bytes) = read_header(&mut file, path)?;
    let data_bytes = length.map(|length| length.saturating_sub(header_bytes));

    let Header { type_descriptor, layout, shape } = header;
    let integer = Integer::parse(type_descriptor.as_string().map_or("", |name| name)).map_err(|held| {
        refuse(format!("holds {held} (its type is {type_descriptor}); make the array with dtype=numpy.uint64"))
    })?;
    let (rows, columns) = match shape[..] {
        [rows] => (rows, None),
        [rows, columns] => (rows, Some(columns)),
        _ => return Err(refuse(format!("has {} dimensions, and only 1 or 2 can be read; reshape it", shape.len()))),
    };
    let count = rows as u128 * columns.unwrap_or(1) as u128;
    let cut_short = |found: u64| refuse(format!("is cut short: its shape is {shape:?}, and it holds {found} elements"));
    if let Some(found) = data_bytes.map(|bytes| bytes / integer.bytes as u64).filter(|&found| count > found.into()) {
        return Err(cut_short(found));
    } else if count > most as u128 {
        return Ok(None);
    }

    let (count, mut elements, mut piece) = (count as usize, Vec::new(), Vec::new());
    while elements.len() < count {
        let wanted = integer.bytes * (count - elements.len()).min(1 << 17);
        piece.clear();
        file.by_ref().take(wanted as u64).read_to_end(&mut piece).map_err(|error| unreadable(path, &error))?;
        for (magnitude, is_negative) in piece.chunks_exact(integer.bytes).map(|bytes| integer.number(bytes)) {
            let refusal = |reason| refuse(format!("holds -{magnitude}, which {reason}; use dtype=numpy.uint64"));
            elements.push(super::word(magnitude, is_negative, meaning).map_err(refusal)?);
        }
        if piece.len() < wanted {
            return Err(cut_short(elements.len() as u64));
        }
    }
    if file.read_exact(&mut [0]).is_ok() {
        return Err(refuse(format!("has more data after its array of shape {shape:?}; save one array in each file")));
    }
    if let Some(columns) = columns.filter(|_| layout.is_fortran()) {
        crate::device::reserve_host_memory(8 * count as u64)?;
        elements = (0..count).map(|at| elements[at % columns * rows + at / columns]).collect();
    }
    Ok(Some(Contents { elements, columns, ..Contents::default() }))
}

/// The header of an array of little-endian u64s with this shape.
pub fn header(shape: Vec<usize>, layout: Layout) -> io::Result<Vec<u8>> {
    let type_descriptor = "'<u8'".parse().expect("it is a Python string");
    let layout = if layout == Layout::ColumnMajor { header::Layout::Fortran } else { header::Layout::Standard };
    Header { type_descriptor, layout, shape }.to_bytes().map_err(io::Error::other)
}
