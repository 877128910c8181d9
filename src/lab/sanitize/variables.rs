//! Keeps each access within the variable that it was meant for.
//!
//! The machine only checks that an access lies within its state space. With `Options::bound_variables`, a pointer into
//! shared, local, constant or parameter memory has its variable's [tag](TAG_SHIFT), and global variables lie far apart.
//! So `a[32]` is out of bounds even if another variable follows the 32 elements of `a`.
//!
//! The checker knows only the variables that the PTX declares. nvcc joins all of a function's local arrays into one,
//! and a kernel that divides its dynamic shared memory into arrays has only one variable there.

use crate::emu::program::{Home, TAG_SHIFT};
use crate::emu::spelling::spelled;
use crate::emu::{Access, FaultKind, Global, Grid, Location, Problem, Touch};
use crate::ptx::ast::Space;

/// The variables of one launch.
pub struct Variables<'a> {
    grid: &'a Grid,
    global: &'a Global,
    /// The variables of each state space, in the order of their addresses and so of their tags.
    by_space: [Vec<&'a Home>; Space::ALL.len()],
    /// The addresses of global memory in which an access is meant for one of the module's variables.
    globals: std::ops::Range<u64>,
}

impl<'a> Variables<'a> {
    pub fn new(grid: &'a Grid, global: &'a Global) -> Self {
        let homes = &grid.program.layout.homes;
        let by_space = Space::ALL.map(|space| Vec::from_iter(homes.iter().filter(|home| home.space == space)));
        let start = by_space[Space::Global as usize].first().map_or(0, |home| grid.address(home));
        Self { grid, global, by_space, globals: start..start + grid.program.layout.bytes[Space::Global as usize] }
    }

    /// An address as it would be in the first frame of local memory.
    fn in_first_frame(&self, space: Space, address: i64) -> i64 {
        let frame_bytes = self.grid.program.layout.frame_bytes.filter(|_| space == Space::Local);
        frame_bytes.map_or(address, |bytes| address % bytes as i64)
    }

    /// The last variable that starts at or before a location, and the first that starts after it.
    fn around(&self, Location { space, address }: Location) -> [Option<&'a Home>; 2] {
        let address = if space == Space::Shared { self.grid.placement.split(address).1 } else { address };
        let (homes, address) = (&self.by_space[space as usize], self.in_first_frame(space, address as i64) as u64);
        let after = homes.partition_point(|home| self.grid.address(home) <= address);
        [after.wrapping_sub(1), after].map(|index| homes.get(index).copied())
    }

    /// The address at which the variable or the buffer that holds `at` starts.
    pub fn start(&self, at: Location) -> u64 {
        if at.space == Space::Global && !self.globals.contains(&at.address) {
            return self.global.buffer(at.address).map_or(0, |buffer| buffer.address());
        }
        self.around(at)[0].map_or(0, |home| self.grid.address(home))
    }

    /// The variable that an access with a tag, or among the global variables, was meant for, and its offset there.
    fn meant(&self, &Access { at, pointer, .. }: &Access) -> Option<(&'a Home, i64)> {
        if at.space == Space::Global {
            let offsets = self.around(at).into_iter().flatten();
            let offsets = offsets.map(|home| (home, at.address as i64 - self.grid.address(home) as i64));
            return offsets.min_by_key(|&(home, offset)| (-offset).max(offset - home.bytes as i64));
        }
        // A pointer to just before the first variable has borrowed from its tag, so round the tag to the nearest.
        let tag = pointer.wrapping_add(1 << (TAG_SHIFT - 1)) >> TAG_SHIFT;
        let home =
            self.by_space[at.space as usize].get(tag.saturating_sub(1) as usize).filter(|home| home.tag == tag)?;
        let address = i64::from(pointer.wrapping_sub(tag << TAG_SHIFT) as i32);
        Some((home, self.in_first_frame(at.space, address) - home.offset as i64))
    }

    /// Fails if an access leaves its variable. The machine checks the accesses that belong to none.
    #[inline(always)]
    pub fn check(&self, access: &Access) -> Result<(), Box<Problem>> {
        let Access { at, pointer, bytes, .. } = *access;
        let has_variable =
            if at.space == Space::Global { self.globals.contains(&at.address) } else { pointer >> TAG_SHIFT != 0 };
        if !has_variable || bytes == 0 {
            return Ok(());
        }
        let size = |home: &Home| if home.bytes == 0 { self.grid.geometry.shared_bytes } else { home.bytes };
        match self.meant(access) {
            Some((home, offset)) if offset >= 0 && offset as u64 + bytes <= size(home) => Ok(()),
            meant => refuse(access, meant.map(|(home, offset)| (&*home.name, offset, size(home)))),
        }
    }
}

/// The fault of an access, given the name of its variable, its offset there and the variable's size.
#[cold]
fn refuse(
    &Access { lane, at, pointer, bytes, touch, .. }: &Access,
    meant: Option<(&str, i64, u64)>,
) -> Result<(), Box<Problem>> {
    let verb = if matches!(touch, Touch::Read | Touch::StrongRead | Touch::CopyFrom) { "read" } else { "write" };
    let place = match meant {
        Some((name, offset, size)) => {
            format!("offset {offset} of the {} variable `{}`, which has {size} bytes", at.space.name(), spelled(name))
        }
        None => format!("{} address {pointer:#x}: no variable lies there", at.space.name()),
    };
    FaultKind::OutOfBounds.at(lane, format!("a {verb} of {bytes} bytes at {place}"))
}
