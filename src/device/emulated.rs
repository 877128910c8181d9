//! The emulator as a [`Backend`]. Its streams do their work at once, and its events read the host's clock.

use super::{Backend, Counters, Event, Handle, Kernel, Launch, Limits, ModuleVariable, RawBuffer, Stream, Work};
use crate::emu::program::Home;
use crate::emu::spelling::spelled;
use crate::emu::tensor_map::{self, TensorMap};
use crate::emu::{Allocation, Card, Fault, FaultKind, Global, Grid, Instance, Options, Program};
use crate::error::{Error, Result};
use crate::ptx::ast::Space;
use crate::ptx::{Source, parse};
use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

/// A block of a user's kernel that executes more operations than this is taken to be endless. They take a few seconds.
pub const STEP_LIMIT: u64 = 100_000_000;

pub struct Emulator {
    name: String,
    limits: Limits,
    memory_bytes: u64,
    options: Options,
    step_limit: u64,
    is_unordered: bool,
    memory: Mutex<Memory>,
    counters: Arc<Counters>,
}

#[derive(Default)]
struct Memory {
    buffers: Vec<Weak<Allocation>>,
    /// Address ranges are used in rotation, so that a dangling pointer stays invalid for as long as possible.
    last_place: u64,
}

impl Memory {
    fn live(&self) -> impl Iterator<Item = Arc<Allocation>> {
        self.buffers.iter().filter_map(Weak::upgrade)
    }
}

struct Loaded {
    program: Arc<Program>,
    instance: Instance,
}

impl From<Box<Fault>> for Error {
    fn from(fault: Box<Fault>) -> Self {
        if fault.kind == FaultKind::Mark { Self::Check(fault.to_string()) } else { Self::Resource(fault.to_string()) }
    }
}

impl Emulator {
    /// An emulated card, which has no more than `shared_limit` bytes of shared memory for a block.
    pub fn new(card: &Card, shared_limit: u64) -> Self {
        Self {
            name: format!("the emulated {}", card.name),
            limits: Limits { shared_bytes: card.limits.shared_bytes.min(shared_limit), ..card.limits },
            memory_bytes: card.memory_bytes,
            options: Options::FAST,
            step_limit: u64::MAX,
            is_unordered: false,
            memory: Mutex::default(),
            counters: Arc::default(),
        }
    }

    /// Decodes kernels with these options.
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Stops a block that executes more operations than this. A lower limit that is already set stays.
    pub fn with_step_limit(self, step_limit: u64) -> Self {
        Self { step_limit: step_limit.min(self.step_limit), ..self }
    }

    /// Whether blocks may make their atomics in any order. That is for the built-in kernels, whose results it does not affect.
    pub fn unordered(self, is_unordered: bool) -> Self {
        Self { is_unordered, ..self }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prepares a launch without running it. A tool can then run the grid over the memory in its own way.
    pub fn grid_of(&self, launch: &Launch) -> Result<(Grid, Global)> {
        let Loaded { program, instance } = launch.kernel.0.get()?;
        let mut grid = Grid::new(program.clone(), &self.limits, launch.geometry, &launch.arguments, instance)
            .map_err(|reason| Error::Resource(format!("{} refuses the launch: {reason}", self.name)))?;
        (grid.step_limit, grid.is_unordered, grid.counters) =
            (self.step_limit, self.is_unordered, self.counters.clone());
        Ok((grid, Global::new(self.memory().live().collect())))
    }
}

/// The allocation that holds `bytes` bytes at `offset` of `buffer`, and their offset there. The two offsets differ if
/// the buffer is one of a module's variables.
fn locate(buffer: &RawBuffer, offset: u64, bytes: u64) -> Result<(&Allocation, u64)> {
    let (address, allocation) = (buffer.address_of(offset, bytes)?, buffer.handle.get::<Arc<Allocation>>()?);
    Ok((allocation, address - allocation.address()))
}

impl Backend for Emulator {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn counters(&self) -> Option<&Counters> {
        Some(&self.counters)
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(self.memory_bytes.saturating_sub(self.memory().live().map(|buffer| buffer.bytes()).sum()))
    }

    fn usable_memory(&self) -> Result<u64> {
        Ok(self.free_memory()?.min(super::available_host_memory()))
    }

    fn allocate(&self, bytes: u64) -> Result<RawBuffer> {
        super::require_memory(self, bytes)?;
        let mut memory = self.memory();
        memory.buffers.retain(|buffer| buffer.strong_count() > 0);
        let allocation = loop {
            memory.last_place = memory.last_place % Allocation::MAX_COUNT + 1;
            let candidate = Allocation::new(memory.last_place, bytes);
            if memory.live().all(|buffer| buffer.address() != candidate.address()) {
                break Arc::new(candidate);
            }
        };
        memory.buffers.push(Arc::downgrade(&allocation));
        Ok(RawBuffer { address: allocation.address(), bytes, handle: Handle::new(allocation), leases: Vec::new() })
    }

    fn load_together(&self, module: &Source, entries: &[&str]) -> Result<Vec<Kernel>> {
        let parsed = parse(module)?;
        let decode = |entry: &&str| {
            let program = Program::decode(&parsed, entry, self.options)?;
            let refusal = |reason| Error::Resource(format!("{} cannot load `{}`: {reason}", self.name, spelled(entry)));
            self.limits.check_target(program.target).map_err(refusal).map(|()| Arc::new(program))
        };
        let programs = entries.iter().map(decode).collect::<Result<Vec<_>>>()?;
        let Some(layout) = programs.first().map(|program| &program.layout) else { return Ok(Vec::new()) };
        let globals = self.allocate(layout.bytes[Space::Global as usize])?;
        let instance = Instance::new(layout, globals.handle.get::<Arc<Allocation>>()?.clone());
        let kernel = |program| Kernel(Handle::new(Loaded { program, instance: instance.clone() }));
        Ok(programs.into_iter().map(kernel).collect())
    }

    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>> {
        let Loaded { program, instance } = kernel.0.get()?;
        let initialised: HashSet<_> = program.layout.initial.iter().map(|one| (one.space, one.offset)).collect();
        let variable = |&Home { ref name, space, offset, bytes, .. }: &Home| {
            let allocation = instance.memory(space).clone();
            let address = allocation.address() + offset;
            ModuleVariable {
                name: name.clone(),
                memory: RawBuffer { address, bytes, handle: Handle::new(allocation), leases: Vec::new() },
                is_constant: space == Space::Const,
                has_initial_value: initialised.contains(&(space, offset)),
            }
        };
        let homes = program.layout.homes.iter().filter(|home| matches!(home.space, Space::Global | Space::Const));
        Ok(homes.map(variable).collect())
    }

    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
        Ok(map.encode())
    }

    fn stream(&self) -> Result<Box<dyn Stream + '_>> {
        Ok(Box::new(self))
    }
}

impl Stream for &Emulator {
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
        locate(to, offset, bytes.len() as u64).map(|(to, offset)| to.write_bytes(offset, bytes))
    }

    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        locate(from, offset, bytes.len() as u64).map(|(from, offset)| from.read_bytes(offset, bytes))
    }

    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()> {
        let mut piece = vec![0; 1 << 16];
        (0..bytes).step_by(piece.len()).try_for_each(|done| {
            piece.truncate((bytes - done) as usize);
            self.download(from.0, from.1 + done, &mut piece)?;
            self.upload(to.0, to.1 + done, &piece)
        })
    }

    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>> {
        let (grid, global) = self.grid_of(launch)?;
        Ok(Box::new(move || Ok((0..times).try_for_each(|_| grid.run(&global))?)))
    }

    fn record(&self) -> Result<Event> {
        Ok(Event(Handle::new(Instant::now())))
    }

    fn elapsed(&self, start: &Event, end: &Event) -> Result<f64> {
        Ok(end.0.get::<Instant>()?.duration_since(*start.0.get()?).as_secs_f64())
    }
}
