//! Host threads that work side by side, such as one for each device.

use crate::error::Result;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Runs `work` on each part, on a thread of its own. It waits for all, and returns their results or the first error.
pub fn side_by_side<P: Send, T: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut parts = Vec::from_iter(parts);
    if parts.len() == 1 {
        return Ok(vec![work(parts.remove(0))?]);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = parts.into_iter().map(|part| scope.spawn(|| work(part))).collect();
        // The threads may hand tasks to rayon. A rayon thread that waits here must help with those tasks, or the pool
        // could deadlock.
        while let Some(turn) = rayon::yield_now().filter(|_| !threads.iter().all(|thread| thread.is_finished())) {
            if turn == rayon::Yield::Idle {
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Locks a mutex, even if a thread has panicked while it held the lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
