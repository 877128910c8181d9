//! Runs a kernel's launches on the range prover, and compares its stages and its output with the reference's at a random
//! point.
//!
//! Each cluster is evaluated as soon as it has run, and only the values that it has marked or stored are kept. So the
//! memory that a proof needs grows with its data, and not with its instructions.

use super::lemmas::Lemmas;
use super::network::{Network, Origin, Templates, Value};
use super::outcome::{Atom, LeftOver, Outcome, Site, Verdict};
use crate::emu::{Global, Grid, LANES, Thread, coordinates};
use crate::error::Result;
use crate::field::{Element, Formula, P, Sample, mul, residue, sub};
use crate::lab::bounds::journal::{Import, Journal, Marked, Source, Written};
use crate::lab::bounds::{Elements, Factors, Kind, Memory, OUT_OF_TIME, Policy, Prover, Sent, State, Term, Word};
use crate::lab::diff::expected::STORE;
use crate::lab::diff::order::{Stages, ThreadId};
use crate::ptx::ast::{MarkKind, Statement, Type};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::{Duration, Instant};

/// The most memory for the values of one cluster.
const MAX_CLUSTER_BYTES: usize = 1 << 30;
/// A proof that a wrong kernel would pass with a chance above 2^this is undecided.
const MAX_LOG_CHANCE: f64 = -40.0;
/// 1 / 2^32, which is 1 - 2^32 modulo p.
const INVERSE_RADIX: u64 = P + 1 - (1 << 32);
/// The atoms that a report shows.
const SHOWN: usize = 3;

/// What a kernel must compute, at one random point.
pub struct Expected<const N: usize> {
    /// The address of each input word, and its value.
    pub inputs: Vec<(u64, Sample<N>)>,
    pub formula: Formula<Sample<N>>,
    /// The address of each word of the output.
    pub outputs: Vec<u64>,
    /// The addresses that keep their real contents, even where the range prover treats them as unknown.
    pub tables: Vec<Range<u64>>,
    /// Whether to compute the [matrix](Checked::matrix).
    pub wants_matrix: bool,
}

/// One word as an affine function of the input: the coefficient of the input word at each address.
pub type Row = FxHashMap<u64, u64>;

pub struct Checked {
    pub outcome: Outcome,
    /// The row of each output word, if they are all shown to be affine with no appeal to chance.
    pub matrix: Option<Vec<Row>>,
}

/// What lasts from one proof to the next, and makes later ones of the same kernel faster.
pub struct Session {
    pub prover: Prover,
    lemmas: Lemmas,
    templates: Templates,
    pub rng: Xoshiro256PlusPlus,
}

/// An operation that a thread has executed.
#[derive(Clone, Copy)]
struct Event {
    site: u32,
    /// The index of the launch.
    launch: u32,
}

/// A value at a stage mark.
struct Shown<const N: usize> {
    sample: Sample<N>,
    event: Event,
    /// Whether the mark calls it canonical, and that is not proved.
    may_be_loose: bool,
}

/// One proof in progress.
struct Run<'a, const N: usize> {
    lemmas: &'a mut Lemmas,
    templates: &'a mut Templates,
    rng: &'a mut Xoshiro256PlusPlus,
    expected: &'a Expected<N>,
    /// For the address of each input word: its value, and that of its low half.
    inputs: FxHashMap<u64, [Sample<N>; 2]>,
    stages: Stages<Shown<N>>,
    /// The values that earlier clusters have left in global memory, by owner and term.
    stored: FxHashMap<(u64, Term), Sample<N>>,
    rows: FxHashMap<(u64, Term), Row>,
    /// The last write to each 8 bytes of global memory.
    writers: FxHashMap<u64, (ThreadId, Event)>,
    /// The size of each launch's grid.
    grids: Vec<[u32; 3]>,
    /// The terms that could not be proved canonical.
    loose: FxHashSet<Term>,
    /// The first atoms that no lemma has explained.
    left_over: Option<LeftOver>,
    /// Space for the value at each place of a network.
    values: Vec<Sample<N>>,
}

impl Session {
    /// If it `looks_for_canonical`, the proofs find out for themselves which 64-bit results are below p.
    pub fn new(looks_for_canonical: bool) -> Self {
        let mut prover = Prover::new(Policy::Values);
        let state = prover.state();
        (state.factors, state.looks_for_canonical) = (Some(Factors::default()), looks_for_canonical);
        // No kernel can be made to fit a point that is new in every process.
        let seed = std::array::from_fn(|byte| RandomState::new().hash_one(byte) as u8);
        Self { prover, lemmas: Lemmas::default(), templates: Templates::default(), rng: SeedableRng::from_seed(seed) }
    }

    /// Runs `launches`, whose memory the caller has [prepared](Prover::prepare), and compares them with `expected`.
    pub fn check<const N: usize>(
        &mut self,
        launches: impl IntoIterator<Item = Result<(Grid, Global)>>,
        expected: &Expected<N>,
        limit: Duration,
    ) -> Result<Checked> {
        let Self { prover, lemmas, templates, rng } = self;
        let state = prover.state();
        (state.journal, state.ledger.solver.deadline) = (Some(Journal::default()), Some(Instant::now() + limit));
        let inputs = expected.inputs.iter().map(|&(address, whole)| (address, [whole, Sample::random(rng)])).collect();
        let stages =
            Stages::new(expected.formula.stages.iter().map(|(name, values)| (name.clone(), values.len())).collect());
        let (stored, rows, writers, grids, loose, left_over, values) = Default::default();
        let mut run = Run {
            lemmas,
            templates,
            rng,
            expected,
            inputs,
            stages,
            stored,
            rows,
            writers,
            grids,
            loose,
            left_over,
            values,
        };
        let mut memory = Global::new(Vec::new());
        for launch in launches {
            let (grid, global) = launch?;
            run.grids.push(grid.geometry.grid);
            prover.launch(&grid, &global, |state, memory, cluster| run.evaluate(state, memory, &grid, cluster));
            memory = global;
        }
        let (state, memory) = prover.state_and_memory(&memory);
        let checked = (!state.ledger.has_ended).then(|| run.compare(state, &memory));
        Ok(match prover.report().failures.pop() {
            Some(failure) => Checked { outcome: failure.into(), matrix: None },
            None => checked.expect("only a failure ends a proof"),
        })
    }
}

/// The owner and the term of the u64 in two words of memory, if one thread has computed both.
fn whole(state: &mut State, [low, high]: [Word; 2]) -> Option<(u64, Term)> {
    let owner = if low.is_constant() { high.owner } else { low.owner };
    let words = [low, high].map(|word| state.term(word));
    (high.is_constant() || high.owner == owner).then(|| (owner, state.terms.whole(words, Type::U64)))
}

impl<const N: usize> Run<'_, N> {
    /// The value of a term that no thread of the current cluster owns, if it is known.
    fn value_of(&self, state: &State, memory: &Memory, (owner, term): (u64, Term)) -> Option<Sample<N>> {
        if let Some(constant) = state.terms.known(term) {
            return Some(Sample::of(residue(constant)));
        }
        let Some(bytes) = memory.bytes_of(owner, term) else { return self.stored.get(&(owner, term)).copied() };
        if let Some(&[whole, low]) = self.inputs.get(&owner) {
            let high = || whole.minus(low).scaled(INVERSE_RADIX);
            return Some(if bytes.end - bytes.start == 8 {
                whole
            } else if bytes.start == owner {
                low
            } else {
                high()
            });
        }
        self.expected.tables.iter().find(|table| table.contains(&owner))?;
        let range = state.terms[term].range;
        let value = Type::for_range(range.low, 8 * (bytes.end - bytes.start) as u8).value(memory.first_bits(bytes));
        // The lemmas rely on the range, so a table that breaks it has no value.
        (range.low..=range.high).contains(&value).then(|| Sample::of(residue(value)))
    }

    fn is_canonical(&mut self, state: &mut State, term: Term) -> bool {
        let is_proved = !self.loose.contains(&term)
            && state.ledger.solver.proves(&mut state.terms, term, Elements::CANONICAL.range);
        self.loose.extend((!is_proved).then_some(term));
        is_proved
    }

    /// Builds the network of a cluster. If it has code that is new, first proves the lemmas that `sinks` need.
    fn network(
        &mut self,
        state: &mut State,
        (imports, given): (&[(Value, Origin)], &[Sample<N>]),
        [sinks, others]: [&[Value]; 2],
    ) -> Option<Network> {
        let deadline = state.ledger.solver.deadline.expect("the proof has a limit");
        loop {
            let known = self.templates.len();
            let wanted = sinks.iter().chain(others).copied();
            let network = Network::new((&state.terms, self.lemmas, self.templates), imports, wanted);
            if Instant::now() >= deadline {
                state.ledger.stop(OUT_OF_TIME);
                return None;
            } else if network.places * size_of::<Sample<N>>() > MAX_CLUSTER_BYTES {
                let limit = MAX_CLUSTER_BYTES >> 20;
                state
                    .ledger
                    .stop(&format!("one block's values need more than the limit of {limit} MiB; use a smaller launch"));
                return None;
            } else if self.templates.len() == known {
                return Some(network);
            }
            // The lemmas are chosen at another point than the one at which the results are compared.
            let constant =
                |import: usize| (given[import].degree == 0.0).then(|| Sample::<1>::of(given[import].value[0]));
            let mut values = Vec::new();
            network.forward(&mut values, self.rng, constant);
            let mut slopes = vec![Sample::of(0); network.places];
            sinks.iter().for_each(|&sink| slopes[network.place(sink)] = Sample::random(self.rng));
            let lists = network.backward(&values, &mut slopes).lists();
            if lists.iter().filter(|list| self.lemmas.learn(&state.terms, list, deadline)).count() == 0 {
                let left = lists.iter().flatten().filter(|&&term| state.terms[term].kind != Kind::Product);
                self.left_over = self.left_over.take().or_else(|| describe(state, left.copied()));
                return Some(network);
            }
            self.templates.clear();
        }
    }

    /// Evaluates the cluster that has just run, and keeps what it has marked and stored.
    fn evaluate(&mut self, state: &mut State, memory: &Memory, grid: &Grid, cluster: u64) {
        let Journal { imports, marks, writes } = state.journal.replace(Journal::default()).expect("a session has one");
        let (first_owner, block_threads) = (state.first_owner, grid.placement.warps_of(0).len() * LANES);
        let threads = (grid.placement.warps() * LANES) as u64;
        let thread_of = |owner: u64| Some(owner.wrapping_sub(first_owner)).filter(|&thread| thread < threads);
        let local = |(owner, term): (u64, Term)| thread_of(owner).map(|thread| (thread as usize, term));
        let thread_id =
            |thread: usize| (grid.placement.block_index(cluster, thread / block_threads), thread % block_threads);
        let (first_site, launch) = (state.ledger.site() - state.ledger.at as u32, self.grids.len() as u32 - 1);
        let event = |at: usize| Event { site: first_site + at as u32, launch };

        let resolve = |&Import { thread, unknown, source }: &Import| {
            let (origin, given) = match source {
                _ if state.terms.known(unknown).is_some() => return None,
                Source::Factor(factor) => (Origin::Given, Sample::of(factor)),
                Source::Sent(owner, term) if let Some(value) = local((owner, term)) => {
                    (Origin::Thread(value), Sample::of(0))
                }
                Source::Sent(owner, term) => (Origin::Given, self.value_of(state, memory, (owner, term))?),
            };
            Some((((thread, unknown), origin), given, source))
        };
        let (imports, given, sources): (Vec<_>, Vec<_>, Vec<_>) = imports.iter().filter_map(resolve).collect();

        // A stored u64 must have no atom left over. A later cluster may also load its words one at a time.
        let (mut wholes, mut parts) = (Vec::new(), Vec::new());
        for Written { thread, at, address, bytes } in writes {
            for address in (address & !7..address + bytes).step_by(8) {
                self.writers.insert(address, (thread_id(thread), event(at)));
                let words = memory.pair(address);
                wholes.extend(whole(state, words).and_then(local));
                for (thread, word) in words.into_iter().filter_map(|word| local((word.owner, Term(word.value)))) {
                    let Sent { value, high, .. } = state.as_sent(word);
                    parts.extend([value].into_iter().chain(high).map(|part| (thread, part)));
                }
            }
        }
        parts.dedup();

        let mut known_stages = FxHashMap::default();
        let mut stage_of = |&Marked { at, number, .. }: &Marked| {
            let Some(Statement::Mark(mark)) = grid.program.statement(at) else { unreachable!("it is a mark") };
            (
                mark,
                *known_stages
                    .entry((at, number))
                    .or_insert_with(|| self.stages.stage_of(mark, |other| other == number)),
            )
        };
        let marks = Vec::from_iter(marks.iter().map(|marked| (marked, stage_of(marked))));
        let staged =
            marks.iter().filter_map(|(marked, (_, stage))| stage.and(marked.value).map(|term| (marked.thread, term)));
        let sinks = Vec::from_iter(staged.chain(wholes.iter().copied()));
        let Some(network) = self.network(state, (&imports, &given), [&sinks, &parts]) else { return };
        network.forward(&mut self.values, self.rng, |import| Some(given[import]));

        for (&Marked { thread, at, index, value, .. }, (mark, stage)) in marks {
            match (&mark.kind, stage.zip(value)) {
                (MarkKind::Item, _) => self.stages.start_item(thread_id(thread), index),
                (MarkKind::Stage { form, .. }, Some((stage, term))) => {
                    let may_be_loose = form == "canonical" && !self.is_canonical(state, term);
                    let shown =
                        Shown { sample: self.values[network.place((thread, term))], event: event(at), may_be_loose };
                    self.stages.push(stage, thread_id(thread), index, shown);
                }
                _ => {}
            }
        }
        let key = |(thread, term): Value| (first_owner + thread as u64, term);
        self.stored.extend(wholes.iter().chain(&parts).map(|&value| (key(value), self.values[network.place(value)])));
        if self.expected.wants_matrix {
            let mut slopes = vec![Sample::of(0); network.places];
            let deadline = state.ledger.solver.deadline;
            for &value in wholes.iter().take_while(|_| Some(Instant::now()) < deadline) {
                let row = self.row(&network, &mut slopes, network.place(value), (memory, &sources));
                self.rows.extend(row.map(|row| (key(value), row)));
            }
        }
    }

    /// The value at `place` as an affine function of the input, if it is one. Its degree in all variables is at most 1,
    /// so its derivatives are its coefficients. `sources` are those of the network's imports.
    fn row(
        &self,
        network: &Network,
        slopes: &mut [Sample<N>],
        place: usize,
        (memory, sources): (&Memory, &[Source]),
    ) -> Option<Row> {
        (self.values[place].degree <= 1.0).then_some(())?;
        slopes[place] = Sample::of(1);
        let mut is_affine = network.backward(&self.values, slopes).lists().is_empty();
        // For each input word, the coefficients of the whole word and of its low half. The second must cancel.
        let mut coefficients = FxHashMap::<u64, [u64; 2]>::default();
        for &(place, import) in &network.given {
            let slope = std::mem::replace(&mut slopes[place], Sample::of(0)).value[0];
            match sources[import] {
                _ if slope == 0 || self.values[place].degree == 0.0 => {}
                Source::Sent(owner, term) if let Some(bytes) = memory.bytes_of(owner, term) => {
                    let (high, [whole, low]) = (mul(slope, INVERSE_RADIX), coefficients.entry(owner).or_default());
                    match (bytes.start - owner, bytes.end - owner) {
                        (0, 8) => *whole = whole.plus(slope),
                        (0, _) => *low = low.plus(slope),
                        _ => (*whole, *low) = (whole.plus(high), sub(*low, high)),
                    }
                }
                Source::Sent(..) | Source::Factor(_) => is_affine = false,
            }
        }
        let each = coefficients.into_iter().map(|(address, [whole, low])| (low == 0).then_some((address, whole)));
        each.collect::<Option<_>>().filter(|_| is_affine)
    }

    /// The verdict for a value that is not proved.
    fn doubt(&self, state: &State, stage: &str, reason: String, event: Option<(ThreadId, Event)>) -> Checked {
        let site = event.and_then(|((block, index), Event { site, launch })| {
            let thread = Thread { block: coordinates(block, self.grids[launch as usize]), index };
            Some(Site { place: state.ledger.line(site)?.place, thread: Some(thread) })
        });
        let outcome = Outcome {
            stage: Some(stage.into()),
            site,
            left_over: self.left_over.clone(),
            ..Outcome::undecided(reason)
        };
        Checked { outcome, matrix: None }
    }

    /// Compares every stage, and then the output.
    fn compare(&mut self, state: &mut State, memory: &Memory) -> Checked {
        let (Expected { formula, outputs, .. }, mut degree) = (self.expected, 0f64);
        let mut fault = |actual: Option<Sample<N>>, expected: &Sample<N>, may_be_loose: bool| {
            degree = degree.max(expected.degree).max(actual.map_or(0.0, |actual| actual.degree));
            let is_right = actual.is_some_and(|actual| actual.value == expected.value);
            if is_right { may_be_loose.then_some("be below p") } else { Some("have the right value") }
        };
        for (index, (name, values)) in formula.stages.iter().enumerate() {
            let seen = self.stages.take_in_order(index);
            if seen.len() != values.len() {
                return self.doubt(state, name, "it has another number of values than the blueprint".into(), None);
            }
            for (seen, expected) in seen.iter().zip(values) {
                if let Some(what) = fault(Some(seen.value.sample), expected, seen.value.may_be_loose) {
                    let reason = format!("element {} is not shown to {what}", seen.element);
                    return self.doubt(state, name, reason, Some((seen.thread_id, seen.value.event)));
                }
            }
        }
        let mut rows = Vec::new();
        for (word, (address, expected)) in outputs.iter().zip(&formula.output).enumerate() {
            let stored = whole(state, memory.pair(*address));
            let may_be_loose = stored.is_some_and(|(_, term)| !self.is_canonical(state, term));
            if let Some(what) =
                fault(stored.and_then(|stored| self.value_of(state, memory, stored)), expected, may_be_loose)
            {
                let reason = format!("word {word} of the output is not shown to {what}");
                return self.doubt(state, STORE, reason, self.writers.get(address).copied());
            }
            rows.push(stored.and_then(|stored| self.rows.get(&stored)).cloned());
        }
        let log_chance = Sample::<N>::log_chance(degree);
        if log_chance > MAX_LOG_CHANCE {
            let reason = format!(
                "its polynomials have a degree of up to 2^{:.0}, too high for a random point to tell",
                degree.log2()
            );
            return Checked { outcome: Outcome::undecided(reason), matrix: None };
        }
        let covered = match formula.stages.len() {
            0 => "at the output".to_owned(),
            1 => "at 1 stage and the output".to_owned(),
            count => format!("at {count} stages and the output"),
        };
        Checked {
            outcome: Outcome { log_chance: Some(log_chance), ..Outcome::new(Verdict::Proved, covered) },
            matrix: rows.into_iter().collect(),
        }
    }
}

/// Describes the oldest of these atoms, one for each line. They are the nearest to the cause.
fn describe(state: &State, atoms: impl Iterator<Item = Term>) -> Option<LeftOver> {
    let mut atoms = Vec::from_iter(atoms);
    atoms.sort_unstable();
    let mut lines = FxHashSet::default();
    let described = atoms.into_iter().map(|term| Atom::new(state, String::new(), term));
    let different =
        described.filter(|atom| lines.insert(atom.line.as_ref().map(|line| line.place.written_at().clone())));
    let atoms = Vec::from_iter(
        different.take(SHOWN).zip(1..).map(|(atom, number)| Atom { name: format!("q{number}"), ..atom }),
    );
    let names = Vec::from_iter(atoms.iter().map(|atom| &*atom.name)).join(", ");
    (!atoms.is_empty()).then(|| LeftOver { term: format!("a function of {names}"), atoms })
}
