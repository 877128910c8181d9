//! Makes the commands exit with status 3, and not abort, when the host refuses them memory.
//!
//! A large job compares its needs with the available memory before it starts. That cannot cover every allocation of
//! every library, so under a limit such as `ulimit -v` one may still fail.

use super::output::remove_unfinished;
use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Arguments;
use std::io::Write;

/// The system's allocator, which ends the command with a message if an allocation fails. Rust's own response is to
/// abort, and stable Rust has no hook to change that.
#[derive(Debug)]
pub struct Allocator;

// SAFETY: each method passes its arguments to `System` and returns its result, and none unwinds.
#[allow(unsafe_code, reason = "`GlobalAlloc` is an unsafe trait, and the only way to see a failed allocation")]
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::alloc`.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::alloc_zeroed`.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: `memory` came from `System`, and the caller keeps the contract of `GlobalAlloc::realloc`.
        granted(unsafe { System.realloc(memory, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `memory` came from `System`, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[inline]
fn granted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() { give_up(format_args!("a request for {bytes} more bytes was refused")) } else { memory }
}

/// Ends the process with status 3, without allocating.
#[cold]
fn give_up(cause: Arguments) -> ! {
    // Other threads that fail wait for this lock, so there is one message.
    let mut stderr = std::io::stderr().lock();
    remove_unfinished();
    let _ = writeln!(stderr, "error: too little host memory: {cause}; run a smaller job, or allow it more memory");
    signal_hook::low_level::exit(3)
}

/// Treats a thread that the system cannot start as a lack of memory. A thread's stack does not come from the allocator,
/// and the standard library and rayon report this failure only by a panic that quotes the system's error.
pub fn catch_failed_threads() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        if ["kind: WouldBlock", "Cannot allocate memory"].iter().any(|error| message.contains(error)) {
            give_up(format_args!("a thread could not be started (RAYON_NUM_THREADS sets how many are used)"));
        }
        usual(panic);
    }));
}
