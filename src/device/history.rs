//! Remembers which queued work uses which memory, so that later work and the host can wait for exactly that.
//!
//! Recording an event after each launch would cost as much as the launch. So a stream's work is divided into *epochs*,
//! and an epoch gets its closing event only when somebody needs one:
//!
//! ```text
//! queue A   | upload x, NTT x |  hash y ...     B is about to read x, which A's epoch 1 has written. That epoch is
//!             epoch 1         ^  epoch 2        closed by an event, and B's stream is made to wait for it.
//! queue B                     '--> download x
//! ```

use super::{RawBuffer, RawEvent, Region, Stream, locked};
use crate::error::Result;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A history with more entries than this asks the device whether the oldest are done.
const LONG_HISTORY: usize = 32;

enum End {
    Open(Arc<dyn Stream>),
    Closed(Arc<dyn RawEvent>),
}

/// Consecutive work on one stream.
pub struct Epoch {
    number: u64,
    /// The number of the stream's last epoch that is known to be done. This also identifies the stream.
    finished: Arc<AtomicU64>,
    end: Mutex<End>,
}

impl Epoch {
    fn is_on_stream_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.finished, &other.finished)
    }

    fn is_known_done(&self) -> bool {
        self.finished.load(SeqCst) >= self.number
    }

    /// The event after all its work. This closes the epoch if it is still open.
    pub fn event(&self) -> Result<Arc<dyn RawEvent>> {
        let mut end = locked(&self.end);
        let event = match &*end {
            End::Open(stream) => stream.record(false)?,
            End::Closed(event) => event.clone(),
        };
        *end = End::Closed(event.clone());
        Ok(event)
    }

    pub fn is_done(&self) -> Result<bool> {
        if !self.is_known_done() && self.event()?.is_done()? {
            self.finished.fetch_max(self.number, SeqCst);
        }
        Ok(self.is_known_done())
    }

    pub fn wait(&self) -> Result<()> {
        if !self.is_known_done() {
            self.event()?.wait()?;
            self.finished.fetch_max(self.number, SeqCst);
        }
        Ok(())
    }
}

/// A stream with its latest epoch.
pub struct Timeline {
    pub stream: Arc<dyn Stream>,
    latest: Mutex<Arc<Epoch>>,
}

impl Timeline {
    pub fn new(stream: Arc<dyn Stream>) -> Self {
        let first = Epoch { number: 1, finished: Arc::default(), end: End::Open(stream.clone()).into() };
        Self { stream, latest: Arc::new(first).into() }
    }

    fn advance(latest: &mut Arc<Epoch>, end: End) {
        *latest = Arc::new(Epoch { number: latest.number + 1, finished: latest.finished.clone(), end: end.into() });
    }

    /// An epoch whose event will come after all the work that has been queued so far.
    fn open_epoch(&self) -> Arc<Epoch> {
        let mut latest = locked(&self.latest);
        if matches!(*locked(&latest.end), End::Closed(_)) {
            Self::advance(&mut latest, End::Open(self.stream.clone()));
        }
        latest.clone()
    }

    /// Records an event, and returns an epoch that it closes.
    pub fn record(&self, is_timed: bool) -> Result<Arc<Epoch>> {
        let mut latest = locked(&self.latest);
        let event = self.stream.record(is_timed)?;
        if let end @ End::Open(_) = &mut *locked(&latest.end) {
            *end = End::Closed(event.clone());
        }
        Self::advance(&mut latest, End::Closed(event));
        Ok(latest.clone())
    }

    /// Makes later work on the stream wait for an epoch, unless it would come after that anyway.
    pub fn wait_for(&self, epoch: &Epoch) -> Result<()> {
        if epoch.is_known_done() || epoch.is_on_stream_of(&locked(&self.latest)) {
            return Ok(());
        }
        self.stream.wait_for(&*epoch.event()?)
    }

    /// Calls `work`, which queues something that uses these regions, after ordering the stream behind all the earlier
    /// work that conflicts with it.
    pub fn in_order<T>(&self, uses: &[(&Tracked, Region)], work: impl FnOnce() -> Result<T>) -> Result<T> {
        for (memory, region) in uses {
            memory.conflicts(region)?.iter().try_for_each(|epoch| self.wait_for(epoch))?;
        }
        let _stamp = Stamp { timeline: self, uses };
        work()
    }
}

/// Adds work to the histories when it is dropped. Work that fails or panics may have been queued in part.
struct Stamp<'a> {
    timeline: &'a Timeline,
    uses: &'a [(&'a Tracked, Region)],
}

impl Drop for Stamp<'_> {
    fn drop(&mut self) {
        let epoch = self.timeline.open_epoch();
        self.uses.iter().for_each(|(memory, region)| memory.add(region, &epoch));
    }
}

impl Drop for Timeline {
    /// Closes the last epoch if any memory remembers it, which lets go of the stream.
    fn drop(&mut self) {
        let latest = locked(&self.latest);
        if Arc::strong_count(&latest) > 1 {
            // If this fails the epoch stays open, and whoever needs its event records it then.
            let _ = latest.event();
        }
    }
}

/// Memory with the history of the queued work that uses it. Dropping it waits for that work.
pub struct Tracked {
    pub raw: RawBuffer,
    /// The oldest is first.
    history: Mutex<Vec<(Region, Arc<Epoch>)>>,
}

impl Tracked {
    pub fn new(raw: RawBuffer) -> Self {
        Self { raw, history: Mutex::default() }
    }

    /// For each stream, the last epoch that must be done before `region` can be used.
    fn conflicts(&self, region: &Region) -> Result<Vec<Arc<Epoch>>> {
        let mut history = locked(&self.history);
        while history.len() > LONG_HISTORY && history[0].1.is_done()? {
            history.remove(0);
        }
        let mut last: Vec<Arc<Epoch>> = Vec::new();
        for (_, epoch) in history.iter().filter(|(used, _)| used.conflicts_with(region)) {
            match last.iter_mut().find(|other| other.is_on_stream_of(epoch)) {
                Some(other) if other.number < epoch.number => *other = epoch.clone(),
                Some(_) => {}
                None => last.push(epoch.clone()),
            }
        }
        Ok(last)
    }

    /// Adds a use, and removes those that nobody will have to wait for any more.
    fn add(&self, region: &Region, epoch: &Arc<Epoch>) {
        let is_replaced = |used: &Region, earlier: &Epoch| {
            let is_inside =
                region.addresses.start <= used.addresses.start && used.addresses.end <= region.addresses.end;
            is_inside && (region.is_written || !used.is_written && earlier.is_on_stream_of(epoch))
        };
        let mut history = locked(&self.history);
        history.retain(|(used, earlier)| !earlier.is_known_done() && !is_replaced(used, earlier));
        history.push((region.clone(), epoch.clone()));
    }

    fn users(&self) -> Result<Vec<Arc<Epoch>>> {
        self.conflicts(&Region { addresses: 0..u64::MAX, is_written: true })
    }

    /// Whether no queued work uses the memory.
    pub fn is_idle(&self) -> Result<bool> {
        self.users()?.iter().try_fold(true, |all, epoch| Ok(all && epoch.is_done()?))
    }

    /// Waits until no queued work uses the memory.
    pub fn wait(&self) -> Result<()> {
        self.users()?.iter().try_for_each(|epoch| epoch.wait())
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // A wait fails after a fault, which has ended the device's work and which the next call reports.
        let _ = self.wait();
    }
}
