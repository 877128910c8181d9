//! Collects the values that a kernel's marks show during a run, and sorts them into the blueprint's order.
//!
//! Each stage keeps at most one value more than the blueprint has, so an endless loop cannot exhaust the memory.

use crate::device::Geometry;
use crate::emu::{Thread, coordinates};
use crate::field::{Blueprint, Stage, Value};
use crate::ptx::ast::{Mark, MarkKind, Place};
use std::collections::HashMap;

/// The thread and the source line that produced a value.
#[derive(Debug)]
pub struct Site {
    pub thread: Thread,
    /// The element index in the `@stage` mark. A word of the output buffer has none.
    pub element: Option<u64>,
    pub place: Place,
}

/// A thread: the linear index of its block in the grid, and its linear index in that block.
pub type ThreadId = (u64, usize);

/// One value that a `@stage` mark showed.
pub struct Seen {
    /// The item, such as a transform, from the thread's latest `@item` mark, or else 0.
    item: u64,
    /// How often the thread had already marked this element of this item.
    iteration: u32,
    thread_id: ThreadId,
    thread: Thread,
    element: u64,
    /// The mark's key in `Recording::places`.
    place: usize,
    pub value: Value,
}

/// Everything that one run has shown.
pub struct Recording<'a> {
    blueprint: &'a Blueprint,
    /// The geometry of the launch that is being recorded.
    pub geometry: Geometry,
    /// The values for each stage of the blueprint.
    stages: Vec<Vec<Seen>>,
    /// The operand of the latest `@item` mark of each thread.
    items: HashMap<ThreadId, u64>,
    /// The source location of each recorded statement, by its byte offset in the linked PTX.
    places: HashMap<usize, Place>,
    /// For each word of the output, the thread that last wrote it and the key of that statement in `places`.
    writers: Vec<Option<(Thread, usize)>>,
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

    /// The index of the blueprint stage that `mark` belongs to. For a numbered mark, `is_number` selects the stage's
    /// number.
    pub fn stage_of(&self, mark: &Mark, is_number: impl Fn(u64) -> bool) -> Option<usize> {
        let is_named = |stage: &Stage| mark.kind.names(&stage.name).is_some_and(|number| number.is_none_or(&is_number));
        self.blueprint.stages.iter().position(is_named)
    }

    fn remember(&mut self, place: &Place) -> usize {
        self.places.entry(place.span.start).or_insert_with(|| place.clone());
        place.span.start
    }

    pub fn thread(&self, (block, index): ThreadId) -> Thread {
        Thread { block: coordinates(block, self.geometry.grid), index }
    }

    /// Records the operands that a thread has at a `@stage` or `@item` mark. Fails if the mark is malformed.
    pub fn note(&mut self, mark: &Mark, thread_id: ThreadId, operands: &[u64]) -> Result<(), String> {
        match (&mark.kind, self.stage_of(mark, |number| operands.last() == Some(&number))) {
            (MarkKind::Item, _) => _ = self.items.insert(thread_id, operands[0]),
            (MarkKind::Stage { form, numbered, .. }, Some(stage)) => {
                let value = Value::in_form(form, &operands[1..operands.len() - usize::from(*numbered)])
                    .ok_or_else(|| format!("a stage's form is {}", Value::FORMS))?;
                let (item, place) = (self.items.get(&thread_id).copied().unwrap_or(0), self.remember(&mark.place));
                if self.stages[stage].len() <= self.blueprint.stages[stage].values.len() {
                    let (thread, element) = (self.thread(thread_id), operands[0]);
                    self.stages[stage].push(Seen { item, iteration: 0, thread_id, thread, element, place, value });
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Records a `@range` or `@no-wrap` mark that does not hold, if it is the first.
    pub fn note_broken(&mut self, place: &Place, thread_id: ThreadId, message: &str) {
        if self.broken_mark.is_none() {
            self.broken_mark = Some(format!("{place}: {}: {message}", self.thread(thread_id)));
        }
    }

    /// Records a write to the output word with this index. Indices outside the expected output are ignored.
    pub fn note_write(&mut self, word: u64, thread_id: ThreadId, place: &Place) {
        if word < self.writers.len() as u64 {
            self.writers[word as usize] = Some((self.thread(thread_id), self.remember(place)));
        }
    }

    /// Removes a stage's values, sorted into the blueprint's order: by item, thread and element. If a loop marks the
    /// same element again without a new `@item`, all threads' values of one iteration come before those of the next.
    pub fn take_in_order(&mut self, stage: usize) -> Vec<Seen> {
        let mut seen = std::mem::take(&mut self.stages[stage]);
        let identity = |seen: &Seen| (seen.item, seen.thread_id, seen.element);
        seen.sort_by_key(identity);
        for again in seen.chunk_by_mut(|one, next| identity(one) == identity(next)) {
            again.iter_mut().zip(0..).for_each(|(seen, count)| seen.iteration = count);
        }
        seen.sort_by_key(|seen| (seen.item, seen.iteration));
        seen
    }

    pub fn site(&self, seen: &Seen) -> Site {
        let Seen { thread, element, place, .. } = *seen;
        Site { thread, element: Some(element), place: self.places[&place].clone() }
    }

    /// The last write to the output word with this index, if it was recorded.
    pub fn writer(&self, word: usize) -> Option<Site> {
        let (thread, place) = self.writers[word]?;
        Some(Site { thread, element: None, place: self.places[&place].clone() })
    }
}
