//! Reading a queue's messages, searching them, and saying why they failed.

mod detail;
mod diagnose;
mod doubt;
mod explain;
mod explanation;
mod find;
mod gap;
mod hazard;
mod index;
mod kept;
mod list;
mod notes;
mod offloaded;
mod reading;
mod scan;
mod select;
mod sharing;
mod subjects;
mod summary;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub use find::Spot;
pub use list::PATIENT;
use model::{Place, ScanProgress};
use parking_lot::Mutex;
pub(crate) use reading::{View, hash};
pub use scan::{Freshness, ScanOptions};
pub(crate) use select::Chosen;
use tokio::sync::{Semaphore, watch};

type Slot = Arc<tokio::sync::Mutex<Option<Arc<reading::Reading>>>>;

/// Each holds at least eight connections open.
const MOST_SCANS: usize = 20;

pub(crate) struct Memory {
    readings: Mutex<HashMap<(String, Place), Slot>>,
    /// The latest scan that this process started on each queue.
    scans: Mutex<HashMap<String, watch::Receiver<ScanProgress>>>,
    scan_turns: Semaphore,
    /// The accounts in which every queue's tags have been read.
    tagged_accounts: tokio::sync::Mutex<HashSet<String>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            readings: Mutex::default(),
            scans: Mutex::default(),
            scan_turns: Semaphore::new(MOST_SCANS),
            tagged_accounts: Default::default(),
        }
    }
}

impl Memory {
    /// Frees the indexes that nobody has used for a quarter of an hour.
    pub fn forget_idle(&self) {
        let in_use = |slot: &Slot| {
            slot.try_lock().map_or(true, |held| {
                held.as_ref()
                    .is_some_and(|reading| reading.used_at.lock().elapsed().as_secs() < 900)
            })
        };
        self.readings.lock().retain(|_, slot| in_use(slot));
    }

    pub fn forget(&self, key: &str) {
        self.readings.lock().retain(|(of, _), _| of != key);
    }
}
