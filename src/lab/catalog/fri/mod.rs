//! The kernels that open a commitment with FRI. Each is launched on a coset of 7 in Plonky3's convention, with fixed challenges.

mod deep;
mod distances;
mod evaluate;
mod fold;
mod grind;

use super::{BuiltIn, HostBuffer, Role, check_rows};
use crate::Root;
use crate::field::{Element, Quadratic, mul, pow};
use crate::ops::fri::points;
use crate::ops::strided::reversed;

const SHIFT: u64 = 7;
/// Elements with no special form, as challenges and opening points are.
const CHALLENGES: [Quadratic; 3] = [
    Quadratic([0x9E37_79B9_7F4A_7C15, 0xD1B5_4A32_D192_ED03]),
    Quadratic([0xBF58_476D_1CE4_E5B9, 0x94D0_49BB_1331_11EB]),
    Quadratic([0x2545_F491_4F6C_DD1D, 0xA076_1D64_78BD_642F]),
];

pub fn all() -> Vec<Box<dyn BuiltIn>> {
    vec![
        Box::new(distances::Distances),
        Box::new(evaluate::Evaluate),
        Box::new(deep::Deep),
        Box::new(fold::Fold),
        Box::new(grind::Grind),
    ]
}

fn table_buffer() -> HostBuffer {
    HostBuffer::new(Role::Const, &points::tables(Root::Plonky3))
}

/// The points of the coset of `shift` in bit-reversed order, by their definition.
fn coset(shift: u64, rows: usize) -> Vec<u64> {
    let root = Root::Plonky3.of_order(rows.ilog2()).expect("a convention has every root");
    (0..rows).map(|row| mul(shift, pow(root, reversed(row, rows.ilog2()) as u64))).collect()
}

/// 1 / (`point` - x) for each x of the coset, one inversion at a time.
fn inverse_distances(point: Quadratic, rows: usize) -> Vec<Quadratic> {
    coset(SHIFT, rows).into_iter().map(|x| point.minus(Quadratic::of(x)).inverse()).collect()
}

fn words_of<F>(elements: impl IntoIterator<Item = Quadratic<F>>) -> Vec<F> {
    elements.into_iter().flat_map(|element| element.0).collect()
}
