//! Batches of transforms.

use super::{Caching, Engine, Kind, Memory, Order, Root, TransformSpec, Tuning};
use crate::device::side_by_side;
use crate::error::{Error, Result};
use crate::{Buffer, Device};

/// The description of a transform of n = 2^`log_n` points: `X[k] = sum of x[j] (g w^k)^j`.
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
    caching: Caching,
}

impl Ntt {
    /// Forward, with Winterfell's root, no coset, and natural order in and out. `log_n` is at most 28.
    pub fn new(log_n: u32) -> Self {
        let (root, caching) = Default::default();
        Self { log_n, batch: 1, root, coset: 1, is_inverse: false, orders: [Order::Natural; 2], caching }
    }

    /// The transforms in one run. A plan takes any number, but it is sized for this one, which by default is 1.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// The root w.
    pub fn root(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// The shift g of the coset, which must not be zero.
    pub fn coset(self, coset: u64) -> Self {
        Self { coset, ..self }
    }

    /// Undoes the transform with the same root and coset, 1 / n included.
    pub fn inverse(self) -> Self {
        Self { is_inverse: true, ..self }
    }

    /// The orders of what goes in and of what comes out, for an inverse too.
    pub fn orders(self, input: Order, output: Order) -> Self {
        Self { orders: [input, output], ..self }
    }

    /// Where a batch stays between two passes.
    pub fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    pub(crate) fn job(&self) -> Result<(TransformSpec, Tuning)> {
        let kind = Kind::Ntt { is_inverse: self.is_inverse, orders: self.orders };
        Ok((TransformSpec::new(self.log_n, self.batch, self.root, self.coset, kind)?, self.caching.into()))
    }

    /// What a plan would take of `device`. This takes none of it.
    ///
    /// # Errors
    ///
    /// If the size or the batch is out of range, the root has another order, or the coset is zero.
    pub fn memory(&self, device: &Device) -> Result<Memory, Error> {
        self.job().and_then(|(spec, tuning)| Memory::of(&spec, device, tuning))
    }

    /// Builds the tables and takes the scratch memory.
    ///
    /// # Errors
    ///
    /// As for [`Self::memory`], or if the device fails or has too little memory.
    pub fn plan(&self, device: &Device) -> Result<NttPlan, Error> {
        self.job().and_then(|(spec, tuning)| Engine::checked(spec, device, tuning)).map(NttPlan)
    }

    /// Makes a plan on each device, for [`NttPlan::run_shared`]. Nothing is allocated unless every device has room for
    /// its plan, staging buffer included.
    pub(crate) fn plan_on_each(&self, devices: &[Device]) -> Result<Vec<NttPlan>> {
        for device in devices {
            self.memory(device).and_then(|memory| memory.require(device, memory.staging))?;
        }
        devices.iter().map(|device| self.plan(device)).collect()
    }
}

/// An [`Ntt`] that is ready on a device.
///
/// Plans share nothing that they change. One may be used from several threads, and on a GPU their runs take turns.
#[derive(Debug)]
pub struct NttPlan(Engine);

impl NttPlan {
    fn check_length(&self, words: usize) -> Result<()> {
        let log_n = self.0.spec.log_n;
        if words.is_multiple_of(1 << log_n) {
            return Ok(());
        }
        Err(Error::Input(format!("{words} elements are not whole transforms of 2^{log_n} = {} points", 1 << log_n)))
    }

    /// Transforms each n words in place. Any u64 stands for its residue, and every result is below p.
    ///
    /// Returns the seconds that the device took, without the transfers.
    ///
    /// # Errors
    ///
    /// If the words are not whole transforms or the device has too little memory, in which case they are as they were,
    /// or if the device fails.
    pub fn run(&self, data: &mut [u64]) -> Result<f64, Error> {
        self.check_length(data.len()).and_then(|()| self.0.run(&[], data))
    }

    /// The same on a buffer of the plan's device. It returns when the work is done.
    ///
    /// # Errors
    ///
    /// As for [`Self::run`], or if the buffer is another device's.
    pub fn run_on(&self, data: &mut Buffer) -> Result<f64, Error> {
        self.check_length(data.len()).and_then(|()| self.0.run_on(None, data))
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
