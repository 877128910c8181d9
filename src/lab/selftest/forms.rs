//! The instruction forms that the emulator supports, each as a few lines of PTX for the [harness](super::harness).
//!
//! A form is an opcode with one choice of modifiers and types, such as `mad.hi.cc.u32`. Its results must depend only on
//! its operands, never on the order in which threads run. After adding or changing a form, record the digests again
//! with `gptx selftest --record --backend cuda`.

use super::harness::{Needs, register_list};
use super::{cluster_forms, copy_forms, float_forms, matrix_forms};
use crate::ptx::ast::Type;
use crate::ptx::isa::{Kind, Op, Pure};

pub struct InstructionForm {
    pub name: String,
    /// The PTX types of the input registers `in0`, `in1`, ...
    pub inputs: Vec<String>,
    /// The PTX types of the result registers `out0`, `out1`, ...
    pub outputs: Vec<String>,
    pub body: String,
    pub needs: Needs,
}

pub fn form(name: impl Into<String>, inputs: &str, outputs: &str, body: impl Into<String>) -> InstructionForm {
    let types = |list: &str| list.split_whitespace().map(str::to_owned).collect();
    let (name, needs) = (name.into(), Needs { sm: 80, ..Needs::default() });
    let form = InstructionForm { name, inputs: types(inputs), outputs: types(outputs), body: body.into(), needs };
    if ["16x2", "relu", "elect", "b128", "xorsign"].iter().any(|part| form.name.contains(part)) {
        form.on_hopper()
    } else {
        form
    }
}

/// A form that is one instruction, with the results first and then the inputs.
fn simple(name: String, inputs: &str, outputs: &str) -> InstructionForm {
    let names = |stem, list: &str| (0..list.split_whitespace().count()).map(move |index| format!("{stem}{index}"));
    let body = format!("{name} {};", names("out", outputs).chain(names("in", inputs)).collect::<Vec<_>>().join(", "));
    form(name, inputs, outputs, body)
}

pub const INTEGERS: [&str; 8] = ["u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64"];
/// Sets `mask` to the 16 lanes of this thread's half of the warp, so that the two halves act separately.
const HALF_MASK: &str = ".reg .u32 mask; and.b32 mask, thread, 16; shl.b32 mask, 0xFFFF, mask;";

impl InstructionForm {
    /// The same form, for cards from sm_90 on.
    pub fn on_hopper(self) -> Self {
        Self { needs: Needs { sm: 90, ..self.needs }, ..self }
    }
}

fn ty(name: &str) -> Type {
    Type::named(name).expect("these are PTX's types")
}

/// The forms of one arithmetic instruction. An instruction that reads the carry flag has two: one after `add.cc`, and
/// one after `sub.cc`.
fn pure(pure: Pure) -> Vec<InstructionForm> {
    let signature = pure.signature();
    let types = |kinds: &[Kind]| {
        let name = |kind: &Kind| match kind {
            Kind::Int(bits) => format!("b{bits} "),
            Kind::Predicate => "pred ".to_owned(),
            Kind::Flag => String::new(),
        };
        kinds.iter().map(name).collect::<String>()
    };
    let with_flags = |setter: Option<&str>| {
        let mut form = simple(pure.to_string(), &types(signature.inputs), &types(signature.outputs));
        if let Some(setter) = setter {
            let (a, b) = (form.inputs.len(), form.inputs.len() + 1);
            form.name += &format!(" after {setter}");
            form.body = format!(".reg .u32 unused; {setter}.u32 unused, in{a}, in{b};\n{}", form.body);
            form.inputs.extend(["u32".into(), "u32".into()]);
        }
        if signature.outputs.contains(&Kind::Flag) {
            form.body += "\naddc.u32 out1, 0, 0;";
            form.outputs.push("u32".into());
        }
        form
    };
    match pure.op() {
        // Conversions and floating-point instructions have forms of their own.
        op if op == Op::Extend || pure.is_float() => Vec::new(),
        // PTX leaves a base above 31 undefined.
        Op::Fns => {
            let body = "and.b32 in1, in1, 31; rem.s32 in2, in2, 35; fns.b32 out0, in0, in1, in2;";
            vec![form(pure.to_string(), "b32 b32 b32", "b32", body)]
        }
        Op::Lop3 => Vec::from([0x96, 0xE8, 0xCA, 0x1B].map(|table| {
            let body = format!("{pure} out0, in0, in1, in2, {table};");
            form(format!("{pure} {table:#x}"), "b32 b32 b32", "b32", body)
        })),
        _ if signature.inputs.contains(&Kind::Flag) => vec![with_flags(Some("add.cc")), with_flags(Some("sub.cc"))],
        _ => vec![with_flags(None)],
    }
}

/// Every integer `cvt`. The registers have 64 bits, so that truncation and sign extension show in the result.
fn conversions() -> impl Iterator<Item = InstructionForm> {
    INTEGERS.into_iter().flat_map(|to| INTEGERS.map(|from| (to, from))).flat_map(|(to, from)| {
        let (target, source) = (ty(to).range(), ty(from).range());
        let can_overflow = !(target.contains(source.start()) && target.contains(source.end()));
        let modifiers: &[&str] = if can_overflow { &["", ".sat"] } else { &[""] };
        modifiers.iter().map(move |sat| simple(format!("cvt{sat}.{to}.{from}"), "b64", "b64"))
    })
}

fn comparisons() -> impl Iterator<Item = InstructionForm> {
    let unsigned =
        ["lo", "ls", "hi", "hs"].map(|comparison| simple(format!("setp.{comparison}.u32"), "b32 b32", "pred"));
    let combined = ["and", "or", "xor"].map(|combine| {
        let body = format!("setp.lt.{combine}.s32 out0|out1, in0, in1, !in2;");
        form(format!("setp.lt.{combine}.s32 p|q"), "b32 b32 pred", "pred pred", body)
    });
    let sets = ["eq.u32.b16", "lt.u32.s32", "hs.s32.u64", "ge.s32.s64"].map(|rest| {
        let bits = &rest[rest.len() - 2..];
        simple(format!("set.{rest}"), &format!("b{bits} b{bits}"), "b32")
    });
    let selections = [16, 32, 64]
        .map(|bits| simple(format!("slct.b{bits}.s32"), &format!("b{bits} b{bits} b32"), &format!("b{bits}")));
    let combined_set = simple("set.gt.xor.u32.s32".into(), "b32 b32 pred", "b32");
    unsigned.into_iter().chain(combined).chain(sets).chain(selections).chain([combined_set])
}

fn packings() -> impl Iterator<Item = InstructionForm> {
    let narrow = ["u2", "s2", "u4", "s4", "u8", "s8"]
        .map(|to| simple(format!("cvt.pack.sat.{to}.s32.b32"), "b32 b32 b32", "b32"));
    ["u16", "s16"].map(|to| simple(format!("cvt.pack.sat.{to}.s32"), "b32 b32", "b32")).into_iter().chain(narrow)
}

fn vectors() -> [InstructionForm; 3] {
    [("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)].map(|(whole, part, count)| {
        let (up, down) = (register_list("out", 1..=count), register_list("out", (1..=count).rev()));
        let body = format!("mov.{whole} {{{up}}}, in0; mov.{whole} out0, {{{down}}};");
        let outputs = format!("{whole} {}", format!("{part} ").repeat(count));
        form(format!("mov.{whole} of {count} parts"), whole, &outputs, body)
    })
}

/// PTX that points `cell` at 16 bytes in `space` that only this thread uses, and stores `in0` and `in1` there. If
/// `space` is empty, `cell` is a generic address of shared memory.
pub fn private_cell(space: &str) -> String {
    let find = match space {
        ".global" => "mov.u64 cell, from;",
        ".local" => ".local .align 16 .b8 cells[16]; mov.u64 cell, cells;",
        _ => ".shared .align 16 .b8 cells[2048]; mov.u64 cell, cells; mad.wide.u32 cell, thread, 16, cell;",
    };
    let generic = if space.is_empty() { "cvta.shared.u64 cell, cell;" } else { "" };
    format!(".reg .u64 cell; {find} {generic}\nst{space}.v2.u64 [cell], {{in0, in1}};\n")
}

/// Loads and stores of every type and vector shape. Each form overwrites part of a cell, and reads the cell back.
fn memory() -> impl Iterator<Item = InstructionForm> {
    [".global", ".shared", ".local", ""].into_iter().flat_map(|space| {
        let scalars = INTEGERS.map(|name| {
            let last = 16 - ty(name).bytes();
            let body = format!(
                "st{space}.{name} [cell + {}], in2; ld{space}.{name} out0, [cell + {last}]; \
                 ld{space}.v2.u64 {{out1, out2}}, [cell];",
                ty(name).bytes() % 8
            );
            form(format!("ld{space}.{name} and st"), "b64 b64 b64 b64", "b64 b64 b64", private_cell(space) + &body)
        });
        let shapes = [("v2.s8", 2), ("v4.u8", 4), ("v2.u16", 2), ("v4.s16", 4), ("v2.s32", 2), ("v4.u32", 4)];
        let vectors = shapes.map(|(shape, count)| {
            let [loaded, stored] = ["out", "in"].map(|stem| register_list(stem, 2..2 + count));
            let body = format!(
                "ld{space}.{shape} {{{loaded}}}, [cell]; st{space}.{shape} [cell], {{{stored}}}; \
                 ld{space}.v2.u64 {{out0, out1}}, [cell];"
            );
            let types = format!("b64 b64 {}", "b32 ".repeat(count));
            form(format!("ld{space}.{shape} and st"), &types, &types, private_cell(space) + &body)
        });
        scalars.into_iter().chain(vectors)
    })
}

fn atomics() -> impl Iterator<Item = InstructionForm> {
    const OPERATIONS: &str = "add.u32 add.s32 add.u64 min.u32 min.s32 min.u64 min.s64 max.u32 max.s32 max.u64 max.s64 \
        inc.u32 dec.u32 and.b32 and.b64 or.b32 or.b64 xor.b32 xor.b64 exch.b32 exch.b64 cas.b32 cas.b64";
    [".global", ".shared"].into_iter().flat_map(|space| {
        OPERATIONS.split_whitespace().map(move |operation| {
            let bits = &operation[operation.len() - 2..];
            let (swap, second) = match &operation[..3] {
                "cas" => (", in2", String::new()),
                "exc" => ("", String::new()),
                _ => ("", format!("red{space}.{operation} [cell + 8], in3;")),
            };
            let body = format!(
                ".reg .b{bits} operand; cvt.u{bits}.u64 operand, in1; \
                 atom{space}.{operation} out0, [cell], operand{swap}; {second} ld{space}.v2.u64 {{out1, out2}}, [cell];"
            );
            let (inputs, outputs) = (format!("b64 b64 b{bits} b{bits}"), format!("b{bits} b64 b64"));
            form(format!("atom{space}.{operation}"), &inputs, &outputs, private_cell(space) + &body)
        })
    })
}

fn collectives() -> impl Iterator<Item = InstructionForm> {
    let shuffles = ["up", "down", "bfly", "idx"].map(|mode| {
        let body = format!("add.u32 in2, in2, row; shfl.sync.{mode}.b32 out0|out1, in2, in0, in1, -1;");
        form(format!("shfl.sync.{mode}.b32"), "b32 b32 b32", "b32 pred", body)
    });
    let votes = [("all", "pred"), ("any", "pred"), ("uni", "pred"), ("ballot", "b32")].map(|(mode, result)| {
        let body = format!("{HALF_MASK} vote.sync.{mode}.{result} out0, !in1, mask;");
        form(format!("vote.sync.{mode}.{result}"), "b32 pred", result, body)
    });
    let barriers = [("popc", "u32"), ("and", "pred"), ("or", "pred")].map(|(mode, result)| {
        let body = format!(
            ".reg .pred aye; setp.lt.or.u32 aye, row, 512, in0; \
             setp.gt.and.u32 aye, row, 255, aye; bar.red.{mode}.{result} out0, 1, aye;"
        );
        form(format!("bar.red.{mode}.{result}"), "pred", result, body)
    });
    let names = "laneid lanemask_eq lanemask_lt lanemask_le lanemask_gt lanemask_ge ntid.x nctaid.x tid.y ntid.z";
    let specials =
        names.split(' ').map(|name| form(format!("%{name}"), "b32", "b32", format!("mov.u32 out0, %{name};")));
    shuffles.into_iter().chain(votes).chain(barriers).chain(specials)
}

/// `match`, `redux` and `elect`, each on the two halves of a warp separately.
fn warp_reductions() -> impl Iterator<Item = InstructionForm> {
    let reductions = "add.u32 add.s32 min.u32 min.s32 max.u32 max.s32 and.b32 or.b32 xor.b32".split(' ');
    let reductions = reductions.map(|how| {
        form(format!("redux.sync.{how}"), "b32", "b32", format!("{HALF_MASK} redux.sync.{how} out0, in0, mask;"))
    });
    let matches = [32, 64].map(|bits| {
        let body =
            format!("{HALF_MASK} match.any.sync.b{bits} out0, in1, mask; match.all.sync.b{bits} out1|out2, in1, mask;");
        form(format!("match.sync.b{bits}"), &format!("b32 b{bits}"), "b32 b32 pred", body)
    });
    let elect = form("elect.sync", "b32", "b32 pred", format!("{HALF_MASK} elect.sync out0|out1, mask;"));
    reductions.chain(matches).chain([elect])
}

fn others() -> impl Iterator<Item = InstructionForm> {
    let spaces = [".global", ".shared", ".local"].map(|space| {
        let tests = "isspacep.global out0, cell; isspacep.shared out1, cell; isspacep.local out2, cell; \
         isspacep.const out3, cell;";
        let body = private_cell(space) + &format!("cvta{space}.u64 cell, cell; {tests}");
        form(format!("isspacep of {space}"), "b64 b64", "pred pred pred pred", body)
    });
    let read_back = "ld.shared.v2.u64 {out0, out1}, [cell];";
    let halfword = format!("{} atom.shared.cas.b16 out2, [cell + 2], in2, in3; {read_back}", private_cell(".shared"));
    let whole = format!(
        "{} .reg .b128 old, test, new; mov.b128 test, {{in0, in2}}; mov.b128 new, {{in3, in0}}; \
         atom.shared.cas.b128 old, [cell], test, new; atom.shared.exch.b128 new, [cell], old; mov.b128 {{out2, \
         out3}}, new; {read_back}",
        private_cell(".shared")
    );
    let table = "rem.u32 in0, in0, 3; mov.u32 out0, 1; TABLE: .branchtargets ONE, TWO, END; @in1 brx.idx in0, TABLE; \
        add.u32 out0, out0, 2; ONE: add.u32 out0, out0, 4; TWO: add.u32 out0, out0, 8; END:";
    let vector = ".reg .v2 .u32 v, w; mov.v2.u32 v, {in0, in1}; mov.v2.u32 w, {v.y, v.x}; sub.u32 w.r, w.x, v.x; \
     mov.b64 out0, w;";
    spaces.into_iter().chain([
        form("atom.shared.cas.b16", "b64 b64 b16 b16", "b64 b64 b16", halfword),
        form("atom.shared.cas.b128 and exch", "b64 b64 b64 b64", "b64 b64 b64 b64", whole),
        form("brx.idx", "b32 pred", "b32", table),
        form("vector registers", "b32 b32", "b64", vector),
    ])
}

pub fn all() -> Vec<InstructionForm> {
    let arithmetic =
        Pure::all().flat_map(pure).chain(conversions()).chain(comparisons()).chain(packings()).chain(vectors());
    let threads = collectives().chain(warp_reductions()).chain(others());
    let families = [copy_forms::all(), cluster_forms::all(), matrix_forms::all(), float_forms::all()];
    arithmetic.chain(memory()).chain(atomics()).chain(threads).chain(families.into_iter().flatten()).collect()
}
