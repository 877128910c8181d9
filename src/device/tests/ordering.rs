//! The emulator's check of waits, on raw streams, and the waits that queues make.

use crate::device::{Backend, Emulator, Geometry, LaunchSpec, Region};
use crate::emu::CARDS;
use crate::error::{Error, Result};
use crate::ptx::Source;
use crate::{Device, Ntt};

fn is_missing_wait(outcome: Result<()>) -> bool {
    matches!(outcome, Err(Error::Check(message)) if message.starts_with("a wait is missing"))
}

#[test]
fn the_emulator_finds_each_missing_wait_and_accepts_each_way_to_mend_it() {
    let device = Emulator::new(&CARDS[0], u64::MAX);
    let text = ".version 8.4\n.target sm_80\n.address_size 64\n.visible .entry idle() { ret; }";
    let kernel = device.load(&Source::new("idle.ptx", text), "idle").unwrap();
    let spec = LaunchSpec::new("idle", Geometry::linear(1, 1, 0));
    // A kernel uses bytes 0 to 16 of a buffer on one stream, and then a copy uses 16 bytes at an offset on another.
    for (first_writes, second_writes, offset, conflicts) in [
        (true, false, 8, true),
        (false, true, 8, true),
        (true, true, 0, true),
        (false, false, 0, false),
        (true, true, 16, false),
    ] {
        for way in ["none", "event", "too early", "through a third stream", "host"] {
            let [buffer, other] = [(); 2].map(|()| device.allocate(32).unwrap());
            let [first, second, third] = [(); 3].map(|()| device.stream().unwrap());
            let regions = [Region { addresses: buffer.address..buffer.address + 16, is_written: first_writes }];
            let before = first.record(false).unwrap();
            first.launch(&spec.bind_regions(&device, &kernel, &regions).unwrap()).unwrap();
            let after = first.record(false).unwrap();
            match way {
                "event" => second.wait_for(&*after),
                "too early" => second.wait_for(&*before),
                "host" => after.wait(),
                "none" => Ok(()),
                _ => third.wait_for(&*after).and_then(|()| second.wait_for(&*third.record(false)?)),
            }
            .unwrap();
            let ends = [(&buffer, offset), (&other, 0)];
            let outcome = second.copy(ends[usize::from(!second_writes)], ends[usize::from(second_writes)], 16);
            assert_eq!(
                is_missing_wait(outcome),
                conflicts && ["none", "too early"].contains(&way),
                "{regions:?} {way}"
            );
        }
    }
}

#[test]
fn the_host_must_wait_before_it_uses_pinned_memory() {
    let device = Emulator::new(&CARDS[0], u64::MAX);
    let (pinned, buffer, stream) =
        (device.allocate_pinned(8).unwrap(), device.allocate(8).unwrap(), device.stream().unwrap());
    stream.copy((&buffer, 0), (&pinned, 0), 8).unwrap();
    assert!(is_missing_wait(device.host_uses(&pinned)));
    stream.record(false).unwrap().wait().unwrap();
    device.host_uses(&pinned).unwrap();
}

#[test]
fn queues_wait_for_each_other_only_where_they_share_words_or_are_told_to() {
    let device = Device::emulator();
    let [first, second] = [(); 2].map(|()| device.queue().unwrap());
    let (mut buffer, plan) = (device.zeros(16).unwrap(), Ntt::new(3).plan(&device).unwrap());
    let mut waits_for_first = |work: &dyn Fn(&mut crate::Buffer, &crate::Event) -> Result<()>| {
        plan.enqueue(&first, buffer.slice_mut(..8).unwrap()).unwrap();
        let event = first.record().unwrap();
        work(&mut buffer, &event).and_then(|()| second.finish()).unwrap();
        event.is_done().unwrap()
    };
    assert!(!waits_for_first(&|buffer, _| second.zero(buffer.slice_mut(8..)?)));
    assert!(waits_for_first(&|buffer, _| second.zero(buffer.slice_mut(7..)?)));
    assert!(waits_for_first(&|_, event| second.wait_for(event)));
    assert!(waits_for_first(&|_, event| Device::cpu().queue()?.wait_for(event)));
    // Two runs of one plan share its work counter.
    assert!(waits_for_first(&|buffer, _| plan.enqueue(&second, buffer.slice_mut(8..)?)));
    // The new buffer gets the memory of the old one.
    assert!(waits_for_first(&|buffer, _| {
        *buffer = device.allocate(0)?;
        second.zero(&mut device.allocate(16)?)
    }));
}

#[test]
fn an_enqueued_commitment_does_not_wait() {
    let device = Device::emulator();
    let (queue, mut trace) = (device.queue().unwrap(), device.allocate(4 * 9).unwrap());
    queue.upload(&mut trace, &super::words(4 * 9)).and_then(|()| queue.zero(trace.slice_mut(..1)?)).unwrap();
    let filled = queue.record().unwrap();
    let pending = crate::Commit::new(2, 9, 2).keep_lde().enqueue(&queue, &trace).unwrap();
    assert!(!filled.is_done().unwrap());
    pending.wait().unwrap();
    assert!(filled.is_done().unwrap());
}
