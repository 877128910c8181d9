//! Decodes the instructions with which the blocks of a cluster meet, and address each other's shared memory.

use super::decoder::Decoder;
use super::syntax::{Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, RANK_SHIFT};
use crate::ptx::ast::{Function, Operand, Type};
use crate::ptx::isa::Op;

/// Whether a kernel needs [ranks](RANK_SHIFT) in its shared addresses. Without them, those addresses are constants.
pub fn uses_ranks(kernel: &Function) -> bool {
    kernel
        .instructions()
        .any(|instruction| ["mapa", "getctarank"].iter().any(|name| instruction.opcode.starts_with(name)))
}

impl Decoder<'_> {
    /// `barrier.cluster.arrive` and `barrier.cluster.wait`.
    pub fn cluster_barrier(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        exactly::<0>(operands)?;
        suffixes.has("aligned");
        let relaxed = suffixes.any_of(&["relaxed", "release", "acquire"]) == Some("relaxed");
        let steps = [("arrive", Action::ClusterArrive { relaxed }), ("wait", Action::ClusterWait)];
        suffixes.choice(&steps).map_or_else(unsupported, |action| {
            self.emit(action, Vec::new(), Vec::new());
            Ok(())
        })
    }

    /// `mapa`, which `writes` a rank into an address, or `getctarank`, which reads it.
    pub fn rank_in_address(&mut self, writes: bool, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        suffixes.space();
        let bits = suffixes.ty()?.bits;
        let [one, start, length] = [1, RANK_SHIFT, 32 - RANK_SHIFT].map(|value| self.constant(value));
        if writes {
            let [result, address, rank] = exactly(operands)?;
            // A rank that does not fit stays too large for any cluster.
            let limited = vec![self.input(rank, 32)?[0], self.constant((u32::MAX >> RANK_SHIFT) - 1)];
            let rank = self.temporary(Op::Min, Type::U32, limited)[0];
            let (field, mut address) =
                (self.temporary(Op::Add, Type::U32, vec![rank, one])[0], self.input(address, bits)?);
            address[0] = self.temporary(Op::Bfi, Type::B32, vec![field, address[0], start, length])[0];
            self.output(result, bits).map(|result| self.copy(&address, &result))
        } else {
            let [result, address] = exactly(operands)?;
            let address = self.input(address, bits)?[0];
            let field = self.temporary(Op::Bfe, Type::U32, vec![address, start, length])[0];
            self.output(result, 32).map(|result| self.compute(Op::Sub, Type::U32, vec![field, one], result))
        }
    }
}
