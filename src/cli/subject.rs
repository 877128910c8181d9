//! The KERNEL argument that the tools share, and the options that say how the kernel is launched.

use super::kernel_arguments::KernelArgument;
use super::output::Output;
use super::{kernel_source, kernels, numbers};
use crate::device::{Backend, Geometry, Modules};
use crate::error::{Error, Result};
pub use crate::lab::catalog::Subject;
use crate::lab::catalog::{self, Items, Signature};
use crate::ptx::Source;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A built-in kernel, which `gptx kernels` lists, or FILE.ptx or FILE.cu, which may call the primitives
    pub kernel: String,
    /// Use this edited copy of the kernel's PTX, with the same launch
    #[arg(long, value_name = "EDITED.ptx")]
    pub ptx: Option<PathBuf>,
    /// The number of input items, such as transforms or rows
    #[arg(long, value_name = "N", value_parser = numbers::count(1 << 24), help_heading = "A built-in kernel")]
    count: Option<u32>,
    /// The seed for the random input [default: 1]
    #[arg(long, value_name = "N", help_heading = "A built-in kernel")]
    seed: Option<u64>,
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME", help_heading = "A file")]
    entry: Option<String>,
    /// The number of blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions, help_heading = "A file")]
    grid: Option<[u32; 3]>,
    /// The number of threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions, help_heading = "A file")]
    block: Option<[u32; 3]>,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES", help_heading = "A file")]
    #[arg(value_parser = |text: &str| if text == "0" { Ok(0) } else { numbers::bytes(text) })]
    shared: Option<u64>,
    /// One for each parameter, in order: in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N
    #[arg(long = "arg", value_name = "KIND:VALUE", value_parser = KernelArgument::parse, help_heading = "A file")]
    arguments: Vec<KernelArgument>,
    #[command(flatten)]
    pub compiler: kernel_source::Options,
}

/// Parses `X[,Y[,Z]]`. Missing dimensions are 1.
fn dimensions(text: &str) -> Result<[u32; 3], String> {
    let sizes = text.split([',', 'x', 'X']).map(|size| numbers::count(u32::MAX)(size.trim()));
    let mut dimensions = sizes.collect::<Result<Vec<_>, _>>()?;
    dimensions.resize(dimensions.len().max(3), 1);
    dimensions.try_into().map_err(|_| "expected at most three dimensions".to_owned())
}

/// Warns about each replaced primitive that the linked module never calls.
pub fn warn_of_idle_replacements(modules: &Modules, name: &str, linked: &Source) {
    for primitive in modules.idle_replacements(linked) {
        note!("warning: {name} never calls {primitive}, so replacing it changes nothing");
    }
}

impl Options {
    /// Whether any option for launching a user's file was given.
    fn has_launch(&self) -> bool {
        let has_geometry = self.grid.is_some() || self.block.is_some() || self.shared.is_some();
        has_geometry || self.entry.is_some() || !self.arguments.is_empty()
    }

    /// Whether KERNEL was given without any of its options.
    pub fn is_bare(&self) -> bool {
        !self.has_launch()
            && self.ptx.is_none()
            && self.count.is_none()
            && self.seed.is_none()
            && !self.compiler.is_given()
    }

    /// Loads the kernel, ignoring `--ptx`. `count_of` picks a built-in kernel's number of items if there is no
    /// `--count`.
    pub fn original(&self, modules: &Modules, device: &dyn Backend, count_of: fn(Items) -> usize) -> Result<Subject> {
        let refuse = |message: &str| Err(Error::Input(message.into()));
        if !kernels::is_file(&self.kernel) {
            let kernel = catalog::find(&self.kernel)?;
            if self.has_launch() {
                return refuse(
                    "a built-in kernel brings its own launch; to change it, run a copy from `gptx kernels --dump`",
                );
            }
            let count = self.count.map_or(count_of(kernel.items()), |count| count as usize);
            return Subject::of_built_in(kernel, modules, device, count, self.seed.unwrap_or(1));
        } else if self.count.is_some() || self.seed.is_some() {
            return refuse("--count and --seed make a built-in kernel's input; a file's comes from --arg");
        }
        let source = self.compiler.read(Path::new(&self.kernel), device.limits(), false)?;
        let signature = Signature::of(modules, &source, self.entry.as_deref())?;
        signature.check_arguments(&self.arguments.iter().map(KernelArgument::describe).collect::<Vec<_>>())?;
        let (Some(grid), Some(block)) = (self.grid, self.block) else {
            return refuse("a file of your own needs --grid and --block");
        };
        let arguments = self.arguments.iter().map(|typed| typed.load(device)).collect::<Result<_>>()?;
        let job =
            signature.job(Geometry { grid, block, ..Geometry::linear(1, 1, self.shared.unwrap_or(0)) }, arguments);
        Ok(Subject { job, built_in: None, source: Some(source) })
    }

    /// Loads the kernel like [`Self::original`], and then replaces its PTX with the `--ptx` file if there is one.
    pub fn load(&self, modules: &Modules, device: &dyn Backend, count_of: fn(Items) -> usize) -> Result<Subject> {
        let mut subject = self.original(modules, device, count_of)?;
        if let Some(path) = &self.ptx {
            subject.job.module = modules.link(&self.compiler.read(path, device.limits(), false)?)?;
        }
        warn_of_idle_replacements(modules, &subject.job.name, &subject.job.module);
        Ok(subject)
    }

    /// The files that the output buffers are saved to, in the order of the arguments.
    pub fn outputs(&self) -> Result<Vec<Output>> {
        self.arguments.iter().filter_map(KernelArgument::output).collect()
    }
}
