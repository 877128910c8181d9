//! The registry: each built-in kernel's name, default launch, inputs and blueprint.

mod fields;
pub mod hashes;
mod scale;
mod setup;
mod transforms;
mod unknowns;

pub use setup::{Given, Kernels, Pass, Placed, Role, Setup, Signature, words};
pub use unknowns::{CANONICAL, Unknown};

use crate::device::Modules;
use crate::device::{Geometry, Limits};
use crate::error::{Error, Result};
use crate::field::{Blueprint, EDGES, tester_root};
use crate::lab::bench::chains::{Form, Op};
use crate::ops::Mode;
use crate::ops::merkle::{self, Approach};
use crate::ops::ntt::ntt1024::blueprint::{self, PER_THREAD};
use crate::ops::ntt::ntt1024::{Design, Family, LoadedDesign, POINTS};
use crate::ops::ntt::reference::Ntt;

use crate::ops::hash::rescue::{self, Entry, Hash, RATE};
use crate::ops::ntt::Scale;
use crate::ptx::Source;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use transforms::Transform;

#[derive(Clone, Copy, Debug)]
pub enum BuiltIn {
    Ntt32,
    Ntt1024(&'static Design, Mode),
    Transform(Transform),
    Rescue(Hash, Entry, Mode),
    Merkle(Hash, Approach),
    Gather,
    Scale,
    Field(Form, Op),
}

impl BuiltIn {
    pub fn all() -> impl Iterator<Item = Self> {
        let large = Design::ALL.iter().flat_map(|design| Mode::ALL.map(|mode| Self::Ntt1024(design, mode)));
        let hashes = Hash::ALL.into_iter().flat_map(|hash| {
            let modes = Mode::ALL.map(|mode| Self::Rescue(hash, Entry::Thread, mode));
            modes.into_iter().chain([Self::Rescue(hash, Entry::Spread, Mode::Full)])
        });
        let trees = Hash::ALL.into_iter().flat_map(|hash| Approach::ALL.map(|approach| Self::Merkle(hash, approach)));
        [Self::Ntt32]
            .into_iter()
            .chain(large)
            .chain(Transform::listed().map(Self::Transform))
            .chain(hashes)
            .chain(trees)
            .chain([Self::Gather, Self::Scale])
            .chain(Form::ALL.into_iter().flat_map(|form| Op::ALL.map(|op| Self::Field(form, op))))
    }

    pub fn named(name: &str) -> Result<Self> {
        let listed = || Self::all().find(|kernel| kernel.name().eq_ignore_ascii_case(name));
        Transform::named(name).map(Self::Transform).or_else(listed).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            Error::Input(format!(
                "there is no kernel {name:?}; the choices are {}, with any size up to log21",
                names.join(", ")
            ))
        })
    }

    pub fn name(self) -> String {
        match self {
            Self::Ntt32 => "ntt32".to_owned(),
            Self::Ntt1024(design, mode) => design.module_name(mode),
            Self::Transform(transform) => transform.name(),
            Self::Rescue(hash, Entry::Spread, _) => hash.module_name() + "-spread",
            Self::Rescue(hash, _, Mode::Full) => hash.module_name(),
            Self::Rescue(hash, _, mode) => format!("{}-{}", hash.module_name(), mode.name()),
            Self::Merkle(hash, approach) => format!("merkle-{}-{}", hash.name(), approach.name()),
            Self::Gather => "merkle-gather".to_owned(),
            Self::Scale => Scale::MODULE.to_owned(),
            Self::Field(form, op) => format!("{}-{}", form.module_name(), op.name()),
        }
    }

    /// The name of its module. All the kernels of one hash have the same, and so have transforms of all sizes.
    pub fn module_name(self) -> String {
        match self {
            Self::Transform(transform) => transform.module_name().to_owned(),
            Self::Rescue(hash, ..) | Self::Merkle(hash, _) => hash.module_name(),
            Self::Field(form, _) => form.module_name().to_owned(),
            _ => self.name(),
        }
    }

    pub fn module(self, modules: &Modules) -> Result<Source> {
        modules.get(&self.module_name())
    }

    /// Its compute-only variant, if it is a full kernel and has one.
    pub fn compute_only(self) -> Option<Self> {
        match self {
            Self::Ntt1024(design, Mode::Full) => Some(Self::Ntt1024(design, Mode::ComputeOnly)),
            Self::Transform(transform) => transform.compute_only().map(Self::Transform),
            Self::Rescue(hash, Entry::Thread, Mode::Full) => Some(Self::Rescue(hash, Entry::Thread, Mode::ComputeOnly)),
            _ => None,
        }
    }

    /// The oldest cards that it is for, its threads in a block, and its dynamic shared memory.
    pub fn needs(self) -> (u32, u32, u64) {
        match self {
            Self::Ntt32 => (80, 64, 0),
            Self::Ntt1024(design, _) => (design.sm, 32 * design.warps, design.shared_bytes),
            Self::Transform(transform) => transform.needs(),
            _ => (80, 128, 0),
        }
    }

    /// The input elements of one item: a transform or a tile of them, a row, a digest, or a pair of operands.
    pub fn points(self) -> usize {
        match self {
            Self::Ntt32 => PER_THREAD,
            Self::Ntt1024(..) => POINTS,
            Self::Transform(transform) => transform.points(),
            Self::Rescue(..) => RATE,
            Self::Merkle(..) | Self::Gather => 4,
            Self::Scale => scale::COLUMNS,
            Self::Field(form, _) => 2 * form.field().words(),
        }
    }

    /// The items of a launch that is to be looked at closely.
    pub fn few_items(self) -> usize {
        match self {
            Self::Ntt32 => 100,
            Self::Ntt1024(..) => 4,
            Self::Transform(_) => (1 << 14) / self.points().min(1 << 14),
            Self::Rescue(_, Entry::Spread, _) => 11,
            Self::Rescue(..) => 40,
            Self::Merkle(..) | Self::Gather | Self::Scale => 32,
            Self::Field(..) => 6,
        }
    }

    /// The items of one that is to be counted or timed: the main job's 24 MiB, or two warps for each scheduler of an
    /// H100.
    pub fn many_items(self) -> usize {
        match self {
            Self::Rescue(_, Entry::Spread, _) => 2 * 528 * 2,
            Self::Rescue(..) => 2 * 528 * 32,
            Self::Merkle(..) => 1 << 14,
            Self::Gather | Self::Scale => 1 << 16,
            Self::Field(..) => 184,
            _ => 3072 * POINTS / self.points(),
        }
    }

    /// Refuses a number of items that it cannot take.
    pub fn admit(self, items: usize) -> Result<()> {
        match self {
            Self::Merkle(..) | Self::Gather => merkle::check_leaf_count(items),
            Self::Scale if !items.is_power_of_two() => {
                Err(Error::Input(format!("the number of rows is a power of two, not {items}")))
            }
            Self::Field(..) if items > fields::MAX_PAIRS => {
                Err(Error::Input(format!("the grid is for at most {} pairs, not {items}", fields::MAX_PAIRS)))
            }
            _ => Ok(()),
        }
    }

    /// Its stages and its output for `input`. The compute-only and data-only variants have none.
    pub fn blueprint(self, input: &[u64]) -> Option<Blueprint> {
        let of_item: &(dyn Fn(&[u64]) -> Blueprint + Sync) = match self {
            Self::Ntt32 => &blueprint::ntt32,
            Self::Ntt1024(design, Mode::Full) if design.family == Family::Tuned => &blueprint::tuned,
            Self::Ntt1024(_, Mode::Full) => &blueprint::classic,
            Self::Rescue(hash, entry, Mode::Full) => &move |row| rescue::blueprint::row(hash, entry, row),
            Self::Transform(transform) => return transform.blueprint(input),
            Self::Merkle(hash, _) => return Some(merkle::blueprint(hash, input.as_chunks().0)),
            Self::Ntt1024(..) | Self::Rescue(..) | Self::Gather | Self::Scale | Self::Field(..) => return None,
        };
        input.par_chunks_exact(self.points()).map(of_item).reduce_with(Blueprint::followed_by)
    }

    /// What it leaves of `input`, by the CPU back end.
    pub fn output(self, input: &[u64]) -> Option<Vec<u64>> {
        Some(match self {
            Self::Ntt32 | Self::Ntt1024(_, Mode::Full) => {
                let (ntt, mut data) = (Ntt::new(self.points(), tester_root(self.points().ilog2())), input.to_vec());
                data.par_chunks_mut(self.points()).for_each(|transform| ntt.apply(transform));
                data
            }
            Self::Ntt1024(..) => return None,
            Self::Transform(transform) => transform.output(input),
            Self::Rescue(hash, _, mode) => hashes::digests(hash, mode, input),
            Self::Merkle(hash, _) => merkle::nodes_on_cpu(hash, input.as_chunks().0).into_flattened(),
            Self::Gather => input.rchunks(4).flatten().copied().collect(),
            Self::Scale => scale::output(input),
            Self::Field(form, op) => fields::output(form, op, input),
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
        let in_place = || vec![Given::buffer(Role::InOut, input), Given::value(&count.to_le_bytes())];
        let (passes, arguments) = match self {
            Self::Ntt32 => (vec![Pass::only("ntt32", Geometry::linear(count.div_ceil(64), 64, 0))], in_place()),
            Self::Ntt1024(design, _) => {
                let excerpts = vec![0; count as usize * LoadedDesign::EXCERPT_BYTES as usize / 8];
                let buffers = [(Role::Const, design.family.table()), (Role::Const, vec![0]), (Role::Out, excerpts)];
                let arguments = in_place().into_iter().chain(buffers.map(|(role, words)| Given::buffer(role, &words)));
                (
                    vec![Pass::only(design.family.entry(), design.geometry(count, limits.multiprocessors))],
                    arguments.collect(),
                )
            }
            Self::Transform(transform) => transform.parts(limits, input),
            Self::Rescue(hash, entry, mode) => hashes::rows(hash, entry, mode, limits, input),
            Self::Merkle(hash, approach) => hashes::tree(hash, approach, limits, input),
            Self::Gather => hashes::gather(input),
            Self::Scale => scale::parts(input),
            Self::Field(form, op) => fields::parts(form, op, input),
        };
        let pieces = matches!(self, Self::Ntt1024(..)).then_some(count.into());
        Setup { name: self.name(), module, passes, arguments, pieces }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{Backend, Emulator, open_gpu};
    use crate::ops::ntt::reference::direct;

    fn check_ntt32(device: &dyn Backend) {
        let (module, input) = (Modules::default().get("ntt32").unwrap(), BuiltIn::Ntt32.input(100, 3));
        let setup = BuiltIn::Ntt32.setup(module, device.limits(), &input);
        let placed = setup.place(device).unwrap();
        placed.run().unwrap();
        let output = placed.first_output().unwrap();
        assert!(output == input.chunks(32).flat_map(|x| direct(x, 64)).collect::<Vec<_>>());
    }

    #[test]
    fn ntt32_gives_the_reference_on_the_emulator() {
        check_ntt32(&Emulator::new(&crate::emu::CARDS[0], u64::MAX));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn ntt32_gives_the_reference_on_a_gpu() {
        check_ntt32(&*open_gpu(0, u64::MAX).unwrap());
    }
}
