//! The table of pure instructions: each mnemonic, its types, and the Rust function that is its meaning.
//!
//! Operand widths follow from that function's signature, so the linker's folding, the emulator's decoder and its
//! lane loops cannot disagree. Operands travel as 32-bit words, low word first; a predicate or flag is 0 or 1.

use super::ast::{Class, Type};
use crate::compat::{self, Carry};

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

macro_rules! suffixes {
    ($($suffix:ident: $rust:ty, $class:ident $bits:literal;)*) => {
        /// The type suffix of a pure instruction.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Suffix { $($suffix),* }

        impl Suffix {
            pub fn ty(self) -> Type {
                match self { $(Self::$suffix => Type { class: Class::$class, bits: $bits }),* }
            }
        }

        /// The Rust type for each suffix.
        mod rust { $(pub type $suffix = $rust;)* }
    };
}
suffixes! {
    Pred: bool, Predicate 1;
    U8: u8, Unsigned 8; S8: i8, Signed 8;
    B16: u16, Bits 16; U16: u16, Unsigned 16; S16: i16, Signed 16;
    B32: u32, Bits 32; U32: u32, Unsigned 32; S32: i32, Signed 32;
    B64: u64, Bits 64; U64: u64, Unsigned 64; S64: i64, Signed 64;
}

/// Each row is: the variant, the mnemonic without its type, the types, and the meaning, in which `T` is the type.
macro_rules! table {
    (<$t:ident> $($op:ident $name:literal [$($suffix:ident)+] $meaning:expr;)*) => {
        /// A mnemonic without its type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($op),* }

        const TABLE: &[(Op, &str, &[Suffix])] = &[$((Op::$op, $name, &[$(Suffix::$suffix),+])),*];

        impl Pure {
            /// Hands this instruction's meaning to `visitor`.
            #[inline(always)]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self.op {
                    $(Op::$op => match self.suffix {
                        $(Suffix::$suffix => {
                            #[allow(dead_code, reason = "a row of one type need not name it")]
                            type $t = rust::$suffix;
                            visitor.visit($meaning)
                        })+
                        _ => unreachable!("a Pure comes from the table"),
                    }),*
                }
            }
        }
    };
}

/// A mode of `prmt` is four selectors, of which the low two bits of the last operand pick one.
fn prmt_mode(selectors: [u32; 4]) -> impl Fn(u32, u32, u32) -> u32 + Copy {
    move |a, b, c| compat::prmt(a, b, selectors[c as usize % 4])
}

table! { <T>
    Mov "mov" [Pred B16 U16 S16 B32 U32 S32 B64 U64 S64] |a: T| a;
    Add "add" [U16 S16 U32 S32 U64 S64] compat::add::<T>;
    Sub "sub" [U16 S16 U32 S32 U64 S64] compat::sub::<T>;
    Neg "neg" [S16 S32 S64] compat::neg::<T>;
    Abs "abs" [S16 S32 S64] compat::abs::<T>;
    Min "min" [U16 S16 U32 S32 U64 S64] T::min;
    Max "max" [U16 S16 U32 S32 U64 S64] T::max;
    MulLo "mul.lo" [U16 S16 U32 S32 U64 S64] compat::mul_lo::<T>;
    MulHi "mul.hi" [U16 S16 U32 S32 U64 S64] compat::mul_hi::<T>;
    MulWide "mul.wide" [U16 S16 U32 S32] compat::mulwide::<T>;
    MadLo "mad.lo" [U16 S16 U32 S32 U64 S64] compat::mad_lo::<T>;
    MadHi "mad.hi" [U16 S16 U32 S32 U64 S64] compat::mad_hi::<T>;
    MadWide "mad.wide" [U16 S16 U32 S32] compat::madwide::<T>;
    Div "div" [U16 S16 U32 S32 U64 S64] compat::div::<T>;
    Rem "rem" [U16 S16 U32 S32 U64 S64] compat::rem::<T>;
    AddSat "add.sat" [S32] compat::add_sat;
    SubSat "sub.sat" [S32] compat::sub_sat;
    MadHiSat "mad.hi.sat" [S32] |a, b, c| compat::add_sat(compat::mul_hi(a, b), c);
    Sad "sad" [U16 S16 U32 S32 U64 S64] compat::sad::<T>;
    Mul24Lo "mul24.lo" [U32 S32] compat::mul24_lo::<T>;
    Mul24Hi "mul24.hi" [U32 S32] compat::mul24_hi::<T>;
    Mad24Lo "mad24.lo" [U32 S32] |a: T, b, c| compat::add(compat::mul24_lo(a, b), c);
    Mad24Hi "mad24.hi" [U32 S32] |a: T, b, c| compat::add(compat::mul24_hi(a, b), c);
    Mad24HiSat "mad24.hi.sat" [S32] |a, b, c| compat::add_sat(compat::mul24_hi(a, b), c);
    Dp4aU "dp4a.u32" [U32 S32] compat::dp4a::<u32, T>;
    Dp4aS "dp4a.s32" [U32 S32] compat::dp4a::<i32, T>;
    Dp2aLoU "dp2a.lo.u32" [U32 S32] compat::dp2a_lo::<u32, T>;
    Dp2aLoS "dp2a.lo.s32" [U32 S32] compat::dp2a_lo::<i32, T>;
    Dp2aHiU "dp2a.hi.u32" [U32 S32] compat::dp2a_hi::<u32, T>;
    Dp2aHiS "dp2a.hi.s32" [U32 S32] compat::dp2a_hi::<i32, T>;

    AddCc "add.cc" [U32 S32 U64 S64] compat::add_cc::<T>;
    Addc "addc" [U32 S32 U64 S64] compat::addc::<T>;
    AddcCc "addc.cc" [U32 S32 U64 S64] compat::addc_cc::<T>;
    SubCc "sub.cc" [U32 S32 U64 S64] compat::sub_cc::<T>;
    Subc "subc" [U32 S32 U64 S64] compat::subc::<T>;
    SubcCc "subc.cc" [U32 S32 U64 S64] compat::subc_cc::<T>;
    MadLoCc "mad.lo.cc" [U32 S32 U64 S64] compat::mad_lo_cc::<T>;
    MadHiCc "mad.hi.cc" [U32 S32 U64 S64] compat::mad_hi_cc::<T>;
    MadcLo "madc.lo" [U32 S32 U64 S64] compat::madc_lo::<T>;
    MadcHi "madc.hi" [U32 S32 U64 S64] compat::madc_hi::<T>;
    MadcLoCc "madc.lo.cc" [U32 S32 U64 S64] compat::madc_lo_cc::<T>;
    MadcHiCc "madc.hi.cc" [U32 S32 U64 S64] compat::madc_hi_cc::<T>;

    And "and" [Pred B16 B32 B64] |a: T, b: T| a & b;
    Or "or" [Pred B16 B32 B64] |a: T, b: T| a | b;
    Xor "xor" [Pred B16 B32 B64] |a: T, b: T| a ^ b;
    Not "not" [Pred B16 B32 B64] |a: T| !a;
    Cnot "cnot" [B16 B32 B64] |a: T| T::from(a == 0);
    Lop3 "lop3" [B32] compat::lop3;
    Shl "shl" [B16 B32 B64] compat::shl::<T>;
    Shr "shr" [B16 U16 S16 B32 U32 S32 B64 U64 S64] compat::shr::<T>;
    ShfLClamp "shf.l.clamp" [B32] compat::shf_l_clamp;
    ShfLWrap "shf.l.wrap" [B32] compat::shf_l_wrap;
    ShfRClamp "shf.r.clamp" [B32] compat::shf_r_clamp;
    ShfRWrap "shf.r.wrap" [B32] compat::shf_r_wrap;
    Prmt "prmt" [B32] compat::prmt;
    PrmtF4e "prmt.f4e" [B32] prmt_mode([0x3210, 0x4321, 0x5432, 0x6543]);
    PrmtB4e "prmt.b4e" [B32] prmt_mode([0x5670, 0x6701, 0x7012, 0x0123]);
    PrmtRc8 "prmt.rc8" [B32] prmt_mode([0x0000, 0x1111, 0x2222, 0x3333]);
    PrmtEcl "prmt.ecl" [B32] prmt_mode([0x3210, 0x3211, 0x3222, 0x3333]);
    PrmtEcr "prmt.ecr" [B32] prmt_mode([0x0000, 0x1110, 0x2210, 0x3210]);
    PrmtRc16 "prmt.rc16" [B32] prmt_mode([0x1010, 0x3232, 0x1010, 0x3232]);
    Bfe "bfe" [U32 S32 U64 S64] compat::bfe::<T>;
    Bfi "bfi" [B32 B64] compat::bfi::<T>;
    Popc "popc" [B32 B64] compat::popc::<T>;
    Clz "clz" [B32 B64] compat::clz::<T>;
    Brev "brev" [B32 B64] compat::brev::<T>;
    Bfind "bfind" [U32 S32 U64 S64] compat::bfind::<T>;
    BfindShift "bfind.shiftamt" [U32 S32 U64 S64] compat::bfind_shiftamt::<T>;
    BmskClamp "bmsk.clamp" [B32] compat::bmsk_clamp;
    BmskWrap "bmsk.wrap" [B32] compat::bmsk_wrap;
    SzextClamp "szext.clamp" [U32 S32] compat::szext_clamp::<T>;
    SzextWrap "szext.wrap" [U32 S32] compat::szext_wrap::<T>;

    Eq "setp.eq" [B16 U16 S16 B32 U32 S32 B64 U64 S64] |a: T, b: T| a == b;
    Ne "setp.ne" [B16 U16 S16 B32 U32 S32 B64 U64 S64] |a: T, b: T| a != b;
    Lt "setp.lt" [U16 S16 U32 S32 U64 S64] |a: T, b: T| a < b;
    Le "setp.le" [U16 S16 U32 S32 U64 S64] |a: T, b: T| a <= b;
    Gt "setp.gt" [U16 S16 U32 S32 U64 S64] |a: T, b: T| a > b;
    Ge "setp.ge" [U16 S16 U32 S32 U64 S64] |a: T, b: T| a >= b;
    Selp "selp" [B16 U16 S16 B32 U32 S32 B64 U64 S64] compat::selp::<T>;
    Extend "cvt.u64" [U8 S8 U16 S16 U32 S32 U64 S64] compat::cvt::<u64, T>;
}

/// One form of a pure instruction, such as `mad.lo.cc.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pure {
    op: Op,
    suffix: Suffix,
}

/// The operands of a [`Pure`], in the order that PTX writes them, with the flag last.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub inputs: &'static [Kind],
    pub outputs: &'static [Kind],
}

impl Pure {
    /// The form of `op` with this type, if PTX has one.
    pub fn of(op: Op, ty: Type) -> Option<Self> {
        TABLE[op as usize].2.iter().find(|suffix| suffix.ty() == ty).map(|&suffix| Self { op, suffix })
    }

    /// The form with this whole mnemonic.
    pub fn named(opcode: &str) -> Option<Self> {
        // The type is last, but for `prmt`, whose mode follows it.
        let mut parts: Vec<_> = opcode.split('.').collect();
        let ty = Type::named(parts.remove(parts.iter().rposition(|part| Type::named(part).is_some())?))?;
        let name = parts.join(".");
        Self::of(TABLE.iter().find(|row| row.1 == name)?.0, ty)
    }

    /// Every form.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().flat_map(|&(op, _, suffixes)| suffixes.iter().map(move |&suffix| Self { op, suffix }))
    }

    pub fn op(self) -> Op {
        self.op
    }

    pub fn ty(self) -> Type {
        self.suffix.ty()
    }

    pub fn signature(self) -> Signature {
        struct Describe;
        impl Visitor for Describe {
            type Output = Signature;
            fn visit<A, M: Meaning<A>>(self, _: M) -> Signature {
                Signature { inputs: M::INPUTS, outputs: M::Output::KINDS }
            }
        }
        self.visit(Describe)
    }

    /// The result for one thread.
    pub fn apply(self, inputs: &[u32]) -> [u32; MAX_OUTPUTS] {
        struct Apply([u32; MAX_INPUTS]);
        impl Visitor for Apply {
            type Output = [u32; MAX_OUTPUTS];
            fn visit<A, M: Meaning<A>>(self, meaning: M) -> Self::Output {
                meaning.call(&self.0)
            }
        }
        let mut words = [0; MAX_INPUTS];
        words[..inputs.len()].copy_from_slice(inputs);
        self.visit(Apply(words))
    }
}

impl std::fmt::Display for Pure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match TABLE[self.op as usize].1.split_once('.') {
            Some(("prmt", mode)) => write!(f, "prmt.{}.{mode}", self.ty()),
            _ => write!(f, "{}.{}", TABLE[self.op as usize].1, self.ty()),
        }
    }
}
