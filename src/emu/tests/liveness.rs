//! Tests of liveness against the obvious algorithm.

use crate::emu::flow::{liveness, successors};
use crate::emu::program::{Action, Guard, Operation, Slot};
use crate::emu::slot_set::SlotSet;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use std::collections::{BTreeMap, BTreeSet};

#[test]
fn liveness_of_random_programs_equals_a_search_from_each_read() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for _ in 0..100 {
        // The slots are far apart, so that the sets have several levels.
        let slots: Vec<Slot> = (0..12).map(|_| rng.random_range(0..5000)).collect();
        let operation = |_| {
            let [guard, input, output] = [(); 3].map(|()| slots[rng.random_range(0..slots.len())]);
            let guard = rng.random_bool(0.4).then_some(Guard { slot: guard, negated: false });
            let (action, outputs) = match rng.random_range(0..12) {
                0 => (Action::Exit, Vec::new()),
                1..4 => (Action::Branch(rng.random_range(0..40)), Vec::new()),
                _ => (Action::Nothing, vec![output]),
            };
            Operation { action, guard, inputs: vec![input], outputs, statement: 0 }
        };
        let operations: Vec<_> = (0..40).map(operation).collect();
        let is_live = |slot: Slot, start: usize| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(at) = pending.pop() {
                if operations[at].reads().any(|read| read == slot) {
                    return operations.iter().any(|operation| operation.outputs.contains(&slot));
                }
                if !operations[at].outputs.contains(&slot) && seen.insert(at) {
                    pending.extend(successors(&operations, at));
                }
            }
            false
        };

        let (blocks, mut expected_firsts) = (liveness(&operations), BTreeMap::new());
        for block in &blocks {
            for &slot in &slots {
                assert_eq!(block.live_in.contains(slot), is_live(slot, block.range.start));
                let after = successors(&operations, block.range.end - 1).any(|next| is_live(slot, next));
                assert_eq!(block.live_out.contains(slot), after);
                if after {
                    expected_firsts.entry(slot).or_insert(block.range.start);
                }
            }
        }
        let (sets, mut firsts) = (blocks.iter().map(|block| (&block.live_out, block.range.start)), BTreeMap::new());
        SlotSet::first_holders(sets, |slot, start| assert!(firsts.insert(slot, start).is_none()));
        assert_eq!(firsts, expected_firsts);
    }
}
