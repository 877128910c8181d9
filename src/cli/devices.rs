//! `gptx devices`: lists every GPU, every card that the emulator can stand in for, and the CPU.

use super::table::{Cell, Table};
use super::{backend, numbers, output};
use crate::device::{self, Backend, Emulator, Limits, available_host_memory};
use crate::emu::{CARDS, Card};
use crate::error::Result;
use crate::ops::ntt::ntt1024::{Design, Family};
use indicatif::BinaryBytes;
use serde_json::json;

/// Describes a device and its host in one phrase, for a report.
pub fn hardware(device: &crate::Device) -> String {
    let host = format!("{} threads of {}", rayon::current_num_threads(), device::processor());
    let Some(backend) = device.kernels() else { return host };
    let Limits { sm, multiprocessors, l2_bytes, dram_bytes_per_second, .. } = *backend.limits();
    let capability = format!("compute capability {}.{}", sm / 10, sm % 10);
    let memory =
        format!("{} of L2, {}B/s by its data sheet", BinaryBytes(l2_bytes), numbers::rate(dram_bytes_per_second));
    let version = device::driver_version().ok().filter(|_| device.is_gpu());
    let driver = version.map_or(String::new(), |version| format!(", a driver for CUDA {version}"));
    format!("{} ({capability}, {multiprocessors} multiprocessors, {memory}{driver}), with {host}", backend.name())
}

/// A device's row. `options` are the command-line options that select it.
fn row(options: &str, device: &dyn Backend) -> Result<Vec<Cell>> {
    let Limits { sm, multiprocessors, shared_bytes, l2_bytes, dram_bytes_per_second: dram } = *device.limits();
    let kernel = Design::choose(Family::Tuned, device, &[]).ok().map(|design| design.name);
    let size = |heading, key, bytes| Cell::number(heading, BinaryBytes(bytes)).json(key, bytes);
    Ok(vec![
        Cell::hidden("backend", if device.is_emulated() { "emu" } else { "cuda" }),
        Cell::text("choose it with", options).json("options", options),
        Cell::text("device", device.name()).json("name", device.name()),
        Cell::text("model", format!("sm_{sm}")).json("sm", sm),
        Cell::number("SMs", multiprocessors).json("multiprocessors", multiprocessors),
        size("shared", "shared_bytes", shared_bytes),
        size("L2", "l2_bytes", l2_bytes),
        size("free", "free_bytes", device.free_memory()?),
        Cell::number("DRAM", numbers::rate(dram) + "B/s").json("dram_bytes_per_second", dram),
        Cell::text("NTT-1024", kernel.unwrap_or("none fits")).json("ntt1024", kernel),
    ])
}

/// Prints the list. A GPU that cannot be used is listed after the table, with the reason.
pub fn run(backend: &backend::Options, options: &output::Options) -> Result<()> {
    let output = options.open()?;
    let limit = backend.shared_limit();
    let gpu = |id| row(&format!("--backend cuda --device-ids {id}"), &*device::open_gpu(id, limit)?);
    let emulated = |card: &Card| row(&format!("--backend emu --emu-profile {}", card.key), &Emulator::new(card, limit));
    let mut rows = device::gpu_count().map_or_else(|error| vec![Err(error)], |count| (0..count).map(gpu).collect());
    rows.extend(CARDS.iter().map(emulated));
    let unusable = Vec::from_iter(rows.iter().filter_map(|row| Some(row.as_ref().err()?.to_string())));
    let table = Table::from_iter(rows.into_iter().flatten());

    let (name, free) = (hardware(&crate::Device::cpu()), available_host_memory());
    let mut text = format!("{}\n--backend cpu uses {name}, with {} free\n", table.text(), BinaryBytes(free));
    text.extend(unusable.iter().map(|reason| format!("a GPU cannot be used: {reason}\n")));
    let threads = rayon::current_num_threads();
    let cpu =
        json!({"backend": "cpu", "options": "--backend cpu", "name": name, "threads": threads, "free_bytes": free});
    let devices = Vec::from_iter(table.objects().chain([cpu]));
    options.report(&output, &text, &json!({"devices": devices, "unusable": unusable}))
}
