//! A CUDA stream. Repeated launches are captured as a CUDA graph, which removes the gaps between them.

use super::driver::{LaunchAttribute, LaunchConfig, Status, cuLaunchKernelEx};
use super::module::Loaded;
use super::{Gpu, InContext};
use crate::device::{Event, Handle, Launch, RawBuffer, Stream, Work};
use crate::error::Result;
use cust::event::EventFlags;
use cust::stream::StreamFlags;
use cust::sys;
use std::ptr::null_mut;
use std::sync::PoisonError;

/// The most launches in one graph. A longer run replays it.
const GRAPH_LAUNCHES: u32 = 1000;

pub struct GpuStream<'a> {
    gpu: &'a Gpu,
    /// It is `None` only in `drop`, which hands the stream back for reuse.
    stream: Option<InContext<cust::stream::Stream>>,
}

impl Drop for GpuStream<'_> {
    fn drop(&mut self) {
        self.gpu.idle_streams.lock().unwrap_or_else(PoisonError::into_inner).extend(self.stream.take());
    }
}

struct Graph(sys::CUgraphExec);

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the only handle. The driver keeps a graph until its launches are over.
        unsafe { sys::cuGraphExecDestroy(self.0) };
    }
}

impl<'a> GpuStream<'a> {
    pub fn new(gpu: &'a Gpu) -> Result<Self> {
        gpu.enter()?;
        let idle = gpu.idle_streams.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let make = || cust::stream::Stream::new(StreamFlags::DEFAULT, None).map(|stream| gpu.in_context(stream));
        Ok(Self { gpu, stream: Some(idle.map_or_else(make, Ok).during(&gpu.name, "making a stream")?) })
    }

    fn stream(&self) -> &cust::stream::Stream {
        &self.stream.as_ref().expect("it has not been dropped").value
    }

    /// The stream's handle, with its GPU made current.
    fn raw(&self) -> Result<sys::CUstream> {
        self.gpu.enter().map(|()| self.stream().as_inner())
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { sys::cuStreamSynchronize(self.raw()?) }.during(&self.gpu.name, "a kernel or a copy")
    }

    /// Checks a launch, and returns a function that queues it once.
    fn single(&'a self, launch: &'a Launch) -> Result<Work<'a>> {
        let (name, geometry) = (&self.gpu.name, launch.geometry);
        let (kernel, arguments) = (launch.kernel.0.get::<Loaded>()?, &launch.arguments);
        self.gpu.allow_launch(kernel, &geometry, arguments)?;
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
                stream: self.raw()?,
                attributes: if attributes.is_empty() { std::ptr::null() } else { attributes.as_ptr() },
                attribute_count: attributes.len() as u32,
            };
            let mut pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
            // SAFETY: each parameter has an argument of its size, which the driver only reads, before it returns.
            unsafe { cuLaunchKernelEx(&config, kernel.function, pointers.as_mut_ptr(), null_mut()) }
                .during(name, "launching a kernel")
        }))
    }

    /// Captures `times` calls of `work` as a graph.
    fn capture(&self, work: &Work, times: u32) -> Result<Graph> {
        let (stream, name, doing) = (self.raw()?, &self.gpu.name, "building a graph of launches");
        let (mut description, mut graph) = (null_mut(), null_mut());
        // SAFETY: the stream is alive. The capture is ended whatever `work` does, and its description is destroyed
        // once, after its last use.
        unsafe {
            sys::cuStreamBeginCapture_v2(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
                .during(name, doing)?;
            let queued = (0..times).try_for_each(|_| work());
            let ended = sys::cuStreamEndCapture(stream, &mut description).during(name, doing);
            let built = queued
                .and(ended)
                .and_then(|()| sys::cuGraphInstantiateWithFlags(&mut graph, description, 0).during(name, doing));
            sys::cuGraphDestroy(description);
            let graph = built.map(|()| Graph(graph))?;
            sys::cuGraphUpload(graph.0, stream).during(name, doing).map(|()| graph)
        }
    }
}

impl Stream for GpuStream<'_> {
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let address = to.address_of(offset, bytes.len() as u64)?;
        // SAFETY: both ends have that many bytes, and `finish` keeps the borrow alive until they are copied.
        unsafe { sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), self.raw()?) }
            .during(&self.gpu.name, "an upload")?;
        self.finish()
    }

    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let address = from.address_of(offset, bytes.len() as u64)?;
        self.finish()?;
        // SAFETY: both ends have that many bytes, and `finish` keeps the borrow alive until they are copied.
        unsafe { sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, bytes.len(), self.raw()?) }
            .during(&self.gpu.name, "a download")?;
        self.finish()
    }

    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()> {
        let (to, from) = (to.0.address_of(to.1, bytes)?, from.0.address_of(from.1, bytes)?);
        // SAFETY: both ends have that many bytes, and freeing a buffer waits for the device.
        unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes as usize, self.raw()?) }.during(&self.gpu.name, "a copy")
    }

    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>> {
        let single = self.single(launch)?;
        if times == 1 {
            return Ok(single);
        }
        let parts = [(GRAPH_LAUNCHES, times / GRAPH_LAUNCHES), (times % GRAPH_LAUNCHES, 1)];
        let parts = parts.into_iter().filter(|(launches, replays)| launches * replays > 0);
        let graphs = parts
            .map(|(launches, replays)| Ok((self.gpu.in_context(self.capture(&single, launches)?), replays)))
            .collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move || {
            let stream = self.raw()?;
            let mut replays = graphs.iter().flat_map(|(graph, replays)| std::iter::repeat_n(graph, *replays as usize));
            replays.try_for_each(|graph| {
                // SAFETY: this closure borrows the launch, so its kernel and buffers are alive.
                unsafe { sys::cuGraphLaunch(graph.value.0, stream) }.during(&self.gpu.name, "launching a graph")
            })
        }))
    }

    fn record(&self) -> Result<Event> {
        self.gpu.enter()?;
        let event = cust::event::Event::new(EventFlags::DEFAULT).during(&self.gpu.name, "making an event")?;
        event.record(self.stream()).during(&self.gpu.name, "recording an event")?;
        Ok(Event(Handle::new(self.gpu.in_context(event))))
    }

    fn elapsed(&self, start: &Event, end: &Event) -> Result<f64> {
        let [start, end] = [start, end].map(|event| event.0.get::<InContext<cust::event::Event>>());
        let (start, end) = (&start?.value, &end?.value);
        self.gpu.enter()?;
        end.synchronize().during(&self.gpu.name, "a kernel or a copy")?;
        Ok(f64::from(end.elapsed_time_f32(start).during(&self.gpu.name, "reading the time")?) / 1000.0)
    }
}
