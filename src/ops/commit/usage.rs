//! The public account of a device's work.

use crate::Device;
use crate::device::Meter;
use std::sync::atomic::Ordering::Relaxed;

/// What one device did for a [`Commitment`](crate::Commitment), or, from [`Device::usage`], since it was opened.
///
/// On a GPU the transfers overlap with the kernels, so the times may add up to more than the whole.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The device's name.
    pub device: String,
    /// The numbers of the partitions of which the device hashed some or all rows.
    pub partitions: Vec<usize>,
    /// When the device began its share of the rows, in seconds from the start of the commitment.
    pub started: f64,
    /// When the device had hashed its last row, in seconds from the start of the commitment. The tree is built later.
    /// For a commitment that was enqueued, this is when the last row had been enqueued.
    pub ended: f64,
    /// The time of the uploads, including the host's work to collect each column of the trace. For a trace on the
    /// device, this is the time to collect the columns there.
    pub upload_seconds: f64,
    /// The time of the inverse NTTs, which turn the trace into coefficients.
    pub interpolate_seconds: f64,
    /// The time of the NTTs that evaluate the coefficients on the cosets of the LDE.
    pub extend_seconds: f64,
    /// The time to hash the partitions of each row, and to merge their digests into a leaf.
    pub hash_seconds: f64,
    /// The time to build the device's part of the Merkle tree.
    pub tree_seconds: f64,
    /// The time of the downloads, including the host's work to rearrange the data.
    pub download_seconds: f64,
    /// The permutations of the hash that the device computed, for both the rows and the tree.
    pub permutations: u64,
    /// The bytes copied from the host to the device. This is 0 on the CPU.
    pub uploaded_bytes: u64,
    /// The bytes copied from the device to the host. This is 0 on the CPU.
    pub downloaded_bytes: u64,
    /// The most device memory that was allocated at one time. This is 0 on the CPU, where it is not counted.
    pub peak_bytes: u64,
}

impl Usage {
    /// Sets the three counts of bytes to those of `meter`.
    pub(super) fn with_bytes_of(self, meter: &Meter) -> Self {
        let [uploaded_bytes, downloaded_bytes, peak_bytes] =
            [&meter.uploaded, &meter.downloaded, &meter.peak].map(|bytes| bytes.load(Relaxed));
        Self { uploaded_bytes, downloaded_bytes, peak_bytes, ..self }
    }
}

impl Device {
    /// The device's name, the bytes that this library has copied to and from it, and the most that its buffers have
    /// taken at one time. These cover all its handles since it was opened. The other fields are zero.
    pub fn usage(&self) -> Usage {
        Usage { device: self.name(), ..Usage::default() }.with_bytes_of(&self.meter)
    }
}
