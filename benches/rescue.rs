//! Times our Rescue hashes and Merkle trees against winter-crypto and miden-crypto, which the results call the oracle.
//!
//! `cargo bench --bench rescue -- one-core` runs only the hashes on one CPU core, and needs no GPU.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use goldilocks_ptx::{Approach, Device, Digest, Hash, Hasher, TreeOptions};
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use std::time::Duration;
use winter_crypto::ElementHasher;
use winter_crypto::hashers::Rp64_256;
use winter_crypto_legacy::ElementHasher as _;
use winter_crypto_legacy::hashers::Rp64_256 as Legacy;
use winter_math::fields::f64::BaseElement;

const STATES: usize = 256;

fn one_core(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one-core");
    group.throughput(Throughput::Elements(STATES as u64)).sample_size(20).measurement_time(Duration::from_secs(2));
    let start: Vec<[u64; 12]> =
        (0..STATES as u64).map(|state| std::array::from_fn(|lane| state * 12 + lane as u64)).collect();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for hash in [Hash::Rp64, Hash::Rp64Legacy, Hash::Rpo, Hash::Rpx] {
        let (hasher, mut states) = (Hasher::new(&Device::cpu(), hash).unwrap(), start.clone());
        group.bench_function(format!("{}/ours", hash.name()), |bencher| {
            bencher.iter(|| pool.install(|| hasher.permute(&mut states).unwrap()))
        });

        let mut new: Vec<_> = start.iter().map(|state| state.map(BaseElement::new)).collect();
        let mut old: Vec<_> = start.iter().map(|state| state.map(Into::into)).collect();
        group.bench_function(format!("{}/oracle", hash.name()), |bencher| {
            bencher.iter(|| match hash {
                Hash::Rp64Legacy => old.iter_mut().for_each(Legacy::apply_permutation),
                Hash::Rpo => new.iter_mut().for_each(Rpo256::apply_permutation),
                Hash::Rpx => new.iter_mut().for_each(Rpx256::apply_permutation),
                _ => new.iter_mut().for_each(Rp64_256::apply_permutation),
            })
        });

        // One long sponge has the same number of permutations, but each depends on the one before.
        let long = &start.as_flattened()[..8 * STATES];
        group.bench_function(format!("{}/sponge/ours", hash.name()), |bencher| {
            bencher.iter(|| pool.install(|| hasher.hash_elements(long).unwrap()))
        });
        let new = Vec::from_iter(long.iter().copied().map(BaseElement::new));
        let old =
            Vec::from_iter(long.iter().copied().map(<Legacy as winter_crypto_legacy::ElementHasher>::BaseField::from));
        group.bench_function(format!("{}/sponge/oracle", hash.name()), |bencher| match hash {
            Hash::Rp64Legacy => bencher.iter(|| Legacy::hash_elements(&old)),
            Hash::Rpo => bencher.iter(|| Rpo256::hash_elements(&new)),
            Hash::Rpx => bencher.iter(|| Rpx256::hash_elements(&new)),
            _ => bencher.iter(|| Rp64_256::hash_elements(&new)),
        });
    }
}

fn trees(criterion: &mut Criterion) {
    let leaves = |log: u32| Vec::<Digest>::from_iter((0..1 << log).map(|leaf| [leaf, 1, 2, 3]));
    let mut group = criterion.benchmark_group("tree");
    group.sample_size(10).measurement_time(Duration::from_secs(2));
    let theirs: Vec<_> = leaves(10).into_iter().map(|leaf| leaf.map(BaseElement::new).into()).collect();
    group.bench_function("winter-crypto/2^10", |bencher| {
        bencher.iter(|| winter_crypto::build_merkle_nodes::<Rp64_256>(&theirs))
    });

    let approaches = [Approach::Tuned, Approach::Levels, Approach::Fused, Approach::Scratchpad];
    let on_cpu = ("cpu", Device::cpu(), &approaches[..1], &[10][..]);
    let on_gpu = Device::cuda(0).ok().map(|gpu| ("cuda", gpu, &approaches[..], &[10, 22][..]));
    for (name, device, approaches, sizes) in [on_cpu].into_iter().chain(on_gpu) {
        let hasher = Hasher::new(&device, Hash::Rp64).unwrap();
        for (&approach, &log) in approaches.iter().flat_map(|approach| sizes.iter().map(move |log| (approach, log))) {
            let leaves = leaves(log);
            let seconds = |_| {
                let tree = hasher.tree(&leaves, TreeOptions::default().approach(approach)).unwrap();
                assert!(tree.open(leaves.len() - 1).unwrap().verify(Hash::Rp64, &tree.root(), leaves.len()));
                tree.kernel_seconds()
            };
            let id = format!("{name}/{}/2^{log}", approach.name());
            group.bench_function(id, |bencher| {
                bencher.iter_custom(|runs| Duration::from_secs_f64((0..runs).map(seconds).sum()))
            });
        }
    }
}

criterion_group!(benches, one_core, trees);
criterion_main!(benches);
