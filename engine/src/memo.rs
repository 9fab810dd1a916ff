//! Slow answers that many viewers share. A page waits a moment for a fresh one, and then takes what there is.

use std::{collections::HashMap, hash::Hash, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

const MOST_KEYS: usize = 64;

struct Slot<V> {
    value: watch::Sender<Option<V>>,
    /// None while a refresh runs.
    made_at: Option<Instant>,
}

pub(crate) struct Memo<K, V>(Arc<Mutex<HashMap<K, Slot<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + Sync + 'static> Memo<K, V> {
    /// The latest value, refreshed by `make` when older than `fresh_for`. Waits up to `patience` for the refresh.
    pub async fn get(
        &self,
        key: K,
        fresh_for: Duration,
        patience: Duration,
        make: impl Future<Output = V> + Send + 'static,
    ) -> Option<V> {
        let (mut value, is_refreshing) = {
            let mut slots = self.0.lock();
            // An answer from long ago would pass for the present until the refresh landed.
            let keep_for = fresh_for * 2 + Duration::from_secs(120);
            slots.retain(|_, slot| slot.made_at.is_none_or(|at| at.elapsed() < keep_for));
            if let Some(oldest) = slots
                .values()
                .filter_map(|slot| slot.made_at)
                .min()
                .filter(|_| slots.len() > MOST_KEYS)
            {
                slots.retain(|_, slot| slot.made_at != Some(oldest));
            }
            let is_new = !slots.contains_key(&key);
            let slot = slots.entry(key.clone()).or_insert_with(|| Slot {
                value: watch::Sender::new(None),
                made_at: None,
            });
            if is_new
                || slot
                    .made_at
                    .take_if(|at| at.elapsed() >= fresh_for)
                    .is_some()
            {
                tokio::spawn(Self(self.0.clone()).refresh(key, make));
            }
            (slot.value.subscribe(), slot.made_at.is_none())
        };
        if is_refreshing {
            let _ = tokio::time::timeout(patience, value.changed()).await;
        }
        value.borrow().clone()
    }

    async fn refresh(self, key: K, make: impl Future<Output = V>) {
        let made = AssertUnwindSafe(make).catch_unwind().await;
        let mut slots = self.0.lock();
        match (made, slots.get_mut(&key)) {
            (Ok(value), Some(slot)) => {
                slot.value.send_replace(Some(value));
                slot.made_at = Some(Instant::now());
            }
            // Left as it is, the slot would give its old value for ever.
            _ => drop(slots.remove(&key)),
        }
    }

    pub fn clear(&self) {
        self.0.lock().retain(|_, slot| slot.made_at.is_none());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn slowly(value: u8) -> u8 {
        tokio::time::sleep(SECOND * 5).await;
        value
    }

    #[test]
    fn an_old_value_is_given_only_when_the_new_one_is_late() {
        sandbox::in_virtual_time(async {
            let memo = Memo::default();
            assert_eq!(memo.get((), SECOND, SECOND, async { 1 }).await, Some(1));
            tokio::time::sleep(SECOND * 2).await;
            assert_eq!(memo.get((), SECOND, SECOND, async { 2 }).await, Some(2));
            tokio::time::sleep(SECOND * 2).await;
            assert_eq!(memo.get((), SECOND, SECOND, slowly(3)).await, Some(2));
        });
    }

    #[test]
    fn a_refresh_that_panics_is_tried_again() {
        sandbox::in_virtual_time(async {
            let memo = Memo::default();
            assert_eq!(
                memo.get((), SECOND, SECOND, async { panic!("a bug") })
                    .await,
                None
            );
            assert_eq!(memo.get((), SECOND, SECOND, async { 1 }).await, Some(1));
        });
    }
}
