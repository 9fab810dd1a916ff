//! Which permissions work, how many calls Nixie has made, and what they cost.

use std::sync::Arc;

use model::{AccountLabel, Actor, Error, Panel, Time};

use super::poller::interval;
use crate::{
    Engine,
    account::Account,
    aws::Metric,
    clock,
    iam::{Permission, permissions},
};

/// List prices in us-east-1, in dollars, before any free tier.
pub(super) const SQS_CALL: f64 = 0.40 / 1e6;
const METRIC: f64 = 0.01 / 1e3;
const MONTH: f64 = 30.0 * 86_400.0;

pub struct Status {
    pub account: AccountLabel,
    pub problem: Option<Error>,
    pub since: Time,
    pub permissions: Vec<Permission>,
    pub spent: f64,
    /// A month of polling the queues as they are now, with nobody looking.
    pub monthly: f64,
}

fn status(account: &Arc<Account>) -> Status {
    let (snapshot, meter) = (account.snapshot(), account.meter.lock().clone());
    let price = |action: &str| {
        if action.starts_with("sqs:") {
            SQS_CALL
        } else if action == "cloudwatch:GetMetricData" {
            METRIC
        } else {
            0.0
        }
    };
    let monthly = snapshot.queues.values().map(|queue| {
        let (links, is_empty) = (snapshot.links(&queue.name), queue.depth.total() == 0);
        let calls = MONTH / interval(links.dlq_basis.is_some(), is_empty) as f64 + MONTH / 3600.0;
        let metrics = if is_empty {
            0.0
        } else if links.dlq_basis.is_some() {
            MONTH / 3600.0
        } else {
            MONTH / 300.0 * (1 + 3 * links.triggers.len()) as f64
        };
        calls * SQS_CALL * if queue.is_fifo() { 1.25 } else { 1.0 } + metrics * METRIC
    });
    Status {
        account: snapshot.account.clone(),
        problem: snapshot.problems.get(&Panel::Queues).cloned(),
        since: account.opened_at,
        spent: meter
            .iter()
            .map(|(action, usage)| usage.units as f64 * price(action))
            .sum(),
        monthly: monthly.sum::<f64>() + MONTH / 45.0 * SQS_CALL,
        permissions: permissions(|action| meter.get(action).cloned().unwrap_or_default()),
    }
}

impl Engine {
    pub fn status(&self, actor: &Actor) -> Vec<Status> {
        self.accounts_of(actor).map(status).collect()
    }

    /// Tries every permission that can be tried without receiving or changing anything.
    pub async fn doctor(&self, actor: &Actor) -> Vec<Status> {
        self.read_accounts(actor, true).await;
        let try_rest = |account: &Arc<Account>| {
            let account = account.clone();
            async move {
                let (Ok(aws), snapshot, now) =
                    (account.aws().await, account.snapshot(), clock::millis())
                else {
                    return;
                };
                let Some(queue) = snapshot
                    .queues
                    .values()
                    .max_by_key(|queue| snapshot.links(&queue.name).sources.len())
                else {
                    return;
                };
                let (metric, span) = (
                    [Metric::of_queue(
                        "ApproximateNumberOfMessagesVisible",
                        &queue.name,
                    )],
                    (now - 60_000, now),
                );
                let _ = tokio::join!(
                    aws.queue_url(&queue.name),
                    aws.dead_letter_sources(&queue.url),
                    aws.move_tasks(queue),
                    aws.alarmed_queues(),
                    aws.metrics(&metric, span, 60)
                );
                if let Some(function) = snapshot.functions.values().next() {
                    let _ = tokio::join!(
                        aws.function(&function.name),
                        aws.log_page(
                            &function.log_group,
                            evidence::Span::new(span.0, span.1),
                            None
                        )
                    );
                }
            }
        };
        futures::future::join_all(self.accounts_of(actor).map(try_rest).collect::<Vec<_>>()).await;
        self.status(actor)
    }
}
