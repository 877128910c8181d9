//! Blocks that synchronise with each other: in a cluster, and across the grid.

use super::*;

const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
/// Makes `b` the address of this thread's word in the other block, and `remote` that of the other block's `gate`.
const OTHER: &str = ".reg .u32 other, remote; mov.u32 other, %cluster_ctarank; xor.b32 other, other, 1; \
    mapa.shared::cluster.u32 b, a, other; mapa.shared::cluster.u32 remote, gate, other;";
/// Thread 0 prepares `gate` for `COUNT` arrivals. `p` is true in that thread.
const INIT: &str = "setp.eq.u32 p, tid, 0; @p mbarrier.init.shared.b64 [gate], COUNT;";

#[test]
fn the_clusters_barrier_orders_its_shared_memory() {
    let exchange =
        |first: &str| format!("{OTHER} {MEET} st.shared.u32 [a], 1; {first} ld.shared::cluster.u32 r, [b]; {MEET}");
    expect(
        4,
        &[
            (&exchange(MEET), &[]),
            (&exchange("bar.sync 0;"), &[Race]),
            (&exchange("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"), &[Race]),
            (&exchange("fence.acq_rel.cta; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"), &[Race]),
            (&exchange("fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"), &[]),
            (
                &format!(
                    "{OTHER} {MEET} barrier.cluster.arrive; st.shared.u32 [a], 1; barrier.cluster.wait; ld.shared::cluster.u32 r, [b]; {MEET}"
                ),
                &[Race],
            ),
            (&format!("{OTHER} {MEET} ld.shared::cluster.u32 r, [b]; {MEET}"), &[Uninitialised]),
            (&format!("{OTHER} {MEET} st.shared::cluster.u32 [b + 1024], 1; {MEET}"), &[OutOfBounds]),
        ],
    );
}

#[test]
fn a_block_must_be_running_while_another_uses_its_memory() {
    let relaxed = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;";
    needs_or_has(
        Lifetime,
        2,
        &format!("{OTHER} <{relaxed}> st.shared::cluster.u32 [b], 1; {MEET} ld.shared.u32 r, [a];"),
    );
    // In the emulator's order, the second block's last warp writes before the first exits. On a GPU it may be later.
    needs_or_has(
        Lifetime,
        2,
        &format!(
            "{OTHER} {MEET} mad.lo.u32 r, other, -64, tid; setp.ge.s32 p, r, 32; @p st.shared::cluster.u32 [b], 1; <{MEET}>"
        ),
    );
}

#[test]
fn a_scope_must_cover_both_threads() {
    let count =
        |scope| format!("{OTHER} shr.u32 c, c, SHIFT; mad.wide.u32 x, c, 4, base; red.{scope}.add.u32 [x + 2048], 1;");
    let [pairs, all] = ["1", "2"].map(|shift| move |scope| count(scope).replace("SHIFT", shift));
    expect(4, &[(&pairs("cluster"), &[]), (&pairs("cta"), &[Race]), (&all("cluster"), &[Race]), (&all("gpu"), &[])]);

    let flag = |scope| {
        format!(
            "{OTHER} st.shared.u32 [a + 512], 0; {MEET} st.shared::cluster.u32 [b], 1; fence.acq_rel.{scope}; \
             st.relaxed.cluster.shared::cluster.u32 [b + 512], 1; \
             W: ld.acquire.cluster.shared.u32 r, [a + 512]; setp.eq.u32 p, r, 0; @p bra W; ld.shared.u32 r, [a]; {MEET}"
        )
    };
    expect(2, &[(&flag("cluster"), &[]), (&flag("cta"), &[Race])]);
}

#[test]
fn a_remote_mbarrier_passes_data_to_its_block() {
    let (ready, wait) = ("fence.mbarrier_init.release.cluster;", wait(0, ".acquire.cluster"));
    let start = |count| {
        format!(
            "{OTHER} {} {ready} barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
            INIT.replace("COUNT", count)
        )
    };
    let end = format!("<{wait}> ld.shared.u32 r, [a]; {MEET}");
    let arrive = format!(
        "{} st.shared::cluster.u32 [b], 1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [remote]; {end}",
        start("64")
    );
    needs(2, &arrive);
    expect(2, &[(&arrive.replace(['<', '>'], "").replace(ready, ""), &[Race])]);

    let expecting = format!("{} @p mbarrier.arrive.expect_tx.shared.b64 x, [gate], 256;", start("1"));
    let counted = "shared::cluster.mbarrier::complete_tx::bytes";
    needs(2, &format!("{expecting} st.async.{counted}.u32 [b], 1, [remote]; {end}"));
    let end = format!("<{wait}> ld.shared.u32 r, [a]; {wait} {MEET}");
    needs(
        2,
        &format!(
            "{expecting} st.shared.u32 [a + 512], 1; fence.proxy.async; bar.sync 0; \
             @p cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [b], [s + 512], 256, [remote]; {end}"
        ),
    );
    needs(
        2,
        &format!(
            "{expecting} setp.eq.and.u32 p, other, 1, p; \
             @p cp.async.bulk.{}.multicast::cluster [s], [base + 2048], 256, [gate], 3; {end}",
            counted.replace(".m", ".global.m")
        ),
    );
}

#[test]
fn a_spin_barrier_orders_the_whole_grid_if_it_has_its_fences() {
    let barrier = |before, after| {
        format!(
            "st.global.u32 [mine], 1; bar.sync 0; setp.ne.u32 p, tid, 0; @p bra MET; {before} \
             red.relaxed.gpu.add.u32 [base + 4092], 1; \
             W: ld.relaxed.gpu.u32 r, [base + 4092]; setp.lt.u32 q, r, 2027; @q bra W; {after} \
             MET: bar.sync 0; xor.b64 x, mine, 256; ld.global.u32 r, [x]; add.u64 mine, mine, 2048;"
        )
    };
    needs(4, &barrier("<membar.gl;>", "membar.gl;"));
    needs(4, &barrier("membar.gl;", "<membar.gl;>"));
}

#[test]
fn a_fast_block_cannot_hide_a_race_by_reaching_the_next_barrier() {
    // Both barriers count their rounds in `a`. One polls the counter itself, and the other a word that its last block
    // sets.
    let counting = "add.u32 a, a, 3; red.add.u32 [base + 4092], 1; \
        W: ld.relaxed.gpu.u32 b, [base + 4092]; sub.u32 b, b, 2023; setp.lt.u32 q, b, a; @q bra W;";
    let announcing = "add.u32 a, a, 3; atom.add.u32 b, [base + 4092], 1; sub.u32 b, b, 2022; setp.eq.u32 q, b, a; \
        membar.gl; @q atom.add.u32 b, [base + 4088], 3; @q bra ON; \
        W: atom.add.u32 b, [base + 4088], 0; sub.u32 b, b, 2022; setp.lt.u32 q, b, a; @q bra W; ON:";
    for meet in [counting, announcing] {
        let barrier = format!("{{ bar.sync 0; @p bra MET; membar.gl; {meet} membar.gl; MET: bar.sync 0; }}");
        let round = format!("st.global.u32 [mine], a; {barrier} ld.global.u32 r, [x];");
        let start = "setp.ne.u32 p, tid, 0; mov.u32 a, 0; add.u32 c, c, 1; rem.u32 c, c, 3; mad.lo.u32 c, c, 64, tid; \
            mad.wide.u32 x, c, 4, base;";
        needs(3, &format!("{start} {round} <{barrier}> {round} ret;"));
    }
}

#[test]
fn a_lock_orders_its_critical_sections_if_it_acquires_and_releases() {
    let locked = |acquire, release| {
        format!(
            "W: atom{acquire}.global.cas.b32 a, [base + 4092], 2023, 1; setp.ne.u32 p, a, 2023; @p bra W; \
             ld.global.u32 r, [base + 2048]; add.u32 r, r, 1; st.global.u32 [base + 2048], r; \
             atom{release}.global.exch.b32 a, [base + 4092], 2023;"
        )
    };
    needs(2, &locked("<.acquire>", ".release"));
    needs(2, &locked(".acquire", "<.release>"));
}
