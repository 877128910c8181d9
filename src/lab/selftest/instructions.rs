//! Tests the emulator against real hardware: every instruction form runs on edge values and hard random operands.
//!
//! With a GPU, the results are compared directly. Without one, a digest of the emulator's results is compared with the
//! digest in `recorded.txt`, which was recorded on a GPU.

use super::float_operands::Format;
use super::forms::{self, InstructionForm};
use super::hard::Hard;
use super::harness::Harness;
use super::operand::ANY_WORD;
use crate::device::{Backend, Modules};
use crate::error::Result;
use sha2::{Digest, Sha256};
use std::collections::HashMap;

/// The output of `gptx selftest --record --backend cuda`: the card's name, and then a digest for each form.
const RECORD: &str = include_str!("recorded.txt");
/// The seed of the operands. The recorded digests depend on it.
const SEED: u64 = 1;
/// The cases for each form. They fill whole blocks, which the warp-wide and block-wide instructions need.
const ROWS: usize = 8192;

/// Edge values for operands of every width, and for shift amounts, bit positions and field lengths.
#[rustfmt::skip]
const EDGES: [i64; 20] = [
    0, 1, 2, 8, 15, 16, 31, 32, 33, 63, 64, 255, 256,
    -1, -2, -1 << 15, (1 << 15) - 1, -1 << 31, (1 << 31) - 1, i64::MIN,
];

/// A table of operands. In its first half, the first two columns go through all the pairs of edge values. A column of
/// floats has edge values and hard values of its own.
fn operands(form: &InstructionForm) -> Vec<u64> {
    let formats = Vec::from_iter(form.inputs.iter().map(|ty| Format::named(ty)));
    let edges = |format: &Option<Format>| format.map_or(EDGES.map(|edge| edge as u64).to_vec(), Format::edges);
    let columns = Vec::from_iter(formats.iter().map(|format| (*format, edges(format))));
    let (mut hard, mut table) = (Hard::new(SEED), Vec::new());
    for row in 0..ROWS {
        for (column, (format, edges)) in columns.iter().enumerate() {
            let floats_before = formats[..column].iter().rev().take_while(|&earlier| earlier == format).count();
            table.push(match (column, format) {
                (0 | 1, _) if row < ROWS / 2 => edges[row / edges.len().pow(column as u32) % edges.len()],
                (_, Some(_)) if hard.below(4) == 0 => edges[hard.below(edges.len() as u64) as usize],
                (_, Some(format)) => format.hard(&mut hard, &table[table.len() - floats_before..]),
                _ if hard.within(&(0..=1)) == 0 => edges[hard.within(&(0..=1000)) as usize % edges.len()],
                _ => hard.within(&ANY_WORD) as u64,
            });
        }
    }
    table
}

fn results(form: &InstructionForm, device: &dyn Backend, table: &[u64]) -> Result<Vec<u64>> {
    let types = [&form.inputs, &form.outputs].map(|types| Vec::from_iter(types.iter().map(String::as_str)));
    Harness::new(device, &Modules::default(), form.needs.clone(), types, &form.body)?.run(device, table)
}

fn digest(form: &InstructionForm, device: &dyn Backend) -> Result<String> {
    let hash = Sha256::digest(bytemuck::cast_slice(&results(form, device, &operands(form))?));
    Ok(hash[..8].iter().map(|byte| format!("{byte:02x}")).collect())
}

/// The text for `recorded.txt`: the name of `gpu`, and a line for each form with the digest of its results.
pub fn record(gpu: &dyn Backend) -> Result<String> {
    let lines = forms::all().into_iter().map(|form| Ok(format!("{} {}\n", digest(&form, gpu)?, form.name)));
    Ok(format!("{}\n{}", gpu.name(), lines.collect::<Result<String>>()?))
}

/// The result of [`judge`]. The field names are keys of the JSON of `gptx selftest`.
#[derive(serde::Serialize)]
pub struct Verdict {
    /// The GPU, or the record of a GPU, that the emulator was compared with.
    pub judge: String,
    /// The number of instruction forms that were compared.
    pub forms: usize,
    /// A message for each form whose results differ.
    pub differences: Vec<String>,
}

/// Compares `emulator` with `gpu`, or else with the recorded digests. Forms that either card lacks are skipped.
pub fn judge(emulator: &dyn Backend, gpu: Option<&dyn Backend>) -> Result<Verdict> {
    let (card, lines) = RECORD.split_once('\n').unwrap_or_default();
    let recorded: HashMap<_, _> =
        lines.lines().filter_map(|line| line.split_once(' ')).map(|(digest, name)| (name, digest)).collect();
    let mut forms = forms::all();
    forms.retain(|form| [emulator].into_iter().chain(gpu).all(|device| form.needs.sm <= device.limits().sm));
    let mut differences = Vec::new();
    for form in &forms {
        let Some(gpu) = gpu else {
            if recorded.get(form.name.as_str()).copied() != Some(&digest(form, emulator)?) {
                differences.push(format!("{}: the results are not those recorded", form.name));
            }
            continue;
        };
        let table = operands(form);
        let (ours, theirs) = (results(form, emulator, &table)?, results(form, gpu, &table)?);
        let pairs = ours.chunks(form.outputs.len()).zip(theirs.chunks(form.outputs.len()));
        let mut wrong = table.chunks(form.inputs.len()).zip(pairs).filter(|(_, (ours, theirs))| ours != theirs);
        if let Some((operands, (ours, theirs))) = wrong.next() {
            let more = wrong.count();
            differences.push(format!(
                "{}: for {operands:X?} the emulator gives {ours:X?} and the GPU {theirs:X?} ({more} more rows differ)",
                form.name
            ));
        }
    }
    let judge = gpu.map_or_else(|| format!("the record of {card}"), |gpu| gpu.name().to_owned());
    Ok(Verdict { judge, forms: forms.len(), differences })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Emulator;
    use crate::emu::CARDS;
    use crate::lab::selftest::approximate_forms;

    #[test]
    fn the_approximate_instructions_are_within_their_bounds() {
        let emulator = Emulator::new(&CARDS[0], u64::MAX);
        for form in approximate_forms::errors() {
            let verdicts = results(&form, &emulator, &operands(&form)).unwrap();
            assert!(verdicts.iter().all(|&is_within| is_within == 1), "{}", form.name);
        }
    }
}
