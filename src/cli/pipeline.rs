//! Streams a file through three threads, which read, transform and write different pieces at the same time. A file of
//! any length therefore needs memory for only three pieces.
//!
//! ```text
//! read -> work -> write
//!  ^                |
//!  +-- used pieces -+
//! ```

use crate::error::Result;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// The number of pieces in memory at once.
pub const PIECES: usize = 3;

/// A piece of the file, or the error that ended the stream.
type Piece = Result<Vec<u64>>;

/// Applies `work` to each piece and sends it on, until `work` returns `None` or either channel closes. Errors are
/// passed on unchanged.
fn relay(from: Receiver<Piece>, to: SyncSender<Piece>, mut work: impl FnMut(Vec<u64>) -> Option<Piece>) {
    let _ = from
        .into_iter()
        .map_while(|piece| piece.map_or_else(|error| Some(Err(error)), &mut work))
        .try_for_each(|piece| to.send(piece));
}

/// Passes `words` words from `read` through `work` to `write`, in order, in pieces of up to `piece_words`.
pub fn run(
    (mut words, piece_words): (u64, usize),
    mut read: impl FnMut(&mut [u64]) -> Result<()> + Send,
    mut work: impl FnMut(&mut [u64]) -> Result<()> + Send,
    mut write: impl FnMut(&[u64]) -> io::Result<()>,
) -> io::Result<()> {
    let [(spent, to_read), (filled, to_work), (worked, to_write)] = [(); 3].map(|()| sync_channel(PIECES));
    (0..PIECES).for_each(|_| _ = spent.send(Ok(Vec::new())));
    let fill = move |mut piece: Vec<u64>| {
        piece.resize(words.min(piece_words as u64) as usize, 0);
        words -= piece.len() as u64;
        (!piece.is_empty()).then(|| read(&mut piece).map(|()| piece))
    };
    std::thread::scope(move |scope| {
        scope.spawn(move || relay(to_read, filled, fill));
        scope.spawn(move || relay(to_work, worked, |mut piece| Some(work(&mut piece).map(|()| piece))));
        to_write.into_iter().try_for_each(move |piece| {
            let piece = piece.map_err(io::Error::other)?;
            write(&piece).map(|()| _ = spent.send(Ok(piece)))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn pieces_stay_in_order_and_a_fault_in_any_step_ends_the_run() {
        for faulty in ["none", "read", "work", "write"] {
            let (mut next, mut written) = (0.., Vec::<u64>::new());
            let check = |step, piece: &[u64]| {
                if step == faulty && piece[0] >= 50 { Err(Error::Resource(faulty.into())) } else { Ok(()) }
            };
            let read = |piece: &mut [u64]| {
                piece.fill_with(|| next.next().unwrap());
                check("read", piece)
            };
            let write = |piece: &[u64]| check("write", piece).map(|()| written.extend(piece)).map_err(io::Error::other);
            let outcome = run((1003, 10), read, |piece| check("work", piece), write);
            assert_eq!(outcome.map_or_else(|error| error.to_string(), |()| "none".into()), faulty);
            assert_eq!(written, Vec::<u64>::from_iter(0..if faulty == "none" { 1003 } else { 50 }));
        }
    }
}
