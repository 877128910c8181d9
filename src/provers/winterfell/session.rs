//! How devices get into Winterfell's hooks, and faults out of them. The prover calls the hooks that make things on its
//! own thread, and each thing takes a copy of the session along.

use crate::Device;
use crate::error::{Error, Result};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};

thread_local! {
    static CURRENT: RefCell<Option<Session>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub struct Session {
    pub devices: Arc<[Device]>,
    /// The bytes that each step leaves free on each device, for the steps to come.
    pub reserve: u64,
    is_caught: bool,
}

/// What unwinds.
struct Fault(Error);

impl Session {
    /// Does `work` in a session. Another that it interrupts, as a task of rayon's may, goes on afterwards.
    pub fn run<T>(devices: &[Device], reserve: u64, work: impl FnOnce() -> T) -> Result<T> {
        let outer = CURRENT.replace(Some(Self { devices: devices.into(), reserve, is_caught: cfg!(panic = "unwind") }));
        // Nothing that `work` has touched is looked at after a fault.
        let outcome = catch_unwind(AssertUnwindSafe(work));
        CURRENT.set(outer);
        outcome.map_err(|payload| payload.downcast::<Fault>().unwrap_or_else(|panic| resume_unwind(panic)).0)
    }

    pub fn current() -> Self {
        static AUTO: LazyLock<Arc<[Device]>> = LazyLock::new(|| [Device::auto()].into());
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(|| Self {
            devices: AUTO.clone(),
            reserve: 0,
            is_caught: false,
        })
    }

    /// The value, or else the proof ends here.
    pub fn expect<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(
            |error| if self.is_caught { resume_unwind(Box::new(Fault(error))) } else { panic!("{error}") },
        )
    }
}
