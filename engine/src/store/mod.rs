//! The data directory: a durable SQLite file, a cache that can be thrown away, and lock files.

pub(crate) mod copies;
mod db;
mod locks;
mod upkeep;

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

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
    let remedy = "Check its free space and permissions, or choose another place with --data-dir. No message is lost.";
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
                "FULL",
                &[
                    include_str!("migrations/durable-1.sql"),
                    include_str!("migrations/durable-2.sql"),
                    include_str!("migrations/durable-3.sql"),
                ],
            ),
            cache: Db::new(
                dir.join("cache.db"),
                "NORMAL",
                &[
                    include_str!("migrations/cache-1.sql"),
                    include_str!("migrations/cache-2.sql"),
                ],
            ),
        };
        store.durable.with(|_| Ok(()))?;
        Ok(store)
    }
}
