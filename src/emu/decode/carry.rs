//! Makes the carry flag undefined across calls, as PTX says that it is.
//!
//! The flag is lost where a function's body starts and where it ends, whether the linker has inlined the body or not.
//! At each such point the decoder copies [`Code::unset_flag`], a slot that is never written, into the flag. The sanitizer
//! and the range prover then treat the flag as they treat any register that has not been written.
//!
//! Only the copies that some instruction can read are kept, so a kernel that obeys the rule pays nothing for it.

use super::decoder::Decoder;
use crate::emu::flow::{remove_operations, successors};
use crate::emu::program::{Code, Slot};
use crate::ptx::ast::Type;
use crate::ptx::isa::Op;

impl Decoder<'_> {
    /// Emits an operation that makes the carry flag undefined.
    pub fn lose_flag(&mut self) {
        self.compute(Op::Mov, Type::PRED, vec![self.code.unset_flag], vec![self.flag]);
    }
}

/// Removes the operations of [`Decoder::lose_flag`] whose result no instruction can read. Each of the others takes the
/// statement of an instruction that reads it, because that is the line which a report should name.
pub fn keep_visible_losses(code: &mut Code, flag: Slot) {
    let operations = &mut code.operations;
    let mut predecessors = vec![Vec::new(); operations.len()];
    for at in 0..operations.len() {
        successors(operations, at).for_each(|next| predecessors[next].push(at));
    }
    let is_loss: Vec<_> = operations.iter().map(|operation| operation.inputs == [code.unset_flag]).collect();
    let mut keep: Vec<_> = is_loss.iter().map(|is_loss| !is_loss).collect();

    // Walk backwards from each read of the flag to the operations that last wrote it.
    let readers = operations.iter().enumerate().filter(|(_, operation)| operation.inputs.contains(&flag));
    let mut pending: Vec<_> = readers.map(|(at, reader)| (at, reader.statement)).rev().collect();
    while let Some((at, reader)) = pending.pop() {
        for earlier in std::mem::take(&mut predecessors[at]) {
            let operation = &mut operations[earlier];
            if is_loss[earlier] {
                (keep[earlier], operation.statement) = (true, reader);
            } else if operation.guard.is_some() || !operation.outputs.contains(&flag) {
                pending.push((earlier, reader));
            }
        }
    }
    remove_operations(operations, &keep);
}
