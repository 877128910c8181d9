//! Runs the clusters of a grid on all cores, with a result that does not depend on the host.
//!
//! Most kernels make no [contact](crate::emu::contacts) with global memory, and each core simply runs one cluster after
//! another to its end. A cluster that reaches a contact is paused, and the run goes on in rounds:
//!
//! 1. All running clusters continue in parallel, each up to its next contact. New ones start where there is room.
//! 2. One at a time, in the order of their indices, they make their contacts.
//!
//! A cluster that passes a barrier stops before its next contact, until those that wait there have polled again.
//! Otherwise they might also see its arrival at the next barrier, which would hide a race between the two from the
//! sanitizer.
//!
//! A cluster that only polls is set aside until the others have had their turns. To save memory, the run starts with
//! room for few clusters. The room doubles whenever they may be waiting for more, up to what the card holds. If all of
//! those are stuck, no GPU could go on either.

use super::cluster::Cluster;
use super::observer::Observer;
use super::run::{Pause, Turn};
use super::waiting::{WAITING_WEIGHT, still_waiting};
use crate::emu::fault::{Fault, FaultKind};
use crate::emu::printed::Printed;
use crate::emu::{contacts, global::Global, grid::Grid, words::Words};
use rayon::prelude::*;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The first room is for this many clusters, or for as many as have this many bytes of registers.
const FIRST_ROOM: (u64, u64) = (128, 256 << 20);

/// After this many rounds, the waiting clusters get a turn even though others are running.
const PATIENCE: u64 = 64;

type Outcome<T = ()> = Result<T, Box<Fault>>;

/// A resident cluster, with the state that a tool keeps for it.
struct Task<'a, T> {
    cluster: Cluster<'a, Words>,
    tool: T,
    /// The cluster's [progress](Cluster::progress) and its steps when the scheduler last looked.
    progress: u64,
    steps: u64,
    fault: Option<Box<Fault>>,
}

/// What the scheduler calls for each cluster.
struct Hooks<'h, T> {
    start: &'h (dyn Fn(&Cluster<Words>) -> T + Sync),
    #[allow(clippy::type_complexity, reason = "it is the signature of `Cluster::take_turn`")]
    turn: &'h (dyn Fn(&mut Cluster<Words>, Turn, &mut T) -> Outcome<Pause> + Sync),
    #[allow(clippy::type_complexity, reason = "it is the signature of `finish` in `Grid::run_watched`")]
    finish: &'h (dyn Fn(T, &Cluster<Words>, Option<&Fault>) + Sync),
    is_parallel: bool,
}

/// The part of a run that the host's threads share.
struct Supply<'a, T> {
    grid: &'a Grid,
    hooks: Hooks<'a, T>,
    /// The number of clusters to run, and the number that have been asked for.
    count: u64,
    taken: AtomicU64,
    ended: AtomicU64,
    /// The lowest index of a cluster that has faulted.
    first_fault: AtomicU64,
    printed: Printed,
}

impl<'a, T: Send> Supply<'a, T> {
    fn unstarted(&self) -> u64 {
        self.count.saturating_sub(self.taken.load(Relaxed))
    }

    fn start(&self) -> Option<Box<Task<'a, T>>> {
        let number = (self.first_fault.load(Relaxed) == u64::MAX).then(|| self.taken.fetch_add(1, Relaxed));
        // A sample is spread evenly over the grid.
        let index = u128::from(number.filter(|&number| number < self.count)?) * u128::from(self.grid.placement.count());
        let cluster = self.grid.cluster((index / u128::from(self.count)) as u64, Words);
        Some(Box::new(Task { tool: (self.hooks.start)(&cluster), cluster, progress: 0, steps: 0, fault: None }))
    }

    fn finish(&self, Task { mut cluster, tool, .. }: Task<T>, fault: Option<&Fault>) {
        self.printed.add(cluster.index, std::mem::take(&mut cluster.printed));
        (self.hooks.finish)(tool, &cluster, fault);
        self.ended.fetch_add(1, Relaxed);
    }

    /// Gives a cluster a turn, and returns it unless it has ended.
    fn turn(&self, mut task: Box<Task<'a, T>>, turn: Turn) -> Option<(Box<Task<'a, T>>, Pause)> {
        let pause = (self.hooks.turn)(&mut task.cluster, turn, &mut task.tool).unwrap_or_else(|fault| {
            self.first_fault.fetch_min(task.cluster.index, Relaxed);
            task.fault = Some(fault);
            Pause::Running
        });
        if pause == Pause::Ended {
            self.finish(*task, None);
            return None;
        }
        Some((task, pause))
    }

    /// Runs the cluster in one seat, and then new ones, until one pauses. A new cluster starts only in a free seat, so
    /// the clusters that start are the same however the host's threads are timed.
    fn occupy(&self, mut seat: Option<Box<Task<'a, T>>>) -> Option<Box<Task<'a, T>>> {
        loop {
            let task = seat.take().or_else(|| self.start())?;
            if task.cluster.index > self.first_fault.load(Relaxed) {
                return Some(task);
            } else if let Some((task, _)) =
                self.turn(task, if self.grid.is_unordered { Turn::Alone } else { Turn::Parallel })
            {
                return Some(task);
            }
        }
    }
}

#[allow(clippy::vec_box, reason = "the tasks are large, and are sorted in every round")]
struct Scheduler<'a, T> {
    supply: Supply<'a, T>,
    running: Vec<Box<Task<'a, T>>>,
    waiting: Vec<Box<Task<'a, T>>>,
    /// The number of clusters that may be resident now, and the most that the card holds.
    room: u64,
    most: u64,
    /// Whether any cluster has done more than wait since the waiting ones last had a turn.
    has_progressed: bool,
    /// The rounds, and the steps of all clusters, since a cluster last ended.
    rounds: u64,
    steps: u64,
    /// The steps since there was progress.
    futile_steps: u64,
    /// The address in global memory at which a cluster was last seen to poll.
    watched: Option<u64>,
}

impl<'a, T: Send> Scheduler<'a, T> {
    fn free_seats(&self) -> u64 {
        (self.room - (self.running.len() + self.waiting.len()) as u64).min(self.supply.unstarted())
    }

    /// The first step of a round.
    fn run_together(&mut self) {
        let (supply, free) = (&self.supply, self.free_seats());
        let seats = Vec::from_iter(self.running.drain(..).map(Some).chain((0..free).map(|_| None)));
        self.running = if supply.hooks.is_parallel && seats.len() > 1 {
            seats.into_par_iter().with_max_len(1).filter_map(|seat| supply.occupy(seat)).collect()
        } else {
            seats.into_iter().filter_map(|seat| supply.occupy(seat)).collect()
        };
        self.running.sort_by_key(|task| task.cluster.index);
        self.has_progressed |= free > 0;
    }

    /// The second step of a round.
    fn run_in_order(&mut self) {
        let mut has_passed = false;
        for task in std::mem::take(&mut self.running) {
            if self.supply.first_fault.load(Relaxed) != u64::MAX {
                self.running.push(task);
                continue;
            }
            // In an endless loop, all the clusters would creep towards the step limit together. So once they have used
            // that many steps between them, one goes on alone.
            let turn = if self.steps > self.supply.grid.step_limit {
                Turn::Alone
            } else {
                Turn::Exclusive { watched: self.watched }
            };
            self.steps = if turn == Turn::Alone { 0 } else { self.steps };
            let Some((mut task, pause)) = self.supply.turn(task, turn) else { continue };
            self.has_progressed |= std::mem::replace(&mut task.progress, task.cluster.progress()) != task.progress;
            let steps = task.cluster.steps - std::mem::replace(&mut task.steps, task.cluster.steps);
            (self.steps, self.futile_steps) = (self.steps + steps, self.futile_steps + steps);
            (self.watched, has_passed) =
                (task.cluster.watched().or(self.watched), has_passed || pause == Pause::Passed);
            self.keep(task, pause);
        }
        for task in if has_passed { std::mem::take(&mut self.waiting) } else { Vec::new() } {
            let Some((mut task, pause)) = self.supply.turn(task, Turn::Glance) else { continue };
            task.cluster.polls.signal = None;
            self.keep(task, pause);
        }
    }

    fn keep(&mut self, task: Box<Task<'a, T>>, pause: Pause) {
        if pause == Pause::Waiting { &mut self.waiting } else { &mut self.running }.push(task);
    }

    /// Doubles the room, and returns whether that lets more clusters start.
    fn make_room(&mut self) -> bool {
        self.room = self.most.min(2 * self.room);
        self.free_seats() > 0
    }

    /// Why the run cannot go on, if that is known, when all resident clusters have done nothing but wait.
    fn verdict(&self) -> Option<(FaultKind, String)> {
        let Supply { grid, .. } = self.supply;
        let is_crowded = self.supply.unstarted() > 0;
        if self.waiting.iter().all(|task| task.cluster.is_stuck()) {
            return Some((FaultKind::Deadlock, grid.deadlock(is_crowded)));
        }
        let hint = if is_crowded { format!("; {}", grid.residency()) } else { String::new() };
        let is_overdue = self.futile_steps > grid.step_limit / if is_crowded { WAITING_WEIGHT } else { 1 };
        is_overdue.then(|| (FaultKind::StepLimit, still_waiting(self.futile_steps) + &hint))
    }

    /// Runs rounds until all clusters have ended, or one has a fault.
    fn run(&mut self) {
        while !(self.running.is_empty() && self.waiting.is_empty() && self.supply.unstarted() == 0) {
            let ended = self.supply.ended.load(Relaxed);
            self.run_together();
            self.run_in_order();
            self.rounds += 1;
            if self.supply.first_fault.load(Relaxed) != u64::MAX {
                return;
            } else if self.supply.ended.load(Relaxed) != ended {
                (self.rounds, self.steps, self.has_progressed) = (0, 0, true);
            }
            let is_overdue = self.rounds % PATIENCE == PATIENCE - 1;
            if !(is_overdue || self.running.is_empty()) {
                continue;
            }
            let is_idle = self.running.is_empty() && !self.has_progressed;
            let has_room = (is_idle || is_overdue) && self.make_room();
            let verdict = if is_idle && !has_room { self.verdict() } else { None };
            if std::mem::take(&mut self.has_progressed) {
                self.futile_steps = 0;
                self.waiting.iter_mut().chain(&mut self.running).for_each(|task| task.cluster.reconsider());
            }
            self.running.append(&mut self.waiting);
            self.running.sort_by_key(|task| task.cluster.index);
            if let (Some((kind, message)), Some(first)) = (verdict, self.running.first_mut()) {
                first.fault = Some(first.cluster.fault_in_wait(kind, message));
                return;
            }
        }
    }
}

impl Grid {
    /// The number of clusters that a run executes: all of them, or its sample if they do not communicate.
    pub fn clusters_to_run(&self) -> u64 {
        let sample = self.sample.filter(|_| !contacts::may_be_global(&self.program));
        self.placement
            .count()
            .min(sample.map_or(u64::MAX, |blocks| blocks.div_ceil(self.placement.ranks as u64).max(1)))
    }

    fn schedule<T: Send>(&self, hooks: Hooks<T>) -> Outcome {
        let register_bytes = 128 * (self.program.slots.max(1) * self.placement.warps()) as u64;
        let most = self.placement.resident / self.placement.ranks as u64;
        let (count, first_fault, printed) = (self.clusters_to_run(), u64::MAX.into(), Printed::default());
        let mut scheduler = Scheduler {
            supply: Supply { grid: self, hooks, count, taken: 0.into(), ended: 0.into(), first_fault, printed },
            running: Vec::new(),
            waiting: Vec::new(),
            room: (FIRST_ROOM.1 / register_bytes).clamp(1, FIRST_ROOM.0).min(most),
            most,
            has_progressed: false,
            rounds: 0,
            steps: 0,
            futile_steps: 0,
            watched: None,
        };
        scheduler.run();
        let (Scheduler { supply, running, waiting, .. }, mut first) = (scheduler, None);
        let mut left = Vec::from_iter(running.into_iter().chain(waiting));
        left.sort_by_key(|task| task.cluster.index);
        for mut task in left {
            let (fault, index) = (task.fault.take().filter(|_| first.is_none()), task.cluster.index);
            supply.finish(*task, fault.as_deref());
            first = first.or(fault.map(|fault| (fault, index)));
        }
        // How far the later clusters got depends on the host.
        let text = supply.printed.into_text(first.as_ref().map_or(u64::MAX, |(_, index)| *index));
        self.counters.printed.lock().unwrap_or_else(PoisonError::into_inner).extend(text);
        first.map_or(Ok(()), |(fault, _)| Err(fault))
    }

    /// Runs the launch on all cores. If several clusters fault at once, returns the fault of the lowest.
    pub fn run(&self, global: &Global) -> Outcome {
        self.run_watched(global, |_| (), |(), _, _| {})
    }

    /// Runs the launch on all cores, with an observer from `watch` for each cluster. `finish` gets the observer back
    /// when its cluster has ended or the run has stopped, with the fault if it is the one that the run returns.
    pub fn run_watched<O: Observer<Words> + Send>(
        &self,
        global: &Global,
        watch: impl Fn(&Cluster<Words>) -> O + Sync,
        finish: impl Fn(O, &Cluster<Words>, Option<&Fault>) + Sync,
    ) -> Outcome {
        let turn = &|cluster: &mut Cluster<Words>, turn, observer: &mut O| cluster.take_turn(turn, global, observer);
        self.schedule(Hooks { start: &watch, turn, finish: &finish, is_parallel: true })
    }

    /// Runs the launch on this thread, while `observer` watches all of it.
    pub fn run_observed(&self, global: &Global, observer: &mut (impl Observer<Words> + Send)) -> Outcome {
        let observer = std::sync::Mutex::new(observer);
        let turn = &|cluster: &mut Cluster<Words>, turn, (): &mut ()| {
            cluster.take_turn(turn, global, *observer.lock().unwrap_or_else(PoisonError::into_inner))
        };
        self.schedule(Hooks { start: &|_| (), turn, finish: &|(), _, _| {}, is_parallel: false })
    }
}
