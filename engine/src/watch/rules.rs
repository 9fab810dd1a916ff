//! What each alert rule says now: that it fires, with its text, that it does not, or that nobody can tell.

use std::{collections::HashMap, time::Duration};

use model::{
    Actor, Address, AlertRule, Answer, Error, LogQuery, Panel, Queue, Result, Snapshot, Unknown,
    words,
};

use super::{AccountView, Health, QueueView};
use crate::{Engine, account::Account, clock, config::Alerts};

/// A DLQ that has not grown for this many seconds has stopped growing.
const QUIET: i64 = 1800;
/// Seconds for which an account may be unreadable before that is news.
const BRIEF_OUTAGE: i64 = 120;
/// Reading logs is slow, so only this many consumers are watched for cold starts.
const MOST_LOGS: usize = 20;

const QUEUE_RULES: [AlertRule; 4] = [
    AlertRule::DlqGrowing,
    AlertRule::NewCause,
    AlertRule::NearExpiry,
    AlertRule::BacklogAging,
];

pub(super) type Condition = Answer<String>;

/// The state of every rule in one account.
#[derive(Default)]
pub(super) struct Conditions {
    /// By rule and resource.
    pub judged: HashMap<(AlertRule, String), Condition>,
    /// Whether all that the account has was listed, so that what was not judged is gone.
    is_complete: bool,
}

impl Conditions {
    fn set(&mut self, rule: AlertRule, resource: &str, condition: Condition) {
        self.judged.insert((rule, resource.into()), condition);
    }

    pub fn take(&mut self, rule: AlertRule, resource: String) -> Condition {
        match self.judged.remove(&(rule, resource)) {
            Some(condition) => condition,
            // Only some functions are measured at a time.
            None if self.is_complete && rule != AlertRule::ErrorRate => Answer::No,
            None => not_read(),
        }
    }
}

fn not_read() -> Condition {
    Answer::Unknown(Unknown::new(
        "It has not been read yet.",
        "Nixie keeps trying.",
    ))
}

fn failed(error: &Error) -> Condition {
    Answer::Unknown(error.clone().into())
}

fn fires_if(is_met: bool, text: String) -> Condition {
    if is_met {
        Answer::Yes(text)
    } else {
        Answer::No
    }
}

fn unreachable(account: &Account, snapshot: &Snapshot) -> Condition {
    let queues = || snapshot.queues.values();
    // A list of names is no use while every count fails.
    let all_fail = queues().all(|queue| queue.problem.is_some());
    let first_failure = queues().find_map(|queue| queue.problem.as_ref());
    let (problem, last_read) = match (snapshot.problems.get(&Panel::Queues), first_failure) {
        (Some(problem), _) => (problem, snapshot.listed_at),
        (None, Some(problem)) if all_fail => {
            (problem, queues().filter_map(|queue| queue.read_at).max())
        }
        _ if snapshot.is_surveyed() => return Answer::No,
        _ => return not_read(),
    };
    if clock::seconds_since(last_read.unwrap_or(account.opened_at)) <= BRIEF_OUTAGE {
        return failed(problem);
    }
    Answer::Yes(format!(
        "Nixie cannot read the account {}. {problem}",
        account.name()
    ))
}

fn near_expiry(view: &QueueView, snapshot: &Snapshot, limits: &Alerts) -> Condition {
    let Some((at, is_exact)) = view.expiry else {
        return not_read();
    };
    let left = -clock::seconds_since(at);
    let is_near = left < (limits.expiry_within.as_secs() as i64).min(view.queue.retention / 2);
    let is_from_scan = is_exact && view.is_dlq();
    match snapshot.problems.get(&Panel::Metrics) {
        Some(error) if !is_from_scan => failed(error),
        _ => fires_if(
            is_near,
            format!(
                "Messages in {} start to expire in {}.",
                view.queue.name,
                words::span(left)
            ),
        ),
    }
}

fn backlog_aging(queue: &Queue, snapshot: &Snapshot, limits: &Alerts) -> Condition {
    if let Some(error) = snapshot.problems.get(&Panel::Metrics) {
        return failed(error);
    }
    let Some(age) = queue.oldest_since.map(clock::seconds_since) else {
        return not_read();
    };
    fires_if(
        age > limits.backlog_older_than.as_secs() as i64 + queue.delay,
        format!(
            "The oldest message in {} has waited {}.",
            queue.name,
            words::span(age)
        ),
    )
}

fn dlq_growing(view: &QueueView) -> Condition {
    let queue = &view.queue;
    let is_lately = |at| clock::seconds_since(at) < QUIET;
    if view.acknowledged.is_some() {
        Answer::No
    } else if queue.last_grew_at().is_some_and(is_lately) {
        let total = words::count(queue.depth.total());
        Answer::Yes(format!(
            "{} is gaining messages, and has about {total}.",
            queue.name
        ))
    } else if queue.recent.first().is_some_and(|(at, _)| !is_lately(*at)) {
        Answer::No
    } else {
        not_read()
    }
}

fn error_rate(function: &str, health: &Health, limits: &Alerts) -> Condition {
    let share = health.errors / health.invocations.max(1.0);
    fires_if(
        health.errors >= 5.0 && share * 100.0 >= f64::from(limits.error_percent),
        format!(
            "{} of the invocations of {function} failed in the last 15 minutes.",
            words::percent(share)
        ),
    )
}

/// Whether all that could make a queue a DLQ has been read.
fn knows_every_dlq(snapshot: &Snapshot) -> bool {
    snapshot.is_surveyed()
        && snapshot
            .problems
            .keys()
            .all(|panel| *panel == Panel::Metrics)
        && snapshot
            .queues
            .values()
            .all(|queue| queue.problem.is_none())
}

impl Engine {
    pub(super) async fn conditions(
        &self,
        account: &Account,
        view: &AccountView,
    ) -> Result<Conditions> {
        let snapshot = &view.snapshot;
        let mut conditions = Conditions {
            is_complete: snapshot.is_surveyed() && snapshot.listing_problem().is_none(),
            ..Conditions::default()
        };
        conditions.set(
            AlertRule::AwsUnreachable,
            "",
            unreachable(account, snapshot),
        );
        if snapshot.problems.contains_key(&Panel::Queues) {
            return Ok(conditions);
        }
        let knows_every_dlq = knows_every_dlq(snapshot);
        for view in &view.queues {
            let queue = &view.queue;
            for rule in QUEUE_RULES {
                let condition = match rule {
                    _ if queue.problem.is_some() || queue.read_at.is_none() => not_read(),
                    _ if queue.depth.total() == 0 => Answer::No,
                    AlertRule::NearExpiry => near_expiry(view, snapshot, &self.config.alerts),
                    AlertRule::BacklogAging if !view.is_dlq() => {
                        backlog_aging(queue, snapshot, &self.config.alerts)
                    }
                    AlertRule::DlqGrowing if view.is_dlq() => dlq_growing(view),
                    AlertRule::NewCause if view.is_dlq() => self.new_cause(account, queue).await?,
                    _ if view.is_dlq() || knows_every_dlq => Answer::No,
                    _ => not_read(),
                };
                conditions.set(rule, &queue.name, condition);
            }
        }
        if !snapshot.problems.contains_key(&Panel::Metrics) {
            for (function, health) in self.watch.health(account.name()).iter() {
                let condition = error_rate(function, health, &self.config.alerts);
                conditions.set(AlertRule::ErrorRate, function, condition);
            }
        }
        self.judge_cold_starts(account, &mut conditions).await;
        Ok(conditions)
    }

    async fn new_cause(&self, account: &Account, queue: &Queue) -> Result<Condition> {
        let causes = self.remembered(&account.key(queue)).await?;
        let newest = causes
            .into_iter()
            .filter(|(_, cause)| cause.new && clock::millis() - cause.first_met_at < 3_600_000)
            .max_by_key(|(id, cause)| (cause.first_met_at, id.to_string()));
        Ok(match newest {
            Some((id, cause)) => Answer::Yes(format!(
                "{} has a new cause: {} ({id}).",
                queue.name, cause.error_type
            )),
            None => Answer::No,
        })
    }

    async fn judge_cold_starts(&self, account: &Account, conditions: &mut Conditions) {
        let Some(most) = self.config.alerts.cold_start_percent else {
            return;
        };
        let mut functions = self.consumers(&Actor::nixie());
        functions
            .retain(|consumer| consumer.account == account.name() && consumer.function.is_some());
        for (position, function) in functions.iter().enumerate() {
            let condition = if position < MOST_LOGS {
                self.cold_starts(account, &function.name, most).await
            } else {
                not_read()
            };
            conditions.set(AlertRule::ColdStarts, &function.name, condition);
        }
    }

    async fn cold_starts(&self, account: &Account, function: &str, most_percent: u8) -> Condition {
        let address = Address {
            account: Some(account.name().into()),
            name: function.into(),
        };
        let query = LogQuery {
            since: 900,
            until: Some(model::time(clock::millis() / 60_000 * 60_000)),
            ..LogQuery::default()
        };
        let report = match self
            .log_report(&Actor::nixie(), &address, query, Duration::ZERO)
            .await
        {
            Ok(Some(report)) => report,
            Ok(None) => return not_read(),
            Err(error) => return failed(&error),
        };
        let share = report.statistics.cold_share();
        fires_if(
            report.statistics.invocations >= 20 && share * 100.0 > f64::from(most_percent),
            format!(
                "{} of the invocations of {function} were cold starts in the last 15 minutes.",
                words::percent(share)
            ),
        )
    }
}
