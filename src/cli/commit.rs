//! `gptx commit`.

use super::elements::{self, Input, digest_text};
use super::{backend, numbers, output, progress};
use crate::error::{Error, Result};
use crate::{Commit, Commitment, Device, Hash, Layout, Partitions, RowOpening, Usage};
use indicatif::BinaryBytes;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number, or `auto`.
#[derive(Clone, Copy)]
struct Choice(Option<usize>);

fn choice(most: u32) -> impl Fn(&str) -> Result<Choice, String> + Clone {
    move |text| {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Choice(None));
        }
        numbers::count(most)(text).map(|own| Choice(Some(own as usize))).map_err(|expected| expected + ", or auto")
    }
}

/// Commit to a trace as Winterfell does: extend it, hash its rows, build their tree, and print the root
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The columns of the trace, in elements of the extension; a .csv gives its own
    #[arg(long, value_name = "C", value_parser = numbers::count(255), allow_negative_numbers = true)]
    columns: Option<u32>,
    /// The rows of the extension for each of the trace: a power of two from 2 to 128
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    blowup: usize,
    /// The hash
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    hash: Hash,
    /// The degree of the columns' field; an element's coefficients are adjacent in the file
    #[arg(long, value_name = "1|2|3", value_parser = numbers::count(3), default_value = "1")]
    #[arg(allow_negative_numbers = true)]
    extension: u32,
    /// That of the file
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    layout: Layout,
    /// Hash each row in up to N partitions, by Winterfell's rule; auto picks N from the columns and the devices. This
    /// changes the root [default: 1]
    #[arg(long, value_name = "N|auto", value_parser = choice(16), allow_negative_numbers = true)]
    partitions: Option<Choice>,
    /// With --partitions N: the elements of the base field below which a partition is not split [default: 8]
    #[arg(long, value_name = "R", value_parser = numbers::count(255), allow_negative_numbers = true)]
    #[arg(requires = "partitions")]
    hash_rate: Option<u32>,
    /// Hash each row in partitions of S columns. This changes the root
    #[arg(long, value_name = "S|auto", value_parser = choice(255), allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["partitions", "hash_rate"])]
    partition_size: Option<Choice>,
    /// Allocate no more than this on each device, such as 2G. The root is the same
    #[arg(long, value_name = "BYTES", value_parser = numbers::bytes, allow_negative_numbers = true)]
    memory_limit: Option<u64>,
    /// After the root, print these rows of the extension, one to a line, and the nodes of their batch opening
    #[arg(long, value_name = "INDEX,...", value_delimiter = ',', allow_negative_numbers = true)]
    open: Vec<usize>,
}

/// So many devices like this one, in words.
pub fn several(count: usize, device: &crate::Device) -> String {
    if count == 1 { device.name() } else { format!("{count} devices ({})", device.name()) }
}

/// Bytes of a device's memory. The CPU has none to count.
pub fn counted(bytes: u64) -> String {
    if bytes == 0 { "-".to_owned() } else { BinaryBytes(bytes).to_string() }
}

/// Each device's time in each phase, and its bytes.
pub fn table(usages: &[Usage]) -> String {
    let mut text = "device  rows from - to ms   upload  interpolate    extend      hash      tree  download  \
                    permutations    uploaded  downloaded        peak"
        .to_owned();
    for (number, usage) in usages.iter().enumerate() {
        let Usage { upload_seconds: a, interpolate_seconds: b, extend_seconds: c, hash_seconds: d, .. } = *usage;
        let [from, to, a, b, c, d, e, f] =
            [usage.started, usage.ended, a, b, c, d, usage.tree_seconds, usage.download_seconds].map(|own| 1e3 * own);
        let [up, down, peak] = [usage.uploaded_bytes, usage.downloaded_bytes, usage.peak_bytes].map(counted);
        text += &format!(
            "\n{number:<6}{from:>9.1} -{to:>8.1}{a:>9.1}{b:>13.1}{c:>10.1}{d:>10.1}{e:>10.1}{f:>10.1}{:>14}{up:>12}{down:>12}\
             {peak:>12}",
            usage.permutations
        );
    }
    text
}

impl Arguments {
    /// The trace, the logarithm of its rows, and its columns.
    fn read(&self) -> Result<(Vec<u64>, u32, usize)> {
        let (name, degree) = (self.input.name(), self.extension as usize);
        let (elements, width) = self.input.matrix(None)?;
        let given = self.columns.map(|columns| columns as usize * degree);
        let of_degree = if degree > 1 { format!(" of {degree} numbers each") } else { String::new() };
        let cause = match (given.or(width), width) {
            (None, _) => "does not say how wide it is: give --columns".to_owned(),
            (Some(given), Some(own)) if given != own => {
                format!("has {own} numbers in a row, and --columns says {}{of_degree}", given / degree)
            }
            (Some(width), _) if !width.is_multiple_of(degree) => {
                format!("has {width} numbers in a row, which are not whole elements{of_degree}")
            }
            (Some(width), _) if !elements.len().is_multiple_of(width) => {
                format!(
                    "has {} numbers, which are not whole rows of {} columns{of_degree}",
                    elements.len(),
                    width / degree
                )
            }
            (Some(width), _) if !(elements.len() / width).is_power_of_two() => {
                format!("has {} rows, and the rows must be a power of two", elements.len() / width)
            }
            (Some(width), _) => {
                let log_rows = (elements.len() / width).ilog2();
                return Ok((elements, log_rows, width / degree));
            }
        };
        Err(Error::Input(format!("{name} {cause}")))
    }

    fn partitions(&self, columns: usize, devices: usize) -> Partitions {
        match (self.partitions, self.partition_size) {
            (None, None) => Partitions::One,
            (Some(Choice(Some(count))), _) => {
                Partitions::Count { count, hash_rate: self.hash_rate.unwrap_or(8) as usize }
            }
            (_, Some(Choice(Some(size)))) => Partitions::Size(size),
            _ => Partitions::auto(columns, self.extension as usize, devices),
        }
    }

    fn opening(&self, commit: &Commit, commitment: &Commitment) -> Result<Option<RowOpening>> {
        let opening = (!self.open.is_empty()).then(|| commitment.open(&self.open)).transpose()?;
        if opening.as_ref().is_some_and(|opening| !commit.verify(&commitment.root(), opening)) {
            return Err(Error::Check("WRONG RESULT: the opened rows do not lead to the root".into()));
        }
        Ok(opening)
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        crate::ops::ntt::log_blowup(self.blowup)?;
        if self.hash_rate.is_some() && matches!(self.partitions, Some(Choice(None))) {
            return Err(Error::Input("--partitions auto picks the hash rate too, so it takes no --hash-rate".into()));
        }
        self.input.admit(self.layout)?;
        let (output, devices) = (options.open()?, backend.exactly()?);
        let limited = |device: &Device| device.with_memory_limit(self.memory_limit.unwrap_or(u64::MAX));
        let (devices, (trace, log_rows, columns)) = (Vec::from_iter(devices.iter().map(limited)), self.read()?);
        let (partitions, degree) = (self.partitions(columns, devices.len()), self.extension as usize);
        let commit = Commit::new(log_rows, columns, self.blowup).extension(degree).layout(self.layout);
        let commit = commit.hash(self.hash).partitions(partitions);
        let shape = commit.shape()?;
        if !self.open.is_empty() {
            crate::ops::merkle::batch_positions(shape.extended_rows(), &self.open)?;
        }

        let (size, as_winterfell) = (partitions.size(columns, degree)?, partitions.as_winterfell(columns, degree));
        if partitions != Partitions::One {
            let verifier = as_winterfell.map_or("no options of Winterfell's split a row so".to_owned(), |[count, rate]| {
                format!("the verifier needs --partitions {count} --hash-rate {rate}, which is with_partitions({count}, {rate})")
            });
            note!("partitions: {} of size {size}; {verifier}", shape.partitions());
        }
        let done = AtomicU64::new(0);
        let work = || commit.run_counting(&devices, &trace, &done);
        let commitment = progress::showing("committing", shape.permutations(), || done.load(Relaxed), work)?;
        note!(
            "time: {:.3} ms from the trace to the root, for 2^{log_rows} rows of {columns} with blowup {} on {}\n{}",
            1e3 * commitment.seconds(),
            self.blowup,
            several(commitment.usage().len(), &devices[0]),
            table(commitment.usage())
        );

        let (root, opening) = (commitment.root(), self.opening(&commit, &commitment)?);
        let words = |row: &Vec<u64>| Vec::from_iter(row.iter().map(|word| format!("{word:016X}"))).join(" ");
        if !options.json {
            return output.write(|to| {
                elements::write(to, &root, elements::Format::Hex)?;
                opening.iter().try_for_each(|RowOpening { rows, paths }| {
                    rows.iter().try_for_each(|row| writeln!(to, "{}", words(row)))?;
                    elements::write(to, paths.nodes.concat().as_flattened(), elements::Format::Hex)
                })
            });
        }
        let opening = opening.map(|RowOpening { rows, paths }| {
            let mut json = super::hash::batch_json(&paths);
            json["rows"] = rows.iter().map(words).collect::<Value>();
            json
        });
        let report = json!({
            "root": digest_text(&[root])[0],
            "hash": self.hash.name(),
            "rows": shape.rows(),
            "columns": columns,
            "extension": degree,
            "blowup": self.blowup,
            "partitions": shape.partitions(),
            "partition_size": size,
            "winterfell": as_winterfell.map(|[count, rate]| json!({"num_partitions": count, "hash_rate": rate})),
            "plan": commitment.plan,
            "seconds": commitment.seconds(),
            "devices": commitment.usage(),
            "opening": opening,
        });
        options.report(&output, "", &report)
    }
}
