//! The server's background work. AWS bills each call, so a queue is polled as often as its state deserves.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use model::{Actor, ErrorKind, Panel, Queue, Snapshot, Time};

use crate::{Engine, account::Account, clock};

/// Seconds between reads while nobody is looking. An empty DLQ's first message shows within a minute.
pub(super) fn interval(is_dlq: bool, is_empty: bool) -> i64 {
    match (is_dlq, is_empty) {
        (true, _) => 45,
        (false, false) => 60,
        (false, true) => 300,
    }
}

/// Something done every so often.
#[derive(Default)]
struct Timer(Option<Time>);

impl Timer {
    fn is_due(&mut self, seconds: i64) -> bool {
        let due = self.0.is_none_or(|at| clock::seconds_since(at) >= seconds);
        if due {
            self.0 = Some(clock::now());
        }
        due
    }
}

async fn pause(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

fn listing_interval(account: &Account) -> i64 {
    if account.snapshot().problems.contains_key(&Panel::Queues) {
        3
    } else if account.attention.lock().is_on_account() {
        10
    } else {
        45
    }
}

/// The queues whose turn has come, given when each was last tried.
fn due_queues(account: &Account, tried: &HashMap<String, Time>) -> Vec<Arc<Queue>> {
    let snapshot = account.snapshot();
    if snapshot.problems.contains_key(&Panel::Queues) {
        return Vec::new();
    }
    let on_screen = account.attention.lock().intervals();
    let is_due = |queue: &&Arc<Queue>| {
        let is_dlq = snapshot.links(&queue.name).dlq_basis.is_some();
        let mut every = interval(is_dlq, queue.depth.total() == 0);
        if let Some(wanted) = on_screen.get(&queue.name) {
            every = every.min(*wanted);
        }
        if queue
            .problem
            .as_ref()
            .is_some_and(|error| error.kind != ErrorKind::Denied)
        {
            every = every.min(10);
        }
        tried
            .get(&queue.name)
            .is_none_or(|at| clock::seconds_since(*at) >= every)
    };
    snapshot.queues.values().filter(is_due).cloned().collect()
}

/// Whether the panel's latest read failed in a way that may soon pass.
fn may_recover(snapshot: &Snapshot, panel: Panel) -> bool {
    let problem = snapshot.problems.get(&panel);
    problem.is_some_and(|error| error.kind.passes() || error.kind == ErrorKind::Credentials)
}

/// When the things around an account's queues were last read.
#[derive(Default)]
struct Surroundings {
    wiring: Timer,
    triggers: Timer,
    metrics: Timer,
    dlq_ages: Timer,
    all_tags: Timer,
    /// The URLs of the queues whose tags were asked for since `all_tags`.
    tagged: HashSet<String>,
}

impl Surroundings {
    async fn refresh_wiring(&mut self, account: &Account, watched: bool) {
        let snapshot = account.snapshot();
        let panels = [Panel::Triggers, Panel::Functions, Panel::Subscriptions];
        let every = if panels.iter().any(|panel| may_recover(&snapshot, *panel)) {
            30
        } else if watched {
            120
        } else {
            900
        };
        if self.wiring.is_due(every) {
            account.read_wiring().await;
        } else if self.triggers.is_due(if watched { 15 } else { 300 }) {
            account.read_triggers(10).await;
        }
    }

    async fn refresh_metrics(&mut self, engine: &Engine, account: &Account, watched: bool) {
        if !self.metrics.is_due(if watched { 120 } else { 300 }) {
            return;
        }
        let failed_before = account.snapshot().problems.contains_key(&Panel::Metrics);
        let with_dlqs = self.dlq_ages.is_due(3600) || failed_before;
        engine.read_metrics(account, with_dlqs).await;
    }

    async fn refresh_tags(&mut self, account: &Account) {
        let failed_before = account.snapshot().problems.contains_key(&Panel::Tags);
        if self.all_tags.is_due(if failed_before { 120 } else { 3600 }) {
            self.tagged.clear();
        }
        let urls = account.urls().into_iter();
        let untagged = urls
            .filter(|url| self.tagged.insert(url.clone()))
            .collect_vec();
        if !untagged.is_empty() {
            account.read_tags(untagged).await;
        }
    }
}

impl Engine {
    /// Starts polling, alerting, tidying and following redrives. Each account has tasks of its own, so a failing
    /// one does not slow the rest.
    pub fn watch(&self) {
        for account in &self.accounts {
            let polled = account.clone();
            self.keep("polling queues", move |engine| {
                engine.poll_queues(polled.clone())
            });
            let polled = account.clone();
            self.keep("polling triggers and metrics", move |engine| {
                engine.poll_surroundings(polled.clone())
            });
        }
        self.keep("following redrives", Self::keep_following);
        self.keep("checking for alerts", Self::keep_alerting);
        self.keep("posting alerts", Self::deliver_notices);
        self.keep("tidying the store", Self::keep_tidying);
        self.keep("logging the audit trail", Self::keep_logging_audit_trail);
        self.keep("scanning DLQs", Self::keep_scanning);
    }

    /// Runs work in the background until the engine stops, through any panic.
    fn keep<F>(&self, name: &'static str, work: impl Fn(Self) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let engine = self.clone();
        self.spawn(async move {
            let start = || work(engine.clone());
            engine.watch.tasks.supervise(name, start).await;
        });
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    async fn poll_queues(self, account: Arc<Account>) {
        let mut listing = Timer::default();
        let mut tried = HashMap::<String, Time>::new();
        loop {
            if listing.is_due(listing_interval(&account)) {
                // A failure is kept in the snapshot.
                let _ = account.list().await;
                let snapshot = account.snapshot();
                tried.retain(|name, _| snapshot.queues.contains_key(name));
            }
            let due = due_queues(&account, &tried);
            if !due.is_empty() {
                let is_first = tried.is_empty();
                tried.extend(due.iter().map(|queue| (queue.name.clone(), clock::now())));
                account
                    .read(due.iter().map(|queue| queue.url.clone()).collect())
                    .await;
                if is_first && let Err(error) = self.recall_samples(&account).await {
                    tracing::warn!("{error}");
                }
                let stored = self.store_samples(&account, &due).await;
                self.watch
                    .tasks
                    .record("storing the queues' history", stored);
            }
            pause(1).await;
        }
    }

    async fn poll_surroundings(self, account: Arc<Account>) {
        let mut surroundings = Surroundings::default();
        loop {
            let snapshot = account.snapshot();
            let watched = account.attention.lock().is_on_account();
            if snapshot.listed_at.is_some() && !snapshot.problems.contains_key(&Panel::Queues) {
                surroundings.refresh_wiring(&account, watched).await;
                // Counts come first.
                if account.snapshot().is_surveyed() {
                    surroundings.refresh_metrics(&self, &account, watched).await;
                    surroundings.refresh_tags(&account).await;
                }
            }
            let millis = if snapshot.wired_at.is_none() {
                100
            } else {
                1000
            };
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
    }

    async fn keep_following(self) {
        let mut followed_at = HashMap::new();
        loop {
            pause(1).await;
            followed_at.retain(|_, at| clock::seconds_since(*at) < 5);
            for job in self.unfollowed().await.unwrap_or_default() {
                if followed_at.contains_key(&job) {
                    continue;
                }
                followed_at.insert(job, clock::now());
                // A failure here is one that the account's own status already shows.
                self.keep("following redrives", move |engine| async move {
                    drop(engine.follow(&Actor::nixie(), job).await);
                });
            }
        }
    }

    async fn keep_alerting(self) {
        pause(1).await;
        loop {
            let evaluated = self.evaluate_alerts().await;
            self.watch.tasks.record("checking for alerts", evaluated);
            pause(5).await;
        }
    }

    async fn keep_tidying(self) {
        let mut inspecting = Timer::default();
        pause(1).await;
        loop {
            if inspecting.is_due(3600)
                && let Err(error) = self.inspect_store().await
            {
                tracing::error!("{error}");
            }
            if let Err(error) = self.tidy_if_due().await {
                tracing::warn!("{error}");
            }
            pause(60).await;
        }
    }

    async fn keep_logging_audit_trail(self) {
        loop {
            let logged = self.log_audit_trail().await;
            self.watch.tasks.record("logging the audit trail", logged);
            pause(1).await;
        }
    }

    async fn keep_scanning(self) {
        if !self.config.queue.iter().any(|rule| rule.auto_scan) {
            return;
        }
        let mut timers = HashMap::<&str, Timer>::new();
        loop {
            pause(1).await;
            for account in &self.accounts {
                let timer = timers.entry(account.name()).or_default();
                // Before that, a DLQ may have a consumer that is not known yet.
                if account.snapshot().is_surveyed() && timer.is_due(super::auto_scan::EVERY) {
                    self.scan_opted_in(account).await;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hundred_idle_dlqs_cost_under_five_dollars_and_show_a_message_within_a_minute() {
        let calls_a_month = 200.0 * 30.0 * 86_400.0 / interval(true, true) as f64;
        assert!(calls_a_month * 0.40 / 1e6 < 5.0 && interval(true, true) < 60);
    }
}
