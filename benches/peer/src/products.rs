//! Compares chains of products in the scalar field of BN254 with sppark's.

use crate::peer::Products;
use crate::{Result, TRIAL_RUNS, median};
use goldilocks_ptx::Device;
use goldilocks_ptx::cli::time_bn254;

const DIMENSION: u32 = 2048;
const STEPS: u32 = 256;
/// The two sides take turns for this many rounds, so that a change in the card's clock affects both.
const ROUNDS: usize = 8;

pub fn compare(device: &Device, random: &[u64]) -> Result<()> {
    // Every element is below 2^253, and so below the modulus.
    let pairs = Vec::from_iter(
        random.chunks(4).take(2 * DIMENSION as usize).flat_map(|limbs| [limbs[0], limbs[1], limbs[2], limbs[3] >> 3]),
    );
    let configs = [128, 256, 512]
        .into_iter()
        .flat_map(|threads| [2, 4].map(|unroll| Products { dimension: DIMENSION, steps: STEPS, threads, unroll }));
    let trials =
        configs.map(|config| Ok((median(config.run(&pairs, TRIAL_RUNS)?.1), config))).collect::<Result<Vec<_>>>()?;
    let (_, config) = trials.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).expect("there are configs");

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let (ours, theirs) = (time_bn254(device, &pairs, STEPS, TRIAL_RUNS)?, config.run(&pairs, TRIAL_RUNS)?);
        if ours.0 != theirs.0 {
            return Err("the products in BN254 differ from sppark's".into());
        }
        times.iter_mut().zip([ours.1, theirs.1]).for_each(|(rounds, runs)| rounds.push(median(runs)));
    }
    let [ours, theirs] = times.map(|rounds| f64::from(DIMENSION).powi(2) * f64::from(STEPS) / median(rounds) / 1e9);
    println!(
        "\nBN254 products, which agree: ours {ours:.2} G/s, sppark {theirs:.2} G/s, ratio {:.3} ({config:?})",
        ours / theirs
    );
    Ok(())
}
