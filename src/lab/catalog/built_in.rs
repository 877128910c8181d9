//! The description that makes a kernel available to every tool.

use super::{HostBuffer, Job};
use crate::device::{LaunchSpec, Limits};
use crate::emu::CARDS;
use crate::error::Result;
use crate::field::{Blueprint, EDGES, Formula, WideSample};
use crate::ops::Mode;
use crate::ptx::Source;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use std::ops::Range;

/// A built-in kernel. Its input is a list of u64 words that make whole *items*, such as transforms or rows.
pub trait BuiltIn: Send + Sync + 'static {
    /// Its name on the command line.
    fn name(&self) -> String;

    /// The embedded module that holds its PTX. Several kernels may share one.
    fn module_name(&self) -> String {
        self.name()
    }

    /// The size of one item, and how many items the tools use by default.
    fn items(&self) -> Items;

    /// Refuses a number of items that the kernel cannot take.
    fn check_item_count(&self, _count: usize) -> Result<()> {
        Ok(())
    }

    /// The buffers and the launches that process `input` on a card with these limits. If the library launches the
    /// kernel too, both must get their launches from the same function.
    fn launches(&self, limits: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>);

    /// What the first output buffer must hold afterwards, computed on the CPU. `gptx run` compares the two.
    fn output(&self, input: &[u64]) -> Option<Vec<u64>>;

    /// The values that the kernel's `@stage` marks must show, for `gptx diff`. `None` if it has no stages.
    fn blueprint(&self, _input: &[u64]) -> Option<Blueprint> {
        None
    }

    /// What `gptx bounds all` does with the kernel.
    fn range_proof(&self) -> RangeProof;

    /// What `gptx prove` does with the kernel.
    fn value_proof(&self) -> ValueProof;

    /// For [`ValueProof::Formula`]: the stages and the output for one item, as polynomials.
    fn formula(&self, _item: &[WideSample]) -> Option<Formula<WideSample>> {
        None
    }

    /// Other launches of the same module that `gptx prove` proves with this one.
    fn companions(&self) -> Vec<Box<dyn BuiltIn>> {
        Vec::new()
    }

    /// The parts of its constant buffers that a range proof must treat as unknown, such as twiddle factors. All other
    /// buffers are unknown already.
    fn unknown_constants(&self, _limits: &Limits, _input: &[u64]) -> Vec<Unknown> {
        Vec::new()
    }

    /// The variant with the same arithmetic and no memory traffic, which `gptx compare` times too.
    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        None
    }

    /// What it needs of a card.
    fn requirements(&self) -> Requirements {
        Requirements::of(80, &self.launches(&CARDS[0].limits, &vec![0; 2 * self.items().words]).1[0])
    }

    /// Whether its warps stay resident and share the items out, in place of one block being launched for each piece of
    /// work. The profiler's prediction depends on this.
    fn is_persistent(&self) -> bool {
        false
    }
}

impl dyn BuiltIn {
    /// A test input of `count` items. Of every four items, one has edge values, one has only `u64::MAX`, and two are
    /// random.
    pub fn input(&self, count: usize, seed: u64) -> Vec<u64> {
        let item_words = self.items().words;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let word = |index: usize| match index / item_words % 4 {
            1 => EDGES[rng.random_range(0..EDGES.len())],
            2 => u64::MAX,
            _ => rng.random(),
        };
        (0..count * item_words).map(word).collect()
    }

    /// The job that processes `input`. `module` is the kernel's linked PTX, or an edited copy of it.
    pub fn job(&self, module: Source, limits: &Limits, input: &[u64]) -> Job {
        let (buffers, launches) = self.launches(limits, input);
        let shared_items = self.is_persistent().then(|| (input.len() / self.items().words) as u64);
        Job { shared_items, ..Job::new(self.name(), module, buffers, launches) }
    }
}

/// The items of a kernel's input.
#[derive(Clone, Copy, Debug)]
pub struct Items {
    /// The u64 words in one item.
    pub words: usize,
    /// The default count for `run`, `diff`, `debug` and `bounds`, which look at every value.
    pub few: usize,
    /// The default count for `profile` and `compare`, which should fill a card.
    pub many: usize,
}

impl Items {
    /// The words in the main job, `tester 3072`: 24 MiB, which fill an H100 and fit its L2 cache.
    pub const MAIN_JOB_WORDS: usize = 3072 * 1024;
}

/// What a kernel needs of a card.
#[derive(Clone, Copy, Debug)]
pub struct Requirements {
    /// The lowest compute capability, as in `sm_80`.
    pub sm: u32,
    /// The threads in a block.
    pub threads: u64,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u64,
}

impl Requirements {
    pub fn of(sm: u32, LaunchSpec { geometry, .. }: &LaunchSpec) -> Self {
        Self { sm, threads: geometry.threads(), shared_bytes: geometry.shared_bytes }
    }
}

/// What `gptx bounds all` does with a kernel. There is no default, so a new kernel cannot be left out by accident.
#[derive(Clone, Copy, Debug)]
pub enum RangeProof {
    /// Prove it with this many items: the fewest that reach all its arithmetic.
    WithItems(usize),
    /// Leave it out. The report gives this reason.
    Skip(&'static str),
}

impl RangeProof {
    /// For a variant that only moves data.
    pub const NO_ARITHMETIC: Self = Self::Skip("it only moves data");
}

/// What `gptx prove` does with a kernel. Like [`RangeProof`], it has no default.
#[derive(Clone, Copy, Debug)]
pub enum ValueProof {
    /// Prove this many items against the blueprint and the output. Modulo p, those must be polynomials in the input of at
    /// most this degree, which may be up to 2^20.
    Blueprint { items: usize, degree: u32 },
    /// Prove one item against [`BuiltIn::formula`], which may have a far higher degree.
    Formula,
    /// Leave it out. The report gives this reason.
    Skip(&'static str),
}

impl ValueProof {
    /// For a kernel that only moves data.
    pub const NO_ARITHMETIC: Self = Self::Skip("it only moves data");

    /// For a kernel whose stages and output are affine functions of its input, such as a transform.
    pub const fn linear(items: usize) -> Self {
        Self::Blueprint { items, degree: 1 }
    }

    /// The proof of a kernel's variant in `mode`, if this is the proof of the full kernel.
    pub fn in_mode(self, mode: Mode) -> Self {
        match mode {
            Mode::Full => self,
            Mode::ComputeOnly => Self::Skip("it is only for timing"),
            Mode::DataOnly => Self::NO_ARITHMETIC,
        }
    }

    /// The number of items in the proof's input.
    pub fn items(self) -> usize {
        if let Self::Blueprint { items, .. } = self { items } else { 1 }
    }
}

/// What the unknown words of a buffer may be.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    Any,
    /// Field elements below p.
    Canonical,
}

/// Part of a constant buffer, whose real contents a range proof must not rely on.
#[derive(Clone, Debug)]
pub struct Unknown {
    /// The index of the buffer in the job.
    pub buffer: usize,
    /// The range may run past the buffer's end.
    pub bytes: Range<u64>,
    pub values: Values,
}
