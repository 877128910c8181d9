//! The `--arg`s of a user's own kernel: numbers, and buffers that come from files and go to them.

use super::elements::{open, unreadable};
use super::numbers;
use super::output::Output;
use crate::device::{Backend, require_memory, reserve_host_memory};
use crate::error::Result;
use crate::lab::catalog::{Argument, HostBuffer, Role};
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub enum Contents {
    File(PathBuf),
    Zeros(u64),
}

#[derive(Clone, Debug)]
pub enum Typed {
    /// The parameter's own bytes, and the text that gave them.
    Value(Vec<u8>, String),
    Buffer {
        role: Role,
        contents: Contents,
        saved_to: Option<PathBuf>,
    },
}

impl Typed {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let kind = kind.to_lowercase();
        if let Some(bits @ ("8" | "16" | "32" | "64")) = kind.strip_prefix(['u', 's', 'b']) {
            // Several numbers make a structure that is passed by value.
            let bits: usize = bits.parse().expect("it is a number");
            let number = |text| {
                let value = numbers::integer(text).ok().filter(|value| (-1 << (bits - 1)..1 << bits).contains(value));
                Ok(value.ok_or(format!("expected an integer of {bits} bits"))?.to_le_bytes()[..bits / 8].to_vec())
            };
            return Ok(Self::Value(
                rest.split(',').map(number).collect::<Result<Vec<_>, String>>()?.concat(),
                text.into(),
            ));
        }
        let (role, contents, saved_to) = match (kind.as_str(), rest.rsplit_once(':')) {
            ("in", _) => (Role::In, Contents::File(rest.into()), None),
            ("const", _) => (Role::Const, Contents::File(rest.into()), None),
            ("out", Some((file, bytes))) => (Role::Out, Contents::Zeros(numbers::bytes(bytes)?), Some(file.into())),
            ("inout", Some((from, to))) => (Role::InOut, Contents::File(from.into()), Some(to.into())),
            _ => return Err("expected in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N".into()),
        };
        Ok(Self::Buffer { role, contents, saved_to })
    }

    /// Its size as a parameter, and what a message calls it.
    pub fn describe(&self) -> (u64, String) {
        match self {
            Self::Value(bytes, text) => (bytes.len() as u64, text.clone()),
            Self::Buffer { .. } => (8, "a buffer".to_owned()),
        }
    }

    /// The file that it is to be written to.
    pub fn output(&self) -> Option<Result<Output>> {
        if let Self::Buffer { saved_to: Some(path), .. } = self { Some(Output::to(path)) } else { None }
    }

    /// Reads it, if it fits the host and `device`.
    pub fn load(&self, device: &dyn Backend) -> Result<Argument> {
        // Beside ours, the host holds the result that is read back, and the emulator's copy.
        let admit = |bytes: u64| {
            require_memory(device, bytes)
                .and_then(|()| reserve_host_memory(bytes * (2 + u64::from(device.is_emulated()))))
        };
        let (role, bytes) = match self {
            Self::Value(bytes, _) => return Ok(Argument::Value(bytes.to_vec())),
            Self::Buffer { role, contents: Contents::Zeros(bytes), .. } => {
                (role, admit(*bytes).map(|()| vec![0; *bytes as usize])?)
            }
            Self::Buffer { role, contents: Contents::File(path), .. } => (role, read(path, admit)?),
        };
        Ok(Argument::Buffer(HostBuffer { role: *role, bytes }))
    }
}

fn read(path: &Path, admit: impl Fn(u64) -> Result<()>) -> Result<Vec<u8>> {
    let length = path.metadata().map_or(0, |file| file.len());
    admit(length)?;
    // A pipe has no length, so what comes out of it is admitted as it grows.
    let (mut reader, mut bytes) = (open(path)?, Vec::with_capacity(length as usize));
    while reader.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))? > 0 {
        if bytes.len() as u64 > length {
            admit(bytes.len() as u64)?;
        }
    }
    Ok(bytes)
}
