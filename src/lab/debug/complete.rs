//! Completes the word that the user is typing at the prompt.

use super::Session;
use super::commands::{Command, TOPICS};
use super::syntax::is_in_name;
use crate::emu::spelling;
use std::path::Path;

/// The ways to name a function: `ns::step` and `step` both stand for `ns::step<2>`.
fn spellings(symbol: &str) -> Vec<String> {
    let full = spelling::spelled(symbol);
    let plain = full.split('<').next().unwrap_or_default();
    let mut names = vec![plain.to_owned(), plain.rsplit("::").next().unwrap_or_default().to_owned()];
    // A lambda has no name that could be typed.
    names.retain(|name| name.chars().all(is_in_name));
    names
}

impl Session<'_> {
    /// The labels, stages, functions and files. A file ends in the colon that its line follows.
    fn place_names(&self) -> Vec<String> {
        let labels = self.grid.program.kernel.labels.iter();
        // The linker adds `$` and a number to each label that it copies. nvcc's labels start with a `$`.
        let labels =
            labels.map(|label| label.rsplit_once('$').filter(|(it, _)| !it.is_empty()).map_or(&**label, |it| it.0));
        let mut names = Vec::from_iter(labels.chain(self.places.stages.iter().copied()).map(str::to_owned));
        names.extend(self.places.functions().iter().flat_map(|symbol| spellings(symbol)));
        let files = self.places.files();
        names.extend(files.iter().filter_map(|file| Some(format!("{}:", Path::new(&**file).file_name()?.display()))));
        names
    }

    /// Everything that may follow the words `before`, whatever it starts with.
    fn candidates(&self, before: &[&str]) -> Vec<String> {
        let owned = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| name.to_owned()));
        let numbers = |numbers: &mut dyn Iterator<Item = u32>| Vec::from_iter(numbers.map(|number| number.to_string()));
        let commands = || Command::all().map(|command| command.names[0].to_owned()).collect();
        let names = || self.scope().map(|scope| scope.names()).unwrap_or_default();
        let Some((command, arguments)) = before.split_first() else { return commands() };
        let Ok(command) = Command::named(command.split('/').next().unwrap_or_default()) else { return Vec::new() };
        match (command.names[0], arguments) {
            ("help", []) => commands(),
            ("info", []) => owned(&TOPICS),
            ("stage", []) | ("next" | "break" | "tbreak" | "until", ["stage"]) => owned(&self.places.stages),
            ("next", []) => owned(&["stage"]),
            ("break" | "tbreak", _) if arguments.contains(&"if") => names(),
            ("break" | "tbreak", [_]) => owned(&["if"]),
            ("list", []) => [self.place_names(), owned(&["ptx"])].concat(),
            ("break" | "tbreak" | "until" | "disassemble", []) | ("list", ["ptx"]) => self.place_names(),
            ("x" | "watch", []) => [names(), owned(&["shared", "global", "local", "const"])].concat(),
            ("set", []) => [names(), owned(&["lanes"])].concat(),
            ("print" | "lanes" | "limbs" | "x" | "watch" | "set" | "display" | "info", _) => names(),
            ("undisplay", _) | ("delete" | "disable" | "enable", ["display", ..]) => {
                numbers(&mut self.displays.numbers())
            }
            ("delete" | "disable" | "enable", []) => [numbers(&mut self.stops.numbers()), owned(&["display"])].concat(),
            ("delete" | "disable" | "enable", _) | ("ignore", []) => numbers(&mut self.stops.numbers()),
            _ => Vec::new(),
        }
    }

    /// Completes the last word of `line`. Returns the byte offset at which that word starts, and the sorted words that
    /// could replace it.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let word_start = line.trim_end_matches(|c: char| !c.is_whitespace()).len();
        let mut candidates = self.candidates(&Vec::from_iter(line[..word_start].split_whitespace()));
        // A stage or a file may have a `-` in its name. In an expression, the name starts after the last sign.
        let name_start = line.trim_end_matches(is_in_name).len();
        let is_whole = word_start == 0 || candidates.iter().any(|name| name.starts_with(&line[word_start..]));
        let start = if is_whole { word_start } else { name_start };
        candidates.retain(|name| name.starts_with(&line[start..]));
        candidates.sort_unstable();
        candidates.dedup();
        (start, candidates)
    }
}
