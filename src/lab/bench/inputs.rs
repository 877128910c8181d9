//! Generates the inputs of `tester` and the benchmarks. They are the same on every system.

use crate::device::reserve_host_memory;
use crate::error::Result;
use crate::field::{P, reduce};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Reproduces glibc's `rand()` after `srand(1)`. The state is `r[i] = r[i - 31] + r[i - 3]`, and a draw is `r[i] >> 1`.
fn glibc_rand() -> impl FnMut() -> u32 {
    const LAG: usize = 31;
    // The state starts with 31 powers of 16807 mod 2^31 - 1, then the first three again. 310 draws are discarded.
    let mut ring = [1u32; 32];
    for index in 1..LAG {
        ring[index] = (u64::from(ring[index - 1]) * 16807 % ((1 << 31) - 1)) as u32;
    }
    (LAG..LAG + 3).for_each(|index| ring[index % 32] = ring[index - LAG]);
    let mut index = LAG + 3;
    let mut next = move || {
        let sum = ring[(index - LAG) % 32].wrapping_add(ring[(index - 3) % 32]);
        ring[index % 32] = sum;
        index += 1;
        sum >> 1
    };
    (0..310).for_each(|_| _ = next());
    next
}

/// The inputs of the original tester. Each joins the low 16 bits of four draws, most significant first, mod p.
pub fn original() -> impl Iterator<Item = u64> {
    let mut draw = glibc_rand();
    std::iter::repeat_with(move || reduce((0..4).fold(0, |word, _| word << 16 | u64::from(draw() & 0xFFFF))))
}

/// Uniformly random field elements from `seed`.
pub fn seeded(seed: u64) -> impl Iterator<Item = u64> {
    Xoshiro256PlusPlus::seed_from_u64(seed).random_iter::<u64>().filter(|&word| word < P)
}

/// The first `count` elements of `data`, after appending random ones if it is too short. Fails if memory is short.
pub fn first(data: &mut Vec<u64>, count: usize) -> Result<&[u64]> {
    let missing = count.saturating_sub(data.len());
    reserve_host_memory(8 * missing as u64)?;
    data.reserve_exact(missing);
    data.extend(seeded(data.len() as u64).take(missing));
    Ok(&data[..count])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sequence_is_glibcs() {
        let mut draw = glibc_rand();
        assert_eq!([draw(), draw(), draw()], [1_804_289_383, 846_930_886, 1_681_692_777]);
        assert_eq!(original().next(), Some(0x4567_23C6_9869_4873));
    }
}
