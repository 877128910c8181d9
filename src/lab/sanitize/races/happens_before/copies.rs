//! The agents and the times of asynchronous copies, and what a thread learns by waiting for them.

use super::Order;
use crate::emu::machine::Phase;
use crate::emu::program::{Action, Group};
use crate::emu::{Access, Domain, LANES, Touch, View};
use std::collections::VecDeque;

/// One thread's `cp.async` copies.
#[derive(Clone, Default)]
pub struct Queue {
    /// The time of the copies that start now.
    now: u32,
    /// The time after each group that the thread has committed and not yet waited for.
    groups: VecDeque<u32>,
}

/// One thread's bulk copies to global memory.
#[derive(Clone, Copy)]
pub struct BulkQueue {
    /// The agent of their reads. The next agent has their writes.
    agent: usize,
    committed: u32,
}

impl Order {
    fn bulk_queue(&mut self, thread: usize) -> &mut BulkQueue {
        let agent = self.next_agent();
        self.bulk_queues.entry(thread).or_insert(BulkQueue { agent, committed: 0 })
    }

    /// The agent and the time of an access of the copy that is about to start. It is `None` if the copy's `mbarrier` is
    /// not initialised, which is a fault.
    pub fn of_copy<D: Domain>(&mut self, view: &View<D>, access: &Access) -> Option<(usize, u32)> {
        let thread = view.thread(access.lane);
        Some(match (view.operation().action, access.mbarrier) {
            (Action::CopyBulk(_), Some(mbarrier)) => {
                let phases = self.phases(view.cluster.phase(mbarrier.into())?);
                (phases.agent, phases.base.wrapping_add(phases.phase))
            }
            (Action::CopyBulk(_), None) => {
                let BulkQueue { agent, committed } = *self.bulk_queue(thread);
                (agent + usize::from(access.touch == Touch::CopyTo), committed)
            }
            _ => (self.threads.len() + thread, self.queues[thread].now),
        })
    }

    pub(super) fn commit_copies(&mut self, thread: usize, group: Group) {
        if group == Group::Bulk {
            self.bulk_queue(thread).committed += 1;
        } else {
            let queue = &mut self.queues[thread];
            queue.now += 1;
            queue.groups.push_back(queue.now);
        }
    }

    /// `wait_group`: all of the thread's committed groups are complete, except the `newest` ones.
    pub(super) fn wait_for_copies(&mut self, thread: usize, group: Group, newest: u32, only_reads: bool) {
        if group == Group::Plain {
            let groups = &mut self.queues[thread].groups;
            if let Some(landed) = groups.drain(..groups.len().saturating_sub(newest as usize)).next_back() {
                self.threads[thread].landed = landed;
            }
        } else if let Some(&BulkQueue { agent, committed }) = self.bulk_queues.get(&thread) {
            let agents = agent..=agent + usize::from(!only_reads);
            self.learn(thread / LANES, 1 << (thread % LANES), |known| {
                agents.clone().for_each(|agent| known.all.raise(agent, committed.saturating_sub(newest)));
            });
        }
    }

    /// `cp.async.mbarrier.arrive`: the phase `at` will not complete before the thread's copies so far have.
    pub(super) fn track_copies(&mut self, thread: usize, at: Phase) {
        self.queues[thread].now += 1;
        let (agent, time) = (self.threads.len() + thread, self.queues[thread].now);
        self.phases(at).open.all.raise(agent, time);
    }
}
