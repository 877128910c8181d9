//! `fri-fold`: one step of FRI. A second launch does the same step, and adds the first one's result. An item is f(x) and f(-x).

use super::{CHALLENGES, check_rows, coset, table_buffer, words_of};
use crate::device::{LaunchSpec, Limits};
use crate::error::Result;
use crate::field::{Blueprint, Element, Quadratic, Value, inverse};
use crate::lab::catalog::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::ops::fri::{MODULE, fold};

const BETA: Quadratic = CHALLENGES[0];

pub struct Fold;

impl BuiltIn for Fold {
    fn name(&self) -> String {
        "fri-fold".into()
    }

    fn module_name(&self) -> String {
        MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: 4, few: 64, many: 1 << 18 }
    }

    fn check_item_count(&self, rows: usize) -> Result<()> {
        check_rows(rows)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let buffers = vec![HostBuffer::new(Role::In, input), table_buffer(), HostBuffer::output(input.len() / 2)];
        (buffers, [false, true].map(|adds| fold::Fold { count: input.len() / 4, beta: BETA, adds }.launch()).into())
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        self.blueprint(input)?.output
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let (mut odd_parts, mut results) = (Vec::new(), Vec::new());
        for (pair, x) in input.as_chunks::<2>().0.chunks(2).zip(coset(1, input.len() / 2).into_iter().step_by(2)) {
            let [low, high] = [pair[0], pair[1]].map(Quadratic);
            let odd = low.minus(high).scaled(inverse(x));
            let folded = low.plus(high).plus(BETA.times(odd)).scaled(inverse(2));
            odd_parts.push(odd);
            results.push(folded.plus(BETA.power(2).times(folded)));
        }
        let mut blueprint = Blueprint { output: Some(words_of(results)), ..Blueprint::default() };
        blueprint.stage("odd", Value::Canonical, words_of(odd_parts.repeat(2)));
        Some(blueprint)
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(self.items().few)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(self.items().few)
    }
}
