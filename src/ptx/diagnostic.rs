//! PTX source text, and errors that point into it.

use super::place::Place;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// In a text that joins several files, the line `// @joined NAME` stands above the first line of each.
pub const JOINED_NOTE: &str = "// @joined ";
/// The line `// @line N` follows an inlined call, and counts as line N of its file.
pub const LINE_NOTE: &str = "\t// @line ";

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
        let position = match (&place.inlined, &place.frames()[..]) {
            // The line is likely to be in a header, so the caller's line is needed too.
            (None, [_, .., outermost]) => {
                format!("{}, inlined at {} (linked line {})", place.origin, outermost.origin, place.line)
            }
            (None, _) if place.origin.line == place.line => position,
            _ => place.to_string(),
        };
        Diagnostic { position, message, excerpt, caret }
    }

    /// The file and the line, as `FILE:LINE`, that the byte at `offset` had before the text was joined and linked.
    pub fn position(&self, offset: usize) -> String {
        let (mut file, mut line) = (&*self.name, 1u64);
        for text in self.text[..self.text.floor_char_boundary(offset)].split_inclusive('\n') {
            let Some(text) = text.strip_suffix('\n') else { break };
            if let Some(name) = text.strip_prefix(JOINED_NOTE) {
                (file, line) = (name, 0);
            } else if let Some(number) = text.strip_prefix(LINE_NOTE).and_then(|number| number.parse::<u32>().ok()) {
                line = number.into();
            }
            line += 1;
        }
        format!("{file}:{line}")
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
            position: format!("{}:{}", self.position(offset), column + 1),
            message: message.into(),
            excerpt: shown.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            caret: column.min(CONTEXT),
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
