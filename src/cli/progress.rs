//! Progress on standard error: a bar on a terminal, and a line now and then in a log. A short job shows none.

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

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
                    let left = start.elapsed().mul_f64(((total - done) as f64 / done.max(1) as f64).min(1e9));
                    note!("{label}: {}%, {} left", u128::from(done) * 100 / u128::from(total), HumanDuration(left));
                    pause = (2 * pause).min(Duration::from_secs(30));
                }
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work()
    })
}
