//! The registry: each built-in kernel's name, default launch, inputs and blueprint.

use crate::device::{Argument, Buffer, Device, Geometry, Launch, run_and_read, upload_new};
use crate::error::{Error, Result};
use crate::field::EDGES;
use crate::ntt::blueprint::{Blueprint, PER_THREAD};
use crate::ntt::{Design, Family, Mode, POINTS, Plan};
use crate::ptx::Source;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug)]
pub enum BuiltIn {
    Ntt32,
    Ntt1024(&'static Design, Mode),
}

impl BuiltIn {
    pub fn all() -> impl Iterator<Item = Self> {
        let large = Design::ALL.iter().flat_map(|design| Mode::ALL.map(|mode| Self::Ntt1024(design, mode)));
        [Self::Ntt32].into_iter().chain(large)
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|kernel| kernel.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            Error::Input(format!("there is no kernel {name:?}; the choices are {}", names.join(", ")))
        })
    }

    /// Its name, which is its module's too.
    pub fn name(self) -> String {
        match self {
            Self::Ntt32 => "ntt32".to_owned(),
            Self::Ntt1024(design, mode) => design.module_name(mode),
        }
    }

    /// The oldest cards that it is for, its threads in a block, and its shared memory.
    pub fn needs(self) -> (u32, u32, u64) {
        match self {
            Self::Ntt32 => (80, 64, 0),
            Self::Ntt1024(design, _) => (design.sm, 32 * design.warps, design.shared_bytes),
        }
    }

    /// The elements of one item: a transform.
    pub fn points(self) -> usize {
        if matches!(self, Self::Ntt32) { PER_THREAD } else { POINTS }
    }

    /// What gives the stages of one item. The compute-only and data-only variants have none.
    pub fn blueprint(self) -> Option<fn(&[u64]) -> Blueprint> {
        match self {
            Self::Ntt32 => Some(Blueprint::ntt32_kernel),
            Self::Ntt1024(design, Mode::Full) if design.family == Family::Tuned => Some(Blueprint::tuned),
            Self::Ntt1024(_, Mode::Full) => Some(Blueprint::classic),
            Self::Ntt1024(..) => None,
        }
    }

    /// Its default items: random words, a mix of edge values, then all the largest word, then random again.
    pub fn default_input(self, seed: u64) -> Vec<u64> {
        let items = if matches!(self, Self::Ntt32) { 100 } else { 4 };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let word = |index: usize| match index / self.points() % 4 {
            1 => EDGES[rng.random_range(0..EDGES.len())],
            2 => u64::MAX,
            _ => rng.random(),
        };
        (0..items * self.points()).map(word).collect()
    }

    /// Puts `input` on a device, and hands `action` the launch of `module` over it and the buffer that it works on.
    pub fn with_launch<T>(
        self,
        device: &dyn Device,
        module: &Source,
        input: &[u64],
        action: impl FnOnce(&Launch, &Buffer) -> Result<T>,
    ) -> Result<T> {
        let data = upload_new(device, bytemuck::cast_slice(input))?;
        let count = (input.len() / self.points()) as u32;
        match self {
            Self::Ntt32 => {
                let (kernel, (_, threads, _)) = (device.load(module, "ntt32")?, self.needs());
                let geometry = Geometry::linear(count.div_ceil(threads), threads, 0);
                action(
                    &Launch {
                        kernel: &kernel,
                        geometry,
                        arguments: vec![Argument::Buffer(&data), Argument::U32(count)],
                    },
                    &data,
                )
            }
            Self::Ntt1024(design, _) => {
                let excerpts = device.allocate(u64::from(count) * Plan::EXCERPT_BYTES)?;
                action(&Plan::of_module(device, module, design)?.launch(&data, count, Some(&excerpts)), &data)
            }
        }
    }

    /// Runs it once on `input`, and returns what its buffer then holds.
    pub fn run(self, device: &dyn Device, module: &Source, input: &[u64]) -> Result<Vec<u64>> {
        self.with_launch(device, module, input, |launch, data| run_and_read(device, launch, data))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{Emulator, open_gpu};
    use crate::modules::Modules;
    use crate::ntt::reference::direct;

    fn check_ntt32(device: &dyn Device) {
        let (module, input) = (Modules::default().get("ntt32").unwrap(), BuiltIn::Ntt32.default_input(3));
        let output = BuiltIn::Ntt32.run(device, &module, &input).unwrap();
        assert!(output == input.chunks(32).flat_map(|x| direct(x, 64)).collect::<Vec<_>>());
    }

    #[test]
    fn ntt32_gives_the_reference_on_the_emulator() {
        check_ntt32(&Emulator::new(&crate::emu::PROFILES[0], u64::MAX));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn ntt32_gives_the_reference_on_a_gpu() {
        check_ntt32(&*open_gpu(0, u64::MAX).unwrap());
    }
}
