//! The server's background work. AWS bills each call, so a queue is polled as often as its state deserves.

use std::{collections::HashMap, sync::Arc, time::Duration};

use itertools::Itertools;
use model::{Actor, Panel, Place, Queue, Result, Time};

use super::Health;
use crate::{Engine, Freshness, account::Account, aws::Metric, clock};

/// CloudWatch bills each metric, so only this many queues and functions are asked about at a time.
const MOST_METERED: usize = 50;

/// Seconds between reads. An empty DLQ's first message shows within a minute.
pub(super) fn interval(is_dlq: bool, is_empty: bool, on_screen: bool) -> i64 {
    match (on_screen, is_dlq, is_empty) {
        (true, ..) => 4,
        (_, true, _) => 45,
        (_, false, false) => 60,
        (_, false, true) => 300,
    }
}

/// Something done every so often.
#[derive(Default)]
struct Timer(Option<Time>);

impl Timer {
    fn is_due(&mut self, seconds: i64) -> bool {
        let due = self.0.is_none_or(|at| clock::seconds_since(at) >= seconds);
        self.0 = if due { Some(clock::now()) } else { self.0 };
        due
    }
}

fn warn(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("{error}");
    }
}

impl Engine {
    /// Starts polling, alerting, tidying and following redrives. Each account has tasks of its own, so a failing
    /// one does not slow the rest.
    pub fn watch(&self) {
        for account in &self.accounts {
            self.keep(self.clone().poll_queues(account.clone()));
            self.keep(self.clone().poll_surroundings(account.clone()));
        }
        self.keep(self.clone().look_after());
        self.keep(self.clone().deliver_notices());
        self.keep(self.clone().keep_logging_audit_trail());
    }

    async fn keep_logging_audit_trail(self) {
        loop {
            let logged = self
                .log_audit_trail()
                .await
                .inspect_err(|error| tracing::warn!("{error}"));
            tokio::time::sleep(Duration::from_secs(if logged.is_ok() { 1 } else { 60 })).await;
        }
    }

    fn keep(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    async fn poll_queues(self, account: Arc<Account>) {
        let (mut listing, mut tried) = (Timer::default(), HashMap::<String, Time>::new());
        loop {
            let failing = account.snapshot().problems.contains_key(&Panel::Queues);
            if listing.is_due(if failing {
                3
            } else if account.is_viewed("") {
                10
            } else {
                45
            }) {
                let _ = account.list().await;
            }
            let snapshot = account.snapshot();
            tried.retain(|name, _| snapshot.queues.contains_key(name));
            let is_due = |queue: &&Arc<Queue>| {
                let every = interval(
                    snapshot.links(&queue.name).dlq_basis.is_some(),
                    queue.depth.total() == 0,
                    account.is_viewed(&queue.name),
                );
                let every = if queue
                    .problem
                    .as_ref()
                    .is_some_and(|error| error.kind != model::ErrorKind::Denied)
                {
                    every.min(10)
                } else {
                    every
                };
                tried
                    .get(&queue.name)
                    .is_none_or(|at| clock::seconds_since(*at) >= every)
                    && !snapshot.problems.contains_key(&Panel::Queues)
            };
            let due = snapshot
                .queues
                .values()
                .filter(is_due)
                .cloned()
                .collect_vec();
            if !due.is_empty() {
                let is_first = tried.is_empty();
                tried.extend(due.iter().map(|queue| (queue.name.clone(), clock::now())));
                account
                    .read(due.iter().map(|queue| queue.url.clone()).collect())
                    .await;
                if is_first {
                    warn(self.recall_samples(&account).await);
                }
                warn(self.store_samples(&account, &due).await);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn poll_surroundings(self, account: Arc<Account>) {
        let [
            mut wiring,
            mut triggers,
            mut all_tags,
            mut metrics,
            mut dlq_ages,
        ] = Default::default();
        let mut tagged = std::collections::HashSet::new();
        loop {
            let (snapshot, watched) = (account.snapshot(), account.is_viewed(""));
            if snapshot.listed_at.is_some() && !snapshot.problems.contains_key(&Panel::Queues) {
                let passing = snapshot.problems.iter().any(|(panel, error)| {
                    *panel != Panel::Metrics
                        && (error.kind.passes() || error.kind == model::ErrorKind::Credentials)
                });
                if Timer::is_due(
                    &mut wiring,
                    if passing {
                        30
                    } else if watched {
                        120
                    } else {
                        900
                    },
                ) {
                    account.read_wiring().await;
                } else if Timer::is_due(&mut triggers, if watched { 15 } else { 300 }) {
                    account.read_triggers(10).await;
                }
                // Counts come first.
                if account
                    .snapshot()
                    .queues
                    .values()
                    .all(|queue| queue.read_at.is_some() || queue.problem.is_some())
                {
                    if Timer::is_due(&mut metrics, if watched { 120 } else { 300 }) {
                        self.read_metrics(&account, Timer::is_due(&mut dlq_ages, 3600))
                            .await;
                    }
                    if Timer::is_due(&mut all_tags, 3600) {
                        tagged.clear();
                    }
                    let untagged = account
                        .urls()
                        .into_iter()
                        .filter(|url| tagged.insert(url.clone()))
                        .collect_vec();
                    if !untagged.is_empty() {
                        account.read_tags(untagged).await;
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(if snapshot.wired_at.is_none() {
                100
            } else {
                1000
            }))
            .await;
        }
    }

    /// Ages, the last hour and consumers' health, for queues that are not empty.
    async fn read_metrics(&self, account: &Account, with_dlqs: bool) {
        let (snapshot, now) = (account.snapshot(), clock::millis());
        let is_dlq = |queue: &Queue| snapshot.links(&queue.name).dlq_basis.is_some();
        let busy = snapshot
            .queues
            .values()
            .filter(|queue| queue.depth.total() > 0)
            .sorted_by_key(|queue| std::cmp::Reverse(queue.depth.total()))
            .take(MOST_METERED)
            .collect_vec();
        let growing = |queue: &Queue| {
            queue
                .last_grew_at()
                .is_some_and(|at| clock::seconds_since(at) < 900)
        };
        let feeding = busy.iter().flat_map(|queue| {
            if is_dlq(queue) {
                snapshot
                    .links(&queue.name)
                    .sources
                    .iter()
                    .filter(|_| growing(queue))
                    .cloned()
                    .collect()
            } else {
                vec![queue.name.clone()]
            }
        });
        let functions = feeding
            .flat_map(|name| {
                snapshot
                    .links(&name)
                    .triggers
                    .iter()
                    .map(|trigger| trigger.function().to_owned())
                    .collect_vec()
            })
            .unique()
            .take(MOST_METERED)
            .collect_vec();
        let aged = busy
            .iter()
            .filter(|queue| {
                with_dlqs || !is_dlq(queue) || (queue.oldest_since.is_none() && growing(queue))
            })
            .collect_vec();
        let blank = busy
            .iter()
            .filter(|queue| with_dlqs && queue.recent.len() < 10)
            .collect_vec();
        let metrics = (aged
            .iter()
            .map(|queue| Metric::of_queue("ApproximateAgeOfOldestMessage", &queue.name)))
        .chain(
            blank
                .iter()
                .map(|queue| Metric::of_queue("ApproximateNumberOfMessagesVisible", &queue.name)),
        )
        .chain(functions.iter().flat_map(|name| {
            ["Invocations", "Errors", "Throttles"].map(|metric| Metric::of_function(metric, name))
        }));
        let answer = async {
            account
                .aws()
                .await?
                .metrics(&metrics.collect_vec(), (now - 3_600_000, now), 60)
                .await
        }
        .await;
        let mut series = answer.clone().unwrap_or_default().into_iter();
        account.update(|snapshot| {
            snapshot.problems.remove(&Panel::Metrics);
            snapshot
                .problems
                .extend(answer.err().map(|error| (Panel::Metrics, error)));
            for (queue, ages) in aged.iter().zip(series.by_ref()) {
                let oldest = ages
                    .last()
                    .filter(|(at, age)| *age > 0.0 && now - at < 600_000)
                    .map(|(at, age)| model::time(at - *age as i64 * 1000));
                snapshot
                    .queues
                    .get_mut(&queue.name)
                    .into_iter()
                    .for_each(|queue| Arc::make_mut(queue).oldest_since = oldest);
            }
            for (queue, points) in blank.iter().zip(series.by_ref()) {
                if let Some(queue) = snapshot.queues.get_mut(&queue.name).map(Arc::make_mut) {
                    let first = queue
                        .recent
                        .first()
                        .map_or(now, |(at, _)| at.timestamp_millis());
                    queue.recent.splice(
                        ..0,
                        points
                            .iter()
                            .filter(|(at, _)| *at < first - 60_000)
                            .map(|(at, count)| (model::time(*at), *count as u64)),
                    );
                }
            }
        });
        let sums = series.map(|points| {
            points
                .iter()
                .filter(|(at, _)| now - at < 900_000)
                .map(|(_, value)| value)
                .sum::<f64>()
        });
        let health = functions.into_iter().zip(sums.tuples()).map(
            |(name, (invocations, errors, throttles))| {
                (
                    name,
                    Health {
                        invocations,
                        errors,
                        throttles,
                    },
                )
            },
        );
        self.watch
            .health
            .lock()
            .insert(account.name().into(), Arc::new(health.collect()));
    }

    async fn look_after(self) {
        let [mut tidying, mut alerting, mut scanning]: [Timer; 3] = Default::default();
        let mut following = HashMap::new();
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            for job in self.unfollowed().await.unwrap_or_default() {
                let engine = self.clone();
                if following
                    .get(&job)
                    .is_none_or(|at| clock::seconds_since(*at) >= 5)
                {
                    following.insert(job, clock::now());
                    // A failure here is one that the account's own status already shows.
                    self.keep(async move { drop(engine.follow(&Actor::nixie(), job).await) });
                }
            }
            if alerting.is_due(5) {
                warn(self.evaluate_alerts().await);
            }
            if tidying.is_due(60) {
                warn(self.tidy_if_due().await);
            }
            if self.config.queue.iter().any(|rule| rule.auto_scan)
                && self
                    .accounts
                    .iter()
                    .any(|a| a.snapshot().wired_at.is_some())
                && scanning.is_due(300)
            {
                self.keep(self.clone().scan_opted_in());
            }
        }
    }

    /// Scans the DLQs that the configuration opts in, when their counts have changed. Never one with a consumer.
    async fn scan_opted_in(self) {
        for account in &self.accounts {
            let snapshot = account.snapshot();
            for queue in snapshot.queues.values().filter(|queue| {
                queue.depth.total() > 0
                    && self
                        .config
                        .rules(account.name(), &queue.name)
                        .any(|rule| rule.auto_scan)
            }) {
                let (actor, address) = (
                    Actor::nixie(),
                    model::Address {
                        account: Some(account.name().into()),
                        name: queue.name.clone(),
                    },
                );
                let scan = async {
                    let known = self
                        .scanned_view(&actor, &address, Place::Queue)
                        .await
                        .is_ok_and(|view| view.standing.remaining == queue.depth.total());
                    if let (false, Some(progress)) = (
                        known,
                        self.scan_if_needed(
                            &actor,
                            &address,
                            if known {
                                Freshness::AsScanned
                            } else {
                                Freshness::Current
                            },
                            false,
                        )
                        .await?,
                    ) {
                        Self::scanned(progress).await?;
                        self.scanned_view(&actor, &address, Place::Queue)
                            .await?
                            .explained(crate::triage::PATIENT)
                            .await;
                    }
                    Ok(())
                };
                if snapshot.links(&queue.name).dlq_basis.is_some() {
                    warn(scan.await);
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
        let calls_a_month = 200.0 * 30.0 * 86_400.0 / interval(true, true, false) as f64;
        assert!(calls_a_month * 0.40 / 1e6 < 5.0 && interval(true, true, false) < 60);
    }
}
