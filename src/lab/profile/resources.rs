//! A kernel's registers, spills and occupancy, from ptxas.

use crate::device::{LaunchSpec, Limits};
use crate::ptx::Source;
use serde::Serialize;
use std::io::{ErrorKind, Seek, Write};
use std::process::Command;

/// What ptxas reports for a kernel, and the occupancy that follows from it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Resources {
    pub registers: u64,
    pub spill_store_bytes: u64,
    pub spill_load_bytes: u64,
    /// The warps of this kernel that one multiprocessor holds at once.
    pub resident_warps: u64,
    /// `resident_warps` as a fraction of the most warps that a multiprocessor can hold.
    pub occupancy: f64,
}

/// Compiles the kernel with the ptxas that `PTXAS` names, or else the one on the path, and reads its report. The error
/// is the reason why there is no report. `shared` is the bytes of shared memory in a block, static and dynamic.
pub fn resources(module: &Source, launch: &LaunchSpec, limits: &Limits, shared: u64) -> Result<Resources, String> {
    let ptxas = || -> std::io::Result<_> {
        // The text goes through a file that has no name, so that a signal cannot leave it behind.
        let mut text = tempfile::tempfile()?;
        text.write_all(module.text.as_bytes())?;
        text.rewind()?;
        let [input, output] = if cfg!(windows) { ["-", "NUL"] } else { ["/dev/stdin", "/dev/null"] };
        let mut command = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
        command.args([format!("--gpu-name=sm_{}", limits.sm), format!("--entry={}", launch.entry)]);
        command.args(["--verbose", input, "-o", output]).stdin(text).output()
    };
    let run = ptxas().map_err(|error| match error.kind() {
        ErrorKind::NotFound => "there is no ptxas on the path, or where PTXAS points".to_owned(),
        _ => format!("ptxas cannot be run: {error}"),
    })?;
    let log = String::from_utf8_lossy(&run.stderr);
    let number_before = |words: &str| log[..log.find(words)?].rsplit(' ').next()?.parse().ok();
    let (true, [Some(registers), Some(spill_store_bytes), Some(spill_load_bytes)]) =
        (run.status.success(), [" registers", " bytes spill stores", " bytes spill loads"].map(number_before))
    else {
        return Err(format!("ptxas says: {}", log.lines().next().unwrap_or("nothing")));
    };
    let (resident_warps, most) = limits.residency(launch.geometry.threads(), shared, registers);
    let occupancy = resident_warps as f64 / most as f64;
    Ok(Resources { registers, spill_store_bytes, spill_load_bytes, resident_warps, occupancy })
}
