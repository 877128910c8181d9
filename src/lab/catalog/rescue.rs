//! `rescue-*`: the hashes of rows of 8 elements.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, Unknown, Values};
use crate::device::{LaunchSpec, Limits};
use crate::field::Blueprint;
use crate::ops::Mode;
use crate::ops::hash::rescue::{self, Entry, Hash, RATE, RescueLaunch, TABLE_BYTES, cpu};
use rayon::prelude::*;

pub struct RescueRows {
    hash: Hash,
    entry: Entry,
    mode: Mode,
}

impl RescueRows {
    pub fn all() -> impl Iterator<Item = Self> {
        let variants = Mode::ALL.map(|mode| (Entry::Thread, mode)).into_iter().chain([(Entry::Spread, Mode::Full)]);
        Hash::ALL
            .into_iter()
            .flat_map(move |hash| variants.clone().map(move |(entry, mode)| Self { hash, entry, mode }))
    }
}

/// The buffers of a Rescue launch: the input, an output of `output_words`, and the hash's table.
pub fn buffers(hash: Hash, input: &[u64], output_words: usize) -> Vec<HostBuffer> {
    let table = HostBuffer::new(Role::Const, &rescue::table(hash));
    vec![HostBuffer::new(Role::In, input), HostBuffer::output(output_words), table]
}

/// The round constants and the dense MDS matrix. The 12 small entries of the circulant matrix follow, and stay known.
pub fn unknown_table() -> Vec<Unknown> {
    vec![Unknown { buffer: 2, bytes: 0..TABLE_BYTES - 12 * 4, values: Values::Any }]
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
        let rows = RescueLaunch::rows(self.hash, limits, (input.len() / RATE) as u32, RATE as u32);
        (buffers(self.hash, input, input.len() / 2), vec![rows.by(self.entry, None).in_mode(self.mode).spec()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let rows = (0..input.len() / RATE).into_par_iter();
        Some(rows.flat_map_iter(|row| cpu::digest_in_mode(self.hash, self.mode, input, row)).collect())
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
        unknown_table()
    }

    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        let has_one = self.mode == Mode::Full && self.entry == Entry::Thread;
        has_one.then(|| Box::new(Self { mode: Mode::ComputeOnly, ..*self }) as _)
    }
}
