//! Basic blocks, and which slots are live between them.

use super::program::{Action, Operation, Slot};
use std::collections::HashSet;
use std::ops::Range;

/// The runs of operations that are entered only at the top and left only at the bottom.
pub fn basic_blocks(operations: &[Operation]) -> Vec<Range<usize>> {
    let mut starts = vec![0, operations.len()];
    for (index, operation) in operations.iter().enumerate() {
        match operation.action {
            Action::Branch(target) => starts.extend([target, index + 1]),
            Action::Exit => starts.push(index + 1),
            _ => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// A basic block, and the slots whose values may still be read after it.
pub struct LiveBlock {
    pub range: Range<usize>,
    pub live_in: HashSet<Slot>,
    pub live_out: HashSet<Slot>,
}

/// The liveness of every slot that is ever written. The others, such as presets, never change.
pub fn liveness(operations: &[Operation]) -> Vec<LiveBlock> {
    let ranges = basic_blocks(operations);
    let block_at = |start: usize| ranges.partition_point(|range| range.start < start);
    let changes: HashSet<Slot> = operations.iter().flat_map(|operation| &operation.outputs).copied().collect();
    let mut predecessors = vec![Vec::new(); ranges.len()];
    let (mut written, mut pending) = (Vec::new(), Vec::new());
    for (block, range) in ranges.iter().enumerate() {
        let last = &operations[range.end - 1];
        if let Action::Branch(target) = last.action {
            predecessors[block_at(target)].push(block);
        }
        if block + 1 < ranges.len()
            && (last.guard.is_some() || !matches!(last.action, Action::Branch(_) | Action::Exit))
        {
            predecessors[block + 1].push(block);
        }
        let mut own = HashSet::<Slot>::new();
        for operation in &operations[range.clone()] {
            pending.extend(
                operation
                    .reads()
                    .filter(|slot| changes.contains(slot) && !own.contains(slot))
                    .map(|slot| (block, slot)),
            );
            own.extend(&operation.outputs);
        }
        written.push(own);
    }

    let mut blocks: Vec<_> = ranges
        .into_iter()
        .map(|range| LiveBlock { range, live_in: HashSet::new(), live_out: HashSet::new() })
        .collect();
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
