//! `ntt32`: the NTT of 32 points that is written wholly in PTX. Each thread does one transform.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::device::{Geometry, LaunchSpec, Limits};
use crate::field::{Blueprint, tester_root};
use crate::ops::ntt::ntt1024::blueprint;
use crate::ops::ntt::reference;

const POINTS: usize = 32;
const THREADS: u32 = 64;

pub struct Ntt32;

impl BuiltIn for Ntt32 {
    fn name(&self) -> String {
        "ntt32".into()
    }

    fn items(&self) -> Items {
        Items { words: POINTS, few: 100, many: Items::MAIN_JOB_WORDS / POINTS }
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let count = (input.len() / POINTS) as u32;
        let launch = LaunchSpec::new("ntt32", Geometry::linear(count.div_ceil(THREADS), THREADS, 0));
        (vec![HostBuffer::new(Role::InOut, input)], vec![launch.buffers([0]).value(count)])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        Some(reference::batch(input, POINTS, tester_root(POINTS.ilog2())))
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        Blueprint::of_items(input, POINTS, blueprint::ntt32)
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(self.items().few)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(THREADS as usize / 2)
    }
}
