//! Control-flow analysis of a program's operations: basic blocks, successors and the liveness of slots.

use super::program::{Flow, Operation};
use super::slot_set::{SlotSet, Unions};
use std::collections::BTreeSet;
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

/// Removes each operation whose entry in `keep` is false, and renumbers the branch targets.
pub fn remove_operations(operations: &mut Vec<Operation>, keep: &[bool]) {
    let new_index: Vec<_> =
        keep.iter().scan(0, |kept, &keep| Some(std::mem::replace(kept, *kept + usize::from(keep)))).collect();
    operations.iter_mut().for_each(|operation| operation.action.retarget(&new_index));
    let mut keep = keep.iter();
    operations.retain(|_| keep.next() == Some(&true));
}

/// A basic block, with the slots that are live at its start and at its end. A slot is live if its current value may
/// still be read.
pub struct LiveBlock {
    pub range: Range<usize>,
    pub live_in: SlotSet,
    pub live_out: SlotSet,
}

/// Orders the nodes of a graph so that each comes after its successors, except along the edges that close loops.
fn postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; successors.len()]);
    // Each entry has a node, and whether its successors have been visited.
    let mut stack: Vec<_> = (0..successors.len()).rev().map(|node| (node, false)).collect();
    while let Some((node, finished)) = stack.pop() {
        if finished {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            stack.extend(successors[node].iter().map(|&next| (next, false)));
        }
    }
    order
}

/// Returns a function that turns the slots that are live after an operation into those that are live before it. It
/// leaves out the slots that none of `operations` writes.
fn step_back(operations: &[Operation]) -> impl Fn(&mut SlotSet, &Operation) {
    let mut written = SlotSet::default();
    operations.iter().flat_map(|operation| &operation.outputs).for_each(|&slot| _ = written.set(slot, true));
    move |live, operation| {
        let overwritten = operation.outputs.iter().filter(|&&slot| operation.reads().all(|read| read != slot));
        overwritten.for_each(|&slot| _ = live.set(slot, false));
        operation.reads().filter(|&slot| written.contains(slot)).for_each(|slot| _ = live.set(slot, true));
    }
}

/// Computes the live slots of each basic block. Slots that no operation writes, such as presets, are left out.
pub fn liveness(operations: &[Operation]) -> Vec<LiveBlock> {
    let ranges = basic_blocks(operations);
    let block_at = |start: usize| ranges.partition_point(|range| range.start < start);
    let later: Vec<Vec<_>> =
        ranges.iter().map(|range| successors(operations, range.end - 1).map(block_at).collect()).collect();
    let order = postorder(&later);
    // The predecessors of each block, as positions in `order`.
    let mut earlier = vec![Vec::new(); ranges.len()];
    for (position, &block) in order.iter().enumerate() {
        later[block].iter().for_each(|&next| earlier[next].push(position));
    }

    let empty = |range| LiveBlock { range, live_in: SlotSet::default(), live_out: SlotSet::default() };
    let mut blocks: Vec<_> = ranges.into_iter().map(empty).collect();
    let (step_back, mut unions) = (step_back(operations), Unions::default());
    // Sweep over the blocks in order, and again over those whose successors have changed, until none is left. Every
    // other sweep goes backwards, because a chain of overlapping loops would otherwise need one sweep for each loop.
    let (mut pending, mut cursor, mut ascends) = (BTreeSet::from_iter(0..order.len()), 0, true);
    while !pending.is_empty() {
        let next = if ascends { pending.range(cursor..).next() } else { pending.range(..=cursor).next_back() };
        let Some(&position) = next else {
            ascends = !ascends;
            continue;
        };
        pending.remove(&position);
        cursor = position;
        let index = order[position];
        let mut live =
            later[index].iter().fold(SlotSet::default(), |live, &next| live.union(&blocks[next].live_in, &mut unions));
        let block = &mut blocks[index];
        block.live_out = live.clone();
        operations[block.range.clone()].iter().rev().for_each(|operation| step_back(&mut live, operation));
        // A block's set only ever grows, so its size shows whether it has changed.
        if live.len() > block.live_in.len() {
            pending.extend(&earlier[index]);
        }
        block.live_in = live;
    }
    blocks
}

/// The largest number of slots that are live at the same time, not counting presets.
pub fn most_live(operations: &[Operation]) -> usize {
    let (step_back, mut most) = (step_back(operations), 0);
    for LiveBlock { range, live_out: mut live, .. } in liveness(operations) {
        for operation in operations[range].iter().rev() {
            step_back(&mut live, operation);
            most = most.max(live.len());
        }
    }
    most
}
