//! Messages waiting their turn. Each FIFO group is a lane with one message out at a time, so that a retry cannot
//! overtake; batches fill across lanes.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use model::{MAX_MESSAGE_BYTES, Message, Queue};

use super::journal::Key;
use crate::{
    aws::{Outgoing, Pace},
    jobs::route::Invocation,
};

pub(super) struct Target {
    pub arn: String,
    /// None for a function.
    pub queue: Option<Queue>,
    pub invocation: Invocation,
    pub pace: Pace,
}

pub(super) struct Work {
    pub item: Key,
    /// The original, until the store has it.
    pub copy: Option<Arc<Message>>,
    pub outgoing: Outgoing,
    /// None when the job only removes.
    pub target: Option<Arc<Target>>,
    pub source: Option<String>,
    pub lane: Option<String>,
    /// An earlier send of it went unanswered.
    pub unsure: bool,
    /// It was just received, as against read from the store.
    pub held: bool,
    pub bytes: usize,
}

#[derive(Default)]
pub(super) struct Lanes {
    /// Free to go, by target.
    ready: BTreeMap<String, VecDeque<Work>>,
    /// A lane is here while one of its messages is ready or out.
    behind: HashMap<String, VecDeque<Work>>,
    stopped: HashSet<String>,
}

impl Lanes {
    pub fn is_stopped(&self, lane: &str) -> bool {
        self.stopped.contains(lane)
    }

    pub fn push(&mut self, work: Work) {
        match work
            .lane
            .as_ref()
            .map(|lane| (lane, self.behind.contains_key(lane)))
        {
            Some((lane, true)) => self.behind.entry(lane.clone()).or_default().push_back(work),
            lane => {
                self.behind
                    .extend(lane.map(|(lane, _)| (lane.clone(), VecDeque::new())));
                self.make_ready(work);
            }
        }
    }

    fn make_ready(&mut self, work: Work) {
        self.ready
            .entry(
                work.target
                    .as_ref()
                    .map(|target| target.arn.clone())
                    .unwrap_or_default(),
            )
            .or_default()
            .push_back(work);
    }

    pub fn has_ready(&self) -> bool {
        self.ready.values().any(|ready| !ready.is_empty())
    }

    /// Up to `most` messages for one target, packed by bytes. With `full_only`, nothing less than a full batch.
    pub fn take(&mut self, most: usize, full_only: bool) -> Option<Vec<Work>> {
        let ready = self.ready.values_mut().max_by_key(|ready| ready.len())?;
        let most = if ready
            .front()?
            .target
            .as_ref()
            .is_some_and(|target| target.queue.is_none())
        {
            1
        } else {
            most
        };
        let sizes = ready.iter().take(most).scan(0, |total, work| {
            *total += work.bytes;
            Some(*total)
        });
        let count = sizes
            .take_while(|total| *total <= MAX_MESSAGE_BYTES)
            .count()
            .max(1);
        (!full_only || count == most || count < ready.len()).then(|| ready.drain(..count).collect())
    }

    /// The lane's message that was out is settled, so its next may go.
    pub fn advance(&mut self, lane: &str) {
        match self.behind.get_mut(lane).and_then(VecDeque::pop_front) {
            Some(next) => self.make_ready(next),
            None => drop(self.behind.remove(lane)),
        }
    }

    /// Gives back what waits behind the lane's message that was out.
    pub fn clear(&mut self, lane: &str) -> VecDeque<Work> {
        self.behind.remove(lane).unwrap_or_default()
    }

    /// No later message may enter the lane. Those already in it came earlier, and are not affected.
    pub fn stop(&mut self, lane: &str) {
        self.stopped.insert(lane.into());
    }
}
