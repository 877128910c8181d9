//! Puts a variant's macro values into its options: `--grid {4096/THREADS}` becomes `--grid 64` if THREADS is 64.

use crate::cli::numbers;

/// The binary operators, from the loosest binding to the tightest, as in C.
const LEVELS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
/// The longest expression, which also limits the depth of the recursion.
const MAX_BYTES: usize = 256;

/// The name and the value of each macro.
pub type Macros = [(String, String)];

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Splits `text` at its first pair of braces, into what comes before, inside and after them.
fn first_group(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('{')?;
    rest.split_once('}').map(|(inside, after)| (before, inside, after))
}

fn uses(expression: &str, name: &str) -> bool {
    expression.split(|character| !is_word(character)).any(|word| word == name)
}

/// Whether the macro `name` appears between braces in `text`.
pub fn mentions(text: &str, name: &str) -> bool {
    std::iter::successors(first_group(text), |(_, _, after)| first_group(after))
        .any(|(_, inside, _)| uses(inside, name))
}

/// Replaces `{NAME}` by that macro's text, and `{EXPRESSION}` by its value. Braces with no macro in them stay.
pub fn substitute(mut text: &str, macros: &Macros) -> Result<String, String> {
    let mut result = String::new();
    while let Some((before, inside, after)) = first_group(text) {
        result += before;
        result += &match macros.iter().find(|(name, _)| name == inside.trim()) {
            Some((_, value)) => value.clone(),
            None if macros.iter().any(|(name, _)| uses(inside, name)) => {
                evaluate(inside, macros).map_err(|reason| format!("in {{{inside}}}, {reason}"))?.to_string()
            }
            None => format!("{{{inside}}}"),
        };
        text = after;
    }
    Ok(result + text)
}

fn evaluate(text: &str, macros: &Macros) -> Result<i128, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("the expression is longer than {MAX_BYTES} characters"));
    }
    let mut parser = Parser { rest: text, macros };
    let value = parser.binary(0)?;
    match parser.rest.trim() {
        "" => Ok(value),
        rest => Err(format!("`{rest}` is not expected; the operators are + - * / % << and >>")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    macros: &'a Macros,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, level: usize) -> Result<i128, String> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.take(operator)) {
            let right = self.binary(level + 1)?;
            let power_of_two = || 2i128.checked_pow(right.try_into().ok()?);
            let result = match operator {
                "<<" => power_of_two().and_then(|factor| left.checked_mul(factor)),
                ">>" => power_of_two().map(|divisor| left.div_euclid(divisor)),
                "+" => left.checked_add(right),
                "-" => left.checked_sub(right),
                "*" => left.checked_mul(right),
                "/" => left.checked_div(right),
                _ => left.checked_rem(right),
            };
            left = result.ok_or(format!("{left} {operator} {right} cannot be computed"))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<i128, String> {
        if self.take("(") {
            let value = self.binary(0)?;
            return if self.take(")") { Ok(value) } else { Err("a `)` is missing".into()) };
        } else if self.take("-") {
            return self.operand().map(i128::saturating_neg);
        }
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|character| !is_word(character)).unwrap_or(rest.len()));
        match self.macros.iter().find(|(name, _)| name == word) {
            Some((name, value)) => evaluate(value, &[]).map_err(|_| format!("{name} is `{value}`, and not a number")),
            None if word.is_empty() => Err("a number or a macro is missing".into()),
            None => numbers::integer(word.trim_end_matches(['u', 'U', 'l', 'L']))
                .map_err(|_| format!("`{word}` is neither a number nor a macro from -D")),
        }
    }
}

#[test]
fn expressions_follow_the_rules_of_c() {
    let macros = [("N", "64u"), ("BIG", "1<<10"), ("KIND", "fast")].map(|(name, value)| (name.into(), value.into()));
    for (text, expected) in [
        ("{BIG/N},{ KIND }.bin", "16,fast.bin"),
        ("{(BIG + N - 1) / N * 2 + 1}", "33"),
        ("{1 << N % 5 + 1}", "32"),
        ("{N - 4 - -0x10 >> 1}", "38"),
        ("{1,2}{OTHER}{N", "{1,2}{OTHER}{N"),
    ] {
        assert_eq!(substitute(text, &macros).as_deref(), Ok(expected));
    }
    for (text, cause) in [
        ("{N/0}", "64 / 0 cannot be computed"),
        ("{N<<BIG}", "cannot be computed"),
        ("{KIND+1}", "KIND is `fast`"),
        ("{N*M}", "`M` is neither"),
        ("{(N}", "`)` is missing"),
        ("{N+}", "is missing"),
        ("{N^2}", "`^2` is not expected"),
        (&format!("{{{}N}}", "(".repeat(100_000)), "longer than"),
    ] {
        assert!(substitute(text, &macros).unwrap_err().contains(cause), "{text}");
    }
}
