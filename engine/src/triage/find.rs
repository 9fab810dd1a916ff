//! Searching every DLQ, custody and the archive at once.

use std::collections::HashSet;

use model::{Address, Place, Result};

use crate::{AccountView, Engine, QueueView};

impl Engine {
    /// Each place in an overview that may hold a dead letter, whether or not its viewer may read it.
    pub async fn places_to_search<'a>(
        &self,
        overview: &'a [AccountView],
    ) -> Result<Vec<(Address, Place, &'a QueueView)>> {
        let with_jobs: HashSet<String> = self.keys_with_jobs().await?.into_iter().map(|(_, key)| key).collect();
        let mut places = Vec::new();
        for AccountView { snapshot, queues } in overview {
            let Some(account) = self.account_named(&snapshot.account.name) else { continue };
            let mut dlqs: Vec<&QueueView> = queues.iter().filter(|view| view.is_dlq() || view.in_custody > 0).collect();
            // An order that followed the counts would shift between pages.
            dlqs.sort_by(|a, b| a.queue.name.cmp(&b.queue.name));
            for view in dlqs {
                let address = Address { account: Some(account.name().into()), name: view.queue.name.clone() };
                let holds = [
                    (Place::Queue, view.is_dlq() && view.queue.depth.total() > 0),
                    (Place::Custody, view.in_custody > 0),
                    (Place::Archive, with_jobs.contains(&account.key(&view.queue))),
                ];
                places.extend(
                    holds.into_iter().filter(|(_, holds)| *holds).map(|(place, _)| (address.clone(), place, view)),
                );
            }
        }
        Ok(places)
    }
}
