//! A decoded kernel: a list of operations on slots.
//!
//! A slot holds one 32-bit word for each lane of a warp. A 64-bit register occupies two slots, and a predicate or the
//! carry flag occupies one. Constants and special registers are slots too, which are filled when a warp starts. One PTX
//! instruction may become several operations:
//!
//! ```text
//! add.u64 x, x, 8;        Compute(add.u64)   inputs: x.lo, x.hi, constant 8, constant 0    outputs: x.lo, x.hi
//! mov.b64 {a, b}, x;      Compute(mov.b32)   inputs: x.lo                                  outputs: a
//!                         Compute(mov.b32)   inputs: x.hi                                  outputs: b
//! ```

mod address;
mod copy;
mod layout;
mod matrix;
mod operation;
mod ordering;

use crate::ptx::Source;
use crate::ptx::ast::{Function, Operand, Place, Statement};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Pure};

pub use address::{Address, Location, RANK_SHIFT, Reach, TAG_SHIFT, window};
pub use copy::{Bulk, Group, Reduction};
pub use layout::{Home, Initial, Layout};
pub use matrix::{Arrange, Multiply, Product};
pub use operation::{Action, Atomic, Collective, Flow, Guard, Mbarrier, Operation, Shuffle, Slot, Storage, Vote};
pub use ordering::{Fence, Ordering, Scope, Semantics};

/// A value that a slot is given when a warp starts, and that never changes: a constant or a special register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    /// An immediate operand, or a constant that folding computed.
    Constant(u32),
    /// `%tid`. The axis is 0, 1 or 2 for x, y or z.
    Thread(usize),
    /// `%ntid` along an axis.
    BlockSize(usize),
    /// `%ctaid` along an axis.
    Block(usize),
    /// `%nctaid` along an axis.
    GridSize(usize),
    /// `%clusterid` along an axis.
    Cluster(usize),
    /// `%nclusterid` along an axis.
    Clusters(usize),
    /// `%cluster_ctaid` along an axis.
    BlockInCluster(usize),
    /// `%cluster_nctaid` along an axis.
    ClusterSize(usize),
    /// `%cluster_ctarank`.
    Rank,
    /// `%cluster_nctarank`.
    Ranks,
    /// `%is_explicit_cluster`.
    HasClusters,
    /// The [rank](RANK_SHIFT) in the addresses of this block's shared variables.
    SharedBase,
    /// `%envreg1`: the high word of the address of a cooperative launch's workspace, and 0 in any other launch.
    WorkspaceHigh,
    /// A predicate that holds in the lanes below this one.
    LaneBelow(usize),
    /// `%laneid`.
    Lane,
    /// `%warpid`.
    Warp,
    /// `%lanemask_*`: whether the mask includes the lower lanes, the lane itself and the higher lanes.
    LaneMask { below: bool, equal: bool, above: bool },
    /// `%dynamic_smem_size`.
    DynamicSharedBytes,
    /// `%total_smem_size`.
    SharedBytes,
    /// `%reserved_smem_offset_1`: the address of the shared memory in which cooperative groups synchronise large tiles.
    Reserved,
    /// `%smid`.
    Multiprocessor,
    /// `%nsmid`.
    Multiprocessors,
    /// The high word of the address of the module's `.global` variables. The low word is zero.
    GlobalsHigh,
}

/// An [`Action::Compute`] operation in a fixed-size form for the inner loop. Unused entries name slot 0.
#[derive(Clone, Copy, Debug)]
pub struct Compute {
    pub pure: Pure,
    pub output_count: u8,
    pub inputs: [Slot; MAX_INPUTS],
    pub outputs: [Slot; MAX_OUTPUTS],
}

/// A kernel's operations during decoding and optimisation, before they become a [`Program`].
#[derive(Default)]
pub struct Code {
    pub operations: Vec<Operation>,
    /// The number of slots.
    pub slots: usize,
    pub presets: rustc_hash::FxHashMap<Preset, Slot>,
    /// The first slot of each register, followed by the slot of the carry flag. Slot reuse does not update this list.
    pub registers: Vec<Slot>,
}

impl Code {
    pub fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots as Slot - 1
    }

    /// The slot that holds `preset`. It is allocated on first use.
    pub fn preset(&mut self, preset: Preset) -> Slot {
        let next = self.slots as Slot;
        let slot = *self.presets.entry(preset).or_insert(next);
        self.slots += usize::from(slot == next);
        slot
    }
}

/// A kernel that is ready to run. [`Program::decode`] makes one.
pub struct Program {
    /// The kernel's syntax tree. Its body starts with the bodies of all the functions that it calls.
    pub kernel: Function,
    pub source: Source,
    /// The `NN` of the module's `.target sm_NN`.
    pub target: u32,
    pub layout: Layout,
    pub operations: Vec<Operation>,
    /// The number of slots that each warp needs.
    pub slots: usize,
    pub presets: Vec<(Preset, Slot)>,
    /// The first slot of each register, followed by the slot of the carry flag. Valid only if slots are not reused.
    pub registers: Vec<Slot>,
    /// Every [`Action::Compute`] operation, in order.
    pub computes: Vec<Compute>,
    /// For each operation, the range of `computes` that starts with it and can run straight through, with no further
    /// guard and no branch target. The range is empty if the operation is not arithmetic.
    pub runs: Vec<std::ops::Range<usize>>,
    /// For each operation, whether it is a [contact](super::contacts): an access through which threads communicate.
    pub contacts: Vec<bool>,
}

impl Program {
    /// Whether the kernel reads this special register or constant.
    pub fn has(&self, preset: Preset) -> bool {
        self.presets.iter().any(|(other, _)| *other == preset)
    }

    /// The instruction or mark that an operation was decoded from. Operations that the decoder adds to enter and leave
    /// functions have none.
    pub fn statement(&self, operation: usize) -> Option<&Statement> {
        self.kernel.body.get(self.operations[operation].statement)
    }

    /// The source position of the instruction or mark that an operation was decoded from.
    pub fn place(&self, operation: usize) -> Option<&Place> {
        self.statement(operation)?.place()
    }

    /// The linked text of the statement at `place`, on one line and without its `@at` annotation.
    pub fn text(&self, place: &Place) -> String {
        let text = &self.source.text[place.span.clone()];
        Vec::from_iter(text.split(" @at ").next().unwrap_or(text).split_whitespace()).join(" ")
    }

    /// Translates a register's name in the linked text back to its name in the source of the function that contains
    /// `operation`. The two differ when the linker has inlined that function.
    pub fn source_name<'a>(&'a self, operation: usize, register: &'a str) -> &'a str {
        let scope = self.kernel.scopes_at(self.operations[operation].statement).find(|scope| scope.function.is_some());
        let is_register =
            |actual: &Operand| matches!(actual, &Operand::Register(id) if self.kernel.registers[id].name == register);
        let alias = scope.and_then(|scope| scope.aliases.iter().find(|(_, actual)| is_register(actual)));
        alias.map_or_else(|| register.rsplit_once('$').map_or(register, |(name, _)| name), |(name, _)| name)
    }
}
