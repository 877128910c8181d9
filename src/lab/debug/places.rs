//! Finds the operations at a place that the user names: a label, a line, a stage or a function.
//!
//! One place can be many operations, because a primitive is copied for each call and a loop may be unrolled.

use super::frames::{Frame, Frames};
use super::{Outcome, Session};
use crate::emu::program::{Action, Program};
use crate::emu::{Grid, spelling};
use crate::ptx::ast::{Mark, MarkKind, Statement};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The operations at a place. Each has the number of the frame that the place is in, which is above 0 for a line that
/// starts with an inlined call.
pub type Found = BTreeMap<usize, usize>;

/// Whether one of two paths is the end of the other, once each `..` is resolved.
pub fn is_same_file(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|path| {
        let mut plain = PathBuf::new();
        for part in Path::new(path).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = plain.pop(),
                _ => plain.push(part),
            }
        }
        plain
    });
    one.file_name() == other.file_name() && (one.ends_with(&other) || other.ends_with(&one))
}

pub struct Places<'a> {
    program: &'a Program,
    pub frames: Frames<'a>,
    /// For each statement, the first operation that was decoded from it. If it has none, as a label does not, this is
    /// the first operation of the next statement that has one.
    firsts: Vec<Option<usize>>,
    /// The names of the stages, in the order of their first marks.
    pub stages: Vec<&'a str>,
}

fn stage_name(statement: &Statement) -> Option<&str> {
    match statement {
        Statement::Mark(Mark { kind: MarkKind::Stage { name, .. }, .. }) => Some(name.trim_end_matches('-')),
        _ => None,
    }
}

impl<'a> Places<'a> {
    pub fn new(grid: &'a Grid) -> Self {
        let program = &*grid.program;
        let body = &program.kernel.body;
        let mut firsts = vec![None; body.len() + 1];
        program.operations.iter().enumerate().rev().for_each(|(at, operation)| firsts[operation.statement] = Some(at));
        firsts[body.len()] = None;
        (0..body.len()).rev().for_each(|statement| firsts[statement] = firsts[statement].or(firsts[statement + 1]));
        let mut seen = BTreeSet::new();
        let stages = body.iter().filter_map(stage_name).filter(|&name| seen.insert(name)).collect();
        Self { program, frames: Frames::new(grid), firsts, stages }
    }

    /// The operation to show for a thread that is at `at`. This skips the set-up code and the jump that the decoder
    /// adds before a kernel, since they have no source line.
    pub fn visible(&self, mut at: usize) -> usize {
        while let (None, operation) = (self.program.statement(at), &self.program.operations[at]) {
            match operation.action {
                _ if operation.guard.is_some() => break,
                Action::Branch(target) if target > at => at = target,
                Action::Compute(_) => at += 1,
                // The added code only computes and jumps forward. Anything else is shown, never skipped.
                _ => break,
            }
        }
        at
    }

    /// Whether `at` is the first operation of a PTX instruction.
    pub fn starts_instruction(&self, at: usize) -> bool {
        let is_instruction = matches!(self.program.statement(at), Some(Statement::Instruction(_)));
        is_instruction && self.firsts[self.program.operations[at].statement] == Some(at)
    }

    /// If `statement` is a stage mark, the index of its stage in [`Self::stages`].
    pub fn stage_of(&self, statement: usize) -> Option<usize> {
        let name = stage_name(self.program.kernel.body.get(statement)?)?;
        self.stages.iter().position(|&stage| stage == name)
    }

    /// The first operation of each statement, with that statement's frame number, or `None` if there are none at all.
    fn operations(&self, statements: impl Iterator<Item = (usize, usize)>) -> Option<Found> {
        let found =
            Found::from_iter(statements.filter_map(|(statement, frame)| Some((self.firsts[statement]?, frame))));
        (!found.is_empty()).then_some(found)
    }

    /// The operations at the statements that satisfy `wanted`.
    fn statements(&self, wanted: impl Fn(&Statement) -> bool) -> Option<Found> {
        let body = self.program.kernel.body.iter().enumerate();
        self.operations(body.filter(|(_, statement)| wanted(statement)).map(|(index, _)| (index, 0)))
    }

    /// The operations at the marks of the stage `name`.
    pub fn stage(&self, name: &str) -> Outcome<Found> {
        let found = self.statements(|statement| stage_name(statement) == Some(name));
        found.ok_or_else(|| format!("there is no stage `{name}`; the stages are {:?}", self.stages))
    }

    /// The frames of each instruction, and of each mark too if `with_marks`.
    fn all_frames(&self, with_marks: bool) -> impl Iterator<Item = (usize, Vec<Frame>)> {
        let body = self.program.kernel.body.iter().enumerate();
        let code =
            body.filter(move |(_, it)| matches!(it, Statement::Instruction(_)) || with_marks && it.place().is_some());
        code.map(|(statement, _)| (statement, self.frames.at(statement)))
    }

    /// The operations at which the code enters a frame that satisfies `wanted`, or if `by_line`, a new line of one.
    fn entries(&self, by_line: bool, wanted: impl Fn(&Frame) -> bool) -> Option<Found> {
        let mut before: Vec<Frame> = Vec::new();
        self.operations(self.all_frames(by_line).filter_map(|(statement, frames)| {
            let mut kept = frames.iter().zip(&before).take_while(|(now, before)| now == before).count();
            let only_moved =
                frames.get(kept).zip(before.get(kept)).is_some_and(|(now, before)| now.is_same_call(before));
            kept += usize::from(only_moved && !by_line);
            let entered = (kept..frames.len()).find(|&level| wanted(&frames[level]));
            let number = entered.map(|level| if frames[level].is_cuda { frames.len() - 1 - level } else { 0 });
            before = frames;
            Some((statement, number?))
        }))
    }

    /// The first line at or after `wanted` that has code in `file`, and the operations at each copy of that line.
    fn line_of(&self, file: &str, wanted: u32) -> Option<(u32, Found)> {
        let mut files = self.files();
        files.retain(|known| is_same_file(known, file));
        let line_in = |frame: &Frame| frame.at.as_ref().filter(|at| files.contains(&at.file)).map(|at| at.line);
        let lines = self.all_frames(true).flat_map(|(_, frames)| frames).filter_map(|frame| line_in(&frame));
        let line = lines.filter(|&line| line >= wanted.max(1)).min()?;
        Some((line, self.entries(true, |frame| line_in(frame) == Some(line))?))
    }

    /// The operation at the line `wanted` of the linked PTX, or at the next line that has code.
    fn linked_line(&self, wanted: u32) -> Option<Found> {
        let body = self.program.kernel.body.iter().enumerate();
        let lines = body.filter_map(|(index, statement)| Some((statement.place()?.line, index)));
        self.operations(lines.filter(|&(line, _)| line >= wanted).min().map(|(_, index)| (index, 0)).into_iter())
    }

    /// The names of all the files that the kernel has code from.
    pub fn files(&self) -> BTreeSet<Arc<str>> {
        let mut files = self.frames.files.clone();
        for place in self.program.kernel.body.iter().filter_map(Statement::place) {
            files.extend([place.origin.file.clone(), place.written_at().file.clone()]);
        }
        files
    }

    /// The symbols of all the functions that the kernel has code from, whether inlined or not.
    pub fn functions(&self) -> BTreeSet<Arc<str>> {
        let mut functions = BTreeSet::new();
        functions.extend(self.all_frames(false).flat_map(|(_, frames)| frames).map(|frame| frame.function));
        functions
    }

    /// The operations at the label `name`, or else at the stage `name`, or else at the start of the function `name`.
    /// A name from CUDA C stands for all its overloads and instances.
    fn named(&self, name: &str) -> Option<Found> {
        let labels = &self.program.kernel.labels;
        // The linker adds `$` and a number to each label that it copies.
        let is_named =
            |label: &str| label.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('$'));
        let labels = self.statements(|statement| matches!(statement, Statement::Label(id) if is_named(&labels[*id])));
        labels.or_else(|| self.stage(name).ok()).or_else(|| {
            let mut functions = self.functions();
            let is_symbol = functions.contains(name);
            functions.retain(|it| if is_symbol { **it == *name } else { spelling::find(&[it], name, "").is_ok() });
            self.entries(false, |frame| functions.contains(&frame.function))
        })
    }

    /// The operations at a LINE that was given with no file. It is in the first of `files` that has code on that very
    /// line, or else in the first that has code after it. Without such a file, it is a line of the PTX.
    fn bare_line(&self, files: &[Arc<str>], line: u32) -> Option<Found> {
        let candidates = files.iter().filter_map(|file| self.line_of(file, line));
        let found = candidates.min_by_key(|(found, _)| *found != line);
        let found = found.or_else(|| self.line_of(&self.program.source.name, line));
        found.map(|(_, found)| found).or_else(|| self.linked_line(line))
    }
}

impl Session<'_> {
    /// The files of CUDA C that a LINE may be in: the one just listed, and those of the selected frame and its callers.
    pub(super) fn current_files(&self) -> Vec<Arc<str>> {
        let frames = self.source_stack().into_iter().rev().map(|active| active.frame).filter(|frame| frame.is_cuda);
        let mut files = Vec::from_iter(self.listed.clone());
        for file in frames.filter_map(|frame| Some(frame.at?.file)) {
            files.extend((!files.contains(&file)).then_some(file));
        }
        files
    }

    /// The operations at `LABEL`, `STAGE`, `stage STAGE`, `FUNCTION`, `LINE`, `FILE:LINE` or `*LINKED-LINE`.
    pub(super) fn find(&self, text: &str) -> Outcome<Found> {
        let places = &self.places;
        let (prefix, rest) = text.rsplit_once([':', ' ']).unwrap_or(("", text));
        let found = match (prefix.trim(), rest.trim_start_matches('*').parse()) {
            ("stage", _) => return places.stage(rest),
            ("", Ok(line)) if rest.starts_with('*') => places.linked_line(line),
            ("" | "line", Ok(line)) => places.bare_line(&self.current_files(), line),
            ("" | "label", _) => places.named(rest),
            (file, Ok(line)) => places.line_of(file, line).map(|(_, found)| found),
            _ => places.named(text),
        };
        found.ok_or(format!("there is no code at `{text}`; give a label, a stage, a function, LINE or FILE:LINE"))
    }
}
