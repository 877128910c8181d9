//! Executes an operation whose guard depends on the data. Each output becomes a choice between the result and its old value.
//!
//! A proof of values makes one choice for a whole 64-bit register, as `selp.b64` does. Where `@p mov.b64 x, y` subtracts p
//! from x, the whole choice is linear in the guard, and the choices of its two words are not.

use super::domain::{State, classes};
use super::memory::Word;
use super::report::Policy;
use crate::emu::domain::Row;
use crate::emu::program::{Action, Operation, Program};
use crate::ptx::ast::Statement;
use crate::ptx::isa::{Op, Pure};

/// Whether the operation at `at` belongs to an instruction that writes one 64-bit register.
pub(super) fn writes_whole(program: &Program, at: usize) -> bool {
    let Some(Statement::Instruction(instruction)) = program.statement(at) else { return false };
    let result = instruction.operands.first().and_then(|result| program.kernel.register(result));
    result.is_some_and(|register| register.ty.bits == 64)
}

/// If the operations at `low` and after it are all of one instruction, and each moves one word, returns them as one.
fn joined_move(program: &Program, low: usize) -> Option<Operation> {
    let [first, second] = program.operations.get(low..)?.first_chunk()?;
    let is_of_instruction = |at: usize| program.operations.get(at).is_some_and(|at| at.statement == first.statement);
    let is_move = |part: &Operation| matches!(part.action, Action::Compute(pure) if pure.op() == Op::Mov);
    let is_whole = [low.wrapping_sub(1), low + 1, low + 2].map(is_of_instruction) == [false, true, false];
    let are_moves = [first, second].iter().all(|part| is_move(part) && part.outputs.len() == 1);
    (is_whole && are_moves && second.inputs != first.outputs).then(|| Operation {
        inputs: vec![first.inputs[0], second.inputs[0]],
        outputs: vec![first.outputs[0], second.outputs[0]],
        ..*first
    })
}

impl State {
    /// Executes the current operation in `lanes`, in which its guard depends on the data.
    pub(super) fn compute_guarded(&mut self, operation: &Operation, pure: Pure, rows: &mut [Row<Word>], lanes: u32) {
        let (program, at) = (self.ledger.program().clone(), self.ledger.at);
        let is_whole = self.ledger.policy == Policy::Values && writes_whole(&program, at);
        // Both words of a move are chosen at its second operation.
        if is_whole && joined_move(&program, at).is_some() {
            return;
        }
        let joined = joined_move(&program, at.wrapping_sub(1)).filter(|_| is_whole);
        let operation @ Operation { inputs, outputs, guard, .. } = joined.as_ref().unwrap_or(operation);
        let (slots, is_negated) = (Vec::from_iter(operation.reads()), guard.is_some_and(|guard| guard.negated));
        for class in classes(rows, &slots, lanes) {
            let words = self.gather(rows, &slots, class);
            let (words, olds) = words.split_at(inputs.len());
            let bit = self.terms.field(olds[outputs.len()], 0, 1);
            let holds = if is_negated { self.terms.not(bit, 1) } else { bit };
            self.use_flag(operation, pure, rows, class, Some(holds));
            let results =
                if joined.is_some() { words.to_vec() } else { self.execute(pure, words, class, Some(holds)).to_vec() };
            let terms = &mut self.terms;
            let choose = |(&new, &old)| {
                let [new, old] = terms.read_alike([&[new], &[old]], 32);
                terms.select(holds, new, old)
            };
            let chosen = if is_whole && outputs.len() == 2 && (joined.is_some() || pure.signature().outputs.len() == 1)
            {
                let select = Pure::named("selp.b64").expect("it is an instruction");
                self.terms.lower(select, &[results[0], results[1], olds[0], olds[1], holds]).words.to_vec()
            } else {
                results.iter().zip(olds).map(choose).collect()
            };
            self.scatter(rows, outputs, &chosen, class);
        }
    }
}
