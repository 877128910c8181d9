//! The decoder's state, and the methods with which every instruction family emits operations and labels.

use super::{gather::Routine, legal::Rules, syntax::Decoded};
use crate::emu::Options;
use crate::emu::program::{Action, Code, Guard, Layout, Operation, Slot};
use crate::ptx::ast::{Function, LabelId, Module, Operand, Type, VariableId};
use crate::ptx::isa::{Op, Pure};
use std::collections::HashMap;

/// The most operations that a kernel may be decoded into.
const MAX_OPERATIONS: usize = 4_000_000;

/// The labels and the slot with which one function is called and returns.
pub struct Linkage {
    pub entry: LabelId,
    pub exit: LabelId,
    /// The slot that holds the index, in `sites`, of the call to return to.
    pub link: Slot,
    /// The label that follows each call of this function.
    pub sites: Vec<LabelId>,
}

/// The stack of frames in local memory, which exists only if the kernel may recurse. A frame holds every local
/// variable, followed by room to save every slot.
#[derive(Clone, Copy)]
pub struct Stack {
    /// The slot that holds the local-memory address of the current frame.
    pub frame: Slot,
    /// The offset in a frame at which the saved slots start.
    pub first_saved: u64,
    pub frame_bytes: u64,
}

pub struct Decoder<'a> {
    pub module: &'a Module,
    /// The kernel, joined with the bodies of all the functions that it calls.
    pub kernel: &'a Function,
    pub options: Options,
    pub routines: &'a [Routine<'a>],
    pub layout: &'a Layout,
    /// The index of each variable in the layout's `homes`.
    pub homes: HashMap<VariableId, usize>,
    /// The index in `routines` of each function but the kernel, by name.
    pub functions: &'a HashMap<&'a str, usize>,
    pub code: Code,
    /// The slot of the carry flag.
    pub flag: Slot,
    /// The operation index of each label, including the labels that the decoder adds. A branch holds a label's number
    /// until decoding ends, and only then its operation index.
    pub labels: Vec<usize>,
    /// The operands of each `.branchtargets` list, by the list's label.
    pub tables: HashMap<LabelId, &'a [Operand]>,
    /// The rules for each mnemonic that has been seen.
    pub rules: rustc_hash::FxHashMap<&'a str, Rules>,
    /// One entry for each of `routines`.
    pub linkages: Vec<Linkage>,
    pub stack: Option<Stack>,
    /// Whether shared addresses have a [rank](crate::emu::program::RANK_SHIFT).
    pub has_ranks: bool,
    /// The index of the function being decoded.
    pub routine: usize,
    /// The index of the statement being decoded.
    pub statement: usize,
    /// The guard that every emitted operation gets.
    pub guard: Option<Guard>,
}

impl Decoder<'_> {
    pub fn check_size(&self) -> Decoded {
        if self.code.operations.len() > MAX_OPERATIONS {
            return Err(format!("a kernel is limited to {MAX_OPERATIONS} operations on words"));
        }
        Ok(())
    }

    /// Appends an operation, under the current guard.
    pub fn emit(&mut self, action: Action, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.code.operations.push(Operation { action, guard: self.guard, inputs, outputs, statement: self.statement });
    }

    /// Emits a pure instruction, under the current guard.
    pub fn compute(&mut self, op: Op, ty: Type, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.emit(Action::Compute(Pure::of(op, ty).expect("the decoder asks for forms that exist")), inputs, outputs);
    }

    /// Emits a pure instruction into new slots, and returns them. It needs no guard, because nothing else uses those
    /// slots.
    pub fn temporary(&mut self, op: Op, ty: Type, inputs: Vec<Slot>) -> Vec<Slot> {
        let words = Pure::of(op, ty).map_or(1, |pure| pure.signature().outputs[0].words());
        let (outputs, guard) = (self.fresh(words), self.guard.take());
        self.compute(op, ty, inputs, outputs.clone());
        self.guard = guard;
        outputs
    }

    /// Allocates `words` new slots.
    pub fn fresh(&mut self, words: usize) -> Vec<Slot> {
        (0..words).map(|_| self.code.new_slot()).collect()
    }

    /// Emits one move for each pair of slots.
    pub fn copy(&mut self, from: &[Slot], to: &[Slot]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.compute(Op::Mov, Type::B32, vec![from], vec![to]));
    }

    pub fn new_label(&mut self) -> LabelId {
        self.labels.push(0);
        self.labels.len() - 1
    }

    /// Makes `label` refer to the next operation to be emitted.
    pub fn place_label(&mut self, label: LabelId) {
        self.labels[label] = self.code.operations.len();
    }

    /// Emits a branch under `guard`, and clears the current guard.
    pub fn jump(&mut self, label: LabelId, guard: Option<Guard>) {
        self.guard = guard;
        self.emit(Action::Branch(label), Vec::new(), Vec::new());
        self.guard = None;
    }
}
