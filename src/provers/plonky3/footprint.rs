//! The device memory that each step of a proof needs, in words, so that a proof that cannot fit is refused before it starts.

use super::backend::{Backend, most_work};
use crate::error::{Error, Result};
use crate::field::Quadratic;
use crate::ops::fri::evaluate::Evaluate;
use crate::ops::fri::grind::Puzzle;
use crate::ops::hash::DIGEST_WORDS;
use crate::ops::merkle::JOINED_WORDS;
use crate::ops::ntt::Resampling;
use std::collections::BTreeSet;

/// This covers the small buffers, such as a hash's constants.
const SPARE_WORDS: usize = 1 << 12;

/// A committed matrix, by the size of its trace.
#[derive(Clone, Copy)]
pub struct Shape {
    pub log_rows: u32,
    pub columns: usize,
    /// The number of points at which it is opened.
    pub points: usize,
}

/// What a step keeps for the rest of the proof, what it takes besides while it runs, and the transforms that it plans.
#[derive(Default)]
pub struct Footprint {
    pub kept: usize,
    pub working: usize,
    pub resamplings: Vec<Resampling>,
}

impl Footprint {
    /// The footprint of this step and then `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.resamplings.extend(next.resamplings);
        Self { kept: self.kept + next.kept, working: self.working.saturating_sub(next.kept).max(next.working), ..self }
    }

    /// The footprint of these resamplings, including a copy of the input that is in work.
    pub fn of_resamplings(resamplings: Vec<Resampling>) -> Self {
        let words = || resamplings.iter().map(Resampling::words);
        let working = words().map(|[input, result]| input + input.saturating_sub(result)).max().unwrap_or(0);
        Self { kept: words().map(|[_, result]| result).sum(), working, resamplings }
    }

    /// The footprint of a tree over matrices of these heights and columns.
    pub fn of_tree(matrices: &[[usize; 2]]) -> Self {
        let height = matrices.iter().map(|[rows, _]| *rows).max().unwrap_or(0);
        let [words, columns] =
            matrices.iter().fold([0; 2], |[words, all], [rows, columns]| [words + rows * columns, all + columns]);
        let is_mixed = matrices.iter().any(|[rows, _]| *rows < height);
        let joined = if matrices.len() > 1 { words.min(JOINED_WORDS.max(columns)) } else { 0 };
        let working = joined + usize::from(is_mixed) * DIGEST_WORDS * height;
        Self { kept: 2 * DIGEST_WORDS * height, working, resamplings: Vec::new() }
    }

    /// The footprint of some LDEs and their tree.
    pub fn of_commitment(extensions: Vec<Resampling>) -> Self {
        let sizes = Vec::from_iter(extensions.iter().map(|extension| [1 << extension.to.log_rows, extension.columns]));
        Self::of_resamplings(extensions).then(Self::of_tree(&sizes))
    }

    /// The footprint of a proof of work.
    pub fn of_work(bits: usize) -> Self {
        Self { working: Puzzle::words(bits as u32), ..Self::default() }
    }
}

impl Backend {
    /// The footprint of opening these matrices, if the inverse distances take `inverse_words`. It fails if FRI cannot take them.
    pub fn opening_footprint(&self, shapes: &[Shape], inverse_words: usize) -> Result<Footprint> {
        let (fri, logs) = (&self.fri, BTreeSet::from_iter(shapes.iter().map(|shape| shape.log_rows)));
        let shortest = *logs.first().ok_or_else(|| Error::Input("an opening needs at least one matrix".into()))?;
        if fri.log_final_poly_len > 0 && shortest as usize <= fri.log_final_poly_len {
            let rule = format!(
                "FRI needs more rows than the 2^{} coefficients of its final polynomial",
                fri.log_final_poly_len
            );
            return Err(Error::Input(format!("a matrix has 2^{shortest} rows, and {rule}")));
        }
        let extensions = logs.iter().map(|&log_rows| self.quotient_extension(log_rows)).collect::<Result<Vec<_>>>()?;
        let mut kept = inverse_words + extensions.iter().flat_map(Resampling::words).sum::<usize>();
        for &Shape { log_rows, columns, points } in shapes {
            let evaluation = Evaluate { rows: 1 << log_rows, columns, height: 0, point: Quadratic::default() };
            kept +=
                points * evaluation.sum_words() + 2 * columns + self.query_words(log_rows + self.log_blowup(), columns);
        }
        let shape = self.fri_shape(logs.iter().copied());
        let mut log_height = shape.index_bits;
        for log_arity in shape.log_arities {
            kept += (2 << log_height) + ((2 * DIGEST_WORDS) << (log_height - log_arity));
            log_height -= log_arity;
            kept += self.query_words(log_height as u32, 2 << log_arity);
        }
        Ok(Footprint { kept, resamplings: extensions, ..Footprint::of_work(most_work(fri)) })
    }

    /// The words for the queries of one matrix: their indices and rows, and their paths with each digest's position.
    fn query_words(&self, log_height: u32, columns: usize) -> usize {
        self.fri.num_queries * (1 + columns + (DIGEST_WORDS + 1) * (log_height as usize + 1))
    }

    /// Fails unless the device has room for a footprint. The message gives what is needed and what is free.
    pub fn require(&self, Footprint { kept, working, resamplings }: Footprint) -> Result<()> {
        self.resampler.require_memory(kept + working + SPARE_WORDS, &resamplings)
    }
}
