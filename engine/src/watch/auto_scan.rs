//! Scans the DLQs that the configuration opts in, when their counts have changed. Never one with a consumer.

use model::{Actor, Address, Place, Queue, Result};

use crate::{Engine, Freshness, PATIENT, account::Account, clock};

/// Seconds between rounds.
pub(super) const EVERY: i64 = 300;

impl Engine {
    pub(super) async fn scan_opted_in(&self, account: &Account) {
        let snapshot = account.snapshot();
        for queue in snapshot.queues.values() {
            let is_wanted = self
                .config
                .rules(account.name(), &queue.name)
                .any(|rule| rule.auto_scan)
                && queue.depth.total() > 0
                && snapshot.links(&queue.name).dlq_basis.is_some();
            if is_wanted && let Err(error) = self.scan_if_changed(account, queue).await {
                tracing::warn!("{} was not scanned. {error}", queue.name);
            }
        }
    }

    async fn scan_if_changed(&self, account: &Account, queue: &Queue) -> Result<()> {
        let actor = Actor::nixie();
        let address = Address {
            account: Some(account.name().into()),
            name: queue.name.clone(),
        };
        let scanned = self.scanned_view(&actor, &address, Place::Queue).await;
        let has_same_count =
            scanned.is_ok_and(|view| view.standing.remaining == queue.depth.total());
        // It may have been emptied and refilled to the same count.
        let grew = queue
            .grew_at
            .is_some_and(|at| clock::seconds_since(at) <= EVERY);
        if has_same_count && !grew {
            return Ok(());
        }
        let started = self
            .scan_if_needed(&actor, &address, Freshness::Current, false)
            .await?;
        if let Some(progress) = started {
            Self::scanned(progress).await?;
            let view = self.scanned_view(&actor, &address, Place::Queue).await?;
            view.explained(PATIENT).await;
        }
        Ok(())
    }
}
