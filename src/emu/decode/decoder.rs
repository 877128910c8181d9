//! Decoder.

use super::{gather::Routine, syntax::Decoded};
use crate::emu::program::{Action, Code, Guard, Layout, Operation, Slot};
use crate::ptx::ast::{Function, LabelId, Module, Operand, Type, VariableId};
use crate::ptx::isa::{Op, Pure};
use std::collections::HashMap;

/// The most operations that it may become.
const MAX_OPERATIONS: usize = 4_000_000;

/// How a function is entered and left.
pub struct Linkage {
    pub entry: LabelId,
    pub exit: LabelId,
    pub link: Slot,
    /// Where each of its calls goes on.
    pub sites: Vec<LabelId>,
}

/// What recursion needs.
#[derive(Clone, Copy)]
pub struct Stack {
    /// Holds the address of the present frame, which has a place for every local variable and then for every slot.
    pub frame: Slot,
    pub first_saved: u64,
    pub frame_bytes: u64,
}

pub struct Decoder<'a> {
    pub module: &'a Module,
    /// The kernel, with the bodies of all the functions that it calls.
    pub kernel: &'a Function,
    pub routines: &'a [Routine<'a>],
    pub layout: &'a Layout,
    /// Each variable's place among the layout's homes.
    pub homes: HashMap<VariableId, usize>,
    pub code: Code,
    pub flag: Slot,
    /// The operation at each label, the decoder's own included.
    pub labels: Vec<usize>,
    /// The lists of `.branchtargets`.
    pub tables: HashMap<LabelId, &'a [Operand]>,
    pub linkages: Vec<Linkage>,
    pub stack: Option<Stack>,
    /// What is being decoded.
    pub routine: usize,
    pub statement: usize,
    pub guard: Option<Guard>,
}

impl Decoder<'_> {
    pub fn require_target(&self, sm: u32) -> Decoded {
        if self.module.target.is_none_or(|target| target < sm) {
            return Err(format!("it needs `.target sm_{sm}` or later"));
        }
        Ok(())
    }

    pub fn check_size(&self) -> Decoded {
        if self.code.operations.len() > MAX_OPERATIONS {
            return Err(format!("a kernel is limited to {MAX_OPERATIONS} operations on words"));
        }
        Ok(())
    }

    pub fn emit(&mut self, action: Action, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.code.operations.push(Operation { action, guard: self.guard, inputs, outputs, statement: self.statement });
    }

    pub fn compute(&mut self, op: Op, ty: Type, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.emit(Action::Compute(Pure::of(op, ty).expect("the decoder asks for forms that exist")), inputs, outputs);
    }

    /// Computes into fresh slots. They are nobody else's, so the guard is left off.
    pub fn temporary(&mut self, op: Op, ty: Type, inputs: Vec<Slot>) -> Vec<Slot> {
        let words = Pure::of(op, ty).map_or(1, |pure| pure.signature().outputs[0].words());
        let (outputs, guard) = (self.fresh(words), self.guard.take());
        self.compute(op, ty, inputs, outputs.clone());
        self.guard = guard;
        outputs
    }

    pub fn fresh(&mut self, words: usize) -> Vec<Slot> {
        (0..words).map(|_| self.code.new_slot()).collect()
    }

    pub fn copy(&mut self, from: &[Slot], to: &[Slot]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.compute(Op::Mov, Type::B32, vec![from], vec![to]));
    }

    pub fn new_label(&mut self) -> LabelId {
        self.labels.push(0);
        self.labels.len() - 1
    }

    pub fn place_label(&mut self, label: LabelId) {
        self.labels[label] = self.code.operations.len();
    }

    pub fn jump(&mut self, label: LabelId, guard: Option<Guard>) {
        self.guard = guard;
        self.emit(Action::Branch(label), Vec::new(), Vec::new());
        self.guard = None;
    }
}
