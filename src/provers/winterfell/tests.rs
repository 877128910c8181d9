//! Compares every proof with the stock prover's, byte for byte, and checks it with the stock verifier.

#[path = "../../../examples/winterfell/air.rs"]
mod air;
#[path = "../../../examples/winterfell/prover.rs"]
mod prover;
#[path = "../../../tests/common/stock_prover.rs"]
mod stock_prover;

use super::convert::{Felt, identify};
use super::session::Session;
use super::{DeviceMerkleTree, DeviceTraceLde, check_memory, try_prove};
use crate::ops::commit::tests::faults::fail_in_turn;
use crate::{Device, Error, Hash};
use ::winterfell::crypto::hashers::{Blake3_192, Blake3_256, Rp64_256, RpJive64_256};
use ::winterfell::crypto::{DefaultRandomCoin, ElementHasher, MerkleTree, VectorCommitment};
use ::winterfell::{
    AcceptableOptions, Air, BatchingMethod, DefaultTraceLde, EvaluationFrame, FieldExtension, PartitionOptions, Proof,
    ProofOptions, Prover, StarkDomain, Trace, TraceLde,
};
use air::{Cubes, CubesAir};
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use prover::CubesProver;
use rayon::prelude::*;
use std::marker::PhantomData;
use stock_prover::StockProver;

const FIELDS: [FieldExtension; 3] = [FieldExtension::None, FieldExtension::Quadratic, FieldExtension::Cubic];

fn options(blowup: usize, field: FieldExtension, partitions: usize) -> ProofOptions {
    let batching = BatchingMethod::Linear;
    ProofOptions::new(5, blowup, 2, field, 4, 3, batching, batching).with_partitions(partitions, 8)
}

fn stock<H: ElementHasher<BaseField = Felt> + Sync>(trace: &Cubes, options: &ProofOptions) -> Proof {
    StockProver::<H>(options.clone(), PhantomData).prove(trace.clone()).unwrap()
}

fn ours<H>(trace: &Cubes, options: &ProofOptions, devices: &[Device]) -> Result<Proof, Error>
where
    H: ElementHasher<BaseField = Felt> + Sync,
{
    try_prove(&CubesProver::<H>(options.clone(), PhantomData), trace.clone(), devices)
}

fn check<H: ElementHasher<BaseField = Felt> + Sync>(trace: &Cubes, options: ProofOptions, sets: &[Vec<Device>]) {
    let (expected, acceptable) = (stock::<H>(trace, &options), AcceptableOptions::OptionSet(vec![options.clone()]));
    for devices in sets {
        let proof = ours::<H>(trace, &options, devices).unwrap();
        assert!(proof.to_bytes() == expected.to_bytes(), "{options:?} on {devices:?}");
        ::winterfell::verify::<CubesAir, H, DefaultRandomCoin<H>, MerkleTree<H>>(proof, trace.ends(), &acceptable)
            .unwrap();
    }
}

/// Checks each hash and field on each set of devices. When the options ask for four partitions, the main segment gets
/// four, and the auxiliary segment gets one to three, depending on the field.
fn check_all(rows: usize, sets: &[Vec<Device>]) {
    let trace = Cubes::new(rows, 26, 5);
    for (field, partitions) in FIELDS.into_iter().flat_map(|field| [(field, 1), (field, 4)]) {
        for check in [check::<Rp64_256>, check::<Rpo256>, check::<Rpx256>, check::<Blake3_256<Felt>>] {
            check(&trace, options(4, field, partitions), sets);
        }
    }
}

#[test]
fn proofs_are_the_stock_provers() {
    check_all(8, &[vec![Device::emulator()], vec![Device::cpu(); 3]]);
    // This trace has no auxiliary segment, and its constraints are evaluated on the whole LDE.
    check::<Rp64_256>(&Cubes::new(64, 3, 0), options(2, FIELDS[1], 1), &[vec![Device::emulator(), Device::emulator()]]);
}

#[test]
#[ignore = "needs a GPU"]
fn proofs_are_the_stock_provers_on_a_gpu() {
    let contexts = crate::ops::commit::tests::devices::contexts();
    check_all(1 << 11, &[contexts[..1].to_vec(), vec![contexts[0].with_memory_limit(1500 << 10)], contexts]);
}

#[test]
fn a_plain_prove_needs_no_devices() {
    let (trace, options) = (Cubes::new(8, 3, 1), options(2, FIELDS[0], 1));
    let proof = CubesProver::<Rp64_256>(options.clone(), PhantomData).prove(trace.clone()).unwrap();
    assert!(proof.to_bytes() == stock::<Rp64_256>(&trace, &options).to_bytes());
}

#[test]
fn the_least_memory_that_the_check_passes_is_enough() {
    let (trace, options, device) = (Cubes::new(32, 26, 5), options(4, FIELDS[2], 4), Device::emulator());
    let air = CubesAir::new(trace.info().clone(), trace.ends(), options.clone());
    let least = check_memory(&air, Hash::Rpx, std::slice::from_ref(&device)).unwrap();
    let sets = [0, 12 << 10, 30 << 10].map(|more| vec![device.with_memory_limit(least + more)]);
    check::<Rpx256>(&trace, options.clone(), &sets);

    let calls = fail_in_turn(&[device.with_memory_limit(least - 1)], 1, |devices| {
        let error = ours::<Rpx256>(&trace, &options, devices).unwrap_err();
        assert!(matches!(&error, Error::Resource(text) if text.contains(&format!("({least} bytes)"))), "{error}");
        Ok(())
    });
    assert_eq!(calls, 0);
}

#[test]
fn a_fault_in_any_step_is_an_error() {
    let (trace, options) = (Cubes::new(8, 1, 1), options(2, FIELDS[0], 1));
    let expected = stock::<Rpx256>(&trace, &options).to_bytes();
    let is_expected = |proof: Proof| assert!(proof.to_bytes() == expected);
    let work = |devices: &[Device]| ours::<Rpx256>(&trace, &options, devices).map(is_expected);
    assert!(fail_in_turn(&[Device::emulator()], 1, work) > 100);
    assert!(matches!(work(&[]), Err(Error::Input(_))));
}

#[test]
fn another_panic_passes_through() {
    let panic = std::panic::catch_unwind(|| Session::run(&[], 0, || std::panic::resume_unwind(Box::new(7u8))));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&7u8));
}

#[test]
fn a_hash_without_kernels_is_named() {
    for (result, name) in [(identify::<RpJive64_256>(), "RpJive64_256"), (identify::<Blake3_192<Felt>>(), "Blake3_192")]
    {
        assert!(matches!(result, Err(Error::Input(text)) if text.contains(name) && text.contains("Rpo256")));
    }
}

#[test]
fn every_frame_can_be_read_from_any_thread() {
    let trace = Cubes::new(8, 11, 0);
    let domain = StarkDomain::new(&CubesAir::new(trace.info().clone(), trace.ends(), options(8, FIELDS[0], 1)));
    let (info, main, one) = (trace.info(), trace.main_segment(), PartitionOptions::default());
    let (stock, _) = DefaultTraceLde::<Felt, Rp64_256, MerkleTree<_>>::new(info, main, &domain, one);
    let make = || DeviceTraceLde::<Felt, Rp64_256>::new(info, main, &domain, one).0;
    let ours = Session::run(&[Device::emulator()], 0, make).unwrap();
    (0..ours.trace_len()).into_par_iter().for_each(|step| {
        let [mut expected, mut frame] = [0; 2].map(|_| EvaluationFrame::new(11));
        stock.read_main_trace_frame_into(step, &mut expected);
        ours.read_main_trace_frame_into(step, &mut frame);
        assert_eq!([frame.current(), frame.next()], [expected.current(), expected.next()]);
    });
}

#[test]
fn the_tree_opens_and_verifies_as_winterfells() {
    type Tree = DeviceMerkleTree<Rp64_256>;
    let leaves = Vec::from_iter((0..8u32).map(|leaf| Rp64_256::hash_elements(&[Felt::from(leaf)])));
    let (ours, stock) = (Tree::new(leaves.clone()).unwrap(), MerkleTree::<Rp64_256>::new(leaves.clone()).unwrap());
    let (root, (leaf, path), (items, batch)) = (*stock.root(), ours.open(5).unwrap(), ours.open_many(&[6, 1]).unwrap());
    assert_eq!((ours.commitment(), (leaf, path.clone())), (root, stock.prove(5).unwrap()));
    assert_eq!([ours.domain_len(), Tree::get_proof_domain_len(&path), Tree::get_multiproof_domain_len(&batch)], [8; 3]);
    assert!(Tree::verify(root, 5, leaf, &path).is_ok() && Tree::verify(root, 4, leaf, &path).is_err());
    assert!(Tree::verify_many(root, &[6, 1], &items, &batch).is_ok());
    assert!(Tree::verify_many(root, &[1, 6], &items, &batch).is_err());
    assert!(ours.open(8).is_err() && Tree::new(leaves[..3].to_vec()).is_err());
}
