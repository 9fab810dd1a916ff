//! Searching every DLQ, custody and the archive at once, for the page, the API and the command line.

use std::{ops::Range, sync::Arc, time::Duration};

use evidence::{payload::summary, search::Content};
use futures::{StreamExt, future::join_all, stream};
use itertools::Itertools;
use model::{
    Actor, Address, Doubt, Hit, Hits, HitsWanted, Place, Queue, Result, Role, Search, Selection,
    Unsearched,
};

use super::{Freshness, View};
use crate::{
    AccountView, Engine, access::Cleared, account::Account, clock, sweep::COUNTERS_SETTLE,
};

/// A search that missed nothing counts the DLQs again, unless that was done this recently.
const RECOUNT_AFTER_SECONDS: i64 = 2;
const RECOUNT_PATIENCE: Duration = Duration::from_secs(1);
const CONCURRENT_STARTS: usize = 8;

/// Where dead letters may be.
pub struct Spot {
    pub at: Address,
    pub place: Place,
    cleared: Cleared,
}

impl Spot {
    fn new(account: &Arc<Account>, queue: &Arc<Queue>, place: Place) -> Self {
        Self {
            at: Address {
                account: Some(account.name().into()),
                name: queue.name.clone(),
            },
            place,
            cleared: Cleared {
                account: account.clone(),
                queue: queue.clone(),
                key: account.key(queue),
            },
        }
    }

    fn is_easy_to_scan(&self) -> bool {
        self.place == Place::Queue
            && self.cleared.queue.depth.total() <= Engine::LARGE_SCAN
            && self.cleared.hazard().is_none()
    }
}

/// What one spot has to say.
#[derive(Default)]
struct Searched {
    count: usize,
    excerpt: Vec<Hit>,
    doubt: Option<Doubt>,
}

impl Searched {
    fn not_at_all(doubt: Doubt) -> Self {
        Self {
            doubt: Some(doubt),
            ..Self::default()
        }
    }
}

/// Why an account may have DLQs that are not known.
fn doubt_about_account(account: &AccountView, dlqs: usize) -> Option<Doubt> {
    let is_unread = |view: &crate::QueueView| view.queue.read_at.is_none() && view.in_custody == 0;
    if let Some(problem) = account.snapshot.listing_problem() {
        Some(Doubt::Failed(problem.clone()))
    } else if !account.snapshot.is_surveyed() || account.queues.iter().any(is_unread) {
        Some(Doubt::Unlisted)
    } else {
        (dlqs == 0).then_some(Doubt::NoDlqs)
    }
}

impl View {
    /// Blocks.
    fn hit(&self, at: usize) -> Result<Hit> {
        let masks = &self.engine.masks;
        let message = masks.message(self.load(at)?);
        let offloaded = self.offloaded(at).map(|payload| masks.payload(payload));
        Ok(Hit {
            summary: summary(Content::of(&message, offloaded.as_deref()).payload()),
            message,
        })
    }

    /// Blocks.
    fn searched(&self, text: &str, wanted: Range<usize>) -> Result<Searched> {
        let matching = self.search(text)?;
        let mut rows = matching.rows;
        if self.cleared.queue.is_fifo() {
            rows = self.in_group_order(rows)?;
        }
        let excerpt = rows.iter().skip(wanted.start).take(wanted.len());
        Ok(Searched {
            count: rows.len(),
            excerpt: excerpt.map(|at| self.hit(*at)).try_collect()?,
            doubt: matching.doubts.into_iter().next(),
        })
    }
}

impl Engine {
    /// Each place that may hold a dead letter and that an overview's viewer may see, whether or not they may read it.
    pub async fn places_to_search(
        &self,
        actor: &Actor,
        overview: &[AccountView],
    ) -> Result<Vec<Spot>> {
        let refilled = self
            .refilled_since(clock::millis() - COUNTERS_SETTLE)
            .await?;
        let mut spots = Vec::new();
        for AccountView { snapshot, queues } in overview {
            let Some(account) = self.account_named(&snapshot.account.name) else {
                continue;
            };
            let stored = self.stored_arns(account).await?;
            // An order that followed the counts would shift between pages.
            for view in queues.iter().sorted_by_key(|view| &view.queue.name) {
                let spot = |place| Spot::new(account, &view.queue, place);
                let cleared = spot(Place::Queue).cleared;
                let is_known_empty = view.queue.depth.total() == 0
                    && cleared.doubt_about_count().is_none()
                    && !refilled.contains(&cleared.key);
                if view.is_dlq() && !is_known_empty {
                    spots.push(spot(Place::Queue));
                }
                if view.in_custody > 0 {
                    spots.push(spot(Place::Custody));
                }
                if stored.contains(&view.queue.arn) && self.has_archive(&cleared.key).await? {
                    spots.push(spot(Place::Archive));
                }
            }
            for queue in self.unlisted_queues(account).await? {
                if self.may(actor, Role::Viewer, account.name(), &queue.name)
                    && queues.iter().all(|view| view.queue.name != queue.name)
                    && self.has_archive(&account.key(&queue)).await?
                {
                    spots.push(Spot::new(account, &queue, Place::Archive));
                }
            }
        }
        Ok(spots)
    }

    /// Searches what has been scanned, and says what has not. Waits up to `patience` for each queue's logs.
    pub async fn search_everywhere(
        &self,
        actor: &Actor,
        text: &str,
        excerpt: HitsWanted,
        patience: Duration,
    ) -> Result<Search> {
        Self::check_selection(&Selection::Where(text.into()))?;
        self.query(text)?;
        let search = self
            .search_as_counted(actor, text, &excerpt, patience)
            .await?;
        // The message that someone is looking for has often only just failed.
        if search.is_complete() && self.recount_dlqs(actor).await {
            return self
                .search_as_counted(actor, text, &excerpt, patience)
                .await;
        }
        Ok(search)
    }

    /// Says whether any DLQ was due.
    async fn recount_dlqs(&self, actor: &Actor) -> bool {
        let is_recent = |at| clock::seconds_since(at) < RECOUNT_AFTER_SECONDS;
        let mut reads = Vec::new();
        for account in self.accounts_of(actor) {
            let snapshot = account.snapshot();
            let due = snapshot.queues.values().filter(|queue| {
                snapshot.links(&queue.name).dlq_basis.is_some()
                    && !queue.read_at.is_some_and(is_recent)
                    && self.may(actor, Role::Viewer, account.name(), &queue.name)
            });
            let urls = due.map(|queue| queue.url.clone()).collect_vec();
            if !urls.is_empty() {
                reads.push(account.read(urls));
            }
        }
        let was_due = !reads.is_empty();
        // If AWS is slow, the poller's counts stand.
        let _ = tokio::time::timeout(RECOUNT_PATIENCE, join_all(reads)).await;
        was_due
    }

    async fn search_as_counted(
        &self,
        actor: &Actor,
        text: &str,
        excerpt: &HitsWanted,
        patience: Duration,
    ) -> Result<Search> {
        let overview = self.overview(actor).await?;
        let queues = overview.iter().flat_map(|account| &account.queues);
        let mut search = Search {
            dlqs: queues.filter(|view| view.is_dlq()).count(),
            ..Search::default()
        };
        for account in &overview {
            if let Some(doubt) = doubt_about_account(account, search.dlqs) {
                search.unsearched.push(Unsearched {
                    account: account.snapshot.account.name.clone(),
                    queue: None,
                    place: Place::Queue,
                    doubt,
                    is_easy_to_scan: false,
                });
            }
        }
        let mut passed = 0;
        for spot in self.places_to_search(actor, &overview).await? {
            let wanted = match excerpt {
                HitsWanted::FirstOfEach(count) => 0..*count,
                HitsWanted::Rows(rows) => {
                    rows.start.saturating_sub(passed)..rows.end.saturating_sub(passed)
                }
            };
            let searched = self
                .search_spot(actor, &spot, text, wanted, patience)
                .await
                .unwrap_or_else(|error| Searched::not_at_all(Doubt::Failed(error)));
            passed += searched.count;
            if let Some(doubt) = searched.doubt {
                search.unsearched.push(self.unsearched(actor, &spot, doubt));
            }
            if searched.count > 0 {
                search.hits.push(Hits {
                    at: spot.at,
                    place: spot.place,
                    count: searched.count as u64,
                    excerpt: searched.excerpt,
                });
            }
        }
        Ok(search)
    }

    async fn search_spot(
        &self,
        actor: &Actor,
        spot: &Spot,
        text: &str,
        wanted: Range<usize>,
        patience: Duration,
    ) -> Result<Searched> {
        self.authorize(
            actor,
            Role::Reader,
            spot.cleared.account.name(),
            &spot.at.name,
        )?;
        let Some(view) = self.view(&spot.cleared, spot.place).await? else {
            let doubt = spot.cleared.doubt_about_count();
            return Ok(Searched::not_at_all(doubt.unwrap_or(Doubt::Unscanned)));
        };
        let view = view.ready_for(text, patience).await?;
        let text = text.to_owned();
        crate::blocking(move || view.searched(&text, wanted)).await
    }

    /// Where a scan is the way out, how the latest try at one went says more than the doubt does.
    fn unsearched(&self, actor: &Actor, spot: &Spot, doubt: Doubt) -> Unsearched {
        let needs_scan = doubt.ends_with_a_scan();
        let latest = self
            .scan_progress(&spot.cleared.key)
            .map(|scan| scan.result);
        let doubt = match (self.allow_scan(actor, &spot.cleared, true), latest) {
            _ if !needs_scan => doubt,
            (_, Some(None)) => Doubt::Scanning,
            (Err(error), _) | (_, Some(Some(Err(error)))) => Doubt::Failed(error),
            _ => doubt,
        };
        Unsearched {
            account: spot.cleared.account.name().into(),
            queue: Some(spot.at.name.clone()),
            place: spot.place,
            doubt,
            is_easy_to_scan: needs_scan && spot.is_easy_to_scan(),
        }
    }

    /// Starts a scan of each DLQ that needs one, unless it is large or takes a confirmation. A search names those.
    pub async fn scan_for_search(&self, actor: &Actor) -> Result<()> {
        let overview = self.overview(actor).await?;
        let mut starts = Vec::new();
        for spot in self.places_to_search(actor, &overview).await? {
            let account = spot.cleared.account.name();
            if spot.is_easy_to_scan()
                && spot.cleared.doubt_about_count().is_none()
                && self.may(actor, Role::Reader, account, &spot.at.name)
            {
                starts.push(async move {
                    self.scan_if_needed(actor, &spot.at, Freshness::Current, false)
                        .await
                        .map(drop)
                });
            }
        }
        let started: Vec<_> = stream::iter(starts)
            .buffered(CONCURRENT_STARTS)
            .collect()
            .await;
        started.into_iter().collect()
    }
}
