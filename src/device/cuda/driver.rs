//! The NVIDIA driver: whether it is installed, what its errors mean, and `cuLaunchKernelEx`, which cust lacks.

use crate::error::{Error, Result};
use cust::error::CudaResult;
use cust::sys::{CUfunction, CUresult, CUstream};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// The kernels are PTX 8.4, which came with this version of CUDA.
const NEEDED_VERSION: (i32, i32) = (12, 4);
const NEEDED_DRIVER: u32 = 550;

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    id: c_uint,
    value: [u64; 8],
}

impl LaunchAttribute {
    /// The launch may begin before the one ahead of it has ended, and waits for it with `griddepcontrol.wait`.
    pub const OVERLAP: Self = Self { id: 6, value: [1, 0, 0, 0, 0, 0, 0, 0] };
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

// csrc/driver_shim.c defines these.
unsafe extern "C" {
    safe fn gptx_driver_failure() -> *const c_char;
    fn cuGetErrorString(code: c_int, text: *mut *const c_char) -> c_int;
    pub fn cuLaunchKernelEx(
        config: *const LaunchConfig,
        function: CUfunction,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> CUresult;
}

/// What a call into the driver returns.
pub trait Status {
    type Value;
    /// The value, or the driver's error number.
    fn code(self) -> Result<Self::Value, c_int>;

    /// Turns a failure into "`who`: `doing` failed", with the driver's reason.
    fn during(self, who: &str, doing: &str) -> Result<Self::Value>
    where
        Self: Sized,
    {
        self.code().map_err(|code| {
            let mut text = std::ptr::null();
            // SAFETY: the shim always stores a string that lasts as long as the process.
            let reason = unsafe {
                cuGetErrorString(code, &mut text);
                CStr::from_ptr(text)
            };
            Error::Resource(format!("{who}: {doing} failed: {} (CUDA error {code})", reason.to_string_lossy()))
        })
    }
}

impl<T> Status for CudaResult<T> {
    type Value = T;
    fn code(self) -> Result<T, c_int> {
        self.map_err(|error| error as c_int)
    }
}

/// cust reports the errors that it has no name for as "unknown", so calls whose errors matter use the raw API.
impl Status for CUresult {
    type Value = ();
    fn code(self) -> Result<(), c_int> {
        if self as c_int == 0 { Ok(()) } else { Err(self as c_int) }
    }
}

/// Starts the driver.
pub fn initialise() -> Result<()> {
    let failure = gptx_driver_failure();
    if !failure.is_null() {
        // SAFETY: the shim's message is a static string, written once before it is handed out.
        let reason = unsafe { CStr::from_ptr(failure) }.to_string_lossy();
        return Err(Error::Resource(format!("there is no NVIDIA driver ({reason})")));
    }
    // SAFETY: it takes no pointers.
    unsafe { cust::sys::cuInit(0) }.during("the NVIDIA driver", "starting")
}

/// Refuses a driver that cannot load the kernels.
pub fn check_version(card: &str) -> Result<()> {
    let ((major, minor), (needed_major, needed_minor)) = (version(card)?, NEEDED_VERSION);
    if (major, minor) < NEEDED_VERSION {
        return Err(Error::Resource(format!(
            "the driver of {card} is too old: it supports CUDA {major}.{minor}, \
             and the kernels need {needed_major}.{needed_minor} (driver {NEEDED_DRIVER} or later)"
        )));
    }
    Ok(())
}

pub fn version(card: &str) -> Result<(i32, i32)> {
    cust::CudaApiVersion::get().during(card, "asking for the driver's version").map(|api| (api.major(), api.minor()))
}
