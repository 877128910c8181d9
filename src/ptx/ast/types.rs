//! PTX's scalar types and state spaces.

use std::fmt;
use std::ops::RangeInclusive;

/// How the bits of a [`Type`] are interpreted: the `u` of `.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

/// A scalar type, such as `.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub class: Class,
    pub bits: u8,
}

impl Type {
    pub const PRED: Self = Self { class: Class::Predicate, bits: 1 };
    pub const B32: Self = Self { class: Class::Bits, bits: 32 };
    pub const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    pub const S32: Self = Self { class: Class::Signed, bits: 32 };
    pub const U64: Self = Self { class: Class::Unsigned, bits: 64 };

    /// The type called `name`, which is written without its dot: `u32`.
    pub fn named(name: &str) -> Option<Self> {
        let (letter, bits) = name.split_at_checked(1)?;
        let class = match (letter, bits) {
            ("p", "red") => return Some(Self::PRED),
            ("b", "8" | "16" | "32" | "64" | "128") => Class::Bits,
            ("u", "8" | "16" | "32" | "64") => Class::Unsigned,
            ("s", "8" | "16" | "32" | "64") => Class::Signed,
            ("f", "16" | "32" | "64") => Class::Float,
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok()? })
    }

    /// The type in which a register of `bits` bits is compared with a range that starts at `low`. It is signed if `low`
    /// is negative.
    pub fn for_range(low: i128, bits: u8) -> Self {
        Self { class: if low < 0 { Class::Signed } else { Class::Unsigned }, bits }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class, Class::Signed | Class::Unsigned)
    }

    /// Whether PTX lets a value of this type stand where `other` is expected, if the widths fit. A `.b` type agrees
    /// with every type, and the signed and unsigned types agree with each other.
    pub fn agrees_with(self, other: Self) -> bool {
        self.class == other.class
            || [self.class, other.class].contains(&Class::Bits)
            || (self.is_integer() && other.is_integer())
    }

    /// This type if it is signed, and otherwise the unsigned type of the same width.
    pub fn as_integer(self) -> Self {
        if self.class == Class::Signed { self } else { Self { class: Class::Unsigned, ..self } }
    }

    /// The range of values that an integer type can hold.
    pub fn range(self) -> RangeInclusive<i128> {
        let low = if self.class == Class::Signed { -1 << (self.bits - 1) } else { 0 };
        low..=low + (1 << self.bits) - 1
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.bits).div_ceil(8)
    }

    /// The value of the low bits of `raw` in this type, sign-extended if the type is signed.
    pub fn value(self, raw: u64) -> i128 {
        let spare = 64u32.saturating_sub(self.bits.into());
        if self.class == Class::Signed {
            ((raw << spare) as i64 >> spare).into()
        } else {
            (raw << spare >> spare).into()
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.class {
            Class::Predicate => return f.write_str("pred"),
            Class::Bits => 'b',
            Class::Unsigned => 'u',
            Class::Signed => 's',
            Class::Float => 'f',
        };
        write!(f, "{letter}{}", self.bits)
    }
}

/// A floating-point constant, as its bits. It is not interchangeable with the integer that has the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    /// `0f3F800000`
    Single(u32),
    /// `0d3FF0000000000000`
    Double(u64),
}

impl Float {
    pub fn ty(self) -> Type {
        Type { class: Class::Float, bits: if matches!(self, Self::Single(_)) { 32 } else { 64 } }
    }

    /// The constant's bits in a place that is `width` bits wide. As ptxas does, this rounds a double to fit 32 bits,
    /// but does not convert a single to fill 64.
    pub fn bits(self, width: u8) -> i64 {
        match self {
            Self::Single(bits) => bits.into(),
            Self::Double(bits) if width < 64 => (f64::from_bits(bits) as f32).to_bits().into(),
            Self::Double(bits) => bits as i64,
        }
    }
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(bits) => write!(f, "0f{bits:08X}"),
            Self::Double(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

/// A state space that holds variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Shared,
    Local,
    Const,
    Param,
}

impl Space {
    pub const ALL: [Self; 5] = [Self::Global, Self::Shared, Self::Local, Self::Const, Self::Param];

    pub fn name(self) -> &'static str {
        ["global", "shared", "local", "const", "param"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|space| space.name() == name)
    }
}
