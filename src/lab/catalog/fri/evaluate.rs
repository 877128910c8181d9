//! `fri-evaluate`: the barycentric sums of five columns. An item is one row, and the input is column-major.

use super::{CHALLENGES, SHIFT, check_rows, coset, inverse_distances, words_of};
use crate::device::{LaunchSpec, Limits};
use crate::emu::LANES;
use crate::error::Result;
use crate::field::{Blueprint, Element, Quadratic, Value};
use crate::lab::catalog::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::ops::fri::MODULE;
use crate::ops::fri::evaluate::{self, GROUP};

const COLUMNS: usize = 5;

pub struct Evaluate;

fn evaluation(input: &[u64]) -> evaluate::Evaluate {
    let rows = input.len() / COLUMNS;
    evaluate::Evaluate { rows, columns: COLUMNS, height: rows, point: CHALLENGES[0] }
}

impl BuiltIn for Evaluate {
    fn name(&self) -> String {
        "fri-evaluate".into()
    }

    fn module_name(&self) -> String {
        MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: COLUMNS, few: 128, many: 1 << 18 }
    }

    fn check_item_count(&self, rows: usize) -> Result<()> {
        check_rows(rows)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let evaluation = evaluation(input);
        let inverses = HostBuffer::new(Role::Const, &words_of(inverse_distances(evaluation.point, evaluation.rows)));
        (
            vec![HostBuffer::new(Role::In, input), inverses, HostBuffer::output(evaluation.sum_words())],
            vec![evaluation.launch()],
        )
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        self.blueprint(input)?.output
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let evaluation @ evaluate::Evaluate { rows, point, .. } = evaluation(input);
        let weights =
            inverse_distances(point, rows).into_iter().zip(coset(SHIFT, rows)).map(|(inverse, x)| inverse.scaled(x));
        let (weights, shares) = (Vec::from_iter(weights), evaluation.shares());
        let of_lane = |share: usize, lane: usize, column: usize| {
            let its_rows = (LANES * share + lane..rows).step_by(LANES * shares);
            Quadratic::sum(its_rows.map(|row| weights[row].scaled(input[column.min(COLUMNS - 1) * rows + row])))
        };
        let (mut lanes, mut sums) = (Vec::new(), Vec::new());
        for share in 0..shares {
            for first in (0..COLUMNS).step_by(GROUP) {
                lanes.extend((0..LANES * GROUP).map(|at| of_lane(share, at / GROUP, first + at % GROUP)));
            }
            sums.extend((0..COLUMNS).map(|column| Quadratic::sum((0..LANES).map(|lane| of_lane(share, lane, column)))));
        }
        let mut blueprint = Blueprint { output: Some(words_of(sums)), ..Blueprint::default() };
        blueprint.stage("lanes", Value::Canonical, words_of(lanes));
        Some(blueprint)
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(self.items().few)
    }

    fn value_proof(&self) -> ValueProof {
        // Each lane then adds up two rows.
        ValueProof::linear(2 * LANES)
    }
}
