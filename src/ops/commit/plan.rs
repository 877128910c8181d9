//! Chooses how much of the LDE is computed at a time and what stays on a device: the fastest way that fits in memory.

use super::extend::Extender;
use super::forest::Forest;
use super::room::{Room, require_room};
use super::shape::{Shape, share};
use super::transfer::LINE_WORDS;
use crate::Device;
use crate::error::{Error, Result};
use crate::ops::hash::{DIGEST_BYTES, DIGEST_WORDS};

/// A group has at most about this many words of the trace. It is small because the first group's upload adds to the
/// time. Later uploads overlap with hashing.
const GROUP_WORDS: usize = 1 << 21;
/// A partition of up to this many columns may be one group, however long the trace is. It then needs no saved sponge
/// state, so it may take less memory than a narrower group would.
const NARROW_PARTITION: usize = 20;
/// The most rows in a sweep, since a kernel counts its rows in 32 bits.
const MAX_SWEPT_ROWS: usize = 1 << 31;

/// The issue slots that an H100 spends on each element of an LDE, apart from hashing it.
const EXTENSION_SLOTS: f64 = 650.0;
/// Gathering the groups of a row-major trace takes the host twice as long as uploading it whole. An H100 has this many
/// issue slots in the extra time, for each word of the trace.
const GATHER_SLOTS: f64 = 11000.0;

/// How a commitment is split up to fit in memory. The root does not depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct MemoryPlan {
    /// How many devices are used, from the start of the list.
    pub devices: usize,
    /// The columns in a group: either a whole partition, or a multiple of the hash's block.
    pub group: usize,
    /// The cosets in a sweep.
    pub sweep: usize,
    /// Whether the coefficients stay on the device. If not, they move to the host, and each sweep uploads them again.
    pub keeps_coefficients: bool,
    /// Whether the rows' digests stay on the device for the tree, which needs there to be only one device. If not, they
    /// go through the host.
    pub keeps_digests: bool,
}

/// The numbers of columns that a group may have, largest first.
fn group_widths(shape: &Shape) -> Vec<usize> {
    let (block, partition) = (shape.hash.function().block_words(), shape.partition_width);
    let widest = (GROUP_WORDS / shape.rows()).max(block).max(LINE_WORDS);
    let whole = (partition <= widest.max(NARROW_PARTITION)).then_some(partition);
    let blocks = (0..).map(|halvings| (widest.min(partition) / block) >> halvings).take_while(|&count| count > 0);
    whole.into_iter().chain(blocks.map(|count| count * block).filter(|&group| group < partition)).collect()
}

/// The least device memory, in bytes, with which the commitment can be made. It is enough for any opening too.
pub fn floor(shape: &Shape, device: &Device) -> Result<u64> {
    let bytes = |group| {
        let plan = MemoryPlan { devices: 1, group, sweep: 1, keeps_coefficients: false, keeps_digests: false };
        Ok(plan.working_bytes(shape) + Extender::bytes(shape, device, group)?)
    };
    let least = group_widths(shape).into_iter().map(bytes).collect::<Result<Vec<_>>>()?.into_iter().min();
    Ok(least.unwrap_or(0).max(Forest::of(shape).floor()))
}

impl MemoryPlan {
    /// Chooses the plan, and returns it with the room of each device that it uses. After the commitment each device has
    /// at least `reserve` bytes free, and enough for any opening.
    pub fn new(shape: &Shape, devices: &[Device], reserve: u64) -> Result<(Self, Vec<Room>)> {
        if devices.is_empty() {
            return Err(Error::Input("a commitment needs at least one device".into()));
        }
        let most_devices = match shape.partitions() {
            _ if shape.keeps_lde => 1,
            1 => shape.extended_rows(),
            partitions => partitions,
        };
        let lde =
            if shape.keeps_lde { (shape.extended_rows() as u64 * shape.width as u64).saturating_mul(8) } else { 0 };
        let devices = &devices[..devices.len().min(most_devices)];
        let work = format!("2^{} rows of {} words", shape.log_rows, shape.width);
        let room = |device| {
            let reserve = floor(shape, device)?.max(reserve);
            Ok(Room { free: require_room(&work, reserve.saturating_add(lde), device, devices.len())? - lde, reserve })
        };
        let rooms = devices.iter().map(room).collect::<Result<Vec<_>>>()?;
        let with_ntt_bytes = |group| {
            let bytes = devices.iter().map(|device| Extender::bytes(shape, device, group));
            Ok((group, bytes.collect::<Result<Vec<_>>>()?))
        };
        let groups = group_widths(shape).into_iter().map(with_ntt_bytes).collect::<Result<Vec<_>>>()?;

        let coset_count = |device| match shape.partitions() {
            1 => shape.cosets_of(&share(shape.extended_rows(), device, devices.len())).len(),
            _ => shape.blowup(),
        };
        let widest = (0..devices.len()).map(coset_count).fold(1, usize::max).min(MAX_SWEPT_ROWS / shape.rows());
        // Keeping the digests matters most: transfers of coefficients overlap with hashing, but those of digests do
        // not.
        let choices = [(true, true), (true, false), (false, true), (false, false)];
        for (keeps_digests, keeps_coefficients) in choices.into_iter().filter(|choice| !choice.0 || devices.len() == 1)
        {
            for sweep in (0..=widest.next_power_of_two().ilog2()).map(|halvings| widest.div_ceil(1 << halvings)) {
                for (group, ntt_bytes) in &groups {
                    let plan = Self { devices: devices.len(), group: *group, sweep, keeps_coefficients, keeps_digests };
                    if rooms.iter().zip(ntt_bytes).all(|(room, &ntt_bytes)| plan.fits(shape, ntt_bytes, *room)) {
                        return Ok((plan, rooms));
                    }
                }
            }
        }
        unreachable!("the last candidates are the plans that `floor` measures, and every device has that much")
    }

    /// Whether a row-major trace should be uploaded whole before any work on it. That is faster than gathering each
    /// group on the host if the device has too little work to hide the gathering.
    pub fn uploads_whole(&self, shape: &Shape, device: &Device, room: Room) -> Result<bool> {
        let function = shape.hash.function();
        let hash_slots = function.kernels().cost().issue_slots() / function.block_words() as f64;
        let is_faster =
            self.group < shape.width && (EXTENSION_SLOTS + hash_slots) * (shape.blowup() as f64) < GATHER_SLOTS;
        let trace_bytes = 8 * (shape.width * shape.rows()) as u64;
        let fits = || Ok(self.fits(shape, Extender::bytes(shape, device, self.group)? + trace_bytes, room));
        if is_faster && self.keeps_digests && device.kernels().is_some() { fits() } else { Ok(false) }
    }

    /// The words of the work buffer, which holds a group's values on a sweep's cosets and then any saved sponge states.
    pub fn work_words(&self, shape: &Shape) -> usize {
        let is_split = self.group < shape.partition_width;
        let saved = if is_split { shape.hash.function().saved_words(shape.partition_width) } else { 0 };
        (self.group + saved) * self.sweep * shape.rows()
    }

    /// The words of the digest buffer, which holds all the digests if they are kept, and otherwise one sweep's.
    pub fn digest_words(&self, shape: &Shape) -> usize {
        let all = shape.partitions() * shape.extended_rows();
        DIGEST_WORDS * if self.keeps_digests { all } else { self.sweep * shape.rows() }
    }

    /// The most bytes of coefficients that one device may keep, given that every other takes at least one partition.
    fn coefficient_bytes(&self, shape: &Shape) -> u64 {
        let partitions = if shape.partitions() == 1 { 1 } else { shape.partitions() + 1 - self.devices };
        let columns = if self.keeps_coefficients { shape.width.min(partitions * shape.partition_width) } else { 0 };
        8 * (columns * shape.rows()) as u64
    }

    /// The device memory in use while the rows are hashed, not counting the NTTs' tables and scratch memory.
    fn working_bytes(&self, shape: &Shape) -> u64 {
        let uploaded = if self.keeps_coefficients { 0 } else { self.group * shape.rows() };
        let words = uploaded + self.work_words(shape) + self.digest_words(shape);
        8 * words as u64 + self.coefficient_bytes(shape) + shape.hash.function().table_bytes()
    }

    /// Whether the plan fits a device, both while the rows are hashed and afterwards.
    fn fits(&self, shape: &Shape, ntt_bytes: u64, Room { free, reserve }: Room) -> bool {
        let leaves = DIGEST_BYTES * shape.extended_rows() as u64;
        let merging = leaves + 8 * self.digest_words(shape) as u64 + shape.hash.function().table_bytes();
        let afterwards = if self.keeps_digests { merging.max(2 * leaves + reserve) } else { reserve };
        (self.working_bytes(shape) + ntt_bytes).max(self.coefficient_bytes(shape) + afterwards) <= free
    }

    /// The most host memory that the plan needs, for whatever does not stay on the devices.
    pub fn host_bytes(&self, shape: &Shape) -> u64 {
        let coefficients = if self.keeps_coefficients { 0 } else { 8 * shape.width * shape.rows() };
        let digests = if self.keeps_digests { 0 } else { (shape.partitions() + 2) * shape.extended_rows() };
        coefficients as u64 + DIGEST_BYTES * digests as u64
    }
}
