//! A damaged file. The cache is made anew, and the durable file is reported and left as it is.

use std::{fs, io, path::Path};

use model::{Error, ErrorKind};
use rusqlite::{Connection, ErrorCode, ffi};

use crate::clock;

/// 2026, in seconds since the epoch. Counted from there, a scan's id fits the 31 bits that it has.
const IDS_BEGIN: i64 = 1_767_225_600;

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Reads every page.
pub(super) fn inspect(db: &Connection) -> rusqlite::Result<()> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" {
        return Ok(());
    }
    let code = ffi::Error::new(ffi::SQLITE_CORRUPT);
    Err(rusqlite::Error::SqliteFailure(
        code,
        Some("it fails SQLite's integrity check".into()),
    ))
}

pub(super) fn of_durable(path: &Path, error: impl std::fmt::Display) -> Error {
    ErrorKind::Store.error(
        format!(
            "{} is damaged: {error}. Messages in custody and in the archive are kept only there, and may be lost.",
            path.display()
        ),
        "Stop Nixie and keep a copy of the data directory. Then restore a backup, or salvage the file with `sqlite3 nixie.db .recover`.",
    )
}

pub(super) fn of_cache(path: &Path) -> Error {
    ErrorKind::Store.error(
        format!("{} was damaged, and has been rebuilt.", path.display()),
        "It held only copies of what AWS has. Try again, or scan again.",
    )
}

/// Connections that are still open keep the old files, and so cannot harm the new ones.
pub(super) fn discard(path: &Path) -> io::Result<()> {
    for extension in ["db-wal", "db-shm", "db"] {
        match fs::remove_file(path.with_extension(extension)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Running processes still hold ids from the old cache, and must not take a new scan for the one that they know.
pub(super) fn skip_used_ids(db: &Connection) -> rusqlite::Result<()> {
    let millis = clock::millis();
    let insert = "INSERT INTO sqlite_sequence VALUES ('scans', ?), ('log_spans', ?)";
    db.execute(insert, [(millis / 1000 - IDS_BEGIN).max(0), millis])
        .map(drop)
}
