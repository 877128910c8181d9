//! Tests of threads and blocks that wait for each other: spin barriers, locks, residency and clusters.

use super::*;

/// A barrier of the whole grid on the buffer's word 1023, which starts as 2023. `c` is the block's index.
const BARRIER: &str = "mov.u32 c, %ctaid.x; mov.u32 b, %nctaid.x; add.u32 b, b, 2023; setp.ne.u32 p, tid, 0; @p bra MET; \
     red.release.gpu.add.u32 [base + 4092], 1; \
     WAIT: ld.acquire.gpu.u32 a, [base + 4092]; COUNT setp.lt.u32 q, a, b; @q bra WAIT; MET: bar.sync 0;";

/// Runs `body` on `threads` of the host's threads.
fn run_on(threads: usize, declarations: &str, body: &str, geometry: Geometry) -> Result<Vec<u32>, String> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| run_with(declarations, body, geometry))
}

fn clusters(blocks: u32, size: u32, threads: u32) -> Geometry {
    Geometry { cluster: Some([size, 1, 1]), ..Geometry::linear(blocks, threads, 0) }
}

#[test]
fn as_many_blocks_meet_as_the_card_holds() {
    let body = BARRIER.replace("COUNT", "") + "mad.wide.u32 mine, c, 4, base; ld.global.u32 r, [base + 4092]; @p ret;";
    // With 200 KB of shared memory, a multiprocessor holds one block.
    let geometry = |blocks| Geometry::linear(blocks, 64, 200 << 10);
    for blocks in [3, 132] {
        assert_eq!(run_on(1, "", &body, geometry(blocks)).unwrap()[..3], [2023 + blocks; 3]);
    }
    assert_eq!(run_on(2, "", &body, Geometry::linear(1000, 32, 0)).unwrap()[999], 3023);

    let crowded = run_on(2, "", &body, geometry(133)).unwrap_err();
    assert!(crowded.starts_with("Deadlock") && crowded.contains("at most 132 of this grid's 133 blocks"), "{crowded}");
    let refused = run_on(1, "", &body, Geometry { cooperative: true, ..geometry(133) }).unwrap_err();
    assert!(refused.contains("cooperative launch needs all its 133 blocks resident"), "{refused}");
}

#[test]
fn a_wait_is_called_a_deadlock_only_if_it_is_certain() {
    // The loop counts its turns, so the state never repeats.
    let counting = BARRIER.replace("COUNT", "add.u32 r, r, 1;");
    let undecided = run_on(2, "", &counting, Geometry::linear(133, 32, 200 << 10)).unwrap_err();
    assert!(undecided.starts_with("StepLimit") && undecided.contains("at most 132"), "{undecided}");

    let gives_up = "W: ld.volatile.u32 a, [base + 4092]; add.u32 r, r, 1; setp.lt.u32 p, r, 500; @p bra W;";
    assert_eq!(run_on(2, "", gives_up, Geometry::linear(3, 32, 0)).unwrap()[0], 500);
    for load in ["ld.volatile.global.u32 a, [base]", "ld.global.cg.u32 a, [base]", "ld.volatile.shared.u32 a, [s]"] {
        let endless = format!("W: {load}; setp.ne.u32 p, a, 5; @p bra W;");
        let error = run_on(2, ".shared .u32 s;", &endless, Geometry::linear(5, 64, 0)).unwrap_err();
        assert!(error.starts_with("Deadlock") && error.contains("a write that no thread will make"), "{error}");
    }
    let restless = run_on(2, "", "W: atom.global.add.u32 a, [base], 1; bra W;", Geometry::linear(300, 1, 0));
    assert!(restless.unwrap_err().starts_with("StepLimit"));
}

#[test]
fn sleeping_lets_a_timeout_expire() {
    let body =
        "W: nanosleep.u32 500000; add.u32 r, r, 1; mov.u64 x, %globaltimer; setp.lt.u64 p, x, 10000000; @p bra W;";
    assert_eq!(run(1, body).unwrap()[0], 20);
}

#[test]
fn reserved_shared_memory_lies_apart_from_the_kernels() {
    let body = "mov.u32 a, %reserved_smem_offset_1; st.shared.u32 [s], 1; st.shared.u32 [a], 2; ld.shared.u32 r, [s]; \
        ld.shared.u32 b, [a]; mad.lo.u32 r, r, 10, b;";
    assert_eq!(run(1, body).unwrap()[0], 12);
    assert!(run(1, &body.replace("[s], 1", "[s + 1024], 1")).unwrap_err().starts_with("OutOfBounds"));
}

#[test]
fn a_block_may_wait_for_a_later_one() {
    // Each block adds 1 to what the next block has published, which it waits for with `load`.
    for load in ["ld.acquire.gpu", "ld.global.cv"] {
        let body = format!(
            "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 4, base; setp.eq.u32 p, c, 149; @p bra END; \
             W: {load}.u32 r, [mine + 4]; setp.ge.u32 p, r, 1000; @p bra W; \
             END: add.u32 r, r, 1; st.release.gpu.u32 [mine], r; ret;"
        );
        assert_eq!(run_on(2, "", &body, Geometry::linear(150, 1, 0)).unwrap()[0], 150);
    }
}

#[test]
fn threads_share_a_lock() {
    for (space, lock, free, blocks) in [("global", "base + 4092", 2023, 3), ("shared", "s", 0xBAAD_F00D_u32, 1)] {
        let body = format!(
            "W: atom.acquire.{space}.cas.b32 a, [{lock}], {free}, 1; setp.ne.u32 p, a, {free}; @p bra W; \
             ld.global.u32 r, [base]; add.u32 r, r, 1; st.global.u32 [base], r; \
             atom.release.{space}.exch.b32 a, [{lock}], {free}; ret;"
        );
        assert_eq!(
            run_on(2, ".shared .u32 s;", &body, Geometry::linear(blocks, 128, 0)).unwrap()[0],
            1000 + 128 * blocks
        );
    }
}

#[test]
fn the_order_of_atomics_does_not_depend_on_the_host() {
    // Each block works for a time that depends on its index, and then draws a number.
    let body = "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 4, base; mul.lo.u32 b, c, 77; rem.u32 b, b, 401; \
        W: add.u32 r, r, 1; setp.lt.u32 p, r, b; @p bra W; atom.global.add.u32 r, [base + 4092], 1;";
    let results = [1, 2, 7].map(|threads| run_on(threads, "", body, Geometry::linear(600, 1, 0)).unwrap());
    assert!(results.iter().all(|result| *result == results[0]));
    let mut drawn = results[0][..600].to_vec();
    drawn.sort_unstable();
    assert!(drawn.into_iter().eq(2023..2623));
}

#[test]
fn a_sample_runs_a_few_blocks_from_all_over_the_grid() {
    let body = "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 4, base;";
    let (mut grid, global) = launch(&source("", body), clusters(64, 2, 1), Options::FAST).unwrap();
    grid.sample = Some(7);
    grid.run(&global).unwrap();
    let ran = Vec::from_iter((0..64).filter(|&block| contents(&global)[block] == 0));
    assert_eq!(ran, [0, 1, 16, 17, 32, 33, 48, 49]);
}

#[test]
fn the_blocks_of_a_cluster_know_their_places() {
    let registers =
        ["cluster_ctarank", "cluster_ctaid.y", "clusterid.x", "clusterid.y", "nclusterid.y", "cluster_nctarank"];
    let digits = registers.map(|name| format!("mov.u32 a, %{name}; mad.lo.u32 r, r, 10, a;")).concat();
    let body = format!(
        "mov.u32 a, %ctaid.x; mov.u32 b, %ctaid.y; mad.lo.u32 a, b, 4, a; mad.wide.u32 mine, a, 4, base; {digits}"
    );
    let geometry = Geometry { grid: [4, 6, 1], cluster: Some([2, 3, 1]), ..Geometry::linear(1, 1, 0) };
    let expected = (0..24).map(|block| {
        let (x, y) = (block % 4, block / 4);
        [y % 3 * 2 + x % 2, y % 3, x / 2, y / 3, 2, 6].into_iter().fold(0, |all, digit| 10 * all + digit)
    });
    assert_eq!(run_with("", &body, geometry).unwrap()[..24], Vec::from_iter(expected));
    for (geometry, reason) in
        [(clusters(3, 2, 1), "not a whole number of clusters"), (clusters(32, 32, 1), "from 1 to 16")]
    {
        assert!(run_with("", "", geometry).unwrap_err().contains(reason));
    }
}

#[test]
fn the_blocks_of_a_cluster_share_their_memory() {
    const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
    let run = |access: &str, end: &str| {
        let body = format!(
            "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 160, mine; mov.u32 a, s; mad.lo.u32 a, tid, 4, a; \
             mad.lo.u32 r, c, 100, tid; st.shared.u32 [a], r; bar.sync 0; {MEET} \
             mov.u32 b, %cluster_ctarank; add.u32 b, b, 1; rem.u32 b, b, 3; {access} {end}"
        );
        run_with(".shared .u32 s[40];", &body, clusters(6, 3, 40))
    };
    let direct = "mapa.shared::cluster.u32 a, a, b; ld.shared::cluster.u32 r, [a];";
    let generic = "cvt.u64.u32 x, a; cvta.shared.u64 x, x; mapa.u64 x, x, b; ld.u32 r, [x];";
    for access in [direct, generic] {
        let expected = (0..240).map(|word| (word / 120 * 3 + (word / 40 + 1) % 3) * 100 + word % 40);
        assert_eq!(run(access, MEET).unwrap()[..240], Vec::from_iter(expected));
    }
    for (access, end, reason) in [
        (direct, "", "has exited"),
        (&direct.replace("ld.shared::cluster", "ld.shared"), MEET, "needs `.shared::cluster`"),
        (&direct.replace("a, b;", "a, 3;"), MEET, "rank 3, and a cluster has 3 blocks"),
        (&direct.replace("[a]", "[a + 4]"), MEET, "that memory has 160 bytes"),
        ("barrier.cluster.arrive;", MEET, "twice without a wait"),
        ("barrier.cluster.wait;", "", "has not arrived"),
    ] {
        let error = run(access, end).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
