//! PTX's integer instructions as pure Rust functions.
//!
//! These are the very functions that the emulator executes, so a routine tried here behaves as its PTX will.
//! The Rust type stands for the PTX type suffix: `shr::<i32>` is `shr.s32`, and `shr::<u32>` is `shr.u32` or
//! `shr.b32`. Every function is total: nothing panics, and arithmetic wraps.
//!
//! The carry flag is an ordinary value, which `.cc` instructions return and `addc`, `subc` and `madc` take.
//!
//! ```
//! use goldilocks_ptx::compat::{add_cc, addc};
//!
//! let (low, carry) = add_cc(0xFFFF_FFFFu32, 1);
//! let high = addc(7u32, 0, carry);
//! assert_eq!((low, high), (0, 8));
//! ```

mod sealed {
    /// The conversions that let one definition serve every width.
    pub trait Bits: Copy + Ord {
        const BITS: u32;
        const SIGNED: bool;
        /// The value in 64 bits, extended as its signedness says.
        fn wide(self) -> u64;
        /// The low bits of `wide`.
        fn low(wide: u64) -> Self;
    }
}

/// An integer type that PTX has: 8, 16, 32 or 64 bits, signed or not.
pub trait Int: sealed::Bits {}

/// An integer type with a `.wide` multiplication.
pub trait Narrow: Int {
    /// The type of twice the width and the same signedness.
    type Wide: Int;
}

use sealed::Bits;

macro_rules! ints {
    ($($int:ty $(=> $wide:ty)?),*) => {$(
        impl Bits for $int {
            const BITS: u32 = <$int>::BITS;
            const SIGNED: bool = <$int>::MIN != 0;
            #[inline(always)]
            fn wide(self) -> u64 {
                self as u64
            }
            #[inline(always)]
            fn low(wide: u64) -> Self {
                wide as Self
            }
        }
        impl Int for $int {}
        $(impl Narrow for $int {
            type Wide = $wide;
        })?
    )*};
}
ints!(u8, i8, u16 => u32, i16 => i32, u32 => u64, i32 => i64, u64, i64);

/// The carry flag.
///
/// After a subtraction the hardware leaves it set when there was **no** borrow, so `subc` computes
/// `a + !b + flag`, and additions and subtractions can share one chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Carry(pub bool);

/// The value's own bits, with zeros above them.
#[inline(always)]
fn unsigned<T: Int>(a: T) -> u64 {
    a.wide() & (u64::MAX >> (64 - T::BITS))
}

#[inline(always)]
fn top_bit<T: Int>(a: T) -> bool {
    unsigned(a) >> (T::BITS - 1) != 0
}

/// The exact value.
#[inline(always)]
fn exact<T: Int>(a: T) -> i128 {
    if T::SIGNED { (a.wide() as i64).into() } else { a.wide().into() }
}

/// A mask of the low `count` bits, for any count.
#[inline(always)]
fn ones(count: u32) -> u64 {
    u64::MAX.unbounded_shl(count) ^ u64::MAX
}

/// `add`: a + b.
#[inline(always)]
pub fn add<T: Int>(a: T, b: T) -> T {
    T::low(a.wide().wrapping_add(b.wide()))
}

/// `sub`: a - b.
#[inline(always)]
pub fn sub<T: Int>(a: T, b: T) -> T {
    T::low(a.wide().wrapping_sub(b.wide()))
}

/// `neg`: -a.
#[inline(always)]
pub fn neg<T: Int>(a: T) -> T {
    T::low(a.wide().wrapping_neg())
}

/// `abs`: |a|. The most negative value stays as it is.
#[inline(always)]
pub fn abs<T: Int>(a: T) -> T {
    if a < T::low(0) { neg(a) } else { a }
}

/// `addc.cc`: a + b + flag, and the carry out.
#[inline(always)]
pub fn addc_cc<T: Int>(a: T, b: T, flag: Carry) -> (T, Carry) {
    let sum = add(add(a, b), T::low(flag.0.into()));
    // The top position carries if both its bits are set, or if one is and the sum's is not.
    (sum, Carry(top_bit(or(and(a, b), and(or(a, b), not(sum))))))
}

/// `add.cc`: a + b, and the carry out.
#[inline(always)]
pub fn add_cc<T: Int>(a: T, b: T) -> (T, Carry) {
    addc_cc(a, b, Carry(false))
}

/// `addc`: a + b + flag.
#[inline(always)]
pub fn addc<T: Int>(a: T, b: T, flag: Carry) -> T {
    addc_cc(a, b, flag).0
}

/// `subc.cc`: a - b, less one if the flag is clear. The new flag is clear if that borrowed.
#[inline(always)]
pub fn subc_cc<T: Int>(a: T, b: T, flag: Carry) -> (T, Carry) {
    addc_cc(a, not(b), flag)
}

/// `sub.cc`: a - b. The flag is clear if that borrowed.
#[inline(always)]
pub fn sub_cc<T: Int>(a: T, b: T) -> (T, Carry) {
    subc_cc(a, b, Carry(true))
}

/// `subc`: a - b, less one if the flag is clear.
#[inline(always)]
pub fn subc<T: Int>(a: T, b: T, flag: Carry) -> T {
    subc_cc(a, b, flag).0
}

/// `mul.lo`: the low half of a * b.
#[inline(always)]
pub fn mul_lo<T: Int>(a: T, b: T) -> T {
    T::low(a.wide().wrapping_mul(b.wide()))
}

/// `mul.hi`: the high half of a * b.
#[inline(always)]
pub fn mul_hi<T: Int>(a: T, b: T) -> T {
    if T::BITS == 64 {
        T::low((exact(a).wrapping_mul(exact(b)) >> 64) as u64)
    } else {
        T::low(a.wide().wrapping_mul(b.wide()) >> (T::BITS % 64))
    }
}

/// `mul.wide`: the whole of a * b.
#[inline(always)]
pub fn mulwide<T: Narrow>(a: T, b: T) -> T::Wide {
    Bits::low(a.wide().wrapping_mul(b.wide()))
}

/// `mad.lo`: the low half of a * b, plus c.
#[inline(always)]
pub fn mad_lo<T: Int>(a: T, b: T, c: T) -> T {
    add(mul_lo(a, b), c)
}

/// `mad.hi`: the high half of a * b, plus c. The half is taken before the addition.
#[inline(always)]
pub fn mad_hi<T: Int>(a: T, b: T, c: T) -> T {
    add(mul_hi(a, b), c)
}

/// `mad.lo.cc`: [`mad_lo`], and the carry out of its addition.
#[inline(always)]
pub fn mad_lo_cc<T: Int>(a: T, b: T, c: T) -> (T, Carry) {
    add_cc(mul_lo(a, b), c)
}

/// `mad.hi.cc`: [`mad_hi`], and the carry out of its addition.
#[inline(always)]
pub fn mad_hi_cc<T: Int>(a: T, b: T, c: T) -> (T, Carry) {
    add_cc(mul_hi(a, b), c)
}

/// `madc.lo`: [`mad_lo`] plus the flag.
#[inline(always)]
pub fn madc_lo<T: Int>(a: T, b: T, c: T, flag: Carry) -> T {
    addc(mul_lo(a, b), c, flag)
}

/// `madc.hi`: [`mad_hi`] plus the flag.
#[inline(always)]
pub fn madc_hi<T: Int>(a: T, b: T, c: T, flag: Carry) -> T {
    addc(mul_hi(a, b), c, flag)
}

/// `madc.lo.cc`: [`madc_lo`], and the carry out.
#[inline(always)]
pub fn madc_lo_cc<T: Int>(a: T, b: T, c: T, flag: Carry) -> (T, Carry) {
    addc_cc(mul_lo(a, b), c, flag)
}

/// `madc.hi.cc`: [`madc_hi`], and the carry out.
#[inline(always)]
pub fn madc_hi_cc<T: Int>(a: T, b: T, c: T, flag: Carry) -> (T, Carry) {
    addc_cc(mul_hi(a, b), c, flag)
}

/// `mad.wide`: the whole of a * b, plus c.
#[inline(always)]
pub fn madwide<T: Narrow>(a: T, b: T, c: T::Wide) -> T::Wide {
    add(mulwide(a, b), c)
}

/// The pair `mad.lo.cc`, `madc.hi.cc`, which is one machine instruction: [`madwide`], and the carry out.
#[inline(always)]
pub fn madwide_cc<T: Narrow>(a: T, b: T, c: T::Wide) -> (T::Wide, Carry) {
    add_cc(mulwide(a, b), c)
}

/// The pair `madc.lo.cc`, `madc.hi`: [`madwide`] plus the flag.
#[inline(always)]
pub fn madwidec<T: Narrow>(a: T, b: T, c: T::Wide, flag: Carry) -> T::Wide {
    addc(mulwide(a, b), c, flag)
}

/// The pair `madc.lo.cc`, `madc.hi.cc`: [`madwidec`], and the carry out.
#[inline(always)]
pub fn madwidec_cc<T: Narrow>(a: T, b: T, c: T::Wide, flag: Carry) -> (T::Wide, Carry) {
    addc_cc(mulwide(a, b), c, flag)
}

/// `div`: a / b, rounded towards zero. PTX leaves division by zero to the machine; an H100 sets every bit.
#[inline(never)]
pub fn div<T: Int>(a: T, b: T) -> T {
    T::low(exact(a).checked_div(exact(b)).unwrap_or(-1) as u64)
}

/// `rem`: the remainder of [`div`], with the sign of a. For b = 0 an H100 sets every bit.
#[inline(never)]
pub fn rem<T: Int>(a: T, b: T) -> T {
    T::low(exact(a).checked_rem(exact(b)).unwrap_or(-1) as u64)
}

/// `and`: a & b.
#[inline(always)]
pub fn and<T: Int>(a: T, b: T) -> T {
    T::low(a.wide() & b.wide())
}

/// `or`: a | b.
#[inline(always)]
pub fn or<T: Int>(a: T, b: T) -> T {
    T::low(a.wide() | b.wide())
}

/// `xor`: a ^ b.
#[inline(always)]
pub fn xor<T: Int>(a: T, b: T) -> T {
    T::low(a.wide() ^ b.wide())
}

/// `not`: every bit of a, flipped.
#[inline(always)]
pub fn not<T: Int>(a: T) -> T {
    T::low(!a.wide())
}

/// `lop3`: each result bit is bit 4a + 2b + c of `table`.
#[inline(always)]
pub fn lop3(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let pick = |word: u32, wanted: u32| if wanted != 0 { word } else { !word };
    let term = |row: u32| pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1) & neg(table >> row & 1);
    (0..8).fold(0, |sum, row| sum | term(row))
}

/// `shl`: a << count. A count past the width gives zero.
#[inline(always)]
pub fn shl<T: Int>(a: T, count: u32) -> T {
    if T::BITS <= 32 {
        T::low((a.wide() as u32).unbounded_shl(count).into())
    } else {
        T::low(a.wide().unbounded_shl(count))
    }
}

/// `shr`: a >> count, filling with the sign if the type has one. A count past the width leaves only the fill.
#[inline(always)]
pub fn shr<T: Int>(a: T, count: u32) -> T {
    T::low(match (T::SIGNED, T::BITS <= 32) {
        (true, true) => (a.wide() as i32 >> count.min(31)) as u64,
        (true, false) => (a.wide() as i64 >> count.min(63)) as u64,
        (false, true) => (a.wide() as u32).unbounded_shr(count).into(),
        (false, false) => a.wide().unbounded_shr(count),
    })
}

/// `shf.l.clamp`: the high word of (high:low) << count, with the count capped at 32.
#[inline(always)]
pub fn shf_l_clamp(low: u32, high: u32, count: u32) -> u32 {
    let count = count.min(32);
    shl(high, count) | shr(low, 32 - count)
}

/// `shf.r.clamp`: the low word of (high:low) >> count, with the count capped at 32.
#[inline(always)]
pub fn shf_r_clamp(low: u32, high: u32, count: u32) -> u32 {
    shf_l_clamp(low, high, 32 - count.min(32))
}

/// `shf.l.wrap`: the high word of (high:low) << (count mod 32).
#[inline(always)]
pub fn shf_l_wrap(low: u32, high: u32, count: u32) -> u32 {
    shf_l_clamp(low, high, count % 32)
}

/// `shf.r.wrap`: the low word of (high:low) >> (count mod 32).
#[inline(always)]
pub fn shf_r_wrap(low: u32, high: u32, count: u32) -> u32 {
    shf_r_clamp(low, high, count % 32)
}

/// `prmt`: result byte i is the byte of (b:a) that nibble i of `selector` names.
///
/// A nibble with its top bit set gives eight copies of that byte's sign instead.
#[inline(always)]
pub fn prmt(a: u32, b: u32, selector: u32) -> u32 {
    // Masks in place of branches let 32 lanes run side by side.
    let pick = |condition: u32, yes: u32, no: u32| no ^ (no ^ yes) & neg(condition & 1);
    let byte = |nibble: u32| {
        let byte = pick(nibble >> 2, b, a) >> (8 * (nibble & 3));
        pick(nibble >> 3, neg(byte >> 7 & 1), byte) & 0xFF
    };
    byte(selector) | byte(selector >> 4) << 8 | byte(selector >> 8) << 16 | byte(selector >> 12) << 24
}

/// A bit field's start or length. PTX defines them up to 255. Past that an H100 takes the low byte for a 32-bit field,
/// and the whole number for a 64-bit one.
#[inline(always)]
fn field_operand<T: Int>(operand: u32) -> u32 {
    if T::BITS == 64 { operand.min(0xFF) } else { operand & 0xFF }
}

/// `bfe`: `length` bits of a from `start` up, extended as the type says. Bits past the top of a are its sign, or zero.
#[inline(never)]
pub fn bfe<T: Int>(a: T, start: u32, length: u32) -> T {
    let (start, length) = (field_operand::<T>(start), field_operand::<T>(length));
    let field = shr(a, start).wide() & ones(length);
    let negative = T::SIGNED && length > 0 && shr(a, start + length - 1).wide() & 1 == 1;
    T::low(if negative { field | !ones(length) } else { field })
}

/// `bfi`: `base` with its `length` bits from `start` up replaced by the low bits of `field`.
#[inline(never)]
pub fn bfi<T: Int>(field: T, base: T, start: u32, length: u32) -> T {
    let (start, length) = (field_operand::<T>(start), field_operand::<T>(length));
    let mask = shl(T::low(ones(length)), start);
    or(and(shl(field, start), mask), and(base, not(mask)))
}

/// `popc`: the number of set bits.
#[inline(never)]
pub fn popc<T: Int>(a: T) -> u32 {
    unsigned(a).count_ones()
}

/// `clz`: the number of leading zero bits.
#[inline(never)]
pub fn clz<T: Int>(a: T) -> u32 {
    unsigned(a).leading_zeros() - (64 - T::BITS)
}

/// `brev`: the bits in reverse order.
#[inline(never)]
pub fn brev<T: Int>(a: T) -> T {
    T::low(a.wide().reverse_bits() >> (64 - T::BITS))
}

/// `selp`: a if the predicate holds, else b.
#[inline(always)]
pub fn selp<T: Int>(a: T, b: T, predicate: bool) -> T {
    if predicate { a } else { b }
}

/// `cvt` between integer types: extends a as its own type says, or drops its high bits.
#[inline(always)]
pub fn cvt<To: Int, From: Int>(a: From) -> To {
    To::low(a.wide())
}
