//! A kernel of one's own, held stage by stage to a blueprint written in Rust.
//!
//! The kernel runs on the emulator, as in `gptx diff`. Its `// @stage NAME FORM INDEX REGISTERS` marks say which
//! registers hold which stage. `examples/ntt64_blueprint.rs` is a whole program.
//!
//! ```
//! use goldilocks_ptx::diff::{Blueprint, Kernel};
//!
//! let ptx = "
//!     .version 8.4
//!     .target sm_80
//!     .address_size 64
//!     .entry square(.param .u64 input) {
//!         .reg .u32 thread;
//!         .reg .u64 address, x;
//!         mov.u32 thread, %tid.x;
//!         ld.param.u64 address, [input];
//!         mad.wide.u32 address, thread, 8, address;
//!         ld.global.u64 x, [address];
//!         call (x), mul_loose, (x, x);
//!         // @stage squared u64 0 x
//!     }";
//! let kernel = Kernel::new("square.ptx", ptx).block([3, 1, 1]).input(&[2, 3, 1 << 48]);
//!
//! let minus_one = 0xFFFF_FFFF_0000_0000;
//! assert!(kernel.diff(&Blueprint::new().stage("squared", &[4, 9, minus_one]))?.is_none());
//! let difference = kernel.diff(&Blueprint::new().stage("squared", &[4, 9, 1]))?.unwrap();
//! assert_eq!(difference.stage(), Some("squared"));
//! # Ok::<(), goldilocks_ptx::Error>(())
//! ```

use crate::Error;
use crate::device::{Emulator, Geometry, Modules, STEP_LIMIT};
use crate::emu::CARDS;
use crate::field::{self, Value};
use crate::lab::catalog::{Argument, HostBuffer, Role, Signature};
use crate::lab::diff::{self, Probe, Report};
use crate::ptx::Source;
use std::fmt;

/// What each stage should hold, as field elements. Any u64 stands for its residue.
#[derive(Default)]
#[must_use]
pub struct Blueprint(field::Blueprint);

impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages = Vec::from_iter(self.0.stages.iter().map(|stage| (&stage.name, &stage.values)));
        f.debug_struct("Blueprint").field("stages", &stages).field("output", &self.0.output).finish()
    }
}

impl Blueprint {
    /// A blueprint that expects nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next stage. Its values go thread by thread through the grid, and within a thread by the marks' indices.
    /// If the kernel has `@item` marks, they go item by item first.
    pub fn stage(mut self, name: &str, values: &[u64]) -> Self {
        self.0.stage(name, Value::Loose, values.to_vec());
        self
    }

    /// Sets what the first output buffer should hold. It is compared last, as the stage `store`, and must be canonical.
    pub fn output(mut self, words: &[u64]) -> Self {
        self.0.output = Some(words.to_vec());
        self
    }
}

/// PTX text, which may call the primitives, and a launch of it. Each argument takes the next parameter.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel {
    source: Source,
    entry: Option<String>,
    geometry: Geometry,
    arguments: Vec<Argument>,
}

impl Kernel {
    /// One block of one thread, with no arguments. Messages call the text `file_name`.
    pub fn new(file_name: &str, ptx: &str) -> Self {
        let source = Source::of_file(file_name, ptx);
        Self { source, entry: None, geometry: Geometry::linear(1, 1, 0), arguments: Vec::new() }
    }

    /// Names the kernel, if the text has several.
    pub fn entry(self, name: &str) -> Self {
        Self { entry: Some(name.to_owned()), ..self }
    }

    /// Sets the blocks of the launch.
    pub fn grid(self, grid: [u32; 3]) -> Self {
        Self { geometry: Geometry { grid, ..self.geometry }, ..self }
    }

    /// Sets the threads of a block.
    pub fn block(self, block: [u32; 3]) -> Self {
        Self { geometry: Geometry { block, ..self.geometry }, ..self }
    }

    /// Sets a block's dynamic shared memory.
    pub fn shared_bytes(self, shared_bytes: u64) -> Self {
        Self { geometry: Geometry { shared_bytes, ..self.geometry }, ..self }
    }

    fn argument(mut self, given: Argument) -> Self {
        self.arguments.push(given);
        self
    }

    /// Passes a buffer that holds these words.
    pub fn input(self, words: &[u64]) -> Self {
        self.argument(Argument::Buffer(HostBuffer::new(Role::In, words)))
    }

    /// Passes an output buffer, which starts as these words.
    pub fn output(self, words: &[u64]) -> Self {
        self.argument(Argument::Buffer(HostBuffer::new(Role::InOut, words)))
    }

    /// Passes a number by its bytes, as in `.value(&5u32.to_le_bytes())`.
    pub fn value(self, little_endian: &[u8]) -> Self {
        self.argument(Argument::Value(little_endian.to_vec()))
    }

    /// Runs the kernel on an emulated H100, and returns the first way in which it differs from `blueprint`.
    ///
    /// # Errors
    ///
    /// If the text or the launch is refused, or the kernel faults.
    pub fn diff(&self, blueprint: &Blueprint) -> Result<Option<Difference>, Error> {
        let signature = Signature::of(&Modules::default(), &self.source, self.entry.as_deref())?;
        let describe = |argument: &Argument| match argument {
            Argument::Buffer(_) => (8, "a buffer".to_owned()),
            Argument::Value(bytes) => (bytes.len() as u64, format!("{} bytes", bytes.len())),
        };
        signature.check_arguments(&self.arguments.iter().map(describe).collect::<Vec<_>>())?;
        let job = signature.job(self.geometry, self.arguments.clone());
        let emulator = Emulator::new(&CARDS[0], u64::MAX).with_step_limit(STEP_LIMIT);
        let Report { difference, broken_mark, .. } =
            diff::compare(Probe::Registers(emulator), &job, &blueprint.0, false)?;
        Ok(match difference {
            Some(difference) => Some(Difference { text: difference.to_string(), stage: Some(difference.stage) }),
            None => broken_mark.map(|mark| Difference { stage: None, text: format!("a mark does not hold: {mark}") }),
        })
    }
}

/// The first thing that is wrong. It prints with the block, the thread, the element, the line and both values.
#[derive(Clone, Debug)]
pub struct Difference {
    stage: Option<String>,
    text: String,
}

impl Difference {
    /// The stage that differs, or `None` if all agree and a `@range` or `@no-wrap` mark does not hold.
    pub fn stage(&self) -> Option<&str> {
        self.stage.as_deref()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
