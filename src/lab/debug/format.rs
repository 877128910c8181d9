//! Numbers with their types, and the ways to show them.

use super::Outcome;
use crate::ptx::ast::{Class, Type};

/// The most values that `x` shows.
const MAX_VALUES: u64 = 1 << 16;

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The value of an expression.
#[derive(Clone, Copy)]
pub struct Number {
    /// An integer's value, or a float's bits.
    pub raw: i128,
    /// An integer that was computed or typed in has no type.
    pub ty: Option<Type>,
}

impl Number {
    pub fn integer(raw: impl Into<i128>) -> Self {
        Self { raw: raw.into(), ty: None }
    }

    pub fn double(value: f64) -> Self {
        Self::of_type(value.to_bits(), Type { class: Class::Float, bits: 64 })
    }

    pub fn of_type(bits: u64, ty: Type) -> Self {
        Self { raw: ty.value(bits), ty: Some(ty) }
    }

    pub fn bits(self) -> u8 {
        self.ty.map_or(64, |ty| ty.bits.min(64))
    }

    /// Whether this is an `f32` or an `f64`. A half float counts as its bits.
    pub fn is_float(self) -> bool {
        self.ty.is_some_and(|ty| ty.class == Class::Float && ty.bits >= 32)
    }

    /// The value, converted to a double.
    pub fn to_double(self) -> f64 {
        match (self.is_float(), self.bits()) {
            (false, _) => self.raw as f64,
            (true, 32) => f32::from_bits(self.raw as u32).into(),
            (true, _) => f64::from_bits(self.raw as u64),
        }
    }

    /// The bits, shown as a float of the same width. A number with no type is an `f32` if it fits 32 bits.
    fn as_float(self) -> String {
        match self.ty.map_or(if u32::try_from(self.raw).is_ok() { 32 } else { 64 }, |ty| ty.bits) {
            32 => format!("{:?}", f32::from_bits(self.raw as u32)),
            64 => format!("{:?}", f64::from_bits(self.raw as u64)),
            _ => self.raw.to_string(),
        }
    }
}

/// The `/COUNT FORMAT SIZE` suffix of a command, as in gdb: `/8xg` means 8 values, in hexadecimal, of 8 bytes each.
#[derive(Clone, Copy, Default)]
pub struct Format {
    pub count: Option<u64>,
    pub letter: Option<char>,
    pub bytes: Option<u64>,
}

impl Format {
    pub fn parse(text: &str) -> Outcome<Self> {
        let letters = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &text[..text.len() - letters.len()];
        let mut format = Self::default();
        if !digits.is_empty() {
            let count = digits.parse().ok().filter(|&count| count <= MAX_VALUES);
            format.count = Some(count.ok_or(format!("the count must be at most {MAX_VALUES}"))?);
        }
        for letter in letters.chars() {
            match (letter, "bhwg".find(letter)) {
                (_, Some(size)) => format.bytes = Some(1 << size),
                ('x' | 'd' | 'u' | 'f', _) => format.letter = Some(letter),
                _ => return Err(format!("`{letter}` is not a format (x, d, u, f) or a size (b, h, w, g)")),
            }
        }
        if format.letter == Some('f') && format.bytes.is_some_and(|bytes| bytes < 4) {
            return Err("a float has the size w or g".into());
        }
        Ok(format)
    }

    /// The type of a value in memory that the size and the format letter describe, if there is a size.
    pub fn ty(self) -> Option<Type> {
        let class = match self.letter {
            Some('f') => Class::Float,
            Some('d') => Class::Signed,
            Some('u') => Class::Unsigned,
            _ => Class::Bits,
        };
        self.bytes.map(|bytes| Type { class, bits: 8 * bytes as u8 })
    }

    /// Formats a value in one way: as the format letter says, or else as its type does.
    pub fn show(self, number: Number) -> String {
        let read = |low| Type::for_range(low, number.bits()).value(number.raw as u64);
        match self.letter {
            Some('x') => format!("{:#01$x}", read(0), 2 + usize::from(number.bits()).div_ceil(4)),
            Some('d') => read(-1).to_string(),
            Some('u') => read(0).to_string(),
            None if !number.is_float() => number.raw.to_string(),
            _ => number.as_float(),
        }
    }

    /// Formats a value for `print`. Without a format letter, its bits follow in hexadecimal.
    pub fn show_fully(self, number: Number) -> String {
        let [hex, signed] = ['x', 'd'].map(|letter| Self { letter: Some(letter), ..self }.show(number));
        let value = self.show(number);
        match number.ty.map(|ty| ty.class) {
            _ if self.letter.is_some() => value,
            None if number.raw >= 0 => format!("{value} ({:#x})", number.raw),
            Some(Class::Predicate) => value,
            Some(Class::Bits) if signed.starts_with('-') => format!("{value} ({hex}, signed {signed})"),
            _ => format!("{value} ({hex})"),
        }
    }
}

/// Lays out values of `bits` bits in rows of 8, or of 4 if they are wider than 32 bits. `label` gives a row's label
/// from the index of its first value.
pub fn rows(cells: &[String], bits: u8, label: impl Fn(usize) -> String) -> String {
    let across = if bits > 32 { 4 } else { 8 };
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    let row = |(index, row): (usize, &[String])| {
        label(index * across) + &row.iter().map(|cell| format!("  {cell:>width$}")).collect::<String>() + "\n"
    };
    cells.chunks(across).enumerate().map(row).collect()
}
