//! Compile.

use super::program::{Action, Code, Compute, Operation, Program, Slot};
use super::{decode, flow, fold, slots};
use crate::ptx::{Diagnostic, ast::Module};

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
        let presets = presets.into_iter().collect();
        let source = module.source.clone();
        Ok(Self { kernel, source, target, layout, operations, slots, presets, registers, unwritten, computes, runs })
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
