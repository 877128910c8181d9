//! Times commitments to traces of several shapes, with and without a memory limit, and checks every one.

use super::{Times, inputs, require_right, spread, timing};
use crate::error::Result;
use crate::field::{mul, pow};
use crate::ops::ntt::value_at;
use crate::{Commit, Commitment, Convention, Device, Hash, Partitions, Usage};
use indicatif::BinaryBytes;

pub const BLOWUP: usize = 8;
/// The number of rows that are opened and verified against the root.
const OPENED_ROWS: usize = 61;
/// The number of opened values that the CPU recomputes from the trace.
const RECOMPUTED_VALUES: usize = 3;

/// One timed case. The field names are keys of the JSON of `gptx bench commit`.
#[derive(serde::Serialize)]
pub struct TimedCommit {
    log_rows: u32,
    columns: usize,
    partitions: usize,
    memory_limit: Option<u64>,
    pub permutations: u64,
    pub lde_bytes: u64,
    /// What each device did in the median run.
    pub devices: Vec<Usage>,
    #[serde(flatten)]
    pub times: Times,
}

impl TimedCommit {
    pub fn name(&self) -> String {
        let Self { log_rows, columns, partitions, .. } = *self;
        let partitions = if partitions > 1 { format!(", {partitions} partitions") } else { String::new() };
        let limit = self.memory_limit.map_or(String::new(), |bytes| format!(", within {}", BinaryBytes(bytes)));
        format!("2^{log_rows} x {columns}{partitions}{limit}")
    }
}

/// Whether a sample of opened rows leads to the root, and holds the values of the trace's polynomials.
fn is_right(commit: &Commit, commitment: &Commitment, trace: &[u64]) -> Result<bool> {
    let shape = commit.shape()?;
    let opening = commitment.open(&Vec::from_iter(spread(shape.extended_rows(), OPENED_ROWS)))?;
    let mut cells = spread(opening.rows.len(), RECOMPUTED_VALUES).zip(spread(shape.width, RECOMPUTED_VALUES));
    let is_evaluation = |(row, column): (usize, usize)| {
        let values = Vec::from_iter(trace[column..].iter().step_by(shape.width).copied());
        let (coset, in_coset) = shape.place_of(opening.paths.indices[row]);
        let point = mul(shape.shift, pow(shape.root, (in_coset * BLOWUP + coset) as u64));
        opening.rows[row][column] == value_at(&values, pow(shape.root, BLOWUP as u64), point)
    };
    Ok(commit.verify(&commitment.root(), &opening) && cells.all(is_evaluation))
}

/// Times the first `cases` cases, with all the `devices` working on each commitment together. `data` holds the random
/// input. A hash of Plonky3 is timed in Plonky3's convention, unless the case has partitions.
pub fn measure(
    devices: &[Device],
    hash: Hash,
    is_quick: bool,
    cases: usize,
    data: &mut Vec<u64>,
) -> Result<Vec<TimedCommit>> {
    let base = match (devices[0].is_gpu(), is_quick) {
        (true, false) => 20,
        (true, true) => 16,
        (false, false) => 11,
        (false, true) => 6,
    };
    let mut unlimited_root = None;
    // A memory limit is given in ninths of the LDE's size. With 2^20 rows, the two limits are 2 GiB and 512 MiB.
    let time = |(log_rows, columns, partitions, limit_ninths): (u32, usize, usize, Option<u64>)| -> Result<_> {
        let is_plonky3 = partitions == 1 && Hash::OF_PLONKY3.contains(&hash);
        let convention = if is_plonky3 { Convention::Plonky3 } else { Convention::Winterfell };
        let commit = Commit::new(log_rows, columns, BLOWUP).hash(hash).convention(convention);
        let commit = commit.partitions(Partitions::Count { count: partitions, hash_rate: 8 });
        let shape = commit.shape()?;
        let trace = inputs::first(data, columns << log_rows)?;
        let lde_bytes = (BLOWUP * size_of_val(trace)) as u64;
        // For a small trace a ninth may be too little for any memory plan, so the smallest plan's bytes are added.
        let least = crate::ops::commit::plan::floor(&shape, &devices[0])?;
        let extra = if lde_bytes / 9 < least { least } else { 0 };
        let memory_limit = limit_ninths.map(|ninths| lde_bytes / 9 * ninths + extra);
        let limited = |device: &Device| device.with_memory_limit(memory_limit.unwrap_or(u64::MAX));
        let devices = Vec::from_iter(devices.iter().map(limited));

        let mut runs = Vec::new();
        let times = timing::measure(devices[0].is_emulated(), || {
            let commitment = commit.run(&devices, trace)?;
            let has_same_root = memory_limit.is_none() || unlimited_root == Some(commitment.root());
            let source = format!("a commitment on {}", devices[0].name());
            require_right(has_same_root && is_right(&commit, &commitment, trace)?, source)?;
            unlimited_root = Some(commitment.root());
            runs.push((commitment.seconds(), commitment.usage().to_vec()));
            Ok(commitment.seconds())
        })?;
        let (_, devices) = runs.into_iter().find(|run| run.0 == times.median).expect("the median is one of the runs");
        let permutations = shape.permutations();
        Ok(TimedCommit { log_rows, columns, partitions, memory_limit, permutations, lde_bytes, devices, times })
    };
    let all = [
        (base, 72, 1, None),
        (base, 72, 1, Some(4)),
        (base, 72, 1, Some(1)),
        (base, 72, 4, None),
        (base - 2, 72, 1, None),
        (base - 4, 255, 1, None),
        (base + 2, 8, 1, None),
    ];
    all.into_iter().take(cases).map(time).collect()
}
