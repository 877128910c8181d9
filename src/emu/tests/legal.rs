//! Tests that the emulator refuses what ptxas refuses, and accepts the nearest form that ptxas accepts.

use super::*;
use crate::ptx::Library;

/// Each row has a refused body, a part of its error, and a corrected body. A body may start with its own header.
const NEAR_MISSES: &[(&str, &str, &str)] = &[
    ("cp.async.cg.shared.global [s], [x], 8;", "operand 3 must be 16", "cp.async.ca.shared.global [s], [x], 8;"),
    ("cp.async.shared.global [s], [x], 4;", "it needs `.ca`", "cp.async.ca.shared.global.L2::64B [s], [x], 4;"),
    ("cp.async.ca.shared.global [s], [x], 4, 5;", "from 0 to 4", "cp.async.ca.shared.global [s], [x], 4, 3;"),
    ("ld.global.wb.u32 a, [x];", "does not allow `.wb`", "ld.global.cv.u32 a, [x];"),
    ("ld.shared.nc.u32 a, [s];", "does not allow `.nc`", "ld.global.nc.L1::evict_last.u32 a, [x];"),
    ("ld.acquire.global.u32 a, [x];", "`.acquire`", "ld.acquire.gpu.global.u32 a, [x];"),
    ("ld.release.gpu.u32 a, [x];", "`.release`", "st.release.gpu.u32 [x], a;"),
    ("ld.volatile.local.u32 a, [x];", "does not allow", "ld.volatile.shared.u32 a, [s];"),
    ("ld.global.f16 h, [x];", "`.f16`", "ld.global.b16 h, [x];"),
    ("ld.global.u32 _, [x];", "cannot be `_`", "ld.global.v2.u32 {a, _}, [x];"),
    ("ld.shared.u32 a, [16];", "based on a register or a variable", "ld.local.u32 a, [16];"),
    ("ld.u32 a, [o];", "needs `.param`", "ld.param.u32 a, [o];"),
    ("st.const.u32 [x], a;", "`.const`", "st.local.u32 [x], a;"),
    ("st.v2.b32 [x], {a, f};", "one type", "st.v2.b32 [x], {w, f};"),
    ("atom.add.s64 x, [x], 1;", "`.s64`", "atom.add.u64 _, [x], 1;"),
    ("atom.local.add.u32 a, [x], 1;", "`.local`", "atom.shared.add.u32 a, [s], 1;"),
    ("red.acquire.gpu.add.u32 [x], 1;", "`.acquire`", "red.release.gpu.add.u32 [x], 1;"),
    ("prefetch.global [x];", "it needs `.L1` or `.L2`", "prefetch.global.L2 [x];"),
    ("ld.global.L2::cache_hint.u32 a, [x], a;", "64-bit policy", "ld.global.L2::cache_hint.f32 f, [x], x;"),
    ("createpolicy.fractional.b64 x;", "it needs `.L2::", "createpolicy.fractional.L2::evict_first.b64 x, 0f3F000000;"),
    ("discard.global.L2 [x], 64;", "must be 128", "applypriority.global.L2::evict_normal [x], 128;"),
    ("8.4 sm_80: mapa.shared::cluster.u32 a, a, 1;", "sm_90", "mapa.shared::cluster.u32 a, s, 1;"),
    ("8.4 sm_80: mov.u32 a, %cluster_ctarank;", "sm_90", "mov.pred p, %is_explicit_cluster;"),
    ("barrier.cluster.wait.relaxed;", "`.relaxed`", "barrier.cluster.arrive.relaxed.aligned;"),
    ("fence.mbarrier_init.release.gpu;", "`.gpu`", "fence.mbarrier_init.release.cluster;"),
    (
        "fence.proxy.tensormap::generic.gpu;",
        "it needs `.acquire`",
        "fence.proxy.tensormap::generic.acquire.gpu [x], 128;",
    ),
    (
        "cp.async.bulk.global.shared::cta [x], [s], 16;",
        "`.bulk_group`",
        "cp.async.bulk.global.shared::cta.bulk_group [x], [s], 16;",
    ),
    ("cp.async.bulk.wait_all;", "does not allow", "cp.async.bulk.wait_group.read 1;"),
    (
        "cp.async.bulk.prefetch.tensor.2d.L2.global [x, {a}];",
        "2 coordinates",
        "cp.async.bulk.prefetch.tensor.1d.L2.global [x, {a}];",
    ),
    (
        "8.4 sm_80: stmatrix.sync.aligned.m8n8.x1.shared.b16 [s], {a};",
        "sm_90",
        "8.4 sm_80: ldmatrix.sync.aligned.m8n8.x1.b16 {a}, [x];",
    ),
    ("movmatrix.sync.aligned.m8n8.b16 w, w;", "it needs `.trans`", "movmatrix.sync.aligned.m8n8.trans.b16 w, w;"),
    (
        "mma.sync.aligned.m8n8k32.row.col.s32.u8.u8.s32 {a, w}, {w}, {w}, {a, a};",
        "no such shape",
        "mma.sync.aligned.m8n8k32.row.col.satfinite.s32.u4.s4.s32 {a, w}, {w}, {w}, {a, a};",
    ),
    ("mov.f32 f, 1;", "is an integer", "mov.b32 f, 1;"),
    ("mov.u32 a, 0f3F800000;", "is a float", "mov.b32 a, 0f3F800000;"),
    ("add.u32 a, a, f;", "is a float", "and.b32 a, a, f;"),
    ("add.u32 a, a, %tid.x;", "special register", "cvt.u64.u32 x, %tid.x;"),
    ("add.u32 a, a, s;", "cannot be a variable", "mov.u32 a, s;"),
    ("add.u16x2 w, w, 1;", "is an integer", "add.u16x2 w, w, w;"),
    ("mul.u32.wide x, a, a;", "out of order", "mul.wide.u32 x, a, a;"),
    ("lop3.b32 a, a, a, a, w;", "integer constant", "lop3.b32 a, a, a, a, 0x96;"),
    ("bfe.u32 a, a, 256, 1;", "from 0 to 255", "bfe.u32 a, a, 255, 1;"),
    ("vabsdiff4.u32.u32.u32 a, a, 1, a;", "must be a register", "vabsdiff4.u32.u32.u32 a, a, w, a;"),
    ("cvt.sat.u64.u32 x, a;", "does not allow `.sat`", "cvt.sat.u64.s32 x, a;"),
    ("cvta.global.u64 x, s;", "is in shared memory", "cvta.shared.u64 x, s;"),
    ("setp.lo.b32 p, a, a;", "does not allow", "setp.lo.u32 p, a, a;"),
    ("bar.sync 16;", "from 0 to 15", "bar.sync 15;"),
    ("bar.sync 0, 48;", "a multiple of 32", "bar.cta.sync 0, 64;"),
    ("bar.sync.aligned 0;", "`.aligned`", "barrier.sync.aligned 0;"),
    ("bar.red.popc a, 0, p;", "it needs `.u32`", "bar.red.popc.u32 a, 0, 1;"),
    ("fence.sc;", "it needs `.cta`", "fence.sc.gpu;"),
    ("membar.gpu;", "`.gpu`", "membar.gl;"),
    ("elect.sync a, -1;", "must include a predicate", "elect.sync _|p, -1;"),
    ("match.any.sync.b32 a|p, a, -1;", "cannot include a predicate", "match.all.sync.b32 a|p, a, -1;"),
    ("mbarrier.arrive.release.b64 _, [x];", "`.release`", "mbarrier.arrive.release.cta.b64 _, [x];"),
    ("mbarrier.test_wait.parity.b64 p, [x], 2;", "from 0 to 1", "mbarrier.test_wait.parity.b64 p, [x], 1;"),
    ("add.u32 a, s, 1;", "cannot be a variable", "add.u32 a, s + 0, 1;"),
    ("shl.b32 a, a, g;", "cannot be a function", "slct.u32.s32 a, g, a, a;"),
    ("madc.cc.hi.u32 a, a, a, a;", "out of order", "madc.hi.u32.cc a, a, a, a;"),
    ("cvt.pack.sat.s32.u4.b32 a, a, a, a;", "in the order of", "cvt.pack.sat.u4.s32.b32 a, a, a, a;"),
    ("st.v2.u32 [x], {a, s};", "cannot hold an address", "st.v2.u32 [x], {a, %tid.x};"),
    ("st.v2.f32 [x], {1, 2};", "is an integer", "st.v2.f32 [x], {f, %tid.x};"),
    ("mov.b64 x, {%tid.x, 0};", "and a constant", "mov.b64 x, {%tid.x, a};"),
    ("mov.b32 a, {%tid.x, %tid.y};", "wrong width", "mov.b64 x, {%tid.x, %tid.y};"),
    ("st.param.u32 [o], a;", "cannot be written", ".param .u32 n; st.param.u32 [n], a; call g, (n);"),
    (".param .u32 n; @p st.param.u32 [n], a; call g, (n);", "cannot have a guard", "@p ld.param.u32 a, [o];"),
    (".param .u32 n; mov.u64 x, n;", "has no address", "mov.u64 x, o;"),
    ("cvta.local.u64 x, o;", "is in param memory", "cvta.param.u64 x, o;"),
    ("call g, (s);", "can hold only registers", "call g, (1);"),
    ("call g, ({h, h});", "only names and constants", "call g, (w);"),
    ("ld.u32 a, [x - 4];", "with a plus sign", "ld.u32 a, [x + -4];"),
    (".reg .v2 .u64 v; ld.u32 a, [v.x];", "part of a vector", ".reg .v2 .u64 v; ld.u64 v.x, [x];"),
    ("{ ret; };", "no empty statement", "{ ret; }"),
    (".shared .b8 t[];", "must be declared `.extern", "} .extern .shared .b8 t[]; .func e() {"),
    (".shared .u32 t = 1;", "initial values", ".global .u32 t = 1;"),
    (".global .u32 t[2] = 1;", "go in braces", ".global .u32 t[2] = {1};"),
    (".shared .u32 .align 8 t;", "before the type", ".shared .align 8 .u32 t;"),
    (".local .pred t;", "only a scalar register", ".local .u8 t;"),
    (".reg .v4 .u64 v;", "limited to 16 bytes", ".reg .v2 .u64 v;"),
    ("} .local .u32 t; .func e() {", "only inside a function", "} .const .u32 t; .func e() {"),
    ("} .func s() {", "a variable has this name", "} .func t() {"),
    ("} .entry e() .maxntid 32 .reqntid 32 {", "cannot have both", "} .entry e() .reqntid 32 {"),
    ("} .address_size 64 .func e() {", "must start with", "} .func e() {"),
    (".reg .u32 r<4>, r3;", "declared twice", ".reg .u32 r<4>, r4;"),
    (".reg .u32 r3, r<4>;", "declared twice", ".reg .u32 r4, r<4>;"),
    (".reg .u32 r1<4>; mov.u32 r12, 0;", "not declared", ".reg .u32 r<4>; mov.u32 r02, 0;"),
    ("a: ret;", "declared twice", "{ a: @p bra a; }"),
    ("8.4 sm_80: min.relu.s32 a, a, a;", "sm_90", "8.4 sm_90: min.relu.s32 a, a, a;"),
    ("8.4 sm_80: mbarrier.arrive.b64 x, [x], 2;", "sm_90", "8.4 sm_80: mbarrier.arrive.b64 x, [x];"),
    ("8.4 sm_80: fence.cluster;", "sm_90", "8.4 sm_80: fence.gpu;"),
    ("8.4 sm_75: redux.sync.add.u32 a, a, -1;", "sm_80", "8.4 sm_80: redux.sync.add.u32 a, a, -1;"),
    ("7.5 sm_80: szext.wrap.u32 a, a, 3;", ".version 7.6", "7.6 sm_80: szext.wrap.u32 a, a, 3;"),
    ("7.0 sm_90: ret;", ".version 7.8", "7.8 sm_90: ret;"),
];

fn module(body: &str) -> Source {
    let header = body.split_once(": ").and_then(|(header, body)| {
        Some((header.split_once(' ').filter(|(_, target)| target.starts_with("sm_"))?, body))
    });
    let ((version, target), body) = header.unwrap_or((("8.4", "sm_90"), body));
    let text = format!(
        ".version {version}\n.target {target}\n.address_size 64\n.shared .align 16 .b8 s[16];\n\
         .func g(.param .u32 n) {{}}\n.entry k(.param .u64 o) {{\n\
         .reg .u32 a; .reg .b32 w; .reg .f32 f; .reg .b16 h; .reg .u64 x; .reg .pred p;\n{body}\n}}"
    );
    Source::new("k.ptx", text)
}

fn load(body: &str) -> Result<(), String> {
    let module = Library::default().link(&module(body)).and_then(|linked| parse(&linked));
    module.and_then(|module| Program::decode(&module, "k", Options::FAST)).map(drop).map_err(|error| error.to_string())
}

#[test]
fn near_misses_are_refused_and_their_corrections_are_not() {
    for (wrong, wanted, right) in NEAR_MISSES {
        let message = load(wrong).expect_err(wrong);
        assert!(message.lines().next().unwrap().contains(wanted), "{wrong}: {message}");
        assert_eq!(load(right), Ok(()));
    }
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_agrees_about_the_near_misses() {
    for (wrong, _, right) in NEAR_MISSES {
        assert!(ptxas(&module(wrong)).is_err(), "{wrong}");
        assert_eq!(ptxas(&module(right)), Ok(()), "{right}");
    }
}
