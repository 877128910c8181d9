//! A decoded kernel: operations on slots, each of which holds one 32-bit word for every lane.
//!
//! A 64-bit register is two slots, and a predicate or the carry flag is one. Constants and special registers are
//! slots too, filled in when a warp starts. One PTX instruction may become several operations.

use super::{decode, flow, fold, slots};
use crate::ptx::ast::{Function, Operand, Place, Space, Statement};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Pure};
use crate::ptx::{Diagnostic, Source, ast::Module};

pub type Slot = u32;

/// How much of the PTX's own shape a program keeps.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Fold constants and copies, and drop what is then unused.
    pub fold: bool,
    /// Give a register's slots to another once it is dead, so that a warp's state stays in the host's cache.
    pub reuse_slots: bool,
    /// Keep the marks, for an observer. A mark counts as a use of its registers.
    pub marks: bool,
}

impl Options {
    /// For a plain run.
    pub const FAST: Self = Self { fold: true, reuse_slots: true, marks: false };
    /// Every instruction and mark is executed, and every register keeps its value.
    pub const LITERAL: Self = Self { fold: false, reuse_slots: false, marks: true };
}

/// What a slot holds when a warp starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u32),
    /// `%tid`, `%ntid`, `%ctaid` and `%nctaid`, each with its axis.
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// `%lanemask_*`: which of the lanes below, this one and those above are set.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    DynamicSharedBytes,
    /// `%smid` and `%nsmid`.
    Multiprocessor,
    Multiprocessors,
    /// The high word of the address of the module's `.global` variables. The low word is zero.
    GlobalsHigh,
}

/// How to read two input slots as an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomic {
    /// The new value is this function of the old one and the operand.
    Apply(Pure),
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

/// An operation that the lanes of a member mask do together. The mask is the last input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    Sync,
    /// Inputs: value, lane, clamp. Outputs: value, whether the lane was in range.
    Shuffle(Shuffle),
    Vote(Vote),
    /// These have two outputs: a word, and a predicate.
    MatchAny,
    MatchAll,
    Reduce(Pure),
    Elect,
}

/// An operation on an `mbarrier`, whose address is the first two inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mbarrier {
    /// Input: the number of arrivals in a phase.
    Init,
    Invalidate,
    /// Inputs: arrivals, bytes to expect. Outputs: the phase.
    Arrive,
    /// Input: a phase or its parity. Output: whether that phase is over.
    Test,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Compute(Pure),
    /// Inputs: address. `strong` is for volatile, relaxed, acquire and release accesses, which do not tear.
    Load {
        address: Address,
        bytes: u8,
        strong: bool,
    },
    /// Inputs: address, words.
    Store {
        address: Address,
        bytes: u8,
        strong: bool,
    },
    /// Inputs: address, operands. Outputs: the old value.
    Atomic {
        address: Address,
        atomic: Atomic,
        bytes: u8,
    },
    /// Inputs: two addresses, how many bytes come from the source.
    CopyAsync {
        to: Address,
        from: Address,
        bytes: u8,
    },
    CommitCopies,
    /// Lands all but so many of the newest committed groups.
    WaitCopies(u32),
    /// Inputs: three addresses, the number of bytes.
    CopyBulk {
        to: Address,
        from: Address,
        mbarrier: Address,
    },
    Mbarrier(Address, Mbarrier),
    /// Inputs: the barrier's number, its thread count or zero, a predicate to reduce.
    Barrier {
        waits: bool,
        reduce: Option<Vote>,
        /// Whether all the threads must come to this very instruction.
        aligned: bool,
    },
    Collective(Collective),
    ActiveMask,
    Fence {
        beyond_block: bool,
    },
    /// Outputs: the steps that the block has taken.
    Clock,
    /// A hint that changes no state.
    Nothing,
    Branch(usize),
    Exit,
    /// Stops the run, for this reason.
    Trap(&'static str),
    /// Inputs: the words of the mark's operands.
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub slot: Slot,
    pub negated: bool,
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub action: Action,
    pub guard: Option<Guard>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The statement of the kernel's body that it comes from.
    pub statement: usize,
}

impl Operation {
    /// The slots that it reads. A guarded operation also lets its outputs' old values through.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let kept = if self.guard.is_some() { &self.outputs[..] } else { &[] };
        self.inputs.iter().chain(kept).copied().chain(self.guard.map(|guard| guard.slot))
    }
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
    /// Decodes the kernel `entry` of a linked module.
    pub fn decode(module: &Module, entry: &str, options: Options) -> Result<Self, Diagnostic> {
        let (kernel, target) = module.entry(entry)?;
        let (kernel, mut code, layout) = decode::decode(module, kernel, options.marks)?;
        if options.fold {
            fold::fold(&mut code);
        }
        let blocks = flow::liveness(&code.operations);
        code.unwritten = slots::unwritten(&code, &blocks[0]);
        if options.reuse_slots {
            slots::reuse(&mut code, &blocks);
        }
        let (computes, runs) = pack(&code.operations);
        let Code { operations, slots, presets, registers, unwritten } = code;
        Ok(Self {
            kernel,
            source: module.source.clone(),
            registers,
            unwritten,
            target,
            layout,
            operations,
            slots,
            presets: presets.into_iter().collect(),
            computes,
            runs,
        })
    }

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

fn pack(operations: &[Operation]) -> (Vec<Compute>, Vec<std::ops::Range<usize>>) {
    let (mut computes, mut runs) = (Vec::new(), Vec::new());
    for operation in operations {
        let start = computes.len();
        if let Action::Compute(pure) = operation.action {
            let word = |slots: &[Slot], index: usize| slots.get(index).copied().unwrap_or_default();
            computes.push(Compute {
                pure,
                output_count: operation.outputs.len() as u8,
                inputs: std::array::from_fn(|index| word(&operation.inputs, index)),
                outputs: std::array::from_fn(|index| word(&operation.outputs, index)),
            });
        }
        runs.push(start..computes.len());
    }
    // A run stops at a label, where lanes that parted may meet again.
    for block in flow::basic_blocks(operations) {
        for index in (block.start..block.end - 1).rev() {
            if (index..index + 2).all(|at| operations[at].guard.is_none() && !runs[at].is_empty()) {
                runs[index].end = runs[index + 1].end;
            }
        }
    }
    (computes, runs)
}
