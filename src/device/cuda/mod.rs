//! A GPU as a [`Backend`]. The driver compiles each module's PTX when it is loaded.

mod context;
mod driver;
mod interop;
mod module;
mod status;
mod stream;

pub use context::Origin;
pub use driver::version;

use super::{Backend, Handle, Kernel, Limits, Module, ModuleVariable, RawBuffer, Stream, carries, locked};
use crate::emu::tensor_map::{self, TensorMap};
use crate::error::{Error, NO_GPU, OLD_CARD, Result};
use crate::ptx::Source;
use context::Context;
use std::ffi::{CStr, c_int};
use std::sync::{Arc, Mutex};

/// The kernels use `cp.async`, which came with this compute capability.
const NEEDED_SM: u32 = 80;
/// The driver rounds allocations up, and takes memory of its own for kernels and streams.
const DRIVER_OVERHEAD_BYTES: u64 = 128 << 20;

/// The values of `CUdevice_attribute` that are asked for.
enum Attribute {
    Multiprocessors = 16,
    MemoryKilohertz = 36,
    MemoryBusBits = 37,
    L2Bytes = 38,
    Major = 75,
    Minor = 76,
    MostSharedBytes = 97,
}

pub fn count() -> Result<u32> {
    driver::initialise()?;
    let mut count = 0;
    driver::cuDeviceGetCount(&mut count).during("the NVIDIA driver", "counting the GPUs")?;
    if count == 0 { Err(Error::Resource(NO_GPU.into())) } else { Ok(count as u32) }
}

#[derive(Clone)]
pub struct Gpu {
    context: Arc<Context>,
    /// The fault that kept the test of the carry flag from running. No kernel is loaded after one.
    untested: Option<String>,
}

impl Gpu {
    pub fn open(id: u32, shared_limit: u64, origin: Origin) -> Result<Self> {
        driver::initialise()?;
        let (who, mut device, mut name) = (format!("GPU {id}"), 0, [0; 256]);
        driver::cuDeviceGet(&mut device, id as c_int).during(&who, "opening")?;
        // SAFETY: the driver writes at most 255 bytes.
        unsafe { driver::cuDeviceGetName(name.as_mut_ptr(), 255, device) }.during(&who, "asking for its name")?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let attribute = |which: Attribute| {
            let mut value = 0;
            let status = driver::cuDeviceGetAttribute(&mut value, which as c_int, device);
            status.during(&name, "asking for its limits").map(|()| value as u32)
        };
        let (major, minor) = (attribute(Attribute::Major)?, attribute(Attribute::Minor)?);
        let sm = 10 * major + minor;
        if sm < NEEDED_SM {
            return Err(Error::Resource(format!(
                "{name} {OLD_CARD} {major}.{minor}, and the kernels need 8.0 (A100, RTX 30) or later"
            )));
        }
        driver::check_version(&name)?;
        let limits = Limits {
            sm,
            multiprocessors: attribute(Attribute::Multiprocessors)?,
            shared_bytes: shared_limit.min(attribute(Attribute::MostSharedBytes)?.into()),
            l2_bytes: attribute(Attribute::L2Bytes)?.into(),
            // Each cycle of the memory's clock has two transfers.
            dram_bytes_per_second: f64::from(attribute(Attribute::MemoryKilohertz)?)
                * f64::from(attribute(Attribute::MemoryBusBits)?)
                * 250.0,
        };
        Self { context: Context::new(name, limits, device, origin)?.into(), untested: None }.tested(id)
    }

    /// Runs the test of the carry flag, once for each card in a process. It runs now, so that no timing includes it.
    ///
    /// A wrong answer makes the card unusable, as an old driver does. A fault is kept for [`Backend::load`] to report,
    /// because callers fall back to the CPU when a card cannot be opened, and must not do so after a fault.
    fn tested(mut self, id: u32) -> Result<Self> {
        static PASSED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
        let mut passed = locked(&PASSED);
        if !passed.contains(&id) {
            match carries::wrong_answer(&self) {
                Ok(None) => passed.push(id),
                Ok(Some(reason)) => return Err(Error::Resource(reason)),
                Err(fault) => self.untested = Some(fault.to_string()),
            }
        }
        Ok(self)
    }
}

impl Backend for Gpu {
    fn name(&self) -> &str {
        &self.context.name
    }

    fn limits(&self) -> &Limits {
        &self.context.limits
    }

    fn free_memory(&self) -> Result<u64> {
        let mut free = 0;
        self.context.call("asking for its free memory", || driver::cuMemGetInfo_v2(&mut free, &mut 0))?;
        Ok(free)
    }

    fn usable_memory(&self) -> Result<u64> {
        Ok(self.free_memory()?.saturating_sub(DRIVER_OVERHEAD_BYTES))
    }

    fn allocate(&self, bytes: u64) -> Result<RawBuffer> {
        let create = |address: &mut _| driver::cuMemAlloc_v2(address, bytes.max(1));
        // SAFETY: that is the function that frees device memory.
        let memory = unsafe { self.context.make(&format!("allocating {bytes} bytes"), driver::cuMemFree_v2, create) }?;
        Ok(RawBuffer::on_device(memory.raw, bytes, memory))
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<RawBuffer> {
        let create = |address: &mut _| driver::cuMemHostAlloc(address, bytes.max(1), 0);
        // SAFETY: that is the function that frees pinned memory.
        let memory = unsafe { self.context.make(&format!("pinning {bytes} bytes"), driver::cuMemFreeHost, create) }?;
        Ok(RawBuffer { address: memory.raw, bytes, is_pinned: true, handle: Handle::new(memory) })
    }

    fn module(&self, source: &Source) -> Result<Box<dyn Module>> {
        Ok(Box::new(module::GpuModule::new(self, source)?))
    }

    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>> {
        kernel.0.get::<module::Loaded>()?.variables()
    }

    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
        self.context.enter(|| driver::encode_tensor_map(self.name(), map))
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::GpuStream::new(&self.context)?))
    }
}
