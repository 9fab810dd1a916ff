//! What stops a running job: the operator, refusals, and messages that it sees come back.

use std::collections::HashSet;

use model::{Counts, Error, ErrorKind, JobState, Kind};
use tokio::time::Instant;

use super::{Entry, Runner, deliver::Delivery};
use crate::jobs::{control::Ending, records::load, route::NO_SOURCE};

const MOST_REFUSALS_IN_A_ROW: u32 = 30;

/// A redrive pauses when ten have come back, and they are at least one in twenty.
pub(super) fn is_many_returns(returns: u64, sent: u64) -> bool {
    returns >= 10 && returns * 20 >= sent
}

pub(super) struct Brakes {
    pub sent: u64,
    refused_in_a_row: u32,
    returns: u64,
    /// Items that earlier runs sent. The operator resumed knowing of their returns.
    pub sent_earlier: HashSet<i64>,
    only_lacks_sources: bool,
    /// Since when the DLQ's count has been higher than it should be. Nothing is sent meanwhile.
    pub suspects_refill_since: Option<Instant>,
    shown: Option<(Counts, Option<String>)>,
}

impl Brakes {
    pub fn new() -> Self {
        Self {
            sent: 0,
            refused_in_a_row: 0,
            returns: 0,
            sent_earlier: HashSet::new(),
            only_lacks_sources: true,
            suspects_refill_since: None,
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
        self.take_orders().await;
        if self.watches_returns() && is_many_returns(self.brakes.returns, self.brakes.sent) {
            self.pause(None);
        }
        self.ask_counters();
        let progress = (self.counts, self.status());
        if self.brakes.shown.as_ref() != Some(&progress) {
            self.brakes.shown = Some(progress.clone());
            self.journal.note(Entry::Progress(progress.0, progress.1));
        }
    }

    async fn take_orders(&mut self) {
        let id = self.job.id;
        match self.engine.store.durable.run(move |db| load(db, id)).await {
            Ok(Some(job)) if job.cancelling => self.halt(JobState::Cancelled),
            Ok(Some(job)) => {
                self.backlog.limit = job.max_backlog;
                if job.rate != self.rate {
                    self.rate = job.rate;
                    self.next_send = Instant::now();
                }
            }
            Ok(None) => {}
            Err(error) => self.halt(error),
        }
    }

    fn status(&self) -> Option<String> {
        if self.stop.is_some() {
            return Some("Stopping, and releasing what it holds.".into());
        }
        if self.brakes.suspects_refill_since.is_some() {
            return Some(
                "The DLQ's count is not falling. Waiting to see whether messages are coming back."
                    .into(),
            );
        }
        self.backlog_status().or_else(|| {
            let what = self.sweep.as_ref()?.waiting_for()?;
            Some(format!("Waiting up to a minute for {what}."))
        })
    }

    pub(super) fn watches_returns(&self) -> bool {
        self.job.kind == Kind::Redrive && !self.job.request.ignore_returns
    }

    /// With no `reason`, it is for the returns that the job has seen. A job with nothing to send just ends.
    pub(super) fn pause(&mut self, reason: Option<String>) {
        if self.lanes.has_ready() {
            self.halt(Ending {
                is_for_returns: reason.is_none(),
                status: reason,
                ..JobState::Paused.into()
            });
        }
    }
}
