//! The pass kernel's blueprint: the values at each of its stages, in exactly the form that the kernel holds them. They
//! are computed from the route alone, without the kernel's tables, its shared memory or the emulator.
//!
//! Steps are numbered from 1, through all the passes. A stage lists the values by work item, then by thread, then by
//! register.

use super::Schedule;
use super::bits::{Position, set, spread};
use super::pass::{KernelBuffer, Pass, REGISTER_BITS};
use super::route::Leg;
use crate::field::{Blueprint, Limbs, Value, add, mul};

const REGISTERS: usize = 1 << REGISTER_BITS;
/// -1, in limbs chosen so that adding it to input 0 brings every output into the range of `normalize_lifted`.
const LIFT: Limbs = Limbs([-1, 1 << 29, -32, 0]);

/// One thread's small NTTs. Each output is x - 1 for the true value x, because `normalize_lifted` adds 1.
/// `csrc/ntt/ntt_step.cuh` says which register holds which input and output.
fn butterflies(log_radix: usize, words: &[u64]) -> [Limbs; REGISTERS] {
    let (radix, count) = (1 << log_radix, REGISTERS >> log_radix);
    // From 16 points up, an NTT-4 comes first. The root of the NTT that follows only rotates limbs.
    let first = if log_radix >= 4 { 4 } else { 1 };
    let second = radix / first;
    std::array::from_fn(|register| {
        let (k, which) = (register / count, register % count);
        let input =
            |j: usize| Limbs::sum([Limbs::split(words[j * count + which])].into_iter().chain((j == 0).then_some(LIFT)));
        let column = |j2: usize| {
            let ntt4 = Limbs::sum((0..first).map(|j1| input(second * j1 + j2).shift_root8(2 * j1 * (k % first))));
            ntt4.shift_root32(count * j2 * (k % first)).shift_root8(8 / second * j2 * (k / first))
        };
        Limbs::sum((0..second).map(column))
    })
}

/// The position of the first element of each work item of a pass, in the order of the items' numbers.
fn items(leg: &Leg, pass: &Pass, columns: u64) -> Vec<Position> {
    let (tiles, groups) = (1 << pass.outer.len(), (columns >> pass.column_bits) as usize);
    let start = |item: usize| {
        let (tile, group) =
            if pass.takes_groups_first() { (item / groups, item % groups) } else { (item % tiles, item / tiles) };
        spread(&pass.outer, tile) | (group as u64) << (leg.transform.first_column() + pass.column_bits)
    };
    (0..tiles * groups).map(start).collect()
}

impl Schedule {
    /// The stages and the output for `input`, which must be whole groups of columns, and at most one chunk.
    pub fn blueprint(&self, input: &[u64]) -> Blueprint {
        let legs = &self.route.legs;
        let columns = input.len() as u64 >> legs[0].transform.log_n;
        let (mut blueprint, mut number, mut memory) = (Blueprint::default(), 0, input.to_vec());
        for leg in legs {
            let everything = 0..columns << leg.transform.first_column();
            let source = &leg.passes[0].source;
            let mut values: Vec<_> = everything.clone().map(|at| memory[source.offset(at) as usize]).collect();
            for (pass, layers) in leg.passes.iter().zip(&leg.twiddles.layers) {
                let items = items(leg, pass, columns);
                for (index, (step, layer)) in pass.steps.iter().zip(layers).enumerate() {
                    number += 1;
                    let threads = |item| (0..pass.threads()).map(move |thread| item | spread(&step.threads, thread));
                    let each = |registers: [Position; REGISTERS]| {
                        let threads = items.iter().copied().flat_map(threads);
                        threads.flat_map(move |thread| registers.map(|register| thread | register))
                    };
                    let inputs = each(std::array::from_fn(|register| spread(&step.registers, register)));
                    let mut words: Vec<_> = inputs.map(|position| values[position as usize]).collect();
                    if !(pass.scales && index == 1) {
                        words = blueprint.stage(&format!("load-{number}"), Value::Loose, words);
                    }
                    if step.digit.is_some() {
                        let limbs = words.chunks(REGISTERS).flat_map(|thread| butterflies(step.log_radix(), thread));
                        let limbs = blueprint.stage(&format!("ntt-{number}"), Value::Limbs, limbs.collect());
                        let canonical = limbs.iter().map(|limbs| add(limbs.normalize(), 1)).collect();
                        words = blueprint.stage(&format!("normalize-{number}"), Value::Canonical, canonical);
                    }
                    if let Some(layer) = layer {
                        let factors = each(step.outputs()).map(|position| leg.twiddles.factor(layer, position));
                        let products = words.iter().zip(factors).map(|(&word, factor)| mul(word, factor)).collect();
                        words = blueprint.stage(&format!("twiddle-{number}"), Value::Canonical, products);
                    }
                    each(step.outputs()).zip(words).for_each(|(position, word)| values[position as usize] = word);
                }
            }
            let destination = &leg.passes[leg.passes.len() - 1].destination;
            memory.resize(values.len(), 0);
            everything.zip(values).for_each(|(at, value)| memory[destination.offset(at) as usize] = value);
        }
        Blueprint { output: Some(memory), ..blueprint }
    }

    /// A data-only run of an NTT permutes the words. This is the index of the input word that ends up at index `word`.
    pub fn data_only_source(&self, word: u64) -> u64 {
        let Leg { passes, transform, .. } = &self.route.legs[0];
        let (destination, log_n) = (&passes[passes.len() - 1].destination, transform.log_n);
        debug_assert_eq!(destination.buffer, KernelBuffer::Input);
        let last = set((0..log_n).filter(|&bit| word & destination.stride(bit) != 0));
        let steps = passes.iter().flat_map(|pass| &pass.steps).rev();
        let first = steps.fold(last, |position, step| {
            position & !set(step.registers.clone()) | spread(&step.registers, step.output_register(position))
        });
        (word >> log_n << log_n) + passes[0].source.offset(first)
    }
}
