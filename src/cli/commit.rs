//! The command `gptx commit`.

use super::elements::{Input, Writer, digest_text, write_digests};
use super::table::{Cell, Table};
use super::{backend, numbers, output, progress};
use crate::error::{Error, Result};
use crate::ops::commit::{DEFAULT_HASH_RATE, MAX_COLUMNS};
use crate::{Commit, Convention, Device, Digest, Hash, Layout, Partitions, Root, RowOpening, Usage};
use indicatif::BinaryBytes;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;

/// An argument that is a number, or `None` for `auto`.
#[derive(Clone, Copy)]
struct Choice(Option<usize>);

fn choice(most: u32) -> impl Fn(&str) -> Result<Choice, String> + Clone {
    move |text| {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Choice(None));
        }
        numbers::count(most)(text).map(|n| Choice(Some(n as usize))).map_err(|expected| expected + ", or auto")
    }
}

/// Commit to a trace as Winterfell or Plonky3 does: compute its LDE, hash each row, build the Merkle tree, and print the root
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The number of columns, where an extension field element counts as one [default: the width of a matrix file]
    #[arg(long, value_name = "C", value_parser = numbers::count(MAX_COLUMNS as u32), allow_negative_numbers = true)]
    columns: Option<u32>,
    /// The rows of the LDE for each row of the trace: a power of two from 2 to 128
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    blowup: usize,
    /// The hash function
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// Whose commitment to make
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    convention: Convention,
    /// The degree of the columns' field; an element's coefficients are adjacent in the file
    #[arg(long, value_name = "1|2|3", value_parser = numbers::count(3), default_value = "1")]
    #[arg(allow_negative_numbers = true)]
    extension: u32,
    /// The order of the elements in the file
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    layout: Layout,
    /// The root of unity: winterfell, plonky3, tester, or a number whose order is the number of rows of the LDE
    /// [default: the convention's]
    #[arg(long, value_parser = numbers::root, allow_negative_numbers = true)]
    root: Option<Root>,
    /// The coset shift: row r of the LDE holds the values at G * w^r
    #[arg(long, value_name = "G", value_parser = numbers::shift, default_value = "7", allow_negative_numbers = true)]
    coset: u64,
    /// Hash each row in up to N partitions, by Winterfell's rule; auto picks N from the columns and the devices. This
    /// changes the root [default: 1]
    #[arg(long, value_name = "N|auto", value_parser = choice(16), allow_negative_numbers = true)]
    partitions: Option<Choice>,
    /// With --partitions N: the smallest size of a partition, in elements of the base field [default: 8]
    #[arg(long, value_name = "R", value_parser = numbers::count(255), allow_negative_numbers = true)]
    #[arg(requires = "partitions")]
    hash_rate: Option<u32>,
    /// Hash each row in partitions of S columns. This changes the root
    #[arg(long, value_name = "S|auto", value_parser = choice(MAX_COLUMNS as u32), allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["partitions", "hash_rate"])]
    partition_size: Option<Choice>,
    /// Allocate no more than this on each device, such as 2G. The root is the same
    #[arg(long, value_name = "BYTES", value_parser = numbers::bytes, allow_negative_numbers = true)]
    memory_limit: Option<u64>,
    /// After the root, print these rows of the LDE, one on each line, and the nodes of their batch opening
    #[arg(long, value_name = "INDEX,...", value_delimiter = ',', allow_negative_numbers = true)]
    open: Vec<usize>,
}

/// Names `count` devices that are like this one, as in `4 devices (NVIDIA H100)`.
pub fn several(count: usize, device: &Device) -> String {
    if count == 1 { device.name() } else { format!("{count} devices ({})", device.name()) }
}

/// Formats a count of device bytes. Zero, which is what the CPU reports, is shown as `-`.
pub fn counted(bytes: u64) -> String {
    if bytes == 0 { "-".to_owned() } else { BinaryBytes(bytes).to_string() }
}

/// A table with a line for each device: its milliseconds in each phase, and its bytes. There is no final newline.
pub fn table(usages: &[Usage]) -> String {
    let ms = |seconds: f64| format!("{:.1}", 1e3 * seconds);
    let row = |(number, usage): (usize, &Usage)| {
        [
            Cell::text("device", number),
            Cell::number("rows from - to ms", format!("{} - {}", ms(usage.started), ms(usage.ended))),
            Cell::number("upload", ms(usage.upload_seconds)),
            Cell::number("interpolate", ms(usage.interpolate_seconds)),
            Cell::number("extend", ms(usage.extend_seconds)),
            Cell::number("hash", ms(usage.hash_seconds)),
            Cell::number("tree", ms(usage.tree_seconds)),
            Cell::number("download", ms(usage.download_seconds)),
            Cell::number("permutations", usage.permutations),
            Cell::number("uploaded", counted(usage.uploaded_bytes)),
            Cell::number("downloaded", counted(usage.downloaded_bytes)),
            Cell::number("peak", counted(usage.peak_bytes)),
        ]
    };
    Table::from_iter(usages.iter().enumerate().map(row)).text().trim_end().to_owned()
}

fn row_text(row: &[u64]) -> String {
    Vec::from_iter(row.iter().map(|word| format!("{word:016X}"))).join(" ")
}

/// Writes the root, and then the rows and the nodes of the opening if there is one.
fn write_result(
    to: &mut dyn Write,
    path: Option<&Path>,
    root: Digest,
    opening: Option<&(RowOpening, Vec<Digest>)>,
) -> io::Result<()> {
    let Some((RowOpening { rows, .. }, nodes)) = opening else { return write_digests(to, path, &[root]) };
    let lines =
        [&root[..]].into_iter().chain(rows.iter().map(|row| &row[..])).chain(nodes.iter().map(|node| &node[..]));
    let lines = Vec::from_iter(lines);
    let words = lines.concat();
    // A row need not be as long as a digest, so together they are a list and not a matrix.
    let writer = Writer::of_digests(path, words.len()).matrix(None, Layout::RowMajor);
    if writer.is_text() {
        lines.iter().try_for_each(|line| writeln!(to, "{}", row_text(line)))
    } else {
        writer.write(to, 0, &words)
    }
}

impl Arguments {
    /// Reads the trace. Returns its words, log2 of its number of rows, and its number of columns.
    fn read(&self) -> Result<(Vec<u64>, u32, usize)> {
        let degree = self.extension as usize;
        let contents = self.input.read(self.layout)?;
        let (file_width, elements) = (self.input.width(&contents), contents.elements);
        let refuse = |cause: String| Err(self.input.refusal(cause));
        let Some(width) = self.columns.map(|columns| columns as usize * degree).or(contents.columns) else {
            return refuse("does not say how wide it is: give --columns".into());
        };
        let (rows, columns) = (elements.len() / width, width / degree);
        let each = if degree > 1 { format!(" of {degree} numbers each") } else { String::new() };
        if let Some(file_width) = file_width.filter(|&file_width| file_width != width) {
            refuse(format!("has {file_width} numbers in a row, and --columns says {columns}{each}"))
        } else if !width.is_multiple_of(degree) {
            refuse(format!("has {width} numbers in a row, which are not whole elements{each}"))
        } else if !elements.len().is_multiple_of(width) {
            refuse(format!("has {} numbers, which are not whole rows of {columns} columns{each}", elements.len()))
        } else if !rows.is_power_of_two() {
            refuse(format!("has {rows} rows, and the rows must be a power of two"))
        } else {
            Ok((elements, rows.ilog2(), columns))
        }
    }

    fn partitions(&self, columns: usize, devices: usize) -> Partitions {
        let hash_rate = self.hash_rate.map_or(DEFAULT_HASH_RATE, |rate| rate as usize);
        match (self.partitions, self.partition_size) {
            (None, None) => Partitions::One,
            (Some(Choice(Some(count))), _) => Partitions::Count { count, hash_rate },
            (_, Some(Choice(Some(size)))) => Partitions::Size(size),
            _ => Partitions::auto(columns, self.extension as usize, devices),
        }
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        crate::ops::ntt::log_blowup(self.blowup)?;
        if self.hash_rate.is_some() && matches!(self.partitions, Some(Choice(None))) {
            return Err(Error::Input("--partitions auto picks the hash rate too, so it takes no --hash-rate".into()));
        }
        if self.convention == Convention::Plonky3 {
            if self.partitions.or(self.partition_size).is_some() {
                return Err(Error::Input("Plonky3 hashes each row whole, so its convention has no partitions".into()));
            } else if !Hash::OF_PLONKY3.contains(&self.hash) {
                let name = self.hash.name();
                note!("note: Plonky3 has no {name}; its hashes are --hash poseidon2, poseidon2-w8 and blake3");
            }
        }
        let (output, devices) = (options.open()?, backend.exactly()?);
        let limited = |device: &Device| device.with_memory_limit(self.memory_limit.unwrap_or(u64::MAX));
        let devices = Vec::from_iter(devices.iter().map(limited));
        let (trace, log_rows, columns) = self.read()?;
        let (partitions, degree) = (self.partitions(columns, devices.len()), self.extension as usize);
        let commit = Commit::new(log_rows, columns, self.blowup).extension(degree).layout(self.layout);
        let commit = commit.hash(self.hash).partitions(partitions).convention(self.convention).coset(self.coset);
        let commit = self.root.map_or(commit, |root| commit.root(root));
        let shape = commit.shape()?;
        // Refuse bad indices before the work, not after it.
        if !self.open.is_empty() {
            crate::ops::merkle::batch_positions(shape.extended_rows(), &self.open)?;
        }

        let (size, as_winterfell) = (partitions.size(columns, degree)?, partitions.as_winterfell(columns, degree));
        if partitions != Partitions::One {
            let needs = |[count, rate]: [usize; 2]| {
                let flags = format!("--partitions {count} --hash-rate {rate}");
                format!("the verifier needs {flags}, which is with_partitions({count}, {rate})")
            };
            let verifier = as_winterfell.map_or("no Winterfell options split a row this way".to_owned(), needs);
            note!("partitions: {} of size {size}; {verifier}", shape.partitions());
        }
        let work = |done: &_| commit.run_counting(&devices, &trace, done);
        let commitment = progress::counting("committing", shape.permutations(), work)?;
        note!(
            "time: {:.3} ms from the trace to the root, for 2^{log_rows} rows of {columns} with blowup {} on {}\n{}",
            1e3 * commitment.seconds(),
            self.blowup,
            several(commitment.usage().len(), &devices[0]),
            table(commitment.usage())
        );

        let root = commitment.root();
        let opening = (!self.open.is_empty()).then(|| commitment.open(&self.open)).transpose()?;
        if opening.as_ref().is_some_and(|opening| !commit.verify(&root, opening)) {
            return Err(Error::Check("WRONG RESULT: the opened rows do not lead to the root".into()));
        }
        let with_nodes = |opening: RowOpening| {
            let nodes = if shape.is_reversed { opening.paths.siblings()? } else { opening.paths.nodes.concat() };
            Ok::<_, Error>((opening, nodes))
        };
        let opening = opening.map(with_nodes).transpose()?;
        if !options.json {
            return output.write(|to| write_result(to, options.path(), root, opening.as_ref()));
        }
        let opening = opening.map(|(RowOpening { rows, paths }, nodes)| {
            let mut json = super::hash::batch_json(&paths);
            if shape.is_reversed {
                json["siblings"] = digest_text(&nodes);
            }
            json["rows"] = rows.iter().map(|row| row_text(row)).collect::<Value>();
            json
        });
        let report = json!({
            "root": digest_text(&[root])[0],
            "hash": self.hash.name(),
            "convention": if shape.is_reversed { "plonky3" } else { "winterfell" },
            "rows": shape.rows(),
            "columns": columns,
            "extension": degree,
            "blowup": self.blowup,
            "partitions": shape.partitions(),
            "partition_size": size,
            "winterfell": as_winterfell.filter(|_| !shape.is_reversed).map(|[count, rate]| json!({"num_partitions": count, "hash_rate": rate})),
            "plan": commitment.plan,
            "seconds": commitment.seconds(),
            "devices": commitment.usage(),
            "opening": opening,
        });
        options.report(&output, "", &report)
    }
}
