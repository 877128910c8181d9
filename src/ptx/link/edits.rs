//! Changes to a module's text, which are collected in any order and then applied in one pass.

use crate::ptx::Source;
use std::cmp::Reverse;
use std::ops::Range;

pub struct Edits<'a> {
    text: &'a str,
    /// The bytes to replace, their replacement, and whether the line breaks among them stay.
    changes: Vec<(Range<usize>, String, bool)>,
}

impl<'a> Edits<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { text: &source.text, changes: Vec::new() }
    }

    /// Replaces `span` by one line of text. The line breaks in `span` stay, so no later line changes its number.
    pub fn replace(&mut self, span: Range<usize>, line: impl Into<String>) {
        self.changes.push((span, line.into(), true));
    }

    pub fn remove(&mut self, span: Range<usize>) {
        self.replace(span, "");
    }

    /// Replaces `span`, line breaks and all.
    pub fn replace_lines(&mut self, span: Range<usize>, lines: String) {
        self.changes.push((span, lines, false));
    }

    /// Appends the changed text to `out`. A change that lies inside another is ignored.
    pub fn apply(mut self, out: &mut String) {
        self.changes.sort_by_key(|(span, ..)| (span.start, !span.is_empty(), Reverse(span.end)));
        let mut copied = 0;
        for (span, replacement, keeps_lines) in self.changes {
            if span.start >= copied {
                out.extend([&self.text[copied..span.start], &replacement]);
                copied = span.end;
                out.extend(self.text[span].matches('\n').filter(|_| keeps_lines));
            }
        }
        out.push_str(&self.text[copied..]);
    }
}
