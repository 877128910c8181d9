//! Finds a program's *contacts*: the accesses through which threads communicate while they run.
//!
//! Every atomic, volatile, relaxed, acquire or release access is a contact. The scheduler makes the contacts with
//! global memory in an order that does not depend on the host, and it watches contacts to notice threads that wait.

use super::program::{Action, Flow, Operation, Program};
use crate::ptx::ast::Space;

/// The most operations in a loop that is examined for plain loads of a flag.
const MAX_LOOP: usize = 32;

/// Whether `body` is a loop that only loads and computes.
fn only_reads(body: &[Operation]) -> bool {
    body.iter().all(|operation| {
        use Action::{Branch, Clock, Compute, Fence, Load, Nothing, Undefine};
        matches!(operation.action, Load { .. } | Compute(_) | Branch(_) | Fence(_) | Clock | Nothing | Undefine(_))
    })
}

/// For each operation, whether it is a contact.
pub fn find(operations: &[Operation]) -> Vec<bool> {
    let is_strong = |operation: &Operation| match operation.action {
        Action::Load { ordering, .. } | Action::Store { ordering, .. } => ordering.is_strong(),
        action => matches!(action, Action::Atomic { .. }),
    };
    let mut contacts = Vec::from_iter(operations.iter().map(is_strong));
    // Older code waits with a plain load that bypasses the cache, such as `ld.cg`. It shows as a short loop that reads
    // one address again and again.
    for (end, operation) in operations.iter().enumerate() {
        let Flow::Jump(start) = operation.action.flow() else { continue };
        let Some(body) = operations.get(start..end).filter(|body| body.len() < MAX_LOOP && only_reads(body)) else {
            continue;
        };
        for (at, Operation { action, inputs, .. }) in (start..).zip(body) {
            contacts[at] |= matches!(action, Action::Load { address, .. } if matches!(address.space, None | Some(Space::Global)))
                && !body.iter().any(|other| other.outputs.iter().any(|slot| inputs.contains(slot)));
        }
    }
    contacts
}

/// Whether a program has a contact that may be with global memory, so that its blocks may communicate.
pub fn may_be_global(program: &Program) -> bool {
    program.operations.iter().zip(&program.contacts).any(|(operation, &is_contact)| match operation.action {
        Action::Load { address, .. } | Action::Store { address, .. } | Action::Atomic { address, .. } => {
            is_contact && matches!(address.space, None | Some(Space::Global))
        }
        _ => false,
    })
}
