//! Logic, shifts, bit fields and conversions.

use super::int::{ones, unsigned};
use super::{Int, neg};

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

/// `not`: a with every bit flipped.
#[inline(always)]
pub fn not<T: Int>(a: T) -> T {
    T::low(!a.wide())
}

/// `lop3`: any bitwise function of three inputs, given by its 8-bit truth table.
///
/// Bit i of the result is bit number `4 * a[i] + 2 * b[i] + c[i]` of `table`.
#[inline(always)]
pub fn lop3(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let pick = |word: u32, wanted: u32| if wanted != 0 { word } else { !word };
    let term = |row: u32| pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1) & neg(table >> row & 1);
    (0..8).fold(0, |sum, row| sum | term(row))
}

/// `shl`: a << count. The result is zero if `count` is the type's width or more.
#[inline(always)]
pub fn shl<T: Int>(a: T, count: u32) -> T {
    if T::BITS <= 32 {
        T::low((a.wide() as u32).unbounded_shl(count).into())
    } else {
        T::low(a.wide().unbounded_shl(count))
    }
}

/// `shr`: a >> count. The vacated bits are copies of the sign for a signed type, and zeros otherwise.
///
/// If `count` is the type's width or more, every bit is vacated.
#[inline(always)]
pub fn shr<T: Int>(a: T, count: u32) -> T {
    T::low(match (T::SIGNED, T::BITS <= 32) {
        (true, true) => (a.wide() as i32 >> count.min(31)) as u64,
        (true, false) => (a.wide() as i64 >> count.min(63)) as u64,
        (false, true) => (a.wide() as u32).unbounded_shr(count).into(),
        (false, false) => a.wide().unbounded_shr(count),
    })
}

/// `shf.l.clamp` (funnel shift): shifts the 64-bit value `high:low` left by min(count, 32), and returns the high word.
#[inline(always)]
pub fn shf_l_clamp(low: u32, high: u32, count: u32) -> u32 {
    let count = count.min(32);
    shl(high, count) | shr(low, 32 - count)
}

/// `shf.r.clamp` (funnel shift): shifts the 64-bit value `high:low` right by min(count, 32), and returns the low word.
#[inline(always)]
pub fn shf_r_clamp(low: u32, high: u32, count: u32) -> u32 {
    shf_l_clamp(low, high, 32 - count.min(32))
}

/// `shf.l.wrap` (funnel shift): shifts the 64-bit value `high:low` left by count mod 32, and returns the high word.
#[inline(always)]
pub fn shf_l_wrap(low: u32, high: u32, count: u32) -> u32 {
    shf_l_clamp(low, high, count % 32)
}

/// `shf.r.wrap` (funnel shift): shifts the 64-bit value `high:low` right by count mod 32, and returns the low word.
#[inline(always)]
pub fn shf_r_wrap(low: u32, high: u32, count: u32) -> u32 {
    shf_r_clamp(low, high, count % 32)
}

/// `prmt` (byte permute): picks four of the eight bytes of a and b. Bytes 0 to 3 are in a, and 4 to 7 are in b.
///
/// The low three bits of nibble i of `selector` choose the source of byte i of the result. If the nibble's top bit is
/// set, the result byte is filled with the sign bit of the chosen byte instead.
#[inline(always)]
pub fn prmt(a: u32, b: u32, selector: u32) -> u32 {
    // This uses masks instead of branches, so that the emulator's loop over 32 lanes can be vectorized.
    let pick = |condition: u32, yes: u32, no: u32| no ^ (no ^ yes) & neg(condition & 1);
    let byte = |nibble: u32| {
        let byte = pick(nibble >> 2, b, a) >> (8 * (nibble & 3));
        pick(nibble >> 3, neg(byte >> 7 & 1), byte) & 0xFF
    };
    byte(selector) | byte(selector >> 4) << 8 | byte(selector >> 8) << 16 | byte(selector >> 12) << 24
}

/// The effective start or length of a bit field. PTX defines only 0 to 255. For a larger operand, an H100 uses the low
/// byte in a 32-bit instruction, and the whole number in a 64-bit one.
#[inline(always)]
fn field_operand<T: Int>(operand: u32) -> u32 {
    if T::BITS == 64 { operand.min(0xFF) } else { operand & 0xFF }
}

/// `bfe` (bit field extract): the `length` bits of a that begin at bit `start`.
///
/// The field is sign-extended if the type is signed, and zero-extended otherwise. If it reaches past the top of a, then
/// a is extended in the same way.
#[inline(never)]
pub fn bfe<T: Int>(a: T, start: u32, length: u32) -> T {
    let (start, length) = (field_operand::<T>(start), field_operand::<T>(length));
    let field = shr(a, start).wide() & ones(length);
    let negative = T::SIGNED && length > 0 && shr(a, start + length - 1).wide() & 1 == 1;
    T::low(if negative { field | !ones(length) } else { field })
}

/// `bfi` (bit field insert): `base`, with the `length` bits that begin at bit `start` replaced by the low bits of
/// `field`.
#[inline(never)]
pub fn bfi<T: Int>(field: T, base: T, start: u32, length: u32) -> T {
    let (start, length) = (field_operand::<T>(start), field_operand::<T>(length));
    let mask = shl(T::low(ones(length)), start);
    or(and(shl(field, start), mask), and(base, not(mask)))
}

/// `popc`: the number of set bits in a.
#[inline(never)]
pub fn popc<T: Int>(a: T) -> u32 {
    unsigned(a).count_ones()
}

/// `clz`: the number of leading zero bits in a.
#[inline(never)]
pub fn clz<T: Int>(a: T) -> u32 {
    unsigned(a).leading_zeros() - (64 - T::BITS)
}

/// `brev`: the bits of a in reverse order.
#[inline(never)]
pub fn brev<T: Int>(a: T) -> T {
    T::low(a.wide().reverse_bits() >> (64 - T::BITS))
}

/// `selp`: a if `predicate` is true, and b otherwise.
#[inline(always)]
pub fn selp<T: Int>(a: T, b: T, predicate: bool) -> T {
    if predicate { a } else { b }
}

/// `cvt` between integer types. A wider result is sign-extended if `From` is signed, and zero-extended otherwise. A
/// narrower result keeps the low bits of a.
#[inline(always)]
pub fn cvt<To: Int, From: Int>(a: From) -> To {
    To::low(a.wide())
}

/// `bfind`: the index of the highest set bit of a, or of the highest clear bit if a is negative.
///
/// Returns `u32::MAX` if there is no such bit.
#[inline(never)]
pub fn bfind<T: Int>(a: T) -> u32 {
    (T::BITS - 1).wrapping_sub(clz(if a < T::low(0) { not(a) } else { a }))
}

/// `bfind.shiftamt`: the left shift that moves the highest set bit of a to the top, or the highest clear bit if a is
/// negative.
///
/// Returns `u32::MAX` if there is no such bit.
#[inline(never)]
pub fn bfind_shiftamt<T: Int>(a: T) -> u32 {
    (T::BITS - 1).checked_sub(bfind(a)).unwrap_or(u32::MAX)
}

/// `bmsk.clamp`: a mask of `length` set bits that begins at bit `start`. Bits above bit 31 are dropped.
#[inline(always)]
pub fn bmsk_clamp(start: u32, length: u32) -> u32 {
    shl(ones(length) as u32, start)
}

/// `bmsk.wrap`: a mask of `length % 32` set bits that begins at bit `start % 32`. Bits above bit 31 are dropped.
#[inline(always)]
pub fn bmsk_wrap(start: u32, length: u32) -> u32 {
    bmsk_clamp(start % 32, length % 32)
}

/// `szext.clamp`: the low `length` bits of a, sign-extended if the type is signed and zero-extended otherwise.
///
/// If `length` is the type's width or more, the result is a.
#[inline(always)]
pub fn szext_clamp<T: Int>(a: T, length: u32) -> T {
    bfe(a, 0, length.min(T::BITS))
}

/// `szext.wrap`: the low `length % 32` bits of a, sign-extended if the type is signed and zero-extended otherwise.
#[inline(always)]
pub fn szext_wrap<T: Int>(a: T, length: u32) -> T {
    szext_clamp(a, length % 32)
}

/// `fns` (find the n-th set bit): the index of the |offset|-th set bit of `mask`, counting from bit `base`.
///
/// The search goes up if `offset` is positive, and down if it is negative. If `offset` is zero, only bit `base` is
/// tested. Returns `u32::MAX` if there is no such bit.
#[inline(always)]
pub fn fns(mask: u32, base: u32, offset: i32) -> u32 {
    let reach = if offset == 0 { 1 } else { 32 };
    let places =
        (0..reach).map(|step| base.wrapping_add_signed(step * offset.signum())).take_while(|&place| place < 32);
    places.filter(|place| mask >> place & 1 == 1).nth(offset.unsigned_abs().saturating_sub(1) as usize).unwrap_or(!0)
}
