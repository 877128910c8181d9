//! The blueprint of both pass kernels: the values at each stage, in exactly the form that the kernel holds them. They
//! are computed from the route alone, without the kernel's tables, its shared memory or the emulator.
//!
//! Steps are numbered from 1, through all the passes. A stage lists the values by work item, then by thread, then by
//! register.

use super::Schedule;
use super::bits::{Position, gather, set, spread};
use super::layouts::Leg;
use super::pass::{KernelBuffer, Pass, REGISTER_BITS, Step};
use super::twiddles::Layer;
use crate::field::{Blueprint, Limbs, Twiddle, Value, add, mul};
use crate::ops::ntt::ntt1024::blueprint::{CENTRE, LIFT, gaussian_stages, ntt8s};
use rustc_hash::FxHashMap;
use std::array::from_fn;

const REGISTERS: usize = 1 << REGISTER_BITS;

/// One thread's small NTTs, with `lift` added to every output. `csrc/ntt/ntt_step.cuh` says which register holds which
/// input and output.
fn butterflies(log_radix: usize, words: &[u64], lift: Option<Limbs>) -> [Limbs; REGISTERS] {
    let (radix, count) = (1 << log_radix, REGISTERS >> log_radix);
    // From 16 points up, an NTT-4 comes first. The root of the NTT that follows only rotates limbs.
    let first = if log_radix >= 4 { 4 } else { 1 };
    let second = radix / first;
    let inputs: [_; REGISTERS] =
        from_fn(|at| Limbs::sum([Limbs::split(words[at])].into_iter().chain(lift.filter(|_| at < count))));
    // Entry (second k1 + j2) count + which is output k1 of column j2 of NTT number `which`, shifted.
    let shifted: [_; REGISTERS] = from_fn(|at| {
        let (k1, j2, which) = (at / count / second, at / count % second, at % count);
        let ntt4 = Limbs::sum((0..first).map(|j1| inputs[(second * j1 + j2) * count + which].shift_root8(2 * j1 * k1)));
        ntt4.shift_root32(count * j2 * k1)
    });
    from_fn(|register| {
        let (k, which) = (register / count, register % count);
        let column = |j2: usize| shifted[(second * (k % first) + j2) * count + which];
        Limbs::sum((0..second).map(|j2| column(j2).shift_root8(8 / second * j2 * (k / first))))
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

/// Records the stages of one pass.
struct Stages<'a> {
    blueprint: &'a mut Blueprint,
    leg: &'a Leg,
    pass: &'a Pass,
    items: Vec<Position>,
    /// The value of every element of the items.
    values: &'a mut [u64],
    /// The index in `values` of the element at a position.
    index: &'a dyn Fn(Position) -> usize,
    /// The number of the latest step.
    number: usize,
}

impl Stages<'_> {
    /// The position of each element of a stage of `step`, in which the registers hold these positions.
    fn positions(&self, step: &Step, registers: [Position; REGISTERS]) -> Vec<Position> {
        let threads = |&item| (0..self.pass.threads()).map(move |thread| item | spread(&step.threads, thread));
        self.items.iter().flat_map(threads).flat_map(|thread| registers.map(|register| thread | register)).collect()
    }

    fn stage<T: Copy>(&mut self, name: &str, form: fn(T) -> Value, values: Vec<T>) -> Vec<T> {
        self.blueprint.stage(&format!("{name}-{}", self.number), form, values)
    }

    /// Starts a step, and returns its inputs. They are a stage unless the kernel has kept them in its registers.
    fn load(&mut self, step: &Step, is_kept: bool) -> Vec<u64> {
        self.number += 1;
        let words = self.positions(step, step.inputs()).iter().map(|&at| self.values[(self.index)(at)]).collect();
        if is_kept { words } else { self.stage("load", Value::Loose, words) }
    }

    /// Each of these limbs holds x - 1 for the true value x, because `normalize_lifted` adds 1.
    fn normalize(&mut self, lifted: Vec<Limbs>) -> Vec<u64> {
        let canonical = self.stage("ntt", Value::Limbs, lifted).iter().map(|x| add(x.normalize(), 1)).collect();
        self.stage("normalize", Value::Canonical, canonical)
    }

    /// Ends a step: multiplies its results by `layer`, if there is one, and keeps them.
    fn finish(&mut self, step: &Step, layer: &Option<Layer>, mut words: Vec<u64>) {
        let positions = self.positions(step, step.outputs());
        if let Some(layer) = layer {
            let products = words.iter().zip(&positions).map(|(&x, &at)| mul(x, self.leg.twiddles.factor(layer, at)));
            words = self.stage("twiddle", Value::Canonical, products.collect());
        }
        positions.into_iter().zip(words).for_each(|(position, word)| self.values[(self.index)(position)] = word);
    }

    fn plain_step(&mut self, step: &Step, layer: &Option<Layer>, is_kept: bool) {
        let mut words = self.load(step, is_kept);
        if step.digit.is_some() {
            let limbs = words.chunks(REGISTERS).flat_map(|thread| butterflies(step.log_radix(), thread, Some(LIFT)));
            words = self.normalize(limbs.collect());
        }
        self.finish(step, layer, words);
    }

    /// The fused kernel's last two steps.
    fn fused_steps(&mut self, [first, second]: &[Step; 2], [between, after]: &[Option<Layer>; 2]) {
        let words = self.load(first, false);
        let mut limbs = Vec::from_iter(words.chunks(REGISTERS).flat_map(|x| butterflies(first.log_radix(), x, None)));
        for sum in limbs.iter_mut().step_by(REGISTERS).filter(|_| first.log_radix() == REGISTER_BITS) {
            *sum = Limbs::sum([*sum, CENTRE]);
        }
        let limbs = self.stage("ntt", Value::Limbs, limbs);
        let exchanged: FxHashMap<_, _> = self.positions(first, first.outputs()).into_iter().zip(limbs).collect();

        self.number += 1;
        let product = |position| {
            let factor = self.leg.twiddles.factor(between.as_ref().expect("two digits have factors"), position);
            exchanged[&position].twiddle(Twiddle::new(factor).expect("the kernel's tables hold this factor"))
        };
        let (sums, _, shifted) =
            gaussian_stages(&Vec::from_iter(self.positions(second, second.inputs()).into_iter().map(product)));
        self.stage("product", Value::Gauss, sums);
        let lifted = ntt8s(&self.stage("shift", Value::Limbs, shifted)).into_iter().map(|x| Limbs::sum([x, LIFT]));
        let words = self.normalize(lifted.collect());
        self.finish(second, after, words);
    }

    fn record(&mut self, layers: &[Option<Layer>]) {
        let Pass { steps, scales, is_fused, .. } = self.pass;
        let plain = steps.len() - if *is_fused { 2 } else { 0 };
        for (index, (step, layer)) in steps.iter().zip(layers).take(plain).enumerate() {
            self.plain_step(step, layer, *scales && index == 1 && !is_fused);
        }
        if let (Some(steps), Some(layers)) = (steps[plain..].first_chunk(), layers[plain..].first_chunk()) {
            self.fused_steps(steps, layers);
        }
    }
}

impl Schedule {
    /// The stages and the output for `input`, which must be whole groups of column-major columns, and at most one chunk.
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
                let index = &|position| position as usize;
                Stages { blueprint: &mut blueprint, leg, pass, items, values: &mut values, index, number }
                    .record(layers);
                number += pass.steps.len();
            }
            let destination = &leg.passes[leg.passes.len() - 1].destination;
            memory.resize(values.len(), 0);
            everything.zip(values).for_each(|(at, value)| memory[destination.offset(at) as usize] = value);
        }
        Blueprint { output: Some(memory), ..blueprint }
    }

    /// The stages and the output of the last tile of the first group of columns, in the pass with this index alone.
    /// `input` has the tile's words, in the order of [`Self::last_tile`].
    pub fn tile_blueprint(&self, pass_index: usize, input: &[u64]) -> Blueprint {
        let mut passes =
            self.route.legs.iter().flat_map(|leg| {
                leg.passes.iter().zip(&leg.twiddles.layers).map(move |(pass, layers)| (leg, pass, layers))
            });
        let number = passes.by_ref().take(pass_index).map(|(_, pass, _)| pass.steps.len()).sum();
        let (leg, pass, layers) = passes.next().expect("the schedule has this pass");
        let (mut blueprint, mut values, items) =
            (Blueprint::default(), input.to_vec(), vec![set(pass.outer.iter().copied())]);
        let index = &|position| gather(&pass.tile, position);
        Stages { blueprint: &mut blueprint, leg, pass, items, values: &mut values, index, number }.record(layers);
        Blueprint { output: Some(values), ..blueprint }
    }

    /// Where the pass with this index reads the last tile of the first group of columns, and where it writes it. Each end
    /// is the index of a buffer, and the index of each of the tile's words in it.
    pub fn last_tile(&self, pass_index: usize) -> [(usize, Vec<u64>); 2] {
        let pass = self.passes().nth(pass_index).expect("the schedule has this pass");
        let positions =
            (0..1 << pass.tile.len()).map(|index| set(pass.outer.iter().copied()) | spread(&pass.tile, index));
        [&pass.source, &pass.destination]
            .map(|end| (end.buffer as usize, positions.clone().map(|at| end.start + end.offset(at)).collect()))
    }

    /// A data-only run of an NTT permutes the words. This is the index of the input word that ends up at index `word`.
    pub fn data_only_source(&self, word: u64) -> u64 {
        let Leg { passes, transform, .. } = &self.route.legs[0];
        let (destination, log_n) = (&passes[passes.len() - 1].destination, transform.log_n);
        assert_eq!(destination.buffer, KernelBuffer::Input);
        let last = set((0..log_n).filter(|&bit| word & destination.stride(bit) != 0));
        let steps = passes.iter().flat_map(|pass| &pass.steps).rev();
        let first = steps.fold(last, |position, step| step.as_left(position));
        (word >> log_n << log_n) + passes[0].source.offset(first)
    }
}
