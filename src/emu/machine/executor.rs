//! The context in which a warp executes one operation that is not arithmetic.

use super::{cluster::Cluster, warp::Warp};
use crate::emu::program::{Address, Location, Operation};
use crate::emu::{domain::Domain, fault::Stepped, lanes::LANES};
use crate::ptx::ast::Type;
use crate::ptx::isa::{Op, Pure};

/// One operation, as the cluster's current warp executes it. The sibling modules add a method for each kind of action.
pub struct Executor<'a, 'grid, D: Domain, G> {
    pub cluster: &'a mut Cluster<'grid, D>,
    pub operation: &'a Operation,
    /// The lanes that execute the operation. There is at least one.
    pub active: u32,
    pub global: &'a G,
}

impl<D: Domain, G> Executor<'_, '_, D, G> {
    /// The warp that executes the operation.
    pub fn warp(&mut self) -> &mut Warp<D> {
        &mut self.cluster.warps[self.cluster.current]
    }

    /// The bits of input number `input` in one lane, or a fault if the domain does not know them.
    #[inline(always)]
    pub fn known(&self, input: usize, lane: usize) -> Stepped<u32> {
        self.cluster.warps[self.cluster.current].known(self.operation.inputs[input], lane)
    }

    /// Whether the whole warp executes the operation, with the same inputs in every lane.
    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        let rows = &self.cluster.warps[self.cluster.current].rows;
        let is_alike = |bits: [u32; LANES]| bits.iter().fold(0, |differs, word| differs | (word ^ bits[0])) == 0;
        self.active == u32::MAX
            && self.operation.inputs.iter().all(|&slot| rows[slot as usize].known::<D>().is_some_and(is_alike))
    }

    /// Gives every lane the outputs of lane 0.
    #[inline(always)]
    pub fn broadcast(&mut self) {
        for &slot in &self.operation.outputs {
            let row = &mut self.warp().rows[slot as usize].0;
            *row = [row[0]; LANES];
        }
    }

    /// The 64-bit value in the inputs `first` and `first + 1` of one lane.
    #[inline(always)]
    pub fn base(&self, first: usize, lane: usize) -> Stepped<u64> {
        Ok(u64::from(self.known(first + 1, lane)?) << 32 | u64::from(self.known(first, lane)?))
    }

    /// The location that `address` refers to with this `base`. It has not been checked.
    #[inline(always)]
    pub fn resolve(&self, address: Address, base: u64) -> Location {
        self.cluster.grid.placement.locate(address, base, self.cluster.rank(self.cluster.current))
    }

    /// Writes one lane's outputs, in order. Surplus words are ignored.
    #[inline(always)]
    pub fn set_outputs(&mut self, lane: usize, words: &[D::Word]) {
        self.operation.outputs.iter().zip(words).for_each(|(&slot, &word)| self.warp().set(slot, lane, word));
    }

    /// Computes one word with a pure instruction. Going through the domain makes this work for unknown words too.
    pub fn apply(&mut self, op: Op, ty: Type, inputs: &[D::Word]) -> D::Word {
        self.cluster.domain.apply(Pure::of(op, ty).expect("the machine uses forms that exist"), inputs)[0]
    }
}
