//! Compares your own PTX kernel with values computed in Rust, and finds the first place where it goes wrong.
//!
//! A *stage* is a checkpoint inside a kernel. You mark it with a comment, `// @stage NAME FORM INDEX REGISTERS`:
//!
//! - `NAME` is the name of the stage.
//! - `FORM` says how the registers hold a field element: `u64` or `canonical` (one register), `gauss` (two) or `limbs`
//!   (four).
//! - `INDEX` orders the elements if a thread holds several in this stage.
//!
//! A [`Blueprint`] lists the values that each stage should have. [`Kernel::diff`] runs the kernel on the emulator, as
//! `gptx diff` does, and returns the first [`Difference`]. No GPU is needed. `examples/ntt64_blueprint.rs` is a
//! complete program.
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

/// The expected values of a kernel's stages, and optionally of its output, for [`Kernel::diff`].
///
/// Stage values are Goldilocks field elements and are compared modulo p, so they need not be reduced. Stages that the
/// kernel marks and the blueprint omits are not compared.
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
    /// Creates a blueprint with no stages and no expected output.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the expected values of the stage whose `@stage` marks have this `name`. Stages are compared in the order in
    /// which they are added.
    ///
    /// `values` lists the threads of the grid in order, and within each thread the marks' `INDEX` in order. If the
    /// kernel has `@item` marks, all values of one item come before those of the next.
    pub fn stage(mut self, name: &str, values: &[u64]) -> Self {
        self.0.stage(name, Value::Loose, values.to_vec());
        self
    }

    /// Sets the expected contents of the first buffer passed with [`Kernel::output`]. The buffer is compared last,
    /// under the stage name `store`, and the words that the kernel writes must be canonical (below p).
    pub fn output(mut self, words: &[u64]) -> Self {
        self.0.output = Some(words.to_vec());
        self
    }
}

/// A PTX kernel with its launch configuration and arguments, ready to be compared with a [`Blueprint`].
///
/// The PTX may call this crate's primitives, such as `mul_loose`, which are linked in automatically. Call
/// [`input`](Self::input), [`output`](Self::output) or [`value`](Self::value) once for each of the kernel's parameters,
/// in order.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel {
    source: Source,
    entry: Option<String>,
    geometry: Geometry,
    arguments: Vec<Argument>,
}

impl Kernel {
    /// Creates a kernel from PTX text, with a launch of one block of one thread and no arguments. `file_name` is only
    /// used in messages.
    pub fn new(file_name: &str, ptx: &str) -> Self {
        let source = Source::of_file(file_name, ptx);
        Self { source, entry: None, geometry: Geometry::linear(1, 1, 0), arguments: Vec::new() }
    }

    /// Selects the `.entry` to launch. This is needed only if the PTX has more than one.
    pub fn entry(self, name: &str) -> Self {
        Self { entry: Some(name.to_owned()), ..self }
    }

    /// Sets the number of blocks in the grid, along x, y and z.
    pub fn grid(self, grid: [u32; 3]) -> Self {
        Self { geometry: Geometry { grid, ..self.geometry }, ..self }
    }

    /// Sets the number of threads in a block, along x, y and z.
    pub fn block(self, block: [u32; 3]) -> Self {
        Self { geometry: Geometry { block, ..self.geometry }, ..self }
    }

    /// Sets the bytes of dynamic shared memory for each block.
    pub fn shared_bytes(self, shared_bytes: u64) -> Self {
        Self { geometry: Geometry { shared_bytes, ..self.geometry }, ..self }
    }

    fn argument(mut self, given: Argument) -> Self {
        self.arguments.push(given);
        self
    }

    /// Passes a pointer to an input buffer that holds `words`, as the next parameter.
    pub fn input(self, words: &[u64]) -> Self {
        self.argument(Argument::Buffer(HostBuffer::new(Role::In, words)))
    }

    /// Passes a pointer to an output buffer, as the next parameter. `words` gives its size and initial contents.
    pub fn output(self, words: &[u64]) -> Self {
        self.argument(Argument::Buffer(HostBuffer::new(Role::InOut, words)))
    }

    /// Passes the next parameter by value, as little-endian bytes: for example `.value(&5u32.to_le_bytes())`.
    pub fn value(self, little_endian: &[u8]) -> Self {
        self.argument(Argument::Value(little_endian.to_vec()))
    }

    /// Runs the kernel on an emulated H100, and returns its first difference from `blueprint`. Returns `None` if every
    /// stage agrees and every `@range` and `@no-wrap` mark holds.
    ///
    /// # Errors
    ///
    /// Fails if the PTX is invalid, if the launch or its arguments do not fit the kernel, or if the kernel faults or
    /// does not end.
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

/// The first difference that [`Kernel::diff`] found between a kernel and its [`Blueprint`].
///
/// For a wrong value, its `Display` text gives the stage, the block, the thread, the element, the source line and both
/// values.
#[derive(Clone, Debug)]
pub struct Difference {
    stage: Option<String>,
    text: String,
}

impl Difference {
    /// The name of the stage that differs. It is `None` if all stages agree but a `@range` or `@no-wrap` mark does not
    /// hold.
    pub fn stage(&self) -> Option<&str> {
        self.stage.as_deref()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
