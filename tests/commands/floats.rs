//! Floating-point kernels, in each of the tools.

use crate::common::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

/// A folder with `k.ptx`, in which `body` turns the thread's input `x` into its output `y`, and with `x.bin`.
fn folder(body: &str) -> TempDir {
    let text = format!(
        ".version 8.4 .target sm_80 .address_size 64 .entry k(.param .u64 data) {{ .reg .b32 t, n, m; .reg .b64 at; \
         .reg .f64 x, y, z; mov.u32 t, %tid.x; ld.param.u64 at, [data]; mad.wide.u32 at, t, 8, at; \
         ld.global.f64 x, [at];\n{body}\nst.global.f64 [at], y; }}"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ptx"), text).unwrap();
    std::fs::write(folder.path().join("x.bin"), bytemuck::cast_slice(&[1.5f64; 32])).unwrap();
    folder
}

fn report(tool: &str, body: &str, status: i32) -> serde_json::Value {
    json(
        gptx(&format!("{tool} k.ptx --grid 1 --block 32 --arg inout:x.bin:y.bin")).current_dir(folder(body).path()),
        status,
    )
}

#[test]
fn one_undefined_bit_makes_a_float_result_undefined() {
    let body = |mask| format!("and.b32 n, m, {mask}; cvt.rn.f64.u32 z, n; fma.rz.f64 y, x, x, z;");
    report("run --check", &body(0), 0);
    assert!(report("run --check", &body(1), 1).to_string().contains("`m`"));
}

#[test]
fn the_prover_knows_a_float_result_only_if_it_knows_the_operands() {
    let body = |source| {
        format!(
            "cvt.rn.f64.u32 z, t; sqrt.rn.f64 y, {source}; cvt.rzi.u32.f64 n, y; mov.b64 {{m, _}}, x;\n\
             and.b32 m, m, 7;\nadd.u32 n, n, m; // @no-wrap\n// @range n 0 12"
        )
    };
    report("bounds", &body("z"), 0);
    assert_eq!(report("bounds", &body("x"), 1)["failures"][0]["kind"], "overflow");
}

#[test]
fn the_profiler_knows_which_cards_have_few_double_precision_units() {
    let folder = folder(&format!("mov.f64 y, x; {}", "fma.rn.f64 y, y, x, x;".repeat(200)));
    let is_limit = |card: &str| {
        let arguments = format!("profile k.ptx --grid 1 --block 32 --arg inout:x.bin:y.bin --emu-profile {card}");
        output(gptx(&arguments).current_dir(&folder), 0).contains("the FP64 pipe")
    };
    assert!(is_limit("rtx4070ti") && !is_limit("h100"));
}

/// Runs `statement` from CUDA C on each pair of words in `inputs`, which it reads as `a` and `b` of the type `ty`.
/// Returns the values that it gives to `r`.
fn compiled<T: bytemuck::Pod>(ty: &str, statement: &str, inputs: &[[T; 2]]) -> Vec<T> {
    let folder = tempfile::tempdir().unwrap();
    let source = format!(
        "extern \"C\" __global__ void k({ty}* data) {{ {ty}* mine = data + 2 * threadIdx.x; \
         {ty} a = mine[0], b = mine[1], r; {statement}; mine[0] = r; }}"
    );
    std::fs::write(folder.path().join("k.cu"), source).unwrap();
    std::fs::write(folder.path().join("x.bin"), bytemuck::cast_slice(inputs)).unwrap();
    assert_cmd::Command::new("nvcc").args(["-ptx", "-arch=sm_80", "k.cu"]).current_dir(&folder).assert().success();
    let arguments = format!("run k.ptx --grid 1 --block {} --arg inout:x.bin:y.bin --check", inputs.len());
    output(gptx(&arguments).current_dir(&folder), 0);
    let bytes = std::fs::read(folder.path().join("y.bin")).unwrap();
    bytes.chunks(2 * size_of::<T>()).map(|pair| bytemuck::pod_read_unaligned(&pair[..size_of::<T>()])).collect()
}

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_library_functions_are_as_accurate_as_cuda_states() {
    type Function = fn(f64, f64) -> f64;
    // Each function has the greatest error, in units in the last place, that CUDA allows for `float` or for `double`.
    let functions: [(&str, Function, u64); 8] = [
        ("a / b", |a, b| a / b, 0),
        ("sqrt(a)", |a, _| a.sqrt(), 0),
        ("fmod(a, b)", |a, b| a % b, 0),
        ("pow(a, b)", f64::powf, 4),
        ("exp(b)", |_, b| b.exp(), 2),
        ("log(a)", |a, _| a.ln(), 1),
        ("sin(a)", |a, _| a.sin(), 2),
        ("atan2(a, b)", f64::atan2, 3),
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let singles =
        Vec::from_iter((0..256).map(|_| [rng.random_range(-60f32..60.0).exp2(), rng.random_range(-9.0..9.0)]));
    let doubles = Vec::from_iter(singles.iter().map(|pair| pair.map(|x| f64::from(x) * 1.000_000_1)));
    for (call, function, ulps) in functions {
        for (&[a, b], r) in singles.iter().zip(compiled("float", &format!("r = {call}"), &singles)) {
            let wanted = function(a.into(), b.into()) as f32;
            assert!(u64::from(r.to_bits().abs_diff(wanted.to_bits())) <= ulps, "{call} of {a}, {b}: {r}");
        }
        for (&[a, b], r) in doubles.iter().zip(compiled("double", &format!("r = {call}"), &doubles)) {
            assert!(r.to_bits().abs_diff(function(a, b).to_bits()) <= ulps, "{call} of {a}, {b}: {r}");
        }
    }
}

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_integer_kernels_that_use_floats_are_exact() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let pairs = Vec::from_iter((0..256).map(|_| [0; 2].map(|_| rng.random::<u128>() >> rng.random_range(0..128) | 1)));
    let quotients = Vec::from_iter(pairs.iter().map(|[a, b]| (a / b) ^ (b % a)));
    assert_eq!(compiled("unsigned __int128", "r = a / b ^ b % a", &pairs), quotients);
    let powers = Vec::from_iter((0..32).map(|log| [1u32 << log, 0]));
    for call in ["log2f", "__log2f"] {
        assert_eq!(compiled("unsigned", &format!("r = {call}(a)"), &powers), Vec::from_iter(0..32), "{call}");
    }
}
