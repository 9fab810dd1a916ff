//! Keeps background work running, and says when it is not working.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use model::{Error, Result, Time, Unknown};
use parking_lot::Mutex;

use crate::{Engine, clock};

const PAUSE_AFTER_CRASH: Duration = Duration::from_secs(5);
/// A task that has run for this many seconds since it crashed is working again.
const RECOVERY: i64 = 120;

#[derive(Default)]
pub(super) struct Tasks {
    crashed_at: Mutex<BTreeMap<&'static str, Time>>,
    failing: Mutex<BTreeMap<&'static str, Error>>,
}

impl Tasks {
    /// Starts the work again whenever it panics. `name` completes "Nixie is …".
    pub async fn supervise<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        start: impl Fn() -> F,
    ) {
        while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
            tracing::error!("Nixie crashed while {name}, and will start that again.");
            self.crashed_at.lock().insert(name, clock::now());
            tokio::time::sleep(PAUSE_AFTER_CRASH).await;
        }
    }

    /// Takes down how the latest round of some work went.
    pub fn record(&self, name: &'static str, result: Result<()>) {
        let mut failing = self.failing.lock();
        match result {
            Ok(()) => drop(failing.remove(name)),
            Err(error) => {
                if failing.get(name) != Some(&error) {
                    tracing::warn!("{error}");
                }
                failing.insert(name, error);
            }
        }
    }

    fn faults(&self) -> Vec<Unknown> {
        let mut faults = Vec::new();
        for (name, at) in self.crashed_at.lock().iter() {
            if clock::seconds_since(*at) < RECOVERY {
                faults.push(Unknown::new(
                    format!("Nixie crashed while {name}, so pages and alerts may be out of date."),
                    "It starts again by itself. Its log has the details, for a bug report.",
                ));
            }
        }
        for (name, error) in self.failing.lock().iter() {
            let reason = format!("Nixie failed while {name}. {}", error.message);
            faults.push(Unknown::new(reason, &error.remedy));
        }
        faults
    }
}

impl Engine {
    /// What is wrong with Nixie itself, and so puts all that it shows in doubt.
    pub fn own_faults(&self) -> Vec<Unknown> {
        match self.store.durable.known_damage() {
            // Any other fault would only repeat this one.
            Some(damage) => vec![damage.into()],
            None => self.watch.tasks.faults(),
        }
    }

    /// Reads both files of the store in full, and rebuilds the cache if it is damaged.
    pub async fn inspect_store(&self) -> Result<()> {
        let cache = self.store.cache.inspect().await;
        self.store.durable.inspect().await.and(cache)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_task_that_panics_is_reported_and_started_again() {
        sandbox::in_virtual_time(async {
            let tasks = Tasks::default();
            let starts = Cell::new(0);
            let work = || async {
                starts.set(starts.get() + 1);
                assert!(starts.get() > 2, "a bug");
            };
            tasks.supervise("polling", work).await;
            assert_eq!(starts.get(), 3);
            assert!(tasks.faults()[0].reason.contains("crashed while polling"));

            tokio::time::sleep(Duration::from_secs(RECOVERY as u64)).await;
            assert_eq!(tasks.faults(), []);
        });
    }
}
