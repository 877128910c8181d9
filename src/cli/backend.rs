//! The options that choose where kernels run, and which primitives they use.

use super::{elements, numbers};
use crate::device::{self, Backend, Emulator, Modules};
use crate::emu::{CARDS, Card};
use crate::error::{Error, Result};
use crate::ptx::{MAX_TEXT_BYTES, Source};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::io::Read;
use std::path::Path;

/// The largest number of devices that one command can use.
const MAX_DEVICES: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendName {
    /// A GPU if there is a usable one; otherwise the CPU for data, and the emulator for kernels
    Auto,
    /// A GPU, or an error
    Cuda,
    /// The kernels' PTX on the emulator
    Emu,
    /// Rust code on all of the host's cores
    Cpu,
}

impl BackendName {
    pub fn name(self) -> &'static str {
        ["auto", "cuda", "emu", "cpu"][self as usize]
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Back end")]
pub struct Options {
    /// Where to run
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    pub backend: BackendName,
    /// Use the first N devices
    #[arg(long, global = true, value_name = "N", value_parser = numbers::count(MAX_DEVICES))]
    #[arg(conflicts_with = "device_ids")]
    devices: Option<u32>,
    /// Use these devices, such as 0,2; a card that is named twice gets two separate contexts
    #[arg(long, global = true, value_name = "IDS", value_delimiter = ',')]
    device_ids: Vec<u32>,
    /// The card that the emulator models, and whose limits it enforces
    #[arg(long, global = true, value_name = "CARD", ignore_case = true, default_value = "h100")]
    #[arg(value_parser = card_parser())]
    pub emu_profile: &'static Card,
    /// Choose kernels as a card with this much shared memory for a block would, such as 99K
    #[arg(long, global = true, value_name = "BYTES", value_parser = numbers::bytes)]
    shared_limit: Option<u64>,
    /// Stop a block on the emulator after this many operations of its warps [default: none for `tester`, and 10^8 for a
    /// KERNEL]
    #[arg(long, global = true, value_name = "N")]
    step_limit: Option<u64>,
    /// Link your own version of a primitive; may be repeated
    #[arg(long, global = true, value_name = "PRIMITIVE=FILE.ptx")]
    pub replace: Vec<String>,
}

fn card_parser() -> impl TypedValueParser<Value = &'static Card> {
    let find = |key: String| CARDS.iter().find(|card| card.key.eq_ignore_ascii_case(&key)).expect("clap checks it");
    PossibleValuesParser::new(CARDS.iter().map(|card| card.key)).map(find)
}

/// The back end in use, which is never `auto`, and its devices. `cpu` has none.
type Chosen = (BackendName, Vec<Box<dyn Backend>>);

/// Reads PTX, a script or JSON from a file, or from standard input for `-`.
pub fn read_text(path: &Path) -> Result<Source> {
    let mut bytes = Vec::new();
    let mut text = encoding_rs_io::DecodeReaderBytes::new(elements::open(path)?).take(MAX_TEXT_BYTES as u64 + 1);
    if text.read_to_end(&mut bytes).map_err(|error| elements::unreadable(path, &error))? > MAX_TEXT_BYTES {
        return Err(Error::Input(format!("{}: text is limited to {} MiB", elements::name(path), MAX_TEXT_BYTES >> 20)));
    }
    Ok(Source::of_file(&path.display().to_string(), &String::from_utf8_lossy(&bytes)))
}

impl Options {
    pub fn modules(&self) -> Result<Modules> {
        let mut modules = Modules::default();
        for replacement in &self.replace {
            let Some((primitive, file)) = replacement.split_once('=') else {
                return Err(Error::Input(format!("--replace takes PRIMITIVE=FILE.ptx, not {replacement:?}")));
            };
            modules.primitive(primitive)?;
            modules.replace(primitive, read_text(Path::new(file))?)?;
        }
        Ok(modules)
    }

    pub fn shared_limit(&self) -> u64 {
        self.shared_limit.unwrap_or(u64::MAX)
    }

    pub fn emulator(&self) -> Emulator {
        Emulator::new(self.emu_profile, self.shared_limit())
            .with_step_limit(self.step_limit.unwrap_or(u64::MAX))
            .unordered(true)
    }

    /// The emulator for a KERNEL, which may be a user's and so may never end.
    pub fn emulator_for_tools(&self) -> Emulator {
        self.emulator().unordered(false).with_step_limit(self.step_limit.unwrap_or(device::STEP_LIMIT))
    }

    /// The emulator that checks a KERNEL which is compiled for `gpu`. It has the profile of `--emu-profile`, unless
    /// that card is too old to load the GPU's PTX.
    pub fn emulator_beside(&self, gpu: Option<&dyn Backend>) -> Emulator {
        let sm = gpu.map(|gpu| gpu.limits().sm).filter(|&sm| sm > self.emu_profile.limits.sm);
        let newer =
            sm.and_then(|sm| CARDS.iter().filter(|card| card.limits.sm >= sm).min_by_key(|card| card.limits.sm));
        Self { emu_profile: newer.unwrap_or(self.emu_profile), ..self.clone() }.emulator_for_tools()
    }

    /// For a command that runs PTX on one device: the GPU, or `None` for the emulator.
    pub fn one_gpu(&self, command: &str) -> Result<Option<Box<dyn Backend>>> {
        if self.backend == BackendName::Cpu {
            return Err(Error::Input(format!("{command} runs PTX, so its back ends are emu and cuda")));
        } else if self.ids()?.len() > 1 {
            return Err(Error::Input(format!("{command} uses one device")));
        }
        Ok(self.choose(BackendName::Emu)?.1.pop().filter(|device| !device.is_emulated()))
    }

    /// Refuses any back end but the emulator, and says that it is in use.
    pub fn only_emulator(&self, command: &str) -> Result<()> {
        if matches!(self.backend, BackendName::Cuda | BackendName::Cpu) || self.ids()?.len() > 1 {
            return Err(Error::Input(format!("{command} works on the emulator only, and on one device")));
        }
        note!("back end: emu, because {command} looks inside the machine");
        Ok(())
    }

    fn ids(&self) -> Result<Vec<u32>> {
        if self.device_ids.len() > MAX_DEVICES as usize {
            return Err(Error::Input(format!("--device-ids names at most {MAX_DEVICES} devices")));
        }
        Ok(if self.device_ids.is_empty() { (0..self.devices.unwrap_or(1)).collect() } else { self.device_ids.clone() })
    }

    pub fn gpus(&self) -> Result<Vec<Box<dyn Backend>>> {
        let (count, ids) = (device::gpu_count()?, self.ids()?);
        if let Some(id) = ids.iter().find(|&&id| id >= count) {
            return Err(Error::Input(format!("there is no GPU {id}: this machine has {count}, numbered from 0")));
        }
        device::open_gpus(&ids, self.shared_limit())
    }

    /// Opens the devices for a command that works on data, which falls back to the CPU. There is at least one.
    pub fn for_data(&self) -> Result<Vec<crate::Device>> {
        // The CPU back end runs no PTX, so with `--replace` the fallback is the emulator.
        let without_gpu = if self.replace.is_empty() { BackendName::Cpu } else { BackendName::Emu };
        let (modules, (_, devices)) = (self.modules()?, self.choose(without_gpu)?);
        let devices = Vec::from_iter(devices.into_iter().map(|device| crate::Device::running(device, modules.clone())));
        Ok(if devices.is_empty() { vec![crate::Device::cpu()] } else { devices })
    }

    /// Like [`Self::for_data`], but refuses to let the one CPU stand in for several devices. It is for commands that
    /// report on each device.
    pub fn exactly(&self) -> Result<Vec<crate::Device>> {
        let (devices, ids) = (self.for_data()?, self.ids()?);
        match ids.last() {
            Some(last) if devices[0].kernels().is_none() && ids != [0] => Err(Error::Input(match ids.len() {
                1 => format!("there is no device {last}: the cpu back end has 1, numbered 0. See `gptx devices`"),
                count => format!("{count} devices were asked for, and the cpu back end has 1. See `gptx devices`"),
            })),
            _ => Ok(devices),
        }
    }

    /// Opens the devices, and says on standard error which back end is in use and why. `auto` falls back to
    /// `without_gpu`.
    pub fn choose(&self, without_gpu: BackendName) -> Result<Chosen> {
        if self.backend == BackendName::Cpu && !self.replace.is_empty() {
            return Err(Error::Input("--replace changes the kernels' PTX, which the cpu back end does not run".into()));
        }
        let (backend, mut devices, why) = match self.backend {
            BackendName::Auto => match self.gpus() {
                Ok(gpus) => (BackendName::Cuda, gpus, "because there is a usable GPU".to_owned()),
                Err(Error::Resource(why)) => (without_gpu, vec![], format!("because there is no usable GPU: {why}")),
                Err(error) => return Err(error),
            },
            asked @ BackendName::Cuda => (asked, self.gpus()?, "as asked".to_owned()),
            asked @ (BackendName::Emu | BackendName::Cpu) => (asked, vec![], "as asked".to_owned()),
        };
        if backend == BackendName::Emu {
            devices.resize_with(self.ids()?.len(), || Box::new(self.emulator()));
        }
        note!("back end: {}, {why}", backend.name());
        if backend == BackendName::Cpu && self.ids()? != [0] {
            note!("the CPU is one device, with all its cores; --backend emu has any number");
        }
        Ok((backend, devices))
    }
}
