//! The variants of a kernel that show whether its arithmetic or its memory traffic limits it.

/// A variant of a kernel. `csrc/ntt/kernel.cuh` says exactly what each one does for NTT-1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// The complete kernel
    Full,
    /// All the arithmetic, on data that stays in the multiprocessor
    ComputeOnly,
    /// All the loads and stores, with no arithmetic
    DataOnly,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Full, Self::ComputeOnly, Self::DataOnly];

    /// The name of this variant of a kernel, such as `ntt1024-tuned-data-only`.
    pub fn qualify(self, kernel: &str) -> String {
        if self == Self::Full { kernel.to_owned() } else { format!("{kernel}-{}", self.name()) }
    }

    pub fn name(self) -> &'static str {
        ["full", "compute-only", "data-only"][self as usize]
    }
}
