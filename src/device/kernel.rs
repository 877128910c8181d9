//! A program's own PTX kernels, and the arguments of any kernel.

use super::slice::Place;
use super::{Geometry, Kernel, LaunchSpec, Parameter, Queue, Slice, SliceMut};
use crate::Device;
use crate::error::{Error, Result};
use std::sync::Arc;

/// One argument of a kernel. A slice is passed as the pointer to its first word.
#[derive(Debug)]
pub enum Argument<'a> {
    /// Words that the kernel only reads.
    Read(Slice<'a>),
    /// Words that the kernel may read and write.
    Write(SliceMut<'a>),
    /// A number or a structure, as little-endian bytes.
    Value(&'a [u8]),
}

impl<'a> Argument<'a> {
    /// Its words. A value has none.
    pub(super) fn slice(&self) -> Slice<'_> {
        match self {
            Self::Read(slice) => *slice,
            Self::Write(slice) => slice.as_slice(),
            Self::Value(_) => Slice::EMPTY,
        }
    }

    pub(super) fn is_written(&self) -> bool {
        matches!(self, Self::Write(_))
    }

    /// The words of an argument that [`Queue::run`] has given to an operation's CPU code.
    pub(crate) fn words(&self) -> &[u64] {
        let Place::Host(words) = self.slice().0 else { unreachable!("the CPU is given only host memory") };
        words
    }

    /// The words of an [`Argument::Write`] that [`Queue::run`] has given to an operation's CPU code.
    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        let Self::Write(SliceMut(Place::Host(words))) = self else { unreachable!("the CPU code may not write this") };
        words
    }
}

/// A kernel of your own, from [`Device::kernel`], with the shape of its launch. [`Queue::launch`] runs it.
#[derive(Clone)]
#[must_use]
pub struct PtxKernel {
    device: Device,
    loaded: Arc<Kernel>,
    entry: String,
    geometry: Geometry,
}

impl Device {
    /// Compiles a PTX module, and returns its kernel `entry`. The PTX may call this crate's primitives, such as `mul`.
    ///
    /// The device caches modules by their text, so asking again for any kernel of the same text compiles nothing. The
    /// kernel runs on a GPU and on the emulator. Its launch is one thread, until [`PtxKernel::grid`] says otherwise.
    ///
    /// # Errors
    ///
    /// If the device is the CPU or fails, or if the PTX is not valid or has no such entry.
    pub fn kernel(&self, ptx: &str, entry: &str) -> Result<PtxKernel, Error> {
        let refusal = || Error::Input("the CPU runs no PTX; use a GPU, or `Device::emulator()`".into());
        let loaded = self.loader().ok_or_else(refusal)?.generated(ptx, entry)?;
        Ok(PtxKernel { device: self.clone(), loaded, entry: entry.into(), geometry: Geometry::linear(1, 1, 0) })
    }
}

impl PtxKernel {
    /// Sets the x, y and z sizes of the grid in blocks, and of each block in threads.
    pub fn grid(self, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { geometry: Geometry { grid, block, ..self.geometry }, ..self }
    }

    /// Sets the bytes of dynamic shared memory for each block. The default is 0.
    pub fn shared_bytes(self, bytes: u32) -> Self {
        Self { geometry: Geometry { shared_bytes: bytes.into(), ..self.geometry }, ..self }
    }
}

impl Queue {
    /// Enqueues a launch of your kernel, with one argument for each of its parameters.
    ///
    /// # Safety
    ///
    /// In global memory the kernel must read only the arguments' slices and its module's variables, and must write only
    /// those variables and the slices that are an [`Argument::Write`].
    ///
    /// # Errors
    ///
    /// If the kernel or a slice is on another device, the arguments do not match the parameters, the card cannot make
    /// such a launch, or the device fails.
    pub unsafe fn launch(&self, kernel: &PtxKernel, arguments: &[Argument]) -> Result<(), Error> {
        self.require(&kernel.device, "the kernel")?;
        let parameter = |(buffer, argument): (usize, &Argument)| match argument {
            Argument::Value(bytes) => Parameter::Value(bytes.to_vec()),
            _ => Parameter::Pointer { buffer, byte_offset: 0 },
        };
        let parameters = arguments.iter().enumerate().map(parameter).collect();
        let spec = LaunchSpec { parameters, ..LaunchSpec::new(&kernel.entry, kernel.geometry) };
        self.launch_all(arguments, [(kernel.loaded.clone(), spec)])
    }
}

impl std::fmt::Debug for PtxKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "kernel `{}` on {:?}", self.entry, self.device)
    }
}
