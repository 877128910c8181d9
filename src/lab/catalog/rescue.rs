//! The kernels `rescue-HASH` and their variants, which hash rows of 8 elements.

use super::merkle::{hash_buffers, unknown_table};
use super::{BuiltIn, HostBuffer, Items, RangeProof, Unknown};
use crate::device::{LaunchSpec, Limits};
use crate::field::Blueprint;
use crate::ops::Mode;
use crate::ops::hash::rescue::{self, Entry, RATE, Rescue, RescueLaunch};
use crate::ops::hash::{DIGEST_WORDS, HashFunction, HashKernels, Operation, Rows};
use rayon::prelude::*;

pub struct RescueRows {
    hash: Rescue,
    entry: Entry,
    mode: Mode,
}

impl RescueRows {
    pub fn all() -> impl Iterator<Item = Self> {
        let variants = Mode::ALL.map(|mode| (Entry::Thread, mode)).into_iter().chain([(Entry::Spread, Mode::Full)]);
        let of_hash = move |hash| variants.clone().map(move |(entry, mode)| Self { hash, entry, mode });
        Rescue::ALL.into_iter().flat_map(of_hash)
    }
}

impl BuiltIn for RescueRows {
    fn name(&self) -> String {
        self.mode.qualify(&(self.module_name() + if self.entry == Entry::Spread { "-spread" } else { "" }))
    }

    fn module_name(&self) -> String {
        self.hash.module_name()
    }

    fn items(&self) -> Items {
        // `many` is two warps for each of an H100's 528 schedulers.
        let (few, rows_per_warp) = if self.entry == Entry::Spread { (11, 2) } else { (40, 32) };
        Items { words: RATE, few, many: 2 * 528 * rows_per_warp }
    }

    fn launches(&self, limits: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let rows = Rows::contiguous(Operation::HashElements, input.len() / RATE, RATE);
        let launch = RescueLaunch::new(self.hash, rows, limits).with_entry(self.entry, None).in_mode(self.mode);
        (hash_buffers(&self.hash, input, rows.count * DIGEST_WORDS), vec![launch.spec()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let digest = |row| <dyn HashFunction>::digest_in_mode(&self.hash, self.mode, input, RATE, row);
        Some((0..input.len() / RATE).into_par_iter().flat_map_iter(digest).collect())
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let of_row = |row: &[u64]| rescue::blueprint::row(self.hash, self.entry, row);
        (self.mode == Mode::Full).then(|| Blueprint::of_items(input, RATE, of_row))?
    }

    fn range_proof(&self) -> RangeProof {
        match self.mode {
            Mode::Full => RangeProof::WithItems(1),
            Mode::ComputeOnly => RangeProof::Skip("it is the full kernel with other parameters"),
            Mode::DataOnly => RangeProof::NO_ARITHMETIC,
        }
    }

    fn unknown_constants(&self, _: &Limits, _: &[u64]) -> Vec<Unknown> {
        unknown_table(&self.hash)
    }

    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        let has_one = self.mode == Mode::Full && self.entry == Entry::Thread;
        has_one.then(|| Box::new(Self { mode: Mode::ComputeOnly, ..*self }) as _)
    }
}
