//! A CUDA context: either the card's primary one, which the whole process shares, or a separate one. Separate contexts let
//! one card stand in for several.

use cust::context::CurrentContext;
use cust::context::legacy::{self, ContextFlags};
use cust::error::CudaResult;

pub enum Context {
    Primary(cust::context::Context),
    Separate(legacy::Context),
}

// SAFETY: a context may be made current, used and destroyed on any thread.
unsafe impl Send for Context {}
// SAFETY: the driver does its own locking.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(device: cust::device::Device, is_primary: bool) -> CudaResult<Self> {
        if is_primary {
            return cust::context::Context::new(device).map(Self::Primary);
        }
        legacy::Context::create_and_push(ContextFlags::SCHED_AUTO, device).map(Self::Separate)
    }

    /// Makes the context current on the calling thread.
    pub fn enter(&self) -> CudaResult<()> {
        match self {
            Self::Primary(context) => CurrentContext::set_current(context),
            Self::Separate(context) => legacy::CurrentContext::set_current(context),
        }
    }
}
