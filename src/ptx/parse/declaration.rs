//! Parses the declarations of registers and variables.

use super::lex::{Class, Token};
use super::{Parser, Result};
use crate::ptx::ast::{Declaration, Linkage, Modifier, Operand, Space, Type, Variable};

/// The size of the largest variable, which is more than any GPU has.
const MAX_VARIABLE_BYTES: u64 = 1 << 40;

/// The most zeros that may be added to pad short rows of initial values, over a whole module. Zeros at the end of a
/// variable are not stored, and do not count.
const MAX_IMPLIED_ZEROS: u64 = 1 << 20;

/// The part of a declaration that comes before its names, such as `.shared .align 16 .v2 .u32`.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The state space, or `None` for `.reg`.
    pub space: Option<Space>,
    pub ty: Type,
    /// The length of the vector: 2 for `.v2`, 4 for `.v4`, and 1 for a scalar.
    pub lanes: u64,
    pub is_half_pair: bool,
    is_opaque: bool,
    is_extern: bool,
    align: u64,
}

impl Shape {
    /// A variable of this shape that is not an array, and has no initial value. `offset` is that of its name.
    pub fn variable(self, name: &str, space: Space, offset: usize, at_module_scope: bool) -> Variable {
        let Self { ty, lanes, align, is_opaque, is_extern, .. } = self;
        let (name, bytes, initial) = (name.to_owned(), ty.bytes() * lanes, Vec::new());
        Variable { name, space, ty, align, bytes, initial, at_module_scope, is_extern, is_opaque, offset }
    }
}

impl<'a> Parser<'a> {
    /// Parses a declaration of one or more names. `start` is its first token, or the linkage that came before it.
    pub(super) fn declarations(&mut self, start: Token<'a>) -> Result<()> {
        let (first, linkage) = (self.peek(), Linkage::named(start.text).unwrap_or_default());
        let shape = Shape { is_extern: linkage == Linkage::Extern, ..self.shape()? };
        let (shape_end, at_module_scope) = (self.previous().end(), self.scopes.len() == 1);
        if shape.space.is_none() && at_module_scope {
            return self.fail(first, "registers must be declared inside a function");
        }
        let declared = self.list(";", |parser| {
            let (name, after_name) = (parser.take(Class::Word, "a name")?, parser.next);
            if parser.eat("<") {
                let count = parser.count()?;
                return parser.declare_family(name, count, shape).and_then(|()| parser.expect(">"));
            }
            let meaning = parser.register_or_variable(name, shape)?;
            if !at_module_scope {
                return parser.declare(name, meaning);
            }
            let variable = parser.declare_at_module_scope(name)?;
            let dimensions = parser.tokens[after_name..parser.next].iter().take_while(|token| token.text != "=");
            parser.declarations.push(Declaration {
                variable,
                linkage,
                start: start.offset,
                shape: first.offset..shape_end,
                declarator: name.offset..parser.peek().end(),
                dimensions: name.end()..dimensions.last().unwrap_or(&name).end(),
            });
            Ok(())
        });
        declared.map(drop)
    }

    /// Declares `name` as the variable that was just added, and returns its index. If the name has been declared
    /// already and either declaration is `.extern`, the two become one variable.
    fn declare_at_module_scope(&mut self, name: Token<'a>) -> Result<usize> {
        let last = self.variables.len() - 1;
        let id = match self.scopes[0].declared(name.text) {
            Some(&Operand::Variable(id, _)) if self.variables[id].is_extern || self.variables[last].is_extern => id,
            _ => return self.declare(name, Operand::Variable(last, 0)).map(|()| last),
        };
        let (new, old) = (self.variables.remove(last), &mut self.variables[id]);
        if (old.space, old.ty) != (new.space, new.ty) || (old.bytes != new.bytes && old.bytes.min(new.bytes) > 0) {
            return self.fail(name, format!("`{}` was declared with another state space, type or size", name.text));
        }
        let (align, bytes) = (old.align.max(new.align), old.bytes.max(new.bytes));
        if !new.is_extern {
            *old = new;
        }
        (old.align, old.bytes) = (align, bytes);
        Ok(id)
    }

    /// Skips the list after `.attribute`, such as `(.managed)`. No attribute changes what a kernel computes.
    pub(super) fn attributes(&mut self) -> Result<()> {
        self.expect("(")?;
        let attributes = self.list(")", |parser| {
            if parser.eat(".unified") {
                parser.expect("(").and_then(|()| parser.list(")", Self::count)).map(drop)
            } else {
                parser.expect(".managed")
            }
        });
        attributes.map(drop)
    }

    pub(super) fn shape(&mut self) -> Result<Shape> {
        let first = self.peek();
        let (mut storage, mut ty, mut lanes, mut align, mut pointer) = (None, None, 1, 1, false);
        while self.peek().class == Class::Directive {
            let token = self.advance();
            let is_late_alignment = token.text == ".align" && self.version >= Some((9, 0));
            if ty.is_some() && !pointer && token.text != ".ptr" && !is_late_alignment {
                self.object(token, "this must come before the type, as in `.shared .align 16 .v2 .u32`");
            }
            match &token.text[1..] {
                "align" => {
                    let bytes = self.count()?;
                    if !bytes.is_power_of_two() || bytes > 1 << 31 {
                        return self.fail(token, "an alignment must be a power of two, up to 2^31");
                    }
                    // After `.ptr`, `.align` describes the memory pointed to, not the parameter.
                    align = if pointer { align } else { bytes };
                }
                "attribute" => self.attributes()?,
                name if storage.is_none() && (name == "reg" || Space::named(name).is_some()) => storage = Some(token),
                _ if storage.is_none() => {
                    return self.fail(token, format!("`{:.40}` is not supported here", token.text));
                }
                "ptr" => pointer = true,
                name if pointer && (Space::named(name).is_some() || name.ends_with("ref")) => {}
                "v2" | "v4" => lanes = if token.text == ".v2" { 2 } else { 4 },
                name @ "f16x2" => ty = Some((Type::B32, name)),
                name @ ("texref" | "samplerref" | "surfref") => ty = Some((Type::U64, name)),
                name if let Some(named) = Type::named(name) => ty = Some((named, name)),
                _ => return self.fail(token, format!("`{:.40}` is not a supported type or attribute", token.text)),
            }
        }
        let Some((storage, (ty, written))) = storage.zip(ty) else {
            return self.unexpected(if self.peek().offset == first.offset { "a directive" } else { "a type" });
        };
        self.check_shape(storage, ty, lanes);
        Ok(Shape {
            space: Space::named(&storage.text[1..]),
            ty,
            lanes,
            is_half_pair: written == "f16x2",
            is_opaque: written.ends_with("ref"),
            is_extern: false,
            align: align.max(ty.bytes() * lanes),
        })
    }

    /// Parses what follows `name` in its declaration, and creates the register or the variable. The caller declares it.
    pub(super) fn register_or_variable(&mut self, name: Token<'a>, shape: Shape) -> Result<Operand> {
        let Some(space) = shape.space else { return Ok(self.new_register(self.scopes.len() - 1, name.text, shape)) };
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
        if shape.is_opaque && self.eat("=") {
            // These are the properties of a texture, such as `{ filter_mode = nearest }`.
            while self.peek().text != ";" && self.peek().class != Class::End {
                self.advance();
            }
        } else if !self.function.is_nested && self.eat("=") {
            self.initial_values(&mut initial, shape.ty, &parts, 0)?;
            let given = initial.len() as u64 * shape.ty.bytes();
            if bytes != 0 && given > bytes {
                return self
                    .fail(name, format!("`{}` has {bytes} bytes, but {given} bytes of initial values", name.text));
            }
            bytes = bytes.max(given);
        }
        let variable =
            Variable { bytes, initial, ..shape.variable(name.text, space, name.offset, self.scopes.len() == 1) };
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
        if self.eat("{") {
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
            let value = self.initial_value(depth)?;
            if !ty.agrees_with(if let Operand::Float(float) = value { float.ty() } else { Type::U64 }) {
                return self.fail(
                    first,
                    format!("this is not a value of type .{ty}; a float is written as `1.0` or `0f3F800000`"),
                );
            }
            values.push(value);
        }
        Ok(())
    }

    /// Parses one initial value: a constant, an address, or one byte of either, as in `0xFF00(generic(v) + 4)`.
    fn initial_value(&mut self, depth: usize) -> Result<Operand> {
        let first = self.within_depth(depth)?;
        if first.class == Class::End || self.tokens[self.next + 1].text != "(" {
            return self.operand(depth);
        }
        if first.text == "generic" {
            self.next += 2;
            let variable = self.operand(depth)?;
            self.expect(")")?;
            return Ok(Operand::Address(Box::new(variable), self.displacement(depth)?));
        }
        if first.class != Class::Number {
            return self.operand(depth);
        }
        let mask = self.count()?;
        let Some(byte) = (0..8).find(|byte| mask == 0xFF << (8 * byte)) else {
            return self.fail(first, "a mask must select one byte, as `0xFF00` does");
        };
        self.expect("(")?;
        let value = match self.initial_value(depth + 1)? {
            Operand::Immediate(bits) => Operand::Immediate(bits >> (8 * byte) & 0xFF),
            address => Operand::Modified(Box::new(address), Modifier::Byte(byte)),
        };
        self.expect(")").map(|()| value)
    }
}
