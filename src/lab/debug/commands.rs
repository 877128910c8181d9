//! The commands: their names, their help, and what each calls.

use super::resume::Goal;
use super::show::Format;
use super::{Focus, Outcome, Session};
use crate::emu::LANES;

/// Each command's names, arguments and help. Any beginning of a name will do if only one command has it.
const COMMANDS: [(&[&str], &str, &str); 24] = [
    (&["step", "s", "stepi", "si"], "[N]", "Execute one PTX instruction of the thread in focus, or N."),
    (&["next", "n", "ni"], "[N]", "Go to the next source line, over primitives and calls. `next stage` is `stage`."),
    (&["stage", "ns"], "[NAME]", "Go to the first mark of the next stage, or to the next mark of the stage NAME."),
    (&["finish", "fin"], "", "Go to the end of the present primitive or function."),
    (&["until", "u", "advance"], "PLACE", "Go to a place, as `break` names it."),
    (&["continue", "c"], "", "Run to a breakpoint, a watchpoint, a fault or the end. Ctrl-C interrupts."),
    (&["run", "r"], "", "Restart, and continue."),
    (&["restart", "start"], "", "Go back to before the first instruction. Breakpoints stay."),
    (
        &["break", "b"],
        "[PLACE] [if CONDITION]",
        "Stop any warp at a label, a stage, a primitive, LINE, FILE:LINE or *LINE of the linked text.\n\
         A condition compares sums of products of registers, numbers, `thread`, `lane`, `warp`, `block`, `carry`\n\
         and, at a stage, `index` and `number`, and joins them with && and ||: \
         `break shift if index == 9 && thread == 33`.",
    ),
    (&["tbreak", "tb"], "[PLACE] [if CONDITION]", "The same, once."),
    (
        &["watch"],
        "[/SIZE] ADDRESS",
        "Stop when memory changes. SIZE is b, h, w or g, and g by default. `x` explains ADDRESS.",
    ),
    (&["delete", "d"], "[NUMBERS]", "Delete these breakpoints and watchpoints, or all."),
    (&["block"], "[N]", "Choose a block by its linear index."),
    (&["warp"], "[N]", "Choose a warp of the block."),
    (&["lane"], "[N]", "Choose a lane of the warp."),
    (&["thread", "t"], "[N]", "Choose a thread of the block."),
    (&["print", "p"], "[/x|d|u] EXPRESSION, ...", "Show registers. Inside a primitive, its own names work too."),
    (&["lanes"], "[/x|d|u] EXPRESSION", "Show a register in every lane of the warp."),
    (&["limbs"], "X0 X1 X2 X3", "Show four registers as limbs and as a field element. `limbs x` means x0 to x3."),
    (&["carry"], "", "Show the carry flag."),
    (
        &["x"],
        "[/COUNT x|d|u b|h|w|g] ADDRESS",
        "Show memory. ADDRESS is a sum with a variable, a pointer parameter or argN in it, or follows `shared`,\n\
         `global`, `local` or `const`: `x/8xg arg0 + 64`, `x/4dw shared 0x100`.",
    ),
    (&["info", "i"], "registers|warps|breakpoints|stages|args", "List these."),
    (&["list", "l"], "[PLACE]", "Show the linked PTX around the focus or a place."),
    (&["where", "bt", "backtrace", "frame", "f"], "", "Show where the focus is, and in which functions."),
];
const OTHERS: [(&[&str], &str, &str); 3] = [
    (&["history"], "", "List the commands so far. At the prompt, the arrow keys and Ctrl-R recall them."),
    (&["help", "h", "?"], "[COMMAND]", "Show this. At the prompt, an empty line repeats the last command."),
    (&["quit", "q", "exit"], "", "Leave."),
];

pub enum Reply {
    Text(String),
    Quit,
}

/// The first name of the command that was typed.
fn command_named(typed: &str) -> Outcome<&'static str> {
    let (all, typed) = (COMMANDS.iter().chain(&OTHERS).map(|(names, ..)| names), typed.to_lowercase());
    let exact = all.clone().find(|names| names.contains(&&*typed));
    let begun: Vec<_> =
        all.filter(|names| names.iter().any(|name| name.starts_with(&typed))).map(|names| names[0]).collect();
    match (exact, &begun[..]) {
        (Some(names), _) => Ok(names[0]),
        (None, [only]) => Ok(only),
        (None, []) => Err(format!("there is no command `{typed}`; `help` lists them")),
        _ => Err(format!("`{typed}` could be {}", begun.join(" or "))),
    }
}

fn help(topic: &str) -> Outcome {
    let wanted = (!topic.is_empty()).then(|| command_named(topic)).transpose()?;
    let commands = COMMANDS.iter().chain(&OTHERS).filter(|(names, ..)| wanted.is_none_or(|name| name == names[0]));
    let entry = |(names, arguments, help): &(&[&str], &str, &str)| {
        format!("{}\n    {}\n", format!("{} {arguments}", names.join(", ")).trim_end(), help.replace('\n', "\n    "))
    };
    Ok(commands.map(entry).collect())
}

/// A number, or `otherwise` if there is no text.
fn number<T: std::str::FromStr>(text: &str, otherwise: T) -> Outcome<T> {
    if text.is_empty() { Ok(otherwise) } else { text.parse().map_err(|_| format!("`{text}` is not a whole number")) }
}

impl Session<'_> {
    /// What to show before the first command.
    pub fn greeting(&self) -> String {
        let (name, geometry) = (&self.grid.program.kernel.name, self.grid.geometry);
        let (blocks, threads) = (geometry.blocks(), geometry.threads());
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

    /// Does what one line says. `#` starts a comment.
    pub fn execute(&mut self, line: &str) -> Outcome<Reply> {
        let line = line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        if line.is_empty() {
            return Ok(Reply::Text(String::new()));
        }
        self.history.push(line.clone());
        let (typed, rest) = line.split_at(line.find([' ', '/']).unwrap_or(line.len()));
        let (format, text) = match rest.trim().strip_prefix('/') {
            Some(rest) => rest.split_once(' ').unwrap_or((rest, "")),
            None => ("", rest.trim()),
        };
        let (format, focus) = (Format::parse(format)?, self.focus);
        let reply = match command_named(typed)? {
            // gdb gives `continue 3` and `frame 1` a meaning, so they must not pass for the bare commands.
            name if !text.is_empty()
                && COMMANDS.iter().any(|(names, takes, _)| names[0] == name && takes.is_empty()) =>
            {
                return Err(format!("`{name}` takes no argument, and a line holds one command"));
            }
            "step" => number(text, 1).and_then(|count| self.resume(count.min(1), |_| Ok(Goal::Steps(count))))?,
            "next" if let Some(name) = text.strip_prefix("stage") => {
                self.resume(1, |own| own.next_stage(name.trim()))?
            }
            "next" => self.resume(number(text, 1)?, |own| Ok(own.next_line()))?,
            "stage" => self.resume(1, |own| own.next_stage(text))?,
            "finish" => self.resume(1, |own| Ok(own.end_of_function()))?,
            "until" => self.resume(1, |own| own.places.find(text).map(Goal::Operations))?,
            "continue" => self.resume(1, |_| Ok(Goal::Never))?,
            name @ ("run" | "restart") => {
                self.restart();
                if name == "run" { self.resume(1, |_| Ok(Goal::Never))? } else { self.location() }
            }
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
            "history" => (1..).zip(&self.history).map(|(number, line)| format!("{number:>4}  {line}\n")).collect(),
            "help" => help(text)?,
            _ => return Ok(Reply::Quit),
        };
        Ok(Reply::Text(reply))
    }
}
