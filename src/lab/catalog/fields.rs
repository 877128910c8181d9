//! The default launches of the chains of field operations, and what they should leave.

use super::hashes::Parts;
use super::{Given, Pass, Role};
use crate::lab::bench::chains::{Chains, Form, Op, reference};
use rayon::prelude::*;

/// The results, and so the tools' memory, grow with the square of the pairs.
pub const MAX_PAIRS: usize = 1024;

/// A cheap operation gets two turns of its loop, and a step that is left over.
fn job(form: Form, op: Op, pairs: &[u64]) -> Chains {
    let steps = if matches!(op, Op::Add | Op::Sub | Op::Mul) { 17 } else { 2 };
    Chains { form, op, dimension: (pairs.len() / 2 / form.field().words()) as u32, steps }
}

pub fn parts(form: Form, op: Op, pairs: &[u64]) -> Parts {
    let job = job(form, op, pairs);
    let buffers =
        [Given::buffer(Role::In, pairs), Given::buffer(Role::Out, &vec![0; job.results() * form.field().words()])];
    let values = [job.dimension, job.steps].map(|value| Given::value(&value.to_le_bytes()));
    (vec![Pass::only(op.entry(), job.geometry())], [buffers, values].concat())
}

pub fn output(form: Form, op: Op, pairs: &[u64]) -> Vec<u64> {
    let job = job(form, op, pairs);
    (0..job.results()).into_par_iter().flat_map_iter(|index| reference::result(&job, pairs, index)).collect()
}
