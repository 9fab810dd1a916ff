//! Keeps a job from sending more than its destination's backlog has room for.

use std::time::Duration;

use itertools::Itertools;
use model::{Error, Queue, words};

use super::{
    Runner,
    counters::{LONGEST_LAG, Reading},
};

/// For a job that holds no messages, and so cannot measure how far the counters trail.
const ASSUMED_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Backlog {
    pub limit: Option<u32>,
    /// Sends that have begun, and those that have had their answers.
    pub begun: u64,
    pub settled: u64,
    latest: Option<Measure>,
}

impl Backlog {
    pub fn new(limit: Option<u32>) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }
}

struct Measure {
    /// How many destinations it covers.
    destinations: usize,
    /// The longest of their backlogs.
    waiting: Result<u64, Error>,
    /// How many of the job's sends it surely includes.
    included: u64,
}

impl Runner<'_> {
    /// The queues that the job has met messages for.
    pub(super) fn destinations(&self) -> Vec<Queue> {
        let targets = self.targets.values().flatten();
        let queues = targets.filter_map(|target| target.queue.clone());
        queues.sorted_by(|a, b| a.arn.cmp(&b.arn)).collect()
    }

    pub(super) fn watch_backlog(&mut self, reading: Reading) {
        let lag = match self.sweep {
            Some(_) => self.counters.lag.unwrap_or(LONGEST_LAG),
            None => ASSUMED_LAG,
        };
        let mut waiting = Ok(0);
        for (name, depth) in &reading.destinations {
            waiting = match depth {
                Ok(depth) => waiting.map(|most: u64| most.max(depth.visible + depth.delayed)),
                Err(error) => Err(Error {
                    message: format!("The backlog of {name} cannot be read. {}", error.message),
                    ..error.clone()
                }),
            };
        }
        self.backlog.latest = Some(Measure {
            destinations: reading.destinations.len(),
            waiting,
            included: self.counters.included(reading.asked_at, lag).settled,
        });
    }

    /// How many more may be sent now. A backlog that is not known has no room.
    pub(super) fn room(&self) -> u64 {
        let Some(limit) = self.backlog.limit else {
            return u64::MAX;
        };
        let targets = self.targets.values().flatten();
        let queues = targets.filter(|target| target.queue.is_some()).count();
        match &self.backlog.latest {
            // A function has no backlog.
            _ if queues == 0 => u64::MAX,
            Some(Measure {
                destinations,
                waiting: Ok(waiting),
                included,
            }) if *destinations == queues => {
                let uncounted = self.backlog.begun - included;
                u64::from(limit).max(1).saturating_sub(waiting + uncounted)
            }
            _ => 0,
        }
    }

    /// Why the job sends nothing, if the backlog is why.
    pub(super) fn backlog_status(&self) -> Option<String> {
        let limit = self.backlog.limit.filter(|_| self.room() == 0)?;
        Some(match &self.backlog.latest.as_ref()?.waiting {
            Ok(_) => format!(
                "Paused until the destination's backlog falls below {}.",
                words::count(u64::from(limit))
            ),
            Err(error) => format!("Paused. {error}"),
        })
    }
}
