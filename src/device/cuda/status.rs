//! The statuses that the driver returns. They are plain integers, because each release of CUDA adds more, and receiving
//! one of those through a Rust enum that lacks it would be undefined behaviour.

use super::driver::cuGetErrorString;
use crate::error::{CUDA_ERROR, Error, Result};
use std::ffi::{CStr, c_int};

/// Each error of CUDA 13.0 on a line: its number, and its name without `CUDA_ERROR_`.
const NAMES: &str = include_str!("statuses.txt");

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub c_int);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);

    /// Turns a failure into "`who`: `doing` failed", with the error's name, the driver's reason and the number.
    pub fn during(self, who: &str, doing: &str) -> Result<()> {
        if self == Self::SUCCESS {
            return Ok(());
        }
        let (code, mut text) = (self.0, std::ptr::null());
        // SAFETY: the shim always stores a string that lasts as long as the process.
        let reason = unsafe {
            let _ = cuGetErrorString(self, &mut text);
            CStr::from_ptr(text).to_string_lossy()
        };
        let name = NAMES.lines().find_map(|line| line.strip_prefix(&format!("{code} ")));
        let name = name.map_or(String::new(), |name| format!(" with CUDA_ERROR_{name}"));
        Err(Error::Resource(format!("{who}: {doing} failed{name}: {reason} {CUDA_ERROR}{code})")))
    }
}
