//! The `--arg`s of a user's own kernel: numbers, and buffers that come from files and go to them.

use super::elements::{open, unreadable};
use super::numbers;
use super::output::Output;
use crate::device::{Argument, Buffer, Device, Stream, require_memory, reserve_host_memory, upload_new};
use crate::error::{Error, Result};
use crate::ptx::ast::{Function, Module, Operand};
use std::io::Read;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum Contents {
    File(PathBuf),
    Zeros(u64),
}

#[derive(Clone, Debug)]
pub enum Given {
    U32(u32),
    U64(u64),
    Buffer { contents: Contents, saved_to: Option<PathBuf> },
}

impl Given {
    pub fn parse(text: &str) -> Result<Self, String> {
        let number = |text: &str, bits: u32| {
            numbers::integer(text)
                .ok()
                .filter(|value| (-1 << (bits - 1)..1 << bits).contains(value))
                .ok_or_else(|| format!("expected an integer of {bits} bits"))
        };
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let (contents, saved_to) = match (kind.to_lowercase().as_str(), rest.rsplit_once(':')) {
            ("u32", _) => return Ok(Self::U32(number(rest, 32)? as u32)),
            ("u64", _) => return Ok(Self::U64(number(rest, 64)? as u64)),
            ("in" | "const", _) => (Contents::File(rest.into()), None),
            ("out", Some((file, bytes))) => (Contents::Zeros(numbers::bytes(bytes)?), Some(file.into())),
            ("inout", Some((from, to))) => (Contents::File(from.into()), Some(to.into())),
            _ => return Err("expected in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N".into()),
        };
        Ok(Self::Buffer { contents, saved_to })
    }

    /// Its size as a parameter, and what a message calls it.
    fn describe(&self) -> (u64, String) {
        match self {
            Self::U32(value) => (4, format!("u32:{value}")),
            Self::U64(value) => (8, format!("u64:{value}")),
            Self::Buffer { .. } => (8, "a buffer".to_owned()),
        }
    }
}

/// Refuses arguments that do not fit the kernel's parameters, showing the two side by side.
pub fn check(module: &Module, kernel: &Function, given: &[Given]) -> Result<()> {
    let parameter = |operand: &Operand| match operand {
        Operand::Variable(id, _) => {
            let variable = &module.variables[*id];
            (variable.bytes, format!(".{} {} ({} bytes)", variable.ty, variable.name, variable.bytes))
        }
        _ => (0, "a register, which a kernel cannot take".to_owned()),
    };
    let (wanted, given): (Vec<_>, Vec<_>) =
        (kernel.parameters.iter().map(parameter).collect(), given.iter().map(Given::describe).collect());
    if wanted.iter().map(|(bytes, _)| bytes).eq(given.iter().map(|(bytes, _)| bytes)) {
        return Ok(());
    }
    let line = |index: usize| {
        let [wanted, given] = [&wanted, &given]
            .map(|list| list.get(index).map_or((0, "nothing"), |(bytes, text)| (*bytes, text.as_str())));
        format!(
            "\n  {}. {:<40} is given {}{}",
            index + 1,
            wanted.1,
            given.1,
            if wanted.0 == given.0 { "" } else { "  <- here" }
        )
    };
    let lines: String = (0..wanted.len().max(given.len())).map(line).collect();
    Err(Error::Input(format!("the --arg options do not fit the parameters of `{}`:{lines}", kernel.name)))
}

/// An argument that is ready for a launch.
pub enum Placed {
    Number(Argument<'static>),
    Buffer(Buffer, Option<Output>),
}

impl Placed {
    pub fn new(given: &Given, device: &dyn Device) -> Result<Self> {
        let (contents, saved_to) = match given {
            Given::U32(value) => return Ok(Self::Number(Argument::U32(*value))),
            Given::U64(value) => return Ok(Self::Number(Argument::U64(*value))),
            Given::Buffer { contents, saved_to } => (contents, saved_to.as_deref().map(Output::to).transpose()?),
        };
        // The emulator keeps a second copy on the host.
        let admit = |bytes: u64| {
            require_memory(device, bytes).and_then(|()| reserve_host_memory(bytes << u32::from(device.is_emulated())))
        };
        let bytes = match contents {
            Contents::Zeros(bytes) => admit(*bytes).map(|()| vec![0; *bytes as usize])?,
            Contents::File(path) => {
                admit(path.metadata().map_or(0, |file| file.len()))?;
                // A pipe has no length, so what comes out of it is admitted as it grows.
                let (mut reader, mut bytes) = (open(path)?, Vec::new());
                while reader.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?
                    > 0
                {
                    require_memory(device, bytes.len() as u64)?;
                    reserve_host_memory(bytes.len() as u64)?;
                }
                bytes
            }
        };
        Ok(Self::Buffer(upload_new(device, &bytes)?, saved_to))
    }

    pub fn argument(&self) -> Argument<'_> {
        match self {
            Self::Number(argument) => *argument,
            Self::Buffer(buffer, _) => Argument::Buffer(buffer),
        }
    }

    /// Writes the buffer to its file, if it has one.
    pub fn save(&self, stream: &dyn Stream) -> Result<()> {
        let Self::Buffer(buffer, Some(output)) = self else { return Ok(()) };
        let mut bytes = vec![0; buffer.bytes() as usize];
        stream.download(buffer, 0, &mut bytes)?;
        output.write(|to| to.write_all(&bytes))
    }
}
