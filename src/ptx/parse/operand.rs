//! Parses operands.

use super::lex::{Class, Token};
use super::scope::component;
use super::{MAX_DEPTH, Parser, Result};
use crate::ptx::ast::{Modifier, Operand};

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

/// Whether a name that nothing declares is taken to be a special register. Most names that end in a digit, such as
/// `%r7`, are undeclared registers instead.
fn is_special(name: &str) -> bool {
    name.starts_with('%')
        && (!name.ends_with(|c: char| c.is_ascii_digit())
            || ["%clock64", "%envreg", "%pm", "%reserved_smem_"].iter().any(|stem| name.starts_with(stem)))
}

/// Whether `suffix` selects bytes or half-words for a video instruction, as `.b0` and `.h10` do.
fn is_selector(suffix: &str) -> bool {
    let digits = suffix.strip_prefix(".b").or(suffix.strip_prefix(".h"));
    digits.is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit()))
}

fn modified(operand: Operand, modifier: Modifier) -> Operand {
    Operand::Modified(Box::new(operand), modifier)
}

impl<'a> Parser<'a> {
    pub(super) fn operand(&mut self, depth: usize) -> Result<Operand> {
        let token = self.within_depth(depth)?;
        if self.eat("{") {
            let vector = Operand::Vector(self.list("}", |parser| parser.operand(depth + 1))?);
            return Ok(if self.eat("|") { Operand::Pair(vec![vector, self.operand(depth + 1)?]) } else { vector });
        }
        // Only a call has lists. Anywhere else, `(` opens a constant expression.
        if token.text == "(" && self.is_in_call && depth == 0 {
            self.advance();
            return self.list(")", |parser| parser.passed(depth + 1)).map(Operand::List);
        }
        if self.eat("[") {
            return self.address(depth);
        }
        if matches!(token.text, "!" | "-") && self.tokens[self.next + 1].is_name() {
            self.advance();
            return if token.text == "!" { self.predicate(true) } else { Ok(modified(self.name(), Modifier::Minus)) };
        }
        if !token.is_name() {
            return self.constant(depth);
        }
        match self.name() {
            array @ Operand::Variable(..) if self.eat("[") => {
                let index = self.operand(depth + 1)?;
                self.expect("]").map(|()| Operand::Element(vec![array, index]))
            }
            Operand::Variable(variable, _) => Ok(Operand::Variable(variable, self.displacement(depth)?)),
            first if self.peek().class != Class::Punctuation => Ok(first),
            first if self.eat("|") => Ok(Operand::Pair(vec![first, self.operand(depth + 1)?])),
            base @ (Operand::Register(_) | Operand::Special(_)) if self.peek().text == "+" => {
                if token.text.contains('.') {
                    self.object(
                        token,
                        "a constant cannot be added to a part of a vector; `mov` it to a register first",
                    );
                }
                Ok(modified(base, Modifier::Plus(self.displacement(depth)?)))
            }
            named => Ok(named),
        }
    }

    /// Parses the rest of an address after its `[`.
    fn address(&mut self, depth: usize) -> Result<Operand> {
        let first = self.peek();
        if first.text.split_once('.').is_some_and(|(vector, _)| self.lookup(vector).is_some()) {
            self.object(first, "an address cannot be a part of a vector; `mov` it to a register first");
        }
        let base = if first.is_name() { self.name() } else { self.operand(depth + 1)? };
        let address = Operand::Address(Box::new(base), self.displacement(depth)?);
        if self.eat(",") {
            let rest = self.list("]", |parser| parser.operand(depth + 1))?;
            return Ok(Operand::Indexed([vec![address], rest].concat()));
        }
        self.expect("]")?;
        Ok(if self.eat(".unified") { modified(address, Modifier::Suffix(".unified".into())) } else { address })
    }

    /// Parses the name of a predicate, which follows a `!` if it is `negated`.
    pub(super) fn predicate(&mut self, negated: bool) -> Result<Operand> {
        let name = self.take(Class::Word, "a predicate")?;
        match self.meaning(name.text) {
            Operand::Register(id) => Ok(if negated { Operand::Not(id) } else { Operand::Register(id) }),
            special @ Operand::Special(_) if name.text == "%is_explicit_cluster" => {
                Ok(if negated { modified(special, Modifier::Not) } else { special })
            }
            _ => self.fail(name, format!("`{}` is not a predicate register", name.text)),
        }
    }

    /// Parses a result or an argument of a call.
    fn passed(&mut self, depth: usize) -> Result<Operand> {
        let (first, value) = (self.peek(), self.operand(depth)?);
        if first.text == "{" || matches!(value, Operand::Not(_) | Operand::Modified(..) | Operand::Element(_)) {
            self.object(first, "a call takes only names and constants; put this value in a register first");
        }
        Ok(value)
    }

    /// The next token, or an error if `depth` levels of nesting are too many.
    pub(super) fn within_depth(&self, depth: usize) -> Result<Token<'a>> {
        let token = self.peek();
        if depth > MAX_DEPTH { self.fail(token, format!("operands nest at most {MAX_DEPTH} deep")) } else { Ok(token) }
    }

    /// Parses a name, with the part of a vector or the selector that follows it.
    pub(super) fn name(&mut self) -> Operand {
        let text = self.advance().text;
        if self.peek().class == Class::Directive {
            let suffix = self.advance().text;
            return self.part(text, suffix);
        }
        self.meaning(text)
    }

    fn meaning(&mut self, text: &'a str) -> Operand {
        match self.lookup(text) {
            Some(meaning) => meaning,
            None if text == "_" => Operand::Sink,
            None if let Some(dot) = text.find('.') => self.part(&text[..dot], &text[dot..]),
            None if is_special(text) && !self.by_name.contains_key(text) => Operand::Special(text.to_owned()),
            None => Operand::Name(text.to_owned()),
        }
    }

    /// What the name `whole` means when `suffix` follows it.
    fn part(&mut self, whole: &'a str, suffix: &str) -> Operand {
        match self.lookup(whole) {
            Some(Operand::Vector(ref parts))
                if let Some(part) = component(&suffix[1..]).and_then(|at| parts.get(at)) =>
            {
                part.clone()
            }
            Some(register @ Operand::Register(_)) if is_selector(suffix) => {
                modified(register, Modifier::Suffix(suffix.into()))
            }
            None if is_special(whole) => match component(&suffix[1..]) {
                Some(index) => Operand::Special(format!("{whole}.{}", &"xyzw"[index..=index])),
                None => Operand::Special(format!("{whole}{suffix}")),
            },
            _ => Operand::Name(format!("{whole}{suffix}")),
        }
    }
}
