//! Which parts of a job's buffers a proof treats as unknown, and which values they may hold.

use super::interval::Interval;
use crate::lab::catalog::{Job, Role, Unknown, Values};
use std::ops::Range;

/// The width of a buffer's elements, and the values that each of them may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Elements {
    /// The width of an element: 32 or 64.
    pub bits: u8,
    pub range: Interval,
}

impl Elements {
    /// Any bits at all.
    pub const ANY: Self = Self { bits: 32, range: Interval::new(0, u32::MAX as i128) };
    /// Goldilocks elements below p.
    pub const CANONICAL: Self = Self { bits: 64, range: Interval::new(0, crate::field::P as i128 - 1) };
}

/// Part of a buffer whose actual contents the proof ignores. The proof covers all contents that `elements` allows.
#[derive(Clone, Debug)]
pub struct Assumption {
    /// The index of the buffer in the job.
    pub buffer: usize,
    /// The range may run past the buffer's end.
    pub bytes: Range<u64>,
    pub elements: Elements,
}

impl Assumption {
    /// An assumption about all of a buffer.
    pub fn whole(buffer: usize, elements: Elements) -> Self {
        Self { buffer, bytes: 0..u64::MAX, elements }
    }

    /// The assumptions of a job's proof. A later one overrides an earlier one, and they come in this order:
    ///
    /// 1. Every buffer that is not `const` may hold anything.
    /// 2. `constants` are the unknown parts of `const` buffers.
    /// 3. `by_buffer` has the user's `--assume` options, each with the index of a buffer. One without elements names a
    ///    work counter, which keeps its actual contents.
    ///
    /// The module's variables, and so the job's symbols, always keep their actual contents.
    pub fn for_job(job: &Job, constants: Vec<Unknown>, by_buffer: &[(usize, Option<Elements>)]) -> Vec<Self> {
        let data = (0..job.buffers.len()).filter(|&index| job.buffers[index].role != Role::Const);
        let mut all = Vec::from_iter(data.map(|index| Self::whole(index, Elements::ANY)));
        all.extend(constants.into_iter().map(Self::from));
        for &(buffer, elements) in by_buffer {
            match elements {
                Some(elements) => all.push(Self::whole(buffer, elements)),
                None => all.retain(|assumption| assumption.buffer != buffer),
            }
        }
        all
    }
}

impl From<Unknown> for Assumption {
    fn from(Unknown { buffer, bytes, values }: Unknown) -> Self {
        let elements = match values {
            Values::Any => Elements::ANY,
            Values::Canonical => Elements::CANONICAL,
        };
        Self { buffer, bytes, elements }
    }
}
