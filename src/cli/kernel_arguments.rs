//! The `--arg` options for a user's kernel: numbers, and buffers that are read from files or saved to files.

use super::elements::{open, unreadable};
use super::numbers;
use super::output::Output;
use crate::device::{Backend, require_memory, reserve_host_memory};
use crate::error::Result;
use crate::lab::catalog::{Argument, HostBuffer, Role};
use std::io::Read;
use std::path::{Path, PathBuf};

/// One parsed `--arg`. Its files have not been opened yet.
#[derive(Clone, Debug)]
pub enum KernelArgument {
    /// A parameter that is passed by value: its bytes, and the text that the user typed.
    Value(Vec<u8>, String),
    /// A buffer that is read from a file, and is saved to `saved_to` if there is one.
    File { role: Role, path: PathBuf, saved_to: Option<PathBuf> },
    /// An output buffer that starts as `bytes` zeros.
    Zeros { bytes: u64, saved_to: PathBuf },
}

impl KernelArgument {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let kind = kind.to_lowercase();
        if let Some(bits @ ("8" | "16" | "32" | "64")) = kind.strip_prefix(['u', 's', 'b']) {
            // Several comma-separated numbers make a structure that is passed by value.
            let bits: usize = bits.parse().expect("it is a number");
            let number = |text| {
                let value = numbers::integer(text).ok().filter(|value| (-1 << (bits - 1)..1 << bits).contains(value));
                Ok(value.ok_or(format!("expected an integer of {bits} bits"))?.to_le_bytes()[..bits / 8].to_vec())
            };
            let fields = rest.split(',').map(number).collect::<Result<Vec<_>, String>>()?;
            return Ok(Self::Value(fields.concat(), text.into()));
        }
        let file = |role, path: &str, saved_to| Ok(Self::File { role, path: path.into(), saved_to });
        match (kind.as_str(), rest.rsplit_once(':')) {
            ("in", _) => file(Role::In, rest, None),
            ("const", _) => file(Role::Const, rest, None),
            ("inout", Some((from, to))) => file(Role::InOut, from, Some(to.into())),
            ("out", Some((to, bytes))) => Ok(Self::Zeros { bytes: numbers::bytes(bytes)?, saved_to: to.into() }),
            _ => Err("expected in:FILE, const:FILE, out:FILE:BYTES, inout:FILE:OUTFILE, u32:N or u64:N".into()),
        }
    }

    /// The size of the parameter in bytes, and its description for messages.
    pub fn describe(&self) -> (u64, String) {
        if let Self::Value(bytes, text) = self { (bytes.len() as u64, text.clone()) } else { (8, "a buffer".into()) }
    }

    /// The file that the buffer is saved to, if it is an output.
    pub fn output(&self) -> Option<Result<Output>> {
        let (Self::File { saved_to: Some(path), .. } | Self::Zeros { saved_to: path, .. }) = self else { return None };
        Some(Output::to(path))
    }

    /// Builds the argument, and reads its file if it has one. Fails if a buffer does not fit the host or `device`.
    pub fn load(&self, device: &dyn Backend) -> Result<Argument> {
        // The host holds the initial contents, the downloaded result and, on the emulator, the device's copy.
        let copies = 2 + u64::from(device.is_emulated());
        let check_memory = |bytes| require_memory(device, bytes).and_then(|()| reserve_host_memory(bytes * copies));
        let (role, bytes) = match self {
            Self::Value(bytes, _) => return Ok(Argument::Value(bytes.to_vec())),
            Self::File { role, path, .. } => (*role, read(path, check_memory)?),
            Self::Zeros { bytes, .. } => (Role::Out, check_memory(*bytes).map(|()| vec![0; *bytes as usize])?),
        };
        Ok(Argument::Buffer(HostBuffer { role, bytes }))
    }
}

fn read(path: &Path, check_memory: impl Fn(u64) -> Result<()>) -> Result<Vec<u8>> {
    let length = path.metadata().map_or(0, |file| file.len());
    check_memory(length)?;
    // A pipe has no known length, so the memory is checked again as its data arrives.
    let (mut reader, mut bytes) = (open(path)?, Vec::with_capacity(length as usize));
    while reader.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))? > 0 {
        if bytes.len() as u64 > length {
            check_memory(bytes.len() as u64)?;
        }
    }
    Ok(bytes)
}
