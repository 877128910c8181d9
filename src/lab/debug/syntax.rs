//! Parses an [`Expression`].
//!
//! ```text
//! sum     = product, joined by + or -
//! product = factor, joined by *
//! factor  = -factor | &factor | (sum) | NUMBER | NAME | NAME[sum]...
//! ```

use super::Outcome;
use super::expression::{Element, Expression, Reader, resolve};
use super::format::{Format, Number};
use super::names::{Named, Scope};
use crate::emu::Location;
use crate::ptx::ast::{Space, Type};

/// The deepest nesting of brackets and signs.
const MAX_DEPTH: usize = 64;

/// Whether a character can be part of a name, such as `%tid.x` or `ns::table`.
pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_$%.:".contains(character)
}

/// An address, with what the source says about the memory there.
pub struct Target {
    pub space: Option<Space>,
    pub address: Expression,
    /// The type of the elements.
    pub element: Option<Type>,
    /// The size of the variable or the element, if the text names exactly one.
    pub bytes: Option<u64>,
}

impl Target {
    pub fn locate(&self, reader: Reader) -> Outcome<Location> {
        Ok(resolve(self.space, self.address.integer(reader)? as u64))
    }
}

struct Parser<'a> {
    scope: &'a Scope<'a>,
    rest: &'a str,
    depth: usize,
    /// The type of elements that the command's format gives.
    given: Option<Type>,
    /// Whether a variable or an element stands for its address, and not for its value.
    wants_address: bool,
    /// The element type and the size of the first variable or element whose address was taken.
    addressed: Option<(Option<Type>, Option<u64>)>,
}

fn literal(word: &str) -> Option<Number> {
    let hex = word.strip_prefix("0x").or(word.strip_prefix("0X"));
    let integer = hex.map_or(word.parse(), |digits| u64::from_str_radix(digits, 16)).ok();
    let is_decimal = word.starts_with(|c: char| c.is_ascii_digit() || c == '.') && word.contains(['.', 'e', 'E']);
    let float = || word.trim_end_matches('f').parse().ok().filter(|_| is_decimal).map(Number::double);
    integer.map(Number::integer).or_else(float)
}

fn joined(mut parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Expression {
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}

impl<'a> Parser<'a> {
    fn new(scope: &'a Scope<'a>, rest: &'a str, format: Format, wants_address: bool) -> Self {
        Self { scope, rest, depth: 0, given: format.ty(), wants_address, addressed: None }
    }

    fn eat(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expected<T>(&self, what: &str) -> Outcome<T> {
        Err(match self.rest.trim() {
            "" => format!("expected {what} at the end of the expression"),
            rest => format!("expected {what} before `{rest:.40}`"),
        })
    }

    fn whole(&mut self) -> Outcome<Expression> {
        let sum = self.sum()?;
        if self.rest.trim().is_empty() { Ok(sum) } else { self.expected("+, - or *") }
    }

    fn sum(&mut self) -> Outcome<Expression> {
        self.eat('+');
        let mut terms = vec![self.product()?];
        while self.eat('+') || self.rest.trim_start().starts_with('-') {
            terms.push(self.product()?);
        }
        Ok(joined(terms, Expression::Sum))
    }

    fn product(&mut self) -> Outcome<Expression> {
        let mut factors = vec![self.factor()?];
        while self.eat('*') {
            factors.push(self.factor()?);
        }
        Ok(joined(factors, Expression::Product))
    }

    /// Parses one level deeper, where names stand for their addresses if `wants_address`.
    fn nested(&mut self, wants_address: bool, part: fn(&mut Self) -> Outcome<Expression>) -> Outcome<Expression> {
        if self.depth == MAX_DEPTH {
            return Err(format!("an expression nests at most {MAX_DEPTH} deep"));
        }
        let outer = (self.depth, self.wants_address);
        (self.depth, self.wants_address) = (self.depth + 1, wants_address);
        let inner = part(self);
        (self.depth, self.wants_address) = outer;
        inner
    }

    /// The next name or number. The sign of an exponent, as in `1e-3`, is part of it.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end_from = |start: usize| text[start..].find(|c| !is_in_name(c)).map_or(text.len(), |end| start + end);
        let mut end = end_from(0);
        if text[end..].starts_with(['+', '-']) && literal(&text[..end_from(end + 1)]).is_some_and(Number::is_float) {
            end = end_from(end + 1);
        }
        self.rest = &text[end..];
        &text[..end]
    }

    fn factor(&mut self) -> Outcome<Expression> {
        if self.eat('-') {
            return Ok(Expression::Product(vec![self.nested(false, Self::factor)?, Expression::constant(-1)]));
        } else if self.eat('&') {
            let address = self.nested(true, Self::factor)?;
            let is_address = matches!(address, Expression::Variable(_) | Expression::AddressOf(_));
            return if is_address { Ok(address) } else { Err("only what is in memory has an address".into()) };
        } else if self.eat('(') {
            let inner = self.nested(self.wants_address, Self::sum)?;
            return if self.eat(')') { Ok(inner) } else { self.expected("`)`") };
        }
        let word = self.word();
        if word.is_empty() {
            return self.expected("a number or a name");
        } else if let Some(number) = literal(word) {
            return Ok(Expression::Number(number));
        }
        let named = self.scope.find(word)?;
        let mut subscripts = Vec::new();
        while self.eat('[') {
            subscripts.push(self.nested(false, Self::sum)?);
            if !self.eat(']') {
                return self.expected("`]`");
            }
        }
        if subscripts.is_empty() {
            return Ok(self.plain(named));
        }
        let element = Box::new(self.element(word, named, subscripts)?);
        if self.wants_address {
            self.addressed.get_or_insert((Some(element.ty), Some(element.ty.bytes())));
        }
        Ok(if self.wants_address { Expression::AddressOf(element) } else { Expression::Element(element) })
    }

    /// A name with no subscript. In PTX a variable's name is its address, and in CUDA C a scalar's name is its value.
    fn plain(&mut self, Named { value, shape, bytes, is_cuda }: Named) -> Expression {
        let is_in_memory = matches!(value, Expression::Variable(_));
        let scalar = shape.as_ref().and_then(|shape| shape.scalar()).filter(|_| is_in_memory);
        if is_cuda && self.wants_address && (is_in_memory || shape.as_ref().is_some_and(|shape| shape.is_pointer)) {
            self.addressed.get_or_insert((scalar.or(shape.map(|shape| shape.element)), bytes));
        } else if let Some(ty) = scalar.filter(|_| is_cuda) {
            return Expression::Element(Box::new(Element::first(value, ty)));
        }
        value
    }

    fn element(&self, name: &str, named: Named, subscripts: Vec<Expression>) -> Outcome<Element> {
        let Named { value: mut base, shape, mut bytes, .. } = named;
        if shape.as_ref().is_some_and(|shape| shape.is_pointer) && matches!(base, Expression::Variable(_)) {
            (base, bytes) = (Expression::Element(Box::new(Element::first(base, Type::U64))), None);
        }
        // In `print/g bytes[3]` the size is that of the elements. In `x/8xb words[3]` it is that of the values shown.
        let overrides = self.depth == 0 && !self.wants_address && subscripts.len() == 1;
        let (ty, rows) = match (&shape, self.given) {
            (Some(shape), Some(given)) if overrides && given.bits == shape.element.bits => (shape.element, &[][..]),
            (Some(shape), given) if given.is_none() || !overrides => {
                (shape.element, shape.dimensions.get(1..).unwrap_or_default())
            }
            (_, Some(given)) => (given, &[][..]),
            (_, None) => {
                return Err(format!(
                    "the type of `{name}`'s elements is not known; give their size, as in `print/w {name}[0]`"
                ));
            }
        };
        if subscripts.len() != rows.len() + 1 {
            return Err(format!("an element of `{name}` is written `{name}{}`", "[INDEX]".repeat(rows.len() + 1)));
        }
        let stride = |axis: usize| rows[axis..].iter().fold(1, |stride: u64, &row| stride.wrapping_mul(row));
        let term = |(axis, subscript)| Expression::Product(vec![subscript, Expression::constant(stride(axis))]);
        let index = Expression::Sum(subscripts.into_iter().enumerate().map(term).collect());
        Ok(Element { base, index, ty, count: bytes.map(|bytes| bytes / ty.bytes()) })
    }
}

impl Element {
    fn first(base: Expression, ty: Type) -> Self {
        Self { base, index: Expression::constant(0), ty, count: None }
    }
}

impl Scope<'_> {
    /// Parses an expression whose value is wanted.
    pub fn expression(&self, text: &str, format: Format) -> Outcome<Expression> {
        Parser::new(self, text, format, false).whole()
    }

    /// Parses `[SPACE] EXPRESSION`, which may be in brackets as in PTX. The default state space is that of the first
    /// variable in the expression. If there is no variable either, the address is generic.
    pub fn target(&self, text: &str, format: Format) -> Outcome<Target> {
        fn unbracketed(text: &str) -> &str {
            text.trim().strip_prefix('[').map_or(text.trim(), |inner| inner.strip_suffix(']').unwrap_or(inner).trim())
        }
        let text = unbracketed(text);
        let (first, rest) = text.split_at(text.find([' ', ':', '+', '[']).unwrap_or(text.len()));
        // CUDA C often calls its dynamic shared memory `shared`.
        let is_element = rest.starts_with('[') && self.find(first).is_ok();
        let space = Space::named(first).filter(|_| !is_element);
        let text = match space {
            Some(_) if rest.is_empty() => "0",
            Some(_) => unbracketed(rest.trim_start_matches(':')),
            None => text,
        };
        let mut parser = Parser::new(self, text, format, true);
        let address = parser.whole()?;
        let (element, bytes) = parser.addressed.unwrap_or_default();
        let bytes = bytes.filter(|_| matches!(address, Expression::Variable(_) | Expression::AddressOf(_)));
        Ok(Target { space: space.or(address.space()), address, element, bytes })
    }
}
