//! Decides whether a test of an `mbarrier` is only a wait.
//!
//! On a GPU such a test may fail any number of times before it succeeds. The proof follows one schedule, so it holds
//! for all of them only if a failure leads straight back to the test and leaves no trace:
//!
//! ```text
//! AGAIN: mbarrier.try_wait.parity.b64 p, [gate], 0;
//!        add.u32 tries, tries, 1;                      with this line, `tries` depends on the schedule
//!        @!p bra AGAIN;
//! ```

use super::domain::Ranges;
use crate::emu::program::{Action, Operation, Slot};
use crate::emu::{Domain, View};
use rustc_hash::FxHashMap;

/// The most operations that may lie between a failed test and the next.
const MAX_STEPS: usize = 64;

/// Follows a thread whose test has failed, without changing the machine. Returns `Some` if it comes back to the test.
fn come_back(view: &View<Ranges>, lane: usize) -> Option<()> {
    let mut written = FxHashMap::from_iter([(view.operation().outputs[0], 0)]);
    // The slots whose values from before the test have been read. Changing one would change the next turn of the loop.
    let mut inherited = Vec::new();
    let (mut next, mut has_branched) = (view.at + 1, false);
    for _ in 0..MAX_STEPS {
        if next == view.at {
            return Some(());
        }
        let Operation { action, guard, inputs, outputs, .. } = view.program.operations.get(next)?;
        let value =
            |slot: Slot| written.get(&slot).copied().or_else(|| Ranges::known(view.rows[slot as usize].0[lane]));
        next += 1;
        if let Some(guard) = guard {
            has_branched = true;
            if (value(guard.slot)? & 1 == 1) == guard.negated {
                continue;
            }
        }
        match *action {
            Action::Branch(target) => next = target,
            Action::Nothing | Action::Clock if outputs.is_empty() => {}
            Action::Compute(pure) => {
                inherited.extend(inputs.iter().copied().filter(|slot| !written.contains_key(slot)));
                let results = pure.apply(&inputs.iter().map(|&slot| value(slot)).collect::<Option<Vec<_>>>()?);
                // Before the first guard, a successful test runs the same operations, and so overwrites their results.
                let leaves_trace = |(&slot, result): (&Slot, u32)| {
                    (has_branched || inherited.contains(&slot)) && value(slot) != Some(result)
                };
                if outputs.iter().zip(results).any(leaves_trace) {
                    return None;
                }
                written.extend(outputs.iter().copied().zip(results));
            }
            _ => return None,
        }
    }
    None
}

/// Whether the `mbarrier` test that this lane is about to execute is repeated, with no other effect, until it succeeds.
pub fn only_waits(view: &View<Ranges>, lane: usize) -> bool {
    come_back(view, lane).is_some()
}
