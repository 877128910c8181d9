//! Which NTT-1024 kernel a device gets, and how it is launched.

use super::{POINTS, blueprint};
use crate::device::{Backend, Geometry, Kernel, Launch, LaunchSpec, Limits, Loader, RawBuffer, upload_new};
use crate::error::{Error, Result};
use crate::ops::Mode;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    /// The fastest kernel that fits the card
    Tuned,
    /// The design of Yrrid Software's GoldilocksNTT
    Classic,
}

impl Family {
    pub fn entry(self) -> &'static str {
        if self == Self::Classic { "ntt1024_classic" } else { "ntt1024_tuned" }
    }

    /// The table of twiddle factors that this family's kernels read.
    pub fn table(self) -> Vec<u64> {
        match self {
            Self::Classic => blueprint::classic_roots(),
            Self::Tuned => blueprint::tuned_twiddles().iter().flat_map(|w| w.0.map(bytemuck::cast)).collect(),
        }
    }

    /// The input that this family's compute-only kernel transforms over and over. It is already in the multiprocessor:
    /// the tuned kernel uses its own table, and the classic kernel the first transform of `data`.
    pub fn resident_input(self, data: &[u64]) -> Vec<u64> {
        if self == Self::Tuned { self.table()[..POINTS].to_vec() } else { data[..POINTS].to_vec() }
    }
}

/// The bytes that a compute-only launch stores of each result. For transform t, they are the 32 elements that start at
/// 32 * (t mod 32).
pub const EXCERPT_BYTES: u64 = 32 * 8;

/// The shared memory that the warps of a tuned kernel's block have in common: the twiddle table and the barriers.
const COMMON_BYTES: u64 = 16 * POINTS as u64 + 128;
/// The size of `Turns` in `csrc/ntt/turns.cuh`. The work counter takes the same room.
const TURNS_BYTES: usize = 32;
/// The most transforms for each warp with which a launch has static scheduling.
const MOST_STATIC: u32 = 4;

/// One build of an NTT-1024 kernel. The numbers mirror its source in `csrc/`, and the emulator reports a fault if one
/// is too small.
#[derive(Debug)]
pub struct Design {
    pub family: Family,
    pub name: &'static str,
    pub sm: u32,
    pub warps: u32,
    pub shared_bytes: u64,
    /// Whether it ends with `normalize_lifted` in place of `normalize`.
    pub lifts: bool,
}

impl Design {
    /// A build of the tuned kernel. Each warp's buffer has 1024 pieces of `piece_bytes` bytes, and some padding.
    const fn tuned(name: &'static str, sm: u32, warps: u32, piece_bytes: u64) -> Self {
        let shared_bytes = COMMON_BYTES + warps as u64 * (POINTS as u64 * piece_bytes + 128);
        Self { family: Family::Tuned, name, sm, warps, shared_bytes, lifts: false }
    }

    /// Every design. Within a family, the fastest comes first.
    pub const ALL: [Self; 4] = [
        Self { lifts: true, ..Self::tuned("ntt1024-lifted", 90, 12, 16) },
        Self::tuned("ntt1024-tuned", 90, 12, 16),
        Self::tuned("ntt1024-tuned-compact", 80, 8, 8),
        Self {
            family: Family::Classic,
            name: "ntt1024-classic",
            sm: 80,
            warps: 12,
            shared_bytes: 97 << 10,
            lifts: false,
        },
    ];

    /// The fastest design of `family` that `device` can run. If any primitives are `replaced`, it is one that ends with
    /// `normalize`, the primitive that users most often try their own version of.
    pub fn choose(family: Family, device: &dyn Backend, replaced: &[String]) -> Result<&'static Self> {
        let limits = device.limits();
        let mut designs =
            Self::ALL.iter().filter(|design| design.family == family && (replaced.is_empty() || !design.lifts));
        let smallest = designs.clone().next_back().expect("each family has a design");
        designs.find(|design| design.sm <= limits.sm && design.shared_bytes <= limits.shared_bytes).ok_or_else(|| {
            let Self { name, shared_bytes, .. } = smallest;
            Error::Resource(format!(
                "{name} needs {shared_bytes} bytes of shared memory for a block, and the limit on {} is {}",
                device.name(),
                limits.shared_bytes
            ))
        })
    }

    /// The launch that transforms `count` inputs once. Its buffers are the data, the table, the work counter and the
    /// excerpts.
    pub fn launch(&self, count: u32, multiprocessors: u32) -> LaunchSpec {
        // A multiprocessor has four warp schedulers, and the busiest one determines the time. Launch the fewest blocks
        // that achieve that time, since more would only lengthen the start and the end of the launch.
        let for_each_scheduler = count.div_ceil(4 * multiprocessors);
        let geometry = Geometry::linear(count.div_ceil(4 * for_each_scheduler), 32 * self.warps, self.shared_bytes);
        LaunchSpec::new(self.family.entry(), geometry).buffers([0]).value(count).buffers(1..4)
    }

    /// A launch that does the same, and overlaps with its own repetitions if it can: each block then waits only for the
    /// same block of the previous launch. No other kernel may directly precede it in its stream.
    pub fn repeated_launch(&self, count: u32, limits: &Limits) -> LaunchSpec {
        let mut launch = self.launch(count, limits.multiprocessors);
        let (blocks, shared_bytes) = (launch.geometry.blocks() as u32, (self.shared_bytes + COMMON_BYTES) / 2);
        if self.sm >= 90 && count <= MOST_STATIC * blocks * self.warps && limits.blocks_by_shared(shared_bytes) >= 2 {
            launch.geometry = Geometry::linear(2 * blocks, 16 * self.warps, shared_bytes);
        }
        launch
    }

    pub fn module_name(&self, mode: Mode) -> String {
        // Without their arithmetic, the lifted and the tuned kernel are the same.
        mode.qualify(if self.lifts && mode == Mode::DataOnly { "ntt1024-tuned" } else { self.name })
    }
}

/// An NTT-1024 kernel on a device, with its table. Its launches share one work counter, so they must go on one stream.
pub struct LoadedDesign {
    design: &'static Design,
    limits: Limits,
    kernel: Arc<Kernel>,
    table: RawBuffer,
    work_counter: RawBuffer,
}

impl LoadedDesign {
    pub fn new(loader: &Loader, design: &'static Design, mode: Mode) -> Result<Self> {
        let device = &*loader.device;
        Ok(Self {
            design,
            limits: *device.limits(),
            kernel: loader.kernel(&design.module_name(mode), design.family.entry())?,
            table: upload_new(device, bytemuck::cast_slice(&design.family.table()))?,
            work_counter: upload_new(
                device,
                &vec![0; TURNS_BYTES * (1 + 2 * device.limits().multiprocessors as usize)],
            )?,
        })
    }

    /// The [repeatable](Design::repeated_launch) launch that transforms the first `count` inputs in `data`. Only a
    /// compute-only kernel writes `excerpts`.
    pub fn launch<'a>(&'a self, data: &'a RawBuffer, count: u32, excerpts: Option<&'a RawBuffer>) -> Launch<'a> {
        let buffers = [data, &self.table, &self.work_counter, excerpts.unwrap_or(data)];
        self.design.repeated_launch(count, &self.limits).bind(&self.kernel, &buffers)
    }
}
