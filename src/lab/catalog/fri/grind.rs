//! `fri-grind`: the launches before and after the hash in a search for a proof of work. An item stands for one witness's digest.

use crate::Hash;
use crate::device::{LaunchSpec, Limits};
use crate::lab::catalog::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::ops::fri::MODULE;
use crate::ops::fri::grind::Puzzle;
use crate::ops::hash::DIGEST_WORDS;

const FIRST_WITNESS: u64 = 1000;
const NO_ARITHMETIC: &str = "it only writes and compares words, and the hash's kernel does the arithmetic";

pub struct Grind;

fn puzzle() -> Puzzle {
    Puzzle { hash: Hash::Blake3, message: vec![1, 2, 3, 4, 5], slot: 2, word: 3, mask: 0b1011 }
}

impl BuiltIn for Grind {
    fn name(&self) -> String {
        "fri-grind".into()
    }

    fn module_name(&self) -> String {
        MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: DIGEST_WORDS, few: 70, many: 1 << 18 }
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let (puzzle, count) = (puzzle(), input.len() / DIGEST_WORDS);
        let buffers = vec![HostBuffer::output(count * puzzle.message.len() + 1), HostBuffer::new(Role::In, input)];
        (buffers, vec![puzzle.candidates_launch(FIRST_WITNESS, count), puzzle.search_launch(count)])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let Puzzle { message, slot, word, mask, .. } = puzzle();
        let with = |witness| [&message[..slot], &[witness], &message[slot + 1..]].concat();
        let found = input.chunks(DIGEST_WORDS).position(|digest| digest[word] & mask == 0);
        let messages = (FIRST_WITNESS..).take(input.len() / DIGEST_WORDS).flat_map(with);
        Some(messages.chain([found.map_or(u64::MAX, |index| index as u64)]).collect())
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::Skip(NO_ARITHMETIC)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::Skip(NO_ARITHMETIC)
    }
}
