//! Shows progress on standard error: a bar on a terminal, and otherwise an occasional line. Work that ends within a
//! second shows nothing.

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::io::IsTerminal;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// The percentage done and the estimated time left. Below 1% there is no estimate, because the time so far was spent on
/// start-up, such as the driver's JIT compilation.
fn progress_text(done: u64, total: u64, elapsed: Duration) -> String {
    match u128::from(done) * 100 / u128::from(total) {
        0 => "0%".to_owned(),
        percent => format!("{percent}%, {} left", HumanDuration(elapsed.mul_f64((total - done) as f64 / done as f64))),
    }
}

/// Runs `work`, while another thread polls `done` and shows it as a fraction of `total`.
pub fn showing<T>(label: &str, total: u64, done: impl Fn() -> u64 + Send, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")
                .expect("the template is well formed");
            let bar = ProgressBar::new(total).with_style(style).with_message(label.to_owned());
            let start = Instant::now();
            let mut pause = Duration::from_secs(1);
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let done = done().min(total);
                if std::io::stderr().is_terminal() {
                    bar.set_position(done);
                    pause = Duration::from_millis(200);
                } else {
                    note!("{label}: {}", progress_text(done, total, start.elapsed()));
                    pause = (2 * pause).min(Duration::from_secs(30));
                }
            }
            bar.finish_and_clear();
        });
        // Dropping the sender stops the polling thread, whether `work` returns or panics.
        let _running = running;
        work()
    })
}

/// Runs `work`, which adds to the counter that it is given, and shows that counter as a fraction of `total`.
pub fn counting<T>(label: &str, total: u64, work: impl FnOnce(&AtomicU64) -> T) -> T {
    let done = AtomicU64::new(0);
    showing(label, total, || done.load(Relaxed), || work(&done))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_not_guessed_from_nothing() {
        let lines = [0, 9, 250].map(|done| progress_text(done, 1000, Duration::from_secs(2)));
        assert_eq!(lines, ["0%", "0%", "25%, 6 seconds left"]);
    }
}
