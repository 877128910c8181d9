//! An observer that checks a kernel's `@range` and `@no-wrap` marks while it runs.
//!
//! It sees only the values of this run, so it can refute a mark but cannot prove one. It does not check `@no-wrap` on
//! `redux`.

use super::fault::{FaultKind, Stepped};
use super::lanes::lanes_of;
use super::machine::{Observer, View};
use super::program::Action;
use super::words::Words;
use crate::ptx::ast::{Instruction, MarkKind, Statement, Wrap};

/// Stops the run with [`FaultKind::Mark`] at the first mark that does not hold.
pub struct MarkChecker;

impl Observer<Words> for MarkChecker {
    fn before(&mut self, view: &View<Words>) -> Stepped {
        match (view.program.statement(view.at), view.operation().action) {
            (Some(Statement::Mark(mark)), _) if matches!(mark.kind, MarkKind::Range { .. }) => {
                for lane in lanes_of(view.active) {
                    let (raw, _) = view.marked(mark, lane).next().expect("a range has one operand");
                    if let Some(message) = mark.broken_range(&view.program.kernel, raw) {
                        return FaultKind::Mark.at(lane, message);
                    }
                }
            }
            (
                Some(Statement::Instruction(Instruction { opcode, wrap: Some(Wrap::Never), .. })),
                Action::Compute(pure),
            ) => {
                for lane in lanes_of(view.active) {
                    if let Some((value, ty)) = pure.exact(view.inputs(lane))
                        && ty.value(value as u64) != value
                    {
                        let message = format!("`{opcode}` is marked @no-wrap, but {value} does not fit .{ty}");
                        return FaultKind::Mark.at(lane, message);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
