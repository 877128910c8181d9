//! What is measured, and the least that each piece of work needs of a card.

use super::super::{commits, fields, transforms};
use super::Figure;
use crate::error::Result;
use crate::lab::bench::card::ceilings;
use crate::lab::bench::chains::{self, Field, Form, Op};
use crate::lab::bench::hashes as hash_runs;
use crate::lab::bench::inputs::first;
use crate::lab::bench::tester::{self, Batch, TRANSFORM_BYTES};
use crate::lab::bench::transforms::{Rig, on_cpu};
use crate::lab::bench::{Times, bottleneck};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Family, POINTS};

use crate::ops::ntt::Schedule;
use crate::{Approach, Device, Hash};
use std::sync::atomic::AtomicU64;

pub const LIMITS: &str = "Limits of the card";
pub const SIZES: &str = "Transforms by size";

/// In the order of [`ceilings`].
#[derive(Clone, Copy)]
enum Limit {
    Instructions,
    Products,
    L2,
    Dram,
}

const NAMES: [(&str, &str); 4] =
    [("32-bit instructions", "instructions"), ("wide products", "products"), ("L2", "bytes"), ("DRAM", "bytes")];

/// The wide products of a Goldilocks product, of a square, and of x^(p - 2) or x^(1/7).
const PRODUCT: f64 = 4.0;
const SQUARE: f64 = 3.0;
const LONG_POWER: f64 = 63.0 * SQUARE + 9.0 * PRODUCT;

/// A sum takes an instruction for each word. The binary GCD takes about 180 steps, each of two sums and two shifts.
fn needs_of(form: Form, op: Op) -> (Limit, f64) {
    match (form, op) {
        (_, Op::Add | Op::Sub) => (Limit::Instructions, [4.0, 2.0, 2.0, 8.0][form as usize]),
        (Form::Bn254, Op::Mul) => (Limit::Products, 120.0),
        (Form::Bn254, Op::Exp) => (Limit::Products, 384.0 * 120.0),
        (Form::Bn254, _) => (Limit::Instructions, 180.0 * 32.0),
        (_, Op::Mul) => (Limit::Products, PRODUCT),
        (_, Op::Div) => (Limit::Products, LONG_POWER + PRODUCT),
        (_, Op::Inv) => (Limit::Products, LONG_POWER),
        (_, Op::Exp) => (Limit::Products, 64.0 * SQUARE + 32.0 * PRODUCT),
    }
}

struct Survey<'a> {
    device: &'a Device,
    is_quick: bool,
    data: Vec<u64>,
    section: &'static str,
    figures: Vec<Figure>,
}

impl Survey<'_> {
    fn is_large(&self) -> bool {
        self.device.is_gpu() && !self.is_quick
    }

    fn start(&mut self, section: &'static str) {
        note!("timing: {section}");
        self.section = section;
    }

    /// A run does so many units, each of which needs so much of a limit.
    fn add(&mut self, name: String, (units, unit): (f64, &str), times: Times, needs: Option<(Limit, f64)>) {
        let (section, unit, rate) = (self.section.to_owned(), unit.to_owned(), units / times.median);
        let ceiling =
            |(limit, each)| Some((self.figures.get(limit as usize).filter(|own| own.section == LIMITS)?, each));
        let (limit, share) =
            needs.and_then(ceiling).map(|(own, each)| (own.name.clone(), rate * each / own.rate)).unzip();
        self.figures.push(Figure { section, name, unit, times, rate, limit, share });
    }

    fn limits(&mut self) -> Result<()> {
        let Some(gpu) = self.device.kernels().filter(|own| !own.is_emulated()) else { return Ok(()) };
        self.start(LIMITS);
        for ((name, unit), (units, times)) in NAMES.into_iter().zip(ceilings(gpu, 1.0)?) {
            self.add(name.to_owned(), (units, unit), times, None);
        }
        Ok(())
    }

    fn main_job(&mut self) -> Result<()> {
        self.start("NTT-1024");
        let sizes = if self.is_large() {
            vec![(3072, 100), (1 << 18, 10)]
        } else if self.device.is_gpu() {
            vec![(3072, 100)]
        } else {
            vec![(48, 1)]
        };
        let variants = Mode::ALL.map(|mode| (Family::Tuned, mode)).into_iter().chain([(Family::Classic, Mode::Full)]);
        for ((count, repeats), (family, mode)) in
            sizes.into_iter().flat_map(|size| variants.clone().map(move |own| (size, own)))
        {
            let (job, input) = (tester::Workload { family, mode, repeats }, first(&mut self.data, count * POINTS)?);
            let (times, options) = match (self.device.loader(), family, mode) {
                (None, Family::Tuned, Mode::Full) => (
                    Times::repeat(|| Ok(job.run_on_cpu(&mut input.to_vec(), &AtomicU64::new(0))?.seconds))?,
                    String::new(),
                ),
                (None, ..) => continue,
                (Some(loader), ..) => {
                    let runs =
                        Batch::new(&*loader.device, loader.modules(), job, input, 0)?.time(input, bottleneck::RUNS)?;
                    let options = match (family, mode) {
                        (Family::Classic, _) => " --kernel classic".to_owned(),
                        (_, Mode::Full) => String::new(),
                        _ => format!(" --mode {}", mode.name()),
                    };
                    (Times::of(&runs), options)
                }
            };
            let needs =
                (mode != Mode::ComputeOnly).then(|| (self.holder(count * POINTS), 2.0 * TRANSFORM_BYTES as f64));
            self.add(
                format!("tester {count} {repeats}{options}"),
                ((count * repeats as usize) as f64, "NTTs"),
                times,
                needs,
            );
        }
        Ok(())
    }

    /// Where so many words stay from one launch to the next.
    fn holder(&self, words: usize) -> Limit {
        if self.device.kernels().is_some_and(|own| 16 * words as u64 <= own.limits().l2_bytes) {
            Limit::L2
        } else {
            Limit::Dram
        }
    }

    fn transforms(&mut self) -> Result<()> {
        let (device, mut data) = (self.device, std::mem::take(&mut self.data));
        let log_words = transforms::log_words(device, !self.is_large())?;
        let input = first(&mut data, 1 << log_words)?;
        let rig = device.kernels().map(|own| Rig::new(own, device.pass_kernel()?, input)).transpose()?;
        let mut tables = transforms::ntt_cases(log_words, device.is_gpu())?;
        // The host's check of the largest sizes would take longer than all the rest.
        let sizes = tables.pop().into_iter().flatten().filter(|(_, (job, _), _)| job.log_n % 2 == 0 && job.log_n <= 26);
        // The first batch in every way, and the others forward.
        let batches = tables
            .into_iter()
            .enumerate()
            .flat_map(|(place, table)| table.into_iter().take(if place == 0 { usize::MAX } else { 1 }));
        let extensions = transforms::lde_cases(log_words)?.into_iter().map(|table| table[0]);
        for (section, cases) in [("Transforms", Vec::from_iter(batches.chain(extensions))), (SIZES, sizes.collect())] {
            self.start(section);
            for (kind, (job, tuning), mode) in cases {
                let times = rig.as_ref().map_or_else(|| on_cpu(job, input), |rig| rig.time(job, tuning, mode))?;
                let elements = job.words(job.columns)[1];
                let program = device
                    .kernels()
                    .filter(|_| mode != Mode::ComputeOnly)
                    .map(|own| Schedule::new(&job, own.limits(), tuning));
                let limit = if kind == "in L2" { Limit::L2 } else { self.holder(elements as usize) };
                let needs = program.transpose()?.map(|own| (limit, own.bytes_for_each_result()));
                let name = if section == SIZES {
                    transforms::work(&job)
                } else {
                    format!("{}, {kind}", transforms::work(&job))
                };
                self.add(name, (elements as f64, "elements"), times, needs);
            }
        }
        drop(rig);
        self.data = data;
        Ok(())
    }

    fn hashes(&mut self) -> Result<()> {
        self.start("Hashes and trees");
        let (device, side) = (
            self.device,
            if self.is_large() {
                4096
            } else if self.device.is_gpu() {
                512
            } else {
                16
            },
        );
        for hash in Hash::ALL {
            let input = first(&mut self.data, hash_runs::ROW_WORDS * side * side)?;
            let times = hash_runs::time_rows(device, hash, Mode::Full, input)?;
            let name = format!("{}, {side} x {side} rows of 8", hash.name());
            self.add(name, ((side * side) as f64, "hashes"), times, Some((Limit::Products, hash.wide_products())));
        }
        let sizes = if self.is_large() { &[10, 16, 22][..] } else { &[6] };
        let approaches = if device.kernels().is_some() { &Approach::ALL[..] } else { &[Approach::Tuned] };
        for (log_leaves, &approach) in sizes.iter().flat_map(|size| approaches.iter().map(move |own| (size, own))) {
            let leaves = first(&mut self.data, 4 << log_leaves)?.as_chunks().0;
            let (times, _) = hash_runs::time_tree(device, Hash::Rp64, approach, leaves)?;
            let (name, hashes) = (format!("rp64 tree of 2^{log_leaves} leaves, {}", approach.name()), leaves.len() - 1);
            self.add(name, (hashes as f64, "hashes"), times, Some((Limit::Products, Hash::Rp64.wide_products())));
        }
        Ok(())
    }

    fn commitments(&mut self) -> Result<()> {
        self.start("Commitments");
        for own in commits::measure(std::slice::from_ref(self.device), Hash::Rp64, !self.is_large(), &mut self.data)? {
            let (work, needs) =
                ((own.permutations as f64, "permutations"), (Limit::Products, Hash::Rp64.wide_products()));
            self.add(own.name(), work, own.times, Some(needs));
        }
        Ok(())
    }

    fn fields(&mut self) -> Result<()> {
        self.start("Field operations");
        let dimension = fields::dimensions(self.device, self.is_quick).iter().fold(1, |_, &side| side);
        for (field, op) in Field::ALL.into_iter().flat_map(|field| Op::ALL.map(|op| (field, op))) {
            for &form in field.forms() {
                let job = chains::Chains { form, op, dimension, steps: fields::steps(field, op) };
                let (name, times) = (
                    format!("{} {}, {}", field.name(), op.name(), form.name()),
                    crate::lab::bench::fields::time(self.device.loader(), job)?,
                );
                self.add(name, (job.operations(), "operations"), times, Some(needs_of(form, op)));
            }
        }
        Ok(())
    }
}

/// Only a GPU has limits and large sizes.
pub fn measure(device: &Device, is_quick: bool) -> Result<Vec<Figure>> {
    let mut survey = Survey { device, is_quick, data: Vec::new(), section: LIMITS, figures: Vec::new() };
    let steps =
        [Survey::limits, Survey::main_job, Survey::transforms, Survey::hashes, Survey::commitments, Survey::fields];
    steps.into_iter().try_for_each(|step| step(&mut survey))?;
    Ok(survey.figures)
}
