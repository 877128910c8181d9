//! Parses and evaluates constant expressions. As in C, an integer is signed or unsigned, which decides what `>>` and
//! `/` do with it. Integers have 64 bits.

use super::lex::{Class, Token};
use super::operand::integer;
use super::{Parser, Result};
use crate::ptx::ast::{Float, Operand};

/// The binary operators, from the lowest precedence to the highest, as in C.
const PRECEDENCE: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/"]];

#[derive(Clone, Copy)]
enum Constant {
    Integer { bits: i64, unsigned: bool },
    Float(Float),
}

impl Parser<'_> {
    /// Parses a constant expression as an operand.
    pub(super) fn constant(&mut self, depth: usize) -> Result<Operand> {
        Ok(match self.expression(0, depth)? {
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
        self.expression(0, depth).and_then(|offset| self.integer_for(sign, offset)).map(|(bits, _)| bits)
    }

    /// The bits of an operand of `operator`, and whether it is unsigned.
    fn integer_for(&self, operator: Token, operand: Constant) -> Result<(i64, bool)> {
        match operand {
            Constant::Integer { bits, unsigned } => Ok((bits, unsigned)),
            Constant::Float(float) => {
                self.fail(operator, format!("`{}` cannot be applied to `{float}`; write the result", operator.text))
            }
        }
    }

    fn expression(&mut self, level: usize, depth: usize) -> Result<Constant> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.term(depth) };
        let mut value = self.expression(level + 1, depth)?;
        while operators.contains(&self.peek().text) {
            let operator = self.advance();
            let operand = self.expression(level + 1, depth)?;
            let (left, left_unsigned) = self.integer_for(operator, value)?;
            let (right, right_unsigned) = self.integer_for(operator, operand)?;
            let unsigned = left_unsigned || (right_unsigned && !matches!(operator.text, "<<" | ">>"));
            let bits = match operator.text {
                "|" => left | right,
                "^" => left ^ right,
                "&" => left & right,
                // ptxas takes the count of a shift modulo 64.
                "<<" => left.wrapping_shl(right as u32),
                ">>" if unsigned => (left as u64).wrapping_shr(right as u32) as i64,
                ">>" => left.wrapping_shr(right as u32),
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                _ if right == 0 => return self.fail(operator, "this constant divides by zero"),
                _ if unsigned => (left as u64 / right as u64) as i64,
                _ => left.wrapping_div(right),
            };
            value = Constant::Integer { bits, unsigned };
        }
        Ok(value)
    }

    fn term(&mut self, depth: usize) -> Result<Constant> {
        let token = self.within_depth(depth)?;
        if token.class != Class::Number && !["-", "+", "~", "(", "WARP_SZ"].contains(&token.text) {
            return self.unexpected("an operand");
        }
        match self.advance().text {
            "(" => self.expression(0, depth + 1).and_then(|value| self.expect(")").map(|()| value)),
            "+" => self.term(depth + 1),
            "-" => match self.term(depth + 1)? {
                Constant::Float(Float::Double(bits)) => Ok(Constant::Float(Float::Double(bits ^ 1 << 63))),
                operand => {
                    let (bits, unsigned) = self.integer_for(token, operand)?;
                    Ok(Constant::Integer { bits: bits.wrapping_neg(), unsigned })
                }
            },
            "~" => {
                let (bits, _) = self.term(depth + 1).and_then(|operand| self.integer_for(token, operand))?;
                Ok(Constant::Integer { bits: !bits, unsigned: true })
            }
            "WARP_SZ" => Ok(Constant::Integer { bits: 32, unsigned: false }),
            _ => self.literal(token),
        }
    }

    /// An integer, or a float in its hexadecimal `0f` or `0d` form.
    fn literal(&self, token: Token) -> Result<Constant> {
        let float = match token.text.split_at_checked(2) {
            Some(("0f" | "0F", digits)) => {
                u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 8).map(Float::Single)
            }
            Some(("0d" | "0D", digits)) => {
                u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16).map(Float::Double)
            }
            _ => {
                let bits = self.integer(token)? as i64;
                return Ok(Constant::Integer { bits, unsigned: bits < 0 || token.text.ends_with('U') });
            }
        };
        let message = "a float has 8 hexadecimal digits after `0f`, or 16 after `0d`";
        float.map(Constant::Float).ok_or_else(|| self.source.error(token.offset, message))
    }

    pub(super) fn integer(&self, token: Token) -> Result<u64> {
        let message = || format!("`{:.40}` is not an integer of at most 64 bits", token.text);
        integer(token.text).ok_or_else(|| self.source.error(token.offset, message()))
    }
}
