//! Models of the limb form and the Gaussian form, from which blueprints are built. docs/primitives.md explains both.
//!
//! Each operation gives exactly the limbs that its primitive in `ptx/limbs/` gives. It computes them independently, in
//! wide integers, and does not imitate the primitive's instructions. An overflow panics, even in a release build.

use super::{P, mul, reduce, residue};

const LIMB_BITS: u32 = 24;
const LIMB_MASK: i128 = (1 << LIMB_BITS) - 1;

/// The limb form: four signed limbs that represent x0 + 2^24 x1 + 2^48 x2 + 2^72 x3 modulo p.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limbs(pub [i32; 4]);

/// The Gaussian form, which represents re + i * im modulo p, where i = 2^48 is a square root of -1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauss {
    pub re: i64,
    pub im: i64,
}

/// A twiddle factor w, prepared for [`Limbs::twiddle`]: w and 2^24 w in the Gaussian form, with 32-bit parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Twiddle(pub [[i32; 2]; 2]);

/// The `count` base-2^24 digits of `value`, lowest first. The last digit keeps all the remaining bits and the sign.
fn digits(value: i128, count: u32) -> impl Iterator<Item = i128> {
    (0..count).map(move |place| (value >> (LIMB_BITS * place)) & if place + 1 == count { -1 } else { LIMB_MASK })
}

impl Limbs {
    /// The sum of `digit * 2^(24 place)` over all `(place, digit)`. Places above 3 wrap around, using 2^96 = -1.
    fn gather(terms: impl IntoIterator<Item = (usize, i128)>) -> Self {
        let mut limbs = [0; 4];
        terms.into_iter().for_each(|(place, digit)| limbs[place % 4] += if place % 8 < 4 { digit } else { -digit });
        Self(limbs.map(|limb| limb.try_into().expect("a limb overflowed")))
    }

    /// Each limb with its place, as `gather` takes them.
    fn terms(self) -> impl Iterator<Item = (usize, i128)> {
        self.0.into_iter().map(i128::from).enumerate()
    }

    /// Splits any u64 into limbs of 24, 24, 16 and 0 bits.
    pub fn split(x: u64) -> Self {
        Self::gather(digits(x.into(), 3).enumerate())
    }

    /// The unreduced product x * y, as the primitive `mul` gives it.
    pub fn product(x: u64, y: u64) -> Self {
        let product = u128::from(x) * u128::from(y);
        Self::gather((0..6).map(|place| (place, (product >> (LIMB_BITS as usize * place)) as i128 & LIMB_MASK)))
    }

    pub fn sum(values: impl IntoIterator<Item = Self>) -> Self {
        Self::gather(values.into_iter().flat_map(Self::terms))
    }

    /// Multiplies by 2^(24k), which rotates the limbs.
    pub fn shift_root8(self, k: usize) -> Self {
        Self::gather(self.terms().map(|(place, limb)| (place + k, limb)))
    }

    /// Multiplies by 64^k. Unless k is a multiple of 4, the bits that a limb shifts past bit 24 go to the next limb.
    pub fn shift_root32(self, k: usize) -> Self {
        let pieces = if k.is_multiple_of(4) { 1 } else { 2 };
        let shifted = |(place, limb): (usize, i128)| (place + k / 4..).zip(digits(limb << (6 * (k % 4)), pieces));
        Self::gather(self.terms().flat_map(shifted))
    }

    /// The canonical value.
    pub fn normalize(self) -> u64 {
        residue(self.terms().map(|(place, limb)| limb << (LIMB_BITS as usize * place)).sum())
    }

    /// Multiplies by a twiddle factor, treating the limbs as (x0 + i x2) + 2^24 (x1 + i x3).
    pub fn twiddle(self, w: Twiddle) -> Gauss {
        Gauss::sum((0..4).map(|place| {
            let [re, im] = w.0[place % 2].map(|part| i64::from(part) * i64::from(self.0[place]));
            Gauss { re, im }.times_i(place / 2)
        }))
    }
}

impl Gauss {
    pub fn sum(values: impl IntoIterator<Item = Self>) -> Self {
        let add = |[re, im]: [i128; 2], value: Self| [re + i128::from(value.re), im + i128::from(value.im)];
        let sums = values.into_iter().fold([0; 2], add);
        let [re, im] = sums.map(|part| part.try_into().expect("a Gaussian part overflowed"));
        Self { re, im }
    }

    /// Multiplies by i^k.
    pub fn times_i(self, k: usize) -> Self {
        (0..k % 4).fold(self, |Self { re, im }, _| Self { re: im.strict_neg(), im: re })
    }

    /// Multiplies by 64^k, and converts to limbs. `re` and `im` are each cut into three pieces, except that for a shift
    /// of 18 bits (k mod 4 = 3) each of their 32-bit words is cut into two.
    pub fn cut(self, k: usize) -> Limbs {
        let pieces = |part: i64, place: usize| {
            let part = i128::from(part);
            let pieces: Vec<_> = match k % 4 {
                3 => digits((part & 0xFFFF_FFFF) << 18, 2).chain(digits(part >> 32 << 2, 2)).collect(),
                sixes => digits(part << (6 * sixes), 3).collect(),
            };
            (place + k / 4..).zip(pieces)
        };
        Limbs::gather(pieces(self.re, 0).chain(pieces(self.im, 2)))
    }

    /// The canonical value.
    pub fn normalize(self) -> u64 {
        residue(i128::from(self.re) + (i128::from(self.im) << 48))
    }
}

/// Writes `x` as re + i * im with 32-bit parts, if that is possible.
///
/// The Gaussian integers that represent zero are the multiples of g = (2^32 - 1) - 2^16 i, whose norm is p. So this
/// subtracts the multiple of g that is nearest to x, or one of its eight neighbours. The multiples form a square
/// lattice that is rotated by about 2^-16 radians, so the square of 32-bit parts just fails to cover one cell of it:
/// about one residue in 2^32 has no such form.
fn short_form(x: u64) -> Option<[i32; 2]> {
    let (x, p) = (i128::from(x), i128::from(P));
    let (g_re, g_im) = ((1 << 32) - 1, -(1 << 16));
    let nearest = |numerator: i128| (numerator + p / 2).div_euclid(p);
    let (q_re, q_im) = (nearest(x * g_re), nearest(-x * g_im));
    let neighbours = (q_re - 1..=q_re + 1).flat_map(|re| (q_im - 1..=q_im + 1).map(move |im| (re, im)));
    neighbours.into_iter().find_map(|(re, im)| {
        Some([(x - re * g_re + im * g_im).try_into().ok()?, (-re * g_im - im * g_re).try_into().ok()?])
    })
}

impl Twiddle {
    /// Prepares `w`. Returns `None` for about two residues in 2^32, none of which is a 1024th root of unity.
    pub fn new(w: u64) -> Option<Self> {
        Some(Self([short_form(reduce(w))?, short_form(mul(w, 1 << LIMB_BITS))?]))
    }
}
