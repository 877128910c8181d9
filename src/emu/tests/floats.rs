//! Tests of floating-point instructions: their results in a kernel, and which of their forms are accepted.

use super::*;

#[test]
fn modifiers_and_special_values_follow_ptx() {
    let cases: &[(&str, u32)] = &[
        ("add.rp.f32 f, 0f3F800000, 0f00000001", 0x3F80_0001),
        ("add.rp.ftz.f32 f, 0f3F800000, 0f00000001", 0x3F80_0000),
        ("sub.f32 f, 0f7F800000, 0f7F800000", 0x7FFF_FFFF),
        ("mul.sat.f32 f, 0f7FC00001, 0f3F800000", 0),
        ("mad.rz.sat.f32 f, 0f40000000, 0f40000000, 0fBF800000", 0x3F80_0000),
        ("div.rz.f32 f, 0f3F800000, 0f40400000", 0x3EAA_AAAA),
        ("div.approx.f32 f, 0f7F000000, 0f7F000000", 0),
        ("div.full.f32 f, 0f7F000000, 0f7F000000", 0x3F80_0000),
        ("min.f32 f, 0f00000000, 0f80000000", 0x8000_0000),
        ("max.f32 f, 0f7FC00000, 0fBF800000", 0xBF80_0000),
        ("max.NaN.f32 f, 0f7FC00000, 0fBF800000", 0x7FFF_FFFF),
        ("max.xorsign.abs.f32 f, 0fC0000000, 0fBF800000", 0x4000_0000),
        ("copysign.f32 f, 0f80000001, 0f40400000", 0xC040_0000),
        ("cvt.rni.s32.f32 f, 0f40200000", 2),
        ("cvt.rmi.s8.f32 f, 0fC4000000", -128i32 as u32),
        ("cvt.rzi.u32.f32 f, 0f7FC00000", 0),
        ("cvt.rzi.u32.f64 f, 0d7FF8000000000000", 1 << 31),
        ("cvt.rpi.ftz.u32.f32 f, 0f00000001", 0),
        ("cvt.rz.f32.u32 f, 0xFFFFFFFF", 0x4F7F_FFFF),
        ("cvt.rn.f32.s8 f, 0xFF", 0xBF80_0000),
        ("cvt.rmi.f32.f32 f, 0fBF000000", 0xBF80_0000),
        ("set.ltu.f32.f32 f, 0f7FC00000, 0f00000000", 0x3F80_0000),
        ("set.ne.u32.f32 f, 0f7FC00000, 0f00000000", 0),
        ("slct.b32.f32 f, 1, 2, 0f80000001", 2),
        ("slct.ftz.b32.f32 f, 1, 2, 0f80000001", 1),
        ("setp.lt.f64 p|q, 0d7FF8000000000000, 0d0000000000000000; selp.f32 f, 0f00000001, 0f00000002, q", 1),
        ("testp.normal.f32 p, 0f00000000; selp.b32 f, 1, 2, p", 1),
        (".reg .b64 d; add.f64 d, 0d3FF0000000000000, 0d7FF0000000000007; mov.b64 {f, _}, d", 7),
        ("mov.b32 f, 5; setp.eq.u32 p, tid, 99; @p cvt.rn.f32.u32 f, tid; @p neg.f32 f, f", 5),
    ];
    for (body, result) in cases {
        assert_eq!(run(1, &format!(".reg .b32 f; {body}; mov.b32 r, f;")).expect(body)[0], *result, "{body}");
    }
}

#[test]
fn atomic_sums_flush_subnormals_only_in_global_memory() {
    let sum = |address: &str| format!("{address} st.u32 [x], 1; red.add.f32 [x], 0f00000002; ld.u32 r, [x];");
    expect(1, &sum("mov.u64 x, mine;"), |_| 0);
    expect(1, &sum("cvta.shared.u64 x, s;"), |_| 3);
    let count = "st.shared.u64 [s], 0; bar.sync 0; red.shared.add.f64 [s], 0d3FE0000000000000; bar.sync 0; \
        .reg .f64 d; ld.shared.f64 d, [s]; cvt.rzi.u32.f64 r, d;";
    expect(64, count, |_| 32);
}

/// Every instruction with many combinations of modifiers and types, most of which PTX does not have, and then some
/// with doubtful operands.
fn candidates() -> Vec<String> {
    let register = |ty: &str| {
        if ty.ends_with("64") {
            "x"
        } else if ty.ends_with("32") {
            "w"
        } else {
            "h"
        }
    };
    let mut shapes = Vec::new();
    for ty in ["f32", "f64"] {
        let x = register(ty);
        let by_sources = ["rcp sqrt rsqrt abs neg sin cos lg2 ex2 tanh", "add sub mul div min max copysign", "fma mad"];
        for (names, sources) in by_sources.into_iter().zip(1..) {
            shapes.extend(names.split(' ').map(|name| (name, format!("{ty} {x}{}", format!(", {x}").repeat(sources)))));
        }
        shapes.extend([("setp", format!("{ty} p, {x}, {x}")), ("testp", format!("{ty} p, {x}"))]);
        shapes.push(("selp", format!("{ty} {x}, {x}, {x}, p")));
        for other in ["f32", "f64", "s32", "u64", "u16", "b32"] {
            for [to, from] in [[ty, other], [other, ty]] {
                let (y, z) = (register(to), register(from));
                shapes.push(("cvt", format!("{to}.{from} {y}, {z}")));
                shapes.push(("set", format!("{to}.{from} {y}, {z}, {z}")));
                shapes.push(("slct", format!("{to}.{from} {y}, {y}, {y}, {z}")));
            }
        }
    }
    let mut lines = Vec::new();
    for (name, rest) in shapes {
        let own: &[&str] = match name {
            "set" | "setp" => &[".eq", ".lt", ".geu", ".nan", ".lo"],
            "min" | "max" => &[".NaN", ".xorsign.abs", ".xorsign", ".abs"],
            "testp" => &[".finite", ".subnormal"],
            _ => &[".rzi", ".approx", ".full"],
        };
        for first in ["", ".rm"].iter().chain(own) {
            lines.extend(["", ".ftz", ".sat", ".ftz.sat"].map(|second| format!("{name}{first}{second}.{rest};")));
        }
    }
    // ptxas takes a `testp` that names no test, for which PTX defines no result.
    lines.retain(|line| !line.starts_with("testp.f3") && !line.starts_with("testp.f6"));
    let doubtful = "add.f32 f, f, 1; add.f32 f, f, a; add.f32 _, f, f; add.f32.rn f, f, 0d3FF0000000000000; \
        add.rn.rn.f32 f, f, f; add.f32 f, f; add.f64 x, x, f; cvt.rn.f32.u32 f, %tid.x; cvt.rn.f32.u32 x, x; \
        cvt.rn.f32.u32 a, a; cvt.rzi.u32.f32 f, f; cvt.rzi.u32.f32 x, x; setp.nan.and.f32 p|p, f, f, !p; \
        selp.f32 f, f, 1, p; testp.normal.f32 _, f; min.f32 f, f, f, f; atom.add.f32 f, [x], f; \
        atom.add.f32 a, [x], f; atom.min.f32 f, [x], f; red.shared.add.f64 [x], x; \
        red.add.ftz.f32 [x], f; atom.exch.f32 f, [x], f;";
    lines.into_iter().chain(doubtful.split_inclusive(';').map(str::to_owned)).collect()
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_accepts_the_same_float_instructions() {
    let module = |body: &str| {
        let registers = ".reg .b16 h; .reg .b32 w; .reg .b64 x; .reg .pred p; .reg .f32 f; .reg .u32 a;";
        Source::new(
            "k.ptx",
            format!(".version 8.4 .target sm_90 .address_size 64 .entry k() {{ {registers}\n{body}\n}}"),
        )
    };
    let lines = candidates();
    let complaints = ptxas(&module(&lines.join("\n"))).unwrap_err();
    let differs = |(line, number): &(&String, usize)| {
        let ours = parse(&module(line)).and_then(|module| Program::decode(&module, "k", Options::FAST));
        ours.is_ok() == complaints.contains(&format!("line {number}; error"))
    };
    assert_eq!(Vec::from_iter(lines.iter().zip(2..).filter(differs).map(|(line, _)| line)), [""; 0]);
}
