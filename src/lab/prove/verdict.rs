//! Compares the values that a kernel has shown with the expected ones, once all its launches have run.

use super::outcome::{Outcome, Site, Verdict};
use super::run::{Event, Run, whole};
use super::session::{Checked, Expected};
use crate::emu::{Thread, coordinates};
use crate::field::Sample;
use crate::lab::bounds::{Memory, State};
use crate::lab::diff::expected::STORE;
use crate::lab::diff::order::ThreadId;

/// A proof that a wrong kernel would pass with a chance above 2^this is undecided.
const MAX_LOG_CHANCE: f64 = -40.0;

impl<const N: usize> Run<'_, N> {
    /// The verdict for a value that is not proved.
    fn doubt(&self, state: &State, stage: &str, reason: String, event: Option<(ThreadId, Event)>) -> Checked {
        let site = event.and_then(|((block, index), Event { site, launch })| {
            let thread = Thread { block: coordinates(block, self.grids[launch as usize]), index };
            Some(Site { place: state.ledger.line(site)?.place, thread: Some(thread) })
        });
        let outcome = Outcome {
            stage: Some(stage.into()),
            site,
            left_over: self.left_over.clone(),
            ..Outcome::undecided(reason)
        };
        Checked { outcome, matrix: None }
    }

    /// Compares every stage, and then the output.
    pub fn compare(&mut self, state: &mut State, memory: &Memory) -> Checked {
        let (Expected { formula, outputs, .. }, mut degree) = (self.expected, 0f64);
        let mut fault = |actual: Option<Sample<N>>, expected: &Sample<N>, may_be_loose: bool| {
            degree = degree.max(expected.degree).max(actual.map_or(0.0, |actual| actual.degree));
            let is_right = actual.is_some_and(|actual| actual.value == expected.value);
            if is_right { may_be_loose.then_some("be below p") } else { Some("have the right value") }
        };
        for (index, (name, values)) in formula.stages.iter().enumerate() {
            let seen = self.stages.take_in_order(index);
            if seen.len() != values.len() {
                return self.doubt(state, name, "it has another number of values than the blueprint".into(), None);
            }
            for (seen, expected) in seen.iter().zip(values) {
                if let Some(what) = fault(Some(seen.value.sample), expected, seen.value.may_be_loose) {
                    let reason = format!("element {} is not shown to {what}", seen.element);
                    return self.doubt(state, name, reason, Some((seen.thread_id, seen.value.event)));
                }
            }
        }
        let mut rows = Vec::new();
        for (word, (address, expected)) in outputs.iter().zip(&formula.output).enumerate() {
            let stored = whole(state, memory.pair(*address));
            let may_be_loose = stored.is_some_and(|(_, term)| !self.is_canonical(state, term));
            if let Some(what) =
                fault(stored.and_then(|stored| self.value_of(state, memory, stored)), expected, may_be_loose)
            {
                let reason = format!("word {word} of the output is not shown to {what}");
                return self.doubt(state, STORE, reason, self.writers.get(address).copied());
            }
            rows.push(stored.and_then(|stored| self.rows.get(&stored)).cloned());
        }
        let log_chance = Sample::<N>::log_chance(degree);
        if log_chance > MAX_LOG_CHANCE {
            let reason = format!(
                "its polynomials have a degree of up to 2^{:.0}, too high for a random point to tell",
                degree.log2()
            );
            return Checked { outcome: Outcome::undecided(reason), matrix: None };
        }
        let covered = match formula.stages.len() {
            0 => "at the output".to_owned(),
            1 => "at 1 stage and the output".to_owned(),
            count => format!("at {count} stages and the output"),
        };
        Checked {
            outcome: Outcome { log_chance: Some(log_chance), ..Outcome::new(Verdict::Proved, covered) },
            matrix: rows.into_iter().collect(),
        }
    }
}
