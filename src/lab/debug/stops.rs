//! Breakpoints and watchpoints: their list, and the commands that change it.

use super::expression::{Condition, Reader};
use super::format::Format;
use super::watch::Watch;
use super::{Outcome, Session};
use crate::emu::{Cluster, Global, Words, lanes_of};
use std::collections::BTreeMap;

/// One of the operations at which a breakpoint stops.
struct Site {
    /// The condition, parsed in this operation's scope, since names differ between scopes.
    condition: Option<Condition>,
    /// The number of the frame to select.
    frame: usize,
}

enum Trigger {
    Break(BTreeMap<usize, Site>),
    Watch(Watch),
}

struct Stop {
    description: String,
    trigger: Trigger,
    once: bool,
    is_enabled: bool,
    hits: u64,
    /// The number of coming hits that do not stop the kernel.
    ignored: u64,
}

impl Stop {
    fn kind(&self) -> &'static str {
        if matches!(self.trigger, Trigger::Watch(_)) { "Watchpoint" } else { "Breakpoint" }
    }

    /// Counts a hit, and returns whether it stops the kernel.
    fn count_hit(&mut self) -> bool {
        self.hits += 1;
        let stops = self.ignored == 0;
        self.ignored = self.ignored.saturating_sub(1);
        stops
    }
}

/// Why the kernel stops, and the lane and the frame to show.
pub struct Hit {
    /// The start of the message.
    pub why: String,
    pub lane: usize,
    pub frame: usize,
}

/// The keys of `all` that a list such as `1 3-5` names, or all of them if it is empty. `what` says what they number.
pub fn numbered<T>(all: &BTreeMap<u32, T>, list: &str, what: &str) -> Outcome<Vec<u32>> {
    let mut numbers = if list.is_empty() { all.keys().copied().collect() } else { Vec::new() };
    for word in list.split_whitespace() {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
        let before = numbers.len();
        numbers.extend(all.keys().filter(|number| range.as_ref().is_some_and(|range| range.contains(*number))));
        if numbers.len() == before {
            return Err(format!("there is no {what} {word}"));
        }
    }
    Ok(numbers)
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
        let stop = Stop { description, trigger, once, is_enabled: true, hits: 0, ignored: 0 };
        let reply = format!("{} {}: {}\n", stop.kind(), self.last_number, stop.description);
        self.all.insert(self.last_number, stop);
        reply
    }

    pub fn add_watch(&mut self, description: String, watch: Watch) -> String {
        self.add(description, Trigger::Watch(watch), false)
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.all.keys().copied()
    }

    /// Deletes the stops whose numbers are listed, or all stops if the list is empty.
    pub fn delete(&mut self, list: &str) -> Outcome {
        let numbers = numbered(&self.all, list, "breakpoint")?;
        self.all.retain(|number, _| !numbers.contains(number));
        Ok(String::new())
    }

    /// Enables or disables the stops whose numbers are listed, or all stops if the list is empty.
    pub fn enable(&mut self, list: &str, is_enabled: bool) -> Outcome {
        for number in numbered(&self.all, list, "breakpoint")? {
            self.all.entry(number).and_modify(|stop| stop.is_enabled = is_enabled);
        }
        Ok(String::new())
    }

    /// The `ignore` command, whose text is `NUMBER COUNT`.
    pub fn ignore(&mut self, text: &str) -> Outcome {
        let (number, count) = text.split_once(' ').ok_or("give a breakpoint's number and a count: `ignore 1 10`")?;
        let stop = number.parse().ok().and_then(|number| self.all.get_mut(&number));
        let stop = stop.ok_or(format!("there is no breakpoint {number}"))?;
        stop.ignored = count.parse().map_err(|_| format!("`{count}` is not a whole number"))?;
        Ok(match stop.ignored {
            0 => format!("{} {number} stops at its next hit.\n", stop.kind()),
            1 => format!("{} {number} ignores its next hit.\n", stop.kind()),
            count => format!("{} {number} ignores its next {count} hits.\n", stop.kind()),
        })
    }

    pub fn list(&self) -> String {
        let line = |(number, stop): (_, &Stop)| {
            let disabled = if stop.is_enabled { "" } else { "; disabled" };
            let ignored = if stop.ignored > 0 { format!("; ignores the next {}", stop.ignored) } else { String::new() };
            format!("{number:<4}{}; hits: {}{disabled}{ignored}\n", stop.description, stop.hits)
        };
        let text: String = self.all.iter().map(line).collect();
        if text.is_empty() { "There is no breakpoint or watchpoint.\n".into() } else { text }
    }

    /// The watchpoints that are enabled.
    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        let enabled = self.all.values().filter(|stop| stop.is_enabled);
        enabled.filter_map(|stop| if let Trigger::Watch(watch) = &stop.trigger { Some(watch) } else { None })
    }

    /// Checks whether a breakpoint stops any of `lanes` at the operation `at`, and counts the hit. If several lanes
    /// qualify, the reader's own is preferred. A condition that cannot be evaluated always stops the kernel.
    pub fn breaks(&mut self, reader: Reader, at: usize, lanes: u32) -> Option<Hit> {
        let (number, hit) = self.all.iter_mut().filter(|(_, stop)| stop.is_enabled).find_map(|(&number, stop)| {
            let Trigger::Break(sites) = &stop.trigger else { return None };
            let &Site { ref condition, frame } = sites.get(&at)?;
            let holds = |lane| condition.as_ref().map_or(Ok(true), |test| test.holds(reader.in_lane(lane)));
            let candidates = lanes_of(lanes & 1 << reader.focus.lane).chain(lanes_of(lanes));
            let (lane, held) = candidates.map(|lane| (lane, holds(lane))).find(|(_, held)| *held != Ok(false))?;
            let why = match held {
                Ok(_) => stop.count_hit().then(|| format!("Breakpoint {number}, "))?,
                Err(reason) => format!("The condition of breakpoint {number} failed: {reason}\nIn "),
            };
            Some((number, Hit { why, lane, frame }))
        })?;
        if self.all[&number].once {
            self.all.remove(&number);
        }
        Some(hit)
    }

    /// Reads the watched memory that `cluster` can see, and reports nothing. So a restart or a `set` is not a hit.
    pub fn note_values(&mut self, cluster: &Cluster<Words>, global: &Global) {
        for stop in self.all.values_mut() {
            if let Trigger::Watch(watch) = &mut stop.trigger {
                watch.change(cluster, global);
            }
        }
    }

    /// Reads the watched memory that `cluster` can see. Returns a report if any of it has changed since the last check.
    pub fn changes(&mut self, cluster: &Cluster<Words>, global: &Global) -> Option<String> {
        let mut text = String::new();
        for (number, stop) in self.all.iter_mut().filter(|(_, stop)| stop.is_enabled) {
            let Trigger::Watch(watch) = &mut stop.trigger else { continue };
            if let Some(change) = watch.change(cluster, global).filter(|_| stop.count_hit()) {
                text += &format!("Watchpoint {number}: {}\n{change}", stop.description);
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
        let frames = |at: usize| self.places.frames.at(self.grid.program.operations[at].statement);
        let here = || self.position().map(|at| (at, if self.selected < frames(at).len() { self.selected } else { 0 }));
        let found = if place.is_empty() { here().into_iter().collect() } else { self.find(place)? };
        let mut sites = BTreeMap::new();
        let mut refusal = "the thread has exited, so give a place".to_owned();
        for (at, frame) in found {
            let level = frames(at).len().saturating_sub(frame + 1);
            let statement = self.grid.program.operations[at].statement;
            let side = |text: &str| self.scope_at(statement, level).expression(text, Format::default());
            // Skip any copy of the place in which one of the condition's registers does not exist.
            match condition.map(|text| Condition::parse(text, side)).transpose() {
                Ok(condition) => _ = sites.insert(at, Site { condition, frame }),
                Err(reason) => refusal = reason,
            }
        }
        let first = sites.iter().find_map(|(&at, site)| {
            let line = frames(at).into_iter().rev().nth(site.frame).filter(|_| site.frame > 0).and_then(|it| it.at);
            self.place_text(at, line)
        });
        let first = first.ok_or(refusal)?;
        let others = if sites.len() > 1 { format!(", and {} more places", sites.len() - 1) } else { String::new() };
        Ok(self.stops.add(format!("{text} at {first}{others}").trim().to_owned(), Trigger::Break(sites), once))
    }
}
