//! PTX source text, places in it, and errors that point at those places.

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

    /// The text of a user's file. CRLF and CR line endings become LF.
    pub fn of_file(name: &str, text: &str) -> Self {
        // The linker copies the name into comments, so it must fit on one line and must not look like an `@at` note.
        let name = name.replace(|c: char| !c.is_ascii_graphic() && c != ' ', "?").replace("@at ", "?at ");
        Self::new(name, text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// An error at a statement. If linking has moved the statement, the error names the line that its author wrote.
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

/// Where a statement is in the parsed text, and which source line it came from before linking.
#[derive(Clone, Debug)]
pub struct Place {
    /// The statement's bytes in the parsed text.
    pub span: Range<usize>,
    /// The statement's line in the parsed text.
    pub line: u32,
    /// The line of the kernel's source, in C or PTX, that produced the statement. For inlined code, this is the call.
    pub origin: Origin,
    /// If the linker inlined the statement: the function that it came from, and its line in that function's file.
    pub inlined: Option<(Arc<str>, Origin)>,
}

impl Place {
    /// The line on which the statement was written. All inlined copies of a statement have the same one.
    pub fn written_at(&self) -> &Origin {
        self.inlined.as_ref().map_or(&self.origin, |(_, origin)| origin)
    }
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

/// An error in PTX text. It prints as `FILE:LINE:COLUMN: MESSAGE`, followed by the line and a caret under the error.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{position}: {message}\n  {excerpt}\n  {}^", " ".repeat(*.caret))]
pub struct Diagnostic {
    position: String,
    message: String,
    excerpt: String,
    caret: usize,
}
