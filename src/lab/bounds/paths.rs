//! Follows a branch on the data, in the proof of a primitive.
//!
//! The emulator can branch only on a constant. So when a predicate that guards a branch depends on the data, the run
//! picks a value for it, and that choice becomes a [premise](super::terms::Terms::premises) of the rest of the proof.
//! The proof is then repeated for every other sequence of choices.

use super::domain::{Ranges, State, get};
use super::interval::Interval;
use super::memory::Word;
use crate::emu::domain::Row;
use crate::emu::program::{Action, Operation, Program, Slot};
use crate::emu::{Domain, lanes_of};
use crate::ptx::ast::Type;

/// The most branches on the data in one run. A loop whose end the prover cannot see reaches this.
const MAX_CHOICES: usize = 64;

/// The choices of one run, which must have a single active thread and no reused slots.
#[derive(Clone, Default)]
pub struct Path {
    /// The slots of the predicates that guard something other than arithmetic.
    guards: Vec<Slot>,
    /// The value of each such predicate in turn. A run that needs more appends `false`.
    choices: Vec<bool>,
    /// How many of the choices the run has used.
    used: usize,
}

impl Path {
    pub fn first(program: &Program) -> Self {
        let others = program.operations.iter().filter(|operation| !matches!(operation.action, Action::Compute(_)));
        Self { guards: others.filter_map(|operation| Some(operation.guard?.slot)).collect(), ..Self::default() }
    }

    /// The path to run after this one has been run, if there is another.
    pub fn next(mut self) -> Option<Self> {
        self.choices.truncate(self.choices.iter().rposition(|&choice| !choice)?);
        self.choices.push(true);
        Some(Self { used: 0, ..self })
    }
}

impl State {
    /// Makes the predicates that `operation` has just computed constants, if they guard a branch.
    pub(super) fn choose_path(&mut self, operation: &Operation, rows: &mut [Row<Word>], lanes: u32) {
        for (&slot, lane) in operation.outputs.iter().flat_map(|slot| lanes_of(lanes).map(move |lane| (slot, lane))) {
            let word = get(rows, slot, lane);
            if word.is_constant() || !self.path.as_ref().is_some_and(|path| path.guards.contains(&slot)) {
                continue;
            }
            let (word, predicate) = (self.term(word), Type::for_range(0, 1));
            let (holds, solver) = (self.terms.wrap(word, predicate), &mut self.ledger.solver);
            let forced =
                (0..2).find(|&value| solver.proves_quickly(&mut self.terms, holds, Interval::new(value, value)));
            let path = self.path.as_mut().expect("it has guards");
            if path.used == MAX_CHOICES {
                return self.ledger.undecided(&format!("the data decides more than {MAX_CHOICES} branches in a row"));
            }
            let choice = forced.map(|value| value == 1).unwrap_or_else(|| {
                path.used += 1;
                path.choices.resize(path.choices.len().max(path.used), false);
                let choice = path.choices[path.used - 1];
                let premise = if choice { self.terms.offset(holds, -1) } else { self.terms.complement(0, holds) };
                self.terms.premises.push(premise);
                choice
            });
            rows[slot as usize].0[lane] = Ranges::constant(choice.into());
        }
    }
}
