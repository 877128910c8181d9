//! A set of slots that shares its storage with the sets that it was made from.
//!
//! Liveness needs a set for every basic block. A kernel can have tens of thousands of blocks and as many live slots,
//! but the sets of neighbouring blocks differ in only a few. A set is therefore a tree: a clone shares every node, and
//! a change copies only the nodes above it. Time and memory then grow with the differences, not with the sets' sizes.

use super::program::Slot;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

const CHILDREN: usize = 4;

/// A subtree with at most this many slots is quicker to walk again than to look up in a table of those that were
/// walked.
const FEW: usize = 16;

#[derive(Clone, Default)]
pub struct SlotSet(Option<Rc<Node>>);

/// A node holds the first 64-bit word of a bit set. The further words go to its children in turn.
#[derive(Clone, Default)]
struct Node {
    bits: u64,
    /// The number of slots in this node and below it.
    len: usize,
    children: [SlotSet; CHILDREN],
}

/// The unions of nodes that have been computed, by the nodes' addresses. Each entry holds both operands and then the
/// result, which keeps the operands from being changed in place or freed.
#[derive(Default)]
pub struct Unions(FxHashMap<[*const Node; 2], [SlotSet; 3]>);

impl SlotSet {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |node| node.len)
    }

    pub fn contains(&self, slot: Slot) -> bool {
        let (mut set, mut word) = (self, slot as usize / 64);
        while let Some(node) = &set.0 {
            let Some(rest) = word.checked_sub(1) else { return node.bits >> (slot % 64) & 1 == 1 };
            (set, word) = (&node.children[rest % CHILDREN], rest / CHILDREN);
        }
        false
    }

    /// Adds `slot` if `present` is true, and otherwise removes it. Returns whether it was in the set before.
    pub fn set(&mut self, slot: Slot, present: bool) -> bool {
        if self.contains(slot) == present {
            return present;
        }
        let (mut set, mut word) = (self, slot as usize / 64);
        loop {
            if !present && set.len() == 1 {
                set.0 = None;
                return true;
            }
            let node = Rc::make_mut(set.0.get_or_insert_default());
            node.len = if present { node.len + 1 } else { node.len - 1 };
            let Some(rest) = word.checked_sub(1) else {
                node.bits ^= 1 << (slot % 64);
                return !present;
            };
            (set, word) = (&mut node.children[rest % CHILDREN], rest / CHILDREN);
        }
    }

    pub fn union(&self, other: &Self, known: &mut Unions) -> Self {
        let (Some(a), Some(b)) = (&self.0, &other.0) else { return Self(self.0.clone().or_else(|| other.0.clone())) };
        let key = [a, b].map(Rc::as_ptr);
        if key[0] == key[1] {
            return self.clone();
        }
        let is_large = a.len.min(b.len) > FEW;
        if is_large && let Some([_, _, union]) = known.0.get(&key) {
            return union.clone();
        }
        let bits = a.bits | b.bits;
        let children: [Self; CHILDREN] = std::array::from_fn(|at| a.children[at].union(&b.children[at], known));
        let len = bits.count_ones() as usize + children.iter().map(Self::len).sum::<usize>();
        let whole = [self, other].into_iter().find(|operand| operand.len() == len).cloned();
        let union = whole.unwrap_or_else(|| Self(Some(Rc::new(Node { bits, len, children }))));
        if is_large {
            known.0.insert(key, [self.clone(), other.clone(), union.clone()]);
        }
        union
    }

    /// Calls `visit` once for each slot that is in any of `sets`, with the tag of the first set that holds it.
    pub fn first_holders<'a>(sets: impl Iterator<Item = (&'a Self, usize)>, mut visit: impl FnMut(Slot, usize)) {
        let (mut seen_nodes, mut seen_bits) = (FxHashSet::default(), FxHashMap::<usize, u64>::default());
        for (set, tag) in sets {
            // Each entry has a subtree, the index of its first word, and the distance between its words.
            let mut pending = vec![(set, 0, 1)];
            while let Some((set, word, stride)) = pending.pop() {
                let Some(node) = set.0.as_ref().filter(|node| node.len <= FEW || seen_nodes.insert(Rc::as_ptr(node)))
                else {
                    continue;
                };
                let seen = seen_bits.entry(word).or_default();
                let mut new = node.bits & !*seen;
                *seen |= new;
                while new != 0 {
                    visit(64 * word as Slot + new.trailing_zeros(), tag);
                    new &= new - 1;
                }
                let children = node.children.iter().zip(1..).filter(|(child, _)| child.0.is_some());
                pending.extend(children.map(|(child, turn)| (child, word + turn * stride, stride * CHILDREN)));
            }
        }
    }
}
