//! The lexer, which splits text into tokens. It drops comments, except those that contain `@`, which may hold marks.

use super::comment::AT_SIGNS;
use crate::ptx::{Result, Source};
use logos::Logos;
use std::ops::Range;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
pub enum Class {
    /// A name or a mnemonic, with its dotted parts: `%tid.x`, `ld.shared::cta.u32`.
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*(\.[A-Za-z0-9_]+(::[A-Za-z0-9_]+)*)*")]
    Word,
    /// A directive, or a part of a mnemonic or a name that stands apart from it, as in `ld .shared::cta`.
    #[regex(r"\.[0-9]*[A-Za-z_][A-Za-z0-9_]*(::[A-Za-z0-9_]+)*", priority = 1)]
    Directive,
    #[regex(r"[0-9][0-9A-Za-z.]*")]
    #[regex(r"[0-9]+(\.[0-9]*)?[eE][+-][0-9]+")]
    #[regex(r"\.[0-9]+([eE][+-]?[0-9]+)?")]
    Number,
    /// A line of data in a `.section`, such as `.b8 95,90,0`. These can be most of a module that has line information.
    #[regex(r"\.b8 [0-9][0-9A-Za-z]*(,[0-9][0-9A-Za-z]*)*")]
    Bytes,
    #[regex(r#""[^"\n]*""#)]
    Text,
    #[regex(r"[-+*/%,;:?@!~|&^=<>(){}\[\]]", priority = 1)]
    #[regex(r"<<|>>|<=|>=|==|!=|&&|\|\|")]
    Punctuation,
    /// A comment, or a line marker that the C preprocessor has left.
    #[regex(r#"#[ \t]*(line[ \t]+)?[0-9]+[ \t]+"[^"\n]*"[ \t0-9]*"#)]
    #[token("//", |lexer| lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len())))]
    #[token("/*", |lexer| lexer.remainder().find("*/").map(|end| lexer.bump(end + 2)))]
    Comment,
    /// The end of the text.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub offset: usize,
    pub line: u32,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    /// Whether this is a name, and not the constant `WARP_SZ`.
    pub fn is_name(&self) -> bool {
        self.class == Class::Word && self.text != "WARP_SZ"
    }

    pub fn span(&self) -> Range<usize> {
        self.offset..self.end()
    }
}

/// Returns two lists: the tokens, which end with [`Class::End`], and the comments that contain `@`.
pub fn lex(source: &Source) -> Result<(Vec<Token<'_>>, Vec<Token<'_>>)> {
    let text = &*source.text;
    let (mut tokens, mut marks) = (Vec::new(), Vec::new());
    let (mut line, mut counted) = (1, 0);
    for (class, span) in Class::lexer(text).spanned() {
        let Ok(class) = class else {
            let message = match text[span.start..].chars().next() {
                Some('/') => "this comment has no `*/`".to_owned(),
                Some('"') => "this string has no closing quote".to_owned(),
                Some('#') => "preprocessor directives are not supported; comments start with `//`".to_owned(),
                Some(space) if space.is_whitespace() => format!("{space:?} is not an ASCII space; replace it with one"),
                other => format!("{:?} cannot appear here in PTX", other.unwrap_or_default()),
            };
            return Err(source.error(span.start, message));
        };
        for &byte in &text.as_bytes()[counted..span.start] {
            if byte == b'\n' {
                line += 1;
            }
        }
        // Only a `/* */` comment can have a line break inside it.
        counted = if class == Class::Comment && text[span.start..].starts_with("/*") { span.start } else { span.end };
        let token = Token { class, text: &text[span.clone()], offset: span.start, line };
        if class != Class::Comment {
            tokens.push(token);
        } else if AT_SIGNS.iter().any(|&sign| token.text.contains(sign)) {
            marks.push(token);
        }
    }
    let offset = tokens.last().map_or(0, Token::end);
    tokens.push(Token { class: Class::End, text: "", offset, line });
    Ok((tokens, marks))
}
