//! Progress on standard error: a bar on a terminal, and a line now and then in a log. A short job shows none.

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Below 1% the time has gone on starting, such as the driver's compilation, and foretells nothing.
fn outlook(done: u64, total: u64, elapsed: Duration) -> String {
    match u128::from(done) * 100 / u128::from(total) {
        0 => "0%".to_owned(),
        percent => format!("{percent}%, {} left", HumanDuration(elapsed.mul_f64((total - done) as f64 / done as f64))),
    }
}

/// Runs `work`, and meanwhile shows how far `done` has come towards `total`.
pub fn showing<T>(label: &str, total: u64, done: impl Fn() -> u64 + Send, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")
                .expect("the template is well formed");
            let bar = ProgressBar::new(total).with_style(style).with_message(label.to_owned());
            let (start, terminal, mut pause) =
                (Instant::now(), std::io::stderr().is_terminal(), Duration::from_secs(1));
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let done = done().min(total);
                if terminal {
                    bar.set_position(done);
                    pause = Duration::from_millis(200);
                } else {
                    note!("{label}: {}", outlook(done, total, start.elapsed()));
                    pause = (2 * pause).min(Duration::from_secs(30));
                }
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_not_guessed_from_nothing() {
        let lines = [0, 9, 250].map(|done| outlook(done, 1000, Duration::from_secs(2)));
        assert_eq!(lines, ["0%", "0%", "25%, 6 seconds left"]);
    }
}
