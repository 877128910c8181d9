//! How much is worked on at once, and what stays on a device: the fastest choice that the memory allows.

use super::extend::Extender;
use super::forest::Forest;
use super::shape::{Shape, share};
use crate::Device;
use crate::error::{Error, Result};
use crate::ops::hash::rescue::{self, Digest, RATE};
use indicatif::BinaryBytes;

/// A group has about so many words of the trace. The first one's upload is all that no hashing hides.
const GROUP_WORDS: usize = 1 << 21;
/// A launch counts its rows in 32 bits.
const MAX_SWEPT_ROWS: usize = 1 << 31;
const DIGEST_BYTES: u64 = size_of::<Digest>() as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct MemoryPlan {
    /// The first so many are used.
    pub devices: usize,
    /// The columns of a group: a whole partition, or else whole blocks of the sponge.
    pub group: usize,
    /// The cosets of a sweep.
    pub sweep: usize,
    /// Otherwise the coefficients wait on the host, and each sweep uploads them again.
    pub keeps_coefficients: bool,
    /// Whether the row hashes go straight into the tree, which takes one device. Otherwise they go through the host.
    pub keeps_digests: bool,
}

/// What a device has, and what it must have left once the commitment is made.
#[derive(Clone, Copy)]
pub struct Room {
    pub free: u64,
    pub reserve: u64,
}

/// The devices that get work.
fn used<'a>(shape: &Shape, devices: &'a [Device]) -> Result<&'a [Device]> {
    if devices.is_empty() {
        return Err(Error::Input("a commitment needs at least one device".into()));
    }
    let most = if shape.partitions() == 1 { shape.extended_rows() } else { shape.partitions() };
    Ok(&devices[..devices.len().min(most)])
}

/// The widths that a group may have, widest first.
fn groups(shape: &Shape) -> Vec<usize> {
    let widest = (GROUP_WORDS / shape.rows()).max(RATE);
    let blocks = (0..).map(|halvings| (widest.min(shape.part) / RATE) >> halvings).take_while(|&blocks| blocks > 0);
    // A partition that is one group parks no sponges, so it may need less than a narrower one.
    let whole = (shape.part <= widest.max(RATE + rescue::WIDTH)).then_some(shape.part);
    whole.into_iter().chain(blocks.map(|blocks| blocks * RATE).filter(|&group| group < shape.part)).collect()
}

/// The bytes that a plan may count on, for each of these devices. Emulated ones share the host's memory.
pub fn free_memory(device: &Device, devices: usize) -> Result<u64> {
    let usable = device.usable_memory()?;
    Ok(if device.is_gpu() { usable } else { usable.min(crate::device::available_host_memory() / devices as u64) })
}

/// The bytes of the smallest plan. Any opening needs less.
pub fn floor(shape: &Shape, device: &Device) -> Result<u64> {
    let bytes = |group| {
        let plan = MemoryPlan { devices: 1, group, sweep: 1, keeps_coefficients: false, keeps_digests: false };
        Ok(plan.working_bytes(shape) + Extender::bytes(shape, device, group)?)
    };
    let least = groups(shape).into_iter().map(bytes).collect::<Result<Vec<_>>>()?.into_iter().min();
    Ok(least.unwrap_or(0).max(Forest::of(shape).floor()))
}

/// Its [`free_memory`], or a refusal if that is less than the smallest plan for `job` needs.
pub fn require_room(job: &str, needed: u64, device: &Device, devices: usize) -> Result<u64> {
    let free = free_memory(device, devices)?;
    if needed <= free {
        return Ok(free);
    }
    Err(Error::Resource(format!(
        "too little device memory: the smallest plan for {job} needs {} ({needed} bytes), and {} may use {} ({free} bytes)",
        BinaryBytes(needed),
        device.name(),
        BinaryBytes(free),
    )))
}

impl MemoryPlan {
    /// The plan, and each device's room. At least `reserve` bytes stay free afterwards, and enough for any opening.
    pub fn new(shape: &Shape, devices: &[Device], reserve: u64) -> Result<(Self, Vec<Room>)> {
        let devices = used(shape, devices)?;
        let job = format!("2^{} rows of {} words", shape.log_rows, shape.width);
        let room = |device| {
            let reserve = floor(shape, device)?.max(reserve);
            Ok(Room { free: require_room(&job, reserve, device, devices.len())?, reserve })
        };
        let rooms = devices.iter().map(room).collect::<Result<Vec<_>>>()?;
        let transforms = |group| {
            let bytes = devices.iter().map(|device| Extender::bytes(shape, device, group));
            Ok((group, bytes.collect::<Result<Vec<_>>>()?))
        };
        let groups = groups(shape).into_iter().map(transforms).collect::<Result<Vec<_>>>()?;

        let cosets = |device| match shape.partitions() {
            1 => shape.cosets_of(&share(shape.extended_rows(), device, devices.len())).len(),
            _ => shape.blowup(),
        };
        let widest = (0..devices.len()).map(cosets).fold(1, usize::max).min(MAX_SWEPT_ROWS / shape.rows());
        // Hashing hides the transfers of coefficients, but not those of digests.
        let keeping = [(true, true), (true, false), (false, true), (false, false)];
        for (keeps_digests, keeps_coefficients) in keeping.into_iter().filter(|own| !own.0 || devices.len() == 1) {
            for sweep in (0..=widest.next_power_of_two().ilog2()).map(|halvings| widest.div_ceil(1 << halvings)) {
                for (group, transforms) in &groups {
                    let plan = Self { devices: devices.len(), group: *group, sweep, keeps_coefficients, keeps_digests };
                    if rooms.iter().zip(transforms).all(|(room, &transforms)| plan.fits(shape, transforms, *room)) {
                        return Ok((plan, rooms));
                    }
                }
            }
        }
        unreachable!("the last candidates are those of the floor")
    }

    /// The words of a sweep's values, and of its parked sponges after them.
    pub fn work_words(&self, shape: &Shape) -> usize {
        let parked = if self.group < shape.part { shape.hash.parameters().parked_lanes() } else { 0 };
        (self.group + parked) * self.sweep * shape.rows()
    }

    pub fn digest_words(&self, shape: &Shape) -> usize {
        4 * if self.keeps_digests { shape.partitions() * shape.extended_rows() } else { self.sweep * shape.rows() }
    }

    /// The most coefficients that one device may be left with: the others take at least one partition each.
    fn coefficient_bytes(&self, shape: &Shape) -> u64 {
        let partitions = if shape.partitions() == 1 { 1 } else { shape.partitions() + 1 - self.devices };
        let columns = if self.keeps_coefficients { shape.width.min(partitions * shape.part) } else { 0 };
        8 * (columns * shape.rows()) as u64
    }

    /// All that hashing the rows takes, but for the transforms' own.
    fn working_bytes(&self, shape: &Shape) -> u64 {
        let staged = if self.keeps_coefficients { 0 } else { self.group * shape.rows() };
        let words = staged + self.work_words(shape) + self.digest_words(shape);
        8 * words as u64 + self.coefficient_bytes(shape) + rescue::TABLE_BYTES
    }

    fn fits(&self, shape: &Shape, transforms: u64, Room { free, reserve }: Room) -> bool {
        let leaves = DIGEST_BYTES * shape.extended_rows() as u64;
        let merging = leaves + 8 * self.digest_words(shape) as u64 + rescue::TABLE_BYTES;
        let afterwards = if self.keeps_digests { merging.max(2 * leaves + reserve) } else { reserve };
        (self.working_bytes(shape) + transforms).max(self.coefficient_bytes(shape) + afterwards) <= free
    }

    /// The most that waits on the host.
    pub fn host_bytes(&self, shape: &Shape) -> u64 {
        let coefficients = if self.keeps_coefficients { 0 } else { 8 * shape.width * shape.rows() };
        let digests = if self.keeps_digests { 0 } else { (shape.partitions() + 2) * shape.extended_rows() };
        coefficients as u64 + DIGEST_BYTES * digests as u64
    }
}
