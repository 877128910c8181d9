//! Moves a matrix of polynomials from one form to another: between coefficients, and values on any coset. It keeps the plans of
//! recent shapes, for a caller that cannot know its shapes beforehand.

use super::spec::MAX_BLOWUP;
use super::{Engine, Kind, Layout, Memory, Order, Root, TransformSpec, Tuning};
use crate::device::{Queue, Slice, SliceMut, locked};
use crate::error::Result;
use crate::field::{inverse, mul};
use crate::ops::Mode;
use crate::ops::strided::{StridedCopy, Strides};
use crate::{Buffer, Device};
use lru::LruCache;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

/// The most plans that are kept. A proof needs one for each chunk of its quotient, and a few more.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// What the 2^`log_rows` rows of a matrix hold.
#[derive(Clone, Copy)]
pub struct Form {
    pub log_rows: u32,
    /// The shift of the coset and the order of the values on it, or `None` for coefficients.
    pub coset: Option<(u64, Order)>,
}

impl Form {
    pub fn values(log_rows: u32, shift: u64, order: Order) -> Self {
        Self { log_rows, coset: Some((shift, order)) }
    }
}

/// A change of form. If the result has fewer rows, the highest coefficients are dropped.
#[derive(Clone, Copy)]
pub struct Resampling {
    pub columns: usize,
    pub layout: Layout,
    pub from: Form,
    pub to: Form,
}

/// The transforms that do a resampling.
enum Steps {
    Lde(TransformSpec),
    /// An inverse NTT and an NTT, with a change of height between them.
    Ntts([Option<TransformSpec>; 2]),
}

impl Resampling {
    fn steps(&self, root: Root) -> Result<Steps> {
        let Self { columns, layout, from, to } = *self;
        let log_blowup = to.log_rows.wrapping_sub(from.log_rows);
        if let (Some((start, Order::Natural)), Some((end, order))) = (from.coset, to.coset)
            && (1..=MAX_BLOWUP.ilog2()).contains(&log_blowup)
        {
            let kind = Kind::Lde { log_blowup, layout, order };
            return TransformSpec::new(from.log_rows, columns, root, mul(end, inverse(start)), kind).map(Steps::Lde);
        }
        let ntt = |Form { log_rows, coset }: Form, is_inverse: bool| {
            let orders = |order| if is_inverse { [order, Order::Natural] } else { [Order::Natural, order] };
            let kind = |order| Kind::Ntt { is_inverse, orders: orders(order), layout };
            coset.map(|(shift, order)| TransformSpec::new(log_rows, columns, root, shift, kind(order))).transpose()
        };
        Ok(Steps::Ntts([ntt(from, true)?, ntt(to, false)?]))
    }

    /// The words of the input and of the result.
    pub fn words(&self) -> [usize; 2] {
        [self.from, self.to].map(|form| self.columns.saturating_mul(2usize.saturating_pow(form.log_rows)))
    }
}

#[derive(Debug)]
pub struct Resampler {
    pub device: Device,
    root: Root,
    plans: Mutex<LruCache<TransformSpec, Arc<Engine>>>,
}

impl Resampler {
    pub fn new(device: &Device, root: Root) -> Self {
        Self { device: device.clone(), root, plans: LruCache::new(CAPACITY).into() }
    }

    /// Frees the plans.
    pub fn clear(&self) {
        locked(&self.plans).clear();
    }

    /// Fails unless the device has room for `words` more words, and for the plans of these resamplings. It frees the other plans
    /// if it must.
    pub fn require_memory(&self, words: usize, resamplings: &[Resampling]) -> Result<()> {
        let mut specs = rustc_hash::FxHashSet::default();
        for resampling in resamplings {
            match resampling.steps(self.root)? {
                Steps::Lde(spec) => specs.extend([spec]),
                Steps::Ntts(ntts) => specs.extend(ntts.into_iter().flatten()),
            }
        }
        let require = || {
            let missing = specs.iter().filter(|spec| locked(&self.plans).get(spec).is_none());
            let plans = missing.map(|spec| Memory::of(spec, &self.device, Tuning::default()));
            let bytes = plans.map(|memory| memory.map(|memory| memory.tables + memory.scratch)).sum::<Result<u64>>()?;
            self.device.require_memory(bytes.saturating_add((words as u64).saturating_mul(8)))
        };
        require().or_else(|_| {
            self.clear();
            require()
        })
    }

    fn plan(&self, spec: TransformSpec) -> Result<Arc<Engine>> {
        if let Some(engine) = locked(&self.plans).get(&spec) {
            return Ok(engine.clone());
        }
        // Planning uses rayon, whose thread may meanwhile take up a task that needs the lock.
        let engine = Arc::new(Engine::new(spec, &self.device, Tuning::default())?);
        locked(&self.plans).put(spec, engine.clone());
        Ok(engine)
    }

    fn in_place(&self, queue: &Queue, ntt: Option<TransformSpec>, data: SliceMut) -> Result<()> {
        ntt.map_or(Ok(()), |spec| self.plan(spec)?.enqueue(queue, (Slice::EMPTY, data), Mode::Full))
    }

    /// Enqueues a resampling of `data`, and returns the buffer that gets the result.
    pub fn enqueue(&self, queue: &Queue, mut data: Buffer, resampling: &Resampling) -> Result<Buffer> {
        let [input_words, words] = resampling.words();
        if let (true, Steps::Ntts(ntts)) = (words == input_words, resampling.steps(self.root)?) {
            return ntts.into_iter().try_for_each(|ntt| self.in_place(queue, ntt, (&mut data).into())).map(|()| data);
        }
        let mut result = self.device.allocate(words)?;
        self.enqueue_into(queue, (&mut data).into(), resampling, (&mut result).into()).map(|()| result)
    }

    /// Enqueues a resampling of `data` into `result`. It may use `data` as scratch memory. If the layout is column-major, the two slices
    /// may have fewer columns than `resampling` says.
    pub fn enqueue_into(
        &self,
        queue: &Queue,
        mut data: SliceMut,
        resampling: &Resampling,
        mut result: SliceMut,
    ) -> Result<()> {
        match resampling.steps(self.root)? {
            Steps::Lde(spec) => self.plan(spec)?.enqueue(queue, (data.as_slice(), result), Mode::Full),
            Steps::Ntts([inverse, forward]) => {
                self.in_place(queue, inverse, data.reborrow())?;
                let (columns, heights) = (
                    data.len() >> resampling.from.log_rows,
                    [resampling.from, resampling.to].map(|form| 1 << form.log_rows),
                );
                let [from, to] = heights.map(|rows| Strides::of(resampling.layout, rows, columns));
                queue.zero(result.reborrow())?;
                StridedCopy::new(heights[0].min(heights[1]), columns, from, to).enqueue(
                    queue,
                    data.as_slice(),
                    result.reborrow(),
                )?;
                self.in_place(queue, forward, result)
            }
        }
    }
}
