//! Searching every DLQ, custody and the archive at once.

use model::{Actor, Address, Place, Result};

use crate::{Engine, QueueView};

impl Engine {
    /// Each place that may hold a dead letter, whether or not the actor may read it.
    pub async fn places_to_search(&self, actor: &Actor) -> Result<Vec<(Address, Place, QueueView)>> {
        let (with_jobs, mut places) = (self.keys_with_jobs().await?, Vec::new());
        for (account, overview) in self.accounts_of(actor).zip(self.overview(actor).await?) {
            let mut dlqs: Vec<QueueView> = overview.queues.into_iter().filter(QueueView::is_dlq).collect();
            // An order that followed the counts would shift between pages.
            dlqs.sort_by(|a, b| a.queue.name.cmp(&b.queue.name));
            for view in dlqs {
                let address = Address { account: Some(account.name().into()), name: view.queue.name.clone() };
                let holds = [
                    (Place::Queue, view.queue.depth.total() > 0),
                    (Place::Custody, view.in_custody > 0),
                    (Place::Archive, with_jobs.contains(&account.key(&view.queue))),
                ];
                places.extend(
                    holds
                        .into_iter()
                        .filter(|(_, holds)| *holds)
                        .map(|(place, _)| (address.clone(), place, view.clone())),
                );
            }
        }
        Ok(places)
    }
}
