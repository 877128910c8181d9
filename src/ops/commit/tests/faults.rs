//! Makes each allocation, transfer, kernel launch and wait fail in turn.

use super::{Case, Commit, Device, Hash, count};
use crate::device::{Call, Watcher};
use crate::error::{Error, Result};
use crate::ops::commit::plan::floor;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Fails one call to a device. The number is how many calls are still to succeed before it.
struct Fuse(AtomicI64);

impl Watcher for Fuse {
    fn allow(&self, _: Call) -> Result<()> {
        if self.0.fetch_sub(1, Relaxed) == 0 { Err(Error::Resource("the fuse blew".into())) } else { Ok(()) }
    }

    fn freed(&self, _: u64) {}

    fn room(&self) -> u64 {
        u64::MAX
    }
}

/// Runs `work` again and again, failing call 0 of the last device, then call `step`, and so on until `work` succeeds.
/// Returns the number that it had reached. Calls after the failed one succeed, so an ignored error would be noticed.
pub fn fail_in_turn(devices: &[Device], step: usize, work: impl Fn(&[Device]) -> Result<()>) -> i64 {
    let free = || Vec::from_iter(devices.iter().map(|device| device.free_memory().unwrap()));
    let before = free();
    let gets_through = |&calls: &i64| {
        let (fuse, mut devices) = (Arc::new(Fuse(calls.into())), devices.to_vec());
        let last = devices.pop().unwrap().watched(fuse.clone());
        let outcome = work(&[devices, vec![last]].concat());
        assert_eq!(free(), before, "after call {calls} failed");
        match (outcome, fuse.0.load(Relaxed)) {
            (Ok(()), 0..) => true,
            (Err(Error::Resource(text)), ..0) if text == "the fuse blew" => false,
            other => panic!("call {calls} was to fail: {other:?}"),
        }
    };
    (0..).step_by(step).find(gets_through).unwrap()
}

#[test]
fn a_fault_gives_an_error_and_frees_everything() {
    let (first, second) = (Device::emulator(), Device::emulator());
    for (columns, partitions, devices, is_limited) in
        [(9, 2, 1, false), (17, 1, 1, true), (9, 2, 2, false), (3, 1, 2, false)]
    {
        let case = Case::new(Commit::new(1, columns, 2).partitions(count(partitions)).hash(Hash::Rpx));
        let limit = if is_limited { floor(&case.commit.shape().unwrap(), &first).unwrap() } else { u64::MAX };
        let devices = &[&first, &second].map(|device| device.with_memory_limit(limit))[..devices];
        let calls = fail_in_turn(devices, 1, |devices| {
            let commitment = case.commit.run(devices, &case.trace)?;
            assert_eq!(commitment.root(), case.root);
            commitment.open(&[3]).map(|opening| assert_eq!(opening.rows[0], case.rows[3]))
        });
        assert!(calls > 25, "{calls}");
    }
}

#[test]
fn a_fault_in_an_enqueued_commitment_gives_an_error_and_frees_everything() {
    let case = Case::new(Commit::new(1, 9, 2).partitions(count(2)).hash(Hash::Rpx).keep_lde());
    let calls = fail_in_turn(&[Device::emulator()], 1, |devices| {
        let trace = devices[0].upload(&case.trace)?;
        let commitment = case.commit.enqueue(&devices[0].queue()?, &trace)?.wait()?;
        assert_eq!(commitment.root(), case.root);
        commitment.open(&[3]).map(|opening| assert_eq!(opening.rows[0], case.rows[3]))
    });
    assert!(calls > 25, "{calls}");
}
