//! Alerts start and end in the store, so each is announced once, across restarts too.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use model::{Actor, Address, Alert, AlertRule, LogQuery, Panel, Result, Role, words};
use rusqlite::params;

use super::{AccountView, QueueView, hushes::Hushes};
use crate::{
    Engine, clock,
    store::{json, read_json},
};

/// A DLQ that has not grown for this many seconds has stopped growing.
const QUIET: i64 = 1800;

type Key = (AlertRule, String, String);

#[derive(Default)]
struct Conditions {
    firing: HashMap<Key, String>,
    /// Neither firing nor known to be over. An open alert stays open.
    unknown: HashSet<Key>,
}

impl Conditions {
    /// `state` is None when it cannot be told.
    fn set(
        &mut self,
        rule: AlertRule,
        account: &str,
        resource: &str,
        state: Option<bool>,
        text: impl FnOnce() -> String,
    ) {
        match (state, || (rule, account.to_owned(), resource.to_owned())) {
            (Some(true), key) => drop(self.firing.insert(key(), text())),
            (None, key) => drop(self.unknown.insert(key())),
            (Some(false), _) => {}
        }
    }
}

impl Engine {
    async fn judge_queue(
        &self,
        conditions: &mut Conditions,
        account: &AccountView,
        view: &QueueView,
        hushes: &Hushes,
    ) -> Result<()> {
        let (limits, queue, account) = (
            &self.config.alerts,
            &view.queue,
            &account.snapshot.account.name,
        );
        let (name, total) = (&queue.name, queue.depth.total());
        // An acknowledgement is of a depth, so it follows the queue down, and growth from there is news again.
        if let Some(hush) = hushes
            .get(account, name, "dlq")
            .filter(|hush| queue.read_at.is_some() && Some(total) < hush.depth)
        {
            self.store_hush(
                account,
                name,
                "dlq",
                (total > 0).then_some(model::Hush {
                    depth: Some(total),
                    ..hush
                }),
            )
            .await?;
        }
        if total == 0 && queue.read_at.is_some() {
            return Ok(());
        }
        let mut set = |rule, state, text: &dyn Fn() -> String| {
            conditions.set(rule, account, name, state, text)
        };
        let left = view.expiry.map(|(at, _)| -clock::seconds_since(at));
        let near = left
            .map(|left| left < (limits.expiry_within.as_secs() as i64).min(queue.retention / 2));
        set(AlertRule::NearExpiry, near, &|| {
            format!(
                "Messages in {name} start to expire in {}.",
                words::span(left.unwrap_or(0))
            )
        });
        if !view.is_dlq() {
            let age = queue.oldest_since.map(clock::seconds_since);
            set(
                AlertRule::BacklogAging,
                age.map(|age| age > limits.backlog_older_than.as_secs() as i64 + queue.delay),
                &|| {
                    format!(
                        "The oldest message in {name} has waited {}.",
                        words::span(age.unwrap_or(0))
                    )
                },
            );
            return Ok(());
        }
        let grew = queue
            .last_grew_at()
            .is_some_and(|at| clock::seconds_since(at) < QUIET)
            && view.acknowledged.is_none();
        let watched_long = queue
            .recent
            .first()
            .is_some_and(|(at, _)| clock::seconds_since(*at) >= QUIET)
            || view.acknowledged.is_some();
        set(
            AlertRule::DlqGrowing,
            (grew || watched_long).then_some(grew),
            &|| {
                format!(
                    "{name} is gaining messages, and has about {}.",
                    words::count(total)
                )
            },
        );
        let key = self
            .accounts
            .iter()
            .find(|each| each.name() == account)
            .map(|each| each.key(queue))
            .unwrap_or_default();
        let newest = self
            .remembered(&key)
            .await?
            .into_iter()
            .filter(|(_, cause)| cause.new && clock::millis() - cause.first_met_at < 3_600_000)
            .max_by_key(|(_, cause)| cause.first_met_at);
        set(AlertRule::NewCause, Some(newest.is_some()), &|| {
            newest
                .iter()
                .map(|(id, cause)| format!("{name} has a new cause: {} ({id}).", cause.error_type))
                .collect()
        });
        Ok(())
    }

    async fn judge_functions(&self, conditions: &mut Conditions, account: &str) {
        let limits = &self.config.alerts;
        for (name, health) in self.watch.health(account).iter() {
            let share = health.errors / health.invocations.max(1.0);
            let failing = health.errors >= 5.0 && share * 100.0 >= f64::from(limits.error_percent);
            conditions.set(AlertRule::ErrorRate, account, name, Some(failing), || {
                format!(
                    "{} of the invocations of {name} failed in the last 15 minutes.",
                    words::percent(share)
                )
            });
        }
        let Some(most) = limits.cold_start_percent else {
            return;
        };
        for consumer in self
            .consumers(&Actor::nixie())
            .iter()
            .filter(|consumer| consumer.account == account && consumer.function.is_some())
            .take(20)
        {
            let (address, until) = (
                Address {
                    account: Some(account.into()),
                    name: consumer.name.clone(),
                },
                model::time(clock::millis() / 60_000 * 60_000),
            );
            let report = self
                .log_report(
                    &Actor::nixie(),
                    &address,
                    LogQuery {
                        since: 900,
                        until: Some(until),
                        ..LogQuery::default()
                    },
                    Duration::ZERO,
                )
                .await
                .ok()
                .flatten();
            let share = report.as_ref().map(|report| {
                if report.statistics.invocations >= 20 {
                    report.statistics.cold_share()
                } else {
                    0.0
                }
            });
            let text = || {
                format!(
                    "{} of the invocations of {} were cold starts in the last 15 minutes.",
                    words::percent(share.unwrap_or(0.0)),
                    consumer.name
                )
            };
            conditions.set(
                AlertRule::ColdStarts,
                account,
                &consumer.name,
                share.map(|share| share * 100.0 > f64::from(most)),
                text,
            );
        }
    }

    pub(super) async fn evaluate_alerts(&self) -> Result<()> {
        let (mut conditions, mut dark, hushes) =
            (Conditions::default(), HashSet::new(), self.hushes().await?);
        for (account, state) in self
            .overview(&Actor::nixie())
            .await?
            .iter()
            .zip(&self.accounts)
        {
            let (snapshot, name) = (&account.snapshot, &account.snapshot.account.name);
            let problem = snapshot.problems.get(&Panel::Queues);
            let lasting = clock::seconds_since(snapshot.listed_at.unwrap_or(state.opened_at)) > 120;
            let unreachable = if problem.is_some() {
                lasting.then_some(true)
            } else {
                snapshot.listed_at.map(|_| false)
            };
            conditions.set(AlertRule::AwsUnreachable, name, "", unreachable, || {
                format!(
                    "Nixie cannot read the account {name}. {}",
                    problem.map(ToString::to_string).unwrap_or_default()
                )
            });
            if problem.is_some() || !self.watch.health.lock().contains_key(name) {
                dark.insert(name.clone());
            }
            if problem.is_none() {
                for view in &account.queues {
                    self.judge_queue(&mut conditions, account, view, &hushes)
                        .await?;
                }
                self.judge_functions(&mut conditions, name).await;
            }
        }
        conditions
            .firing
            .retain(|(rule, ..), _| !self.config.alerts.off.contains(rule));
        let (engine, now) = (self.clone(), clock::now());
        self.store
            .durable
            .write(move |db| {
                let read = |row: &rusqlite::Row| Ok((row.get(0)?, read_json(row, 1)?, row.get(2)?));
                let open: Vec<(i64, Alert, bool)> = db
                    .prepare_cached(
                        "SELECT id, alert, announced FROM alerts WHERE ended_at IS NULL",
                    )?
                    .query_map([], read)?
                    .collect::<Result<_, _>>()?;
                for (id, alert, announced) in open {
                    let key = (alert.rule, alert.account.clone(), alert.resource.clone());
                    let undecided = conditions.unknown.contains(&key)
                        || (alert.rule != AlertRule::AwsUnreachable
                            && dark.contains(&alert.account));
                    if conditions.firing.remove(&key).is_none() && !undecided {
                        let ended = Alert {
                            ended_at: Some(now),
                            ..alert
                        };
                        db.execute(
                            "UPDATE alerts SET alert = ?, ended_at = ? WHERE id = ?",
                            params![json(&ended), now.timestamp_millis(), id],
                        )?;
                        announced
                            .then(|| engine.post_notice(db, &ended))
                            .transpose()?;
                    } else if !announced
                        && !engine.config.alerts.webhooks.is_empty()
                        && hushes
                            .get(&key.1, &key.2, &format!("alert:{}", key.0))
                            .is_none()
                    {
                        db.execute("UPDATE alerts SET announced = 1 WHERE id = ?", [id])?;
                        engine.post_notice(db, &alert)?;
                    }
                }
                // What starts now is announced at the next look, by the same rule as one whose silence has run out.
                conditions
                    .firing
                    .into_iter()
                    .try_for_each(|((rule, account, resource), text)| {
                        db.execute(
                            "INSERT INTO alerts (alert) VALUES (?)",
                            [json(&Alert {
                                rule,
                                account,
                                resource,
                                text,
                                started_at: now,
                                ended_at: None,
                                silenced: None,
                            })],
                        )
                        .map(drop)
                    })
            })
            .await
    }

    /// Those that are firing, and then those that ended in the last two weeks.
    pub async fn alerts(&self, actor: &Actor) -> Result<Vec<Alert>> {
        let select = "SELECT alert FROM alerts ORDER BY ended_at IS NOT NULL, id DESC LIMIT 500";
        let all: Vec<Alert> = self
            .store
            .durable
            .run(move |db| {
                db.prepare_cached(select)?
                    .query_map([], |row| read_json(row, 0))?
                    .collect()
            })
            .await?;
        let hushes = self.hushes().await?;
        let visible = all
            .into_iter()
            .filter(|alert| self.may(actor, Role::Viewer, &alert.account, &alert.resource));
        Ok(visible
            .map(|alert| Alert {
                silenced: hushes.get(
                    &alert.account,
                    &alert.resource,
                    &format!("alert:{}", alert.rule),
                ),
                ..alert
            })
            .collect())
    }
}
