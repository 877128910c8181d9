//! A Rust function as the meaning of an instruction. Operands travel as 32-bit words, low word first; a predicate or
//! flag is 0 or 1.

use crate::ptx::compat::Carry;

/// The most words that a pure instruction reads: three 64-bit operands and the flag.
pub const MAX_INPUTS: usize = 7;
/// The most words that it writes: a 64-bit result and the flag.
pub const MAX_OUTPUTS: usize = 3;

/// What one operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    /// The carry flag, which PTX does not write among the operands.
    Flag,
    /// An integer of so many bits.
    Int(u8),
}

impl Kind {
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
}

/// What an instruction returns: a value, perhaps with the flag.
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

#[inline(always)]
fn take<T: Value>(words: &mut &[u32]) -> T {
    let (own, rest) = words.split_at(T::KIND.words());
    *words = rest;
    T::from_words(own)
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

/// Something to do with an instruction's meaning, compiled separately for each instruction.
pub trait Visitor {
    type Output;
    fn visit<Arguments, M: Meaning<Arguments>>(self, meaning: M) -> Self::Output;
}
