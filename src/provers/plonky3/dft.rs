//! Level 1: Plonky3's DFT on a device.

use super::convert::{HostMatrix, discard, download, upload};
use crate::error::{Error, Result};
use crate::ops::hash::count_rows;
use crate::ops::ntt::{Form, Resampler, Resampling};
use crate::{Device, Layout, Order, Root};
use p3_dft::TwoAdicSubgroupDft;
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;
use p3_matrix::Matrix;
use p3_matrix::bitrev::{BitReversedMatrixView, BitReversibleMatrix};
use std::sync::{Arc, LazyLock};

/// A replacement for `Radix2DitParallel<Goldilocks>`, with the same results and the same `Evaluations`. Each call uploads its matrix
/// and downloads the result.
///
/// The default uses [`Device::auto`]. Clones share the plans of recent shapes.
///
/// ```
/// use goldilocks_ptx::plonky3::Dft;
/// use p3_dft::TwoAdicSubgroupDft;
/// use p3_goldilocks::Goldilocks;
///
/// let values = Dft::default().dft(Goldilocks::new_array([5, 2]).into());
/// assert_eq!(values, Goldilocks::new_array([7, 3]));
/// ```
///
/// # Panics
///
/// The trait's methods cannot return an error. So they panic, with the error's message, if the device fails or has too little memory,
/// if a size is past the limits of [`Ntt`](crate::Ntt) and [`Lde`](crate::Lde), or if a shift is zero.
#[derive(Clone, Debug)]
pub struct Dft(Arc<Resampler>);

impl Dft {
    /// A DFT that runs on `device`.
    pub fn new(device: &Device) -> Self {
        Self(Resampler::new(device, Root::Plonky3).into())
    }

    fn try_resample(
        &self,
        matrix: HostMatrix,
        cosets: [Option<(u64, Order)>; 2],
        added_bits: usize,
    ) -> Result<HostMatrix> {
        let (log_rows, columns) = (log_height(&matrix)?, matrix.width());
        let log_result = log_rows.saturating_add(added_bits.try_into().unwrap_or(u32::MAX));
        let [from, to] = [Form { log_rows, coset: cosets[0] }, Form { log_rows: log_result, coset: cosets[1] }];
        let (resampling, queue) = (Resampling { columns, layout: Layout::RowMajor, from, to }, self.0.device.queue()?);
        self.0.require_memory(resampling.words().into_iter().fold(0, usize::saturating_add), &[resampling])?;
        let input = upload(&queue, &matrix)?;
        discard(matrix);
        download(&self.0.enqueue(&queue, input, &resampling)?, columns)
    }

    /// `cosets` has the shift and the order of the input and of the result, or `None` for coefficients.
    fn resample(&self, matrix: HostMatrix, cosets: [Option<(u64, Order)>; 2], added_bits: usize) -> HostMatrix {
        if matrix.values.is_empty() {
            return matrix;
        }
        self.try_resample(matrix, cosets, added_bits).unwrap_or_else(|error| {
            self.0.clear();
            panic!("{error}")
        })
    }
}

/// The log of a matrix's height. It fails unless the values are whole rows, and the height is a power of two.
pub fn log_height(matrix: &HostMatrix) -> Result<u32> {
    count_rows(matrix.values.len(), matrix.width)?;
    let refusal = || Error::Input(format!("a matrix's height must be a power of two, not {}", matrix.height()));
    matrix.height().is_power_of_two().then(|| matrix.height().ilog2()).ok_or_else(refusal)
}

impl Default for Dft {
    fn default() -> Self {
        static AUTO: LazyLock<Dft> = LazyLock::new(|| Dft::new(&Device::auto()));
        AUTO.clone()
    }
}

impl TwoAdicSubgroupDft<Goldilocks> for Dft {
    type Evaluations = BitReversedMatrixView<HostMatrix>;

    fn dft_batch(&self, matrix: HostMatrix) -> Self::Evaluations {
        self.coset_dft_batch(matrix, Goldilocks::new(1))
    }

    fn coset_dft_batch(&self, matrix: HostMatrix, shift: Goldilocks) -> Self::Evaluations {
        self.resample(matrix, [None, Some((shift.as_canonical_u64(), Order::BitReversed))], 0).bit_reverse_rows()
    }

    fn idft_batch(&self, matrix: HostMatrix) -> HostMatrix {
        self.coset_idft_batch(matrix, Goldilocks::new(1))
    }

    fn coset_idft_batch(&self, matrix: HostMatrix, shift: Goldilocks) -> HostMatrix {
        self.resample(matrix, [Some((shift.as_canonical_u64(), Order::Natural)), None], 0)
    }

    fn coset_lde_batch(&self, matrix: HostMatrix, added_bits: usize, shift: Goldilocks) -> Self::Evaluations {
        let cosets = [(1, Order::Natural), (shift.as_canonical_u64(), Order::BitReversed)].map(Some);
        self.resample(matrix, cosets, added_bits).bit_reverse_rows()
    }
}
