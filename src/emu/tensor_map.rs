//! Tensor maps: the 128-byte descriptors through which `cp.async.bulk.tensor` copies a box of a tensor.
//!
//! A GPU's driver encodes a map in a format that NVIDIA does not publish. The emulator has a format of its own, so a
//! map must be encoded by the device that will read it.

use crate::ptx::ast::Type;
use bytemuck::{Pod, Zeroable};

/// The size of an encoded map.
pub const BYTES: usize = 128;
/// A box moves in chunks of this many bytes.
pub const CHUNK: u64 = 16;
/// The most dimensions that a tensor may have.
pub const MAX_RANK: usize = 5;
/// The first word of a map that the emulator has encoded.
const MAGIC: u32 = u32::from_le_bytes(*b"tmap");

/// The type of a tensor's elements. The numbers are those of the driver's `CUtensorMapDataType`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    U8 = 0,
    U16 = 1,
    U32 = 2,
    S32 = 3,
    U64 = 4,
    S64 = 5,
    F32 = 7,
    F64 = 8,
}

impl Element {
    /// Every type, with its name in PTX.
    pub const ALL: [(&str, Self); 8] = [
        ("u8", Self::U8),
        ("u16", Self::U16),
        ("u32", Self::U32),
        ("s32", Self::S32),
        ("u64", Self::U64),
        ("s64", Self::S64),
        ("f32", Self::F32),
        ("f64", Self::F64),
    ];

    pub fn ty(self) -> Type {
        let name = Self::ALL.into_iter().find(|(_, element)| *element == self).map(|(name, _)| name);
        name.and_then(Type::named).expect("every element has a type in PTX")
    }

    pub fn bytes(self) -> u64 {
        self.ty().bytes()
    }
}

/// A tensor in global memory and the box that one copy moves, as `cuTensorMapEncodeTiled` takes them. Each list starts
/// with the dimension whose elements are adjacent in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorMap {
    pub element: Element,
    /// The address of the tensor's first element.
    pub address: u64,
    /// The number of elements along each dimension.
    pub sizes: Vec<u64>,
    /// The distance in bytes between neighbours along each dimension but the first.
    pub strides: Vec<u64>,
    /// The number of elements that the box spans along each dimension.
    pub box_sizes: Vec<u32>,
    /// Along each dimension, a copy takes one element in this many.
    pub element_strides: Vec<u32>,
    /// The width in bytes of the pattern that permutes the box's 16-byte chunks in shared memory: 32, 64 or 128. It is
    /// 0 if they stay in order.
    pub swizzle: u32,
    /// Whether L2 fetches the whole of each 128-byte line that a copy reads part of. This changes only the speed.
    pub fetches_lines: bool,
}

/// The emulator's format.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Encoded {
    magic: u32,
    element: u8,
    rank: u8,
    swizzle: u16,
    address: u64,
    sizes: [u64; MAX_RANK],
    strides: [u64; MAX_RANK - 1],
    box_sizes: [u32; MAX_RANK],
    element_strides: [u32; MAX_RANK],
}

impl TensorMap {
    /// Fails, with the reason, if the driver would refuse this map.
    pub fn check(&self) -> Result<(), String> {
        let rank = self.sizes.len();
        let row_bytes = self.box_sizes.first().map_or(0, |&size| u64::from(size) * self.element.bytes());
        let reason = if !(1..=MAX_RANK).contains(&rank) {
            "a tensor has from 1 to 5 dimensions"
        } else if [self.strides.len() + 1, self.box_sizes.len(), self.element_strides.len()] != [rank; 3] {
            "the box and the element strides need a number for each dimension, and the strides one fewer"
        } else if !self.address.is_multiple_of(16) {
            "the tensor must start at a multiple of 16 bytes"
        } else if self.sizes.iter().any(|size| !(1..=1 << 32).contains(size)) {
            "each size must be from 1 to 2^32"
        } else if self.strides.iter().any(|&stride| stride % 16 != 0 || stride >= 1 << 40) {
            "each stride must be a multiple of 16 bytes, and below 2^40"
        } else if self.box_sizes.iter().any(|size| !(1..=256).contains(size)) {
            "each side of the box must be from 1 to 256 elements"
        } else if !row_bytes.is_multiple_of(16) {
            "the first side of the box must be a multiple of 16 bytes"
        } else if self.element_strides.iter().any(|stride| !(1..=8).contains(stride)) {
            "each element stride must be from 1 to 8"
        } else if ![0, 32, 64, 128].contains(&self.swizzle) {
            "the swizzle must be 0, 32, 64 or 128 bytes"
        } else if self.swizzle != 0 && row_bytes > self.swizzle.into() {
            "the first side of the box must be no wider than the swizzle"
        } else {
            return Ok(());
        };
        Err(reason.to_owned())
    }

    /// Fails if the hardware cannot copy the box whose first element has the coordinates `corner`. `loads` is true for
    /// a copy to shared memory.
    pub fn check_corner(&self, corner: &[i32], loads: bool) -> Result<(), String> {
        if corner.len() != self.sizes.len() {
            Err(format!("the tensor has {} dimensions, not {}", self.sizes.len(), corner.len()))
        } else if i64::from(corner[0]) * self.element.bytes() as i64 % CHUNK as i64 != 0 {
            Err(format!("the box's first coordinate, {}, must be a multiple of {CHUNK} bytes", corner[0]))
        } else if !loads && corner.iter().any(|&coordinate| coordinate < 0) {
            Err(format!("a box that is stored cannot have negative coordinates, as {corner:?} has"))
        } else {
            Ok(())
        }
    }

    /// The number of chunks that a copy takes along the first dimension, and the number of elements along each other.
    fn counts(&self) -> impl Iterator<Item = u64> {
        let counts = self.box_sizes.iter().zip(&self.element_strides).map(|(size, &step)| size.div_ceil(step).into());
        std::iter::once(u64::from(self.box_sizes[0]) * self.element.bytes() / CHUNK).chain(counts.skip(1))
    }

    /// The bytes that one copy moves.
    pub fn box_bytes(&self) -> u64 {
        CHUNK * self.counts().product::<u64>()
    }

    /// For each chunk of the box at `corner`: its address in a box that starts at the shared address `start`, its
    /// address in global memory, and how many of its bytes lie inside the tensor.
    pub fn chunks(&self, corner: &[i32], start: u64) -> impl Iterator<Item = (u64, u64, u32)> {
        let (counts, element) = (Vec::from_iter(self.counts()), self.element.bytes());
        // A row that is narrower than the swizzle is padded to that width.
        let (pitch, mask) =
            ((counts[0] * CHUNK).max(self.swizzle.into()), u64::from(self.swizzle).saturating_sub(CHUNK));
        (0..self.box_bytes() / CHUNK).map(move |chunk| {
            let (row, in_row) = (chunk / counts[0], chunk % counts[0] * CHUNK);
            let offset = i64::from(corner[0]) * element as i64 + in_row as i64;
            let mut inside =
                if offset < 0 { 0 } else { (self.sizes[0] * element).saturating_sub(offset as u64).min(CHUNK) };
            let (mut address, mut rest) = (self.address.wrapping_add_signed(offset), row);
            for axis in 1..counts.len() {
                let index =
                    i64::from(corner[axis]) + (rest % counts[axis]) as i64 * i64::from(self.element_strides[axis]);
                inside = if (index as u64) < self.sizes[axis] { inside } else { 0 };
                address = address.wrapping_add((index as u64).wrapping_mul(self.strides[axis - 1]));
                rest /= counts[axis];
            }
            // The swizzle XORs the number of a 128-byte line into the number of the chunk within it.
            let place = start + row * pitch + in_row;
            (place ^ (place >> 3 & mask), address, inside as u32)
        })
    }

    /// The bytes that stand for this map on the emulator. It must have passed [`Self::check`].
    pub fn encode(&self) -> [u8; BYTES] {
        fn padded<T: Copy + Default, const N: usize>(list: &[T]) -> [T; N] {
            std::array::from_fn(|index| list.get(index).copied().unwrap_or_default())
        }
        bytemuck::cast(Encoded {
            magic: MAGIC,
            element: self.element as u8,
            rank: self.sizes.len() as u8,
            swizzle: self.swizzle as u16,
            address: self.address,
            sizes: padded(&self.sizes),
            strides: padded(&self.strides),
            box_sizes: padded(&self.box_sizes),
            element_strides: padded(&self.element_strides),
        })
    }

    /// The map that `bytes` stand for, or `None` if the emulator did not encode them.
    pub fn decode(bytes: [u8; BYTES]) -> Option<Self> {
        let encoded: Encoded = bytemuck::cast(bytes);
        let rank = usize::from(encoded.rank);
        let map = Self {
            element: Element::ALL.into_iter().find(|(_, element)| *element as u8 == encoded.element)?.1,
            address: encoded.address,
            sizes: encoded.sizes.get(..rank)?.to_vec(),
            strides: encoded.strides.get(..rank.checked_sub(1)?)?.to_vec(),
            box_sizes: encoded.box_sizes[..rank].to_vec(),
            element_strides: encoded.element_strides[..rank].to_vec(),
            swizzle: encoded.swizzle.into(),
            fetches_lines: false,
        };
        (encoded.magic == MAGIC && map.check().is_ok()).then_some(map)
    }
}
