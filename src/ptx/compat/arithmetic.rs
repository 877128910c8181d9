//! Addition, multiplication and division, with and without the carry flag.

use super::int::{exact, sealed::Bits, top_bit};
use super::{Carry, Int, Narrow, and, bfe, not, or, shl, shr};

/// `add`: a + b, wrapping around on overflow.
#[inline(always)]
pub fn add<T: Int>(a: T, b: T) -> T {
    T::low(a.wide().wrapping_add(b.wide()))
}

/// `sub`: a - b, wrapping around on overflow.
#[inline(always)]
pub fn sub<T: Int>(a: T, b: T) -> T {
    T::low(a.wide().wrapping_sub(b.wide()))
}

/// `neg`: -a, wrapping around on overflow.
#[inline(always)]
pub fn neg<T: Int>(a: T) -> T {
    T::low(a.wide().wrapping_neg())
}

/// `abs`: the absolute value of a. The most negative value is returned unchanged.
#[inline(always)]
pub fn abs<T: Int>(a: T) -> T {
    if a < T::low(0) { neg(a) } else { a }
}

/// `addc.cc`: a + b + flag. Returns the wrapped sum and the carry out.
#[inline(always)]
pub fn addc_cc<T: Int>(a: T, b: T, flag: Carry) -> (T, Carry) {
    let sum = add(add(a, b), T::low(flag.0.into()));
    // The top bit carries out if it is set in both a and b, or if it is set in one of them and clear in the sum.
    (sum, Carry(top_bit(or(and(a, b), and(or(a, b), not(sum))))))
}

/// `add.cc`: a + b. Returns the wrapped sum and the carry out.
#[inline(always)]
pub fn add_cc<T: Int>(a: T, b: T) -> (T, Carry) {
    addc_cc(a, b, Carry(false))
}

/// `addc`: a + b + flag, wrapping around on overflow.
#[inline(always)]
pub fn addc<T: Int>(a: T, b: T, flag: Carry) -> T {
    addc_cc(a, b, flag).0
}

/// `subc.cc`: a - b if `flag` is set, and a - b - 1 if it is clear. Returns the wrapped difference and a new flag,
/// which is clear if the subtraction borrowed.
#[inline(always)]
pub fn subc_cc<T: Int>(a: T, b: T, flag: Carry) -> (T, Carry) {
    addc_cc(a, not(b), flag)
}

/// `sub.cc`: a - b. Returns the wrapped difference and a flag, which is clear if the subtraction borrowed.
#[inline(always)]
pub fn sub_cc<T: Int>(a: T, b: T) -> (T, Carry) {
    subc_cc(a, b, Carry(true))
}

/// `subc`: a - b if `flag` is set, and a - b - 1 if it is clear, wrapping around on overflow.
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

/// `mul.wide`: the full product a * b, in a type of twice the width.
#[inline(always)]
pub fn mulwide<T: Narrow>(a: T, b: T) -> T::Wide {
    Bits::low(a.wide().wrapping_mul(b.wide()))
}

/// `mad.lo`: the low half of a * b, plus c.
#[inline(always)]
pub fn mad_lo<T: Int>(a: T, b: T, c: T) -> T {
    add(mul_lo(a, b), c)
}

/// `mad.hi`: the high half of a * b, plus c. Note that c is added to the high half, not to the full product.
#[inline(always)]
pub fn mad_hi<T: Int>(a: T, b: T, c: T) -> T {
    add(mul_hi(a, b), c)
}

/// `mad.lo.cc`: the low half of a * b, plus c. Returns the wrapped sum and the carry out of the addition.
#[inline(always)]
pub fn mad_lo_cc<T: Int>(a: T, b: T, c: T) -> (T, Carry) {
    add_cc(mul_lo(a, b), c)
}

/// `mad.hi.cc`: the high half of a * b, plus c. Returns the wrapped sum and the carry out of the addition.
#[inline(always)]
pub fn mad_hi_cc<T: Int>(a: T, b: T, c: T) -> (T, Carry) {
    add_cc(mul_hi(a, b), c)
}

/// `madc.lo`: the low half of a * b, plus c, plus the carry flag.
#[inline(always)]
pub fn madc_lo<T: Int>(a: T, b: T, c: T, flag: Carry) -> T {
    addc(mul_lo(a, b), c, flag)
}

/// `madc.hi`: the high half of a * b, plus c, plus the carry flag.
#[inline(always)]
pub fn madc_hi<T: Int>(a: T, b: T, c: T, flag: Carry) -> T {
    addc(mul_hi(a, b), c, flag)
}

/// `madc.lo.cc`: the low half of a * b, plus c, plus the carry flag. Returns the wrapped sum and the carry out.
#[inline(always)]
pub fn madc_lo_cc<T: Int>(a: T, b: T, c: T, flag: Carry) -> (T, Carry) {
    addc_cc(mul_lo(a, b), c, flag)
}

/// `madc.hi.cc`: the high half of a * b, plus c, plus the carry flag. Returns the wrapped sum and the carry out.
#[inline(always)]
pub fn madc_hi_cc<T: Int>(a: T, b: T, c: T, flag: Carry) -> (T, Carry) {
    addc_cc(mul_hi(a, b), c, flag)
}

/// `mad.wide`: the full product a * b, plus c, in a type of twice the width.
#[inline(always)]
pub fn madwide<T: Narrow>(a: T, b: T, c: T::Wide) -> T::Wide {
    add(mulwide(a, b), c)
}

/// The full product a * b, plus c. Returns the wrapped sum and the carry out.
///
/// PTX writes this as `mad.lo.cc` followed by `madc.hi.cc`. The pair compiles to one SASS instruction.
#[inline(always)]
pub fn madwide_cc<T: Narrow>(a: T, b: T, c: T::Wide) -> (T::Wide, Carry) {
    add_cc(mulwide(a, b), c)
}

/// The full product a * b, plus c, plus the carry flag.
///
/// PTX writes this as `madc.lo.cc` followed by `madc.hi`.
#[inline(always)]
pub fn madwidec<T: Narrow>(a: T, b: T, c: T::Wide, flag: Carry) -> T::Wide {
    addc(mulwide(a, b), c, flag)
}

/// The full product a * b, plus c, plus the carry flag. Returns the wrapped sum and the carry out.
///
/// PTX writes this as `madc.lo.cc` followed by `madc.hi.cc`.
#[inline(always)]
pub fn madwidec_cc<T: Narrow>(a: T, b: T, c: T::Wide, flag: Carry) -> (T::Wide, Carry) {
    addc_cc(mulwide(a, b), c, flag)
}

/// `div`: a / b, rounded towards zero.
///
/// PTX does not specify the result for b = 0. This function sets every bit, as an H100 does.
#[inline(never)]
pub fn div<T: Int>(a: T, b: T) -> T {
    T::low(exact(a).checked_div(exact(b)).unwrap_or(-1) as u64)
}

/// `rem`: the remainder of a / b, which has the sign of a.
///
/// PTX does not specify the result for b = 0. This function sets every bit, as an H100 does.
#[inline(never)]
pub fn rem<T: Int>(a: T, b: T) -> T {
    T::low(exact(a).checked_rem(exact(b)).unwrap_or(-1) as u64)
}

/// `add.sat`: a + b, clamped to the range of `i32`.
#[inline(always)]
pub fn add_sat(a: i32, b: i32) -> i32 {
    a.saturating_add(b)
}

/// `sub.sat`: a - b, clamped to the range of `i32`.
#[inline(always)]
pub fn sub_sat(a: i32, b: i32) -> i32 {
    a.saturating_sub(b)
}

/// `sad` (sum of absolute differences): |a - b| + c.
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

/// Splits a into parts of `a_bits` bits, multiplies part i by byte `first + i` of b, and adds the products to c.
#[inline(always)]
fn dot<A: Int, B: Int>(a: A, a_bits: u32, b: B, first: u32, c: u32) -> u32 {
    let term = |index: u32| bfe(a, a_bits * index, a_bits).wide().wrapping_mul(bfe(b, 8 * (first + index), 8).wide());
    (0..32 / a_bits).fold(c, |sum, index| sum.wrapping_add(term(index) as u32))
}

/// `dp4a`: the dot product of the four bytes of a with the four bytes of b, plus c.
///
/// An operand's bytes are signed if its type is signed.
#[inline(never)]
pub fn dp4a<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 8, b, 0, c)
}

/// `dp2a.lo`: the dot product of the two 16-bit halves of a with bytes 0 and 1 of b, plus c.
///
/// An operand's parts are signed if its type is signed.
#[inline(never)]
pub fn dp2a_lo<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 16, b, 0, c)
}

/// `dp2a.hi`: the dot product of the two 16-bit halves of a with bytes 2 and 3 of b, plus c.
///
/// An operand's parts are signed if its type is signed.
#[inline(never)]
pub fn dp2a_hi<A: Int, B: Int>(a: A, b: B, c: u32) -> u32 {
    dot(a, 16, b, 2, c)
}
