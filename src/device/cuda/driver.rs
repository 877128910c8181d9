//! The NVIDIA driver: whether it is installed, what its errors mean, and the functions that cust lacks.

use crate::emu::tensor_map::{self, MAX_RANK, TensorMap};
use crate::error::{Error, Result};
use cust::error::CudaResult;
use cust::sys::{CUfunction, CUmodule, CUresult, CUstream};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// The kernels are PTX 8.4, which came with this version of CUDA.
const NEEDED_VERSION: (i32, i32) = (12, 4);
const NEEDED_DRIVER: u32 = 550;

/// `CUDA_ERROR_NOT_FOUND`.
pub const NOT_FOUND: c_int = 500;
/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
pub const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
/// `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
pub const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;

/// `CUlaunchAttribute`: a number, and a union of 64 bytes that is aligned to 8.
#[repr(C, align(8))]
pub struct LaunchAttribute {
    id: c_uint,
    padding: c_uint,
    value: [c_uint; 16],
}

const _: () = assert!(size_of::<LaunchAttribute>() == 72);

impl LaunchAttribute {
    /// All the blocks are resident at once, and may synchronise as a grid.
    pub const COOPERATIVE: Self = Self::new(2, [1, 0, 0]);
    /// The launch may begin before the one ahead of it has ended, and waits for it with `griddepcontrol.wait`.
    pub const OVERLAP: Self = Self::new(6, [1, 0, 0]);

    /// The blocks form clusters with these sides.
    pub const fn cluster(sides: [u32; 3]) -> Self {
        Self::new(4, sides)
    }

    const fn new(id: c_uint, words: [c_uint; 3]) -> Self {
        let mut value = [0; 16];
        [value[0], value[1], value[2]] = words;
        Self { id, padding: 0, value }
    }
}

/// `CUtensorMap`, with the alignment that CUDA 13 asks for. CUDA 12 asks for half of it.
#[repr(C, align(128))]
struct EncodedMap([u8; tensor_map::BYTES]);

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

// csrc/driver_shim.c defines these. Their statuses are integers, because a driver has errors that cust's enum lacks.
unsafe extern "C" {
    safe fn gptx_driver_failure() -> *const c_char;
    fn cuGetErrorString(code: c_int, text: *mut *const c_char) -> c_int;
    pub fn cuLaunchKernelEx(
        config: *const LaunchConfig,
        function: CUfunction,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> c_int;
    pub fn cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int) -> c_int;
    pub fn cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: CUmodule, name: *const c_char) -> c_int;
    pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut c_int,
        function: CUfunction,
        threads: c_int,
        dynamic_shared_bytes: usize,
    ) -> c_int;
    fn cuTensorMapEncodeTiled(
        map: *mut EncodedMap,
        element: c_int,
        rank: c_uint,
        address: u64,
        sizes: *const u64,
        strides: *const u64,
        box_sizes: *const u32,
        element_strides: *const u32,
        interleave: c_int,
        swizzle: c_int,
        l2_promotion: c_int,
        out_of_bounds_fill: c_int,
    ) -> c_int;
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
        (self as c_int).code()
    }
}

impl Status for c_int {
    type Value = ();
    fn code(self) -> Result<(), c_int> {
        if self == 0 { Ok(()) } else { Err(self) }
    }
}

/// Has the driver encode a map, with no interleaving and no promotion to L2. Elements out of bounds read as zero.
pub fn encode_tensor_map(card: &str, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
    fn padded<T: Copy + Default>(list: &[T]) -> [T; MAX_RANK] {
        std::array::from_fn(|index| list.get(index).copied().unwrap_or_default())
    }
    let (sizes, strides) = (padded(&map.sizes), padded(&map.strides));
    let (box_sizes, element_strides) = (padded(&map.box_sizes), padded(&map.element_strides));
    let swizzle = match map.swizzle {
        32 => 1,
        64 => 2,
        128 => 3,
        _ => 0,
    };
    let mut encoded = EncodedMap([0; tensor_map::BYTES]);
    // SAFETY: each array has an entry for every dimension, and the driver writes only the 128 bytes of the map.
    let status = unsafe {
        cuTensorMapEncodeTiled(
            &mut encoded,
            map.element as c_int,
            map.sizes.len().min(MAX_RANK) as c_uint,
            map.address,
            sizes.as_ptr(),
            strides.as_ptr(),
            box_sizes.as_ptr(),
            element_strides.as_ptr(),
            0,
            swizzle,
            0,
            0,
        )
    };
    status.during(card, "encoding a tensor map").map(|()| encoded.0)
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
