//! The kernel's variables and arguments, with the names and the types that they have in the source.
//!
//! PTX declares every array of CUDA C as bytes, under a mangled name. A variable's type is taken from the first of
//! these that has it: the [DWARF](super::dwarf) of `nvcc -G`, the [declaration](super::declarations) in the source
//! file, and the declaration in PTX. Only DWARF knows the variables of functions.

use super::Outcome;
use super::declarations::Declarations;
use super::frames::Frames;
use super::sources::Sources;
use crate::emu::program::Home;
use crate::emu::{Global, Grid, Location, spelling};
use crate::ptx::ast::{Space, Type};
use std::ops::Range;

/// The type of a scalar, of an array of scalars, or of a pointer to either.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub element: Type,
    /// The length of each dimension, from the outermost. A scalar has none. The first is 0 if it is not known, as it
    /// never is for a pointer.
    pub dimensions: Vec<u64>,
    pub is_pointer: bool,
}

impl Shape {
    pub fn new(element: Type, dimensions: Vec<u64>) -> Self {
        Self { element, dimensions, is_pointer: false }
    }

    /// The type of the variable itself, unless it is an array.
    pub fn scalar(&self) -> Option<Type> {
        if self.is_pointer { Some(Type::U64) } else { self.dimensions.is_empty().then_some(self.element) }
    }

    /// The shape of a pointer to this one. A pointer to a pointer has none.
    pub fn pointer(self) -> Option<Self> {
        let dimensions = [&[0], &self.dimensions[..]].concat();
        (!self.is_pointer).then_some(Self { dimensions, is_pointer: true, ..self })
    }

    /// Whether a variable of `bytes` bytes can have this shape.
    fn fits(&self, bytes: u64) -> bool {
        let known = self.dimensions.iter().filter(|&&length| length > 0);
        let size = known.fold(self.element.bytes(), |size, &length| size.saturating_mul(length));
        match self.scalar() {
            Some(ty) => ty.bytes() == bytes,
            None if self.dimensions[0] == 0 => bytes.is_multiple_of(size),
            None => bytes == size,
        }
    }
}

#[derive(Clone)]
pub enum Storage {
    Memory(Location),
    /// A parameter of the kernel, with its value.
    Argument(u64),
    /// A register, by its name in PTX.
    Register(String),
}

impl Storage {
    pub fn of(home: &Home, grid: &Grid) -> Self {
        match home.space {
            Space::Param => Self::Argument(grid.argument(home)),
            space => Self::Memory(Location { space, address: grid.address(home) }),
        }
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub storage: Storage,
    /// The size, or 0 if it is not known, as for dynamic shared memory.
    pub bytes: u64,
    pub shape: Option<Shape>,
    /// Whether `name` is from CUDA C.
    pub is_cuda: bool,
}

/// A variable or a parameter of a function.
#[derive(Clone)]
pub struct Local {
    pub variable: Variable,
    /// The statements at which the variable is in scope and has this storage.
    pub statements: Range<usize>,
    /// How many inlined calls deep it is within a function of the PTX.
    pub level: usize,
}

pub struct Variables {
    /// The variables that PTX declares. Each has a name that tells it from the others.
    pub statics: Vec<Variable>,
    /// The name in PTX of each of `statics`.
    symbols: Vec<String>,
    pub arguments: Vec<Variable>,
    /// A variable comes after those that it hides.
    locals: Vec<Local>,
    /// Whether the kernel is CUDA C that was compiled without `-G`.
    pub lacks_locals: bool,
}

impl Variables {
    pub fn new(grid: &Grid, frames: &Frames, sources: &Sources) -> Self {
        let (program, dwarf) = (&grid.program, &frames.dwarf);
        let is_cuda = !frames.files.is_empty();
        let texts = Vec::from_iter(frames.files.iter().filter_map(|file| sources.text(file).ok()));
        let declarations = Declarations::new(texts.iter().map(|text| &**text));
        let homes = Vec::from_iter(program.layout.homes.iter().filter(|home| home.space != Space::Param));
        // A program does not keep the types of its variables.
        let module = homes.first().and_then(|_| crate::ptx::parse(&program.source).ok());
        let in_ptx = |home: &Home| {
            let declared =
                module.as_ref()?.variables.iter().find(|it| it.name == home.name && it.bytes == home.bytes)?;
            let dimensions = if declared.bytes == declared.ty.bytes() { vec![] } else { vec![0] };
            let says_nothing = declared.ty.bits > 64 || Type::named("b8") == Some(declared.ty);
            (!says_nothing).then(|| Shape::new(declared.ty, dimensions))
        };
        let variable = |home: &Home, name: String, shape: Option<Shape>, is_cuda: bool| Variable {
            name,
            storage: Storage::of(home, grid),
            bytes: home.bytes,
            shape,
            is_cuda,
        };

        let symbols = Vec::from_iter(homes.iter().map(|home| &*home.name));
        let statics = homes.iter().zip(spelling::distinct(&symbols)).map(|(home, name)| {
            let declared = || declarations.variable(&spelling::spelled(&home.name));
            let shape = dwarf.statics.get(&home.name).map_or_else(declared, |known| known.shape.clone());
            variable(home, name, shape.filter(|shape| shape.fits(home.bytes)).or_else(|| in_ptx(home)), is_cuda)
        });
        let parameters = &program.layout.parameters;
        let signature = declarations.parameters(&spelling::spelled(&program.kernel.name), parameters.len());
        let arguments = parameters.iter().enumerate().map(|(index, home)| {
            let known = dwarf.statics.get(&home.name).map(|known| (known.name.clone(), known.shape.clone()));
            match known.or_else(|| Some(signature.as_ref()?[index].clone())) {
                Some((name, shape)) => variable(home, name, shape.filter(|shape| shape.fits(home.bytes)), true),
                None => variable(home, spelling::spelled(&home.name), None, false),
            }
        });
        Self {
            statics: statics.collect(),
            symbols: symbols.into_iter().map(str::to_owned).collect(),
            arguments: arguments.collect(),
            locals: dwarf.locals.clone(),
            lacks_locals: is_cuda && dwarf.locals.is_empty(),
        }
    }

    /// The variables of functions that are in scope at a statement, from the innermost outwards, leaving out those that
    /// are more than `level` inlined calls deep.
    pub fn locals(&self, statement: usize, level: usize) -> impl Iterator<Item = &Variable> {
        let is_visible = move |local: &&Local| local.statements.contains(&statement) && local.level <= level;
        self.locals.iter().rev().filter(is_visible).map(|local| &local.variable)
    }

    /// The static variable or the argument that `typed` means in the function whose symbol is `function`. It is an
    /// error if it could mean several.
    pub fn find(&self, typed: &str, function: Option<&str>) -> Outcome<Option<&Variable>> {
        let mut symbols = Vec::from_iter(self.symbols.iter().map(String::as_str));
        symbols.retain(|&symbol| spelling::find(&[symbol], typed, "variable").is_ok());
        // The mangled name of a function's static variable starts with that of the function.
        let prefix = function.map(|function| match function.strip_prefix("_Z") {
            Some(mangled) => format!("_ZZ{mangled}E"),
            None => format!("_ZZ{}{function}E", function.len()),
        });
        let own = symbols.iter().copied().filter(|symbol| prefix.as_ref().is_some_and(|it| symbol.starts_with(it)));
        let own = Vec::from_iter(own);
        let argument = self.arguments.iter().find(|argument| argument.name == typed);
        if own.is_empty() && (argument.is_some() || symbols.is_empty()) {
            return Ok(argument);
        }
        let symbol = spelling::find(if own.is_empty() { &symbols } else { &own }, typed, "variable")?;
        Ok(self.symbols.iter().position(|other| other == symbol).map(|index| &self.statics[index]))
    }

    /// Describes a location as [`Grid::describe`] does, but with the names from the source. The variables of functions
    /// are those that are in scope at `statement`.
    pub fn describe(&self, at: Location, statement: usize, grid: &Grid, global: &Global) -> String {
        let buffer = global.buffer(at.address).filter(|_| at.space == Space::Global).map(|buffer| buffer.address());
        let buffer = buffer.filter(|start| !grid.buffer_names.contains_key(start));
        let offset = |variable: &Variable| match variable.storage {
            Storage::Memory(start) if start.space == at.space => {
                let is_dynamic = variable.bytes == 0 && at.space == Space::Shared;
                at.address.checked_sub(start.address).filter(|&offset| offset < variable.bytes || is_dynamic)
            }
            Storage::Argument(start) if Some(start) == buffer => Some(at.address - start),
            _ => None,
        };
        let mut all = self.locals(statement, usize::MAX).chain(&self.statics).chain(&self.arguments);
        match all.find_map(|variable| Some((&variable.name, offset(variable)?))) {
            Some((name, offset)) => format!("{} memory at {name} + {offset}", at.space.name()),
            None => grid.describe(at, global),
        }
    }
}
