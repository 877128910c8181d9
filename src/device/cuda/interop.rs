//! Shares contexts, streams and device memory with a program's own cust or CUDA code.

use super::context::Origin;
use super::stream::GpuStream;
use super::{Gpu, driver};
use crate::device::{Argument, Modules, Queue, RawBuffer, downcast};
use crate::error::{Error, Result};
use crate::{Buffer, Device};
use cust::memory::DevicePointer;
use cust::sys::CUstream;
use std::mem::ManuallyDrop;

impl Device {
    fn gpu(&self) -> Result<&Gpu> {
        let gpu = self.kernels().and_then(|backend| downcast(backend).ok());
        gpu.ok_or_else(|| Error::Input(format!("CUDA code needs a GPU, and the device is {}", self.name())))
    }

    /// Opens the GPU of the calling thread's current CUDA context, and works in that context.
    ///
    /// Only a program that makes its own context with `cuCtxCreate` needs this. [`Device::cuda`] uses the card's
    /// primary context, as the CUDA runtime and cust's `Context::new` do.
    ///
    /// # Safety
    ///
    /// The context must outlive the device, its clones, and everything that is made with them.
    ///
    /// # Errors
    ///
    /// If no context is current, and otherwise as [`Device::cuda`].
    pub unsafe fn in_current_context() -> Result<Self, Error> {
        driver::initialise()?;
        let (mut context, mut id, doing) = (0, 0, "asking for the current context");
        driver::cuCtxGetCurrent(&mut context).during("the NVIDIA driver", doing)?;
        if context == 0 {
            return Err(Error::Input("this thread has no current CUDA context".into()));
        }
        driver::cuCtxGetDevice(&mut id).during("the NVIDIA driver", doing)?;
        Ok(Self::running(Box::new(Gpu::open(id as u32, u64::MAX, Origin::Borrowed(context))?), Modules::default()))
    }

    /// Makes a queue that puts its work on your CUDA stream, in order with the work that you put there.
    ///
    /// # Safety
    ///
    /// The stream must belong to this device's context, and outlive the queue and its clones.
    ///
    /// # Errors
    ///
    /// If the device is not a GPU.
    pub unsafe fn queue_on(&self, stream: CUstream) -> Result<Queue, Error> {
        let (context, raw) = (self.gpu()?.context.clone(), stream.expose_provenance() as u64);
        Ok(Queue::new(self, Some(Box::new(GpuStream { context, raw, is_borrowed: true }))))
    }

    /// Makes a buffer of `len` words of your device memory. Dropping it waits for the queued work that uses it, and
    /// does not free the memory.
    ///
    /// # Safety
    ///
    /// The memory must belong to this device's context, and outlive the buffer. Queues do not know of work that you
    /// start on it outside [`Queue::with_cuda`], so you must order that work against theirs, as sharing a stream does.
    ///
    /// # Errors
    ///
    /// If the device is not a GPU, or the pointer is not aligned to 16 bytes.
    pub unsafe fn borrow_memory(&self, pointer: DevicePointer<u64>, len: usize) -> Result<Buffer, Error> {
        let address = self.gpu().map(|_| pointer.as_raw())?;
        if !address.is_multiple_of(16) {
            return Err(Error::Input(format!("the address {address:#X} is not aligned to 16 bytes")));
        }
        Ok(Buffer::borrowing(self, RawBuffer::on_device(address, 8 * len as u64, ())))
    }
}

impl Queue {
    /// Lets your cust or CUDA code put work on this queue's stream. `work` is called with the device's context current,
    /// and is given the stream and a pointer to each slice.
    ///
    /// The queue orders that work as it does its own, and keeps the slices' memory alive until it is done. So the work
    /// must go on that stream, stay inside the slices, and write only to those that are an [`Argument::Write`].
    ///
    /// # Errors
    ///
    /// If the device is not a GPU or fails, or if an argument is not a slice on this device.
    pub fn with_cuda<T, const N: usize>(
        &self,
        slices: [Argument; N],
        work: impl FnOnce(&cust::stream::Stream, [DevicePointer<u64>; N]) -> T,
    ) -> Result<T, Error> {
        self.device().gpu()?;
        if slices.iter().any(|argument| matches!(argument, Argument::Value(_))) {
            return Err(Error::Input("`with_cuda` takes only slices; pass values to your kernel yourself".into()));
        }
        self.submit(&slices, |stream, regions| {
            let GpuStream { context, raw, .. } = downcast(stream)?;
            // SAFETY: cust's stream is a struct with this pointer as its only field. It is not dropped, so cust does
            // not destroy it.
            let stream =
                unsafe { std::mem::transmute::<CUstream, ManuallyDrop<cust::stream::Stream>>(*raw as CUstream) };
            let pointers = std::array::from_fn(|index| DevicePointer::from_raw(regions[index].addresses.start));
            context.enter(|| Ok(work(&stream, pointers)))
        })
    }
}
