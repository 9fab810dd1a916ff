//! SQS's counters, as a running job reads them. They trail what the job does, by a time that it measures.

use std::{collections::VecDeque, time::Duration};

use model::{Depth, Result};
use tokio::time::Instant;

use super::Runner;

/// The counters are taken to be no further behind than this.
pub(super) const LONGEST_LAG: Duration = Duration::from_secs(90);

/// What the job had done at some time.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Sends that had their answers.
    pub settled: u64,
    pub deleted: u64,
}

/// One read of the counters.
pub(super) struct Reading {
    pub asked_at: Instant,
    /// Of the job's own queue, if that was asked for and could be read.
    pub own: Option<Depth>,
    /// By name.
    pub destinations: Vec<(String, Result<Depth>)>,
}

pub(super) struct Counters {
    pub at_start: Depth,
    started_at: Instant,
    /// None until the counters have shown the job at work.
    pub lag: Option<Duration>,
    tallies: VecDeque<(Instant, Tally)>,
    asked_at: Option<Instant>,
}

impl Counters {
    pub fn new(at_start: Depth) -> Self {
        Self {
            at_start,
            started_at: Instant::now(),
            lag: None,
            tallies: VecDeque::new(),
            asked_at: None,
        }
    }

    pub fn note(&mut self, tally: Tally) {
        self.tallies.push_back((Instant::now(), tally));
        let is_old = |(at, _): &(Instant, Tally)| at.elapsed() > 2 * LONGEST_LAG;
        while self.tallies.get(1).is_some_and(is_old) {
            self.tallies.pop_front();
        }
    }

    /// What counters that trail by `lag` surely included when they were asked.
    pub fn included(&self, asked_at: Instant, lag: Duration) -> Tally {
        let mut newest_first = self.tallies.iter().rev();
        let found = newest_first.find(|(at, _)| *at + lag <= asked_at);
        found.map_or_else(Tally::default, |(_, tally)| *tally)
    }

    /// The job holds messages from its first moment, so the time until that shows is the lag.
    fn measure_lag(&mut self, own: Depth) {
        let shows_the_job =
            own.in_flight > self.at_start.in_flight || own.total() < self.at_start.total();
        if self.lag.is_none() && shows_the_job {
            self.lag = Some(self.started_at.elapsed().min(LONGEST_LAG));
        }
    }
}

impl Runner<'_> {
    /// Asks in the background, so that sending goes on meanwhile.
    pub(super) fn ask_counters(&mut self) {
        self.counters.note(Tally {
            settled: self.backlog.settled,
            deleted: self.sweep.as_ref().map_or(0, |sweep| sweep.deleted()),
        });
        let has_limit = self.backlog.limit.is_some();
        let interval = if has_limit {
            Some(Duration::ZERO)
        } else {
            self.refill_interval()
        };
        let Some(interval) = interval else {
            return;
        };
        let asked_at = self.counters.asked_at;
        if !self.readings.is_empty() || asked_at.is_some_and(|at| at.elapsed() < interval) {
            return;
        }
        let asked_at = Instant::now();
        self.counters.asked_at = Some(asked_at);
        let aws = self.aws.clone();
        let own = self.cleared.queue.url.clone();
        let destinations = if has_limit {
            self.destinations()
        } else {
            Vec::new()
        };
        self.readings.spawn(async move {
            let depth = async |url: &str| aws.describe(url).await.map(|queue| queue.depth);
            let mut reading = Reading {
                asked_at,
                own: depth(&own).await.ok(),
                destinations: Vec::new(),
            };
            for queue in destinations {
                let depth = depth(&queue.url).await;
                reading.destinations.push((queue.name, depth));
            }
            reading
        });
    }

    pub(super) fn take_reading(&mut self, reading: Reading) {
        if let Some(own) = reading.own {
            self.counters.measure_lag(own);
            self.watch_refill(own, reading.asked_at);
        }
        self.watch_backlog(reading);
    }
}
