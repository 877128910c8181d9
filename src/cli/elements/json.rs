//! Reads a JSON list of numbers, or a list of equally long lists, which is a matrix.
//!
//! serde_json checks the syntax and hands over each number as text, so that none is rounded to a float. A number is
//! always decimal. A string, such as `"0xFF"`, is read as the same characters in a text file would be.

use super::text::{self, Spelling};
use super::{Contents, name, refusal, unreadable};
use crate::error::{Error, Result};
use serde::Deserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::io::{BufRead, Read};
use std::path::Path;

/// Collects the items of the outer list, one at a time.
struct List {
    contents: Contents,
    spelling: Spelling,
    most: usize,
}

impl List {
    fn push(&mut self, value: &RawValue) -> Result<(), String> {
        let token = value.get();
        let element = match token.as_bytes()[0] {
            b'[' => return Err("is a list within a row, and only 1 or 2 dimensions can be read".into()),
            b'{' => return Err("is an object, not a number".into()),
            b't' | b'f' => Err("is not a number"),
            b'"' => self.spelling.element(token.as_bytes()),
            _ => self.spelling.decimal().element(token.as_bytes()),
        };
        self.contents.elements.push(element.map_err(|reason| format!("{token:.40} {reason}"))?);
        Ok(())
    }

    /// Adds item `number` of the outer list, counted from 1. The first item decides whether the file is a matrix.
    fn add(&mut self, number: usize, item: &RawValue) -> Result<(), String> {
        let row: Option<Vec<&RawValue>> =
            item.get().starts_with('[').then(|| serde_json::from_str(item.get()).expect("serde_json has checked it"));
        if number == 1 {
            self.contents.columns = row.as_ref().map(Vec::len);
        }
        match (row, self.contents.columns) {
            (None, None) => self.push(item).map_err(|reason| format!("item {number}: {reason}")),
            (Some(row), Some(width)) if row.len() == width => (1..).zip(row).try_for_each(|(column, value)| {
                self.push(value).map_err(|reason| format!("row {number}, item {column}: {reason}"))
            }),
            (Some(row), Some(width)) => Err(format!("row {number} has {} numbers, and row 1 has {width}", row.len())),
            _ => Err(format!("only one of items 1 and {number} is a list, so it is neither a list nor a matrix")),
        }
    }
}

impl<'de> Visitor<'de> for &mut List {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of numbers, or a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            number += 1;
            self.add(number, &item).map_err(de::Error::custom)?;
            if self.contents.elements.len() > self.most {
                return Err(de::Error::custom("too many elements"));
            }
        }
        Ok(())
    }
}

/// Reads a `.json` file, and stops once it has more than `most` elements. `spelling` is that of its strings.
pub fn read(bytes: impl Read, path: &Path, spelling: Spelling, most: usize) -> Result<Contents> {
    let mut text = text::decoded(bytes);
    match text.fill_buf().map_err(|error| unreadable(path, &error))?.trim_ascii_start().first() {
        Some(b'{') => return Err(refusal(path, "holds a JSON object; save only its list of numbers or of rows")),
        Some(b'[') | None => {}
        // The commands write plain text to a file of this name.
        Some(_) => return text::read(text, path, spelling, most, false),
    }
    let mut list = List { contents: Contents::default(), spelling, most };
    let mut parser = serde_json::Deserializer::from_reader(text);
    match parser.deserialize_seq(&mut list).and_then(|()| parser.end()) {
        Err(error) if list.contents.elements.len() <= most => {
            let kind = if error.is_data() { "" } else { " is not valid JSON" };
            Err(Error::Input(format!("{}{kind}: {error}", name(path))))
        }
        _ => Ok(Contents { may_be_decimal: list.spelling.may_be_decimal(), ..list.contents }),
    }
}
