//! Parses the comments that have a meaning: a kernel's marks, and the linker's notes on where code came from.
//!
//! The linker writes three notes:
//!
//! - `{ // @inline NAME PARAMETER=OPERAND ...` opens an inlined body.
//! - `@at FILE:LINE` ends each line of the body, and gives that line's source.
//! - `// @line N` follows the body, and says that its own line counts as line N of the unlinked text.
//!
//! A comment that starts with any other `@word`, and is not a mark, is an ordinary comment.

use super::lex::Token;
use super::operand::integer;
use super::{Parser, Result};
use crate::ptx::Source;
use crate::ptx::ast::{Mark, MarkKind, Operand, Origin, Place, Statement, Wrap};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Tracks which source line the text being parsed came from, using nvcc's `.loc` directives and the linker's notes.
#[derive(Default)]
pub struct Lines {
    parsed_file: Arc<str>,
    /// The file name for each number in the `.file` directives.
    files: HashMap<String, Arc<str>>,
    /// Interned names, so that statements share one copy of each.
    names: HashSet<Arc<str>>,
    /// The source line that the last `.loc` gave.
    location: Option<Origin>,
    /// The `inlined_at` line of the last `.loc`: where nvcc inlined the C function that contains `location`.
    caller: Option<Origin>,
    /// How many lines the linker has added above this one.
    added: u32,
    /// The line at which the outermost open inlined body starts.
    call_line: Option<u32>,
    /// A `@no-wrap` or `@wraps` mark that stood on a line by itself, and so belongs to the next instruction.
    pub next_wrap: Option<Wrap>,
}

impl Lines {
    pub fn new(source: &Source, tokens: &[Token]) -> Self {
        // Read the `.file` directives first, because nvcc writes them after the code that refers to them.
        let entries = tokens.windows(3).filter(|entry| entry[0].text == ".file");
        let files = entries.map(|entry| (entry[1].text.to_owned(), entry[2].text.trim_matches('"').into())).collect();
        Self { parsed_file: source.name.clone(), files, ..Self::default() }
    }

    /// Records a `.loc`, given the words `FILE LINE COLUMN[, function_name NAME, inlined_at FILE LINE COLUMN]`.
    pub fn locate(&mut self, words: &[&str]) {
        let origin = |words: &[&str]| {
            Some(Origin { file: self.files.get(*words.first()?)?.clone(), line: words.get(1)?.parse().ok()? })
        };
        let inlined_at = words.iter().position(|&word| word == "inlined_at");
        (self.location, self.caller) = (origin(words), inlined_at.and_then(|at| origin(&words[at + 1..])));
    }

    fn intern(&mut self, name: &str) -> Arc<str> {
        if !self.names.contains(name) {
            self.names.insert(name.into());
        }
        self.names.get(name).expect("it was just added").clone()
    }
}

/// Parses a bound of a range: a sum of integers and powers, written without spaces, such as `-2^31+2^25`.
pub fn bound(text: &str) -> Option<i128> {
    let text = text.replace('-', "+-");
    text.strip_prefix('+').unwrap_or(&text).split('+').try_fold(0i128, |sum, term| {
        let (sign, term) = term.strip_prefix('-').map_or((1, term), |term| (-1, term));
        let (base, exponent) = term.split_once('^').unwrap_or((term, "1"));
        sum.checked_add(sign * i128::from(integer(base)?).checked_pow(exponent.parse().ok()?)?)
    })
}

impl<'a> Parser<'a> {
    /// The place of a statement that starts at the token `first` and ends at the byte offset `end`.
    pub(super) fn place(&self, first: Token, end: usize) -> Place {
        let lines = &self.lines;
        let line = lines.call_line.unwrap_or(first.line).saturating_sub(lines.added);
        // In C, a primitive is called from a one-line wrapper. The wrapper's caller is the line worth showing.
        let in_c = lines.caller.as_ref().filter(|_| lines.call_line.is_some()).or(lines.location.as_ref());
        let origin = in_c.cloned().unwrap_or_else(|| Origin { file: lines.parsed_file.clone(), line });
        Place { span: first.offset..end, line: first.line, origin, inlined: None }
    }

    /// At the start of a body, skips the `@` comments that came before it, and forgets the last `.loc`.
    pub(super) fn skip_marks(&mut self) {
        let before = self.previous().offset;
        while self.marks.next_if(|mark| mark.offset < before).is_some() {}
        (self.lines.location, self.lines.caller) = (None, None);
    }

    /// Reads the `@` comments that come before the next token.
    pub(super) fn read_marks(&mut self) -> Result<()> {
        let before = self.peek().offset;
        while let Some(comment) = self.marks.next_if(|mark| mark.offset < before) {
            let (text, at) =
                comment.text.rsplit_once("@at ").map_or((comment.text, None), |(text, at)| (text, Some(at)));
            let words: Vec<_> = text[2..].split([' ', '\t', '\r', ',']).filter(|word| !word.is_empty()).collect();
            self.mark(comment, &words)?;
            if let Some((file, line)) = at.and_then(|at| at.trim_end().rsplit_once(':')) {
                self.note_inlined(file, line);
            }
        }
        Ok(())
    }

    fn mark(&mut self, comment: Token<'a>, words: &[&'a str]) -> Result<()> {
        let mut number = None;
        let (kind, operands) = match *words {
            ["@stage", mut name, form, _, _, ..] => {
                if let Some((stem, register)) = name.strip_suffix('}').and_then(|name| name.split_once('{')) {
                    (name, number) = (stem, Some(register));
                }
                (MarkKind::Stage { name: name.into(), form: form.into(), numbered: number.is_some() }, &words[3..])
            }
            ["@stage", ..] => return self.fail(comment, "a stage mark is `@stage NAME FORM INDEX REGISTERS`"),
            ["@range", _, low, high, ..]
                if let (Some(low), Some(high)) = (bound(low), bound(high))
                    && low <= high =>
            {
                (MarkKind::Range { low, high }, &words[1..2])
            }
            ["@range", ..] => {
                return self.fail(comment, "a range mark is `@range REGISTER LOW HIGH`, as in `@range x -2^30 2^30-1`");
            }
            ["@item", _] => (MarkKind::Item, &words[1..]),
            ["@item", ..] => return self.fail(comment, "an item mark is `@item REGISTER`"),
            _ => {
                self.note(comment, words);
                return Ok(());
            }
        };
        let operands =
            operands.iter().chain(&number).map(|word| self.mark_operand(comment, word)).collect::<Result<_>>()?;
        let place = self.place(comment, comment.end());
        self.function.body.push(Statement::Mark(Mark { kind, operands, place }));
        Ok(())
    }

    fn mark_operand(&mut self, comment: Token, word: &'a str) -> Result<Operand> {
        match (self.lookup(word), bound(word)) {
            (Some(register @ Operand::Register(_)), _) => Ok(register),
            (_, Some(value)) => Ok(Operand::Immediate(value as i64)),
            _ => self.fail(comment, format!("this mark names `{word:.40}`, which is not a register")),
        }
    }

    /// Handles an `@` comment that does not become a statement: a wrap mark, or a note from the linker.
    fn note(&mut self, comment: Token, words: &[&'a str]) {
        match words {
            ["@no-wrap" | "@no-wrap:", ..] => self.note_wrap(comment, Wrap::Never),
            ["@wraps" | "@wraps:", ..] => self.note_wrap(comment, Wrap::Intended),
            ["@inline", name, aliases @ ..] => {
                self.scope().node.function = Some(self.lines.intern(name));
                for (alias, actual) in aliases.iter().filter_map(|alias| alias.split_once('=')) {
                    let actual = actual.parse().ok().map(Operand::Immediate).or_else(|| self.lookup(actual));
                    let alias = self.lines.intern(alias);
                    self.scope().node.aliases.extend(actual.map(|actual| (alias, actual)));
                }
                self.lines.call_line.get_or_insert(comment.line);
            }
            ["@line", line] => {
                self.lines.added = comment.line.saturating_sub(line.parse().unwrap_or(comment.line));
                self.lines.call_line = None;
            }
            _ => {}
        }
    }

    /// Attaches a wrap mark to the instruction on its line, or else to the next one. If an instruction has both marks,
    /// `@no-wrap` wins.
    fn note_wrap(&mut self, comment: Token, wrap: Wrap) {
        let previous = self.previous();
        let stricter = |earlier: Option<Wrap>| if earlier == Some(Wrap::Never) { earlier } else { Some(wrap) };
        match self.function.body.last_mut() {
            Some(Statement::Instruction(instruction)) if previous.text == ";" && previous.line >= comment.line => {
                instruction.wrap = stricter(instruction.wrap);
            }
            _ => self.lines.next_wrap = stricter(self.lines.next_wrap),
        }
    }

    /// Records an `@at FILE:LINE` note on the last statement.
    fn note_inlined(&mut self, file: &str, line: &str) {
        let function = self.scopes.iter().rev().find_map(|scope| scope.node.function.clone());
        let (Some(function), Ok(line)) = (function, line.parse()) else { return };
        let inlined = Some((function, Origin { file: self.lines.intern(file), line }));
        match self.function.body.last_mut() {
            Some(Statement::Instruction(instruction)) => instruction.place.inlined = inlined,
            Some(Statement::Mark(mark)) => mark.place.inlined = inlined,
            _ => {}
        }
    }
}
