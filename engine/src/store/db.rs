//! One SQLite file, opened and migrated on first use, behind a small pool.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use model::{ErrorKind, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, Row, TransactionBehavior, types::Type};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::{Serialize, de::DeserializeOwned};

use super::unusable;

const MOST_IDLE: usize = 6;

#[derive(Clone)]
pub(crate) struct Db(Arc<Pool>);

struct Pool {
    path: PathBuf,
    synchronous: &'static str,
    migrations: &'static [&'static str],
    migrated: Mutex<bool>,
    idle: Mutex<Vec<Connection>>,
}

/// SQLite gives a new log the file's mode. A file that exists is not opened, since closing it would drop SQLite's locks.
fn make_private(path: &Path) -> io::Result<()> {
    let created = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .map(drop);
    let changed = ["db", "db-wal", "db-shm"]
        .map(|file| fs::set_permissions(path.with_extension(file), Permissions::from_mode(0o600)));
    let is_fine = |error: &io::Error| {
        matches!(
            error.kind(),
            io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound
        )
    };
    [created]
        .into_iter()
        .chain(changed)
        .filter_map(Result::err)
        .find(|error| !is_fine(error))
        .map_or(Ok(()), Err)
}

impl Db {
    pub fn new(
        path: PathBuf,
        synchronous: &'static str,
        migrations: &'static [&'static str],
    ) -> Self {
        Self(Arc::new(Pool {
            path,
            synchronous,
            migrations,
            migrated: Mutex::new(false),
            idle: Mutex::default(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    fn connect(&self) -> Result<Connection> {
        let (path, mut migrated) = (self.path(), self.0.migrated.lock());
        // Two processes may meet a new directory at once.
        let _alone = (!*migrated)
            .then(|| super::locks::wait_for(&path.with_extension("lock")))
            .transpose()
            .map_err(|e| unusable(path, e))?;
        if !*migrated {
            make_private(path).map_err(|error| unusable(path, error))?;
        }
        let open = || {
            let mut db = Connection::open(path)?;
            db.busy_timeout(Duration::from_secs(60))?;
            db.set_transaction_behavior(TransactionBehavior::Immediate);
            if !*migrated
                && db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0
            {
                db.execute_batch(
                    "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
                )?;
            }
            db.pragma_update(None, "synchronous", self.0.synchronous)?;
            db.execute_batch(
                "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = FAST",
            )?;
            Ok(db)
        };
        let mut db = open().map_err(|error: rusqlite::Error| unusable(path, error))?;
        if !*migrated {
            let migrations = Migrations::from_iter(self.0.migrations.iter().map(|sql| M::up(sql)));
            migrations.to_latest(&mut db).map_err(|error| match error {
                rusqlite_migration::Error::MigrationDefinition(
                    MigrationDefinitionError::DatabaseTooFarAhead,
                ) => {
                    let message = format!(
                        "{} was written by a newer version of Nixie.",
                        path.display()
                    );
                    ErrorKind::Store.error(
                        message,
                        "Upgrade Nixie, or use another --data-dir. The file is unchanged.",
                    )
                }
                error => unusable(path, error),
            })?;
            // A backup is written without a write-ahead log.
            db.execute_batch("PRAGMA journal_mode = WAL")
                .map_err(|error| unusable(path, error))?;
            *migrated = true;
        }
        Ok(db)
    }

    /// Blocks. From async code use [`Self::run`].
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let pooled = self.0.idle.lock().pop();
        let mut db = pooled.map_or_else(|| self.connect(), Ok)?;
        let result = work(&mut db).map_err(|error| unusable(self.path(), error));
        let mut idle = self.0.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push(db);
        }
        result
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let db = self.clone();
        crate::blocking(move || db.with(work)).await
    }

    /// As [`Self::run`], in one transaction.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|db| {
            let transaction = db.transaction()?;
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        })
        .await
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("Nixie's own types serialise")
}

fn unreadable(
    column: usize,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error))
}

/// A JSON column. SQL's null reads as JSON's.
pub(crate) fn read_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_slice(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or(b"null"))
        .map_err(|error| unreadable(column, error))
}

/// A column that holds one of the model's vocabularies.
pub(crate) fn word<T: FromStr<Err = strum::ParseError>>(
    row: &Row,
    column: usize,
) -> rusqlite::Result<T> {
    row.get_ref(column)?
        .as_str()?
        .parse()
        .map_err(|error| unreadable(column, error))
}
