//! A card's context: the one that a process shares, or a further one, which stands in for another card.

use cust::context::CurrentContext;
use cust::context::legacy::{self, ContextFlags};
use cust::error::CudaResult;

pub enum Context {
    Primary(cust::context::Context),
    Further(legacy::Context),
}

// SAFETY: a context may be made current, used and destroyed on any thread.
unsafe impl Send for Context {}
// SAFETY: as above; the driver does its own locking.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(device: cust::device::Device, is_primary: bool) -> CudaResult<Self> {
        if is_primary {
            return cust::context::Context::new(device).map(Self::Primary);
        }
        legacy::Context::create_and_push(ContextFlags::SCHED_AUTO, device).map(Self::Further)
    }

    /// Makes it the one that the calling thread talks to.
    pub fn enter(&self) -> CudaResult<()> {
        match self {
            Self::Primary(context) => CurrentContext::set_current(context),
            Self::Further(context) => legacy::CurrentContext::set_current(context),
        }
    }
}
