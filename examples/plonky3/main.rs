//! A complete Plonky3 prover with BLAKE3. It makes the whole proof on a GPU if there is one.
//!
//! `cargo run --features plonky3 --example plonky3 [LOG_ROWS [FOLDER]]`
//!
//! With a folder, it also writes the constraints' PTX there, as a job for `gptx`.

mod air;

use goldilocks_ptx::Device;
use goldilocks_ptx::plonky3::{Pcs, prove};
use p3_blake3::Blake3;
use p3_challenger::SerializingChallenger64;
use p3_commit::ExtensionMmcs;
use p3_field::extension::BinomialExtensionField;
use p3_fri::FriParameters;
use p3_goldilocks::Goldilocks;
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{CompressionFunctionFromHasher, SerializingHasher};
use p3_uni_stark::{StarkConfig, verify};

type Challenge = BinomialExtensionField<Goldilocks, 2>;
type Trees =
    MerkleTreeMmcs<Goldilocks, u8, SerializingHasher<Blake3>, CompressionFunctionFromHasher<Blake3, 2, 32>, 2, 32>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log_rows: u32 = std::env::args().nth(1).map_or(Ok(8), |text| text.parse())?;
    let (air, device) = (air::Cubes { columns: 12 }, Device::auto());
    let (trace, public_values) = air.trace(1 << log_rows);

    let trees = Trees::new(SerializingHasher::new(Blake3), CompressionFunctionFromHasher::new(Blake3), 0);
    let fri = FriParameters::new_benchmark(ExtensionMmcs::<_, Challenge, _>::new(trees.clone()));
    let mut pcs = Pcs::new(&device, trees, fri)?;
    if let Some(folder) = std::env::args().nth(2) {
        pcs = pcs.dump_constraints(folder);
    }
    let config = StarkConfig::new(pcs, SerializingChallenger64::from_hasher(Vec::new(), Blake3));

    let proof = prove(&config, &air, trace, &public_values)?;
    verify(&config, &air, &proof, &public_values).map_err(|error| format!("{error:?}"))?;
    println!("the stock verifier accepts a proof of 2^{log_rows} rows, made on {}", device.name());
    Ok(())
}
