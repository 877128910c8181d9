//! Parses a command line and calls the code for it. A new command needs an entry in `help.txt` and an arm in
//! [`Session::execute`].

use super::format::Format;
use super::resume::Goal;
use super::{Focus, Outcome, Session};
use crate::emu::{LANES, spelling};

/// The text of `help`, which is also the list of commands. Blank lines separate its entries. An entry's first line has
/// the command's name and aliases, joined by commas, and then its arguments.
const HELP: &str = include_str!("help.txt");

/// What `info` shows. A prefix means the first topic that has it.
pub const TOPICS: [&str; 10] =
    ["registers", "warps", "breakpoints", "stages", "args", "variables", "locals", "display", "watchpoints", "threads"];

/// One entry of [`HELP`].
pub struct Command {
    /// The name, and then the aliases.
    pub names: Vec<&'static str>,
    has_arguments: bool,
    help: &'static str,
}

impl Command {
    fn parse(help: &'static str) -> Self {
        let heading = help.lines().next().unwrap_or_default();
        let names = heading.split(", ").map(|name| name.split_once(' ').map_or(name, |(name, _)| name)).collect();
        Self { names, has_arguments: heading.replace(", ", ",").contains(' '), help }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        HELP.trim_end().split("\n\n").map(Self::parse)
    }

    /// The command that has `typed` as a name, or else the only one that has a name that starts with `typed`.
    pub fn named(typed: &str) -> Outcome<Self> {
        let typed = typed.to_lowercase();
        let mut found: Vec<_> = Self::all().collect();
        found.retain(|command| command.names.iter().any(|name| name.starts_with(&typed)));
        let names: Vec<_> = found.iter().map(|command| command.names[0]).collect();
        match found.iter().position(|command| command.names.contains(&&*typed) || found.len() == 1) {
            Some(index) => Ok(found.swap_remove(index)),
            None if found.is_empty() => Err(format!("there is no command `{typed}`; `help` lists them")),
            None => Err(format!("`{typed}` could be {}", names.join(" or "))),
        }
    }
}

/// Parses a number. Returns `otherwise` if the text is empty.
fn number<T: std::str::FromStr>(text: &str, otherwise: T) -> Outcome<T> {
    if text.is_empty() { Ok(otherwise) } else { text.parse().map_err(|_| format!("`{text}` is not a whole number")) }
}

impl Session<'_> {
    /// The text to show before the first command.
    pub fn greeting(&self) -> String {
        let name = spelling::spelled(&self.grid.program.kernel.name);
        let damage = self.places.frames.damage.as_ref();
        let note = damage.map(|reason| format!("The module's DWARF cannot be read, and is not used: {reason}\n"));
        let (blocks, threads) = (self.grid.geometry.blocks(), self.grid.geometry.threads());
        format!("{name}: {blocks} x {threads} threads. `help` lists the commands.\n")
            + &note.unwrap_or_default()
            + &self.location()
    }

    fn info(&self, topic: &str, format: Format) -> Outcome {
        let (topic, rest) = topic.split_once(' ').unwrap_or((topic, ""));
        Ok(match TOPICS.into_iter().find(|name| !topic.is_empty() && name.starts_with(&topic.to_lowercase())) {
            Some("registers") if rest.is_empty() => self.registers(format),
            Some("registers") => self.print(&rest.split_whitespace().collect::<Vec<_>>().join(","), format)?,
            Some("warps" | "threads") => self.warps(),
            Some("breakpoints" | "watchpoints") => self.stops.list() + &self.displays.list(),
            Some("display") if self.displays.numbers().next().is_none() => "There is no display.\n".into(),
            Some("display") => self.displays.list(),
            Some("variables") => self.static_variables(),
            Some("locals") => self.locals(format)?,
            Some("stages") => self.places.stages.join(", ") + "\n",
            Some(_) => self.arguments(),
            None => return Err(format!("`info` shows {}", TOPICS[..8].join(", "))),
        })
    }

    /// Executes one command line, in which `#` starts a comment. Returns the text to show, or `None` for `quit`.
    pub fn execute(&mut self, line: &str) -> Outcome<Option<String>> {
        let line = line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        if line.is_empty() {
            return Ok(Some(String::new()));
        }
        self.history.push(line.clone());
        let (typed, rest) = line.split_at(line.find([' ', '/']).unwrap_or(line.len()));
        let (suffix, text) = match rest.trim().strip_prefix('/') {
            Some(rest) => rest.split_once(' ').unwrap_or((rest, "")),
            None => ("", rest.trim()),
        };
        let format = Format::parse(suffix)?;
        let focus = self.focus;
        let Command { names, has_arguments, .. } = Command::named(typed)?;
        let reply = match names[0] {
            "history" => (1..).zip(&self.history).map(|(number, line)| format!("{number:>4}  {line}\n")).collect(),
            "quit" => return Ok(None),
            // gdb gives `continue 3` a meaning that it does not have here, so do not ignore an argument.
            name if !has_arguments && !text.is_empty() => {
                return Err(format!("`{name}` takes no argument, and a line holds one command"));
            }
            "step" => number(text, 1).and_then(|count| self.resume(count.min(1), |_| Ok(Goal::Steps(count))))?,
            "next" if let Some(name) = text.strip_prefix("stage") => {
                self.resume(1, |session| session.next_stage(name.trim()))?
            }
            "next" => self.resume(number(text, 1)?, |session| Ok(session.next_line()))?,
            "stage" => self.resume(1, |session| session.next_stage(text))?,
            "finish" => self.resume(1, |session| Ok(session.end_of_function()))?,
            "until" => self.resume(1, |session| session.find(text).map(Goal::Operations))?,
            "continue" => self.resume(1, |_| Ok(Goal::Never))?,
            "run" => self.restart().resume(1, |_| Ok(Goal::Never))?,
            "restart" => self.restart().stop_report(),
            name @ ("break" | "tbreak") => self.add_breakpoint(text, name == "tbreak")?,
            "watch" => self.add_watchpoint(text, format)?,
            "delete" if let Some(list) = text.strip_prefix("display") => self.displays.delete(list.trim())?,
            "delete" => self.stops.delete(text)?,
            name @ ("disable" | "enable") => match text.strip_prefix("display") {
                Some(list) => self.displays.enable(list.trim(), name == "enable")?,
                None => self.stops.enable(text, name == "enable")?,
            },
            "ignore" => self.stops.ignore(text)?,
            "display" if text.is_empty() => self.show_displays(),
            "display" => self.add_display(text, suffix)?,
            "undisplay" => self.displays.delete(text)?,
            "set" => self.set(text, format)?,
            "block" => self.choose(Focus { block: number(text, focus.block)?, ..focus })?,
            "warp" => self.choose(Focus { warp: number(text, focus.warp)?, ..focus })?,
            "lane" => self.choose(Focus { lane: number(text, focus.lane)?, ..focus })?,
            "thread" => number(text, focus.thread())
                .and_then(|thread| self.choose(Focus { warp: thread / LANES, lane: thread % LANES, ..focus }))?,
            "print" => self.print(text, format)?,
            "lanes" => self.lanes(text, format)?,
            "limbs" => self.limbs(text)?,
            "carry" => self.carry(),
            "x" => self.examine(text, format)?,
            "info" => self.info(text, format)?,
            "list" => self.list(text)?,
            "disassemble" => self.list_ptx(text)?,
            "where" => self.backtrace(),
            "frame" if text.is_empty() => self.backtrace(),
            "frame" => self.select(Some(number(text, 0)?))?,
            "up" => self.select(self.selected.checked_add(number(text, 1)?))?,
            "down" => self.select(self.selected.checked_sub(number(text, 1)?))?,
            "help" if text.is_empty() => HELP.replace("\n\n", "\n"),
            "help" => format!("{}\n", Command::named(text)?.help),
            name => unreachable!("`{name}` is in the help, but has no code"),
        };
        Ok(Some(reply))
    }
}
