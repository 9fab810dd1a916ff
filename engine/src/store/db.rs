//! One SQLite file, opened and migrated on first use, behind a small pool.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use model::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, Row, TransactionBehavior, types::Type};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::{Serialize, de::DeserializeOwned};

use super::{Lock, backup, damage, locks, unusable};

const MOST_IDLE: usize = 6;
/// A cache of up to this many bytes is inspected when it is opened, which takes a few milliseconds.
const SMALL_CACHE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeping {
    /// A commit survives a power cut, and the file is never replaced.
    Durable,
    /// Any process may replace the file with an empty one.
    Disposable,
}

#[derive(Clone)]
pub(crate) struct Db(Arc<Pool>);

struct Pool {
    path: PathBuf,
    keeping: Keeping,
    migrations: &'static [&'static str],
    opened_before: Mutex<bool>,
    idle: Mutex<Vec<Handle>>,
    /// What was found wrong with a durable file. It does not heal, so this stays.
    damage: Mutex<Option<Error>>,
}

struct Handle {
    db: Connection,
    /// Tells the file that it opened from one that has taken its place.
    inode: Option<u64>,
}

enum Failure {
    Damaged(rusqlite::Error),
    Other(Error),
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
    pub(super) fn new(
        path: PathBuf,
        keeping: Keeping,
        migrations: &'static [&'static str],
    ) -> Self {
        Self(Arc::new(Pool {
            path,
            keeping,
            migrations,
            opened_before: Mutex::new(false),
            idle: Mutex::default(),
            damage: Mutex::default(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn known_damage(&self) -> Option<Error> {
        self.0.damage.lock().clone()
    }

    fn is_disposable(&self) -> bool {
        self.0.keeping == Keeping::Disposable
    }

    fn inode(&self) -> Option<u64> {
        self.path().metadata().ok().map(|file| file.ino())
    }

    fn classify(&self, error: rusqlite::Error) -> Failure {
        if damage::is_damage(&error) {
            Failure::Damaged(error)
        } else {
            Failure::Other(unusable(self.path(), error))
        }
    }

    fn report(&self, failure: Failure) -> Error {
        match failure {
            Failure::Other(error) => error,
            Failure::Damaged(error) if self.is_disposable() => unusable(self.path(), error),
            Failure::Damaged(error) => {
                let error = damage::of_durable(self.path(), error);
                self.0.damage.lock().insert(error).clone()
            }
        }
    }

    /// Two processes may meet a new or a damaged file at once.
    fn lock_file(&self) -> Result<Lock> {
        locks::wait_for(&self.path().with_extension("lock"))
            .map_err(|error| unusable(self.path(), error))
    }

    fn open(&self) -> rusqlite::Result<Handle> {
        let mut db = Connection::open(self.path())?;
        db.busy_timeout(Duration::from_secs(60))?;
        db.set_transaction_behavior(TransactionBehavior::Immediate);
        if db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
            db.execute_batch(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
            )?;
        }
        let synchronous = if self.is_disposable() {
            "NORMAL"
        } else {
            "FULL"
        };
        db.pragma_update(None, "synchronous", synchronous)?;
        db.execute_batch(
            "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = FAST",
        )?;
        Ok(Handle {
            db,
            inode: self.inode(),
        })
    }

    fn migrate(&self, db: &mut Connection) -> Result<(), Failure> {
        use rusqlite_migration::Error::{MigrationDefinition, RusqliteError};

        let migrations = Migrations::from_iter(self.0.migrations.iter().map(|sql| M::up(sql)));
        migrations.to_latest(db).map_err(|error| match error {
            MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead) => {
                Failure::Other(ErrorKind::Store.error(
                    format!(
                        "{} was written by a newer version of Nixie.",
                        self.path().display()
                    ),
                    "Upgrade Nixie, or use another --data-dir. The file is unchanged.",
                ))
            }
            RusqliteError { err, .. } => self.classify(err),
            error => Failure::Other(unusable(self.path(), error)),
        })
    }

    /// Opens a file that may be new or old. The caller holds [`Self::lock_file`].
    fn prepare(&self) -> Result<Handle, Failure> {
        make_private(self.path()).map_err(|error| Failure::Other(unusable(self.path(), error)))?;
        let mut handle = self.open().map_err(|error| self.classify(error))?;
        self.migrate(&mut handle.db)?;
        backup::mark_if_restored(&handle.db).map_err(|error| self.classify(error))?;
        // A backup is written without a write-ahead log.
        let logged = handle.db.execute_batch("PRAGMA journal_mode = WAL");
        logged.map_err(|error| self.classify(error))?;
        Ok(handle)
    }

    /// The caller holds [`Self::lock_file`].
    fn rebuild(&self, why: &rusqlite::Error) -> Result<Handle> {
        tracing::warn!(
            "{} is damaged ({why}), so it is being rebuilt.",
            self.path().display()
        );
        damage::discard(self.path()).map_err(|error| unusable(self.path(), error))?;
        let handle = self.prepare().map_err(|failure| self.report(failure))?;
        damage::skip_used_ids(&handle.db).map_err(|error| unusable(self.path(), error))?;
        Ok(handle)
    }

    fn connect_to_cache(&self, is_first: bool) -> Result<Handle> {
        let _alone = self.lock_file()?;
        let is_small = self
            .path()
            .metadata()
            .is_ok_and(|file| file.len() <= SMALL_CACHE);
        let sound = self.prepare().and_then(|handle| {
            if is_first && is_small {
                damage::inspect(&handle.db).map_err(|error| self.classify(error))?;
            }
            Ok(handle)
        });
        match sound {
            Err(Failure::Damaged(why)) => self.rebuild(&why),
            other => other.map_err(|failure| self.report(failure)),
        }
    }

    fn connect(&self) -> Result<Handle> {
        let mut opened_before = self.0.opened_before.lock();
        let handle = if self.is_disposable() {
            self.connect_to_cache(!*opened_before)?
        } else if *opened_before {
            self.open()
                .map_err(|error| self.report(self.classify(error)))?
        } else {
            let _alone = self.lock_file()?;
            self.prepare().map_err(|failure| self.report(failure))?
        };
        *opened_before = true;
        Ok(handle)
    }

    fn take(&self) -> Result<Handle> {
        let mut idle = self.0.idle.lock();
        if self.is_disposable() {
            let current = self.inode();
            idle.retain(|handle| handle.inode == current);
        }
        let pooled = idle.pop();
        drop(idle);
        pooled.map_or_else(|| self.connect(), Ok)
    }

    /// Does the work. A cache that proves damaged is rebuilt, and gives None.
    fn attempt<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let mut handle = self.take()?;
        let result = match work(&mut handle.db).map_err(|error| self.classify(error)) {
            Err(Failure::Damaged(why)) if self.is_disposable() => {
                let _alone = self.lock_file()?;
                // Another thread or process may have done so already.
                if handle.inode == self.inode() {
                    self.rebuild(&why)?;
                }
                return Ok(None);
            }
            other => other.map_err(|failure| self.report(failure)),
        };
        let mut idle = self.0.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push(handle);
        }
        result.map(Some)
    }

    /// Blocks. From async code use [`Self::run`].
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.attempt(work)?
            .ok_or_else(|| damage::of_cache(self.path()))
    }

    /// Reads the whole file. A damaged cache is rebuilt, and so passes.
    pub async fn inspect(&self) -> Result<()> {
        let this = self.clone();
        let inspect = |db: &mut Connection| {
            // Pages that are remembered would hide what has happened to the file since.
            db.execute_batch("PRAGMA shrink_memory")?;
            damage::inspect(db)
        };
        crate::blocking(move || this.attempt(inspect).map(drop)).await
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
