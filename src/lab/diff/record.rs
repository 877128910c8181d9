//! What a run's marks have shown. It holds no more values than the blueprint has.

use crate::device::Geometry;
use crate::emu::{Thread, coordinates};
use crate::field::{Blueprint, Value};
use crate::ptx::ast::{Mark, MarkKind, Place};
use std::collections::HashMap;

/// Where a value was seen.
#[derive(Debug)]
pub struct Site {
    pub thread: Thread,
    /// The index that its mark gave it. A word of the output has none.
    pub element: Option<u64>,
    pub place: Place,
}

/// A thread, as the linear indices of its block and of itself.
pub type Who = (u64, usize);

pub struct Seen {
    item: u64,
    /// How often the thread had already marked this element of this item.
    turn: u32,
    who: Who,
    element: u64,
    /// Where its place is kept.
    place: usize,
    pub value: Value,
}

pub struct Recording<'a> {
    blueprint: &'a Blueprint,
    geometry: Geometry,
    stages: Vec<Vec<Seen>>,
    /// The item that each thread last named.
    items: HashMap<Who, u64>,
    /// By the offset of a statement in its text.
    places: HashMap<usize, Place>,
    /// Who last wrote to each word of the output, and where.
    writers: Vec<Option<(Who, usize)>>,
    pub broken_mark: Option<String>,
}

impl<'a> Recording<'a> {
    pub fn new(blueprint: &'a Blueprint, geometry: Geometry) -> Self {
        Self {
            blueprint,
            geometry,
            stages: blueprint.stages.iter().map(|_| Vec::new()).collect(),
            items: HashMap::new(),
            places: HashMap::new(),
            writers: vec![None; blueprint.output.as_ref().map_or(0, Vec::len)],
            broken_mark: None,
        }
    }

    pub fn expected_values(&self) -> usize {
        self.blueprint.stages.iter().map(|stage| stage.values.len()).sum()
    }

    /// The blueprint's place for the stage of a mark, if the mark's last operand passes `is_number` where it must.
    pub fn stage_of(&self, mark: &Mark, is_number: impl Fn(u64) -> bool) -> Option<usize> {
        self.blueprint
            .stages
            .iter()
            .position(|stage| mark.kind.names(&stage.name).is_some_and(|own| own.is_none_or(&is_number)))
    }

    fn remember(&mut self, place: &Place) -> usize {
        self.places.entry(place.span.start).or_insert_with(|| place.clone());
        place.span.start
    }

    pub fn thread(&self, (block, index): Who) -> Thread {
        Thread { block: coordinates(block, self.geometry.grid), index }
    }

    /// Notes what a thread has shown at a stage mark or an item mark. Fails if the mark is malformed.
    pub fn note(&mut self, mark: &Mark, who: Who, operands: &[u64]) -> Result<(), String> {
        match (&mark.kind, self.stage_of(mark, |number| operands.last() == Some(&number))) {
            (MarkKind::Item, _) => _ = self.items.insert(who, operands[0]),
            (MarkKind::Stage { form, numbered, .. }, Some(stage)) => {
                let value = Value::in_form(form, &operands[1..operands.len() - usize::from(*numbered)])
                    .ok_or_else(|| format!("a stage's form is {}", Value::FORMS))?;
                let (item, place) = (self.items.get(&who).copied().unwrap_or(0), self.remember(&mark.place));
                if self.stages[stage].len() <= self.blueprint.stages[stage].values.len() {
                    self.stages[stage].push(Seen { item, turn: 0, who, element: operands[0], place, value });
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn note_broken(&mut self, place: &Place, who: Who, message: &str) {
        if self.broken_mark.is_none() {
            self.broken_mark = Some(format!("{place}: {}: {message}", self.thread(who)));
        }
    }

    pub fn note_write(&mut self, word: u64, who: Who, place: &Place) {
        if word < self.writers.len() as u64 {
            self.writers[word as usize] = Some((who, self.remember(place)));
        }
    }

    /// A stage's values in the blueprint's order. What a loop marks again with no `@item` comes after all of its
    /// turn before.
    pub fn take_in_order(&mut self, stage: usize) -> Vec<Seen> {
        let mut seen = std::mem::take(&mut self.stages[stage]);
        let identity = |seen: &Seen| (seen.item, seen.who, seen.element);
        seen.sort_by_key(identity);
        for again in seen.chunk_by_mut(|one, next| identity(one) == identity(next)) {
            again.iter_mut().zip(0..).for_each(|(seen, turn)| seen.turn = turn);
        }
        seen.sort_by_key(|seen| (seen.item, seen.turn));
        seen
    }

    pub fn site(&self, seen: &Seen) -> Site {
        Site { thread: self.thread(seen.who), element: Some(seen.element), place: self.places[&seen.place].clone() }
    }

    pub fn writer(&self, word: usize) -> Option<Site> {
        let (who, place) = self.writers[word]?;
        Some(Site { thread: self.thread(who), element: None, place: self.places[&place].clone() })
    }
}
