//! What all the checkers know about the launch that they watch.

use super::variables::Variables;
use crate::emu::{Global, Grid, Location, Program};
use crate::lab::catalog::Role;
use std::collections::{BTreeMap, HashMap};

/// The role of each of a job's buffers, by address. The buffer that holds a module's variables has none.
pub type Roles = BTreeMap<u64, Role>;

pub struct Launch<'a> {
    pub grid: &'a Grid,
    pub global: &'a Global,
    roles: &'a Roles,
    pub variables: Variables<'a>,
    /// Whether the PTX says which lines of another file it was compiled from.
    pub has_source_lines: bool,
    /// For each operation, the first operation from the same source line.
    lines: Vec<usize>,
    /// For each register, the first register from the same declaration. A function has new ones each time it is
    /// inlined.
    declarations: Vec<usize>,
}

fn lines(program: &Program) -> Vec<usize> {
    let mut firsts = HashMap::new();
    let line = |at| {
        program.place(at).map(|place| (place.outside_libraries(), place.inlined.as_ref().map(|(_, origin)| origin)))
    };
    (0..program.operations.len()).map(|at| *firsts.entry(line(at)).or_insert(at)).collect()
}

fn declarations(Program { kernel, .. }: &Program) -> Vec<usize> {
    // The entry after the last register is for the carry flag.
    let (mut declarations, mut firsts) = (Vec::from_iter(0..=kernel.registers.len()), HashMap::new());
    for scope in kernel.scopes.iter().filter(|scope| scope.function.is_some()) {
        for &id in &scope.registers {
            declarations[id] = *firsts.entry((&scope.function, kernel.registers[id].source_name())).or_insert(id);
        }
    }
    declarations
}

impl<'a> Launch<'a> {
    pub fn new(grid: &'a Grid, global: &'a Global, roles: &'a Roles) -> Self {
        let (lines, declarations) = (lines(&grid.program), declarations(&grid.program));
        let mut places = grid.program.kernel.instructions().map(|instruction| &instruction.place);
        let has_source_lines = places.any(|place| place.origin.file != grid.program.source.name);
        Self { grid, global, roles, variables: Variables::new(grid, global), has_source_lines, lines, declarations }
    }

    /// A number for the source line of the operation `at`, which its unrolled copies share.
    pub fn line(&self, at: usize) -> usize {
        self.lines[at]
    }

    /// A number for the declaration of a register, which its inlined copies share.
    pub fn declaration(&self, register: usize) -> usize {
        self.declarations[register]
    }

    /// The role of the buffer that holds a global address.
    pub fn role(&self, address: u64) -> Option<Role> {
        self.roles.get(&self.global.buffer(address)?.address()).copied()
    }

    /// Whether a global address is in an input or an output, and not in a table or a variable of the module.
    pub fn is_data(&self, address: u64) -> bool {
        self.role(address).is_some_and(|role| role != Role::Const)
    }

    pub fn describe(&self, at: Location) -> String {
        self.grid.describe(at, self.global)
    }
}
