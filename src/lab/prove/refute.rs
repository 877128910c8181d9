//! Looks for an input on which a job differs from its reference.

use super::job::Statement;
use super::outcome::{Outcome, Site, Verdict};
use crate::device::Emulator;
use crate::error::{Error, Result};
use crate::field::P;
use crate::lab::bounds::Elements;
use crate::lab::diff::{self, Difference, Mismatch, Probe};
use crate::lab::selftest::Hard;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

impl Statement<'_> {
    fn elements(&self) -> Elements {
        let last = self.assumptions.iter().rfind(|assumption| assumption.buffer == self.input);
        last.expect("the input is unknown").elements
    }

    /// The inputs that a refutation tries, each with the words for it. They all meet the assumption about the input.
    fn concrete_inputs(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        let (mut hard, mut rng) = (Hard::new(1), Xoshiro256PlusPlus::seed_from_u64(1));
        let bytes =
            |word: &mut dyn FnMut() -> u64| (0..self.words(self.input)).flat_map(|_| word().to_le_bytes()).collect();
        let inputs = [
            ("its own input", self.job.buffers[self.input].bytes.clone()),
            ("a random input", bytes(&mut || rng.random())),
            ("an input of edge values", bytes(&mut || hard.word())),
            (
                "an input of the largest values",
                bytes(&mut || if self.elements() == Elements::CANONICAL { P - 1 } else { u64::MAX }),
            ),
        ];
        let Elements { bits, range } = self.elements();
        inputs.into_iter().map(move |(name, mut input): (_, Vec<u8>)| {
            for element in input.chunks_exact_mut(usize::from(bits / 8)) {
                let value = element.iter().rev().fold(0, |high, &byte| high << 8 | i128::from(byte));
                let inside = range.low + (value - range.low).rem_euclid(range.width() + 1);
                element.copy_from_slice(&inside.to_le_bytes()[..usize::from(bits / 8)]);
            }
            (name, input)
        })
    }

    /// Runs the job on a few inputs, as `gptx diff` does, and returns the first fault that it shows.
    pub(super) fn refute(&self, emulator: &Emulator) -> Result<Option<Outcome>> {
        for (name, input) in self.concrete_inputs() {
            let (mut job, blueprint) = (self.job.clone(), self.reference.blueprint(&input)?);
            job.buffers[self.input].bytes = input;
            let refuted = |reason| Outcome::new(Verdict::Refuted, format!("on {name}, {reason}"));
            let outcome = match diff::compare(Probe::Registers(emulator.clone()), &job, &blueprint, false) {
                Ok(diff::Report { difference: Some(difference), .. }) => {
                    let (reason, Difference { stage, mismatch }) = (difference.to_string(), difference);
                    let site = if let Mismatch::Value { site, .. } = mismatch { site } else { None };
                    let site = site.map(|site| Site { place: site.place, thread: Some(site.thread) });
                    Outcome { stage: Some(stage), site, ..refuted(reason) }
                }
                Ok(diff::Report { broken_mark: Some(mark), .. }) => refuted(format!("a mark does not hold: {mark}")),
                Ok(_) => continue,
                // The emulator has stopped, perhaps only at its step limit. The proof meets the same fault, and reports it.
                Err(Error::Check(_) | Error::Resource(_)) => return Ok(None),
                Err(error) => return Err(error),
            };
            return Ok(Some(Outcome { input: Some(job.buffers.swap_remove(self.input).bytes), ..outcome }));
        }
        Ok(None)
    }
}
