//! Splits a transform's index bits among its passes, and each pass's share into digits. A pass's *width* is the number
//! of index bits that it transforms.

use super::bits::IndexBit;
use super::pass::{REGISTER_BITS, SECTOR_BITS, USUAL_TILE_BITS};
use std::ops::Range;

/// The most index bits in a digit.
const MAX_DIGIT: usize = REGISTER_BITS;
/// The widest pass whose tile has room for a sector besides.
pub const WIDEST_STRIDED: usize = USUAL_TILE_BITS - SECTOR_BITS;
/// Of three fused passes, the first two have this width if the last can take the rest. Their pipeline then keeps
/// little data in L2.
const PIPELINED_WIDTH: usize = 7;

fn even(bits: usize, count: usize) -> Vec<usize> {
    (0..count).map(|pass| (bits + pass) / count).collect()
}

/// The widths for the general kernel, using the fewest passes.
///
/// A pass of one digit needs no exchange through shared memory, and runs at the speed of DRAM. So one pass gets a
/// single digit if the others can cover the remaining bits. Otherwise the widths are as even as possible.
pub fn widths(log_n: usize, widest: usize) -> Vec<usize> {
    let strided = widest.min(WIDEST_STRIDED);
    let count = if log_n <= widest { 1 } else { log_n.div_ceil(strided) };
    if count == 1 || strided <= MAX_DIGIT || log_n > MAX_DIGIT + (count - 1) * strided {
        return even(log_n, count);
    }
    let mut widths = even(log_n - MAX_DIGIT, count - 1);
    widths.insert(count - 2, MAX_DIGIT);
    widths
}

/// The widths for the fused kernel, or `None` if a transform does not fill its tile.
pub fn fused_widths(log_n: usize) -> Option<Vec<usize>> {
    match log_n {
        ..USUAL_TILE_BITS => None,
        USUAL_TILE_BITS => Some(vec![log_n]),
        _ if log_n <= 2 * WIDEST_STRIDED => Some(even(log_n, 2)),
        _ => {
            let last = WIDEST_STRIDED.min(log_n - 2 * PIPELINED_WIDTH);
            Some([even(log_n - last, 2), vec![last]].concat())
        }
    }
}

/// Splits passes of the given widths into digits, from the top index bit down. `sizes(number, width)` gives the sizes
/// of one pass's digits.
fn split(widths: &[usize], sizes: impl Fn(usize, usize) -> Vec<usize>) -> Vec<Vec<Range<IndexBit>>> {
    let mut top = widths.iter().sum::<usize>();
    let mut digit = |size| {
        top -= size;
        top..top + size
    };
    let of_pass = |(number, &width)| sizes(number, width).into_iter().map(&mut digit).collect();
    widths.iter().enumerate().map(of_pass).collect()
}

/// Each pass's digits for the general kernel.
///
/// A digit of fewer than 5 bits does not fill a thread's 32 registers. The other register bits come from the index bits
/// that make contiguous runs in memory, which shortens the runs that a warp accesses. So the small digit goes next to
/// the scratch memory, where other bits can make the runs. Failing that it goes first, since long runs matter more to
/// stores than to loads. A middle step has no spare bits to take, so it always gets a full digit.
pub fn digits(widths: &[usize], starts_into_scratch: bool) -> Vec<Vec<Range<IndexBit>>> {
    split(widths, |number, width| match width {
        ..=MAX_DIGIT => vec![width],
        6..=7 => vec![3, width - 3],
        8..=10 if number == 0 && starts_into_scratch => vec![MAX_DIGIT, width - MAX_DIGIT],
        8..=10 => vec![width - MAX_DIGIT, MAX_DIGIT],
        _ => vec![(width - MAX_DIGIT) / 2, MAX_DIGIT, (width - MAX_DIGIT).div_ceil(2)],
    })
}

/// Each pass's digits for the fused kernel, in which all but the first are full.
pub fn fused_digits(widths: &[usize]) -> Vec<Vec<Range<IndexBit>>> {
    split(widths, |_, width| [vec![(width - 1) % MAX_DIGIT + 1], vec![MAX_DIGIT; (width - 1) / MAX_DIGIT]].concat())
}
