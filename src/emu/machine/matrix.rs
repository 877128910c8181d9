//! Executes the collectives that work on matrices. `program::matrix` says where each element lies.

use super::warp::Warp;
use crate::emu::domain::Domain;
use crate::emu::lanes::LANES;
use crate::emu::program::{Arrange, Multiply, Operation};

impl<D: Domain> Warp<D> {
    /// Sets each output of every lane to `result(input, lane, output)`, where `input` reads an input of any lane. A
    /// result of `None` depends on unknown words.
    fn set_all(
        &mut self,
        operation: &Operation,
        result: impl Fn(&dyn Fn((usize, usize)) -> D::Word, usize, usize) -> Option<D::Word>,
    ) {
        let inputs = Vec::from_iter(operation.inputs.iter().map(|&slot| self.rows[slot as usize]));
        for (output, &slot) in operation.outputs.iter().enumerate() {
            for lane in 0..LANES {
                let word = result(&|(lane, input)| inputs[input].0[lane], lane, output);
                self.set(slot, lane, word.unwrap_or(D::undefined()));
            }
        }
    }

    pub fn arrange(&mut self, operation: &Operation, arrange: Arrange) {
        self.set_all(operation, |input, lane, output| match arrange.sources(lane, output) {
            [(low, 0), (high, 1)] if low == high => Some(input(low)),
            halves => {
                let [low, high] = halves.map(|(word, half)| Some(D::known(input(word))? >> (16 * half) & 0xFFFF));
                Some(D::constant(high? << 16 | low?))
            }
        });
    }

    pub fn multiply(&mut self, operation: &Operation, multiply: Multiply) {
        self.set_all(operation, |input, lane, output| {
            let (c, pairs) = multiply.sources(lane, output);
            let mut words = [[0; 2]; 8];
            for (words, [a, b]) in words.iter_mut().zip(pairs) {
                *words = [D::known(input(a))?, D::known(input(b))?];
            }
            Some(D::constant(multiply.result(D::known(input(c))?, words.into_iter())))
        });
    }
}
