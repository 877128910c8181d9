//! Compares every root with Winterfell's `commit_to_rows`, and every opened row with Winterfell's `RowMatrix`.

pub mod devices;
pub mod faults;
mod memory;
mod plonky3;
mod resident;
mod rule;

use crate::ops::hash::oracles::{digest, element, oracle_hash};
use crate::ops::hash::tests::words;
use crate::{Commit, Commitment, Device, Digest, Hash, Layout, Partitions};
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use winterfell::PartitionOptions;
use winterfell::crypto::hashers::{Blake3_256, Rp64_256};
use winterfell::crypto::{Digest as _, ElementHasher, MerkleTree};
use winterfell::math::FieldElement;
use winterfell::math::fields::f64::BaseElement as Felt;
use winterfell::math::fields::{CubeExtension, QuadExtension};
use winterfell::matrix::{ColMatrix, RowMatrix};

/// The hashes that Winterfell 0.13 can commit with.
const COVERED: [Hash; 4] = [Hash::Rp64, Hash::Rpo, Hash::Rpx, Hash::Blake3];

/// A trace, with the rows of its LDE and the root as Winterfell computes them.
struct Case {
    commit: Commit,
    trace: Vec<u64>,
    rows: Vec<Vec<u64>>,
    root: Digest,
}

fn count(count: usize) -> Partitions {
    Partitions::Count { count, hash_rate: 8 }
}

fn root_by<E: FieldElement<BaseField = Felt>, H: ElementHasher<BaseField = Felt>>(
    matrix: &RowMatrix<E>,
    options: PartitionOptions,
) -> Digest {
    digest(matrix.commit_to_rows::<H, MerkleTree<H>>(options).root().as_bytes())
}

impl Case {
    fn new(commit: Commit) -> Self {
        if commit.convention == crate::Convention::Plonky3 {
            return plonky3::case(commit, &[0]).0;
        }
        let by_degree = [Self::of::<Felt>, Self::of::<QuadExtension<Felt>>, Self::of::<CubeExtension<Felt>>];
        by_degree[commit.extension - 1](commit)
    }

    fn of<E: FieldElement<BaseField = Felt>>(commit: Commit) -> Self {
        let Commit { log_rows, columns, blowup, extension, hash, partitions, .. } = commit;
        let trace = words((columns * extension) << log_rows);
        let elements = Vec::from_iter(trace.iter().copied().map(element));
        let column = |first| E::slice_from_base_elements(&elements)[first..].iter().step_by(columns).copied().collect();
        let polys = ColMatrix::new((0..columns).map(column).collect()).interpolate_columns();
        let matrix = RowMatrix::evaluate_polys::<8>(&polys, blowup);
        let row = |index| E::slice_as_base_elements(matrix.row(index)).iter().map(Felt::as_int).collect();
        let rows: Vec<Vec<u64>> = (0..matrix.num_rows()).map(row).collect();

        let [count, rate] = partitions.as_winterfell(columns, extension).unwrap();
        let options = PartitionOptions::new(count, rate);
        let root = match hash {
            Hash::Rp64 => root_by::<E, Rp64_256>(&matrix, options),
            Hash::Rpo => root_by::<E, Rpo256>(&matrix, options),
            Hash::Rpx => root_by::<E, Rpx256>(&matrix, options),
            Hash::Blake3 => root_by::<E, Blake3_256<Felt>>(&matrix, options),
            // No version of Winterfell has both `Rp64Legacy` and partitions, so its root is built from single hashes.
            _ => {
                let level =
                    |words: &[u64], width| Vec::from_iter(words.chunks(width).flat_map(|row| oracle_hash(hash, row)));
                let size = options.partition_size::<E>(columns);
                let leaf = |row: &Vec<u64>| match level(row, size * extension) {
                    only if size == columns => only,
                    several => oracle_hash(hash, &several).into(),
                };
                let leaves = Vec::from_iter(rows.iter().flat_map(leaf));
                (0..rows.len().ilog2()).fold(leaves, |below, _| level(&below, 8)).try_into().unwrap()
            }
        };
        Self { commit, trace, rows, root }
    }

    fn check_root(&self, devices: &[Device]) -> Commitment {
        let commitment = self.commit.run(devices, &self.trace).unwrap();
        assert_eq!(commitment.root(), self.root, "{:?} on {devices:?} by {:?}", self.commit, commitment.plan);
        let permutations = commitment.usage().iter().map(|usage| usage.permutations).sum::<u64>();
        assert_eq!(permutations, self.commit.shape().unwrap().permutations());
        commitment
    }

    /// Checks the root, and then opens and verifies some rows in descending order.
    fn check(&self, devices: &[Device]) -> Commitment {
        let commitment = self.check_root(devices);
        let indices = Vec::from_iter(Vec::from_iter(crate::lab::bench::spread(self.rows.len(), 6)).into_iter().rev());
        let opening = commitment.open(&indices).unwrap();
        assert!(opening.rows.iter().eq(indices.iter().map(|&index| &self.rows[index])), "{:?}", commitment.plan);
        assert!(self.commit.verify(&self.root, &opening));
        commitment
    }
}

/// Checks the root for many widths, each degree and each number of partitions, rotating through the hashes.
fn check_widths(devices: &[Device], log_rows: u32, blowup: usize) {
    for (turn, columns) in [4, 7, 8, 9, 14, 23, 64, 72].into_iter().enumerate() {
        for (extension, partitions) in (1..=3).flat_map(|extension| (1..=16).map(move |count| (extension, count))) {
            let commit = Commit::new(log_rows, columns, blowup).extension(extension).partitions(count(partitions));
            let case = Case::new(commit.hash(COVERED[(turn + extension + partitions) % COVERED.len()]));
            for device in devices {
                case.check_root(std::slice::from_ref(device));
            }
        }
    }
}

#[test]
fn every_width_degree_and_number_of_partitions_gives_winterfells_root() {
    check_widths(&[Device::emulator(), Device::cpu()], 1, 2);
}

#[test]
#[ignore = "needs a GPU"]
fn every_width_degree_and_number_of_partitions_gives_winterfells_root_on_a_gpu() {
    check_widths(&[Device::cuda(0).unwrap()], 3, 4);
}

#[test]
fn the_extremes_give_winterfells_root_and_rows() {
    let devices = [Device::emulator(), Device::cpu()];
    for commit in [
        Commit::new(1, 255, 2).extension(3),
        Commit::new(1, 255, 2).partitions(count(16)).hash(Hash::Rpx),
        Commit::new(1, 700, 2).hash(Hash::Rpx),
        Commit::new(1, 1, 128),
        Commit::new(3, 23, 2).partitions(Partitions::Count { count: 4, hash_rate: 1 }).hash(Hash::Rp64Legacy),
        Commit::new(2, 5, 4).extension(2).partitions(Partitions::Size(2)).hash(Hash::Rpo),
        Commit::new(2, 5, 4).partitions(Partitions::Size(100)),
    ] {
        let case = Case::new(commit);
        devices.iter().for_each(|device| _ = case.check(std::slice::from_ref(device)));
    }
}

/// Winterfell accepts neither a single row nor more than 16 partitions, so the expected root is built from single
/// hashes.
#[test]
fn the_lde_of_one_row_in_255_partitions_repeats_that_row() {
    let (commit, row) = (Commit::new(0, 255, 4).partitions(Partitions::Size(1)), words(255));
    let digests = Vec::from_iter(row.iter().flat_map(|&word| oracle_hash(Hash::Rp64, &[word])));
    let parent = |child: Digest| oracle_hash(Hash::Rp64, [child; 2].as_flattened());
    for device in [Device::emulator(), Device::cpu()] {
        let commitment = commit.run(&[device], &row).unwrap();
        assert_eq!(commitment.root(), parent(parent(oracle_hash(Hash::Rp64, &digests))));
        let opened = commitment.open(&[3]).unwrap().rows.remove(0);
        assert!(opened.into_iter().eq(row.iter().copied().map(crate::field::reduce)));
    }
}

#[test]
fn a_column_major_trace_gives_the_same_root() {
    let case = Case::new(Commit::new(3, 5, 2).extension(3));
    let (elements, _) = case.trace.as_chunks::<3>();
    let trace = Vec::from_iter((0..5).flat_map(|column| elements[column..].iter().step_by(5)).flatten().copied());
    assert_eq!(case.commit.layout(Layout::ColumnMajor).run(&[Device::cpu()], &trace).unwrap().root(), case.root);
}

/// The trace is long enough that the transfers and the hashes are each split into several pieces.
#[test]
fn a_long_trace_gives_winterfells_root_on_the_cpu() {
    let case = Case::new(Commit::new(15, 9, 2).hash(Hash::Rpx));
    case.check(&[Device::cpu(), Device::cpu(), Device::cpu()]);
}

#[test]
fn any_change_to_an_opening_is_found() {
    let case = Case::new(Commit::new(2, 23, 2).partitions(count(4)));
    let opening = case.check(&[Device::cpu()]).open(&[6, 1]).unwrap();
    let changes: [fn(&mut super::RowOpening); 7] = [
        |opening| opening.rows[1][22] ^= 1,
        |opening| opening.rows.swap(0, 1),
        |opening| opening.rows[0].push(0),
        |opening| opening.rows[0].clear(),
        |opening| opening.rows.truncate(1),
        |opening| opening.paths.indices[0] = 7,
        |opening| opening.paths.nodes[0][0][3] ^= 1,
    ];
    for (number, change) in changes.iter().enumerate() {
        let mut changed = opening.clone();
        change(&mut changed);
        assert!(!case.commit.verify(&case.root, &changed), "change {number}");
    }
    assert!(case.commit.verify(&case.root, &opening));
    assert!(!case.commit.partitions(Partitions::One).verify(&case.root, &opening));
}

#[test]
fn bad_input_is_refused_with_its_numbers() {
    let (good, cpu) = (Commit::new(2, 3, 2), [Device::cpu()]);
    let refusal = |commit: Commit| commit.run(&cpu, &[1; 12]).unwrap_err();
    let opened = |indices: &[usize]| good.run(&cpu, &[1; 12]).unwrap().open(indices).unwrap_err();
    for (error, words) in [
        (refusal(good.extension(2)), "4 rows of 6 words are 24 words, and the trace has 12"),
        (refusal(good.extension(0)), "from 1 to 3, not 0"),
        (refusal(Commit::new(2, usize::MAX, 2)), "from 1 to 536870912, not 18446744073709551615"),
        (refusal(good.coset(0)), "must not be zero"),
        (refusal(good.root(crate::Root::Own(64))), "the order 2^3, and 0x40 has the order 2^5"),
        (refusal(Commit::new(2, 0, 2)), "from 1 to 536870912, not 0"),
        (refusal(Commit::new(2, 3, 3)), "power of two from 2 to 128, not 3"),
        (refusal(Commit::new(u32::MAX, 3, 2)), "at most 2^28 points"),
        (refusal(good.partitions(count(17))), "from 1 to 16, not 17"),
        (refusal(good.partitions(Partitions::Size(0))), "from 1 to 536870912, not 0"),
        (refusal(good.partitions(Partitions::Count { count: 1, hash_rate: 256 })), "from 1 to 255, not 256"),
        (good.run(&[], &[1; 12]).unwrap_err(), "at least one device"),
        (opened(&[8]), "there is no leaf 8: the tree has 8"),
        (opened(&[1, 1]), "asked for twice"),
    ] {
        assert!(matches!(&error, crate::Error::Input(text) if text.contains(words)), "{error:?} lacks {words:?}");
    }
}
