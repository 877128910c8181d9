//! The public API for batches of NTTs.

use super::{Caching, Engine, Kind, Layout, Memory, Order, Root, TransformSpec, Tuning};
use crate::device::{Queue, Slice, SliceMut, side_by_side};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Buffer, Device};

/// Describes a number-theoretic transform (NTT) of n = 2^`log_n` points: `X[k] = sum of x[j] (g w^k)^j`.
///
/// It evaluates the polynomial with coefficients x at the points g w^k, where w is a root of unity of order n and g is
/// a coset shift. Set the options, then call [`plan`](Self::plan) to prepare the transform on a device.
///
/// ```
/// use goldilocks_ptx::{Device, Ntt};
///
/// let device = Device::auto();
/// let ntt = Ntt::new(2).batch(2);
/// let mut data = [1, 1, 1, 1, 5, 0, 0, 0];
/// ntt.plan(&device)?.run(&mut data)?;
/// assert_eq!(data, [4, 0, 0, 0, 5, 5, 5, 5]);
/// ntt.inverse().plan(&device)?.run(&mut data)?;
/// assert_eq!(data, [1, 1, 1, 1, 5, 0, 0, 0]);
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Ntt {
    log_n: u32,
    batch: usize,
    root: Root,
    coset: u64,
    is_inverse: bool,
    orders: [Order; 2],
    layout: Layout,
    caching: Caching,
}

impl Ntt {
    /// A forward NTT of 2^`log_n` points, with Winterfell's root, no coset shift (g = 1), and its input and output in
    /// natural order. `log_n` can be at most 28.
    pub fn new(log_n: u32) -> Self {
        let (root, caching) = Default::default();
        let (orders, layout) = ([Order::Natural; 2], Layout::ColumnMajor);
        Self { log_n, batch: 1, root, coset: 1, is_inverse: false, orders, layout, caching }
    }

    /// Sets how many transforms a run is expected to have. The default is 1. A plan accepts any number, but its memory
    /// and launches are sized for this one.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets how the transforms lie in memory. By default each is a column of a [`Layout::ColumnMajor`] matrix, so they
    /// come one after another.
    ///
    /// With [`Layout::RowMajor`] each is a column of a row-major matrix. That matrix has n rows and exactly
    /// [`batch`](Self::batch) columns.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the root of unity w, of order n. The default is [`Root::Winterfell`].
    pub fn root(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// Sets the coset shift g, which must not be zero modulo p. The default is 1.
    pub fn coset(self, coset: u64) -> Self {
        Self { coset, ..self }
    }

    /// Makes this the inverse transform, including the factor 1 / n. It undoes the forward transform that has the same
    /// root and coset.
    pub fn inverse(self) -> Self {
        Self { is_inverse: true, ..self }
    }

    /// Sets the order of the data before and after a run, whether the transform is forward or inverse. Both are
    /// [`Order::Natural`] by default.
    pub fn orders(self, input: Order, output: Order) -> Self {
        Self { orders: [input, output], ..self }
    }

    /// Sets where a GPU keeps the data between passes. The default is [`Caching::Auto`].
    pub fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    /// Validates the options.
    pub(crate) fn spec(&self) -> Result<(TransformSpec, Tuning)> {
        let kind = Kind::Ntt { is_inverse: self.is_inverse, orders: self.orders, layout: self.layout };
        Ok((TransformSpec::new(self.log_n, self.batch, self.root, self.coset, kind)?, self.caching.into()))
    }

    /// Returns the memory that a plan would need on `device`, without allocating any of it.
    ///
    /// # Errors
    ///
    /// Fails if the size or the batch is out of range, the root has the wrong order, the coset shift is zero, or the
    /// device has too little shared memory for the kernel.
    pub fn memory(&self, device: &Device) -> Result<Memory, Error> {
        self.spec().and_then(|(spec, tuning)| Memory::of(&spec, device, tuning))
    }

    /// Prepares the transform on `device`: builds the tables and allocates the scratch memory.
    ///
    /// # Errors
    ///
    /// Fails if an option is invalid (see [`Self::memory`]), or if the device faults or has too little memory.
    pub fn plan(&self, device: &Device) -> Result<NttPlan, Error> {
        self.spec().and_then(|(spec, tuning)| Engine::checked(spec, device, tuning)).map(NttPlan)
    }

    /// Makes a plan on each device, for [`NttPlan::run_shared`]. Nothing is allocated unless every device has room for
    /// its plan, staging buffer included.
    pub(crate) fn plan_on_each(&self, devices: &[Device]) -> Result<Vec<NttPlan>> {
        for device in devices {
            device.require_memory(self.memory(device)?.total())?;
        }
        devices.iter().map(|device| self.plan(device)).collect()
    }
}

/// An [`Ntt`] that is ready to run on a device, any number of times. [`Ntt::plan`] makes one.
///
/// Different plans share no mutable state. One plan can be used from several threads and on several queues. Its runs
/// then take turns on the device, since they share its scratch memory.
#[derive(Debug)]
pub struct NttPlan(Engine);

impl NttPlan {
    fn check_length(&self, words: usize) -> Result<()> {
        let spec @ TransformSpec { log_n, columns, .. } = self.0.spec;
        let cause = match spec.is_row_major() {
            true if words as u64 != spec.words(columns)[0] => format!("2^{log_n} rows of {columns}"),
            false if !words.is_multiple_of(1 << log_n) => {
                format!("whole transforms of 2^{log_n} = {} points", 1 << log_n)
            }
            _ => return Ok(()),
        };
        Err(Error::Input(format!("{words} elements are not {cause}")))
    }

    /// Transforms `data` in place: any number of consecutive transforms of n words each, or one row-major matrix. An
    /// input can be any u64 and is taken modulo p. Every output is below p.
    ///
    /// Returns the seconds that the device spent on the transforms, not counting the copies to and from it.
    ///
    /// # Errors
    ///
    /// Fails, leaving `data` unchanged, if its length is wrong or the device has too little memory. Also
    /// fails if the device faults.
    pub fn run(&self, data: &mut [u64]) -> Result<f64, Error> {
        self.check_length(data.len()).and_then(|()| self.0.run((&[], data)))
    }

    /// Transforms a buffer that is already on the plan's device, in place, as [`Self::run`] does.
    ///
    /// Waits for the result, and returns the seconds that the device took.
    ///
    /// # Errors
    ///
    /// Fails if the buffer's length is wrong, if it belongs to another [`Device`], or if the device
    /// faults.
    pub fn run_on(&self, data: &mut Buffer) -> Result<f64, Error> {
        self.check_length(data.len()).and_then(|()| self.0.run_on((Slice::EMPTY, data.into())))
    }

    /// Enqueues the transform of a buffer, or of a slice of one, in place, as [`Self::run`] does. This does not wait,
    /// and allocates nothing on the device unless the slice starts at an odd word.
    ///
    /// # Errors
    ///
    /// Fails if the length is wrong, if the queue or the buffer belongs to another [`Device`], or if the device faults.
    pub fn enqueue<'a>(&self, queue: &Queue, data: impl Into<SliceMut<'a>>) -> Result<(), Error> {
        let data = data.into();
        self.check_length(data.len()).and_then(|()| self.0.enqueue(queue, (Slice::EMPTY, data), Mode::Full))
    }

    /// Divides one or more transforms evenly among plans of the same NTT on different devices, and runs the shares at
    /// the same time. Returns the seconds that the slowest device took.
    pub(crate) fn run_shared(plans: &[Self], data: &mut [u64]) -> Result<f64> {
        let points = 1 << plans[0].0.spec.log_n;
        let shares = data.chunks_mut((data.len() / points).div_ceil(plans.len()) * points);
        let seconds = side_by_side(plans.iter().zip(shares), |(plan, share)| plan.run(share))?;
        Ok(seconds.into_iter().fold(0.0, f64::max))
    }
}
