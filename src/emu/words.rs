//! The inner loop: each pure instruction on all 32 lanes at once, in a form that the compiler vectorises.

use super::domain::{Domain, Row};
use super::lanes::{LANES, lanes_of};
use super::program::Compute;
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Meaning, Outputs, Pure, Visitor};

/// Plain bits, as on a GPU.
#[derive(Clone, Copy)]
pub struct Words;

impl Domain for Words {
    type Word = u32;

    #[inline(always)]
    fn constant(bits: u32) -> u32 {
        bits
    }

    /// A pattern that shows in a result, where zeros would often pass for a right answer.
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
        // Every meaning is total, so the idle lanes can compute too and then get their old values back.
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

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]
fn all_lanes<A, M: Meaning<A>>(meaning: M, compute: &Compute, rows: &mut [Row<u32>]) {
    let mut inputs = [&[0; LANES]; MAX_INPUTS];
    for word in 0..M::INPUT_WORDS {
        inputs[word] = &rows[compute.inputs[word] as usize].0;
    }
    // An output may be an input too, so the results are gathered first.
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

/// Runs the leading `computes` that are all one instruction, as those on a value's limbs are, and returns how many.
///
/// There is one such function for each meaning. Inlined into a single one, they take the compiler a minute.
#[multiversion::multiversion(targets("x86_64+avx2"), attrs(inline(never)))]
fn run_alike<A, M: Meaning<A>>(meaning: M, computes: &[Compute], rows: &mut [Row<u32>]) -> usize {
    let mut done = 0;
    while done < computes.len() && computes[done].pure == computes[0].pure {
        all_lanes(meaning, &computes[done], rows);
        done += 1;
    }
    done
}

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
