//! A complete Winterfell prover with an auxiliary trace segment. It makes its commitments on a GPU if there is one.
//!
//! `cargo run --features winterfell --example winterfell [LOG_ROWS]`

mod air;
mod prover;

use air::{Cubes, CubesAir};
use goldilocks_ptx::Device;
use goldilocks_ptx::winterfell::try_prove;
use prover::CubesProver;
use std::marker::PhantomData;
use winterfell::crypto::hashers::Rp64_256;
use winterfell::crypto::{DefaultRandomCoin, MerkleTree};
use winterfell::{AcceptableOptions, BatchingMethod, FieldExtension, ProofOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log_rows: u32 = std::env::args().nth(1).map_or(Ok(6), |text| text.parse())?;
    let (trace, devices) = (Cubes::new(1 << log_rows, 12, 2), [Device::auto()]);
    let batching = BatchingMethod::Linear;
    let options = ProofOptions::new(27, 8, 0, FieldExtension::Quadratic, 8, 31, batching, batching);

    let ends = trace.ends();
    let proof = try_prove(&CubesProver::<Rp64_256>(options.clone(), PhantomData), trace, &devices)?;
    let bytes = proof.to_bytes().len();

    let acceptable = AcceptableOptions::OptionSet(vec![options]);
    winterfell::verify::<CubesAir, Rp64_256, DefaultRandomCoin<_>, MerkleTree<_>>(proof, ends, &acceptable)?;
    println!("the stock verifier accepts a proof of {bytes} bytes, made on {}", devices[0].name());
    Ok(())
}
