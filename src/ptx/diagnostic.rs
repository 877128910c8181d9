//! A named piece of PTX text, and errors that point into one.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// PTX text, and the name by which messages refer to it.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: Arc<str>,
    pub text: Arc<str>,
}

impl Source {
    pub fn new(name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// A user's file, with any line endings.
    pub fn of_file(name: &str, text: &str) -> Self {
        // The name goes into the linked text's comments, so it stays on one line and cannot pass for a mark.
        let name = name.replace(|c: char| !c.is_ascii_graphic() && c != ' ', "?").replace("@at ", "?at ");
        Self::new(name, text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// An error at a statement. If the linker has moved that, the error names the line that its author wrote.
    pub fn error_at(&self, place: &Place, message: String) -> Diagnostic {
        let Diagnostic { position, message, excerpt, caret } = self.error(place.span.start, message);
        let moved = place.inlined.is_some() || place.origin.line != place.line;
        Diagnostic { position: if moved { place.to_string() } else { position }, message, excerpt, caret }
    }

    /// An error at a byte offset of the text.
    pub fn error(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        /// Characters shown on each side of the caret.
        const CONTEXT: usize = 100;
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let column = head.chars().count();
        let shown = head.chars().skip(column.saturating_sub(CONTEXT)).chain(tail.chars().take(CONTEXT));
        Diagnostic {
            position: format!("{}:{}:{}", self.name, before.matches('\n').count() + 1, column + 1),
            message: message.into(),
            excerpt: shown.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            caret: column.min(CONTEXT),
        }
    }
}

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Where a statement is, and where it came from.
#[derive(Clone, Debug)]
pub struct Place {
    /// Its bytes in the text that was parsed.
    pub span: Range<usize>,
    /// Its line in that text.
    pub line: u32,
    /// The line of the kernel's own source, C or PTX, that led to it.
    pub origin: Origin,
    /// If the linker put it here: the function that it belongs to, and its line there.
    pub inlined: Option<(Arc<str>, Origin)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inlined {
            Some((_, inlined)) => write!(f, "{inlined}, inlined at {} (linked line {})", self.origin, self.line),
            None if self.origin.line == self.line => write!(f, "{}", self.origin),
            None => write!(f, "{} (linked line {})", self.origin, self.line),
        }
    }
}

/// What is wrong with some PTX, and where. It prints with the line and a caret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{position}: {message}\n  {excerpt}\n  {}^", " ".repeat(*.caret))]
pub struct Diagnostic {
    position: String,
    message: String,
    excerpt: String,
    caret: usize,
}
