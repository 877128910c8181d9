//! Parses the headers of functions, and `.alias`.

use super::lex::{Class, Token};
use super::{Parser, Result};
use crate::ptx::ast::{Alias, Function, Linkage, Operand, Statement};
use std::collections::HashMap;

impl<'a> Parser<'a> {
    /// Parses a list of results or parameters, if one follows. A prototype may repeat a name, so a repeated one is
    /// only stored in `repeated`.
    fn parameters(&mut self, repeated: &mut Option<Token<'a>>) -> Result<Vec<Operand>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |parser| {
            if !matches!(parser.peek().text, ".reg" | ".param" | ".align") {
                return parser.unexpected("`.reg` or `.param`");
            }
            let (shape, name) = (parser.shape()?, parser.take(Class::Word, "a name")?);
            if parser.peek().text == "<" {
                return parser.fail(name, "a parameter cannot be a family such as `%r<4>`");
            }
            let parameter = parser.register_or_variable(name, shape)?;
            match parser.scope().declared(name.text) {
                Some(_) => *repeated = Some(name),
                None => parser.declare(name, parameter.clone())?,
            }
            Ok(parameter)
        })
    }

    /// Parses a function from its `.entry` or `.func` on, and adds it to the module. `start` is the first token of its
    /// declaration, which may be its linkage.
    pub(super) fn function(&mut self, start: Token<'a>) -> Result<()> {
        let (directive, is_nested) = (self.advance(), self.scopes.len() > 1);
        let (is_entry, linkage) = (directive.text == ".entry", Linkage::named(start.text).unwrap_or_default());
        let outer =
            std::mem::replace(&mut self.function, Function { is_entry, is_nested, linkage, ..Function::default() });
        self.open_scope();
        let mut repeated = None;
        if !is_entry {
            if self.eat(".attribute") {
                self.attributes()?;
            }
            self.function.results = self.parameters(&mut repeated)?;
        }
        let name = self.take(Class::Word, "the function's name")?;
        (self.function.name, self.function.name_offset) = (name.text.to_owned(), name.offset);
        self.scope().node.function = Some(name.text.into());
        self.function.parameters = self.parameters(&mut repeated)?;
        let parameters_end = self.previous().end();
        while self.peek().class == Class::Directive && (is_entry || self.peek().text != ".pragma") {
            self.tuning_directive()?;
        }
        self.function.signature = directive.offset..if is_entry { parameters_end } else { self.previous().end() };
        if self.eat(".pragma") {
            self.skip_past(";")?;
        } else if is_nested || self.peek().text == ";" {
            self.expect(";")?;
        } else {
            self.expect("{")?;
            // Declaring the name again reports that it is repeated.
            repeated.map_or(Ok(()), |name| self.declare(name, Operand::Sink))?;
            (self.function.defined, self.function.body_start) = (true, self.previous().end());
            self.body()?;
        }
        self.close_scope();
        self.function.span = start.offset..self.previous().end();
        self.check_names()?;
        let function = std::mem::replace(&mut self.function, outer);
        self.check_function(name, &function);
        if !self.by_name.get(&function.name).is_some_and(|&earlier| self.functions[earlier].defined) {
            self.by_name.insert(function.name.clone(), self.functions.len());
        } else if function.defined {
            return self.fail(directive, format!("`{}` is defined twice", function.name));
        }
        self.functions.push(function);
        Ok(())
    }

    /// Parses one to three sizes. Missing ones are 1.
    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut sides = [1; 3];
        for side in &mut sides {
            *side = self.count()?.try_into().unwrap_or(u32::MAX);
            if !self.eat(",") {
                break;
            }
        }
        Ok(sides)
    }

    /// Parses one directive between a function's parameters and its body, such as `.maxntid 256`.
    fn tuning_directive(&mut self) -> Result<()> {
        let directive = self.advance();
        match directive.text {
            ".maxntid" => {
                let threads = self.dimensions()?.iter().fold(1u64, |all, &side| all.saturating_mul(side.into()));
                self.function.max_threads = Some(threads);
            }
            ".reqntid" => self.function.required_block = Some(self.dimensions()?),
            ".reqnctapercluster" => self.function.clusters.required = Some(self.dimensions()?),
            ".maxclusterrank" => self.function.clusters.max_blocks = Some(self.count()?),
            ".explicitcluster" => self.function.clusters.is_explicit = true,
            ".blocksareclusters" => self.function.counts_clusters = true,
            ".minnctapersm" | ".maxnctapersm" | ".maxnreg" | ".local_maxnreg" => drop(self.count()?),
            ".abi_preserve" | ".abi_preserve_control" => drop(self.count()?),
            ".pragma" => self.skip_past(";")?,
            ".noreturn" => {}
            other => return self.fail(directive, format!("`{other:.40}` is not supported on a function")),
        }
        Ok(())
    }

    /// Parses `.alias NAME, TARGET;`.
    pub(super) fn alias(&mut self) -> Result<()> {
        let start = self.advance().offset;
        let function = |parser: &mut Self, end| {
            let name = parser.take(Class::Word, "a function's name")?;
            if !parser.by_name.contains_key(name.text) && name.text != parser.function.name {
                return parser.fail(name, format!("`{:.80}` is not declared", name.text));
            }
            parser.expect(end).map(|()| name.text.to_owned())
        };
        let (name, target) = (function(self, ",")?, function(self, ";")?);
        self.aliases.push(Alias { name, target, span: start..self.previous().end() });
        Ok(())
    }

    /// Replaces each use of an alias by the function that it stands for, once the whole module has been read.
    pub(super) fn resolve_aliases(&mut self) -> Result<()> {
        let mut targets = HashMap::<String, String>::new();
        for Alias { name, target, span } in &mut self.aliases {
            *target = targets.get(target).unwrap_or(target).clone();
            if self.functions[self.by_name[name]].defined || targets.insert(name.clone(), target.clone()).is_some() {
                return Err(self.source.error(span.start, format!("`{name:.80}` is defined twice")));
            }
        }
        if targets.is_empty() {
            return Ok(());
        }
        // An alias may name another that is defined later. Each pass doubles the length of the chains that it resolves.
        for _ in 0..=targets.len().ilog2() {
            let further = |(name, target): (&String, _)| (name.clone(), targets.get(target).unwrap_or(target).clone());
            targets = targets.iter().map(further).collect();
        }
        self.aliases.iter_mut().for_each(|alias| alias.target.clone_from(&targets[&alias.name]));
        let statements = self.functions.iter_mut().flat_map(|function| &mut function.body);
        let operands = statements.flat_map(|statement| match statement {
            Statement::Instruction(instruction) => &mut instruction.operands[..],
            _ => &mut [],
        });
        for operand in operands.chain(self.variables.iter_mut().flat_map(|variable| &mut variable.initial)) {
            operand.leaves_mut(&mut |leaf| {
                if let Operand::Name(name) = leaf
                    && let Some(target) = targets.get(name)
                {
                    name.clone_from(target);
                }
            });
        }
        Ok(())
    }

    /// Reports undeclared names in the function just parsed. A name that is not a register, a variable or a label must
    /// be a known function. The exception is a callee, which the linker may find among the primitives.
    fn check_names(&self) -> Result<()> {
        for instruction in self.function.instructions() {
            let callee = instruction.as_call().map(|(_, callee, _)| callee);
            let is_unknown = |name: &String| {
                let is_callee = callee.is_some_and(|callee| std::ptr::eq(callee, name.as_str()));
                !is_callee && !self.by_name.contains_key(name) && *name != self.function.name
            };
            let unknown = instruction.find_leaf(|leaf| matches!(leaf, Operand::Name(name) if is_unknown(name)));
            if let Some(Operand::Name(name)) = unknown {
                let span = instruction.place.span.clone();
                let within = self.source.text[span.clone()].rfind(name.as_str()).unwrap_or(0);
                return Err(self.source.error(span.start + within, format!("`{name}` is not declared")));
            }
        }
        Ok(())
    }
}
