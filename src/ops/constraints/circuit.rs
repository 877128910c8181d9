//! The constraints of an AIR, as a graph of field operations on one row and the next.

use rustc_hash::FxHashMap;

/// The index of a node. A node's operands have smaller ones.
pub type Id = usize;

/// The number of matrices that a circuit may read.
pub const MATRICES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A canonical element.
    Constant(u64),
    /// The element with this index among those that are the same in every row, such as the public values.
    Scalar(usize),
    /// The row's point in the coset.
    Point,
    /// The row's element in this column of a table that repeats.
    Periodic(usize),
    Cell {
        matrix: usize,
        column: usize,
        is_next: bool,
    },
    Sum([Id; 2]),
    Difference([Id; 2]),
    Product([Id; 2]),
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        if let Self::Sum(operands) | Self::Difference(operands) | Self::Product(operands) = self {
            operands
        } else {
            &[]
        }
    }
}

/// With a challenge a, and c_0 to c_k for the constraints, the circuit computes (a^k c_0 + ... + a c_(k-1) + c_k) times `factor`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Circuit {
    pub(super) nodes: Vec<Node>,
    pub(super) constraints: Vec<Id>,
    pub(super) factor: Id,
}

#[derive(Default)]
pub struct Builder {
    nodes: Vec<Node>,
    known: FxHashMap<Node, Id>,
}

impl Builder {
    /// Adds a node, unless the circuit has it already.
    pub fn node(&mut self, mut node: Node) -> Id {
        if let Node::Sum(operands) | Node::Product(operands) = &mut node {
            operands.sort_unstable();
        }
        *self.known.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    pub fn finish(self, constraints: Vec<Id>, factor: Id) -> Circuit {
        Circuit { nodes: self.nodes, constraints, factor }
    }
}
