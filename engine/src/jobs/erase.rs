//! Erasing payloads from the store for good.

use model::{Job, JobState, Place, Result};
use rusqlite::{Connection, params};

use super::control::Ending;
use crate::{Engine, access::Cleared, clock, store::DROP_ORPHANS};

/// A restore, an import or a copy gives a message a new id, and keeps a copy under the old one that no list shows.
fn forget_earlier_copies(db: &Connection, job: i64) -> rusqlite::Result<()> {
    db.execute_batch("CREATE TEMP TABLE erased (id TEXT PRIMARY KEY) WITHOUT ROWID")?;
    db.execute("INSERT OR IGNORE INTO erased SELECT message_id FROM items WHERE job = ? AND state = 'done'", [job])?;
    let earlier = "INSERT OR IGNORE INTO erased SELECT message_id FROM items WHERE origin_job IS NOT NULL AND place IS NULL AND new_id IN erased";
    while db.execute(earlier, [])? > 0 {}
    db.execute_batch(
        "UPDATE items SET copy = NULL, detail = NULL, cause = NULL, evidence = NULL WHERE place IS NULL AND (new_id IN erased OR message_id IN erased);
        DROP TABLE erased",
    )
}

impl Engine {
    /// Removes payloads from both files, and rewrites them so that no free page or log keeps the bytes.
    pub(super) async fn erase(&self, job: &Job, cleared: &Cleared) -> Result<Ending> {
        // A running job reads ahead, and would send what is erased under it.
        let Some(_locks) = self.sole_use(job.id, cleared).await? else {
            return Ok(self.given_up());
        };
        let (id, key, now, from) = (
            job.id.0,
            cleared.key.clone(),
            clock::millis(),
            job.request.from,
        );
        self.store.durable.write(move |db| {
            let gone = "UPDATE items AS own SET state = 'not_found' WHERE job = ? AND state = 'waiting' AND NOT EXISTS (
                SELECT 1 FROM items WHERE job = own.origin_job AND seq = own.origin_seq AND place IS NOT NULL)";
            db.execute(gone, [id])?;
            // Custody may be a message's only home, so it is cleared only by someone who names it.
            let spare = "UPDATE items SET state = 'failed', detail = 'It is in custody too. Erase it from there, which also clears the archive.'
                WHERE job = ?2 AND state = 'waiting' AND message_id IN (SELECT message_id FROM jobs JOIN items ON job = id WHERE queue_key = ?1 AND place = 'custody')";
            if from == Place::Archive {
                db.execute(spare, params![key, id])?;
            }
            db.execute("UPDATE items SET state = 'done', at = ? WHERE job = ? AND state = 'waiting'", [now, id])?;
            // Other jobs on the queue may have a copy of the same message, an edit to it, or an error that quotes it.
            let same = "job IN (SELECT id FROM jobs WHERE queue_key = ?1) AND message_id IN (SELECT message_id FROM items WHERE job = ?2 AND state = 'done')";
            db.execute(&format!("UPDATE jobs SET revision = revision + 1 WHERE id IN (SELECT job FROM items WHERE {same})"), params![key, id])?;
            // A job that has yet to delete the original must copy it afresh.
            db.execute(&format!("UPDATE jobs SET counts = NULL WHERE id IN (SELECT job FROM items WHERE state = 'removing' AND {same})"), params![key, id])?;
            db.execute(&format!("UPDATE items SET state = 'waiting' WHERE state = 'removing' AND {same}"), params![key, id])?;
            let forget_edits = "UPDATE jobs SET request = json_set(request, '$.edits', json('[]')) WHERE state = 'finished' AND json_array_length(request, '$.selection.ids') = 1";
            db.execute(&format!("{forget_edits} AND id IN (SELECT job FROM items WHERE {same})"), params![key, id])?;
            db.execute(&format!("UPDATE items SET copy = NULL, place = NULL, detail = NULL, cause = NULL, evidence = NULL WHERE {same}"), params![key, id])?;
            forget_earlier_copies(db, id)?;
            db.execute(DROP_ORPHANS, [])
        }).await?;
        self.discard_scans(&cleared.key).await?;
        // Log lines may quote a payload too.
        self.store
            .cache
            .run(|db| db.execute_batch("DELETE FROM log_events; DELETE FROM log_spans; DELETE FROM findings; DELETE FROM payloads"))
            .await?;
        self.tidy().await?;
        self.triage.forget(&cleared.key);
        self.logs.forget();
        for db in [&self.store.durable, &self.store.cache] {
            db.run(|db| db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))
                .await?;
        }
        Ok(JobState::Finished.into())
    }
}
