//! Writes an evaluation as a job for `gptx`: its kernels, the contents of its buffers, and a job file with its launches.

use super::evaluation::Evaluation;
use super::text::entry;
use crate::Buffer;
use crate::device::{Parameter, Queue, Slice, host_zeros};
use crate::error::{Error, Result};
use std::path::Path;

/// The name of each buffer of a launch.
const BUFFERS: [&str; 7] = ["matrix0", "matrix1", "matrix2", "points", "constants", "slots", "quotient"];
/// The inputs from this one on are tables.
const FIRST_TABLE: usize = 3;

impl Evaluation<'_> {
    /// `gptx run job.toml` in the folder then writes `quotient.bin`, which must equal `expected.bin`.
    pub(super) fn dump(
        &self,
        queue: &Queue,
        folder: &Path,
        inputs: [Slice; 5],
        (slot_words, quotient): (usize, &Buffer),
    ) -> Result<()> {
        let failed = |error| Error::Resource(format!("cannot write to {}: {error}", folder.display()));
        let write = |name: &str, bytes: &[u8]| std::fs::write(folder.join(name), bytes).map_err(failed);
        let save = |name: &str, slice: Slice| {
            let mut words = host_zeros(slice.len());
            queue.download(&mut words, slice).and_then(|()| write(&format!("{name}.bin"), bytemuck::cast_slice(&words)))
        };
        std::fs::create_dir_all(folder).map_err(failed)?;
        let mut modules = Vec::new();
        for kernel in 0..self.program.schedule.kernels.len() {
            write(modules.push_mut(entry(kernel) + ".ptx"), self.program.module(kernel).as_bytes())?;
        }
        save("expected", quotient.into())?;

        let mut job = format!("modules = {modules:?}\n\n[buffers]\n");
        for (index, (name, input)) in BUFFERS.iter().zip(inputs).enumerate().filter(|(_, (_, input))| !input.is_empty())
        {
            save(name, input)?;
            job += &format!("{name} = {{ from = \"{name}.bin\", const = {} }}\n", index >= FIRST_TABLE);
        }
        if slot_words > 0 {
            job += &format!("slots = {{ bytes = {} }}\n", 8 * slot_words);
        }
        job += &format!("quotient = {{ bytes = {}, to = \"quotient.bin\" }}\n", 8 * quotient.len());

        let words = Vec::from_iter(inputs.iter().map(Slice::len).chain([slot_words, quotient.len()]));
        let argument = |parameter: &Parameter| match parameter {
            Parameter::Pointer { buffer, .. } if words[*buffer] == 0 => "u64:0".to_owned(),
            Parameter::Pointer { buffer, byte_offset } => format!("buf:{}+{byte_offset}", BUFFERS[*buffer]),
            Parameter::Value(bytes) => {
                format!("u{}:{}", 8 * bytes.len(), bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
            }
            _ => unreachable!("the kernels take only pointers and numbers"),
        };
        for (_, launch) in self.launches() {
            let (grid, block, args) =
                (launch.geometry.grid, launch.geometry.block, launch.parameters.iter().map(argument));
            job += &format!("\n[[launch]]\nentry = {:?}\ngrid = {grid:?}\nblock = {block:?}\n", launch.entry);
            job += &format!("args = {:?}\n", Vec::from_iter(args));
        }
        write("job.toml", job.as_bytes())
    }
}
