//! The table of pure instructions: each mnemonic, its types, and the Rust function that computes it.

use super::float::{self, Mode, approximate};
use super::{Pure, Visitor};
use crate::ptx::ast::{Class, Type};
use crate::ptx::compat;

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
    F32: f32, Float 32; F64: f64, Float 64;
}

/// Defines [`Op`], [`TABLE`] and [`Pure::visit`] from rows of the form `Variant "mnemonic" [types] function;`.
///
/// In the function, `T` is the Rust type for the instruction's type suffix. In PTX text the suffix ends the mnemonic,
/// unless the mnemonic has a `*` to show where it goes.
macro_rules! table {
    (<$t:ident> $($op:ident $name:literal [$($suffix:ident)+] $meaning:expr;)*) => {
        /// A mnemonic without its type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($op),* }

        pub const TABLE: &[(Op, &str, &[Suffix])] = &[$((Op::$op, $name, &[$(Suffix::$suffix),+])),*];

        impl Pure {
            /// Calls `visitor` with the Rust function that computes this instruction.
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

/// A mode of `prmt`, such as `.f4e`. The low two bits of the last operand choose one of the four `selectors`.
fn prmt_mode(selectors: [u32; 4]) -> impl Fn(u32, u32, u32) -> u32 + Copy {
    move |a, b, c| compat::prmt(a, b, selectors[c as usize % 4])
}

/// Applies `half` to the low 16-bit halves of two words, and to their high halves.
fn halves(half: impl Fn(u16, u16) -> u16 + Copy) -> impl Fn(u32, u32) -> u32 + Copy {
    move |a, b| u32::from(half((a >> 16) as u16, (b >> 16) as u16)) << 16 | u32::from(half(a as u16, b as u16))
}

fn signed_halves(half: impl Fn(i16, i16) -> i16 + Copy) -> impl Fn(u32, u32) -> u32 + Copy {
    halves(move |a, b| half(a as i16, b as i16) as u16)
}

/// The absolute difference of each byte of a and the corresponding byte of b.
fn byte_distances(a: u32, b: u32, signed: bool) -> [u8; 4] {
    let [a, b] = [a, b].map(|word| (word ^ if signed { 0x8080_8080 } else { 0 }).to_le_bytes());
    std::array::from_fn(|byte| a[byte].abs_diff(b[byte]))
}

fn sum_of_distances(signed: bool) -> impl Fn(u32, u32, u32) -> u32 + Copy {
    move |a, b, c| byte_distances(a, b, signed).into_iter().fold(c, |sum, byte| sum.wrapping_add(byte.into()))
}

// The floating-point rows give pointers to their functions. All rows with one signature then share one loop over lanes,
// which saves compile time.
type Unary<A, R = A> = fn(A, Mode) -> R;
type Binary<A, R = A> = fn(A, A, Mode) -> R;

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
    MinRelu "min.relu" [S32] |a: T, b| a.min(b).max(0);
    MaxRelu "max.relu" [S32] |a: T, b| a.max(b).max(0);
    AddU16x2 "add.u16x2" [B32] halves(u16::wrapping_add);
    AddS16x2 "add.s16x2" [B32] halves(u16::wrapping_add);
    MinU16x2 "min.u16x2" [B32] halves(u16::min);
    MaxU16x2 "max.u16x2" [B32] halves(u16::max);
    MinS16x2 "min.s16x2" [B32] signed_halves(i16::min);
    MaxS16x2 "max.s16x2" [B32] signed_halves(i16::max);
    MinReluS16x2 "min.relu.s16x2" [B32] signed_halves(|a, b| a.min(b).max(0));
    MaxReluS16x2 "max.relu.s16x2" [B32] signed_halves(|a, b| a.max(b).max(0));
    Absdiff4U "vabsdiff4.u32.u32" [U32] |a, b, _: u32| u32::from_le_bytes(byte_distances(a, b, false));
    Absdiff4S "vabsdiff4.s32.s32" [S32] |a, b, _: u32| u32::from_le_bytes(byte_distances(a, b, true));
    Absdiff4AddU "vabsdiff4.u32.u32.*.add" [U32] sum_of_distances(false);
    Absdiff4AddS "vabsdiff4.s32.s32.*.add" [S32] sum_of_distances(true);
    Absdiff2AddU "vabsdiff2.u32.u32.*.add" [U32] |a, b, c: T| {
        let distances = halves(u16::abs_diff)(a, b);
        c.wrapping_add((distances >> 16) + (distances & 0xFFFF))
    };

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
    PrmtF4e "prmt.*.f4e" [B32] prmt_mode([0x3210, 0x4321, 0x5432, 0x6543]);
    PrmtB4e "prmt.*.b4e" [B32] prmt_mode([0x5670, 0x6701, 0x7012, 0x0123]);
    PrmtRc8 "prmt.*.rc8" [B32] prmt_mode([0x0000, 0x1111, 0x2222, 0x3333]);
    PrmtEcl "prmt.*.ecl" [B32] prmt_mode([0x3210, 0x3211, 0x3222, 0x3333]);
    PrmtEcr "prmt.*.ecr" [B32] prmt_mode([0x0000, 0x1110, 0x2210, 0x3210]);
    PrmtRc16 "prmt.*.rc16" [B32] prmt_mode([0x1010, 0x3232, 0x1010, 0x3232]);
    Bfe "bfe" [U32 S32 U64 S64] compat::bfe::<T>;
    Bfi "bfi" [B32 B64] compat::bfi::<T>;
    Popc "popc" [B32 B64] compat::popc::<T>;
    Clz "clz" [B32 B64] compat::clz::<T>;
    Brev "brev" [B32 B64] compat::brev::<T>;
    Bfind "bfind" [U32 S32 U64 S64] compat::bfind::<T>;
    BfindShift "bfind.shiftamt" [U32 S32 U64 S64] compat::bfind_shiftamt::<T>;
    Fns "fns" [B32] compat::fns;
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

    FloatAdd "add" [F32 F64] float::add as Binary<T>;
    FloatSub "sub" [F32 F64] float::sub as Binary<T>;
    FloatMul "mul" [F32 F64] float::mul as Binary<T>;
    Fma "fma" [F32 F64] float::fma::<T>;
    FloatDiv "div" [F32 F64] float::div as Binary<T>;
    Rcp "rcp" [F32 F64] float::rcp as Unary<T>;
    Sqrt "sqrt" [F32 F64] float::sqrt as Unary<T>;
    FloatAbs "abs" [F32 F64] float::abs as Unary<T>;
    FloatNeg "neg" [F32 F64] float::neg as Unary<T>;
    FloatMin "min" [F32 F64] float::min as Binary<T>;
    FloatMax "max" [F32 F64] float::max as Binary<T>;
    FloatCompare "setp" [F32 F64] float::compare::<T>;
    Testp "testp" [F32 F64] float::test::<T>;
    ToInteger "cvt.rni.s64" [F32 F64] float::to_integer as Unary<T, u64>;
    FromInteger "cvt.rn.*.s64" [F32 F64] float::from_integer as Unary<u64, T>;
    ToIntegral "cvt.rni.*.*" [F32 F64] float::to_integral as Unary<T>;
    Clamp "cvt.sat.*.*" [F32 F64] float::clamp as Unary<T>;
    Widen "cvt.f64" [F32] float::widen as Unary<T, f64>;
    Narrow "cvt.rn.f32" [F64] float::narrow as Unary<T, f32>;
    DivApprox "div.approx" [F32] approximate::div as Binary<T>;
    DivFull "div.full" [F32] float::div as Binary<T>;
    RcpApprox "rcp.approx" [F32 F64] approximate::rcp as Unary<T>;
    SqrtApprox "sqrt.approx" [F32] float::sqrt as Unary<T>;
    Rsqrt "rsqrt.approx" [F32 F64] approximate::rsqrt as Unary<T>;
    Sin "sin.approx" [F32] approximate::sin as Unary<T>;
    Cos "cos.approx" [F32] approximate::cos as Unary<T>;
    Lg2 "lg2.approx" [F32] approximate::lg2 as Unary<T>;
    Ex2 "ex2.approx" [F32] approximate::ex2 as Unary<T>;
    Tanh "tanh.approx" [F32] approximate::tanh as Unary<T>;
}
