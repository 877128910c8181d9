//! Places in PTX text, and the lines of the source files that they came from.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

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

/// One call that nvcc inlined, as the `inlined_at` of a `.loc` describes it.
#[derive(Debug)]
pub struct Inlining {
    /// The symbol of the function that was inlined, if the module records it.
    pub function: Option<Arc<str>>,
    pub call: Origin,
    /// The call that brought in `call`, if that is in inlined code too.
    pub outer: Option<Arc<Inlining>>,
    /// The length of the chain from here outwards.
    pub depth: u32,
}

/// A line that is being executed, as a debugger lists it in a backtrace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceFrame<'a> {
    pub origin: &'a Origin,
    /// The symbol of the inlined function that has this line. It is `None` if the symbol is not known, and for the
    /// outermost frame, which belongs to the `.entry` or `.func` that holds the statement.
    pub function: Option<&'a str>,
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
    /// If `origin` is in a C function that nvcc inlined: the call of that function.
    pub inlining: Option<Arc<Inlining>>,
}

impl Place {
    /// The line on which the statement was written. All inlined copies of a statement have the same one.
    pub fn written_at(&self) -> &Origin {
        self.inlined.as_ref().map_or(&self.origin, |(_, origin)| origin)
    }

    /// The innermost line of the kernel's source that is not in a library's `include` folder, such as the toolkit's.
    pub fn outside_libraries(&self) -> &Origin {
        let calls = std::iter::successors(self.inlining.as_deref(), |inner| inner.outer.as_deref());
        let mut origins = std::iter::once(&self.origin).chain(calls.map(|inlining| &inlining.call));
        origins.find(|origin| !origin.file.contains("/include/")).unwrap_or(&self.origin)
    }

    /// The statement's line, and the line of each call that was inlined to bring it here, innermost first.
    pub fn frames(&self) -> Vec<SourceFrame<'_>> {
        let primitive = self.inlined.iter().map(|(name, origin)| SourceFrame { origin, function: Some(name) });
        let (mut frames, mut origin) = (Vec::from_iter(primitive), &self.origin);
        for inlining in std::iter::successors(self.inlining.as_deref(), |inner| inner.outer.as_deref()) {
            frames.push(SourceFrame { origin, function: inlining.function.as_deref() });
            origin = &inlining.call;
        }
        frames.push(SourceFrame { origin, function: None });
        frames
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inlined {
            Some((_, inlined)) => write!(f, "{inlined}, inlined at {} (linked line {})", self.origin, self.line),
            None if *self.outside_libraries() != self.origin => {
                write!(f, "{}, inlined at {} (linked line {})", self.origin, self.outside_libraries(), self.line)
            }
            None if self.origin.line == self.line => write!(f, "{}", self.origin),
            None => write!(f, "{} (linked line {})", self.origin, self.line),
        }
    }
}
