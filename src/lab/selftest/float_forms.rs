//! The forms of floating-point instructions, for the [harness](super::harness).

use super::forms::InstructionForm;

pub fn all() -> Vec<InstructionForm> {
    Vec::new()
}
