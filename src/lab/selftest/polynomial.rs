//! Polynomials with integer coefficients. A contract states its result as one, so that it can be both evaluated and
//! proved.

use num_bigint::{BigInt, Sign};
use std::collections::BTreeMap;
use std::ops::{Add, Mul, Shl, Sub};

/// A product of variables, as their numbers in increasing order. The empty product is 1.
pub type Monomial = Vec<u32>;

/// The coefficient of each monomial. None is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Polynomial(BTreeMap<Monomial, BigInt>);

impl Polynomial {
    pub fn variable(number: u32) -> Self {
        Self::from_iter([(vec![number], 1.into())])
    }

    pub fn constant(value: impl Into<BigInt>) -> Self {
        Self::from_iter([(Vec::new(), value.into())])
    }

    pub fn monomials(&self) -> impl ExactSizeIterator<Item = (&Monomial, &BigInt)> {
        self.0.iter()
    }

    /// Its value, if each variable has the value that `variable` gives.
    pub fn value<T: Into<BigInt>>(&self, variable: impl Fn(u32) -> T) -> BigInt {
        let times = |product: BigInt, &number: &u32| product * variable(number).into();
        self.monomials().map(|(monomial, factor)| monomial.iter().fold(factor.clone(), times)).sum()
    }
}

/// Adds up terms, whose variables may be in any order.
impl FromIterator<(Monomial, BigInt)> for Polynomial {
    fn from_iter<T: IntoIterator<Item = (Monomial, BigInt)>>(terms: T) -> Self {
        let mut sum = BTreeMap::<_, BigInt>::new();
        for (mut monomial, factor) in terms {
            monomial.sort_unstable();
            *sum.entry(monomial).or_default() += factor;
        }
        sum.retain(|_, factor| factor.sign() != Sign::NoSign);
        Self(sum)
    }
}

impl Add for Polynomial {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.0.into_iter().chain(other.0).collect()
    }
}

impl Sub for Polynomial {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.0.into_iter().chain(other.0.into_iter().map(|(monomial, factor)| (monomial, -factor))).collect()
    }
}

impl Mul for Polynomial {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let pairs = self.monomials().flat_map(|left| other.monomials().map(move |right| (left, right)));
        pairs.map(|((x, a), (y, b))| ([&x[..], y].concat(), a * b)).collect()
    }
}

impl Shl<u32> for Polynomial {
    type Output = Self;

    fn shl(self, bits: u32) -> Self {
        self.0.into_iter().map(|(monomial, factor)| (monomial, factor << bits)).collect()
    }
}
