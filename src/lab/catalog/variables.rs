//! The `.global` and `.const` variables of a job's module on a device: filling them, reading them and restoring them.

use super::Symbol;
use crate::device::{ModuleVariable, RawBuffer, Stream, Targets};
use crate::emu::spelling::spelled;
use crate::error::{Error, Result};

/// A variable is compared with zero, and cleared, in pieces of this many bytes.
const PIECE_BYTES: u64 = 1 << 20;

pub fn download(stream: &dyn Stream, memory: &RawBuffer) -> Result<Vec<u8>> {
    let mut bytes = vec![0; memory.bytes() as usize];
    stream.download(memory, 0, &mut bytes).map(|()| bytes)
}

/// Makes `memory` zero. Pieces that are zero already are not written, so that the emulator spends no memory on them.
fn clear(stream: &dyn Stream, memory: &RawBuffer) -> Result<()> {
    let mut piece = vec![0; PIECE_BYTES.min(memory.bytes()) as usize];
    for offset in (0..memory.bytes()).step_by(PIECE_BYTES as usize) {
        piece.truncate((memory.bytes() - offset) as usize);
        stream.download(memory, offset, &mut piece)?;
        if piece.iter().any(|&byte| byte != 0) {
            piece.fill(0);
            stream.upload(memory, offset, &piece)?;
        }
    }
    Ok(())
}

/// The variables of one loaded module.
pub struct Variables {
    all: Vec<ModuleVariable>,
    /// For each variable that a kernel can write, its index and its first contents, or `None` for zeros.
    first_contents: Vec<(usize, Option<Vec<u8>>)>,
}

impl Variables {
    /// Copies `symbols` into the variables of a module that has not run yet.
    pub fn fill(stream: &dyn Stream, all: Vec<ModuleVariable>, symbols: &[Symbol], targets: Targets) -> Result<Self> {
        let mut variables = Self { all, first_contents: Vec::new() };
        for Symbol { name, value } in symbols {
            let (memory, given) = (variables.named(name)?, value.size());
            // The module may be an edited copy of the one that the symbol was checked against.
            if given != memory.bytes() {
                let message = format!("`{}` has {} bytes, and is given {given}", spelled(name), memory.bytes());
                return Err(Error::Input(message));
            }
            stream.upload(memory, 0, &value.bytes(targets))?;
        }
        for (index, variable) in variables.all.iter().enumerate().filter(|(_, variable)| !variable.is_constant) {
            let has_value = variable.has_initial_value || symbols.iter().any(|symbol| symbol.name == variable.name);
            variables.first_contents.push((index, has_value.then(|| download(stream, &variable.memory)).transpose()?));
        }
        Ok(variables)
    }

    /// The memory of the variable with this name in the PTX.
    pub fn named(&self, name: &str) -> Result<&RawBuffer> {
        let missing = || Error::Input(format!("the loaded module has no variable `{}`", spelled(name)));
        self.all.iter().find(|variable| variable.name == name).map(|variable| &variable.memory).ok_or_else(missing)
    }

    /// Gives the variables the contents that they had before the first launch.
    pub fn restore(&self, stream: &dyn Stream) -> Result<()> {
        self.first_contents.iter().try_for_each(|(index, contents)| match contents {
            Some(bytes) => stream.upload(&self.all[*index].memory, 0, bytes),
            None => clear(stream, &self.all[*index].memory),
        })
    }
}
