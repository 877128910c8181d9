//! [`Hasher`] runs a hash on a device. It chooses between the hash's CPU code and its kernels.

use super::{DIGEST_WORDS, Digest, Hash, Operation, PAIR_WORDS, Permutation, Rows, State};
use crate::device::{
    Argument, Kernel, Lanes, LaunchSpec, Loader, Queue, Slice, SliceMut, host_zeros, locked, side_by_side,
};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Buffer, Device, Layout};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Data in host memory goes through a device in batches of about this many words (64 MiB), input and output together.
const BATCH_WORDS: usize = 1 << 23;
/// Several devices share a matrix in pieces of about this many words: GPUs, and devices of the other kinds.
const SHARE_WORDS: [usize; 2] = [1 << 26, 1 << 22];
/// The most rows in a launch, since a kernel counts them in 32 bits.
const LAUNCH_ROWS: usize = 1 << 31;

/// One hash function on one device. It hashes batches of rows, and builds Merkle trees.
///
/// A field element may be given as any u64, which stands for its residue mod p. Every element of a result is below p.
/// The digests of [`Hash::Blake3`] are not field elements but bytes, and are never reduced.
///
/// ```
/// use goldilocks_ptx::{Device, Hash, Hasher, TreeOptions};
///
/// let hasher = Hasher::new(&Device::auto(), Hash::Rpo)?;
/// let leaves = hasher.hash_rows(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], 3)?;
/// let tree = hasher.tree(&leaves, TreeOptions::default())?;
/// assert!(tree.open(2)?.verify(Hash::Rpo, &tree.root(), 4));
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
///
/// Every method returns an error if the device fails or has too little memory.
#[derive(Clone, Debug)]
pub struct Hasher {
    pub(crate) hash: Hash,
    pub(crate) device: Device,
    /// The hash's constants in device memory.
    pub(crate) table: Arc<Buffer>,
}

impl Hasher {
    /// Prepares `hash` on `device`. A GPU compiles each kernel later, when it is first used.
    pub fn new(device: &Device, hash: Hash) -> Result<Self, Error> {
        Ok(Self { hash, device: device.clone(), table: device.start_upload(hash.function().table())?.into() })
    }

    /// Applies the hash's permutation to each state, in place.
    ///
    /// # Errors
    ///
    /// If the hash has no permutation of twelve elements.
    pub fn permute(&self, states: &mut [State]) -> Result<(), Error> {
        self.permute_states(states)
    }

    /// Like [`Self::permute`], for a permutation of any width. That of [`Hash::Poseidon2W8`] has 8 elements.
    ///
    /// # Errors
    ///
    /// If the hash has no permutation of `WIDTH` elements.
    pub fn permute_states<const WIDTH: usize>(&self, states: &mut [[u64; WIDTH]]) -> Result<(), Error> {
        let (function, input) = (self.hash.function(), states.concat());
        let missing = || Error::Input(format!("{} has no permutation of {WIDTH} elements", self.hash.name()));
        let permutation = function.permutation().filter(|found| found.width() == WIDTH).ok_or_else(missing)?;
        let lanes = Lanes::new(states.len(), [WIDTH; 2], BATCH_WORDS);
        let work = |queue: &Queue, from: Slice, to: SliceMut| self.enqueue_permutations(queue, permutation, (from, to));
        lanes.run(&self.device, (&input, states.as_flattened_mut()), work).map(drop)
    }

    /// Enqueues the hash's `permutation` of each state in `from`, into `to`.
    pub(crate) fn enqueue_permutations(
        &self,
        queue: &Queue,
        permutation: &dyn Permutation,
        (from, to): (Slice, SliceMut),
    ) -> Result<()> {
        let on_cpu = |[from, mut to, _]: [Argument; 3]| {
            to.words_mut().copy_from_slice(from.words());
            permutation.permute(to.words_mut());
        };
        queue.run(
            [Argument::Read(from), Argument::Write(to), Argument::Read((&*self.table).into())],
            on_cpu,
            |loader| {
                let (kernels, width) = (self.hash.function().kernels(), permutation.width());
                Ok([self
                    .with_kernel(loader, kernels.permute_launch(from.len() / width, width, loader.device.limits()))?])
            },
        )
    }

    /// Hashes each row of a row-major matrix, as `hash_elements` of winter-crypto or miden-crypto does, or `hash_iter`
    /// of Plonky3.
    ///
    /// # Errors
    ///
    /// If the elements are not whole rows, or `columns` is not from 1 to 2^32 - 1.
    pub fn hash_rows(&self, elements: &[u64], columns: usize) -> Result<Vec<Digest>, Error> {
        self.digests(Operation::HashElements, elements, columns)
    }

    /// Enqueues the hashing of each row of a matrix that is on the device, as [`Self::hash_rows`] does. `digests` gets
    /// four words for each row. This does not wait.
    ///
    /// # Errors
    ///
    /// If the matrix is not whole rows, `columns` is not from 1 to 2^32 - 1, `digests` has the wrong length, or the
    /// queue or a buffer belongs to another [`Device`].
    pub fn enqueue_rows<'a, 'b>(
        &self,
        queue: &Queue,
        matrix: impl Into<Slice<'a>>,
        columns: usize,
        layout: Layout,
        digests: impl Into<SliceMut<'b>>,
    ) -> Result<(), Error> {
        let (matrix, digests) = (matrix.into(), digests.into());
        let count = count_rows(matrix.len(), columns)?;
        if digests.len() != DIGEST_WORDS * count {
            let words = DIGEST_WORDS * count;
            return Err(Error::Input(format!("the digests of {count} rows are {words} words, not {}", digests.len())));
        }
        let rows = Rows::of_matrix(count, columns, layout);
        queue.require(&self.device, "the hasher")?;
        queue.aligned((matrix, digests), |matrix, digests| {
            self.enqueue_whole(queue, &rows, (matrix, digests), Mode::Full)
        })
    }

    /// Hashes one list of fewer than 2^32 elements, as `hash_elements` of winter-crypto or miden-crypto does.
    ///
    /// A sponge is sequential, so a GPU does not speed this up.
    pub fn hash_elements(&self, elements: &[u64]) -> Result<Digest, Error> {
        if elements.is_empty() {
            return Ok(self.hash.function().hash_row(Operation::HashElements, &[]));
        }
        Ok(self.hash_rows(elements, elements.len())?[0])
    }

    /// Computes the Merkle parent of each pair of digests, as `merge` of winter-crypto or miden-crypto does, or
    /// `compress` of Plonky3.
    pub fn merge(&self, pairs: &[[Digest; 2]]) -> Result<Vec<Digest>, Error> {
        self.digests(Operation::Compress, pairs.as_flattened().as_flattened(), PAIR_WORDS)
    }

    /// Hashes each run of `group` consecutive digests into one, as `merge_many` of winter-crypto or miden-crypto does.
    ///
    /// # Errors
    ///
    /// If the digests are not whole groups.
    pub fn merge_many(&self, digests: &[Digest], group: usize) -> Result<Vec<Digest>, Error> {
        if group == 0 || !digests.len().is_multiple_of(group) {
            return Err(Error::Input(format!("{} digests are not whole groups of {group}", digests.len())));
        }
        self.digests(Operation::MergeDigests, digests.as_flattened(), group.saturating_mul(DIGEST_WORDS))
    }

    /// The digest of each row of a row-major matrix in host memory.
    fn digests(&self, operation: Operation, matrix: &[u64], columns: usize) -> Result<Vec<Digest>> {
        let mut digests = host_zeros::<Digest>(count_rows(matrix.len(), columns)?);
        let work = |queue: &Queue, from: Slice, to: SliceMut| {
            self.enqueue_whole(
                queue,
                &Rows::contiguous(operation, from.len() / columns, columns),
                (from, to),
                Mode::Full,
            )
        };
        let lanes = Lanes::new(digests.len(), [columns, DIGEST_WORDS], BATCH_WORDS);
        lanes.run(&self.device, (matrix, digests.as_flattened_mut()), work).map(|_| digests)
    }

    /// Pairs one of this hash's launches with its kernel.
    pub(crate) fn with_kernel(&self, loader: &Loader, spec: LaunchSpec) -> Result<(Arc<Kernel>, LaunchSpec)> {
        Ok((loader.kernel(&self.hash.function().kernels().module_name(), &spec.entry)?, spec))
    }

    /// Enqueues the hashing of whole rows, from an input to an output. The CPU ignores `mode`.
    pub(crate) fn enqueue_whole(&self, queue: &Queue, rows: &Rows, data: (Slice, SliceMut), mode: Mode) -> Result<()> {
        self.enqueue_batch(queue, rows, (data.0, SliceMut::empty()), data.1, mode)
    }

    /// Enqueues the absorption of a batch of rows, and puts any digests in `output`.
    ///
    /// `states` holds the saved states. The kernels reach it through `input`, so it must be the part of the same buffer
    /// that [`Rows::state_at`] gives.
    pub(crate) fn enqueue_batch(
        &self,
        queue: &Queue,
        rows: &Rows,
        (input, states): (Slice, SliceMut),
        output: SliceMut,
        mode: Mode,
    ) -> Result<()> {
        let (function, table) = (self.hash.function(), Argument::Read((&*self.table).into()));
        let on_cpu = |[input, mut output, _, mut states]: [Argument; 4]| {
            function.absorb_on_cpu(rows, input.words(), states.words_mut(), output.words_mut());
        };
        queue.run([Argument::Read(input), Argument::Write(output), table, Argument::Write(states)], on_cpu, |loader| {
            let parts = (0..rows.count).step_by(LAUNCH_ROWS).map(|first| first..rows.count.min(first + LAUNCH_ROWS));
            let specs =
                parts.map(|part| function.kernels().rows_launch(&rows.part(part), loader.device.limits(), mode));
            specs.map(|spec| self.with_kernel(loader, spec)).collect::<Result<Vec<_>>>()
        })
    }

    /// Loads the kernels of `hash` now, so that the driver does not compile them during later, timed work.
    pub(crate) fn load_kernels(device: &Device, hash: Hash) -> Result<()> {
        device.load(|loader| {
            let kernels = hash.function().kernels();
            kernels.entries().iter().try_for_each(|entry| loader.kernel(&kernels.module_name(), entry.name).map(drop))
        })
    }
}

/// The rows of a matrix that has `words` words.
pub fn count_rows(words: usize, columns: usize) -> Result<usize> {
    if !(1..=u32::MAX as usize).contains(&columns) {
        return Err(Error::Input(format!("a row has from 1 to 2^32 - 1 elements, not {columns}")));
    }
    if !words.is_multiple_of(columns) {
        return Err(Error::Input(format!("{words} elements are not whole rows of {columns}")));
    }
    Ok(words / columns)
}

/// [`Hasher::hash_rows`] on several devices, each of which takes the next piece of the matrix whenever it is idle.
///
/// The matrix must be whole rows, and at least one. `progress` counts the rows that have been hashed.
pub fn hash_rows_on(
    devices: &[Device],
    hash: Hash,
    matrix: &[u64],
    columns: usize,
    progress: &AtomicU64,
) -> Result<Vec<Digest>> {
    let mut digests = host_zeros(matrix.len() / columns);
    let piece_rows =
        (SHARE_WORDS[usize::from(!devices[0].is_gpu())] / columns).clamp(1, digests.len().div_ceil(devices.len()));
    let pieces = matrix.chunks(piece_rows * columns).zip(digests.chunks_mut(piece_rows));
    let busy_devices = devices.iter().take(pieces.len());
    let pieces = Mutex::new(pieces);
    let next_piece = || locked(&pieces).next();
    side_by_side(busy_devices, |device| {
        let hasher = Hasher::new(device, hash)?;
        while let Some((rows, results)) = next_piece() {
            results.copy_from_slice(&hasher.hash_rows(rows, columns)?);
            progress.fetch_add(results.len() as u64, Relaxed);
        }
        Ok(())
    })?;
    Ok(digests)
}
