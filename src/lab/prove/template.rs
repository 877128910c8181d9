//! Compiles the terms of one thread into a list of field operations. Threads that run the same code share one list.

use super::expansion::sources;
use super::lemmas::{Lemma, Lemmas, as_choice};
use crate::field::{P, inverse, mul, residue};
use crate::lab::bounds::{Kind, Term, Terms};
use num_bigint::BigInt;
use num_integer::Integer;
use rustc_hash::FxHashMap;

/// One operation. Its operands are the indices of earlier ones.
#[derive(Clone, Copy)]
pub enum Operation {
    /// A variable that nothing is known about.
    Atom,
    /// A value that comes from outside the thread.
    Import,
    Constant(u64),
    Sum(u32, u32),
    Difference(u32, u32),
    Scaled(u32, u64),
    Product(u32, u32),
    /// A product whose first factor has few values.
    Choice(u32, u32),
}

/// What a template is made from.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The terms whose values the thread receives, in the order in which it does.
    pub imports: Vec<Term>,
    /// The terms whose values are wanted, sorted.
    pub wanted: Vec<Term>,
}

/// The operations are sorted by the last import that they need. So the operations up to any one can be done as soon as the
/// thread has really computed that one.
#[derive(Default)]
pub struct Template {
    pub operations: Vec<Operation>,
    /// The term that each operation computes, or helps to.
    pub terms: Vec<Term>,
    /// The operation that gives the value of each wanted term, and of each import that is used.
    pub slots: FxHashMap<Term, u32>,
}

fn modulo_p(value: &BigInt) -> u64 {
    value.mod_floor(&P.into()).try_into().expect("it is below p")
}

impl Template {
    pub fn new(terms: &Terms, lemmas: &Lemmas, Signature { imports, wanted }: &Signature) -> Self {
        // For each term that is needed, 1 plus the number of imports that must have arrived. Later it is the term's slot.
        let (mut numbers, mut is_import) = (vec![0u32; terms.len()], vec![false; terms.len()]);
        imports.iter().for_each(|import| is_import[import.0 as usize] = true);
        let sources = |term: Term| if is_import[term.0 as usize] { &[] } else { sources(terms, lemmas, term) };
        let (mut pending, mut order) = (wanted.clone(), Vec::new());
        while let Some(term) = pending.pop() {
            if std::mem::replace(&mut numbers[term.0 as usize], 1) == 0 {
                pending.extend(sources(term));
                order.push(term);
            }
        }
        let used = Vec::from_iter(imports.iter().copied().filter(|import| numbers[import.0 as usize] != 0));
        used.iter().zip(2..).for_each(|(import, number)| numbers[import.0 as usize] = number);
        order.sort_unstable();
        for &term in &order {
            let latest = sources(term).iter().chain([&term]).map(|source| numbers[source.0 as usize]).max();
            numbers[term.0 as usize] = latest.expect("the list has the term");
        }
        order.sort_by_key(|term| numbers[term.0 as usize]);

        let mut template = Self::default();
        for term in order {
            let slot = |term: Term| numbers[term.0 as usize];
            let operation = match terms.known(term) {
                _ if is_import[term.0 as usize] => Operation::Import,
                Some(value) => Operation::Constant(residue(value)),
                None if let Some(lemma) = lemmas.proved.get(&term) => template.of_lemma(term, lemma, slot),
                None => of_node(terms, term, slot),
            };
            numbers[term.0 as usize] = template.push(term, operation);
        }
        template.slots = wanted.iter().chain(&used).map(|&term| (term, numbers[term.0 as usize])).collect();
        template
    }

    fn push(&mut self, term: Term, operation: Operation) -> u32 {
        self.operations.push(operation);
        self.terms.push(term);
        self.terms.len() as u32 - 1
    }

    /// Appends all the operations of a lemma but the last, which it returns.
    fn of_lemma(&mut self, term: Term, lemma: &Lemma, slot: impl Fn(Term) -> u32) -> Operation {
        let Lemma { divisor, constant, parts, weights } = lemma;
        let inverse = match modulo_p(divisor) {
            unit if unit == 1 || unit == P - 1 => unit,
            divisor => inverse(divisor),
        };
        let weight = |weight| mul(modulo_p(weight), inverse);
        parts.iter().zip(weights).fold(Operation::Constant(weight(constant)), |sum, (part, factor)| {
            let part = Operation::Scaled(slot(*part), weight(factor));
            Operation::Sum(self.push(term, sum), self.push(term, part))
        })
    }
}

fn of_node(terms: &Terms, term: Term, slot: impl Fn(Term) -> u32) -> Operation {
    let [a, b] = terms[term].operands;
    match terms[term].kind {
        Kind::Sum => Operation::Sum(slot(a), slot(b)),
        Kind::Difference => Operation::Difference(slot(a), slot(b)),
        Kind::Product => match (terms.known(b), as_choice(terms, term)) {
            (Some(factor), _) => Operation::Scaled(slot(a), residue(factor)),
            (_, Some([small, other])) => Operation::Choice(slot(small), slot(other)),
            _ => Operation::Product(slot(a), slot(b)),
        },
        Kind::Leaf | Kind::Quotient | Kind::And | Kind::Opaque(_) => Operation::Atom,
    }
}
