//! The LDE of one group of columns on one device: an inverse NTT to coefficients, and then an NTT for each coset.

use super::queue::{Fence, Queue};
use super::shape::Shape;
use crate::device::Stream;
use crate::error::Result;
use crate::field::{mul, pow};
use crate::ops::ntt::{Engine, Kind, Memory, Order, Scale, TransformSpec, Tuning};
use crate::{Buffer, Device};
use std::ops::Range;

/// The polynomial coefficients of a group's columns.
pub enum Coefficients {
    /// One column after another, in device memory.
    Device(Buffer),
    Host(Vec<Vec<u64>>),
}

/// Adjacent columns that are extended together. A commitment keeps their coefficients, to recompute opened rows.
pub struct Group {
    pub columns: Range<usize>,
    pub coefficients: Coefficients,
}

/// A plain NTT over the trace's domain, of `columns` columns in place.
fn transform(shape: &Shape, columns: usize, is_inverse: bool) -> TransformSpec {
    let root = pow(shape.root, shape.blowup() as u64);
    let kind = Kind::Ntt { is_inverse, orders: [Order::Natural; 2] };
    TransformSpec { log_n: shape.log_rows, columns: columns as u64, root, coset: 1, kind }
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
        let engine = |is_inverse| Engine::new(transform(shape, group, is_inverse), device, Tuning::default());
        Ok(Self { shape: *shape, inverse: interpolates.then(|| engine(true)).transpose()?, forward: engine(false)? })
    }

    /// The most device memory that an extender for groups of `group` columns takes.
    pub fn bytes(shape: &Shape, device: &Device, group: usize) -> Result<u64> {
        let memory = |is_inverse| Memory::of(&transform(shape, group, is_inverse), device, Tuning::default());
        Ok([memory(true)?, memory(false)?].iter().map(|memory| memory.tables + memory.scratch).sum())
    }

    /// Loads an extender's kernels now, so that the driver does not compile them during later, timed work.
    pub fn load_kernels(device: &Device) -> Result<()> {
        let Some(loader) = device.loader() else { return Ok(()) };
        device.pass_kernel()?;
        loader.kernel(Scale::MODULE, Scale::ENTRY).map(drop)
    }

    /// Turns the first `columns` columns of `data` into coefficients, unless they are coefficients already.
    pub fn interpolate(&self, queue: &mut Queue, data: &mut Buffer, columns: usize) -> Result<()> {
        let Some(inverse) = &self.inverse else { return Ok(()) };
        let work = |stream: Option<&dyn Stream>| inverse.queue(stream, data, columns as u64);
        queue.push(|usage| &mut usage.interpolate_seconds, 0, work).map(drop)
    }

    /// Evaluates some columns of `coefficients` on some cosets. `values` gets the first column on each coset in turn,
    /// then the second column on each coset, and so on.
    pub fn extend(
        &self,
        queue: &mut Queue,
        (coefficients, columns): (&Buffer, Range<usize>),
        cosets: Range<usize>,
        values: &mut Buffer,
    ) -> Result<Fence> {
        let Shape { log_rows: log_n, root, .. } = self.shape;
        let first_word = columns.start << log_n;
        let [columns, coset_count] = [columns.len(), cosets.len()].map(|count| count as u32);
        let shift = mul(self.shape.shift, pow(root, cosets.start as u64));
        let scale = Scale { log_n, first_word, columns, cosets: coset_count, shift, root };
        let loader = queue.device.loader();
        let work = |stream: Option<&dyn Stream>| {
            scale.queue(loader.zip(stream), coefficients, values)?;
            self.forward.queue(stream, values, u64::from(columns * coset_count))
        };
        queue.push(|usage| &mut usage.extend_seconds, 0, work)
    }
}
