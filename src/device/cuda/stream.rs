//! CUDA streams and events. Repeated launches are captured as a CUDA graph, which removes the gaps between them.

use super::context::{Context, Owned};
use super::driver::{self, LaunchAttribute, LaunchConfig, Raw};
use super::module::Loaded;
use super::status::Status;
use crate::device::{Launch, RawBuffer, RawEvent, Stream, Work, downcast, locked};
use crate::error::Result;
use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;
use std::sync::Arc;

/// The most launches in one graph. A longer run replays it.
const GRAPH_LAUNCHES: u32 = 1000;
/// `CU_STREAM_NON_BLOCKING`: the stream and the default stream do not wait for each other.
const NON_BLOCKING: c_uint = 1;
/// `CU_EVENT_DISABLE_TIMING`.
const UNTIMED: c_uint = 2;
/// `CU_STREAM_CAPTURE_MODE_THREAD_LOCAL`.
const CAPTURE_ON_THIS_THREAD: c_int = 1;
/// What has failed if a wait fails.
const EARLIER_WORK: &str = "a kernel or a copy";

pub struct GpuStream {
    pub(super) context: Arc<Context>,
    pub(super) raw: Raw,
    /// Whether the stream is the user's, who keeps it alive.
    pub(super) is_borrowed: bool,
}

impl Drop for GpuStream {
    fn drop(&mut self) {
        if !self.is_borrowed {
            locked(&self.context.idle_streams).push(self.raw);
        }
    }
}

impl GpuStream {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let with = |raw| Self { context: context.clone(), raw, is_borrowed: false };
        let idle = locked(&context.idle_streams).pop();
        let make = || {
            let mut raw = 0;
            driver::cuStreamCreateWithPriority(&mut raw, NON_BLOCKING, 0).during(&context.name, "making a stream")?;
            Ok(with(raw))
        };
        idle.map_or_else(|| context.enter(make), |raw| Ok(with(raw)))
    }

    /// Checks a launch, and returns a function that queues it once.
    fn single<'a>(&'a self, launch: &'a Launch) -> Result<Work<'a>> {
        let (kernel, geometry, arguments) = (launch.kernel.0.get::<Loaded>()?, launch.geometry, &launch.arguments);
        kernel.allow_launch(&geometry, arguments)?;
        let attributes = [
            geometry.cooperative.then_some(LaunchAttribute::COOPERATIVE),
            geometry.cluster.map(LaunchAttribute::cluster),
            // A cooperative launch needs its blocks resident together, so it does not start early.
            (kernel.overlaps && !geometry.cooperative).then_some(LaunchAttribute::OVERLAP),
        ];
        let attributes = Vec::from_iter(attributes.into_iter().flatten());
        Ok(Box::new(move || {
            let config = LaunchConfig {
                grid: geometry.grid,
                block: geometry.block,
                shared_bytes: geometry.shared_bytes as u32,
                stream: self.raw,
                attributes: if attributes.is_empty() { std::ptr::null() } else { attributes.as_ptr() },
                attribute_count: attributes.len() as u32,
            };
            let mut pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
            // SAFETY: each parameter has an argument of its size, which the driver only reads, before it returns.
            let launch =
                || unsafe { driver::cuLaunchKernelEx(&config, kernel.function, pointers.as_mut_ptr(), null_mut()) };
            self.context.call("launching a kernel", launch)
        }))
    }

    /// Captures `times` calls of `work` as a graph.
    fn capture(&self, work: &Work, times: u32) -> Result<Owned> {
        let (Self { context, raw, .. }, doing) = (self, "building a graph of launches");
        let mut queued = Ok(());
        // SAFETY: the stream is alive, a capture that has begun is ended whatever `work` does, and each result is
        // paired with the function that destroys it. The driver keeps a graph until its launches are over.
        unsafe {
            let description = context.make(doing, driver::cuGraphDestroy, |description| {
                let begun = driver::cuStreamBeginCapture_v2(*raw, CAPTURE_ON_THIS_THREAD);
                if begun != Status::SUCCESS {
                    return begun;
                }
                queued = (0..times).try_for_each(|_| work());
                driver::cuStreamEndCapture(*raw, description)
            });
            let description = queued.and(description)?;
            let instantiate = |graph: &mut _| driver::cuGraphInstantiateWithFlags(graph, description.raw, 0);
            let graph = context.make(doing, driver::cuGraphExecDestroy, instantiate)?;
            context.call(doing, || driver::cuGraphUpload(graph.raw, *raw)).map(|()| graph)
        }
    }

    /// Queues a copy to or from borrowed host memory. It waits for the stream even if a call fails, since the copy may
    /// have been queued, and the borrow must outlast it.
    fn copy_borrowed(&self, doing: &str, copy: impl FnOnce() -> Status) -> Result<()> {
        self.context.enter(|| {
            let copied = copy().during(&self.context.name, doing);
            // SAFETY: the stream is alive.
            unsafe { driver::cuStreamSynchronize(self.raw) }.during(&self.context.name, EARLIER_WORK).and(copied)
        })
    }
}

impl Stream for GpuStream {
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let (from, count) = (bytes.as_ptr().expose_provenance() as Raw, bytes.len() as u64);
        let to = to.address_of(offset, count)?;
        // SAFETY: both ends have that many bytes.
        self.copy_borrowed("an upload", || unsafe { driver::cuMemcpyHtoDAsync_v2(to, from, count, self.raw) })
    }

    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let (to, count) = (bytes.as_mut_ptr().expose_provenance() as Raw, bytes.len() as u64);
        let from = from.address_of(offset, count)?;
        // SAFETY: both ends have that many bytes.
        self.copy_borrowed("a download", || unsafe { driver::cuMemcpyDtoHAsync_v2(to, from, count, self.raw) })
    }

    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()> {
        let (doing, copy): (_, unsafe extern "C" fn(Raw, Raw, u64, Raw) -> Status) = match () {
            () if from.0.is_pinned => ("an upload", driver::cuMemcpyHtoDAsync_v2),
            () if to.0.is_pinned => ("a download", driver::cuMemcpyDtoHAsync_v2),
            () => ("a copy", driver::cuMemcpyDtoDAsync_v2),
        };
        let (to, from) = (to.0.address_of(to.1, bytes)?, from.0.address_of(from.1, bytes)?);
        // SAFETY: both ends have that many bytes, and freeing a buffer waits for the device.
        self.context.call(doing, || unsafe { copy(to, from, bytes, self.raw) })
    }

    fn zero(&self, to: &RawBuffer, offset: u64, bytes: u64) -> Result<()> {
        let to = to.address_of(offset, bytes)?;
        // SAFETY: the buffer has that many bytes, and freeing it waits for the device.
        self.context.call("clearing memory", || unsafe { driver::cuMemsetD8Async(to, 0, bytes, self.raw) })
    }

    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>> {
        let single = self.single(launch)?;
        if times == 1 {
            return Ok(single);
        }
        let parts = [(GRAPH_LAUNCHES, times / GRAPH_LAUNCHES), (times % GRAPH_LAUNCHES, 1)];
        let parts = parts.into_iter().filter(|(launches, replays)| launches * replays > 0);
        let graphs = parts.map(|(launches, replays)| Ok((self.capture(&single, launches)?, replays)));
        let graphs = graphs.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move || {
            let mut replays = graphs.iter().flat_map(|(graph, replays)| std::iter::repeat_n(graph, *replays as usize));
            replays.try_for_each(|graph| {
                // SAFETY: this closure borrows the launch, so its kernel and buffers are alive.
                self.context.call("launching a graph", || unsafe { driver::cuGraphLaunch(graph.raw, self.raw) })
            })
        }))
    }

    fn record(&self, is_timed: bool) -> Result<Arc<dyn RawEvent>> {
        let create = |event: &mut _| driver::cuEventCreate(event, if is_timed { 0 } else { UNTIMED });
        // SAFETY: that is the function that destroys an event, and the event and the stream are alive.
        unsafe {
            let event = self.context.make("making an event", driver::cuEventDestroy_v2, create)?;
            self.context.call("recording an event", || driver::cuEventRecord(event.raw, self.raw))?;
            Ok(Arc::new(GpuEvent(event)))
        }
    }

    fn wait_for(&self, event: &dyn RawEvent) -> Result<()> {
        let GpuEvent(event) = downcast(event)?;
        // SAFETY: the event and the stream are alive.
        self.context.call("ordering two queues", || unsafe { driver::cuStreamWaitEvent(self.raw, event.raw, 0) })
    }
}

struct GpuEvent(Owned);

impl RawEvent for GpuEvent {
    fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.0.context.call(EARLIER_WORK, || unsafe { driver::cuEventSynchronize(self.0.raw) })
    }

    fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.0.context.enter(|| match unsafe { driver::cuEventQuery(self.0.raw) } {
            Status::NOT_READY => Ok(false),
            status => status.during(&self.0.context.name, EARLIER_WORK).map(|()| true),
        })
    }

    fn seconds_since(&self, start: &dyn RawEvent) -> Result<f64> {
        let (GpuEvent(start), mut milliseconds) = (downcast(start)?, 0.0);
        self.wait()?;
        // SAFETY: both events are alive.
        let read = || unsafe { driver::cuEventElapsedTime(&mut milliseconds, start.raw, self.0.raw) };
        self.0.context.call("reading the time", read).map(|()| f64::from(milliseconds) / 1000.0)
    }
}
