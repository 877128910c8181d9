//! The values that are given to a kernel's parameters, to symbols and to buffers. A job file and the command line write
//! them alike, as `KIND:TEXT`.

use crate::cli::numbers;
use std::path::PathBuf;
use toml::Spanned;

#[derive(Clone, Debug)]
pub enum Value {
    /// One number or an array of them: the little-endian bytes, the size of each number, and what the user wrote.
    Numbers { bytes: Vec<u8>, width: u64, text: String },
    /// The address of the byte at `offset` in a buffer.
    Pointer { buffer: String, offset: u64 },
    /// The tensor map with this name.
    TensorMap(String),
    /// The bytes of a file.
    File(PathBuf),
    /// This many zero bytes.
    Zeros(u64),
    /// A structure or an array, laid out as C does.
    Structure(Vec<Spanned<Value>>),
}

/// The little-endian bytes of a number with this many bits.
fn number(text: &str, is_float: bool, bits: usize) -> Result<Vec<u8>, String> {
    let not_a_float = |_| "expected a number such as 1.5, -2e9, inf or nan".to_owned();
    match bits {
        32 if is_float => Ok(text.trim().parse::<f32>().map_err(not_a_float)?.to_le_bytes().into()),
        64 if is_float => Ok(text.trim().parse::<f64>().map_err(not_a_float)?.to_le_bytes().into()),
        _ if is_float => Err("a float is f32 or f64".into()),
        _ => {
            let value = numbers::integer(text).ok().filter(|value| (-1 << (bits - 1)..1 << bits).contains(value));
            Ok(value.ok_or(format!("expected an integer of {bits} bits"))?.to_le_bytes()[..bits / 8].to_vec())
        }
    }
}

/// Parses `NAME` or `NAME+OFFSET`.
fn pointer(text: &str) -> Result<Value, String> {
    let (name, offset) = text.rsplit_once('+').unwrap_or((text, "0"));
    let plain = numbers::integer(offset).ok().and_then(|offset| u64::try_from(offset).ok());
    let offset = plain.or(numbers::bytes(offset.trim()).ok());
    let offset = offset.ok_or("expected an offset in bytes after the +, such as 8192, 0x2000 or 8K")?;
    Ok(Value::Pointer { buffer: name.trim().to_owned(), offset })
}

impl Value {
    /// The forms that [`Self::parse`] takes, for messages.
    pub const FORMS: &str =
        "a number such as u32:7, s64:-1 or f32:0.5, or buf:NAME[+OFFSET], map:NAME, file:FILE or zeros:BYTES";

    /// Parses any value but a structure. Returns `None` if `text` does not start with one of the kinds.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let kind = kind.trim().to_lowercase();
        if let Some(bits @ ("8" | "16" | "32" | "64")) = kind.strip_prefix(['u', 's', 'b', 'f']) {
            let bits: usize = bits.parse().expect("it is a number");
            let numbers = rest.split(',').map(|text| number(text, kind.starts_with('f'), bits));
            let bytes = numbers.collect::<Result<Vec<_>, _>>()?.concat();
            return Ok(Some(Self::Numbers { bytes, width: bits as u64 / 8, text: text.to_owned() }));
        }
        Ok(Some(match kind.as_str() {
            "buf" => pointer(rest)?,
            "map" => Self::TensorMap(rest.trim().to_owned()),
            "file" => Self::File(rest.into()),
            "zeros" => Self::Zeros(numbers::bytes(rest.trim())?),
            _ => return Ok(None),
        }))
    }

    /// The words for this value in a message, given that it has `bytes` bytes.
    pub fn describe(&self, bytes: u64) -> String {
        match self {
            Self::Numbers { text, .. } => text.clone(),
            Self::Pointer { .. } => "a buffer".to_owned(),
            Self::TensorMap(_) => "a tensor map".to_owned(),
            Self::File(path) => format!("the {bytes} bytes of {}", path.display()),
            Self::Zeros(_) => format!("{bytes} bytes of zeros"),
            Self::Structure(_) => format!("a structure of {bytes} bytes"),
        }
    }
}
