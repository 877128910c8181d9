//! A CUDA context, and the driver's resources that belong to it.
//!
//! The context is current only during a call: it is pushed on the thread's stack of contexts before, and popped after.
//! So the caller's own current context is the same after every call and every drop.

use super::driver::{self, Raw};
use super::status::Status;
use crate::device::{Limits, locked};
use crate::error::Result;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Where a context comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The card's primary context, which the CUDA runtime and cust use too.
    Primary,
    /// A new context, with its own memory and kernels. This lets one card stand in for several.
    Separate,
    /// The caller's context, which the caller keeps alive.
    Borrowed(Raw),
}

pub struct Context {
    pub name: String,
    pub limits: Limits,
    /// Streams for reuse, since creating one takes longer than a small transform.
    pub idle_streams: Mutex<Vec<Raw>>,
    raw: Raw,
    device: c_int,
    origin: Origin,
    /// The error of a release. A drop cannot return it, so the next call does.
    unreported: AtomicI32,
}

/// A driver function that releases a resource.
pub type Release = unsafe extern "C" fn(Raw) -> Status;

/// A resource of the driver, which is released when this is dropped, on any thread.
pub struct Owned {
    pub raw: Raw,
    pub context: Arc<Context>,
    release: Release,
}

/// Pops the context if the work panics.
struct PopOnUnwind;

impl Drop for PopOnUnwind {
    fn drop(&mut self) {
        let _ = driver::cuCtxPopCurrent_v2(&mut 0);
    }
}

impl Context {
    pub fn new(name: String, limits: Limits, device: c_int, origin: Origin) -> Result<Self> {
        let mut raw = 0;
        match origin {
            Origin::Primary => driver::cuDevicePrimaryCtxRetain(&mut raw, device).during(&name, "making a context")?,
            Origin::Separate => driver::cuCtxCreate_v2(&mut raw, 0, device).during(&name, "making a context")?,
            Origin::Borrowed(context) => raw = context,
        }
        let (idle_streams, unreported) = Default::default();
        let context = Self { name, limits, idle_streams, raw, device, origin, unreported };
        if let Origin::Separate = origin {
            // Creating a context also pushes it.
            driver::cuCtxPopCurrent_v2(&mut 0).during(&context.name, "leaving its context")?;
        }
        Ok(context)
    }

    /// Runs `work` with this context current.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        Status(self.unreported.swap(0, Relaxed)).during(&self.name, "releasing a resource")?;
        // SAFETY: the context is alive.
        unsafe { driver::cuCtxPushCurrent_v2(self.raw) }.during(&self.name, "entering its context")?;
        let guard = PopOnUnwind;
        let outcome = work();
        std::mem::forget(guard);
        let popped = driver::cuCtxPopCurrent_v2(&mut 0).during(&self.name, "leaving its context");
        outcome.and_then(|value| popped.map(|()| value))
    }

    /// Makes one call to the driver. `doing` names it in the error.
    pub fn call(&self, doing: &str, call: impl FnOnce() -> Status) -> Result<()> {
        self.enter(|| call().during(&self.name, doing))
    }

    /// Makes a resource with `create`.
    ///
    /// # Safety
    ///
    /// `release` must be the function that releases what `create` stores.
    pub unsafe fn make(
        self: &Arc<Self>,
        doing: &str,
        release: Release,
        create: impl FnOnce(&mut Raw) -> Status,
    ) -> Result<Owned> {
        let mut raw = 0;
        self.enter(|| {
            create(&mut raw).during(&self.name, doing).map(|()| Owned { raw, context: self.clone(), release })
        })
    }

    /// Makes a call from a drop. It is made even if the context cannot be entered, so that nothing leaks.
    fn release(&self, call: impl FnOnce() -> Status) {
        // SAFETY: the context is alive.
        let pushed = unsafe { driver::cuCtxPushCurrent_v2(self.raw) };
        let released = call();
        let popped = if pushed == Status::SUCCESS { driver::cuCtxPopCurrent_v2(&mut 0) } else { pushed };
        self.unreported.fetch_max(released.0.max(popped.0), Relaxed);
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the resource's only handle, and `Context::make` was given the function that releases it.
        self.context.release(|| unsafe { (self.release)(self.raw) });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        for stream in locked(&self.idle_streams).drain(..) {
            // SAFETY: an idle stream has no other handle.
            self.release(|| unsafe { driver::cuStreamDestroy_v2(stream) });
        }
        // SAFETY: every resource holds the context, so none is left. A failure has nobody to report to.
        let _ = unsafe {
            match self.origin {
                Origin::Primary => driver::cuDevicePrimaryCtxRelease_v2(self.device),
                Origin::Separate => driver::cuCtxDestroy_v2(self.raw),
                Origin::Borrowed(_) => Status::SUCCESS,
            }
        };
    }
}
