//! The commands that show registers, memory and source, and do not change the kernel's state.

use super::expression::{Expression, Term};
use super::{Focus, Outcome, Session};
use crate::emu::program::{Address, Home};
use crate::emu::{Domain, LANES, Location, State, Words};
use crate::field::Value;
use crate::ptx::ast::{Class, MarkKind, Operand, Space, Statement, Type};

/// The most values that `x` shows.
const MAX_VALUES: u64 = 1 << 16;

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The `/COUNT FORMAT SIZE` suffix of a command, as in gdb: `/8xg` means 8 values, in hexadecimal, of 8 bytes each.
#[derive(Clone, Copy, Default)]
pub struct Format {
    count: Option<u64>,
    letter: Option<char>,
    pub bytes: Option<u64>,
}

impl Format {
    pub fn parse(text: &str) -> Outcome<Self> {
        let letters = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &text[..text.len() - letters.len()];
        let mut format = Self::default();
        if !digits.is_empty() {
            let count = digits.parse().ok().filter(|&count| count <= MAX_VALUES);
            format.count = Some(count.ok_or(format!("the count must be at most {MAX_VALUES}"))?);
        }
        for letter in letters.chars() {
            match (letter, "bhwg".find(letter)) {
                (_, Some(size)) => format.bytes = Some(1 << size),
                ('x' | 'd' | 'u', _) => format.letter = Some(letter),
                _ => return Err(format!("`{letter}` is not a format (x, d, u) or a size (b, h, w, g)")),
            }
        }
        Ok(format)
    }

    /// Formats a value. With a format letter, its low `bits` bits are shown as hexadecimal, signed or unsigned.
    fn show(self, value: i128, bits: u8) -> String {
        let read = |low| Type::for_range(low, bits).value(value as u64);
        match self.letter {
            Some('x') => format!("{:#01$x}", read(0), 2 + usize::from(bits).div_ceil(4)),
            Some('d') => read(-1).to_string(),
            Some(_) => read(0).to_string(),
            None => value.to_string(),
        }
    }
}

/// Lays out values of `bits` bits in rows of 8, or of 4 if they are wider than 32 bits. `label` gives a row's label
/// from the index of its first value.
fn rows(cells: &[String], bits: u8, label: impl Fn(usize) -> String) -> String {
    let across = if bits > 32 { 4 } else { 8 };
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    let row = |(index, row): (usize, &[String])| {
        label(index * across) + &row.iter().map(|cell| format!("  {cell:>width$}")).collect::<String>() + "\n"
    };
    cells.chunks(across).enumerate().map(row).collect()
}

impl Session<'_> {
    fn expression(&self, text: &str) -> Outcome<Expression> {
        Expression::parse(text, self.grid, self.statement())
    }

    /// Evaluates an address, `[SPACE] EXPRESSION`. The default state space is that of the first variable in the
    /// expression. If there is no variable either, the address is generic.
    pub(super) fn address(&self, text: &str) -> Outcome<Location> {
        let text = text.replace(['[', ']'], " ");
        let (first, rest) = text.trim().split_once([' ', ':', '+']).unwrap_or((text.trim(), "0"));
        let (space, expression) = match Space::named(first) {
            Some(space) => (Some(space), self.expression(rest)?),
            None => (None, self.expression(&text)?),
        };
        let address = Address {
            space: space.or(expression.space()),
            offset: 0,
            is_tagged: false,
            reach: crate::emu::program::Reach::Unranked,
        };
        Ok(address.resolve(expression.value(self.block(), self.focus, false) as u64))
    }

    /// Two lines: an operation's place in the source, and its PTX text.
    pub(super) fn describe(&self, at: usize) -> String {
        let Some(place) = self.grid.program.place(at) else { return "the end of a function\n".into() };
        format!("{place}\n    {}\n", self.grid.program.text(place))
    }

    /// Which thread is in focus, and where it is.
    pub(super) fn location(&self) -> String {
        let Focus { block, warp, lane } = self.focus;
        let who = format!("block {block}, warp {warp}, lane {lane} (thread {})", self.focus.thread());
        let Some(at) = self.position() else { return format!("{who} has exited.\n") };
        format!("{who} at {}{}", self.describe(at), self.marked_value(at).unwrap_or_default())
    }

    /// If `at` is a stage mark, a line that shows the field element which the thread in focus holds there.
    fn marked_value(&self, at: usize) -> Option<String> {
        let Statement::Mark(mark) = self.grid.program.statement(at)? else { return None };
        let MarkKind::Stage { name, form, numbered } = &mark.kind else { return None };
        let terms = mark.operands.iter().filter_map(|operand| Term::of(operand, &self.grid.program));
        let mut bits: Vec<_> = terms.map(|term| term.value(self.block(), self.focus, false) as u64).collect();
        let number = bits.pop_if(|_| *numbered).map_or(String::new(), |number| number.to_string());
        Some(format!("    {name}{number}[{}] = {}\n", bits[0], Value::in_form(form, &bits[1..])?))
    }

    /// One line of `print`: `NAME = VALUE`.
    fn print_one(&self, name: &str, format: Format) -> Outcome {
        let expression = self.expression(name)?;
        let value = expression.value(self.block(), self.focus, false);
        let ty = expression.ty();
        let bits = ty.map_or(64, |ty| ty.bits.min(64));
        let [hex, signed] = ['x', 'd'].map(|letter| Format { letter: Some(letter), ..format }.show(value, bits));
        Ok(match ty.map(|ty| ty.class) {
            _ if format.letter.is_some() => format!("{name} = {}\n", format.show(value, bits)),
            None if value >= 0 => format!("{name} = {value} ({value:#x})\n"),
            Some(Class::Predicate) => format!("{name} = {value}\n"),
            Some(Class::Bits) if signed.starts_with('-') => format!("{name} = {value} ({hex}, signed {signed})\n"),
            _ => format!("{name} = {value} ({hex})\n"),
        })
    }

    pub(super) fn print(&self, text: &str, format: Format) -> Outcome {
        text.split(',').map(|name| self.print_one(name.trim(), format)).collect()
    }

    /// The `lanes` command: an expression's value in every lane of the warp in focus.
    pub(super) fn lanes(&self, text: &str, format: Format) -> Outcome {
        let expression = self.expression(text)?;
        let bits = expression.ty().map_or(64, |ty| ty.bits.min(64));
        let lanes = (self.grid.geometry.threads() as usize - self.focus.warp * LANES).min(LANES);
        let cell = |lane| format.show(expression.value(self.block(), Focus { lane, ..self.focus }, false), bits);
        let cells: Vec<_> = (0..lanes).map(cell).collect();
        Ok(rows(&cells, bits, |lane| format!("lane {lane:>2}:")))
    }

    /// The `limbs` command: several registers as one field element. A single NAME that is not a register stands for
    /// `NAME0` to `NAME3`.
    pub(super) fn limbs(&self, text: &str) -> Outcome {
        let mut names: Vec<_> =
            text.split([' ', ',', '{', '}']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        if names.len() == 1 && self.expression(&format!("{}3", names[0])).is_ok() && self.expression(&names[0]).is_err()
        {
            names = (0..4).map(|limb| format!("{}{limb}", names[0])).collect();
        }
        let bits = names.iter().map(|name| Ok(self.expression(name)?.value(self.block(), self.focus, true) as u64));
        let bits = bits.collect::<Outcome<Vec<_>>>()?;
        let value = ["limbs", "gauss", "u64"].into_iter().find_map(|form| Value::in_form(form, &bits));
        let value = value.ok_or("`limbs` takes four limbs, the two parts of the Gaussian form, or one u64")?;
        Ok(format!("{} = {value}\n    in decimal {}\n", names.join(" "), value.residue()))
    }

    /// The `x` command: values from memory.
    pub(super) fn examine(&self, text: &str, format: Format) -> Outcome {
        let at = self.address(text)?;
        let (bytes, count) = (format.bytes.unwrap_or(8), format.count.unwrap_or(4));
        let read = |count| self.block().bytes(at, count * bytes, (self.focus.warp, self.focus.lane), &self.global);
        // Without a count, show four values, or as many as there are before the memory ends.
        let memory = (1..=count).rev().take(if format.count.is_some() { 1 } else { 4 }).map(read).reduce(Result::or);
        let format = Format { letter: format.letter.or(Some('x')), ..format };
        let cell = |word: &[u8]| format.show(little_endian(word).into(), 8 * bytes as u8);
        let cells: Vec<_> = memory.unwrap_or(Ok(Vec::new()))?.chunks(bytes as usize).map(cell).collect();
        let location = |index: usize| Location { address: at.address + index as u64 * bytes, ..at };
        Ok(rows(&cells, 8 * bytes as u8, |index| self.grid.describe(location(index), &self.global) + ":"))
    }

    /// The `info registers` command: the registers of the innermost function. A register that still holds the
    /// emulator's fill pattern has not been written, and is left out.
    pub(super) fn registers(&self, format: Format) -> String {
        let kernel = &self.grid.program.kernel;
        let mut text = String::new();
        for scope in kernel.scopes_at(self.statement()) {
            let locals = scope.registers.iter().map(|&id| (kernel.registers[id].source_name(), Operand::Register(id)));
            for (name, operand) in scope.aliases.iter().map(|(name, actual)| (&**name, actual.clone())).chain(locals) {
                let unwritten =
                    matches!(operand, Operand::Register(id) if self.is_unwritten(self.grid.program.registers[id]));
                text.extend(self.print(name, format).ok().filter(|_| !unwritten));
            }
            if scope.function.is_some() {
                break;
            }
        }
        if text.is_empty() { "No register has been written.\n".into() } else { text }
    }

    fn is_unwritten(&self, slot: u32) -> bool {
        self.block().word(self.focus.warp, slot, self.focus.lane) == Words::undefined()
    }

    pub(super) fn carry(&self) -> String {
        let flag = *self.grid.program.registers.last().expect("the flag is there");
        if self.is_unwritten(flag) {
            return "The carry flag has not been set.\n".into();
        }
        let bit = |lane| (self.block().word(self.focus.warp, flag, lane) & 1).to_string();
        let all: String = (0..LANES).map(bit).collect();
        format!("carry = {} (after a subtraction, 1 means no borrow)\nlanes 0 to 31: {all}\n", bit(self.focus.lane))
    }

    /// The `info warps` command: a line for each group of lanes that are at the same instruction.
    pub(super) fn warps(&self) -> String {
        let mut text = String::new();
        for warp in 0..self.block().warps() {
            let mark = if warp == self.focus.warp { '*' } else { ' ' };
            for path in self.block().paths(warp) {
                let place = self.grid.program.place(self.places.visible(path.at));
                let state = match path.state {
                    State::Ready | State::GaveWay => "ready",
                    State::AtCollective => "waits for lanes",
                    State::AtBarrier | State::Arrived(_) => "waits at a barrier",
                    State::AtCluster => "waits for the cluster",
                };
                let place = place.map_or("the end of a function".into(), ToString::to_string);
                let count = path.lanes.count_ones();
                text += &format!("{mark} warp {warp:<3}{count:>2} lanes {:#010x}  {state} at {place}\n", path.lanes);
            }
            if self.block().paths(warp).is_empty() {
                text += &format!("{mark} warp {warp:<3}has exited\n");
            }
        }
        text
    }

    pub(super) fn arguments(&self) -> String {
        let parameters = self.grid.program.layout.parameters.iter().enumerate();
        let line = |(index, home): (_, &Home)| {
            let value = self.grid.argument(home);
            let buffer = self.global.buffer(value).map(|buffer| format!(", a buffer of {} bytes", buffer.bytes()));
            format!("arg{index}  {} = {value} ({value:#x}){}\n", home.name, buffer.unwrap_or_default())
        };
        parameters.map(line).collect()
    }

    pub(super) fn backtrace(&self) -> String {
        let scopes = self.grid.program.kernel.scopes_at(self.statement());
        let functions = scopes.filter_map(|scope| scope.function.as_ref()).enumerate();
        self.location() + &functions.map(|(depth, name)| format!("#{depth}  in {name}\n")).collect::<String>()
    }

    /// The `list` command: 11 lines of linked PTX around a place, or around the thread in focus.
    pub(super) fn list(&self, text: &str) -> Outcome {
        let at = if text.is_empty() { self.position() } else { self.places.find(text)?.first().copied() };
        let line = |at: Option<usize>| Some(self.grid.program.place(at?)?.line as usize);
        let middle = line(at).ok_or("the thread is not at a source line, so give a place")?;
        let arrow = |number| if Some(number) == line(self.position()) { "=>" } else { "  " };
        let lines = (1..).zip(self.grid.program.source.text.lines()).skip(middle.saturating_sub(6)).take(11);
        Ok(lines.map(|(number, text)| format!("{} {number:<6}{text}\n", arrow(number))).collect())
    }
}
