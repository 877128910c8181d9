//! The commands `gptx hash` and `gptx merkle`.

use super::elements::{Contents, Input, digest_text, write_digests};
use super::{backend, numbers, output, progress};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::commit::forest::Forest;
use crate::ops::hash::{DIGEST_WORDS, hash_rows_on};
use crate::ops::merkle::{batch_positions, check_group_size, check_leaf_count};
use crate::{Approach, BatchOpening, Digest, Hash, Hasher, Layout, MerkleTree, TreeOptions};
use serde_json::{Value, json};

/// About how much memory a digest takes while a JSON report is built.
const JSON_DIGEST_BYTES: u64 = 400;

/// Hash a file of elements, or each row of it
#[derive(clap::Args)]
pub struct HashArguments {
    #[command(flatten)]
    input: Input,
    /// The hash function
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// Hash each row of C elements [default: the width of a matrix file; any other file is hashed whole]
    #[arg(long, value_name = "C", value_parser = numbers::count(u32::MAX), allow_negative_numbers = true)]
    columns: Option<u32>,
}

/// Build the Merkle tree over a file of leaves, four words each, and print its root
#[derive(clap::Args)]
pub struct MerkleArguments {
    #[command(flatten)]
    input: Input,
    /// The hash function
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// Which kernels build the tree. Every approach gives the same tree
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    approach: Approach,
    /// The hashes in a thread block's first level: a power of two up to 1024 [default: 128]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    group_size: Option<u32>,
    /// After the root, print this leaf and its path. For several indices, print the leaves and the nodes of one batch
    /// opening
    #[arg(long, value_name = "INDEX,...", value_delimiter = ',', allow_negative_numbers = true)]
    open: Vec<usize>,
}

pub fn batch_json(opening: &BatchOpening) -> Value {
    let nodes: Value = opening.nodes.iter().map(|list| digest_text(list)).collect();
    json!({"indices": opening.indices, "leaves": digest_text(&opening.leaves), "nodes": nodes, "depth": opening.depth})
}

impl HashArguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, devices) = (options.open()?, backend.for_data()?);
        let contents = self.input.matrix(self.columns.map(|columns| columns as usize), Layout::RowMajor)?;
        let Contents { ref elements, columns, .. } = contents;
        let digests = if let Some(columns) = columns {
            let rows = (elements.len() / columns) as u64;
            if self.columns.is_none() && columns == 1 && rows > 1 {
                note!(
                    "note: the matrix has one column, so each element gets a digest; --columns {rows} gives one for all"
                );
            }
            reserve_host_memory(rows * if options.json { JSON_DIGEST_BYTES } else { size_of::<Digest>() as u64 })?;
            progress::counting("hashing", rows, |done| hash_rows_on(&devices, self.hash, elements, columns, done))?
        } else {
            self.input.note_unused_rows(&contents, |width| {
                format!("one list with one digest; --columns {width} gives a digest for each row")
            });
            vec![Hasher::new(&devices[0], self.hash)?.hash_elements(elements)?]
        };
        if options.json {
            let report = json!({"hash": self.hash.name(), "columns": columns, "digests": digest_text(&digests)});
            return options.report(&output, "", &report);
        }
        output.write(|to| write_digests(to, options.path(), &digests))
    }
}

impl MerkleArguments {
    /// Opens and verifies the leaves that `--open` names. Returns the opening as a list of digests, and as JSON.
    fn opening(&self, tree: &MerkleTree, device: &str) -> Result<(Vec<Digest>, Value)> {
        let (root, leaves) = (tree.root(), tree.leaf_count());
        let (is_valid, digests, json) = match self.open[..] {
            [] => (true, Vec::new(), Value::Null),
            [index] => {
                let single = tree.open(index)?;
                let digests = [&[single.leaf], &single.path[..]].concat();
                let json = json!({"index": index, "leaf": digest_text(&digests)[0], "path": digest_text(&single.path)});
                (single.verify(self.hash, &root, leaves), digests, json)
            }
            _ => {
                let batch = tree.open_many(&self.open)?;
                let digests = [&batch.leaves[..], &batch.nodes.concat()].concat();
                (batch.verify(self.hash, &root, leaves), digests, batch_json(&batch))
            }
        };
        let wrong = || Error::Check(format!("WRONG RESULT from {device}: the opening does not lead to the root"));
        is_valid.then_some((digests, json)).ok_or_else(wrong)
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let mut tree_options = TreeOptions::default().approach(self.approach);
        if let Some(size) = self.group_size {
            tree_options = tree_options.group_size(check_group_size(size)?);
        }
        let (output, devices) = (options.open()?, backend.for_data()?);
        let contents = self.input.read_as(self.hash.function().digest_kind(), Layout::RowMajor)?;
        let elements = &contents.elements;
        let (leaves, []) = elements.as_chunks::<DIGEST_WORDS>() else {
            let cause = format!("it has {} elements, and a leaf is {DIGEST_WORDS}", elements.len());
            return Err(self.input.refusal(format!("ends with a partial digest: {cause}")));
        };
        if contents.columns.or(contents.row_length) != Some(DIGEST_WORDS) {
            self.input.note_unused_rows(&contents, |_| {
                format!("{} leaves of {DIGEST_WORDS}; `gptx hash` makes a leaf of each row", leaves.len())
            });
        }
        // Refuse bad indices before the work, not after it.
        check_leaf_count(leaves.len())?;
        if !self.open.is_empty() {
            batch_positions(leaves.len(), &self.open)?;
        }

        let forest = Forest::new(self.hash, leaves.len(), tree_options);
        let tree = forest.build(&devices, 0, &|leaf, words| words.copy_from_slice(&leaves[leaf]))?;
        let (seconds, device) = (tree.kernel_seconds(), devices[0].name());
        note!("time: {:.3} ms for {} leaves on {device}, without transfers", 1e3 * seconds, leaves.len());
        let (opened, opening) = self.opening(&tree, &device)?;
        if !options.json {
            let digests = [&[tree.root()], &opened[..]].concat();
            return output.write(|to| write_digests(to, options.path(), &digests));
        }
        let report = json!({
            "hash": self.hash.name(),
            "approach": self.approach.name(),
            "device": device,
            "leaves": leaves.len(),
            "seconds": seconds,
            "root": digest_text(&[tree.root()])[0],
            "opening": opening,
        });
        options.report(&output, "", &report)
    }
}
