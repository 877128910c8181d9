//! `strided-copy`: turns a row-major matrix of nine columns into a column-major one. An item is one row.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::device::{LaunchSpec, Limits};
use crate::ops::strided::{StridedCopy, Strides};

const COLUMNS: usize = 9;

pub struct Transpose;

impl BuiltIn for Transpose {
    fn name(&self) -> String {
        StridedCopy::MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: COLUMNS, few: 70, many: 1 << 16 }
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let rows = input.len() / COLUMNS;
        let (from, to) = (Strides::row_major(0, COLUMNS), Strides::column_major(0, rows));
        let buffers = vec![HostBuffer::new(Role::In, input), HostBuffer::output(input.len())];
        (buffers, vec![StridedCopy::new(rows, COLUMNS, from, to).launch()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        Some((0..COLUMNS).flat_map(|column| input[column..].iter().step_by(COLUMNS).copied()).collect())
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::Skip("it only moves data")
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::NO_ARITHMETIC
    }
}
