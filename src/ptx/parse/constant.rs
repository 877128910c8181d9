//! Parses and evaluates constant expressions. As in C, an integer is signed or unsigned, which decides what `>>` and
//! `/` do with it. Integers have 64 bits, and floats are doubles. No operator mixes the two.

use super::lex::{Class, Token};
use super::operand::integer;
use super::{Parser, Result};
use crate::ptx::ast::{Float, Operand};

/// How tightly a binary operator binds, as in C, or `None` if `operator` is not one.
fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 0,
        "&&" => 1,
        "|" => 2,
        "^" => 3,
        "&" => 4,
        "==" | "!=" => 5,
        "<" | ">" | "<=" | ">=" => 6,
        "<<" | ">>" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        _ => return None,
    })
}

/// The result of `operator`, if it is a comparison.
fn compare<T: PartialOrd>(operator: &str, left: T, right: T) -> Option<Constant> {
    Some(truth(match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        ">" => left > right,
        "<=" => left <= right,
        ">=" => left >= right,
        _ => return None,
    }))
}

fn truth(holds: bool) -> Constant {
    Constant::Integer { bits: holds.into(), unsigned: false }
}

fn double(value: f64) -> Constant {
    Constant::Float(Float::Double(value.to_bits()))
}

#[derive(Clone, Copy)]
enum Constant {
    Integer { bits: i64, unsigned: bool },
    Float(Float),
}

impl Parser<'_> {
    /// Parses a constant expression as an operand.
    pub(super) fn constant(&mut self, depth: usize) -> Result<Operand> {
        Ok(match self.expression(depth)? {
            Constant::Integer { bits, .. } => Operand::Immediate(bits),
            Constant::Float(float) => Operand::Float(float),
        })
    }

    /// Parses the `+ 8` of `[base + 8]`. Returns zero if there is no displacement.
    pub(super) fn displacement(&mut self, depth: usize) -> Result<i64> {
        let sign = self.peek();
        if !matches!(sign.text, "+" | "-") {
            return Ok(0);
        }
        if sign.text == "-" && self.previous().class != Class::Number {
            self.object(sign, "PTX writes a negative offset with a plus sign, as in `[x + -4]`");
        }
        self.expression(depth).and_then(|offset| self.integer_for(sign, offset)).map(|(bits, _)| bits)
    }

    /// The bits of an operand of `operator`, and whether it is unsigned.
    fn integer_for(&self, operator: Token, operand: Constant) -> Result<(i64, bool)> {
        match operand {
            Constant::Integer { bits, unsigned } => Ok((bits, unsigned)),
            Constant::Float(_) => {
                self.fail(operator, format!("`{}` cannot be applied to this float; write the result", operator.text))
            }
        }
    }

    fn expression(&mut self, depth: usize) -> Result<Constant> {
        let (condition, operator) = (self.operations(0, depth)?, self.peek());
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.expression(depth + 1)?;
        self.expect(":")?;
        let if_false = self.expression(depth + 1)?;
        self.integer_for(operator, if_true).and(self.integer_for(operator, if_false))?;
        Ok(if self.integer_for(operator, condition)?.0 != 0 { if_true } else { if_false })
    }

    /// Parses terms that are joined by operators whose precedence is at least `lowest`.
    fn operations(&mut self, lowest: u8, depth: usize) -> Result<Constant> {
        let mut value = self.term(depth)?;
        while let Some(level) = precedence(self.peek().text).filter(|&level| level >= lowest) {
            let operator = self.advance();
            let right = self.operations(level + 1, depth)?;
            value =
                self.on_floats(operator, value, right).unwrap_or_else(|| self.on_integers(operator, value, right))?;
        }
        Ok(value)
    }

    /// Applies `operator`, if both operands are floats and it takes floats.
    fn on_floats(&self, operator: Token, left: Constant, right: Constant) -> Option<Result<Constant>> {
        let (Constant::Float(left), Constant::Float(right)) = (left, right) else { return None };
        let [left, right] = [left, right].map(|float| f64::from_bits(float.bits(64) as u64));
        Some(Ok(match operator.text {
            "+" => double(left + right),
            "-" => double(left - right),
            "*" => double(left * right),
            "/" if right == 0.0 => return Some(self.fail(operator, "this constant divides by zero")),
            "/" => double(left / right),
            other => compare(other, left, right)?,
        }))
    }

    fn on_integers(&self, operator: Token, left: Constant, right: Constant) -> Result<Constant> {
        let (left, left_unsigned) = self.integer_for(operator, left)?;
        let (right, right_unsigned) = self.integer_for(operator, right)?;
        // Unlike C, PTX always takes a remainder of unsigned values.
        let unsigned =
            left_unsigned || (right_unsigned && !matches!(operator.text, "<<" | ">>")) || operator.text == "%";
        let value = |bits: i64| if unsigned { i128::from(bits as u64) } else { bits.into() };
        if let Some(result) = compare(operator.text, value(left), value(right)) {
            return Ok(result);
        }
        let bits = match operator.text {
            "||" => return Ok(truth(left != 0 || right != 0)),
            "&&" => return Ok(truth(left != 0 && right != 0)),
            "|" => left | right,
            "^" => left ^ right,
            "&" => left & right,
            // ptxas takes the count of a shift modulo 64.
            "<<" => left.wrapping_shl(right as u32),
            ">>" => (value(left) >> (right & 63)) as i64,
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            _ if right == 0 => return self.fail(operator, "this constant divides by zero"),
            "%" => (value(left) % value(right)) as i64,
            _ => (value(left) / value(right)) as i64,
        };
        Ok(Constant::Integer { bits, unsigned })
    }

    fn term(&mut self, depth: usize) -> Result<Constant> {
        let token = self.within_depth(depth)?;
        if token.class != Class::Number && !["-", "+", "~", "!", "(", "WARP_SZ"].contains(&token.text) {
            return self.unexpected("an operand");
        }
        let integer = |parser: &mut Self| parser.term(depth + 1).and_then(|operand| parser.integer_for(token, operand));
        match self.advance().text {
            "(" if matches!(self.peek().text, ".s64" | ".u64") => {
                let unsigned = self.advance().text == ".u64";
                self.expect(")")?;
                Ok(Constant::Integer { bits: integer(self)?.0, unsigned })
            }
            "(" => self.expression(depth + 1).and_then(|value| self.expect(")").map(|()| value)),
            "+" => self.term(depth + 1),
            "-" => match self.term(depth + 1)? {
                // ptxas takes an operator on a `0f` constant only in parentheses.
                Constant::Float(float) if float.ty().bits == 64 || self.previous().text == ")" => {
                    Ok(Constant::Float(Float::Double(float.bits(64) as u64 ^ 1 << 63)))
                }
                operand => {
                    let (bits, unsigned) = self.integer_for(token, operand)?;
                    Ok(Constant::Integer { bits: bits.wrapping_neg(), unsigned })
                }
            },
            "~" => Ok(Constant::Integer { bits: !integer(self)?.0, unsigned: true }),
            "!" => Ok(truth(integer(self)?.0 == 0)),
            "WARP_SZ" => Ok(Constant::Integer { bits: 32, unsigned: false }),
            _ => self.literal(token),
        }
    }

    /// An integer, or a float in decimal or in its hexadecimal `0f` or `0d` form.
    fn literal(&self, token: Token) -> Result<Constant> {
        let float = match token.text.split_at_checked(2) {
            Some(("0f" | "0F", digits)) => {
                if precedence(self.peek().text).is_some() {
                    return self.fail(token, "an operator cannot be applied to a `0f` constant; write the result");
                }
                u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 8).map(Float::Single)
            }
            Some(("0d" | "0D", digits)) => {
                u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16).map(Float::Double)
            }
            start if token.text.contains(['.', 'e', 'E']) && !matches!(start, Some(("0x" | "0X", _))) => {
                let message = || format!("`{:.40}` is not a float such as `1.5e-3` that fits a double", token.text);
                let value = token.text.parse().ok().filter(|&value: &f64| value.is_normal() || value == 0.0);
                return value.map(double).ok_or_else(|| self.source.error(token.offset, message()));
            }
            _ => {
                let bits = self.integer(token)? as i64;
                return Ok(Constant::Integer { bits, unsigned: bits < 0 || token.text.ends_with('U') });
            }
        };
        let message = "a float has 8 hexadecimal digits after `0f`, or 16 after `0d`";
        float.map(Constant::Float).ok_or_else(|| self.source.error(token.offset, message))
    }

    /// Parses a size or a count, which cannot be an expression.
    pub(super) fn count(&mut self) -> Result<u64> {
        if self.eat("WARP_SZ") {
            return Ok(32);
        }
        let token = self.take(Class::Number, "a number")?;
        self.integer(token)
    }

    pub(super) fn integer(&self, token: Token) -> Result<u64> {
        let message = || format!("`{:.40}` is not an integer of at most 64 bits", token.text);
        integer(token.text).ok_or_else(|| self.source.error(token.offset, message()))
    }
}
