//! The lanes of a warp. A set of lanes is a `u32` mask, in which bit `i` stands for lane `i`.

/// The number of threads in a warp.
pub const LANES: usize = 32;

/// The lanes whose bits are set in `mask`, from the lowest to the highest.
#[inline(always)]
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
