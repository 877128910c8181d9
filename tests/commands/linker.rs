//! The linker: the carry flag across a call, and the modules that nvcc writes.

use crate::common::*;
use assert_cmd::Command;
use std::path::Path;

/// `peek` returns the carry flag that it starts with, and `poke` sets the flag. `extra` is added to both.
fn module(extra: &str, body: &str) -> String {
    format!(
        ".version 8.4\n.target sm_80\n.address_size 64\n\
         .func (.reg .u32 z) peek(.reg .u32 n) {{ {extra} addc.u32 z, n, 0; }}\n\
         .func (.reg .u32 z) poke(.reg .u32 n) {{ {extra} add.cc.u32 z, n, n; }}\n\
         .func (.reg .u32 z) idle(.reg .u32 n) {{ {extra} mov.u32 z, n; }}\n\
         .entry k(.param .u64 out) {{ .reg .u64 at, wide; .reg .u32 a, r; .reg .pred yes;\n\
         mov.u32 a, %tid.x; setp.eq.u32 yes, a, a;\n{body}\n\
         ld.param.u64 at, [out]; st.global.u32 [at], r; }}"
    )
}

#[test]
fn the_carry_flag_does_not_cross_a_call() {
    // A function that uses a variable of its own is not inlined.
    for extra in ["", ".local .u32 kept; st.local.u32 [kept], n;"] {
        for (body, is_undefined) in [
            ("add.cc.u32 a, a, a; call (r), peek, (a);", true),
            ("call (a), poke, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (a), idle, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (_), idle, (1); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (wide), add_words, (1, 2); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; @yes call (a), idle, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; @!yes call (a), poke, (a); addc.u32 r, 0, 0;", false),
            ("call (a), poke, (a); add.cc.u32 a, a, a; addc.u32 r, 0, 0;", false),
        ] {
            with("k.ptx", module(extra, body), "run --check --grid 1 --block 1 --arg out:o.bin:4", |command| {
                let report = output(command, is_undefined.into());
                assert_eq!(report.contains("the carry flag has not been set"), is_undefined, "{body}: {report}");
            });
        }
    }
}

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs nvcc or ptxas in `folder`.
fn toolkit(folder: &Path, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(folder);
    command
}

/// Runs one thread of a kernel that writes one word to `o.bin`.
fn one_thread(folder: &Path, kernel: &str) -> Command {
    let mut command = gptx(&format!("run {kernel} --backend emu --grid 1 --block 1 --arg out:o.bin:4"));
    command.current_dir(folder);
    command
}

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_kernels_are_refused_only_for_what_they_use() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for options in ["-arch=sm_80 -G", "-arch=sm_90 -lineinfo"] {
        for part in ["-o main.ptx", "-DLIBRARY -o library.ptx"] {
            let arguments = format!("-ptx -std=c++17 -rdc=true {options} {part}");
            toolkit(folder, "nvcc", &arguments).arg(format!("{ROOT}/tests/nvcc/lacking.cu")).assert().success();
        }
        for (kernel, wanted) in [
            ("main.ptx --entry managed", 11u32),
            ("main.ptx --entry dispatch", 8),
            ("main.ptx --link library.ptx --entry linked", 146),
            ("library.ptx --link main.ptx --entry linked", 146),
        ] {
            one_thread(folder, kernel).assert().success();
            assert_eq!(std::fs::read(folder.join("o.bin")).unwrap(), wanted.to_le_bytes(), "{options}: {kernel}");
        }
        for (entry, cause) in [
            ("linked", "`table` is undefined; add the module that defines it with `--link FILE`"),
            ("halves", "half-precision arithmetic"),
            ("sampled", "textures"),
            ("heap", "`malloc`"),
            ("parent", "dynamic parallelism"),
            ("fragments", "wmma"),
        ] {
            refuses(&mut one_thread(folder, &format!("main.ptx --entry {entry}")), 2, cause);
        }
    }
    // The instruction is in one of CUDA's headers, and the message leads back to the kernel.
    refuses(&mut one_thread(folder, "main.ptx --entry halves"), 2, "lacking.cu:49");
}

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_takes_calls_of_the_primitives_for_any_target() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let source = "#include \"primitives.cuh\"\n\
        extern \"C\" __global__ void k(u32* out) {\n\
            int a, b, c;\n\
            thirds(mont_square(mont_mul(*out, 3)), a, b, c);\n\
            Limbs x = carry(shift_root8<1>(split(*out)) + shift_root32<1>(mul(a, b)));\n\
            x = x - cut<1>(twiddle({}, {}) + Gauss{});\n\
            u64 y = add_words(normalize(x), normalize_lifted({0, 256})) + reduce_sum(mul_add({}, a, b), c);\n\
            y = add_canonical(sub_canonical(y, join(a, b, circulant({}).x[0], 0)), sub_loose(y, mul_loose(y, 7)));\n\
            *out = bn254_inv(bn254_add(bn254_sub({y}, {}), bn254_mul({y}, {}))).x[0];\n\
        }";
    std::fs::write(folder.join("k.cu"), source).unwrap();
    toolkit(folder, "nvcc", "-ptx -std=c++17 -arch=sm_90 k.cu").arg(format!("-I{ROOT}/csrc")).assert().success();
    let linked = output(gptx("kernels --dump k.ptx").current_dir(folder), 0);
    assert!(!linked.contains(".extern"), "{linked}");
    std::fs::write(folder.join("linked.ptx"), linked).unwrap();
    toolkit(folder, "ptxas", "-O0 -arch=sm_90 linked.ptx").assert().success();
}
