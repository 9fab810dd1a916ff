//! Locks that every process on a data directory sees, and that a killed process lets go of.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use model::Result;

use super::{Store, unusable};

pub struct Lock(File);

impl Lock {
    /// The time that the last holder wrote down and did not clear.
    pub(crate) fn left_time(&self) -> Option<i64> {
        let mut text = String::new();
        (&self.0)
            .rewind()
            .and_then(|()| (&self.0).read_to_string(&mut text))
            .ok()?;
        text.trim().parse().ok()
    }

    /// Best effort: without it, a sweep after a kill reports partial coverage where it could have waited.
    pub(crate) fn leave_time(&self, millis: i64) {
        let _ = (&self.0)
            .rewind()
            .and_then(|()| (&self.0).write_all(format!("{millis:20}").as_bytes()));
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

pub(super) fn wait_for(path: &Path) -> io::Result<Lock> {
    let file = open(path)?;
    file.lock().map(|()| Lock(file))
}

impl Store {
    fn lock_path(&self, name: &str) -> PathBuf {
        self.dir.join("locks").join(format!(
            "{:032x}",
            xxhash_rust::xxh3::xxh3_128(name.as_bytes())
        ))
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let path = self.lock_path(name);
        let file = open(&path).map_err(|error| unusable(&path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(unusable(&path, error)),
        }
    }

    /// Shared, so that two people asking at once do not take each other for the holder.
    pub fn is_locked(&self, name: &str) -> bool {
        File::open(self.lock_path(name)).is_ok_and(|file| file.try_lock_shared().is_err())
    }
}
