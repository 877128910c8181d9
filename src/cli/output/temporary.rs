//! Replaces a file in one step, by writing a temporary file beside it and renaming that.
//!
//! The temporary file is removed after an error, and also when a signal or a lack of memory ends the process, where no
//! destructor runs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The temporary file that is being written. A command writes one file at a time.
static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

fn unfinished() -> MutexGuard<'static, Option<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has `contents` write a new file, which then takes the place of the absolute `path`, with the permissions that it
/// had.
pub fn replace(path: &Path, contents: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    #[cfg(unix)]
    signals::watch()?;
    let mut temporary = {
        // The lock is taken first, so that a signal cannot come between making the file and recording it.
        let mut unfinished = unfinished();
        let folder = path.parent().expect("an absolute path has a folder");
        let temporary = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        *unfinished = Some(temporary.path().to_owned());
        temporary
    };
    let permitted = path.metadata().map_or(Ok(()), |old| temporary.as_file().set_permissions(old.permissions()));
    let written = permitted.and_then(|()| contents(temporary.as_file_mut()));
    let outcome = written.and_then(|()| Ok(temporary.persist(path).map(drop)?));
    *unfinished() = None;
    outcome
}

/// Removes the temporary file, for a process that has run out of memory. It never waits, since the failed allocation
/// may be one that was made with the lock held.
pub fn remove_unfinished() {
    if let Ok(unfinished) = UNFINISHED.try_lock() {
        let _ = unfinished.as_ref().map(fs::remove_file);
    }
}

#[cfg(unix)]
mod signals {
    use signal_hook::consts::signal::*;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::{fs, io, thread};

    /// The signals that users, shells and job schedulers send, and that end a process unless it handles them.
    const FATAL: [i32; 12] =
        [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF];

    /// The signals that the process was started ignoring, as by `nohup`. Bit n - 1 stands for signal n.
    fn ignored() -> Option<u64> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
    }

    /// Starts a thread that waits for a fatal signal, removes the temporary file, and lets the signal end the process.
    /// It starts with the first file, so the debugger's prompt, which writes none, keeps Ctrl-C for itself.
    pub fn watch() -> io::Result<()> {
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if IS_WATCHING.swap(true, Relaxed) {
            return Ok(());
        }
        let ignored = ignored().unwrap_or(0);
        let handled = FATAL.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
        let mut signals = signal_hook::iterator::Signals::new(handled)?;
        thread::spawn(move || {
            for signal in &mut signals {
                // The lock is held until the process ends, so the writer can neither start a file nor report a failure.
                let unfinished = super::unfinished();
                let _ = unfinished.as_ref().map(fs::remove_file);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        Ok(())
    }
}
