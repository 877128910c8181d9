//! A kernel with all that it takes to launch it, on no device yet. Every tool starts from one.

use crate::device::Modules;
use crate::device::{Argument, Backend, Emulator, Geometry, Kernel, Launch, RawBuffer};
use crate::emu::{Global, Grid};
use crate::error::{Error, Result};
use crate::ptx::ast::Operand;
use crate::ptx::{Source, parse};
use std::collections::{BTreeMap, BTreeSet};

/// What a buffer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    In,
    /// A table, or other state that is not data.
    Const,
    /// It starts as zeros, which are not meant to be read.
    Out,
    InOut,
}

impl Role {
    pub fn is_input(self) -> bool {
        matches!(self, Self::In | Self::InOut)
    }

    pub fn is_output(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }
}

/// One argument.
#[derive(Clone, Debug)]
pub struct Given {
    /// `None` if the bytes are the parameter itself, and not those of a buffer that it points to.
    pub role: Option<Role>,
    pub bytes: Vec<u8>,
}

impl Given {
    pub fn value(bytes: &[u8]) -> Self {
        Self { role: None, bytes: bytes.to_vec() }
    }

    pub fn buffer(role: Role, words: &[u64]) -> Self {
        Self { role: Some(role), bytes: bytemuck::cast_slice(words).to_vec() }
    }
}

/// The little-endian words of some bytes. What is left over is dropped.
pub fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

/// One launch.
#[derive(Clone)]
pub struct Pass {
    pub entry: String,
    pub geometry: Geometry,
    /// What takes the place of the first arguments that are not buffers.
    pub values: Vec<Vec<u8>>,
}

impl Pass {
    pub fn only(entry: &str, geometry: Geometry) -> Self {
        Self { entry: entry.to_owned(), geometry, values: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Setup {
    /// What reports call it.
    pub name: String,
    /// Linked.
    pub module: Source,
    /// At least one. All have the same buffers.
    pub passes: Vec<Pass>,
    pub arguments: Vec<Given>,
    /// If its warps stay resident and share the work out evenly: how many pieces that has.
    pub pieces: Option<u64>,
}

/// The kernel of a user's module, and the sizes and descriptions of its parameters.
pub struct Signature {
    pub module: Source,
    pub entry: String,
    parameters: Vec<(u64, String)>,
}

impl Signature {
    /// Links `source`, and finds the kernel that is named or else its only one.
    pub fn of(modules: &Modules, source: &Source, entry: Option<&str>) -> Result<Self> {
        let module = parse(&modules.link(source)?)?;
        let kernels = module.kernel_names();
        let entry = match (entry, &kernels[..]) {
            (Some(entry), _) => entry,
            (None, [only]) => only,
            _ => return Err(Error::Input(format!("--entry must name a kernel; {} has {kernels:?}", source.name))),
        };
        let parameter = |operand: &Operand| match operand {
            Operand::Variable(id, _) => {
                let variable = &module.variables[*id];
                (variable.bytes, format!(".{} {} ({} bytes)", variable.ty, variable.name, variable.bytes))
            }
            _ => (0, "a register, which a kernel cannot take".to_owned()),
        };
        let parameters = module.entry(entry)?.0.parameters.iter().map(parameter).collect();
        Ok(Self { entry: entry.to_owned(), parameters, module: module.source.clone() })
    }

    pub fn parameter_bytes(&self) -> impl Iterator<Item = u64> {
        self.parameters.iter().map(|(bytes, _)| *bytes)
    }

    /// Refuses arguments of these sizes and descriptions if they do not fit, showing the two side by side.
    pub fn admit(&self, given: &[(u64, String)]) -> Result<()> {
        if self.parameter_bytes().eq(given.iter().map(|(bytes, _)| *bytes)) {
            return Ok(());
        }
        let line = |index: usize| {
            let [wanted, given] = [&self.parameters[..], given]
                .map(|list| list.get(index).map_or((0, "nothing"), |(bytes, text)| (*bytes, text.as_str())));
            let arrow = if wanted.0 == given.0 { "" } else { "  <- here" };
            format!("\n  {}. {:<40} is given {}{arrow}", index + 1, wanted.1, given.1)
        };
        let lines: String = (0..self.parameters.len().max(given.len())).map(line).collect();
        Err(Error::Input(format!("the arguments do not fit the parameters of `{}`:{lines}", self.entry)))
    }

    pub fn setup(self, geometry: Geometry, arguments: Vec<Given>) -> Setup {
        Setup {
            passes: vec![Pass::only(&self.entry, geometry)],
            name: self.entry,
            module: self.module,
            arguments,
            pieces: None,
        }
    }
}

impl Setup {
    /// The place among the arguments of the first buffer whose role is `wanted`.
    pub fn first(&self, wanted: fn(Role) -> bool) -> Option<usize> {
        self.arguments.iter().position(|given| given.role.is_some_and(wanted))
    }

    /// The 64-bit words of its first input, or else of its first output, or else its threads.
    pub fn elements(&self) -> u64 {
        let buffer = self.first(Role::is_input).or(self.first(Role::is_output));
        let words = buffer.map(|index| self.arguments[index].bytes.len() as u64 / 8).filter(|&words| words > 0);
        words.unwrap_or(self.threads())
    }

    /// The threads of all its launches.
    pub fn threads(&self) -> u64 {
        self.passes
            .iter()
            .map(|pass| pass.geometry.blocks().saturating_mul(pass.geometry.threads()))
            .fold(0, u64::saturating_add)
    }

    /// Its launch of this number, from 1.
    pub fn pass(&self, number: usize) -> Result<&Pass> {
        let missing = || Error::Input(format!("there is no launch {number}: {} has {}", self.name, self.passes.len()));
        self.passes.get(number.wrapping_sub(1)).ok_or_else(missing)
    }

    /// Its kernels from `module`, by name.
    pub fn load(&self, device: &dyn Backend, module: &Source) -> Result<Kernels> {
        let entries: BTreeSet<_> = self.passes.iter().map(|pass| &pass.entry).collect();
        entries.into_iter().map(|entry| Ok((entry.clone(), device.load(module, entry)?))).collect()
    }

    pub fn place<'a>(&'a self, device: &'a dyn Backend) -> Result<Placed<'a>> {
        self.place_as(device, &self.module)
    }

    /// Loads `module` in place of its own, and fills the buffers.
    pub fn place_as<'a>(&'a self, device: &'a dyn Backend, module: &Source) -> Result<Placed<'a>> {
        let kernels = self.load(device, module)?;
        let allocate = |given: &Given| given.role.map(|_| device.allocate(given.bytes.len() as u64)).transpose();
        let buffers = self.arguments.iter().map(allocate).collect::<Result<_>>()?;
        let placed = Placed { setup: self, device, kernels, buffers };
        placed.reset().map(|()| placed)
    }
}

pub type Kernels = BTreeMap<String, Kernel>;

/// A setup on a device.
pub struct Placed<'a> {
    setup: &'a Setup,
    device: &'a dyn Backend,
    kernels: Kernels,
    /// For each argument that is one.
    pub buffers: Vec<Option<RawBuffer>>,
}

impl Placed<'_> {
    fn buffers(&self) -> impl Iterator<Item = (&RawBuffer, &Given)> {
        self.buffers.iter().zip(&self.setup.arguments).filter_map(|(buffer, given)| Some((buffer.as_ref()?, given)))
    }

    /// Gives the buffers their first contents.
    pub fn reset(&self) -> Result<()> {
        let stream = self.device.stream()?;
        self.buffers().try_for_each(|(buffer, given)| stream.upload(buffer, 0, &given.bytes))
    }

    pub fn launches(&self) -> Vec<Launch<'_>> {
        self.launches_of(&self.kernels)
    }

    /// The same launches of other kernels.
    pub fn launches_of<'k>(&'k self, kernels: &'k Kernels) -> Vec<Launch<'k>> {
        let launch = |pass: &'k Pass| {
            let mut values = pass.values.iter();
            let argument = |(buffer, given): (&'k Option<RawBuffer>, &'k Given)| match buffer {
                Some(buffer) => Argument::Buffer(buffer),
                None => Argument::Bytes(values.next().unwrap_or(&given.bytes)),
            };
            let arguments = self.buffers.iter().zip(&self.setup.arguments).map(argument).collect();
            Launch { kernel: &kernels[&pass.entry], geometry: pass.geometry, arguments }
        };
        self.setup.passes.iter().map(launch).collect()
    }

    /// Runs it once, and returns the seconds that this took.
    pub fn run(&self) -> Result<f64> {
        self.device.stream()?.time_each(&self.launches())
    }

    /// Makes the launches before that of this number, and hands that one to a tool.
    pub fn stage(&self, emulator: &Emulator, number: usize) -> Result<(Grid, Global)> {
        let launches = self.setup.pass(number).map(|_| self.launches())?;
        emulator.stream()?.time_each(&launches[..number - 1])?;
        emulator.grid_of(&launches[number - 1])
    }

    /// The addresses of the buffers that are only for output.
    pub fn blank(&self) -> Vec<u64> {
        self.buffers().filter(|(_, given)| given.role == Some(Role::Out)).map(|(buffer, _)| buffer.address()).collect()
    }

    /// The words of the first output buffer, or none if there is no such buffer.
    pub fn first_output(&self) -> Result<Vec<u64>> {
        Ok(words(&self.outputs().next().transpose()?.unwrap_or_default()))
    }

    /// What each output buffer now holds, in order.
    pub fn outputs(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.buffers().filter(|(_, given)| given.role.is_some_and(Role::is_output)).map(|(buffer, _)| {
            let mut bytes = vec![0; buffer.bytes() as usize];
            self.device.stream()?.download(buffer, 0, &mut bytes).map(|()| bytes)
        })
    }
}
