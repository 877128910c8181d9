//! The LDE of one group of columns on one device: an inverse NTT to coefficients, and then an NTT for each coset.

use super::ledger::Ledger;
use super::shape::Shape;
use crate::device::{Queue, Slice, SliceMut};
use crate::error::Result;
use crate::field::{mul, pow};
use crate::ops::Mode;
use crate::ops::ntt::{Engine, KernelChoice, Kind, Memory, Scale, Schedule, TransformSpec, Tuning};
use crate::{Buffer, Device};
use std::ops::Range;

/// The polynomial coefficients of a group's columns, one column after another.
pub enum Coefficients {
    Device(Buffer),
    Host(Vec<u64>),
}

/// Adjacent columns that are extended together. A commitment keeps their coefficients, to recompute opened rows.
pub struct Group {
    pub columns: Range<usize>,
    pub coefficients: Coefficients,
}

/// A plain NTT over the trace's domain, of `columns` columns in place.
fn transform(shape: &Shape, columns: usize, is_inverse: bool) -> TransformSpec {
    let root = pow(shape.root, shape.blowup() as u64);
    let kind = Kind::plain_ntt(is_inverse);
    TransformSpec { log_n: shape.log_rows, columns: columns as u64, root, coset: 1, kind }
}

/// The narrowest group sets the least memory that a commitment needs, so it uses the kernel with the smaller tables.
fn tuning(shape: &Shape, group: usize) -> Tuning {
    if group <= shape.hash.function().block_words() { KernelChoice::General.into() } else { Tuning::default() }
}

pub struct Extender {
    shape: Shape,
    /// `None` if the input is coefficients already.
    inverse: Option<Engine>,
    forward: Engine,
}

impl Extender {
    /// Prepares the transforms for groups of about `group` columns. Without `interpolates`, the input is coefficients.
    pub fn new(shape: &Shape, device: &Device, group: usize, interpolates: bool) -> Result<Self> {
        let engine = |is_inverse| Engine::new(transform(shape, group, is_inverse), device, tuning(shape, group));
        Ok(Self { shape: *shape, inverse: interpolates.then(|| engine(true)).transpose()?, forward: engine(false)? })
    }

    /// The most device memory that an extender for groups of `group` columns takes.
    pub fn bytes(shape: &Shape, device: &Device, group: usize) -> Result<u64> {
        let memory = |is_inverse| Memory::of(&transform(shape, group, is_inverse), device, tuning(shape, group));
        Ok([memory(true)?, memory(false)?].iter().map(|memory| memory.tables + memory.scratch).sum())
    }

    /// Loads the kernels for groups of `group` columns now, so that the driver does not compile them during later,
    /// timed work.
    pub fn load_kernels(shape: &Shape, device: &Device, group: usize) -> Result<()> {
        device.load(|loader| {
            let schedule =
                Schedule::new(&transform(shape, group, false), loader.device.limits(), tuning(shape, group))?;
            let (module, entry) = schedule.kernel(Mode::Full);
            loader.kernel(module, entry).and_then(|_| Scale::kernel(loader))
        })
    }

    /// Turns the columns in `data` into coefficients, unless they are coefficients already.
    pub fn interpolate(&self, ledger: &mut Ledger, data: SliceMut) -> Result<()> {
        let Some(inverse) = &self.inverse else { return Ok(()) };
        let work = |queue: &Queue| inverse.enqueue(queue, (Slice::EMPTY, data), Mode::Full);
        ledger.push(|usage| &mut usage.interpolate_seconds, 0, work)
    }

    /// Evaluates the columns in `coefficients` on some cosets. The start of `values` gets the first column on each
    /// coset in turn, then the second column on each coset, and so on.
    pub fn extend(
        &self,
        ledger: &mut Ledger,
        coefficients: Slice,
        cosets: Range<usize>,
        values: &mut Buffer,
    ) -> Result<()> {
        let Shape { log_rows: log_n, root, .. } = self.shape;
        let shift = mul(self.shape.shift, pow(root, cosets.start as u64));
        let scale =
            Scale { log_n, columns: (coefficients.len() >> log_n) as u32, cosets: cosets.len() as u32, shift, root };
        let mut values = values.slice_mut(..cosets.len() * coefficients.len())?;
        let work = |queue: &Queue| {
            scale.enqueue(queue, coefficients, values.reborrow())?;
            self.forward.enqueue(queue, (Slice::EMPTY, values), Mode::Full)
        };
        ledger.push(|usage| &mut usage.extend_seconds, 0, work)
    }
}
