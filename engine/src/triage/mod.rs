//! Reading a queue's messages, searching them, and saying why they failed.

mod detail;
mod diagnose;
mod explain;
mod explanation;
mod find;
mod gap;
mod index;
mod kept;
mod list;
mod notes;
mod offloaded;
mod reading;
mod scan;
mod select;
mod subjects;
mod summary;

use std::{collections::HashMap, sync::Arc};

pub use find::Spot;
pub use list::PATIENT;
use model::{Place, ScanProgress};
use parking_lot::Mutex;
pub(crate) use reading::{View, hash};
pub use scan::{Freshness, ScanOptions};
pub(crate) use select::Chosen;
use tokio::sync::watch;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<reading::Reading>>>>;

#[derive(Default)]
pub(crate) struct Memory {
    readings: Mutex<HashMap<(String, Place), Slot>>,
    /// The latest scan that this process started on each queue.
    scans: Mutex<HashMap<String, watch::Receiver<ScanProgress>>>,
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
