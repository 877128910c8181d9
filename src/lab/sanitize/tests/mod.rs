//! For each kind of finding, a small broken program beside the closest correct one.

mod causes;
mod clusters;
mod copies;
mod flags;
mod races;
mod turns;
mod undefined;
mod variables;

use super::finding::Kind::{self, *};
use super::*;
use crate::emu::tests::{launch, source};
use crate::emu::{Allocation, Geometry, Options};
use crate::lab::catalog::Role;
use crate::ptx::Source;

/// Prepares a launch of `body` in blocks of 64 threads. In it, `a` is the shared address of the thread's word of the
/// array `s`, `b` is the address of the neighbouring lane's word, and `c` is the block's index. If the body reads
/// `%cluster_ctarank`, the blocks form clusters of two.
fn prepare(blocks: u32, declarations: &str, body: &str) -> (Grid, Global) {
    let declarations = format!(".shared .align 16 .b8 s[1024]; .shared .align 8 .b64 gate; {declarations}");
    let start =
        "mov.u32 c, %ctaid.x; mad.wide.u32 mine, c, 256, mine; mov.u32 a, s; mad.lo.u32 a, tid, 4, a; xor.b32 b, a, 4;";
    let text = source(&declarations, &format!("{start} {body}")).text.replace(".version 8.4", ".version 8.7");
    let cluster = body.contains("cluster_ctarank").then_some([2, 1, 1]);
    let geometry = Geometry { cluster, ..Geometry::linear(blocks, 64, 64) };
    let (mut grid, global) = launch(&Source::new("k.ptx", text), geometry, Options::CHECKED).unwrap();
    grid.step_limit = 20_000_000;
    (grid, global)
}

/// The findings and then the warnings of some launches, in which the global buffer has this role.
fn run_all(launches: impl IntoIterator<Item = (Grid, Global)>, role: Role) -> Vec<Finding> {
    let roles = [(Allocation::new(1, 0).address(), role)].into();
    let report = check(launches.into_iter().map(Ok), &roles, u64::MAX).unwrap();
    report.findings.into_iter().chain(report.warnings).collect()
}

fn run(blocks: u32, body: &str) -> Vec<Finding> {
    run_all([prepare(blocks, "", body)], Role::InOut)
}

#[track_caller]
fn assert_kinds(findings: &[Finding], kinds: &[Kind], body: &str) {
    let found = Vec::from_iter(findings.iter().map(|finding| finding.kind));
    assert_eq!(found, kinds, "{body}\n{}", findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"));
}

/// Checks that each body has one finding for each of the given kinds, and no other.
#[track_caller]
fn expect_with(blocks: u32, declarations: &str, cases: &[(&str, &[Kind])]) {
    for (body, kinds) in cases {
        assert_kinds(&run_all([prepare(blocks, declarations, body)], Role::InOut), kinds, body);
    }
}

#[track_caller]
fn expect(blocks: u32, cases: &[(&str, &[Kind])]) {
    expect_with(blocks, "", cases);
}

/// Checks that `body` has no finding, and that it has one of this kind once the part between `<` and `>` is removed.
#[track_caller]
fn needs_or_has(kind: Kind, blocks: u32, body: &str) {
    let ((before, rest), whole) = (body.split_once('<').unwrap(), body.replace(['<', '>'], ""));
    let broken = before.to_owned() + rest.split_once('>').unwrap().1;
    expect(blocks, &[(&whole, &[]), (&broken, &[kind])]);
}

#[track_caller]
fn needs(blocks: u32, body: &str) {
    needs_or_has(Race, blocks, body);
}

/// A loop that waits for the phase of the `mbarrier` `gate` with this parity. `suffixes` go into its instruction.
fn wait(parity: u32, suffixes: &str) -> String {
    format!("{{ W: mbarrier.try_wait.parity{suffixes}.shared.b64 q, [gate], {parity}; @!q bra W; }}")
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
            (
                "setp.ge.u32 p, tid, 32; @p bra ON; bar.sync 0; ON: cp.async.ca.shared.global [a], [mine], 4; exit;",
                &[DivergentBarrier],
            ),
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
            ("st.shared.u32 [s], tid; st.global.u32 [base + -4], 1;", &[Race, OutOfBounds]),
            ("AGAIN: bra AGAIN;", &[StepLimit]),
            ("trap;", &[Illegal]),
        ],
    );
    let deadlock = run(1, "setp.lt.u32 p, tid, 32; @p bar.sync 0;\n@!p bar.sync 1;").remove(0);
    let expected = "thread 0 waits at k.ptx:2\n  block 0, thread 32 waits at k.ptx:3";
    assert!(deadlock.to_string().ends_with(expected), "{deadlock}");
}

#[test]
fn the_shadow_memory_stays_within_its_limit() {
    let launches = [Ok(prepare(8, "", "st.global.u8 [mine + 2048], 1;"))];
    assert!(check(launches, &Roles::new(), 10_000).unwrap_err().to_string().contains("too little host memory"));
}
