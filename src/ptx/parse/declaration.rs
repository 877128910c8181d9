//! Parses declarations: registers, variables and function headers.

use super::lex::{Class, Token};
use super::{Parser, Result};
use crate::ptx::ast::{Function, Operand, Space, Type, Variable};

/// The size of the largest variable.
const MAX_VARIABLE_BYTES: u64 = 1 << 32;

/// The most zeros that may be added to pad short rows of initial values, over a whole module. Zeros at the end of a
/// variable are not stored, and do not count.
const MAX_IMPLIED_ZEROS: u64 = 1 << 20;

/// The part of a declaration that comes before its names, such as `.shared .align 16 .v2 .u32`.
#[derive(Clone, Copy)]
struct Shape {
    /// The state space, or `None` for `.reg`.
    space: Option<Space>,
    ty: Type,
    /// The length of the vector: 2 for `.v2`, 4 for `.v4`, and 1 for a scalar.
    lanes: u64,
    align: u64,
}

impl<'a> Parser<'a> {
    /// Parses a declaration of one or more names. Its first token, `directive`, has already been consumed.
    pub(super) fn declarations(&mut self, directive: Token<'a>) -> Result<()> {
        let shape = self.shape(directive)?;
        if shape.space.is_none() && self.scopes.len() == 1 {
            return self.fail(directive, "registers must be declared inside a function");
        }
        self.list(";", |parser| parser.declarator(shape)).map(drop)
    }

    fn shape(&mut self, directive: Token<'a>) -> Result<Shape> {
        let space = Space::named(directive.text.trim_start_matches('.'));
        if directive.class != Class::Directive || (space.is_none() && directive.text != ".reg") {
            return self.fail(directive, format!("`{:.40}` is not supported here", directive.text));
        }
        let (mut ty, mut lanes, mut align, mut pointer) = (None, 1, 1, false);
        while self.peek().class == Class::Directive {
            let token = self.advance();
            if ty.is_some() && !pointer && token.text != ".ptr" {
                self.object(token, "this must come before the type, as in `.shared .align 16 .v2 .u32`");
            }
            match &token.text[1..] {
                "align" => {
                    let bytes = self.count()?;
                    if !bytes.is_power_of_two() || bytes > 1 << 16 {
                        return self.fail(token, "an alignment must be a power of two, up to 65536");
                    }
                    // After `.ptr`, `.align` describes the memory pointed to, not the parameter.
                    align = if pointer { align } else { bytes };
                }
                "ptr" => pointer = true,
                name if pointer && Space::named(name).is_some() => {}
                "v2" | "v4" => lanes = if token.text == ".v2" { 2 } else { 4 },
                name if Type::named(name).is_some() => ty = Type::named(name),
                _ => return self.fail(token, format!("`{:.40}` is not a supported type or attribute", token.text)),
            }
        }
        let Some(ty) = ty else { return self.unexpected("a type") };
        self.check_shape(directive, ty, lanes);
        Ok(Shape { space, ty, lanes, align: align.max(ty.bytes() * lanes) })
    }

    /// Parses and declares one name, with its count, dimensions or initial values. Returns the operand that it
    /// declares, or [`Operand::Sink`] for a family of registers such as `%r<100>`.
    fn declarator(&mut self, shape: Shape) -> Result<Operand> {
        let name = self.take(Class::Word, "a name")?;
        let declared = match shape.space {
            None if self.eat("<") => {
                let count = self.count()?;
                self.declare_family(name, count, shape.ty, shape.lanes)?;
                return self.expect(">").map(|()| Operand::Sink);
            }
            None => self.new_register(self.scopes.len() - 1, name.text, shape.ty, shape.lanes),
            Some(space) => self.variable(name, space, shape)?,
        };
        self.declare(name, declared.clone()).map(|()| declared)
    }

    fn variable(&mut self, name: Token<'a>, space: Space, shape: Shape) -> Result<Operand> {
        let mut dimensions = Vec::new();
        while self.eat("[") {
            dimensions.push(if self.peek().text == "]" { 0 } else { self.count()? });
            self.expect("]")?;
        }
        dimensions.extend((shape.lanes > 1).then_some(shape.lanes));
        // The number of values at each level of nesting: `[2][3][4]` gives 24, 12 and 4.
        let mut parts = dimensions;
        (1..parts.len()).rev().for_each(|side| parts[side - 1] = parts[side - 1].saturating_mul(parts[side]));
        let mut bytes = shape.ty.bytes().saturating_mul(parts.first().copied().unwrap_or(1));
        if bytes > MAX_VARIABLE_BYTES {
            return self.fail(name, format!("a variable is limited to {} GiB", MAX_VARIABLE_BYTES >> 30));
        }
        let mut initial = Vec::new();
        if self.eat("=") {
            self.initial_values(&mut initial, shape.ty, &parts, 0)?;
            let given = initial.len() as u64 * shape.ty.bytes();
            if bytes != 0 && given > bytes {
                return self
                    .fail(name, format!("`{}` has {bytes} bytes, but {given} bytes of initial values", name.text));
            }
            bytes = bytes.max(given);
        }
        let variable = Variable {
            name: name.text.to_owned(),
            space,
            ty: shape.ty,
            align: shape.align,
            bytes,
            initial,
            at_module_scope: self.scopes.len() == 1,
            offset: name.offset,
        };
        self.check_variable(name, &variable);
        self.variables.push(variable);
        Ok(Operand::Variable(self.variables.len() - 1, 0))
    }

    /// Parses a value, or a list of values in braces, and appends it to `values`. A short row is padded with zeros.
    fn initial_values(&mut self, values: &mut Vec<Operand>, ty: Type, parts: &[u64], depth: usize) -> Result<()> {
        let first = self.within_depth(depth)?;
        let is_misshapen = if first.text == "{" { depth >= parts.len() } else { depth == 0 && !parts.is_empty() };
        if is_misshapen {
            self.object(first, "the initial values of an array go in braces, and that of a scalar does not");
        }
        if self.eat("generic") {
            self.expect("(")?;
            let variable = self.operand(depth)?;
            self.expect(")")?;
            values.push(Operand::Address(Box::new(variable), self.displacement(depth)?));
        } else if self.eat("{") {
            let start = values.len();
            self.list("}", |parser| parser.initial_values(values, ty, parts, depth + 1))?;
            let row = parts.get(depth).filter(|_| depth > 0).copied().unwrap_or(0);
            let missing = row.saturating_sub((values.len() - start) as u64);
            self.zeros = self.zeros.saturating_add(missing);
            if self.zeros > MAX_IMPLIED_ZEROS {
                return self.fail(first, format!("short rows may omit at most {MAX_IMPLIED_ZEROS} values"));
            }
            values.resize(values.len() + missing as usize, Operand::Immediate(0));
        } else {
            let value = self.operand(depth)?;
            if !ty.agrees_with(if let Operand::Float(float) = value { float.ty() } else { Type::U64 }) {
                return self
                    .fail(first, format!("this is not a value of type .{ty}; a float is written as `0f3F800000`"));
            }
            values.push(value);
        }
        Ok(())
    }

    fn count(&mut self) -> Result<u64> {
        let token = self.take(Class::Number, "a number")?;
        self.integer(token)
    }

    fn parameters(&mut self) -> Result<Vec<Operand>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |parser| {
            if !matches!(parser.peek().text, ".reg" | ".param") {
                return parser.unexpected("`.reg` or `.param`");
            }
            let directive = parser.advance();
            let shape = parser.shape(directive)?;
            match parser.declarator(shape)? {
                Operand::Sink => parser.fail(directive, "a parameter cannot be a family such as `%r<4>`"),
                parameter => Ok(parameter),
            }
        })
    }

    /// Parses the rest of a function after `.entry` or `.func`. `start` is the first token of its declaration.
    pub(super) fn function(&mut self, start: Token<'a>, is_entry: bool) -> Result<Function> {
        self.open_scope();
        self.function.is_entry = is_entry;
        if !is_entry {
            self.function.results = self.parameters()?;
        }
        let name = self.take(Class::Word, "the function's name")?;
        self.function.name = name.text.to_owned();
        self.scope().node.function = Some(self.function.name.as_str().into());
        self.function.parameters = self.parameters()?;
        while self.peek().class == Class::Directive {
            self.tuning_directive()?;
        }
        if !self.eat(";") {
            self.expect("{")?;
            (self.function.defined, self.function.body_start) = (true, self.previous().end());
            self.body()?;
        }
        self.close_scope();
        self.function.span = start.offset..self.previous().end();
        self.check_names()?;
        self.check_function(name);
        Ok(std::mem::take(&mut self.function))
    }

    /// Parses one to three sizes. Missing ones are 1.
    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut sides = [1; 3];
        for side in &mut sides {
            *side = self.count()?.try_into().unwrap_or(u32::MAX);
            if !self.eat(",") {
                break;
            }
        }
        Ok(sides)
    }

    /// Parses one directive between a function's parameters and its body, such as `.maxntid 256`.
    fn tuning_directive(&mut self) -> Result<()> {
        let directive = self.advance();
        match directive.text {
            ".maxntid" => {
                let threads = self.dimensions()?.iter().fold(1u64, |all, &side| all.saturating_mul(side.into()));
                self.function.max_threads = Some(threads);
            }
            ".reqntid" => self.function.required_block = Some(self.dimensions()?),
            ".reqnctapercluster" => self.function.clusters.required = Some(self.dimensions()?),
            ".maxclusterrank" => self.function.clusters.max_blocks = Some(self.count()?),
            ".explicitcluster" => self.function.clusters.is_explicit = true,
            ".minnctapersm" | ".maxnctapersm" | ".maxnreg" => drop(self.count()?),
            ".pragma" => self.skip_past(";")?,
            ".noreturn" => {}
            other => return self.fail(directive, format!("`{other:.40}` is not supported on a function")),
        }
        Ok(())
    }

    /// Reports undeclared names in the function just parsed. A name that is not a register, a variable or a label must
    /// be a known function. The exception is a callee, which the linker may find among the primitives.
    fn check_names(&self) -> Result<()> {
        for instruction in self.function.instructions() {
            let callee = instruction.as_call().map(|(_, callee, _)| callee);
            let is_unknown = |name: &String| {
                let is_callee = callee.is_some_and(|callee| std::ptr::eq(callee, name.as_str()));
                !is_callee && !self.by_name.contains_key(name) && *name != self.function.name
            };
            let unknown = instruction.find_leaf(|leaf| matches!(leaf, Operand::Name(name) if is_unknown(name)));
            if let Some(Operand::Name(name)) = unknown {
                let span = instruction.place.span.clone();
                let within = self.source.text[span.clone()].rfind(name.as_str()).unwrap_or(0);
                return Err(self.source.error(span.start + within, format!("`{name}` is not declared")));
            }
        }
        Ok(())
    }
}
