//! A GPU as a [`Backend`], through cust. The driver compiles each module's PTX when it is loaded.

mod context;
mod driver;
mod stream;

pub use driver::version;

use super::{Backend, Counters, Handle, Kernel, Limits, RawBuffer, Stream, carries};
use crate::error::{Error, Result};
use crate::ptx::ast::{Function, Operand};
use crate::ptx::{Source, parse};
use context::Context;
use cust::device::DeviceAttribute;
use cust::memory::DeviceBuffer;
use cust::sys::{self, CUjit_option};
use driver::Status;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, PoisonError};

/// The kernels use `cp.async`, which came with this compute capability.
const NEEDED_SM: u32 = 80;
/// The driver rounds allocations up, and takes memory of its own for kernels and streams.
const DRIVER_OVERHEAD_BYTES: u64 = 128 << 20;

pub fn count() -> Result<u32> {
    driver::initialise()?;
    match cust::device::Device::num_devices().during("the NVIDIA driver", "counting the GPUs")? {
        0 => Err(Error::Resource("the NVIDIA driver sees no GPU".into())),
        count => Ok(count),
    }
}

pub struct Gpu {
    name: String,
    limits: Limits,
    context: Arc<Context>,
    /// Streams for reuse, since creating one takes longer than a small transform.
    idle_streams: Mutex<Vec<InContext<cust::stream::Stream>>>,
    /// The fault that kept the test of the carry flag from running. No kernel is loaded after one.
    untested: Option<String>,
}

/// A driver resource with its context. The context is made current before the resource is dropped, on any thread.
struct InContext<T> {
    value: T,
    context: Arc<Context>,
}

impl<T> Drop for InContext<T> {
    fn drop(&mut self) {
        // If this fails the context is gone, and so is the value.
        let _ = self.context.enter();
    }
}

/// A module, and one kernel of it.
struct Loaded {
    module: sys::CUmodule,
    function: sys::CUfunction,
    /// The kernel's header, for checking launches.
    header: Function,
    parameter_bytes: Vec<u64>,
    /// Whether it has `griddepcontrol.wait`, and so may start before the previous launch has ended.
    overlaps: bool,
    /// The limit that has been set on its dynamic shared memory. It only grows, since other threads may be about to
    /// launch it.
    shared_bytes: Mutex<u64>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: the driver does its own locking.
unsafe impl Sync for Loaded {}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module was loaded, and the only handle to it goes here.
        unsafe { sys::cuModuleUnload(self.module) };
    }
}

impl Gpu {
    pub fn open(id: u32, shared_limit: u64, is_primary: bool) -> Result<Self> {
        driver::initialise()?;
        let device = cust::device::Device::get_device(id).during(&format!("GPU {id}"), "opening")?;
        let name = device.name().during(&format!("GPU {id}"), "asking for its name")?;
        let attribute =
            |which| device.get_attribute(which).map(|value| value as u32).during(&name, "asking for its limits");
        let (major, minor) =
            (attribute(DeviceAttribute::ComputeCapabilityMajor)?, attribute(DeviceAttribute::ComputeCapabilityMinor)?);
        let sm = 10 * major + minor;
        if sm < NEEDED_SM {
            return Err(Error::Resource(format!(
                "{name} is too old: it has compute capability {major}.{minor}, \
                 and the kernels need 8.0 (A100, RTX 30) or later"
            )));
        }
        driver::check_version(&name)?;

        let mut shared = 0;
        let opt_in = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        // SAFETY: it writes one int.
        unsafe { sys::cuDeviceGetAttribute(&mut shared, opt_in, device.as_raw()) }
            .during(&name, "asking for its limits")?;
        let limits = Limits {
            sm,
            multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
            shared_bytes: shared_limit.min(shared as u64),
            l2_bytes: attribute(DeviceAttribute::L2CacheSize)?.into(),
            // The clock is in kHz, the bus is in bits, and each cycle has two transfers.
            dram_bytes_per_second: f64::from(attribute(DeviceAttribute::MemoryClockRate)?)
                * f64::from(attribute(DeviceAttribute::GlobalMemoryBusWidth)?)
                * 250.0,
        };
        let context = Arc::new(Context::new(device, is_primary).during(&name, "making a context")?);
        Self { name, limits, context, idle_streams: Mutex::default(), untested: None }.tested(id)
    }

    /// Runs the test of the carry flag, once for each card in a process. It runs now, so that no timing includes it.
    ///
    /// A wrong answer makes the card unusable, as an old driver does. A fault is kept for [`Backend::load`] to report,
    /// because callers fall back to the CPU when a card cannot be opened, and must not do so after a fault.
    fn tested(mut self, id: u32) -> Result<Self> {
        static PASSED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
        let mut passed = PASSED.lock().unwrap_or_else(PoisonError::into_inner);
        if !passed.contains(&id) {
            match carries::wrong_answer(&self) {
                Ok(None) => passed.push(id),
                Ok(Some(reason)) => return Err(Error::Resource(reason)),
                Err(fault) => self.untested = Some(fault.to_string()),
            }
        }
        Ok(self)
    }

    /// Makes this GPU's context current on the calling thread.
    fn enter(&self) -> Result<()> {
        self.context.enter().during(&self.name, "entering its context")
    }

    fn in_context<T>(&self, value: T) -> InContext<T> {
        InContext { value, context: self.context.clone() }
    }

    fn compile(&self, module: &Source) -> Result<sys::CUmodule> {
        let text =
            CString::new(&*module.text).map_err(|_| Error::Input(format!("{} holds a NUL character", module.name)))?;
        let (mut handle, mut log) = (std::ptr::null_mut(), vec![0u8; 1 << 14]);
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
        // SAFETY: the text ends with a NUL, the two arrays have two entries, and the log is longer than it is said to
        // be.
        let status = unsafe {
            sys::cuModuleLoadDataEx(&mut handle, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        };
        let doing = format!("compiling {} for sm_{}", module.name, self.limits.sm);
        status.during(&self.name, &doing).map(|()| handle).map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::Resource(format!(
                "{error}\nThe compiler's log, whose lines are those of `gptx kernels --dump`:\n{}",
                log.trim_end()
            ))
        })
    }
}

impl Backend for Gpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn counters(&self) -> Option<&Counters> {
        None
    }

    fn free_memory(&self) -> Result<u64> {
        self.enter()?;
        Ok(cust::memory::mem_get_info().during(&self.name, "asking for its free memory")?.0 as u64)
    }

    fn usable_memory(&self) -> Result<u64> {
        Ok(self.free_memory()?.saturating_sub(DRIVER_OVERHEAD_BYTES))
    }

    fn allocate(&self, bytes: u64) -> Result<RawBuffer> {
        self.enter()?;
        // SAFETY: any bits are a u8, and the host sees them only through copies.
        let memory = unsafe { DeviceBuffer::<u8>::uninitialized(bytes as usize) }
            .during(&self.name, &format!("allocating {bytes} bytes"))?;
        Ok(RawBuffer {
            address: memory.as_device_ptr().as_raw(),
            bytes,
            handle: Handle::new(self.in_context(memory)),
            leases: Vec::new(),
        })
    }

    fn load(&self, module: &Source, entry: &str) -> Result<Kernel> {
        let parsed = parse(module)?;
        let (kernel, target) = parsed.entry(entry)?;
        self.limits
            .check_target(target)
            .map_err(|reason| Error::Resource(format!("{} cannot load `{entry}`: {reason}", self.name)))?;
        let bytes = |parameter: &Operand| {
            if let Operand::Variable(id, _) = parameter { parsed.variables[*id].bytes } else { 0 }
        };
        self.enter()?;
        let mut loaded = Loaded {
            module: self.compile(module)?,
            function: std::ptr::null_mut(),
            parameter_bytes: kernel.parameters.iter().map(bytes).collect(),
            overlaps: kernel.instructions().any(|instruction| instruction.opcode == "griddepcontrol.wait"),
            header: kernel.header(),
            shared_bytes: Mutex::new(0),
        };
        if let Some(fault) = &self.untested {
            return Err(Error::Resource(format!("the test of the carry flag could not run: {fault}")));
        }
        let name = CString::new(entry).expect("the parser found this name");
        // SAFETY: the module is loaded, and the name ends with a NUL.
        unsafe { sys::cuModuleGetFunction(&mut loaded.function, loaded.module, name.as_ptr()) }
            .during(&self.name, &format!("finding `{entry}`"))?;
        Ok(Kernel(Handle::new(self.in_context(loaded))))
    }

    fn stream(&self) -> Result<Box<dyn Stream + '_>> {
        Ok(Box::new(stream::GpuStream::new(self)?))
    }
}
