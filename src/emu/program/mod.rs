//! A decoded kernel: operations on slots, each of which holds one 32-bit word for every lane.
//!
//! A 64-bit register is two slots, and a predicate or the carry flag is one. Constants and special registers are
//! slots too, filled in when a warp starts. One PTX instruction may become several operations.

mod address;
mod operation;

use crate::ptx::Source;
use crate::ptx::ast::{Function, Operand, Place, Space, Statement};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Pure};

pub use address::{Address, Location, window};
pub use operation::{Action, Atomic, Collective, Flow, Guard, Mbarrier, Operation, Shuffle, Slot, Vote};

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
    /// `%laneid`.
    Lane,
    /// `%warpid`.
    Warp,
    /// `%lanemask_*`: whether the mask includes the lower lanes, the lane itself and the higher lanes.
    LaneMask { below: bool, equal: bool, above: bool },
    /// `%dynamic_smem_size`.
    DynamicSharedBytes,
    /// `%smid`.
    Multiprocessor,
    /// `%nsmid`.
    Multiprocessors,
    /// The high word of the address of the module's `.global` variables. The low word is zero.
    GlobalsHigh,
}

/// An [`Action::Compute`], packed for the inner loop.
#[derive(Clone, Copy, Debug)]
pub struct Compute {
    pub pure: Pure,
    pub output_count: u8,
    pub inputs: [Slot; MAX_INPUTS],
    pub outputs: [Slot; MAX_OUTPUTS],
}

/// A variable's place in its space.
#[derive(Clone, Debug)]
pub struct Home {
    pub name: String,
    pub space: Space,
    pub offset: u64,
    pub bytes: u64,
}

/// What a `.const` or `.global` variable starts as.
#[derive(Clone, Debug)]
pub struct Initial {
    pub space: Space,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Where the bytes hold offsets of `.global` variables, which are to become addresses.
    pub pointers: Vec<usize>,
}

/// Where a kernel's variables lie, and what they start as.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub homes: Vec<Home>,
    pub parameters: Vec<Home>,
    /// The bytes in each [`Space`]. Dynamic shared memory starts where the static part ends.
    pub bytes: [u64; Space::ALL.len()],
    pub local_align: u64,
    pub initial: Vec<Initial>,
}

impl Layout {
    /// The offsets and bytes of the initial values in `space`, if the `.global` variables lie at `globals`.
    pub fn initial_values(&self, space: Space, globals: u64) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.initial.iter().filter(move |initial| initial.space == space).map(move |initial| {
            let mut bytes = initial.bytes.clone();
            for &at in &initial.pointers {
                let word = bytes[at..].first_chunk_mut().expect("a pointer has 8 bytes");
                *word = u64::from_le_bytes(*word).wrapping_add(globals).to_le_bytes();
            }
            (initial.offset, bytes)
        })
    }
}

/// The operations of a kernel, while they are being improved.
#[derive(Default)]
pub struct Code {
    pub operations: Vec<Operation>,
    pub slots: usize,
    pub presets: std::collections::HashMap<Preset, Slot>,
    /// Each register's first slot, and last the carry flag's, as they were before any reuse.
    pub registers: Vec<Slot>,
    /// The slots that some path reads before it writes them, each with its register's place in `registers`.
    pub unwritten: Vec<(Slot, usize)>,
}

impl Code {
    pub fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots as Slot - 1
    }

    pub fn preset(&mut self, preset: Preset) -> Slot {
        let next = self.slots as Slot;
        let slot = *self.presets.entry(preset).or_insert(next);
        self.slots += usize::from(slot == next);
        slot
    }
}

pub struct Program {
    /// The kernel, with the bodies of the functions that it calls before its own.
    pub kernel: Function,
    pub source: Source,
    /// The number in `.target sm_NN`.
    pub target: u32,
    pub layout: Layout,
    pub operations: Vec<Operation>,
    pub slots: usize,
    pub presets: Vec<(Preset, Slot)>,
    /// As in [`Code`]. Only without slot reuse do `registers` still hold.
    pub registers: Vec<Slot>,
    pub unwritten: Vec<(Slot, usize)>,
    /// Every [`Action::Compute`], in order.
    pub computes: Vec<Compute>,
    /// For each operation, the part of `computes` that starts with it and can run with no decision in between.
    /// It is empty for other actions.
    pub runs: Vec<std::ops::Range<usize>>,
}

impl Program {
    /// The instruction or mark that an operation comes from. What the decoder adds around functions has none.
    pub fn statement(&self, operation: usize) -> Option<&Statement> {
        self.kernel.body.get(self.operations[operation].statement)
    }

    pub fn place(&self, operation: usize) -> Option<&Place> {
        self.statement(operation)?.place()
    }

    /// A statement as it is linked, on one line.
    pub fn text(&self, place: &Place) -> String {
        let text = &self.source.text[place.span.clone()];
        Vec::from_iter(text.split(" @at ").next().unwrap_or(text).split_whitespace()).join(" ")
    }

    /// What the function in which an operation lies calls a register of the linked text.
    pub fn own_name<'a>(&'a self, operation: usize, register: &'a str) -> &'a str {
        let scope = self.kernel.scopes_at(self.operations[operation].statement).find(|own| own.function.is_some());
        let is_it =
            |actual: &Operand| matches!(actual, &Operand::Register(id) if self.kernel.registers[id].name == register);
        let alias = scope.and_then(|scope| scope.aliases.iter().find(|(_, actual)| is_it(actual)));
        alias.map_or_else(|| register.rsplit_once('$').map_or(register, |(name, _)| name), |(name, _)| name)
    }
}
