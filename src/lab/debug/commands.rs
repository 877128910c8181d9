//! Parses a command line and calls the code for it. A new command needs an entry in `help.txt` and an arm in
//! [`Session::execute`].

use super::resume::Goal;
use super::show::Format;
use super::{Focus, Outcome, Session};
use crate::emu::LANES;

/// The text of `help`, which is also the list of commands. Blank lines separate its entries. An entry's first line has
/// the command's name and aliases, joined by commas, and then its arguments.
const HELP: &str = include_str!("help.txt");

/// One entry of [`HELP`].
struct Command {
    /// The name, and then the aliases.
    names: Vec<&'static str>,
    has_arguments: bool,
    help: &'static str,
}

impl Command {
    fn parse(help: &'static str) -> Self {
        let heading = help.lines().next().unwrap_or_default();
        let names = heading.split(", ").map(|name| name.split_once(' ').map_or(name, |(name, _)| name)).collect();
        Self { names, has_arguments: heading.replace(", ", ",").contains(' '), help }
    }

    /// The command that has `typed` as a name, or else the only one that has a name that starts with `typed`.
    fn named(typed: &str) -> Outcome<Self> {
        let typed = typed.to_lowercase();
        let mut found: Vec<_> = HELP.trim_end().split("\n\n").map(Self::parse).collect();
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
        let name = &self.grid.program.kernel.name;
        let (blocks, threads) = (self.grid.geometry.blocks(), self.grid.geometry.threads());
        format!("{name}: {blocks} x {threads} threads. `help` lists the commands.\n{}", self.location())
    }

    fn info(&self, topic: &str, format: Format) -> Outcome {
        let (topic, rest) = topic.split_once(' ').unwrap_or((topic, ""));
        let topics = ["registers", "warps", "breakpoints", "stages", "args", "watchpoints", "threads"];
        Ok(match topics.into_iter().find(|name| !topic.is_empty() && name.starts_with(&topic.to_lowercase())) {
            Some("registers") if rest.is_empty() => self.registers(format),
            Some("registers") => self.print(&rest.split_whitespace().collect::<Vec<_>>().join(","), format)?,
            Some("warps" | "threads") => self.warps(),
            Some("breakpoints" | "watchpoints") => self.stops.list(),
            Some("stages") => self.places.stages.join(", ") + "\n",
            Some(_) => self.arguments(),
            None => return Err(format!("`info` shows {}", topics[..5].join(", "))),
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
        let (format, text) = match rest.trim().strip_prefix('/') {
            Some(rest) => rest.split_once(' ').unwrap_or((rest, "")),
            None => ("", rest.trim()),
        };
        let format = Format::parse(format)?;
        let focus = self.focus;
        let Command { names, has_arguments, .. } = Command::named(typed)?;
        let reply = match names[0] {
            "history" => (1..).zip(&self.history).map(|(number, line)| format!("{number:>4}  {line}\n")).collect(),
            "quit" => return Ok(None),
            // gdb gives `continue 3` and `frame 1` a meaning that they do not have here, so do not ignore an argument.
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
            "until" => self.resume(1, |session| session.places.find(text).map(Goal::Operations))?,
            "continue" => self.resume(1, |_| Ok(Goal::Never))?,
            "run" => self.restart().resume(1, |_| Ok(Goal::Never))?,
            "restart" => self.restart().location(),
            name @ ("break" | "tbreak") => self.add_breakpoint(text, name == "tbreak")?,
            "watch" => self.add_watchpoint(text, format.bytes.unwrap_or(8))?,
            "delete" => self.stops.delete(text)?,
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
            "where" => self.backtrace(),
            "help" if text.is_empty() => HELP.replace("\n\n", "\n"),
            "help" => format!("{}\n", Command::named(text)?.help),
            name => unreachable!("`{name}` is in the help, but has no code"),
        };
        Ok(Some(reply))
    }
}
