//! Did it work? Follows a redrive's new ids into the consumer's logs, and back into the DLQ.

use std::{collections::HashMap, sync::Arc, time::Duration};

use evidence::{
    Span,
    tries::{Clue, Clues, Consumer, Story, Strength, Subject},
};
use itertools::Itertools;
use model::{
    Actor, Counts, Fate, Job, JobId, JobState, Message, Place, Result, Role, short_name, words,
};
use rusqlite::params;

use super::records::count;
use crate::{
    Engine,
    access::Cleared,
    clock,
    logs::{Reread, Sought, Source, Wanted},
    store::{copies::Stored, json},
    triage::hash,
};

/// How many messages are looked for in the logs at a time. Returns are found for all.
const MOST_IN_LOGS: i64 = 5000;

fn lock_name(id: JobId) -> String {
    format!("follow {id}")
}

struct Sent {
    seq: i64,
    target: String,
    at: i64,
    message: Message,
}

impl Engine {
    /// Follows a job until every message's fate is known or the time for a failure has passed. If another process
    /// is doing so, waits for it.
    pub async fn follow(&self, actor: &Actor, id: JobId) -> Result<()> {
        self.job_for(actor, Role::Reader, id).await?;
        let Some(_alone) = self
            .wait_for_lock(&lock_name(id), async {}, std::future::pending())
            .await?
        else {
            return Ok(());
        };
        let mut next_scan = 0;
        loop {
            let job = self.load_job(id).await?;
            let (Some(until), Some(ended)) = (job.follow_until, job.ended_at) else {
                return Ok(());
            };
            let (cleared, last_look) = (self.queue_of(&job).await?, clock::now() > until);
            let waited = clock::seconds_since(ended);
            if job.counts.processed + job.counts.came_back < job.counts.done {
                self.find_in_logs(&job, &cleared).await?;
            }
            let rescan = (last_look || clock::millis() > next_scan) && waited >= 5;
            if self.find_returns(&job, &cleared, rescan).await? {
                next_scan = clock::millis()
                    + (waited / 4)
                        .max(5)
                        .max(cleared.queue.depth.total() as i64 / 300)
                        * 1000;
            }
            let (counts, over) = self
                .store
                .durable
                .write(move |db| {
                    let counts = count(db, id)?;
                    let over = last_look || counts.processed + counts.came_back >= counts.done;
                    db.execute(
                        "UPDATE jobs SET counts = ?, followed = ? WHERE id = ? AND state != 'running'",
                        params![json(&counts), over, id.0],
                    )
                    .map(|_| (counts, over))
                })
                .await?;
            if job.state == JobState::Trying && (over || counts.came_back > 0) {
                self.judge_sample(&job, counts).await?;
            }
            let pause = Duration::from_secs((waited as u64 / 10).clamp(2, 60));
            if over
                || self
                    .stopping
                    .run_until_cancelled(tokio::time::sleep(pause))
                    .await
                    .is_none()
            {
                return Ok(());
            }
        }
    }

    /// Jobs that still wait for their results, and that nobody is following.
    pub(crate) async fn unfollowed(&self) -> Result<Vec<JobId>> {
        let select =
            "SELECT id FROM jobs WHERE follow_until > ? AND NOT followed AND state != 'running'";
        let recent = clock::millis() - 3_600_000;
        let jobs: Vec<JobId> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([recent], |row| row.get(0).map(JobId))?
                    .collect()
            })
            .await?;
        Ok(jobs
            .into_iter()
            .filter(|id| !self.store.is_locked(&lock_name(*id)))
            .collect())
    }

    async fn judge_sample(&self, job: &Job, counts: Counts) -> Result<()> {
        let [sent, back, processed] =
            [counts.done, counts.came_back, counts.processed].map(words::count);
        let passed = counts.done > 0 && counts.processed == counts.done && counts.failed == 0;
        let (state, status) = match () {
            _ if counts.came_back > 0 => (
                JobState::Paused,
                format!("{back} of the {sent} tried came back, so the rest were not sent."),
            ),
            _ if passed => (
                JobState::Trying,
                format!("All {sent} tried were processed."),
            ),
            _ => (
                JobState::Trying,
                format!(
                    "None of the {sent} tried came back, but the logs show only {processed} processed. Silence is not success, so the rest wait for you."
                ),
            ),
        };
        let (id, update) = (
            job.id,
            "UPDATE jobs SET state = ?, status = ? WHERE id = ? AND state = 'trying'",
        );
        let judged = self
            .store
            .durable
            .run(move |db| db.execute(update, params![state.to_string(), status, id.0]))
            .await?
            == 1;
        if judged && passed && job.request.auto_continue && !self.config.read_only {
            self.run_again(&job.author, id, Default::default()).await?;
        }
        Ok(())
    }

    async fn set_fates(
        &self,
        id: JobId,
        fate: Fate,
        fates: Vec<(i64, Option<String>)>,
    ) -> Result<()> {
        let update =
            "UPDATE items SET fate = ?, detail = coalesce(?, detail) WHERE job = ? AND seq = ?";
        self.store
            .durable
            .write(move |db| {
                fates.iter().try_for_each(|(seq, detail)| {
                    db.prepare_cached(update)?
                        .execute(params![fate.to_string(), detail, id.0, seq])
                        .map(drop)
                })
            })
            .await
    }

    /// Marks what is back in the DLQ, scanning it if `may_scan` and it holds more than is known. Says whether it did.
    async fn find_returns(&self, job: &Job, cleared: &Cleared, may_scan: bool) -> Result<bool> {
        let mut view = self.view(cleared, Place::Queue).await?;
        let known = view.as_ref().map_or(0, |view| view.standing.remaining);
        let scans = may_scan
            && cleared.queue.read_at.is_some()
            && cleared.hazard().is_none()
            && cleared
                .account
                .describe(&cleared.queue.name)
                .await?
                .depth
                .total()
                > known;
        if scans {
            Self::scanned(self.begin_scan(
                &format!("{} (job {})", job.author, job.id),
                cleared.clone(),
                None,
                true,
            ))
            .await?;
            view = self.view(cleared, Place::Queue).await?;
        }
        let Some(view) = view.filter(|view| view.standing.came_back.contains(&true)) else {
            return Ok(scans);
        };
        let (id, select) = (
            job.id,
            "SELECT new_id, seq, cause FROM items WHERE job = ? AND new_id IS NOT NULL AND (fate IS NOT 'came_back' OR detail IS NULL)",
        );
        let read =
            |row: &rusqlite::Row| Ok((hash(row.get_ref(0)?.as_str()?), (row.get(1)?, row.get(2)?)));
        let sent: HashMap<u128, (i64, Option<String>)> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([id.0], read)?
                    .collect()
            })
            .await?;
        let back = view
            .present()
            .filter(|at| view.standing.came_back[*at])
            .filter_map(|at| Some((at, sent.get(&hash(&view.rows()[at].id))?)))
            .collect_vec();
        if !back.is_empty() {
            let view = view.explained(crate::triage::PATIENT).await;
            let detail = |at: usize, before: Option<&str>| match (view.known_cause(at), before) {
                (Some(now), _) if Some(&*now) == before => format!("Failed as before: {now}"),
                (now, before) => format!(
                    "Now: {}{}",
                    now.as_deref().unwrap_or("unexplained"),
                    before
                        .map(|before| format!(". Before: {before}"))
                        .unwrap_or_default()
                ),
            };
            let fates = back
                .into_iter()
                .map(|(at, (seq, before))| (*seq, Some(detail(at, before.as_deref()))));
            self.set_fates(id, Fate::CameBack, fates.collect()).await?;
        }
        Ok(scans)
    }

    async fn find_in_logs(&self, job: &Job, cleared: &Cleared) -> Result<()> {
        let select = "SELECT seq, target, at, new_id, meta, body FROM items JOIN copies ON copies.id = copy
            WHERE job = ? AND state = 'done' AND fate IS NULL AND new_id IS NOT NULL AND length(body) < 65536 ORDER BY seq LIMIT ?";
        let read = |row: &rusqlite::Row| {
            Ok(Sent {
                seq: row.get(0)?,
                target: row.get(1)?,
                at: row.get(2)?,
                message: Message {
                    id: row.get(3)?,
                    ..Stored(row, 4).message()?
                },
            })
        };
        let id = job.id;
        let unknown: Vec<Sent> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([id.0, MOST_IN_LOGS], read)?
                    .collect()
            })
            .await?;
        for (target, sent) in unknown
            .into_iter()
            .into_group_map_by(|sent| short_name(&sent.target).to_owned())
        {
            cleared
                .account
                .read_consumers(std::slice::from_ref(&target))
                .await;
            let (snapshot, now) = (cleared.account.snapshot(), clock::millis());
            let span = Span::new(
                sent.iter().map(|sent| sent.at).min().unwrap_or(now) - 5000,
                now,
            );
            let clues = Arc::new(Clues::new(
                sent.iter()
                    .map(|sent| Clue::all_of(&sent.message, None))
                    .collect(),
            ));
            let visibility_ms = snapshot
                .queues
                .get(&target)
                .map_or(0, |queue| queue.visibility_timeout * 1000);
            for source in Source::of_queue(&snapshot, &target) {
                let wanted = Wanted {
                    group: &source.group,
                    spans: &[span],
                    most_calls: 30,
                    reread: Reread::Polling,
                };
                // Logs that cannot be read leave the result unknown, which is what the job then says.
                if self.fetch_logs(&cleared.account, wanted).await.is_err() {
                    continue;
                }
                // Where one record can fail quietly, only the lack of a second try shows that it did not.
                let fails_quietly = source
                    .trigger
                    .as_ref()
                    .is_none_or(|trigger| trigger.partial_responses);
                let settle = if fails_quietly {
                    visibility_ms + 15_000
                } else {
                    0
                };
                let subject = |sent: &Sent| {
                    Some(Subject {
                        window: Span::new(sent.at - 5000, i64::MAX),
                        first_received_at: None,
                        receives: 100,
                    })
                };
                let subjects = sent.iter().map(subject).collect_vec();
                let (engine, account, clues) =
                    (self.clone(), cleared.account.clone(), clues.clone());
                let consumer = Consumer {
                    visibility_ms,
                    reads_other_queues: true,
                    ..Consumer::default()
                };
                let join = move || {
                    engine.stories(
                        &account,
                        &source,
                        &[span],
                        Sought {
                            clues: &clues,
                            subjects: &subjects,
                            consumer,
                        },
                    )
                };
                let is_processed = |story: &Story| {
                    story.tries.last().is_some_and(|last| {
                        let invocation = &last.invocation;
                        !last.is_suspect
                            && last.named_by < Some(Strength::Detail)
                            && (invocation.duration_ms.is_some()
                                || invocation.request_id.is_empty())
                            && now - invocation.ended_at.timestamp_millis() >= settle
                    })
                };
                let stories = crate::blocking(join).await?.of_subjects;
                let processed = sent
                    .iter()
                    .zip(&stories)
                    .filter(|(_, story)| is_processed(story));
                self.set_fates(
                    id,
                    Fate::Processed,
                    processed.map(|(sent, _)| (sent.seq, None)).collect(),
                )
                .await?;
            }
        }
        Ok(())
    }
}
