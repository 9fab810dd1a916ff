//! The messages that only logs can explain, as their consumers knew them.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use evidence::{
    Span,
    tries::{Clue, Clues, Finding, Story, Strength, Subject},
};
use itertools::Itertools;
use model::{Message, Queue, Result};

use super::{View, index::Row, kept::Past};
use crate::logs::Source;

/// A framework moves a message to its error queue after its own retries, which are taken to last this long at most.
const FRAMEWORK_RETRIES_MS: i64 = 3_600_000;

/// A message before Nixie put it back, which gave it a new id and new times.
struct Identity {
    row: usize,
    sent_at: i64,
    first_received_at: Option<i64>,
    receives: u32,
    source: Option<Arc<str>>,
}

pub(super) struct Subjects {
    view: View,
    past: Arc<Past>,
    all: Vec<Identity>,
    clues: Option<Arc<Clues>>,
}

impl Identity {
    fn is_from(&self, queue: &Queue) -> bool {
        self.source.as_ref().is_none_or(|arn| **arn == queue.arn)
    }

    fn timing(&self, queue: &Queue, source: &Source, scanned_at: i64) -> Subject {
        let receives = queue
            .redrive_policy
            .as_ref()
            .map_or(self.receives, |policy| policy.max_receives)
            .min(100);
        let per_try =
            queue.visibility_timeout + source.trigger.as_ref().map_or(0, |trigger| trigger.window);
        let timeout = source
            .function
            .as_ref()
            .map_or(0, |function| function.timeout);
        let length = (2 * i64::from(receives) * per_try + timeout + 60) * 1000;
        // A message that was sent straight to the DLQ was first received by a scan, this one or an earlier.
        let was_used_up = queue
            .redrive_policy
            .as_ref()
            .is_some_and(|policy| self.receives > policy.max_receives);
        let is_before_scan = |at: i64| self.receives > 1 && (scanned_at == 0 || at < scanned_at);
        let is_consumers =
            |at: &i64| is_before_scan(*at) && (was_used_up || *at < self.sent_at + length);
        let first = self.first_received_at.filter(is_consumers);
        let window = if queue.redrive_policy.is_none() && self.source.is_none() {
            Span::new(
                self.sent_at - FRAMEWORK_RETRIES_MS,
                self.sent_at + length.min(FRAMEWORK_RETRIES_MS),
            )
        } else if queue.is_fifo() {
            // Dead-lettering resets a FIFO message's time sent, so its tries come before that.
            Span::new(
                (self.sent_at - length).min(first.unwrap_or(i64::MAX)),
                self.sent_at + length,
            )
        } else {
            Span::new(
                self.sent_at.max(first.unwrap_or(0) - length),
                self.sent_at.max(first.unwrap_or(0)) + length,
            )
        };
        Subject {
            window: Span::new(window.from - 5000, window.to),
            first_received_at: first.filter(|_| queue.redrive_policy.is_some()),
            receives: receives.min(self.receives).max(1),
        }
    }
}

impl Subjects {
    pub fn new(view: &View, past: Arc<Past>) -> Self {
        let identity = |(at, row): (usize, &Row)| match past.original(&row.id) {
            Some(original) => Identity {
                row: at,
                sent_at: original.sent_at.timestamp_millis(),
                first_received_at: original.first_received_at.map(|at| at.timestamp_millis()),
                receives: original.receives,
                source: original.source.as_deref().map(Into::into),
            },
            None => Identity {
                row: at,
                sent_at: row.sent_at,
                first_received_at: row.first_received_at,
                receives: row.receives,
                source: row.source.clone(),
            },
        };
        let all = view
            .rows()
            .iter()
            .enumerate()
            .filter(|(_, row)| row.stated.is_none())
            .map(identity)
            .collect();
        Self {
            view: view.clone(),
            past,
            all,
            clues: None,
        }
    }

    /// Each subject's row.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.all.iter().map(|identity| identity.row)
    }

    pub fn rows_from(&self, queue: &Queue) -> Vec<usize> {
        self.all
            .iter()
            .filter(|identity| identity.is_from(queue))
            .map(|identity| identity.row)
            .collect()
    }

    /// The ARNs of the queues that they state as their sources.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.all
            .iter()
            .filter_map(|identity| identity.source.as_deref())
            .unique()
    }

    /// For each subject, the first that has the same key.
    fn firsts(&self, key: impl Fn(&Row) -> u128) -> Vec<usize> {
        let mut firsts = HashMap::new();
        let first =
            |(at, row): (usize, usize)| *firsts.entry(key(&self.view.rows()[row])).or_insert(at);
        self.rows().enumerate().map(first).collect()
    }

    /// The archive may hold one message twice.
    fn first_copies(&self) -> Vec<usize> {
        self.firsts(|row| {
            super::hash(
                self.past
                    .original(&row.id)
                    .map_or(&row.id, |original| &original.id),
            )
        })
    }

    fn first_twins(&self) -> Vec<usize> {
        self.firsts(|row| row.body_hash)
    }

    /// Clues must be one subject's alone, so a copy has none, and a message with an earlier one's body has only its id.
    /// Each takes that one's story. A log that names only the body cannot tell the twins apart, so that is a guess.
    pub fn own_stories<'a>(&self, stories: &'a [Story]) -> impl Iterator<Item = Cow<'a, Story>> {
        let twins = self.first_twins();
        self.first_copies().into_iter().map(move |own| {
            let twin = &stories[twins[own]];
            let is_named_by_body = twin
                .tries
                .iter()
                .all(|one| one.named_by > Some(Strength::MessageId));
            if !stories[own].tries.is_empty() || !is_named_by_body {
                return Cow::Borrowed(&stories[own]);
            }
            let finding = twin.finding.clone().map(|finding| Finding {
                is_guess: true,
                ..finding
            });
            Cow::Owned(Story {
                finding,
                tries: twin.tries.clone(),
            })
        })
    }

    /// None for a subject that is from another queue.
    pub fn timings(&self, queue: &Queue, source: &Source) -> Vec<Option<Subject>> {
        let timing = |identity: &Identity| {
            identity
                .is_from(queue)
                .then(|| identity.timing(queue, source, self.view.reading.started_at))
        };
        self.all.iter().map(timing).collect()
    }

    pub async fn clues(&mut self) -> Result<Arc<Clues>> {
        if let Some(clues) = &self.clues {
            return Ok(clues.clone());
        }
        let (view, past) = (self.view.clone(), self.past.clone());
        let rows: Vec<usize> = self.rows().collect();
        let copies = self.first_copies();
        let twins = self.first_twins();
        let gather = move || {
            let clues_of = |at: usize, message: Message| {
                let subject = rows.binary_search(&at).ok()?;
                let id = past
                    .original(&message.id)
                    .map_or(&message.id, |original| &original.id)
                    .clone();
                Some(if copies[subject] != subject {
                    Vec::new()
                } else if twins[subject] != subject {
                    vec![Clue::of_id(&id)]
                } else {
                    Clue::all_of(&Message { id, ..message }, view.offloaded(at).as_deref())
                })
            };
            view.visit(&rows, clues_of).map(Clues::new)
        };
        Ok(self
            .clues
            .insert(Arc::new(crate::blocking(gather).await?))
            .clone())
    }
}
