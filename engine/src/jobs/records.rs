//! Jobs and their items, as rows.

use model::{
    Actor, Counts, Edit, Findings, Item, ItemState, Job, JobId, JobState, Request, Result, Role,
};
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{
    Engine,
    store::{json, read_json, word},
};

const JOB: &str = "SELECT id, kind, account, queue, queue_key, request, preview, state, author, cancelling, complete, counts, status, error,
    created_at, started_at, ended_at, follow_until, findings FROM jobs";
pub(super) const ITEM: &str =
    "job, message_id, items.state, target, new_id, maybe_duplicated, detail, fate, at";

fn time(row: &Row, column: usize) -> rusqlite::Result<Option<model::Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(model::time))
}

fn read_job(row: &Row) -> rusqlite::Result<Job> {
    let request: Request = read_json(row, 5)?;
    Ok(Job {
        id: JobId(row.get(0)?),
        kind: word(row, 1)?,
        account: row.get(2)?,
        queue: row.get(3)?,
        queue_key: row.get(4)?,
        preview: read_json(row, 6)?,
        state: word(row, 7)?,
        author: row.get(8)?,
        cancelling: row.get(9)?,
        account_is_gone: false,
        complete: row.get(10)?,
        counts: read_json::<Option<Counts>>(row, 11)?.unwrap_or_default(),
        status: row.get(12)?,
        error: read_json(row, 13)?,
        created_at: model::time(row.get(14)?),
        started_at: time(row, 15)?,
        ended_at: time(row, 16)?,
        follow_until: time(row, 17)?,
        findings: read_json::<Option<Findings>>(row, 18)?.unwrap_or_default(),
        reason: request.reason.clone(),
        max_backlog: request.max_backlog,
        edits: request.edits.iter().map(Edit::summary).collect(),
        rate: request.rate.unwrap_or(model::Rate::MAX),
        request,
    })
}

pub(super) fn read_item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        job: JobId(row.get(0)?),
        id: row.get(1)?,
        state: word(row, 2)?,
        target: row.get(3)?,
        new_id: row.get(4)?,
        maybe_duplicated: row.get(5)?,
        detail: row.get(6)?,
        fate: row
            .get::<_, Option<String>>(7)?
            .and_then(|fate| fate.parse().ok()),
        at: time(row, 8)?,
    })
}

pub(super) fn load(db: &Connection, id: JobId) -> rusqlite::Result<Option<Job>> {
    db.prepare_cached(&format!("{JOB} WHERE id = ?"))?
        .query_row([id.0], read_job)
        .optional()
}

/// The true counts of a job that is not running. A message that was sent and not deleted is in two places, so it
/// counts as possibly duplicated, and as failed once the job has given up on it.
pub(super) fn count(db: &Connection, id: JobId) -> rusqlite::Result<Counts> {
    let select = "SELECT state, count(*), count(detail), sum(maybe_duplicated), sum(fate IS 'processed'), sum(fate IS 'came_back') FROM items WHERE job = ? GROUP BY state";
    let (mut select, mut counts) = (db.prepare_cached(select)?, Counts::default());
    let mut rows = select.query([id.0])?;
    while let Some(row) = rows.next()? {
        let number = |column| row.get::<_, i64>(column).map(|n| n as u64);
        let (state, all, explained) = (word(row, 0)?, number(1)?, number(2)?);
        match state {
            ItemState::Done => counts.done += all,
            ItemState::Failed => counts.failed += all,
            ItemState::NotFound => counts.not_found += all,
            ItemState::Waiting => counts.remaining += all,
            _ => {
                (counts.failed, counts.remaining) = (
                    counts.failed + explained,
                    counts.remaining + all - explained,
                )
            }
        }
        counts.maybe_duplicated += if matches!(state, ItemState::Sending | ItemState::Sent) {
            all
        } else {
            number(3)?
        };
        (counts.processed, counts.came_back) =
            (counts.processed + number(4)?, counts.came_back + number(5)?);
    }
    Ok(counts)
}

pub(super) fn lock_name(id: JobId) -> String {
    format!("job {id}")
}

impl Engine {
    /// Blocks. A drain has no items for the messages that it has yet to meet, so those are estimated.
    fn as_it_stands(&self, db: &Connection, job: Job) -> rusqlite::Result<Job> {
        let mut job = self.as_recorded(db, job)?;
        // A mask may be newer than the reason.
        job.reason = job.reason.map(|reason| self.masks.text(&reason).into());
        if job.state != JobState::Preview {
            job.counts.remaining =
                job.total() - job.counts.done - job.counts.failed - job.counts.not_found;
        }
        Ok(job)
    }

    /// Blocks. A job that is on record as running, and that no process is running, was interrupted.
    fn as_recorded(&self, db: &Connection, job: Job) -> rusqlite::Result<Job> {
        let account_is_gone = self.account_named(&job.account).is_none();
        let job = Job {
            account_is_gone,
            ..job
        };
        // Its counts are cleared when another job finishes what it left.
        if job.state != JobState::Running
            && job.state != JobState::Preview
            && job.counts == Counts::default()
        {
            return Ok(Job {
                counts: count(db, job.id)?,
                ..job
            });
        }
        if job.state != JobState::Running || self.store.is_locked(&lock_name(job.id)) {
            return Ok(job);
        }
        // It may have ended between the read and the look at its lock.
        let job = Job {
            account_is_gone,
            ..load(db, job.id)?.unwrap_or(job)
        };
        Ok(if job.state == JobState::Running {
            Job {
                state: JobState::Interrupted,
                counts: count(db, job.id)?,
                status: None,
                ..job
            }
        } else {
            job
        })
    }

    pub(super) async fn load_job(&self, id: JobId) -> Result<Job> {
        let engine = self.clone();
        let job = self.store.durable.run(move |db| {
            load(db, id)?
                .map(|job| engine.as_it_stands(db, job))
                .transpose()
        });
        job.await?.ok_or_else(|| JobId::unknown(id))
    }

    pub(super) async fn job_for(&self, actor: &Actor, role: Role, id: JobId) -> Result<Job> {
        let job = self.load_job(id).await?;
        self.authorize(actor, role, &job.account, &job.queue)
            .map(|()| job)
    }

    pub async fn job(&self, actor: &Actor, id: JobId) -> Result<Job> {
        self.job_for(actor, Role::Viewer, id).await
    }

    /// Confirmed jobs, newest first.
    pub async fn jobs(&self, actor: &Actor, offset: usize, limit: usize) -> Result<Vec<Job>> {
        self.jobs_where(actor, None, offset, limit).await
    }

    pub(crate) async fn jobs_where(
        &self,
        actor: &Actor,
        key: Option<&str>,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Job>> {
        let (engine, actor, key) = (self.clone(), actor.clone(), key.map(String::from));
        self.store
            .durable
            .run(move |db| {
                let scope = if key.is_some() {
                    "queue_key = ?1"
                } else {
                    "?1 IS NULL"
                };
                let mut select = db.prepare_cached(&format!(
                    "{JOB} WHERE state != 'preview' AND {scope} ORDER BY id DESC"
                ))?;
                let visible = select.query_map([key], read_job)?.filter(|job| {
                    job.as_ref().map_or(true, |job| {
                        engine.may(&actor, Role::Viewer, &job.account, &job.queue)
                    })
                });
                visible
                    .skip(offset)
                    .take(limit)
                    .map(|job| engine.as_it_stands(db, job?))
                    .collect()
            })
            .await
    }

    /// The first of these message ids that the job has no item for.
    pub(super) async fn first_outside_job(
        &self,
        id: JobId,
        ids: Vec<String>,
    ) -> Result<Option<String>> {
        let select = "SELECT lower(value) FROM json_each(?) EXCEPT SELECT lower(message_id) FROM items WHERE job = ?";
        self.store
            .durable
            .run(move |db| {
                db.query_row(select, params![json(&ids), id.0], |row| row.get(0))
                    .optional()
            })
            .await
    }

    /// Each message's result. With `troubled`, only those that need a look.
    pub async fn job_items(
        &self,
        actor: &Actor,
        id: JobId,
        troubled: bool,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Item>> {
        self.job_for(actor, Role::Reader, id).await?;
        let select = format!(
            "SELECT {ITEM} FROM items WHERE job = ? AND (NOT ? OR state NOT IN ('done', 'waiting') OR maybe_duplicated OR fate = 'came_back') ORDER BY seq LIMIT ? OFFSET ?"
        );
        let (limit, offset) = (limit.min(1 << 40) as i64, offset.min(1 << 40) as i64);
        let mut items: Vec<Item> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(&select)?
                    .query_map(params![id.0, troubled, limit, offset], read_item)?
                    .collect()
            })
            .await?;
        items
            .iter_mut()
            .flat_map(|item| &mut item.detail)
            .for_each(|detail| *detail = self.masks.text(detail).into());
        Ok(items)
    }
}
