//! The frames that a statement is in: its function, the calls that nvcc inlined there, and the primitives that the
//! linker inlined. [`super::stack`] adds the callers, which are known only while a thread runs.

use super::dwarf::Dwarf;
use crate::emu::{Grid, Program};
use crate::ptx::ast::{Operand, Origin, Place, Statement};
use std::collections::BTreeSet;
use std::sync::Arc;

/// How a frame's function came to run. The numbers tell one inlined copy from the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Entered {
    /// It is the kernel, or was really called.
    Called,
    /// nvcc inlined it. Without `-G`, the copies of one call all have the number 0.
    ByCompiler(usize),
    /// The linker inlined it.
    ByLinker(usize),
}

#[derive(Clone, PartialEq)]
pub struct Frame {
    /// The function's symbol, which may be mangled.
    pub function: Arc<str>,
    pub entered: Entered,
    /// The line that the frame is at. The linker does not record the line at which one primitive calls another.
    pub at: Option<Origin>,
    /// Whether the frame's source is CUDA C, or whatever else `.loc` refers to, and not PTX.
    pub is_cuda: bool,
}

impl Frame {
    /// Whether both are the same copy of one function, perhaps at different lines.
    pub fn is_same_call(&self, other: &Self) -> bool {
        self.entered == other.entered && self.function == other.function
    }
}

pub struct Frames<'a> {
    program: &'a Program,
    pub dwarf: Dwarf,
    /// Why the DWARF could not be read, if it could not.
    pub damage: Option<String>,
    /// For each statement, the indices of the function bodies among its scopes, from the outermost.
    bodies: Vec<Vec<usize>>,
    /// For each statement, the indices of the [`Dwarf::inlined`] calls that it is in, from the outermost.
    inlined: Vec<Vec<usize>>,
    /// For each statement, the nearest one at or before it in its function that has a line of its own.
    lined: Vec<usize>,
    /// The files of CUDA C that the kernel has code from.
    pub files: BTreeSet<Arc<str>>,
}

impl<'a> Frames<'a> {
    pub fn new(grid: &'a Grid) -> Self {
        let (program, body) = (&*grid.program, &grid.program.kernel.body);
        let dwarf = Dwarf::read(grid);
        let damage = dwarf.as_ref().err().map(ToString::to_string);
        let dwarf = dwarf.unwrap_or_default();
        let (mut bodies, mut inlined) = (vec![Vec::new(); body.len()], vec![Vec::new(); body.len()]);
        for (index, scope) in program.kernel.scopes.iter().enumerate().rev().filter(|(_, it)| it.function.is_some()) {
            bodies[scope.statements.clone()].iter_mut().for_each(|list| list.push(index));
        }
        for (index, call) in dwarf.inlined.iter().enumerate() {
            inlined[call.statements.clone()].iter_mut().for_each(|list| list.push(index));
        }

        // nvcc gives the line 0 to code that belongs to no one line. With -G it also enters an inlined body by a jump
        // to the next statement, which has the callee's line but is outside the callee's range.
        let has_line = |statement: usize| match &body[statement..] {
            [Statement::Instruction(jump), Statement::Label(next), ..] if jump.operands == [Operand::Label(*next)] => {
                inlined[statement + 1].iter().all(|call| inlined[statement].contains(call))
            }
            rest => rest[0].place().is_some_and(|place| place.origin.line != 0),
        };
        let mut lined = Vec::from_iter(0..body.len());
        for statement in 1..body.len() {
            let before = lined[statement - 1];
            if !has_line(statement) && has_line(before) && bodies[before].first() == bodies[statement].first() {
                lined[statement] = before;
            }
        }
        let mut frames = Self { program, dwarf, damage, bodies, inlined, lined, files: BTreeSet::new() };
        let all = (0..body.len()).flat_map(|statement| frames.at(statement)).filter(|frame| frame.is_cuda);
        let mut files = BTreeSet::new();
        files.extend(all.filter_map(|frame| Some(frame.at?.file)));
        frames.files = files;
        frames
    }

    /// Whether a statement has a source line of its own. Stepping by line passes over those that do not.
    pub fn has_line(&self, statement: usize) -> bool {
        self.lined.get(statement) == Some(&statement)
    }

    /// The calls that nvcc inlined around a statement, from the outermost. Each is the callee, its copy's number, and
    /// the line that calls it. They are in the `.loc` with `-lineinfo`, and in the DWARF with `-G`.
    fn compiled(&self, statement: usize, place: &Place) -> Vec<(Arc<str>, usize, Origin)> {
        if !self.inlined[statement].is_empty() {
            let calls = self.inlined[statement].iter().map(|&index| (index, &self.dwarf.inlined[index]));
            return calls.map(|(index, it)| (it.function.clone(), index, it.call.clone())).collect();
        }
        let chain = std::iter::successors(place.inlining.as_deref(), |inner| inner.outer.as_deref());
        let mut calls =
            Vec::from_iter(chain.map(|it| (it.function.clone().unwrap_or_else(|| "??".into()), 0, it.call.clone())));
        calls.reverse();
        calls
    }

    /// The frames of a statement, from the outermost. A statement with no line has those of the one before it.
    pub fn at(&self, statement: usize) -> Vec<Frame> {
        let kernel = &self.program.kernel;
        let Some(&lined) = self.lined.get(statement) else { return Vec::new() };
        let Some((&own, primitives)) = self.bodies[statement].split_first() else { return Vec::new() };
        let name = |scope: usize| kernel.scopes[scope].function.clone().unwrap_or_default();
        let frame = |(function, entered), at: Option<Origin>| {
            let is_ptx =
                |file: &str| *file == *self.program.source.name || file.ends_with(".ptx") || file.ends_with(" (PTX)");
            let is_cuda = !matches!(entered, Entered::ByLinker(_)) && at.as_ref().is_some_and(|at| !is_ptx(&at.file));
            Frame { function, entered, at, is_cuda }
        };
        let (calls, line) =
            kernel.body[lined].place().map(|place| (self.compiled(lined, place), place.origin.clone())).unzip();
        let (mut frames, mut current) = (Vec::new(), (name(own), Entered::Called));
        for (callee, copy, call) in calls.unwrap_or_default() {
            frames.push(frame(std::mem::replace(&mut current, (callee, Entered::ByCompiler(copy))), Some(call)));
        }
        frames.push(frame(current, line));
        let in_primitive = kernel.body[statement].place().and_then(|place| place.inlined.as_ref());
        for scope in primitives {
            let at = in_primitive.filter(|_| Some(scope) == primitives.last()).map(|(_, at)| at.clone());
            frames.push(frame((name(*scope), Entered::ByLinker(*scope)), at));
        }
        frames
    }
}
