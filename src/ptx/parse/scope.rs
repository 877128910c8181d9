//! Name resolution: which register, variable or label a name means in the current scope.

use super::lex::Token;
use super::{Parser, Result};
use crate::ptx::ast::{self, Operand, Register, Statement, Type};
use std::collections::HashMap;

/// A scope that is still open.
#[derive(Default)]
pub struct Scope<'a> {
    names: HashMap<&'a str, Operand>,
    /// Families of registers, such as `%r<100>`: the count, the type and the vector length for each prefix. A member's
    /// register is created when it is first used, so a large count costs nothing.
    pub families: HashMap<&'a str, (u64, Type, u64)>,
    labels: HashMap<&'a str, usize>,
    /// The indices of the instructions that use an undeclared name, which may be a label that is defined later.
    pub forward: Vec<usize>,
    /// What the syntax tree keeps of this scope. Its range of statements is complete once the scope has closed.
    pub node: ast::Scope,
}

impl Scope<'_> {
    /// If `name` belongs to one of this scope's families: its type and its vector length.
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

    /// Refuses a declared name that contains a dot. The lexer allows dots in a word, for mnemonics and for `%tid.x`.
    pub(super) fn check_plain(&self, name: Token) -> Result<()> {
        if name.text.contains('.') { self.fail(name, format!("`{:.40}` cannot be a name", name.text)) } else { Ok(()) }
    }

    pub(super) fn declare(&mut self, name: Token<'a>, meaning: Operand) -> Result<()> {
        self.check_plain(name)?;
        match self.scope().names.insert(name.text, meaning) {
            Some(_) => self.fail(name, format!("`{}` is declared twice in one scope", name.text)),
            None => Ok(()),
        }
    }

    /// Creates a register in the scope at `depth`. If `lanes` is more than 1, creates a vector of registers called
    /// `name_x`, `name_y` and so on.
    pub(super) fn new_register(&mut self, depth: usize, name: &str, ty: Type, lanes: u64) -> Operand {
        if lanes > 1 {
            let part = |letter| self.new_register(depth, &format!("{name}_{letter}"), ty, 1);
            return Operand::Vector("xyzw".chars().take(lanes as usize).map(part).collect());
        }
        self.scopes[depth].node.registers.push(self.function.registers.len());
        self.function.registers.push(Register { name: name.to_owned(), ty });
        Operand::Register(self.function.registers.len() - 1)
    }

    pub(super) fn define_label(&mut self, name: Token<'a>) -> Result<()> {
        self.check_plain(name)?;
        let label = self.function.labels.len();
        if self.scope().labels.insert(name.text, label).is_some() {
            return self.fail(name, format!("the label `{}` is defined twice", name.text));
        }
        self.function.labels.push(name.text.to_owned());
        self.function.body.push(Statement::Label(label));
        Ok(())
    }

    /// The register or variable that `name` means in the current scope.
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
