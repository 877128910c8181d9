//! The KERNEL argument that the tools share, and the options that say how the kernel is launched.

use super::job::{self, Description, Sides, Size, from_command_line};
use super::kernel_arguments::KernelArgument;
use super::output::Output;
use super::{kernel_source, kernels, numbers};
use crate::device::{Backend, Limits, Modules};
use crate::error::{Error, Result};
pub use crate::lab::catalog::Subject;
use crate::lab::catalog::{self, Items, Job, unfilled_tables};
use crate::ptx::Source;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// A built-in kernel, which `gptx kernels` lists; FILE.ptx or FILE.cu, which may call the primitives; or JOB.toml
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
    #[arg(long, value_name = "BYTES", value_parser = numbers::bytes_or_zero, help_heading = "A file")]
    shared: Option<u64>,
    /// The number of blocks in a cluster
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions, help_heading = "A file")]
    cluster: Option<[u32; 3]>,
    /// Keep all the blocks resident at once, so that they can synchronise as a grid
    #[arg(long, help_heading = "A file")]
    cooperative: bool,
    /// One for each parameter, in order: in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N, u64:N, f32:X,
    /// buf:N[+OFFSET] for the buffer of argument N again, or a structure such as [in:x.bin,u32:16]
    #[arg(long = "arg", value_name = "KIND:VALUE", value_parser = KernelArgument::parse, help_heading = "A file")]
    arguments: Vec<KernelArgument>,
    /// Fill a __constant__ or __device__ variable with the raw bytes of FILE, or with a structure as for --arg; may be
    /// repeated
    #[arg(long = "symbol", value_name = "NAME=FILE", help_heading = "A file")]
    #[arg(value_parser = KernelArgument::parse_symbol)]
    symbols: Vec<(String, KernelArgument)>,
    /// A further .ptx or .cu module, for the functions and variables that are defined there; may be repeated
    #[arg(long = "link", value_name = "OTHER", help_heading = "A file")]
    linked: Vec<PathBuf>,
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

/// Warns about each table that the job reads and that nothing fills.
pub fn warn_of_unfilled_tables(job: &Job) {
    job.setup.unfilled.iter().for_each(|table| note!("warning: {table}"));
}

impl Options {
    /// Whether any option that describes a launch was given.
    fn has_launch(&self) -> bool {
        let has_geometry = self.grid.or(self.block).or(self.cluster).is_some() || self.shared.is_some();
        has_geometry || self.cooperative || self.entry.is_some() || !self.arguments.is_empty()
    }

    /// Whether `--symbol` or `--link` was given.
    fn has_setup(&self) -> bool {
        !self.symbols.is_empty() || !self.linked.is_empty()
    }

    /// Whether KERNEL was given without any of its options.
    pub fn is_bare(&self) -> bool {
        let has_input = self.count.is_some() || self.seed.is_some();
        !(self.has_launch() || self.has_setup() || has_input || self.ptx.is_some() || self.compiler.is_given())
    }

    /// The job of the one launch that the options describe.
    fn describe_launch(&self) -> Description {
        let mut description = Description::default();
        let arguments = (1usize..).zip(&self.arguments);
        let values = arguments.map(|(number, value)| value.declare(number.to_string(), &mut description.buffers));
        let launch = job::Launch {
            entry: self.entry.clone().map(from_command_line),
            grid: self.grid.map(Sides),
            block: self.block.map(Sides),
            shared: self.shared.map(Size),
            cluster: self.cluster.map(Sides),
            cooperative: self.cooperative,
            args: Some(from_command_line(values.collect())),
        };
        description.modules.push(from_command_line(job::Module::at(&self.kernel)));
        description.launches.push(from_command_line(launch));
        description
    }

    /// The description of a user's job, from the job file and the options. `None` if KERNEL is a built-in kernel.
    fn description(&self) -> Result<Option<Description>> {
        let refuse = |message: &str| Err(Error::Input(message.into()));
        let path = Path::new(&self.kernel);
        let mut description = if !kernels::is_file(&self.kernel) {
            return Ok(None);
        } else if self.count.is_some() || self.seed.is_some() {
            return refuse("--count and --seed make a built-in kernel's input; a file's comes from --arg");
        } else if !Description::is_job_file(path) {
            self.describe_launch()
        } else if self.has_launch() {
            return refuse("a job file brings its own launches; to change one, edit its [[launch]]");
        } else {
            Description::read(path)?
        };
        description.modules.extend(self.linked.iter().map(|path| from_command_line(job::Module::at(path))));
        for (name, value) in &self.symbols {
            let value = value.declare(name.clone(), &mut description.buffers);
            description.symbols.push((from_command_line(name.clone()), value));
        }
        Ok(Some(description))
    }

    /// Loads the kernel, ignoring `--ptx`, and gives no warnings.
    fn read(&self, modules: &Modules, device: &dyn Backend, count_of: impl Fn(Items) -> usize) -> Result<Subject> {
        let description = self.description()?;
        let files = description.as_ref().map_or(Vec::new(), Description::module_paths);
        self.compiler.require_use(files.iter().chain(&self.ptx).map(PathBuf::as_path))?;
        if let Some(description) = description {
            return description.build(&self.compiler, modules, device);
        }
        let kernel = catalog::find(&self.kernel)?;
        if self.has_launch() || self.has_setup() {
            let advice = "to change it, run a copy from `gptx kernels --dump`";
            return Err(Error::Input(format!("a built-in kernel brings its own launch; {advice}")));
        }
        let count = self.count.map_or(count_of(kernel.items()), |count| count as usize);
        Subject::of_built_in(kernel, modules, device, count, self.seed.unwrap_or(1))
    }

    /// Loads the kernel, ignoring `--ptx`. `count_of` picks a built-in kernel's number of items if there is no
    /// `--count`.
    pub fn original(
        &self,
        modules: &Modules,
        device: &dyn Backend,
        count_of: impl Fn(Items) -> usize,
    ) -> Result<Subject> {
        self.read(modules, device, count_of).inspect(|subject| warn_of_unfilled_tables(&subject.job))
    }

    /// The unlinked PTX with the `--ptx` file in place of the kernel's first module, or `None` without that option.
    pub fn edited(&self, modules: &Modules, limits: &Limits) -> Result<Option<Source>> {
        let read = |path: &Path| match self.description()? {
            Some(description) => description.source(Some(path), &self.compiler, modules, limits),
            None => self.compiler.read(path, limits, false),
        };
        self.ptx.as_deref().map(read).transpose()
    }

    /// Loads the kernel like [`Self::load`], and leaves it to the caller to report the unfilled tables.
    pub fn load_unreported(
        &self,
        modules: &Modules,
        device: &dyn Backend,
        count_of: impl Fn(Items) -> usize,
    ) -> Result<Subject> {
        let mut subject = self.read(modules, device, count_of)?;
        if let Some(edited) = self.edited(modules, device.limits())? {
            let module = modules.link_and_parse(&edited)?;
            subject.job.setup.unfilled = unfilled_tables(&module, &subject.job);
            subject.job.module = module.source;
        }
        warn_of_idle_replacements(modules, &subject.job.name, &subject.job.module);
        Ok(subject)
    }

    /// Loads the kernel like [`Self::original`], and then replaces its PTX with the `--ptx` file if there is one.
    pub fn load(&self, modules: &Modules, device: &dyn Backend, count_of: impl Fn(Items) -> usize) -> Result<Subject> {
        self.load_unreported(modules, device, count_of).inspect(|subject| warn_of_unfilled_tables(&subject.job))
    }

    /// The files that the job's outputs are saved to, in their order.
    pub fn outputs(&self) -> Result<Vec<Output>> {
        self.description()?.map_or(Ok(Vec::new()), |description| description.outputs())
    }
}
