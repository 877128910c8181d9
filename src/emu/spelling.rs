//! The names of kernels, functions and variables as the source spells them.
//!
//! nvcc mangles C++ names: `ns::kernel<8, true>` is `_ZN2ns6kernelILj8ELb1EEEvPy` in PTX. [`spelled`] gives the name
//! that reports show, and [`find`] takes any of the ways in which a user may type it.

use cpp_demangle::{DemangleOptions, Symbol};

/// The most candidates that an error lists.
const MAX_LISTED: usize = 40;
/// The demangler's work can grow much faster than its input, so longer symbols stay mangled.
const MAX_MANGLED_BYTES: usize = 4096;
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

/// One step of a qualified name. The lists keep their brackets, and are empty where the name has none.
#[derive(Default)]
struct Part {
    name: String,
    template_arguments: String,
    parameters: String,
}

/// A qualified name, from the outermost scope inwards. It has at least one part.
struct Name(Vec<Part>);

/// A string that refuses to grow beyond [`MAX_DEMANGLED_BYTES`].
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// Removes `__nv_static_N_ID_`, which nvcc puts before a static name in relocatable code. ID has N characters.
fn without_static_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

fn demangled(symbol: &str) -> Option<String> {
    // The demangler also takes bare types, and would turn a variable `i` into `int`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_MANGLED_BYTES {
        return None;
    }
    let options = DemangleOptions::new().no_return_type().hide_expression_literal_types();
    let mut text = Bounded(String::new());
    Symbol::new(symbol).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// Removes anonymous namespaces, and the namespace `_INTERNAL_...` that nvcc puts static names in.
fn without_hidden_scopes(text: &str) -> String {
    let text = text.replace("(anonymous namespace)::", "").replace("<unnamed>::", "");
    let visible = |scope: &'_ str| match scope.find("_INTERNAL_") {
        Some(start) if scope.ends_with("::") && !scope[..start].ends_with(is_word) => scope[..start].to_owned(),
        _ => scope.to_owned(),
    };
    text.split_inclusive("::").map(visible).collect()
}

/// The length of the bracketed group that `text` starts with, or of all of `text` if the group is never closed.
fn group_length(text: &str) -> usize {
    let mut depth = 0;
    let closes = |character: char| {
        depth += i32::from("<({[".contains(character)) - i32::from(">)}]".contains(character));
        depth == 0
    };
    text.find(closes).map_or(text.len(), |end| end + 1)
}

impl Name {
    fn of_symbol(symbol: &str) -> Self {
        let symbol = without_static_prefix(symbol).unwrap_or(symbol);
        let plain = || Self(vec![Part { name: symbol.to_owned(), ..Part::default() }]);
        demangled(symbol).map_or_else(plain, |text| Self::parse(&text))
    }

    /// Splits C++ text into its parts. A return type, and qualifiers after a parameter list, are dropped.
    fn parse(text: &str) -> Self {
        let text = without_hidden_scopes(text);
        let (mut parts, mut part, mut rest) = (Vec::new(), Part::default(), text.trim());
        while let Some(first) = rest.chars().next() {
            let run = |is_in: fn(char) -> bool| rest.find(|character| !is_in(character)).unwrap_or(rest.len());
            let length = match first {
                _ if part.name == "operator" && rest.starts_with("()") => 2,
                _ if part.name == "operator" => run(|character| character != '(').max(1),
                '<' | '(' | '{' | '[' => group_length(rest),
                ':' if rest.starts_with("::") => 2,
                _ => run(is_word).max(first.len_utf8()),
            };
            let token;
            (token, rest) = rest.split_at(length);
            match first {
                _ if part.name == "operator" => part.name += token,
                ':' if token == "::" => parts.push(std::mem::take(&mut part)),
                '<' => part.template_arguments = token.replace(" >", ">"),
                '(' => part.parameters = token.replace(" >", ">"),
                _ if first.is_whitespace() || !part.parameters.is_empty() => {}
                // A second word in a row means that what came before it was a return type.
                _ if is_word(first) && (part.name.ends_with(is_word) || part.name.ends_with(['*', '&'])) => {
                    (parts, part) = (Vec::new(), Part { name: token.to_owned(), ..Part::default() });
                }
                _ => part.name += token,
            }
        }
        parts.retain(|part: &Part| !part.name.is_empty());
        parts.push(part);
        Self(parts)
    }

    /// The name with its scopes, and with or without the parameter lists of the functions in it.
    fn qualified(&self, with_parameters: bool) -> String {
        let text = |Part { name, template_arguments, parameters }: &Part| {
            format!("{name}{template_arguments}{}", if with_parameters { parameters } else { "" })
        };
        Vec::from_iter(self.0.iter().map(text)).join("::")
    }

    /// Whether `typed` is the end of this name, with any of the lists left out.
    fn ends_with(&self, typed: &Self) -> bool {
        let fits = |whole: &str, typed: &str| typed.is_empty() || comparable(whole) == comparable(typed);
        // The last template arguments may have defaults.
        let starts = |whole: &str, typed: &str| {
            typed.strip_suffix('>').is_some_and(|open| comparable(whole).starts_with(&comparable(&format!("{open},"))))
        };
        let is_same = |(part, typed): (&Part, &Part)| {
            let (arguments, typed_arguments) = (&part.template_arguments, &typed.template_arguments);
            part.name == typed.name
                && (fits(arguments, typed_arguments) || starts(arguments, typed_arguments))
                && fits(&part.parameters, &typed.parameters)
        };
        typed.0.len() <= self.0.len() && self.0.iter().rev().zip(typed.0.iter().rev()).all(is_same)
    }
}

/// The tokens of a list of arguments or parameters, without what differs between spellings of the same list: spaces,
/// qualifiers, scopes, and the casts, suffixes and bases of numbers.
fn comparable(list: &str) -> Vec<String> {
    let (mut tokens, mut rest) = (Vec::new(), list);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|character| !is_word(character)).unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
        if tokens.last() == Some(&")") && (first == '-' || first.is_ascii_digit()) {
            tokens.truncate(tokens.iter().rposition(|&token| token == "(").unwrap_or(0));
        }
        match token {
            "const" | "__restrict__" | "restrict" => {}
            "int" if matches!(tokens.last(), Some(&("unsigned" | "long" | "short"))) => {}
            "::" => drop(tokens.pop_if(|scope| scope.starts_with(is_word))),
            ")" if tokens.ends_with(&["(", "void"]) => *tokens.last_mut().expect("it ends with `void`") = token,
            "true" => tokens.push("1"),
            "false" => tokens.push("0"),
            _ if first.is_whitespace() => {}
            _ if first.is_ascii_digit() => tokens.push(token.trim_end_matches(['u', 'U', 'l', 'L'])),
            _ => tokens.push(token),
        }
    }
    let in_decimal = |token: &str| {
        let digits = token.strip_prefix("0x").or(token.strip_prefix("0X"))?;
        Some(u128::from_str_radix(digits, 16).ok()?.to_string())
    };
    tokens.into_iter().map(|token| in_decimal(token).unwrap_or_else(|| token.to_owned())).collect()
}

/// The name in the source of the PTX symbol `symbol`, such as `ns::kernel<8, true>`. A function's static variable goes
/// by its own name alone, and a parameter as `kernel_param_0`.
pub fn spelled(symbol: &str) -> String {
    if let Some((function, number)) = symbol.rsplit_once("_param_")
        && number.parse::<u32>().is_ok()
    {
        return format!("{}_param_{number}", Name::of_symbol(function).qualified(false));
    }
    let name = Name::of_symbol(symbol);
    let is_local = without_static_prefix(symbol).unwrap_or(symbol).starts_with("_ZZ");
    match name.0.last() {
        Some(variable) if is_local && variable.parameters.is_empty() => variable.name.clone(),
        _ => name.qualified(false),
    }
}

/// The parameter list of a function with a mangled name, such as `(unsigned long long*, int)`.
pub fn parameters(symbol: &str) -> Option<String> {
    Name::of_symbol(symbol).0.pop().map(|function| function.parameters).filter(|list| !list.is_empty())
}

/// For each of `symbols`, the shortest spelling that tells it from the others, and that [`find`] takes. So overloads
/// get their parameter lists, and the static variables of different functions get the functions' names.
pub fn distinct(symbols: &[&str]) -> Vec<String> {
    let mut names = Vec::from_iter(symbols.iter().map(|symbol| spelled(symbol)));
    let longer: [fn(&str) -> String; 3] = [
        |symbol| Name::of_symbol(symbol).qualified(false),
        |symbol| Name::of_symbol(symbol).qualified(true),
        str::to_owned,
    ];
    for spell in longer {
        let mut uses = rustc_hash::FxHashMap::<String, usize>::default();
        names.iter().for_each(|name| *uses.entry(name.clone()).or_default() += 1);
        for (name, symbol) in names.iter_mut().zip(symbols).filter(|(name, _)| uses[&**name] > 1) {
            *name = spell(symbol);
        }
    }
    names
}

/// Lists the `chosen` ones of `symbols`, as a user can type them.
fn listed(symbols: &[&str], chosen: &[usize]) -> String {
    let names = distinct(symbols);
    let mut shown = Vec::from_iter(chosen.iter().take(MAX_LISTED).map(|&index| format!("`{}`", names[index])));
    shown.extend((chosen.len() > MAX_LISTED).then(|| format!("and {} more", chosen.len() - MAX_LISTED)));
    shown.join(", ")
}

/// Finds the one of `symbols` that a user means by `typed`, mangled or as the source spells it. Namespaces, template
/// arguments and the parameter list may be left out. `what` says what the symbols are, such as "kernel". The error
/// lists the candidates.
pub fn find<'a>(symbols: &[&'a str], typed: &str, what: &str) -> Result<&'a str, String> {
    if let Some(symbol) = symbols.iter().find(|&&symbol| symbol == typed) {
        return Ok(symbol);
    }
    let (names, wanted) = (Vec::from_iter(symbols.iter().map(|symbol| Name::of_symbol(symbol))), Name::parse(typed));
    let all = Vec::from_iter(0..symbols.len());
    let mut matches = all.clone();
    matches.retain(|&index| names[index].ends_with(&wanted));
    // A name that was typed in full wins over the longer names that it is a part of.
    let unspaced = |name: &Name, with_parameters| name.qualified(with_parameters).replace(' ', "");
    let is_whole =
        |index: &usize| [false, true].iter().any(|&form| unspaced(&names[*index], form) == unspaced(&wanted, true));
    if matches.iter().any(is_whole) {
        matches.retain(is_whole);
    }
    match matches[..] {
        [index] => Ok(symbols[index]),
        [] if symbols.is_empty() => Err(format!("there is no {what} `{typed}`, nor any other")),
        [] => Err(format!("there is no {what} `{typed}`; choose one of {}", listed(symbols, &all))),
        _ => Err(format!("the {what} `{typed}` is ambiguous; choose one of {}", listed(symbols, &matches))),
    }
}

#[cfg(test)]
#[path = "spelling_tests.rs"]
mod tests;
