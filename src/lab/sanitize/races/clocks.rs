//! Vector clocks, and the sets of accesses that they stand for.
//!
//! A *clock* has a time for each [agent](super::happens_before) of one cluster. It stands for all the accesses that
//! each agent made before its time.

use crate::emu::program::Scope;
use std::sync::Arc;

/// A time for each agent of one cluster. Agents past the end of the list have time zero.
type Clock = Vec<u32>;

/// Sets `clock` to the element-wise maximum of both clocks.
fn join(clock: &mut Clock, other: &[u32]) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(time, other)| *time = (*time).max(*other));
}

const CHILDREN: usize = 4;

/// A clock for each cluster of a launch.
///
/// When thousands of clusters pass through one counter, each learns the clocks of all the earlier ones. So this is a
/// tree whose nodes are shared with the trees that it was made from, and a union takes time only where its operands
/// differ.
#[derive(Clone, Default)]
pub struct Clocks(Option<Arc<Node>>);

/// A node holds the clock of cluster 0. The further clusters go to its children in turn.
#[derive(Default)]
struct Node {
    clock: Arc<[u32]>,
    children: [Clocks; CHILDREN],
}

impl Clocks {
    fn of_cluster(cluster: u32, clock: &[u32]) -> Self {
        let mut node = Node::default();
        match (cluster as usize).checked_sub(1) {
            Some(rest) => node.children[rest % CHILDREN] = Self::of_cluster((rest / CHILDREN) as u32, clock),
            None => node.clock = clock.into(),
        }
        Self(Some(Arc::new(node)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, cluster: u32) -> &[u32] {
        let (mut tree, mut cluster) = (self, cluster as usize);
        while let Some(node) = &tree.0 {
            let Some(rest) = cluster.checked_sub(1) else { return &node.clock };
            (tree, cluster) = (&node.children[rest % CHILDREN], rest / CHILDREN);
        }
        &[]
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// The element-wise maximum of both. Where that equals an operand, it shares that operand's nodes.
    fn union(&self, other: &Self) -> Self {
        let (Some(one), Some(two), false) = (&self.0, &other.0, self.is(other)) else {
            return Self(self.0.clone().or_else(|| other.0.clone()));
        };
        let covers = |more: &Arc<[u32]>, less: &Arc<[u32]>| {
            Arc::ptr_eq(more, less)
                || more.len() >= less.len() && more.iter().zip(&**less).all(|(more, less)| more >= less)
        };
        let clock = if covers(&two.clock, &one.clock) {
            two.clock.clone()
        } else if covers(&one.clock, &two.clock) {
            one.clock.clone()
        } else {
            let mut clock = one.clock.to_vec();
            join(&mut clock, &two.clock);
            clock.into()
        };
        let children: [Self; CHILDREN] = std::array::from_fn(|at| one.children[at].union(&two.children[at]));
        let is_union = |node: &&Arc<Node>| {
            covers(&node.clock, &clock) && node.children.iter().zip(&children).all(|(old, new)| old.is(new))
        };
        let whole = [two, one].into_iter().find(is_union).cloned();
        Self(Some(whole.unwrap_or_else(|| Arc::new(Node { clock, children }))))
    }
}

/// A set of accesses that are known to be complete.
#[derive(Clone, Default)]
pub struct Seen {
    /// The accesses of this cluster that barriers have ordered.
    pub by_barriers: Clock,
    /// The accesses of any cluster that flags in memory have ordered. They are kept apart, because they count only for
    /// code that [tests](super::tested) a flag.
    pub by_flags: Clocks,
}

impl Seen {
    /// Adds the accesses that an agent of this cluster made before `time`.
    pub fn raise(&mut self, agent: usize, time: u32) {
        self.by_barriers.resize(self.by_barriers.len().max(agent + 1), 0);
        self.by_barriers[agent] = self.by_barriers[agent].max(time);
    }

    pub fn join(&mut self, other: &Self) {
        join(&mut self.by_barriers, &other.by_barriers);
        if !other.by_flags.is_empty() {
            self.by_flags = self.by_flags.union(&other.by_flags);
        }
    }

    /// The same accesses, as another thread learns of them through a flag that a thread of `cluster` has written.
    fn through_flag(&self, cluster: u32) -> Self {
        let of_cluster = if self.by_barriers.is_empty() {
            Clocks::default()
        } else {
            Clocks::of_cluster(cluster, &self.by_barriers)
        };
        Self { by_barriers: Clock::new(), by_flags: of_cluster.union(&self.by_flags) }
    }
}

/// What a fence lets the accesses before it be ordered with.
#[derive(Clone, Copy)]
pub enum Cover {
    /// The threads of the block, through a relaxed write.
    Block,
    /// The threads of the cluster, through a relaxed write.
    Cluster,
    /// All threads, through a relaxed write.
    Device,
    /// Bulk copies, in shared memory.
    SharedProxy,
    /// Bulk copies, in global memory.
    GlobalProxy,
}

impl Cover {
    /// The cover of a fence of each [`Scope`], in order.
    pub const OF_SCOPE: [Self; 3] = [Self::Block, Self::Cluster, Self::Device];
}

/// The number of kinds of [`Cover`].
pub const COVERS: usize = 5;

/// The accesses that happen before some point of a thread.
#[derive(Clone, Default)]
pub struct Knowledge {
    pub all: Seen,
    /// For each [`Cover`], the accesses that also have such a fence between them and this point.
    pub fenced: [Seen; COVERS],
    /// For each [`Scope`], what relaxed reads have observed, and a fence of that scope would acquire.
    pub observed: [Option<Arc<Knowledge>>; 3],
}

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        self.all.join(&other.all);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(fenced, other)| fenced.join(other));
        for (observed, other) in self.observed.iter_mut().zip(&other.observed) {
            let Some(other) = other else { continue };
            let observed = observed.get_or_insert_with(|| other.clone());
            if !Arc::ptr_eq(observed, other) {
                Arc::make_mut(observed).join(other);
            }
        }
    }

    /// What a relaxed read of this knowledge gives: nothing, until a fence whose scope is at least `scope`.
    pub fn observed_in(&self, scope: Scope) -> Self {
        let mut news = Self::default();
        news.observed[scope as usize] = Some(Arc::new(Self { observed: Default::default(), ..self.clone() }));
        news
    }

    /// What a relaxed write or arrival passes on: only what a fence with this cover has released.
    pub fn only_fenced(&self, cover: Cover) -> Self {
        Self { all: self.fenced[cover as usize].clone(), ..self.clone() }
    }

    /// What a thread learns through a flag that a thread of `cluster` has written with this knowledge.
    pub fn through_flag(&self, cluster: u32) -> Self {
        let mut news = Self { all: self.all.through_flag(cluster), ..Self::default() };
        for cover in [Cover::SharedProxy, Cover::GlobalProxy] {
            news.fenced[cover as usize] = self.fenced[cover as usize].through_flag(cluster);
        }
        news
    }
}
