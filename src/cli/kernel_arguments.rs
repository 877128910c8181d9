//! The values of `--arg` and `--symbol`. They are those of a job file, except that a structure is written in brackets
//! and that a buffer is declared where it is passed:
//!
//! ```text
//! --arg inout:x.bin:y.bin       a buffer, whose name is the argument's number, 1
//! --arg buf:1+8192              a second pointer into it
//! --arg [const:w.bin,u32:16]    a structure, whose first member points to a buffer with the name 3.1
//! ```

use super::job::{Buffer, Named, Size, Value, from_command_line};
use super::numbers;
use toml::Spanned;

/// The most brackets that may be open at once.
const MAX_DEPTH: usize = 32;

/// One parsed value. Its files have not been opened yet.
#[derive(Clone, Debug)]
pub enum KernelArgument {
    Value(Value),
    /// A pointer to the start of a new buffer.
    Buffer(Box<Buffer>),
    Structure(Vec<KernelArgument>),
}

/// Splits what is between a structure's brackets at the commas between its members. In `u32:1,2` the comma is within a
/// member, which is told by the next piece having no kind.
fn members(text: &str) -> Result<Vec<&str>, String> {
    let (mut members, mut start, mut depth) = (Vec::new(), 0, 0usize);
    let starts_member = |rest: &str| rest.split(',').next().is_some_and(|piece| piece.contains([':', '[']));
    for (at, character) in text.char_indices() {
        match character {
            '[' if depth == MAX_DEPTH => return Err(format!("structures may be nested {MAX_DEPTH} deep")),
            '[' => depth += 1,
            ']' => depth = depth.checked_sub(1).ok_or("a ] has no [")?,
            ',' if depth == 0 && starts_member(&text[at + 1..]) => {
                members.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    members.push(text[start..].trim());
    Ok(members)
}

impl KernelArgument {
    /// Parses the value of `--arg`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix('[') {
            let inside = rest.trim_end().strip_suffix(']').ok_or("a structure must end with ]")?;
            return members(inside)?.into_iter().map(Self::parse).collect::<Result<_, _>>().map(Self::Structure);
        } else if let Some(value) = Value::parse(text)? {
            return Ok(Self::Value(value));
        }
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let path = |text: &str| Some(from_command_line(text.into()));
        let buffer = match (kind.to_lowercase().as_str(), rest.rsplit_once(':')) {
            ("in", _) => Buffer { from: path(rest), ..Buffer::default() },
            ("const", _) => Buffer { from: path(rest), is_const: Some(true), ..Buffer::default() },
            ("inout", Some((from, to))) => Buffer { from: path(from), to: path(to), ..Buffer::default() },
            ("out", Some((to, bytes))) => {
                let bytes = Some(from_command_line(Size(numbers::bytes(bytes)?)));
                Buffer { bytes, to: path(to), ..Buffer::default() }
            }
            _ => {
                return Err("expected in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N, \
                            f32:X, buf:ARGUMENT[+OFFSET], file:FILE, or a structure such as [in:x.bin,u32:16]"
                    .into());
            }
        };
        Ok(Self::Buffer(buffer.into()))
    }

    /// Parses the value of `--symbol`, which is `NAME=FILE` or `NAME=[MEMBERS]`.
    pub fn parse_symbol(text: &str) -> Result<(String, Self), String> {
        match text.split_once('=') {
            Some((name, value)) if value.starts_with('[') && value.ends_with(']') => {
                Ok((name.to_owned(), Self::parse(value)?))
            }
            Some((name, file)) if !name.is_empty() && !file.is_empty() => {
                Ok((name.to_owned(), Self::Value(Value::File(file.into()))))
            }
            _ => Err("expected NAME=FILE, or a list of values as in NAME=[u64:7,u32:1]".into()),
        }
    }

    /// The value as a job file would have it. The buffers that it declares are added to `buffers`, under `name` or, for
    /// the members of a structure, under `name.1`, `name.2` and so on.
    pub fn declare(&self, name: String, buffers: &mut Named<Buffer>) -> Spanned<Value> {
        from_command_line(match self {
            Self::Value(value) => value.clone(),
            Self::Buffer(buffer) => {
                buffers.push((from_command_line(name.clone()), Buffer::clone(buffer)));
                Value::Pointer { buffer: name, offset: 0 }
            }
            Self::Structure(members) => {
                let declare = |(number, member): (usize, &Self)| member.declare(format!("{name}.{number}"), buffers);
                Value::Structure((1..).zip(members).map(declare).collect())
            }
        })
    }
}
