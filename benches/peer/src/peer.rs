//! Safe wrappers that run sppark through the C functions in `csrc/`. No call goes beyond the memory that it is given.

use crate::{Result, Work};
use std::ffi::{CStr, c_char};
use std::{fmt, ptr};

// sppark's headers use a list of GPUs that only its crate defines, so the crate must be linked.
use sppark as _;

/// Which side of a transform is bit-reversed.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Natural,
    ReversedIn,
    ReversedOut,
}

/// One configuration in which sppark can do a piece of work.
#[derive(Clone, Copy, PartialEq)]
pub struct Config {
    pub order: Order,
    streams: u32,
    graph: bool,
}

impl Config {
    /// The configurations to try. Few streams keep a column in L2 between passes; many suit short columns.
    pub fn all(work: Work) -> impl Iterator<Item = Self> {
        let orders: &[_] = match work.log_blowup {
            0 => &[Order::Natural, Order::ReversedIn, Order::ReversedOut],
            _ => &[Order::Natural],
        };
        orders.iter().flat_map(move |&order| {
            let streams = [1, 2, 4, 8, 32].into_iter().filter(move |&streams| streams as usize <= work.columns);
            streams.flat_map(move |streams| [false, true].map(|graph| Self { order, streams, graph }))
        })
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let order = match self.order {
            Order::Natural => "natural order",
            Order::ReversedIn => "bit-reversed input",
            Order::ReversedOut => "bit-reversed output",
        };
        let (plural, graph) = (if self.streams == 1 { "" } else { "s" }, if self.graph { ", as a graph" } else { "" });
        write!(f, "{order}, {} stream{plural}{graph}", self.streams)
    }
}

/// Must match `Job` in `csrc/peer.cu`.
#[repr(C)]
struct Job {
    log_n: u32,
    columns: u32,
    log_blowup: u32,
    reversed_in: bool,
    reversed_out: bool,
    streams: u32,
    graph: bool,
}

/// What the C functions return: null on success, or else the text of an error.
#[must_use]
#[repr(transparent)]
struct Status(*const c_char);

unsafe extern "C" {
    fn peer_allocate(data: *mut *mut u64, words: usize) -> Status;
    fn peer_free(data: *mut u64) -> Status;
    fn peer_copy(to: *mut u64, from: *const u64, words: usize) -> Status;
    fn peer_run(job: *const Job, data: *mut u64, out: *mut u64, milliseconds: *mut f32, runs: usize) -> Status;
    fn peer_products(pairs: *const u64, results: *mut u64, job: *const Products, milliseconds: *mut f32) -> Status;
}

/// A grid of chains of BN254 products. Must match `Products` in `csrc/products.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Products {
    pub dimension: u32,
    pub steps: u32,
    /// The number of threads in a block.
    pub threads: u32,
    /// The number of products in one iteration of the loop: 2 or 4, and a divisor of `steps`.
    pub unroll: u32,
}

impl Products {
    /// Returns the grid's results, and the seconds of each run.
    pub fn run(&self, pairs: &[u64], runs: usize) -> Result<(Vec<u64>, Vec<f64>)> {
        assert_eq!(pairs.len(), 8 * self.dimension as usize);
        let mut words = vec![0; 4 * (self.dimension as usize).pow(2)];
        let (from, to, mut milliseconds) = (Memory::new(pairs.len())?, Memory::new(words.len())?, vec![0.0; runs]);
        // SAFETY: the source and the destination both hold the copied number of words.
        unsafe { peer_copy(from.0, pairs.as_ptr(), pairs.len()) }.check()?;
        for time in &mut milliseconds {
            // SAFETY: the memory was allocated for this grid.
            unsafe { peer_products(from.0, to.0, self, time) }.check()?;
        }
        // SAFETY: the source and the destination both hold the copied number of words.
        unsafe { peer_copy(words.as_mut_ptr(), to.0, words.len()) }.check()?;
        Ok((words, milliseconds.into_iter().map(|time| f64::from(time) / 1e3).collect()))
    }
}

impl Status {
    fn check(self) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: the text ends in a zero and lasts until the next call, and each status is checked at once.
        Err(format!("sppark: {}", unsafe { CStr::from_ptr(self.0) }.to_string_lossy()).into())
    }
}

/// An allocation of device memory.
struct Memory(*mut u64);

impl Memory {
    fn new(words: usize) -> Result<Self> {
        let mut data = ptr::null_mut();
        // SAFETY: this only writes the pointer.
        unsafe { peer_allocate(&mut data, words) }.check()?;
        Ok(Self(data))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        if let Err(error) = unsafe { peer_free(self.0) }.check() {
            eprintln!("warning: {error}");
        }
    }
}

/// The peer's memory for one piece of work.
pub struct Peer {
    work: Work,
    data: Memory,
    /// The output of an LDE. An NTT works in place, and needs none.
    lde: Option<Memory>,
}

impl Peer {
    pub fn new(work: Work) -> Result<Self> {
        let lde = (work.log_blowup > 0).then(|| Memory::new(work.words_out())).transpose()?;
        Ok(Self { work, data: Memory::new(work.words_in())?, lde })
    }

    fn result(&self) -> *mut u64 {
        self.lde.as_ref().unwrap_or(&self.data).0
    }

    pub fn upload(&mut self, input: &[u64]) -> Result<()> {
        assert_eq!(input.len(), self.work.words_in());
        // SAFETY: the source and the destination both hold the copied number of words.
        unsafe { peer_copy(self.data.0, input.as_ptr(), input.len()) }.check()
    }

    /// Returns the seconds of each run. A run overwrites its input, but with equally random values.
    pub fn run(&mut self, config: Config, runs: usize) -> Result<Vec<f64>> {
        let job = Job {
            log_n: self.work.log_n,
            columns: self.work.columns.try_into()?,
            log_blowup: self.work.log_blowup,
            reversed_in: config.order == Order::ReversedIn,
            reversed_out: config.order == Order::ReversedOut,
            streams: config.streams,
            graph: config.graph,
        };
        let mut milliseconds = vec![0.0; runs];
        // SAFETY: the memory was allocated for this work, and there is a place for the time of each run.
        unsafe { peer_run(&job, self.data.0, self.result(), milliseconds.as_mut_ptr(), runs) }.check()?;
        Ok(milliseconds.into_iter().map(|time| f64::from(time) / 1e3).collect())
    }

    pub fn read(&self, offset: usize, words: &mut [u64]) -> Result<()> {
        assert!(offset + words.len() <= self.work.words_out());
        // SAFETY: the source and the destination both hold the copied number of words.
        unsafe { peer_copy(words.as_mut_ptr(), self.result().wrapping_add(offset), words.len()) }.check()
    }
}
