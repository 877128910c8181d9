//! A shortcut for the loads and stores that kernels spend their time on: a full warp, moving whole words to or from
//! shared memory or one run of global memory. It checks all the lanes at once, and leaves anything else, and every
//! fault, to the general path.

use super::Block;
use crate::emu::domain::Row;
use crate::emu::program::{Address, Operation};
use crate::emu::{Domain, GlobalMemory, LANES};
use crate::ptx::ast::Space;

/// Like `array::from_fn`, which the compiler does not inline at this length, and so does not vectorise.
#[inline(always)]
fn numbers(value: impl Fn(usize) -> u32) -> [u32; LANES] {
    let mut row = [0; LANES];
    for (lane, place) in row.iter_mut().enumerate() {
        *place = value(lane);
    }
    row
}

/// The bits of a slot in every lane.
#[inline(always)]
fn known<D: Domain>(row: &Row<D::Word>) -> Option<[u32; LANES]> {
    row.0.iter().all(|&word| D::known(word).is_some()).then(|| numbers(|lane| D::known(row.0[lane]).unwrap_or(0)))
}

/// Moves `N` words for each lane between `rows` and `memory`, where the lane has the piece `pieces[lane]`.
#[inline(always)]
fn exchange<W: Copy, const N: usize, const STORES: bool>(
    rows: [&mut Row<W>; N],
    memory: &mut [[W; N]],
    pieces: &[u32; LANES],
) {
    for (lane, &piece) in pieces.iter().enumerate() {
        let piece = &mut memory[piece as usize];
        for word in 0..N {
            if STORES {
                piece[word] = rows[word].0[lane];
            } else {
                rows[word].0[lane] = piece[word];
            }
        }
    }
}

impl<D: Domain> Block<'_, D> {
    /// Does a load or a store and returns true, or does nothing.
    #[inline]
    pub(super) fn whole_warp<const STORES: bool>(
        &mut self,
        operation: &Operation,
        address: Address,
        bytes: u8,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> bool {
        match (active, bytes) {
            (u32::MAX, 4) => self.move_words::<1, STORES>(operation, address, global).is_some(),
            (u32::MAX, 8) => self.move_words::<2, STORES>(operation, address, global).is_some(),
            (u32::MAX, 16) => self.move_words::<4, STORES>(operation, address, global).is_some(),
            _ => false,
        }
    }

    fn move_words<const N: usize, const STORES: bool>(
        &mut self,
        operation: &Operation,
        address: Address,
        global: &impl GlobalMemory<D::Word>,
    ) -> Option<()> {
        let (bytes, capacity) = (4 * N as u32, self.capacity(Space::Shared));
        let rows = &mut self.warps[self.current].rows;
        let slots = if STORES { &operation.inputs[2..] } else { &operation.outputs[..] };
        let low = known::<D>(&rows[operation.inputs[0] as usize])?;
        let high = known::<D>(&rows[operation.inputs[1] as usize])?;
        let rows = rows.get_disjoint_mut(std::array::from_fn(|word| slots[word] as usize)).ok()?;
        match address.space? {
            Space::Shared => {
                let addresses = numbers(|lane| low[lane].wrapping_add(address.offset as u32));
                let limit = (capacity as u32).checked_sub(bytes)?;
                let bad = addresses.iter().fold(0, |bad, &at| bad | (at % bytes) | u32::from(at > limit));
                (bad == 0).then(|| {
                    exchange::<_, N, STORES>(
                        rows,
                        self.shared.as_chunks_mut().0,
                        &numbers(|lane| addresses[lane] / bytes),
                    )
                })
            }
            Space::Global => {
                let lanes = numbers(|lane| lane as u32);
                let scattered = (0..LANES).fold(0, |bad, lane| {
                    bad | (high[lane] ^ high[0]) | (low[lane].wrapping_sub(low[0]) ^ (bytes * lanes[lane]))
                });
                let (first, total) = (
                    (u64::from(high[0]) << 32 | u64::from(low[0])).wrapping_add_signed(address.offset),
                    u64::from(bytes) * LANES as u64,
                );
                if scattered != 0
                    || low[LANES - 1] < low[0]
                    || first % u64::from(bytes) != 0
                    || global.check(first, total).is_err()
                {
                    return None;
                }
                let mut run = [[D::undefined(); N]; LANES];
                if STORES {
                    exchange::<_, N, STORES>(rows, &mut run, &lanes);
                    global.write(first, run.as_flattened());
                    self.tally.stored += total;
                } else {
                    global.read(first, run.as_flattened_mut());
                    exchange::<_, N, STORES>(rows, &mut run, &lanes);
                    self.tally.loaded += total;
                }
                Some(())
            }
            _ => None,
        }
    }
}
