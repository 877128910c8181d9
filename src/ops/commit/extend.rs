//! One device's transforms of a group of columns: to coefficients, and from those to the values on some cosets.

use super::queue::{Queue, Ticket};
use super::shape::Shape;
use crate::device::Stream;
use crate::error::Result;
use crate::field::{mul, pow};
use crate::ops::Mode;
use crate::ops::ntt::{self, Kind, Order, Scale, Schedule, TransformSpec, Tuning, cpu};
use crate::{Buffer, Device};
use rayon::prelude::*;
use std::ops::Range;

/// Plain transforms of consecutive columns, in place.
pub enum Transform {
    Cpu(cpu::CpuTransform),
    Device(ntt::LoadedSchedule),
}

fn job(shape: &Shape, group: usize, is_inverse: bool) -> TransformSpec {
    let (root, kind) = (pow(shape.root, shape.blowup() as u64), Kind::Ntt { is_inverse, orders: [Order::Natural; 2] });
    TransformSpec { log_n: shape.log_rows, columns: group as u64, root, coset: 1, kind }
}

impl Transform {
    fn new(job: TransformSpec, device: &Device) -> Result<Self> {
        let Some(own) = device.kernels() else { return Ok(Self::Cpu(cpu::CpuTransform::new(job))) };
        let program = Schedule::new(&job, own.limits(), Tuning::default())?;
        ntt::LoadedSchedule::new(own, device.pass_kernel()?, program).map(Self::Device)
    }

    fn bytes(job: TransformSpec, device: &Device) -> Result<u64> {
        let Some(own) = device.kernels() else { return Ok(cpu::CpuTransform::table_bytes(&job)) };
        Schedule::new(&job, own.limits(), Tuning::default()).map(|own| own.table_bytes() + own.scratch_bytes())
    }

    fn apply(&self, stream: Option<&dyn Stream>, data: &mut Buffer, columns: usize, rows: usize) -> Result<()> {
        match self {
            Self::Cpu(plan) => plan.run(&[], &mut data.words_mut()[..columns * rows], &mut []),
            Self::Device(plan) => {
                plan.queue(stream.expect("a device has a stream"), [data.memory(); 2], columns as u64, Mode::Full)?;
            }
        }
        Ok(())
    }
}

pub struct Extender {
    shape: Shape,
    inverse: Option<Transform>,
    forward: Transform,
}

impl Extender {
    /// For groups of about so many columns. Without `interpolates` it is given coefficients.
    pub fn new(shape: &Shape, device: &Device, group: usize, interpolates: bool) -> Result<Self> {
        let inverse = interpolates.then(|| Transform::new(job(shape, group, true), device)).transpose()?;
        Ok(Self { shape: *shape, inverse, forward: Transform::new(job(shape, group, false), device)? })
    }

    /// The most that it takes of the device.
    pub fn bytes(shape: &Shape, device: &Device, group: usize) -> Result<u64> {
        [true, false].into_iter().map(|is_inverse| Transform::bytes(job(shape, group, is_inverse), device)).sum()
    }

    /// Makes coefficients of the first columns of `data`, unless they are.
    pub fn interpolate(&self, queue: &mut Queue, data: &mut Buffer, columns: usize) -> Result<()> {
        let Some(inverse) = &self.inverse else { return Ok(()) };
        let work = |stream: Option<&dyn Stream>| inverse.apply(stream, data, columns, self.shape.rows());
        queue.push(|usage| &mut usage.interpolate_seconds, 0, work).map(drop)
    }

    /// Evaluates some columns of `coefficients`. Each column of `values` gets its cosets one after another.
    pub fn extend(
        &self,
        queue: &mut Queue,
        (coefficients, columns): (&Buffer, Range<usize>),
        cosets: Range<usize>,
        values: &mut Buffer,
    ) -> Result<Ticket> {
        let (Shape { log_rows: log_n, root, .. }, rows) = (self.shape, self.shape.rows());
        let shift = mul(self.shape.shift, pow(root, cosets.start as u64));
        let scale = Scale { log_n, columns: columns.len() as u32, cosets: cosets.len() as u32, shift, root };
        let kernel = queue.device.loader().map(|own| own.kernel(Scale::MODULE, Scale::ENTRY)).transpose()?;
        let work = |stream: Option<&dyn Stream>| {
            if let Some((stream, kernel)) = stream.zip(kernel.as_deref()) {
                stream.launch(
                    &scale.launch(columns.start * rows).bind(kernel, &[coefficients.memory(), values.memory()]),
                )?;
            } else {
                let each = values.words_mut().par_chunks_mut(rows).take(columns.len() * cosets.len());
                each.enumerate().for_each(|(place, words)| {
                    words.copy_from_slice(
                        &coefficients.words()[(columns.start + place / cosets.len()) * rows..][..rows],
                    );
                    scale.apply(place % cosets.len(), words);
                });
            }
            self.forward.apply(stream, values, columns.len() * cosets.len(), rows)
        };
        queue.push(|usage| &mut usage.extend_seconds, 0, work)
    }
}
