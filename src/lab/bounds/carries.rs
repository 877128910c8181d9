//! Follows each carry from the instruction that sets it to the one that reads it, thread by thread.
//!
//! An instruction whose carry is read loses nothing, and needs no mark. But a branch or a guard may take a thread past
//! the reader:
//!
//! ```text
//! add.cc.u32 low, a, b;
//! @p addc.u32 high, 0, 0;     where p is false, the carry is lost, and so it must be zero
//! ```

use super::ledger::Ledger;
use super::terms::{Term, Terms};
use crate::ptx::ast::Type;

/// The bits that did not fit an instruction's result, and that some lanes of a warp have not used yet: a carry, or the
/// high half of a product.
#[derive(Clone, Copy)]
pub struct Excess {
    pub lanes: u32,
    /// The index of the operation that made them.
    pub at: usize,
    /// That operation's result in unbounded integers, and the type that the result fits if the bits are zero.
    pub exact: (Term, Type),
    /// If the data decides whether the bits are waiting: a term that is 1 where they are.
    pub guard: Option<Term>,
}

/// The unread carries of one warp.
#[derive(Clone, Default)]
pub struct Carries(pub Vec<Excess>);

impl Carries {
    /// Takes `lanes` out of the carries that pass `wanted`, and returns those parts.
    fn take(&mut self, lanes: u32, wanted: impl Fn(&Excess) -> bool) -> Vec<Excess> {
        let mut taken = Vec::new();
        self.0.retain_mut(|carry| {
            if carry.lanes & lanes != 0 && wanted(carry) {
                taken.push(Excess { lanes: carry.lanes & lanes, ..*carry });
                carry.lanes &= !lanes;
            }
            carry.lanes != 0
        });
        taken
    }

    /// Records that `lanes` read the flag. If the data decides their guard, they do so only where the term `guard` is
    /// 1.
    pub fn read(&mut self, terms: &mut Terms, lanes: u32, guard: Option<Term>) {
        let Some(guard) = guard else {
            return self.0.retain_mut(|carry| {
                carry.lanes &= !lanes;
                carry.lanes != 0
            });
        };
        let opposite = terms.not(guard, 1);
        let same = [guard, terms.not(opposite, 1)];
        self.take(lanes, |carry| carry.guard.is_some_and(|waiting| same.contains(&waiting)));
        let rest = self.take(lanes, |carry| carry.guard.is_none());
        self.0.extend(rest.into_iter().map(|carry| Excess { guard: Some(opposite), ..carry }));
    }

    /// Records that `lanes` overwrite the flag or exit, where `guard` is 1. Each carry that they lose must be zero.
    pub fn lose(&mut self, terms: &mut Terms, ledger: &mut Ledger, warp: usize, lanes: u32, guard: Option<Term>) {
        let opposite = guard.map(|guard| terms.not(guard, 1));
        for carry in self.take(lanes, |carry| opposite.is_none() || carry.guard != opposite) {
            ledger.require_no_loss(terms, warp, carry, "it has no @wraps, and this thread may never read its carry");
        }
    }
}
