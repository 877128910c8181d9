//! Plonky3's Poseidon2 at widths 12 and 8, behind the hash interface.
//!
//! A row is hashed by `PaddingFreeSponge`, with a capacity of four lanes. A node is `TruncatedPermutation` of its two
//! children. The permutation has 4 full rounds, 22 partial rounds and 4 more full rounds, with the S-box x^7.
//!
//! | module | holds |
//! |---|---|
//! | [`constants`] | the round constants and the two matrices |
//! | [`mod@reference`] | the permutation by its definition |
//! | [`cpu`], [`sums`] | the vectorised permutation, and the unreduced sums that it computes with |
//! | [`table`] | the constants in the form that the kernel in `csrc/hash/poseidon2.cu` needs |

mod constants;
mod cpu;
pub mod reference;
mod sums;
mod table;

use super::sponge::{self, GROUP, Sponge};
use super::{
    Cost, DIGEST_WORDS, Digest, DigestKind, Entry, HashFunction, HashKernels, Input, Operation, PAIR_WORDS,
    Permutation, Rows, State,
};
use crate::field::{Blueprint, Element, Formula, WideSample};
use constants::{HALF_ROUNDS, PARTIAL_ROUNDS, ROUNDS};
use std::ops::Range;
use std::sync::LazyLock;

/// Poseidon2 with a state of `WIDTH` elements, which is 8 or 12.
pub struct Poseidon2<const WIDTH: usize>;

impl<const WIDTH: usize> Poseidon2<WIDTH> {
    const RATE: usize = WIDTH - DIGEST_WORDS;

    /// The kernel's stages and output for one input. The stages are the inputs of each round's S-boxes.
    fn stages<F: Element>(&self, input: Input, words: &[F]) -> Formula<F> {
        let mut stages = vec![Vec::new(); ROUNDS];
        let output = self.follow(input, words, |state, _| {
            reference::permute::<F, WIDTH>(state, |round, inputs| stages[round].extend(inputs))
        });
        Formula { stages: (1..).map(|round| format!("sbox-{round}")).zip(stages).collect(), output }
    }
}

impl<const WIDTH: usize> Sponge for Poseidon2<WIDTH> {
    fn rate(&self, operation: Operation) -> usize {
        if operation == Operation::Compress { PAIR_WORDS } else { Self::RATE }
    }

    fn first_state(&self, _: usize) -> State {
        State::default()
    }

    /// There is no padding, so a short block leaves the rest of the rate as it was.
    #[inline(always)]
    fn absorb_block<F: Element>(&self, state: &mut State<F>, count: usize, element: impl Fn(usize) -> F) {
        (0..PAIR_WORDS).filter(|&lane| lane < count).for_each(|lane| state[lane] = element(lane));
    }

    /// The lanes that the last block does not overwrite.
    fn saved_lanes(&self, total_words: usize) -> Range<usize> {
        (total_words - 1) % Self::RATE + 1..WIDTH
    }

    fn digest_lane(&self) -> usize {
        0
    }

    fn permute_one(&self, state: &mut State) {
        cpu::permute::<WIDTH>(state);
    }

    fn permute_group(&self, states: &mut [State; GROUP]) {
        cpu::permute_group::<WIDTH>(states);
    }
}

impl<const WIDTH: usize> HashFunction for Poseidon2<WIDTH> {
    fn name(&self) -> &'static str {
        if WIDTH == 12 { "poseidon2" } else { "poseidon2-w8" }
    }

    fn digest_kind(&self) -> DigestKind {
        DigestKind::Elements
    }

    fn block_words(&self) -> usize {
        Self::RATE
    }

    fn saved_words(&self, total_words: usize) -> usize {
        self.saved_lanes(total_words).len()
    }

    fn table(&self) -> &[u64] {
        static TABLES: [LazyLock<Vec<u64>>; 2] = [LazyLock::new(table::of::<8>), LazyLock::new(table::of::<12>)];
        &TABLES[usize::from(WIDTH == 12)]
    }

    fn hash_row(&self, operation: Operation, row: &[u64]) -> Digest {
        sponge::hash_row(self, operation, row)
    }

    fn hash_rows(&self, operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
        sponge::hash_rows(self, operation, matrix, row_words, digests);
    }

    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        sponge::absorb(self, rows, input, states, output);
    }

    fn kernels(&self) -> &dyn HashKernels {
        self
    }

    fn permutation(&self) -> Option<&dyn Permutation> {
        Some(self)
    }
}

impl<const WIDTH: usize> HashKernels for Poseidon2<WIDTH> {
    fn module_name(&self) -> String {
        self.name().to_owned()
    }

    fn entries(&self) -> &'static [Entry] {
        &[Entry { name: "poseidon2", row_threads: 1 }]
    }

    fn wide_levels(&self) -> Option<u32> {
        Some(1)
    }

    fn reference(&self, operation: Operation, row: &[u64]) -> Digest {
        self.sponge(operation, row, |state, _| reference::permute::<_, WIDTH>(state, |_, _| {}))
    }

    fn blueprint(&self, _: Entry, row: &[u64]) -> Blueprint {
        self.stages(Input::Row, row).blueprint(|word| word)
    }

    fn data_only_digest(&self, row: &[u64]) -> Digest {
        self.sponge(Operation::HashElements, row, |_, _| {})
    }

    /// An S-box has two squares of three wide products, and two products of four.
    fn cost(&self) -> Cost {
        Cost::WideProducts(14.0 * (2 * HALF_ROUNDS * WIDTH + PARTIAL_ROUNDS) as f64)
    }
}

impl<const WIDTH: usize> Permutation for Poseidon2<WIDTH> {
    fn width(&self) -> usize {
        WIDTH
    }

    fn permute(&self, states: &mut [u64]) {
        sponge::permute_all(self, states, WIDTH);
    }

    fn formula(&self, _: Entry, input: Input, words: &[WideSample]) -> Formula<WideSample> {
        self.stages(input, words)
    }
}
