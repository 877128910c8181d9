//! One launch: a program, its shape and its arguments.

use super::program::Program;
use super::{Block, Domain, Fault, Geometry, Global, Limits, Observer, Words};
use crate::ptx::ast::Space;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Running totals, which another thread may read while a launch goes on.
#[derive(Debug, Default)]
pub struct Counters {
    /// Operations, each counted once for the warp.
    pub operations: AtomicU64,
    /// Bytes of global memory.
    pub loaded: AtomicU64,
    pub stored: AtomicU64,
}

pub struct Grid {
    pub program: Arc<Program>,
    pub geometry: Geometry,
    pub(super) parameters: Vec<u32>,
    pub(super) constants: Vec<u32>,
    /// The address of the buffer that holds the module's `.global` variables.
    pub(super) globals: u64,
    /// The most operations that one block may execute.
    pub step_limit: u64,
    pub counters: Arc<Counters>,
}

impl Grid {
    /// A launch, or why a card with these limits would refuse it. Each argument is the bytes of one parameter.
    pub fn new(
        program: Arc<Program>,
        limits: &Limits,
        geometry: Geometry,
        arguments: &[Vec<u8>],
        globals: u64,
    ) -> Result<Self, String> {
        let layout = &program.layout;
        limits.check_target(program.target)?;
        let sizes: Vec<_> = layout.parameters.iter().map(|parameter| parameter.bytes).collect();
        limits.check_launch(&program.kernel, layout.bytes[Space::Shared as usize], &geometry, &sizes, arguments)?;

        let image = |space: Space, pieces: &mut dyn Iterator<Item = (u64, &Vec<u8>)>| {
            let mut words = vec![0u32; layout.bytes[space as usize].div_ceil(4) as usize];
            for (offset, bytes) in pieces {
                bytemuck::cast_slice_mut(&mut words)[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            }
            words
        };
        let parameters =
            image(Space::Param, &mut layout.parameters.iter().map(|parameter| parameter.offset).zip(arguments));
        let initial = layout.initial.iter().filter(|(space, ..)| *space == Space::Const);
        let constants = image(Space::Const, &mut initial.map(|(_, offset, bytes)| (*offset, bytes)));
        Ok(Self { program, geometry, parameters, constants, globals, step_limit: u64::MAX, counters: Arc::default() })
    }

    /// The block with this linear index, before its first instruction.
    pub fn block<D: Domain>(&self, index: u64, domain: D) -> Block<'_, D> {
        Block::new(self, index, domain)
    }

    /// Runs every block, on all cores. Of several faults, the lowest block's is returned.
    pub fn run(&self, global: &Global) -> Result<(), Box<Fault>> {
        let blocks = (0..self.geometry.blocks() as usize).into_par_iter().with_max_len(1);
        blocks.find_map_first(|index| self.block(index as u64, Words).run(global, &mut ()).err()).map_or(Ok(()), Err)
    }

    /// Runs the blocks one after another, in front of `observer`.
    pub fn run_observed(&self, global: &Global, observer: &mut impl Observer<Words>) -> Result<(), Box<Fault>> {
        for index in 0..self.geometry.blocks() {
            let mut block = self.block(index, Words);
            while block.run(global, observer)? == super::Stop::Paused {}
        }
        Ok(())
    }
}

/// A block's counts since it last added them to the [`Counters`].
#[derive(Clone, Default)]
pub struct Tally {
    pub operations: u64,
    pub loaded: u64,
    pub stored: u64,
}

impl Tally {
    pub fn flush(&mut self, counters: &Counters) {
        let Self { operations, loaded, stored } = std::mem::take(self);
        counters.operations.fetch_add(operations, Relaxed);
        counters.loaded.fetch_add(loaded, Relaxed);
        counters.stored.fetch_add(stored, Relaxed);
    }
}
