//! The shape of a kernel launch, and the checks of that shape against a card and a kernel.

use super::card::Limits;
use super::placement::Placement;
use crate::ptx::ast::{ClusterRules, Function};

/// The shape of a kernel launch: the x, y and z sizes of the grid and of each block.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: u64,
    /// The blocks in a cluster, if the launch gives them. A kernel may also declare them itself.
    pub cluster: Option<[u32; 3]>,
    /// Whether all the blocks must be resident at once, so that they can synchronise as a grid.
    pub cooperative: bool,
}

impl Geometry {
    /// A one-dimensional launch of `blocks` blocks with `threads` threads each.
    pub fn linear(blocks: u32, threads: u32, shared_bytes: u64) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes, cluster: None, cooperative: false }
    }

    /// The number of blocks in the grid.
    pub fn blocks(&self) -> u64 {
        volume(self.grid)
    }

    /// The number of threads in each block.
    pub fn threads(&self) -> u64 {
        volume(self.block)
    }
}

/// Converts the linear index of a block or thread to x, y and z coordinates. The x coordinate changes fastest.
pub fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

pub fn volume(sides: [u32; 3]) -> u64 {
    sides.iter().fold(1, |all, &side| all.saturating_mul(side.into()))
}

impl Limits {
    /// The cluster that a launch of `geometry` has under the kernel's `rules`, or why it cannot be launched.
    fn check_cluster(&self, rules: ClusterRules, geometry: &Geometry) -> Result<Option<[u32; 3]>, String> {
        let cluster = match (geometry.cluster, rules.required) {
            (Some(given), Some(required)) if given != required => {
                return Err(format!("the kernel requires a cluster of {required:?}, not {given:?}"));
            }
            (Some(cluster), _) | (None, Some(cluster)) => cluster,
            (None, None) if rules.is_explicit => return Err("the kernel must be launched with a cluster size".into()),
            (None, None) => return Ok(None),
        };
        // Only the cards for data centres allow more than the portable 8 blocks.
        let most = rules.max_blocks.unwrap_or(u64::MAX).min(if self.sm < 110 { 16 } else { 8 });
        if self.sm < 90 {
            Err(format!("clusters need sm_90, and the card is sm_{}", self.sm))
        } else if !(1..=most).contains(&volume(cluster)) {
            Err(format!("a cluster of {cluster:?} is impossible: it must have from 1 to {most} blocks"))
        } else if geometry.grid.iter().zip(cluster).any(|(side, part)| side % part != 0) {
            Err(format!("a grid of {:?} is not a whole number of clusters of {cluster:?}", geometry.grid))
        } else {
            Ok(Some(cluster))
        }
    }

    /// Says how this card would run `kernel` with this geometry and these arguments, or why it would refuse to.
    /// `static_shared` is the size of the kernel's shared variables, and `parameter_bytes` lists the size of each
    /// parameter.
    pub fn check_launch(
        &self,
        kernel: &Function,
        static_shared: u64,
        geometry: &Geometry,
        parameter_bytes: &[u64],
        arguments: &[Vec<u8>],
    ) -> Result<Placement, String> {
        // These limits are the same on every card since sm_50.
        const MAX_GRID: [u32; 3] = [(1 << 31) - 1, 65535, 65535];
        const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
        const MAX_THREADS: u64 = 1024;

        for (what, sides, most) in [("grid", geometry.grid, MAX_GRID), ("block", geometry.block, MAX_BLOCK)] {
            if sides.iter().zip(most).any(|(&side, most)| !(1..=most).contains(&side)) {
                return Err(format!("a {what} of {sides:?} is impossible: each size must be from 1 to {most:?}"));
            }
        }
        let most = kernel.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        if geometry.threads() > most {
            return Err(format!("a block of {} threads is over the limit of {most}", geometry.threads()));
        }
        if let Some(required) = kernel.required_block.filter(|&required| required != geometry.block) {
            return Err(format!("the kernel requires a block of {required:?}, not {:?}", geometry.block));
        }
        let shared = static_shared.saturating_add(geometry.shared_bytes);
        let limit = self.shared_bytes;
        if shared > limit {
            return Err(format!("a block needs {shared} bytes of shared memory, and the limit is {limit}"));
        }
        let given: Vec<_> = arguments.iter().map(|argument| argument.len() as u64).collect();
        if given != parameter_bytes {
            return Err(format!("`{}` takes arguments of {parameter_bytes:?} bytes, not {given:?}", kernel.name));
        }
        let cluster = self.check_cluster(kernel.clusters, geometry)?;
        let each = self.residency(geometry.threads(), shared, 32).0 / geometry.threads().div_ceil(32);
        let together = cluster.map_or(1, volume);
        let resident = (each * u64::from(self.multiprocessors) / together).max(1) * together;
        if geometry.cooperative && geometry.blocks() > resident {
            return Err(format!(
                "a cooperative launch needs all its {} blocks resident at once, and the card holds at most {resident}: \
                 {each} on each of its {} multiprocessors",
                geometry.blocks(),
                self.multiprocessors
            ));
        }
        Ok(Placement::new(geometry, cluster, shared, resident))
    }
}
