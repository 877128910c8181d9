//! Low-degree extensions.

use super::{Caching, Engine, Kind, Layout, Memory, Root, TransformSpec, Tuning, log_blowup};
use crate::error::{Error, Result};
use crate::{Buffer, Device};

/// The description of a low-degree extension of a matrix with n = 2^`log_rows` rows.
///
/// Each column holds the values of a polynomial of degree below n at the powers of w^blowup. Row r of the result holds
/// their values at g w^r.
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
    root: Root,
    coset: u64,
    caching: Caching,
}

impl Lde {
    /// Row-major, with Winterfell's root and the coset 7.
    ///
    /// `log_rows` is at most 28, the blowup is a power of two from 2 to 128, and the result has at most 2^32 rows.
    pub fn new(log_rows: u32, columns: usize, blowup: usize) -> Self {
        let (layout, root, caching) = Default::default();
        Self { log_rows, columns, blowup, layout, root, coset: 7, caching }
    }

    /// That of the input and of the result.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// The root w, whose order is the rows of the result.
    pub fn root(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// The shift g of the coset, which must not be zero.
    pub fn coset(self, coset: u64) -> Self {
        Self { coset, ..self }
    }

    /// Where the columns stay between two passes.
    pub fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    pub(crate) fn job(&self) -> Result<(TransformSpec, Tuning)> {
        let kind = Kind::Lde { log_blowup: log_blowup(self.blowup)?, layout: self.layout };
        Ok((TransformSpec::new(self.log_rows, self.columns, self.root, self.coset, kind)?, self.caching.into()))
    }

    /// What a plan would take of `device`. This takes none of it.
    ///
    /// # Errors
    ///
    /// If the shape or the blowup is out of range, the root has another order, or the coset is zero.
    pub fn memory(&self, device: &Device) -> Result<Memory, Error> {
        self.job().and_then(|(spec, tuning)| Memory::of(&spec, device, tuning))
    }

    /// Builds the tables and takes the scratch memory.
    ///
    /// # Errors
    ///
    /// As for [`Self::memory`], or if the device fails or has too little memory.
    pub fn plan(&self, device: &Device) -> Result<LdePlan, Error> {
        self.job().and_then(|(spec, tuning)| Engine::checked(spec, device, tuning)).map(LdePlan)
    }

    /// Allocates buffers for the input and the result, after checking that they fit on `device` together with a plan.
    pub(crate) fn allocate_buffers(&self, device: &Device) -> Result<(Buffer, Buffer)> {
        let [input, output] = self.job()?.0.words(self.columns as u64);
        self.memory(device)?.require(device, 8 * (input + output))?;
        Ok((device.allocate(input as usize)?, device.allocate(output as usize)?))
    }
}

/// An [`Lde`] that is ready on a device.
///
/// Plans share nothing that they change. One may be used from several threads, and on a GPU their runs take turns.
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

    /// Extends a matrix. Any u64 stands for its residue, and every result is below p.
    ///
    /// Returns the seconds that the device took, without the transfers.
    ///
    /// # Errors
    ///
    /// If a length is not the plan's, or the device fails or has too little memory.
    pub fn run(&self, input: &[u64], output: &mut [u64]) -> Result<f64, Error> {
        self.check_lengths(input.len(), output.len()).and_then(|()| self.0.run(input, output))
    }

    /// The same on buffers of the plan's device. It returns when the work is done.
    ///
    /// # Errors
    ///
    /// As for [`Self::run`], or if a buffer is another device's.
    pub fn run_on(&self, input: &Buffer, output: &mut Buffer) -> Result<f64, Error> {
        self.check_lengths(input.len(), output.len()).and_then(|()| self.0.run_on(Some(input), output))
    }
}
