//! Name resolution: which register, variable or label a name means in the current scope.

use super::declaration::Shape;
use super::lex::Token;
use super::{Parser, Result};
use crate::ptx::ast::{self, Operand, Register, Statement, numbered};
use rustc_hash::FxHashMap;

/// A scope that is still open.
#[derive(Default)]
pub struct Scope<'a> {
    names: FxHashMap<&'a str, Operand>,
    /// The families of registers, by their prefixes.
    families: FxHashMap<&'a str, Family>,
    /// For each prefix, the lowest number that ends one of `names`. A larger family with that prefix would repeat it.
    lowest_numbers: FxHashMap<&'a str, u64>,
    labels: FxHashMap<&'a str, usize>,
    /// The indices of the instructions that use an undeclared name, which may be a label that is defined later.
    pub forward: Vec<usize>,
    /// What the syntax tree keeps of this scope. Its range of statements is complete once the scope has closed.
    pub node: ast::Scope,
}

/// A family of registers or variables, such as `%r<100>`. A member is created when it is first used, so a large count
/// costs nothing.
struct Family {
    count: u64,
    shape: Shape,
    /// The byte offset of the prefix in the declaration.
    offset: usize,
    members: FxHashMap<u64, Operand>,
}

/// The index of the part of a vector that `letter` names, as `y` and `g` name part 1.
pub fn component(letter: &str) -> Option<usize> {
    Some(["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&known| known == letter)? % 4)
}

impl<'a> Scope<'a> {
    /// This scope's register or variable called `name`, outside its families.
    pub fn declared(&self, name: &str) -> Option<&Operand> {
        self.names.get(name)
    }

    /// If `name` belongs to one of this scope's families: the family, and the name's number.
    fn family_of(&mut self, name: &'a str) -> Option<(&mut Family, u64)> {
        let (prefix, number) = (!self.families.is_empty()).then(|| numbered(name))??;
        let family = self.families.get_mut(prefix)?;
        (number < family.count).then_some((family, number))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the module's scope is never closed")
    }

    /// Refuses a declared name that contains a dot. The lexer allows dots in a word, for mnemonics and for `%tid.x`.
    fn check_plain(&self, name: Token) -> Result<()> {
        if name.text.contains('.') { self.fail(name, format!("`{:.40}` cannot be a name", name.text)) } else { Ok(()) }
    }

    /// Checks that the current scope has no register, variable or label called `name` yet, and notes the name.
    fn claim(&mut self, name: Token<'a>) -> Result<()> {
        self.check_plain(name)?;
        if matches!(name.text, "_" | "$" | "%" | "WARP_SZ") {
            self.object(name, "PTX does not allow this name");
        }
        let scope = self.scope();
        if scope.names.contains_key(name.text)
            || scope.labels.contains_key(name.text)
            || scope.family_of(name.text).is_some()
        {
            return self.fail(name, format!("`{}` is declared twice in one scope", name.text));
        }
        if let Some((prefix, number)) = numbered(name.text) {
            let lowest = scope.lowest_numbers.entry(prefix).or_insert(number);
            *lowest = number.min(*lowest);
        }
        if self.scopes.len() > 1 {
            self.local_names.add(name.text);
        }
        Ok(())
    }

    pub(super) fn declare(&mut self, name: Token<'a>, meaning: Operand) -> Result<()> {
        self.claim(name)?;
        self.scope().names.insert(name.text, meaning);
        Ok(())
    }

    /// Declares the family `prefix<count>`.
    pub(super) fn declare_family(&mut self, prefix: Token<'a>, count: u64, shape: Shape) -> Result<()> {
        self.check_plain(prefix)?;
        self.local_names.add_family(prefix.text, count);
        let family = Family { count, shape, offset: prefix.offset, members: FxHashMap::default() };
        let scope = self.scope();
        let repeated = scope.lowest_numbers.get(prefix.text).copied().filter(|&lowest| lowest < count);
        match repeated.or(scope.families.insert(prefix.text, family).map(|_| 0)) {
            Some(number) => self.fail(prefix, format!("`{}{number}` is declared twice in one scope", prefix.text)),
            None => Ok(()),
        }
    }

    /// Creates a register in the scope at `depth`. If `shape` is a vector, creates one register for each part, called
    /// `name_x`, `name_y` and so on.
    pub(super) fn new_register(&mut self, depth: usize, name: &str, shape: Shape) -> Operand {
        let Shape { ty, lanes, is_half_pair, .. } = shape;
        let mut scalar = |name| {
            self.scopes[depth].node.registers.push(self.function.registers.len());
            self.function.registers.push(Register { name, ty, in_vector: lanes > 1, is_half_pair });
            Operand::Register(self.function.registers.len() - 1)
        };
        if lanes == 1 {
            return scalar(name.to_owned());
        }
        Operand::Vector("xyzw".chars().take(lanes as usize).map(|letter| scalar(format!("{name}_{letter}"))).collect())
    }

    pub(super) fn define_label(&mut self, name: Token<'a>) -> Result<()> {
        let label = self.function.labels.len();
        if self.scope().labels.contains_key(name.text) {
            return self.fail(name, format!("the label `{}` is defined twice", name.text));
        }
        self.claim(name)?;
        self.scope().labels.insert(name.text, label);
        self.function.labels.push(name.text.to_owned());
        self.function.body.push(Statement::Label(label));
        Ok(())
    }

    /// The register or variable that `name` means in the current scope. A label hides the registers and variables of
    /// the enclosing scopes from its definition on.
    pub(super) fn lookup(&mut self, name: &'a str) -> Option<Operand> {
        if let Some((vector, part)) = name.split_once('.') {
            let index = component(part)?;
            let Operand::Vector(parts) = self.lookup(vector)? else { return None };
            return parts.into_iter().nth(index);
        }
        for depth in (0..self.scopes.len()).rev() {
            let scope = &mut self.scopes[depth];
            if scope.names.contains_key(name) || scope.labels.contains_key(name) {
                return scope.names.get(name).cloned();
            }
            if let Some((family, number)) = scope.family_of(name) {
                if let Some(member) = family.members.get(&number) {
                    return Some(member.clone());
                }
                let Family { shape, offset, .. } = *family;
                let member = match shape.space {
                    None => self.new_register(depth, name, shape),
                    Some(space) => {
                        self.variables.push(shape.variable(name, space, offset, depth == 0));
                        Operand::Variable(self.variables.len() - 1, 0)
                    }
                };
                self.scopes[depth].family_of(name)?.0.members.insert(number, member.clone());
                return Some(member);
            }
        }
        None
    }

    pub(super) fn open_scope(&mut self) {
        self.scopes.push(Scope::default());
        self.scope().node.statements.start = self.function.body.len();
    }

    /// Closes the current scope, and resolves the uses of its labels. Names that are still unknown pass to the
    /// enclosing scope.
    pub(super) fn close_scope(&mut self) {
        let mut closed = self.scopes.pop().expect("a scope is open");
        closed.node.statements.end = self.function.body.len();
        self.function.scopes.push(closed.node);
        for index in closed.forward {
            let Statement::Instruction(instruction) = &mut self.function.body[index] else { continue };
            // A label does not hide a function from an earlier call, or from an earlier `mov` of its address.
            let is_function =
                |operand: &Operand| matches!(operand, Operand::Name(name) if self.by_name.contains_key(name));
            if instruction.as_call().is_some()
                || (instruction.name() == "mov" && instruction.operands.iter().any(is_function))
            {
                continue;
            }
            let mut pending = false;
            for operand in &mut instruction.operands {
                if let Operand::Name(name) = operand {
                    match closed.labels.get(name.as_str()) {
                        Some(&label) => *operand = Operand::Label(label),
                        None => pending = true,
                    }
                }
            }
            if pending && self.scopes.len() > 1 {
                self.scope().forward.push(index);
            }
        }
    }
}
