//! Which NTT-1024 kernel a device gets, and how it is launched.

use super::{POINTS, blueprint};
use crate::device::{Backend, Geometry, Kernel, Launch, LaunchSpec, Modules, RawBuffer, upload_new};
use crate::error::{Error, Result};
use crate::ops::Mode;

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

    /// The table that its kernels take.
    pub fn table(self) -> Vec<u64> {
        match self {
            Self::Classic => blueprint::classic_roots(),
            Self::Tuned => blueprint::tuned_twiddles().iter().flat_map(|w| w.0.map(bytemuck::cast)).collect(),
        }
    }

    /// What its compute-only kernel transforms again and again: words that the multiprocessor already holds.
    pub fn resident_input(self, data: &[u64]) -> Vec<u64> {
        if self == Self::Tuned { self.table()[..POINTS].to_vec() } else { data[..POINTS].to_vec() }
    }
}

/// A compute-only launch stores this much of each result: of transform t, the 32 elements from 32 * (t mod 32) on.
pub const EXCERPT_BYTES: u64 = 32 * 8;

/// One build of a kernel. The numbers mirror its source in `csrc/`; the emulator would refuse any that fell short.
#[derive(Debug)]
pub struct Design {
    pub family: Family,
    pub name: &'static str,
    pub sm: u32,
    pub warps: u32,
    pub shared_bytes: u64,
}

impl Design {
    /// A build of the tuned kernel. Its shared memory holds the twiddle table and, for each warp, a barrier and 32
    /// padded rows of 32 pieces of `piece_bytes` bytes.
    const fn tuned(name: &'static str, sm: u32, warps: u32, piece_bytes: u64) -> Self {
        let shared_bytes = 16 * POINTS as u64 + warps as u64 * (32 * (32 * piece_bytes + 16) + 8);
        Self { family: Family::Tuned, name, sm, warps, shared_bytes }
    }

    /// Every design. Within a family, the fastest comes first.
    pub const ALL: [Self; 3] = [
        Self::tuned("ntt1024-tuned", 90, 12, 16),
        Self::tuned("ntt1024-tuned-compact", 80, 8, 8),
        Self { family: Family::Classic, name: "ntt1024-classic", sm: 80, warps: 12, shared_bytes: 97 << 10 },
    ];

    /// The fastest design of `family` that `device` can run.
    pub fn choose(family: Family, device: &dyn Backend) -> Result<&'static Self> {
        let limits = device.limits();
        let mut designs = Self::ALL.iter().filter(|design| design.family == family);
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

    /// One pass over `count` transforms. Its buffers are the data, the table, the work counter and the excerpts.
    pub fn launch(&self, count: u32, multiprocessors: u32) -> LaunchSpec {
        // A multiprocessor has four schedulers, and the busiest sets the time. More blocks than it takes to keep that
        // time would only add to the start and the tail.
        let for_each_scheduler = count.div_ceil(4 * multiprocessors);
        let geometry = Geometry::linear(count.div_ceil(4 * for_each_scheduler), 32 * self.warps, self.shared_bytes);
        LaunchSpec::new(self.family.entry(), geometry).buffers([0]).value(count).buffers(1..4)
    }

    pub fn module_name(&self, mode: Mode) -> String {
        mode.qualify(self.name)
    }
}

/// A kernel on a device, with its table. Its launches share a counter, so they go on one stream.
pub struct LoadedDesign {
    design: &'static Design,
    multiprocessors: u32,
    kernel: Kernel,
    table: RawBuffer,
    work_counter: RawBuffer,
}

impl LoadedDesign {
    pub fn new(device: &dyn Backend, modules: &Modules, design: &'static Design, mode: Mode) -> Result<Self> {
        Ok(Self {
            design,
            multiprocessors: device.limits().multiprocessors,
            kernel: device.load(&modules.get(&design.module_name(mode))?, design.family.entry())?,
            table: upload_new(device, bytemuck::cast_slice(&design.family.table()))?,
            work_counter: upload_new(device, &[0; 4])?,
        })
    }

    /// One pass over the first `count` transforms of `data`. Only a compute-only kernel writes `excerpts`.
    pub fn launch<'a>(&'a self, data: &'a RawBuffer, count: u32, excerpts: Option<&'a RawBuffer>) -> Launch<'a> {
        let buffers = [data, &self.table, &self.work_counter, excerpts.unwrap_or(data)];
        self.design.launch(count, self.multiprocessors).bind(&self.kernel, &buffers)
    }
}
