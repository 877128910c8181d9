//! The forms of the floating-point instructions that have exact results, for the [harness](super::harness).
//!
//! One form tests several instructions, with a result for each. `add.{rn,rz,rm,rp}.f32` has four.
//!
//! PTX does not specify the bits of every NaN. Where it does not, a form replaces each NaN result by one pattern, and a
//! separate form, whose name starts with "NaNs of", shows the bits.

use super::forms::{INTEGERS, InstructionForm, form, private_cell};
use super::harness::register_list;

const ROUNDINGS: &str = "{rn,rz,rm,rp}";
const TO_WHOLE: &str = "{rni,rzi,rmi,rpi}";
const RELATIONS: &str = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}";

/// A form with one instruction for each choice in the braces of `pattern`. They all read every input, and each writes
/// its own result, of the type `output`.
fn each(pattern: String, inputs: &str, output: &str) -> InstructionForm {
    let (before, rest) = pattern.split_once('{').unwrap_or((&pattern, "}"));
    let (choices, after) = rest.split_once('}').expect("the braces are balanced");
    let sources = register_list("in", 0..inputs.split_whitespace().count());
    let lines =
        choices.split(',').zip(0..).map(|(choice, index)| format!("{before}{choice}{after} out{index}, {sources};\n"));
    form(&pattern, inputs, &format!("{output} ").repeat(choices.split(',').count()), lines.collect::<String>())
}

/// Makes `form` replace each of its results that is a NaN by all ones.
fn hiding_nans(mut form: InstructionForm) -> InstructionForm {
    form.body += ".reg .pred is_nan;";
    for (index, ty) in form.outputs.iter().enumerate() {
        form.body += &format!("testp.notanumber.f{} is_nan, out{index}; @is_nan mov.{ty} out{index}, -1;\n", &ty[1..]);
    }
    form
}

/// The form of `pattern`, whose `count` sources and whose result have the type `.f{bits}`.
fn arithmetic(pattern: String, bits: u8, count: usize) -> InstructionForm {
    let form = each(format!("{pattern}.f{bits}"), &format!("f{bits} ").repeat(count), &format!("b{bits}"));
    if bits == 64 || ["abs", "neg"].iter().any(|name| pattern.starts_with(name)) { hiding_nans(form) } else { form }
}

fn rounded() -> Vec<InstructionForm> {
    let mut forms = Vec::new();
    for (name, count) in
        [("add", 2), ("sub", 2), ("mul", 2), ("fma", 3), ("mad", 3), ("div", 2), ("rcp", 1), ("sqrt", 1)]
    {
        let saturates = !matches!(name, "div" | "rcp" | "sqrt");
        for modifiers in &["", ".ftz", ".sat", ".ftz.sat"][..if saturates { 4 } else { 2 }] {
            forms.push(arithmetic(format!("{name}.{ROUNDINGS}{modifiers}"), 32, count));
        }
        forms.push(arithmetic(format!("{name}.{ROUNDINGS}"), 64, count));
    }
    forms.push(arithmetic(format!("rcp.{ROUNDINGS}.ftz"), 64, 1));
    forms.extend([32, 64].map(|bits| arithmetic("{add,sub,mul}".into(), bits, 2)));
    forms
}

fn signs_and_extremes() -> Vec<InstructionForm> {
    let mut forms = Vec::new();
    for (name, count) in [("abs", 1), ("neg", 1), ("min", 2), ("max", 2)] {
        let modifiers = if count == 1 { "{,.ftz}" } else { "{,.ftz,.NaN,.ftz.NaN}" };
        forms.extend([arithmetic(format!("{name}{modifiers}"), 32, count), arithmetic(name.into(), 64, count)]);
        if count == 2 {
            forms.push(arithmetic(format!("{name}{modifiers}.xorsign.abs"), 32, count));
        }
    }
    forms.extend([32, 64].map(|bits| arithmetic("copysign".into(), bits, 2)));
    forms
}

fn comparisons() -> Vec<InstructionForm> {
    let mut forms = Vec::new();
    for (flush, ty) in [("", "f32"), (".ftz", "f32"), ("", "f64")] {
        let (pair, combined) = (format!("{ty} {ty}"), format!("{ty} {ty} pred"));
        let body = format!("setp.ltu.xor{flush}.{ty} out0|out1, in0, in1, !in2;");
        forms.extend([
            each(format!("setp.{RELATIONS}{flush}.{ty}"), &pair, "pred"),
            each(format!("setp.ge.{{and,or,xor}}{flush}.{ty}"), &combined, "pred"),
            form(format!("setp.ltu.xor{flush}.{ty} p|q"), &combined, "pred pred", body),
            each(format!("set.{RELATIONS}{flush}.f32.{ty}"), &pair, "b32"),
            each(format!("set.leu.and{flush}.{{u32,s32,f32}}.{ty}"), &combined, "b32"),
        ]);
    }
    for bits in [32, 64] {
        let (ty, raw) = (format!("f{bits}"), format!("b{bits}"));
        forms.extend([
            each(format!("testp.{{finite,infinite,number,notanumber,normal,subnormal}}.{ty}"), &ty, "pred"),
            each(format!("set.lt.f32.{{u,s}}{bits}"), &format!("{raw} {raw}"), "b32"),
            each(format!("selp.{ty}"), &format!("{ty} {ty} pred"), &raw),
            each(format!("slct{{,.ftz}}.{ty}.f32"), &format!("{ty} {ty} f32"), &raw),
            each(format!("slct.{ty}.s32"), &format!("{ty} {ty} b32"), &raw),
        ]);
    }
    forms
}

/// Every `cvt`. Integers are in 64-bit registers, so that truncation and sign extension show in the result.
fn conversions() -> Vec<InstructionForm> {
    let mut forms = Vec::new();
    for integer in INTEGERS {
        for (flush, bits) in [("", 32), (".ftz", 32), ("", 64)] {
            forms.push(each(format!("cvt.{TO_WHOLE}{flush}.{integer}.f{bits}"), &format!("f{bits}"), "b64"));
        }
        forms.extend(
            [32, 64].map(|bits| each(format!("cvt.{ROUNDINGS}.f{bits}.{integer}"), "b64", &format!("b{bits}"))),
        );
    }
    for bits in [32, 64] {
        forms.push(each(format!("cvt.rn.sat.f{bits}.{{u8,s16,s32,u64}}"), "b64", &format!("b{bits}")));
        forms.push(each(format!("cvt.rzi.sat.{{u8,s16,s32,u64}}.f{bits}"), &format!("f{bits}"), "b64"));
    }
    let mut between = |modifiers: String, to: u8, from: u8| {
        forms.push(hiding_nans(each(format!("cvt{modifiers}.f{to}.f{from}"), &format!("f{from}"), &format!("b{to}"))));
    };
    for modifiers in ["", ".ftz", ".sat", ".ftz.sat"] {
        between(format!(".{ROUNDINGS}{modifiers}"), 32, 64);
        between(format!(".{TO_WHOLE}{modifiers}"), 32, 32);
    }
    ["", ".sat"].iter().for_each(|modifiers| between(format!(".{TO_WHOLE}{modifiers}"), 64, 64));
    [32, 64].iter().for_each(|&to| between("{,.ftz,.sat,.ftz.sat}".into(), to, 32));
    between("{,.sat}".into(), 64, 64);
    forms
}

/// `atom.add` and `red.add` on a cell that holds the first operand twice.
fn atomics() -> impl Iterator<Item = InstructionForm> {
    let places = [(".global", ".global"), (".shared", ".shared"), (".global", ""), (".shared", "")];
    places.into_iter().flat_map(|(space, named)| {
        [32, 64].map(|bits| {
            let generic = if named.is_empty() { format!("cvta{space}.u64 cell, cell;") } else { String::new() };
            let body = format!(
                "{} {generic} st{named}.f{bits} [cell], in2; st{named}.f{bits} [cell + 8], in2; \
                 atom{named}.add.f{bits} out0, [cell], in3; red{named}.add.f{bits} [cell + 8], in3; \
                 ld{named}.f{bits} out1, [cell]; ld{named}.f{bits} out2, [cell + 8];",
                private_cell(space)
            );
            let (inputs, outputs) = (format!("b64 b64 f{bits} f{bits}"), format!("b{bits} ").repeat(3));
            hiding_nans(form(format!("atom{named}.add.f{bits} in {space}"), &inputs, &outputs, body))
        })
    })
}

/// The forms that show the bits of NaN results. Each keeps only the first NaN among its operands, because ptxas may
/// reorder the operands, and so decide which of two NaNs is passed on.
fn nans() -> impl Iterator<Item = InstructionForm> {
    const OPCODES: &str = "add.rn.f64:2 sub.rn.f64:2 mul.rn.f64:2 fma.rn.f64:3 div.rn.f64:2 div.rz.f64:2 rcp.rn.f64:1 \
        rcp.rz.f64:1 sqrt.rn.f64:1 sqrt.rz.f64:1 abs.f64:1 neg.f64:1 abs.f32:1 neg.f32:1 cvt.rni.f32.f32:1 \
        cvt.rni.f64.f64:1 cvt.f32.f32:1 cvt.ftz.f32.f32:1 cvt.f64.f32:1 cvt.ftz.f64.f32:1 cvt.rn.f32.f64:1 \
        cvt.rn.ftz.f32.f64:1";
    OPCODES.split_whitespace().filter_map(|entry| entry.split_once(':')).map(|(opcode, count)| {
        let types = Vec::from_iter(opcode.split('.').filter(|part| matches!(*part, "f32" | "f64")));
        let (to, from, count) = (types[0], types[types.len() - 1], count.parse().expect("it is a number"));
        let mut form = each(opcode.to_owned(), &format!("{from} ").repeat(count), &to.replace('f', "b"));
        let keep_first = (0..count).map(|index| {
            format!(
                "setp.nan.and.{from} again, in{index}, in{index}, seen; \
                 setp.nan.or.{from} seen, in{index}, in{index}, seen; \
                 @again mov.{from} in{index}, 0d3FF0000000000000;\n"
            )
        });
        let prologue = String::from_iter(keep_first);
        form.body = format!(".reg .pred seen, again; mov.pred seen, 0; {prologue}{}", form.body);
        form.name = format!("NaNs of {opcode}");
        form
    })
}

pub fn all() -> Vec<InstructionForm> {
    let exact = [rounded(), signs_and_extremes(), comparisons(), conversions()].into_iter().flatten();
    exact.chain(atomics()).chain(nans()).chain(super::approximate_forms::all()).collect()
}
