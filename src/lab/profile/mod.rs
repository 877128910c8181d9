//! The profiler: counts what a kernel launch executes and moves on the emulator, and predicts its time on a GPU.
//!
//! - [`profile`] runs the launch under the counters of [`count`](mod@count), and weights each operation with an
//!   estimate of its machine code. The result is a [`Profile`].
//! - [`Profile::predict`] combines a profile with a card's [`Rates`] to give a [`Prediction`].
//! - [`resources()`] asks ptxas for the registers and spills.

pub mod count;
mod machine_code;
mod predict;
mod rates;
mod resources;
#[cfg(test)]
mod tests;

pub use predict::Prediction;
pub use rates::Rates;
pub use resources::{Resources, resources};

use crate::device::{Backend, Emulator, LaunchSpec, Limits, Modules};
use crate::emu::spelling::spelled;
use crate::emu::{Global, Grid, LANES, Options, Program};
use crate::error::Result;
use crate::lab::catalog::{Job, Runner};
use crate::ptx::ast::{Module, Place};
use count::{Counts, SECTOR_BYTES, Tally, count};
use machine_code::Cost;
use std::collections::HashMap;
use std::iter::zip;

/// The instructions per element that one class of instructions, or one primitive, accounts for. An instruction that a
/// warp issues counts 32 times, once for each lane. The field names are keys of the JSON of `gptx profile`.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Share {
    pub name: String,
    /// PTX instructions, after constants and copies are folded.
    pub ptx: f64,
    /// Estimated machine code (SASS) instructions.
    pub machine: f64,
}

/// The counts for one kernel launch.
pub struct Profile {
    /// The number of elements that the per-element figures are divided by.
    pub elements: u64,
    pub all: Share,
    /// The share of each class of instructions, largest first.
    pub by_class: Vec<Share>,
    /// The share of each primitive or other function, largest first.
    pub by_primitive: Vec<Share>,
    pub total: Tally,
    /// The source lines that have bank conflicts, worst first, each with the number of wavefronts that it wastes.
    pub conflicts: Vec<(Place, u64)>,
    /// The shared memory of a block, static and dynamic.
    pub shared_bytes: u64,
    /// The estimated size of the machine code that accounts for 95% of the executed instructions.
    pub hot_code_bytes: f64,
    /// The largest number of 32-bit registers that are live at once in the folded PTX.
    pub live_registers: usize,
    /// The distinct sectors of global memory that are read, that are written, and that are either.
    pub distinct_sectors: [u64; 3],
    /// The sectors that are read, each counted once for each block that reads it.
    read_by_blocks: u64,
    /// All the machine instructions that the warps issue.
    machine: Cost,
    /// The number of tasks. A task is the work of one warp, or one item in a persistent kernel.
    tasks: u64,
    /// The number of tasks that go to a multiprocessor together: the warps of a block, or 1 in a persistent kernel.
    tasks_in_group: u64,
    /// The warps that one multiprocessor holds at once, assuming 32 registers for each thread.
    resident_warps: u64,
}

/// For each statement, the name of the outermost primitive that contains it, or else of the innermost function.
fn owners<'a>(program: &'a Program, modules: &Modules) -> Vec<Option<&'a str>> {
    let mut owners = vec![None; program.kernel.body.len() + 1];
    for scope in &program.kernel.scopes {
        let Some(name) = scope.function.as_deref() else { continue };
        let is_primitive = modules.has_primitive(name);
        let replaced = owners[scope.statements.clone()].iter_mut().filter(|owner| is_primitive || owner.is_none());
        replaced.for_each(|owner| *owner = Some(name));
    }
    owners
}

fn hot_code_bytes(costs: &[Cost], tallies: &[Tally]) -> f64 {
    let mut operations = Vec::from_iter(zip(tallies, costs).map(|(tally, cost)| (tally.issued, cost.instructions())));
    operations.sort_by_key(|&(issued, _)| std::cmp::Reverse(issued));
    let work = |&(issued, instructions): &(u64, f64)| issued as f64 * instructions;
    let mut left = 0.95 * operations.iter().map(work).sum::<f64>();
    // Operations that are issued equally often are equally hot, so they are taken or left together.
    let levels = operations.chunk_by(|one, next| one.0 == next.0);
    let hot = levels.take_while(|level| {
        left -= level.iter().map(work).sum::<f64>();
        left + level.iter().map(work).sum::<f64>() > 0.0
    });
    // A machine instruction has 16 bytes.
    16.0 * hot.flatten().map(|(_, instructions)| instructions).sum::<f64>()
}

/// Turns the counts of a sample of the blocks into estimates for `scale` times as many.
fn extrapolate(counts: &mut Counts, scale: f64, job: &Job) {
    let scaled = |count: u64| (count as f64 * scale).round() as u64;
    for Tally { issued, wavefronts, conflicts, sectors, bytes, .. } in &mut counts.tallies {
        [issued, wavefronts, conflicts]
            .into_iter()
            .chain(sectors)
            .chain(bytes)
            .for_each(|count| *count = scaled(*count));
    }
    counts.read_by_blocks = scaled(counts.read_by_blocks);
    // All blocks may read the same table, so the distinct sectors are limited to those that the buffers have.
    let all: u64 = job.buffers.iter().map(|buffer| (buffer.bytes.len() as u64).div_ceil(SECTOR_BYTES)).sum();
    counts.distinct = counts.distinct.map(|sectors| scaled(sectors).min(all.max(sectors)));
}

/// Runs a job on the emulator, and profiles launch number `launch`, counted from 1.
pub fn profile(emulator: Emulator, modules: &Modules, job: &Job, launch: usize, elements: u64) -> Result<Profile> {
    let spec = job.launch(launch)?;
    let (profiler, runner) = (Profiler::new(job, modules, emulator.limits(), elements)?, Runner::new(job, &emulator)?);
    let (grid, global) = runner.run_until(launch)?;
    profiler.run(spec, &grid, &global, 1.0)
}

/// Profiles the launches of one job.
pub struct Profiler<'a> {
    job: &'a Job,
    module: Module,
    modules: &'a Modules,
    limits: &'a Limits,
    elements: u64,
}

impl<'a> Profiler<'a> {
    pub fn new(job: &'a Job, modules: &'a Modules, limits: &'a Limits, elements: u64) -> Result<Self> {
        Ok(Self { job, module: crate::ptx::parse(&job.module)?, modules, limits, elements })
    }

    /// Runs the `grid` of one launch, and profiles it. The counts are multiplied by `scale`, which is more than 1 if
    /// the grid runs only a sample of its blocks.
    pub fn run(&self, launch: &LaunchSpec, grid: &Grid, global: &Global, scale: f64) -> Result<Profile> {
        let (LaunchSpec { entry, geometry, .. }, &Self { job, elements, .. }) = (launch, self);
        // The estimate needs a program without slot reuse. It has the same operations as the program that runs.
        let program = Program::decode(&self.module, entry, Options { reuse_slots: false, ..Options::FAST })?;
        let (costs, owners) = (machine_code::estimate(&program), owners(&program, self.modules));
        let mut counts = count(grid, global)?;
        if scale > 1.0 {
            extrapolate(&mut counts, scale, job);
        }

        let (mut total, mut machine, mut all) = (Tally::default(), Cost::default(), Share::default());
        let (mut classes, mut primitives, mut conflicts) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (at, &tally) in counts.tallies.iter().enumerate().filter(|(_, tally)| tally.issued > 0) {
            let operation = &program.operations[at];
            total += tally;
            machine.add(&costs[at], tally.issued as f64);
            let (class, _) = machine_code::classify(operation);
            let owner = owners[operation.statement].unwrap_or(entry);
            let times = (LANES as u64 * tally.issued) as f64 / elements as f64;
            for share in [&mut all, classes.entry(class).or_default(), primitives.entry(owner).or_default()] {
                (share.ptx, share.machine) = (share.ptx + times, share.machine + times * costs[at].instructions());
            }
            if let Some(place) = program.place(at).filter(|_| tally.conflicts > 0) {
                conflicts.entry(&place.origin).or_insert((place.clone(), 0)).1 += tally.conflicts;
            }
        }
        let ranked = |shares: HashMap<&str, Share>| {
            let mut shares =
                Vec::from_iter(shares.into_iter().map(|(name, share)| Share { name: spelled(name), ..share }));
            shares.sort_by(|one, other| other.ptx.total_cmp(&one.ptx).then_with(|| one.name.cmp(&other.name)));
            shares
        };
        let mut conflicts: Vec<_> = conflicts.into_values().collect();
        conflicts.sort_by_key(|(place, passes)| (std::cmp::Reverse(*passes), place.line));

        let (threads, shared_bytes) = (geometry.threads(), grid.shared_bytes());
        let warps = threads.div_ceil(LANES as u64);
        let (tasks, tasks_in_group) = job.shared_items.map_or((warps * geometry.blocks(), warps), |tasks| (tasks, 1));
        Ok(Profile {
            elements,
            all: Share { name: "all".to_owned(), ..all },
            by_class: ranked(classes),
            by_primitive: ranked(primitives),
            total,
            conflicts,
            shared_bytes,
            hot_code_bytes: hot_code_bytes(&costs, &counts.tallies),
            live_registers: crate::emu::flow::most_live(&program.operations),
            distinct_sectors: counts.distinct,
            read_by_blocks: counts.read_by_blocks,
            machine,
            tasks,
            tasks_in_group,
            resident_warps: self.limits.residency(threads, shared_bytes, 32).0.max(warps),
        })
    }
}
