//! The forms of the approximate floating-point instructions, for the [harness](super::harness).
//!
//! A GPU and the emulator may give different bits, so each form tests that the error is within PTX's bound. It computes
//! the true value with exact `.f64` instructions, and its result is the verdict. Other forms show the results that
//! must be exact: at zeros, infinities and NaNs, and at powers of two.

use super::forms::{InstructionForm, form};
use std::f64::consts::{LN_2, PI};

fn constant(value: f64) -> String {
    format!("0d{:016X}", value.to_bits())
}

/// PTX that sets `x` and `y` to numbers from 2^-32 to 2^32.
const POSITIVE: &str = "and.b32 u, u, 0x1FFFFFFF; add.u32 u, u, 0x2F800000; mov.b32 x, u; \
    and.b32 v, v, 0x1FFFFFFF; add.u32 v, v, 0x2F800000; mov.b32 y, v;";

/// PTX that sets `x` to a number from `-limit` to `limit`.
fn up_to(limit: f64) -> String {
    format!("cvt.rz.f32.s32 x, u; mul.rz.f32 x, x, {};", constant(limit / f64::from(1u32 << 31)))
}

/// PTX that sets `truth` to the sum of `signs[n % 4] * t^n / n!`, which gives the exponential, the sine or the cosine.
fn series(signs: [f64; 4]) -> String {
    let term = |n: u32| signs[n as usize % 4] / (1..=n).map(f64::from).product::<f64>();
    let steps = (0..26).rev().map(|n| format!("fma.rn.f64 truth, truth, t, {};\n", constant(term(n))));
    format!("mov.f64 truth, {}; {}", constant(0.0), steps.collect::<String>())
}

/// PTX that sets `truth` to e^(`scale` * `source`).
fn exponential(source: &str, scale: f64) -> String {
    let squarings = "mul.rn.f64 truth, truth, truth;".repeat(6);
    format!("mul.rn.f64 t, {source}, {}; {} {squarings}", constant(scale / 64.0), series([1.0; 4]))
}

/// How an error is measured.
#[derive(Clone, Copy)]
enum Error {
    Relative,
    Absolute,
    /// Relative if the true value is above 1 in magnitude, and absolute if not.
    Mixed,
}

/// A form that tests the error of `opcode`. `domain` sets the `f32` operands `x` and `y` from the random words `u` and
/// `v`. `truth` sets the register of that name, from the operands `a` and `b` and the result `r`, which are `f64`.
fn bounded(opcode: &str, domain: &str, truth: &str, error: Error, bound: f64) -> InstructionForm {
    let run = match opcode {
        _ if opcode.ends_with("f64") => format!("{opcode} r, a;"),
        _ if opcode.starts_with("div") => format!("{opcode} x, x, y; cvt.f64.f32 r, x;"),
        _ => format!("{opcode} x, x; cvt.f64.f32 r, x;"),
    };
    let unit = match error {
        Error::Relative => "abs.f64 t, truth;".to_owned(),
        Error::Absolute => format!("mov.f64 t, {};", constant(1.0)),
        Error::Mixed => format!("abs.f64 t, truth; max.f64 t, t, {};", constant(1.0)),
    };
    let body = format!(
        ".reg .u32 u, v; .reg .f32 x, y; .reg .f64 a, b, r, t, truth; \
         mad.lo.u32 u, row, 0x9E3779B1, in0; mad.lo.u32 v, row, 0x85EBCA6B, in1; mov.f32 y, 0f3F800000;\n\
         {domain} cvt.f64.f32 a, x; cvt.f64.f32 b, y; {run}\n{truth}\n\
         {unit} mul.rn.f64 t, t, {}; sub.rn.f64 r, r, truth; abs.f64 r, r; setp.le.f64 out0, r, t;",
        constant(bound)
    );
    form(format!("error of {opcode}"), "b32 b32", "pred", body)
}

/// The forms whose result is whether the error is within its bound.
pub fn errors() -> Vec<InstructionForm> {
    use Error::{Absolute, Mixed, Relative};
    let (one, bits) = (constant(1.0), |count: f64| libm::exp2(-count));
    let [sine, cosine] =
        [[0.0, 1.0, 0.0, -1.0], [1.0, 0.0, -1.0, 0.0]].map(|signs| format!("mov.f64 t, a; {}", series(signs)));
    let (reciprocal, inverse_root) = ("rcp.rn.f64 truth, a;", "sqrt.rn.f64 t, a; rcp.rn.f64 truth, t;");
    // One step of Newton's method, from the result that is being tested.
    let logarithm = exponential("r", -LN_2)
        + &format!("fma.rn.f64 t, a, truth, {}; fma.rn.f64 truth, t, {}, r;", constant(-1.0), constant(1.0 / LN_2));
    let tanh = exponential("a", 2.0)
        + &format!("add.rn.f64 t, truth, {one}; sub.rn.f64 truth, truth, {one}; div.rn.f64 truth, truth, t;");
    let mut forms = vec![
        bounded("tanh.approx.f32", &up_to(8.0), &tanh, Relative, bits(11.0)),
        bounded("rcp.approx.ftz.f64", POSITIVE, reciprocal, Relative, bits(19.0)),
        bounded("rsqrt.approx.ftz.f64", POSITIVE, inverse_root, Relative, bits(19.0)),
        bounded("rsqrt.approx.f64", POSITIVE, inverse_root, Relative, bits(50.0)),
    ];
    for suffix in ["f32", "ftz.f32"] {
        let single = |name, domain: &str, truth: &str, error, bound| {
            bounded(&format!("{name}.{suffix}"), domain, truth, error, bound)
        };
        forms.extend([
            single("rcp.approx", POSITIVE, reciprocal, Relative, 1.5 * bits(23.0)),
            single("sqrt.approx", POSITIVE, "sqrt.rn.f64 truth, a;", Relative, bits(23.0)),
            single("rsqrt.approx", POSITIVE, inverse_root, Relative, bits(22.9)),
            single("div.approx", POSITIVE, "div.rn.f64 truth, a, b;", Relative, bits(22.0)),
            single("div.full", POSITIVE, "div.rn.f64 truth, a, b;", Relative, bits(22.0)),
            single("sin.approx", &up_to(PI), &sine, Absolute, bits(20.5)),
            single("cos.approx", &up_to(PI), &cosine, Absolute, bits(20.5)),
            single("lg2.approx", POSITIVE, &logarithm, Mixed, bits(22.0)),
            single("ex2.approx", &up_to(120.0), &exponential("a", LN_2), Relative, 2.5 * bits(23.0)),
        ]);
    }
    // This tests with integers alone that the error is at most 1.5 ulp.
    let body = ".reg .b32 x, r; .reg .s64 error; and.b32 x, in0, 0x7FFFFF; or.b32 r, x, 0x3F800000; \
        rcp.approx.f32 r, r; or.b32 x, x, 0x800000; sub.u32 r, r, 0x3E800000; mad.wide.s32 error, x, r, -0x800000000000; \
        abs.s64 error, error; mad.wide.s32 error, x, -1, error; setp.le.s64 out0, error, 0x400000;";
    forms.push(form("rcp.approx.f32", "b32", "pred", body));
    forms
}

/// Each function at the zeros, the infinities and the NaNs. Any other operand is replaced by zero.
fn special_values() -> impl Iterator<Item = InstructionForm> {
    let singles =
        ["rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh"].map(|name| (format!("{name}.approx"), 32));
    let doubles = ["rcp", "rsqrt"].map(|name| (format!("{name}.approx.ftz"), 64));
    singles.into_iter().chain(doubles).map(|(name, bits)| {
        let body = format!(
            ".reg .pred finite; testp.finite.f{bits} finite, in0; @finite copysign.f{bits} in0, in0, {}; \
             {name}.f{bits} out0, in0;",
            constant(0.0)
        );
        form(format!("special values of {name}.f{bits}"), &format!("f{bits}"), &format!("b{bits}"), body)
    })
}

/// The results at powers of two, which integer kernels rely on, and that of `div.approx` for a huge divisor.
fn exact_values() -> [InstructionForm; 4] {
    let power = ".reg .b32 k, x; rem.u32 k, row, 253; add.u32 x, k, 1; shl.b32 x, x, 23; sub.s32 k, k, 126;";
    let huge = "and.b32 in1, in1, 0x807FFFFF; or.b32 in1, in1, 0x7F000000; div.approx.f32 out0, in0, in1;";
    [
        // Below 1, an H100 is off by one unit in the last place.
        form(
            "lg2.approx.f32 of a power of two from 1 up",
            "b32",
            "b32",
            format!("{power} max.u32 x, x, 0x3F800000; lg2.approx.f32 out0, x;"),
        ),
        form("rcp.approx.f32 of a power of two", "b32", "b32", format!("{power} rcp.approx.f32 out0, x;")),
        form(
            "ex2.approx.f32 of an integer",
            "b32",
            "b32",
            format!("{power} cvt.rn.f32.s32 x, k; ex2.approx.f32 out0, x;"),
        ),
        form("div.approx.f32 by more than 2^126", "f32 b32", "b32", huge),
    ]
}

pub fn all() -> impl Iterator<Item = InstructionForm> {
    errors().into_iter().chain(special_values()).chain(exact_values())
}
