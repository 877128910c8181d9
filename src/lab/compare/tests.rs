//! Tests of what happens when there is a GPU. A second emulator stands in for it.

use super::{Change, Score, Trial};
use crate::device::{Emulator, Geometry, LaunchSpec, Modules};
use crate::emu::CARDS;
use crate::lab::catalog::{HostBuffer, Job, Role, Subject, words};
use crate::lab::profile::Rates;
use crate::ptx::Source;

/// `number` stores each thread's number in the grid. `scatter` stores it at the index that `indices` gives.
const KERNELS: &str = ".version 8.4\n.target sm_80\n.address_size 64
.visible .entry number(.param .u64 to) {
    .reg .u32 t, b; .reg .u64 i, at;
    mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 t, b, 32, t; cvt.u64.u32 i, t;
    ld.param.u64 at, [to]; mad.lo.u64 at, i, 8, at; st.global.u64 [at], i;
}
.visible .entry scatter(.param .u64 indices, .param .u64 to) {
    .reg .u32 t, b; .reg .u64 i, j, at;
    mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 t, b, 32, t; cvt.u64.u32 i, t; xor.b64 j, i, 32;
    ld.param.u64 at, [indices]; mad.lo.u64 at, j, 8, at; ld.global.u64 j, [at];
    ld.param.u64 at, [to]; mad.lo.u64 at, j, 8, at; st.global.u64 [at], i;
}";
const BLOCKS: u32 = 64;
const WORDS: u64 = 32 * BLOCKS as u64;

fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX)
}

/// A job of launches that are each given by their entry and their buffers. Buffer 0 is the output.
fn subject(text: &str, launches: &[(&str, &[usize])]) -> Subject {
    let source = Source::new("k.ptx", text);
    let output = HostBuffer::output(WORDS as usize);
    let buffers = vec![output.clone(), HostBuffer { role: Role::Scratch, ..output }];
    let launch = |&(entry, buffers): &(&str, &[usize])| {
        LaunchSpec::new(entry, Geometry::linear(BLOCKS, 32, 0)).buffers(buffers.iter().copied())
    };
    let job = Job::new("k".into(), source.clone(), buffers, launches.iter().map(launch).collect());
    Subject { job, built_in: None, source: Some(source) }
}

#[test]
fn the_sanitizer_sees_a_sample_and_the_device_runs_every_block() {
    let (modules, device, mut trial) = (Modules::default(), emulator(), Trial::default());
    let right = subject(KERNELS, &[("number", &[0])]);
    let outputs = trial.check(&right, &modules, emulator, Some(&device)).unwrap();
    assert!(trial.is_sampled && words(&outputs[0]).into_iter().eq(0..WORDS));
    trial.score(&right, &modules, &emulator(), Some(&device), &Rates::of(&CARDS[0])).unwrap();
    assert!(matches!(trial.score, Some(Score::Measured { alone, back_to_back: Some(_) }) if alone.median > 0.0));

    let racy = subject(&KERNELS.replace("at, i, 8, at", "at, i, 0, at"), &[("number", &[0])]);
    assert!(trial.check(&racy, &modules, emulator, Some(&device)).is_err() && trial.is_sampled);
}

#[test]
fn a_finding_that_only_the_sample_has_does_not_count() {
    // In the sample, `scatter` reads indices that no block has written, so all its threads store to word 0.
    let (job, mut trial) = (subject(KERNELS, &[("number", &[1]), ("scatter", &[1, 0])]), Trial::default());
    let outputs = trial.check(&job, &Modules::default(), emulator, Some(&emulator())).unwrap();
    assert!(!trial.is_sampled && words(&outputs[0]).into_iter().eq((0..WORDS).map(|index| index ^ 32)));
}

#[test]
fn the_counts_of_a_sample_are_scaled_to_the_grid() {
    let (original, modules, rates) = (subject(KERNELS, &[("number", &[0])]), Modules::default(), Rates::of(&CARDS[0]));
    let change = Change::new(&original, &modules, None).unwrap();
    let [whole, _] = change.estimate(1, &emulator(), None, &rates).unwrap();
    let [sample, _] = change.estimate(1, &emulator(), Some(&emulator()), &rates).unwrap();
    assert!(sample.is_sampled && !whole.is_sampled);
    assert_eq!(sample.profile.all.ptx, whole.profile.all.ptx);
    assert_eq!(sample.profile.distinct_sectors, whole.profile.distinct_sectors);
    assert_eq!(sample.prediction.seconds(), whole.prediction.seconds());
}
