//! The PTX parser. It checks syntax and resolves names, but does not check what instructions mean: the emulator's
//! decoder does that.
//!
//! Every input gives either a syntax tree or a [`Diagnostic`], in time and memory proportional to
//! its length.

mod comment;
mod constant;
mod declaration;
mod function;
pub(super) mod lex;
mod locations;
mod marks;
mod objections;
mod operand;
mod scope;
mod statement;

pub use marks::bound;
pub(super) use operand::integer;

use super::ast::{Alias, Declaration, Function, Linkage, Module, Names, Variable};
use super::diagnostic::JOINED_NOTE;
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
    let (tokens, mut marks) = lex::lex(source)?;
    let joined = Vec::from_iter(marks.extract_if(.., |comment| comment.text.starts_with(JOINED_NOTE)));
    let parser = Parser {
        source,
        lines: marks::Lines::new(source),
        locations: locations::Locations::new(&tokens),
        tokens,
        next: 0,
        marks: marks.into_iter().peekable(),
        joined: joined.into_iter().peekable(),
        scopes: vec![scope::Scope::default()],
        version: None,
        target: None,
        variables: Vec::new(),
        declarations: Vec::new(),
        functions: Vec::new(),
        aliases: Vec::new(),
        function: Function::default(),
        by_name: HashMap::new(),
        local_names: Names::default(),
        zeros: 0,
        implied_labels: 0,
        is_in_call: false,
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
    /// The `@joined` notes that have not been read yet.
    joined: std::iter::Peekable<std::vec::IntoIter<Token<'a>>>,
    lines: marks::Lines,
    locations: locations::Locations<'a>,
    /// The module's scope, followed by the open scopes of the current function.
    scopes: Vec<scope::Scope<'a>>,
    version: Option<(u32, u32)>,
    target: Option<u32>,
    variables: Vec<Variable>,
    declarations: Vec<Declaration>,
    functions: Vec<Function>,
    aliases: Vec<Alias>,
    /// The function that is being parsed.
    function: Function,
    by_name: HashMap<String, usize>,
    local_names: Names,
    /// How many zeros have been added to pad short rows of initial values.
    zeros: u64,
    /// How many labels the families in `.branchtargets` have stood for.
    implied_labels: u64,
    /// Whether the operands being parsed are those of a `call`.
    is_in_call: bool,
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

    fn skip_past(&mut self, text: &str) -> Result<()> {
        while self.peek().text != text && self.advance().class != Class::End {}
        self.expect(text)
    }

    fn module(mut self) -> Result<Module> {
        let mut previous = None;
        while self.peek().class != Class::End {
            let start = self.peek();
            self.note_joined_files(start.offset);
            self.next += usize::from(Linkage::named(start.text).is_some());
            let directive = self.peek();
            if directive.class != Class::Directive {
                return self.unexpected("a directive such as `.entry` or `.func`");
            }
            self.check_header(previous.replace(directive.text), directive);
            match directive.text {
                _ if self.eat(".version") => self.version = Some(self.version()?),
                _ if self.eat(".address_size") => {
                    if self.count()? != 64 {
                        return self.fail(directive, "only `.address_size 64` is supported");
                    }
                }
                ".target" => self.targets()?,
                ".file" => self.file()?,
                ".section" => self.skip_past("}")?,
                ".pragma" => self.skip_past(";")?,
                ".alias" => self.alias()?,
                ".entry" | ".func" => self.function(start)?,
                _ => self.declarations(start)?,
            }
        }
        self.refuse_marks_before(usize::MAX)?;
        self.resolve_aliases()?;
        let Self {
            version, target, variables, declarations, functions, aliases, by_name, local_names, objection, ..
        } = self;
        let source = self.source.clone();
        Ok(Module {
            source,
            version,
            target,
            variables,
            declarations,
            functions,
            aliases,
            by_name,
            local_names,
            objection,
        })
    }

    fn version(&mut self) -> Result<(u32, u32)> {
        let token = self.take(Class::Number, "a version such as `8.4`")?;
        let numbers = token.text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        numbers.ok_or_else(|| self.source.error(token.offset, "expected a version such as `8.4`"))
    }

    /// Parses `.target` and its list of architectures and options. The last architecture counts.
    fn targets(&mut self) -> Result<()> {
        self.advance();
        loop {
            let token = self.take(Class::Word, "a target such as `sm_80`")?;
            match architecture(token.text) {
                Some((number, suffix)) => {
                    let first = FIRST_VERSIONS.iter().rfind(|&&(target, _)| target <= number).map(|&(_, first)| first);
                    if let Some(first @ (major, minor)) = if suffix == "a" { Some((8, 0)) } else { first }
                        && self.version.is_some_and(|version| version < first)
                    {
                        return self.fail(token, format!("`{}` needs `.version {major}.{minor}` or later", token.text));
                    }
                    self.target = Some(number);
                }
                None if self.target.is_none() => return self.fail(token, "expected a target such as `sm_80`"),
                None => {}
            }
            if !self.eat(",") {
                return Ok(());
            }
        }
    }
}

/// The number and the suffix of a target such as `sm_90a`, or `None` for an option such as `debug`.
pub(super) fn architecture(target: &str) -> Option<(u32, &str)> {
    let name = target.strip_prefix("sm_").or(target.strip_prefix("compute_"))?;
    let number = name.strip_suffix(['a', 'f']).unwrap_or(name);
    Some((number.parse().ok()?, &name[number.len()..]))
}
