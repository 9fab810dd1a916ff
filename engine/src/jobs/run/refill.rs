//! Notices returns that the sweep cannot see. In a long queue they wait behind what it has not read yet, and in a FIFO
//! queue behind the rest of their group. Then the only sign is a count that does not fall.

use std::time::Duration;

use model::{Depth, words};
use tokio::time::Instant;

use super::{Runner, brakes::is_many_returns, counters::LONGEST_LAG};

/// How long a count that should have fallen gets to catch up, while nothing is sent.
const GRACE: Duration = Duration::from_secs(15);

impl Runner<'_> {
    fn sweeps_fifo(&self) -> bool {
        self.sweep.is_some() && self.cleared.queue.is_fifo()
    }

    /// How often to read the count. None when it would show nothing new.
    pub(super) fn refill_interval(&self) -> Option<Duration> {
        let sweep = self.sweep.as_ref();
        if !self.watches_returns() {
            None
        } else if self.sweeps_fifo() {
            Some(Duration::ZERO)
        } else if sweep.is_some_and(|sweep| sweep.seen() >= sweep.expected()) {
            None
        } else {
            (self.brakes.sent > 0).then_some(Duration::from_secs(10))
        }
    }

    fn arrivals(&self, depth: Depth, asked_at: Instant, lag: Duration) -> u64 {
        let deleted = self.counters.included(asked_at, lag).deleted;
        (depth.total() + deleted).saturating_sub(self.counters.at_start.total())
    }

    pub(super) fn watch_refill(&mut self, depth: Depth, asked_at: Instant) {
        if self.refill_interval().is_none() {
            return;
        }
        if self.sweeps_fifo() {
            return self.watch_fifo_refill(depth, asked_at);
        }
        let arrivals = self.arrivals(depth, asked_at, LONGEST_LAG);
        if arrivals >= (self.brakes.sent / 4).max(50) {
            self.pause_for(arrivals);
        }
    }

    /// A short job would be over before the longest lag, so this goes by the measured one. Since that can be wrong,
    /// it first stops sending, and pauses only if the count does not catch up.
    fn watch_fifo_refill(&mut self, depth: Depth, asked_at: Instant) {
        let lag = self.counters.lag.unwrap_or(LONGEST_LAG);
        let arrivals = self.arrivals(depth, asked_at, lag);
        if !is_many_returns(arrivals, self.brakes.sent) {
            if let Some(since) = self.brakes.suspects_refill_since.take() {
                self.counters.lag = Some((lag + since.elapsed()).min(LONGEST_LAG));
            }
            return;
        }
        let since = *self.brakes.suspects_refill_since.get_or_insert(asked_at);
        let misses_our_holds = depth.in_flight == 0 && self.lanes.has_ready();
        if misses_our_holds && since.elapsed() > Duration::from_secs(1) && lag < LONGEST_LAG {
            // What looked like this job's work was an earlier scan's.
            self.counters.lag = Some(LONGEST_LAG);
        } else if since.elapsed() >= GRACE {
            self.pause_for(arrivals);
        }
    }

    fn pause_for(&mut self, arrivals: u64) {
        self.pause(Some(format!(
            "About {} entered the DLQ during this redrive, so the rest were not sent.",
            words::messages(arrivals)
        )));
    }
}
