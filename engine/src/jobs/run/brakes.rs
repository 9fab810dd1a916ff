//! What slows or stops a running job: the operator, refusals, messages coming back, and a backlog.

use std::collections::{HashSet, VecDeque};

use model::{Counts, Error, ErrorKind, JobState, Kind, words};
use tokio::time::Instant;

use super::{Entry, Runner, deliver::Delivery};
use crate::{
    access::Cleared,
    jobs::{control::Ending, records::load, route::NO_SOURCE},
};

const MOST_REFUSALS_IN_A_ROW: u32 = 30;
/// A redrive pauses when this many have come back, and they are at least one in twenty.
const MOST_RETURNS: u64 = 10;
/// SQS's counters are taken to be no further behind than this, in seconds.
const COUNTER_LAG: u64 = 90;

pub(super) struct Brakes {
    sent: u64,
    refused_in_a_row: u32,
    returns: u64,
    /// Items that earlier runs sent. The operator resumed knowing of their returns.
    pub sent_earlier: HashSet<i64>,
    only_lacks_sources: bool,
    pub holding_back: bool,
    depth_at_start: u64,
    sent_history: VecDeque<(Instant, u64)>,
    looked_at: Instant,
    shown: Option<(Counts, Option<String>)>,
}

impl Brakes {
    pub fn new(cleared: &Cleared) -> Self {
        Self {
            sent: 0,
            refused_in_a_row: 0,
            returns: 0,
            sent_earlier: HashSet::new(),
            only_lacks_sources: true,
            holding_back: false,
            depth_at_start: cleared.queue.depth.total(),
            sent_history: VecDeque::from([(Instant::now(), 0)]),
            looked_at: Instant::now(),
            shown: None,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.sent > 0
    }

    pub fn came_back(&mut self, seq: i64) {
        self.returns += u64::from(!self.sent_earlier.contains(&seq));
    }

    pub fn note_reason(&mut self, reason: &str) {
        self.only_lacks_sources &= reason == NO_SOURCE;
    }

    /// The question to ask, when nothing moved only for want of a destination.
    pub fn sole_cause(&self, counts: Counts) -> Option<Error> {
        let question = || {
            ErrorKind::Question.error(
                "These messages do not say where they came from.",
                "Name a destination for them.",
            )
        };
        (counts.done == 0 && counts.failed > 0 && self.only_lacks_sources).then(question)
    }

    pub fn note_send(&mut self, delivery: &Delivery, is_invoke: bool) -> Option<Error> {
        (self.sent, self.refused_in_a_row) = if delivery.is_ok() {
            (self.sent + 1, 0)
        } else {
            (self.sent, self.refused_in_a_row + 1)
        };
        let reason = delivery
            .as_ref()
            .err()
            .filter(|_| self.refused_in_a_row >= MOST_REFUSALS_IN_A_ROW)?;
        // A function's message may quote a payload, and a job's error is shown to viewers.
        let reason = if is_invoke {
            reason.split(':').next().unwrap_or_default()
        } else {
            reason.trim_end_matches('.')
        };
        Some(ErrorKind::Refused.error(
            format!(
                "The destination refused {MOST_REFUSALS_IN_A_ROW} messages in a row ({reason})."
            ),
            "They are all still where they were. Mend that, and resume.",
        ))
    }
}

impl Runner<'_> {
    /// Four times a second: takes the operator's orders, looks at the queues, and shows progress.
    pub(super) async fn check_in(&mut self) {
        let id = self.job.id;
        match self.engine.store.durable.run(move |db| load(db, id)).await {
            Ok(Some(job)) if job.cancelling => self.halt(JobState::Cancelled),
            Ok(Some(job)) if job.rate != self.rate => {
                (self.rate, self.next_send) = (job.rate, Instant::now())
            }
            Ok(_) => {}
            Err(error) => self.halt(error),
        }
        let watches_returns = self.job.kind == Kind::Redrive
            && !self.job.request.ignore_returns
            && self.lanes.has_ready();
        let (returns, sent) = (self.brakes.returns, self.brakes.sent);
        if watches_returns && returns >= MOST_RETURNS && returns * 20 >= sent {
            self.pause(format!(
                "{} of the {} sent have come back, so the rest were not sent.",
                words::count(returns),
                words::count(sent)
            ));
        }
        let first_look = self.brakes.shown.is_none() && self.job.request.max_backlog.is_some();
        if first_look || self.brakes.looked_at.elapsed().as_secs() >= 2 {
            self.brakes.looked_at = Instant::now();
            self.look_at_backlog().await;
            if watches_returns {
                self.look_at_refill().await;
            }
        }
        let status = match (
            &self.stop,
            self.sweep.as_ref().and_then(|sweep| sweep.waiting_for()),
        ) {
            (Some(_), _) => Some("Stopping, and releasing what it holds.".into()),
            _ if self.brakes.holding_back => {
                Some("Paused until the destination's backlog falls.".into())
            }
            (_, waiting) => waiting.map(|what| format!("Waiting up to a minute for {what}.")),
        };
        if self.brakes.shown.replace((self.counts, status.clone()))
            != Some((self.counts, status.clone()))
        {
            self.journal.note(Entry::Progress(self.counts, status));
        }
    }

    fn pause(&mut self, why: String) {
        self.halt(Ending {
            status: Some(why),
            ..JobState::Paused.into()
        });
    }

    async fn look_at_backlog(&mut self) {
        let Some(limit) = self.job.request.max_backlog else {
            return;
        };
        self.brakes.holding_back = false;
        for target in self.router.expected_targets() {
            self.brakes.holding_back |= self
                .cleared
                .account
                .describe(&target)
                .await
                .is_ok_and(|queue| queue.depth.visible > u64::from(limit));
        }
    }

    /// Returns queue up behind what the job has not read yet, so in a long queue only the counters show them.
    async fn look_at_refill(&mut self) {
        let brakes = &mut self.brakes;
        if self
            .sweep
            .as_ref()
            .is_some_and(|sweep| sweep.seen() >= sweep.expected())
            || brakes
                .sent_history
                .back()
                .is_some_and(|(at, _)| at.elapsed().as_secs() < 10)
        {
            return;
        }
        brakes.sent_history.push_back((Instant::now(), brakes.sent));
        while brakes
            .sent_history
            .get(1)
            .is_some_and(|(at, _)| at.elapsed().as_secs() >= COUNTER_LAG)
        {
            brakes.sent_history.pop_front();
        }
        let surely_counted = if self.sweep.is_some() {
            brakes.sent_history[0].1
        } else {
            0
        };
        let Ok(queue) = self.aws.describe(&self.cleared.queue.url).await else {
            return;
        };
        let arrivals = (queue.depth.total() + surely_counted).saturating_sub(brakes.depth_at_start);
        if arrivals >= (brakes.sent / 4).max(5 * MOST_RETURNS) {
            self.pause(format!(
                "About {} have entered the DLQ during this redrive, so the rest were not sent.",
                words::messages(arrivals)
            ));
        }
    }
}
