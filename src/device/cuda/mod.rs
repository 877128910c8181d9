//! A GPU as a [`Backend`], through cust. The driver compiles each module's PTX when it is loaded.

mod context;
mod driver;
mod module;
mod stream;

pub use driver::version;

use super::{Backend, Counters, Handle, Kernel, Limits, ModuleVariable, RawBuffer, Stream, carries};
use crate::emu::tensor_map::{self, TensorMap};
use crate::error::{Error, Result};
use crate::ptx::Source;
use context::Context;
use cust::device::DeviceAttribute;
use cust::memory::DeviceBuffer;
use cust::sys;
use driver::Status;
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

    fn load_together(&self, module: &Source, entries: &[&str]) -> Result<Vec<Kernel>> {
        Ok(self.load_kernels(module, entries)?.into_iter().map(|loaded| Kernel(Handle::new(loaded))).collect())
    }

    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>> {
        self.variables_of(kernel.0.get()?)
    }

    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
        self.enter()?;
        driver::encode_tensor_map(&self.name, map)
    }

    fn stream(&self) -> Result<Box<dyn Stream + '_>> {
        Ok(Box::new(stream::GpuStream::new(self)?))
    }
}
