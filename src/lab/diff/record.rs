//! Records what one run of a kernel shows: the values at its marks, who wrote its output, and a mark that does not hold.

use super::order::{Seen, Stages, ThreadId};
use crate::device::Geometry;
use crate::emu::{Thread, coordinates};
use crate::field::{Blueprint, Value};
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

/// A marked value, its thread, and the mark's key in `Recording::places`.
type Marked = (Value, Thread, usize);

/// Everything that one run has shown.
pub struct Recording {
    /// The geometry of the launch that is being recorded.
    pub geometry: Geometry,
    pub stages: Stages<Marked>,
    /// The source location of each recorded statement, by its byte offset in the linked PTX.
    places: HashMap<usize, Place>,
    /// For each word of the output, the thread that last wrote it and the key of that statement in `places`.
    writers: Vec<Option<(Thread, usize)>>,
    pub broken_mark: Option<String>,
}

impl Recording {
    pub fn new(blueprint: &Blueprint, geometry: Geometry) -> Self {
        Self {
            geometry,
            stages: Stages::new(
                blueprint.stages.iter().map(|stage| (stage.name.clone(), stage.values.len())).collect(),
            ),
            places: HashMap::new(),
            writers: vec![None; blueprint.output.as_ref().map_or(0, Vec::len)],
            broken_mark: None,
        }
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
        match (&mark.kind, self.stages.stage_of(mark, |number| operands.last() == Some(&number))) {
            (MarkKind::Item, _) => self.stages.start_item(thread_id, operands[0]),
            (MarkKind::Stage { form, numbered, .. }, Some(stage)) => {
                let value = Value::in_form(form, &operands[1..operands.len() - usize::from(*numbered)])
                    .ok_or_else(|| format!("a stage's form is {}", Value::FORMS))?;
                let marked = (value, self.thread(thread_id), self.remember(&mark.place));
                self.stages.push(stage, thread_id, operands[0], marked);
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

    pub fn site(&self, &Seen { element, value: (_, thread, place), .. }: &Seen<Marked>) -> Site {
        Site { thread, element: Some(element), place: self.places[&place].clone() }
    }

    /// The last write to the output word with this index, if it was recorded.
    pub fn writer(&self, word: usize) -> Option<Site> {
        let (thread, place) = self.writers[word]?;
        Some(Site { thread, element: None, place: self.places[&place].clone() })
    }
}
