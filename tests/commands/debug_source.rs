//! Tests of `gptx debug` on kernels that have lines of CUDA C.

use crate::common::*;
use crate::debug::expect_replies;
use std::fs;

const SOURCE: &str = "__constant__ unsigned weights[4] = {1, 2, 3, 4};
namespace math {
__device__ __forceinline__ unsigned square(unsigned x) {
    return x * x;
}
template <int N> __device__ __forceinline__ unsigned poly(unsigned x) {
    unsigned y = square(x);
    return y + N * x;
}
}
__device__ __noinline__ unsigned twice(unsigned x) { return 2 * x; }
__global__ void reverse(unsigned* out, float scale) {
    __shared__ unsigned tile[64];
    __shared__ float halves[2][32];
    unsigned t = threadIdx.x;
    tile[t] = math::poly<3>(t);
    halves[t / 32][t % 32] = scale;
    __syncthreads();
    out[t] = twice(tile[63 - t]) + weights[t % 4] + __float_as_uint(halves[0][t % 32]);
}
";

/// Code for [`SOURCE`] in the style of `nvcc -lineinfo`, without the last two terms, and with a primitive and a mark.
const PTX: &str = r#".version 8.4
.target sm_80
.address_size 64
.const .align 4 .b8 weights[16] = {1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4};
.func (.param .b32 result) _Z5twicej(.param .b32 given) {
    .reg .b32 %r<2>;
    .loc 1 11 0
    ld.param.u32 %r1, [given];
    shl.b32 %r1, %r1, 1;
    st.param.b32 [result], %r1;
    ret;
}
.visible .entry _Z7reversePjf(.param .u64 _Z7reversePjf_param_0, .param .f32 _Z7reversePjf_param_1) {
    .reg .b32 %r<9>; .reg .b64 %rd<3>; .reg .f32 %f<2>; .param .b32 in, back;
    .shared .align 4 .b8 _ZZ7reversePjfE4tile[256];
    .shared .align 4 .b8 _ZZ7reversePjfE6halves[256];
    .loc 1 12 0
    ld.param.u64 %rd1, [_Z7reversePjf_param_0];
    ld.param.f32 %f1, [_Z7reversePjf_param_1];
    .loc 1 15 5
    mov.u32 %r1, %tid.x;
    .loc 1 16 5
    .loc 1 7 5, function_name $L__info_string0, inlined_at 1 16 5
    .loc 1 4 5, function_name $L__info_string1, inlined_at 1 7 5
    mul.lo.u32 %r2, %r1, %r1;
    cvt.u64.u32 %rd2, %r2;
    .loc 1 3 5, function_name $L__info_string2, inlined_at 1 4 5
    call (%rd2), add_words, (%rd2, %rd2);
    .loc 1 8 5, function_name $L__info_string0, inlined_at 1 16 5
    mad.lo.u32 %r2, %r1, 3, %r2;
    .loc 1 0 5
    mov.u32 %r3, _ZZ7reversePjfE4tile;
    .loc 1 16 5
    mad.lo.u32 %r4, %r1, 4, %r3;
    st.shared.u32 [%r4], %r2;
    .loc 1 17 5
    // @stage filled-tile u64 0 %rd2
    mov.u32 %r5, _ZZ7reversePjfE6halves;
    mad.lo.u32 %r5, %r1, 4, %r5;
    st.shared.f32 [%r5], %f1;
    .loc 1 18 5
    bar.sync 0;
    .loc 1 19 5
    mad.lo.s32 %r6, %r1, -4, %r3;
    ld.shared.u32 %r7, [%r6+252];
    st.param.b32 [in], %r7;
    call (back), _Z5twicej, (in);
    ld.param.b32 %r8, [back];
    mad.wide.u32 %rd2, %r1, 4, %rd1;
    st.global.u32 [%rd2], %r8;
DONE:
    .loc 1 20 1
    ret;
}
.file 1 "/built/elsewhere/k.cu"
.section .debug_str {
"#;

/// A folder with `k.ptx` and its source, `k.cu`.
pub fn compiled_kernel() -> tempfile::TempDir {
    let mut ptx = PTX.to_owned();
    for (index, symbol) in ["_ZN4math4polyILi3EEEjj", "_ZN4math6squareEj", "_Z9add_wordsyy"].iter().enumerate() {
        let bytes: String = symbol.bytes().map(|byte| format!("{byte},")).collect();
        ptx += &format!("$L__info_string{index}:\n.b8 {bytes}0\n");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), ptx + "}\n").unwrap();
    fs::write(folder.path().join("k.cu"), SOURCE).unwrap();
    folder
}

fn debugger(folder: &tempfile::TempDir, kernel: &str) -> assert_cmd::Command {
    let mut command = gptx(&format!("debug {kernel} --grid 1 --block 64 --arg out:out.bin:256 --arg u32:0x3f000000"));
    command.current_dir(folder);
    command
}

#[track_caller]
fn expect(steps: &[(&str, &str)]) {
    expect_replies(&mut debugger(&compiled_kernel(), "k.ptx"), steps);
}

#[test]
fn next_steps_over_inlined_calls_and_finish_leaves_them() {
    expect(&[
        ("list", "k.cu:\n   7         unsigned y = square(x);\n"),
        ("next", "mov.u32 %r1, %tid.x;\n15        unsigned t = threadIdx.x;\n"),
        ("next", "k.cu:16 (linked line 25)\n    mul.lo.u32 %r2, %r1, %r1;\n16        tile[t] ="),
        ("list", "=> 16        tile[t] = math::poly<3>(t);"),
        ("list ptx", "=> 25        mul.lo.u32"),
        ("next", "\n17        halves"),
        ("next 3", "\n20    }"),
        ("restart", "\n12    __global__"),
        ("until k.cu:16", "\n16        tile"),
        ("down", "#1  in math::poly<3> at /built/elsewhere/k.cu:7 (inlined)  <- selected\n7 "),
        ("next", "\n8         return y + N * x;"),
        ("finish", "mad.lo.u32 %r4, %r1, 4, %r3;\n16 "),
        ("list k.cu:1", "   1     __constant__"),
        ("list twice", "   6     template"),
        ("disassemble 11", "ld.param.u32 %r1, [given];"),
    ]);
}

#[test]
fn where_shows_primitives_inlined_functions_and_calls() {
    expect(&[
        ("break add_words", "Breakpoint 1"),
        ("continue", "\n4         return x * x;"),
        ("where", "#0  in add_words"),
        ("where", "#1  in math::square at /built/elsewhere/k.cu:4 (inlined)\n#2  in math::poly<3> at "),
        ("where", "k.cu:7 (inlined)\n#3  in reverse at /built/elsewhere/k.cu:16\n"),
        ("frame 2", "\n7         unsigned y"),
        ("finish", "\n16        tile"),
        ("delete", ""),
        ("tbreak twice", "Breakpoint 2"),
        ("continue", "\n11    __device__"),
        ("bt", "#0  in twice at /built/elsewhere/k.cu:11\n#1  in reverse at /built/elsewhere/k.cu:19\n"),
        ("step", "shl.b32"),
        ("print %r1", "= 4158 "),
        ("up", "\n19        out[t]"),
        ("print %r1", "= 0 "),
        ("down", "#0  in twice"),
        ("finish", "ld.param.b32 %r8, [back];\n19 "),
        ("bt", "\n#0  in reverse"),
    ]);
}

#[test]
fn breakpoints_go_by_the_lines_and_functions_of_the_source() {
    for (place, line) in
        [("k.cu:7", 7), ("k.cu:16", 16), ("k.cu:13", 15), ("square", 4), ("math::poly", 7), ("poly<3>", 7)]
    {
        // Each warp hits it once.
        let stop = format!("\n{line:<6}");
        let steps = [(&*format!("break {place}"), ""), ("c", &stop), ("c", "warp 1"), ("c", "The kernel has ended.")];
        expect(&steps);
    }
}

#[test]
fn variables_go_by_their_source_names_and_types() {
    expect(&[
        ("info variables", "const  weights: 16 bytes of u32\n"),
        ("info variables", "shared tile: 256 bytes of u32\nshared halves: 256 bytes of f32\n"),
        ("info args", "arg1  scale = "),
        ("watch tile[40]", "4 bytes of shared memory at tile + 160"),
        ("watch halves", "256 bytes of shared memory at halves + 0"),
        ("c", "  [7] old -0.0013270393 (0xbaadf00d), new 0.5 (0x3f000000)\n  and 24 more\n"),
        ("c", "new 1720 (0x6b8)\n  by /built/elsewhere/k.cu:16"),
        ("delete", ""),
        ("break k.cu:19 if tile[63 - thread] == 18 && scale < 0.75", ""),
        ("c", "(thread 60)"),
        ("x/2d tile+8", "shared memory at tile + 8:  10  18\n"),
        ("x/2xb tile[3]", "tile + 12:  0x12  0x00\n"),
        ("x halves", "halves + 0:  0.5  0.5  0.5  0.5\n"),
        ("print weights, scale, %f1", "weights = {1, 2, 3, 4}\nscale = 0.5 (0x3f000000)\n%f1 = 0.5 (0x3f000000)\n"),
        ("print tile[weights[1] + 1] * (1 + 1), &tile[3]", "= 36 (0x24)\n&tile[3] = 12 "),
        ("print/xg tile[1]", "= 0x000000120000000a"),
        ("lanes tile[lane]", "lane  0:     0     4    10    18"),
        ("set halves[1][2] = -1e-3", ""),
        ("print/fw halves[34], 2 * halves[1][3]", "= -0.001\n2 * halves[1][3] = 1.0\n"),
        ("set tile[3] = 50", ""),
        ("until k.cu:20", "\n20    }"),
        ("print out[60]", "out[60] = 100 "),
        ("x/1d out + 240", "global memory at out + 240:  100"),
    ]);
    let folder = compiled_kernel();
    for (command, cause) in [
        ("print tile[64]", "no element 64 in an array of 64"),
        ("print halves[1]", "`halves[INDEX][INDEX]`"),
        ("print t", "only with -G"),
        ("set weights[0] = 5", "read-only"),
        ("set tile[0] = 0.5", "a float cannot be put in a .u32"),
        ("set scale = 1", "`scale` cannot be changed"),
        ("list k.cu:99", "has only 20 lines"),
        ("up", "the frames are 0 to 0"),
    ] {
        let run = debugger(&folder, "k.ptx").write_stdin(command).assert().code(2);
        run.stderr(predicates::str::contains(cause));
    }
}

#[test]
fn without_the_source_file_the_ptx_is_listed_and_sizes_are_given() {
    let folder = compiled_kernel();
    fs::remove_file(folder.path().join("k.cu")).unwrap();
    let steps = [
        ("until k.cu:19", "k.cu:19"),
        ("list", "Cannot read /built/elsewhere/k.cu: "),
        ("list", "mad.lo.s32 %r6"),
        ("print/w tile[3]", "= 18 "),
    ];
    expect_replies(&mut debugger(&folder, "k.ptx"), &steps);
    let run = debugger(&folder, "k.ptx").write_stdin("print tile[3]").assert().code(2);
    run.stderr(predicates::str::contains("as in `print/w tile[0]`"));
}

#[test]
fn a_built_in_kernel_is_listed_with_no_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let steps = [("list", "csrc/ntt/ntt1024_classic.cu:\n"), ("list", "__global__"), ("x/1 rows + 8", "at rows + 8")];
    expect_replies(gptx("debug ntt1024-classic").current_dir(&folder), &steps);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_line_information_and_dwarf_are_understood() {
    let folder = compiled_kernel();
    let both = [
        ("until 16", "\n16        tile"),
        ("next", "\n17        halves"),
        ("tbreak twice if thread == 60", ""),
        ("c", "\n11 "),
        ("where", "#0  in twice at k.cu:11\n#1  in reverse at k.cu:19\n"),
        ("print tile[3], halves[1][2], weights", "= 18 (0x00000012)\nhalves[1][2] = 0.5 (0x3f000000)\nweights = {1, 2"),
        ("tbreak poly", ""),
        ("run", "Breakpoint 2"),
        ("where", "(inlined)  <- selected\n#2  in reverse at k.cu:16\n"),
        ("finish", "\n16        tile"),
    ];
    expect_replies(&mut debugger(&folder, "k.cu"), &both[..8]);
    expect_replies(&mut debugger(&folder, "k.cu --nvcc-option=-G"), &both);

    let with_array = SOURCE.replace("threadIdx.x;", "threadIdx.x; short own[3] = {7, short(-t), 9}; own[t % 3]++;");
    fs::write(folder.path().join("k.cu"), with_array).unwrap();
    let variables = [
        ("break 8 if x == 5", ""),
        ("c", "(thread 5)"),
        ("info locals", "x = 5 (0x00000005)\ny = 25 (0x00000019)\n"),
        ("set y = 100", ""),
        ("up", "#1  in reverse at k.cu:16"),
        ("print t, own", "t = 5 (0x00000005)\nown = {7, -5, 10}\n"),
        ("x/1d own + 2", "local memory at own + 2:  -5"),
        ("next", "\n17 "),
        ("print tile[t]", "= 115 "),
    ];
    expect_replies(&mut debugger(&folder, "k.cu --nvcc-option=-G"), &variables);
}
