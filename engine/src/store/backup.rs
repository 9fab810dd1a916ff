//! A store that was restored from a backup does not know what happened after the backup was made.

use model::{Place, Result, words};
use rusqlite::{Connection, params};

use crate::{Engine, clock};

/// Marks the jobs of a file that is opened for the first time since `nixie backup` wrote it. Only a backup has no
/// write-ahead log, so this must run before that is turned on.
pub(super) fn mark_if_restored(db: &Connection) -> rusqlite::Result<()> {
    let mode: String = db.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if mode != "wal" && db.table_exists(None, "jobs")? {
        db.execute("UPDATE jobs SET restored_at = ?", [clock::millis()])?;
    }
    Ok(())
}

impl Engine {
    /// For a job that would send from custody or the archive.
    pub(crate) async fn backup_warning(&self, key: &str, place: Place) -> Result<Option<String>> {
        let select = "SELECT count(*), max(restored_at) FROM jobs JOIN items ON job = id
            WHERE queue_key = ? AND place = ? AND restored_at IS NOT NULL";
        let key = key.to_owned();
        let (count, restored_at): (i64, Option<i64>) = self
            .store
            .durable
            .run(move |db| {
                let values = params![key, place.to_string()];
                db.query_row(select, values, |row| Ok((row.get(0)?, row.get(1)?)))
            })
            .await?;
        Ok(restored_at.map(|at| {
            format!(
                "This store was restored from a backup on {}. {} here may have been sent since that backup was made, and would then arrive twice. They will be listed as possible duplicates.",
                model::time(at).format("%Y-%m-%d"),
                words::messages(count as u64),
            )
        }))
    }
}
