//! The domain of plain 32-bit words, and the emulator's inner loop.
//!
//! Each pure instruction runs on all 32 lanes at once, in loops that the Rust compiler vectorises.

use super::domain::{Domain, Row};
use super::lanes::{LANES, lanes_of};
use super::program::Compute;
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Meaning, Outputs, Pure, Visitor};

/// The [`Domain`] in which a word is its 32 bits, as on a GPU.
#[derive(Clone, Copy)]
pub struct Words;

impl Domain for Words {
    type Word = u32;

    #[inline(always)]
    fn constant(bits: u32) -> u32 {
        bits
    }

    /// A conspicuous pattern. With zeros, a kernel that reads uninitialised data would often still look correct.
    #[inline(always)]
    fn undefined() -> u32 {
        0xBAAD_F00D
    }

    #[inline(always)]
    fn known(word: u32) -> Option<u32> {
        Some(word)
    }

    fn apply(&mut self, pure: Pure, inputs: &[u32]) -> [u32; MAX_OUTPUTS] {
        pure.apply(inputs)
    }

    fn run(&mut self, computes: &[Compute], rows: &mut [Row<u32>], active: u32) {
        if active == u32::MAX {
            return run_all_lanes(computes, rows);
        }
        // No pure instruction can fail, so the inactive lanes compute too, and their old values are then restored.
        for compute in computes {
            let outputs = &compute.outputs[..compute.output_count.into()];
            let old = compute.outputs.map(|slot| rows[slot as usize]);
            run_all_lanes(std::slice::from_ref(compute), rows);
            for (&slot, old) in outputs.iter().zip(&old) {
                lanes_of(!active).for_each(|lane| rows[slot as usize].0[lane] = old.0[lane]);
            }
        }
    }
}

/// Executes one instruction, whose Rust function is `meaning`, on all 32 lanes.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]
fn all_lanes<A, M: Meaning<A>>(meaning: M, compute: &Compute, rows: &mut [Row<u32>]) {
    let mut inputs = [&[0; LANES]; MAX_INPUTS];
    for word in 0..M::INPUT_WORDS {
        inputs[word] = &rows[compute.inputs[word] as usize].0;
    }
    // An output slot may also be an input, so all results are computed before any is written.
    let mut outputs = [[0; LANES]; MAX_OUTPUTS];
    for lane in 0..LANES {
        let mut words = [0; MAX_INPUTS];
        for word in 0..M::INPUT_WORDS {
            words[word] = inputs[word][lane];
        }
        let results = meaning.call(&words);
        for word in 0..M::Output::WORDS {
            outputs[word][lane] = results[word];
        }
    }
    for word in 0..M::Output::WORDS {
        rows[compute.outputs[word] as usize].0 = outputs[word];
    }
}

/// Executes the longest prefix of `computes` that repeats one instruction, and returns its length. Such repeats are
/// common, because multi-word arithmetic applies one instruction to each limb.
#[inline(always)]
fn repeats<A, M: Meaning<A>>(meaning: M, computes: &[Compute], rows: &mut [Row<u32>]) -> usize {
    let mut done = 0;
    while done < computes.len() && computes[done].pure == computes[0].pure {
        all_lanes(meaning, &computes[done], rows);
        done += 1;
    }
    done
}

/// Calls [`repeats`], as compiled for this processor.
///
/// There is an instance for every instruction, and inlining them all into one function takes the compiler a minute. `multiversion`
/// always inlines the version without AVX2, so that version does nothing but call [`portable_repeats`].
#[multiversion::multiversion(targets("x86_64+avx2"), attrs(inline(never)))]
fn run_alike<A, M: Meaning<A>>(meaning: M, computes: &[Compute], rows: &mut [Row<u32>]) -> usize {
    if multiversion::target::target_cfg_f!(target_feature = "avx2") {
        repeats(meaning, computes, rows)
    } else {
        portable_repeats(meaning, computes, rows)
    }
}

#[inline(never)]
fn portable_repeats<A, M: Meaning<A>>(meaning: M, computes: &[Compute], rows: &mut [Row<u32>]) -> usize {
    repeats(meaning, computes, rows)
}

/// Calls [`run_alike`] with the Rust function of the first instruction.
struct RunAlike<'a> {
    computes: &'a [Compute],
    rows: &'a mut [Row<u32>],
}

impl Visitor for RunAlike<'_> {
    type Output = usize;

    #[inline(always)]
    fn visit<A, M: Meaning<A>>(self, meaning: M) -> usize {
        run_alike(meaning, self.computes, self.rows)
    }
}

fn run_all_lanes(mut computes: &[Compute], rows: &mut [Row<u32>]) {
    while let Some(first) = computes.first() {
        computes = &computes[first.pure.visit(RunAlike { computes, rows })..];
    }
}
