//! What the journal knows about a queue's messages, across jobs.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use model::{Item, ItemState, JobId, Kind, Place, Removal, Result};
use rusqlite::{OptionalExtension, Row, params};

use super::records::{ITEM, read_item};
use crate::{
    Engine, clock,
    store::{STILL_RELEVANT, word},
    sweep::{COUNTERS_SETTLE, Seen},
    triage::hash,
};

const OF_QUEUE: &str = "FROM jobs JOIN items ON job = id WHERE queue_key = ?1";
const REMOVALS: &str =
    "kind IN ('redrive', 'delete', 'take') AND origin_job IS NULL AND items.state = 'done'";

/// What another job did with a message, or may have done.
pub(super) struct Prior {
    pub job: JobId,
    pub seq: i64,
    pub state: ItemState,
    /// The target and deduplication id of an unanswered send, if it made the same edits as this job.
    pub intent: Option<Box<(String, String)>>,
}

impl Engine {
    async fn journal_rows<T: Send + 'static, C: FromIterator<T> + Send + 'static>(
        &self,
        select: String,
        key: &str,
        since: i64,
        read: impl Fn(&Row) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<C> {
        let (key, select) = (
            key.to_owned(),
            select + " AND jobs.state != 'preview' AND coalesce(ended_at, ?2) >= ?2",
        );
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(&select)?
                    .query_map(params![key, since], read)?
                    .collect()
            })
            .await
    }

    async fn journal_count(&self, condition: &str, key: &str, since: i64) -> Result<u64> {
        let select = format!("SELECT count(*) {OF_QUEUE} AND {condition}");
        let counts: Vec<i64> = self
            .journal_rows(select, key, since, |row| row.get(0))
            .await?;
        Ok(counts.iter().sum::<i64>() as u64)
    }

    /// A number that changes with the queue's journal, and whether a job on the queue is running.
    pub(crate) async fn revision(&self, key: &str) -> Result<(i64, bool)> {
        let (key, select) = (
            key.to_owned(),
            "SELECT coalesce(sum(revision), 0), coalesce(max(state = 'running'), 0) FROM jobs WHERE queue_key = ?",
        );
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_row([key], |row| Ok((row.get(0)?, row.get(1)?)))
            })
            .await
    }

    pub(crate) async fn removed_since(&self, key: &str, since: i64) -> Result<HashSet<u128>> {
        self.journal_rows(
            format!("SELECT message_id {OF_QUEUE} AND {REMOVALS}"),
            key,
            since,
            |row| Ok(hash(row.get_ref(0)?.as_str()?)),
        )
        .await
    }

    /// A standard queue can hand a held message to another reader, and then acknowledge a delete that does nothing.
    /// Only a later look shows it. This puts such messages on their jobs' records.
    pub(crate) async fn report_survivors(&self, key: &str, seen: Seen) -> Result<()> {
        let select = format!("SELECT message_id, job, seq {OF_QUEUE} AND {REMOVALS}");
        let read = move |row: &Row| {
            Ok(seen
                .has(row.get_ref(0)?.as_str()?)
                .then_some([row.get(1)?, row.get(2)?]))
        };
        // In a set, all those that are gone take one entry.
        let removed: HashSet<_> = self
            .journal_rows(select, key, clock::millis() - STILL_RELEVANT, read)
            .await?;
        let survivors: Vec<[i64; 2]> = removed.into_iter().flatten().collect();
        if survivors.is_empty() {
            return Ok(());
        }
        let detail = "It outlived its delete, and was seen in the queue again. A redrive will not send it twice.";
        self.store
            .durable
            .write(move |db| {
                let mut mark = db.prepare(
                    "UPDATE items SET maybe_duplicated = 1, detail = ? WHERE job = ? AND seq = ?",
                )?;
                survivors
                    .iter()
                    .try_for_each(|[job, seq]| mark.execute(params![detail, job, seq]).map(drop))?;
                let mut recount = db.prepare("UPDATE jobs SET counts = NULL WHERE id = ?")?;
                survivors
                    .iter()
                    .map(|[job, _]| job)
                    .unique()
                    .try_for_each(|job| recount.execute([job]).map(drop))
            })
            .await
    }

    /// How many messages Nixie took out so lately that SQS's counters may still include them.
    pub(crate) async fn just_removed(&self, key: &str) -> Result<u64> {
        self.journal_count(
            &format!("{REMOVALS} AND at > ?2"),
            key,
            clock::millis() - COUNTERS_SETTLE,
        )
        .await
    }

    pub(crate) async fn redriven_ids(&self, key: &str) -> Result<HashSet<u128>> {
        let select =
            format!("SELECT new_id {OF_QUEUE} AND kind = 'redrive' AND new_id IS NOT NULL");
        self.journal_rows(select, key, clock::millis() - STILL_RELEVANT, |row| {
            Ok(hash(row.get_ref(0)?.as_str()?))
        })
        .await
    }

    /// The messages that went out in a redrive, by the ids that they had here.
    pub(super) async fn delivered(&self, key: &str) -> Result<HashSet<u128>> {
        let select = format!(
            "SELECT message_id {OF_QUEUE} AND kind = 'redrive' AND items.state IN ('sent', 'done')"
        );
        self.journal_rows(select, key, 0, |row| Ok(hash(row.get_ref(0)?.as_str()?)))
            .await
    }

    /// How the message that this job and item keep came to be in `place`.
    pub(crate) async fn removal(
        &self,
        key: &str,
        place: Place,
        (job, seq): (i64, i64),
    ) -> Result<Removal> {
        let keep = chrono::Duration::from_std(self.config.keep_archive)
            .ok()
            .filter(|_| place == Place::Archive);
        let read = move |row: &Row| {
            let at = model::time(row.get(3)?);
            let until = keep.and_then(|keep| at.checked_add_signed(keep));
            Ok(Removal {
                job: JobId(row.get(0)?),
                kind: word(row, 1)?,
                author: row.get(2)?,
                at,
                until,
                was_edited: row.get(4)?,
            })
        };
        let (key, select) = (
            key.to_owned(),
            format!(
                "SELECT job, kind, author, coalesce(at, started_at), coalesce(json_array_length(request, '$.edits'), 0) > 0 {OF_QUEUE}"
            ),
        );
        self.store.durable.run(move |db| {
            let find = |which| db.prepare_cached(&format!("{select} AND {which}"))?.query_row(params![key, job, seq], read);
            let own = find("job = ?2 AND seq = ?3")?;
            // What has left custody is still kept by the job that took it.
            let later = "kind IN ('redrive', 'delete', 'put_back') AND origin_job = ?2 AND origin_seq = ?3 AND items.state = 'done'";
            let has_left = own.kind == Kind::Take && place == Place::Archive;
            Ok(has_left.then(|| find(later).optional()).transpose()?.flatten().unwrap_or(own))
        }).await
    }

    /// The source queues of messages that Nixie put back into this queue.
    pub(crate) async fn origins(&self, key: &str) -> Result<HashMap<u128, String>> {
        let select = format!(
            "SELECT new_id, source {OF_QUEUE} AND kind IN ('restore', 'put_back') AND new_id IS NOT NULL AND source IS NOT NULL"
        );
        self.journal_rows(select, key, 0, |row| {
            Ok((hash(row.get_ref(0)?.as_str()?), row.get(1)?))
        })
        .await
    }

    /// What jobs other than `job` did that a job of this kind must not do again.
    pub(super) async fn priors(&self, job: &model::Job) -> Result<HashMap<u128, Prior>> {
        // Custody outlives SQS's retention.
        let since = if job.kind == Kind::Redrive && job.request.sweeps() {
            clock::millis() - STILL_RELEVANT
        } else {
            0
        };
        let (key, kind, sweeps, job) = (&job.queue_key, job.kind, job.request.sweeps(), job.id);
        let same_effect = match kind {
            // A put-back copy is a message of its own, and does not stand in for an original that was still queued.
            Kind::Redrive if sweeps => {
                "kind = 'redrive' AND items.state IN ('sending', 'sent', 'done')"
            }
            Kind::Redrive | Kind::PutBack => {
                "(kind, items.state) IN (VALUES ('redrive', 'sending'), ('redrive', 'sent'), ('redrive', 'done'), ('put_back', 'sending'))"
            }
            Kind::Restore => "kind = 'restore' AND items.state = 'sending'",
            Kind::Take => "kind = 'take' AND place = 'custody'",
            _ => return Ok(HashMap::new()),
        };
        let select = format!(
            "SELECT message_id, job, seq, items.state, target, CASE WHEN items.state = 'sending' AND request -> 'edits' = (SELECT own.request -> 'edits' FROM jobs AS own WHERE own.id = {job}) THEN deduplication_id END {OF_QUEUE} AND {same_effect}"
        );
        let read = |row: &Row| {
            let intent = row
                .get::<_, Option<String>>(5)?
                .map(|id| Ok::<_, rusqlite::Error>(Box::new((row.get(4)?, id))))
                .transpose()?;
            Ok((
                hash(row.get_ref(0)?.as_str()?),
                Prior {
                    job: JobId(row.get(1)?),
                    seq: row.get(2)?,
                    state: word(row, 3)?,
                    intent,
                },
            ))
        };
        let mut all: Vec<(u128, Prior)> = self.journal_rows(select, key, since, read).await?;
        // Where two jobs touched a message, the one that got furthest decides.
        all.sort_by_key(|(_, prior)| prior.state);
        Ok(all
            .into_iter()
            .filter(|(_, prior)| prior.job != job)
            .collect())
    }

    /// The job that deleted each of the queue's messages that someone chose to be rid of.
    pub(super) async fn deleters(&self, key: &str) -> Result<HashMap<u128, JobId>> {
        let select = format!(
            "SELECT message_id, job {OF_QUEUE} AND kind = 'delete' AND items.state IN ('removing', 'done')"
        );
        self.journal_rows(select, key, 0, |row| {
            Ok((hash(row.get_ref(0)?.as_str()?), JobId(row.get(1)?)))
        })
        .await
    }

    /// A job that has purged the queue since this one was made.
    pub(super) async fn purge_since(&self, job: &model::Job) -> Result<Option<JobId>> {
        let select = "SELECT max(id) FROM jobs WHERE queue_key = ? AND kind = 'purge' AND state = 'finished' AND started_at >= ?";
        let (key, since) = (job.queue_key.clone(), job.created_at.timestamp_millis());
        self.store
            .durable
            .run(move |db| {
                db.query_row(select, params![key, since], |row| {
                    Ok(row.get::<_, Option<i64>>(0)?.map(JobId))
                })
            })
            .await
    }

    /// The jobs that may have left a message both in the queue and at its destination or in custody.
    pub(super) async fn unsettled_jobs(&self, key: &str) -> Result<Vec<i64>> {
        let select = format!(
            "SELECT DISTINCT job {OF_QUEUE} AND (kind, items.state) IN (VALUES ('redrive', 'sending'), ('redrive', 'sent'), ('take', 'removing'))"
        );
        self.journal_rows(select, key, clock::millis() - STILL_RELEVANT, |row| {
            row.get(0)
        })
        .await
    }

    /// The copies in custody or the archive, in rising order, each with the job and item that keep it.
    pub(crate) async fn kept(&self, key: &str, place: Place) -> Result<Vec<(i64, (i64, i64))>> {
        let select =
            format!("SELECT copy, job, seq {OF_QUEUE} AND place = '{place}' AND copy IS NOT NULL");
        let mut kept: Vec<_> = self
            .journal_rows(select, key, 0, |row| {
                Ok((row.get(0)?, (row.get(1)?, row.get(2)?)))
            })
            .await?;
        kept.sort_unstable();
        kept.dedup_by_key(|(copy, _)| *copy);
        Ok(kept)
    }

    pub(crate) async fn has_archive(&self, key: &str) -> Result<bool> {
        Ok(self.journal_count("place = 'archive'", key, 0).await? > 0)
    }

    pub(super) async fn in_custody(&self, key: &str) -> Result<u64> {
        self.journal_count("kind = 'take' AND place = 'custody'", key, 0)
            .await
    }

    /// How many messages each queue has in custody, by key.
    pub(crate) async fn custody_counts(&self) -> Result<HashMap<String, u64>> {
        let select = "SELECT queue_key, count(*) FROM jobs JOIN items ON job = id WHERE kind = 'take' AND place = 'custody' GROUP BY queue_key";
        self.store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?
                    .collect()
            })
            .await
    }

    /// The sends by Nixie that led to the message with this id, oldest first.
    pub(crate) async fn lineage(&self, key: &str, id: &str) -> Result<Vec<Item>> {
        let (key, mut id) = (key.to_owned(), id.to_owned());
        self.store
            .durable
            .run(move |db| {
                let (mut select, mut items) = (
                    db.prepare_cached(&format!(
                        "SELECT {ITEM} {OF_QUEUE} AND new_id = ?2 LIMIT 1"
                    ))?,
                    Vec::new(),
                );
                while let Some(item) = select
                    .query_row([&key, &id], read_item)
                    .optional()?
                    .filter(|_| items.len() < 10)
                {
                    id = item.id.clone();
                    items.insert(
                        0,
                        Item {
                            detail: None,
                            ..item
                        },
                    );
                }
                Ok(items)
            })
            .await
    }
}
