//! Parses the comments that have a meaning: a kernel's marks, and the linker's notes on where code came from.
//!
//! The linker writes four notes:
//!
//! - `{ // @inline NAME PARAMETER=OPERAND ...` opens an inlined body.
//! - `@at FILE:LINE` ends each line of the body, and gives that line's source.
//! - `// @line N` follows the body, and says that its own line counts as line N of the unlinked file.
//! - `// @joined NAME` stands above the first line of each file in a text that joins several.
//!
//! Whatever [looks like a mark](super::comment) is either read whole or refused. A line of a comment that has marks
//! starts with them, and may end with an explanation.

use super::comment::{Sighting, is_margin, sightings, words};
use super::lex::{Class, Token};
use super::operand::integer;
use super::{Parser, Result};
use crate::ptx::Source;
use crate::ptx::ast::{Mark, MarkKind, Operand, Origin, Place, Statement, Wrap};
use crate::ptx::diagnostic::JOINED_NOTE;
use crate::ptx::isa::Pure;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// Tracks which source line the text being parsed came from, using the linker's notes.
#[derive(Default)]
pub struct Lines {
    parsed_file: Arc<str>,
    /// Interned names, so that statements share one copy of each.
    names: FxHashSet<Arc<str>>,
    /// How many lines the linker has added above this one.
    added: u32,
    /// The line at which the outermost open inlined body starts.
    call_line: Option<u32>,
    /// The index in the body of the function's last instruction so far, and the line on which it ends.
    last_instruction: Option<(usize, u32)>,
    /// The `@no-wrap` and `@wraps` marks that wait for the next instruction, each with its byte offset.
    next_wraps: Vec<(Wrap, usize)>,
}

impl Lines {
    pub fn new(source: &Source) -> Self {
        Self { parsed_file: source.name.clone(), ..Self::default() }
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
    // Each term starts at its sign, and the first may have none.
    let starts = text.match_indices(['+', '-']).map(|(at, _)| at).filter(|&at| at > 0).chain([text.len()]);
    let mut terms = starts.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]));
    terms.try_fold(0i128, |sum, term| {
        let (sign, term) =
            term.strip_prefix('-').map_or((1, term.strip_prefix('+').unwrap_or(term)), |term| (-1, term));
        let (base, exponent) = term.split_once('^').unwrap_or((term, "1"));
        sum.checked_add(sign * i128::from(integer(base)?).checked_pow(exponent.parse().ok()?)?)
    })
}

impl<'a> Parser<'a> {
    /// The place of a statement that starts at the token `first` and ends at the byte offset `end`.
    pub(super) fn place(&self, first: Token, end: usize) -> Place {
        let lines = &self.lines;
        let line = lines.call_line.unwrap_or(first.line).saturating_sub(lines.added);
        let (origin, inlining) = match &self.locations.current {
            // In C, a primitive is called from a one-line wrapper. The wrapper's caller is the line worth showing.
            Some((_, Some(wrapper))) if lines.call_line.is_some() => (wrapper.call.clone(), wrapper.outer.clone()),
            Some(in_c) => in_c.clone(),
            None => (Origin { file: lines.parsed_file.clone(), line }, None),
        };
        Place { span: first.offset..end, line: first.line, origin, inlined: None, inlining }
    }

    /// Whether a comment is a line of C that `nvcc --source-in-ptx` has quoted, as in `//kernel.cu:12 x += y;`.
    fn is_quoted_source(&self, comment: &str) -> bool {
        let Some((file, rest)) = comment.strip_prefix("//").and_then(|text| text.split_once(':')) else { return false };
        let is_numbered = rest.split_once(' ').is_some_and(|(line, _)| line.parse::<u32>().is_ok());
        let name = file.rsplit(['/', '\\']).next().unwrap_or(file);
        is_numbered && !name.is_empty() && self.locations.files.values().any(|path| path.ends_with(name))
    }

    /// Reads the `@joined` notes before the byte offset `end`.
    pub(super) fn note_joined_files(&mut self, end: usize) {
        while let Some(note) = self.joined.next_if(|note| note.offset < end) {
            (self.lines.parsed_file, self.lines.added) = (note.text[JOINED_NOTE.len()..].into(), note.line);
        }
    }

    /// Refuses any mark in the unread comments before the byte offset `end`, which lie outside every function's body.
    pub(super) fn refuse_marks_before(&mut self, end: usize) -> Result<()> {
        while let Some(comment) = self.marks.next_if(|comment| comment.offset < end) {
            // clang writes `// @NAME` above each function, and a function may be called `range`.
            let is_title = comment.text.strip_prefix("// @").is_some_and(|name| name.trim_end() == self.function.name);
            if let Some((line, found)) = self.marked_lines(comment).first().filter(|_| !is_title) {
                let Sighting { name, offset, .. } = found[0];
                let message = format!("`{name}` has no meaning outside a function's body; move it in, or drop the `@`");
                return Err(self.source.error(line.offset + offset, message));
            }
        }
        Ok(())
    }

    /// Call this after the brace that opens a function's body.
    pub(super) fn begin_body(&mut self) -> Result<()> {
        (self.locations.current, self.lines.last_instruction) = (None, None);
        self.refuse_marks_before(self.previous().offset)
    }

    /// Consumes the brace that closes a function's body.
    pub(super) fn end_body(&mut self) -> Result<()> {
        if let Some(&(_, offset)) = self.lines.next_wraps.first() {
            return Err(self
                .source
                .error(offset, "no instruction follows this mark; put it on its instruction's line"));
        }
        self.expect("}")
    }

    /// Gives the instruction that was just added to the body the marks that were waiting for it.
    pub(super) fn end_instruction(&mut self) -> Result<()> {
        let index = self.function.body.len() - 1;
        self.lines.last_instruction = Some((index, self.previous().line));
        let waiting = std::mem::take(&mut self.lines.next_wraps);
        waiting.into_iter().try_for_each(|(wrap, offset)| self.attach(index, wrap, offset))
    }

    /// The lines of a comment in which something looks like a mark, each with what was found.
    fn marked_lines(&self, comment: Token<'a>) -> Vec<(Token<'a>, Vec<Sighting<'a>>)> {
        let text =
            if comment.text.starts_with("/*") { comment.text.trim_end_matches(['*', '/']) } else { comment.text };
        let mut offset = comment.offset;
        let mut lines = Vec::from_iter(text.split('\n').zip(comment.line..).map(|(text, line)| {
            let token = Token { text, line, offset, ..comment };
            offset += text.len() + 1;
            (token, sightings(text))
        }));
        lines.retain(|(line, found)| !found.is_empty() && !self.is_quoted_source(line.text));
        lines
    }

    /// Reads the `@` comments that come before the next token.
    pub(super) fn read_marks(&mut self) -> Result<()> {
        let before = self.peek().offset;
        while let Some(whole) = self.marks.next_if(|comment| comment.offset < before) {
            let at =
                whole.text.rsplit_once(" @at ").filter(|_| self.lines.call_line.is_some()).and_then(|(text, at)| {
                    let (file, line) = at.trim_end().rsplit_once(':')?;
                    Some((text, file, line.parse().ok()?))
                });
            let comment = Token { text: at.map_or(whole.text, |(text, ..)| text), ..whole };
            let lines = self.marked_lines(comment);
            if lines.is_empty() {
                self.note(comment);
            }
            for (line, found) in lines {
                let mut follows_prose = !is_margin(&line.text[..found[0].offset]);
                for Sighting { name, offset, text } in found {
                    let mark = Token { text, offset: line.offset + offset, ..line };
                    if follows_prose {
                        let advice = "start a line of the comment with it, or drop the `@` if it is not a mark";
                        return self.fail(mark, format!("`{name}` follows other words; {advice}"));
                    }
                    follows_prose = self.mark(whole, mark, name)?;
                }
            }
            if let Some((_, file, line)) = at {
                self.note_inlined(file, line);
            }
        }
        Ok(())
    }

    /// Reads `mark`, a part of `comment` that looks like the mark `name`. Returns whether it ends with an explanation.
    fn mark(&mut self, comment: Token<'a>, mark: Token<'a>, name: &str) -> Result<bool> {
        let (text, explanation) =
            mark.text.split_once(": ").unwrap_or((mark.text.trim_end().trim_end_matches(':'), ""));
        let words = Vec::from_iter(words(text));
        let is_explained = !explanation.trim().is_empty();
        let mut number = None;
        let (kind, operands) = match words[..] {
            _ if words[0] != name => {
                return self.fail(mark, format!("this looks like the mark `{name}`; spell it so, or drop the `@`"));
            }
            ["@no-wrap" | "@wraps", ..] => {
                let wrap = if name == "@wraps" { Wrap::Intended } else { Wrap::Never };
                return self.wrap_mark(comment, mark, wrap).map(|()| is_explained || words.len() > 1);
            }
            ["@stage", mut name, form, _, _, ..] => {
                if let Some((stem, register)) = name.strip_suffix('}').and_then(|name| name.split_once('{')) {
                    (name, number) = (stem, Some(register));
                }
                (MarkKind::Stage { name: name.into(), form: form.into(), numbered: number.is_some() }, &words[3..])
            }
            ["@stage", ..] => return self.fail(mark, "a stage mark is `@stage NAME FORM INDEX REGISTERS`"),
            ["@range", _, low, high]
                if let (Some(low), Some(high)) = (bound(low), bound(high))
                    && low <= high =>
            {
                (MarkKind::Range { low, high }, &words[1..2])
            }
            ["@range", ..] => {
                let message = "a range mark is `@range REGISTER LOW HIGH`, as in `@range x -2^30 2^30-1`; a bound has no \
                               spaces, and an explanation goes after a colon";
                return self.fail(mark, message);
            }
            ["@item", _] => (MarkKind::Item, &words[1..]),
            _ => return self.fail(mark, "an item mark is `@item REGISTER`"),
        };
        if comment.offset < self.previous().offset {
            return self.fail(mark, format!("`{name}` is inside a statement; put it before or after the statement"));
        }
        if let Some(Statement::Instruction(last)) = self.function.body.last()
            && matches!(last.name(), "ret" | "exit" | "bra")
            && last.guard.is_none()
            && last.place.inlined.is_none()
        {
            return self.fail(mark, format!("no thread can reach this mark; put it before the `{}`", last.name()));
        }
        let operands =
            operands.iter().chain(&number).map(|word| self.mark_operand(mark, word)).collect::<Result<_>>()?;
        // The place spans the whole comment, so that a tool can insert code before it.
        let place = self.place(Token { line: mark.line, ..comment }, comment.end());
        self.function.body.push(Statement::Mark(Mark { kind, operands, place }));
        Ok(is_explained)
    }

    fn mark_operand(&mut self, mark: Token, word: &'a str) -> Result<Operand> {
        match (self.lookup(word), bound(word)) {
            (Some(register @ Operand::Register(_)), _) => Ok(register),
            (_, Some(value)) if (-(1 << 63)..1 << 64).contains(&value) => Ok(Operand::Immediate(value as i64)),
            _ => self.fail(mark, format!("this mark names `{word:.40}`, which is not a register")),
        }
    }

    /// Handles the linker's `@inline` and `@line` notes. Any other comment is ignored.
    fn note(&mut self, comment: Token<'a>) {
        match Vec::from_iter(words(comment.text))[..] {
            ["//", "@inline", name, ref aliases @ ..] if self.previous().text == "{" => {
                self.scope().node.function = Some(self.lines.intern(name));
                for (alias, actual) in aliases.iter().filter_map(|alias| alias.split_once('=')) {
                    let actual = actual.parse().ok().map(Operand::Immediate).or_else(|| self.lookup(actual));
                    let alias = self.lines.intern(alias);
                    self.scope().node.aliases.extend(actual.map(|actual| (alias, actual)));
                }
                self.lines.call_line.get_or_insert(comment.line);
            }
            ["//", "@line", line] => {
                self.lines.added = comment.line.saturating_sub(line.parse().unwrap_or(comment.line));
                self.lines.call_line = None;
            }
            _ => {}
        }
    }

    /// Gives a `@no-wrap` or `@wraps` mark to the instruction that surrounds its comment or ends on that comment's
    /// line. If there is none, the mark waits for the next instruction.
    fn wrap_mark(&mut self, comment: Token, mark: Token, wrap: Wrap) -> Result<()> {
        let Some((index, _)) = self.lines.last_instruction.filter(|&(_, line)| line >= comment.line) else {
            self.lines.next_wraps.push((wrap, mark.offset));
            return Ok(());
        };
        let next = self.peek();
        let is_between = self.previous().offset < comment.offset && (next.class == Class::Word || next.text == "@");
        if is_between && next.line == mark.line {
            return self.fail(mark, "this mark is between two instructions; give each instruction a line to itself");
        }
        self.attach(index, wrap, mark.offset)
    }

    /// Puts the mark at the byte `offset` on the instruction `index` of the body. If it gets both marks, `@no-wrap`
    /// wins.
    fn attach(&mut self, index: usize, wrap: Wrap, offset: usize) -> Result<()> {
        let Statement::Instruction(instruction) = &mut self.function.body[index] else { unreachable!() };
        let opcode = &instruction.opcode;
        let sums_lanes = match instruction.name() {
            "redux" => opcode.contains(".add"),
            name => name == "mma" && opcode.contains(".s32") && !opcode.contains(".satfinite"),
        };
        if wrap == Wrap::Never && !sums_lanes && !Pure::named(opcode).is_some_and(Pure::has_exact_result) {
            let advice = match instruction.name() {
                "call" => "put it on the callee's instructions",
                _ => "it is for sums, differences, products and `shl`; to show that a value fits, put a @range on it",
            };
            return Err(self.source.error(offset, format!("@no-wrap has no meaning on `{opcode:.40}`: {advice}")));
        }
        instruction.wrap = instruction.wrap.filter(|&earlier| earlier == Wrap::Never).or(Some(wrap));
        Ok(())
    }

    /// Records an `@at FILE:LINE` note on the last statement.
    fn note_inlined(&mut self, file: &str, line: u32) {
        let function = self.scopes.iter().rev().find_map(|scope| scope.node.function.clone());
        let Some(function) = function else { return };
        let inlined = Some((function, Origin { file: self.lines.intern(file), line }));
        match self.function.body.last_mut() {
            Some(Statement::Instruction(instruction)) => instruction.place.inlined = inlined,
            Some(Statement::Mark(mark)) => mark.place.inlined = inlined,
            _ => {}
        }
    }
}
