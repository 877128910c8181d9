//! Takes data in host memory through an operation on a device, so that uploads, kernels and downloads overlap.
//!
//! The data is a list of independent items, such as transforms or rows. A *lane* is a host thread with a queue and
//! buffers of its own, which takes one batch of items after another:
//!
//! ```text
//! lane 1    upload  work    download  upload  work    ...
//! lane 2            upload  work      download upload ...
//! lane 3                    upload    work    download ...
//! ```

use super::{Queue, Slice, SliceMut, locked, side_by_side};
use crate::Device;
use crate::error::Result;
use std::sync::Mutex;

/// Two lanes for each direction of the bus, and two for the kernels.
const MOST_LANES: usize = 6;
/// The buffers of all the lanes have at most this many words (256 MiB), unless one item is larger.
const MOST_WORDS: usize = 1 << 25;

/// How items are divided among lanes.
#[derive(Clone, Copy)]
pub struct Lanes {
    lanes: usize,
    /// The words of a batch's input and of its output. Work in place has no input.
    batch_words: [usize; 2],
}

impl Lanes {
    /// The lanes for about `items` items, each with these words of input and output. A batch has about `batch_words`.
    pub fn new(items: usize, item_words: [usize; 2], batch_words: usize) -> Self {
        let both = item_words[0] + item_words[1];
        let batch = (batch_words / both).clamp(1, items.max(1));
        let lanes = (items / batch).min(MOST_WORDS / (batch * both)).clamp(1, MOST_LANES);
        Self { lanes, batch_words: item_words.map(|words| batch * words) }
    }

    /// The device memory that [`Self::run`] takes.
    pub fn bytes(&self, device: &Device) -> u64 {
        device.kernels().map_or(0, |_| 8 * (self.lanes * (self.batch_words[0] + self.batch_words[1])) as u64)
    }

    /// Calls `work` to enqueue the operation for each batch, and returns the seconds that those operations took. With
    /// an empty `input`, they work in place on `output`. The CPU has the slices in its own memory, and takes them
    /// whole.
    pub fn run(
        &self,
        device: &Device,
        (input, output): (&[u64], &mut [u64]),
        work: impl Fn(&Queue, Slice, SliceMut) -> Result<()> + Sync,
    ) -> Result<f64> {
        if device.kernels().is_none() {
            return device.run_timed(|queue| work(queue, Slice::of_host(input), SliceMut::of_host(output)));
        }
        let [input_words, output_words] = self.batch_words;
        let inputs = input.chunks(input_words.max(1)).chain(std::iter::repeat(&[][..]));
        let lanes = 0..self.lanes.min(output.len().div_ceil(output_words));
        // All the memory is allocated first, so that the data is unchanged if there is too little.
        let buffers = lanes.map(|_| Ok((device.allocate(input_words)?, device.allocate(output_words)?)));
        let (buffers, batches) = (buffers.collect::<Result<Vec<_>>>()?, inputs.zip(output.chunks_mut(output_words)));
        let batches = Mutex::new(batches);
        let next = || locked(&batches).next();
        let seconds = side_by_side(buffers, |(mut from, mut to)| {
            let queue = device.queue()?;
            let take = |(input, output): (&[u64], &mut [u64])| {
                let (mut from, mut to) = (from.slice_mut(..input.len())?, to.slice_mut(..output.len())?);
                if input.is_empty() {
                    queue.upload(to.reborrow(), output)
                } else {
                    queue.upload(from.reborrow(), input)
                }?;
                let timing = queue.timed(|queue| work(queue, from.as_slice(), to.reborrow()))?;
                queue.download(output, to.as_slice()).and_then(|()| timing.seconds())
            };
            // After a failure the other lanes find no more batches.
            std::iter::from_fn(next).map(take).sum::<Result<f64>>().inspect_err(|_| while next().is_some() {})
        })?;
        Ok(seconds.iter().sum())
    }
}
