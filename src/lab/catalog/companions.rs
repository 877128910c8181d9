//! Launches of the built-in kernels that only `gptx prove` makes, because the usual launch leaves part of a kernel out.

use super::merkle::hash_buffers;
use super::{BuiltIn, HostBuffer, Items, RangeProof, Unknown, ValueProof};
use crate::device::{LaunchSpec, Limits};
use crate::field::{Blueprint, Element, Formula, WideSample};
use crate::ops::hash::{Entry, HashFunction, HashLaunch, Input, Operation, Permutation, Rows};

const COVERED: RangeProof = RangeProof::Skip("its kernel's own proof covers it");

/// A persistent kernel on a card with one multiprocessor, and with so many items that every warp works and some come back
/// for more.
pub struct Crowded<K> {
    pub kernel: K,
    pub items: usize,
}

impl<K: BuiltIn> BuiltIn for Crowded<K> {
    fn name(&self) -> String {
        format!("{} on one multiprocessor", self.kernel.name())
    }

    fn module_name(&self) -> String {
        self.kernel.module_name()
    }

    fn items(&self) -> Items {
        self.kernel.items()
    }

    fn launches(&self, limits: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        self.kernel.launches(&Limits { multiprocessors: 1, ..*limits }, input)
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        self.kernel.output(input)
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        self.kernel.blueprint(input)
    }

    fn range_proof(&self) -> RangeProof {
        COVERED
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(self.items)
    }

    fn unknown_constants(&self, limits: &Limits, input: &[u64]) -> Vec<Unknown> {
        self.kernel.unknown_constants(&Limits { multiprocessors: 1, ..*limits }, input)
    }
}

/// A sponge's kernel as it permutes whole states. When it hashes a row, the capacity starts as a constant.
pub struct Permute {
    pub name: String,
    pub hash: &'static dyn HashFunction,
    pub permutation: &'static dyn Permutation,
    pub entry: Entry,
}

impl BuiltIn for Permute {
    fn name(&self) -> String {
        format!("{} on a whole state", self.name)
    }

    fn module_name(&self) -> String {
        self.hash.kernels().module_name()
    }

    fn items(&self) -> Items {
        Items { words: self.permutation.width(), few: 1, many: 1 }
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let width = self.permutation.width();
        let rows = Rows::contiguous(Operation::HashElements, input.len() / width, width);
        let launch = HashLaunch::new(self.hash.kernels(), self.entry, rows, None).of_states();
        (hash_buffers(self.hash, input, input.len()), vec![launch.spec()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        self.blueprint(input)?.output
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        Blueprint::of_items(input, self.permutation.width(), |state| {
            let constants = Vec::from_iter(state.iter().copied().map(WideSample::of));
            self.permutation.formula(self.entry, Input::State, &constants).blueprint(|sample| sample.value[0])
        })
    }

    fn range_proof(&self) -> RangeProof {
        COVERED
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::Formula
    }

    fn formula(&self, state: &[WideSample]) -> Option<Formula<WideSample>> {
        Some(self.permutation.formula(self.entry, Input::State, state))
    }
}
