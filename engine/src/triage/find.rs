//! Searching every DLQ, custody and the archive at once.

use std::collections::HashSet;

use itertools::Itertools;
use model::{Actor, Address, Place, Result, Role};

use crate::{AccountView, Engine};

/// Where dead letters may be.
pub struct Spot {
    pub at: Address,
    pub place: Place,
    /// What SQS counts in the queue itself.
    pub depth: u64,
    pub scanning: bool,
}

impl Engine {
    /// Each place that may hold a dead letter and that an overview's viewer may see, whether or not they may read it.
    pub async fn places_to_search(
        &self,
        actor: &Actor,
        overview: &[AccountView],
    ) -> Result<Vec<Spot>> {
        let mut spots = Vec::new();
        for AccountView { snapshot, queues } in overview {
            let Some(account) = self.account_named(&snapshot.account.name) else {
                continue;
            };
            let stored: HashSet<String> = self.stored_arns(account).await?.into_iter().collect();
            let at = |name: &str| Address {
                account: Some(account.name().into()),
                name: name.into(),
            };
            // An order that followed the counts would shift between pages.
            for view in queues.iter().sorted_by_key(|view| &view.queue.name) {
                let (depth, scanning) = (view.queue.depth.total(), view.scanning);
                let has_jobs = stored.contains(&view.queue.arn);
                let holds = [
                    (Place::Queue, view.is_dlq() && depth > 0),
                    (Place::Custody, view.in_custody > 0),
                    (
                        Place::Archive,
                        has_jobs
                            && (view.is_dlq()
                                || self.has_archive(&account.key(&view.queue)).await?),
                    ),
                ];
                let places = holds.into_iter().filter(|(_, holds)| *holds);
                spots.extend(places.map(|(place, _)| Spot {
                    at: at(&view.queue.name),
                    place,
                    depth,
                    scanning,
                }));
            }
            for queue in self.unlisted_queues(account).await? {
                if self.may(actor, Role::Viewer, account.name(), &queue.name)
                    && queues.iter().all(|view| view.queue.name != queue.name)
                    && self.has_archive(&account.key(&queue)).await?
                {
                    spots.push(Spot {
                        at: at(&queue.name),
                        place: Place::Archive,
                        depth: 0,
                        scanning: false,
                    });
                }
            }
        }
        Ok(spots)
    }
}
