//! Works out what each operation must satisfy, from its wrap mark and its position in a carry chain.
//!
//! ```text
//! add.cc.u32 lo, a, b;                // CarryRead: each thread must read the carry, unless it is zero
//! addc.u32 hi, c, d;                  // NoCarry: it ends the chain, so it must not overflow
//! add.s32 x, y, z;    // @no-wrap     // NoWrap
//! add.s32 x, y, z;    // @wraps       // Nothing
//! add.s32 x, y, z;                    // Mark: a failure, if y or z depends on the data
//! ```

use super::effect::{Effect, effect};
use crate::emu::Program;
use crate::emu::flow::successors;
use crate::ptx::ast::{Statement, Type, Wrap};
use crate::ptx::isa::{Kind, Op, Pure};

/// What an operation must satisfy. It applies only to instructions that can wrap.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// It is marked `@no-wrap`, so its exact result must fit its type.
    NoWrap,
    /// It has no mark and drops the carry of a chain, so that carry must be zero.
    NoCarry,
    /// It has no mark, and needs one if an operand depends on the data.
    Mark,
    /// It has no mark, and some path reads its carry. In a thread that takes another path, the carry must be zero.
    CarryRead,
}

/// Whether these inputs or outputs include the carry flag.
pub fn ends_with_flag(kinds: &[Kind]) -> bool {
    kinds.last() == Some(&Kind::Flag)
}

/// For each operation, whether some path from it reads the carry flag before overwriting it.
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

/// The need of each operation of a program.
pub fn needs(program: &Program) -> Vec<Need> {
    let need = |(at, is_flag_read)| {
        let Some(Statement::Instruction(instruction)) = program.statement(at) else { return Need::Nothing };
        // The decoder adds helper arithmetic to some instructions. Only the operation that the opcode names counts.
        let pure = match effect(program.operations[at].action) {
            Effect::Compute(pure) => Pure::named(&instruction.opcode).filter(|&named| named == pure),
            Effect::Reduce(pure) => Some(pure),
            Effect::Multiply(multiply) => Pure::of(Op::Add, Type::S32).filter(|_| !multiply.saturates),
            Effect::None | Effect::Receive | Effect::Arbitrary | Effect::Atomic | Effect::Mark => None,
        };
        match (pure.map(Pure::signature), instruction.wrap) {
            (None, _) | (_, Some(Wrap::Intended)) => Need::Nothing,
            (_, Some(Wrap::Never)) => Need::NoWrap,
            (Some(signature), _) if ends_with_flag(signature.outputs) && is_flag_read => Need::CarryRead,
            (Some(signature), _) if ends_with_flag(signature.inputs) => Need::NoCarry,
            _ => Need::Mark,
        }
    };
    is_flag_read(program).into_iter().enumerate().map(need).collect()
}
