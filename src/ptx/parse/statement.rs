//! Parses a function's body: instructions, labels, declarations and nested scopes.

use super::lex::{Class, Token};
use super::{MAX_DEPTH, Parser, Result};
use crate::ptx::ast::{Instruction, Linkage, Operand, Statement, Type};

/// The most labels that the families such as `L<4>` in a module's `.branchtargets` may stand for.
const MAX_IMPLIED_LABELS: u64 = 1 << 20;

impl<'a> Parser<'a> {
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
                (Class::Directive, _) => self.directive_in_body(token)?,
                (Class::Word, _) if self.tokens[self.next + 1].text == ":" => {
                    self.next += 2;
                    self.define_label(token)?;
                }
                (Class::Word, _) | (_, "@") => self.instruction()?,
                _ => return self.unexpected("an instruction or `}`"),
            }
        }
    }

    /// Parses a directive, whose first token is the next one, `first`.
    fn directive_in_body(&mut self, first: Token<'a>) -> Result<()> {
        match first.text {
            ".loc" => return self.location(),
            ".branchtargets" | ".calltargets" => return self.instruction(),
            ".callprototype" => return self.skip_past(";"),
            ".alias" => return self.alias(),
            ".func" => return self.function(first),
            ".pragma" => self.skip_past(";")?,
            ".target" => {
                // The new target holds from here on, so the module needs the higher of the two.
                let before = self.target;
                self.targets()?;
                self.target = self.target.max(before);
            }
            linkage if Linkage::named(linkage).is_some() && self.tokens[self.next + 1].text == ".func" => {
                self.advance();
                return self.function(first);
            }
            _ => return self.declarations(first),
        }
        self.function.directives.push((self.function.body.len(), first.offset..self.previous().end()));
        Ok(())
    }

    /// Parses the operands of `.branchtargets`, among which `L<2>` stands for `L0, L1`.
    fn branch_targets(&mut self) -> Result<Vec<Operand>> {
        let targets = self.list(";", |parser| {
            let name = parser.take(Class::Word, "a label")?;
            if !parser.eat("<") {
                return Ok(vec![Operand::Name(name.text.to_owned())]);
            }
            let count = parser.count()?;
            parser.implied_labels = parser.implied_labels.saturating_add(count);
            if parser.implied_labels > MAX_IMPLIED_LABELS || name.text.len() > 256 {
                return parser.fail(name, "this family of labels is too large; list its labels");
            }
            parser.expect(">")?;
            Ok((0..count).map(|number| Operand::Name(format!("{}{number}", name.text))).collect())
        });
        Ok(targets?.concat())
    }

    fn instruction(&mut self) -> Result<()> {
        let first = self.peek();
        let guard = if self.eat("@") { Some(self.guard()?) } else { None };
        let class = if first.class == Class::Directive { first.class } else { Class::Word };
        let mut opcode = self.take(class, "an instruction")?.text.to_owned();
        while self.peek().class == Class::Directive {
            opcode += self.advance().text;
        }
        self.is_in_call = opcode == "call" || opcode.starts_with("call.");
        let mut operands = if opcode == ".branchtargets" {
            self.branch_targets()?
        } else {
            self.list(";", |parser| parser.operand(0))?
        };
        self.is_in_call = false;
        // A label may look like a special register.
        if let Some(last) = operands.last_mut()
            && let Operand::Special(name) = last
            && ["bra", "brx", "call"].iter().any(|jump| opcode.starts_with(jump))
        {
            *last = Operand::Name(std::mem::take(name));
        }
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
        match self.predicate(negated)? {
            Operand::Register(id) | Operand::Not(id) if self.function.registers[id].ty != Type::PRED => {
                self.fail(self.previous(), format!("`{}` is not a predicate register", self.previous().text))
            }
            guard => Ok(guard),
        }
    }
}
