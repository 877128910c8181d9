//! A back end that makes the commitments of a Winterfell 0.13 prover on a GPU. The proofs are byte for byte those of
//! the stock prover.
//!
//! | in an `impl Prover`, replace | by |
//! |---|---|
//! | `MerkleTree<H>` | [`DeviceMerkleTree<H>`] |
//! | `DefaultTraceLde<E, H, V>` | [`DeviceTraceLde<E, H>`] |
//! | `DefaultConstraintCommitment<E, H, V>` | [`DeviceConstraintCommitment<E, H>`] |
//!
//! Each replacement's `new` takes the same arguments as the original's. Then call [`try_prove`] in place of `prove`.
//! The field must be `fields::f64`, and the hash must be `Blake3_256` or `Rp64_256` of winter-crypto, or `Rpo256` or
//! `Rpx256` of miden-crypto 0.19. Those of 0.21 and later give other digests, and are refused. The verifier does not change.
//!
//! Winterfell's own `prove` works too. It uses [`Device::auto`], and panics if the device fails.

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
use crate::ops::commit::plan::floor;
use crate::ops::commit::room::require_room;
use crate::{Device, Hash, TreeOptions};
use convert::{Felt, identify};
use session::Session;
use winter_prover::crypto::ElementHasher;
use winter_prover::math::fields::{CubeExtension, QuadExtension};
use winter_prover::{Air, FieldExtension, Proof, Prover, Trace};

/// The matrices that a proof commits to: the main trace segment, any auxiliary segment, and the composition polynomial.
fn shapes(air: &impl Air, hash: Hash) -> Result<Vec<Shape>> {
    let (info, options) = (air.trace_info(), air.options());
    let partitions = options.partition_options();
    let shape = |(columns, field): (usize, FieldExtension)| {
        let size = match field {
            FieldExtension::None => partitions.partition_size::<Felt>(columns),
            FieldExtension::Quadratic => partitions.partition_size::<QuadExtension<Felt>>(columns),
            FieldExtension::Cubic => partitions.partition_size::<CubeExtension<Felt>>(columns),
        };
        Shape::new(info.length().ilog2(), options.blowup_factor(), [columns, size], field.degree() as usize, hash)
    };
    let widths = [info.aux_segment_width(), air.context().num_constraint_composition_columns()];
    let segments = widths.into_iter().filter(|&width| width > 0).map(|width| (width, options.field_extension()));
    [(info.main_trace_width(), FieldExtension::None)].into_iter().chain(segments).map(shape).collect()
}

/// Checks that the devices and the host have enough memory for the proof. Returns the bytes that the most demanding
/// step needs on a device. Every step must leave that much free for the later steps.
fn check_memory(air: &impl Air, hash: Hash, devices: &[Device]) -> Result<u64> {
    let shapes = shapes(air, hash)?;
    // No FRI layer's tree has more leaves than the LDE has rows.
    let mut reserve = Forest::new(hash, air.lde_domain_size(), TreeOptions::default()).floor();
    for device in devices {
        reserve = shapes.iter().try_fold(reserve, |most, shape| floor(shape, device).map(|bytes| bytes.max(most)))?;
    }
    for device in devices {
        require_room(&format!("a proof of {} rows", air.trace_length()), reserve, device, devices.len())?;
    }
    // The host gets the trace's coefficients, and the rows of its LDE on which the constraints are evaluated.
    let width = shapes[..shapes.len() - 1].iter().map(|shape| shape.width).sum::<usize>();
    reserve_host_memory(8 * (width * (air.trace_length() + air.ce_domain_size())) as u64).map(|()| reserve)
}

/// Runs `prover.prove(trace)` with its commitments on these devices. The prover must use this module's three types.
///
/// Winterfell's hooks cannot return an error, so a device failure unwinds the stack to this function. With
/// `panic = "abort"` that is impossible, and a failure after the initial memory check prints its message and aborts.
///
/// # Errors
///
/// Before any work, if `devices` is empty, the hash is not supported, or there is too little memory. Later, if a device
/// fails. Everything that was allocated is then freed.
///
/// # Panics
///
/// Wherever the stock prover panics, for example on a trace that does not satisfy its constraints.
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
