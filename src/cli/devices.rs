//! `gptx devices`.

use super::{backend, numbers, output};
use crate::device::{self, Backend, Emulator, Limits, available_host_memory};
use crate::emu::CARDS;
use crate::error::Result;
use crate::ops::ntt::ntt1024::{Design, Family};

use indicatif::BinaryBytes;
use serde_json::{Value, json};

/// A device and its host, in words.
pub fn hardware(device: &crate::Device) -> String {
    let host = format!("{} threads of {}", rayon::current_num_threads(), device::processor());
    let Some(own) = device.kernels() else { return host };
    let Limits { sm, multiprocessors, l2_bytes, dram_bytes_per_second, .. } = *own.limits();
    let driver =
        device::driver_version().ok().filter(|_| !own.is_emulated()).map(|own| format!(", a driver for CUDA {own}"));
    format!(
        "{} (compute capability {}.{}, {multiprocessors} multiprocessors, {} of L2, {}B/s by its data sheet{}), with {host}",
        own.name(),
        sm / 10,
        sm % 10,
        BinaryBytes(l2_bytes),
        numbers::rate(dram_bytes_per_second),
        driver.unwrap_or_default()
    )
}

/// A line of the table, and its JSON.
fn describe(options: &str, device: &dyn Backend) -> Result<(String, Value)> {
    let (name, free, kernel) =
        (device.name(), device.free_memory()?, Design::choose(Family::Tuned, device).ok().map(|own| own.name));
    let Limits { sm, multiprocessors, shared_bytes, l2_bytes, dram_bytes_per_second } = *device.limits();
    let [shared, l2, memory] = [shared_bytes, l2_bytes, free].map(|bytes| BinaryBytes(bytes).to_string());
    let text = format!(
        "{options:<39}{name:<26} sm_{sm:<4}{multiprocessors:>4}{shared:>12}{l2:>11}{memory:>11}{:>12}  {}\n",
        numbers::rate(dram_bytes_per_second) + "B/s",
        kernel.unwrap_or("none fits")
    );
    let json = json!({
        "backend": if device.is_emulated() { "emu" } else { "cuda" },
        "options": options,
        "name": name,
        "sm": sm,
        "multiprocessors": multiprocessors,
        "shared_bytes": shared_bytes,
        "l2_bytes": l2_bytes,
        "free_bytes": free,
        "dram_bytes_per_second": dram_bytes_per_second,
        "ntt1024": kernel,
    });
    Ok((text, json))
}

/// Every GPU, each card that the emulator stands in for, and the CPU. A GPU that cannot be used is listed with the reason.
pub fn run(backend: &backend::Options, options: &output::Options) -> Result<()> {
    let (output, limit) = (options.open()?, backend.shared_limit());
    let gpu = |id| describe(&format!("--backend cuda --device-ids {id}"), &*device::open_gpu(id, limit)?);
    let gpus = device::gpu_count().map_or_else(|error| vec![Err(error)], |count| (0..count).map(gpu).collect());
    let emulated = CARDS
        .iter()
        .map(|own| describe(&format!("--backend emu --emu-profile {}", own.key), &Emulator::new(own, limit)));

    let mut text = format!(
        "{:<39}{:<27}{:<7} SMs      shared         L2       free        DRAM  NTT-1024\n",
        "choose it with", "device", "model"
    );
    let (mut devices, mut unusable) = (Vec::new(), Vec::new());
    for described in gpus.into_iter().chain(emulated) {
        match described {
            Ok((line, json)) => {
                text += &line;
                devices.push(json);
            }
            Err(error) => unusable.push(error.to_string()),
        }
    }
    let (name, free) = (hardware(&crate::Device::cpu()), available_host_memory());
    text += &format!("{:<39}{name}, with {} free\n", "--backend cpu", BinaryBytes(free));
    text.extend(unusable.iter().map(|reason| format!("a GPU cannot be used: {reason}\n")));
    devices.push(json!({"backend": "cpu", "options": "--backend cpu", "name": name, "threads": rayon::current_num_threads(), "free_bytes": free}));
    options.report(&output, &text, &json!({"devices": devices, "unusable": unusable}))
}
