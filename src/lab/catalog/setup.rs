//! What a host program does around its launches, other than filling buffers with plain data.

use super::Unfilled;
use crate::device::Parameter;
use crate::emu::tensor_map::TensorMap;

/// A value that the host copies into a `__constant__` or `__device__` variable before the first launch.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// The variable's name in the PTX.
    pub name: String,
    pub value: Parameter,
}

/// The part of a job that is not buffers and launches. A built-in kernel has at most some tensor maps.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The name of each buffer. A buffer from the command line has the number of its argument as its name.
    pub buffer_names: Vec<String>,
    /// The buffers that hold pointers or tensor maps, by index, with their contents.
    pub tables: Vec<(usize, Parameter)>,
    /// Each tensor map, with the index of its buffer. Its address is an offset into that buffer.
    pub tensor_maps: Vec<(usize, TensorMap)>,
    pub symbols: Vec<Symbol>,
    /// The PTX names of the variables whose last contents are outputs of the job.
    pub saved_variables: Vec<String>,
    /// For each launch of a job file, the words that start a message about it, such as "job.toml:12: launch 2".
    pub launch_places: Vec<String>,
    /// The tables that the launches read and that nothing fills.
    pub unfilled: Vec<Unfilled>,
}

impl Setup {
    /// The words for the buffer with this name: "argument 2" or "buffer data".
    pub(super) fn label(name: &str) -> String {
        format!("{} {name}", if name.starts_with(|c: char| c.is_ascii_digit()) { "argument" } else { "buffer" })
    }
}
