//! Refuses the instructions that the decoder can make sense of, but that ptxas refuses. Without this, a kernel could
//! pass on the emulator and then fail to load on a GPU. The rules are those of ptxas 12.4, and most are in `grammar`.

use super::decoder::Decoder;
use super::grammar::{FEATURES, FORMS, Form, GROUPS, Takes};
use super::syntax::Decoded;
use crate::ptx::ast::{Class, Instruction, Operand, Space, Type, VariableId};

/// The modifiers in a group such as `global|SHARED`.
fn members(group: &'static str) -> impl Iterator<Item = &'static str> {
    let expanded = |name| GROUPS.iter().find(|group| group.0 == name).map_or(name, |group| group.1).split('|');
    group.trim_start_matches('?').split('|').flat_map(expanded)
}

/// Everything that keeps `modifiers` from fitting a form's `groups`.
fn faults(groups: &'static str, mut modifiers: Vec<&str>) -> Vec<String> {
    if groups == "*" {
        return Vec::new();
    }
    let mut missing = Vec::new();
    for group in groups.split_whitespace() {
        match modifiers.iter().position(|&modifier| members(group).any(|member| member == modifier)) {
            Some(index) => _ = modifiers.remove(index),
            None if group.starts_with('?') => {}
            None => missing.push(format!("it needs `.{}`", Vec::from_iter(members(group)).join("` or `."))),
        }
    }
    modifiers.iter().map(|extra| format!("PTX does not allow `.{extra}` here")).chain(missing).collect()
}

/// What the operands of the instruction with this mnemonic may be, or why PTX has no such instruction.
fn operand_kinds(opcode: &str) -> Decoded<&'static [Takes]> {
    let name = opcode.split('.').next().unwrap_or_default();
    // Directly after the name of a barrier instruction, `.cta` is optional and changes nothing.
    let after_cta = opcode[name.len()..].strip_prefix(".cta").filter(|_| matches!(name, "bar" | "barrier"));
    let opcode = after_cta.map_or(opcode.to_owned(), |rest| format!("{name}{rest}"));
    let family: Vec<&Form> = FORMS.iter().filter(|form| form.0.split('.').next() == Some(name)).collect();
    let fits = family.iter().filter_map(|&&(start, groups, kinds)| {
        let rest = opcode.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
        Some((start.len(), faults(groups, rest.split('.').skip(1).collect()), kinds))
    });
    match fits.min_by_key(|(length, faults, _)| (std::cmp::Reverse(*length), faults.len())) {
        Some((_, faults, kinds)) if faults.is_empty() => Ok(kinds),
        Some((_, faults, _)) => Err(faults.join(", and ")),
        None if family.is_empty() => Ok(&[Takes::Last]),
        None => Err(format!("its modifiers are out of order; it must start as `{}` does", family[0].0)),
    }
}

/// The rules that depend only on an instruction's mnemonic, kept so that each mnemonic is looked up once.
#[derive(Clone, Copy)]
pub struct Rules {
    kinds: &'static [Takes],
    first_type: Type,
    last_type: Type,
    names_space: bool,
    /// Whether the last operand is a cache policy.
    has_policy: bool,
}

impl<'a> Decoder<'a> {
    /// Fails unless the module's `.target` is at least `sm`, and its `.version` at least `version`.
    pub fn require(&self, sm: u32, version: (u32, u32)) -> Decoded {
        if self.module.target.is_none_or(|target| target < sm) {
            return Err(format!("it needs `.target sm_{sm}` or later"));
        }
        if self.module.version.is_some_and(|actual| actual < version) {
            return Err(format!("it needs `.version {}.{}` or later", version.0, version.1));
        }
        Ok(())
    }

    fn rules(&self, instruction: &Instruction) -> Decoded<Rules> {
        let modifiers = || instruction.opcode.split('.').skip(1);
        let has = |group| members(group).any(|member| modifiers().any(|modifier| modifier == member));
        let kinds = operand_kinds(&instruction.opcode)?;
        for &(name, group, sm, version) in FEATURES.iter().rev() {
            if (name.is_empty() || name == instruction.name()) && (group.is_empty() || has(group)) {
                self.require(sm, version)?;
            }
        }
        if instruction.name() == "mbarrier" && has("relaxed") && has("arrive|arrive_drop|test_wait|try_wait") {
            self.require(90, (8, 6))?;
        }
        if instruction.name() == "fence" && has("acquire|release") && !has("proxy|mbarrier_init") {
            self.require(70, (8, 6))?;
        }
        if has("bulk") && instruction.opcode.contains(".shared::cta.global") {
            self.require(90, (8, 6))?;
        } else if has("shared::cta") && instruction.name() != "cp" {
            self.require(0, (7, 8))?;
        }
        // A pair of 16-bit integers, like a float, cannot be an integer register or constant.
        let untyped = if has("u16x2|s16x2") { Type { class: Class::Float, bits: 0 } } else { Type::U32 };
        let types: Vec<_> = modifiers().filter_map(Type::named).collect();
        let [first_type, last_type] = [types.first(), types.last()].map(|ty| ty.copied().unwrap_or(untyped));
        let packed = || Vec::from_iter(modifiers().filter(|modifier| !matches!(*modifier, "pack" | "sat")));
        if has("pack") && !matches!(packed()[..], [_, "s32"] | [_, "s32", "b32"]) {
            return Err("its types must be in the order of `cvt.pack.sat.u8.s32.b32`".to_owned());
        }
        let has_policy = has("HINT") && !instruction.operands.is_empty();
        Ok(Rules { kinds, first_type, last_type, names_space: has("global|SHARED|local|const|PARAM"), has_policy })
    }

    /// Checks an instruction that has been decoded.
    pub fn check_legal(&mut self, instruction: &'a Instruction) -> Decoded {
        let rules = match self.rules.get(&*instruction.opcode) {
            Some(&rules) => rules,
            None => self.rules(instruction)?,
        };
        self.rules.insert(&instruction.opcode, rules);
        let checked = instruction.operands.len() - usize::from(rules.has_policy);
        for (index, operand) in instruction.operands[..checked].iter().enumerate() {
            let Some(&kind) = rules.kinds.get(index).or(rules.kinds.last()) else { break };
            // The thread count of `bar.red` is optional, and the predicate is always last.
            let is_vote = instruction.name().starts_with("bar") && index > 1 && index + 1 == instruction.operands.len();
            self.check_operand(instruction, rules, if is_vote { Takes::Integer } else { kind }, operand)
                .map_err(|reason| format!("operand {} {reason}", index + 1))?;
        }
        Ok(())
    }

    fn check_operand(&self, instruction: &Instruction, rules: Rules, kind: Takes, operand: &Operand) -> Decoded {
        let (name, opcode) = (instruction.name(), &instruction.opcode);
        let wanted = match kind {
            Takes::Any => return Ok(()),
            Takes::Passed => return self.check_passed(operand),
            Takes::Address => return self.check_address(instruction, rules, operand),
            Takes::First => rules.first_type,
            Takes::Last => rules.last_type,
            Takes::Integer | Takes::Within(..) | Takes::Register | Takes::Constant => Type::U32,
        };
        let is_any = name == "redux" || opcode.contains(".any");
        let takes_function = match name {
            "cvt" => opcode.contains(".pack"),
            "cvta" => opcode.contains(".to."),
            "vote" => opcode.contains(".pred") && std::ptr::eq(operand, &instruction.operands[1]),
            "brx" | "nanosleep" => false,
            _ => matches!(kind, Takes::First | Takes::Last),
        };
        let reason = match (operand, kind) {
            (&Operand::Register(id), Takes::Register) if self.kernel.registers[id].in_vector => {
                "cannot be a part of a vector; `mov` it to a register first"
            }
            (Operand::Register(_), Takes::Register) => return self.check_type(operand, wanted),
            (_, Takes::Register) => "must be a register",
            (Operand::Immediate(_), Takes::Constant) => return Ok(()),
            (_, Takes::Constant) => "must be an integer constant",
            (Operand::Name(_), _) if takes_function => return Ok(()),
            (Operand::Name(_), _) => "cannot be a function; `mov` its address to a register first",
            (&Operand::Immediate(value), Takes::Within(low, high, step)) => {
                // For barriers and copies, ptxas also tries the constant's low 32 bits.
                let low_word = if matches!(name, "bar" | "barrier" | "cp") { (value as i32).into() } else { value };
                if [value, low_word].iter().any(|value| (low..=high).contains(value) && value % step == 0) {
                    return Ok(());
                }
                return Err(match (high, step) {
                    _ if low == high => format!("must be {low}"),
                    (i64::MAX, 1) => format!("must be at least {low}"),
                    (i64::MAX, _) => format!("must be a multiple of {step}, and at least {low}"),
                    (_, 1) => format!("must be from {low} to {high}"),
                    _ => format!("must be a multiple of {step} from {low} to {high}"),
                });
            }
            (Operand::Sink, _) if matches!(name, "setp" | "atom" | "lop3" | "match") && !is_any => return Ok(()),
            (Operand::Sink, _) if opcode.starts_with("mbarrier.arrive") => return self.require(80, (7, 1)),
            (Operand::Sink, _) => "cannot be `_`; name a register",
            (Operand::Pair(pair), _) => match pair[..] {
                [Operand::Sink, Operand::Sink] | [_, Operand::Pair(_)] => "must be one or two registers",
                [_, Operand::Register(_)] if is_any => "cannot include a predicate",
                [Operand::Sink, _] if name == "shfl" => "cannot start with `_`; name a register",
                [_, Operand::Sink] if name == "elect" => "must include a predicate, as in `lane|elected`",
                _ => return self.check_type(&pair[0], wanted),
            },
            _ if name == "elect" && std::ptr::eq(operand, &instruction.operands[0]) => {
                "must include a predicate, as in `lane|elected`"
            }
            (Operand::Vector(parts), _) => {
                let is_packed = name == "mov" && !opcode.contains(".v");
                let bits = if is_packed { wanted.bits / parts.len() as u8 } else { wanted.bits };
                return self.check_vector(parts, Type { bits, ..wanted }, name == "mov");
            }
            (Operand::Special(special), _) if name == "mov" && wanted.bits == 16 && !special.contains('.') => {
                "is 32 bits"
            }
            (Operand::Special(_), _) if name != "mov" && (name != "cvt" || opcode.contains(".pack")) => {
                "cannot be a special register; `mov` it to a register first"
            }
            (&Operand::Variable(id, _), _) if name == "cvta" && !opcode.contains(".to.") => {
                let space = self.module.variables[id].space.name();
                return if opcode.contains(space) { Ok(()) } else { Err(format!("is in {space} memory")) };
            }
            (&Operand::Variable(id, _), _) if self.is_of_call(id) => "is a `.param` of a call, which has no address",
            (&Operand::Variable(id, 0), _)
                if !matches!(name, "mov" | "mapa" | "getctarank") && !self.has_offset(instruction, id) =>
            {
                "cannot be a variable; `mov` its address to a register first"
            }
            _ => return self.check_type(operand, wanted),
        };
        Err(reason.to_owned())
    }

    /// Whether the text of `instruction` adds an offset to a variable. The syntax tree does not tell `v + 0` from `v`.
    fn has_offset(&self, instruction: &Instruction, id: VariableId) -> bool {
        let text = &self.module.source.text[instruction.place.span.clone()];
        text.split(&self.module.variables[id].name).skip(1).any(|after| after.trim_start().starts_with('+'))
    }

    /// Whether a variable is a `.param` that the current function declares in its body, to pass to another function.
    fn is_of_call(&self, id: VariableId) -> bool {
        let (variable, function) =
            (&self.module.variables[id], self.module.definition(self.routines[self.routine].name));
        variable.space == Space::Param && function.is_some_and(|function| variable.offset >= function.body_start)
    }

    fn check_passed(&self, operand: &Operand) -> Decoded {
        let Operand::List(values) = operand else { return Ok(()) };
        values.iter().try_for_each(|value| match *value {
            Operand::Variable(id, _) if self.is_of_call(id) => Ok(()),
            Operand::Variable(..) | Operand::Name(_) => {
                Err("can hold only registers, constants, and `.param` variables declared for the call".to_owned())
            }
            _ => Ok(()),
        })
    }

    /// The type of a register or a constant. Addresses and other constants count as integers.
    pub fn type_of(&self, operand: &Operand) -> Type {
        match *operand {
            Operand::Register(id) | Operand::Not(id) => self.kernel.registers[id].ty,
            Operand::Float(float) => float.ty(),
            Operand::Sink => Type::B32,
            Operand::Special(ref name) if name == "%clock64" || name == "%globaltimer" => Type::U64,
            Operand::Special(_) => Type::U32,
            _ => Type::U64,
        }
    }

    fn check_type(&self, operand: &Operand, wanted: Type) -> Decoded {
        let actual = self.type_of(operand);
        let fits = match (actual.class, wanted.class, operand) {
            (Class::Predicate, ..) => true,
            (Class::Float, Class::Float, Operand::Float(_)) => wanted.bits > 0,
            (Class::Float, Class::Float, _) | (Class::Float, Class::Bits, Operand::Float(_)) => {
                actual.bits == wanted.bits
            }
            (_, Class::Predicate, _) => actual.class != Class::Float,
            _ => actual.agrees_with(wanted),
        };
        let what = if actual.class == Class::Float { "a float" } else { "an integer" };
        if fits {
            Ok(())
        } else {
            Err(format!("is {what} of a type that it does not take; `mov` it to a `.b` register first"))
        }
    }

    /// Checks a vector whose elements should have the type `wanted`. Its registers may be wider, unless it `is_moved`.
    ///
    /// ptxas gives a vector one type. That is a `.b` type, which fits any instruction, if the elements' types differ.
    fn check_vector(&self, parts: &[Operand], wanted: Type, is_moved: bool) -> Decoded {
        let parts = Vec::from_iter(parts.iter().filter(|part| **part != Operand::Sink));
        let is_special = |part: &Operand| matches!(part, Operand::Special(_));
        let typed = parts.iter().filter(|part| !is_special(part));
        let types = Vec::from_iter(typed.map(|part| self.type_of(part)));
        let registers = parts.iter().filter(|part| is_special(part) || matches!(part, Operand::Register(_)));
        let widths = Vec::from_iter(registers.map(|part| self.type_of(part).bits));
        let is_address = |part: &&Operand| match **part {
            Operand::Variable(id, offset) => offset != 0 || self.module.variables[id].space != Space::Param,
            _ => matches!(part, Operand::Name(_)),
        };
        let has_special = types.len() < parts.len();
        let reason = match widths.first() {
            _ if parts.is_empty() => "must have at least one element that is not `_`",
            _ if parts.iter().any(is_address) => "cannot hold an address; `mov` it to a register first",
            _ if widths.iter().any(|&bits| bits != widths[0])
                || types.iter().any(|a| types.iter().any(|&b| !a.agrees_with(b))) =>
            {
                "must have elements of one type"
            }
            _ if has_special && widths.len() < parts.len() => "cannot hold both a special register and a constant",
            Some(&bits) if is_moved && bits != wanted.bits => "has elements of the wrong width",
            _ if has_special || types.iter().any(|&ty| ty != types[0]) => return Ok(()),
            // Integer registers may hold floats of their width.
            Some(&bits) if bits == wanted.bits && types[0].is_integer() => return Ok(()),
            _ => return self.check_type(parts[0], wanted),
        };
        Err(reason.to_owned())
    }

    fn check_address(&self, instruction: &Instruction, rules: Rules, operand: &Operand) -> Decoded {
        let Operand::Address(base, _) = operand else { return Ok(()) };
        let reason = match **base {
            Operand::Register(_) if instruction.name() == "st" && instruction.opcode.contains(".param") => {
                "must name a `.param` variable"
            }
            Operand::Register(_) => return self.check_type(base, Type::U64),
            Operand::Immediate(_) if instruction.opcode.contains(".local") => return Ok(()),
            Operand::Special(_) => return Ok(()),
            Operand::Variable(id, _) => match self.module.variables[id].space {
                Space::Param => return self.check_parameter(instruction, id),
                Space::Const if !rules.names_space => "is a `.const` variable, so the instruction needs `.const`",
                Space::Local if instruction.name() == "atom" => "is in local memory, which has no atomics",
                _ => return Ok(()),
            },
            _ => "must be based on a register or a variable",
        };
        Err(reason.to_owned())
    }

    /// Checks an access to the `.param` variable `id` by its name.
    fn check_parameter(&self, instruction: &Instruction, id: VariableId) -> Decoded {
        let is_result = || self.routines[self.routine].results.contains(&Operand::Variable(id, 0));
        let reason = match (instruction.name(), self.is_of_call(id)) {
            _ if !instruction.opcode.contains(".param") => "is a `.param` variable, so the instruction needs `.param`",
            (_, true) if instruction.guard.is_some() => {
                "is a `.param` of a call, so the instruction cannot have a guard"
            }
            ("st", false) if !is_result() => "is a parameter, which cannot be written",
            ("ld", false) if is_result() => "is a result, which cannot be read",
            _ => return Ok(()),
        };
        Err(reason.to_owned())
    }
}
