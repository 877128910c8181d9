//! `ntt1024-*`: the kernels of `tester`, each in its three modes.

use super::companions::Crowded;
use super::{BuiltIn, HostBuffer, Items, RangeProof, Requirements, Role, Unknown, ValueProof, Values, boxed};
use crate::device::{LaunchSpec, Limits};
use crate::field::Blueprint;
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Design, EXCERPT_BYTES, Family, POINTS, blueprint, root};
use crate::ops::ntt::reference;

pub struct Ntt1024 {
    pub design: &'static Design,
    pub mode: Mode,
}

impl Ntt1024 {
    pub fn all() -> impl Iterator<Item = Self> {
        Design::ALL.iter().flat_map(|design| Mode::ALL.map(|mode| Self { design, mode }))
    }
}

impl BuiltIn for Ntt1024 {
    fn name(&self) -> String {
        self.mode.qualify(self.design.name)
    }

    fn module_name(&self) -> String {
        self.design.module_name(self.mode)
    }

    fn items(&self) -> Items {
        Items { words: POINTS, few: 4, many: Items::MAIN_JOB_WORDS / POINTS }
    }

    fn launches(&self, limits: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let count = input.len() / POINTS;
        let buffers = vec![
            HostBuffer::new(Role::InOut, input),
            HostBuffer::new(Role::Const, &self.design.family.table()),
            HostBuffer::new(Role::Const, &[0]),
            HostBuffer::output(count * EXCERPT_BYTES as usize / 8),
        ];
        (buffers, vec![self.design.launch(count as u32, limits.multiprocessors)])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        (self.mode == Mode::Full).then(|| reference::batch(input, POINTS, root()))
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        let of_transform = |input: &[u64]| match self.design.family {
            Family::Tuned => blueprint::tuned(input, self.design.lifts),
            Family::Classic => blueprint::classic(input),
        };
        (self.mode == Mode::Full).then(|| Blueprint::of_items(input, POINTS, of_transform))?
    }

    fn range_proof(&self) -> RangeProof {
        if self.mode == Mode::DataOnly { RangeProof::NO_ARITHMETIC } else { RangeProof::WithItems(1) }
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(1).in_mode(self.mode)
    }

    fn companions(&self) -> Vec<Box<dyn BuiltIn>> {
        let crowded = Crowded { kernel: Self { ..*self }, items: self.design.warps as usize + 2 };
        boxed((self.mode == Mode::Full).then_some(crowded))
    }

    fn unknown_constants(&self, _: &Limits, _: &[u64]) -> Vec<Unknown> {
        vec![Unknown { buffer: 1, bytes: 0..u64::MAX, values: Values::Any }]
    }

    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        (self.mode == Mode::Full).then(|| Box::new(Self { mode: Mode::ComputeOnly, ..*self }) as _)
    }

    fn requirements(&self) -> Requirements {
        Requirements::of(self.design.sm, &self.design.launch(1, 1))
    }

    fn is_persistent(&self) -> bool {
        true
    }
}
