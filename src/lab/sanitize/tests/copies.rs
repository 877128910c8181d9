//! Bulk copies to global memory, copies that are tied to an `mbarrier`, and the instructions on matrices.

use super::*;

/// Fills the first 256 bytes of `s`, and has thread 0 store them. `p` is true in that thread.
const STORE: &str = "setp.eq.u32 p, tid, 0; st.shared.u32 [a], 1; fence.proxy.async; bar.sync 0; \
    @p cp.async.bulk.global.shared::cta.bulk_group [base + 2048], [s], 256; cp.async.bulk.commit_group;";
const WAIT: &str = "cp.async.bulk.wait_group 0;";

#[test]
fn a_bulk_store_lasts_until_its_thread_waits() {
    let read = "cp.async.bulk.wait_group.read 0;";
    needs_or_has(ProxyFence, 1, &format!("{STORE} {WAIT}").replace("fence.proxy.async;", "<fence.proxy.async;>"));
    needs(1, &format!("{STORE} <{read}> bar.sync 0; st.shared.u32 [a], 2; {WAIT}"));
    needs(1, &format!("{STORE} {read} <{WAIT}> bar.sync 0; ld.global.u32 r, [mine + 2048];"));
    needs_or_has(Lifetime, 1, &format!("{STORE} <{read}>"));
    expect(1, &[(&format!("{STORE} {WAIT}").replace("256;", "272;"), &[Uninitialised])]);
    let reduce =
        STORE.replace("cp.async.bulk.global", "cp.reduce.async.bulk.global").replace("_group [", "_group.add.u32 [");
    expect(2, &[(&format!("{STORE} {WAIT}"), &[Race]), (&format!("{reduce} {WAIT}"), &[])]);
}

#[test]
fn an_mbarrier_covers_the_plain_copies_before_its_arrival() {
    let start = "setp.eq.u32 p, tid, 0; @p mbarrier.init.shared.b64 [gate], 64; bar.sync 0;";
    let (copy, end) = ("cp.async.ca.shared.global [a], [mine + 2048], 4;", wait(0, "") + "ld.shared.u32 r, [b];");
    let (tie, arrive) = ("cp.async.mbarrier.arrive.shared.b64 [gate];", "mbarrier.arrive.shared.b64 x, [gate];");
    needs(1, &format!("{start} {copy} <{tie}> {arrive} {end}"));
    expect(
        1,
        &[
            (&format!("{start} {tie} {copy} {arrive} {end}"), &[Race]),
            (&format!("{start} {copy} {tie} cp.async.wait_group 0; ld.shared.u32 r, [a];"), &[Race]),
        ],
    );
}

#[test]
fn matrices_are_checked_row_by_row() {
    // Each warp has 128 bytes of `s`. Only its first 8 lanes hold the address of a row.
    let row =
        "and.b32 b, tid, 31; shr.u32 c, tid, 5; mad.lo.u32 b, c, 8, b; shl.b32 b, b, 4; mov.u32 c, s; add.u32 b, b, c;";
    let load = "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r}, [b];";
    needs(1, &format!("{row} st.shared.u32 [a], 1; <bar.warp.sync -1;> {load}"));
    needs(
        1,
        &format!(
            "{row} stmatrix.sync.aligned.m8n8.x1.shared.b16 [b], {{tid}}; <bar.warp.sync -1;> ld.shared.u32 r, [a];"
        ),
    );
    // Only the even columns are written, and they go to the lanes whose bit 2 is clear.
    let half = format!("{row} st.shared.u16 [a], 1; bar.sync 0; {load}");
    needs_or_has(Uninitialised, 1, &format!("{half} <and.b32 c, tid, 4; setp.ne.u32 p, c, 0; @p ret;>"));
    let product = "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {r, c}, {r}, {b}, {0, 0};";
    needs_or_has(Uninitialised, 1, &format!("{half} <mov.u32 b, 0;> {product}"));
}
