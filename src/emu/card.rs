//! The cards that the emulator can stand in for, and their resources.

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

/// The shared memory that the driver reserves for each block.
const RESERVED_BYTES: u64 = 1024;

impl Limits {
    /// How many blocks with `shared_bytes` of shared memory each one multiprocessor has room for.
    pub fn blocks_by_shared(&self, shared_bytes: u64) -> u64 {
        (self.shared_bytes + RESERVED_BYTES) / (shared_bytes.next_multiple_of(128) + RESERVED_BYTES)
    }

    /// Fails if this card is too old to load PTX for `sm_{target}`.
    pub fn check_target(&self, target: u32) -> Result<(), String> {
        if target > self.sm {
            return Err(format!("the kernel needs sm_{target}, and the card is sm_{}", self.sm));
        }
        Ok(())
    }

    /// The number of warps of a launch that one multiprocessor can hold, and the most it can hold of any launch. A
    /// block has `threads` threads with `registers` registers each, and `shared_bytes` of shared memory in all.
    pub fn residency(&self, threads: u64, shared_bytes: u64, registers: u64) -> (u64, u64) {
        let (most_warps, most_blocks) = match self.sm {
            80 | 90..110 => (64, 32),
            89 | 110.. => (48, 24),
            _ => (48, 16),
        };
        // Each of the four schedulers has 512 registers per lane, allocated in multiples of 8.
        let (warps, by_registers) = (threads.div_ceil(32), 4 * (512 / registers.max(1).next_multiple_of(8)));
        let by_shared = self.blocks_by_shared(shared_bytes);
        ((by_registers.min(most_warps) / warps).min(by_shared).min(most_blocks) * warps, most_warps)
    }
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
pub const CARDS: [Card; 5] = [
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
    Card {
        key: "b200",
        name: "B200",
        limits: Limits {
            sm: 100,
            multiprocessors: 148,
            shared_bytes: 227 << 10,
            l2_bytes: 126 << 20,
            dram_bytes_per_second: 7.7e12,
        },
        memory_bytes: 180 << 30,
        clock_hertz: 1.965e9,
    },
    Card {
        key: "rtx5090",
        name: "RTX 5090",
        limits: Limits {
            sm: 120,
            multiprocessors: 170,
            shared_bytes: 99 << 10,
            l2_bytes: 96 << 20,
            dram_bytes_per_second: 1.792e12,
        },
        memory_bytes: 32 << 30,
        clock_hertz: 2.41e9,
    },
];
