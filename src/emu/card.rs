//! The cards that the emulator can stand in for, the shape of a kernel launch, and the checks of one against the other.

use crate::ptx::ast::Function;

/// The resources of a card. A real GPU reports them through its driver, and the emulator takes them from a [`Card`].
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The compute capability as a number: 90 for `sm_90`.
    pub sm: u32,
    pub multiprocessors: u32,
    /// The most shared memory that one block can have, static and dynamic together.
    pub shared_bytes: u64,
    pub l2_bytes: u64,
    /// The peak memory bandwidth.
    pub dram_bytes_per_second: f64,
}

/// A GPU model that the emulator can stand in for.
pub struct Card {
    /// The name that selects this card in `--emu-profile`.
    pub key: &'static str,
    /// The name to show to people.
    pub name: &'static str,
    pub limits: Limits,
    pub memory_bytes: u64,
    /// The highest clock rate in the data sheet.
    pub clock_hertz: f64,
}

/// The cards that the emulator knows. The first, the H100, is the default.
pub const CARDS: [Card; 3] = [
    Card {
        key: "h100",
        name: "H100",
        limits: Limits {
            sm: 90,
            multiprocessors: 132,
            shared_bytes: 227 << 10,
            l2_bytes: 50 << 20,
            dram_bytes_per_second: 3.35e12,
        },
        memory_bytes: 80 << 30,
        clock_hertz: 1.98e9,
    },
    Card {
        key: "a100",
        name: "A100",
        limits: Limits {
            sm: 80,
            multiprocessors: 108,
            shared_bytes: 163 << 10,
            l2_bytes: 40 << 20,
            dram_bytes_per_second: 1.555e12,
        },
        memory_bytes: 40 << 30,
        clock_hertz: 1.41e9,
    },
    Card {
        key: "rtx4070ti",
        name: "RTX 4070 Ti",
        limits: Limits {
            sm: 89,
            multiprocessors: 60,
            shared_bytes: 99 << 10,
            l2_bytes: 48 << 20,
            dram_bytes_per_second: 504e9,
        },
        memory_bytes: 12 << 30,
        clock_hertz: 2.61e9,
    },
];

/// The shape of a kernel launch: the x, y and z sizes of the grid and of each block.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: u64,
}

impl Geometry {
    /// A one-dimensional launch of `blocks` blocks with `threads` threads each.
    pub fn linear(blocks: u32, threads: u32, shared_bytes: u64) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes }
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

fn volume(sides: [u32; 3]) -> u64 {
    sides.iter().fold(1, |all, &side| all.saturating_mul(side.into()))
}

impl Limits {
    /// Fails if this card is too old to load PTX for `sm_{target}`.
    pub fn check_target(&self, target: u32) -> Result<(), String> {
        if target > self.sm {
            return Err(format!("the kernel needs sm_{target}, and the card is sm_{}", self.sm));
        }
        Ok(())
    }

    /// Fails if this card would refuse to launch `kernel` with this geometry and these arguments. `static_shared` is
    /// the size of the kernel's shared variables, and `parameter_bytes` lists the size of each parameter.
    pub fn check_launch(
        &self,
        kernel: &Function,
        static_shared: u64,
        geometry: &Geometry,
        parameter_bytes: &[u64],
        arguments: &[Vec<u8>],
    ) -> Result<(), String> {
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
        Ok(())
    }
}
