//! Times the operations on a queue, without the copies between them and the waits for other queues.

use super::queue::Event;
use super::{Queue, locked};
use crate::Device;
use crate::error::Result;
use std::sync::Arc;
use std::time::Instant;

/// The time of some operations, which may still be running.
#[derive(Default)]
pub struct Timing {
    /// The time of those that the CPU has done.
    host_seconds: f64,
    /// The events before and after each of those on a stream.
    spans: Vec<[Event; 2]>,
}

impl Timing {
    pub fn is_done(&self) -> Result<bool> {
        self.spans.last().map_or(Ok(true), |[_, end]| end.is_done())
    }

    /// Waits for the operations, and returns the sum of their times.
    pub fn seconds(&self) -> Result<f64> {
        self.spans.iter().try_fold(self.host_seconds, |sum, span| {
            span[1].wait()?;
            let [start, end] = span.each_ref().map(|event| event.epoch.as_ref().expect("it is on a stream").event());
            Ok(sum + end?.seconds_since(&*start?)?)
        })
    }
}

impl Queue {
    /// Times the operations that `work` enqueues on the queue that it is given. This does not wait for them.
    pub(crate) fn timed(&self, work: impl FnOnce(&Self) -> Result<()>) -> Result<Timing> {
        let (mut queue, timing) = (self.clone(), Arc::default());
        queue.timing = Some(Arc::clone(&timing));
        work(&queue).map(|()| std::mem::take(&mut *locked(&timing)))
    }

    /// Calls `work`, which does one operation on the CPU, and adds its time to the timing if there is one.
    pub(super) fn clocked_on_cpu(&self, work: impl FnOnce()) {
        let start = Instant::now();
        work();
        self.timing.iter().for_each(|timing| locked(timing).host_seconds += start.elapsed().as_secs_f64());
    }

    /// Marks the start of one operation on the stream, if there is a timing.
    pub(super) fn start_clock(&self) -> Result<Option<Event>> {
        self.timing.as_ref().map(|_| self.event(true)).transpose()
    }

    /// Marks the end of the operation, and adds it to the timing.
    pub(super) fn stop_clock(&self, start: Option<Event>) -> Result<()> {
        if let Some((start, timing)) = start.zip(self.timing.as_ref()) {
            let span = [start, self.event(true)?];
            locked(timing).spans.push(span);
        }
        Ok(())
    }
}

impl Device {
    /// Enqueues `work` on a new queue, waits for it, and returns the seconds that its operations took.
    pub(crate) fn run_timed(&self, work: impl FnOnce(&Queue) -> Result<()>) -> Result<f64> {
        let queue = self.queue()?;
        let timing = queue.timed(work)?;
        queue.finish().and_then(|()| timing.seconds())
    }
}
