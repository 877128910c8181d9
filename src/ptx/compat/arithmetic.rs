//! Addition, multiplication and division, with and without the carry flag.

use super::int::{exact, sealed::Bits, top_bit};
use super::{Carry, Int, Narrow, and, bfe, not, or, shl, shr};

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

/// `add.sat`: a + b, stopping at the ends of the range.
#[inline(always)]
pub fn add_sat(a: i32, b: i32) -> i32 {
    a.saturating_add(b)
}

/// `sub.sat`: a - b, stopping at the ends of the range.
#[inline(always)]
pub fn sub_sat(a: i32, b: i32) -> i32 {
    a.saturating_sub(b)
}

/// `sad`: |a - b| + c.
#[inline(always)]
pub fn sad<T: Int>(a: T, b: T, c: T) -> T {
    add(sub(a.max(b), a.min(b)), c)
}

/// The 48-bit product of the low 24 bits of a and b.
#[inline(always)]
fn product24<T: Int>(a: T, b: T) -> u64 {
    let low = |value: T| shr(shl(value, T::BITS.saturating_sub(24)), T::BITS.saturating_sub(24)).wide();
    low(a).wrapping_mul(low(b))
}

/// `mul24.lo`: bits 0 to 31 of the product of the low 24 bits of a and b.
#[inline(always)]
pub fn mul24_lo<T: Int>(a: T, b: T) -> T {
    T::low(product24(a, b))
}

/// `mul24.hi`: bits 16 to 47 of the product of the low 24 bits of a and b.
#[inline(always)]
pub fn mul24_hi<T: Int>(a: T, b: T) -> T {
    T::low(product24(a, b) >> 16)
}

/// The sum of the products of `a`'s parts, `a_bits` wide, with the bytes of b from `first` on, plus c.
#[inline(always)]
fn dot<A: Int, B: Int>(a: A, a_bits: u32, b: B, first: u32, c: u32) -> u32 {
    let term = |index: u32| bfe(a, a_bits * index, a_bits).wide().wrapping_mul(bfe(b, 8 * (first + index), 8).wide());
    (0..32 / a_bits).fold(c, |sum, index| sum.wrapping_add(term(index) as u32))
}

/// `dp4a`: the dot product of the four bytes of a and b, plus c. Each operand's type says whether its bytes are signed.
#[inline(never)]
pub fn dp4a<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 8, b, 0, c)
}

/// `dp2a.lo`: the dot product of the two halves of a with the two low bytes of b, plus c.
#[inline(never)]
pub fn dp2a_lo<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 16, b, 0, c)
}

/// `dp2a.hi`: the dot product of the two halves of a with the two high bytes of b, plus c.
#[inline(never)]
pub fn dp2a_hi<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 16, b, 2, c)
}
