//! Compiles a kernel into a [`Program`].
//!
//! The steps are: lower the instructions to operations (`decode`), simplify them (`fold`), find which slots are live
//! (`flow`), let registers share slots (`slots`), and pack the arithmetic for the inner loop.

use super::program::{Action, Code, Compute, Operation, Program, Slot};
use super::{contacts, decode, flow, fold, slots};
use crate::ptx::{Diagnostic, ast::Module};

/// How to compile a kernel. No option changes a correct kernel's result, but each decides what a tool can see.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Propagates constants and copies, and removes arithmetic whose result is then unused.
    pub fold: bool,
    /// Reuses a register's slots once its value is dead, so that a warp's state fits in the host's cache.
    pub reuse_slots: bool,
    /// Keeps marks such as `@stage` as operations, so that an observer sees them. A mark keeps its registers live.
    pub marks: bool,
    /// Makes a function's registers and local variables undefined each time it starts, and the carry flag at each call
    /// and return. Otherwise they keep whatever they last held.
    pub undefine: bool,
    /// Lays out the variables so that a checker can tell when an access leaves one: global variables lie far apart, and
    /// the others have a [tag](super::program::TAG_SHIFT) in their addresses.
    pub bound_variables: bool,
}

impl Options {
    /// Every optimisation, for a run that no tool watches.
    pub const FAST: Self =
        Self { fold: true, reuse_slots: true, marks: false, undefine: false, bound_variables: false };
    /// Every optimisation, and what the sanitizer needs.
    pub const CHECKED: Self = Self { undefine: true, bound_variables: true, ..Self::FAST };
    /// No optimisation: every instruction and mark is executed, and every register keeps its value.
    pub const LITERAL: Self = Self { fold: false, reuse_slots: false, marks: true, ..Self::FAST };
}

impl Program {
    /// Compiles the kernel named `entry` in a linked module. An error points at the text that is not supported.
    pub fn decode(module: &Module, entry: &str, options: Options) -> Result<Self, Diagnostic> {
        let (kernel, target) = module.entry(entry)?;
        let (kernel, mut code, layout) = decode::decode(module, kernel, options)?;
        if options.fold {
            fold::fold(&mut code);
        }
        if options.reuse_slots {
            let blocks = flow::liveness(&code.operations);
            slots::reuse(&mut code, &blocks);
        }
        let (computes, runs) = pack(&code.operations);
        let contacts = contacts::find(&code.operations);
        let Code { operations, slots, presets, registers } = code;
        let presets = presets.into_iter().collect();
        let source = module.source.clone();
        Ok(Self { kernel, source, target, layout, operations, slots, presets, registers, computes, runs, contacts })
    }
}

/// Builds [`Program::computes`] and [`Program::runs`].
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
    // A run never crosses into another basic block, because diverged lanes may reconverge at its start.
    for block in flow::basic_blocks(operations) {
        for index in (block.start..block.end - 1).rev() {
            if (index..index + 2).all(|at| operations[at].guard.is_none() && !runs[at].is_empty()) {
                runs[index].end = runs[index + 1].end;
            }
        }
    }
    (computes, runs)
}
