//! What leaves the store with age or for space, and backups.

use std::path::Path;

use model::{ErrorKind, Result};
use rusqlite::{Connection, OptionalExtension};

use super::Lock;
use crate::{Engine, clock};

const HOUR: i64 = 3_600_000;
/// No message outlives SQS's longest retention, so older jobs say nothing about what is in a queue now.
pub(crate) const STILL_RELEVANT: i64 = 15 * 24 * HOUR;

/// Copies that no item points at any more.
pub(crate) const DROP_ORPHANS: &str =
    "DELETE FROM copies WHERE id NOT IN (SELECT copy FROM items WHERE copy IS NOT NULL)";

fn expire_durable(db: &Connection, now: i64, keep_archive: i64) -> rusqlite::Result<()> {
    let stale_previews = "SELECT id FROM jobs WHERE state = 'preview' AND created_at < ?1";
    let mut dropped = db.execute(
        &format!("DELETE FROM items WHERE job IN ({stale_previews})"),
        [now - HOUR],
    )?;
    db.execute(
        &format!("DELETE FROM jobs WHERE id IN ({stale_previews})"),
        [now - HOUR],
    )?;
    // Custody never expires, and nor does the copy behind a send that was never answered. While a delete is
    // unfinished, its copy lasts as long as the message could, since a resume deletes without copying again.
    let expired = format!("copy IS NOT NULL AND place IS NOT 'custody' AND state != 'sending'
        AND job NOT IN (SELECT id FROM jobs WHERE state = 'running')
        AND NOT EXISTS (SELECT 1 FROM items AS origin WHERE origin.job = items.origin_job AND origin.seq = items.origin_seq AND origin.place = 'custody')
        AND coalesce(at, (SELECT started_at FROM jobs WHERE id = job)) < ?1 - iif(state = 'removing', {STILL_RELEVANT}, 0)");
    let old = "SELECT id FROM jobs WHERE started_at < ?1";
    db.execute(&format!("UPDATE jobs SET revision = revision + 1 WHERE id IN (SELECT job FROM items WHERE job IN ({old}) AND {expired})"), [now - keep_archive])?;
    dropped += db.execute(
        &format!(
            "UPDATE items SET copy = NULL, place = NULL, detail = NULL, cause = NULL, evidence = NULL WHERE job IN ({old}) AND {expired}"
        ),
        [now - keep_archive],
    )?;
    if dropped > 0 {
        db.execute(DROP_ORPHANS, [])?;
    }
    db.execute(
        "DELETE FROM idempotency_keys WHERE job NOT IN (SELECT id FROM jobs)",
        [],
    )?;
    db.execute("DELETE FROM sessions WHERE expires_at < ?", [now])?;
    db.execute(
        "DELETE FROM alerts WHERE ended_at < ?",
        [now - 14 * 24 * HOUR],
    )
    .map(drop)
}

fn drop_scan(db: &Connection, scan: i64) -> rusqlite::Result<()> {
    db.execute(
        "DELETE FROM copies WHERE id BETWEEN ?1 << 32 AND ((?1 + 1) << 32) - 1",
        [scan],
    )?;
    db.execute("DELETE FROM scans WHERE id = ?", [scan])
        .map(drop)
}

fn expire_cache(db: &Connection, now: i64, limit: i64) -> rusqlite::Result<()> {
    // A replaced scan stays for ten minutes, since a page or an export may still be reading it.
    let old = "SELECT id FROM scans AS s WHERE started_at < ?1 OR EXISTS (
        SELECT 1 FROM scans WHERE queue_key = s.queue_key AND id > s.id AND coverage IS NOT NULL AND started_at < ?2)";
    let scans: Vec<i64> = db
        .prepare(old)?
        .query_map([now - 24 * HOUR, now - HOUR / 6], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    scans.into_iter().try_for_each(|scan| drop_scan(db, scan))?;
    let drop_logs = |before: i64| {
        db.execute("DELETE FROM findings WHERE made_at < ?", [before])?;
        db.execute(
            "DELETE FROM log_events WHERE span IN (SELECT id FROM log_spans WHERE read_at < ?)",
            [before],
        )?;
        db.execute("DELETE FROM log_spans WHERE read_at < ?", [before])
    };
    drop_logs(now - 24 * HOUR)?;
    // A payload lasts as long as any scan that may have found it here.
    let oldest_scan = "SELECT coalesce(min(started_at), ?1) FROM scans";
    db.execute(
        &format!("DELETE FROM payloads WHERE read_at < min(?1, ({oldest_scan})) - ?2"),
        [now, 24 * HOUR],
    )?;
    // After six hours, samples are thinned to the first of each quarter of an hour.
    let minute = now / 60_000;
    let thin = "DELETE FROM samples AS s WHERE minute < ?1 OR (minute < ?2 AND EXISTS (
        SELECT 1 FROM samples WHERE queue_key = s.queue_key AND minute >= s.minute / 15 * 15 AND minute < s.minute))";
    db.execute(thin, [minute - 15 * 24 * 60, minute - 6 * 60])?;

    let used = || {
        db.query_row("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size", [], |row| row.get::<_, i64>(0))
    };
    if used()? > limit {
        drop_logs(now - 60_000)?;
    }
    while used()? > limit {
        let oldest = db.query_row(
            "SELECT id FROM scans WHERE coverage IS NOT NULL ORDER BY id LIMIT 1",
            [],
            |row| row.get(0),
        );
        let Some(scan) = oldest.optional()? else {
            return db.execute("DELETE FROM payloads", []).map(drop);
        };
        drop_scan(db, scan)?;
    }
    Ok(())
}

fn give_back_space(db: &Connection) -> rusqlite::Result<()> {
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    vacuum.query_map([], |_| Ok(()))?.collect()
}

impl Engine {
    /// Drops what has expired, and holds the cache to its limit. The durable file is never cut for space.
    pub async fn tidy(&self) -> Result<()> {
        let (now, keep) = (clock::millis(), self.config.keep_archive.as_millis() as i64);
        self.store
            .durable
            .write(move |db| expire_durable(db, now, keep).and_then(|()| give_back_space(db)))
            .await?;
        if !self.store.cache.path().exists() {
            return Ok(());
        }
        let limit = self
            .config
            .cache_limit_mb
            .saturating_mul(1 << 20)
            .min(i64::MAX as u64) as i64;
        self.triage.forget_idle();
        self.store
            .cache
            .write(move |db| expire_cache(db, now, limit).and_then(|()| give_back_space(db)))
            .await
    }

    /// As [`Self::tidy`], unless some process did so in the last few minutes and the cache is within its limit.
    pub async fn tidy_if_due(&self) -> Result<()> {
        let every = (self.config.keep_archive.as_millis() as i64).min(HOUR / 12);
        let is_full = self
            .store
            .cache
            .path()
            .metadata()
            .is_ok_and(|file| file.len() >> 20 > self.config.cache_limit_mb);
        let Some(lock) = self.store.try_lock("tidy")?.filter(|lock| {
            is_full
                || lock
                    .left_time()
                    .is_none_or(|at| clock::millis() - at > every)
        }) else {
            return Ok(());
        };
        lock.leave_time(clock::millis());
        self.tidy().await
    }

    /// Writes a consistent copy of the durable file, while jobs go on.
    pub async fn backup(&self, to: &Path) -> Result<()> {
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options
            .write(true)
            .create_new(true)
            .open(to)
            .map_err(|error| {
                ErrorKind::Invalid.error(
                    format!("Could not create {}: {error}.", to.display()),
                    "Name a new file in a directory that exists.",
                )
            })?;
        let to = to.display().to_string();
        self.store
            .durable
            .run(move |db| db.execute("VACUUM INTO ?", [to]).map(drop))
            .await
    }

    /// Held for as long as a server runs, since two would send every alert twice.
    pub fn claim_server(&self) -> Result<Lock> {
        let message = format!(
            "Another Nixie server is using {}.",
            self.store.dir.display()
        );
        self.store.try_lock("server")?.ok_or_else(|| {
            ErrorKind::Conflict.error(message, "Stop it, or give this one its own --data-dir.")
        })
    }
}
