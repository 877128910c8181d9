//! Implements Winterfell's `TraceLde`: the commitments to the main and auxiliary segments of the trace.

use super::DeviceMerkleTree;
use super::convert::Felt;
use super::segment::{Form, Segment, base_matrix, extension_matrix};
use super::session::Session;
use std::marker::PhantomData;
use winter_air::PartitionOptions;
use winter_prover::crypto::ElementHasher;
use winter_prover::math::FieldElement;
use winter_prover::matrix::ColMatrix;
use winter_prover::proof::Queries;
use winter_prover::{EvaluationFrame, StarkDomain, TraceInfo, TraceLde, TracePolyTable};

/// Replaces Winterfell's `DefaultTraceLde`. It extends the trace's segments and commits to them on devices.
///
/// The host holds only those rows of the LDE on which the constraints are evaluated. Reading any other row works too,
/// but first computes and downloads that row's whole coset.
#[derive(Debug)]
pub struct DeviceTraceLde<E, H> {
    main: Segment,
    aux: Option<Segment>,
    blowup: usize,
    info: TraceInfo,
    partitions: PartitionOptions,
    types: PhantomData<fn() -> (E, H)>,
}

impl<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>> DeviceTraceLde<E, H> {
    /// Commits to the main segment of the trace, and also returns its columns' polynomials.
    pub fn new(
        trace_info: &TraceInfo,
        main_trace: &ColMatrix<Felt>,
        domain: &StarkDomain<Felt>,
        partitions: PartitionOptions,
    ) -> (Self, TracePolyTable<E>) {
        let (blowup, info) = (domain.trace_to_lde_blowup(), trace_info.clone());
        let (main, coefficients) =
            Segment::new::<_, H>(Session::current(), (main_trace, Form::Trace), domain, partitions);
        let lde = Self { main, aux: None, blowup, info, partitions, types: PhantomData };
        (lde, TracePolyTable::new(base_matrix(coefficients)))
    }

    /// The row of the LDE that is one step of the trace after row `step`.
    fn next(&self, step: usize) -> usize {
        (step + self.blowup) & (self.main.rows() - 1)
    }
}

impl<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>> TraceLde<E> for DeviceTraceLde<E, H> {
    type HashFn = H;
    type VC = DeviceMerkleTree<H>;

    fn get_main_trace_commitment(&self) -> H::Digest {
        self.main.root::<H>()
    }

    fn set_aux_trace(&mut self, aux_trace: &ColMatrix<E>, domain: &StarkDomain<Felt>) -> (ColMatrix<E>, H::Digest) {
        assert!(self.aux.is_none() && self.info.is_multi_segment(), "the trace takes no further auxiliary segment");
        assert_eq!(aux_trace.num_rows() * self.blowup, self.main.rows(), "the segments have different lengths");
        let (aux, coefficients) =
            Segment::new::<_, H>(self.main.session.clone(), (aux_trace, Form::Trace), domain, self.partitions);
        (extension_matrix(&coefficients), self.aux.insert(aux).root::<H>())
    }

    fn read_main_trace_frame_into(&self, lde_step: usize, frame: &mut EvaluationFrame<Felt>) {
        self.main.read(lde_step, frame.current_mut());
        self.main.read(self.next(lde_step), frame.next_mut());
    }

    fn read_aux_trace_frame_into(&self, lde_step: usize, frame: &mut EvaluationFrame<E>) {
        let aux = self.aux.as_ref().expect("the auxiliary segment has been set");
        let mut row = vec![Felt::ZERO; frame.current().len() * E::EXTENSION_DEGREE];
        aux.read(lde_step, &mut row);
        frame.current_mut().copy_from_slice(E::slice_from_base_elements(&row));
        aux.read(self.next(lde_step), &mut row);
        frame.next_mut().copy_from_slice(E::slice_from_base_elements(&row));
    }

    fn query(&self, positions: &[usize]) -> Vec<Queries> {
        let aux = self.aux.iter().map(|aux| aux.query::<E, H>(positions));
        [self.main.query::<Felt, H>(positions)].into_iter().chain(aux).collect()
    }

    fn trace_len(&self) -> usize {
        self.main.rows()
    }

    fn blowup(&self) -> usize {
        self.blowup
    }

    fn trace_info(&self) -> &TraceInfo {
        &self.info
    }
}
