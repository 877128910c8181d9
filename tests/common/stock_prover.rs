//! The prover of `examples/winterfell`, but with Winterfell's default types. The back end's tests compare their proofs
//! with this prover's, and `benches/proof.rs` compares the times.

use super::air::{Cubes, CubesAir, Ends};
use std::marker::PhantomData;
use winterfell::crypto::{DefaultRandomCoin, ElementHasher, MerkleTree};
use winterfell::math::FieldElement;
use winterfell::math::fields::f64::BaseElement as Felt;
use winterfell::matrix::ColMatrix;
use winterfell::{
    AuxRandElements, CompositionPoly, CompositionPolyTrace, ConstraintCompositionCoefficients,
    DefaultConstraintCommitment, DefaultConstraintEvaluator, DefaultTraceLde, PartitionOptions, ProofOptions, Prover,
    StarkDomain, TraceInfo, TracePolyTable,
};

pub struct StockProver<H>(pub ProofOptions, pub PhantomData<H>);

impl<H: ElementHasher<BaseField = Felt> + Sync> Prover for StockProver<H> {
    type BaseField = Felt;
    type Air = CubesAir;
    type Trace = Cubes;
    type HashFn = H;
    type RandomCoin = DefaultRandomCoin<H>;
    type ConstraintEvaluator<'a, E: FieldElement<BaseField = Felt>> = DefaultConstraintEvaluator<'a, CubesAir, E>;
    type VC = MerkleTree<H>;
    type TraceLde<E: FieldElement<BaseField = Felt>> = DefaultTraceLde<E, H, Self::VC>;
    type ConstraintCommitment<E: FieldElement<BaseField = Felt>> = DefaultConstraintCommitment<E, H, Self::VC>;

    fn get_pub_inputs(&self, trace: &Cubes) -> Ends {
        trace.ends()
    }

    fn options(&self) -> &ProofOptions {
        &self.0
    }

    fn new_trace_lde<E: FieldElement<BaseField = Felt>>(
        &self,
        info: &TraceInfo,
        main: &ColMatrix<Felt>,
        domain: &StarkDomain<Felt>,
        partitions: PartitionOptions,
    ) -> (Self::TraceLde<E>, TracePolyTable<E>) {
        DefaultTraceLde::new(info, main, domain, partitions)
    }

    fn build_aux_trace<E: FieldElement<BaseField = Felt>>(
        &self,
        main: &Cubes,
        random: &AuxRandElements<E>,
    ) -> ColMatrix<E> {
        main.products(random)
    }

    fn new_evaluator<'a, E: FieldElement<BaseField = Felt>>(
        &self,
        air: &'a CubesAir,
        random: Option<AuxRandElements<E>>,
        coefficients: ConstraintCompositionCoefficients<E>,
    ) -> Self::ConstraintEvaluator<'a, E> {
        DefaultConstraintEvaluator::new(air, random, coefficients)
    }

    fn build_constraint_commitment<E: FieldElement<BaseField = Felt>>(
        &self,
        evaluations: CompositionPolyTrace<E>,
        columns: usize,
        domain: &StarkDomain<Felt>,
        partitions: PartitionOptions,
    ) -> (Self::ConstraintCommitment<E>, CompositionPoly<E>) {
        DefaultConstraintCommitment::new(evaluations, columns, domain, partitions)
    }
}
