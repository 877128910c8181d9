//! Adapts a typed Rust function, such as `compat::add::<u32>`, to the emulator's untyped registers.
//!
//! The function is called the instruction's [`Meaning`]. Its operands are passed as 32-bit words, low word first. A
//! predicate or the carry flag is one word that holds 0 or 1.

use crate::ptx::compat::Carry;

/// The most words that a pure instruction reads: three 64-bit operands and the flag.
pub const MAX_INPUTS: usize = 7;
/// The most words that a pure instruction writes: a 64-bit result and the flag.
pub const MAX_OUTPUTS: usize = 3;

/// The kind and the width of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    /// The carry flag. It is implicit in PTX text, but is an operand here.
    Flag,
    /// An integer, or the bits of a float, with its width.
    Int(u8),
}

impl Kind {
    /// The number of 32-bit words that the operand occupies.
    pub const fn words(self) -> usize {
        if matches!(self, Self::Int(64)) { 2 } else { 1 }
    }
}

/// A Rust type that stands for one operand.
pub trait Value: Copy {
    const KIND: Kind;
    fn from_words(words: &[u32]) -> Self;
    fn to_words(self, words: &mut [u32]);
}

macro_rules! values {
    ($($ty:ty: $kind:expr, |$raw:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Value for $ty {
            const KIND: Kind = $kind;
            #[inline(always)]
            fn from_words(words: &[u32]) -> Self {
                let high = if Self::KIND.words() == 2 { words[1] } else { 0 };
                let $raw = u64::from(high) << 32 | u64::from(words[0]);
                $from
            }
            #[inline(always)]
            fn to_words(self, words: &mut [u32]) {
                let $value = self;
                let raw: u64 = $to;
                words[0] = raw as u32;
                if Self::KIND.words() == 2 {
                    words[1] = (raw >> 32) as u32;
                }
            }
        }
    )*};
}
values! {
    bool: Kind::Predicate, |raw| raw & 1 == 1, |value| value.into();
    Carry: Kind::Flag, |raw| Carry(raw & 1 == 1), |value| value.0.into();
    u8: Kind::Int(8), |raw| raw as u8, |value| value.into();
    i8: Kind::Int(8), |raw| raw as i8, |value| (value as u8).into();
    u16: Kind::Int(16), |raw| raw as u16, |value| value.into();
    i16: Kind::Int(16), |raw| raw as i16, |value| (value as u16).into();
    u32: Kind::Int(32), |raw| raw as u32, |value| value.into();
    i32: Kind::Int(32), |raw| raw as i32, |value| value as u64;
    u64: Kind::Int(64), |raw| raw, |value| value;
    i64: Kind::Int(64), |raw| raw as i64, |value| value as u64;
    f32: Kind::Int(32), |raw| f32::from_bits(raw as u32), |value| value.to_bits().into();
    f64: Kind::Int(64), |raw| f64::from_bits(raw), |value| value.to_bits();
}

/// What an instruction's function returns: a value, or a value and the carry flag.
pub trait Outputs {
    const KINDS: &'static [Kind];
    const WORDS: usize;
    fn write(self, words: &mut [u32; MAX_OUTPUTS]);
}

impl<T: Value> Outputs for T {
    const KINDS: &'static [Kind] = &[T::KIND];
    const WORDS: usize = T::KIND.words();
    #[inline(always)]
    fn write(self, words: &mut [u32; MAX_OUTPUTS]) {
        self.to_words(words);
    }
}

impl<T: Value> Outputs for (T, Carry) {
    const KINDS: &'static [Kind] = &[T::KIND, Kind::Flag];
    const WORDS: usize = T::KIND.words() + 1;
    #[inline(always)]
    fn write(self, words: &mut [u32; MAX_OUTPUTS]) {
        self.0.to_words(words);
        self.1.to_words(&mut words[T::KIND.words()..]);
    }
}

/// A Rust function, seen as a map from words to words. `Arguments` is the tuple of its parameter types.
pub trait Meaning<Arguments>: Copy {
    type Output: Outputs;
    const INPUTS: &'static [Kind];
    const INPUT_WORDS: usize;
    fn call(self, inputs: &[u32; MAX_INPUTS]) -> [u32; MAX_OUTPUTS];
}

/// Reads one operand from the front of `words`, and advances `words` past it.
#[inline(always)]
fn take<T: Value>(words: &mut &[u32]) -> T {
    let (first, rest) = words.split_at(T::KIND.words());
    *words = rest;
    T::from_words(first)
}

macro_rules! meanings {
    ($(($($argument:ident),+))*) => {$(
        impl<F: Fn($($argument),+) -> R + Copy, R: Outputs, $($argument: Value),+> Meaning<($($argument,)+)> for F {
            type Output = R;
            const INPUTS: &'static [Kind] = &[$($argument::KIND),+];
            const INPUT_WORDS: usize = 0 $(+ $argument::KIND.words())+;
            #[inline(always)]
            fn call(self, inputs: &[u32; MAX_INPUTS]) -> [u32; MAX_OUTPUTS] {
                let (mut rest, mut outputs) = (&inputs[..], [0; MAX_OUTPUTS]);
                self($(take::<$argument>(&mut rest)),+).write(&mut outputs);
                outputs
            }
        }
    )*};
}
meanings! { (A) (A, B) (A, B, C) (A, B, C, D) }

/// Code that is generic over an instruction's [`Meaning`]. `Pure::visit` compiles it once for each instruction, so the
/// instruction's function is inlined into it.
pub trait Visitor {
    type Output;
    fn visit<Arguments, M: Meaning<Arguments>>(self, meaning: M) -> Self::Output;
}
