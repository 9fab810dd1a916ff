//! Queues and functions over time: Nixie's own samples, filled in from CloudWatch when a chart is opened.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use model::{Actor, Address, History, Kind, Queue, Result, Role, Series};
use rusqlite::params;

use crate::{Engine, account::Account, aws::Metric, clock};

const POINTS: i64 = 120;

const QUEUE_METRICS: [(&str, &str); 6] = [
    ("Waiting", "ApproximateNumberOfMessagesVisible"),
    ("In flight", "ApproximateNumberOfMessagesNotVisible"),
    ("Delayed", "ApproximateNumberOfMessagesDelayed"),
    ("Oldest", "ApproximateAgeOfOldestMessage"),
    ("Sent", "NumberOfMessagesSent"),
    ("Deleted", "NumberOfMessagesDeleted"),
];
const FUNCTION_METRICS: [(&str, &str); 4] = [
    ("Invocations", "Invocations"),
    ("Errors", "Errors"),
    ("Throttles", "Throttles"),
    ("Concurrency", "ConcurrentExecutions"),
];

impl Engine {
    pub(super) async fn store_samples(&self, account: &Account, read: &[Arc<Queue>]) -> Result<()> {
        let snapshot = account.snapshot();
        let fresh = read
            .iter()
            .filter_map(|queue| snapshot.queues.get(&queue.name))
            .filter(|queue| queue.problem.is_none());
        let samples = fresh
            .filter_map(|queue| {
                Some((
                    account.key(queue),
                    queue.read_at?.timestamp() / 60,
                    queue.depth,
                ))
            })
            .collect_vec();
        self.store
            .cache
            .write(move |db| {
                let mut insert =
                    db.prepare_cached("INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?)")?;
                samples.iter().try_for_each(|(key, minute, d)| {
                    insert
                        .execute(params![
                            key,
                            minute,
                            d.visible as i64,
                            d.in_flight as i64,
                            d.delayed as i64
                        ])
                        .map(drop)
                })
            })
            .await
    }

    async fn samples(&self, keys: Vec<String>, from: i64) -> Result<Vec<Vec<(i64, [i64; 3])>>> {
        self.store.cache.run(move |db| {
            let mut select = db.prepare_cached("SELECT minute * 60000, visible, in_flight, delayed FROM samples WHERE queue_key = ? AND minute >= ? ORDER BY minute")?;
            keys.iter().map(|key| select.query_map(params![key, from / 60_000], |row| Ok((row.get(0)?, [row.get(1)?, row.get(2)?, row.get(3)?])))?.collect()).collect()
        }).await
    }

    /// Puts the last hour back in the snapshot after a restart, so that growth meanwhile is seen as growth.
    pub(super) async fn recall_samples(&self, account: &Account) -> Result<()> {
        let queues = account.snapshot().queues.values().cloned().collect_vec();
        let samples = self
            .samples(
                queues.iter().map(|queue| account.key(queue)).collect(),
                clock::millis() - 3_600_000,
            )
            .await?;
        account.update(|snapshot| {
            for (queue, samples) in queues
                .iter()
                .zip(samples)
                .filter(|(_, samples)| !samples.is_empty())
            {
                if let Some(queue) = snapshot.queues.get_mut(&queue.name).map(Arc::make_mut) {
                    queue.recent.extend(
                        samples.iter().map(|(at, counts)| {
                            (model::time(*at), counts.iter().sum::<i64>() as u64)
                        }),
                    );
                    queue.recent.sort_unstable();
                }
            }
        });
        Ok(())
    }

    async fn metered(
        &self,
        account: &Arc<Account>,
        resource: String,
        named: Vec<(&'static str, Metric)>,
        seconds: i64,
    ) -> History {
        let seconds = seconds.clamp(3600, 14 * 86_400);
        let step = (seconds / POINTS / 60).max(1) * 60;
        let (end, count) = (
            (clock::now().timestamp() / step + 1) * step,
            (seconds / step) as usize,
        );
        let start = (end - count as i64 * step) * 1000;
        let (names, metrics): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let (key, account) = (
            (
                account.key_of(&format!("{} {resource}", account.name())),
                seconds,
            ),
            account.clone(),
        );
        let read = async move {
            account
                .aws()
                .await?
                .metrics(&metrics, (start, end * 1000), step)
                .await
                .map(Arc::new)
        };
        let answer = self
            .watch
            .metrics
            .get(
                key,
                Duration::from_secs(step.min(300) as u64),
                Duration::from_millis(700),
                read,
            )
            .await
            .transpose();
        let mut series = names
            .into_iter()
            .map(|name| Series {
                name,
                values: vec![None; count],
            })
            .collect_vec();
        for (series, points) in series
            .iter_mut()
            .zip(answer.iter().flatten().flat_map(|all| all.iter()))
        {
            for (at, value) in points.iter().filter(|(at, _)| *at >= start) {
                series
                    .values
                    .get_mut(((at - start) / 1000 / step) as usize)
                    .into_iter()
                    .for_each(|slot| *slot = Some(*value));
            }
        }
        History {
            start: model::time(start),
            step,
            series,
            events: Vec::new(),
            problem: answer.err(),
        }
    }

    /// Waiting, in flight, delayed, the oldest message's age, sent and deleted.
    pub async fn queue_history(
        &self,
        actor: &Actor,
        address: &Address,
        seconds: i64,
    ) -> Result<History> {
        let cleared = self.clear(actor, Role::Viewer, address).await?;
        let (name, snapshot) = (&cleared.queue.name, cleared.account.snapshot());
        let metrics = QUEUE_METRICS
            .iter()
            .map(|(label, metric)| (*label, Metric::of_queue(metric, name)))
            .collect();
        let mut history = self
            .metered(&cleared.account, format!("queue {name}"), metrics, seconds)
            .await;
        let (start, step) = (history.start.timestamp_millis(), history.step * 1000);
        let samples = self
            .samples(vec![cleared.key.clone()], start)
            .await?
            .concat();
        for (index, (at, counts)) in samples
            .iter()
            .enumerate()
            .filter(|(_, (at, _))| *at >= start)
        {
            // An idle queue is sampled seldom, so a sample stands until the next one. A longer pause is a gap.
            let until = samples
                .get(index + 1)
                .map(|(next, _)| *next)
                .filter(|next| next - at <= 16 * 60_000)
                .unwrap_or(at + 1);
            for (series, count) in history.series.iter_mut().zip(counts) {
                let slots = series
                    .values
                    .iter_mut()
                    .take(((until - 1 - start) / step) as usize + 1)
                    .skip(((at - start) / step) as usize);
                slots.enumerate().for_each(|(nth, slot)| {
                    *slot = if nth == 0 {
                        Some(slot.unwrap_or(0.0).max(*count as f64))
                    } else {
                        slot.or(Some(*count as f64))
                    }
                });
            }
        }
        let dlq = cleared.queue.dlq_name();
        let redrives = self.jobs(actor, 0, 200).await?.into_iter().filter(|job| {
            job.kind == Kind::Redrive
                && job.account == snapshot.account.name
                && (job.queue == *name || Some(&*job.queue) == dlq)
        });
        let links = snapshot.links(name);
        let triggers = links
            .sources
            .iter()
            .chain([name])
            .flat_map(|queue| snapshot.links(queue).triggers.clone());
        let updates = triggers.filter_map(|trigger| {
            Some((
                snapshot.function(&trigger.function_arn)?.modified_at?,
                format!("{} updated", trigger.function()),
            ))
        });
        history.events = redrives
            .filter_map(|job| Some((job.started_at?, job.title())))
            .chain(updates)
            .filter(|(at, _)| *at >= history.start)
            .collect();
        Ok(history)
    }

    /// Invocations, errors, throttles and concurrency.
    pub async fn function_history(
        &self,
        actor: &Actor,
        address: &Address,
        seconds: i64,
    ) -> Result<History> {
        let (account, source) = self.clear_consumer(actor, Role::Viewer, address).await?;
        let metrics = FUNCTION_METRICS
            .iter()
            .map(|(label, metric)| (*label, Metric::of_function(metric, source.name())))
            .collect();
        let mut history = self
            .metered(
                &account,
                format!("function {}", source.name()),
                metrics,
                seconds,
            )
            .await;
        history.events.extend(
            source
                .function
                .and_then(|function| function.modified_at)
                .filter(|at| *at >= history.start)
                .map(|at| (at, "Function updated".into())),
        );
        Ok(history)
    }
}
