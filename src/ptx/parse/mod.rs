//! The PTX parser. It checks syntax and resolves names, but does not check what instructions mean: the emulator's
//! decoder does that.
//!
//! Every input gives either a syntax tree or a [`Diagnostic`], in time and memory proportional to
//! its length.

mod comment;
mod constant;
mod declaration;
mod lex;
mod marks;
mod objections;
mod operand;
mod scope;
mod statement;

pub use marks::bound;

use super::ast::{Function, Module, Names, Variable};
use super::{Diagnostic, Result, Source};
use lex::{Class, Token};
use std::collections::HashMap;

/// The longest text that is parsed or linked.
pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// The deepest nesting of scopes, and of brackets within an operand.
const MAX_DEPTH: usize = 64;
/// The NN of each `.target sm_NN`, with the first `.version` that has it.
const FIRST_VERSIONS: [(u32, (u32, u32)); 8] =
    [(60, (5, 0)), (70, (6, 0)), (72, (6, 1)), (75, (6, 3)), (80, (7, 0)), (86, (7, 1)), (87, (7, 4)), (89, (7, 8))];

/// Parses a whole module, or a file of `.func`s with no header.
pub fn parse(source: &Source) -> Result<Module> {
    if source.text.len() > MAX_TEXT_BYTES {
        return Err(source.error(0, format!("PTX is limited to {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    let (tokens, marks) = lex::lex(source)?;
    let mut parser = Parser {
        source,
        lines: marks::Lines::new(source, &tokens),
        tokens,
        next: 0,
        marks: marks.into_iter().peekable(),
        scopes: vec![scope::Scope::default()],
        variables: Vec::new(),
        function: Function::default(),
        by_name: HashMap::new(),
        local_names: Names::default(),
        zeros: 0,
        is_extern: false,
        objection: None,
    };
    parser.module()
}

/// A recursive-descent parser. The other files of this folder add its methods, one file for each part of the grammar.
struct Parser<'a> {
    source: &'a Source,
    tokens: Vec<Token<'a>>,
    /// The index of the next token.
    next: usize,
    /// The comments that contain `@` and have not been read yet.
    marks: std::iter::Peekable<std::vec::IntoIter<Token<'a>>>,
    lines: marks::Lines,
    /// The module's scope, followed by the open scopes of the current function.
    scopes: Vec<scope::Scope<'a>>,
    variables: Vec<Variable>,
    /// The function that is being parsed.
    function: Function,
    by_name: HashMap<String, usize>,
    local_names: Names,
    /// How many zeros have been added to pad short rows of initial values.
    zeros: u64,
    /// Whether the current declaration at module scope is `.extern`.
    is_extern: bool,
    objection: Option<Diagnostic>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn previous(&self) -> Token<'a> {
        self.tokens[self.next.saturating_sub(1)]
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next += usize::from(token.class != Class::End);
        token
    }

    /// Consumes the next token if its text is `text`, and returns whether it did.
    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else if text == ";" {
            Err(self.source.error(self.previous().end(), "expected `;`"))
        } else {
            self.unexpected(&format!("`{text}`"))
        }
    }

    /// Consumes a token of this class. `what` describes the token for the error message.
    fn take(&mut self, class: Class, what: &str) -> Result<Token<'a>> {
        if self.peek().class == class { Ok(self.advance()) } else { self.unexpected(what) }
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let token = self.peek();
        match token.class {
            Class::End => self.fail(token, format!("expected {wanted}, but the file ends")),
            _ => self.fail(token, format!("expected {wanted}, found `{:.40}`", token.text)),
        }
    }

    fn fail<T>(&self, at: Token, message: impl Into<String>) -> Result<T> {
        Err(self.source.error(at.offset, message))
    }

    /// Parses items separated by commas, up to and including the token `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.eat(close) {
            return Ok(items);
        }
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
    }

    /// Consumes the remaining tokens on the previous token's line. Some directives end with the line, not with `;`.
    fn rest_of_line(&mut self) -> &[Token<'a>] {
        let (start, line) = (self.next, self.previous().line);
        while self.peek().line == line && self.peek().class != Class::End {
            self.next += 1;
        }
        &self.tokens[start..self.next]
    }

    fn skip_past(&mut self, text: &str) -> Result<()> {
        while self.peek().text != text && self.advance().class != Class::End {}
        self.expect(text)
    }

    fn module(&mut self) -> Result<Module> {
        let (mut version, mut target, mut functions) = (None, None, Vec::<Function>::new());
        let mut previous = None;
        while self.peek().class != Class::End {
            let start = self.peek();
            self.is_extern = start.text == ".extern";
            while [".visible", ".extern", ".weak", ".common"].iter().any(|linkage| self.eat(linkage)) {}
            let directive = self.take(Class::Directive, "a directive such as `.entry` or `.func`")?;
            self.check_header(previous.replace(directive.text), directive);
            match directive.text {
                ".version" => version = Some(self.version()?),
                ".target" => target = Some(self.target(version)?),
                ".address_size" if self.eat("64") => {}
                ".address_size" => return self.fail(directive, "only `.address_size 64` is supported"),
                ".file" => drop(self.rest_of_line()),
                ".section" => self.skip_past("}")?,
                ".pragma" => self.skip_past(";")?,
                ".entry" | ".func" => {
                    let function = self.function(start, directive.text == ".entry")?;
                    if !self.by_name.get(&function.name).is_some_and(|&earlier| functions[earlier].defined) {
                        self.by_name.insert(function.name.clone(), functions.len());
                    } else if function.defined {
                        return self.fail(directive, format!("`{}` is defined twice", function.name));
                    }
                    functions.push(function);
                }
                _ => self.declarations(directive)?,
            }
        }
        self.refuse_marks_before(usize::MAX)?;
        let (variables, by_name) = (std::mem::take(&mut self.variables), std::mem::take(&mut self.by_name));
        let (source, local_names) = (self.source.clone(), std::mem::take(&mut self.local_names));
        let objection = self.objection.take();
        Ok(Module { source, version, target, variables, functions, by_name, local_names, objection })
    }

    fn version(&mut self) -> Result<(u32, u32)> {
        let token = self.take(Class::Number, "a version such as `8.4`")?;
        let numbers = token.text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        numbers.ok_or_else(|| self.source.error(token.offset, "expected a version such as `8.4`"))
    }

    fn target(&mut self, version: Option<(u32, u32)>) -> Result<u32> {
        let token = self.take(Class::Word, "a target such as `sm_80`")?;
        while self.eat(",") {
            self.take(Class::Word, "a target option")?;
        }
        let number = token.text.strip_prefix("sm_").and_then(|name| name.trim_end_matches(['a', 'f']).parse().ok());
        let number = number.ok_or_else(|| self.source.error(token.offset, "expected a target such as `sm_80`"))?;
        let first = FIRST_VERSIONS.iter().rfind(|&&(target, _)| target <= number).map(|&(_, first)| first);
        match if token.text.ends_with('a') { Some((8, 0)) } else { first } {
            Some(first @ (major, minor)) if version.is_some_and(|version| version < first) => {
                self.fail(token, format!("`{}` needs `.version {major}.{minor}` or later", token.text))
            }
            _ => Ok(number),
        }
    }
}
