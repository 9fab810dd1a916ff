//! Decides what to do with each message that a run meets.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use model::{ErrorKind, ItemState, Kind, Message, Result};

use super::{Entry, Key, Mark, Runner, Shelved, Target, lanes::Work};
use crate::{
    aws::{Outgoing, Pace},
    jobs::{
        route::{Invocation, drop_failure_report, is_function},
        warnings::{edited, misfit},
    },
    search::Content,
    triage::hash,
};

impl Runner<'_> {
    pub(super) async fn admit_swept(&mut self, messages: Vec<Message>) {
        for message in messages {
            let key = hash(&message.id);
            let seq = match self.marks.get(&key).copied() {
                Some((seq, Mark::Wanted)) => seq,
                // Standard queues repeat messages, even deleted ones.
                Some((seq, mark @ (Mark::Undeleted | Mark::MaybeDeleted | Mark::Done))) => {
                    if mark == Mark::Done {
                        (self.counts.done, self.counts.remaining) = (
                            self.counts.done.saturating_sub(1),
                            self.counts.remaining + 1,
                        );
                        self.journal.note(Entry::Reappeared { seq });
                    }
                    self.set_mark(key, seq, Mark::Busy);
                    self.to_delete.push_back((seq, message.id.into()));
                    continue;
                }
                Some(_) => continue,
                None if self.drains(key, &message).await => {
                    (self.next_seq, self.counts.remaining) =
                        (self.next_seq + 1, self.counts.remaining + 1);
                    self.next_seq - 1
                }
                None => continue,
            };
            self.set_mark(key, seq, Mark::Busy);
            self.admit((seq, message.id.as_str().into()), message, true, None)
                .await;
        }
    }

    /// Whether a drain takes this message. It never takes what came after its preview, nor what it sent itself, so
    /// a message that fails straight back is not sent again.
    async fn drains(&mut self, key: u128, message: &Message) -> bool {
        if let Some(&seq) = self.new_ids.get(&key) {
            self.brakes.came_back(seq);
            self.journal.note(Entry::CameBack { seq });
            return false;
        }
        let is_wanted = self.matches(message).await;
        let is_late = message.sent_at > self.job.created_at;
        self.latecomers += u64::from(is_wanted && is_late);
        is_wanted && !is_late
    }

    async fn matches(&mut self, message: &Message) -> bool {
        let Some(query) = &self.drain else {
            return false;
        };
        if query.is_empty() {
            return true;
        }
        let masks = &self.engine.masks;
        let mut offloaded = None;
        if query.reads_content() {
            let payload = self
                .engine
                .offloaded_payload_of(&self.cleared.account, message)
                .await;
            offloaded = payload.map(|payload| masks.payload(payload));
        }
        let shown = if masks.is_empty() {
            Cow::Borrowed(message)
        } else {
            Cow::Owned(masks.message(message.clone()))
        };
        let content = Content::of(&shown, offloaded.as_deref());
        let is_match = query.accepts(&shown, &content);
        self.unreadable += u64::from(!is_match && query.reads_content() && content.is_unreadable());
        is_match
    }

    pub(super) async fn admit_shelved(&mut self, batch: Vec<Shelved>) -> Result<()> {
        // A sweep repeats an unanswered send from its own copy, which stays when the original is deleted.
        let (deleters, purge) = match self.job.request.sweeps() {
            true => (
                self.engine.deleters(&self.cleared.key).await?,
                self.engine.purge_since(self.job).await?,
            ),
            false => (HashMap::new(), None),
        };
        for Shelved {
            item,
            message,
            unanswered,
            maybe_still_queued,
            maybe_sent_since_backup,
        } in batch
        {
            match (message, deleters.get(&hash(&item.1)).or(purge.as_ref())) {
                (_, Some(job)) => self.skip(
                    item,
                    format!("Job {job} has since deleted it, so it is not sent again."),
                ),
                (Some(message), None) => {
                    let goes_back = matches!(self.job.kind, Kind::Restore | Kind::PutBack);
                    let is_repeat = self.job.kind.sends()
                        && self.job.kind != Kind::Copy
                        && maybe_sent_since_backup;
                    let may_be_there = (maybe_still_queued && goes_back) || is_repeat;
                    let doubt = unanswered.or(may_be_there.then_some(None));
                    self.admit(item, message, false, doubt).await;
                }
                (None, None) => self.skip(
                    item,
                    "Another job has moved, deleted or erased it, or it has expired.".into(),
                ),
            }
        }
        Ok(())
    }

    fn skip(&mut self, item: Key, reason: String) {
        self.set_mark(hash(&item.1), item.0, Mark::Failed);
        (self.counts.not_found, self.counts.remaining) = (
            self.counts.not_found + 1,
            self.counts.remaining.saturating_sub(1),
        );
        self.journal.note(Entry::NotFound { item, reason });
    }

    /// `doubt` is set when the message may be at its destination already, with the deduplication id it went under.
    async fn admit(
        &mut self,
        item: Key,
        message: Message,
        held: bool,
        doubt: Option<Option<String>>,
    ) {
        let prior = self.priors.get(&hash(&item.1));
        match prior
            .filter(|prior| prior.state != ItemState::Sending)
            .map(|prior| prior.job)
        {
            Some(job) if held => {
                let did = if self.job.kind == Kind::Take {
                    "has it in custody"
                } else {
                    "had sent it"
                };
                self.journal.note(Entry::Inherited {
                    item: item.clone(),
                    detail: format!("Job {job} {did}, so only its delete was left to finish."),
                });
                return self.to_delete.push_back(item);
            }
            Some(job) => {
                self.journal.note(Entry::Superseded { seq: item.0 });
                return self.skip(
                    item,
                    format!("Job {job} sent it first, so its copy is now in the archive."),
                );
            }
            None => {}
        }
        let (message, unsure) = (Arc::new(message), doubt.is_some() || prior.is_some());
        let outgoing = Outgoing {
            message: message.clone(),
            deduplication_id: doubt.clone().flatten(),
            delay: None,
        };
        let mut work = Work {
            item,
            copy: held.then_some(message),
            outgoing,
            target: None,
            source: None,
            lane: None,
            unsure,
            held,
            bytes: 0,
        };
        if self.job.kind.sends()
            && let Err(reason) = self.address(&mut work).await
        {
            work.lane.iter().for_each(|lane| self.lanes.stop(lane));
            return self.fail(work.item, reason, doubt.is_some());
        }
        work.bytes = work.outgoing.message.size();
        self.ahead = (self.ahead.0 + 1, self.ahead.1 + work.bytes);
        self.lanes.push(work);
    }

    async fn look_up(&mut self, arn: &str) -> Result<Target> {
        let account = &self.cleared.account;
        let mut target = Target {
            arn: arn.into(),
            queue: None,
            invocation: Invocation::default(),
            pace: Pace::default(),
        };
        if is_function(arn) {
            target.invocation = Invocation::of(account, arn).await?;
        } else {
            target.queue = Some(account.describe(arn).await?);
        }
        Ok(target)
    }

    async fn target(&mut self, arn: &str) -> Result<Arc<Target>> {
        if !self.targets.contains_key(arn) {
            let target = self.look_up(arn).await;
            // One of a shared DLQ's sources being gone is no reason to stop for the others.
            if let Some(error) = target
                .as_ref()
                .err()
                .filter(|error| error.kind != ErrorKind::NotFound)
            {
                self.halt(error.clone());
            }
            self.targets.insert(arn.into(), target.map(Arc::new));
        }
        self.targets[arn].clone()
    }

    /// Settles where a message goes and in what form. The error is why it cannot go.
    async fn address(&mut self, work: &mut Work) -> Result<(), String> {
        let (request, original) = (&self.job.request, work.outgoing.message.clone());
        work.lane = original
            .group
            .clone()
            .filter(|_| self.cleared.queue.is_fifo());
        if original.source.is_none() {
            self.router.prepare_for_sourceless(&self.cleared).await;
        }
        let way = self.router.way(&original)?;
        let target = self
            .target(&way.target)
            .await
            .map_err(|error| error.message)?;
        if !self.editor.is_empty() {
            let preview = &self.job.preview;
            if !preview.trusts_named_targets
                && preview
                    .routes
                    .iter()
                    .all(|route| route.target != target.arn)
            {
                return Err(
                    "An edit takes the operator role where it goes, and the preview did not list that queue.".into()
                );
            }
            work.outgoing.message = Arc::new(edited(
                &self.editor,
                &self.engine.masks,
                &original,
                target.queue.is_some(),
            )?);
        }
        if target.queue.is_none() {
            // The source decides the event's shape, and a restored message no longer states it.
            Arc::make_mut(&mut work.outgoing.message).source =
                self.router.source_of(&original).cloned();
        }
        if let Some(queue) = &target.queue {
            if way.drops_failure_report {
                drop_failure_report(Arc::make_mut(&mut work.outgoing.message));
            }
            misfit(&work.outgoing.message, queue, request.group.as_ref()).map_or(Ok(()), Err)?;
            if original.group.is_none() && (queue.is_fifo() || request.kind == Kind::Send) {
                Arc::make_mut(&mut work.outgoing.message).group = request.group.clone();
            }
            work.lane = work
                .outgoing
                .message
                .group
                .clone()
                .filter(|_| queue.is_fifo());
            work.outgoing.delay = request.delay.filter(|_| !queue.is_fifo());
        }
        if work
            .lane
            .as_ref()
            .is_some_and(|lane| self.lanes.is_stopped(lane))
        {
            return Err(super::steps::GROUP_STOPPED.into());
        }
        // A repeated id is acknowledged and discarded, so only the retry of an unanswered send may reuse one.
        let inherited = self
            .priors
            .get(&hash(&work.item.1))
            .and_then(|prior| prior.intent.as_deref())
            .filter(|(to, _)| *to == target.arn);
        let given = original
            .deduplication_id
            .clone()
            .filter(|_| request.kind == Kind::Send);
        let id = work
            .outgoing
            .deduplication_id
            .take()
            .or(inherited.map(|(_, id)| id.clone()))
            .or(given);
        work.outgoing.deduplication_id = target
            .queue
            .as_ref()
            .filter(|queue| queue.is_fifo())
            .map(|_| id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()));
        work.source = self
            .router
            .source_of(&original)
            .filter(|_| matches!(request.kind, Kind::Restore | Kind::PutBack))
            .cloned();
        work.target = Some(target);
        Ok(())
    }
}
