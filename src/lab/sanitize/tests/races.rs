//! Tests of what barriers, copies and proxy fences order.

use super::*;

#[test]
fn a_race_names_both_threads_and_both_lines() {
    let findings = run(1, "st.shared.u32 [a], tid;\nld.shared.u32 r, [b];");
    assert_eq!(
        findings[0].to_string(),
        "race: shared memory at s + 4 is used by two threads, with no synchronisation in between\n  \
         block 0, thread 1 writes it at k.ptx:2\n  block 0, thread 0 reads it at k.ptx:3\n  and 63 more like it"
    );
}

#[test]
fn barriers_order_what_they_cover_and_no_more() {
    needs(1, "st.shared.u32 [a], tid; <bar.warp.sync -1;> ld.shared.u32 r, [b];");
    needs(1, "st.shared.u32 [a], tid; bar.sync 0; ld.shared.u32 r, [b]; <bar.warp.sync -1;> st.shared.u32 [a], r;");
    needs(1, "st.shared.u32 [a], tid; bar.warp.sync -1; <bar.sync 0;> xor.b32 b, a, 128; ld.shared.u32 r, [b];");
    needs(1, "st.shared.u32 [a], tid; shfl.sync.idx.b32 r, tid, 0, 31, -1; <bar.sync 1, 64;> ld.shared.u32 r, [b];");
    needs(1, "ld.global.u32 r, [base]; <bar.sync 0;>");
    // The two halves of a warp synchronise separately.
    let halves = "and.b32 c, tid, 16; shl.b32 c, 0xFFFF, c; st.shared.u32 [a], tid; bar.warp.sync c;";
    expect(1, &[(&format!("{halves} ld.shared.u32 r, [b];"), &[])]);
    expect(1, &[(&format!("{halves} xor.b32 b, a, 64; ld.shared.u32 r, [b];"), &[Race])]);
    // `bar.arrive` orders a warp's earlier stores, but not its later loads.
    let produce =
        "setp.lt.u32 p, tid, 32; st.shared.u32 [a], tid; @p bar.arrive 1, 64; @!p bar.sync 1, 64; xor.b32 b, a, 128;";
    expect(1, &[(&format!("{produce} @!p ld.shared.u32 r, [b];"), &[])]);
    assert_eq!(run(1, &format!("{produce} @p ld.shared.u32 r, [b];"))[0].kind, Race);
    // There are many readers, and the writer has synchronised only with those of its warp.
    needs(
        1,
        "setp.eq.u32 p, tid, 63; @p st.shared.u32 [s], 1; bar.sync 0; ld.shared.u32 r, [s]; bar.warp.sync -1; \
         <bar.sync 0;> @p st.shared.u32 [s], 2;",
    );
}

#[test]
fn accesses_race_only_where_their_bytes_overlap() {
    let bytes = "mov.u32 a, s; add.u32 a, a, tid; st.shared.u8 [a], tid;";
    expect(1, &[(bytes, &[]), (&format!("{bytes} ld.shared.u8 r, [a];"), &[]), ("st.shared.u32 [s], tid;", &[Race])]);
    needs(1, &format!("{bytes} <bar.sync 0;> ld.shared.v4.u32 {{a, b, c, r}}, [s];"));
    needs(1, "setp.eq.u32 p, tid, 0; @p st.shared.v4.u32 [s], {1, 2, 3, 4}; <bar.sync 0;> ld.shared.u8 r, [s + 15];");
}

#[test]
fn atomics_race_only_with_plain_accesses_and_outside_their_scope() {
    let counted = "setp.eq.u32 p, tid, 0; @p st.shared.u32 [s], 0; bar.sync 0; atom.cta.shared.add.u32 c, [s], 1;";
    expect(1, &[(&format!("{counted} ld.relaxed.cta.shared.u32 r, [s];"), &[])]);
    needs(1, &format!("{counted} <bar.sync 0;> ld.shared.u32 r, [s];"));
    expect(4, &[("red.global.add.u32 [base + 4000], 1;", &[]), ("red.global.add.u32 [base], 1;", &[Race])]);
    expect(1, &[("red.cta.global.add.u32 [base + 4000], 1;", &[])]);
    expect(2, &[("red.cta.global.add.u32 [base + 4000], 1;", &[Race])]);
}

#[test]
fn unordered_volatile_accesses_are_a_warning() {
    let start = "setp.eq.u32 p, tid, 0; @p st.shared.u32 [s], 0; bar.sync 0; setp.eq.u32 p, tid, 63;";
    needs_or_has(
        Volatile,
        1,
        &format!("{start} @p st.volatile.shared.u32 [s], 42; <bar.sync 0;> ld.volatile.shared.u32 r, [s];"),
    );
    needs_or_has(
        Volatile,
        1,
        &format!("{start} red.shared.add.u32 [s], 1; <bar.sync 0;> ld.volatile.shared.u32 r, [s];"),
    );
    needs(1, &format!("{start} @p st.volatile.shared.u32 [s], 42; <bar.sync 0;> ld.shared.u32 r, [s];"));
}

#[test]
fn stores_of_one_value_are_a_warning() {
    expect(
        1,
        &[
            (
                "redux.sync.add.u32 c, tid, -1; shr.u32 b, tid, 5; mad.wide.u32 x, b, 4, base; st.u32 [x + 4000], c;",
                &[SameValue],
            ),
            ("st.shared.v2.u32 [s], {1, 2}; bar.sync 0; ld.shared.u32 r, [s];", &[SameValue]),
            ("shl.b32 c, tid, 8; st.shared.u8 [s], c;", &[SameValue]),
            // One lane's value differs, or only the second word does.
            ("setp.eq.u32 p, tid, 45; selp.u32 c, 1, 2, p; st.shared.u32 [s], c;", &[Race]),
            ("st.shared.v2.u32 [s], {1, tid};", &[Race]),
            // The last thread to store the common value is ordered only after its own store.
            ("st.shared.u32 [s], 1; setp.eq.u32 p, tid, 63; @p st.shared.u32 [s], 2;", &[Race]),
        ],
    );
    expect(4, &[("st.global.u32 [base + 4000], 1;", &[SameValue]), ("st.global.u32 [base + 4000], c;", &[Race])]);
}

#[test]
fn a_non_coherent_load_needs_memory_that_the_launch_never_writes() {
    expect(
        2,
        &[
            ("ld.global.nc.u32 r, [mine + 2048];", &[]),
            ("st.global.u32 [mine + 2048], 1; bar.sync 0; ld.global.nc.u32 r, [mine + 2048];", &[NonCoherent]),
            ("red.global.add.u32 [mine + 2048], 1; ld.global.nc.u32 r, [mine + 2048];", &[NonCoherent]),
            ("ld.global.nc.u32 r, [mine]; ld.global.u32 c, [mine]; bar.sync 0;", &[NonCoherent]),
        ],
    );
    expect(1, &[("ldu.global.u32 r, [base]; bar.sync 0;", &[NonCoherent])]);
}

const START: &str = "setp.eq.u32 p, tid, 0; @p mbarrier.init.shared.b64 [gate], 1; bar.sync 0;";
const BULK: &str = "@p mbarrier.arrive.expect_tx.shared.b64 _, [gate], 256; \
    @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [base + 1024], 256, [gate];";

#[test]
fn a_copy_lasts_until_it_is_waited_for() {
    let copy = "cp.async.ca.shared.global [a], [mine], 4; cp.async.commit_group;";
    needs(1, &format!("{copy} bar.sync 0; <cp.async.wait_group 0;> ld.shared.u32 r, [a]; exit;"));
    needs(1, &format!("{copy} cp.async.wait_all; <bar.warp.sync -1;> ld.shared.u32 r, [b];"));
    needs(1, &format!("{copy} <cp.async.commit_group;> cp.async.wait_group 1; ld.shared.u32 r, [a]; exit;"));
    // The kernel's last store goes to the copy's source.
    needs(1, &format!("{copy} <cp.async.wait_all;>"));

    let (first, second, load) = (wait(0, ""), wait(1, ""), "ld.shared.u32 r, [a];");
    needs(1, &format!("{START} {BULK} bar.sync 0; <{first}> {load}"));
    needs(
        1,
        &format!(
            "{START} {BULK} {first} bar.sync 0; {load} <bar.sync 0;> @!p exit; fence.proxy.async; {BULK} {second}"
        ),
    );
    needs(1, &format!("{START} {BULK} {first} bar.sync 0; {BULK} bar.sync 0; <{second}> {load}"));
    expect(1, &[(&format!("{START} {first}"), &[Deadlock])]);
    // One test may fail on a GPU.
    let once = "mbarrier.test_wait.parity.shared.b64 q, [gate], 0;";
    needs(1, &format!("{START} {BULK} bar.sync 0; {once} <@q> {load}"));
}

#[test]
fn a_relaxed_arrival_or_test_orders_nothing_without_a_fence() {
    let start = START.replace("[gate], 1", "[gate], 64") + "st.shared.u32 [a], 1;";
    let [arrive, relaxed] =
        ["", ".relaxed.cta"].map(|suffixes| format!("mbarrier.arrive{suffixes}.shared.b64 _, [gate];"));
    let load = "ld.shared.u32 r, [b];";
    needs(1, &format!("{start} {arrive} <{}> {load}", wait(0, "")));
    needs(1, &format!("{start} <fence.acq_rel.cta;> {relaxed} {} {load}", wait(0, "")));
    needs(1, &format!("{start} {arrive} {} <fence.acq_rel.cta;> {load}", wait(0, ".relaxed.cta")));
}

#[test]
fn a_bulk_copy_needs_a_proxy_fence_after_an_ordinary_access() {
    let finish = format!("{BULK} {} ld.shared.u32 r, [a];", wait(0, ""));
    let needs_fence = |body: &str| needs_or_has(ProxyFence, 1, &format!("{START} {body} {finish}"));
    // Either the threads that made the accesses or the thread that starts the copy may execute the fence.
    needs_fence("st.shared.u32 [a], 1; <fence.proxy.async.shared::cta;> bar.sync 0;");
    needs_fence("st.shared.u32 [a], 1; bar.sync 0; <@p fence.proxy.async;>");
    needs_fence(
        "st.global.u32 [mine + 1024], 1; bar.sync 0; fence.proxy.async.shared::cta; <fence.proxy.async.global;>",
    );
    let read_first = format!("{START} ld.shared.u32 c, [a]; bar.sync 0; <@p fence.proxy.async;> {finish}");
    needs_or_has(ProxyFenceAfterRead, 1, &read_first);
    // A fence that comes too early, is in the wrong thread, or is of another kind does not help.
    needs_fence("fence.proxy.async; st.shared.u32 [a], 1; @p fence.proxy.async; bar.sync 0; <@p fence.proxy.async;>");
    needs_fence("st.shared.u32 [a], 1; bar.sync 0; @!p fence.proxy.async; membar.gl; <fence.proxy.async;>");
}

#[test]
fn data_must_wait_for_the_previous_launch() {
    let needs_wait = |body| needs_or_has(EarlyAccess, 2, body);
    needs_wait("<griddepcontrol.wait;> ld.global.u32 r, [mine]; griddepcontrol.wait;");
    needs_wait(
        "<griddepcontrol.wait;> cp.async.ca.shared.global [a], [mine], 4; cp.async.wait_all; griddepcontrol.wait;",
    );
    needs_wait("setp.eq.u32 p, tid, 0; @p griddepcontrol.wait; <bar.sync 0;>");

    // A table may be read early, unless an earlier launch has written that part of it.
    let of_table =
        |bodies: &[&str]| run_all(bodies.iter().map(|body| prepare(1, "", &format!("{body} exit;"))), Role::Const);
    let (write, early) = ("st.global.u32 [mine], 1;", "ld.global.u32 r, [mine]; griddepcontrol.wait;");
    assert_kinds(&of_table(&[early, &write.replace("mine", "mine + 256"), early]), &[], "another part");
    assert_kinds(&of_table(&[write, "", early]), &[EarlyAccess], "the same part");
    assert_kinds(&of_table(&[&format!("{write} griddepcontrol.wait;")]), &[EarlyAccess], "a write");
}
