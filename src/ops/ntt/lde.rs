//! The public API for low-degree extensions (LDEs).

use super::{Caching, Engine, Kind, Layout, Memory, Order, Root, TransformSpec, Tuning, log_blowup};
use crate::device::{Queue, Slice, SliceMut};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Buffer, Device};

/// Describes the low-degree extension (LDE) of a matrix with n = 2^`log_rows` rows.
///
/// Let w be a root of unity of order n × blowup, and g a coset shift. Each input column holds the values of a
/// polynomial of degree below n at the powers of w^blowup. Row r of the result holds the values of those polynomials at
/// g w^r. Set the options, then call [`plan`](Self::plan) to prepare the LDE on a device.
///
/// ```
/// use goldilocks_ptx::{Device, Lde};
///
/// // Two columns: the constant 5, and the polynomial x, at 1 and -1.
/// let trace = [5, 1, 5, 0xFFFF_FFFF_0000_0000];
/// let mut extended = [0; 8];
/// Lde::new(1, 2, 2).plan(&Device::auto())?.run(&trace, &mut extended)?;
/// assert_eq!(extended[..4], [5, 7, 5, 7 << 48]);
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Lde {
    log_rows: u32,
    columns: usize,
    blowup: usize,
    layout: Layout,
    order: Order,
    root: Root,
    coset: u64,
    caching: Caching,
}

impl Lde {
    /// The LDE of a row-major matrix of 2^`log_rows` rows and `columns` columns, with Winterfell's root and the coset
    /// shift 7. The result has `blowup` times as many rows.
    ///
    /// `log_rows` can be at most 28, `blowup` must be a power of two from 2 to 128, and the result can have at most
    /// 2^32 rows.
    pub fn new(log_rows: u32, columns: usize, blowup: usize) -> Self {
        let (layout, order, root, caching) = Default::default();
        Self { log_rows, columns, blowup, layout, order, root, coset: 7, caching }
    }

    /// Sets the layout of both the input and the result. The default is [`Layout::RowMajor`].
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the order of the result's rows. The default is [`Order::Natural`], and the input is always in that order.
    ///
    /// With [`Order::BitReversed`], which Plonky3 commits to, each coset of the input's domain is one block of rows.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Sets the root of unity w, whose order is the number of rows of the result. The default is [`Root::Winterfell`].
    pub fn root(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// Sets the coset shift g, which must not be zero modulo p. The default is 7.
    pub fn coset(self, coset: u64) -> Self {
        Self { coset, ..self }
    }

    /// Sets where a GPU keeps the data between passes. The default is [`Caching::Auto`].
    pub fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    /// Validates the options.
    pub(crate) fn spec(&self) -> Result<(TransformSpec, Tuning)> {
        let kind = Kind::Lde { log_blowup: log_blowup(self.blowup)?, layout: self.layout, order: self.order };
        Ok((TransformSpec::new(self.log_rows, self.columns, self.root, self.coset, kind)?, self.caching.into()))
    }

    /// Returns the memory that a plan would need on `device`, without allocating any of it.
    ///
    /// # Errors
    ///
    /// Fails if the shape or the blowup is out of range, the root has the wrong order, the coset shift is zero, or the
    /// device has too little shared memory for the kernel.
    pub fn memory(&self, device: &Device) -> Result<Memory, Error> {
        self.spec().and_then(|(spec, tuning)| Memory::of(&spec, device, tuning))
    }

    /// Prepares the LDE on `device`: builds the tables and allocates the scratch memory.
    ///
    /// # Errors
    ///
    /// Fails if an option is invalid (see [`Self::memory`]), or if the device faults or has too little memory.
    pub fn plan(&self, device: &Device) -> Result<LdePlan, Error> {
        self.spec().and_then(|(spec, tuning)| Engine::checked(spec, device, tuning)).map(LdePlan)
    }
}

/// An [`Lde`] that is ready to run on a device, any number of times. [`Lde::plan`] makes one.
///
/// Different plans share no mutable state. One plan can be used from several threads and on several queues. Its runs
/// then take turns on the device, since they share its scratch memory.
#[derive(Debug)]
pub struct LdePlan(Engine);

impl LdePlan {
    fn check_lengths(&self, input: usize, output: usize) -> Result<()> {
        let [from, to] = self.0.spec.words(self.0.spec.columns);
        if [input as u64, output as u64] == [from, to] {
            return Ok(());
        }
        Err(Error::Input(format!("the plan extends {from} elements to {to}, and was given {input} and {output}")))
    }

    /// Writes the LDE of the matrix `input` to `output`. An input can be any u64 and is taken modulo p. Every output is
    /// below p.
    ///
    /// Returns the seconds that the device spent on the LDE, not counting the copies to and from it.
    ///
    /// # Errors
    ///
    /// Fails unless `input` has rows × columns words and `output` has blowup times as many. Also fails if the device
    /// faults or has too little memory.
    pub fn run(&self, input: &[u64], output: &mut [u64]) -> Result<f64, Error> {
        self.check_lengths(input.len(), output.len()).and_then(|()| self.0.run((input, output)))
    }

    /// Writes the LDE of the matrix `input` to `output`, where both buffers are already on the plan's device. An input
    /// can be any u64, and every output is below p.
    ///
    /// Waits for the result, and returns the seconds that the device took.
    ///
    /// # Errors
    ///
    /// Fails unless `input` has rows × columns words and `output` has blowup times as many. Also fails if a buffer
    /// belongs to another [`Device`], or if the device faults.
    pub fn run_on(&self, input: &Buffer, output: &mut Buffer) -> Result<f64, Error> {
        self.check_lengths(input.len(), output.len()).and_then(|()| self.0.run_on((input.into(), output.into())))
    }

    /// Enqueues the LDE of the matrix `input` into `output`, each of which is a buffer or a slice of one. This does not
    /// wait, and allocates nothing on the device unless a slice starts at an odd word.
    ///
    /// # Errors
    ///
    /// Fails as [`Self::run_on`] does, and if the queue belongs to another [`Device`].
    pub fn enqueue<'a, 'b>(
        &self,
        queue: &Queue,
        input: impl Into<Slice<'a>>,
        output: impl Into<SliceMut<'b>>,
    ) -> Result<(), Error> {
        let (input, output) = (input.into(), output.into());
        self.check_lengths(input.len(), output.len()).and_then(|()| self.0.enqueue(queue, (input, output), Mode::Full))
    }
}
