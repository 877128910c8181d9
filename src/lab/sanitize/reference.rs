//! Compares a built-in kernel's output with the result computed on the CPU.

use crate::error::{Error, Result};
use crate::lab::catalog::{BuiltIn, words};

/// Checks the first output buffer of a run of `kernel` on `input`. Returns the number of elements in that buffer, or
/// `None` if the kernel has no reference output. The error names the first element that differs.
pub fn compare_with_reference(kernel: &dyn BuiltIn, input: &[u64], outputs: &[Vec<u8>]) -> Result<Option<usize>> {
    let Some(expected) = kernel.output(input) else { return Ok(None) };
    let (name, actual) = (kernel.name(), words(&outputs[0]));
    match expected.iter().zip(&actual).position(|(expected, actual)| expected != actual) {
        Some(at) => Err(Error::Check(format!("WRONG RESULT from {name} at element {at}; `gptx diff` finds the stage"))),
        None => Ok(Some(actual.len())),
    }
}
