//! Parses a function's body: instructions, labels, declarations and nested scopes.

use super::lex::Class;
use super::{MAX_DEPTH, Parser, Result};
use crate::ptx::ast::{Instruction, Operand, Statement, Type};

impl Parser<'_> {
    /// Parses statements, up to and including the brace that closes the function.
    pub(super) fn body(&mut self) -> Result<()> {
        let outermost = self.scopes.len();
        self.begin_body()?;
        loop {
            self.read_marks()?;
            let token = self.peek();
            match (token.class, token.text) {
                (_, "}") if self.scopes.len() == outermost => return self.end_body(),
                _ if self.eat("}") => self.close_scope(),
                (_, "{") if self.scopes.len() > MAX_DEPTH => {
                    return self.fail(token, format!("scopes nest at most {MAX_DEPTH} deep"));
                }
                _ if self.eat("{") => self.open_scope(),
                _ if self.eat(";") => self.object(token, "PTX has no empty statement; remove this `;`"),
                (_, ".pragma" | ".callprototype") => self.skip_past(";")?,
                (_, ".branchtargets" | ".calltargets") => self.instruction()?,
                _ if self.eat(".loc") => {
                    let words: Vec<_> = self.rest_of_line().iter().map(|token| token.text).collect();
                    self.lines.locate(&words);
                }
                (Class::Directive, _) => {
                    self.advance();
                    self.declarations(token)?;
                }
                (Class::Word, _) if self.tokens[self.next + 1].text == ":" => {
                    self.next += 2;
                    self.define_label(token)?;
                }
                (Class::Word, _) | (_, "@") => self.instruction()?,
                _ => return self.unexpected("an instruction or `}`"),
            }
        }
    }

    fn instruction(&mut self) -> Result<()> {
        let first = self.peek();
        let guard = if self.eat("@") { Some(self.guard()?) } else { None };
        let class = if first.class == Class::Directive { first.class } else { Class::Word };
        let opcode = self.take(class, "an instruction")?.text.to_owned();
        let operands = self.list(";", |parser| parser.operand(0))?;
        if operands.iter().any(|operand| matches!(operand, Operand::Name(_))) {
            // The name may be a label, which is resolved when its scope closes.
            let statement = self.function.body.len();
            self.scope().forward.push(statement);
        }
        let place = self.place(first, self.previous().end());
        self.function.body.push(Statement::Instruction(Instruction { guard, opcode, operands, wrap: None, place }));
        self.end_instruction()
    }

    fn guard(&mut self) -> Result<Operand> {
        let negated = self.eat("!");
        let name = self.take(Class::Word, "a predicate")?;
        match self.lookup(name.text) {
            Some(Operand::Register(id)) if self.function.registers[id].ty == Type::PRED => {
                Ok(if negated { Operand::Not(id) } else { Operand::Register(id) })
            }
            _ => self.fail(name, format!("`{}` is not a predicate register", name.text)),
        }
    }
}
