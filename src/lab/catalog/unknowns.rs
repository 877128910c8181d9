//! The memory that a proof of ranges takes as unknown.

use super::{BuiltIn, Role, Setup};
use crate::field::P;
use crate::lab::bounds::{Elements, Interval};
use crate::ops::hash::rescue::TABLE_BYTES;
use crate::ops::ntt::Schedule;
use std::ops::Range;

pub const CANONICAL: Elements = Elements { bits: 64, range: Interval::new(0, P as i128 - 1) };

/// Some bytes of the buffer of one argument, which is counted from 0.
#[derive(Clone, Debug)]
pub struct Unknown {
    pub argument: usize,
    pub bytes: Range<u64>,
    pub elements: Elements,
}

impl Unknown {
    pub fn whole(argument: usize, elements: Elements) -> Self {
        Self { argument, bytes: 0..u64::MAX, elements }
    }

    /// The twiddles among the tables of the pass kernel. The rest of those are addresses.
    pub fn factors(program: &Schedule) -> Vec<Self> {
        program.factors().into_iter().map(|bytes| Self { argument: 3, bytes, elements: CANONICAL }).collect()
    }
}

impl Setup {
    /// Every buffer that is not `const` may hold anything.
    pub fn unknowns(&self) -> Vec<Unknown> {
        let data =
            self.arguments.iter().enumerate().filter(|(_, given)| given.role.is_some_and(|role| role != Role::Const));
        data.map(|(argument, _)| Unknown::whole(argument, Elements::ANY)).collect()
    }
}

impl BuiltIn {
    /// The factors among its tables, in a launch over so many words.
    pub fn unknown_tables(self, words: usize, multiprocessors: u32) -> Vec<Unknown> {
        match self {
            Self::Ntt1024(..) => vec![Unknown::whole(2, Elements::ANY)],
            Self::Transform(transform) => Unknown::factors(&transform.program(words, multiprocessors)),
            // The constants and the dense matrix. The 12 small entries of the circulant one come last.
            Self::Rescue(..) | Self::Merkle(..) => {
                vec![Unknown { argument: 2, bytes: 0..TABLE_BYTES - 12 * 4, elements: Elements::ANY }]
            }
            Self::Ntt32 | Self::Gather | Self::Scale | Self::Field(..) => Vec::new(),
        }
    }
}
