//! Joins the threads of one cluster into one computation over a field, in which every atom is a free variable.
//!
//! Running it forward gives the value of each marked or stored word at a random point. Running it backward gives the
//! derivatives of those values. An atom is left over exactly if a derivative with respect to it is not zero.

use super::lemmas::Lemmas;
use super::template::{Operation, Signature, Template};
use crate::field::{Element, Sample};
use crate::lab::bounds::{Term, Terms};
use rand::rngs::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

/// A term of one thread of the cluster.
pub type Value = (usize, Term);

/// Where an imported value comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Thread(Value),
    /// The input, a table or an earlier cluster.
    Given,
}

/// The templates that have been compiled. They are valid until another lemma is proved.
pub type Templates = FxHashMap<Signature, Rc<Template>>;

/// The next operations of one thread, and then a copy from one place to another.
struct Stretch {
    thread: usize,
    operations: Range<usize>,
    copy: Option<[usize; 2]>,
}

/// A *place* is the index of one thread's operation in the list of all threads' operations.
pub struct Network {
    /// Each thread's template, and its first place.
    threads: Vec<(Rc<Template>, usize)>,
    stretches: Vec<Stretch>,
    /// The place of each import that is given, and its index among the imports.
    pub given: Vec<(usize, usize)>,
    pub places: usize,
}

/// What a backward run has found.
#[derive(Default)]
pub struct LeftOvers {
    /// For each template: its atoms that are left over, and the choices that they decide.
    by_template: FxHashMap<*const Template, BTreeSet<Term>>,
}

impl LeftOvers {
    /// The sorted terms of each template, in an order that is the same in every run.
    pub fn lists(self) -> BTreeSet<Vec<Term>> {
        self.by_template.into_values().filter(|terms| !terms.is_empty()).map(Vec::from_iter).collect()
    }
}

impl Network {
    /// `imports` are in the order in which they happened. `wanted` are the values that the caller will ask for.
    pub fn new(
        (terms, lemmas, templates): (&Terms, &Lemmas, &mut Templates),
        imports: &[(Value, Origin)],
        wanted: impl Iterator<Item = Value>,
    ) -> Self {
        let mut signatures: Vec<Signature> = Vec::new();
        fn of_thread(signatures: &mut Vec<Signature>, thread: usize) -> &mut Signature {
            signatures.resize_with(signatures.len().max(thread + 1), Signature::default);
            &mut signatures[thread]
        }
        wanted.for_each(|(thread, term)| of_thread(&mut signatures, thread).wanted.push(term));
        // A thread whose values reach nothing that is wanted is left out.
        let mut matters = Vec::from_iter(signatures.iter().map(|signature| !signature.wanted.is_empty()));
        let is_set = |matters: &[bool], thread: usize| matters.get(thread) == Some(&true);
        for &((thread, _), origin) in imports.iter().rev() {
            if let (Origin::Thread((sender, _)), true) = (origin, is_set(&matters, thread)) {
                matters.resize(matters.len().max(sender + 1), false);
                matters[sender] = true;
            }
        }
        for &((thread, term), origin) in imports.iter().filter(|((thread, _), _)| is_set(&matters, *thread)) {
            of_thread(&mut signatures, thread).imports.push(term);
            if let Origin::Thread((sender, sent)) = origin {
                of_thread(&mut signatures, sender).wanted.push(sent);
            }
        }
        let mut network = Self { threads: Vec::new(), stretches: Vec::new(), given: Vec::new(), places: 0 };
        for mut signature in signatures {
            signature.wanted.sort_unstable();
            signature.wanted.dedup();
            let template =
                templates.entry(signature).or_insert_with_key(|key| Template::new(terms, lemmas, key).into());
            network.threads.push((template.clone(), network.places));
            network.places += template.operations.len();
        }

        let mut done = vec![0; network.threads.len()];
        let mut stretch = |thread: usize, end: usize, copy| {
            let end = end.max(done[thread]);
            Stretch { thread, operations: std::mem::replace(&mut done[thread], end)..end, copy }
        };
        for (index, &(value, origin)) in imports.iter().enumerate() {
            match (network.find(value), origin) {
                (None, _) => {}
                (Some(to), Origin::Given) => network.given.push((to, index)),
                (Some(to), Origin::Thread(sent @ (sender, _))) => {
                    let from = network.place(sent);
                    network.stretches.push(stretch(sender, from - network.threads[sender].1 + 1, Some([from, to])));
                }
            }
        }
        let rests = network
            .threads
            .iter()
            .enumerate()
            .map(|(thread, (template, _))| stretch(thread, template.terms.len(), None));
        network.stretches.extend(rests);
        network
    }

    fn find(&self, (thread, term): Value) -> Option<usize> {
        let (template, first) = self.threads.get(thread)?;
        Some(first + *template.slots.get(&term)? as usize)
    }

    /// The place of a value that was wanted.
    pub fn place(&self, value: Value) -> usize {
        self.find(value).expect("the value is in its thread's template")
    }

    /// Computes the value at every place, with new random values for the atoms. For the index of an import that is given,
    /// `given` returns its value, or `None` for a new random one.
    pub fn forward<const N: usize>(
        &self,
        all: &mut Vec<Sample<N>>,
        rng: &mut Xoshiro256PlusPlus,
        given: impl Fn(usize) -> Option<Sample<N>>,
    ) {
        all.resize(self.places, Sample::of(0));
        for &(place, import) in &self.given {
            all[place] = given(import).unwrap_or_else(|| Sample::random(rng));
        }
        // A lemma may make a thread use an import before it has arrived. Until then, it is a variable of its own.
        self.stretches.iter().filter_map(|stretch| stretch.copy).for_each(|[_, to]| all[to] = Sample::random(rng));
        for Stretch { thread, operations, copy } in &self.stretches {
            let (template, first) = &self.threads[*thread];
            let values = &mut all[*first..];
            for (at, &operation) in operations.clone().zip(&template.operations[operations.clone()]) {
                let value = |operand: u32| values[operand as usize];
                values[at] = match operation {
                    Operation::Import => continue,
                    Operation::Atom => Sample::random(rng),
                    Operation::Constant(constant) => Sample::of(constant),
                    Operation::Sum(a, b) => value(a).plus(value(b)),
                    Operation::Difference(a, b) => value(a).minus(value(b)),
                    Operation::Scaled(a, factor) => value(a).scaled(factor),
                    Operation::Product(a, b) | Operation::Choice(a, b) => value(a).times(value(b)),
                };
            }
            if let &Some([from, to]) = copy {
                all[to] = all[from];
            }
        }
    }

    /// Differentiates a weighted sum of values. `all` must come from [`Self::forward`], and `slopes` must hold the weight
    /// of each place. Afterwards `slopes` has the derivative at each place that is [given](Self::given), and zeros elsewhere.
    pub fn backward<const N: usize>(&self, all: &[Sample<N>], slopes: &mut [Sample<N>]) -> LeftOvers {
        let (mut left, zero) = (LeftOvers::default(), Sample::of(0));
        for Stretch { thread, operations, copy } in self.stretches.iter().rev() {
            if let &Some([from, to]) = copy {
                slopes[from] = slopes[from].plus(std::mem::replace(&mut slopes[to], zero));
            }
            let (template, first) = &self.threads[*thread];
            let (values, slopes) = (&all[*first..], &mut slopes[*first..]);
            for at in operations.clone().rev() {
                let (slope, operation) = (slopes[at], template.operations[at]);
                if slope.is_zero() || matches!(operation, Operation::Import) {
                    continue;
                }
                slopes[at] = zero;
                let mut pass = |operand: u32, share| slopes[operand as usize] = slopes[operand as usize].plus(share);
                let mut note = || left.by_template.entry(Rc::as_ptr(template)).or_default().insert(template.terms[at]);
                match operation {
                    Operation::Import | Operation::Constant(_) => {}
                    Operation::Atom => _ = note(),
                    Operation::Sum(a, b) => _ = [pass(a, slope), pass(b, slope)],
                    Operation::Difference(a, b) => _ = [pass(a, slope), pass(b, zero.minus(slope))],
                    Operation::Scaled(a, factor) => pass(a, slope.scaled(factor)),
                    Operation::Product(a, b) | Operation::Choice(a, b) => {
                        pass(a, slope.times(values[b as usize]));
                        pass(b, slope.times(values[a as usize]));
                        if matches!(operation, Operation::Choice(..)) && !values[b as usize].is_zero() {
                            note();
                        }
                    }
                }
            }
        }
        // These are imports that were used before they arrived.
        for Stretch { copy, .. } in &self.stretches {
            if let Some([_, to]) = copy.filter(|&[_, to]| !slopes[to].is_zero()) {
                let (template, first) = self.threads.iter().rfind(|(_, first)| *first <= to).expect("a thread has it");
                left.by_template.entry(Rc::as_ptr(template)).or_default().insert(template.terms[to - first]);
                slopes[to] = zero;
            }
        }
        left
    }
}
