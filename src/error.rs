//! The crate's one error type. Each variant corresponds to an exit status of the commands, and [`ErrorKind`] tells a
//! program more.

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

/// The cause of an [`Error`], for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or an input is not valid.
    Input,
    /// A result is wrong, or a check found a problem.
    Check,
    /// The device or the host has too little memory. The device is still usable, and a smaller job may fit.
    OutOfMemory,
    /// There is no NVIDIA driver, or this build has no GPU back end.
    NoDriver,
    /// The NVIDIA driver is too old for the kernels, or does not match the system's kernel module.
    OldDriver,
    /// The driver has no such GPU, or will not let this process use it.
    NoGpu,
    /// The card's compute capability is below 8.0.
    OldCard,
    /// A kernel, a copy or the card itself faulted. On a GPU all later work in the same CUDA context fails too.
    DeviceFault,
    /// Any other failure of a resource.
    Other,
}

// `Error::Resource` is released with only a message in it, so these words of the message give the kind.
pub const NO_DEVICE_MEMORY: &str = "too little device memory";
pub const NO_HOST_MEMORY: &str = "too little host memory";
pub const NO_DRIVER: &str = "there is no NVIDIA driver";
pub const NO_BACK_END: &str = "this build has no GPU back end, which needs Linux and the `cuda` feature";
pub const OLD_DRIVER: &str = "is too old: it supports CUDA";
pub const NO_GPU: &str = "the NVIDIA driver sees no GPU";
pub const OLD_CARD: &str = "is too old: it has compute capability";
/// The emulator names the thread that has faulted, as in `block 0, thread 3`.
const FAULTING_THREAD: &str = ", thread ";
/// The driver's status and a closing bracket follow this.
pub const CUDA_ERROR: &str = "(CUDA error ";

impl Error {
    /// The cause of the error.
    ///
    /// ```
    /// use goldilocks_ptx::{Device, ErrorKind};
    ///
    /// let error = Device::emulator().with_memory_limit(1000).zeros(1000).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    /// ```
    pub fn kind(&self) -> ErrorKind {
        let message = match self {
            Self::Check(_) => return ErrorKind::Check,
            Self::Input(_) => return ErrorKind::Input,
            Self::ClosedPipe => return ErrorKind::Other,
            Self::Resource(message) => message.lines().next().unwrap_or_default(),
        };
        let starts_with = |phrases: &[&str]| phrases.iter().any(|phrase| message.starts_with(phrase));
        let status = message.rsplit_once(CUDA_ERROR).and_then(|(_, rest)| rest.strip_suffix(')')?.parse().ok());
        match status {
            _ if starts_with(&[NO_DEVICE_MEMORY, NO_HOST_MEMORY]) => ErrorKind::OutOfMemory,
            _ if starts_with(&[NO_DRIVER, NO_BACK_END]) => ErrorKind::NoDriver,
            _ if starts_with(&[NO_GPU]) => ErrorKind::NoGpu,
            Some(2) => ErrorKind::OutOfMemory,
            Some(34) => ErrorKind::NoDriver,
            Some(36 | 222 | 803 | 804) => ErrorKind::OldDriver,
            Some(46 | 100..=102) => ErrorKind::NoGpu,
            Some(214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 911 | 999) => ErrorKind::DeviceFault,
            None if message.contains(OLD_DRIVER) => ErrorKind::OldDriver,
            None if message.contains(OLD_CARD) => ErrorKind::OldCard,
            None if message.contains(FAULTING_THREAD) => ErrorKind::DeviceFault,
            _ => ErrorKind::Other,
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Input(diagnostic.to_string())
    }
}
