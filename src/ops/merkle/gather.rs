//! Fetching scattered digests, or any four words in a row, from a device in one launch.

use crate::error::Result;
use crate::ops::hash::rescue::Digest;
use crate::ops::merkle;
use crate::{Buffer, Device};

/// They are gathered so many at a time, if the device has room.
const MOST: usize = 1 << 14;
/// A position and a digest.
const BYTES_EACH: u64 = 40;

pub struct Gather<'a> {
    device: &'a Device,
    positions: Buffer,
    digests: Buffer,
}

impl<'a> Gather<'a> {
    /// For runs of about `count` positions.
    pub fn new(device: &'a Device, count: usize) -> Result<Self> {
        let Some(own) = device.kernels() else {
            return Ok(Self { device, positions: Buffer::on_host(Vec::new()), digests: Buffer::on_host(Vec::new()) });
        };
        let count = count.min(MOST).min((own.free_memory()? / BYTES_EACH) as usize).max(1);
        Ok(Self { device, positions: device.allocate(count)?, digests: device.allocate(4 * count)? })
    }

    /// The digests at these positions, where those of `leaves` follow those of `nodes`.
    pub fn run(&mut self, [nodes, leaves]: [&Buffer; 2], positions: &[usize]) -> Result<Vec<Digest>> {
        let Some(loader) = self.device.loader() else {
            let [nodes, leaves] = [nodes, leaves].map(|own| own.words().as_chunks().0);
            return Ok(positions
                .iter()
                .map(|&at| *nodes.get(at).unwrap_or_else(|| &leaves[at - nodes.len()]))
                .collect());
        };
        let (kernel, stream) = (loader.kernel("merkle-gather", "gather")?, loader.device.stream()?);
        let (mut digests, most) = (vec![Digest::default(); positions.len()], self.positions.len());
        for (positions, digests) in positions.chunks(most).zip(digests.chunks_mut(most)) {
            self.positions.write(0, &Vec::from_iter(positions.iter().map(|&own| own as u64)))?;
            let launch = merkle::gather_launch(nodes.len() as u64 / 4, positions.len() as u32);
            stream
                .launch(&launch.bind(&kernel, &[leaves, nodes, &self.positions, &self.digests].map(Buffer::memory)))?;
            stream.download(self.digests.memory(), 0, bytemuck::cast_slice_mut(digests))?;
        }
        Ok(digests)
    }
}
