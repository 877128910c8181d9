//! Writes the PTX of one kernel of a [`Schedule`]. `prologue.ptx` has its parameters, and finds the thread's row.
//!
//! The register `vN` holds the result of step N. A product stays loose. A constraint times its weight is added to two unreduced sums,
//! in the registers `a0` to `a7` and `b0` to `b7`.

use super::circuit::{Circuit, Id, MATRICES, Node};
use super::schedule::{Schedule, Step};
use rustc_hash::FxHashMap;

/// The threads in a block, as in `prologue.ptx`.
pub const THREADS: u32 = 128;

pub fn entry(kernel: usize) -> String {
    format!("constraints_{kernel}")
}

/// The eight registers of the sum `name`.
fn sum(name: char) -> String {
    Vec::from_iter((0..8).map(|word| format!("{name}{word}"))).join(", ")
}

/// The instruction that puts the address of the row's word in a slot into `address`.
fn slot_address(slot: usize) -> String {
    format!("mad.wide.u32 address, rows, {}, slots;", 8 * slot)
}

struct Writer<'a> {
    nodes: &'a [Node],
    lines: Vec<String>,
    /// For each node that the kernel has so far: its register or its constant, and whether it is canonical.
    values: FxHashMap<Id, (String, bool)>,
}

impl Writer<'_> {
    /// Computes a node into the register `to`.
    fn compute(&mut self, id: Id, to: String) {
        let load = |base: &str, word: usize| format!("ld.global.nc.u64 {to}, [{base} + {}];", 8 * word);
        let node = self.nodes[id];
        let are_canonical = node.operands().iter().all(|operand| self.values[operand].1);
        let call = |primitive: &str, [x, y]: [Id; 2]| {
            format!("call ({to}), {primitive}, ({}, {});", self.values[&x].0, self.values[&y].0)
        };
        let (line, is_canonical) = match node {
            Node::Constant(value) => {
                self.values.insert(id, (format!("{value:#X}"), true));
                return;
            }
            Node::Scalar(index) => (load("scalars", index), true),
            Node::Periodic(column) => (load("periodic", column), true),
            Node::Point => (format!("call ({to}), point_at, (table, shift, position);"), true),
            Node::Cell { matrix, column, is_next } => {
                let row = if is_next { "next" } else { "row" };
                self.lines.push(format!("mad.wide.u32 address, step{matrix}, {}, {row}{matrix};", 8 * column));
                (load("address", 0), true)
            }
            Node::Sum(operands) => (call(if are_canonical { "add_canonical" } else { "add_words" }, operands), true),
            Node::Difference(operands) if are_canonical => (call("sub_canonical", operands), true),
            Node::Difference(operands) => (call("sub_loose", operands), false),
            Node::Product(operands) => (call("mul_loose", operands), false),
        };
        self.lines.push(line);
        self.values.insert(id, (to, is_canonical));
    }
}

/// The module of kernel number `kernel`.
pub fn module(circuit: &Circuit, schedule: &Schedule, kernel: usize) -> String {
    let steps = &schedule.kernels[kernel];
    let mut writer = Writer { nodes: &circuit.nodes, lines: Vec::new(), values: FxHashMap::default() };
    for matrix in 0..MATRICES {
        writer.lines.extend([
            format!("ld.param.u64 address, [matrix{matrix}];"),
            format!("ld.param.u32 step{matrix}, [column_words{matrix}];"),
            format!("ld.param.u32 word, [row_words{matrix}];"),
            "shl.b32 word, word, 3;".into(),
            format!("mad.wide.u32 row{matrix}, position, word, address;"),
            format!("mad.wide.u32 next{matrix}, next_position, word, address;"),
        ]);
    }
    writer.lines.extend((0..8).map(|word| format!("mov.u32 a{word}, 0; mov.u32 b{word}, 0;")));
    writer.lines.push(format!(".reg .u64 v<{}>;", steps.len()));

    for (number, &step) in steps.iter().enumerate() {
        let to = format!("v{number}");
        match step {
            Step::Compute(id) => {
                writer.compute(id, to.clone());
                let store = |slot| [slot_address(slot), format!("st.global.u64 [address], {to};")];
                writer.lines.extend(schedule.slots[id].into_iter().flat_map(store));
            }
            Step::Load(id) => {
                let slot = schedule.slots[id].expect("a value that is loaded has a slot");
                writer.lines.extend([slot_address(slot), format!("ld.global.u64 {to}, [address];")]);
                writer.values.insert(id, (to, false));
            }
            Step::Add(index) => {
                let (value, _) = &writer.values[&circuit.constraints[index]];
                let add = |name| format!("call ({0}), mul_add, ({0}, {value}, weight_{name});", sum(name));
                let weights = format!("ld.global.nc.v2.u64 {{weight_a, weight_b}}, [weights + {}];", 16 * index);
                writer.lines.extend([format!("// Constraint {index}."), weights, add('a'), add('b')]);
            }
        }
    }

    let Writer { mut lines, values, .. } = writer;
    for (slot, name) in ['a', 'b'].into_iter().enumerate() {
        let before = if kernel == 0 {
            format!("mov.u64 sum_{name}, 0;")
        } else {
            format!("ld.global.u64 sum_{name}, [address];")
        };
        lines.extend([
            slot_address(slot),
            before,
            format!("call (sum_{name}), reduce_sum, ({}, sum_{name});", sum(name)),
        ]);
        if kernel + 1 == schedule.kernels.len() {
            lines.extend([
                format!("call (sum_{name}), mul_loose, (sum_{name}, {});", values[&circuit.factor].0),
                format!("call (sum_{name}), reduce_word, (sum_{name});"),
                format!("shl.b32 word, {slot}, trace_bits;"),
                "mad.wide.u32 address, word, 8, result;".into(),
            ]);
        }
        lines.push(format!("st.global.u64 [address], sum_{name};"));
    }
    let prologue = include_str!("prologue.ptx").replace("ENTRY", &entry(kernel));
    format!("{prologue}    {}\n    ret;\n}}\n", lines.join("\n    "))
}
