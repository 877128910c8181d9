//! `gptx run`.

use super::backend::{self, Backend};
use super::kernel_arguments::{self, Given, Placed};
use super::kernels::Named;
use super::{numbers, output};
use crate::device::{Device, Geometry, Launch};
use crate::error::{Error, Result};
use crate::kernels::BuiltIn;
use crate::modules::Modules;
use crate::ptx::parse;
use serde_json::json;
use std::path::Path;

/// Several seconds of emulation for one block.
const DEFAULT_STEP_LIMIT: u64 = 1_000_000_000;

/// Run a built-in kernel, or a PTX file of your own that may call the primitives
#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in kernel, or FILE.ptx
    kernel: String,
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The blocks of the launch
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sides)]
    grid: Option<[u32; 3]>,
    /// The threads of a block
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sides)]
    block: Option<[u32; 3]>,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = |text: &str| if text == "0" { Ok(0) } else { numbers::bytes(text) })]
    shared: Option<u64>,
    /// One for each parameter, in order: in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N
    #[arg(long = "arg", value_name = "KIND:VALUE", value_parser = Given::parse)]
    arguments: Vec<Given>,
}

fn sides(text: &str) -> Result<[u32; 3], String> {
    let mut sides =
        text.split([',', 'x', 'X']).map(|side| numbers::count(u32::MAX)(side.trim())).collect::<Result<Vec<_>, _>>()?;
    sides.resize(sides.len().max(3), 1);
    sides.try_into().map_err(|_| "expected at most three sides".to_owned())
}

impl Arguments {
    /// Returns what was done, for the report.
    fn built_in(&self, kernel: BuiltIn, device: &dyn Device, modules: &Modules) -> Result<String> {
        if self.entry.is_some()
            || self.grid.or(self.block).is_some()
            || self.shared.is_some()
            || !self.arguments.is_empty()
        {
            return Err(Error::Input(
                "a built-in kernel brings its own launch; to change it, run a copy from `gptx kernels --dump`".into(),
            ));
        }
        let (name, input) = (kernel.name(), kernel.default_input(1));
        let output = kernel.run(device, &modules.get(&name)?, &input)?;
        let Some(blueprint) = kernel.blueprint() else {
            return Ok(format!("{name} ran; `tester --mode` checks what it leaves"));
        };
        let expected = input.chunks(kernel.points()).flat_map(|item| blueprint(item).output());
        match expected.zip(&output).position(|(expected, &actual)| expected != actual) {
            Some(at) => {
                Err(Error::Check(format!("WRONG RESULT from {name} at element {at}; `gptx diff` finds the stage")))
            }
            None => Ok(format!("{name} ran, and its {} outputs are its blueprint's", output.len())),
        }
    }

    fn file(&self, path: &Path, device: &dyn Device, modules: &Modules) -> Result<String> {
        let linked = modules.link(&backend::read_ptx(path)?)?;
        let module = parse(&linked)?;
        let kernels = module.kernel_names();
        let entry = match (&self.entry, &kernels[..]) {
            (Some(entry), _) | (None, &[entry]) => entry,
            _ => return Err(Error::Input(format!("--entry must name a kernel; {} has {kernels:?}", linked.name))),
        };
        kernel_arguments::check(&module, module.entry(entry)?.0, &self.arguments)?;
        let (Some(grid), Some(block)) = (self.grid, self.block) else {
            return Err(Error::Input("a file of your own needs --grid and --block".into()));
        };

        let kernel = device.load(&linked, entry)?;
        let placed = self.arguments.iter().map(|given| Placed::new(given, device)).collect::<Result<Vec<_>>>()?;
        let geometry = Geometry { grid, block, shared_bytes: self.shared.unwrap_or(0) };
        let launch = Launch { kernel: &kernel, geometry, arguments: placed.iter().map(Placed::argument).collect() };
        let stream = device.stream()?;
        // Timing waits for the end, so a fault shows before any file is written.
        let seconds = stream.time(&stream.prepare(&launch, 1)?)?;
        placed.iter().try_for_each(|argument| argument.save(&*stream))?;
        let whose = if device.is_emulated() { "emulator" } else { "GPU" };
        note!("time: {:.3} ms of {whose} time, for one cold launch", 1e3 * seconds);
        Ok(format!("{entry} ran"))
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if backend.backend == Backend::Cpu {
            return Err(Error::Input("`gptx run` runs PTX, so its back ends are emu and cuda".into()));
        }
        let mut backend = backend.clone();
        backend.step_limit.get_or_insert(DEFAULT_STEP_LIMIT);
        let (named, output, modules, chosen) =
            (Named::parse(&self.kernel)?, options.open()?, backend.modules()?, backend.choose()?);
        let [device] = &chosen.devices[..] else { return Err(Error::Input("`gptx run` uses one device".into())) };
        let outcome = match named {
            Named::BuiltIn(kernel) => self.built_in(kernel, &**device, &modules)?,
            Named::File(path) => self.file(path, &**device, &modules)?,
        };
        let json = json!({
            "backend": chosen.backend.name(),
            "device": device.name(),
            "kernel": self.kernel,
            "outcome": outcome,
        });
        options.report(&output, &format!("On {}: {outcome}\n", device.name()), &json)
    }
}
