//! A back end for the prover of Winterfell 0.13, whose proofs are byte for byte the stock prover's.
//!
//! | in an `impl Prover`, replace | by |
//! |---|---|
//! | `MerkleTree<H>` | [`DeviceMerkleTree<H>`] |
//! | `DefaultTraceLde<E, H, V>` | [`DeviceTraceLde<E, H>`] |
//! | `DefaultConstraintCommitment<E, H, V>` | [`DeviceConstraintCommitment<E, H>`] |
//!
//! Their `new` functions take the same arguments. Then call [`try_prove`] in place of `prove`. The field is
//! `fields::f64`, and the hash is winter-crypto's `Rp64_256`, or `Rpo256` or `Rpx256` of miden-crypto 0.19. The verifier
//! does not change.
//!
//! A plain `prove` works too. It uses [`Device::auto`], and panics on a fault.

mod constraints;
mod convert;
mod segment;
mod session;
#[cfg(test)]
mod tests;
mod trace;
mod tree;

pub use constraints::DeviceConstraintCommitment;
pub use trace::DeviceTraceLde;
pub use tree::DeviceMerkleTree;

use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::commit::Shape;
use crate::ops::commit::forest::Forest;
use crate::ops::commit::plan::{floor, require_room};
use crate::{Device, Hash, TreeOptions};
use convert::{Felt, identify};
use session::Session;
use winter_prover::crypto::ElementHasher;
use winter_prover::math::fields::{CubeExtension, QuadExtension};
use winter_prover::{Air, FieldExtension, Proof, Prover, Trace};

/// What a proof commits to: the main segment, any auxiliary one, and the composition polynomial's columns.
fn shapes(air: &impl Air, hash: Hash) -> Result<Vec<Shape>> {
    let (info, options) = (air.trace_info(), air.options());
    let shape = |(columns, field): (usize, FieldExtension)| {
        let of_field = match field {
            FieldExtension::None => segment::shape::<Felt>,
            FieldExtension::Quadratic => segment::shape::<QuadExtension<Felt>>,
            FieldExtension::Cubic => segment::shape::<CubeExtension<Felt>>,
        };
        of_field(info.length(), columns, options.blowup_factor(), options.partition_options(), hash)
    };
    let extended = [info.aux_segment_width(), air.context().num_constraint_composition_columns()];
    let segments = extended.into_iter().filter(|&columns| columns > 0).map(|own| (own, options.field_extension()));
    [(info.main_trace_width(), FieldExtension::None)].into_iter().chain(segments).map(shape).collect()
}

/// The bytes of a device with which each step of a proof can be done, if the others keep nothing there.
fn check_memory(air: &impl Air, hash: Hash, devices: &[Device]) -> Result<u64> {
    let shapes = shapes(air, hash)?;
    let layer = Forest { hash, leaves: air.lde_domain_size(), row_words: None, options: TreeOptions::default() };
    let mut reserve = layer.floor();
    for device in devices {
        reserve = shapes.iter().try_fold(reserve, |most, shape| floor(shape, device).map(|own| own.max(most)))?;
    }
    for device in devices {
        require_room(&format!("a proof of {} rows", air.trace_length()), reserve, device, devices.len())?;
    }
    // The host gets the coefficients, and the rows on which the constraints are evaluated.
    let width = shapes[..shapes.len() - 1].iter().map(|shape| shape.width).sum::<usize>();
    reserve_host_memory(8 * (width * (air.trace_length() + air.ce_domain_size())) as u64).map(|()| reserve)
}

/// The `prove` of a prover that has this module's types, on these devices.
///
/// Winterfell's hooks cannot return an error, so a fault unwinds to here. Under `panic = "abort"`, one that comes after
/// the check of the memory ends the process with its message.
///
/// # Errors
///
/// Before any work: if there is no device, the hash is not covered, or no plan fits the memory. Later: if a device
/// fails, and then all that was allocated is free again.
///
/// # Panics
///
/// Where the stock prover does, as on a trace that does not satisfy its constraints.
pub fn try_prove<P, H>(prover: &P, trace: P::Trace, devices: &[Device]) -> Result<Proof, Error>
where
    P: Prover<BaseField = Felt, HashFn = H, VC = DeviceMerkleTree<H>>,
    H: ElementHasher<BaseField = Felt>,
    <P::Air as Air>::PublicInputs: Send,
{
    if devices.is_empty() {
        return Err(Error::Input("a proof needs at least one device".into()));
    }
    let air = P::Air::new(trace.info().clone(), prover.get_pub_inputs(&trace), prover.options().clone());
    let reserve = check_memory(&air, identify::<H>()?, devices)?;
    Session::run(devices, reserve, || prover.prove(trace))?.map_err(|error| Error::Input(error.to_string()))
}
