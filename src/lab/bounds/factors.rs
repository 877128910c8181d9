//! In a proof of values, treats a twiddle factor as an unknown, although its bits are known.
//!
//! Each lane multiplies its data by another constant. With those constants in the terms, no two lanes would share a
//! term, and the solver would have to prove the same multiplication again for every factor. So a constant factor of the
//! data becomes one unknown for the whole warp, in a round range that holds every lane's value. What is proved for that
//! unknown holds for the real values, and the [journal](super::journal) says what they are.
//!
//! A constant stays as it is where the code may rely on its bits: if it is a power of two, or if the instruction has
//! never had another.

use super::domain::{State, concrete, get};
use super::interval::Interval;
use super::journal::{Import, Source};
use super::memory::Word;
use super::terms::Term;
use crate::emu::domain::Row;
use crate::emu::program::Slot;
use crate::emu::{LANES, lanes_of};
use crate::field::{P, residue};
use crate::ptx::ast::{Class, Type};
use crate::ptx::isa::{Op, Pure};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The ranges that a factor may get. It gets the first that holds it.
const RANGES: [Interval; 8] = [
    Interval::new(0, 1 << 24),
    Interval::new(-1 << 24, 1 << 24),
    // With this high word, a 64-bit factor is below p.
    Interval::new(0, u32::MAX as i128 - 1),
    Interval::new(0, u32::MAX as i128),
    Interval::new(i32::MIN as i128, i32::MAX as i128),
    Interval::new(0, P as i128 - 1),
    Interval::new(0, u64::MAX as i128),
    Interval::new(i64::MIN as i128, i64::MAX as i128),
];

/// A width in bits, a mask of lanes, and their values.
type LaneValues = (u8, u32, [u64; LANES]);

/// The factors that a run has seen.
#[derive(Default)]
pub struct Factors {
    /// For each site, the one constant by which it has multiplied so far, or `None` if there have been several.
    only: FxHashMap<u32, Option<u64>>,
    /// For each warp of the cluster: the unknown of each factor. The two halves of a product come from two instructions,
    /// which must get the same unknown.
    unknowns: Vec<FxHashMap<LaneValues, Term>>,
}

impl Factors {
    pub fn start_cluster(&mut self, warps: usize) {
        self.unknowns = vec![FxHashMap::default(); warps];
    }
}

/// Whether an instruction multiplies, and if so whether the signs of its factors matter.
fn reads_signs(pure: Pure) -> Option<bool> {
    use Op::*;
    match pure.op() {
        MulLo | MadLo => Some(false),
        MulHi | MadHi | MulWide | MadWide | MadLoCc | MadHiCc | MadcLo | MadcHi | MadcLoCc | MadcHiCc => Some(true),
        _ => None,
    }
}

impl State {
    /// If `lanes` multiply the data by a constant that should be an unknown: the indices of its words among the `inputs`,
    /// and the terms to use for them.
    pub(super) fn unknown_factor(
        &mut self,
        pure: Pure,
        (inputs, rows): (&[Slot], &[Row<Word>]),
        lanes: u32,
    ) -> Option<(Range<usize>, [Term; 2])> {
        let (factors, is_typed) = (self.factors.as_mut().filter(|_| lanes != 0)?, reads_signs(pure)?);
        let (bits, words) = (pure.ty().bits, pure.signature().inputs[0].words());
        let place = match [0, words].map(|first| concrete(rows, &inputs[first..][..words], lanes) == lanes) {
            [true, false] => 0..words,
            [false, true] => words..2 * words,
            _ => return None,
        };
        let mut values = [0; LANES];
        for lane in lanes_of(lanes) {
            let words = inputs[place.clone()].iter().rev().map(|&slot| get(rows, slot, lane).value);
            values[lane] = words.fold(0, |high, word| high << 32 | u64::from(word));
        }
        let (site, first) = (self.ledger.site(), values[lanes.trailing_zeros() as usize]);
        let only = factors.only.entry(site).or_insert(Some(first));
        only.take_if(|only| lanes_of(lanes).any(|lane| values[lane] != *only));
        let signed = Type { class: Class::Signed, bits };
        if only.is_some() || values.iter().all(|&value| signed.value(value).unsigned_abs().count_ones() <= 1) {
            return None;
        }

        let unknowns = &mut factors.unknowns[self.warp];
        let name = 1 << 62 | u64::from(site) << 32 | unknowns.len() as u64;
        let unknown = *unknowns.entry((bits, lanes, values)).or_insert_with(|| {
            let value = |range: Interval, lane: usize| Type::for_range(range.low, bits).value(values[lane]);
            let holds = |&range: &Interval| {
                let ty = if is_typed { pure.ty().as_integer() } else { Type::for_range(range.low, bits) };
                let is_inside = |lane| (range.low..=range.high).contains(&value(range, lane));
                range.is_within(Interval::of(ty)) && lanes_of(lanes).all(is_inside)
            };
            let range = RANGES.into_iter().find(holds).unwrap_or(Interval::of(pure.ty()));
            let unknown = self.terms.unknown(name, range);
            let import = |lane| {
                let source = Source::Factor(residue(value(range, lane)));
                Import { thread: self.warp * LANES + lane, unknown, source }
            };
            self.journal.iter_mut().for_each(|journal| journal.imports.extend(lanes_of(lanes).map(import)));
            unknown
        });
        Some((place, if words == 2 { self.terms.halves(unknown) } else { [unknown; 2] }))
    }
}
