//! Reads a job's messages from Nixie's own store, in order and a few at a time.

use model::{ItemState, JobId, Message, Result};
use rusqlite::params;
use tokio::task::JoinHandle;

use super::journal::Key;
use crate::store::{Db, copies::Stored, word};

const MOST_BYTES: usize = 4 << 20;

pub(super) struct Shelved {
    pub item: Key,
    /// None when it has since been restored, redriven or erased, or has expired.
    pub message: Option<Message>,
    /// It was sent with no answer, under this deduplication id if it had one.
    pub unanswered: Option<Option<String>>,
    /// The job that removed it never saw the delete succeed, so the queue may still have it.
    pub maybe_still_queued: bool,
    /// It is in a store that was restored from a backup, and may have been sent after that was made.
    pub maybe_sent_since_backup: bool,
}

pub(super) struct Shelf {
    db: Db,
    job: JobId,
    states: &'static str,
    /// The next item's `seq`, and the first that is not wanted.
    range: (i64, i64),
    reading: Option<JoinHandle<Result<Vec<Shelved>>>>,
}

impl Shelf {
    pub fn new(db: Db, job: JobId, only_unanswered: bool, end: i64) -> Self {
        Self {
            db,
            job,
            states: if only_unanswered {
                "'sending'"
            } else {
                "'sending', 'waiting'"
            },
            range: (0, end),
            reading: None,
        }
    }

    /// Empty at the end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<Shelved>> {
        let (db, job, (from, end)) = (self.db.clone(), self.job, self.range);
        let select = format!(
            "SELECT own.seq, own.message_id, own.state, own.deduplication_id, origin.state IN ('removing', 'sent') OR origin.maybe_duplicated,
                copies.id IS NOT NULL AND (own.origin_job IS NULL OR origin.place IS NOT NULL),
                (SELECT restored_at IS NOT NULL FROM jobs WHERE id = coalesce(own.origin_job, own.job)), meta, body
             FROM items AS own LEFT JOIN copies ON copies.id = own.copy LEFT JOIN items AS origin ON origin.job = own.origin_job AND origin.seq = own.origin_seq
             WHERE own.job = ? AND own.seq >= ? AND own.seq < ? AND own.state IN ({}) ORDER BY own.seq LIMIT 1000",
            self.states
        );
        let read = move |db: &mut rusqlite::Connection| {
            let (mut select, mut batch, mut bytes) = (db.prepare_cached(&select)?, Vec::new(), 0);
            let mut rows = select.query(params![job.0, from, end])?;
            while let Some(row) = rows.next()?.filter(|_| bytes < MOST_BYTES) {
                let message = row
                    .get::<_, bool>(5)?
                    .then(|| Stored(row, 7).message())
                    .transpose()?;
                bytes += message.as_ref().map_or(0, Message::size);
                batch.push(Shelved {
                    item: (row.get(0)?, row.get_ref(1)?.as_str()?.into()),
                    unanswered: (word::<ItemState>(row, 2)? == ItemState::Sending)
                        .then_some(row.get(3)?),
                    maybe_still_queued: row.get::<_, Option<bool>>(4)? == Some(true),
                    maybe_sent_since_backup: row.get::<_, Option<bool>>(6)? == Some(true),
                    message,
                });
            }
            Ok(batch)
        };
        let batch = self
            .reading
            .get_or_insert_with(|| tokio::task::spawn_blocking(move || db.with(read)))
            .await;
        self.reading = None;
        let batch = crate::joined(batch).await?;
        self.range.0 = batch.last().map_or(end, |last| last.item.0 + 1);
        Ok(batch)
    }
}
