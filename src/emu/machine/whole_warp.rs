//! A fast path for the loads and stores on which kernels spend most of their time.
//!
//! It applies when all 32 lanes move 4, 8 or 16 bytes each, either anywhere in their block's shared memory or at
//! consecutive addresses in global memory. All lanes are checked at once. Any other access, and any access that would
//! fault, is left to the lane-by-lane code in `memory`.

use super::executor::Executor;
use crate::emu::domain::{Domain, Row};
use crate::emu::program::{Address, Reach};
use crate::emu::{global::GlobalMemory, lanes::LANES};
use crate::ptx::ast::Space;

/// `N` words for each lane, in the order that they have in memory when the lanes' addresses are consecutive.
type Run<W, const N: usize> = [[W; N]; LANES];

/// Whether each lane's value is `step` more than the previous lane's, without wrapping around.
#[inline(always)]
fn steps_by(values: &[u32; LANES], step: u32) -> bool {
    let off = |lane: usize| values[lane].wrapping_sub(values[0]) ^ (step * lane as u32);
    (0..LANES).fold(0, |all, lane| all | off(lane)) == 0 && values[0] <= values[LANES - 1]
}

/// Transposes words from the registers in `slots` into `run` if `STORES`, and in the other direction otherwise. Copying
/// through a local array tells the compiler that the source and destination do not overlap.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]
fn transpose<W: Copy, const N: usize, const STORES: bool>(rows: &mut [Row<W>], slots: &[u32], run: &mut Run<W, N>) {
    let mut transposed = [[run[0][0]; LANES]; N];
    if STORES {
        (0..N).for_each(|word| transposed[word] = rows[slots[word] as usize].0);
    }
    for lane in 0..LANES {
        for word in 0..N {
            if STORES {
                run[lane][word] = transposed[word][lane];
            } else {
                transposed[word][lane] = run[lane][word];
            }
        }
    }
    if !STORES {
        (0..N).for_each(|word| rows[slots[word] as usize].0 = transposed[word]);
    }
}

/// [`transpose`], with the host's widest vectors.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn exchange<W: Copy, const N: usize, const STORES: bool>(rows: &mut [Row<W>], slots: &[u32], run: &mut Run<W, N>) {
    transpose::<_, N, STORES>(rows, slots, run);
}

/// Moves `N` words between each lane's `slots` and the address `(base + offset) & mask` in one block's `shared` memory.
/// Returns `None`, with nothing changed, if an address is out of bounds or misaligned.
#[multiversion::multiversion(targets("x86_64+avx2"))]
#[allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]
fn move_shared<W: Copy, const N: usize, const STORES: bool>(
    rows: &mut [Row<W>],
    slots: &[u32],
    shared: &mut [W],
    bases: &[u32; LANES],
    offset: u32,
    mask: u32,
) -> Option<()> {
    let (pieces, bytes) = (shared.as_chunks_mut::<N>().0, 4 * N as u32);
    let (last, mut indices, mut is_bad) = (pieces.len().checked_sub(1)?, [0; LANES], 0);
    for lane in 0..LANES {
        let address = bases[lane].wrapping_add(offset) & mask;
        indices[lane] = address / bytes;
        is_bad |= (address % bytes) | u32::from(indices[lane] > last as u32);
    }
    if is_bad != 0 {
        return None;
    } else if steps_by(&indices, 1) {
        transpose::<_, N, STORES>(rows, slots, pieces[indices[0] as usize..].first_chunk_mut()?);
        return Some(());
    }
    let mut run = [pieces[0]; LANES];
    if STORES {
        transpose::<_, N, STORES>(rows, slots, &mut run);
        for lane in 0..LANES {
            pieces[indices[lane] as usize] = run[lane];
        }
    } else {
        for lane in 0..LANES {
            run[lane] = pieces[indices[lane] as usize];
        }
        transpose::<_, N, STORES>(rows, slots, &mut run);
    }
    Some(())
}

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Tries the fast path for a load or a store. Returns false, with nothing changed, if it does not apply.
    #[inline]
    pub fn whole_warp<const STORES: bool>(&mut self, address: Address, bytes: u8) -> bool {
        match (self.active, bytes) {
            (u32::MAX, 4) => self.move_words::<1, STORES>(address).is_some(),
            (u32::MAX, 8) => self.move_words::<2, STORES>(address).is_some(),
            (u32::MAX, 16) => self.move_words::<4, STORES>(address).is_some(),
            _ => false,
        }
    }

    /// Loads or stores `N` words in every lane, or returns `None` if the general path must do it.
    fn move_words<const N: usize, const STORES: bool>(&mut self, address: Address) -> Option<()> {
        let Self { ref mut cluster, operation, global, .. } = *self;
        let (bytes, rank) = (4 * N as u32, cluster.rank(cluster.current));
        let rows = &mut cluster.warps[cluster.current].rows;
        let slots = if STORES { &operation.inputs[2..] } else { &operation.outputs[..] };
        let low = rows[operation.inputs[0] as usize].known::<D>()?;
        match address.space? {
            Space::Shared => {
                let is_remote = |&base: &u32| address.rank(base.into()).is_some_and(|named| named != rank);
                if address.reach != Reach::Unranked && low.iter().any(is_remote) {
                    return None;
                }
                let start = cluster.grid.placement.shared_address(rank, 0) as usize / 4;
                let shared = &mut cluster.shared[start..][..cluster.grid.shared_bytes() as usize / 4];
                move_shared::<_, N, STORES>(rows, slots, shared, &low, address.offset as u32, address.mask())?;
            }
            Space::Global => {
                let high = rows[operation.inputs[1] as usize].known::<D>()?;
                let first = (u64::from(high[0]) << 32 | u64::from(low[0])).wrapping_add_signed(address.offset);
                let total = u64::from(bytes) * LANES as u64;
                if !(steps_by(&high, 0) && steps_by(&low, bytes))
                    || first % u64::from(bytes) != 0
                    || global.check(first, total).is_err()
                {
                    return None;
                }
                let mut run = [[D::undefined(); N]; LANES];
                if STORES {
                    exchange::<_, N, STORES>(rows, slots, &mut run);
                    global.write(first, run.as_flattened());
                    cluster.stored += total;
                } else {
                    global.read(first, run.as_flattened_mut());
                    exchange::<_, N, STORES>(rows, slots, &mut run);
                }
            }
            _ => return None,
        }
        Some(())
    }
}
