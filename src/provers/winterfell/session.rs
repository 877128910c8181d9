//! Passes devices into Winterfell's hooks, and errors out of them. The hooks' signatures have room for neither.
//!
//! The devices go in through a thread-local [`Session`]. The prover calls the constructors on the thread that called
//! `prove`, and each new object keeps a copy of the session, for use on any thread. Errors come out by unwinding.

use crate::Device;
use crate::error::{Error, Result};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};

thread_local! {
    static CURRENT: RefCell<Option<Session>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug)]
pub struct Session {
    pub devices: Arc<[Device]>,
    /// The bytes that each step leaves free on each device, for the steps to come.
    pub reserve: u64,
    /// Whether [`Session::run`] will catch an error that unwinds.
    is_caught: bool,
}

/// The payload with which an error unwinds the stack.
struct Fault(Error);

impl Session {
    /// Runs `work` in a new session, and returns any error that unwinds out of it. If the thread is already in a
    /// session, as it may be when rayon steals a task, that session is restored afterwards.
    pub fn run<T>(devices: &[Device], reserve: u64, work: impl FnOnce() -> T) -> Result<T> {
        let outer = CURRENT.replace(Some(Self { devices: devices.into(), reserve, is_caught: cfg!(panic = "unwind") }));
        // This is unwind safe, because nothing that `work` has changed is used after an error.
        let outcome = catch_unwind(AssertUnwindSafe(work));
        CURRENT.set(outer);
        outcome.map_err(|payload| payload.downcast::<Fault>().unwrap_or_else(|panic| resume_unwind(panic)).0)
    }

    /// The thread's session. Outside [`Session::run`], it uses [`Device::auto`] and its errors panic.
    pub fn current() -> Self {
        static AUTO: LazyLock<Arc<[Device]>> = LazyLock::new(|| [Device::auto()].into());
        let default = || Self { devices: AUTO.clone(), reserve: 0, is_caught: false };
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(default)
    }

    /// Unwraps a result. An error ends the proof, by unwinding to [`Session::run`] or else by a panic.
    pub fn expect<T>(&self, result: Result<T>) -> T {
        let end_proof = |error| if self.is_caught { resume_unwind(Box::new(Fault(error))) } else { panic!("{error}") };
        result.unwrap_or_else(end_proof)
    }
}
