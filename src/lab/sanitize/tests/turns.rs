//! The ticket locks with which launches of the tuned NTT-1024 kernel take turns.
//!
//! The emulator runs launches one after another, so they never race. The kernel ignores `blockIdx.y`, though, so a grid
//! with three rows of blocks behaves as three launches that overlap completely.

use crate::device::{Backend, Emulator, Modules};
use crate::emu::{CARDS, Options};
use crate::lab::catalog::{self, HostBuffer, Role, Runner};
use crate::lab::sanitize::check_job;
use crate::lab::sanitize::finding::Kind;
use crate::ops::ntt::ntt1024::{Design, POINTS, root};
use crate::ops::ntt::reference;
use crate::ptx::Source;

const COUNT: usize = 4;

/// Runs the three launches after `edit` has changed the PTX. Returns the kinds of findings, and whether the result is
/// right. Accesses before `griddepcontrol.wait` are left out, since the locks take its place.
fn check(edit: impl Fn(&str) -> String) -> (Vec<Kind>, bool) {
    let (design, emulator) = (&Design::ALL[0], Emulator::new(&CARDS[0], u64::MAX).with_options(Options::CHECKED));
    let kernel = catalog::find(design.name).unwrap();
    let (input, text) = (kernel.input(COUNT, 1), edit(&Modules::default().get(design.name).unwrap().text));
    let mut job = kernel.job(Source::new(design.name, text), emulator.limits(), &input);
    job.buffers[2] = HostBuffer::new(Role::Const, &[0; 12]);
    job.launches = vec![design.repeated_launch(COUNT as u32, emulator.limits())];
    assert_eq!(job.launches[0].geometry.grid, [2, 1, 1]);
    job.launches[0].geometry.grid[1] = 3;
    let runner = Runner::new(&job, &emulator).unwrap();
    let kinds = check_job(&runner).unwrap().findings.into_iter().map(|finding| finding.kind);
    let expected = input.chunks(POINTS).flat_map(|input| reference::repeated(input, root(), 3));
    (kinds.filter(|kind| *kind != Kind::EarlyAccess).collect(), expected.eq(runner.first_output().unwrap()))
}

#[test]
fn launches_that_take_turns_do_not_race() {
    assert_eq!(check(str::to_owned), (vec![], true));
    for (needed, weaker, kind) in [
        ("ld.acquire.gpu", "ld.relaxed.gpu", Kind::Race),
        ("red.release.gpu", "red.relaxed.gpu", Kind::Race),
        ("fence.proxy.async.global;", "", Kind::ProxyFence),
    ] {
        assert!(check(|text| text.replace(needed, weaker)).0.contains(&kind), "{needed}");
    }
}
