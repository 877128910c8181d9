//! The public queue and its events, and the one place where an operation's kernels and its CPU code part ways.

use super::history::{Epoch, Timeline};
use super::slice::{Place, Window};
use super::timing::Timing;
use super::{Argument, Call, Kernel, LaunchSpec, Loader, Region, Slice, SliceMut, Stream};
use crate::Device;
use crate::error::{Error, Result};
use std::sync::{Arc, Mutex};

/// The built-in kernels load and store two words at a time.
const ALIGNMENT_BYTES: u64 = 16;

/// A sequence of work on one [`Device`], which runs while the host goes on. On a GPU it is a CUDA stream.
///
/// Work on one queue runs in order. Work on different queues overlaps, unless one piece writes words that another reads
/// or writes. The one that was enqueued later then waits, so no events are needed to get right results.
///
/// ```
/// use goldilocks_ptx::{Device, Hash, Hasher, Layout, Lde, TreeOptions};
///
/// let device = Device::auto();
/// let (queue, hasher) = (device.queue()?, Hasher::new(&device, Hash::Rp64)?);
/// let plan = Lde::new(4, 3, 8).plan(&device)?;
/// let (mut trace, mut lde) = (device.allocate(16 * 3)?, device.allocate(128 * 3)?);
/// let mut leaves = device.allocate(128 * 4)?;
///
/// queue.upload(&mut trace, &Vec::from_iter(0..16 * 3))?;
/// plan.enqueue(&queue, &trace, &mut lde)?;
/// hasher.enqueue_rows(&queue, &lde, 3, Layout::RowMajor, &mut leaves)?;
/// let tree = hasher.enqueue_tree(&queue, leaves, TreeOptions::default())?.wait()?; // the only wait
/// assert_eq!(tree.leaf_count(), 128);
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
///
/// A fault in queued work may be reported by any later call. The CPU and the emulator do the work before the call that
/// enqueues it returns. Clones refer to the same queue, and dropping a queue does not cancel its work.
#[derive(Clone)]
pub struct Queue {
    device: Device,
    /// `None` on the CPU.
    pub(super) timeline: Option<Arc<Timeline>>,
    /// If this is set, it gets the time of each operation that is enqueued through this handle.
    pub(super) timing: Option<Arc<Mutex<Timing>>>,
}

/// A point in a [`Queue`], from [`Queue::record`]. It is done when all the work before it is.
#[derive(Clone)]
pub struct Event {
    device: Device,
    pub(super) epoch: Option<Arc<Epoch>>,
}

/// A result that queued work is still making.
#[must_use = "`wait` gives the result"]
pub struct Pending<T>(pub(crate) Box<dyn FnOnce() -> Result<T> + Send>);

impl Device {
    /// Makes a new queue. On a GPU its stream and CUDA's default stream do not wait for each other.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn queue(&self) -> Result<Queue, Error> {
        Ok(Queue::new(self, self.kernels().map(|backend| backend.stream()).transpose()?))
    }
}

pub(super) fn from_another_device(what: &str) -> Error {
    Error::Input(format!("{what} comes from another `Device` than the work's queue or plan"))
}

impl Queue {
    pub(super) fn new(device: &Device, stream: Option<Box<dyn Stream>>) -> Self {
        Self {
            device: device.clone(),
            timeline: stream.map(|stream| Timeline::new(stream.into()).into()),
            timing: None,
        }
    }

    /// The device that does the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// This queue, through another handle to its device.
    pub(crate) fn through(&self, device: &Device) -> Self {
        Self { device: device.clone(), ..self.clone() }
    }

    /// Fails unless this is a queue of `device`. `what` names the thing that is on `device`.
    pub(crate) fn require(&self, device: &Device, what: &str) -> Result<()> {
        if self.device.is(device) { Ok(()) } else { Err(from_another_device(what)) }
    }

    /// Calls `work` with the stream, once that is ordered behind other queues' conflicting uses of the windows. Each
    /// window comes with whether it is written.
    pub(super) fn in_order<T>(
        &self,
        windows: &[(Window, bool)],
        work: impl FnOnce(&dyn Stream) -> Result<T>,
    ) -> Result<T> {
        windows.iter().try_for_each(|(window, _)| self.require(window.device, "the buffer"))?;
        let timeline = self.timeline.as_ref().expect("the CPU has no windows and runs no kernel");
        let uses = Vec::from_iter(windows.iter().map(|(window, is_written)| window.used(*is_written)));
        timeline.in_order(&uses, || work(&*timeline.stream))
    }

    /// Like [`Self::in_order`], for a kernel's arguments. `work` is also given the region of each argument.
    pub(super) fn submit<T>(
        &self,
        arguments: &[Argument],
        work: impl FnOnce(&dyn Stream, &[Region]) -> Result<T>,
    ) -> Result<T> {
        let (mut windows, mut regions) =
            (Vec::with_capacity(arguments.len()), vec![Region::default(); arguments.len()]);
        for (argument, region) in arguments.iter().zip(&mut regions) {
            match argument.slice().0 {
                Place::Host([]) => {}
                Place::Host(_) => return Err(from_another_device("the buffer")),
                Place::Device(window) if window.memory.raw.is_pinned => {
                    return Err(Error::Input("a kernel cannot use a pinned buffer; copy it to the device".into()));
                }
                Place::Device(window) => {
                    windows.push((window, argument.is_written()));
                    *region = window.used(argument.is_written()).1;
                }
            }
        }
        self.in_order(&windows, |stream| work(stream, &regions))
    }

    /// Queues launches whose buffers are `arguments`.
    pub(super) fn launch_all(
        &self,
        arguments: &[Argument],
        launches: impl IntoIterator<Item = (Arc<Kernel>, LaunchSpec)>,
    ) -> Result<()> {
        let start = self.submit(arguments, |stream, regions| {
            let launch = |(kernel, spec): (Arc<Kernel>, LaunchSpec)| {
                self.device.allow(Call::Launch)?;
                let backend = self.device.kernels().expect("a device with streams runs kernels");
                stream.launch(&spec.bind_regions(backend, &kernel, regions)?)
            };
            let start = self.start_clock()?;
            launches.into_iter().try_for_each(launch).map(|()| start)
        })?;
        // The clock stops once the launches are in the histories, so that its event closes their epoch too.
        self.stop_clock(start)
    }

    /// Enqueues one operation on the slices in `arguments`. A GPU or the emulator makes the launches that `on_card`
    /// gives, whose buffers are those slices. The CPU calls `on_cpu`.
    pub(crate) fn run<const N: usize, L: IntoIterator<Item = (Arc<Kernel>, LaunchSpec)>>(
        &self,
        arguments: [Argument; N],
        on_cpu: impl FnOnce([Argument; N]),
        on_card: impl FnOnce(&Loader) -> Result<L>,
    ) -> Result<()> {
        let Some(loader) = self.device.loader() else {
            if arguments.iter().any(|argument| matches!(argument.slice().0, Place::Device(_))) {
                return Err(from_another_device("the buffer"));
            }
            self.clocked_on_cpu(|| on_cpu(arguments));
            return Ok(());
        };
        self.launch_all(&arguments, on_card(loader)?)
    }

    /// Calls `work` with these slices, except that one which starts at an odd word is replaced by a copy.
    pub(crate) fn aligned(
        &self,
        (input, output): (Slice, SliceMut),
        work: impl FnOnce(Slice, SliceMut) -> Result<()>,
    ) -> Result<()> {
        let copy_of = |slice: Slice| match slice.0 {
            Place::Device(window) if !window.used(false).1.addresses.start.is_multiple_of(ALIGNMENT_BYTES) => {
                let mut copy = self.device.allocate(slice.len())?;
                self.copy(&mut copy, slice).map(|()| Some(copy))
            }
            _ => Ok(None),
        };
        let input_copy = copy_of(input)?;
        let input = input_copy.as_ref().map_or(input, Slice::from);
        match copy_of(output.as_slice())? {
            Some(mut copy) => work(input, (&mut copy).into()).and_then(|()| self.copy(output, &copy)),
            None => work(input, output),
        }
    }

    /// Enqueues the filling of a buffer, or a slice of one, with zeros.
    ///
    /// # Errors
    ///
    /// If the buffer is pinned or on another device, or the device fails.
    pub fn zero<'a>(&self, to: impl Into<SliceMut<'a>>) -> Result<(), Error> {
        match to.into().0 {
            Place::Host(words) => {
                words.fill(0);
                Ok(())
            }
            Place::Device(window) if window.memory.raw.is_pinned => {
                Err(Error::Input("a queue cannot clear a pinned buffer; fill its words".into()))
            }
            Place::Device(window) => {
                let (buffer, offset) = window.raw();
                self.in_order(&[(window, true)], |stream| stream.zero(buffer, offset, window.bytes()))
            }
        }
    }

    pub(super) fn event(&self, is_timed: bool) -> Result<Event> {
        let epoch = self.timeline.as_ref().map(|timeline| timeline.record(is_timed)).transpose()?;
        Ok(Event { device: self.device.clone(), epoch })
    }

    /// Marks this point of the queue.
    ///
    /// If another queue later needs a result from before the mark, it waits only up to the mark. Without one it waits
    /// for all that this queue has been given by then.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn record(&self) -> Result<Event, Error> {
        self.event(false)
    }

    /// Makes the work that is enqueued from now on wait for an event. The host waits only if the event is on another
    /// device.
    ///
    /// # Errors
    ///
    /// If a device fails.
    pub fn wait_for(&self, event: &Event) -> Result<(), Error> {
        match (&self.timeline, &event.epoch) {
            (Some(timeline), Some(epoch)) if self.device.is(&event.device) => timeline.wait_for(epoch),
            _ => event.wait(),
        }
    }

    /// Waits for all the work that has been enqueued.
    ///
    /// # Errors
    ///
    /// If the device fails, or any of that work has faulted.
    pub fn finish(&self) -> Result<(), Error> {
        self.record()?.wait()
    }
}

impl Event {
    /// Waits for the event.
    ///
    /// # Errors
    ///
    /// If the device fails, or the work before the event has faulted.
    pub fn wait(&self) -> Result<(), Error> {
        self.epoch.as_ref().map_or(Ok(()), |epoch| self.device.allow(Call::Wait).and_then(|()| epoch.wait()))
    }

    /// Whether the work before the event is done. On the emulator it counts as done only once it has been waited for.
    ///
    /// # Errors
    ///
    /// If the device fails, or the work before the event has faulted.
    pub fn is_done(&self) -> Result<bool, Error> {
        self.epoch.as_ref().map_or(Ok(true), |epoch| epoch.is_done())
    }
}

impl<T> Pending<T> {
    /// Waits for the work, and returns its result.
    ///
    /// # Errors
    ///
    /// If the device fails, or the work has faulted.
    pub fn wait(self) -> Result<T, Error> {
        self.0()
    }
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Queue on {:?}", self.device)
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Event on {:?}", self.device)
    }
}

impl<T> std::fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pending")
    }
}
