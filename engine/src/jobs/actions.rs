//! Jobs that are one step, with no sweep: a purge, a change to a trigger, and the start of a move task or an erase.

use std::time::Duration;

use itertools::Itertools;
use model::{ErrorKind, Job, JobState, Kind, Request, Result, Trigger, TriggerChange, words};
use rusqlite::params;

use super::{Draft, control::Ending};
use crate::{Engine, access::Cleared, clock};

fn trigger_of(cleared: &Cleared, request: &Request) -> Result<(Trigger, TriggerChange)> {
    let (snapshot, name) = (cleared.account.snapshot(), &cleared.queue.name);
    snapshot
        .problems
        .get(&model::Panel::Triggers)
        .cloned()
        .map_or(Ok(()), Err)?;
    let change = request.trigger.clone().filter(
        |change| !matches!(change, TriggerChange::Cap(Some(most)) if !(2..=1000).contains(most)),
    );
    let change = change.ok_or_else(|| {
        ErrorKind::Invalid.error(
            "A trigger can be paused, resumed, or capped at 2 to 1,000.",
            "Say which.",
        )
    })?;
    let links = snapshot.links(name);
    match links
        .triggers
        .iter()
        .filter(|trigger| {
            request
                .function
                .as_ref()
                .is_none_or(|wanted| trigger.function() == wanted || trigger.id == *wanted)
        })
        .at_most_one()
    {
        Ok(Some(trigger)) => Ok((trigger.clone(), change)),
        Ok(None) => Err(ErrorKind::NotFound.error(
            format!("{name} has no such Lambda trigger."),
            "Name the source queue, not its DLQ.",
        )),
        Err(several) => Err(ErrorKind::Question.error(
            format!(
                "{name} has several triggers: {}.",
                several.map(Trigger::function).join(", ")
            ),
            "Name the function.",
        )),
    }
}

fn earlier_value(trigger: &Trigger) -> String {
    let cap = trigger
        .max_concurrency
        .map_or("no cap on concurrency".into(), |most| {
            format!("concurrency capped at {most}")
        });
    format!(
        "Before this, the trigger to {} was {}, with {cap}.",
        trigger.function(),
        trigger.state.to_lowercase()
    )
}

impl Engine {
    pub(super) async fn preview_action(&self, draft: &mut Draft) -> Result<()> {
        let (queue, preview) = (draft.cleared.queue.clone(), &mut draft.preview);
        preview.count = queue.depth.total();
        match draft.request.kind {
            Kind::Purge => preview.warnings.extend([
                format!("Purging destroys about {} and keeps no copy. It cannot be undone.", words::messages(preview.count)),
                "It takes up to a minute, and also destroys messages that are in flight or arrive meanwhile. Deleting keeps copies.".into(),
            ]),
            Kind::MoveTask => {
                preview.warnings.push("SQS moves the whole queue itself. Nixie keeps no copy and gets no result for each message, and cancelling does not move any back.".into());
                preview.notes.push("Moved messages get new ids. SQS moves at most 500 a second.".into());
                self.refuse_if_unsettled(&draft.cleared).await?;
                draft.survey_unread(self).await?;
            }
            Kind::Trigger => {
                let (trigger, change) = trigger_of(&draft.cleared, &draft.request)?;
                preview.notes.push(earlier_value(&trigger));
                let expiry = format!("Messages will wait in {}, and expire {} after they were sent.", queue.name, words::span(queue.retention));
                preview.warnings.extend((change == TriggerChange::Pause).then_some(expiry));
            }
            _ => return Err(ErrorKind::Invalid.error("A send or an import needs its messages.", "Use the send or import command or endpoint.")),
        }
        Ok(())
    }

    pub(super) async fn act(&self, job: &Job, cleared: &Cleared) -> Result<Ending> {
        let aws = cleared.account.aws().await?;
        let status = match job.kind {
            Kind::Purge => {
                let Some(turn) = self.wait_for_turn(job.id, &cleared.jobs_lock()).await? else {
                    return Ok(self.given_up());
                };
                // For a minute it also destroys what arrives, so nothing may be put back until then.
                turn.leave_time(clock::millis() + 75_000);
                let now = aws.describe(&cleared.queue.url).await;
                let count = now.map_or(job.preview.count, |queue| queue.depth.total());
                aws.purge(&cleared.queue).await?;
                self.discard_scans(&cleared.key).await?;
                format!(
                    "SQS accepted the purge of about {}, which can take a minute.",
                    words::messages(count)
                )
            }
            Kind::Trigger => {
                cleared.account.read_triggers(0).await;
                let (trigger, change) = trigger_of(cleared, &job.request)?;
                aws.change_trigger(&trigger, &change).await?;
                cleared.account.read_triggers(0).await;
                earlier_value(&trigger)
            }
            Kind::MoveTask => return self.run_move_task(job, cleared).await,
            _ => return self.erase(job, cleared).await,
        };
        Ok(Ending {
            status: Some(status),
            ..JobState::Finished.into()
        })
    }

    pub(super) async fn set_status(&self, id: model::JobId, status: Option<String>) -> Result<()> {
        self.store
            .durable
            .run(move |db| {
                db.execute(
                    "UPDATE jobs SET status = ? WHERE id = ?",
                    params![status, id.0],
                )
                .map(drop)
            })
            .await
    }

    /// Returns when the job is asked to stop.
    pub(super) async fn cancelled(&self, id: model::JobId) {
        while !self.load_job(id).await.is_ok_and(|job| job.cancelling) {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
