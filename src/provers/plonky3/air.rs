//! Turns an AIR's symbolic constraints into a circuit for its quotient polynomial.
//!
//! With x for a row's point, g for the generator of the trace's domain and Z(x) = x^n - 1, Plonky3's selectors are
//!
//! ```text
//! is_first_row = Z(x) / (x - 1)      is_last_row = Z(x) / (x - 1/g)      is_transition = x - 1/g
//! ```

use super::convert::{Domain, discard};
use crate::error::{Error, Result};
use crate::ops::constraints::{Builder, Circuit, Id, Node};
use p3_air::symbolic::{
    AirLayout, BaseEntry, BaseLeaf, SymbolicAirBuilder, SymbolicExpr, SymbolicExpression, get_all_symbolic_constraints,
};
use p3_air::{Air, AirBuilder, BaseAir};
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;
use p3_uni_stark::get_log_num_quotient_chunks_for_domain;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;

/// The circuit's matrices. The last has 1 / (1 - x) and 1 / (1/g - x).
const MAIN: usize = 0;
const PREPROCESSED: usize = 1;
pub const DISTANCES: usize = 2;
/// The circuit's first periodic columns. The AIR's own follow them.
const MINUS_VANISHING: Node = Node::Periodic(0);
const INVERSE_VANISHING: Node = Node::Periodic(1);
pub const FIRST_PERIODIC: usize = 2;
/// The circuit's first scalar is 1/g. The public values follow it.
const LAST_POINT: Node = Node::Scalar(0);

type Expression = SymbolicExpression<Goldilocks>;

fn leaf(builder: &mut Builder, leaf: &BaseLeaf<Goldilocks>) -> Node {
    let mut selector = |column| {
        Node::Product(
            [MINUS_VANISHING, Node::Cell { matrix: DISTANCES, column, is_next: false }].map(|node| builder.node(node)),
        )
    };
    match *leaf {
        BaseLeaf::Variable(variable) => {
            let cell = |matrix, offset| Node::Cell { matrix, column: variable.index, is_next: offset == 1 };
            match variable.entry {
                BaseEntry::Main { offset } => cell(MAIN, offset),
                BaseEntry::Preprocessed { offset } => cell(PREPROCESSED, offset),
                BaseEntry::Periodic => Node::Periodic(FIRST_PERIODIC + variable.index),
                BaseEntry::Public => Node::Scalar(1 + variable.index),
            }
        }
        BaseLeaf::IsFirstRow => selector(0),
        BaseLeaf::IsLastRow => selector(1),
        BaseLeaf::IsTransition => Node::Difference([Node::Point, LAST_POINT].map(|node| builder.node(node))),
        BaseLeaf::Constant(value) => Node::Constant(value.as_canonical_u64()),
    }
}

/// What is left to do for an expression. The pointer is there if the expression has several users, and is the key of its node.
enum Task<'a> {
    Visit(&'a Expression, Option<*const Expression>),
    /// Makes its node from those of its operands.
    Finish(&'a Expression, Option<*const Expression>),
}

/// The circuit of the quotient. An expression may be too deep for recursion, and one that is shared is visited only once.
fn circuit(constraints: &[Expression]) -> Circuit {
    let (mut builder, mut shared) = (Builder::default(), FxHashMap::<*const Expression, Id>::default());
    let zero = builder.node(Node::Constant(0));
    let visit =
        |operand| Task::Visit(Arc::as_ref(operand), (Arc::strong_count(operand) > 1).then_some(Arc::as_ptr(operand)));
    let (mut tasks, mut ids) =
        (Vec::from_iter(constraints.iter().rev().map(|root| Task::Visit(root, None))), Vec::new());
    while let Some(task) = tasks.pop() {
        match task {
            Task::Visit(_, Some(address)) if let Some(&id) = shared.get(&address) => ids.push(id),
            Task::Visit(expression, address) => match expression {
                SymbolicExpr::Leaf(value) => {
                    let node = leaf(&mut builder, value);
                    ids.push(builder.node(node));
                }
                SymbolicExpr::Add { x, y, .. } | SymbolicExpr::Sub { x, y, .. } | SymbolicExpr::Mul { x, y, .. } => {
                    tasks.extend([Task::Finish(expression, address), visit(y), visit(x)]);
                }
                SymbolicExpr::Neg { x, .. } => {
                    ids.push(zero);
                    tasks.extend([Task::Finish(expression, address), visit(x)]);
                }
            },
            Task::Finish(expression, address) => {
                let [y, x] = [ids.pop(), ids.pop()].map(|id| id.expect("both operands have been visited"));
                let id = builder.node(match expression {
                    SymbolicExpr::Add { .. } => Node::Sum([x, y]),
                    SymbolicExpr::Mul { .. } => Node::Product([x, y]),
                    _ => Node::Difference([x, y]),
                });
                shared.extend(address.map(|address| (address, id)));
                ids.push(id);
            }
        }
    }
    let factor = builder.node(INVERSE_VANISHING);
    builder.finish(ids, factor)
}

/// An AIR that replays constraints which are known already. Plonky3 evaluates an AIR to count the quotient's chunks, and evaluating a
/// large one for a second time would take milliseconds.
struct Evaluated<'a, A> {
    air: &'a A,
    constraints: &'a [Expression],
}

impl<A: BaseAir<Goldilocks>> BaseAir<Goldilocks> for Evaluated<'_, A> {
    fn width(&self) -> usize {
        self.air.width()
    }

    fn num_public_values(&self) -> usize {
        self.air.num_public_values()
    }

    fn num_periodic_columns(&self) -> usize {
        self.air.num_periodic_columns()
    }

    fn periodic_columns(&self) -> Cow<'_, [Vec<Goldilocks>]> {
        self.air.periodic_columns()
    }

    fn max_constraint_degree(&self) -> Option<usize> {
        self.air.max_constraint_degree()
    }
}

impl<A: BaseAir<Goldilocks>> Air<SymbolicAirBuilder<Goldilocks>> for Evaluated<'_, A> {
    fn eval(&self, builder: &mut SymbolicAirBuilder<Goldilocks>) {
        self.constraints.iter().for_each(|constraint| builder.assert_zero(constraint.clone()));
    }
}

/// The circuit of an AIR's quotient, and the log of the number of its chunks. The field must have a domain of 2^`log_rows` points.
pub fn read(
    air: &impl Air<SymbolicAirBuilder<Goldilocks>>,
    layout: AirLayout,
    log_rows: u32,
) -> Result<(Circuit, u32)> {
    let (constraints, over_extension) = get_all_symbolic_constraints::<Goldilocks, Goldilocks, _>(air, layout);
    if !over_extension.is_empty() {
        let advice = "which only `p3_uni_stark::prove` takes; that works with this `Pcs`";
        return Err(Error::Input(format!("the AIR calls `assert_zero_ext`, {advice}")));
    }
    let domain = Domain::new(Goldilocks::new(1), log_rows as usize).expect("the caller has checked the height");
    let log_chunks =
        get_log_num_quotient_chunks_for_domain(&Evaluated { air, constraints: &constraints }, layout, domain, 0);
    let circuit = circuit(&constraints);
    discard(constraints);
    Ok((circuit, log_chunks as u32))
}
