//! A known-answer test of the carry flag, which a GPU must pass before it is used.
//!
//! The PTX manual says that a subtraction sets the flag if it borrows. ptxas sets it if it does not borrow. The two
//! agree on a chain of only additions or only subtractions, but several primitives mix them in one chain and need
//! ptxas's rule. A driver that followed the manual would compute wrong results in silence, so `chains.ptx` runs each
//! mixed chain once.

#[cfg(test)]
mod tests;

use super::{Backend, Geometry, LaunchSpec, run_and_read, upload_new};
use crate::error::Result;
use crate::ptx::Source;

const KERNEL: &str = include_str!("chains.ptx");

/// Each of a thread's four operands is one of these, so every chain meets both values of the flag at every step.
const EDGES: [u32; 4] = [0, 1, 0x8000_0000, u32::MAX];
const THREADS: usize = EDGES.len().pow(4);

/// What each chain of the kernel tests.
const CHAINS: [&str; 5] = [
    "subc.cc after addc.cc",
    "subc.cc between addc.cc and addc",
    "addc.cc after sub.cc of 0",
    "addc.cc after sub.cc",
    "addc after subc.cc",
];

/// The two words that each chain stores, if a subtraction is the addition of the complement and of the flag.
fn answers([a, b, c, d]: [u32; 4]) -> [[u32; 2]; CHAINS.len()] {
    let add = u32::carrying_add;
    let sub = |x: u32, y: u32, flag| x.carrying_add(!y, flag);
    // Chains 0 and 1 begin alike. This gives the result and the flag of their `subc.cc`.
    let reduce = |w0, w1, w2, w3| {
        let (t, flag) = add(w0, w1, false);
        sub(w3, add(t, 0, flag).0, add(w2, w1, flag).1)
    };
    let (high, flag) = reduce(a, b, c, d);
    let chain0 = [high, sub(0, 0, flag).0];

    let (high, flag) = reduce(c, d, a, b);
    let chain1 = [high, add(c, 0, flag).0];

    let (low, flag) = add(b, a, sub(a, 0, true).1);
    let chain2 = [low, add(c, d, flag).0];

    let (t, flag) = sub(d, c, true);
    let (low, flag) = add(a, c, flag);
    let chain3 = [low, add(b, t, flag).0];

    let (t, flag) = sub(a, b, true);
    let (high, flag) = sub(d, sub(t, 0, flag).0, sub(c, b, flag).1);
    let chain4 = [high, add(u32::MAX, 0, flag).0];
    [chain0, chain1, chain2, chain3, chain4]
}

/// Runs the test. Returns why `device` must not be used, if it gives a wrong answer, and an error if it cannot run it.
pub fn wrong_answer(device: &dyn Backend) -> Result<Option<String>> {
    judge(device, KERNEL)
}

/// Runs `kernel`, which is the text of `chains.ptx` or a test's edit of it, and describes its first wrong answer.
fn judge(device: &dyn Backend, kernel: &str) -> Result<Option<String>> {
    let operands: [[u32; 4]; THREADS] = std::array::from_fn(|thread| [0, 2, 4, 6].map(|bit| EDGES[thread >> bit & 3]));
    let spec = LaunchSpec::new("carry_chains", Geometry::linear(1, THREADS as u32, 0)).buffers([0, 1]);
    let kernel = device.load(&Source::new("the test of the carry flag", kernel), &spec.entry)?;
    let input = upload_new(device, bytemuck::cast_slice(&operands))?;
    // The results start as zeros, so what an earlier run left in the memory cannot pass for them.
    let output = upload_new(device, &[0; 8 * CHAINS.len() * THREADS])?;
    let words = run_and_read(device, &spec.bind(&kernel, &[&input, &output]), &output)?;

    let results: &[[[u32; 2]; CHAINS.len()]] = bytemuck::cast_slice(&words);
    Ok(operands.into_iter().zip(results).find_map(|(operands, found)| {
        let expected = answers(operands);
        let chain = (0..CHAINS.len()).find(|&chain| found[chain] != expected[chain])?;
        Some(format!(
            "{} fails the test of the carry flag, so its results would be wrong: on the operands {operands:X?}, {} \
             gives {:X?} and not {:X?}. The kernels need a subtraction to set the flag when it does not borrow; try \
             another version of the driver",
            device.name(),
            CHAINS[chain],
            found[chain],
            expected[chain]
        ))
    }))
}
