//! The kernels that hash rows of 8 elements, and their variants. Every hash has them, under the name of its module.

use super::companions::Permute;
use super::merkle::{NO_FIELD, hash_buffers, range_proof, unknown_table};
use super::{BuiltIn, HostBuffer, Items, RangeProof, Unknown, ValueProof, boxed};
use crate::device::{LaunchSpec, Limits};
use crate::emu::CARDS;
use crate::field::{Blueprint, Formula, WideSample};
use crate::ops::Mode;
use crate::ops::hash::{Approach, DIGEST_WORDS, Entry, HashFunction, HashLaunch, Input, Rows};
use crate::{Hash, Layout};
use rayon::prelude::*;

const ROW_WORDS: usize = 8;

pub struct HashRows {
    hash: &'static dyn HashFunction,
    entry: Entry,
    mode: Mode,
}

impl HashRows {
    /// Each hash's first kernel in every mode, and its others in the full mode.
    pub fn all() -> impl Iterator<Item = Self> {
        Hash::ALL.into_iter().map(Hash::function).flat_map(|hash| {
            let (&first, others) = hash.kernels().entries().split_first().expect("a hash has a kernel");
            let others = others.iter().map(|&entry| (entry, Mode::Full));
            Mode::ALL.map(|mode| (first, mode)).into_iter().chain(others).map(move |(entry, mode)| Self {
                hash,
                entry,
                mode,
            })
        })
    }

    fn is_spread(&self) -> bool {
        self.entry.row_threads > 1
    }
}

fn rows_of(input: &[u64]) -> Rows {
    Rows::of_matrix(input.len() / ROW_WORDS, ROW_WORDS, Layout::RowMajor)
}

impl BuiltIn for HashRows {
    fn name(&self) -> String {
        self.mode.qualify(&(self.module_name() + if self.is_spread() { "-spread" } else { "" }))
    }

    fn module_name(&self) -> String {
        self.hash.kernels().module_name()
    }

    fn items(&self) -> Items {
        // `many` is two warps for each of an H100's 528 schedulers.
        let rows_per_warp = 32 / self.entry.row_threads as usize;
        Items { words: ROW_WORDS, few: if self.is_spread() { 11 } else { 40 }, many: 2 * 528 * rows_per_warp }
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let launch = HashLaunch::new(self.hash.kernels(), self.entry, rows_of(input), None).in_mode(self.mode);
        (hash_buffers(self.hash, input, rows_of(input).count * DIGEST_WORDS), vec![launch.spec()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let digest = |row| self.hash.digest_in_mode(self.mode, &rows_of(input), input, row);
        Some((0..input.len() / ROW_WORDS).into_par_iter().flat_map_iter(digest).collect())
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let of_row = |row: &[u64]| self.hash.kernels().blueprint(self.entry, row);
        (self.mode == Mode::Full).then(|| Blueprint::of_items(input, ROW_WORDS, of_row))?
    }

    fn range_proof(&self) -> RangeProof {
        match self.mode {
            Mode::Full => range_proof(self.hash, 1),
            Mode::ComputeOnly => RangeProof::Skip("it is the full kernel with other parameters"),
            Mode::DataOnly => RangeProof::NO_ARITHMETIC,
        }
    }

    fn value_proof(&self) -> ValueProof {
        self.hash.permutation().map_or(NO_FIELD, |_| ValueProof::Formula.in_mode(self.mode))
    }

    fn formula(&self, row: &[WideSample]) -> Option<Formula<WideSample>> {
        Some(self.hash.permutation()?.formula(self.entry, Input::Row, row))
    }

    /// The permutation of a whole state by this kernel, and by the one that only Merkle trees launch.
    fn companions(&self) -> Vec<Box<dyn BuiltIn>> {
        let Some(permutation) = self.hash.permutation().filter(|_| self.mode == Mode::Full) else { return Vec::new() };
        let permute = |name, entry| Permute { name, hash: self.hash, permutation, entry };
        let scratchpad = self.hash.kernels().entry(Approach::Scratchpad, 1, &CARDS[0].limits);
        let other =
            (!self.is_spread() && scratchpad != self.entry).then(|| permute(self.name() + "-scratchpad", scratchpad));
        boxed([permute(self.name(), self.entry)].into_iter().chain(other))
    }

    fn unknown_constants(&self, _: &Limits, _: &[u64]) -> Vec<Unknown> {
        unknown_table(self.hash)
    }

    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        let has_one = self.mode == Mode::Full && !self.is_spread();
        has_one.then(|| Box::new(Self { mode: Mode::ComputeOnly, ..*self }) as _)
    }
}
