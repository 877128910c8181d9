//! [`Hasher`] runs a hash on a device. It chooses between the hash's CPU code and its kernels.

use super::{DIGEST_WORDS, Digest, Hash, Operation, PAIR_WORDS, Rows, State};
use crate::device::{LaunchSpec, Limits, RawBuffer, Stream, require_memory, side_by_side, upload_new};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Buffer, Device};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// A large batch goes through a device in pieces of about this many words (256 MiB), input and output together.
const PIECE_WORDS: usize = 1 << 25;
/// Several devices share a matrix in pieces of about this many words.
const SHARE_WORDS: usize = 1 << 22;

/// One hash function on one device. It hashes batches of rows, and builds Merkle trees.
///
/// A field element may be given as any u64, which stands for its residue mod p. Every element of a result is below p.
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
    /// The hash's constants in device memory. `None` on the CPU.
    table: Option<Arc<RawBuffer>>,
}

impl Hasher {
    /// Prepares `hash` on `device`. A GPU compiles each kernel later, when it is first used.
    pub fn new(device: &Device, hash: Hash) -> Result<Self, Error> {
        let upload = |backend| upload_new(backend, bytemuck::cast_slice(hash.function().table())).map(Arc::new);
        Ok(Self { hash, device: device.clone(), table: device.kernels().map(upload).transpose()? })
    }

    /// Applies the hash's permutation to each state, in place.
    pub fn permute(&self, states: &mut [State]) -> Result<(), Error> {
        let missing = || Error::Input(format!("{} has no permutation of twelve elements", self.hash.name()));
        let permutation = self.hash.function().permutation().ok_or_else(missing)?;
        if self.table.is_none() {
            permutation.permute(states);
            return Ok(());
        }
        states.chunks_mut(PIECE_WORDS / State::default().len() / 2).try_for_each(|piece| {
            let (count, input) = (piece.len(), piece.concat());
            self.in_pieces(count, &input, piece.as_flattened_mut(), |n, limits| permutation.permute_launch(n, limits))
        })
    }

    /// Hashes each row of a row-major matrix, as `hash_elements` of winter-crypto or miden-crypto does.
    ///
    /// # Errors
    ///
    /// If the elements are not whole rows, or `columns` is not from 1 to 2^32 - 1.
    pub fn hash_rows(&self, elements: &[u64], columns: usize) -> Result<Vec<Digest>, Error> {
        self.digests(Operation::HashElements, elements, columns)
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

    /// Computes the Merkle parent of each pair of digests, as `merge` of winter-crypto or miden-crypto does.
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
        if !(1..=u32::MAX as usize).contains(&columns) {
            return Err(Error::Input(format!("a row has from 1 to 2^32 - 1 elements, not {columns}")));
        }
        if !matrix.len().is_multiple_of(columns) {
            return Err(Error::Input(format!("{} elements are not whole rows of {columns}", matrix.len())));
        }
        let function = self.hash.function();
        let mut digests = vec![Digest::default(); matrix.len() / columns];
        if self.table.is_none() || matrix.is_empty() {
            function.hash_rows(operation, matrix, columns, &mut digests);
        } else {
            self.in_pieces(digests.len(), matrix, digests.as_flattened_mut(), |count, limits| {
                function.kernels().rows_launch(&Rows::contiguous(operation, count, columns), limits, Mode::Full)
            })?;
        }
        Ok(digests)
    }

    /// Sends `rows` rows through the device a piece at a time: uploads them, runs `launch`, and downloads the results.
    fn in_pieces(
        &self,
        rows: usize,
        input: &[u64],
        output: &mut [u64],
        launch: impl Fn(usize, &Limits) -> LaunchSpec,
    ) -> Result<()> {
        let backend = self.device.kernels().expect("the CPU runs no kernel");
        let (in_words, out_words) = (input.len() / rows, output.len() / rows);
        let piece_rows = (PIECE_WORDS / (in_words + out_words)).clamp(1, rows);
        let [in_bytes, out_bytes] = [in_words, out_words].map(|words| 8 * (piece_rows * words) as u64);
        require_memory(backend, in_bytes + out_bytes)?;
        let (from, to, stream) = (backend.allocate(in_bytes)?, backend.allocate(out_bytes)?, backend.stream()?);
        for (input, output) in input.chunks(piece_rows * in_words).zip(output.chunks_mut(piece_rows * out_words)) {
            stream.upload(&from, 0, bytemuck::cast_slice(input))?;
            self.run(&*stream, &[launch(input.len() / in_words, backend.limits())], [&from, &to])?;
            stream.download(&to, 0, bytemuck::cast_slice_mut(output))?;
        }
        Ok(())
    }

    /// Runs launches of this hash's kernels in order, waits for them, and returns the sum of their times in seconds.
    pub(crate) fn run(&self, stream: &dyn Stream, specs: &[LaunchSpec], [from, to]: [&RawBuffer; 2]) -> Result<f64> {
        let (loader, table) = self.device.loader().zip(self.table.as_deref()).expect("the CPU runs no kernel");
        let module = self.hash.function().kernels().module_name();
        let kernels = specs.iter().map(|spec| loader.kernel(&module, &spec.entry)).collect::<Result<Vec<_>>>()?;
        let launches = specs.iter().zip(&kernels).map(|(spec, kernel)| spec.bind(kernel, &[from, to, table]));
        stream.time_each(&Vec::from_iter(launches))
    }

    /// Absorbs a batch of rows from `input`, and puts any digests in `output`.
    ///
    /// On a GPU or the emulator the launch is queued on `stream`, and this does not wait for it. The CPU has no stream,
    /// and does the work at once.
    pub(crate) fn queue(&self, stream: Option<&dyn Stream>, rows: &Rows, buffers: [&mut Buffer; 2]) -> Result<()> {
        let (function, [input, output]) = (self.hash.function(), buffers);
        let Some((loader, table)) = self.device.loader().zip(self.table.as_deref()) else {
            function.absorb(rows, input.words_mut(), output.words_mut());
            return Ok(());
        };
        let spec = function.kernels().rows_launch(rows, loader.device.limits(), Mode::Full);
        let kernel = loader.kernel(&function.kernels().module_name(), &spec.entry)?;
        stream.expect("a device has a stream").launch(&spec.bind(&kernel, &[input.memory(), output.memory(), table]))
    }

    /// Loads the kernels of `hash` now, so that the driver does not compile them during later, timed work.
    pub(crate) fn load_kernels(device: &Device, hash: Hash) -> Result<()> {
        let Some(loader) = device.loader() else { return Ok(()) };
        let kernels = hash.function().kernels();
        kernels.entries().iter().try_for_each(|entry| loader.kernel(&kernels.module_name(), entry).map(drop))
    }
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
    let mut digests = vec![Digest::default(); matrix.len() / columns];
    let piece_rows = (SHARE_WORDS / columns).clamp(1, digests.len().div_ceil(devices.len()));
    let pieces = matrix.chunks(piece_rows * columns).zip(digests.chunks_mut(piece_rows));
    let busy_devices = devices.iter().take(pieces.len());
    let pieces = Mutex::new(pieces);
    let next_piece = || pieces.lock().unwrap_or_else(PoisonError::into_inner).next();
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
