//! Uploads some columns of a row-major matrix whose elements must first be converted to words.
//!
//! The host's memory sets the pace. So on x86-64 the staging buffer is filled as `memcpy` would fill it, with stores that bypass the
//! cache. An ordinary store would first read its line from memory, which makes an upload a quarter slower.

use super::{PIECE_WORDS, Piece, Queue, SliceMut};
use crate::error::Result;
use std::ops::Range;

/// A short upload is still cut into about this many pieces, so that every thread has one and the bus starts early.
const FEWEST_PIECES: usize = 16;
/// With smaller pieces than this (1 MiB), the driver's calls would set the pace.
const LEAST_PIECE_WORDS: usize = 1 << 17;
/// The matrix is prefetched at least this many elements ahead, since the processor does not foresee the gaps between the runs.
const PREFETCH_ELEMENTS: usize = 1 << 10;

/// Fills `to` with the words of these runs of elements. It prefetches the matrix `ahead` elements past those that it reads.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "a store that bypasses the cache has no safe form")]
fn fill<'a, T: 'a>(mut to: &mut [u64], runs: impl Iterator<Item = &'a [T]>, ahead: usize, word_of: impl Fn(&T) -> u64) {
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si64, _mm_stream_si128};
    use std::ptr::{from_mut, from_ref};
    // SAFETY: every x86-64 processor has these instructions, and a prefetch may have any address. Each store goes through a reference
    // of its own type, and nothing uses those words again before the fence.
    unsafe {
        let prefetch = |element: &T| _mm_prefetch::<_MM_HINT_T1>(from_ref(element).wrapping_add(ahead).cast());
        let one_by_one = |words: &mut [u64], elements: &[T]| {
            words
                .iter_mut()
                .zip(elements)
                .for_each(|(word, element)| _mm_stream_si64(from_mut(word).cast(), word_of(element) as i64));
        };
        for run in runs {
            let words = to.split_off_mut(..run.len()).expect("the runs fit");
            let (head, lines, tail) = bytemuck::pod_align_to_mut::<_, [__m128i; 4]>(words);
            prefetch(&run[0]);
            one_by_one(head, run);
            for (line, elements) in lines.iter_mut().zip(run[head.len()..].as_chunks::<8>().0) {
                prefetch(&elements[7]);
                let pairs: [__m128i; 4] = bytemuck::cast(elements.each_ref().map(&word_of));
                line.iter_mut().zip(pairs).for_each(|(place, pair)| _mm_stream_si128(place, pair));
            }
            one_by_one(tail, &run[run.len() - tail.len()..]);
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn fill<'a, T: 'a>(to: &mut [u64], runs: impl Iterator<Item = &'a [T]>, _: usize, word_of: impl Fn(&T) -> u64) {
    to.iter_mut().zip(runs.flatten()).for_each(|(word, element)| *word = word_of(element));
}

impl Queue {
    /// Enqueues the upload of these columns of a row-major matrix that has `width` columns. `to` gets them as a row-major matrix.
    pub(crate) fn upload_columns<T: Sync>(
        &self,
        to: SliceMut,
        (matrix, width): (&[T], usize),
        columns: Range<usize>,
        word_of: impl Fn(&T) -> u64 + Sync,
    ) -> Result<()> {
        let piece_words = 1 << (to.len() / FEWEST_PIECES).clamp(LEAST_PIECE_WORDS, PIECE_WORDS).ilog2();
        let (rows, ahead) = ((piece_words / columns.len()).max(1), PREFETCH_ELEMENTS.next_multiple_of(width));
        let parts = (0..).step_by(rows * columns.len()).zip(matrix.chunks(rows * width));
        let pieces = parts.map(|(start, part)| Piece::consecutive(start, part.len() / width * columns.len(), part));
        self.upload_pieces(to, pieces.collect(), |part, staged| {
            // Whole rows are a single run.
            let (step, run) =
                if columns.len() == width { (part.len(), 0..part.len()) } else { (width, columns.clone()) };
            fill(staged, part.chunks(step).map(|row| &row[run.clone()]), ahead, &word_of);
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Device;

    /// The runs start at odd and even words, are shorter and longer than a cache line, and take one piece or several.
    #[test]
    fn any_columns_arrive_converted_and_in_order() {
        let device = Device::emulator();
        for (rows, width, columns) in
            [(1, 1, 0..1), (5, 3, 0..3), (7, 20, 3..4), (7, 20, 1..18), (40_000, 12, 2..11), (3, 140_001, 1..140_001)]
        {
            let matrix = Vec::from_iter(0..(rows * width) as u32);
            let (mut buffer, word_of) =
                (device.allocate(rows * columns.len()).unwrap(), |&element: &u32| !u64::from(element));
            device
                .queue()
                .unwrap()
                .upload_columns((&mut buffer).into(), (&matrix, width), columns.clone(), word_of)
                .unwrap();
            let expected = matrix.chunks(width).flat_map(|row| &row[columns.clone()]).map(word_of);
            assert!(expected.eq(buffer.to_vec().unwrap()), "{columns:?} of {rows} x {width}");
        }
    }
}
