//! The crate's one error type. Each variant corresponds to an exit status of the commands.

use crate::ptx::Diagnostic;

/// Why an operation failed. The message says what was wrong, and where.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A result is wrong, or a check found a problem. The commands exit with status 1.
    #[error("{0}")]
    Check(String),
    /// An argument or an input is not valid. The commands exit with status 2.
    #[error("{0}")]
    Input(String),
    /// A device or another resource failed, or there is too little of it. The commands exit with status 3.
    #[error("{0}")]
    Resource(String),
    /// The reader of the output has closed the pipe. The command ends quietly.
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
