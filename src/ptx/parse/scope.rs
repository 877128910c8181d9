//! Names and the scopes that declare them.

use super::lex::Token;
use super::{Parsed, Parser};
use crate::ptx::ast::{self, Operand, Register, RegisterId, Statement, Type};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Scope<'a> {
    names: HashMap<&'a str, Operand>,
    /// `%r<100>`: a member gets its register when it is first used, so a large count costs nothing.
    families: HashMap<&'a str, (u64, Type, u64)>,
    labels: HashMap<&'a str, usize>,
    /// Instructions that use an undeclared name, which may be a label further down.
    forward: Vec<usize>,
    first_statement: usize,
    registers: Vec<RegisterId>,
    /// The function whose body this scope holds.
    pub function: Option<Arc<str>>,
    pub aliases: Vec<(Arc<str>, Operand)>,
}

impl Scope<'_> {
    /// The type of a member of a family, and how many of them make its vector.
    fn family_of(&self, name: &str) -> Option<(Type, u64)> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (stem.max(name.len().saturating_sub(10))..name.len()).find_map(|cut| {
            let (prefix, digits) = name.split_at(cut);
            let &(count, ty, lanes) = self.families.get(prefix)?;
            ((digits == "0" || !digits.starts_with('0')) && digits.parse::<u64>().ok()? < count).then_some((ty, lanes))
        })
    }
}

impl<'a> Parser<'a> {
    pub(super) fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the module's scope is never closed")
    }

    /// A word may be a mnemonic or `%tid.x`, but a name that is declared has no dots.
    pub(super) fn check_plain(&self, name: Token) -> Parsed<()> {
        if name.text.contains('.') { self.fail(name, format!("`{:.40}` cannot be a name", name.text)) } else { Ok(()) }
    }

    pub(super) fn declare(&mut self, name: Token<'a>, meaning: Operand) -> Parsed<()> {
        self.check_plain(name)?;
        match self.scope().names.insert(name.text, meaning) {
            Some(_) => self.fail(name, format!("`{}` is declared twice in one scope", name.text)),
            None => Ok(()),
        }
    }

    pub(super) fn declare_family(&mut self, prefix: &'a str, count: u64, ty: Type, lanes: u64) {
        self.scope().families.insert(prefix, (count, ty, lanes));
    }

    /// A register of the scope at `depth`, or a vector of them, whose parts are named `name_x` and so on.
    pub(super) fn new_register(&mut self, depth: usize, name: &str, ty: Type, lanes: u64) -> Operand {
        if lanes > 1 {
            let parts = "xyzw".chars().take(lanes as usize);
            return Operand::Vector(
                parts.map(|part| self.new_register(depth, &format!("{name}_{part}"), ty, 1)).collect(),
            );
        }
        self.scopes[depth].registers.push(self.function.registers.len());
        self.function.registers.push(Register { name: name.to_owned(), ty });
        Operand::Register(self.function.registers.len() - 1)
    }

    pub(super) fn define_label(&mut self, name: Token<'a>) -> Parsed<()> {
        self.check_plain(name)?;
        let label = self.function.labels.len();
        if self.scope().labels.insert(name.text, label).is_some() {
            return self.fail(name, format!("the label `{}` is defined twice", name.text));
        }
        self.function.labels.push(name.text.to_owned());
        self.function.body.push(Statement::Label(label));
        Ok(())
    }

    /// The register or variable that `name` means here.
    pub(super) fn lookup(&mut self, name: &'a str) -> Option<Operand> {
        if let Some((vector, part)) = name.split_once('.') {
            let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&letter| letter == part)? % 4;
            let Operand::Vector(parts) = self.lookup(vector)? else { return None };
            return parts.into_iter().nth(index);
        }
        for depth in (0..self.scopes.len()).rev() {
            if let Some(meaning) = self.scopes[depth].names.get(name) {
                return Some(meaning.clone());
            }
            if let Some((ty, lanes)) = self.scopes[depth].family_of(name) {
                let register = self.new_register(depth, name, ty, lanes);
                self.scopes[depth].names.insert(name, register.clone());
                return Some(register);
            }
        }
        None
    }

    /// Notes that the last statement may name a label.
    pub(super) fn expect_label(&mut self) {
        let statement = self.function.body.len() - 1;
        self.scope().forward.push(statement);
    }

    pub(super) fn open_scope(&mut self) {
        self.scopes.push(Scope { first_statement: self.function.body.len(), ..Scope::default() });
    }

    /// Closes a scope, binding the uses of its labels. Other names are left to the scope around it.
    pub(super) fn close_scope(&mut self) {
        let closed = self.scopes.pop().expect("a scope is open");
        let Scope { function, registers, aliases, .. } = closed;
        let statements = closed.first_statement..self.function.body.len();
        self.function.scopes.push(ast::Scope { statements, function, registers, aliases });
        for index in closed.forward {
            let Statement::Instruction(instruction) = &mut self.function.body[index] else { continue };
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
