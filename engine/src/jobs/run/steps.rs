//! The steps that change things: commit, send, commit, delete. Many run at once.

use std::time::Duration;

use model::{Error, Result};
use tokio::time::Instant;

use super::{
    Entry, Key, Mark, Runner,
    deliver::{Delivery, deliver},
    lanes::Work,
};
use crate::{
    sweep::{Deletion, LEASE},
    triage::hash,
};

/// Calls at once. Until one has succeeded there are only a few, so that a job that cannot work stops early.
const MOST_CALLS: usize = 160;
const FEW_CALLS: usize = 4;
/// Invokes at once, which even the smallest sensible reserved concurrency allows.
const MOST_INVOKES: usize = 5;

pub(super) const GROUP_STOPPED: &str =
    "An earlier message of its group failed, and it must not overtake that one.";

pub(super) enum Step {
    /// The copies are committed and, if the job sends, the sends have been tried and their results committed.
    Sent(Vec<(Work, Delivery)>, Option<Error>),
    Deleted(Vec<(Key, Deletion)>),
    /// A hold had lapsed, and its message has been released to be received again.
    LetGo,
}

impl Runner<'_> {
    /// Starts every step that may start. A part-filled batch waits while enough calls are out to fill it.
    pub(super) fn dispatch(&mut self) {
        let invokes = self
            .targets
            .values()
            .flatten()
            .any(|target| target.queue.is_none());
        let most = if invokes {
            MOST_INVOKES
        } else if self.brakes.has_succeeded() || !self.job.kind.sends() {
            MOST_CALLS
        } else {
            FEW_CALLS
        };
        while self.stop.is_none()
            && self.brakes.suspects_refill_since.is_none()
            && self.room() > 0
            && self.sending < most
            && self.next_send <= Instant::now()
        {
            let per_second = self.rate.0.map(|rate| rate.get());
            let size = self.room().min(per_second.unwrap_or(10).into()).min(10);
            let Some(batch) = self.lanes.take(size as usize, self.sending >= FEW_CALLS) else {
                break;
            };
            let batch = self.keep_live(batch);
            if let Some(rate) = per_second {
                let credit = Instant::now() - Duration::from_millis(20);
                self.next_send =
                    self.next_send.max(credit) + Duration::from_secs(batch.len() as u64) / rate;
            }
            if !batch.is_empty() {
                self.backlog.begun += batch.len() as u64;
                self.send(batch);
            }
        }
        while self.deleting < MOST_CALLS
            && (self.to_delete.len() >= 10
                || (!self.to_delete.is_empty() && self.deleting + self.sending < FEW_CALLS)
                || (!self.to_delete.is_empty() && self.deleting == 0))
        {
            let items: Vec<Key> = self
                .to_delete
                .drain(..self.to_delete.len().min(10))
                .collect();
            let Some(holds) = self.sweep.as_ref().map(|sweep| sweep.holds.clone()) else {
                return;
            };
            self.deleting += 1;
            self.steps.spawn(async move {
                let outcomes = holds
                    .delete(&items.iter().map(|(_, id)| id.clone()).collect::<Vec<_>>())
                    .await;
                Step::Deleted(items.into_iter().zip(outcomes).collect())
            });
        }
    }

    /// Without a live hold someone else may have the message, so it goes back to being looked for.
    fn keep_live(&mut self, batch: Vec<Work>) -> Vec<Work> {
        let Some(holds) = self.sweep.as_ref().map(|sweep| sweep.holds.clone()) else {
            return batch;
        };
        let (live, lapsed): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .partition(|work| !work.held || holds.is_live(&work.item.1));
        for work in lapsed {
            let behind = work
                .lane
                .as_ref()
                .map(|lane| self.lanes.clear(lane))
                .unwrap_or_default();
            for work in [work].into_iter().chain(behind) {
                self.ahead = (self.ahead.0 - 1, self.ahead.1 - work.bytes);
                self.look_again(work.item, Mark::Wanted);
            }
        }
        live
    }

    fn look_again(&mut self, (seq, id): Key, mark: Mark) {
        self.set_mark(hash(&id), seq, mark);
        self.lapsed_until = Instant::now() + LEASE + Duration::from_secs(5);
        if let Some(sweep) = &mut self.sweep {
            sweep.stir(0);
            let release = sweep.holds.clone().let_go(&id);
            self.steps.spawn(async move {
                release.await;
                Step::LetGo
            });
        }
    }

    fn send(&mut self, mut batch: Vec<Work>) {
        let intent = |work: &mut Work| match &work.target {
            Some(target) => Entry::Sending {
                item: work.item.clone(),
                copy: work.copy.take(),
                target: target.arn.clone(),
                source: work.source.take(),
                deduplication_id: work.outgoing.deduplication_id.clone(),
                unsure: work.unsure,
            },
            None => Entry::Removing {
                item: work.item.clone(),
                copy: work.copy.take(),
            },
        };
        // Queued here and not in the task, so that copies are stored in the order of their groups.
        let committed = self.journal.commit(batch.iter_mut().map(intent).collect());
        let (aws, journal) = (self.aws.clone(), self.journal.clone());
        self.sending += 1;
        self.steps.spawn(async move {
            let attempt = async {
                committed.await?;
                let Some(target) = batch[0].target.clone() else {
                    return Result::<_>::Ok((vec![Ok(None); batch.len()], None));
                };
                let (results, error) = deliver(&aws, &target, &mut batch).await;
                let sent = batch.iter().zip(&results).filter_map(|(work, result)| {
                    Some(Entry::Sent {
                        seq: work.item.0,
                        new_id: result.clone().ok()?,
                        unsure: work.unsure,
                    })
                });
                // Delete only once the send is on record: a crash before then repeats the send instead of losing the message.
                journal
                    .commit(sent.collect())
                    .await
                    .map(|()| (results, error))
            };
            match attempt.await {
                Ok((results, error)) => Step::Sent(batch.into_iter().zip(results).collect(), error),
                Err(error) => Step::Sent(Vec::new(), Some(error)),
            }
        });
    }

    pub(super) fn fail(&mut self, item: Key, reason: String, unsure: bool) {
        self.set_mark(hash(&item.1), item.0, Mark::Failed);
        (self.counts.failed, self.counts.remaining) = (
            self.counts.failed + 1,
            self.counts.remaining.saturating_sub(1),
        );
        self.brakes.note_reason(&reason);
        self.journal.note(Entry::Failed {
            item,
            reason,
            unsure,
        });
    }

    fn succeed(&mut self) {
        (self.counts.done, self.counts.remaining) = (
            self.counts.done + 1,
            self.counts.remaining.saturating_sub(1),
        );
    }

    pub(super) fn settle(&mut self, step: Step) {
        match step {
            Step::Sent(results, error) => {
                self.sending -= 1;
                error.into_iter().for_each(|error| self.halt(error));
                results
                    .into_iter()
                    .for_each(|(work, delivery)| self.settle_send(work, delivery));
            }
            Step::Deleted(outcomes) => {
                self.deleting -= 1;
                let done: Vec<Entry> = outcomes
                    .into_iter()
                    .flat_map(|(item, outcome)| self.settle_delete(item, outcome))
                    .collect();
                drop(self.journal.commit(done));
            }
            Step::LetGo => self.sweep.iter_mut().for_each(|sweep| sweep.stir(0)),
        }
    }

    fn settle_send(&mut self, work: Work, delivery: Delivery) {
        self.ahead = (self.ahead.0 - 1, self.ahead.1 - work.bytes);
        self.backlog.settled += 1;
        self.counts.maybe_duplicated += u64::from(work.unsure);
        let is_invoke = work
            .target
            .as_ref()
            .is_some_and(|target| target.queue.is_none());
        if let Some(error) = self.brakes.note_send(&delivery, is_invoke) {
            self.halt(error);
        }
        match delivery {
            Ok(new_id) => {
                work.lane.iter().for_each(|lane| self.lanes.advance(lane));
                if self.sweep.is_some() {
                    self.new_ids
                        .extend(new_id.map(|id| (hash(&id), work.item.0)));
                    self.to_delete.push_back(work.item);
                } else {
                    self.succeed();
                }
            }
            Err(reason) => {
                let secrets = self.engine.masks.secrets(&work.outgoing.message);
                self.fail(
                    work.item,
                    crate::payload::Masks::without(&secrets, &reason),
                    work.unsure,
                );
                let Some(lane) = &work.lane else { return };
                self.lanes.stop(lane);
                for behind in self.lanes.clear(lane) {
                    self.ahead = (self.ahead.0 - 1, self.ahead.1 - behind.bytes);
                    self.fail(behind.item, GROUP_STOPPED.into(), behind.unsure);
                }
            }
        }
    }

    fn settle_delete(&mut self, item: Key, outcome: Deletion) -> Vec<Entry> {
        let key = hash(&item.1);
        let reason = match outcome {
            Deletion::Done => {
                let Some(sweep) = &mut self.sweep else {
                    return Vec::new();
                };
                sweep.stir(1);
                // A duplicate delivery came between the delete and now, and was passed over as busy.
                if sweep.holds.is_live(&item.1) {
                    self.to_delete.push_back(item);
                    return Vec::new();
                }
                self.set_mark(key, item.0, Mark::Done);
                self.succeed();
                let earlier = self.priors.get(&key).filter(|prior| {
                    matches!(
                        prior.state,
                        model::ItemState::Sent | model::ItemState::Removing
                    )
                });
                return earlier
                    .map(|prior| (prior.job, prior.seq))
                    .into_iter()
                    .chain([(self.job.id, item.0)])
                    .map(|(job, seq)| Entry::Done { job, seq })
                    .collect();
            }
            Deletion::Lapsed => {
                self.look_again(item, Mark::Undeleted);
                return Vec::new();
            }
            Deletion::Refused(reason) => reason,
            Deletion::Impossible(error) => {
                self.halt(error.clone());
                error.message
            }
        };
        let sent = self.job.kind.sends();
        let reason = if sent {
            format!("It was sent, and could not be deleted. It will not be sent again. {reason}")
        } else {
            format!("It could not be deleted. {reason}")
        };
        // Some earlier try may have worked, so once a delete has been tried the copy is always kept.
        self.fail(item, reason, true);
        Vec::new()
    }
}
