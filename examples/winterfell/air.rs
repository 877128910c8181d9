//! The computation that is proved: its trace and its constraints (the AIR).
//!
//! In column j of the main segment, the value x is followed by x^3 + j. Column j of the auxiliary segment is the
//! running product of (alpha + column j of the main segment) for a random alpha, as in a permutation argument.

use winterfell::math::fields::f64::BaseElement as Felt;
use winterfell::math::{ExtensionOf, FieldElement, ToElements};
use winterfell::matrix::ColMatrix;
use winterfell::{
    Air, AirContext, Assertion, AuxRandElements, EvaluationFrame, ProofOptions, Trace, TraceInfo,
    TransitionConstraintDegree as Degree,
};

/// The public inputs: the first and the last value of column 0.
pub struct Ends([Felt; 2]);

impl ToElements<Felt> for Ends {
    fn to_elements(&self) -> Vec<Felt> {
        self.0.into()
    }
}

/// The execution trace.
#[derive(Clone)]
pub struct Cubes {
    info: TraceInfo,
    main: ColMatrix<Felt>,
}

impl Cubes {
    /// `products` is the number of auxiliary columns, from 0 to `columns`.
    pub fn new(rows: usize, columns: usize, products: usize) -> Self {
        let column = |j: u32| {
            std::iter::successors(Some(Felt::from(j + 3)), |x| Some(x.cube() + Felt::from(j))).take(rows).collect()
        };
        let info = TraceInfo::new_multi_segment(columns, products, products.min(1), rows, Vec::new());
        Self { info, main: ColMatrix::new((0..columns as u32).map(column).collect()) }
    }

    pub fn ends(&self) -> Ends {
        Ends([0, self.length() - 1].map(|row| self.main.get(0, row)))
    }

    /// Builds the auxiliary segment.
    pub fn products<E: FieldElement<BaseField = Felt>>(&self, random: &AuxRandElements<E>) -> ColMatrix<E> {
        let alpha = random.rand_elements()[0];
        let step = |product: &mut E, &x: &Felt| Some(std::mem::replace(product, *product * (alpha + x.into())));
        let columns = self.main.columns().take(self.aux_trace_width());
        ColMatrix::new(columns.map(|column| column.iter().scan(E::ONE, step).collect()).collect())
    }
}

impl Trace for Cubes {
    type BaseField = Felt;

    fn info(&self) -> &TraceInfo {
        &self.info
    }

    fn main_segment(&self) -> &ColMatrix<Felt> {
        &self.main
    }

    fn read_main_frame(&self, row: usize, frame: &mut EvaluationFrame<Felt>) {
        self.main.read_row_into(row, frame.current_mut());
        self.main.read_row_into((row + 1) % self.length(), frame.next_mut());
    }
}

pub struct CubesAir {
    context: AirContext<Felt>,
    ends: Ends,
}

impl Air for CubesAir {
    type BaseField = Felt;
    type PublicInputs = Ends;

    fn new(info: TraceInfo, ends: Ends, options: ProofOptions) -> Self {
        let (columns, products) = (info.main_trace_width(), info.aux_segment_width());
        let (main, aux) = (vec![Degree::new(3); columns], vec![Degree::new(2); products]);
        Self { context: AirContext::new_multi_segment(info, main, aux, 2, products, options), ends }
    }

    fn context(&self) -> &AirContext<Felt> {
        &self.context
    }

    fn evaluate_transition<E: FieldElement<BaseField = Felt>>(
        &self,
        frame: &EvaluationFrame<E>,
        _: &[E],
        result: &mut [E],
    ) {
        for (j, result) in result.iter_mut().enumerate() {
            *result = frame.next()[j] - frame.current()[j].cube() - E::from(j as u32);
        }
    }

    fn get_assertions(&self) -> Vec<Assertion<Felt>> {
        let [first, last] = self.ends.0;
        vec![Assertion::single(0, 0, first), Assertion::single(0, self.trace_length() - 1, last)]
    }

    fn evaluate_aux_transition<F, E>(
        &self,
        main: &EvaluationFrame<F>,
        aux: &EvaluationFrame<E>,
        _: &[F],
        random: &AuxRandElements<E>,
        result: &mut [E],
    ) where
        F: FieldElement<BaseField = Felt>,
        E: FieldElement<BaseField = Felt> + ExtensionOf<F>,
    {
        for (j, result) in result.iter_mut().enumerate() {
            *result = aux.next()[j] - aux.current()[j] * (random.rand_elements()[0] + main.current()[j].into());
        }
    }

    fn get_aux_assertions<E: FieldElement<BaseField = Felt>>(&self, _: &AuxRandElements<E>) -> Vec<Assertion<E>> {
        (0..self.trace_info().aux_segment_width()).map(|j| Assertion::single(j, 0, E::ONE)).collect()
    }
}
