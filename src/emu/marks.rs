//! An observer that holds a run to its `@range` and `@no-wrap` marks.
//!
//! It sees only the values of this run, so it can refute a mark but not prove one. `@no-wrap` is checked on additions,
//! subtractions, negations, `mul`, `mad` and `shl`. On any other instruction it is taken to hold.

use super::fault::{FaultKind, Problem};
use super::program::Action;
use super::{Observer, View, Words, lanes_of};
use crate::ptx::ast::{MarkKind, Statement, Wrap};

pub struct MarkChecker;

impl Observer<Words> for MarkChecker {
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        match (view.program.statement(view.at), view.operation().action) {
            (Some(Statement::Mark(mark)), _) if matches!(mark.kind, MarkKind::Range { .. }) => {
                for lane in lanes_of(view.active) {
                    let (raw, _) = view.marked(mark, lane).next().expect("a range has one operand");
                    if let Some(message) = mark.broken_range(&view.program.kernel, raw) {
                        return FaultKind::Mark.at(lane, message);
                    }
                }
            }
            (Some(Statement::Instruction(instruction)), Action::Compute(pure))
                if instruction.wrap == Some(Wrap::Never) =>
            {
                for lane in lanes_of(view.active) {
                    if let Some((value, ty)) = pure.exact(view.inputs(lane))
                        && ty.value(value as u64) != value
                    {
                        return FaultKind::Mark.at(
                            lane,
                            format!("`{}` is marked @no-wrap, but {value} does not fit .{ty}", instruction.opcode),
                        );
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
