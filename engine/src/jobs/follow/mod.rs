//! Did it work? Follows a redrive's new ids into the consumer's logs, and back into the DLQ.

mod processed;
mod returns;
mod verdict;

use std::time::Duration;

use model::{
    Actor, ErrorKind, Fate, Findings, Job, JobId, JobState, Queue, Result, Role, Time, words,
};
use processed::Sightings;
use returns::Scans;
use rusqlite::params;
pub(super) use verdict::Verdict;

use super::{
    records::{count, load},
    route::is_function,
};
use crate::{Engine, access::Cleared, clock, store::json};

fn lock_name(id: JobId) -> String {
    format!("follow {id}")
}

/// A queue that the job sent messages to, whose fates are not all known.
struct Destination {
    arn: String,
    /// As it is now.
    queue: Result<Queue>,
}

/// One look at the logs, the destinations and the DLQ.
struct Look<'a> {
    engine: &'a Engine,
    job: &'a Job,
    cleared: Cleared,
    destinations: Vec<Destination>,
    /// Before anything was read.
    began_at: i64,
    ended_at: Time,
    /// The time for a failure has passed.
    is_late: bool,
}

impl<'a> Look<'a> {
    /// None for a job that has nothing to follow, or is running again.
    async fn begin(engine: &'a Engine, job: &'a Job) -> Result<Option<Self>> {
        let (Some(until), Some(ended_at)) = (job.follow_until, job.ended_at) else {
            return Ok(None);
        };
        let began_at = clock::millis();
        let cleared = engine.queue_of(job).await?;
        let mut destinations = Vec::new();
        for arn in engine.open_destinations(job.id).await? {
            let queue = if is_function(&arn) {
                Err(ErrorKind::Conflict.error(
                    format!(
                        "{} was invoked asynchronously, so its results are not known.",
                        words::target(&arn)
                    ),
                    "See its logs, and whether the DLQ fills again.",
                ))
            } else {
                cleared.account.describe(&arn).await
            };
            destinations.push(Destination { arn, queue });
        }
        Ok(Some(Self {
            engine,
            job,
            cleared,
            destinations,
            began_at,
            ended_at,
            is_late: began_at > until.timestamp_millis(),
        }))
    }

    /// Records what it sees. Says whether there is nothing more to wait for.
    async fn take(&self, sightings: &mut Sightings, scans: &mut Scans) -> Result<bool> {
        // In this order, since a message moves from its destination to the DLQ, and must not slip between two reads.
        let tried = self.read_tries(sightings).await?;
        let is_last = self.is_late && !tried.is_worth_waiting;
        let mut findings = self.job.findings.clone();
        let returns = self.find_returns(scans, &tried, is_last).await?;
        if self.engine.stopping.is_cancelled() {
            return Ok(true);
        }
        if let Some(returns) = &returns {
            findings.dlq_read_at = Some(clock::now());
            findings.returns_unknown = returns.doubt.clone();
        }
        let (processed, doubt) = tried.conclude(returns.as_ref());
        findings.processing_unknown = doubt;
        let processed = processed.into_iter().map(|seq| (seq, None)).collect();
        self.set_fates(Fate::Processed, processed).await?;
        self.record(findings, is_last).await
    }

    /// Each fate is an item's `seq`, and perhaps a detail. A return is never overruled.
    async fn set_fates(&self, fate: Fate, fates: Vec<(i64, Option<String>)>) -> Result<()> {
        let id = self.job.id;
        let update = "UPDATE items SET fate = ?1, detail = coalesce(?2, detail)
            WHERE job = ?3 AND seq = ?4 AND (fate IS NULL OR ?1 = 'came_back')";
        let write = move |db: &rusqlite::Connection| {
            for (seq, detail) in fates {
                let values = params![fate.to_string(), detail, id.0, seq];
                db.prepare_cached(update)?.execute(values)?;
            }
            Ok(())
        };
        self.engine.store.durable.write(write).await
    }

    /// Writes the counts and the sentence about them together, so that the two never differ.
    async fn record(&self, findings: Findings, is_last: bool) -> Result<bool> {
        let id = self.job.id;
        let ended_at = self.ended_at;
        let recorded = self.engine.store.durable.write(move |db| {
            // A job that has run again since has new messages, which this look knows nothing of.
            let Some(mut job) = load(db, id)?.filter(|job| job.ended_at == Some(ended_at)) else {
                return Ok((false, None));
            };
            job.counts = count(db, id)?;
            job.findings = findings;
            let is_over = is_last || job.counts.of_unknown_fate() == 0;
            let verdict = Verdict::of(&job, is_over);
            if let Some(verdict) = &verdict {
                job.status = Some(verdict.to_string());
            }
            if job.state == JobState::Trying && job.counts.came_back > 0 {
                job.state = JobState::Paused;
            }
            db.execute(
                "UPDATE jobs SET counts = ?, findings = ?, followed = ?, state = ?, status = ? WHERE id = ? AND state != 'running'",
                params![json(&job.counts), json(&job.findings), is_over, job.state.to_string(), job.status, id.0],
            )?;
            Ok((is_over, verdict))
        });
        let (is_over, verdict) = recorded.await?;
        let has_passed = matches!(verdict, Some(Verdict::Passed { .. }));
        if has_passed && self.job.request.auto_continue && !self.engine.config.read_only {
            let author = &self.job.author;
            self.engine
                .run_again(author, id, Default::default())
                .await?;
        }
        Ok(is_over)
    }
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
        let mut sightings = Sightings::default();
        let mut scans = Scans::default();
        loop {
            let job = self.load_job(id).await?;
            let Some(look) = Look::begin(self, &job).await? else {
                return Ok(());
            };
            if look.take(&mut sightings, &mut scans).await? {
                return Ok(());
            }
            let seconds = (clock::seconds_since(look.ended_at) / 10).clamp(2, 60);
            let pause = tokio::time::sleep(Duration::from_secs(seconds as u64));
            if self.stopping.run_until_cancelled(pause).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn open_destinations(&self, id: JobId) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT target FROM items
            WHERE job = ? AND state = 'done' AND fate IS NULL AND new_id IS NOT NULL ORDER BY target";
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([id.0], |row| row.get(0))?
                    .collect()
            })
            .await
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
}
