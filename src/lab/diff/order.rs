//! Collects one value for each time that a thread passes a `@stage` mark, and sorts them into the blueprint's order.
//!
//! Each stage keeps at most one value more than the blueprint has, so an endless loop cannot exhaust the memory.

use crate::ptx::ast::Mark;
use rustc_hash::FxHashMap;

/// A thread: the linear index of its block in the grid, and its linear index in that block.
pub type ThreadId = (u64, usize);

/// One value that a `@stage` mark showed.
pub struct Seen<V> {
    /// The item, such as a transform, from the thread's latest `@item` mark, or else 0.
    item: u64,
    /// How often the thread had already marked this element of this item.
    iteration: u32,
    pub thread_id: ThreadId,
    pub element: u64,
    pub value: V,
}

pub struct Stages<V> {
    /// The name of each stage of the blueprint, and its number of values.
    expected: Vec<(String, usize)>,
    seen: Vec<Vec<Seen<V>>>,
    /// The operand of the latest `@item` mark of each thread.
    items: FxHashMap<ThreadId, u64>,
}

impl<V> Stages<V> {
    pub fn new(expected: Vec<(String, usize)>) -> Self {
        Self { seen: expected.iter().map(|_| Vec::new()).collect(), expected, items: FxHashMap::default() }
    }

    pub fn expected_values(&self) -> usize {
        self.expected.iter().map(|(_, count)| count).sum()
    }

    /// The index of the blueprint stage that `mark` belongs to. For a numbered mark, `is_number` selects the stage's
    /// number.
    pub fn stage_of(&self, mark: &Mark, is_number: impl Fn(u64) -> bool) -> Option<usize> {
        let is_named =
            |(name, _): &(String, _)| mark.kind.names(name).is_some_and(|number| number.is_none_or(&is_number));
        self.expected.iter().position(is_named)
    }

    pub fn start_item(&mut self, thread_id: ThreadId, item: u64) {
        self.items.insert(thread_id, item);
    }

    pub fn push(&mut self, stage: usize, thread_id: ThreadId, element: u64, value: V) {
        if self.seen[stage].len() <= self.expected[stage].1 {
            let item = self.items.get(&thread_id).copied().unwrap_or(0);
            self.seen[stage].push(Seen { item, iteration: 0, thread_id, element, value });
        }
    }

    /// Removes a stage's values, sorted into the blueprint's order: by item, thread and element. If a loop marks the
    /// same element again without a new `@item`, all threads' values of one iteration come before those of the next.
    pub fn take_in_order(&mut self, stage: usize) -> Vec<Seen<V>> {
        let mut seen = std::mem::take(&mut self.seen[stage]);
        let identity = |seen: &Seen<V>| (seen.item, seen.thread_id, seen.element);
        seen.sort_by_key(identity);
        for again in seen.chunk_by_mut(|one, next| identity(one) == identity(next)) {
            again.iter_mut().zip(0..).for_each(|(seen, count)| seen.iteration = count);
        }
        seen.sort_by_key(|seen| (seen.item, seen.iteration));
        seen
    }
}
