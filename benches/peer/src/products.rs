//! Chains of products in the scalar field of BN254.

use crate::peer::Products;
use crate::{Result, TRIAL_RUNS, median};
use goldilocks_ptx::Device;
use goldilocks_ptx::cli::time_bn254;

const DIMENSION: u32 = 2048;
const STEPS: u32 = 256;
/// The two take turns, so that a change of the card's clock falls on both.
const ROUNDS: usize = 8;

pub fn compare(device: &Device, random: &[u64]) -> Result<()> {
    // Below 2^253, and so below the modulus.
    let pairs = Vec::from_iter(
        random.chunks(4).take(2 * DIMENSION as usize).flat_map(|own| [own[0], own[1], own[2], own[3] >> 3]),
    );
    let ways = [128, 256, 512]
        .into_iter()
        .flat_map(|threads| [2, 4].map(|turn| Products { dimension: DIMENSION, steps: STEPS, threads, turn }));
    let trials = ways.map(|way| Ok((median(way.run(&pairs, TRIAL_RUNS)?.1), way))).collect::<Result<Vec<_>>>()?;
    let (_, way) = trials.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).expect("there are ways");

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let (ours, theirs) = (time_bn254(device, &pairs, STEPS, TRIAL_RUNS)?, way.run(&pairs, TRIAL_RUNS)?);
        if ours.0 != theirs.0 {
            return Err("the products in BN254 differ from sppark's".into());
        }
        times.iter_mut().zip([ours.1, theirs.1]).for_each(|(all, own)| all.push(median(own)));
    }
    let [ours, theirs] = times.map(|own| f64::from(DIMENSION).powi(2) * f64::from(STEPS) / median(own) / 1e9);
    println!(
        "\nBN254 products, which agree: ours {ours:.2} G/s, sppark {theirs:.2} G/s, ratio {:.3} ({way:?})",
        ours / theirs
    );
    Ok(())
}
