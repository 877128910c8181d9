//! Evaluates a circuit on the CPU, one node after another for a few rows at a time.

use super::circuit::{MATRICES, Node};
use super::evaluation::Evaluation;
use crate::field::{Element, Quadratic, add, mul, sub};
use crate::ops::fri::points::point_at;
use crate::ops::strided::reversed;
use rayon::prelude::*;
use std::array::from_fn;

/// The rows that share the cost of decoding a node.
const LANES: usize = 16;

impl Evaluation<'_> {
    pub(super) fn on_cpu(&self, matrices: [&[u64]; MATRICES], points: &[u64], result: &mut [u64]) {
        let (circuit, weights) = (&*self.program.circuit, Vec::from_iter(self.weights()));
        let (rows, log_all) = (self.rows(), self.log_rows + self.log_chunks);
        let block = |values: &mut Vec<[u64; LANES]>, first: usize| -> [Quadratic; LANES] {
            let positions: [_; LANES] = from_fn(|lane| (first + lane) % rows);
            let naturals = positions.map(|position| reversed(position, log_all));
            let nexts = naturals.map(|natural| reversed((natural + (1 << self.log_chunks)) % rows, log_all));
            values.clear();
            for node in &circuit.nodes {
                let apply = |[x, y]: [usize; 2], operation: fn(u64, u64) -> u64| {
                    from_fn(|lane| operation(values[x][lane], values[y][lane]))
                };
                let value = match *node {
                    Node::Constant(value) => [value; LANES],
                    Node::Scalar(index) => [self.scalars[index]; LANES],
                    Node::Point => positions.map(|position| point_at(points, self.shift, position)),
                    Node::Periodic(column) => {
                        naturals.map(|natural| self.periodic[natural % self.period() * self.periodic_columns + column])
                    }
                    Node::Cell { matrix, column, is_next } => {
                        let (strides, rows) = (self.matrices[matrix].1, if is_next { nexts } else { positions });
                        rows.map(|row| matrices[matrix][strides.start + row * strides.row + column * strides.column])
                    }
                    Node::Sum(operands) => apply(operands, add),
                    Node::Difference(operands) => apply(operands, sub),
                    Node::Product(operands) => apply(operands, mul),
                };
                values.push(value);
            }
            from_fn(|lane| {
                let terms =
                    weights.iter().zip(&circuit.constraints).map(|(weight, &id)| weight.scaled(values[id][lane]));
                Quadratic::sum(terms).scaled(values[circuit.factor][lane])
            })
        };
        let blocks: Vec<_> = (0..rows).into_par_iter().step_by(LANES).map_init(Vec::new, block).collect();
        result.par_iter_mut().enumerate().with_min_len(1 << 12).for_each(|(at, word)| {
            let (column, row) = (at >> self.log_rows, at % (1 << self.log_rows));
            *word = blocks.as_flattened()[reversed((row << self.log_chunks) + column / 2, log_all)].0[column % 2];
        });
    }
}
