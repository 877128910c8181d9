//! Estimates the machine code (SASS) that ptxas generates for each operation, without running ptxas.
//!
//! Each operation starts with the cost that it has alone. Operations are then fused where one machine instruction can
//! do the work of several:
//!
//! - a sum of three terms (`IADD3`);
//! - a shift or a product, plus one term (`LEA`, `IMAD`);
//! - any bitwise function of three words (`LOP3`);
//! - both halves of a product (`IMAD.WIDE`).
//!
//! The estimate looks at one basic block at a time. It knows nothing of code that is hoisted out of loops, or of
//! spills.

use crate::emu::flow::{LiveBlock, liveness};
use crate::emu::program::{Action, Arrange, Operation, Preset, Program, Slot};
use crate::ptx::ast::Space;
use crate::ptx::isa::{Op, Pure};
use std::collections::{BTreeSet, HashMap, HashSet};

/// A number of machine instructions, split by the pipe that executes them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub logic: f64,
    /// 32-bit multiply-adds.
    pub multiply: f64,
    /// Plain additions and constant left shifts, which can run on either pipe, and instructions that use neither.
    pub other: f64,
    /// Multiply-adds with a 64-bit result.
    pub wide: f64,
    /// The length of a basic block's longest chain of dependent instructions. It is stored on the block's first
    /// operation.
    pub chain: f64,
}

impl Cost {
    pub fn instructions(&self) -> f64 {
        self.logic + self.multiply + self.other + self.wide
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        self.logic += times * other.logic;
        self.multiply += times * other.multiply;
        self.other += times * other.other;
        self.wide += times * other.wide;
        self.chain += times * other.chain;
    }
}

fn cost(logic: u8, multiply: u8, other: u8, wide: u8) -> Cost {
    let [logic, multiply, other, wide] = [logic, multiply, other, wide].map(f64::from);
    Cost { logic, multiply, other, wide, chain: 0.0 }
}

/// The class of an arithmetic instruction in a profile, and its cost before fusion.
fn classify_pure(pure: Pure) -> (&'static str, Cost) {
    use Op::*;
    let long = pure.ty().bits == 64;
    let words = 1 + u8::from(long);
    match pure.op() {
        Add | Sub | Neg => ("add", cost(words - 1, 0, 1, 0)),
        AddCc | SubCc | AddcCc | SubcCc => ("add", cost(words, 0, 0, 0)),
        Addc | Subc => ("add", cost(words - 1, 0, 1, 0)),
        MulLo | MadLo | MadLoCc | MadcLo | MadcLoCc if long => ("wide multiply", cost(0, 2, 0, 1)),
        MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc if long => ("wide multiply", cost(2, 0, 1, 4)),
        MulLo | MadLo | Mul24Lo | Mad24Lo | Dp4aU | Dp4aS | Dp2aLoU | Dp2aLoS | Dp2aHiU | Dp2aHiS => {
            ("multiply", cost(0, 1, 0, 0))
        }
        MadLoCc | MadcLo | MadcLoCc => ("multiply", cost(1, 1, 0, 0)),
        MulWide | MadWide | MulHi | MadHi | MadHiCc | MadcHi | MadcHiCc | Mul24Hi | Mad24Hi => {
            ("wide multiply", cost(0, 0, 0, 1))
        }
        Div | Rem => ("wide multiply", if long { cost(30, 10, 20, 12) } else { cost(6, 3, 8, 2) }),
        Shl | Shr | ShfLClamp | ShfLWrap | ShfRClamp | ShfRWrap => ("shift", cost(words, 0, 0, 0)),
        Bfe | Bfi => ("shift", cost(2 * words, 0, 0, 0)),
        Eq | Ne | Lt | Le | Gt | Ge | Selp => ("compare, select", cost(words, 0, 0, 0)),
        Min | Max => ("compare, select", cost(words * words, 0, 0, 0)),
        Mov => ("move", Cost::default()),
        Extend => ("move", cost(u8::from(*pure.ty().range().start() < 0 || pure.ty().bits < 32), 0, 0, 0)),
        _ => ("logic", cost(words, 0, 0, 0)),
    }
}

/// The class of an operation in a profile, and its cost before fusion.
pub fn classify(operation: &Operation) -> (&'static str, Cost) {
    use Action::*;
    let one = cost(0, 0, 1, 0);
    match operation.action {
        Compute(pure) => classify_pure(pure),
        Load { address, .. } | Store { address, .. } | Atomic { address, .. } => match address.space {
            Some(Space::Shared) => ("shared memory", one),
            Some(Space::Global) | None => ("global memory", one),
            Some(Space::Local) => ("other memory", one),
            // In machine code, constants and parameters are operands of the instructions that use them.
            Some(Space::Const | Space::Param) => ("other memory", Cost::default()),
        },
        CopyAsync { .. } | CopyBulk { .. } => ("global memory", one),
        Mbarrier(..) => ("shared memory", one),
        Collective(crate::emu::program::Collective::Multiply(_)) => ("tensor core", one),
        // The access beside it is the whole instruction.
        Collective(crate::emu::program::Collective::Arrange(Arrange::ToFragments { .. } | Arrange::ToRows { .. })) => {
            ("move", Cost::default())
        }
        CommitCopies(_) | WaitCopies { .. } | Barrier { .. } | Collective(_) | Fence { .. } => ("control", one),
        ClusterArrive { .. } | ClusterWait | Print(_) => ("control", one),
        ActiveMask | Clock | Nothing | Undefine(_) | Branch(_) | Exit | Trap(_) | Mark => ("control", one),
    }
}

/// The kind of expression that an operation computes. It decides whether a later operation can be fused with it.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A sum of this number of terms.
    Sum(usize),
    /// A shift by a constant or a product, to which one term can be added.
    Scaled,
    /// A bitwise function of this number of words.
    Bitwise(usize),
    /// Nothing more can be fused with it.
    Finished,
}

struct Fuser<'a> {
    operations: &'a [Operation],
    constants: HashSet<Slot>,
    costs: Vec<Cost>,
    shapes: Vec<Shape>,
}

impl Fuser<'_> {
    /// Local value numbering: looks through copies, and makes a repeated computation free.
    ///
    /// Returns, for each operation of the block, the earlier operations whose results it reads. Also returns the
    /// operations whose results are live after the block.
    fn number_values(&mut self, block: &LiveBlock) -> (Vec<Vec<usize>>, Vec<usize>) {
        // A value is `Ok((operation, index of its result))`, or `Err(slot)` for what a slot held on entry to the block.
        let (mut values, mut computed, mut all) = (HashMap::new(), HashMap::new(), Vec::new());
        for at in block.range.clone() {
            let operation = &self.operations[at];
            let inputs: Vec<_> =
                operation.reads().map(|slot| values.get(&slot).copied().unwrap_or(Err(slot))).collect();
            let (results, sources) = match (operation.action, operation.guard) {
                (Action::Compute(pure), None) if pure.op() == Op::Mov => (inputs, Vec::new()),
                (action, guard) => {
                    let first = match (action, guard) {
                        (Action::Compute(pure), None) => *computed.entry((pure, inputs.clone())).or_insert(at),
                        _ => at,
                    };
                    let sources: BTreeSet<_> = inputs.iter().flatten().map(|&(source, _)| source).collect();
                    let results = (0..operation.outputs.len()).map(|place| Ok((first, place))).collect();
                    (results, sources.into_iter().filter(|_| first == at).collect())
                }
            };
            if results.first().is_some_and(|result| *result != Ok((at, 0))) {
                self.costs[at] = Cost::default();
            }
            values.extend(operation.outputs.iter().copied().zip(results));
            all.push(sources);
        }
        let live = values.iter().filter(|&(&slot, _)| block.live_out.contains(slot));
        (all, live.filter_map(|(_, value)| Some(value.ok()?.0)).collect())
    }

    /// Fuses as many of `sources` as possible into the operation `at`. They are the operations whose results only `at`
    /// reads.
    fn fuse(&mut self, at: usize, sources: &[usize]) {
        let Operation { action: Action::Compute(pure), ref inputs, guard: None, .. } = self.operations[at] else {
            return;
        };
        let is_constant = |slot: Option<&Slot>| slot.is_some_and(|slot| self.constants.contains(slot));
        let (long, carries) = (pure.ty().bits == 64, matches!(pure.op(), Op::AddCc | Op::SubCc | Op::Addc | Op::Subc));
        let mut shape = match pure.op() {
            Op::Add | Op::Sub | Op::AddCc | Op::SubCc | Op::Addc | Op::Subc => Shape::Sum(2),
            Op::Neg => Shape::Sum(1),
            Op::And | Op::Or | Op::Xor => Shape::Bitwise(2),
            Op::Not => Shape::Bitwise(1),
            Op::MulLo | Op::MulWide | Op::MulHi => Shape::Scaled,
            Op::Shl | Op::Shr if is_constant(inputs.last()) => Shape::Scaled,
            _ => Shape::Finished,
        };
        if self.costs[at].instructions() == 0.0 {
            return;
        } else if pure.op() == Op::Shl && shape == Shape::Scaled {
            self.costs[at] = cost(long.into(), 0, 1, 0);
        }
        for &source in sources {
            let (fused, cost_together) = match (shape, self.shapes[source]) {
                (Shape::Sum(terms), Shape::Sum(more)) if terms + more <= 4 => {
                    let plain = terms + more < 4 && !carries && !long;
                    (
                        Shape::Sum(terms + more - 1),
                        if plain { self.costs[at] } else { cost(1 + u8::from(long), 0, 0, 0) },
                    )
                }
                (Shape::Sum(2), Shape::Scaled) if !carries => (Shape::Finished, self.costs[source]),
                (Shape::Bitwise(terms), Shape::Bitwise(more)) if terms + more <= 4 => {
                    (Shape::Bitwise(terms + more - 1), self.costs[at])
                }
                _ => continue,
            };
            (shape, self.costs[at], self.costs[source]) = (fused, cost_together, Cost::default());
        }
        self.shapes[at] = if carries { Shape::Finished } else { shape };
    }

    /// If the operations `low` and `low + 1` compute the two halves of one product, makes the low half free.
    fn join_halves(&mut self, low: usize) {
        let (Some(first), Some(second)) = (self.operations.get(low), self.operations.get(low + 1)) else { return };
        let (Action::Compute(one), Action::Compute(next)) = (first.action, second.action) else { return };
        let is_low = |pure: Pure| matches!(pure.op(), Op::MulLo | Op::MadLo | Op::MadLoCc | Op::MadcLo | Op::MadcLoCc);
        let is_high = |pure: Pure| matches!(pure.op(), Op::MulHi | Op::MadHi | Op::MadHiCc | Op::MadcHi | Op::MadcHiCc);
        let factors = usize::from(one.ty().bits).div_ceil(32) * 2;
        if first.inputs.get(..factors) == second.inputs.get(..factors) {
            for (at, half, other) in [(low, one, next), (low + 1, next, one)] {
                if is_low(half) && is_high(other) {
                    (self.costs[at], self.shapes[at]) = (Cost::default(), Shape::Finished);
                }
            }
        }
    }
}

/// The cost of each operation of a program that was decoded without slot reuse.
pub fn estimate(program: &Program) -> Vec<Cost> {
    let operations = &program.operations[..];
    let constants = program.presets.iter().filter(|(preset, _)| matches!(preset, Preset::Constant(_)));
    let mut fuser = Fuser {
        operations,
        constants: constants.map(|(_, slot)| *slot).collect(),
        costs: operations.iter().map(|operation| classify(operation).1).collect(),
        shapes: vec![Shape::Finished; operations.len()],
    };
    let mut readers = vec![0; operations.len()];
    for block in liveness(operations) {
        let (sources, kept) = fuser.number_values(&block);
        // A result that is live after the block counts as two readers, so that it is never fused away.
        sources.iter().flatten().chain(&kept).chain(&kept).for_each(|&source| readers[source] += 1);
        for (at, sources) in block.range.clone().zip(&sources) {
            fuser.fuse(at, &Vec::from_iter(sources.iter().copied().filter(|&source| readers[source] == 1)));
            fuser.join_halves(at.saturating_sub(1));
        }
        let mut depths: Vec<f64> = Vec::new();
        for (at, sources) in block.range.clone().zip(&sources) {
            let before = sources.iter().map(|source| depths[source - block.range.start]).fold(0.0, f64::max);
            depths.push(before + fuser.costs[at].instructions());
        }
        fuser.costs[block.range.start].chain = depths.into_iter().fold(0.0, f64::max);
    }
    fuser.costs
}
