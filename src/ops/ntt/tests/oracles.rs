//! The expected results of a transform, computed by `winter-math` or `p3-dft`, each with its own roots of unity.

use crate::field::{P, reduce};
use crate::ops::ntt::{Kind, Order, Root, TransformSpec};
use p3_dft::{Radix2Bowers, TwoAdicSubgroupDft};
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;
use winter_math::fft;
use winter_math::fields::f64::BaseElement;

fn by_winterfell(column: &[u64], coset: u64, is_inverse: bool, blowup: usize) -> Vec<u64> {
    let (mut x, coset) = (Vec::from_iter(column.iter().map(|&word| BaseElement::new(word))), BaseElement::new(coset));
    // winter-math rejects a transform of one point. The polynomial is then a constant.
    if x.len() == 1 {
        return vec![reduce(column[0]); blowup];
    }
    if is_inverse || blowup > 1 {
        let (twiddles, offset) = (fft::get_inv_twiddles(x.len()), if is_inverse { coset } else { BaseElement::new(1) });
        fft::interpolate_poly_with_offset(&mut x, &twiddles, offset);
    }
    if !is_inverse {
        x = fft::evaluate_poly_with_offset(&x, &fft::get_twiddles(x.len()), coset, blowup);
    }
    x.iter().map(BaseElement::as_int).collect()
}

fn by_plonky3(column: &[u64], coset: u64, is_inverse: bool, blowup: usize) -> Vec<u64> {
    let (x, coset) = (Vec::from_iter(column.iter().map(|&word| Goldilocks::new(word % P))), Goldilocks::new(coset));
    let result = match (is_inverse, blowup) {
        (true, _) => Radix2Bowers.coset_idft(x, coset),
        (false, 1) => Radix2Bowers.coset_dft(x, coset),
        _ => Radix2Bowers.coset_lde(x, blowup.ilog2() as usize, coset),
    };
    result.iter().map(Goldilocks::as_canonical_u64).collect()
}

fn reordered(words: &[u64], order: Order) -> Vec<u64> {
    let source = |index| if order == Order::Natural { index } else { fft::permute_index(words.len(), index) };
    (0..words.len()).map(|index| words[source(index)]).collect()
}

fn transposed(words: &[u64], width: usize) -> Vec<u64> {
    (0..width).flat_map(|column| words.iter().copied().skip(column).step_by(width)).collect()
}

/// The expected output for `input`. `root` must be the convention that `spec` was made with, and selects the oracle.
pub fn expected(spec: &TransformSpec, root: Root, input: &[u64]) -> Vec<u64> {
    let (oracle, n) = (if root == Root::Plonky3 { by_plonky3 } else { by_winterfell }, 1 << spec.log_n);
    let column = |x: &[u64]| match spec.kind {
        Kind::Ntt { is_inverse, orders: [from, to], .. } => {
            reordered(&oracle(&reordered(x, from), spec.coset, is_inverse, 1), to)
        }
        Kind::Lde { log_blowup, order, .. } => reordered(&oracle(x, spec.coset, false, 1 << log_blowup), order),
    };
    let each = |columns: &[u64]| Vec::from_iter(columns.chunks(n).flat_map(column));
    if spec.is_row_major() {
        transposed(&each(&transposed(input, input.len() / n)), n << spec.log_blowup())
    } else {
        each(input)
    }
}
