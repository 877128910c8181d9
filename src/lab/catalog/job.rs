//! A job: everything that is needed to run some kernels, on no device yet.

use super::Setup;
use crate::device::LaunchSpec;
use crate::error::{Error, Result};
use crate::ptx::Source;

/// What a buffer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    In,
    /// A table, or other state that is not data.
    Const,
    /// An output. It starts as zeros, which the kernel is not meant to read.
    Out,
    InOut,
    /// Working memory. It starts like an output, but is no part of the result.
    Scratch,
}

impl Role {
    pub fn is_input(self) -> bool {
        matches!(self, Self::In | Self::InOut)
    }

    pub fn is_output(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }

    /// Whether a kernel is meant to write it before it reads it.
    pub fn starts_unwritten(self) -> bool {
        matches!(self, Self::Out | Self::Scratch)
    }
}

/// A buffer of a job, with the contents that it starts with.
#[derive(Clone, Debug)]
pub struct HostBuffer {
    pub role: Role,
    pub bytes: Vec<u8>,
}

impl HostBuffer {
    pub fn new(role: Role, words: &[u64]) -> Self {
        Self { role, bytes: bytemuck::cast_slice(words).to_vec() }
    }

    /// An output buffer of `words` u64s.
    pub fn output(words: usize) -> Self {
        Self { role: Role::Out, bytes: vec![0; 8 * words] }
    }
}

/// Reads bytes as little-endian u64s. An incomplete last word is dropped.
pub fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

/// One or more launches, which run in order over the same buffers.
#[derive(Clone)]
pub struct Job {
    /// The name that reports use.
    pub name: String,
    /// The linked PTX, which has the entry of every launch.
    pub module: Source,
    pub buffers: Vec<HostBuffer>,
    pub launches: Vec<LaunchSpec>,
    /// For a persistent kernel, the number of items that its resident warps share out.
    pub shared_items: Option<u64>,
    pub setup: Setup,
}

impl Job {
    /// A job that needs nothing but its buffers and its launches' tensor maps.
    pub fn new(name: String, module: Source, buffers: Vec<HostBuffer>, mut launches: Vec<LaunchSpec>) -> Self {
        let mut setup = Setup::default();
        for launch in &mut launches {
            launch.parameters.iter_mut().for_each(|parameter| parameter.renumber_tensor_maps(setup.tensor_maps.len()));
            setup.tensor_maps.append(&mut launch.tensor_maps);
        }
        Self { name, module, buffers, launches, shared_items: None, setup }
    }

    /// The index of the buffer that a user means by `typed`: its name, or the number of an argument of the first
    /// launch, counted from 1. The error says which buffers there are.
    pub fn buffer_named(&self, typed: &str) -> Result<usize, String> {
        let (names, first) = (&self.setup.buffer_names, &self.launches[0]);
        match (names.iter().position(|name| name == typed), typed.parse::<usize>()) {
            (Some(index), _) => Ok(index),
            (None, Ok(number)) => first.buffer_of(number.wrapping_sub(1)).ok_or_else(|| {
                format!("argument {number} is not a buffer; {} has {} arguments", self.name, first.parameters.len())
            }),
            (None, Err(_)) => {
                let known = Vec::from_iter(self.labelled_buffers().into_iter().map(|(label, _)| label));
                Err(format!("there is no buffer `{typed}`; {} has {}", self.name, known.join(", ")))
            }
        }
    }

    /// The buffers that a user can name, each with its index and the words for it, such as "argument 2".
    pub fn labelled_buffers(&self) -> Vec<(String, usize)> {
        if !self.setup.buffer_names.is_empty() {
            return self.setup.buffer_names.iter().map(|name| Setup::label(name)).zip(0..).collect();
        }
        let first = &self.launches[0];
        let labelled = |index: usize| Some((format!("argument {}", index + 1), first.buffer_of(index)?));
        (0..first.parameters.len()).filter_map(labelled).collect()
    }

    /// Changes the buffers' roles so that the one with the index `chosen` is the only output.
    pub fn choose_output(&mut self, chosen: usize) {
        for (index, HostBuffer { role, .. }) in self.buffers.iter_mut().enumerate() {
            *role = match *role {
                Role::In | Role::InOut if index == chosen => Role::InOut,
                _ if index == chosen => Role::Out,
                Role::Out => Role::Scratch,
                Role::InOut => Role::In,
                other => other,
            };
        }
    }

    /// The index of the first buffer whose role passes `wanted`.
    pub fn first(&self, wanted: fn(Role) -> bool) -> Option<usize> {
        self.buffers.iter().position(|buffer| wanted(buffer.role))
    }

    /// The size of the job, for figures per element: the u64s of its first input, or else of its first output, or else
    /// its threads.
    pub fn elements(&self) -> u64 {
        let buffer = self.first(Role::is_input).or(self.first(Role::is_output));
        let words = buffer.map(|index| self.buffers[index].bytes.len() as u64 / 8).filter(|&words| words > 0);
        words.unwrap_or(self.threads())
    }

    /// The threads of all its launches together.
    pub fn threads(&self) -> u64 {
        let threads = |LaunchSpec { geometry, .. }: &LaunchSpec| geometry.blocks().saturating_mul(geometry.threads());
        self.launches.iter().map(threads).fold(0, u64::saturating_add)
    }

    /// The launch with this number, counted from 1 as on the command line.
    pub fn launch(&self, number: usize) -> Result<&LaunchSpec> {
        let missing =
            || Error::Input(format!("there is no launch {number}: {} has {}", self.name, self.launches.len()));
        self.launches.get(number.wrapping_sub(1)).ok_or_else(missing)
    }
}
