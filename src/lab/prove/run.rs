//! Evaluates each cluster of a kernel at a random point, as soon as it has run.
//!
//! Only the values that a cluster has marked or stored are kept. So the memory that a proof needs grows with its data, and
//! not with its instructions.

use super::left_over::LeftOver;
use super::lemmas::Lemmas;
use super::matrix::Row;
use super::network::{Network, Origin, Templates, Value};
use super::session::Expected;
use crate::emu::{Grid, LANES};
use crate::field::{Element, P, Sample, residue};
use crate::lab::bounds::journal::{Import, Journal, Marked, Source, Written};
use crate::lab::bounds::{Elements, Kind, Memory, OUT_OF_TIME, Sent, State, Term, Word};
use crate::lab::diff::order::{Stages, ThreadId};
use crate::ptx::ast::{MarkKind, Statement, Type};
use rand::rngs::Xoshiro256PlusPlus;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most memory for the values of one cluster.
const MAX_CLUSTER_BYTES: usize = 1 << 30;
/// 1 / 2^32, which is 1 - 2^32 modulo p.
pub const INVERSE_RADIX: u64 = P + 1 - (1 << 32);

/// An operation that a thread has executed.
#[derive(Clone, Copy)]
pub struct Event {
    pub site: u32,
    /// The index of the launch.
    pub launch: u32,
}

/// A value at a stage mark.
pub struct Shown<const N: usize> {
    pub sample: Sample<N>,
    pub event: Event,
    /// Whether the mark calls it canonical, and that is not proved.
    pub may_be_loose: bool,
}

/// One proof in progress.
pub struct Run<'a, const N: usize> {
    pub lemmas: &'a mut Lemmas,
    pub templates: &'a mut Templates,
    pub rng: &'a mut Xoshiro256PlusPlus,
    pub expected: &'a Expected<N>,
    /// For the address of each input word: its value, and that of its low half.
    pub inputs: FxHashMap<u64, [Sample<N>; 2]>,
    pub stages: Stages<Shown<N>>,
    /// The values that earlier clusters have left in global memory, by owner and term.
    pub stored: FxHashMap<(u64, Term), Sample<N>>,
    pub rows: FxHashMap<(u64, Term), Row>,
    /// The last write to each 8 bytes of global memory.
    pub writers: FxHashMap<u64, (ThreadId, Event)>,
    /// The size of each launch's grid.
    pub grids: Vec<[u32; 3]>,
    /// The terms that could not be proved canonical.
    pub loose: FxHashSet<Term>,
    /// The first atoms that no lemma has explained.
    pub left_over: Option<LeftOver>,
    /// Space for the value at each place of a network.
    pub values: Vec<Sample<N>>,
}

/// The owner and the term of the u64 in two words of memory, if one thread has computed both.
pub fn whole(state: &mut State, [low, high]: [Word; 2]) -> Option<(u64, Term)> {
    let owner = if low.is_constant() { high.owner } else { low.owner };
    let words = [low, high].map(|word| state.term(word));
    (high.is_constant() || high.owner == owner).then(|| (owner, state.terms.whole(words, Type::U64)))
}

impl<const N: usize> Run<'_, N> {
    /// The value of a term that no thread of the current cluster owns, if it is known.
    pub fn value_of(&self, state: &State, memory: &Memory, (owner, term): (u64, Term)) -> Option<Sample<N>> {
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

    pub fn is_canonical(&mut self, state: &mut State, term: Term) -> bool {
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
            if state.ledger.solver.is_late() {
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
                self.left_over = self.left_over.take().or_else(|| LeftOver::of_atoms(state, left.copied()));
                return Some(network);
            }
            self.templates.clear();
        }
    }

    /// Evaluates the cluster that has just run, and keeps what it has marked and stored.
    pub fn evaluate(&mut self, state: &mut State, memory: &Memory, grid: &Grid, cluster: u64) {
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
            for &value in wholes.iter().take_while(|_| !state.ledger.solver.is_late()) {
                let row = self.row(&network, &mut slopes, network.place(value), (memory, &sources));
                self.rows.extend(row.map(|row| (key(value), row)));
            }
        }
    }
}
