//! The one error type. Its variant is the exit status.

use crate::ptx::Diagnostic;

/// Why something could not be done. The text says what was wrong, and where.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A result is wrong, or a check found something: status 1.
    #[error("{0}")]
    Check(String),
    /// Bad usage or input: status 2.
    #[error("{0}")]
    Input(String),
    /// A device or another resource failed, or is not enough: status 3.
    #[error("{0}")]
    Resource(String),
    /// Whoever read the output has gone. The run ends quietly.
    #[doc(hidden)]
    #[error("the output was closed")]
    ClosedPipe,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Input(diagnostic.to_string())
    }
}
