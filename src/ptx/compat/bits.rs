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

/// `bfind`: the place of the highest bit that is not a copy of the sign, or all ones if there is none.
#[inline(never)]
pub fn bfind<T: Int>(a: T) -> u32 {
    (T::BITS - 1).wrapping_sub(clz(if a < T::low(0) { not(a) } else { a }))
}

/// `bfind.shiftamt`: the left shift that brings that bit to the top, or all ones if there is none.
#[inline(never)]
pub fn bfind_shiftamt<T: Int>(a: T) -> u32 {
    (T::BITS - 1).checked_sub(bfind(a)).unwrap_or(u32::MAX)
}

/// `bmsk.clamp`: `length` ones from bit `start` up, as far as they fit.
#[inline(always)]
pub fn bmsk_clamp(start: u32, length: u32) -> u32 {
    shl(ones(length) as u32, start)
}

/// `bmsk.wrap`: the same, with both operands taken mod 32.
#[inline(always)]
pub fn bmsk_wrap(start: u32, length: u32) -> u32 {
    bmsk_clamp(start % 32, length % 32)
}

/// `szext.clamp`: the low `length` bits of a, extended as the type says.
#[inline(always)]
pub fn szext_clamp<T: Int>(a: T, length: u32) -> T {
    bfe(a, 0, length.min(T::BITS))
}

/// `szext.wrap`: the same, with the length taken mod 32.
#[inline(always)]
pub fn szext_wrap<T: Int>(a: T, length: u32) -> T {
    szext_clamp(a, length % 32)
}

/// `fns`: the place of the `offset`-th set bit of `mask`, counting from bit `base` and downwards if `offset` is
/// negative. An offset of zero asks for bit `base` itself. If there is no such bit, every bit of the result is set.
#[inline(always)]
pub fn fns(mask: u32, base: u32, offset: i32) -> u32 {
    let reach = if offset == 0 { 1 } else { 32 };
    let places =
        (0..reach).map(|step| base.wrapping_add_signed(step * offset.signum())).take_while(|&place| place < 32);
    places.filter(|place| mask >> place & 1 == 1).nth(offset.unsigned_abs().saturating_sub(1) as usize).unwrap_or(!0)
}
