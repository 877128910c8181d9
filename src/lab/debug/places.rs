//! Finds the operations at a place that the user names: a label, a line, a stage or a function.
//!
//! One place can be many operations, because a primitive is copied for each call and a loop may be unrolled.

use super::Outcome;
use crate::emu::program::{Action, Program};
use crate::ptx::ast::{Mark, MarkKind, Origin, Place, Statement};
use std::collections::BTreeSet;

pub struct Places<'a> {
    program: &'a Program,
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
    pub fn new(program: &'a Program) -> Self {
        let body = &program.kernel.body;
        let mut firsts = vec![None; body.len() + 1];
        program.operations.iter().enumerate().rev().for_each(|(at, operation)| firsts[operation.statement] = Some(at));
        firsts[body.len()] = None;
        (0..body.len()).rev().for_each(|statement| firsts[statement] = firsts[statement].or(firsts[statement + 1]));
        let mut seen = BTreeSet::new();
        Self { program, firsts, stages: body.iter().filter_map(stage_name).filter(|&name| seen.insert(name)).collect() }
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

    /// The first operation of each statement, or `None` if there are none at all.
    fn operations(&self, statements: impl Iterator<Item = usize>) -> Option<BTreeSet<usize>> {
        let found: BTreeSet<_> = statements.filter_map(|statement| self.firsts[statement]).collect();
        (!found.is_empty()).then_some(found)
    }

    /// The operations at the marks of the stage `name`.
    pub fn stage(&self, name: &str) -> Outcome<BTreeSet<usize>> {
        let body = &self.program.kernel.body;
        let found = self.operations((0..body.len()).filter(|&statement| stage_name(&body[statement]) == Some(name)));
        found.ok_or_else(|| format!("there is no stage `{name}`; the stages are {:?}", self.stages))
    }

    /// The first operation of each copy of the line `wanted`, or of the next line that has code. `lines` returns the
    /// line numbers that a statement counts as: an inlined statement has both its call's and its primitive's.
    fn line(&self, wanted: u32, lines: impl Fn(&Place) -> [Option<u32>; 2]) -> Option<BTreeSet<usize>> {
        let body = self.program.kernel.body.iter().enumerate();
        let all: Vec<_> = body.filter_map(|(index, statement)| Some((index, lines(statement.place()?)))).collect();
        let line = all.iter().flat_map(|(_, lines)| lines).flatten().copied().filter(|&line| line >= wanted).min()?;
        let holds = |(_, lines): &(usize, [Option<u32>; 2])| lines.contains(&Some(line));
        let copies = all.chunk_by(|one, next| holds(one) == holds(next)).filter(|run| holds(&run[0]));
        self.operations(copies.map(|run| run[0].0))
    }

    fn line_of(&self, file: &str, wanted: u32) -> Option<BTreeSet<usize>> {
        let line = |origin: &Origin| std::path::Path::new(&*origin.file).ends_with(file).then_some(origin.line);
        self.line(wanted, |place| [line(&place.origin), place.inlined.as_ref().and_then(|(_, origin)| line(origin))])
    }

    /// The operations at the label `name`, or else at the stage `name`, or else at the start of the function `name`.
    fn named(&self, name: &str) -> Option<BTreeSet<usize>> {
        let kernel = &self.program.kernel;
        // The linker adds `$` and a number to each label that it copies.
        let is_label = |statement: &usize| match kernel.body[*statement] {
            Statement::Label(label) => {
                kernel.labels[label].strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('$'))
            }
            _ => false,
        };
        let bodies = kernel.scopes.iter().filter(|scope| scope.function.as_deref() == Some(name));
        let first_instructions = bodies.filter_map(|scope| {
            scope.statements.clone().find(|&statement| matches!(kernel.body[statement], Statement::Instruction(_)))
        });
        let labels = self.operations((0..kernel.body.len()).filter(is_label));
        labels.or_else(|| self.stage(name).ok()).or_else(|| self.operations(first_instructions))
    }

    /// The operations at `LABEL`, `STAGE`, `stage STAGE`, `FUNCTION`, `LINE`, `FILE:LINE` or `*LINKED-LINE`.
    pub fn find(&self, text: &str) -> Outcome<BTreeSet<usize>> {
        let linked = |line| self.line(line, |place| [Some(place.line), None]);
        let (prefix, rest) = text.rsplit_once([':', ' ']).unwrap_or(("", text));
        let found = match (prefix.trim(), rest.trim_start_matches('*').parse()) {
            ("stage", _) => return self.stage(rest),
            ("", Ok(line)) if rest.starts_with('*') => linked(line),
            ("" | "line", Ok(line)) => self.line_of(&self.program.source.name, line).or_else(|| linked(line)),
            ("" | "label", _) => self.named(rest),
            (file, Ok(line)) => self.line_of(file, line),
            _ => None,
        };
        found.ok_or(format!("there is no code at `{text}`; give a label, a stage, a function, LINE or FILE:LINE"))
    }
}
