//! One kernel launch: a program, its geometry and its arguments. The methods that run it are in `machine::run`.

use super::card::Limits;
use super::global::Global;
use super::instance::Instance;
use super::launch::Geometry;
use super::placement::Placement;
use super::program::{Home, Location, Preset, Program};
use super::spelling::spelled;
use crate::ptx::ast::Space;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Running totals that another host thread may read during a launch, to show progress.
#[derive(Debug, Default)]
pub struct Counters {
    /// The number of bytes written to global memory.
    pub stored: AtomicU64,
    /// What the launches that have ended wrote with `printf`.
    pub printed: std::sync::Mutex<Vec<u8>>,
}

/// A kernel launch that has passed the card's checks. It holds everything that the blocks share, except global memory.
pub struct Grid {
    pub program: Arc<Program>,
    pub geometry: Geometry,
    pub placement: Placement,
    /// The contents of parameter memory.
    pub(super) parameters: Vec<u32>,
    /// The contents of constant memory.
    pub(super) constants: Vec<u32>,
    /// The address of the buffer that holds the module's `.global` variables.
    pub(super) globals: u64,
    pub(super) multiprocessors: u32,
    /// The most operations that one cluster may execute.
    pub step_limit: u64,
    /// If set, only about this many blocks run, spread over the grid. It has no effect if blocks may communicate.
    pub sample: Option<u64>,
    /// Whether the kernel is trusted to give the same result for any order of its atomics. They then need no fixed order,
    /// which is faster.
    pub is_unordered: bool,
    pub counters: Arc<Counters>,
    /// The names that the user has given to buffers, by their addresses.
    pub buffer_names: BTreeMap<u64, String>,
}

impl Grid {
    /// Prepares a launch, or says why a card with these limits would refuse it. Each argument is the bytes of one
    /// kernel parameter. `instance` holds the variables of the program's module.
    pub fn new(
        program: Arc<Program>,
        limits: &Limits,
        geometry: Geometry,
        arguments: &[Vec<u8>],
        instance: &Instance,
    ) -> Result<Self, String> {
        let layout = &program.layout;
        limits.check_target(program.target)?;
        let sizes: Vec<_> = layout.parameters.iter().map(|parameter| parameter.bytes).collect();
        let static_shared = layout.bytes[Space::Shared as usize];
        let placement = limits.check_launch(&program.kernel, static_shared, &geometry, &sizes, arguments)?;
        let placement = if program.has(Preset::Reserved) { placement.with_reserved() } else { placement };

        let blank = |space: Space| vec![0u32; layout.bytes[space as usize].div_ceil(4) as usize];
        let (mut parameters, mut constants) = (blank(Space::Param), blank(Space::Const));
        for (home, bytes) in layout.parameters.iter().zip(arguments) {
            bytemuck::cast_slice_mut(&mut parameters)[home.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        instance.constants.read(0, &mut constants);
        Ok(Self {
            program,
            geometry,
            placement,
            parameters,
            constants,
            globals: instance.globals.address(),
            multiprocessors: limits.multiprocessors,
            step_limit: u64::MAX,
            sample: None,
            is_unordered: false,
            counters: Arc::default(),
            buffer_names: BTreeMap::new(),
        })
    }

    /// The size of each block's shared memory, static and dynamic together.
    pub fn shared_bytes(&self) -> u64 {
        self.program.layout.bytes[Space::Shared as usize] + self.geometry.shared_bytes
    }

    /// The size in bytes of a state space other than global memory. For local memory it is the size for one thread.
    pub(super) fn capacity(&self, space: Space) -> u64 {
        if space == Space::Shared { self.shared_bytes() } else { self.program.layout.bytes[space as usize] }
    }

    /// The value passed for a kernel parameter. For a parameter of more than 8 bytes, only the first 8 are returned.
    pub fn argument(&self, Home { offset, bytes, .. }: &Home) -> u64 {
        let bytes = &bytemuck::cast_slice::<_, u8>(&self.parameters)[*offset as usize..][..(*bytes).min(8) as usize];
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    /// The address of a variable within its state space.
    pub fn address(&self, home: &Home) -> u64 {
        home.offset + if home.space == Space::Global { self.globals } else { 0 }
    }

    /// Describes a location for a message, as in `shared memory at tile + 16`. It is named after the variable that
    /// contains it, or its buffer, or else the kernel parameter that points to its buffer.
    pub fn describe(&self, Location { space, address }: Location, global: &Global) -> String {
        let layout = &self.program.layout;
        let is_in_cluster = space == Space::Shared && self.placement.ranks > 1;
        let (rank, address) = if is_in_cluster { self.placement.split(address) } else { (0, address) };
        let block = if is_in_cluster { format!(" in the block of rank {rank}") } else { String::new() };
        let holds = |home: &&Home| {
            let within = address.checked_sub(self.address(home));
            home.space == space && within.is_some_and(|within| within < home.bytes || home.bytes == 0)
        };
        let start = global.buffer(address).filter(|_| space == Space::Global).map(|buffer| buffer.address());
        let buffer_name = |start: u64| {
            let pointer = layout.parameters.iter().find(|parameter| self.argument(parameter) == start);
            Some((self.buffer_names.get(&start).or(pointer.map(|home| &home.name))?.clone(), start))
        };
        let variable = layout.homes.iter().find(holds).map(|home| (spelled(&home.name), self.address(home)));
        match variable.or_else(|| start.and_then(buffer_name)) {
            Some((name, start)) => format!("{} memory at {name} + {}{block}", space.name(), address - start),
            None => format!("{} memory at {address:#x}{block}", space.name()),
        }
    }
}
