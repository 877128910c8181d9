//! The expressions that are shown each time the kernel stops.

use super::format::Format;
use super::stops::numbered;
use super::{Outcome, Session};
use std::collections::BTreeMap;

struct Display {
    /// The expression is looked up again at each stop, since a primitive's names mean other registers in each copy.
    text: String,
    /// The format as it was typed, without its slash.
    suffix: String,
    is_enabled: bool,
}

#[derive(Default)]
pub struct Displays {
    all: BTreeMap<u32, Display>,
    last_number: u32,
}

impl Displays {
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.all.keys().copied()
    }

    /// Deletes the displays whose numbers are listed, or all of them if the list is empty.
    pub fn delete(&mut self, list: &str) -> Outcome {
        let numbers = numbered(&self.all, list, "display")?;
        self.all.retain(|number, _| !numbers.contains(number));
        Ok(String::new())
    }

    pub fn enable(&mut self, list: &str, is_enabled: bool) -> Outcome {
        for number in numbered(&self.all, list, "display")? {
            self.all.entry(number).and_modify(|display| display.is_enabled = is_enabled);
        }
        Ok(String::new())
    }

    pub fn list(&self) -> String {
        let line = |(number, Display { text, suffix, is_enabled }): (_, &Display)| {
            let slash = if suffix.is_empty() { "" } else { "/" };
            format!("{number}: display{slash}{suffix} {text}{}\n", if *is_enabled { "" } else { "; disabled" })
        };
        self.all.iter().map(line).collect()
    }
}

impl Session<'_> {
    /// Shows a display as `print` does, or as `x` does if its format has a count.
    fn show_display(&self, number: u32, Display { text, suffix, .. }: &Display) -> Outcome {
        let format = Format::parse(suffix)?;
        let shown = if format.count.is_some() { self.examine(text, format) } else { self.print(text, format) };
        Ok(shown?.lines().map(|line| format!("{number}: {line}\n")).collect())
    }

    /// Shows the displays that are enabled, and that have a value where the thread in focus is.
    pub(super) fn show_displays(&self) -> String {
        let enabled = self.displays.all.iter().filter(|(_, display)| display.is_enabled);
        enabled.filter_map(|(&number, display)| self.show_display(number, display).ok()).collect()
    }

    pub(super) fn add_display(&mut self, text: &str, suffix: &str) -> Outcome {
        let display = Display { text: text.to_owned(), suffix: suffix.to_owned(), is_enabled: true };
        let reply = self.show_display(self.displays.last_number + 1, &display)?;
        self.displays.last_number += 1;
        self.displays.all.insert(self.displays.last_number, display);
        Ok(reply)
    }
}
