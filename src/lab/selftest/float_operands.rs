//! Generates hard operands for floating-point instructions: subnormals, ties, overflows, cancellation and the edges of
//! conversions. The digests in `recorded.txt` depend on the exact sequence.

use super::hard::Hard;
use super::operand::ANY_WORD;

/// Magnitudes at which a result changes its kind: around 1, ties between integers, and the ends of the integer types.
#[rustfmt::skip]
const NUMBERS: [f64; 16] = [
    0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 127.5, 128.5, 255.5, 32767.5, 32768.5, 65535.5,
    (1u64 << 31) as f64, (1u64 << 32) as f64, (1u64 << 63) as f64, (1u128 << 64) as f64,
];

/// The layout of `f32` or `f64`.
#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    bits: u32,
    fraction_bits: u32,
}

impl Format {
    /// The format of the PTX type `name`, if it is a floating-point one.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "f32" => Some(Self { bits: 32, fraction_bits: 23 }),
            "f64" => Some(Self { bits: 64, fraction_bits: 52 }),
            _ => None,
        }
    }

    fn encode(self, value: f64) -> u64 {
        // The bits of a NaN would depend on the host.
        let value = if value.is_nan() { 1.0 } else { value };
        if self.bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    fn decode(self, raw: u64) -> f64 {
        if self.bits == 32 { f32::from_bits(raw as u32).into() } else { f64::from_bits(raw) }
    }

    /// The 64 edge values: 32 magnitudes, with both signs.
    pub fn edges(self) -> Vec<u64> {
        let (least_normal, [one, infinity]) = (1 << self.fraction_bits, [1.0, f64::INFINITY].map(|x| self.encode(x)));
        let half_ulp = one - u64::from(self.fraction_bits + 1) * least_normal;
        let (quiet_nan, signalling_nan) = (infinity | least_normal >> 1 | 0x12345, infinity | least_normal >> 2 | 1);
        let small = [0, 1, least_normal / 2, least_normal - 1, least_normal, least_normal + 1, half_ulp, half_ulp + 1];
        let large =
            [one - 1, one + 1, self.encode(f64::from(1u32 << 31)) - 1, infinity - 2 * least_normal, infinity - 1];
        let others = [infinity, quiet_nan, signalling_nan].into_iter().chain(NUMBERS.map(|x| self.encode(x)));
        small.into_iter().chain(large).chain(others).flat_map(|raw| [raw, raw | 1 << (self.bits - 1)]).collect()
    }

    /// A hard operand. It is often chosen to suit the `earlier` operands of its row, so that a sum cancels, or a
    /// product or a quotient is on the edge of underflow.
    pub fn hard(self, hard: &mut Hard, earlier: &[u64]) -> u64 {
        let product: f64 = earlier.iter().map(|&raw| self.decode(raw)).product();
        let least_normal = self.decode(1 << self.fraction_bits);
        let mut pick = |count: u64| hard.below(count);
        let (nudge, sign) = (pick(5).wrapping_sub(2), pick(2) << (self.bits - 1));
        let near = match pick(12) {
            0 => Some(product),
            1 => Some(least_normal / product),
            2 => Some(product / least_normal),
            3 => Some(f64::from(f32::MIN_POSITIVE) * (1.0 - pick(5) as f64 / f64::from(1 << 25))),
            4 => Some(NUMBERS[pick(16) as usize]),
            _ => None,
        };
        let (top, spread) = (self.encode(f64::INFINITY) >> self.fraction_bits, pick(64));
        let like_earlier = (self.encode(product.abs()) >> self.fraction_bits).saturating_sub(32);
        let around_f32 = (top / 2).saturating_sub(160) + pick(5) * 64;
        let lowest = [0, top - 64, top / 2 - 32, top / 2, like_earlier, around_f32, pick(top)][pick(7) as usize];
        let fraction = if pick(2) == 0 { pick(u64::MAX) } else { hard.within(&ANY_WORD) as u64 };
        let any = (lowest + spread).min(top) << self.fraction_bits | fraction >> (64 - self.fraction_bits);
        (near.map_or(any, |near| self.encode(near).wrapping_add(nudge)) ^ sign) & u64::MAX >> (64 - self.bits)
    }
}
