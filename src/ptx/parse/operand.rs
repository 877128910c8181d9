//! Parses operands.

use super::lex::{Class, Token};
use super::{MAX_DEPTH, Parser, Result};
use crate::ptx::ast::Operand;

/// Parses an integer literal: decimal, hexadecimal (`0x`), binary (`0b`) or octal, with an optional `U` at the end.
pub fn integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        [b'0', _, ..] => (8, &text[1..]),
        _ => (10, text),
    };
    u64::from_str_radix(digits, radix).ok()
}

impl<'a> Parser<'a> {
    pub(super) fn operand(&mut self, depth: usize) -> Result<Operand> {
        let token = self.within_depth(depth)?;
        if self.eat("{") {
            return self.list("}", |parser| parser.operand(depth + 1)).map(Operand::Vector);
        }
        if token.text == "(" && !self.starts_expression() {
            self.advance();
            return self.list(")", |parser| parser.passed(depth + 1)).map(Operand::List);
        }
        if self.eat("[") {
            if self.peek().text.split_once('.').is_some_and(|(vector, _)| self.lookup(vector).is_some()) {
                self.object(self.peek(), "an address cannot be a part of a vector; `mov` it to a register first");
            }
            let (base, offset) = match self.operand(depth + 1)? {
                Operand::Variable(variable, offset) => (Operand::Variable(variable, 0), offset),
                base => (base, self.displacement(depth)?),
            };
            let address = Operand::Address(Box::new(base), offset);
            if self.eat(",") {
                let rest = self.list("]", |parser| parser.operand(depth + 1))?;
                return Ok(Operand::Indexed([vec![address], rest].concat()));
            }
            return self.expect("]").map(|()| address);
        }
        if self.eat("!") {
            let name = self.take(Class::Word, "a predicate")?;
            return match self.lookup(name.text) {
                Some(Operand::Register(id)) => Ok(Operand::Not(id)),
                _ => self.fail(name, format!("`{}` is not a predicate register", name.text)),
            };
        }
        if token.class != Class::Word || token.text == "WARP_SZ" {
            return self.constant(depth);
        }
        match self.name() {
            Operand::Variable(variable, _) => Ok(Operand::Variable(variable, self.displacement(depth)?)),
            first if self.eat("|") => Ok(Operand::Pair(vec![first, self.operand(depth + 1)?])),
            named => Ok(named),
        }
    }

    /// Parses a result or an argument of a call.
    fn passed(&mut self, depth: usize) -> Result<Operand> {
        if matches!(self.peek().text, "{" | "!") {
            self.object(self.peek(), "a call takes only names and constants; put this value in a register first");
        }
        self.operand(depth)
    }

    /// The next token, or an error if `depth` levels of nesting are too many.
    pub(super) fn within_depth(&self, depth: usize) -> Result<Token<'a>> {
        let token = self.peek();
        if depth > MAX_DEPTH { self.fail(token, format!("operands nest at most {MAX_DEPTH} deep")) } else { Ok(token) }
    }

    /// Whether the next token, a `(`, opens a constant expression such as `(1 << 24) - 1`, and not a list. Only a call
    /// has lists: its results follow the mnemonic, and its arguments follow the callee.
    fn starts_expression(&self) -> bool {
        let is_call = |token: Token| token.class == Class::Word && token.text.split('.').next() == Some("call");
        let before = |back: usize| self.tokens[self.next.saturating_sub(back)];
        let after_callee =
            before(1).text == "," && (is_call(before(3)) || (before(3).text, before(4).text) == (",", ")"));
        !(is_call(before(1)) || (after_callee && before(2).class == Class::Word))
    }

    fn name(&mut self) -> Operand {
        let text = self.advance().text;
        // Most names that end in a digit, such as `%r7`, are undeclared registers and not special ones.
        let is_special = (text.starts_with('%') && !text.ends_with(|c: char| c.is_ascii_digit()))
            || text == "%clock64"
            || text.starts_with("%reserved_smem_")
            || text.starts_with("%envreg");
        match self.lookup(text) {
            Some(meaning) => meaning,
            None if text == "_" => Operand::Sink,
            None if is_special => Operand::Special(text.to_owned()),
            None => Operand::Name(text.to_owned()),
        }
    }
}
