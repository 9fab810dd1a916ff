//! The data directory: a durable SQLite file, a cache that can be thrown away, and lock files.

mod backup;
pub(crate) mod copies;
mod damage;
mod db;
mod locks;
mod upkeep;

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use db::Keeping;
pub(crate) use db::{Db, json, read_json, word};
pub(crate) use locks::Lock;
use model::{Error, ErrorKind, Result};
pub(crate) use upkeep::{DROP_ORPHANS, STILL_RELEVANT};

pub(crate) struct Store {
    pub dir: PathBuf,
    /// Jobs, the archive, custody, notes and the audit trail. A commit here survives a power cut.
    pub durable: Db,
    /// Scans, logs and samples.
    pub cache: Db,
}

pub(crate) fn unusable(path: &Path, error: impl std::fmt::Display) -> Error {
    let remedy = "Check its free space and permissions. Another --data-dir would start without the custody and the archive that are here.";
    ErrorKind::Store.error(
        format!("Could not use {}: {error}.", path.display()),
        remedy,
    )
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        // A directory that exists may be shared, so it keeps its mode. The files are private by themselves.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(dir.join("locks"))
            .map_err(|error| unusable(dir, error))?;
        let store = Self {
            dir: dir.into(),
            durable: Db::new(
                dir.join("nixie.db"),
                Keeping::Durable,
                &[
                    include_str!("migrations/durable-1.sql"),
                    include_str!("migrations/durable-2.sql"),
                    include_str!("migrations/durable-3.sql"),
                ],
            ),
            cache: Db::new(
                dir.join("cache.db"),
                Keeping::Disposable,
                &[
                    include_str!("migrations/cache-1.sql"),
                    include_str!("migrations/cache-2.sql"),
                ],
            ),
        };
        // SQLite would take an emptied file for a new one. A cache is only ever made after the durable file.
        let is_empty = store
            .durable
            .path()
            .metadata()
            .is_ok_and(|file| file.len() == 0);
        if is_empty && store.cache.path().exists() {
            return Err(damage::of_durable(store.durable.path(), "it is empty"));
        }
        store.durable.with(|_| Ok(()))?;
        Ok(store)
    }
}
