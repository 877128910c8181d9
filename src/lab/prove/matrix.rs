//! Reads off the matrix of a small linear kernel, so that its output can be proved with no appeal to chance.

use super::network::Network;
use super::run::{INVERSE_RADIX, Run};
use crate::field::{Element, Sample, mul, sub};
use crate::lab::bounds::Memory;
use crate::lab::bounds::journal::Source;
use rustc_hash::FxHashMap;

/// One word as an affine function of the input: the coefficient of the input word at each address.
pub type Row = FxHashMap<u64, u64>;

impl<const N: usize> Run<'_, N> {
    /// The value at `place` as an affine function of the input, if it is one. Its degree in all variables is at most 1,
    /// so its derivatives are its coefficients. `sources` are those of the network's imports.
    pub fn row(
        &self,
        network: &Network,
        slopes: &mut [Sample<N>],
        place: usize,
        (memory, sources): (&Memory, &[Source]),
    ) -> Option<Row> {
        (self.values[place].degree <= 1.0).then_some(())?;
        slopes[place] = Sample::of(1);
        let mut is_affine = network.backward(&self.values, slopes).lists().is_empty();
        // For each input word, the coefficients of the whole word and of its low half. The second must cancel.
        let mut coefficients = FxHashMap::<u64, [u64; 2]>::default();
        for &(place, import) in &network.given {
            let slope = std::mem::replace(&mut slopes[place], Sample::of(0)).value[0];
            match sources[import] {
                _ if slope == 0 || self.values[place].degree == 0.0 => {}
                Source::Sent(owner, term) if let Some(bytes) = memory.bytes_of(owner, term) => {
                    let (high, [whole, low]) = (mul(slope, INVERSE_RADIX), coefficients.entry(owner).or_default());
                    match (bytes.start - owner, bytes.end - owner) {
                        (0, 8) => *whole = whole.plus(slope),
                        (0, _) => *low = low.plus(slope),
                        _ => (*whole, *low) = (whole.plus(high), sub(*low, high)),
                    }
                }
                Source::Sent(..) | Source::Factor(_) => is_affine = false,
            }
        }
        let each = coefficients.into_iter().map(|(address, [whole, low])| (low == 0).then_some((address, whole)));
        each.collect::<Option<_>>().filter(|_| is_affine)
    }
}
