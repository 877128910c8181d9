//! Tests of divergence, barriers, state spaces and asynchronous copies.

use super::*;

#[test]
fn lanes_diverge_and_reconverge() {
    let collatz = "add.u32 a, tid, 1;
        LOOP: setp.eq.u32 p, a, 1; @p bra DONE; add.u32 r, r, 1; and.b32 b, a, 1; setp.eq.u32 q, b, 0; @q bra EVEN;
        mad.lo.u32 a, a, 3, 1; bra LOOP;
        EVEN: shr.u32 a, a, 1; bra LOOP;
        DONE:";
    let steps = |tid: u32| {
        std::iter::successors(Some(tid + 1), |&n| (n > 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 })).count()
            as u32
            - 1
    };
    expect(70, collatz, steps);
    expect(40, &format!("{collatz} activemask.b32 r;"), |tid| if tid < 32 { u32::MAX } else { 0xFF });
}

#[test]
fn the_flag_belongs_to_each_thread() {
    expect(32, "setp.lt.u32 p, tid, 9; sub.cc.u32 a, 0, 1; @p add.cc.u32 a, tid, -5; addc.u32 r, 0, 0;", |tid| {
        (5..9).contains(&tid).into()
    });
}

#[test]
fn a_barrier_orders_warps_and_ignores_threads_that_left() {
    let body =
        "setp.ge.u32 p, tid, 80; @p exit; mov.u32 a, s; mad.lo.u32 b, tid, 4, a; st.shared.u32 [b], tid; bar.sync 0;
        mad.lo.s32 b, tid, -4, a; ld.shared.u32 r, [b + 316];";
    expect(128, body, |tid| if tid < 80 { 79 - tid } else { 1000 + tid });
}

#[test]
fn named_barriers_join_only_their_own_warps() {
    let body = "shr.u32 a, tid, 5; setp.eq.u32 p, a, 0; @p bra TAKE; setp.eq.u32 p, a, 1; @p bra END;
        st.shared.u32 [s], 42; bar.arrive 3, 64; bra END;
        TAKE: bar.sync 3, 64; ld.shared.u32 r, [s];
        END: bar.sync 0;";
    expect(96, body, |tid| if tid < 32 { 42 } else { 0 });
}

#[test]
fn a_shuffle_waits_for_lanes_on_another_path() {
    let body = "and.b32 a, tid, 1; setp.eq.u32 p, a, 0; @p bra EVEN;
        mul.lo.u32 b, tid, 10; shfl.sync.bfly.b32 r, b, 1, 31, -1; bra END;
        EVEN: shfl.sync.bfly.b32 r, tid, 1, 31, -1;
        END:";
    expect(32, body, |tid| if tid % 2 == 0 { 10 * (tid + 1) } else { tid - 1 });
}

#[test]
fn a_lock_inside_a_warp_makes_progress() {
    let body = "st.shared.v2.u32 [s], {0, 0}; bar.sync 0;
        SPIN: atom.shared.cas.b32 a, [s], 0, 1; setp.ne.u32 p, a, 0; @p bra SPIN;
        ld.shared.u32 b, [s + 4]; add.u32 b, b, 1; st.shared.u32 [s + 4], b; atom.shared.exch.b32 a, [s], 0;
        bar.sync 0; ld.shared.u32 r, [s + 4];";
    expect(8, body, |_| 8);
}

#[test]
fn atomics_and_byte_stores_hold_across_blocks_on_all_cores() {
    let body = "red.global.add.u32 [base], 1; mov.u32 a, %ctaid.x; \
         cvt.u64.u32 x, a; add.u64 x, x, base; st.global.u8 [x + 8], 255; exit;";
    let words = run_with("", body, Geometry::linear(4000, 33, 0)).unwrap();
    assert_eq!(words[0], 1000 + 4000 * 33);
    assert!(words[2..1002].iter().all(|&word| word == u32::MAX));
}

#[test]
fn grids_and_blocks_have_three_dimensions() {
    let digits = ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"]
        .map(|name| format!("mov.u32 a, %{name}; mov.u32 b, %n{name}; mad.lo.u32 c, c, b, a; mad.lo.u32 r, r, 10, a;"));
    let body = format!("mov.u32 c, 0; {} mad.wide.u32 mine, c, 4, base;", digits.concat());
    let words =
        run_with("", &body, Geometry { grid: [2, 3, 2], block: [5, 4, 3], ..Geometry::linear(1, 1, 0) }).unwrap();
    assert_eq!([words[0], words[7], words[59], words[60], words[719], words[720]], [0, 12, 234, 1000, 121_234, 1720]);
}

#[test]
fn every_space_is_reached_by_name_and_by_generic_address() {
    let declarations =
        ".const .align 4 .u16 table[] = {3, 5, 8, 13}; .shared .u32 fixed; .extern .shared .align 16 .u32 dynamic[];";
    let body =
        ".local .u32 stack[2]; st.local.u32 [stack + 4], tid; st.shared.u32 [fixed], 100; st.shared.u32 [dynamic], 200;
        cvta.local.u64 x, stack; ld.u32 r, [x + 4];
        mov.u64 x, table; cvta.const.u64 x, x; ld.u16 a, [x + 6]; add.u32 r, r, a;
        ld.const.u16 a, [table + 2]; add.u32 r, r, a;
        ld.param.u32 a, [seven]; add.u32 r, r, a;
        cvta.shared.u64 x, fixed; ld.u32 a, [x]; add.u32 r, r, a;
        cvta.to.shared.u64 x, x; ld.shared.u32 a, [x + 16]; add.u32 r, r, a;
        ld.u32 a, [mine]; add.u32 r, r, a;";
    let words = run_with(declarations, body, Geometry::linear(1, 40, 4)).unwrap();
    assert_eq!(words[..40], Vec::from_iter((0..40).map(|tid| tid + 13 + 5 + 7 + 100 + 200 + 1000 + tid)));
}

#[test]
fn a_full_warp_may_scatter() {
    expect(32, "mad.wide.u32 x, tid, 24, base; ld.global.v2.u32 {a, r}, [x + 256];", |tid| 1065 + 6 * tid);
}

#[test]
fn a_copy_completes_at_its_wait_and_no_sooner() {
    let two_groups = "mov.u32 a, s; mad.lo.u32 a, tid, 8, a; st.shared.v2.u32 [a], {1, 2};
        cp.async.ca.shared.global [a], [mine], 4; cp.async.commit_group;
        cp.async.ca.shared.global [a + 4], [mine + 400], 4; cp.async.commit_group;";
    let sum = "ld.shared.v2.u32 {b, c}, [a]; add.u32 r, b, c;";
    expect(32, &format!("{two_groups} {sum}"), |_| 3);
    expect(32, &format!("{two_groups} cp.async.wait_group 1; {sum}"), |tid| 1002 + tid);
    expect(32, &format!("{two_groups} cp.async.wait_all; {sum}"), |tid| 2100 + 2 * tid);
}

#[test]
fn a_bulk_copy_completes_when_its_mbarrier_is_tested() {
    // The second warp starts the copy, so the first has to wait for it.
    let start = "setp.eq.u32 p, tid, 32; @p mbarrier.init.shared.b64 [s], 1; st.shared.u32 [s + 44], 5; bar.sync 0;
        @p mbarrier.arrive.expect_tx.shared.b64 _, [s], 32;
        @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s + 16], [base + 1024], 32, [s];";
    let (wait, read) =
        ("WAIT: mbarrier.try_wait.parity.shared.b64 q, [s], 0; @!q bra WAIT;", "ld.shared.u32 r, [s + 44];");
    expect(64, &format!("{start} bar.sync 0; {read}"), |_| 5);
    expect(64, &format!("{start} {wait} {read}"), |_| 1263);
}

#[test]
fn memory_that_was_never_written_is_not_zero() {
    expect(1, "ld.shared.u32 r, [s];", |_| Words::undefined());
}

#[test]
fn bytes_go_in_and_out_of_a_buffer_at_any_offset() {
    let (buffer, bytes) =
        (Allocation::new(1, 1 << 40 >> 1), Vec::from_iter((0..300_001).map(|index| (index % 251) as u8 + 1)));
    buffer.write_bytes((1 << 38) - 7, &bytes);
    let mut read = vec![9; bytes.len() + 2];
    buffer.read_bytes((1 << 38) - 8, &mut read);
    assert!(read == [&[0], &bytes[..], &[0]].concat());
}
