//! `coset-scale`: scales the coefficients of three polynomials for each of four cosets. An item is one row of coefficients.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof, check_rows};
use crate::device::{LaunchSpec, Limits};
use crate::error::Result;
use crate::field::{mul, pow, powers, tester_root};
use crate::ops::ntt::Scale;

const COLUMNS: usize = 3;
const COSETS: usize = 4;

pub struct CosetScale;

fn scale_for(input: &[u64]) -> Scale {
    let log_n = (input.len() / COLUMNS).ilog2();
    let root = tester_root(log_n + COSETS.ilog2());
    Scale { log_n, columns: COLUMNS as u32, cosets: COSETS as u32, shift: 7, root }
}

impl BuiltIn for CosetScale {
    fn name(&self) -> String {
        Scale::MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: COLUMNS, few: 32, many: 1 << 16 }
    }

    fn check_item_count(&self, rows: usize) -> Result<()> {
        check_rows(rows)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let buffers = vec![HostBuffer::new(Role::In, input), HostBuffer::output(COSETS * input.len())];
        (buffers, vec![scale_for(input).launch()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let Scale { log_n, shift, root, .. } = scale_for(input);
        let cosets = input.chunks(1 << log_n).flat_map(|column| (0..COSETS as u64).map(move |coset| (column, coset)));
        let factors = cosets.flat_map(|(column, coset)| column.iter().zip(powers(mul(shift, pow(root, coset)))));
        Some(factors.map(|(&coefficient, factor)| mul(coefficient, factor)).collect())
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(self.items().few)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(self.items().few)
    }
}
