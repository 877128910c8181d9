//! Joins several modules into one text, as nvlink joins their machine code.
//!
//! ```text
//! .version 8.4                  the highest version and target of any module
//! .target sm_90
//! .address_size 64
//! .visible .func f();           a declaration of each name that one module defines and another uses
//! // @joined kernel.ptx
//! ...                           each module, with every line in its place
//! // @joined library.ptx
//! ...
//! ```
//!
//! A module loses its header, its declarations of names that another module defines, and its weak definitions that
//! yield to others. An internal name that another module has too gets a suffix. The `.file` numbers are changed so that
//! they stay distinct. Of the debug sections only `.debug_str` stays, which has the names of inlined functions: the
//! others describe one module's code and cannot be concatenated.

use super::edits::Edits;
use super::symbols::{Item, Symbol, choose, symbols};
use crate::ptx::ast::{Declaration, Linkage, Module, Operand, Space};
use crate::ptx::diagnostic::JOINED_NOTE;
use crate::ptx::parse::lex::{Class, Token, lex};
use crate::ptx::parse::{architecture, integer};
use crate::ptx::{Result, Source, parse};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

/// What the joined text takes from all the modules' headers.
#[derive(Default)]
struct Header<'a> {
    /// The highest architecture: its number, the rank of its suffix, and its name.
    target: Option<(u32, usize, &'a str)>,
    options: BTreeSet<&'a str>,
    /// How many file numbers have been given out.
    files: usize,
}

/// One of the modules, and the changes to its text.
struct Part<'a> {
    module: &'a Module,
    tokens: Vec<Token<'a>>,
    edits: Edits<'a>,
    /// What is added to a name of this module to make it unique.
    suffix: String,
    /// The internal names that get the suffix.
    renamed: HashSet<&'a str>,
    /// The external names for which the joined text keeps another module's declaration or definition.
    yielded: HashSet<&'a str>,
}

/// The tokens that lie in the bytes `span`.
fn within<'t, 'a>(tokens: &'t [Token<'a>], span: &Range<usize>) -> &'t [Token<'a>] {
    let index = |offset| tokens.partition_point(|token| token.offset < offset);
    &tokens[index(span.start)..index(span.end)]
}

impl<'a> Part<'a> {
    /// The text in `span`, on one line and without comments.
    fn line(&self, span: &Range<usize>) -> String {
        Vec::from_iter(within(&self.tokens, span).iter().map(|token| token.text)).join(" ")
    }

    /// A declaration of this module's definition `symbol`, which may stand before it.
    fn forward_declaration(&self, symbol: &Symbol) -> String {
        match symbol.item {
            Item::Function(function) => format!("{} {};\n", symbol.linkage.directive(), self.line(&function.signature)),
            Item::Variable(declaration, variable) => {
                format!(
                    ".extern {} {}{};\n",
                    self.line(&declaration.shape),
                    variable.name,
                    self.line(&declaration.dimensions)
                )
            }
            Item::Callee => String::new(),
        }
    }

    /// Removes the declarations and definitions of the names in `yielded`.
    fn remove_yielded(&mut self) {
        let module = self.module;
        let functions = module.functions.iter().map(|function| (&function.name, &function.span));
        for (name, span) in functions.chain(module.aliases.iter().map(|alias| (&alias.name, &alias.span))) {
            if self.yielded.contains(&**name) {
                self.edits.remove(span.clone());
            }
        }
        let is_yielded =
            |declaration: &Declaration| self.yielded.contains(&*module.variables[declaration.variable].name);
        for statement in module.declarations.chunk_by(|one, next| one.start == next.start) {
            if !statement.iter().any(is_yielded) {
                continue;
            }
            // The statement may declare other names too, each of which gets a statement of its own.
            let head = statement[0].start..statement[0].shape.end;
            let repeated = self.line(&head) + " ";
            self.edits.remove(head);
            for declaration in statement {
                let Range { start, end } = declaration.declarator;
                if is_yielded(declaration) {
                    self.edits.remove(start..end);
                } else {
                    self.edits.replace(start..start, &*repeated);
                    self.edits.replace(end - 1..end, ";");
                }
            }
        }
    }

    /// Adds the suffix to the declarations and the uses of the names in `renamed`.
    fn rename(&mut self) {
        let Self { module, tokens, edits, suffix, renamed, .. } = self;
        let mut rename = |tokens: &[Token], is_global: &dyn Fn(&str) -> bool| {
            for token in tokens.iter().filter(|token| renamed.contains(token.text) && is_global(token.text)) {
                edits.replace(token.span(), format!("{}{suffix}", token.text));
            }
        };
        let declarators = module.declarations.iter().map(|declaration| declaration.declarator.clone());
        let names = module.functions.iter().map(|function| function.name_offset..function.name_offset + 1);
        for span in declarators.chain(names).chain(module.aliases.iter().map(|alias| alias.span.clone())) {
            rename(within(tokens, &span), &|_| true);
        }
        // Inside a function a name may be hidden, so the syntax tree decides. It has each alias's target in its place.
        let targets: HashMap<_, _> = module.aliases.iter().map(|alias| (&*alias.name, &*alias.target)).collect();
        let mut rename_in = |tokens: &[Token], operands: &[Operand]| {
            let mut globals = HashSet::new();
            for operand in operands {
                operand.leaves(&mut |leaf| match leaf {
                    Operand::Variable(id, _) if module.variables[*id].at_module_scope => {
                        globals.insert(&*module.variables[*id].name);
                    }
                    Operand::Name(name) => _ = globals.insert(name),
                    _ => {}
                });
            }
            rename(tokens, &|name| globals.contains(targets.get(name).copied().unwrap_or(name)));
        };
        for instruction in module.functions.iter().flat_map(|function| function.instructions()) {
            let before_operands =
                1 + instruction.guard.as_ref().map_or(0, |guard| 2 + usize::from(matches!(guard, Operand::Not(_))));
            rename_in(&within(tokens, &instruction.place.span)[before_operands..], &instruction.operands);
        }
        for variable in module.variables.iter().filter(|local| !local.at_module_scope && !local.initial.is_empty()) {
            let rest = &within(tokens, &(variable.offset..usize::MAX))[1..];
            let mut depth = 0;
            let values = rest.iter().take_while(|token| {
                depth += i32::from(token.text == "{") - i32::from(token.text == "}");
                depth > 0 || !matches!(token.text, "," | ";")
            });
            rename_in(&rest[..values.count()], &variable.initial);
        }
    }

    /// Moves the module's header into `header`, renumbers its files, and handles its debug sections.
    fn rewrite_directives(&mut self, header: &mut Header<'a>) {
        let Self { module, tokens, edits, suffix, .. } = self;
        let mut numbers = HashMap::new();
        let mut bodies = module.functions.iter().filter(|function| function.defined).peekable();
        let mut strings_start = Some(format!(" $debug_str{suffix}:"));
        let mut index = 0;
        while let [token, next, rest @ ..] = &tokens[index..] {
            index += 1;
            while bodies.next_if(|function| function.span.end <= token.offset).is_some() {}
            let is_in_body = bodies.peek().is_some_and(|function| function.body_start <= token.offset);
            match token.text {
                ".version" | ".address_size" if !is_in_body => edits.remove(token.offset..next.end()),
                ".target" if !is_in_body => {
                    let others = rest.chunks_exact(2).take_while(|pair| pair[0].text == ",").map(|pair| &pair[1]);
                    let words = Vec::from_iter(std::iter::once(next).chain(others));
                    for word in &words {
                        match architecture(word.text) {
                            Some((number, letter)) => {
                                let rank = ["f", "a"].iter().position(|&known| known == letter).map_or(0, |at| at + 1);
                                header.target = header.target.max(Some((number, rank, word.text)));
                            }
                            None => header.options.extend((word.text != "debug").then_some(word.text)),
                        }
                    }
                    edits.remove(token.offset..words[words.len() - 1].end());
                }
                ".file" | ".loc" | "inlined_at" if next.class == Class::Number => {
                    let count = numbers.len();
                    let number = numbers.entry(integer(next.text)).or_insert(header.files + count + 1);
                    edits.replace(next.span(), number.to_string());
                }
                "function_name" if tokens[index.saturating_sub(2)].text == "," && next.class != Class::Punctuation => {
                    edits.replace(next.span(), next.text.replace(".debug_str", "$debug_str") + suffix);
                }
                ".section" if !is_in_body => {
                    let section = &rest[..rest.iter().position(|token| token.text == "}").map_or(0, |last| last + 1)];
                    index += section.len();
                    if next.text != ".debug_str" {
                        edits.remove(token.offset..section.last().unwrap_or(next).end());
                        continue;
                    }
                    for token in section {
                        if token.class == Class::Word {
                            edits.replace(token.span(), format!("{}{suffix}", token.text));
                        } else if let Some(label) = strings_start.take_if(|_| token.text == "{") {
                            edits.replace(token.end()..token.end(), label);
                        }
                    }
                }
                _ => {}
            }
        }
        header.files += numbers.len();
    }
}

/// Joins modules into one, in which each `.extern` name has the definition that any of them gives it. A name that none
/// defines stays `.extern`. A single module is returned as it is.
pub fn join(sources: &[Source]) -> Result<Source> {
    if let [only] = sources {
        return Ok(only.clone());
    }
    let modules = sources.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let used: HashSet<_> = modules.iter().flat_map(Module::used_serials).collect();
    let mut parts = Vec::new();
    for (module, serial) in modules.iter().zip((1..).filter(|serial| !used.contains(serial))) {
        let (tokens, edits, (renamed, yielded)) =
            (lex(&module.source)?.0, Edits::new(&module.source), Default::default());
        parts.push(Part { module, tokens, edits, suffix: format!("${serial}_"), renamed, yielded });
    }

    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (name, symbol) in modules.iter().enumerate().flat_map(|(part, module)| symbols(part, module)) {
        by_name.entry(name).or_default().push(symbol);
    }
    let mut declarations = String::new();
    for (name, all) in by_name.into_iter().filter(|(_, all)| all.len() > 1) {
        // Each module's dynamic shared memory is its own, so that the declarations need not agree.
        let is_defined = all.iter().any(|symbol| !matches!(symbol.linkage, Linkage::Extern | Linkage::Internal));
        let (internal, external): (Vec<_>, Vec<_>) = all.into_iter().partition(|symbol| {
            let is_shared = matches!(symbol.item, Item::Variable(_, variable) if variable.space == Space::Shared);
            symbol.linkage == Linkage::Internal || (is_shared && !is_defined)
        });
        for symbol in internal.iter().skip(usize::from(external.is_empty())) {
            parts[symbol.part].renamed.insert(name);
        }
        if external.len() < 2 {
            continue;
        }
        let chosen = choose(name, &external)?;
        // Without a definition, a function's prototypes all stay, since each serves the calls below it.
        if !is_defined && !matches!(chosen.item, Item::Variable(..)) {
            continue;
        }
        if external[0].part < chosen.part {
            declarations += &parts[chosen.part].forward_declaration(&chosen);
        }
        for symbol in external.iter().filter(|symbol| symbol.part != chosen.part) {
            parts[symbol.part].yielded.insert(name);
        }
    }

    let (mut header, mut bodies) = (Header::default(), String::new());
    for mut part in parts {
        part.remove_yielded();
        if !part.renamed.is_empty() {
            part.rename();
        }
        part.rewrite_directives(&mut header);
        bodies += &format!("\n{JOINED_NOTE}{}\n", part.module.source.name);
        part.edits.apply(&mut bodies);
    }
    let mut text = String::new();
    if let (Some((major, minor)), Some((.., target))) =
        (modules.iter().filter_map(|module| module.version).max(), header.target)
    {
        let targets = Vec::from_iter(std::iter::once(target).chain(header.options)).join(", ");
        text = format!(".version {major}.{minor}\n.target {targets}\n.address_size 64\n");
    }
    let name = Vec::from_iter(sources.iter().map(|source| &*source.name)).join(" + ");
    Ok(Source::new(name, text + &declarations + &bodies))
}
