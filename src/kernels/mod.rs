//! The registry: each built-in kernel's name, default launch, inputs and blueprint.

mod setup;

pub use setup::{Given, Placed, Role, Setup, Signature, words};

use crate::device::{Geometry, Limits};
use crate::error::{Error, Result};
use crate::field::{Blueprint, EDGES, tester_root};
use crate::ntt::blueprint::{self, PER_THREAD};
use crate::ntt::reference::Ntt;
use crate::ntt::{Design, Family, Mode, POINTS, Plan};
use crate::ptx::Source;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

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

    /// Its compute-only variant, if it is a full kernel and has one.
    pub fn compute_only(self) -> Option<Self> {
        match self {
            Self::Ntt1024(design, Mode::Full) => Some(Self::Ntt1024(design, Mode::ComputeOnly)),
            _ => None,
        }
    }

    /// The oldest cards that it is for, its threads in a block, and its shared memory.
    pub fn needs(self) -> (u32, u32, u64) {
        match self {
            Self::Ntt32 => (80, 64, 0),
            Self::Ntt1024(design, _) => (design.sm, 32 * design.warps, design.shared_bytes),
        }
    }

    /// The input elements of one item: a transform.
    pub fn points(self) -> usize {
        if matches!(self, Self::Ntt32) { PER_THREAD } else { POINTS }
    }

    /// The items of a launch that is to be looked at closely.
    pub fn few_items(self) -> usize {
        match self {
            Self::Ntt32 => 100,
            Self::Ntt1024(..) => 4,
        }
    }

    /// The items of one that is to be counted or timed: 24 MiB, as in the main job.
    pub fn many_items(self) -> usize {
        3072 * POINTS / self.points()
    }

    /// Its stages and its output for `input`. The compute-only and data-only variants have none.
    pub fn blueprint(self, input: &[u64]) -> Option<Blueprint> {
        let of_item = match self {
            Self::Ntt32 => blueprint::ntt32,
            Self::Ntt1024(design, Mode::Full) if design.family == Family::Tuned => blueprint::tuned,
            Self::Ntt1024(_, Mode::Full) => blueprint::classic,
            Self::Ntt1024(..) => return None,
        };
        input.par_chunks_exact(self.points()).map(of_item).reduce_with(Blueprint::followed_by)
    }

    /// What it leaves of `input`, by the plain reference.
    pub fn output(self, input: &[u64]) -> Option<Vec<u64>> {
        let (ntt, mut data) = (Ntt::new(self.points(), tester_root(self.points().ilog2())), input.to_vec());
        matches!(self, Self::Ntt32 | Self::Ntt1024(_, Mode::Full)).then(|| {
            data.par_chunks_mut(self.points()).for_each(|transform| ntt.apply(transform));
            data
        })
    }

    /// So many items: random words, a mix of edge values, all the largest word, random again, and so on.
    pub fn input(self, items: usize, seed: u64) -> Vec<u64> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let word = |index: usize| match index / self.points() % 4 {
            1 => EDGES[rng.random_range(0..EDGES.len())],
            2 => u64::MAX,
            _ => rng.random(),
        };
        (0..items * self.points()).map(word).collect()
    }

    /// The launch over `input` of `module`, which is this kernel's or an edit of it, on a card with these limits.
    pub fn setup(self, module: Source, limits: &Limits, input: &[u64]) -> Setup {
        let count = (input.len() / self.points()) as u32;
        let mut arguments = vec![Given::buffer(Role::InOut, input), Given::value(&count.to_le_bytes())];
        let (entry, geometry, pieces) = match self {
            Self::Ntt32 => {
                let (_, threads, _) = self.needs();
                ("ntt32", Geometry::linear(count.div_ceil(threads), threads, 0), None)
            }
            Self::Ntt1024(design, _) => {
                let excerpts = vec![0; count as usize * Plan::EXCERPT_BYTES as usize / 8];
                let buffers = [(Role::Const, design.family.table()), (Role::Const, vec![0]), (Role::Out, excerpts)];
                arguments.extend(buffers.map(|(role, words)| Given::buffer(role, &words)));
                (design.family.entry(), design.geometry(count, limits.multiprocessors), Some(count.into()))
            }
        };
        Setup { name: self.name(), module, entry: entry.to_owned(), geometry, arguments, pieces }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{Device, Emulator, open_gpu};
    use crate::modules::Modules;
    use crate::ntt::reference::direct;

    fn check_ntt32(device: &dyn Device) {
        let (module, input) = (Modules::default().get("ntt32").unwrap(), BuiltIn::Ntt32.input(100, 3));
        let setup = BuiltIn::Ntt32.setup(module, device.limits(), &input);
        let placed = setup.place(device).unwrap();
        placed.run().unwrap();
        let output = words(&placed.outputs().next().unwrap().unwrap());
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
