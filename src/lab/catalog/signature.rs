//! A kernel in a user's file: its parameters, and the job that a list of arguments makes of it.

use super::{HostBuffer, Job};
use crate::device::{Geometry, LaunchSpec, Modules, Parameter};
use crate::emu::spelling::{distinct, find, spelled};
use crate::error::{Error, Result};
use crate::ptx::Source;
use crate::ptx::ast::{Module, Operand};

/// What a user passes for one parameter.
#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(HostBuffer),
    /// The parameter's own bytes.
    Value(Vec<u8>),
}

/// The entry of a user's module, with its parameters.
pub struct Signature {
    module: Source,
    /// The name of the kernel in the PTX.
    pub entry: String,
    /// The size of each parameter in bytes, and its description for messages.
    parameters: Vec<(u64, String)>,
    aligns: Vec<u64>,
}

impl Signature {
    /// Links `source`, and finds the kernel named `entry` or else the module's only kernel.
    pub fn of(modules: &Modules, source: &Source, entry: Option<&str>) -> Result<Self> {
        Self::in_module(&modules.link_and_parse(source)?, entry)
    }

    /// Finds the kernel named `entry` in a linked module, or else its only kernel.
    pub fn in_module(module: &Module, entry: Option<&str>) -> Result<Self> {
        let kernels = Vec::from_iter(module.kernel_names().into_iter().map(String::as_str));
        let entry = match (entry, &kernels[..]) {
            (Some(entry), _) => find(&kernels, entry, "kernel").map_err(Error::Input)?,
            (None, [only]) => only,
            _ => {
                let (name, kernels) = (&module.source.name, distinct(&kernels));
                return Err(Error::Input(format!("the entry must name a kernel; {name} has {kernels:?}")));
            }
        };
        let parameter = |operand: &Operand| match operand {
            Operand::Variable(id, _) => {
                let variable = &module.variables[*id];
                (variable.bytes, format!(".{} {} ({} bytes)", variable.ty, spelled(&variable.name), variable.bytes))
            }
            _ => (0, "a register, which a kernel cannot take".to_owned()),
        };
        let align =
            |operand: &Operand| if let Operand::Variable(id, _) = operand { module.variables[*id].align } else { 1 };
        let declared = &module.entry(entry)?.0.parameters;
        let (parameters, aligns) = declared.iter().map(|operand| (parameter(operand), align(operand))).unzip();
        Ok(Self { entry: entry.to_owned(), parameters, aligns, module: module.source.clone() })
    }

    pub fn parameter_bytes(&self) -> impl Iterator<Item = u64> {
        self.parameters.iter().map(|(bytes, _)| *bytes)
    }

    pub fn parameter_aligns(&self) -> impl Iterator<Item = u64> {
        self.aligns.iter().copied()
    }

    /// Refuses arguments whose sizes are not the parameters'. Each is given by its size in bytes and a description, and
    /// the message shows the two lists side by side.
    pub fn check_arguments(&self, given: &[(u64, String)]) -> Result<()> {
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
        Err(Error::Input(format!("the arguments do not fit the parameters of `{}`:{lines}", spelled(&self.entry))))
    }

    /// The job of one launch of the kernel.
    pub fn job(self, geometry: Geometry, arguments: Vec<Argument>) -> Job {
        let mut launch = LaunchSpec::new(&self.entry, geometry);
        let mut buffers = Vec::new();
        for argument in arguments {
            match argument {
                Argument::Value(bytes) => launch.parameters.push(Parameter::Value(bytes)),
                Argument::Buffer(buffer) => {
                    launch = launch.buffers([buffers.len()]);
                    buffers.push(buffer);
                }
            }
        }
        Job::new(spelled(&self.entry), self.module, buffers, vec![launch])
    }
}
