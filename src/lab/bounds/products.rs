//! Checks that a carry chain which adds the low half of a product also computes its high half.
//!
//! `mad.lo.cc` needs no mark if its carry is read. But that carry comes from the addition alone, so the rest of the
//! product is lost unless another instruction takes it, before or after:
//!
//! ```text
//! mad.lo.cc.u32 low, x, y, low;
//! madc.hi.u32 high, x, y, high;     with `addc` here instead, x * y must fit in 32 bits
//! ```
//!
//! With `--unmarked`, a `mul.lo` that may wrap is followed in the same way.

use super::carries::Excess;
use super::interval::Interval;
use super::ledger::Ledger;
use super::needs::Need;
use super::report::Policy;
use super::terms::{Term, Terms};
use crate::ptx::ast::Type;
use crate::ptx::isa::{Op, Pure};
use rustc_hash::FxHashMap;

/// The first and the last word of each factor of a product, sorted, and the guard if that depends on the data.
type Key = ([[Term; 2]; 2], Option<Term>);

/// The products of one warp.
#[derive(Clone, Default)]
pub struct Products {
    /// The lanes that have computed the high half of each product.
    highs: FxHashMap<Key, u32>,
    /// The products of which a chain has added the low half.
    lows: Vec<(Key, Excess)>,
}

impl Products {
    /// Records that `lanes` execute the ledger's current instruction on `words`, wherever `guard` is 1. `exact` is
    /// its result in unbounded integers.
    pub fn note(
        &mut self,
        terms: &mut Terms,
        ledger: &Ledger,
        (pure, words, exact): (Pure, &[Term], Option<(Term, Type)>),
        lanes: u32,
        guard: Option<Term>,
    ) {
        use Op::*;
        if ledger.policy == Policy::Values {
            return;
        }
        let is_unmarked = pure.op() == MulLo && ledger.policy == Policy::Unmarked && ledger.need() == Need::Mark;
        let wraps = exact.filter(|&(term, ty)| is_unmarked && !terms[term].range.is_within(Interval::of(ty)));
        let is_low = wraps.is_some() || matches!(pure.op(), MadLoCc | MadcLoCc) && ledger.need() == Need::CarryRead;
        if !is_low && !matches!(pure.op(), MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc | MulWide | MadWide) {
            return;
        }
        let (ty, width) = (pure.ty(), pure.signature().inputs[0].words());
        let operands = [&words[..width], &words[width..2 * width]];
        let mut factors = operands.map(|words| [words[0], words[width - 1]]);
        factors.sort_unstable();
        if !is_low {
            *self.highs.entry((factors, guard)).or_default() |= lanes;
            // The high half usually follows at once, which keeps the list short.
            self.lows.pop_if(|(key, low)| *key == (factors, guard) && low.lanes & !lanes == 0);
        } else if words[..2 * width].iter().any(|&word| terms.known(word).is_none()) {
            let [a, b] = operands.map(|words| terms.read(words, ty));
            let exact = wraps.unwrap_or_else(|| (terms.mul(a, b), ty));
            self.lows.push(((factors, guard), Excess { lanes, at: ledger.at, exact, guard }));
        }
    }

    /// Records that `lanes` exit. Each product whose high half they have not computed must fit its low half.
    pub fn exit(&mut self, terms: &mut Terms, ledger: &mut Ledger, warp: usize, lanes: u32) {
        let why = match ledger.policy {
            Policy::Marks | Policy::Values => {
                "it has no @wraps, and this thread never computes the high half of its product"
            }
            Policy::Unmarked => "it may wrap, and this thread never computes the high half of the product",
        };
        let taken = |key: Key| self.highs.get(&key).copied().unwrap_or(0);
        self.lows.retain_mut(|((factors, guard), low)| {
            low.lanes &= !(taken((*factors, None)) | taken((*factors, *guard)));
            if low.lanes & lanes != 0 && !ledger.has_ended {
                ledger.require_no_loss(terms, warp, Excess { lanes: low.lanes & lanes, ..*low }, why);
            }
            low.lanes &= !lanes;
            low.lanes != 0
        });
    }
}
