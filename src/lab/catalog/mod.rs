//! What a tool can be pointed at: a built-in kernel, or a kernel in a user's file.
//!
//! Either becomes a [`Job`]: a module, some buffers, and the launches over them. Every tool starts from a job.
//!
//! A built-in kernel is one implementation of [`BuiltIn`] and one entry in [`built_ins`]. CONTRIBUTING.md has the
//! recipe.

mod built_in;
mod chains;
mod companions;
mod fri;
mod gather;
mod hashes;
mod job;
mod merkle;
mod ntt1024;
mod ntt32;
mod runner;
mod scale;
mod setup;
mod signature;
mod strided;
mod subject;
#[cfg(test)]
mod tests;
mod transforms;
mod unfilled;
mod variables;

pub use built_in::{BuiltIn, Items, RangeProof, Requirements, Unknown, ValueProof, Values};
pub use job::{HostBuffer, Job, Role, words};
pub use ntt1024::Ntt1024;
pub use runner::{Kernels, Runner};
pub use setup::{Setup, Symbol};
pub use signature::{Argument, Signature};
pub use subject::Subject;
pub use transforms::twiddle_factors;
pub use unfilled::{Unfilled, unfilled_tables};

use crate::error::{Error, Result};

fn boxed(kernels: impl IntoIterator<Item = impl BuiltIn>) -> Vec<Box<dyn BuiltIn>> {
    kernels.into_iter().map(|kernel| Box::new(kernel) as _).collect()
}

fn check_rows(rows: usize) -> Result<()> {
    let refusal = || Error::Input(format!("the number of rows is a power of two, not {rows}"));
    rows.is_power_of_two().then_some(()).ok_or_else(refusal)
}

/// The whole transforms that `gptx prove all` proves.
pub fn whole_transforms() -> Vec<Box<dyn BuiltIn>> {
    boxed(transforms::Transform::proved())
}

/// Every kernel that `gptx kernels` lists, in that order.
pub fn built_ins() -> Vec<Box<dyn BuiltIn>> {
    let families = [
        boxed([ntt32::Ntt32]),
        boxed(Ntt1024::all()),
        boxed(transforms::Transform::listed()),
        boxed(hashes::HashRows::all()),
        boxed(merkle::Tree::all()),
        boxed([gather::Gather]),
        boxed([scale::CosetScale]),
        boxed([strided::Transpose]),
        fri::all(),
        boxed(chains::Chain::all()),
    ];
    families.into_iter().flatten().collect()
}

/// Finds a built-in kernel by its name, in any letter case. A transform may have any size, not only a listed one.
pub fn find(name: &str) -> Result<Box<dyn BuiltIn>> {
    let listed = || built_ins().into_iter().find(|kernel| kernel.name().eq_ignore_ascii_case(name));
    transforms::Transform::named(name).map(|transform| Box::new(transform) as _).or_else(listed).ok_or_else(|| {
        let names: Vec<_> = built_ins().iter().map(|kernel| kernel.name()).collect();
        Error::Input(format!(
            "there is no kernel {name:?}; the choices are {}, with any size up to log21",
            names.join(", ")
        ))
    })
}
