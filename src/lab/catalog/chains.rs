//! `field-FORM-OP`: the chains of one field operation that `gptx bench field` times. An item is a pair of operands.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::device::{LaunchSpec, Limits};
use crate::error::{Error, Result};
use crate::lab::bench::chains::{Chains, Form, Op, reference};
use rayon::prelude::*;

/// The results, and so the tools' memory, grow with the square of the number of pairs.
const MAX_PAIRS: usize = 1024;

pub struct Chain {
    form: Form,
    op: Op,
}

impl Chain {
    pub fn all() -> impl Iterator<Item = Self> {
        Form::ALL.into_iter().flat_map(|form| Op::ALL.map(|op| Self { form, op }))
    }

    fn chains(&self, pairs: &[u64]) -> Chains {
        // A cheap operation is unrolled 8 times, so 17 steps run its loop twice and its remainder once.
        let steps = if matches!(self.op, Op::Add | Op::Sub | Op::Mul) { 17 } else { 2 };
        Chains { form: self.form, op: self.op, dimension: (pairs.len() / self.items().words) as u32, steps }
    }
}

impl BuiltIn for Chain {
    fn name(&self) -> String {
        format!("{}-{}", self.module_name(), self.op.name())
    }

    fn module_name(&self) -> String {
        self.form.module_name().into()
    }

    fn items(&self) -> Items {
        Items { words: 2 * self.form.field().words(), few: 6, many: 184 }
    }

    fn check_item_count(&self, pairs: usize) -> Result<()> {
        let refusal = || Error::Input(format!("the grid is for at most {MAX_PAIRS} pairs, not {pairs}"));
        (pairs <= MAX_PAIRS).then_some(()).ok_or_else(refusal)
    }

    fn launches(&self, _: &Limits, pairs: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let chains = self.chains(pairs);
        let results = HostBuffer::output(chains.results() * self.form.field().words());
        (vec![HostBuffer::new(Role::In, pairs), results], vec![chains.launch()])
    }

    fn output(&self, pairs: &[u64]) -> Option<Vec<u64>> {
        let chains = self.chains(pairs);
        let indices = (0..chains.results()).into_par_iter();
        Some(indices.flat_map_iter(|index| reference::result(&chains, pairs, index)).collect())
    }

    fn range_proof(&self) -> RangeProof {
        if self.form == Form::Bn254 {
            RangeProof::Skip("no mark can state a range of 256 bits")
        } else {
            RangeProof::WithItems(1)
        }
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::Skip("it is only for timing")
    }
}
