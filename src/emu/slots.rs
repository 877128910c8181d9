//! Lets values whose lifetimes do not overlap share a slot.
//!
//! Slots are shared by linear-scan register allocation. This is correct however a warp diverges, because liveness holds
//! for each thread separately and an operation writes only the lanes that execute it.

use super::flow::LiveBlock;
use super::program::{Code, Slot};
use super::slot_set::SlotSet;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Renumbers the slots so that values whose lifetimes do not overlap share a slot.
pub fn reuse(code: &mut Code, blocks: &[LiveBlock]) {
    // For each slot, the first and the last operation at which it is live.
    let mut spans: Vec<Option<(usize, usize)>> = vec![None; code.slots];
    let mut written = vec![false; code.slots];
    let mut cover = |slot: Slot, at: usize| {
        let span = spans[slot as usize].get_or_insert((at, at));
        *span = (span.0.min(at), span.1.max(at));
    };
    for (at, operation) in code.operations.iter().enumerate() {
        operation.reads().chain(operation.outputs.iter().copied()).for_each(|slot| cover(slot, at));
        operation.outputs.iter().for_each(|&slot| written[slot as usize] = true);
    }
    let borders =
        blocks.iter().flat_map(|block| [(&block.live_in, block.range.start), (&block.live_out, block.range.end - 1)]);
    SlotSet::first_holders(borders.clone(), &mut cover);
    SlotSet::first_holders(borders.rev(), &mut cover);

    // A slot that is never written, such as a preset, is live for the whole program.
    let span_of =
        |(old, span): (usize, &Option<_>)| span.map(|span| (if written[old] { span } else { (0, usize::MAX) }, old));
    let mut order: Vec<_> = spans.iter().enumerate().filter_map(span_of).collect();
    order.sort_unstable();
    let (mut renamed, mut count) = (vec![None; code.slots], 0);
    let (mut busy, mut free) = (BinaryHeap::new(), Vec::new());
    for ((start, end), old) in order {
        while let Some(&Reverse((until, slot))) = busy.peek()
            && until < start
        {
            busy.pop();
            free.push(slot);
        }
        let slot = free.pop().unwrap_or(count);
        count = count.max(slot + 1);
        busy.push(Reverse((end, slot)));
        renamed[old] = Some(slot);
    }

    for operation in &mut code.operations {
        let guard = operation.guard.as_mut().map(|guard| &mut guard.slot);
        for slot in operation.inputs.iter_mut().chain(&mut operation.outputs).chain(guard) {
            *slot = renamed[*slot as usize].expect("a slot that is used has a span");
        }
    }
    code.presets = code.presets.iter().filter_map(|(&preset, &old)| Some((preset, renamed[old as usize]?))).collect();
    code.slots = count as usize;
}
