//! Elements as text: numbers between white space, commas, semicolons and brackets, with `#` comments.

use super::{name, unreadable};
use crate::error::{Error, Result};
use crate::field;
use std::io::BufRead;
use std::path::Path;

/// No number is longer, even with generous leading zeros.
const MAX_TOKEN_BYTES: usize = 128;

/// The element that a token stands for, or what is wrong with it.
fn element(token: &[u8], hex: bool) -> Result<u64, &'static str> {
    // Spreadsheets, JSON and Python all quote numbers that are too long for them.
    let token = match token {
        [open @ (b'"' | b'\''), inside @ .., close] if open == close => inside.trim_ascii(),
        _ => token,
    };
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
        let value = digits.iter().try_fold(0, push).ok_or(too_large)?;
        return Ok(if negative { field::sub(0, value) } else { field::reduce(value) });
    }
    let is_float = digits.first().is_some_and(u8::is_ascii_digit)
        && str::from_utf8(digits).is_ok_and(|text| text.parse::<f64>().is_ok());
    Err(if is_float && !(all(16) && digits.len() == 16) {
        "is not a whole number in full; a spreadsheet rounds long numbers unless their cells are formatted as text"
    } else if all(16) {
        "has hex digits; write 0x before it, or give --format hex"
    } else if token.iter().any(|&byte| byte.is_ascii_control()) {
        "is not text; if the file is binary, give --format bin"
    } else if hex {
        "is not a hex number; a title or a comment starts with #"
    } else {
        "is not a decimal number; a title or a comment starts with #"
    })
}

/// Whether a token is no attempt at a number in any format.
fn is_word(token: &[u8]) -> bool {
    let first = token.iter().find(|byte| !b"\"'".contains(byte));
    first.is_some_and(|byte| !byte.is_ascii_digit() && !b"+-.".contains(byte)) && element(token, true).is_err()
}

struct Scanner<'a> {
    path: &'a Path,
    hex: bool,
    elements: Vec<u64>,
    line: u64,
    column: u64,
    token: Vec<u8>,
    token_column: u64,
    /// The quote that the token began with, until it is closed.
    quote: Option<u8>,
    in_comment: bool,
    /// Whether there may be a title or a header, and whether this row is one.
    headed: bool,
    in_heading: bool,
}

impl Scanner<'_> {
    fn refuse(&self, reason: &str) -> Error {
        let shown: String = String::from_utf8_lossy(&self.token).chars().take(40).collect();
        Error::Input(format!(
            "{}: line {}, column {}: {shown:?} {reason}",
            name(self.path),
            self.line,
            self.token_column
        ))
    }

    fn end_token(&mut self) -> Result<()> {
        // `""` is an empty cell.
        if !matches!(self.token[..], [] | [b'"', b'"']) && !self.in_heading {
            match element(&self.token, self.hex) {
                Ok(value) => self.elements.push(value),
                Err(_) if self.headed && self.elements.is_empty() && is_word(&self.token) => self.in_heading = true,
                Err(reason) => return Err(self.refuse(reason)),
            }
        }
        self.token.clear();
        self.quote = None;
        Ok(())
    }

    fn take(&mut self, byte: u8, previous: u8) -> Result<()> {
        // The bytes that continue a character take no column.
        self.column += u64::from(byte & 0xC0 != 0x80);
        match byte {
            b'\n' | b'\r' => {
                self.end_token()?;
                self.line += u64::from((previous, byte) != (b'\r', b'\n'));
                (self.column, self.in_comment, self.in_heading) = (0, false, false);
            }
            _ if self.in_comment || self.in_heading => {}
            b' ' | b'\t' | b'\x0B' | b'\x0C' | b',' | b';' | b'[' | b']' | b'(' | b')' | b'#'
                if self.quote.is_none() =>
            {
                self.end_token()?;
                self.in_comment = byte == b'#';
            }
            _ if self.token.len() == MAX_TOKEN_BYTES => {
                return Err(self.refuse(element(&self.token, self.hex).err().unwrap_or("is too long for a number")));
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

/// Reads up to about `most` elements. If `headed`, rows that start with a word may stand above the first row of numbers.
pub fn read(mut text: impl BufRead, path: &Path, hex: bool, headed: bool, most: usize) -> Result<Vec<u64>> {
    let mut scanner = Scanner {
        path,
        hex,
        elements: Vec::new(),
        line: 1,
        column: 0,
        token: Vec::new(),
        token_column: 0,
        quote: None,
        in_comment: false,
        headed,
        in_heading: false,
    };
    let mut previous = 0;
    while scanner.elements.len() < most {
        let piece = text.fill_buf().map_err(|error| unreadable(path, &error))?;
        if piece.is_empty() {
            scanner.end_token()?;
            break;
        }
        piece.iter().try_for_each(|&byte| scanner.take(byte, std::mem::replace(&mut previous, byte)))?;
        let length = piece.len();
        text.consume(length);
    }
    scanner.elements.truncate(most);
    Ok(scanner.elements)
}
