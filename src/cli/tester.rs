//! The `tester` command: its arguments, input and report. [`crate::lab::bench::tester`] runs the transforms.

use super::backend::{self, BackendName};
use super::elements::{self, Format, Reader, Writer};
use super::output::{self, Output};
use super::{analyze, numbers, progress, subject};
use crate::device::{Loader, reserve_host_memory};
use crate::error::{Error, Result};
use crate::lab::bench::inputs;
use crate::lab::bench::tester::{Share, TRANSFORM_BYTES, Workload};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Design, Family, POINTS};
use serde_json::json;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

/// The largest COUNT, which is 128 GiB of data.
const MAX_COUNT: u32 = 1 << 24;
const MAX_REPEATS: u32 = 1_000_000;

/// Runs, times and checks a batch of 1024-point Goldilocks NTTs.
///
/// Applies `X[k] = sum x[j] w^(jk)`, w = 0x870C4F2B1519AAD6, in natural order and in place, REPEATS times to each of
/// COUNT blocks of 1024 elements, one launch per repeat. The result goes to standard output as hex, unless that is a
/// terminal. The report goes to standard error.
#[derive(clap::Parser)]
#[command(name = "tester", version, allow_negative_numbers = true)]
#[command(after_help = "Exit status: 0 success; 1 a wrong result; 2 bad usage or input; 3 a device or resource fault.")]
pub struct Arguments {
    /// The number of transforms
    #[arg(value_parser = numbers::count(MAX_COUNT))]
    count: u32,
    /// The number of passes over the whole batch
    #[arg(value_parser = numbers::count(MAX_REPEATS))]
    repeats: u32,
    /// Which kernel to run
    #[arg(long, value_enum, ignore_case = true, default_value = "tuned")]
    kernel: Family,
    /// Run the full kernel, only its arithmetic, or only its memory traffic; only `full` has a result to write
    #[arg(long, value_enum, ignore_case = true, default_value = "full")]
    mode: Mode,
    /// Find the bottleneck: time every mode and a copy, with the data in L2 and in DRAM; without a GPU, predict it
    #[arg(long, conflicts_with_all = ["mode", "dump"])]
    analyze: bool,
    /// Draw the inputs from this seed [default: the inputs of the original tester]
    #[arg(long, value_name = "N", conflicts_with = "input")]
    seed: Option<u64>,
    /// Read exactly COUNT x 1024 inputs from FILE, or from standard input for -
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The format of the input and the result [default: by the file's extension; otherwise hex, or dec for -o]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the result even to a terminal
    #[arg(long, conflicts_with = "json")]
    dump: bool,
    #[command(flatten)]
    analysis: analyze::Options,
    #[command(flatten)]
    output: output::Options,
    #[command(flatten)]
    backend: backend::Options,
}

/// Runs the workload on `data` in place. The slow back ends show their progress.
fn transform(backend: BackendName, devices: &[Loader], workload: Workload, data: &mut [u64]) -> Result<Vec<Share>> {
    let count = (data.len() / POINTS) as u64;
    match backend {
        BackendName::Cpu => {
            let total = count * u64::from(workload.repeats);
            Ok(vec![progress::counting("transforming", total, |done| workload.run_on_cpu(data, done))?])
        }
        BackendName::Emu => {
            // The emulator counts the bytes that its kernels store, which shows how far they have come.
            let counters = || devices.iter().filter_map(|loader| loader.device.counters());
            let stored = || counters().map(|counters| counters.stored.load(Relaxed)).sum();
            progress::showing("emulating", workload.stored_bytes(count), stored, || workload.run(devices, data))
        }
        _ => workload.run(devices, data),
    }
}

impl Arguments {
    pub fn run(&self) -> Result<()> {
        if self.mode != Mode::Full && (self.dump || self.output.path().is_some()) {
            return Err(Error::Input(format!("--mode {} has no result to write", self.mode.name())));
        }
        if self.analysis.is_given() && !self.analyze {
            return Err(Error::Input("--plot and --rates go with --analyze".into()));
        }
        if self.backend.backend == BackendName::Cpu && (self.mode != Mode::Full || self.analyze) {
            return Err(Error::Input("--mode and --analyze need a kernel, and the cpu back end runs none".into()));
        }
        let (output, picture) = (self.output.open()?, self.analysis.picture()?);
        let modules = self.backend.modules()?;
        let (backend, devices) = self.backend.choose(BackendName::Emu)?;
        let devices = Vec::from_iter(devices.into_iter().map(|device| Loader::new(device.into(), modules.clone())));
        let workload = Workload { family: self.kernel, mode: self.mode, repeats: self.repeats };
        workload.require_fit(&devices, self.count as usize)?;
        if let Some(Loader { device, .. }) = devices.first().filter(|_| !modules.replaced().is_empty()) {
            let kernel = Design::choose(workload.family, &**device, modules.replaced())?.module_name(workload.mode);
            subject::warn_of_idle_replacements(&modules, &kernel, &modules.get(&kernel)?);
        }
        // The emulator's device memory is host memory too, so the batch is held twice.
        let emulated = if backend == BackendName::Emu { workload.device_bytes(self.count.into()) } else { 0 };
        reserve_host_memory(u64::from(self.count) * TRANSFORM_BYTES + emulated)?;
        let mut data = self.inputs()?;
        if self.analyze {
            let (text, json) = self.analysis.run(&self.backend, &devices, workload, data, picture)?;
            return self.output.report(&output, &text, &json);
        }

        let shares = transform(backend, &devices, workload, &mut data)?;
        let report = self.report(backend, &shares);
        let wanted = if self.output.json { self.output.path().is_some() } else { self.dump || !output.is_terminal() };
        if wanted && self.mode == Mode::Full {
            let named = self.output.path().map(|path| Format::of(path).unwrap_or(Format::Dec));
            let writer = Writer::new(self.output.path(), self.format.or(named).unwrap_or(Format::Hex), data.len());
            output.write(|to| writer.write(to, 0, &data))?;
        } else if self.mode == Mode::Full && !self.output.json {
            note!("result:   not shown on a terminal; redirect it, or give -o FILE or --dump");
        }
        if self.output.json { self.output.report(&Output::Standard, "", &report) } else { Ok(()) }
    }

    /// Reads or generates exactly COUNT x 1024 elements.
    fn inputs(&self) -> Result<Vec<u64>> {
        let wanted = self.count as usize * POINTS;
        let Some(path) = &self.input else {
            let mut data = Vec::with_capacity(wanted);
            match self.seed {
                Some(seed) => data.extend(inputs::seeded(seed).take(wanted)),
                None => data.extend(inputs::original().take(wanted)),
            }
            return Ok(data);
        };
        let name = elements::name(path);
        let problem = match Reader::open(path, self.format, Format::Hex)?.at_most(wanted)? {
            None => "holds too many elements".to_owned(),
            Some(contents) if contents.elements.len() < wanted => {
                format!("is short: it holds {} elements", contents.elements.len())
            }
            Some(contents) => {
                if contents.may_be_decimal && self.format.or(Format::of(path)).is_none() {
                    note!(
                        "note: {name} has only the digits 0 to 9, and was read as hex; --format dec reads it as decimal"
                    );
                }
                return Ok(contents.elements);
            }
        };
        Err(Error::Input(format!("{name} {problem}, and a COUNT of {} takes exactly {wanted}", self.count)))
    }

    /// Writes the report to standard error, and returns it for `--json`.
    fn report(&self, backend: BackendName, shares: &[Share]) -> serde_json::Value {
        let Self { count, repeats, .. } = *self;
        let seconds = shares.iter().map(|share| share.seconds).fold(0.0, f64::max);
        let per_second = f64::from(count) * f64::from(repeats) / seconds;
        let checked: usize = shares.iter().map(Share::checked).sum();
        let (clock, measured_on) = match backend {
            BackendName::Emu => ("emulator", "of emulator time, which says nothing about a GPU's"),
            BackendName::Cpu => ("cpu", "on the CPU"),
            _ => ("gpu", "on the GPU"),
        };
        for Share { device, kernel, transforms, .. } in shares {
            note!("device:   {device}, running {kernel} on a batch of {transforms}");
        }
        note!("time:     {:.3} ms for {count} x {repeats} NTT-1024 {measured_on}", 1e3 * seconds);
        let caveat = if backend == BackendName::Emu { " on the emulator" } else { "" };
        note!("rate:     {} NTT/s{caveat}", numbers::rate(per_second));
        note!("checked:  {checked} of {count} transforms against the reference, after the first and the last pass");
        json!({
            "backend": backend.name(),
            "clock": clock,
            "mode": self.mode.name(),
            "count": count,
            "repeats": repeats,
            "seconds": seconds,
            "ntts_per_second": per_second,
            "checked": checked,
            "devices": shares,
        })
    }
}
