//! Measures the figures of the report, section by section.
//!
//! On a GPU the first section measures four limits of the card. Each later figure states the least amount of one
//! limit that a unit of its work needs, such as 4 wide products for a Goldilocks product. Its *share* is then
//! `rate x need / the limit's rate`: 100% means that no kernel could be faster on this card.

use super::{Figure, peers};
use crate::error::Result;
use crate::lab::bench::chains::{Chains, Field, Form, Op};
use crate::lab::bench::hashes::{ROW_WORDS, approaches, time_rows, time_tree};
use crate::lab::bench::tester::{Batch, TRANSFORM_BYTES, Workload};
use crate::lab::bench::{Times, card, commits, fields, inputs, timing, transfers, transforms};
use crate::ops::Mode;
use crate::ops::hash::{Cost, Rows};
use crate::ops::ntt::ntt1024::{Family, POINTS};
use crate::ops::ntt::{MAX_LOG_N, Schedule};
use crate::{Approach, Device, Hash, Layout};
use std::sync::atomic::AtomicU64;

/// The section with the card's limits. Only a GPU's report has it.
pub const LIMITS: &str = "Limits of the card";
/// The section with forward NTTs of 2^4, 2^6, 2^8, ... points.
pub const SIZES: &str = "Transforms by size";

// The names of the figures in the section of limits.
const INSTRUCTIONS: &str = "32-bit instructions";
const PRODUCTS: &str = "wide products";
pub const L2: &str = "L2";
pub const DRAM: &str = "DRAM";

/// The name of a limit, and the least amount of it that one unit of work needs.
type Need = (&'static str, f64);

/// The wide (32 x 32 -> 64-bit) products in a Goldilocks product.
const PRODUCT: f64 = 4.0;
/// The wide products in a Goldilocks square.
const SQUARE: f64 = 3.0;
/// The wide products in a Goldilocks inversion, x^(p - 2).
const INVERSION: f64 = 63.0 * SQUARE + 9.0 * PRODUCT;

fn need_of(form: Form, op: Op) -> Need {
    match (form, op) {
        // A sum needs one instruction for each 32-bit word.
        (_, Op::Add | Op::Sub) => (INSTRUCTIONS, [4.0, 2.0, 2.0, 8.0][form as usize]),
        (Form::Bn254, Op::Mul) => (PRODUCTS, 120.0),
        (Form::Bn254, Op::Exp) => (PRODUCTS, 384.0 * 120.0),
        // The binary GCD takes about 180 steps, each with two sums and two shifts of 8 words.
        (Form::Bn254, Op::Div | Op::Inv) => (INSTRUCTIONS, 180.0 * 32.0),
        (_, Op::Mul) => (PRODUCTS, PRODUCT),
        (_, Op::Div) => (PRODUCTS, INVERSION + PRODUCT),
        (_, Op::Inv) => (PRODUCTS, INVERSION),
        (_, Op::Exp) => (PRODUCTS, 64.0 * SQUARE + 32.0 * PRODUCT),
    }
}

/// What one permutation of a hash needs. An instruction of the logic pipe takes the time of two mixed ones.
fn need_of_hash(hash: Hash) -> Option<Need> {
    Some(match hash.function().kernels().cost() {
        Cost::WideProducts(count) => (PRODUCTS, count),
        Cost::LogicInstructions(count) => (INSTRUCTIONS, 2.0 * count),
    })
}

/// Measures every figure. Only a GPU without `is_quick` gets the full sizes. `announce` is told each section's name.
pub fn measure(device: &Device, is_quick: bool, announce: fn(&str)) -> Result<Vec<Figure>> {
    let is_small = is_quick || !device.is_gpu();
    let mut survey = Survey { device, is_quick, is_small, announce, section: LIMITS, figures: Vec::new() };
    let mut data = Vec::new();
    survey.limits()?;
    survey.ntt1024(&mut data)?;
    let log_words = transforms::log_words(device, is_small)?;
    survey.transforms(inputs::first(&mut data, 1 << log_words)?)?;
    survey.hashes(&mut data)?;
    survey.commitments(&mut data)?;
    survey.transfers(&mut data)?;
    survey.fields()?;
    // The peers ran the full sizes, which a quick run or a card with little memory does not have.
    if log_words == MAX_LOG_N {
        peers::require_matches(&survey.figures)?;
    }
    Ok(survey.figures)
}

struct Survey<'a> {
    device: &'a Device,
    is_quick: bool,
    /// Whether the sizes are reduced, for a quick run or for a device that is not a GPU.
    is_small: bool,
    announce: fn(&str),
    section: &'static str,
    figures: Vec<Figure>,
}

impl Survey<'_> {
    fn start(&mut self, section: &'static str) {
        (self.announce)(section);
        // Some sections allocate from the back end itself, past the pool.
        self.device.release_memory();
        self.section = section;
    }

    /// Adds a figure for work that does `amount` of `unit` in one run.
    fn add(&mut self, name: String, (amount, unit): (f64, &str), times: Times, need: Option<Need>) {
        let rate = amount / times.median;
        let share = |(limit, per_unit): Need| {
            let ceiling = self.figures.iter().find(|figure| figure.name == limit)?;
            Some((limit.to_owned(), rate * per_unit / ceiling.rate))
        };
        let (limit, share) = need.and_then(share).unzip();
        self.figures.push(Figure { section: self.section.into(), name, unit: unit.into(), times, rate, limit, share });
    }

    /// Where a batch of `words` stays between launches: in L2 if it fills at most half of it, and otherwise in DRAM.
    fn memory_for(&self, words: u64) -> &'static str {
        if self.device.kernels().is_some_and(|backend| 16 * words <= backend.limits().l2_bytes) { L2 } else { DRAM }
    }

    fn limits(&mut self) -> Result<()> {
        let Some(gpu) = self.device.kernels().filter(|_| self.device.is_gpu()) else { return Ok(()) };
        self.start(LIMITS);
        let names = [(INSTRUCTIONS, "instructions"), (PRODUCTS, "products"), (L2, "bytes"), (DRAM, "bytes")];
        for ((name, unit), (amount, times)) in names.into_iter().zip(card::ceilings(gpu)?) {
            self.add(name.to_owned(), (amount, unit), times, None);
        }
        Ok(())
    }

    fn ntt1024(&mut self, data: &mut Vec<u64>) -> Result<()> {
        self.start("NTT-1024");
        let sizes: &[(usize, u32)] = match (self.device.is_gpu(), self.is_quick) {
            (true, false) => &[(3072, 100), (1 << 18, 10)],
            (true, true) => &[(3072, 100)],
            (false, _) => &[(48, 1)],
        };
        let variants = [
            ("", Family::Tuned, Mode::Full),
            (" --mode compute-only", Family::Tuned, Mode::ComputeOnly),
            (" --mode data-only", Family::Tuned, Mode::DataOnly),
            (" --kernel classic", Family::Classic, Mode::Full),
        ];
        for &(count, repeats) in sizes {
            let input = inputs::first(data, count * POINTS)?;
            for (options, family, mode) in variants {
                let workload = Workload { family, mode, repeats };
                let on_cpu = || Ok(workload.run_on_cpu(&mut input.to_vec(), &AtomicU64::new(0))?.seconds);
                let times = match self.device.loader() {
                    Some(loader) => Batch::new(loader, workload, input)?.measure(input)?,
                    None if options.is_empty() => timing::measure(false, on_cpu)?,
                    None => continue,
                };
                let traffic = (self.memory_for(input.len() as u64), 2.0 * TRANSFORM_BYTES as f64);
                let need = (mode != Mode::ComputeOnly).then_some(traffic);
                let work = (count as f64 * f64::from(repeats), "NTTs");
                self.add(format!("tester {count} {repeats}{options}"), work, times, need);
            }
        }
        Ok(())
    }

    fn transforms(&mut self, input: &[u64]) -> Result<()> {
        let log_words = input.len().ilog2();
        // The first batch in every variant, the other batches forward only, and the first LDE in each layout.
        let mut main = transforms::ntt_cases(log_words, self.device.is_gpu())?;
        let first_shape = main[0].shape();
        main.retain(|case| case.shape() == first_shape || case.kind == "forward");
        main.extend(transforms::lde_cases(log_words, &transforms::LDE_SHAPES[..1])?);
        // Above 2^26 points, the host's check would take longer than the rest of the report.
        let mut sizes = transforms::sweep_cases(log_words)?;
        sizes.retain(|case| case.spec.log_n % 2 == 0 && case.spec.log_n <= 26);

        let mut rig = transforms::Rig::new(self.device, input)?;
        for (section, cases) in [("Transforms", main), (SIZES, sizes)] {
            self.start(section);
            for case in cases {
                let backend = self.device.kernels().filter(|_| case.mode != Mode::ComputeOnly);
                let schedule = backend.map(|backend| Schedule::new(&case.spec, backend.limits(), case.tuning));
                let need = schedule.transpose()?.map(|schedule| {
                    let is_in_l2 = case.kind == "in L2" && !schedule.is_pipelined();
                    (if is_in_l2 { L2 } else { self.memory_for(case.elements()) }, schedule.bytes_per_output_word())
                });
                let name = if section == SIZES { case.shape() } else { format!("{}, {}", case.shape(), case.kind) };
                self.add(name, (case.elements() as f64, "elements"), rig.time(&case)?, need);
            }
        }
        Ok(())
    }

    fn hashes(&mut self, data: &mut Vec<u64>) -> Result<()> {
        self.start("Hashes and trees");
        let (side, tree_sizes): (usize, &[u32]) = match (self.device.is_gpu(), self.is_quick) {
            (true, false) => (4096, &[10, 16, 22]),
            (true, true) => (512, &[6]),
            (false, _) => (16, &[6]),
        };
        for hash in Hash::ALL.into_iter().filter(|hash| !Hash::OF_PLONKY3.contains(hash)) {
            let batch = Rows::of_matrix(side * side, ROW_WORDS, Layout::RowMajor);
            let times = time_rows(self.device, hash, Mode::Full, batch, inputs::first(data, ROW_WORDS * side * side)?)?;
            let name = format!("{}, {side} x {side} rows of {ROW_WORDS}", hash.name());
            self.add(name, ((side * side) as f64, "hashes"), times, need_of_hash(hash));
        }
        let need = need_of_hash(Hash::Rp64);
        for log_leaves in tree_sizes {
            let leaves = inputs::first(data, 4 << log_leaves)?.as_chunks().0;
            for &approach in approaches(self.device) {
                let (times, _) = time_tree(self.device, Hash::Rp64, approach, leaves)?;
                let name = format!("rp64 tree of 2^{log_leaves} leaves, {}", approach.name());
                self.add(name, ((leaves.len() - 1) as f64, "hashes"), times, need);
            }
        }
        let (log_rows, columns) = (tree_sizes[tree_sizes.len() - 1], transfers::COLUMNS);
        for hash in Hash::OF_PLONKY3 {
            let input = inputs::first(data, columns << log_rows)?;
            let permutations = (hash.function().permutations(columns) << log_rows) as f64;
            for (layout, order) in [(Layout::ColumnMajor, "column-major"), (Layout::RowMajor, "row-major")] {
                let batch = Rows::of_matrix(1 << log_rows, columns, layout);
                let times = time_rows(self.device, hash, Mode::Full, batch, input)?;
                let name = format!("{}, 2^{log_rows} rows of {columns}, {order}", hash.name());
                self.add(name, (permutations, "permutations"), times, need_of_hash(hash));
            }
            let leaves = &input.as_chunks().0[..1 << log_rows];
            let (times, _) = time_tree(self.device, hash, Approach::Tuned, leaves)?;
            let name = format!("{} tree of 2^{log_rows} leaves, tuned", hash.name());
            self.add(name, ((leaves.len() - 1) as f64, "hashes"), times, need_of_hash(hash));
        }
        Ok(())
    }

    fn commitments(&mut self, data: &mut Vec<u64>) -> Result<()> {
        self.start("Commitments");
        // Only `rp64` has every case, and its figures do not name their hash.
        for (hash, cases) in [(Hash::Rp64, usize::MAX)].into_iter().chain(Hash::OF_PLONKY3.map(|hash| (hash, 1))) {
            for commit in commits::measure(std::slice::from_ref(self.device), hash, self.is_small, cases, data)? {
                let name =
                    if hash == Hash::Rp64 { commit.name() } else { format!("{}, {}", commit.name(), hash.name()) };
                self.add(name, (commit.permutations as f64, "permutations"), commit.times, need_of_hash(hash));
            }
        }
        Ok(())
    }

    fn transfers(&mut self, data: &mut Vec<u64>) -> Result<()> {
        self.start("Transfers and queues");
        let trace = inputs::first(data, transfers::COLUMNS << if self.is_small { 10 } else { 20 })?;
        for (name, work, times) in transfers::measure(self.device, trace)? {
            self.add(name, work, times, None);
        }
        Ok(())
    }

    fn fields(&mut self) -> Result<()> {
        self.start("Field operations");
        let dimension = *fields::dimensions(self.device, self.is_quick).last().expect("there is a default size");
        for (field, op) in Field::ALL.into_iter().flat_map(|field| Op::ALL.map(|op| (field, op))) {
            for &form in field.forms() {
                let chains = Chains { form, op, dimension, steps: fields::steps(field, op) };
                let name = format!("{} {}, {}", field.name(), op.name(), form.name());
                let times = fields::time(self.device, chains)?;
                self.add(name, (chains.operations(), "operations"), times, Some(need_of(form, op)));
            }
        }
        Ok(())
    }
}
