//! Ages, the last hour and consumers' health, from CloudWatch. A failed read leaves the last good one in place.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::{AlertRule, Panel, Queue, Snapshot, Time};

use super::Health;
use crate::{Engine, account::Account, aws::Metric, clock};

/// CloudWatch bills each metric, so only this many queues and functions are asked about at a time.
const MOST_METERED: usize = 50;
/// Seconds by which a time worked out from minute points can be off.
const SLACK: i64 = 120;

type Points = Vec<(i64, f64)>;

/// What one read asks about, in the order of its answer.
struct Questions {
    ages: Vec<String>,
    depths: Vec<String>,
    functions: Vec<String>,
}

fn is_growing(queue: &Queue) -> bool {
    queue
        .last_grew_at()
        .is_some_and(|at| clock::seconds_since(at) < 900)
}

fn has_shrunk(queue: &Queue) -> bool {
    queue.change(900).is_some_and(|(change, _)| change < 0)
}

impl Questions {
    /// `failing` are the functions with an alert, which only a reading can end.
    fn new(snapshot: &Snapshot, with_dlqs: bool, failing: Vec<String>) -> Self {
        let busy = snapshot
            .queues
            .values()
            .filter(|queue| queue.depth.total() > 0)
            .sorted_by_key(|queue| std::cmp::Reverse(queue.depth.total()))
            .take(MOST_METERED);
        let mut ages = Vec::new();
        let mut depths = Vec::new();
        let mut consumed = Vec::new();
        for queue in busy {
            let links = snapshot.links(&queue.name);
            let is_dlq = links.dlq_basis.is_some();
            let lacks_age = queue.oldest_since.is_none() && is_growing(queue);
            if with_dlqs || !is_dlq || lacks_age || has_shrunk(queue) {
                ages.push(queue.name.clone());
            }
            if with_dlqs && queue.recent.len() < 10 {
                depths.push(queue.name.clone());
            }
            if !is_dlq {
                consumed.push(queue.name.clone());
            } else if is_growing(queue) {
                consumed.extend(links.sources.iter().cloned());
            }
        }
        let triggers = consumed
            .iter()
            .flat_map(|name| snapshot.links(name).triggers.clone());
        let consumers = triggers.map(|trigger| trigger.function().to_owned());
        let functions = failing.into_iter().chain(consumers).unique();
        Self {
            ages,
            depths,
            functions: functions.take(MOST_METERED).collect(),
        }
    }

    fn metrics(&self) -> Vec<Metric> {
        let mut metrics = Vec::new();
        for name in &self.ages {
            metrics.push(Metric::of_queue("ApproximateAgeOfOldestMessage", name));
        }
        for name in &self.depths {
            metrics.push(Metric::of_queue("ApproximateNumberOfMessagesVisible", name));
        }
        for name in &self.functions {
            let counters = ["Invocations", "Errors", "Throttles"];
            metrics.extend(counters.map(|counter| Metric::of_function(counter, name)));
        }
        metrics
    }
}

fn oldest_since(ages: &Points, now: i64) -> Option<Time> {
    let &(at, age) = ages.last()?;
    (age > 0.0 && now - at < 600_000).then(|| model::time(at - age as i64 * 1000))
}

fn note_age(queue: &mut Queue, oldest: Option<Time>) {
    queue.oldest_since = oldest;
    let Some(oldest) = oldest else { return };
    // Emptied and refilled between two counts, a queue shows no rise. But its oldest message is then a newcomer.
    let had_others = |(at, total): &(Time, u64)| *total > 0 && (oldest - *at).num_seconds() > SLACK;
    if queue.recent.iter().any(had_others) {
        queue.grew_at = queue.grew_at.max(Some(oldest));
    }
}

/// Fills in the time before Nixie's own first sample.
fn note_depths(queue: &mut Queue, depths: &Points, now: i64) {
    let first = queue
        .recent
        .first()
        .map_or(now, |(at, _)| at.timestamp_millis());
    let earlier = depths.iter().filter(|(at, _)| *at < first - 60_000);
    queue.recent.splice(
        ..0,
        earlier.map(|(at, count)| (model::time(*at), *count as u64)),
    );
}

fn last_quarter_hour(points: &Points, now: i64) -> f64 {
    let lately = points.iter().filter(|(at, _)| now - at < 900_000);
    lately.map(|(_, value)| value).sum()
}

impl Engine {
    pub(super) async fn read_metrics(&self, account: &Account, with_dlqs: bool) {
        let failing = self.firing(account.name(), AlertRule::ErrorRate).await;
        let questions = Questions::new(&account.snapshot(), with_dlqs, failing.unwrap_or_default());
        let now = clock::millis();
        let read = async {
            let aws = account.aws().await?;
            aws.metrics(&questions.metrics(), (now - 3_600_000, now), 60)
                .await
        };
        let mut series = match read.await {
            Ok(series) => series.into_iter(),
            Err(error) => {
                return account
                    .update(|snapshot| drop(snapshot.problems.insert(Panel::Metrics, error)));
            }
        };
        account.update(|snapshot| {
            snapshot.problems.remove(&Panel::Metrics);
            for (name, ages) in questions.ages.iter().zip(series.by_ref()) {
                if let Some(queue) = snapshot.queues.get_mut(name) {
                    note_age(Arc::make_mut(queue), oldest_since(&ages, now));
                }
            }
            for (name, depths) in questions.depths.iter().zip(series.by_ref()) {
                if let Some(queue) = snapshot.queues.get_mut(name) {
                    note_depths(Arc::make_mut(queue), &depths, now);
                }
            }
        });
        let sums = series.map(|points| last_quarter_hour(&points, now));
        let healths = sums
            .tuples()
            .map(|(invocations, errors, throttles)| Health {
                invocations,
                errors,
                throttles,
            });
        let by_function: HashMap<_, _> = questions.functions.into_iter().zip(healths).collect();
        self.watch
            .health
            .lock()
            .insert(account.name().into(), Arc::new(by_function));
    }
}
