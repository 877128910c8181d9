//! Passes taints from the inputs of an instruction to its outputs, for the instructions that do not touch memory.

use super::bits::Inputs;
use super::taint::{Registers, Source, Taint, lanes_equal};
use crate::emu::machine::shuffle_source;
use crate::emu::program::{Collective, Operation, Product, Slot, Vote};
use crate::emu::{LANES, View, Words, lanes_of};
use crate::ptx::isa::Pure;

/// The taint of a slot, as one lane of the current operation reads it.
pub fn read(registers: &Registers, view: &View<Words>, slot: Slot, lane: usize) -> Taint {
    registers.get(slot, lane).read_by(view.at, view.thread(lane))
}

/// The taint of a word that depends on every bit of these slots.
fn read_all(registers: &Registers, view: &View<Words>, slots: &[Slot], lane: usize) -> Taint {
    slots.iter().fold(Taint::DEFINED, |taint, &slot| taint.or(read(registers, view, slot, lane))).spread()
}

/// The lanes in `lanes` in which a predicate is undefined.
#[inline(always)]
pub fn undecided(registers: &Registers, predicate: Slot, lanes: u32) -> u32 {
    let suspects = lanes_of(registers.lanes(&[predicate]) & lanes);
    suspects.map(|lane| (registers.bits(predicate, lane) & 1) << lane).sum()
}

/// Sets the taints of a pure instruction's outputs in `lanes`, each of which has an input with an undefined bit. The
/// rules are applied once for all the lanes whose inputs differ only in what does not matter.
pub fn compute(registers: &mut Registers, view: &View<Words>, pure: Pure, mut lanes: u32) {
    let Operation { inputs: slots, outputs, .. } = view.operation();
    let (mut inputs, values) = (Inputs::new(pure, slots), |word: usize| &view.rows[slots[word] as usize].0);
    while let Some(lane) = lanes_of(lanes).next() {
        let mut alike = lanes;
        for (word, &slot) in slots.iter().enumerate() {
            (inputs.values[word], inputs.masks[word]) = (values(word)[lane], registers.bits(slot, lane));
            alike &= registers.lanes_like(slot, lane);
        }
        let origins = registers.origins(slots[inputs.blamed()], view.at, view.thread(0));
        let is_swamped = inputs.is_swamped();
        for word in inputs.words_that_matter() {
            let defined = !inputs.masks[word];
            let equal = lanes_equal(values(word), lane, |value| value & defined);
            if is_swamped && equal & alike != alike {
                // Little but a factor of zero can still give a defined bit, so take the other values to be undefined.
                alike &= lanes_equal(values(word), lane, |value| (value & defined == 0).into());
                let first = inputs.values[word];
                inputs.masks[word] |= lanes_of(alike).fold(0, |varying, other| varying | values(word)[other] ^ first);
            } else {
                alike &= equal;
            }
        }
        let masks = inputs.undefined_outputs();
        outputs.iter().zip(masks).for_each(|(&slot, bits)| registers.set_alike(slot, alike, bits, &origins));
        lanes &= !alike;
    }
}

/// The taint of one output of a collective in one lane.
fn received(registers: &Registers, view: &View<Words>, collective: Collective, lane: usize, output: usize) -> Taint {
    let inputs = &view.operation().inputs;
    let (mask, data) = inputs.split_last().expect("a collective has a mask");
    let members = view.word(*mask, lane);
    let of_members = |lanes: u32, bits: u32| {
        lanes_of(lanes).next().map_or(Taint::DEFINED, |other| read_all(registers, view, data, other).with(bits))
    };
    let input = |(lane, input): (usize, usize)| read(registers, view, inputs[input], lane);
    match collective {
        Collective::Arrange(arrange) => {
            let [low, high] = arrange.sources(lane, output).map(|(word, half)| {
                let taint = input(word);
                taint.with(taint.bits >> (16 * half) & 0xFFFF)
            });
            low.or(high).with(high.bits << 16 | low.bits)
        }
        Collective::Multiply(multiply) => {
            // A zero times anything is defined, which lets a kernel pad one matrix with zeros and leave the other as it
            // is.
            let is_zero = |word @ (lane, index): (usize, usize)| {
                multiply.product != Product::Xor && input(word).bits == 0 && view.word(inputs[index], lane) == 0
            };
            let (c, pairs) = multiply.sources(lane, output);
            let words = pairs.filter(|pair| !pair.iter().copied().any(is_zero)).flatten();
            words.fold(input(c), |all, word| all.or(input(word))).spread()
        }
        // A shuffle's predicate says only whether its source lane is in range.
        Collective::Shuffle(_) if output == 1 => read_all(registers, view, &inputs[1..], lane),
        Collective::Shuffle(_) if registers.lanes(&data[1..]) >> lane & 1 == 1 => {
            read_all(registers, view, &data[1..], lane)
        }
        Collective::Shuffle(mode) => {
            let source =
                shuffle_source(mode, lane, view.word(inputs[1], lane), view.word(inputs[2], lane)).unwrap_or(lane);
            let live = view.cluster.paths(view.warp).iter().fold(0, |live, path| live | path.lanes);
            if (live & members) >> source & 1 == 0 {
                Taint::new(u32::MAX, Source::Shuffle).read_by(view.at, view.thread(lane))
            } else if view.active >> source & 1 == 1 {
                read(registers, view, inputs[0], source)
            } else {
                Taint::DEFINED
            }
        }
        Collective::Vote(vote) => {
            let unknown = undecided(registers, inputs[0], members & view.active);
            let any_is = |truth| {
                lanes_of(members & view.active & !unknown).any(|other| view.word(inputs[0], other) & 1 == truth)
            };
            let is_decided = match vote {
                Vote::All => any_is(0),
                Vote::Any => any_is(1),
                Vote::Uniform => any_is(0) && any_is(1),
                Vote::Ballot | Vote::Count => false,
            };
            of_members(unknown, if vote == Vote::Ballot { unknown } else { (!is_decided).into() })
        }
        Collective::MatchAny | Collective::MatchAll | Collective::Reduce(_) => {
            of_members(registers.lanes(data) & members & view.active, u32::MAX)
        }
        Collective::Sync | Collective::Elect => Taint::DEFINED,
    }
}

/// Sets the taints of a collective's outputs.
pub fn exchange(registers: &mut Registers, view: &View<Words>, collective: Collective) {
    let Operation { inputs, outputs, .. } = view.operation();
    let masks = &view.rows[inputs[inputs.len() - 1] as usize].0;
    if view.active == u32::MAX && *masks == [u32::MAX; LANES] && registers.lanes(inputs) == 0 {
        return registers.define(outputs, view.active);
    }
    let places = || lanes_of(view.active).flat_map(|lane| (0..outputs.len()).map(move |output| (lane, output)));
    let taints = Vec::from_iter(places().map(|(lane, output)| received(registers, view, collective, lane, output)));
    places().zip(taints).for_each(|((lane, output), taint)| registers.set(outputs[output], lane, taint));
}
