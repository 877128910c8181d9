//! `gptx hash` and `gptx merkle`.

use super::elements::{self, Input, digest_text as text};
use super::{backend, numbers, output, progress};
use crate::device::side_by_side;
use crate::error::{Error, Result};
use crate::ops::commit::forest::Forest;
use crate::ops::merkle::check_group_size;
use crate::{Approach, BatchOpening, Device, Digest, Hash, Hasher, TreeOptions};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Rows are handed to the devices about so many elements at a time.
const SHARE: usize = 1 << 22;

/// Hash a file of elements, or each row of it
#[derive(clap::Args)]
pub struct HashArguments {
    #[command(flatten)]
    input: Input,
    /// The hash
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// Hash each row of so many elements [default: the width of a .csv, or else one digest for the whole file]
    #[arg(long, value_name = "C", value_parser = numbers::count(u32::MAX), allow_negative_numbers = true)]
    columns: Option<u32>,
}

/// Build the Merkle tree over a file of leaves, four elements each, and print its root
#[derive(clap::Args)]
pub struct MerkleArguments {
    #[command(flatten)]
    input: Input,
    /// The hash
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// How a device builds it
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    approach: Approach,
    /// The hashes that a block starts with: a power of two up to 1024 [default: 128]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    group_size: Option<u32>,
    /// After the root, print this leaf and its path; or for several, the leaves and the nodes of one batch opening
    #[arg(long, value_name = "INDEX,...", value_delimiter = ',', allow_negative_numbers = true)]
    open: Vec<usize>,
}

pub fn batch_json(opening: &BatchOpening) -> Value {
    let nodes: Value = opening.nodes.iter().map(|list| text(list)).collect();
    json!({"indices": opening.indices, "leaves": text(&opening.leaves), "nodes": nodes, "depth": opening.depth})
}

/// Writes digests one to a line, or else the report.
fn write(
    options: &output::Options,
    output: &output::Output,
    digests: &[Digest],
    report: impl FnOnce() -> Value,
) -> Result<()> {
    if options.json {
        return options.report(output, "", &report());
    }
    output.write(|to| elements::write(to, digests.as_flattened(), elements::Format::Hex))
}

impl HashArguments {
    /// Each device takes the next share of rows whenever it is ready.
    fn rows(&self, devices: &[Device], elements: &[u64], columns: usize) -> Result<Vec<Digest>> {
        let rows = elements.len() / columns;
        let shares: Vec<_> =
            elements.chunks((SHARE / columns).clamp(1, rows.div_ceil(devices.len())) * columns).collect();
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = |device: &Device| {
            let hasher = Hasher::new(device, self.hash)?;
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .map_while(|index| Some((index, shares.get(index)?)));
            let hashed = taken.map(|(index, share)| Ok((index, hasher.hash_rows(share, columns)?)));
            hashed.inspect(|_| _ = done.fetch_add(1, Relaxed)).collect::<Result<Vec<_>>>()
        };
        let all = || side_by_side(devices.iter().take(shares.len()), work);
        let mut parts: Vec<_> = progress::showing("hashing", shares.len() as u64, || done.load(Relaxed) as u64, all)?
            .into_iter()
            .flatten()
            .collect();
        parts.sort_by_key(|(index, _)| *index);
        Ok(parts.into_iter().flat_map(|(_, digests)| digests).collect())
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, devices) = (options.open()?, backend.for_data()?);
        let (elements, columns) = self.input.matrix(self.columns.map(|columns| columns as usize))?;
        let digests = match columns {
            Some(columns) => self.rows(&devices, &elements, columns)?,
            None => vec![Hasher::new(&devices[0], self.hash)?.hash_elements(&elements)?],
        };
        write(
            options,
            &output,
            &digests,
            || json!({"hash": self.hash.name(), "columns": columns, "digests": text(&digests)}),
        )
    }
}

impl MerkleArguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let mut how = TreeOptions::default().approach(self.approach);
        if let Some(size) = self.group_size {
            how = how.group_size(check_group_size(size)?);
        }
        let (output, devices) = (options.open()?, backend.for_data()?);
        let (elements, _) = self.input.matrix(None)?;
        let (leaves, []) = elements.as_chunks::<4>() else {
            let (name, count) = (self.input.name(), elements.len());
            return Err(Error::Input(format!(
                "{name} ends with a partial digest: it has {count} elements, and a leaf is 4"
            )));
        };
        crate::ops::merkle::check_leaf_count(leaves.len())?;
        if !self.open.is_empty() {
            crate::ops::merkle::batch_positions(leaves.len(), &self.open)?;
        }

        let forest = Forest { hash: self.hash, leaves: leaves.len(), row_words: None, options: how };
        let tree = forest.build(&devices, 0, &|leaf, words| words.copy_from_slice(&leaves[leaf]))?;
        let (root, seconds, device) = (tree.root(), tree.kernel_seconds(), &devices[0]);
        note!("time: {:.3} ms for {} leaves on {}, without transfers", 1e3 * seconds, leaves.len(), device.name());
        let (holds, shown, opening) = match self.open[..] {
            [] => (true, Vec::new(), Value::Null),
            [index] => {
                let own = tree.open(index)?;
                let json = json!({"index": index, "leaf": text(&[own.leaf])[0], "path": text(&own.path)});
                (own.verify(self.hash, &root, leaves.len()), [&[own.leaf], &own.path[..]].concat(), json)
            }
            _ => {
                let own = tree.open_many(&self.open)?;
                let json = batch_json(&own);
                (own.verify(self.hash, &root, leaves.len()), [own.leaves, own.nodes.concat()].concat(), json)
            }
        };
        if !holds {
            return Err(Error::Check(format!(
                "WRONG RESULT from {}: the opening does not lead to the root",
                device.name()
            )));
        }
        write(options, &output, &[&[root], &shown[..]].concat(), || {
            json!({
                "hash": self.hash.name(),
                "approach": self.approach.name(),
                "device": device.name(),
                "leaves": leaves.len(),
                "seconds": seconds,
                "root": text(&[root])[0],
                "opening": opening,
            })
        })
    }
}
