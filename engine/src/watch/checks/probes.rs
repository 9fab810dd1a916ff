//! The checks that ask AWS something more.

use std::time::Duration;

use itertools::Itertools;
use model::{
    Actor, Address, AlertRule, ErrorKind, LogQuery, Panel, Severity::*, short_name, words,
};

use super::{Report, quoted, set_attribute};
use crate::{Engine, account::Account, aws::Metric, clock, watch::status::SQS_CALL};

/// Reading logs is slow, so only this many consumers are searched for duplicates.
const MOST_LOGS: usize = 20;
/// Empty receives a day. One long poller makes about 4,000.
const MANY_EMPTY: f64 = 100_000.0;

impl Engine {
    pub(super) async fn probe(&self, account: &Account, report: &mut Report<'_>) {
        let (Ok(aws), snapshot, now) = (account.aws().await, report.snapshot, clock::millis())
        else {
            return;
        };
        let queues = snapshot
            .queues
            .values()
            .filter(|queue| queue.read_at.is_some() && account.includes(queue))
            .collect_vec();
        for (queue, policy) in queues
            .iter()
            .filter_map(|queue| Some((queue, queue.redrive_policy.as_ref()?)))
            .filter(|(_, policy)| account.known(&policy.dlq_arn).is_none())
        {
            // It may only be outside the account's filters.
            let Err(error) = aws.queue_url(&policy.dlq_arn).await else {
                continue;
            };
            if error.kind != ErrorKind::NotFound {
                report.add(
                    "dlq-missing",
                    NotRun,
                    &queue.name,
                    format!("Not checked. {error}"),
                    None,
                );
            } else {
                let (dlq, fifo) = (
                    short_name(&policy.dlq_arn),
                    if queue.is_fifo() {
                        ",FifoQueue=true"
                    } else {
                        ""
                    },
                );
                let fix = format!(
                    "aws sqs create-queue --queue-name {} --attributes MessageRetentionPeriod=1209600{fifo}",
                    quoted(dlq)
                );
                report.add(
                    "dlq-missing",
                    Error,
                    &queue.name,
                    format!(
                        "Its DLQ {dlq} does not exist, so failed messages stay until they expire."
                    ),
                    Some(fix),
                );
            }
        }

        let dlqs = queues
            .iter()
            .filter(|queue| snapshot.links(&queue.name).dlq_basis.is_some())
            .collect_vec();
        if !dlqs.is_empty()
            && (self.config.alerts.webhooks.is_empty()
                || self.config.alerts.off.contains(&AlertRule::DlqGrowing))
        {
            match aws.alarmed_queues().await {
                Err(error) => report.not_run(&["dlq-unwatched"], error),
                Ok(alarmed) => {
                    for name in dlqs
                        .iter()
                        .map(|queue| &queue.name)
                        .filter(|name| !alarmed.contains(*name))
                    {
                        let fix = format!(
                            "aws cloudwatch put-metric-alarm --alarm-name {0}-has-messages --namespace AWS/SQS --metric-name ApproximateNumberOfMessagesVisible --dimensions Name=QueueName,Value={0} \
                             --statistic Maximum --period 60 --evaluation-periods 1 --threshold 0 --comparison-operator GreaterThanThreshold --alarm-actions TOPIC_ARN",
                            quoted(name)
                        );
                        report.add("dlq-unwatched", Warning, name, "No CloudWatch alarm watches this DLQ and Nixie has no webhook to alert, so it can fill unnoticed.".into(), Some(fix));
                    }
                }
            }
        }

        let polled = queues.iter().filter(|queue| {
            snapshot.links(&queue.name).triggers.is_empty()
                && snapshot.links(&queue.name).dlq_basis.is_none()
        });
        let short = polled
            .clone()
            .filter(|queue| queue.receive_wait == 0)
            .collect_vec();
        let waiting = polled
            .filter(|queue| {
                queue.depth.visible > 0
                    && queue.depth.in_flight == 0
                    && !snapshot.problems.contains_key(&Panel::Triggers)
            })
            .collect_vec();
        let metrics = short
            .iter()
            .map(|queue| Metric::of_queue("NumberOfEmptyReceives", &queue.name));
        let metrics = metrics
            .chain(
                waiting
                    .iter()
                    .map(|queue| Metric::of_queue("NumberOfMessagesReceived", &queue.name)),
            )
            .collect_vec();
        match aws.metrics(&metrics, (now - 86_400_000, now), 3600).await {
            Err(error) => report.not_run(&["short-polling", "backlog-unread"], error),
            Ok(series) => {
                let mut sums = series
                    .iter()
                    .map(|points| points.iter().map(|(_, value)| value).sum::<f64>());
                for (queue, empty) in short
                    .iter()
                    .zip(sums.by_ref())
                    .filter(|(_, empty)| *empty > MANY_EMPTY)
                {
                    let message = format!(
                        "It uses short polling, and had {} empty receives in the last day: about ${:.2} a month.",
                        words::count(empty as u64),
                        empty * 30.0 * SQS_CALL
                    );
                    report.add(
                        "short-polling",
                        Info,
                        &queue.name,
                        message,
                        set_attribute(queue, "ReceiveMessageWaitTimeSeconds", 20),
                    );
                }
                for (queue, _) in waiting
                    .iter()
                    .zip(sums)
                    .filter(|(_, received)| *received == 0.0)
                {
                    let message = format!(
                        "It has {} waiting, and CloudWatch shows no receive in the last day. They expire {} after they were sent.",
                        words::messages(queue.depth.visible),
                        words::span(queue.retention)
                    );
                    let fix = format!(
                        "aws lambda create-event-source-mapping --event-source-arn {} --function-name FUNCTION",
                        quoted(&queue.arn)
                    );
                    report.add("backlog-unread", Warning, &queue.name, message, Some(fix));
                }
            }
        }
        self.probe_logs(account, report).await;
    }

    async fn probe_logs(&self, account: &Account, report: &mut Report<'_>) {
        let snapshot = report.snapshot;
        let triggers = snapshot
            .triggers
            .iter()
            .unique_by(|trigger| trigger.function())
            .collect_vec();
        if triggers.len() > MOST_LOGS {
            report.not_run(
                &["duplicate-processing"],
                format!(
                    "Only the logs of the first {MOST_LOGS} of {} consumers were read.",
                    triggers.len()
                ),
            );
        }
        for trigger in triggers.into_iter().take(MOST_LOGS) {
            let address = Address {
                account: Some(account.name().into()),
                name: trigger.function().into(),
            };
            let query = LogQuery {
                since: 300,
                ..LogQuery::default()
            };
            match self
                .log_report(&Actor::nixie(), &address, query, Duration::from_secs(30))
                .await
            {
                Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => {}
                Err(error) => return report.not_run(&["duplicate-processing"], error),
                Ok(None) => report.not_run(
                    &["duplicate-processing"],
                    "A consumer's logs took too long to read.",
                ),
                Ok(Some(logs)) => {
                    let twice = logs
                        .repeats
                        .iter()
                        .filter(|repeat| repeat.successes > 1)
                        .count();
                    if let (1.., Some(queue)) =
                        (twice, snapshot.queues.get(short_name(&trigger.queue_arn)))
                    {
                        let message = format!(
                            "In the last five minutes {} handled {} more than once with no error. Lengthen the visibility timeout, and make the handler idempotent.",
                            trigger.function(),
                            words::messages(twice)
                        );
                        report.add(
                            "duplicate-processing",
                            Warning,
                            &queue.name,
                            message,
                            set_attribute(
                                queue,
                                "VisibilityTimeout",
                                (queue.visibility_timeout * 2).clamp(30, 43_200),
                            ),
                        );
                    }
                }
            }
        }
    }
}
