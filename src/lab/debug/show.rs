//! The commands that show registers, memory and threads, and do not change the kernel's state.

use super::expression::Expression;
use super::format::{Format, Number, little_endian, rows};
use super::syntax::Target;
use super::variables::{Shape, Storage, Variable};
use super::{Outcome, Seat, Session};
use crate::emu::program::Home;
use crate::emu::program::RANK_SHIFT;
use crate::emu::{Domain, LANES, Location, State, Words};
use crate::field::Value;
use crate::ptx::ast::{Class, MarkKind, Operand, Origin, Space, Statement, Type};

/// The most elements of an array that `print` shows.
const MAX_ELEMENTS: u64 = 64;

impl Session<'_> {
    fn expression(&self, text: &str, format: Format) -> Outcome<Expression> {
        self.scope()?.expression(text, format)
    }

    /// Evaluates an address in the thread in focus.
    pub(super) fn address(&self, text: &str, format: Format) -> Outcome<(Location, Target)> {
        let target = self.scope()?.target(text, format)?;
        Ok((target.locate(self.reader())?, target))
    }

    /// Describes a location for a message, as in `shared memory at tile + 16`.
    pub(super) fn describe_memory(&self, at: Location) -> String {
        let statement = self.scope().map_or(self.statement(), |scope| scope.statement);
        // A pointer into another block names the same variable there.
        let at =
            if at.space == Space::Shared { Location { address: at.address % (1 << RANK_SHIFT), ..at } } else { at };
        self.variables().describe(at, statement, self.grid, &self.global)
    }

    /// An operation's place in the source. `line` takes the place of its own line, and is that of a frame further out.
    pub(super) fn place_text(&self, at: usize, line: Option<Origin>) -> Option<String> {
        let place = self.grid.program.place(at)?;
        Some(match line.filter(|line| *line != place.origin) {
            Some(line) => format!("{line} (linked line {})", place.line),
            None => place.to_string(),
        })
    }

    /// An operation's place in the source, its PTX text, and the text of `line`, its line of CUDA C.
    fn describe(&self, at: usize, line: Option<Origin>) -> String {
        let program = &self.grid.program;
        let quoted = line.as_ref().and_then(|line| self.quote(line)).unwrap_or_default();
        match self.place_text(at, line).zip(program.place(at)) {
            Some((text, place)) => format!("{text}\n    {}\n{quoted}", program.text(place)),
            None => "the end of a function\n".into(),
        }
    }

    /// Describes the operation that has set off a watchpoint.
    pub(super) fn describe_write(&self, at: usize) -> String {
        let frames = self.places.frames.at(self.grid.program.operations[at].statement);
        self.describe(at, frames.into_iter().rfind(|frame| frame.is_cuda).and_then(|frame| frame.at))
    }

    /// Which thread is in focus, and where it is.
    pub(super) fn location(&self) -> String {
        let seat @ Seat { block, warp, lane } = self.seat();
        let who = format!("block {block}, warp {warp}, lane {lane} (thread {})", seat.thread());
        let Some(at) = self.position() else { return format!("{who} has exited.\n") };
        // The instruction is the thread's, so a frame that waits for a real call is not shown with it.
        let is_own = self.selected_stack().last().is_none_or(|active| active.statement == self.statement());
        let line = self.cuda_line().filter(|_| is_own);
        format!("{who} at {}{}", self.describe(at, line), self.marked_value(at).unwrap_or_default())
    }

    /// What to show when the thread in focus has moved, or the focus has: the location and the displays.
    pub(super) fn stop_report(&self) -> String {
        self.location() + &self.position().map(|_| self.show_displays()).unwrap_or_default()
    }

    /// If `at` is a stage mark, a line that shows the field element which the thread in focus holds there.
    fn marked_value(&self, at: usize) -> Option<String> {
        let Statement::Mark(mark) = self.grid.program.statement(at)? else { return None };
        let MarkKind::Stage { name, form, numbered } = &mark.kind else { return None };
        let terms = mark.operands.iter().filter_map(|operand| Expression::of(operand, &self.grid.program));
        let mut bits: Vec<_> =
            terms.filter_map(|term| Some(term.value(self.reader(), false).ok()?.raw as u64)).collect();
        let number = bits.pop_if(|_| *numbered).map_or(String::new(), |number| number.to_string());
        Some(format!("    {name}{number}[{}] = {}\n", bits[0], Value::in_form(form, &bits[1..])?))
    }

    /// The elements of an array of CUDA C, if `name` is one whose length is known. If its type is not, they are words.
    fn array(&self, name: &str, format: Format) -> Option<String> {
        let named = self.scope().ok()?.find(name).ok().filter(|named| named.is_cuda)?;
        let Expression::Variable(at) = named.value else { return None };
        let ty = match (format.ty(), named.shape) {
            (Some(ty), _) => ty,
            (None, Some(shape)) => shape.scalar().is_none().then_some(shape.element)?,
            (None, None) => {
                if named.bytes?.is_multiple_of(4) {
                    Type::U32
                } else {
                    Type { bits: 8, ..Type::U32 }
                }
            }
        };
        let count = named.bytes? / ty.bytes();
        let bytes = self.reader().bytes(at, count.min(MAX_ELEMENTS) * ty.bytes()).ok()?;
        let cells = bytes.chunks(ty.bytes() as usize).map(|it| format.show(Number::of_type(little_endian(it), ty)));
        let more = (count > MAX_ELEMENTS).then(|| format!("and {} more", count - MAX_ELEMENTS));
        Some(format!("{{{}}}", Vec::from_iter(cells.chain(more)).join(", ")))
    }

    /// One line of `print`: `NAME = VALUE`.
    fn print_one(&self, name: &str, format: Format) -> Outcome {
        let expression = self.expression(name, format)?;
        let array = if matches!(expression, Expression::Variable(_)) { self.array(name, format) } else { None };
        let value = expression.value(self.reader(), false)?;
        Ok(format!("{name} = {}\n", array.unwrap_or_else(|| format.show_fully(value))))
    }

    pub(super) fn print(&self, text: &str, format: Format) -> Outcome {
        text.split(',').map(|name| self.print_one(name.trim(), format)).collect()
    }

    /// The `lanes` command: an expression's value in every lane of the warp in focus.
    pub(super) fn lanes(&self, text: &str, format: Format) -> Outcome {
        let expression = self.expression(text, format)?;
        let lanes = (self.grid.geometry.threads() as usize - self.focus.warp * LANES).min(LANES);
        let values = (0..lanes).map(|lane| expression.value(self.reader().in_lane(lane), false));
        let values = values.collect::<Outcome<Vec<_>>>()?;
        let cells = Vec::from_iter(values.iter().map(|&value| format.show(value)));
        Ok(rows(&cells, values[0].bits(), |lane| format!("lane {lane:>2}:")))
    }

    /// The `limbs` command: several registers as one field element. A single NAME that is not a register stands for
    /// `NAME0` to `NAME3`.
    pub(super) fn limbs(&self, text: &str) -> Outcome {
        let mut names: Vec<_> =
            text.split([' ', ',', '{', '}']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let expression = |name: &str| self.expression(name, Format::default());
        if names.len() == 1 && expression(&format!("{}3", names[0])).is_ok() && expression(&names[0]).is_err() {
            names = (0..4).map(|limb| format!("{}{limb}", names[0])).collect();
        }
        let bits = names.iter().map(|name| Ok(expression(name)?.value(self.reader(), true)?.raw as u64));
        let bits = bits.collect::<Outcome<Vec<_>>>()?;
        let value = ["limbs", "gauss", "u64"].into_iter().find_map(|form| Value::in_form(form, &bits));
        let value = value.ok_or("`limbs` takes four limbs, the two parts of the Gaussian form, or one u64")?;
        Ok(format!("{} = {value}\n    in decimal {}\n", names.join(" "), value.residue()))
    }

    /// The `x` command: values from memory.
    pub(super) fn examine(&self, text: &str, format: Format) -> Outcome {
        let (at, target) = self.address(text, format)?;
        // An array of bytes is usually storage for something wider.
        let known = target.element.filter(|element| element.bits > 8);
        let unknown = if format.letter == Some('f') { Type { class: Class::Float, bits: 32 } } else { Type::U64 };
        let ty = format.ty().or(known).unwrap_or(unknown);
        let (bytes, count) = (ty.bytes(), format.count.unwrap_or(4));
        let read = |count| self.reader().bytes(at, count * bytes);
        // Without a count, show four values, or as many as there are before the memory ends.
        let memory = (1..=count).rev().take(if format.count.is_some() { 1 } else { 4 }).map(read).reduce(Result::or);
        let format = Format { letter: format.letter.or((ty.class != Class::Float).then_some('x')), ..format };
        let cell = |word: &[u8]| format.show(Number::of_type(little_endian(word), ty));
        let cells: Vec<_> = memory.unwrap_or(Ok(Vec::new()))?.chunks(bytes as usize).map(cell).collect();
        let location = |index: usize| Location { address: at.address + index as u64 * bytes, ..at };
        Ok(rows(&cells, ty.bits, |index| self.describe_memory(location(index)) + ":"))
    }

    /// The `info registers` command: the registers of the innermost function. A register that still holds the
    /// emulator's fill pattern has not been written, and is left out.
    pub(super) fn registers(&self, format: Format) -> String {
        let kernel = &self.grid.program.kernel;
        let (mut text, program) = (String::new(), &self.grid.program);
        for scope in kernel.scopes_at(self.statement()) {
            let locals = scope.registers.iter().map(|&id| (kernel.registers[id].source_name(), Operand::Register(id)));
            for (name, operand) in scope.aliases.iter().map(|(name, actual)| (&**name, actual.clone())).chain(locals) {
                let unwritten =
                    matches!(operand, Operand::Register(id) if self.is_unwritten(self.grid.program.registers[id]));
                let value = Expression::of(&operand, program).and_then(|it| it.value(self.reader(), false).ok());
                let line = |value| format!("{name} = {}\n", format.show_fully(value));
                text.extend(value.filter(|_| !unwritten).map(line));
            }
            if scope.function.is_some() {
                break;
            }
        }
        if text.is_empty() { "No register has been written.\n".into() } else { text }
    }

    fn is_unwritten(&self, slot: u32) -> bool {
        self.cluster().word(self.focus.warp, slot, self.focus.lane) == Words::undefined()
    }

    pub(super) fn carry(&self) -> String {
        let flag = *self.grid.program.registers.last().expect("the flag is there");
        if self.is_unwritten(flag) {
            return "The carry flag has not been set.\n".into();
        }
        let bit = |lane| (self.cluster().word(self.focus.warp, flag, lane) & 1).to_string();
        let all: String = (0..LANES).map(bit).collect();
        format!("carry = {} (after a subtraction, 1 means no borrow)\nlanes 0 to 31: {all}\n", bit(self.focus.lane))
    }

    /// The `info warps` command: a line for each group of lanes that are at the same instruction.
    pub(super) fn warps(&self) -> String {
        let mut text = String::new();
        for (number, warp) in self.grid.placement.warps_of(self.cluster().rank(self.focus.warp)).enumerate() {
            let mark = if warp == self.focus.warp { '*' } else { ' ' };
            for path in self.cluster().paths(warp) {
                let place = self.grid.program.place(self.places.visible(path.at));
                let state = match path.state {
                    State::Ready | State::GaveWay => "ready",
                    State::AtCollective => "waits for lanes",
                    State::AtBarrier | State::Arrived(_) => "waits at a barrier",
                    State::AtCluster => "waits for the cluster",
                };
                let place = place.map_or("the end of a function".into(), ToString::to_string);
                let count = path.lanes.count_ones();
                text += &format!("{mark} warp {number:<3}{count:>2} lanes {:#010x}  {state} at {place}\n", path.lanes);
            }
            if self.cluster().paths(warp).is_empty() {
                text += &format!("{mark} warp {number:<3}has exited\n");
            }
        }
        text
    }

    pub(super) fn arguments(&self) -> String {
        let parameters = self.grid.program.layout.parameters.iter().enumerate();
        let line = |(index, home): (usize, &Home)| {
            let (name, value) = (&self.variables().arguments[index].name, self.grid.argument(home));
            let buffer = self.global.buffer(value).map(|buffer| format!(", a buffer of {} bytes", buffer.bytes()));
            format!("arg{index}  {} = {value} ({value:#x}){}\n", name, buffer.unwrap_or_default())
        };
        parameters.map(line).collect()
    }

    /// The `info variables` command: the state space, the size and the type of each variable that PTX declares.
    pub(super) fn static_variables(&self) -> String {
        let line = |Variable { name, storage, bytes, shape, .. }: &Variable| {
            let Storage::Memory(at) = storage else { return None };
            let size = if *bytes == 0 { "dynamic".into() } else { format!("{bytes} bytes") };
            let ty = shape.as_ref().map(|shape| format!(" of {}", Shape::scalar(shape).unwrap_or(shape.element)));
            Some(format!("{:<7}{name}: {size}{}\n", at.space.name(), ty.unwrap_or_default()))
        };
        let text: String = self.variables().declared().filter_map(line).collect();
        if text.is_empty() { "The kernel has no variables in memory.\n".into() } else { text }
    }

    /// The `info locals` command: the variables of CUDA C that the selected frame has.
    pub(super) fn locals(&self, format: Format) -> Outcome {
        let scope = self.scope()?;
        let callers =
            scope.level.checked_sub(1).map_or(0, |level| self.scope_at(scope.statement, level).locals().count());
        let mut names = Vec::from_iter(scope.locals().map(|local| &*local.name));
        names.truncate(names.len() - callers);
        let text: String = names.into_iter().rev().filter_map(|name| self.print_one(name, format).ok()).collect();
        Ok(if text.is_empty() { "No variable is known here. nvcc names them only with -G.\n".into() } else { text })
    }
}
