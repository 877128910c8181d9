//! Tests of release and acquire. The expected results are those of the release and acquire patterns in the PTX manual.

use super::*;

/// Thread 0 of block 0 writes some data and then runs `release`. The last thread of the last block runs `acquire` until
/// `c` is 1, then runs `after`, and reads the data. In each part, `[F]` is the flag and `[G]` another word.
fn passing(blocks: u32, [release, acquire, after]: [&str; 3]) -> String {
    let last = 64 * blocks - 1;
    let body = format!(
        "mad.lo.u32 c, c, 64, tid; setp.eq.u32 p, c, 0; @p st.global.u32 [base], 7; @!p bra READ; {release} exit; \
         READ: setp.ne.u32 p, c, {last}; @p exit; AGAIN: {acquire} setp.ne.u32 q, c, 1; @q bra AGAIN; {after} \
         ld.global.u32 r, [base];"
    );
    body.replace("[F]", "[base + 4000]").replace("[G]", "[base + 4004]")
}

#[test]
fn a_flag_passes_on_what_its_semantics_and_scopes_promise() {
    let (relaxed_store, relaxed_load) = ("st.relaxed.gpu.u32 [F], 1;", "ld.relaxed.gpu.u32 c, [F];");
    let (release, acquire) = ("st.release.gpu.u32 [F], 1;", "ld.acquire.gpu.u32 c, [F];");
    // Each case has the three parts, and whether they order the data within a block and between blocks.
    let cases = [
        ([release, acquire, ""], true, true),
        ([relaxed_store, acquire, ""], false, false),
        ([release, relaxed_load, ""], false, false),
        ([release, relaxed_load, "fence.acq_rel.gpu;"], true, true),
        ([release, relaxed_load, "fence.acq_rel.cta;"], true, false),
        ([release, "fence.sc.gpu; ld.relaxed.gpu.u32 c, [F]; bra ON; ON:", "ld.acquire.gpu.u32 a, [G];"], false, false),
        ([release, relaxed_load, "ld.acquire.gpu.u32 a, [F];"], true, true),
        (["membar.gl; atom.exch.b32 a, [F], 1;", "atom.or.b32 c, [F], 0;", "membar.gl;"], true, true),
        (["membar.cta; atom.exch.b32 a, [F], 1;", acquire, ""], true, false),
        (["membar.gl; membar.cta; atom.exch.b32 a, [F], 1;", acquire, ""], true, true),
        (["atom.exch.b32 a, [F], 1; membar.gl;", acquire, ""], false, false),
        (["atom.acquire.gpu.exch.b32 a, [F], 1;", acquire, ""], false, false),
        (["st.release.cta.u32 [F], 1;", acquire, ""], true, false),
        ([release, "ld.acquire.cta.u32 c, [F];", ""], true, false),
        // A release belongs to its location, and lasts through the thread's later writes there.
        (["st.release.gpu.u32 [G], 1; st.relaxed.gpu.u32 [F], 1;", acquire, ""], false, false),
        (["st.release.gpu.u32 [F], 2; st.relaxed.gpu.u32 [F], 1;", acquire, ""], true, true),
        // It covers only what came before it.
        (["st.release.gpu.u32 [F], 1; st.global.u32 [base], 8;", acquire, ""], false, false),
    ];
    for (parts, within, between) in cases {
        for (blocks, is_ordered) in [(1, within), (2, between)] {
            let body = passing(blocks, parts);
            let findings = run(blocks, &body);
            let is_right = findings.is_empty() == is_ordered && findings.iter().all(|finding| finding.kind == Race);
            assert!(is_right, "{blocks} blocks: {body}\n{findings:?}");
        }
    }
}

#[test]
fn a_release_passes_through_atomics_but_not_through_another_threads_store() {
    let relay = |write: &str| {
        format!(
            "setp.eq.u32 p, tid, 0; @p st.global.u32 [base], 7; @p st.release.gpu.u32 [base + 4000], 5; \
             setp.eq.u32 p, tid, 1; @p {write}; setp.ne.u32 p, tid, 63; @p exit; \
             AGAIN: ld.acquire.gpu.u32 c, [base + 4000]; setp.ne.u32 q, c, 6; @q bra AGAIN; ld.global.u32 r, [base];"
        )
    };
    expect(
        1,
        &[(&relay("red.add.u32 [base + 4000], 1"), &[]), (&relay("st.relaxed.gpu.u32 [base + 4000], 6"), &[Race])],
    );
}

#[test]
fn a_flag_orders_only_the_accesses_that_depend_on_it() {
    let reading = |reads: &str| {
        format!(
            "setp.eq.u32 p, tid, 0; @p st.global.u32 [base], 7; @p st.release.gpu.u32 [base + 4000], 0; \
             setp.ne.u32 p, tid, 63; @p exit; ld.acquire.gpu.u32 c, [base + 4000]; setp.eq.u32 q, c, 0; {reads}"
        )
    };
    let cases: [(&str, &[Kind]); 7] = [
        ("ld.global.u32 r, [base];", &[Race]),
        ("st.global.u32 [base + 3000], c; ld.global.u32 r, [base];", &[Race]),
        ("@!q bra ON; st.global.u32 [base + 3000], 1; ON: ld.global.u32 r, [base];", &[Race]),
        ("@!q bra ON; ld.global.u32 r, [base]; ON:", &[]),
        ("@q ld.global.u32 r, [base];", &[]),
        ("@!q exit; ld.global.u32 r, [base];", &[]),
        ("mad.wide.u32 x, c, 4, base; ld.global.u32 r, [x];", &[]),
    ];
    cases.into_iter().for_each(|(reads, kinds)| expect(1, &[(&reading(reads), kinds)]));
    assert!(run(1, &reading(cases[0].0))[0].message.contains("whatever value it read from the flag"));
}

#[test]
fn the_last_block_may_read_what_all_have_written() {
    // Thread 0 counts its block, and tells the others through shared memory. The last block also resets the counter.
    let last_block = |release: &str, acquire: &str| {
        format!(
            "setp.eq.u32 p, tid, 0; st.global.u32 [mine], 1; {release} @p atom.global.inc.u32 c, [base + 4000], 9999; \
             {acquire} @p st.shared.u32 [s], c; bar.sync 0; ld.shared.u32 c, [s]; setp.ne.u32 q, c, 2003; @q exit; \
             mad.wide.u32 x, tid, 4, base; ld.global.u32 r, [x]; ld.global.u32 r, [x + 768]; \
             @p st.global.u32 [base + 4000], 2000; exit;"
        )
    };
    let fence = "@p fence.acq_rel.gpu;";
    needs(4, &last_block("<membar.gl;> bar.sync 0;", fence));
    needs(4, &last_block(&format!("<bar.sync 0;> {fence}"), fence));
    needs(4, &last_block(&format!("bar.sync 0; {fence}"), &format!("<{fence}>")));
    needs(4, &last_block(&format!("bar.sync 0; {fence}"), "").replace("@q exit;", "@q exit; <membar.gl;>"));
}

#[test]
fn a_tested_counter_excuses_no_race_on_other_memory() {
    let start =
        "atom.global.add.u32 c, [base + 4000], 1; setp.eq.u32 q, c, 0; @q exit; setp.ge.u32 p, tid, 32; @p exit;";
    needs(
        1,
        &format!(
            "{start} atom.global.add.u32 c, [base + 3000], 1; <bar.warp.sync -1;> ld.global.u32 r, [base + 3000];"
        ),
    );
}

#[test]
fn a_lock_needs_a_fence_on_each_side() {
    let locked = |enter: &str, leave: &str| {
        format!(
            "setp.ne.u32 p, tid, 0; @p exit; LOCK: atom.global.cas.b32 c, [base + 4000], 2000, 0; \
             setp.ne.u32 q, c, 2000; @q bra LOCK; {enter} ld.global.u32 c, [base]; add.u32 c, c, 1; \
             st.global.u32 [base], c; {leave} atom.global.exch.b32 c, [base + 4000], 2000; exit;"
        )
    };
    needs(4, &locked("<membar.gl;>", "membar.gl;"));
    needs(4, &locked("membar.gl;", "<membar.gl;>"));
}
