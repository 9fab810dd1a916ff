//! What jobs write in the audit trail. Viewers read it, so it has nothing from a payload.

use model::{AuditEntry, Counts, Job, JobId, JobState, Kind, Result, words};
use rusqlite::{Connection, params};

use super::{
    control::Ending,
    records::{count, load, lock_name},
};
use crate::{Engine, audit, clock};

fn totals(job: &Job, counts: Counts) -> String {
    if !job.kind.has_items() {
        return String::new();
    }
    format!(
        ": {} done, {} failed, {} not found",
        words::count(counts.done),
        words::count(counts.failed),
        words::count(counts.not_found)
    )
}

/// Marks a killed job as ended, and records how far it got, unless that was done before.
fn close_killed(db: &Connection, id: JobId) -> rusqlite::Result<()> {
    let close =
        "UPDATE jobs SET ended_at = ? WHERE id = ? AND state = 'running' AND ended_at IS NULL";
    if db.execute(close, params![clock::millis(), id.0])? == 0 {
        return Ok(());
    }
    let Some(job) = load(db, id)? else {
        return Ok(());
    };
    let select = "SELECT count(*) FROM items WHERE job = ? AND state IN ('sending', 'sent', 'removing') AND detail IS NULL";
    let under_way: i64 = db.query_row(select, [id.0], |row| row.get(0))?;
    let mut result = format!("interrupted{}", totals(&job, count(db, id)?));
    if under_way > 0 {
        let under_way = words::count(under_way as u64);
        result += &format!(", and {under_way} more may be done");
    }
    let entry = AuditEntry {
        at: clock::now(),
        actor: job.author,
        action: job.kind.to_string(),
        account: job.account,
        queue: job.queue,
        job: Some(id),
        result: result + ". Its process had ended without a result.",
    };
    audit::insert(db, &entry)
}

impl Engine {
    pub(super) async fn audit_job(
        &self,
        who: &str,
        action: &str,
        job: &Job,
        result: &str,
    ) -> Result<()> {
        let place = (job.account.as_str(), job.queue.as_str());
        self.audit(who, action, place, Some(job.id), result).await
    }

    pub(super) async fn audit_start(&self, who: &str, action: &str, job: &Job) -> Result<()> {
        let mut result = format!("started. {}", job.title());
        if matches!(job.kind, Kind::Purge | Kind::MoveTask) {
            result += &format!(", of about {}", words::messages(job.preview.count));
        }
        if !job.edits.is_empty() {
            result += &format!(" ({})", job.edits.join(", "));
        }
        if let Some(reason) = &job.reason {
            result += &format!(": {reason}");
        }
        self.audit_job(who, action, job, &result).await
    }

    pub(super) async fn audit_end(&self, who: &str, job: &Job, ending: &Ending) -> Result<()> {
        let mut result = format!("{}{}.", ending.state, totals(job, job.counts));
        // With no result for each message, its status is all that there is.
        if let Some(status) = ending.status.as_ref().filter(|_| !job.kind.has_items()) {
            result += &format!(" {status}");
        }
        if let Some(error) = &ending.error {
            result += &format!(" {}", error.message);
        }
        self.audit_job(who, &job.kind.to_string(), job, &result)
            .await
    }

    /// For a caller that has the job's lock.
    pub(super) async fn audit_if_killed(&self, job: &Job) -> Result<()> {
        if job.state != JobState::Interrupted {
            return Ok(());
        }
        let id = job.id;
        self.store
            .durable
            .write(move |db| close_killed(db, id))
            .await
    }

    /// A run that was killed wrote no result, so whoever next reads the trail does.
    pub(crate) async fn audit_killed_jobs(&self) -> Result<()> {
        let select = "SELECT id FROM jobs WHERE state = 'running' AND ended_at IS NULL";
        let running: Vec<JobId> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([], |row| row.get(0).map(JobId))?
                    .collect()
            })
            .await?;
        for id in running {
            let engine = self.clone();
            let is_alive = move || engine.store.is_locked(&lock_name(id));
            if is_alive() {
                continue;
            }
            // Asked again inside the transaction, in case it is being resumed.
            let close = self.store.durable.write(move |db| {
                if is_alive() {
                    return Ok(());
                }
                close_killed(db, id)
            });
            close.await?;
        }
        Ok(())
    }
}
