//! Control-flow analysis of a program's operations: basic blocks, successors and the liveness of slots.

use super::program::{Flow, Operation, Slot};
use std::collections::HashSet;
use std::ops::Range;

/// Splits the operations into basic blocks: ranges that are entered only at the start and left only at the end.
pub fn basic_blocks(operations: &[Operation]) -> Vec<Range<usize>> {
    let mut starts = vec![0, operations.len()];
    for (index, operation) in operations.iter().enumerate() {
        match operation.action.flow() {
            Flow::Next => {}
            Flow::Jump(target) => starts.extend([target, index + 1]),
            Flow::Stop => starts.push(index + 1),
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// The indexes of the operations that a thread can execute directly after operation `at`.
pub fn successors(operations: &[Operation], at: usize) -> impl Iterator<Item = usize> + use<> {
    let Operation { action, guard, .. } = operations[at];
    let next = (at + 1 < operations.len()).then_some(at + 1);
    // Lanes whose guard is false skip the action, whatever it is.
    let successors = match action.flow() {
        Flow::Next => [None, next],
        Flow::Jump(target) => [Some(target), guard.and(next)],
        Flow::Stop => [None, guard.and(next)],
    };
    successors.into_iter().flatten()
}

/// A basic block, with the slots that are live at its start and at its end. A slot is live if its current value may
/// still be read.
pub struct LiveBlock {
    pub range: Range<usize>,
    pub live_in: HashSet<Slot>,
    pub live_out: HashSet<Slot>,
}

/// Computes the live slots of each basic block. Slots that no operation writes, such as presets, are left out.
pub fn liveness(operations: &[Operation]) -> Vec<LiveBlock> {
    let ranges = basic_blocks(operations);
    let block_at = |start: usize| ranges.partition_point(|range| range.start < start);
    let changes: HashSet<Slot> = operations.iter().flat_map(|operation| &operation.outputs).copied().collect();
    let mut predecessors = vec![Vec::new(); ranges.len()];
    let (mut written, mut pending) = (Vec::new(), Vec::new());
    for (block, range) in ranges.iter().enumerate() {
        successors(operations, range.end - 1).for_each(|next| predecessors[block_at(next)].push(block));
        let mut written_here = HashSet::<Slot>::new();
        for operation in &operations[range.clone()] {
            let from_earlier = operation.reads().filter(|slot| changes.contains(slot) && !written_here.contains(slot));
            pending.extend(from_earlier.map(|slot| (block, slot)));
            written_here.extend(&operation.outputs);
        }
        written.push(written_here);
    }

    let empty = |range| LiveBlock { range, live_in: HashSet::new(), live_out: HashSet::new() };
    let mut blocks: Vec<_> = ranges.into_iter().map(empty).collect();
    while let Some((block, slot)) = pending.pop() {
        if blocks[block].live_in.insert(slot) {
            for &earlier in &predecessors[block] {
                if blocks[earlier].live_out.insert(slot) && !written[earlier].contains(&slot) {
                    pending.push((earlier, slot));
                }
            }
        }
    }
    blocks
}

/// The largest number of slots that are live at the same time, not counting presets.
pub fn most_live(operations: &[Operation]) -> usize {
    let changes: HashSet<_> = operations.iter().flat_map(|operation| &operation.outputs).collect();
    let mut most = 0;
    for LiveBlock { range, live_out: mut live, .. } in liveness(operations) {
        for operation in operations[range].iter().rev() {
            operation.outputs.iter().for_each(|slot| _ = live.remove(slot));
            live.extend(operation.reads().filter(|slot| changes.contains(slot)));
            most = most.max(live.len());
        }
    }
    most
}
