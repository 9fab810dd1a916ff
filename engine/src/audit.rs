//! Who scanned or changed what, and how it went.

use model::{Actor, AuditEntry, JobId, Result, Role};
use rusqlite::params;

use crate::{Engine, clock};

fn read_entry(row: &rusqlite::Row) -> rusqlite::Result<AuditEntry> {
    Ok(AuditEntry {
        at: model::time(row.get(0)?),
        actor: row.get(1)?,
        action: row.get(2)?,
        account: row.get(3)?,
        queue: row.get(4)?,
        job: row.get::<_, Option<i64>>(5)?.map(JobId),
        result: row.get(6)?,
    })
}

pub(crate) fn insert(db: &rusqlite::Connection, entry: &AuditEntry) -> rusqlite::Result<()> {
    db.execute(
        "INSERT INTO audit (at, actor, action, account, queue, job, result) VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![
            entry.at.timestamp_millis(),
            entry.actor,
            entry.action,
            entry.account,
            entry.queue,
            entry.job.map(|job| job.0),
            entry.result
        ],
    )?;
    Ok(())
}

impl Engine {
    /// A result may quote someone's reason, and a mask may be newer than that.
    fn masked_entry(&self, entry: AuditEntry) -> AuditEntry {
        let result = self.masks.text(&entry.result).into();
        AuditEntry { result, ..entry }
    }

    /// `result` goes to Nixie's own log too, so it must hold nothing from a payload.
    pub(crate) async fn audit(
        &self,
        actor: &str,
        action: &str,
        (account, queue): (&str, &str),
        job: Option<JobId>,
        result: &str,
    ) -> Result<()> {
        let entry = AuditEntry {
            at: clock::now(),
            actor: actor.into(),
            action: action.into(),
            account: account.into(),
            queue: queue.into(),
            job,
            result: result.into(),
        };
        self.store.durable.run(move |db| insert(db, &entry)).await
    }

    /// Logs the entries that no server has logged yet, so that what commands do is shipped too.
    pub async fn log_audit_trail(&self) -> Result<()> {
        self.audit_killed_jobs().await?;
        let engine = self.clone();
        let select = "SELECT at, actor, action, account, queue, job, result, id FROM audit WHERE NOT logged ORDER BY id";
        self.store
            .durable
            .run(move |db| {
                let (mut select, mut last) = (db.prepare_cached(select)?, None);
                for row in select.query_map([], |row| Ok((engine.masked_entry(read_entry(row)?), row.get::<_, i64>(7)?)))? {
                    let (AuditEntry { at, actor, action, account, queue, job, result }, id) = row?;
                    let (at, job) = (at.to_rfc3339(), job.map(|job| job.0));
                    tracing::info!(target: "nixie::audit", at, actor, action, account, queue, job, result);
                    last = Some(id);
                }
                let mark = "UPDATE audit SET logged = 1 WHERE NOT logged AND id <= ?";
                last.map(|id| db.execute(mark, [id])).transpose().map(drop)
            })
            .await
    }

    /// Newest first. Each word of `search` must occur in some field, and `job 7` finds that job's entries.
    pub async fn audit_trail(
        &self,
        actor: &Actor,
        search: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        self.audit_killed_jobs().await?;
        let (engine, actor) = (self.clone(), actor.clone());
        let mut words: Vec<String> = search.split_whitespace().map(str::to_lowercase).collect();
        let job = words
            .windows(2)
            .position(|pair| pair[0] == "job" && pair[1].parse::<JobId>().is_ok());
        let job: Option<JobId> =
            job.and_then(|at| words.drain(at..at + 2).next_back()?.parse().ok());
        self.store
            .durable
            .run(move |db| {
                let mut select =
                    db.prepare("SELECT at, actor, action, account, queue, job, result FROM audit ORDER BY id DESC")?;
                let entries = select.query_map([], |row| Ok(engine.masked_entry(read_entry(row)?)))?;
                let wanted = |e: &AuditEntry| {
                    let text =
                        format!("{} {} {} {} {}", e.actor, e.action, e.account, e.queue, e.result).to_lowercase();
                    words.iter().all(|word| text.contains(word))
                        && job.is_none_or(|job| e.job == Some(job))
                        && engine.may(&actor, Role::Viewer, &e.account, &e.queue)
                };
                entries.filter(|entry| entry.as_ref().map_or(true, wanted)).skip(offset).take(limit).collect()
            })
            .await
    }
}
