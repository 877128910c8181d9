//! The emulator as a [`Backend`].

mod order;
mod stream;

use super::pinned::HostBlock;
use super::{Backend, Counters, Handle, Kernel, Launch, Limits, Module, ModuleVariable, RawBuffer, Stream, locked};
use crate::emu::program::Home;
use crate::emu::spelling::spelled;
use crate::emu::tensor_map::{self, TensorMap};
use crate::emu::{Allocation, Card, Fault, FaultKind, Global, Grid, Instance, Options, Program};
use crate::error::{Error, Result};
use crate::ptx::ast::{self, Space};
use crate::ptx::{Source, parse};
use order::Order;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};

/// A block of a user's kernel that executes more operations than this is taken to be endless. They take a few seconds.
pub const STEP_LIMIT: u64 = 100_000_000;

/// Clones share the memory and the counters.
#[derive(Clone)]
pub struct Emulator {
    name: String,
    limits: Limits,
    memory_bytes: u64,
    options: Options,
    step_limit: u64,
    is_unordered: bool,
    memory: Arc<Mutex<Memory>>,
    order: Arc<Mutex<Order>>,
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
            memory: Arc::default(),
            order: Arc::default(),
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

    /// Whether blocks may make their atomics in any order. That is for the built-in kernels, whose results it does not
    /// affect.
    pub fn unordered(self, is_unordered: bool) -> Self {
        Self { is_unordered, ..self }
    }

    /// Prepares a launch without running it. A tool can then run the grid over the memory in its own way.
    pub fn grid_of(&self, launch: &Launch) -> Result<(Grid, Global)> {
        let Loaded { program, instance } = launch.kernel.0.get()?;
        let mut grid = Grid::new(program.clone(), &self.limits, launch.geometry, &launch.arguments, instance)
            .map_err(|reason| Error::Resource(format!("{} refuses the launch: {reason}", self.name)))?;
        (grid.step_limit, grid.is_unordered, grid.counters) =
            (self.step_limit, self.is_unordered, self.counters.clone());
        Ok((grid, Global::new(locked(&self.memory).live().collect())))
    }
}

struct EmulatedModule {
    emulator: Emulator,
    parsed: ast::Module,
    /// The module's variables. They are made with the first kernel, whose decoding lays them out.
    instance: Option<Instance>,
}

impl Module for EmulatedModule {
    fn kernel(&mut self, entry: &str) -> Result<Kernel> {
        let Emulator { name, limits, options, .. } = &self.emulator;
        let program = Program::decode(&self.parsed, entry, *options)?;
        let refusal = |reason| Error::Resource(format!("{name} cannot load `{}`: {reason}", spelled(entry)));
        limits.check_target(program.target).map_err(refusal)?;
        let instance = match &self.instance {
            Some(instance) => instance,
            None => {
                let globals = self.emulator.allocate(program.layout.bytes[Space::Global as usize])?;
                self.instance.insert(Instance::new(&program.layout, globals.handle.get::<Arc<Allocation>>()?.clone()))
            }
        };
        Ok(Kernel(Handle::new(Loaded { program: program.into(), instance: instance.clone() })))
    }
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
        Ok(self.memory_bytes.saturating_sub(locked(&self.memory).live().map(|buffer| buffer.bytes()).sum()))
    }

    fn usable_memory(&self) -> Result<u64> {
        Ok(self.free_memory()?.min(super::available_host_memory()))
    }

    fn allocate(&self, bytes: u64) -> Result<RawBuffer> {
        super::require_memory(self, bytes)?;
        let mut memory = locked(&self.memory);
        memory.buffers.retain(|buffer| buffer.strong_count() > 0);
        let allocation = loop {
            memory.last_place = memory.last_place % Allocation::MAX_COUNT + 1;
            let candidate = Allocation::new(memory.last_place, bytes);
            if memory.live().all(|buffer| buffer.address() != candidate.address()) {
                break Arc::new(candidate);
            }
        };
        memory.buffers.push(Arc::downgrade(&allocation));
        let buffer = RawBuffer::on_device(allocation.address(), bytes, allocation);
        locked(&self.order).forget(&buffer);
        Ok(buffer)
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<RawBuffer> {
        super::reserve_host_memory(bytes)?;
        let buffer = HostBlock::allocate(bytes);
        locked(&self.order).forget(&buffer);
        Ok(buffer)
    }

    fn host_uses(&self, pinned: &RawBuffer) -> Result<()> {
        locked(&self.order).check_host(pinned)
    }

    fn module(&self, source: &Source) -> Result<Box<dyn Module>> {
        Ok(Box::new(EmulatedModule { emulator: self.clone(), parsed: parse(source)?, instance: None }))
    }

    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>> {
        let Loaded { program, instance } = kernel.0.get()?;
        let initialised: HashSet<_> = program.layout.initial.iter().map(|one| (one.space, one.offset)).collect();
        let variable = |&Home { ref name, space, offset, bytes, .. }: &Home| {
            let allocation = instance.memory(space).clone();
            let address = allocation.address() + offset;
            ModuleVariable {
                name: name.clone(),
                memory: RawBuffer::on_device(address, bytes, allocation),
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

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::EmulatedStream::new(self)))
    }
}
