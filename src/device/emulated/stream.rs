//! The emulator's streams, which do their work at once, and its events, which read the host's clock.

use super::Emulator;
use super::order::{Clock, Order};
use crate::device::{Launch, RawBuffer, RawEvent, Region, Stream, Work, downcast, locked, pinned};
use crate::emu::Allocation;
use crate::error::Result;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// A copy goes through the host in pieces of this many bytes.
const PIECE_BYTES: u64 = 1 << 16;

pub struct EmulatedStream {
    emulator: Emulator,
    number: u64,
    clock: Mutex<Clock>,
}

fn region((buffer, offset): (&RawBuffer, u64), bytes: u64, is_written: bool) -> Result<Region> {
    buffer.address_of(offset, bytes).map(|address| Region { addresses: address..address + bytes, is_written })
}

/// The allocation that holds a place in `buffer`, and the place's offset there. The two offsets differ if the buffer is
/// one of a module's variables.
fn locate(buffer: &RawBuffer, offset: u64) -> Result<(&Allocation, u64)> {
    let allocation = buffer.handle.get::<Arc<Allocation>>()?;
    Ok((allocation, buffer.address + offset - allocation.address()))
}

fn write(to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
    if to.is_pinned {
        return pinned::write(to, offset, bytes);
    }
    locate(to, offset).map(|(to, offset)| to.write_bytes(offset, bytes))
}

fn read(from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
    if from.is_pinned {
        return pinned::read(from, offset, bytes);
    }
    locate(from, offset).map(|(from, offset)| from.read_bytes(offset, bytes))
}

/// Calls `work` with the offset of each piece of `bytes` bytes, and with a buffer of that size that starts as zeros.
fn in_pieces(bytes: u64, mut work: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    let mut piece = vec![0; bytes.min(PIECE_BYTES) as usize];
    (0..bytes).step_by(PIECE_BYTES as usize).try_for_each(|done| {
        piece.truncate((bytes - done) as usize);
        work(done, &mut piece)
    })
}

impl EmulatedStream {
    pub fn new(emulator: &Emulator) -> Self {
        Self { emulator: emulator.clone(), number: locked(&emulator.order).next_number(), clock: Mutex::default() }
    }

    fn add(&self, what: &'static str, regions: &[Region]) -> Result<()> {
        let mut clock = locked(&self.clock);
        locked(&self.emulator.order).add(what, regions, self.number, &mut clock)
    }

    fn finish(&self) -> Result<()> {
        self.record(false)?.wait()
    }
}

impl Stream for EmulatedStream {
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.add("an upload", &[region((to, offset), bytes.len() as u64, true)?])?;
        write(to, offset, bytes).and_then(|()| self.finish())
    }

    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.add("a download", &[region((from, offset), bytes.len() as u64, false)?])?;
        read(from, offset, bytes).and_then(|()| self.finish())
    }

    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()> {
        self.add("a copy", &[region(to, bytes, true)?, region(from, bytes, false)?])?;
        in_pieces(bytes, |done, piece| {
            read(from.0, from.1 + done, piece).and_then(|()| write(to.0, to.1 + done, piece))
        })
    }

    fn zero(&self, to: &RawBuffer, offset: u64, bytes: u64) -> Result<()> {
        self.add("a fill with zeros", &[region((to, offset), bytes, true)?])?;
        in_pieces(bytes, |done, zeros| write(to, offset + done, zeros))
    }

    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>> {
        let (grid, global) = self.emulator.grid_of(launch)?;
        Ok(Box::new(move || {
            self.add("a kernel", launch.regions)?;
            Ok((0..times).try_for_each(|_| grid.run(&global))?)
        }))
    }

    fn record(&self, _: bool) -> Result<Arc<dyn RawEvent>> {
        let (order, clock) = (self.emulator.order.clone(), locked(&self.clock).clone());
        Ok(Arc::new(EmulatedEvent { order, clock, time: Instant::now() }))
    }

    fn wait_for(&self, event: &dyn RawEvent) -> Result<()> {
        let mut clock = locked(&self.clock);
        for (&stream, &number) in &downcast::<EmulatedEvent>(event)?.clock {
            let known = clock.entry(stream).or_default();
            *known = number.max(*known);
        }
        Ok(())
    }
}

struct EmulatedEvent {
    order: Arc<Mutex<Order>>,
    clock: Clock,
    time: Instant,
}

impl RawEvent for EmulatedEvent {
    fn wait(&self) -> Result<()> {
        locked(&self.order).finish(&self.clock);
        Ok(())
    }

    /// This plays the slowest GPU there can be: nothing is done until the host has waited for it.
    fn is_done(&self) -> Result<bool> {
        Ok(locked(&self.order).is_done(&self.clock))
    }

    fn seconds_since(&self, start: &dyn RawEvent) -> Result<f64> {
        self.wait()?;
        Ok(self.time.duration_since(downcast::<Self>(start)?.time).as_secs_f64())
    }
}
