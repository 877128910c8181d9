//! Implements Winterfell's `ConstraintCommitment`: the commitment to the composition polynomial's columns.

use super::DeviceMerkleTree;
use super::convert::Felt;
use super::segment::{Form, Segment};
use super::session::Session;
use std::marker::PhantomData;
use winter_air::PartitionOptions;
use winter_prover::crypto::ElementHasher;
use winter_prover::math::FieldElement;
use winter_prover::proof::Queries;
use winter_prover::{CompositionPoly, CompositionPolyTrace, ConstraintCommitment, StarkDomain};

/// Replaces Winterfell's `DefaultConstraintCommitment`. It commits to the constraint composition polynomial on devices.
#[derive(Debug)]
pub struct DeviceConstraintCommitment<E, H>(Segment, PhantomData<fn() -> (E, H)>);

impl<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>> DeviceConstraintCommitment<E, H> {
    /// Splits the composition polynomial into `columns` columns, and commits to their LDE.
    pub fn new(
        evaluations: CompositionPolyTrace<E>,
        columns: usize,
        domain: &StarkDomain<Felt>,
        partitions: PartitionOptions,
    ) -> (Self, CompositionPoly<E>) {
        // `CompositionPoly` has no other constructor, so Winterfell does this one interpolation on the CPU.
        let poly = CompositionPoly::new(evaluations, domain, columns);
        let matrix = (poly.data(), Form::Coefficients);
        let (segment, _) = Segment::new::<_, H>(Session::current(), matrix, domain, partitions);
        (Self(segment, PhantomData), poly)
    }
}

impl<E, H> ConstraintCommitment<E> for DeviceConstraintCommitment<E, H>
where
    E: FieldElement<BaseField = Felt>,
    H: ElementHasher<BaseField = Felt>,
{
    type HashFn = H;
    type VC = DeviceMerkleTree<H>;

    fn commitment(&self) -> H::Digest {
        self.0.root::<H>()
    }

    fn query(self, positions: &[usize]) -> Queries {
        self.0.query::<E, H>(positions)
    }
}
