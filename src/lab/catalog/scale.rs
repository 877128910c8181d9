//! The default launch of `coset-scale`, and what it should leave.

use super::hashes::Parts;
use super::{Given, Pass, Role};
use crate::field::{mul, pow, powers, tester_root};
use crate::ops::ntt::Scale;

pub const COLUMNS: usize = 3;
const COSETS: usize = 4;

fn job(input: &[u64]) -> Scale {
    let log_n = (input.len() / COLUMNS).ilog2();
    Scale { log_n, columns: COLUMNS as u32, cosets: COSETS as u32, shift: 7, root: tester_root(log_n + COSETS.ilog2()) }
}

pub fn parts(input: &[u64]) -> Parts {
    let buffers = [Given::buffer(Role::In, input), Given::buffer(Role::Out, &vec![0; COSETS * input.len()])];
    let values = job(input).arguments().into_iter().map(|bytes| Given::value(&bytes));
    (vec![Pass::only(Scale::ENTRY, job(input).geometry())], buffers.into_iter().chain(values).collect())
}

pub fn output(input: &[u64]) -> Vec<u64> {
    let Scale { log_n, shift, root, .. } = job(input);
    let cosets = input.chunks(1 << log_n).flat_map(|column| (0..COSETS as u64).map(move |coset| (column, coset)));
    let factors = cosets.flat_map(|(column, coset)| column.iter().zip(powers(mul(shift, pow(root, coset)))));
    factors.map(|(&coefficient, factor)| mul(coefficient, factor)).collect()
}
