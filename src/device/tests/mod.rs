//! Tests of queues, slices, pools and transfers, as a program that embeds the library uses them.

#[cfg(gpu)]
#[allow(unsafe_code, reason = "the tests play a program with CUDA code of its own")]
mod guest;
mod ordering;
mod threads;

use super::PIECE_WORDS;
use crate::ops::commit::tests::faults::fail_in_turn;
use crate::ops::hash::oracles::oracle_hash;
use crate::ops::hash::tests::words;
use crate::{Argument, Device, Error, ErrorKind, Hash, Hasher, Layout, Lde, Ntt, PtxKernel, Queue, TreeOptions};

const SCALE: &str = include_str!("../../../examples/scale.ptx");

fn raw_free(device: &Device) -> u64 {
    device.kernels().unwrap().free_memory().unwrap()
}

/// Runs `examples/scale.ptx` with the factor 1: `to` gets `from`, reduced, with 1 subtracted at each odd index.
#[allow(unsafe_code, reason = "the kernel stays within its two slices")]
fn launch_scale(queue: &Queue, kernel: &PtxKernel, from: crate::Slice, to: crate::SliceMut) -> Result<(), Error> {
    let (factor, count) = (1u64.to_le_bytes(), (from.len() as u32).to_le_bytes());
    let kernel = kernel.clone().grid([(from.len() as u32).div_ceil(128), 1, 1], [128, 1, 1]);
    let arguments = [Argument::Read(from), Argument::Write(to), Argument::Value(&factor), Argument::Value(&count)];
    // SAFETY: it reads `count` words of the first slice, and writes as many of the second.
    unsafe { queue.launch(&kernel, &arguments) }
}

fn scaled(words: &[u64]) -> Vec<u64> {
    (0..).zip(words).map(|(index, &word)| crate::field::sub(word, index % 2)).collect()
}

/// Uploads a trace, and extends, hashes and builds a tree over it, each step on the next of `queues`. Returns the root.
fn chain(queues: &[Queue], trace: &[u64], layout: Layout) -> Result<crate::Digest, Error> {
    let (device, mut queues) = (queues[0].device(), queues.iter().cycle());
    let (rows, mut next) = (trace.len() / 3, || queues.next().unwrap());
    let (plan, hasher) = (Lde::new(rows.ilog2(), 3, 2).layout(layout).plan(device)?, Hasher::new(device, Hash::Rpx)?);
    // The trace and its LDE share a buffer, in which both start at an odd word.
    let (mut both, mut leaves) = (device.allocate(1 + 3 * trace.len())?, device.allocate(8 * rows)?);
    let (mut input, mut lde) = both.slice_mut(1..)?.split_at(trace.len())?;
    next().upload(input.slice_mut(..)?, trace)?;
    plan.enqueue(next(), input.as_slice(), lde.slice_mut(..)?)?;
    hasher.enqueue_rows(next(), lde.as_slice(), 3, layout, &mut leaves)?;
    drop((both, plan));
    Ok(hasher.enqueue_tree(next(), leaves, TreeOptions::default())?.wait()?.root())
}

/// The root of [`chain`] for a row-major trace, with miden-crypto's hashes.
fn root_of(trace: &[u64]) -> crate::Digest {
    let (mut lde, log_rows) = (vec![0; 2 * trace.len()], (trace.len() / 3).ilog2());
    Lde::new(log_rows, 3, 2).plan(&Device::cpu()).unwrap().run(trace, &mut lde).unwrap();
    let level = |words: &[u64], width| Vec::from_iter(words.chunks(width).flat_map(|row| oracle_hash(Hash::Rpx, row)));
    (0..=log_rows).fold(level(&lde, 3), |below, _| level(&below, 8)).try_into().unwrap()
}

fn check_chains(device: &Device, log_rows: u32) {
    let trace = words(3 << log_rows);
    let by_columns = Vec::from_iter((0..3).flat_map(|column| trace[column..].iter().step_by(3).copied()));
    let (queues, root) = ([(); 3].map(|()| device.queue().unwrap()), root_of(&trace));
    for count in 1..=3 {
        let before = device.usage().downloaded_bytes;
        assert_eq!(chain(&queues[..count], &trace, Layout::RowMajor).unwrap(), root);
        assert_eq!(chain(&queues[..count], &by_columns, Layout::ColumnMajor).unwrap(), root);
        assert_eq!(device.usage().downloaded_bytes - before, if device.kernels().is_some() { 64 } else { 0 });
    }
}

fn check_transfers(device: &Device) {
    let (queue, other) = (device.queue().unwrap(), device.queue().unwrap());
    for len in [0, 1, PIECE_WORDS, 9 * PIECE_WORDS + 5] {
        let mut expected = Vec::from_iter(1..=len as u64);
        let (mut buffer, mut pinned) = (device.allocate(len + 3).unwrap(), device.pinned(len).unwrap());
        queue.upload(buffer.slice_mut(3..).unwrap(), &expected).unwrap();
        other.zero(buffer.slice_mut(..3 + len / 2).unwrap()).unwrap();
        queue.copy(&mut pinned, buffer.slice(3..).unwrap()).unwrap();
        expected[..len / 2].fill(0);
        assert!(pinned.words().unwrap() == expected);
        pinned.words().unwrap().reverse();
        other.copy(buffer.slice_mut(..len).unwrap(), &pinned).unwrap();
        pinned.words().unwrap().fill(7);
        assert!(buffer.to_vec().unwrap()[..len].iter().eq(expected.iter().rev()));
    }
}

#[test]
fn a_chain_on_any_number_of_queues_downloads_only_its_root() {
    check_chains(&Device::emulator(), 3);
    check_chains(&Device::cpu(), 3);
}

#[test]
fn transfers_of_any_length_arrive_whole() {
    check_transfers(&Device::emulator());
    check_transfers(&Device::cpu());
}

#[test]
#[ignore = "needs a GPU"]
fn chains_and_transfers_are_right_on_a_gpu() {
    let device = Device::cuda(0).unwrap();
    check_chains(&device, 14);
    check_transfers(&device);
}

#[test]
fn a_fault_anywhere_in_a_chain_gives_an_error_and_frees_everything() {
    let trace = words(3 << 1);
    let calls = fail_in_turn(&[Device::emulator()], 1, |devices| {
        chain(&[devices[0].queue()?], &trace, Layout::RowMajor).map(|root| assert_eq!(root, root_of(&trace)))
    });
    assert!(calls > 20, "{calls}");
}

#[test]
fn dropped_memory_is_reused_and_given_back_when_the_device_runs_short() {
    static SMALL: crate::emu::Card = crate::emu::Card { memory_bytes: 8000, ..crate::emu::CARDS[0] };
    let device = Device::running(Box::new(super::Emulator::new(&SMALL, u64::MAX)), Default::default());
    (0..50).for_each(|_| drop(device.zeros(600).unwrap()));
    assert_eq!((raw_free(&device), device.free_memory().unwrap()), (3200, 8000));
    let large = device.allocate(700).unwrap();
    assert_eq!(device.allocate(301).unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(large);
    // What a limited handle holds stays within the limit, together with what the pool keeps.
    let small = device.with_memory_limit(1000).allocate(100).unwrap();
    assert_eq!(raw_free(&device), 7200);
    drop(small);
    device.release_memory();
    assert_eq!((raw_free(&device), device.usage().peak_bytes), (8000, 5600));
}

#[test]
fn a_generated_module_is_compiled_once_and_outlives_the_cache() {
    let (device, x) = (Device::emulator(), words(130));
    let (loader, kernel) = (device.loader().unwrap(), device.kernel(SCALE, "scale").unwrap());
    let cached = || loader.generated(SCALE, "scale").unwrap();
    let first = cached();
    assert!(std::sync::Arc::ptr_eq(&first, &cached()));
    for number in 0..200 {
        let text = format!(".version 8.4\n.target sm_80\n.address_size 64\n.visible .entry k{number}() {{ ret; }}");
        drop(device.kernel(&text, &format!("k{number}")).unwrap());
    }
    assert!(!std::sync::Arc::ptr_eq(&first, &cached()));
    let (from, mut to) = (device.upload(&x).unwrap(), device.allocate(130).unwrap());
    launch_scale(&device.queue().unwrap(), &kernel, (&from).into(), (&mut to).into()).unwrap();
    assert_eq!(to.to_vec().unwrap(), scaled(&x));
}

#[test]
#[allow(clippy::reversed_empty_ranges, reason = "it is one of the mistakes")]
fn a_mistake_is_refused_with_its_cause() {
    let [device, other, cpu] = [Device::emulator(), Device::emulator(), Device::cpu()];
    let (queue, hasher) = (device.queue().unwrap(), Hasher::new(&device, Hash::Rp64).unwrap());
    let [mut buffer, foreign, mut on_cpu] = [&device, &other, &cpu].map(|device| device.zeros(8).unwrap());
    let [mut pinned, pinned_too] = [(); 2].map(|()| device.pinned(8).unwrap());
    let (plan, kernel) = (Ntt::new(3).plan(&device).unwrap(), device.kernel(SCALE, "scale").unwrap());
    let tree_over = |words| hasher.enqueue_tree(&queue, device.zeros(words).unwrap(), TreeOptions::default()).map(drop);
    for (outcome, cause) in [
        (buffer.slice(4..9).map(drop), "5 words from word 4 on do not fit a buffer of 8"),
        (buffer.slice_mut(5..4).map(drop), "starts at 5, after its end at 4"),
        (buffer.slice(..=usize::MAX).map(drop), "do not fit a buffer of 8"),
        (queue.upload(&mut buffer, &[1; 7]), "a copy of 7 words cannot fill 8"),
        (queue.copy(&mut buffer, &foreign), "the buffer comes from another `Device`"),
        (cpu.queue().unwrap().upload(&mut buffer, &[1; 8]), "the buffer comes from another `Device`"),
        (queue.copy(&mut pinned, &pinned_too), "must be device memory"),
        (queue.zero(&mut pinned), "cannot clear a pinned buffer"),
        (plan.enqueue(&queue, &mut pinned), "cannot use a pinned buffer"),
        (plan.enqueue(&queue, &mut on_cpu), "the buffer comes from another `Device`"),
        (plan.enqueue(&other.queue().unwrap(), &mut buffer), "the plan comes from another `Device`"),
        (hasher.enqueue_rows(&queue, &on_cpu, 8, Layout::RowMajor, &mut buffer), "1 rows are 4 words, not 8"),
        (tree_over(9), "9 words are not whole digests"),
        (tree_over(12), "a power of two from 2 to 2^32, not 3"),
        (launch_scale(&cpu.queue().unwrap(), &kernel, (&foreign).into(), (&mut buffer).into()), "the kernel comes"),
        (cpu.kernel(SCALE, "scale").map(drop), "the CPU runs no PTX"),
        (device.kernel(SCALE, "shift").map(drop), "shift"),
    ] {
        let error = outcome.expect_err(cause);
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error} lacks {cause}");
    }
}

#[test]
fn the_automatic_device_says_why_it_is_the_cpu() {
    let device = Device::auto();
    assert_eq!(device.fallback_reason().map(Error::kind), Device::cuda(0).err().as_ref().map(Error::kind));
    assert!(device.is_gpu() || device.fallback_reason().unwrap().kind() != ErrorKind::Other);
    assert!(Device::cpu().fallback_reason().is_none());
}
