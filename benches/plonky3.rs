//! Times the CPU back ends of Poseidon2 and BLAKE3 against Plonky3's, on one core and with the same compiler flags.
//!
//! `cargo bench --bench plonky3` needs no GPU. Plonky3 uses AVX2 or AVX-512 for Poseidon2 only if `RUSTFLAGS` has
//! `-C target-cpu=native` or the like. The two sides take turns, so that a busy machine slows both.

use goldilocks_ptx::{Device, Digest, Hash, Hasher, TreeOptions};
use p3_field::{Field, PackedValue, PrimeField64};
use p3_goldilocks::{Goldilocks, default_goldilocks_poseidon2_8, default_goldilocks_poseidon2_12};
use p3_matrix::dense::RowMajorMatrixView;
use p3_merkle_tree::MerkleTree;
use p3_symmetric::{
    CompressionFunctionFromHasher, CryptographicHasher, PaddingFreeSponge, PseudoCompressionFunction,
    SerializingHasher, TruncatedPermutation,
};
use std::time::Instant;

type Packed = <Goldilocks as Field>::Packing;

const ROUNDS: usize = 41;
/// The words of every input, which fit in a core's L2 cache.
const WORDS: usize = 1 << 16;

/// Prints the median times of two ways to compute a digest, and the median of their ratios.
fn race(name: String, ours: impl Fn() -> Digest, theirs: impl Fn() -> Digest) {
    let timed = |work: &dyn Fn() -> Digest| {
        let start = Instant::now();
        (work(), 1e3 * start.elapsed().as_secs_f64())
    };
    let round = |_| {
        let ((our_digest, our_time), (their_digest, their_time)) = (timed(&ours), timed(&theirs));
        assert_eq!(our_digest, their_digest, "{name}");
        [our_time, their_time, their_time / our_time]
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let [our_time, their_time, ratio] = [0, 1, 2].map(|column| {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round[column]));
        *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    });
    println!("{name:<40}{our_time:>10.3}{their_time:>12.3}{ratio:>8.2}");
}

/// `P` and `W` are the packed forms of an element and of a digest's word. `convert` turns Plonky3's digest into ours.
fn compare<P, W, H, C, const N: usize>(hash: Hash, hasher: H, compress: C, convert: fn([W::Value; N]) -> Digest)
where
    P: PackedValue<Value = Goldilocks>,
    W: PackedValue,
    H: CryptographicHasher<Goldilocks, [W::Value; N]> + CryptographicHasher<P, [W; N]> + Sync,
    C: PseudoCompressionFunction<[W::Value; N], 2> + PseudoCompressionFunction<[W; N], 2> + Sync,
{
    let words = Vec::from_iter((0..WORDS as u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    let elements = Vec::from_iter(words.iter().copied().map(Goldilocks::new));
    let ours = Hasher::new(&Device::cpu(), hash).unwrap();
    for columns in [8, 72, 255] {
        let rows = 1 << (WORDS / columns).ilog2();
        let matrix = RowMajorMatrixView::new(&elements[..rows * columns], columns);
        let our_root = || {
            let leaves = ours.hash_rows(&words[..rows * columns], columns).unwrap();
            ours.tree(&leaves, TreeOptions::default()).unwrap().root()
        };
        let their_tree = || MerkleTree::<_, _, _, 2, N>::new::<P, W, _, _>(&hasher, &compress, vec![matrix]);
        race(format!("{}, tree over {rows} x {columns}", hash.name()), our_root, || {
            convert(their_tree().root().into())
        });
    }
    let theirs = || convert(hasher.hash_slice(&elements));
    race(format!("{}, one list of {WORDS}", hash.name()), || ours.hash_elements(&words).unwrap(), theirs);
}

fn main() {
    println!("{:<40}{:>10}{:>12}{:>8}", "work", "ours, ms", "Plonky3, ms", "ratio");
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let canonical = |digest: [Goldilocks; 4]| digest.map(|element| element.as_canonical_u64());
        let (wide, narrow) = (default_goldilocks_poseidon2_12, default_goldilocks_poseidon2_8);
        let (hasher, compress) =
            (PaddingFreeSponge::<_, 12, 8, 4>::new(wide()), TruncatedPermutation::<_, 2, 4, 12>::new(wide()));
        compare::<Packed, Packed, _, _, 4>(Hash::Poseidon2, hasher, compress, canonical);
        let (hasher, compress) =
            (PaddingFreeSponge::<_, 8, 4, 4>::new(narrow()), TruncatedPermutation::<_, 2, 4, 8>::new(narrow()));
        compare::<Packed, Packed, _, _, 4>(Hash::Poseidon2W8, hasher, compress, canonical);
        let compress = CompressionFunctionFromHasher::<_, 2, 32>::new(p3_blake3::Blake3);
        compare::<Goldilocks, u8, _, _, 32>(
            Hash::Blake3,
            SerializingHasher::new(p3_blake3::Blake3),
            compress,
            bytemuck::cast,
        );
    });
}
