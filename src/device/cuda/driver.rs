//! The NVIDIA driver's functions, and whether it is installed and new enough.

use super::status::Status;
use crate::emu::tensor_map::{self, MAX_RANK, TensorMap};
use crate::error::{Error, NO_DRIVER, OLD_DRIVER, Result};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// An address, or the driver's pointer to a context, module, kernel, stream, event or graph. Any thread may use one.
pub type Raw = u64;

/// The kernels are PTX 8.4, which came with this version of CUDA.
const NEEDED_VERSION: (i32, i32) = (12, 4);
const NEEDED_DRIVER: u32 = 550;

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
    pub stream: Raw,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

// csrc/driver_shim.c defines these. cust declares most of them too, but with a closed enum for the status.
unsafe extern "C" {
    safe fn gptx_driver_failure() -> *const c_char;
    safe fn cuInit(flags: c_uint) -> Status;
    safe fn cuDriverGetVersion(version: &mut c_int) -> Status;
    pub fn cuGetErrorString(status: Status, text: &mut *const c_char) -> Status;

    pub safe fn cuDeviceGetCount(count: &mut c_int) -> Status;
    pub safe fn cuDeviceGet(device: &mut c_int, number: c_int) -> Status;
    pub safe fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, device: c_int) -> Status;
    pub fn cuDeviceGetName(name: *mut u8, bytes: c_int, device: c_int) -> Status;

    pub safe fn cuDevicePrimaryCtxRetain(context: &mut Raw, device: c_int) -> Status;
    pub fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status;
    pub safe fn cuCtxCreate_v2(context: &mut Raw, flags: c_uint, device: c_int) -> Status;
    pub fn cuCtxDestroy_v2(context: Raw) -> Status;
    pub safe fn cuCtxGetCurrent(context: &mut Raw) -> Status;
    pub safe fn cuCtxGetDevice(device: &mut c_int) -> Status;
    pub fn cuCtxPushCurrent_v2(context: Raw) -> Status;
    pub safe fn cuCtxPopCurrent_v2(context: &mut Raw) -> Status;
    pub safe fn cuCtxSynchronize() -> Status;

    pub safe fn cuMemGetInfo_v2(free: &mut u64, total: &mut u64) -> Status;
    pub safe fn cuMemAlloc_v2(address: &mut Raw, bytes: u64) -> Status;
    pub fn cuMemFree_v2(address: Raw) -> Status;
    pub safe fn cuMemHostAlloc(address: &mut Raw, bytes: u64, flags: c_uint) -> Status;
    pub fn cuMemFreeHost(address: Raw) -> Status;
    pub fn cuMemcpyHtoDAsync_v2(to: Raw, from: Raw, bytes: u64, stream: Raw) -> Status;
    pub fn cuMemcpyDtoHAsync_v2(to: Raw, from: Raw, bytes: u64, stream: Raw) -> Status;
    pub fn cuMemcpyDtoDAsync_v2(to: Raw, from: Raw, bytes: u64, stream: Raw) -> Status;
    pub fn cuMemsetD8Async(to: Raw, value: u8, bytes: u64, stream: Raw) -> Status;

    pub safe fn cuStreamCreateWithPriority(stream: &mut Raw, flags: c_uint, priority: c_int) -> Status;
    pub fn cuStreamDestroy_v2(stream: Raw) -> Status;
    pub fn cuStreamSynchronize(stream: Raw) -> Status;
    pub fn cuStreamWaitEvent(stream: Raw, event: Raw, flags: c_uint) -> Status;
    pub safe fn cuEventCreate(event: &mut Raw, flags: c_uint) -> Status;
    pub fn cuEventDestroy_v2(event: Raw) -> Status;
    pub fn cuEventRecord(event: Raw, stream: Raw) -> Status;
    pub fn cuEventQuery(event: Raw) -> Status;
    pub fn cuEventSynchronize(event: Raw) -> Status;
    pub fn cuEventElapsedTime(milliseconds: &mut f32, start: Raw, end: Raw) -> Status;

    pub fn cuStreamBeginCapture_v2(stream: Raw, mode: c_int) -> Status;
    pub fn cuStreamEndCapture(stream: Raw, description: &mut Raw) -> Status;
    pub fn cuGraphDestroy(description: Raw) -> Status;
    pub fn cuGraphInstantiateWithFlags(graph: &mut Raw, description: Raw, flags: u64) -> Status;
    pub fn cuGraphExecDestroy(graph: Raw) -> Status;
    pub fn cuGraphUpload(graph: Raw, stream: Raw) -> Status;
    pub fn cuGraphLaunch(graph: Raw, stream: Raw) -> Status;

    pub fn cuLinkCreate_v2(count: c_uint, options: *const c_int, values: *mut *mut u8, linker: &mut Raw) -> Status;
    pub fn cuLinkAddData_v2(
        linker: Raw,
        kind: c_int,
        text: *const c_char,
        bytes: usize,
        name: *const c_char,
        count: c_uint,
        options: *const c_int,
        values: *mut *mut u8,
    ) -> Status;
    pub fn cuLinkComplete(linker: Raw, image: &mut *const c_char, bytes: &mut usize) -> Status;
    pub fn cuLinkDestroy(linker: Raw) -> Status;
    pub fn cuModuleLoadDataEx(
        module: &mut Raw,
        text: *const c_char,
        count: c_uint,
        options: *const c_int,
        values: *mut *mut u8,
    ) -> Status;
    pub fn cuModuleUnload(module: Raw) -> Status;
    pub fn cuModuleGetFunction(function: &mut Raw, module: Raw, name: *const c_char) -> Status;
    pub fn cuModuleGetGlobal_v2(address: &mut Raw, bytes: &mut u64, module: Raw, name: *const c_char) -> Status;
    pub fn cuFuncSetAttribute(function: Raw, attribute: c_int, value: c_int) -> Status;
    pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: &mut c_int,
        function: Raw,
        threads: c_int,
        dynamic_shared_bytes: u64,
    ) -> Status;
    pub fn cuLaunchKernelEx(
        config: &LaunchConfig,
        function: Raw,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Status;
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
    ) -> Status;
}

/// Has the driver encode a map, with no interleaving. Elements out of bounds read as zero.
pub fn encode_tensor_map(card: &str, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
    const PROMOTE_128_BYTES: c_int = 2;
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
            if map.fetches_lines { PROMOTE_128_BYTES } else { 0 },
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
        return Err(Error::Resource(format!("{NO_DRIVER} ({reason})")));
    }
    cuInit(0).during("the NVIDIA driver", "starting")
}

/// Refuses a driver that cannot load the kernels.
pub fn check_version(card: &str) -> Result<()> {
    let ((major, minor), (needed_major, needed_minor)) = (version(card)?, NEEDED_VERSION);
    if (major, minor) < NEEDED_VERSION {
        return Err(Error::Resource(format!(
            "the driver of {card} {OLD_DRIVER} {major}.{minor}, \
             and the kernels need {needed_major}.{needed_minor} (driver {NEEDED_DRIVER} or later)"
        )));
    }
    Ok(())
}

pub fn version(card: &str) -> Result<(i32, i32)> {
    let mut version = 0;
    cuDriverGetVersion(&mut version).during(card, "asking for the driver's version")?;
    Ok((version / 1000, version % 1000 / 10))
}
