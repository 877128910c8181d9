//! What each operation of a program must satisfy, by its mark and its place in a carry chain.

use super::effect::{Effect, effect};
use crate::emu::Program;
use crate::emu::flow::successors;
use crate::ptx::ast::{Instruction, Statement, Type, Wrap};
use crate::ptx::isa::{Kind, Pure};

/// But for the last, these count only for arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    NoWrap,
    /// It has no mark, and drops the carry of a chain. So there must be none.
    NoCarry,
    Mark,
    /// It is marked `@no-wrap` and can lose bits, but has no exact result to be held to that.
    Unknowable,
}

fn ends_with_flag(kinds: &[Kind]) -> bool {
    kinds.last() == Some(&Kind::Flag)
}

/// For each operation, whether some path after it reads the flag that it leaves.
fn is_flag_read(program: &Program) -> Vec<bool> {
    let (operations, count) = (&program.operations, program.operations.len());
    let signature = |at: usize| match effect(operations[at].action) {
        Effect::Compute(pure) => Some(pure.signature()),
        _ => None,
    };
    let reads_flag = |&at: &usize| signature(at).is_some_and(|signature| ends_with_flag(signature.inputs));
    let writes_flag = |at| signature(at).is_some_and(|signature| ends_with_flag(signature.outputs));
    let mut predecessors = vec![Vec::new(); count];
    (0..count).for_each(|at| successors(operations, at).for_each(|next| predecessors[next].push(at)));
    let mut readers = Vec::from_iter((0..count).filter(reads_flag));
    let mut is_read = vec![false; count];
    while let Some(at) = readers.pop() {
        for &earlier in &predecessors[at] {
            let overwrites = operations[earlier].guard.is_none() && writes_flag(earlier);
            if !std::mem::replace(&mut is_read[earlier], true) && !overwrites {
                readers.push(earlier);
            }
        }
    }
    is_read
}

fn can_lose_bits(Instruction { opcode, .. }: &Instruction) -> bool {
    let types = Vec::from_iter(opcode.split('.').filter_map(Type::named).map(Type::range));
    let narrows = matches!(&types[..], [to, from] if !to.contains(from.start()) || !to.contains(from.end()));
    opcode.starts_with("cvt.") && narrows
        || ["shf.", "div.s", "atom.", "red."].iter().any(|start| opcode.starts_with(start))
}

pub fn needs(program: &Program) -> Vec<Need> {
    let need = |(at, is_flag_read)| {
        let Some(Statement::Instruction(instruction)) = program.statement(at) else { return Need::Nothing };
        // The decoder's own arithmetic is not that of the instruction.
        let pure = match effect(program.operations[at].action) {
            Effect::Compute(pure) => Pure::named(&instruction.opcode).filter(|&own| own == pure),
            Effect::Reduce(pure) => Some(pure),
            Effect::None | Effect::Receive | Effect::Arbitrary | Effect::Atomic | Effect::Mark => None,
        };
        match (pure.map(Pure::signature), instruction.wrap) {
            (_, Some(Wrap::Never)) if can_lose_bits(instruction) => Need::Unknowable,
            (None, _) | (_, Some(Wrap::Intended)) => Need::Nothing,
            (_, Some(Wrap::Never)) => Need::NoWrap,
            (Some(own), _) if ends_with_flag(own.outputs) && is_flag_read => Need::Nothing,
            (Some(own), _) if ends_with_flag(own.inputs) => Need::NoCarry,
            _ => Need::Mark,
        }
    };
    is_flag_read(program).into_iter().enumerate().map(need).collect()
}
