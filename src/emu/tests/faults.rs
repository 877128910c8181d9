//! Tests that unsupported instructions, invalid accesses, deadlocks and impossible launches give the right errors.

use super::*;

/// Checks that each body fails with a message that contains the given text and names line 2.
#[track_caller]
fn refused(cases: &[(&str, &str)]) {
    for (body, wanted) in cases {
        let message = run(64, body).unwrap_err();
        assert!(message.contains(wanted) && message.contains("k.ptx:2"), "{body}: {message}");
    }
}

#[test]
fn what_is_not_understood_is_refused_even_if_it_never_runs() {
    refused(&[
        ("exit; ex2.approx.f16 a, b;", "`ex2.approx.f16`: the emulator does not support half-precision arithmetic"),
        ("add.f16 a, a, b;", "does not support half-precision"),
        ("add.b32 a, a, b;", "does not support this instruction"),
        ("ld.global.sideways.u32 a, [base];", "does not support `.sideways`"),
        ("mov.u32 a, %sideways.x;", "`%sideways.x` is not declared"),
        ("add.u32 a, b;", "it takes 3 operands, not 2"),
        ("add.u32 a, b, x;", "`x` is 64 bits, where it needs 32 bits"),
        ("add.u32 1, a, b;", "the destination must be a register"),
        ("ld.global.u32 a, [b];", "`b` is 32 bits, where it needs 64 bits"),
        ("ld.global.u32 a, [s];", "`s` is in shared memory"),
    ]);
}

#[test]
fn a_stray_access_names_its_thread_and_line() {
    refused(&[
        ("ld.global.u32 a, [mine + 3900];", "OutOfBounds: k.ptx:2: block 0, thread 49: a read of 4 bytes"),
        ("st.global.u32 [mine + -4], a;", "offset -4 of a buffer of 4096 bytes"),
        ("mov.u64 x, 0; ld.u32 a, [x];", "no buffer lies there"),
        ("ld.global.u64 x, [mine];", "Misaligned: k.ptx:2: block 0, thread 1"),
        ("st.shared.u32 [s + 1024], a;", "that memory has 1024 bytes"),
        ("ld.shared.v4.u32 {a, b, c, r}, [s + 8];", "not aligned to 16 bytes"),
        (".local .u32 one; ld.local.u32 a, [one + 4];", "that memory has 4 bytes"),
        ("ld.param.u32 a, [seven + 4];", "OutOfBounds"),
        ("cvta.param.u64 x, seven; st.u32 [x], a;", "read-only"),
        ("cp.async.cg.shared.global [s], [base + 4096], 16;", "OutOfBounds"),
        ("atom.global.add.u32 a, [base + 2], 1;", "Misaligned"),
    ]);
}

#[test]
fn a_kernel_that_cannot_end_is_stopped() {
    refused(&[
        ("setp.lt.u32 p, tid, 32; @p bar.sync 0; @!p bar.sync 1;", "Deadlock"),
        ("setp.lt.u32 p, tid, 9; @p bar.sync 0; @!p bar.warp.sync -1;", "Deadlock"),
        ("bar.sync 0, 96;", "Deadlock"),
        ("mov.u32 a, 16; bar.sync a;", "the number must be below 16"),
        ("bar.warp.sync 1;", "lane 1 is not in its own member mask"),
        ("mbarrier.try_wait.parity.shared.b64 p, [s], 0;", "no `mbarrier.init`"),
        ("AGAIN: bra AGAIN;", "StepLimit"),
        ("setp.eq.u32 p, tid, 40; @p trap;", "thread 40: the kernel executed `trap`"),
    ]);
}

#[test]
fn a_launch_beyond_the_cards_limits_is_refused() {
    let refusal = |key: &str, target: &str, geometry| {
        let text = format!(
            ".version 8.4 .target {target} .entry k() .maxntid 512 {{ .shared .b8 tile[1024]; st.shared.u8 [tile], 0; }}"
        );
        let program = Program::decode(&parse(&Source::new("k.ptx", text)).unwrap(), "k", Options::FAST).unwrap();
        let limits = CARDS.iter().find(|card| card.key == key).unwrap().limits;
        let instance = Instance::new(&program.layout, Arc::new(Allocation::new(1, 0)));
        Grid::new(Arc::new(program), &limits, geometry, &[], &instance).err().unwrap_or_default()
    };
    assert_eq!(refusal("rtx4070ti", "sm_80", Geometry::linear(1, 512, 98 << 10)), "");
    assert_eq!(refusal("h100", "sm_90", Geometry::linear(1, 512, 226 << 10)), "");
    for (key, target, geometry, wanted) in [
        (
            "rtx4070ti",
            "sm_80",
            Geometry::linear(1, 32, (98 << 10) + 1),
            "101377 bytes of shared memory, and the limit is 101376",
        ),
        ("h100", "sm_80", Geometry::linear(1, 32, 227 << 10), "the limit is 232448"),
        ("rtx4070ti", "sm_90", Geometry::linear(1, 32, 0), "needs sm_90, and the card is sm_89"),
        ("h100", "sm_80", Geometry::linear(1, 513, 0), "over the limit of 512"),
        ("h100", "sm_80", Geometry::linear(0, 32, 0), "a grid of [0, 1, 1] is impossible"),
    ] {
        assert!(refusal(key, target, geometry).contains(wanted), "{wanted}");
    }
}
