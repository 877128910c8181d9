//! Parses nvcc's line information: `.file`, `.loc`, and the names of inlined functions in `.section .debug_str`.
//!
//! A `.loc` in inlined code names the position of the call. That position is itself in inlined code if the last `.loc`
//! that gave it said so:
//!
//! ```text
//! .loc 1 22 9                                          the kernel
//! .loc 2 80 5, function_name $outer, inlined_at 1 22 9
//! .loc 2 7 1, function_name $inner, inlined_at 2 80 5  three frames: 2:7, 2:80 and 1:22
//! ```

use super::lex::{Class, Token};
use super::operand::integer;
use super::{Parser, Result};
use crate::ptx::ast::{Inlining, Origin};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The longest chain of inlined calls that is kept. A longer one loses its outer calls.
const MAX_INLINING_DEPTH: u32 = 256;
/// The longest name of an inlined function that is kept.
const MAX_NAME_BYTES: usize = 4096;

/// A file's number, a line and a column.
type Position = [u64; 3];

#[derive(Default)]
pub struct Locations<'a> {
    /// The file name for each number in the `.file` directives.
    pub files: FxHashMap<u64, Arc<str>>,
    /// The bytes of the section `.debug_str`, and the offset of each label among them.
    strings: Vec<u8>,
    labels: FxHashMap<&'a str, usize>,
    /// The names that have been read from `strings`, by their offsets.
    names: FxHashMap<usize, Option<Arc<str>>>,
    /// For each position in inlined code, the call that it was last inlined by.
    inlinings: FxHashMap<Position, Arc<Inlining>>,
    /// The last call that was inlined at each position.
    calls: FxHashMap<Position, Arc<Inlining>>,
    /// The source line that the last `.loc` gave, and the call that inlined it.
    pub current: Option<(Origin, Option<Arc<Inlining>>)>,
}

impl<'a> Locations<'a> {
    /// Reads the files and the strings first, because nvcc writes them after the code that refers to them.
    pub fn new(tokens: &[Token<'a>]) -> Self {
        let mut locations = Self::default();
        locations.labels.insert(".debug_str", 0);
        let mut rest = tokens;
        while let [first, after @ ..] = rest {
            rest = after;
            match (first.text, after) {
                (".file", [number, name, ..]) if let Some(number) = integer(number.text) => {
                    locations.files.insert(number, name.text.trim_matches('"').into());
                }
                (".section", [name, ..]) if name.text == ".debug_str" => {
                    let section;
                    (section, rest) = after.split_at(after.iter().take_while(|token| token.text != "}").count());
                    locations.read_strings(section);
                }
                _ => {}
            }
        }
        locations
    }

    fn read_strings(&mut self, section: &[Token<'a>]) {
        for token in section {
            match token.class {
                Class::Word => _ = self.labels.insert(token.text, self.strings.len()),
                Class::Number | Class::Bytes => {
                    let numbers = token.text.trim_start_matches(".b8 ").split([',']);
                    self.strings.extend(numbers.map(|number| integer(number).unwrap_or_default() as u8));
                }
                _ => {}
            }
        }
    }

    /// The string that starts `offset` bytes after `label`.
    fn name(&mut self, label: &str, offset: u64) -> Option<Arc<str>> {
        let start = self.labels.get(label)?.checked_add(offset.try_into().ok()?)?;
        let read = || {
            let bytes = self.strings.get(start..)?;
            let length = bytes.iter().take(MAX_NAME_BYTES).position(|&byte| byte == 0)?;
            Some(String::from_utf8_lossy(&bytes[..length]).into())
        };
        self.names.entry(start).or_insert_with(read).clone()
    }

    /// The call of `function` at the position `call`. The lines of one inlined body share the result.
    fn inlining(&mut self, function: Option<Arc<str>>, call: Position) -> Option<Arc<Inlining>> {
        let outer = self.inlinings.get(&call).filter(|outer| outer.depth < MAX_INLINING_DEPTH);
        let is_same = |known: &&Arc<Inlining>| {
            known.outer.as_ref().map(Arc::as_ptr) == outer.map(Arc::as_ptr) && known.function == function
        };
        if let Some(known) = self.calls.get(&call).filter(is_same) {
            return Some(known.clone());
        }
        let depth = outer.map_or(1, |outer| outer.depth + 1);
        let inlining = Arc::new(Inlining { function, call: self.origin(call)?, outer: outer.cloned(), depth });
        self.calls.insert(call, inlining.clone());
        Some(inlining)
    }

    fn origin(&self, [file, line, _]: Position) -> Option<Origin> {
        Some(Origin { file: self.files.get(&file)?.clone(), line: line.try_into().ok()? })
    }
}

impl Parser<'_> {
    /// Skips `.file NUMBER "NAME"[, TIME, SIZE]`, which [`Locations::new`] has read.
    pub(super) fn file(&mut self) -> Result<()> {
        self.advance();
        self.count()?;
        self.take(Class::Text, "a file's name in quotes")?;
        while self.eat(",") {
            self.count()?;
        }
        Ok(())
    }

    fn position(&mut self) -> Result<Position> {
        let (file, line) = (self.count()?, self.count()?);
        Ok([file, line, if self.peek().class == Class::Number { self.count()? } else { 0 }])
    }

    /// Parses `.loc FILE LINE COLUMN[, function_name LABEL[+OFFSET], inlined_at FILE LINE COLUMN]`.
    pub(super) fn location(&mut self) -> Result<()> {
        self.advance();
        let (position, mut function, mut inlining) = (self.position()?, None, None);
        while self.eat(",") {
            if self.eat("function_name") {
                let label = self.advance().text;
                let offset = if self.eat("+") { self.count()? } else { 0 };
                function = self.locations.name(label, offset);
                continue;
            }
            self.expect("inlined_at")?;
            let call = self.position()?;
            inlining = self.locations.inlining(function.take(), call);
        }
        match &inlining {
            Some(inlining) => self.locations.inlinings.insert(position, inlining.clone()),
            None => self.locations.inlinings.remove(&position),
        };
        self.locations.current = self.locations.origin(position).map(|origin| (origin, inlining));
        Ok(())
    }
}
