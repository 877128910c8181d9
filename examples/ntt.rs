//! Multiplies two polynomials with NTTs, on a GPU if there is one.

use goldilocks_ptx::{Device, Error, Ntt, Order};

const P: u128 = 0xFFFF_FFFF_0000_0001;
const LOG_N: u32 = 16;
const N: usize = 1 << LOG_N;

fn main() -> Result<(), Error> {
    let device = Device::auto();
    // The values are multiplied pointwise, so their order does not matter. Bit-reversed order needs no scratch memory.
    let forward = Ntt::new(LOG_N).batch(2).orders(Order::Natural, Order::BitReversed).plan(&device)?;
    let inverse = Ntt::new(LOG_N).inverse().orders(Order::BitReversed, Order::Natural).plan(&device)?;

    // The two polynomials are 1 + x + ... + x^(N/2 - 1) and x - 1.
    let mut both = vec![0; 2 * N];
    both[..N / 2].fill(1);
    both[N..N + 2].copy_from_slice(&[P as u64 - 1, 1]);
    forward.run(&mut both)?;
    let mut product: Vec<_> = (0..N).map(|k| (u128::from(both[k]) * u128::from(both[N + k]) % P) as u64).collect();
    inverse.run(&mut product)?;

    let terms: Vec<_> = product.into_iter().enumerate().filter(|&(_, coefficient)| coefficient != 0).collect();
    assert_eq!(terms, [(0, P as u64 - 1), (N / 2, 1)]);
    println!("the product is x^{} - 1, by {}", N / 2, device.name());
    Ok(())
}
