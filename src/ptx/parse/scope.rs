//! Names and the scopes that declare them.

use super::lex::Token;
use super::{Parsed, Parser};
use crate::ptx::ast::{Operand, Register, Statement, Type};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Scope<'a> {
    names: HashMap<&'a str, Operand>,
    /// `%r<100>`: a member gets its register when it is first used, so a large count costs nothing.
    families: HashMap<&'a str, (u64, Type)>,
    labels: HashMap<&'a str, usize>,
    /// Instructions that use an undeclared name, which may be a label further down.
    forward: Vec<usize>,
    /// The function whose body this scope holds, if the linker made it.
    pub inlined: Option<Arc<str>>,
}

impl Scope<'_> {
    fn family_of(&self, name: &str) -> Option<Type> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (stem.max(name.len().saturating_sub(10))..name.len()).find_map(|cut| {
            let (prefix, digits) = name.split_at(cut);
            let &(count, ty) = self.families.get(prefix)?;
            ((digits == "0" || !digits.starts_with('0')) && digits.parse::<u64>().ok()? < count).then_some(ty)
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

    pub(super) fn declare_family(&mut self, prefix: &'a str, count: u64, ty: Type) {
        self.scope().families.insert(prefix, (count, ty));
    }

    pub(super) fn new_register(&mut self, name: &str, ty: Type) -> Operand {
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
        for depth in (0..self.scopes.len()).rev() {
            if let Some(meaning) = self.scopes[depth].names.get(name) {
                return Some(meaning.clone());
            }
            if let Some(ty) = self.scopes[depth].family_of(name) {
                let register = self.new_register(name, ty);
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

    /// Closes a scope, binding the uses of its labels. Other names are left to the scope around it.
    pub(super) fn close_scope(&mut self) {
        let closed = self.scopes.pop().expect("a scope is open");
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
