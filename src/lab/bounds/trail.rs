//! Remembers where each term was made, so that a failure can show how its range grew.

use super::interval::Interval;
use super::terms::{Kind, Term, Terms};

/// A long trail is cut down to this many of its oldest instructions, and [`NEWEST`] of its newest.
const OLDEST: usize = 4;
const NEWEST: usize = 12;

/// For each term: the site that first made it, or 0. For a term from memory or a shuffle, also the term that was sent.
#[derive(Default)]
pub struct Origins(Vec<(u32, Option<Term>)>);

impl Origins {
    /// Records `site` as the origin of a term, unless the term has one already.
    pub fn note(&mut self, Term(term): Term, site: u32, source: Option<Term>) {
        self.0.resize(self.0.len().max(term as usize + 1), (0, None));
        if self.0[term as usize].0 == 0 {
            self.0[term as usize] = (site, source);
        }
    }

    /// The site that made a term, or else the one that made the value that it is a part of.
    pub fn site_of(&self, terms: &Terms, mut term: Term) -> Option<u32> {
        loop {
            match self.0.get(term.0 as usize) {
                Some(&(site @ 1.., _)) => return Some(site),
                _ if terms[term].kind == Kind::Leaf => return None,
                _ => term = terms[term].operands.into_iter().filter(|&operand| terms.known(operand).is_none()).max()?,
            }
        }
    }

    /// Traces a term back through its widest operand, until it reaches an input or an instruction that cut the range
    /// down. Returns the sites on the way, oldest first, each with its result's range.
    pub fn trail(&self, terms: &Terms, mut term: Term) -> Vec<(u32, Interval)> {
        let mut trail = Vec::new();
        loop {
            let (node, (site, source)) = (terms[term], self.0.get(term.0 as usize).copied().unwrap_or_default());
            trail.push((site, node.range));
            let operands = node.operands.into_iter().filter(|&operand| terms.known(operand).is_none());
            let earlier = match node.kind {
                Kind::Leaf => source,
                Kind::And | Kind::Opaque(_) => None,
                _ if terms.is_remainder(term) => (site == 0).then_some(node.operands[0]),
                // The wider factor usually comes from a table, so follow the narrower one.
                Kind::Product => operands.min_by_key(|&operand| terms[operand].range.magnitude()),
                _ => operands.max_by_key(|&operand| terms[operand].range.magnitude()),
            };
            let Some(earlier) = earlier else { break };
            term = earlier;
        }
        trail.retain(|&(site, _)| site != 0);
        if trail.len() > NEWEST + OLDEST {
            trail.drain(NEWEST..trail.len() - OLDEST);
        }
        trail.reverse();
        trail
    }
}
