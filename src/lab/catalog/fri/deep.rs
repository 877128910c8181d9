//! `fri-deep`: the DEEP quotient of five columns at two points, to which a second launch adds that at one point. An item is one row,
//! and the input is column-major.

use super::{CHALLENGES, check_rows, inverse_distances, words_of};
use crate::device::{LaunchSpec, Limits};
use crate::error::Result;
use crate::field::{Blueprint, Element, Quadratic, Value, to_montgomery};
use crate::lab::catalog::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::ops::fri::deep::{self, Term};
use crate::ops::fri::{MODULE, powers_of};
use crate::ops::strided::reversed;

const COLUMNS: usize = 5;
const TERMS: [Term; 2] =
    [Term { claim: CHALLENGES[1], scale: CHALLENGES[2] }, Term { claim: CHALLENGES[2], scale: CHALLENGES[0] }];

pub struct Deep;

fn weights() -> Vec<Quadratic> {
    powers_of(CHALLENGES[2], COLUMNS)
}

impl BuiltIn for Deep {
    fn name(&self) -> String {
        "fri-deep".into()
    }

    fn module_name(&self) -> String {
        MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: COLUMNS, few: 64, many: 1 << 18 }
    }

    fn check_item_count(&self, rows: usize) -> Result<()> {
        check_rows(rows)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let (rows, weights) =
            (input.len() / COLUMNS, Vec::from_iter(words_of(weights()).into_iter().map(to_montgomery)));
        let inverses =
            |point: usize| HostBuffer::new(Role::Const, &words_of(inverse_distances(CHALLENGES[point], rows)));
        let [matrix, weights] = [HostBuffer::new(Role::In, input), HostBuffer::new(Role::Const, &weights)];
        let launch =
            |terms, adds| deep::Deep { log_rows: rows.ilog2(), columns: COLUMNS, height: rows, terms, adds }.launch();
        let launches = vec![launch(&TERMS, false), launch(&TERMS[..1], true)];
        (vec![matrix, weights, HostBuffer::output(2 * rows), inverses(0), inverses(1)], launches)
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        self.blueprint(input)?.output
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let (rows, weights) = (input.len() / COLUMNS, weights());
        let combine = |row| {
            Quadratic::sum(weights.iter().zip(input.chunks(rows)).map(|(weight, column)| weight.scaled(column[row])))
        };
        let (combined, inverses) =
            (Vec::from_iter((0..rows).map(combine)), [0, 1].map(|at| inverse_distances(CHALLENGES[at], rows)));
        let total = |row: usize| {
            let term = |at: usize| TERMS[at].claim.minus(TERMS[at].scale.times(combined[row])).times(inverses[at][row]);
            Quadratic::sum([0, 1, 0].into_iter().map(term))
        };
        let output = Some(words_of((0..rows).map(|at| total(reversed(at, rows.ilog2())))));
        let mut blueprint = Blueprint { output, ..Blueprint::default() };
        blueprint.stage("combined", Value::Canonical, words_of(combined.repeat(2)));
        Some(blueprint)
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(self.items().few)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(self.items().few)
    }
}
