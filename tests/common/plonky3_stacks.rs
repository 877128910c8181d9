//! Plonky3's trees and challenger for each supported hash, and the configurations of the stock prover and of this crate's.

use goldilocks_ptx::plonky3::{Challenger, MerkleMmcs, Pcs};
use goldilocks_ptx::{Device, Error};
use p3_challenger::{CanObserve, CanSample, DuplexChallenger, HashChallenger, SerializingChallenger64};
use p3_commit::{ExtensionMmcs, Mmcs};
use p3_dft::{Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::Field;
use p3_field::extension::BinomialExtensionField;
use p3_fri::{FriParameters, TwoAdicFriPcs};
use p3_goldilocks::{Goldilocks, Poseidon2Goldilocks, default_goldilocks_poseidon2_8, default_goldilocks_poseidon2_12};
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{CompressionFunctionFromHasher, PaddingFreeSponge, SerializingHasher, TruncatedPermutation};
use p3_uni_stark::StarkConfig;

pub type Challenge = BinomialExtensionField<Goldilocks, 2>;
type Packed = <Goldilocks as Field>::Packing;

pub trait Stack {
    type Trees: MerkleMmcs<Goldilocks>;
    type Challenger: Challenger + CanSample<Challenge> + CanObserve<<Self::Trees as Mmcs<Goldilocks>>::Commitment>;

    fn trees(cap_height: usize) -> Self::Trees;
    fn challenger() -> Self::Challenger;
}

pub struct Blake3;

impl Stack for Blake3 {
    type Trees = MerkleTreeMmcs<
        Goldilocks,
        u8,
        SerializingHasher<p3_blake3::Blake3>,
        CompressionFunctionFromHasher<p3_blake3::Blake3, 2, 32>,
        2,
        32,
    >;
    type Challenger = SerializingChallenger64<Goldilocks, HashChallenger<u8, p3_blake3::Blake3, 32>>;

    fn trees(cap_height: usize) -> Self::Trees {
        let hash = p3_blake3::Blake3;
        MerkleTreeMmcs::new(SerializingHasher::new(hash), CompressionFunctionFromHasher::new(hash), cap_height)
    }

    fn challenger() -> Self::Challenger {
        SerializingChallenger64::from_hasher(Vec::new(), p3_blake3::Blake3)
    }
}

pub struct Poseidon2<const WIDTH: usize>;

macro_rules! poseidon2 {
    ($width:literal, $rate:literal, $permutation:ident) => {
        impl Stack for Poseidon2<$width> {
            type Trees = MerkleTreeMmcs<
                Packed,
                Packed,
                PaddingFreeSponge<Poseidon2Goldilocks<$width>, $width, $rate, 4>,
                TruncatedPermutation<Poseidon2Goldilocks<$width>, 2, 4, $width>,
                2,
                4,
            >;
            type Challenger = DuplexChallenger<Goldilocks, Poseidon2Goldilocks<$width>, $width, $rate>;

            fn trees(cap_height: usize) -> Self::Trees {
                MerkleTreeMmcs::new(
                    PaddingFreeSponge::new($permutation()),
                    TruncatedPermutation::new($permutation()),
                    cap_height,
                )
            }

            fn challenger() -> Self::Challenger {
                DuplexChallenger::new($permutation())
            }
        }
    };
}

poseidon2!(12, 8, default_goldilocks_poseidon2_12);
poseidon2!(8, 4, default_goldilocks_poseidon2_8);

pub type FriTrees<S> = ExtensionMmcs<Goldilocks, Challenge, <S as Stack>::Trees>;
pub type Stock<S, Dft = Radix2DitParallel<Goldilocks>> =
    StarkConfig<TwoAdicFriPcs<Goldilocks, Dft, <S as Stack>::Trees, FriTrees<S>>, Challenge, <S as Stack>::Challenger>;
pub type Ours<S> = StarkConfig<Pcs<<S as Stack>::Trees, FriTrees<S>>, Challenge, <S as Stack>::Challenger>;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub log_blowup: usize,
    pub log_final_poly_len: usize,
    pub max_log_arity: usize,
    pub num_queries: usize,
    /// The bits of work before the opening point, the batching, each fold and the queries.
    pub work: [usize; 4],
    /// The caps of the committed matrices' trees, and of FRI's.
    pub cap_heights: [usize; 2],
}

impl Settings {
    pub fn fri<S: Stack>(&self) -> FriParameters<FriTrees<S>> {
        let Self { log_blowup, log_final_poly_len, max_log_arity, num_queries, work, cap_heights } = *self;
        FriParameters {
            log_blowup,
            log_final_poly_len,
            max_log_arity,
            num_queries,
            batch_proof_of_work_bits: work[1],
            commit_proof_of_work_bits: work[2],
            query_proof_of_work_bits: work[3],
            mmcs: ExtensionMmcs::new(S::trees(cap_heights[1])),
        }
    }

    pub fn stock<S: Stack, Dft: TwoAdicSubgroupDft<Goldilocks>>(&self, dft: Dft) -> Stock<S, Dft> {
        let pcs = TwoAdicFriPcs::new(dft, S::trees(self.cap_heights[0]), self.fri::<S>());
        StarkConfig::new(pcs, S::challenger()).with_ood_proof_of_work_bits(self.work[0])
    }

    pub fn ours<S: Stack>(&self, device: &Device) -> Result<Ours<S>, Error> {
        let pcs = Pcs::new(device, S::trees(self.cap_heights[0]), self.fri::<S>())?;
        Ok(StarkConfig::new(pcs, S::challenger()).with_ood_proof_of_work_bits(self.work[0]))
    }
}

pub fn bytes(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).unwrap()
}
