//! Cuts a circuit into kernels of bounded length, so that the time to compile it grows only in proportion to its size.
//!
//! The nodes are visited depth first, one constraint after another, and a new kernel starts whenever one is full. If it needs a value
//! from an earlier kernel, it computes that again where this is cheap. Otherwise the earlier kernel leaves the value in a *slot* of
//! global memory. So even a single constraint may span many kernels.

use super::circuit::{Circuit, Id};

/// The steps after which a kernel is full. This bounds the time that the driver takes to compile one kernel.
const KERNEL_STEPS: usize = 512;
/// A value is computed again if its expression, written out as a tree, has at most this many nodes.
const CHEAP_NODES: usize = 12;
/// The first slots hold the two coefficients of the sum so far.
pub const SUM_SLOTS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Compute(Id),
    /// Fetches the value from its slot.
    Load(Id),
    /// Adds the constraint with this index to the sum.
    Add(usize),
}

#[derive(Debug)]
pub struct Schedule {
    pub kernels: Vec<Vec<Step>>,
    /// The slot of each node that some kernel loads. The kernel that computes it stores it there.
    pub slots: Vec<Option<usize>>,
    /// The number of slots that each row needs.
    pub slot_count: usize,
}

impl Schedule {
    pub fn new(Circuit { nodes, constraints, factor }: &Circuit) -> Self {
        let mut sizes = Vec::<usize>::with_capacity(nodes.len());
        for node in nodes {
            sizes.push(node.operands().iter().fold(1, |size, &operand| size.saturating_add(sizes[operand])));
        }
        // For each node, the last kernel that has its value.
        let (mut kernels, mut last_kernel) = (vec![Vec::new()], vec![None; nodes.len()]);
        let mut is_loaded = vec![false; nodes.len()];
        for (index, &root) in constraints.iter().chain([factor]).enumerate() {
            let mut pending = vec![root];
            while let Some(&id) = pending.last() {
                if kernels.last().is_some_and(|steps| steps.len() >= KERNEL_STEPS) {
                    kernels.push(Vec::new());
                }
                let current = kernels.len() - 1;
                let missing = nodes[id].operands().iter().find(|&&operand| last_kernel[operand] != Some(current));
                match (last_kernel[id], missing) {
                    (Some(kernel), _) if kernel == current => {}
                    (Some(_), _) if sizes[id] > CHEAP_NODES => {
                        kernels[current].push(Step::Load(id));
                        is_loaded[id] = true;
                    }
                    (_, Some(&operand)) => {
                        pending.push(operand);
                        continue;
                    }
                    (_, None) => kernels[current].push(Step::Compute(id)),
                }
                last_kernel[id] = Some(current);
                pending.pop();
            }
            kernels.last_mut().expect("there is one").extend((index < constraints.len()).then_some(Step::Add(index)));
        }

        let mut slot_count = if kernels.len() > 1 { SUM_SLOTS } else { 0 };
        let (mut slots, mut free) = (vec![None; nodes.len()], Vec::new());
        for (kernel, steps) in kernels.iter().enumerate() {
            for step in steps {
                match *step {
                    Step::Compute(id) if is_loaded[id] => {
                        slots[id] = Some(free.pop().unwrap_or(slot_count));
                        slot_count += usize::from(slots[id] == Some(slot_count));
                    }
                    Step::Load(id) if last_kernel[id] == Some(kernel) => free.extend(slots[id]),
                    _ => {}
                }
            }
        }
        Self { kernels, slots, slot_count }
    }
}
