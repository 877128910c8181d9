//! Checks the kernel in `ntt64.ptx` stage by stage, against values computed from the definition of the NTT.
//!
//! The kernel computes `X[k] = sum of x[j] * 8^(jk)` as 8 x 8, with j = 8 j1 + j2 and k = k1 + 8 k2. Its stages are
//! `columns` (NTT-8 over j1), `twiddle` (multiplication by the twiddle factor 8^(j2 k1)) and `rows` (NTT-8 over j2).
//!
//! Run it with `cargo run --release --example ntt64_blueprint`. It needs no GPU.

use goldilocks_ptx::Error;
use goldilocks_ptx::diff::{Blueprint, Difference, Kernel};

const P: u128 = 0xFFFF_FFFF_0000_0001;
const TRANSFORMS: usize = 16;

/// The sum of x * 8^power over all `terms`, modulo p.
fn sum(terms: impl IntoIterator<Item = (u64, usize)>) -> u64 {
    let term = |(x, power): (u64, usize)| (0..power % 64).fold(u128::from(x), |x, _| x * 8 % P);
    (terms.into_iter().map(term).sum::<u128>() % P) as u64
}

/// Lists a stage's values in the order that a blueprint needs: by transform, by thread, and by index within the thread.
/// `element` is given the position of the transform's first word, the thread (0 to 7) and the index (0 to 7).
fn stage(element: impl Fn(usize, usize, usize) -> u64) -> Vec<u64> {
    (0..64 * TRANSFORMS).map(|place| element(place / 64 * 64, place / 8 % 8, place % 8)).collect()
}

fn diff(ptx: &str) -> Result<Option<Difference>, Error> {
    let x: Vec<_> = (0..64 * TRANSFORMS as u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15)).collect();
    let columns = stage(|first, j2, k1| sum((0..8).map(|j1| (x[first + 8 * j1 + j2], 8 * j1 * k1))));
    let twiddle = stage(|first, j2, k1| sum([(columns[first + 8 * j2 + k1], j2 * k1)]));
    let rows = stage(|first, k1, k2| sum((0..8).map(|j2| (twiddle[first + 8 * j2 + k1], 8 * j2 * k2))));
    let output = stage(|first, k2, k1| sum((0..64).map(|j| (x[first + j], j * (k1 + 8 * k2)))));

    let blueprint = Blueprint::new().stage("columns", &columns).stage("twiddle", &twiddle).stage("rows", &rows);
    let kernel = Kernel::new("ntt64.ptx", ptx).grid([TRANSFORMS as u32 / 8, 1, 1]).block([64, 1, 1]);
    kernel.input(&x).output(&[0; 64 * TRANSFORMS]).diff(&blueprint.output(&output))
}

fn main() -> Result<(), Error> {
    match diff(include_str!("ntt64.ptx"))? {
        Some(difference) => Err(Error::Check(difference.to_string())),
        None => {
            println!("every stage agrees");
            Ok(())
        }
    }
}

#[test]
fn the_kernel_agrees_and_a_wrong_twiddle_does_not() {
    let ptx = include_str!("ntt64.ptx");
    assert!(diff(ptx).unwrap().is_none());
    let difference = diff(&ptx.replace("bits, j2, 3;", "bits, j2, 6;")).unwrap().unwrap();
    assert_eq!(difference.stage(), Some("twiddle"));
    assert!(difference.to_string().contains("block 0, thread 1, element 1"), "{difference}");
}
