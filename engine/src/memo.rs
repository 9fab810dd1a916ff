//! Slow answers that many viewers share. A page takes what there is, and a refresh runs behind it.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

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
    /// The latest value, refreshed by `make` when older than `fresh_for`. Waits up to `patience` for a first one.
    pub async fn get(
        &self,
        key: K,
        fresh_for: Duration,
        patience: Duration,
        make: impl Future<Output = V> + Send + 'static,
    ) -> Option<V> {
        let mut value = {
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
                let slots = self.0.clone();
                tokio::spawn(async move {
                    let value = make.await;
                    if let Some(slot) = slots.lock().get_mut(&key) {
                        slot.value.send_replace(Some(value));
                        slot.made_at = Some(Instant::now());
                    }
                });
            }
            slot.value.subscribe()
        };
        tokio::time::timeout(patience, value.wait_for(Option::is_some))
            .await
            .ok()?
            .ok()?
            .clone()
    }

    pub fn clear(&self) {
        self.0.lock().retain(|_, slot| slot.made_at.is_none());
    }
}
