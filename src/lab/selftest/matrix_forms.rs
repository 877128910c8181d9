//! The forms of integer `mma.sync`, `ldmatrix`, `stmatrix` and `movmatrix`.

use super::forms::{InstructionForm, form, private_cell};
use super::harness::register_list;

/// `mma.sync` with these modifiers, whose fragments of A and B have `a` and `b` registers.
fn multiply(rows: usize, [a, b]: [usize; 2], modifiers: String) -> InstructionForm {
    let (c, name) = (rows / 4, format!("mma.sync.aligned.{modifiers}"));
    let lists = [
        register_list("out", 0..c),
        register_list("in", 0..a),
        register_list("in", a..a + b),
        register_list("in", a + b..a + b + c),
    ];
    let body = format!("{name} {{{}}};", lists.join("}, {"));
    form(name, &"b32 ".repeat(a + b + c), &"b32 ".repeat(c), body)
}

fn products() -> Vec<InstructionForm> {
    let mut forms = Vec::new();
    for (rows, fragments @ [_, depth]) in [(8, [1, 1]), (16, [2, 1]), (16, [4, 2])] {
        let shape = |bits: usize| format!("m{rows}n8k{}.row.col", 128 * depth / bits);
        for (bits, [a, b], limit) in [8, 4].into_iter().flat_map(|bits| {
            [("uu", ""), ("us", ""), ("su", ""), ("ss", ""), ("uu", ".satfinite"), ("ss", ".satfinite")]
                .map(|(signs, limit)| (bits, [&signs[..1], &signs[1..]], limit))
        }) {
            forms.push(multiply(rows, fragments, format!("{}{limit}.s32.{a}{bits}.{b}{bits}.s32", shape(bits))));
        }
        forms.extend(
            ["xor", "and"].map(|how| multiply(rows, fragments, format!("{}.s32.b1.b1.s32.{how}.popc", shape(1)))),
        );
    }
    forms
}

/// Each lane gives the address of its own 16 bytes as a row.
fn loads_and_stores() -> impl Iterator<Item = InstructionForm> {
    [1, 2, 4].into_iter().flat_map(|count| ["", ".trans"].map(|trans| (count, trans))).flat_map(|(count, trans)| {
        let [load, store] =
            ["ld", "st"].map(|kind| format!("{kind}matrix.sync.aligned.m8n8.x{count}{trans}.shared.b16"));
        let start = private_cell(".shared") + "bar.warp.sync -1;";
        let loading = format!("{start} {load} {{{}}}, [cell];", register_list("out", 0..count));
        let storing = format!(
            "{start} {store} [cell], {{{}}}; bar.warp.sync -1; ld.shared.v2.u64 {{out0, out1}}, [cell];",
            register_list("in", 2..2 + count)
        );
        [
            form(load, "b64 b64", &"b32 ".repeat(count), loading),
            form(store, &format!("b64 b64 {}", "b32 ".repeat(count)), "b64 b64", storing).on_hopper(),
        ]
    })
}

pub fn all() -> Vec<InstructionForm> {
    let name = "movmatrix.sync.aligned.m8n8.trans.b16";
    let transpose = form(name, "b32", "b32", format!("{name} out0, in0;"));
    products().into_iter().chain(loads_and_stores()).chain([transpose]).collect()
}
