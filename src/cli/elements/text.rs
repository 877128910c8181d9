//! Reads elements from text: numbers separated by white space, commas, semicolons or brackets, with `#` comments.
//!
//! This accepts what spreadsheets, Python and JSON write, such as `[10, "11", 0xC]`. Anything else is an error that
//! gives the line, the column and the likely cause.

use super::rows::{RowLengths, Rows};
use super::{Contents, Format, Kind, name, unreadable, word};
use crate::error::{Error, Result};
use crate::ops::hash::DigestKind;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The longest token that is accepted as a number. It leaves room for many leading zeros.
const MAX_TOKEN_BYTES: usize = 128;

/// A spreadsheet's error values. In a table they would otherwise be read as comments, and hide the rest of their row.
const SPREADSHEET_ERRORS: [&[u8]; 7] = [b"#N/A", b"#REF!", b"#NUM!", b"#NULL!", b"#NAME?", b"#VALUE!", b"#DIV/0!"];

/// Removes matching quotes around a token. Spreadsheets, JSON and Python all quote numbers that are too long for them.
fn unquoted(token: &[u8]) -> &[u8] {
    match token {
        [open @ (b'"' | b'\''), inside @ .., close] if open == close => inside.trim_ascii(),
        _ => token,
    }
}

/// Whether the token is a common placeholder for a missing number, such as `NaN`.
fn is_missing(token: &[u8]) -> bool {
    ["nan", "na", "n/a", "null", "none", "inf"].iter().any(|word| token.eq_ignore_ascii_case(word.as_bytes()))
}

/// Parses a token as a magnitude, and whether it is negative. The error is the end of a sentence that starts with the token.
fn number(token: &[u8], hex: bool) -> Result<(u64, bool), &'static str> {
    let token = unquoted(token);
    let (negative, unsigned) = match token {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, token),
    };
    let (radix, digits) = match unsigned {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        _ => (if hex { 16 } else { 10 }, unsigned),
    };
    let all = |radix| !digits.is_empty() && digits.iter().all(|&byte| char::from(byte).is_digit(radix));
    if all(radix) {
        let push = |value: u64, &byte: &u8| {
            value.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix)?.into())
        };
        let too_large = if hex && unsigned == digits && all(10) {
            "is 2^64 or more as hex; if the file is decimal, give --format dec"
        } else {
            "is 2^64 or more"
        };
        return Ok((digits.iter().try_fold(0, push).ok_or(too_large)?, negative));
    }
    let is_float = digits.first().is_some_and(u8::is_ascii_digit)
        && str::from_utf8(digits).is_ok_and(|text| text.parse::<f64>().is_ok());
    let text = String::from_utf8_lossy(digits);
    let mut groups = text.split([',', '.', ' ', '\'', '_', '\u{a0}', '\u{202f}']);
    let is_grouped = groups.clone().all(|group| group.parse::<u16>().is_ok())
        && groups.next().is_some_and(|first| first.len() <= 3)
        && groups.all(|group| group.len() == 3);
    Err(if is_grouped {
        "seems to have separators between its thousands; write it with digits alone"
    } else if is_missing(digits) {
        "stands for a missing number, and every element needs a value"
    } else if is_float && !(all(16) && digits.len() == 16) {
        "is not a whole number in full; a spreadsheet rounds long numbers unless their cells are formatted as text"
    } else if all(16) {
        "has hex digits; write 0x before it, or give --format hex"
    } else if token.starts_with(b"PK\x03\x04") {
        "starts a zip archive, such as an .npz or an .xlsx; save the matrix as .npy or .csv"
    } else if token.iter().any(|&byte| byte.is_ascii_control()) {
        "is not text; if the file is binary, give --format bin"
    } else if !token.is_ascii() && starts_as_number(token) {
        "has a digit, sign, quote or space that is not ASCII; retype it"
    } else if hex {
        "is not a hex number; a title or a comment starts with #"
    } else {
        "is not a decimal number; a title or a comment starts with #"
    })
}

/// Parses the numbers of one file, and remembers whether they could all have been decimal.
#[derive(Default)]
pub struct Spelling {
    /// Whether numbers without `0x` are hex.
    hex: bool,
    meaning: DigestKind,
    has_numbers: bool,
    has_letters: bool,
}

impl Spelling {
    pub fn new(hex: bool, meaning: DigestKind) -> Self {
        Self { hex, meaning, ..Self::default() }
    }

    /// A spelling with the same meaning, in which numbers without `0x` are decimal.
    pub fn decimal(&self) -> Self {
        Self::new(false, self.meaning)
    }

    /// Parses a token as a word. The error is the end of a sentence that starts with the token.
    pub fn element(&mut self, token: &[u8]) -> Result<u64, &'static str> {
        let value =
            number(token, self.hex).and_then(|(magnitude, negative)| word(magnitude, negative, self.meaning))?;
        self.has_numbers = true;
        self.has_letters = self.has_letters || self.hex && token.iter().any(u8::is_ascii_alphabetic);
        Ok(value)
    }

    /// Whether numbers were read as hex, although all of them are made of decimal digits.
    pub fn may_be_decimal(&self) -> bool {
        self.hex && self.has_numbers && !self.has_letters
    }
}

/// Whether a digit of any script comes before any letter, as in `$5`, `="5"`, or 5 after a typographic minus.
fn starts_as_number(token: &[u8]) -> bool {
    let is_letter_or_digit = |c: &char| c.is_alphanumeric() || *c == char::REPLACEMENT_CHARACTER;
    String::from_utf8_lossy(token).chars().find(is_letter_or_digit).is_some_and(char::is_numeric)
}

/// Whether the token, after any quotes, starts with something other than an ASCII digit, a sign or a decimal point.
fn starts_with_letter(token: &[u8]) -> bool {
    let first = token.iter().find(|byte| !b"\"'".contains(byte));
    first.is_some_and(|byte| !byte.is_ascii_digit() && !b"+-.".contains(byte))
}

/// Whether a token may be part of a title or a header: it is neither a number in any format nor a placeholder for a
/// missing one. A name as short as `a` or `c12` also counts as a word, although it is valid hex. In a hex file such a
/// token has already been read as a number.
fn is_word(token: &[u8]) -> bool {
    let may_be_number = starts_as_number(token) || is_missing(unquoted(token));
    starts_with_letter(token) && !may_be_number && (token.trim_ascii().len() <= 3 || number(token, true).is_err())
}

/// Splits text into tokens, one byte at a time, and collects their elements.
#[derive(Default)]
struct Scanner {
    /// The name of the input in messages.
    name: String,
    spelling: Spelling,
    elements: Vec<u64>,
    line: u64,
    column: u64,
    token: Vec<u8>,
    token_column: u64,
    /// The quote that the token began with, until it is closed.
    quote: Option<u8>,
    in_comment: bool,
    /// Whether the text is a `.csv` or a `.tsv`.
    is_table: bool,
    /// Set while the current row is assumed to be a title or a header: the error to report if it turns out to be data.
    heading: Option<Error>,
    /// Whether the current token is the first one after a comma, a semicolon or a tab.
    starts_cell: bool,
    /// The check of a table that must be a matrix.
    rows: Option<Rows>,
    lengths: RowLengths,
}

impl Scanner {
    /// The error for the current token, with its position.
    fn refuse(&self, reason: &str) -> Error {
        let shown: String = String::from_utf8_lossy(&self.token).chars().take(40).collect();
        Error::Input(format!("{}: line {}, column {}: {shown:?} {reason}", self.name, self.line, self.token_column))
    }

    /// Whether the current token may belong to a title or a header: it is a word above the first number of a table.
    fn may_be_heading(&self) -> bool {
        self.is_table && self.elements.is_empty() && is_word(&self.token)
    }

    fn end_token(&mut self) -> Result<()> {
        // `""` is an empty cell.
        if !matches!(self.token[..], [] | [b'"', b'"']) && !self.in_comment {
            match (self.spelling.element(&self.token), self.heading.take()) {
                (Ok(value), None) => {
                    self.elements.push(value);
                    self.rows.iter_mut().for_each(|rows| rows.number());
                }
                (Err(reason), None) if self.may_be_heading() => {
                    self.heading = Some(self.refuse(reason));
                    self.rows.iter_mut().for_each(|rows| rows.name(self.line));
                }
                (Err(reason), None) => return Err(self.refuse(reason)),
                // A cell that holds a number shows that the row is data after all, so its earlier word is an error.
                (Ok(_), Some(error)) if self.starts_cell && !starts_with_letter(&self.token) => return Err(error),
                (_, heading) => {
                    self.heading = heading;
                    self.rows.iter_mut().filter(|_| self.starts_cell).for_each(|rows| rows.name(self.line));
                }
            }
            self.starts_cell = false;
        }
        self.token.clear();
        self.quote = None;
        Ok(())
    }

    fn end_line(&mut self) -> Result<()> {
        self.end_token()?;
        self.lengths.punctuation(b'\n', self.elements.len());
        let checked = self.rows.as_mut().map_or(Ok(()), |rows| rows.end(self.line));
        checked.map_err(|reason| Error::Input(format!("{}: line {}: {reason}", self.name, self.line)))
    }

    fn scan(&mut self, byte: u8, previous: u8) -> Result<()> {
        // UTF-8 continuation bytes do not advance the column.
        self.column += u64::from(byte & 0xC0 != 0x80);
        match byte {
            b'\n' | b'\r' => {
                self.end_line()?;
                self.line += u64::from((previous, byte) != (b'\r', b'\n'));
                (self.column, self.in_comment, self.heading) = (0, false, None);
            }
            _ if self.in_comment && self.is_table && self.token.len() < 8 => {
                self.token.push(byte);
                if SPREADSHEET_ERRORS.contains(&&self.token[..]) {
                    return Err(self.refuse("is a spreadsheet's error, not a number"));
                }
            }
            _ if self.in_comment => {}
            b'#' if self.quote.is_none() => {
                self.end_token()?;
                (self.in_comment, self.token_column) = (true, self.column);
                self.token.push(byte);
            }
            b' ' | b'\t' | b'\x0B' | b'\x0C' | b',' | b';' | b'[' | b']' | b'(' | b')' if self.quote.is_none() => {
                self.end_token()?;
                self.lengths.punctuation(byte, self.elements.len());
                if b",;\t".contains(&byte) {
                    self.starts_cell = true;
                    self.rows.iter_mut().for_each(|rows| rows.next_cell(byte));
                }
            }
            // A word of a heading may be of any length. Only its start is kept.
            _ if self.token.len() == MAX_TOKEN_BYTES && self.may_be_heading() => {}
            _ if self.token.len() == MAX_TOKEN_BYTES => {
                return Err(
                    self.refuse(number(&self.token, self.spelling.hex).err().unwrap_or("is too long for a number"))
                );
            }
            _ => {
                if self.token.is_empty() {
                    (self.token_column, self.quote) = (self.column, Some(byte).filter(|byte| b"\"'".contains(byte)));
                } else if self.quote == Some(byte) {
                    self.quote = None;
                }
                self.token.push(byte);
            }
        }
        Ok(())
    }
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark.
pub fn decoded(bytes: impl Read) -> impl BufRead {
    BufReader::with_capacity(1 << 16, encoding_rs_io::DecodeReaderBytes::new(bytes))
}

/// Reads the elements of `text`, and stops once it has more than `most`. In a table, a title and a header may come
/// before the first row of numbers, and with `is_matrix` the rows must form a matrix.
pub fn read(mut text: impl BufRead, path: &Path, spelling: Spelling, most: usize, is_matrix: bool) -> Result<Contents> {
    let is_table = Kind::of(path, Format::Dec) == Kind::Table;
    let rows = (is_table && is_matrix).then(Rows::default);
    let mut scanner = Scanner { name: name(path), spelling, is_table, rows, line: 1, ..Scanner::default() };
    let mut previous = 0;
    while scanner.elements.len() <= most {
        let piece = text.fill_buf().map_err(|error| unreadable(path, &error))?;
        if piece.is_empty() {
            scanner.end_line()?;
            break;
        }
        piece.iter().try_for_each(|&byte| scanner.scan(byte, std::mem::replace(&mut previous, byte)))?;
        let length = piece.len();
        text.consume(length);
    }
    Ok(Contents {
        columns: scanner.rows.and_then(|rows| rows.width()),
        row_length: scanner.lengths.common(scanner.elements.len()),
        may_be_decimal: scanner.spelling.may_be_decimal(),
        elements: scanner.elements,
    })
}
