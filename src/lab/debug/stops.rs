//! Breakpoints and watchpoints.

use super::expression::Condition;
use super::{Focus, Outcome, Session};
use crate::emu::{Block, Global, Location, Words, lanes_of};
use crate::ptx::ast::Space;
use std::collections::BTreeMap;

/// The memory that a watchpoint watches.
pub struct Watch {
    /// For shared memory, the block that it belongs to.
    block: Option<u64>,
    pub at: Location,
    pub bytes: u64,
}

enum Trigger {
    /// The operations to stop at. Each has the condition parsed in its scope, since names differ between scopes.
    Break(BTreeMap<usize, Option<Condition>>),
    Watch(Watch),
}

struct Stop {
    description: String,
    trigger: Trigger,
    once: bool,
    hits: u64,
    /// For a watchpoint, the value at the last check.
    value: Option<u64>,
}

/// The breakpoints and watchpoints, which share one series of numbers.
#[derive(Default)]
pub struct Stops {
    all: BTreeMap<u32, Stop>,
    last_number: u32,
}

impl Stops {
    fn add(&mut self, description: String, trigger: Trigger, once: bool) -> String {
        self.last_number += 1;
        let kind = if matches!(trigger, Trigger::Watch(_)) { "Watchpoint" } else { "Breakpoint" };
        let reply = format!("{kind} {}: {description}\n", self.last_number);
        self.all.insert(self.last_number, Stop { description, trigger, once, hits: 0, value: None });
        reply
    }

    /// Deletes the stops whose numbers are listed, or all stops if the list is empty.
    pub fn delete(&mut self, numbers: &str) -> Outcome {
        let known = |word: &str| word.parse().ok().filter(|number| self.all.contains_key(number));
        let numbers =
            numbers.split_whitespace().map(|word| known(word).ok_or(format!("there is no breakpoint {word}")));
        let numbers = numbers.collect::<Outcome<Vec<u32>>>()?;
        self.all.retain(|number, _| !numbers.is_empty() && !numbers.contains(number));
        Ok(String::new())
    }

    pub fn list(&self) -> String {
        let line = |(number, stop): (_, &Stop)| format!("{number:<4}{}; hits: {}\n", stop.description, stop.hits);
        let text: String = self.all.iter().map(line).collect();
        if text.is_empty() { "There is no breakpoint or watchpoint.\n".into() } else { text }
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.all.values().filter_map(|stop| if let Trigger::Watch(watch) = &stop.trigger { Some(watch) } else { None })
    }

    /// Forgets the watched values, so that a restart does not count as a change.
    pub fn forget_values(&mut self) {
        self.all.values_mut().for_each(|stop| stop.value = None);
    }

    /// Checks whether a breakpoint stops any of `lanes` at the operation `at`, and counts the hit. Returns the start of
    /// the message, and the lane. If several lanes qualify, the lane of `wanted` is preferred.
    pub fn breaks(&mut self, block: &Block<Words>, wanted: Focus, at: usize, lanes: u32) -> Option<(String, usize)> {
        let (&number, stop, lane) = self.all.iter_mut().find_map(|(number, stop)| {
            let Trigger::Break(operations) = &stop.trigger else { return None };
            let condition = operations.get(&at)?;
            let holds =
                |&lane: &usize| condition.as_ref().is_none_or(|test| test.holds(block, Focus { lane, ..wanted }));
            let lane = lanes_of(lanes & 1 << wanted.lane).chain(lanes_of(lanes)).find(holds)?;
            Some((number, stop, lane))
        })?;
        stop.hits += 1;
        if stop.once {
            self.all.remove(&number);
        }
        Some((format!("Breakpoint {number}, "), lane))
    }

    /// Reads the watched memory that `block` can see. Returns a report if any of it has changed since the last check.
    pub fn changes(&mut self, block: &Block<Words>, global: &Global) -> Option<String> {
        let mut text = String::new();
        for (number, stop) in &mut self.all {
            let Trigger::Watch(watch) = &stop.trigger else { continue };
            if watch.block.is_some_and(|owner| owner != block.index()) {
                continue;
            }
            let Ok(bytes) = block.bytes(watch.at, watch.bytes, (0, 0), global) else { continue };
            let new = super::show::little_endian(&bytes);
            if let Some(old) = stop.value.replace(new).filter(|&old| old != new) {
                stop.hits += 1;
                text += &format!("Watchpoint {number}: {}\n", stop.description);
                text += &format!("  old {old} ({old:#x})\n  new {new} ({new:#x})\n");
            }
        }
        (!text.is_empty()).then_some(text)
    }
}

impl Session<'_> {
    /// Adds a breakpoint from the text `PLACE [if CONDITION]`. Without a place, it is set where the thread in focus is.
    pub(super) fn add_breakpoint(&mut self, text: &str, once: bool) -> Outcome {
        let spaced = format!(" {text}");
        let (place, condition) =
            spaced.split_once(" if ").map_or((text, None), |(place, condition)| (place.trim(), Some(condition)));
        let found = if place.is_empty() { self.position().into_iter().collect() } else { self.places.find(place)? };
        let mut operations = BTreeMap::new();
        let mut refusal = "the thread has exited, so give a place".to_owned();
        for at in found {
            let statement = self.grid.program.operations[at].statement;
            // Skip any copy of the place in which one of the condition's registers does not exist.
            match condition.map(|text| Condition::parse(text, self.grid, statement)).transpose() {
                Ok(condition) => _ = operations.insert(at, condition),
                Err(reason) => refusal = reason,
            }
        }
        let first = operations.keys().find_map(|&at| self.grid.program.place(at)).ok_or(refusal)?;
        let others =
            if operations.len() > 1 { format!(", and {} more places", operations.len() - 1) } else { String::new() };
        Ok(self.stops.add(format!("{text} at {first}{others}").trim().to_owned(), Trigger::Break(operations), once))
    }

    pub(super) fn add_watchpoint(&mut self, text: &str, bytes: u64) -> Outcome {
        let at = self.address(text)?;
        if !matches!(at.space, Space::Global | Space::Shared) {
            return Err("a watchpoint must be in shared or global memory".into());
        }
        self.block().bytes(at, bytes, (0, 0), &self.global)?;
        let block = (at.space == Space::Shared).then_some(self.focus.block);
        let description = format!("{bytes} bytes of {}", self.grid.describe(at, &self.global));
        Ok(self.stops.add(description, Trigger::Watch(Watch { block, at, bytes }), false))
    }
}
