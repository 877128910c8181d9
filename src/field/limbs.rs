//! The limb and Gaussian forms, as the blueprints use them.
//!
//! Each operation gives the very limbs that its primitive in `ptx/` does, but by wide integer arithmetic and not by
//! the primitive's instructions. An overflow panics, in every profile.

use super::{P, mul, reduce, residue};

const LIMB_BITS: u32 = 24;
const LIMB_MASK: i128 = (1 << LIMB_BITS) - 1;

/// x0 + 2^24 x1 + 2^48 x2 + 2^72 x3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limbs(pub [i32; 4]);

/// re + i * im, where i = 2^48 is a square root of -1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauss {
    pub re: i64,
    pub im: i64,
}

/// A factor w, ready for [`Limbs::twiddle`]: w and 2^24 w in the Gaussian form, with 32-bit parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Twiddle(pub [[i32; 2]; 2]);

/// The `count` base-2^24 digits of `value`. The last keeps all that is left, and the sign.
fn digits(value: i128, count: u32) -> impl Iterator<Item = i128> {
    (0..count).map(move |place| (value >> (LIMB_BITS * place)) & if place + 1 == count { -1 } else { LIMB_MASK })
}

impl Limbs {
    /// The sum of `digit * 2^(24 place)`, with 2^96 = -1.
    fn gather(terms: impl IntoIterator<Item = (usize, i128)>) -> Self {
        let mut limbs = [0; 4];
        for (place, digit) in terms {
            limbs[place % 4] += if place % 8 < 4 { digit } else { -digit };
        }
        Self(limbs.map(|limb| limb.try_into().expect("a limb overflowed")))
    }

    fn terms(self) -> impl Iterator<Item = (usize, i128)> {
        self.0.into_iter().map(i128::from).enumerate()
    }

    pub fn split(x: u64) -> Self {
        Self::gather(digits(x.into(), 3).enumerate())
    }

    pub fn product(x: u64, y: u64) -> Self {
        let product = u128::from(x) * u128::from(y);
        Self::gather((0..6).map(|place| (place, (product >> (LIMB_BITS as usize * place)) as i128 & LIMB_MASK)))
    }

    pub fn sum(values: impl IntoIterator<Item = Self>) -> Self {
        Self::gather(values.into_iter().flat_map(Self::terms))
    }

    /// Times 2^(24k).
    pub fn shift_root8(self, k: usize) -> Self {
        Self::gather(self.terms().map(|(place, limb)| (place + k, limb)))
    }

    /// Times 64^k. Unless that is a whole number of limbs, each limb's top spills into the next.
    pub fn shift_root32(self, k: usize) -> Self {
        let pieces = if k.is_multiple_of(4) { 1 } else { 2 };
        let shifted = |(place, limb): (usize, i128)| (place + k / 4..).zip(digits(limb << (6 * (k % 4)), pieces));
        Self::gather(self.terms().flat_map(shifted))
    }

    /// The canonical value.
    pub fn normalize(self) -> u64 {
        residue(self.terms().map(|(place, limb)| limb << (LIMB_BITS as usize * place)).sum())
    }

    /// Times w. The limbs are (x0 + i x2) + 2^24 (x1 + i x3).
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

    /// Times i^k.
    pub fn times_i(self, k: usize) -> Self {
        (0..k % 4).fold(self, |Self { re, im }, _| Self { re: im.strict_neg(), im: re })
    }

    /// Times 64^k, as limbs. Each part is three pieces, or when it is shifted by 18, two for each of its words.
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

/// `x` as re + i * im with 32-bit parts.
///
/// The forms of zero are the multiples of g = (2^32 - 1) - 2^16 i, whose norm is p. They make a square lattice that is
/// turned by 2^-16, so the square of 32-bit parts just fails to cover a cell: about one residue in 2^32 has no such
/// form.
fn short_form(x: u64) -> Option<[i32; 2]> {
    let (x, p, (g_re, g_im)) = (i128::from(x), i128::from(P), ((1 << 32) - 1, -(1 << 16)));
    let nearest = |numerator: i128| (numerator + p / 2).div_euclid(p);
    let (q_re, q_im) = (nearest(x * g_re), nearest(-x * g_im));
    let neighbours = (q_re - 1..=q_re + 1).flat_map(|re| (q_im - 1..=q_im + 1).map(move |im| (re, im)));
    neighbours.into_iter().find_map(|(re, im)| {
        Some([(x - re * g_re + im * g_im).try_into().ok()?, (-re * g_im - im * g_re).try_into().ok()?])
    })
}

impl Twiddle {
    /// `None` for about two residues in 2^32, none of which is a 1024th root of unity.
    pub fn new(w: u64) -> Option<Self> {
        Some(Self([short_form(reduce(w))?, short_form(mul(w, 1 << LIMB_BITS))?]))
    }
}
