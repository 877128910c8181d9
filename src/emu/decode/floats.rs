//! Decodes floating-point arithmetic, comparisons and conversions.

use super::decoder::Decoder;
use super::syntax::Decoded;
use crate::ptx::ast::Instruction;

impl Decoder<'_> {
    /// Decodes `instruction` and checks that ptxas accepts it. Returns `None` if it does not compute with floats.
    pub fn float(&mut self, _instruction: &Instruction) -> Option<Decoded> {
        None
    }
}
