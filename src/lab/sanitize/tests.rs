//! For each kind of finding, a small broken program beside the closest correct one.

use super::finding::Kind::{self, *};
use super::*;
use crate::emu::tests::{launch, source};
use crate::emu::{Allocation, Geometry, Options};

/// Runs `body` in blocks of 64 threads. In it, `a` is the shared address of the thread's word of the array `s`, and `b`
/// is the address of the neighbouring lane's word. With `blank`, the global buffer counts as unwritten.
fn run(blocks: u32, body: &str, blank: bool) -> Vec<Finding> {
    let declarations = ".shared .align 16 .b8 s[1024]; .shared .align 8 .b64 gate;";
    let start =
        "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 256, mine; mov.u32 a, s; mad.lo.u32 a, tid, 4, a; xor.b32 b, a, 4;";
    let (mut grid, global) =
        launch(&source(declarations, &format!("{start} {body}")), Geometry::linear(blocks, 64, 0), Options::FAST)
            .unwrap();
    grid.step_limit = 20_000_000;
    check(&grid, &global, &[Allocation::new(1, 0).address()][..blank.into()], u64::MAX).unwrap().findings
}

/// Checks that each body has exactly the given kinds of finding.
#[track_caller]
fn expect(blocks: u32, cases: &[(&str, &[Kind])]) {
    for (body, kinds) in cases {
        let findings = run(blocks, body, false);
        let mut found: Vec<_> = findings.iter().map(|finding| finding.kind).collect();
        found.dedup();
        assert_eq!(found, *kinds, "{body}\n{}", findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"));
    }
}

/// Checks that `body` has no finding, and that it has a race once the part between `<` and `>` is removed.
#[track_caller]
fn needs(blocks: u32, body: &str) {
    let ((before, rest), whole) = (body.split_once('<').unwrap(), body.replace(['<', '>'], ""));
    expect(blocks, &[(&whole, &[])]);
    let broken = before.to_owned() + &rest.split_once('>').unwrap().1.replace(['<', '>'], "");
    assert!(run(blocks, &broken, false).iter().any(|finding| finding.kind == Race), "{broken}");
}

#[test]
fn a_race_names_both_threads_and_both_lines() {
    let findings = run(1, "st.shared.u32 [a], tid;\nld.shared.u32 r, [b];", false);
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
    assert_eq!(run(1, &format!("{produce} @p ld.shared.u32 r, [b];"), false)[0].kind, Race);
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
    expect(1, &[(bytes, &[]), (&format!("{bytes} ld.shared.u8 r, [a];"), &[]), ("st.shared.u32 [s], 1;", &[Race])]);
    needs(1, &format!("{bytes} <bar.sync 0;> ld.shared.v4.u32 {{a, b, c, r}}, [s];"));
    needs(1, "setp.eq.u32 p, tid, 0; @p st.shared.v4.u32 [s], {1, 2, 3, 4}; <bar.sync 0;> ld.shared.u8 r, [s + 15];");
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let counted = "setp.eq.u32 p, tid, 0; @p st.shared.u32 [s], 0; bar.sync 0; atom.shared.add.u32 c, [s], 1;";
    expect(1, &[(&format!("{counted} ld.volatile.shared.u32 r, [s];"), &[])]);
    expect(1, &[("red.shared.add.u32 [s], 1;", &[Uninitialised])]);
    needs(1, &format!("{counted} <bar.sync 0;> ld.shared.u32 r, [s];"));
    expect(4, &[("red.global.add.u32 [base + 4000], 1;", &[]), ("red.global.add.u32 [base], 1;", &[Race])]);
}

#[test]
fn blocks_are_ordered_only_by_a_fence_and_a_flag() {
    expect(2, &[("ld.global.u32 r, [base + 4000];", &[]), ("bar.sync 0; mad.wide.u32 mine, tid, 4, base;", &[Race])]);
    let last_reads = "mov.u32 c, 0; @p atom.global.inc.u32 c, [base + 4000], 9999; setp.eq.u32 q, c, 2003; \
        bar.red.or.pred q, 0, q; mad.wide.u32 x, tid, 4, base; @q ld.global.u32 r, [x]; @q ld.global.u32 r, \
        [x + 768]; exit;";
    let start = "setp.eq.u32 p, tid, 0; st.global.u32 [mine], 1;";
    needs(4, &format!("{start} <membar.gl;> bar.sync 0; {last_reads}"));
    needs(4, &format!("{start} <bar.sync 0;> @p fence.acq_rel.gpu; {last_reads}"));
    needs(4, &format!("{start} bar.sync 0; membar.cta; <membar.gl;> {last_reads}"));
    needs(
        4,
        "setp.ne.u32 p, tid, 0; @p exit; LOCK: atom.global.cas.b32 c, [base + 4000], 2000, 0; setp.ne.u32 q, c, 2000; \
        @q bra LOCK; ld.global.u32 c, [base]; st.global.u32 [base], c; <membar.gl;> atom.global.exch.b32 c, \
        [base + 4000], 2000; exit;",
    );
}

#[test]
fn a_copy_lasts_until_it_is_waited_for() {
    let copy = "cp.async.ca.shared.global [a], [mine], 4; cp.async.commit_group;";
    needs(1, &format!("{copy} bar.sync 0; <cp.async.wait_group 0;> ld.shared.u32 r, [a]; exit;"));
    needs(1, &format!("{copy} cp.async.wait_all; <bar.warp.sync -1;> ld.shared.u32 r, [b];"));
    needs(1, &format!("{copy} <cp.async.commit_group;> cp.async.wait_group 1; ld.shared.u32 r, [a]; exit;"));
    // The kernel's last store goes to the copy's source.
    needs(1, &format!("{copy} <cp.async.wait_all;>"));

    let start = "setp.eq.u32 p, tid, 0; @p mbarrier.init.shared.b64 [gate], 1; bar.sync 0;";
    let bulk = "@p mbarrier.arrive.expect_tx.shared.b64 _, [gate], 256; \
        @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [base + 1024], 256, [gate];";
    let wait = |parity| format!("{{ W: mbarrier.try_wait.parity.shared.b64 q, [gate], {parity}; @!q bra W; }}");
    needs(1, &format!("{start} {bulk} bar.sync 0; <{}> ld.shared.u32 r, [a];", wait(0)));
    needs(1, &format!("{start} {bulk} {} ld.shared.u32 r, [a]; <bar.sync 0;> @!p exit; {bulk} {}", wait(0), wait(1)));
    needs(1, &format!("{start} {bulk} {} bar.sync 0; {bulk} bar.sync 0; <{}> ld.shared.u32 r, [a];", wait(0), wait(1)));
    let all_arrive = start.replace("[gate], 1", "[gate], 64");
    let store_and_arrive = "st.shared.u32 [a], 1; mbarrier.arrive.shared.b64 _, [gate];";
    needs(1, &format!("{all_arrive} {store_and_arrive} <{}> ld.shared.u32 r, [b];", wait(0)));
    expect(1, &[(&format!("{start} {}", wait(0)), &[Deadlock])]);
}

#[test]
fn an_undefined_value_is_reported_where_it_matters() {
    let half = ".reg .u32 u; setp.lt.u32 p, tid, 40; @p mov.u32 u, 1;";
    expect(
        1,
        &[
            (&format!("{half} add.u32 c, u, 1; selp.u32 r, c, 0, p;"), &[]),
            (&format!("{half} add.u32 c, u, 1; selp.u32 r, 0, c, p;"), &[Uninitialised]),
            (&format!("{half} setp.eq.u32 q, u, 0; and.pred q, q, p; @q exit;"), &[]),
            (&format!("{half} setp.eq.u32 q, u, 0; @q exit;"), &[Uninitialised]),
            (&format!("{half} shfl.sync.idx.b32 r, u, 7, 31, -1;"), &[]),
            (&format!("{half} shfl.sync.idx.b32 r, u, 8, 31, -1;"), &[Uninitialised]),
            ("setp.ge.u32 p, tid, 16; @p exit; shfl.sync.down.b32 r, tid, 1, 31, 0xFFFF;", &[Uninitialised]),
            ("addc.u32 r, tid, 1;", &[Uninitialised]),
            (".local .u32 pair[2]; st.local.u32 [pair], tid; ld.local.u32 r, [pair];", &[]),
            (".local .u32 pair[2]; st.local.u32 [pair], tid; ld.local.u32 r, [pair + 4];", &[Uninitialised]),
            ("ld.shared.u32 r, [a];", &[Uninitialised]),
        ],
    );
    let message = run(1, &format!("{half}\nadd.u32 r, u, 1;"), false)[0].to_string();
    let expected = "`u` has not been written\n  block 0, thread 40 reads it at k.ptx:3\n  block 0, thread 40 depends";
    assert!(message.contains(expected), "{message}");
    assert_eq!(run(1, "ld.global.u32 r, [mine];", true)[0].kind, Uninitialised);
    assert!(run(1, "atom.global.add.u32 r, [mine], 1; ld.global.u32 r, [mine];", true).is_empty());
}

#[test]
fn every_thread_that_has_not_exited_must_execute_a_barrier() {
    // compute-sanitizer agrees on an H100, except that it accepts a whole warp skipping the barrier.
    expect(
        1,
        &[
            ("setp.ge.u32 p, tid, 40; @p ret; bar.sync 0;", &[]),
            ("setp.ge.u32 p, tid, 40; @p bra END; bar.sync 0; st.global.u32 [mine], 1; END: ret;", &[]),
            ("setp.ge.u32 p, tid, 16; @p bra ON; bar.sync 0; ON:", &[DivergentBarrier]),
            ("setp.ge.u32 p, tid, 32; @p bra ON; bar.sync 0; ON: ret;", &[DivergentBarrier]),
            ("setp.ge.u32 p, tid, 16; @p bar.sync 0; exit;", &[DivergentBarrier]),
            ("setp.ge.u32 p, tid, 32; @p bar.sync 0; @!p bar.sync 0;", &[DivergentBarrier]),
            ("setp.ge.u32 p, tid, 16; @p barrier.sync 0; @!p barrier.sync 0;", &[]),
            (
                "mov.u32 c, tid; AGAIN: bar.sync 0; shr.u32 c, c, 1; setp.ne.u32 p, c, 0; @p bra AGAIN;",
                &[DivergentBarrier],
            ),
            ("setp.ge.u32 p, tid, 16; @p bar.sync 0; @!p bar.sync 1;", &[DivergentBarrier, Deadlock]),
        ],
    );
}

#[test]
fn a_fault_is_a_finding_too() {
    expect(
        1,
        &[
            ("ld.shared.u32 r, [a + 1024];", &[OutOfBounds]),
            ("ld.shared.u32 r, [a + 2];", &[Misaligned]),
            ("st.shared.u32 [s], 1; st.global.u32 [base - 4], 1;", &[Race, OutOfBounds]),
            ("AGAIN: bra AGAIN;", &[StepLimit]),
            ("trap;", &[Illegal]),
        ],
    );
    let deadlock = run(1, "setp.lt.u32 p, tid, 32; @p bar.sync 0;\n@!p bar.sync 1;", false).remove(0);
    let expected = "thread 0 waits at k.ptx:2\n  block 0, thread 32 waits at k.ptx:3";
    assert!(deadlock.to_string().ends_with(expected), "{deadlock}");
}

#[test]
fn the_shadow_memory_stays_within_its_limit() {
    let (grid, global) =
        launch(&source("", "st.global.u8 [mine + 2048], 1;"), Geometry::linear(1, 512, 0), Options::FAST).unwrap();
    assert_eq!(check(&grid, &global, &[], 10_000).err().unwrap().kind, FaultKind::Exhausted);
}
