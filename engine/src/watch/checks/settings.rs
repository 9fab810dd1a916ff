//! The checks that need only the snapshot.

use model::{Finding, Panel, Queue, Severity::*, Snapshot, Trigger, short_name, words::span};
use serde_json::json;

use super::{Report, policy, quoted, set_attribute};

const LONGEST_RETENTION: i64 = 1_209_600;

fn update_trigger(trigger: &Trigger, option: &str) -> Option<String> {
    Some(format!(
        "aws lambda update-event-source-mapping --uuid {} {option}",
        quoted(&trigger.id)
    ))
}

/// Enough for the slowest of the queue's consumers, so that one trigger's fix never undoes another's.
fn safe_visibility(snapshot: &Snapshot, queue: &Queue) -> i64 {
    let links = snapshot.links(&queue.name);
    let advised = |trigger: &Trigger| {
        Some(6 * snapshot.function(&trigger.function_arn)?.timeout + trigger.window)
    };
    let longest = links.triggers.iter().filter_map(advised).max();
    longest.unwrap_or(queue.visibility_timeout).min(43_200)
}

fn of_trigger(report: &mut Report, queue: &Queue, trigger: &Trigger) {
    let (name, function, visibility) = (&queue.name, trigger.function(), queue.visibility_timeout);
    match report.snapshot.function(&trigger.function_arn).map(|function| function.timeout) {
        None => report.add(
            "visibility-timeout",
            NotRun,
            name,
            format!(
                "Not checked: the settings of {function} could not be read. Allow lambda:GetFunctionConfiguration."
            ),
            None,
        ),
        Some(timeout) => {
            let (advised, found) = (
                6 * timeout + trigger.window,
                format!("The visibility timeout is {visibility} s and {function} may run for {timeout} s"),
            );
            let fix = set_attribute(queue, "VisibilityTimeout", safe_visibility(report.snapshot, queue));
            if visibility < timeout {
                report.add("visibility-timeout", Error, name, format!("{found}, so a slow message is delivered again while it is still being processed, and is processed twice."), fix);
            } else if visibility < advised {
                report.add("visibility-timeout", Warning, name, format!("{found}. Under {advised} s (six times that, plus the batch window), a throttled batch comes back before Lambda has retried it."), fix);
            }
        }
    }
    if trigger.batch_size > 1 && !trigger.partial_responses {
        let message = format!(
            "{function} takes batches of {} without partial batch responses, so one bad message sends its whole batch round again, and into the DLQ. Make the handler return batchItemFailures first.",
            trigger.batch_size
        );
        report.add(
            "partial-batch",
            Warning,
            name,
            message,
            update_trigger(trigger, "--function-response-types ReportBatchItemFailures"),
        );
    }
    if !trigger.is_enabled() {
        let message = format!(
            "The trigger to {function} is disabled, so messages wait, and expire after {}.",
            span(queue.retention)
        );
        report.add(
            "trigger-disabled",
            Warning,
            name,
            message,
            update_trigger(trigger, "--enabled"),
        );
    }
}

fn of_redrive(report: &mut Report, queue: &Queue) {
    let (name, snapshot) = (&queue.name, report.snapshot);
    let create = |dlq: &str| {
        format!(
            "aws sqs create-queue --queue-name {} --attributes MessageRetentionPeriod={LONGEST_RETENTION}{}",
            quoted(dlq),
            if queue.is_fifo() {
                ",FifoQueue=true"
            } else {
                ""
            }
        )
    };
    let point_at = |arn: &str| {
        set_attribute(
            queue,
            "RedrivePolicy",
            json!({"deadLetterTargetArn": arn, "maxReceiveCount": 5}),
        )
    };
    let Some(policy) = &queue.redrive_policy else {
        if snapshot.links(name).dlq_basis.is_none() {
            let dlq = name
                .strip_suffix(".fifo")
                .map_or(format!("{name}-dlq"), |stem| format!("{stem}-dlq.fifo"));
            let fix = point_at(&format!(
                "{}{dlq}",
                queue.arn.trim_end_matches(name.as_str())
            ))
            .map(|point| {
                if snapshot.queues.contains_key(&dlq) {
                    point
                } else {
                    format!("{} && {point}", create(&dlq))
                }
            });
            report.add(
                "no-dlq",
                Warning,
                name,
                format!(
                    "It has no DLQ, so a message that keeps failing is retried for {} and then lost.",
                    span(queue.retention)
                ),
                fix,
            );
        }
        return;
    };
    if policy.max_receives < 5 {
        let message = format!(
            "maxReceiveCount is {}. Under 5, a brief outage or throttling dead-letters healthy messages.",
            policy.max_receives
        );
        report.add(
            "max-receive-count",
            Warning,
            name,
            message,
            point_at(&policy.dlq_arn),
        );
    }
    // A FIFO queue restarts the retention clock when it dead-letters. A DLQ at the longest retention can do no
    // better, and shortening its source's would expire live messages.
    if let Some(dlq) = snapshot
        .queues
        .get(short_name(&policy.dlq_arn))
        .filter(|dlq| dlq.arn == policy.dlq_arn && dlq.read_at.is_some() && !queue.is_fifo())
        .filter(|dlq| dlq.retention <= queue.retention && dlq.retention < LONGEST_RETENTION)
    {
        let message = format!(
            "It retains messages for {} and its source {name} for {}. Retention counts from the first send, so a dead letter can expire as it arrives.",
            span(dlq.retention),
            span(queue.retention)
        );
        let fix = set_attribute(dlq, "MessageRetentionPeriod", LONGEST_RETENTION);
        report.add("dlq-retention", Warning, &dlq.name, message, fix);
    }
}

pub(super) fn of_queue(snapshot: &Snapshot, queue: &Queue) -> Vec<Finding> {
    let (mut report, links) = (Report::new(snapshot), snapshot.links(&queue.name));
    if let Some(error) = &queue.problem {
        report.add(
            "queue",
            NotRun,
            &queue.name,
            format!("Not checked. {error}"),
            None,
        );
    }
    if queue.read_at.is_some() {
        of_redrive(&mut report, queue);
        policy::check(&mut report, queue, &links);
        if snapshot.wired_at.is_some() {
            for trigger in &links.triggers {
                of_trigger(&mut report, queue, trigger);
            }
        }
    }
    report.findings
}

pub(super) fn of_functions<'a>(report: &mut Report, names: impl Iterator<Item = &'a str>) {
    let snapshot = report.snapshot;
    for (name, function) in names
        .filter(|name| !name.contains(':'))
        .filter_map(|name| snapshot.functions.get_key_value(name))
    {
        let triggers: Vec<&Trigger> = snapshot
            .triggers
            .iter()
            .filter(|trigger| trigger.function() == name && trigger.is_enabled())
            .collect();
        let needed: i32 = triggers
            .iter()
            .map(|trigger| trigger.max_concurrency.unwrap_or(5))
            .sum();
        match function.reserved_concurrency {
            None if !triggers.is_empty() => report.add(
                "reserved-concurrency",
                NotRun,
                name,
                "Not checked. Allow lambda:GetFunctionConcurrency.".into(),
                None,
            ),
            Some(Some(reserved)) if reserved < needed => {
                let message = format!(
                    "Its reserved concurrency is {reserved}, and its triggers can run {needed} or more at once. Each throttled batch uses up a receive, so healthy messages are dead-lettered with nothing in the logs."
                );
                let fix = format!(
                    "aws lambda put-function-concurrency --function-name {} --reserved-concurrent-executions {needed}",
                    quoted(name)
                );
                report.add(
                    "reserved-concurrency",
                    if reserved == 0 { Error } else { Warning },
                    name,
                    message,
                    Some(fix),
                );
            }
            _ => {}
        }
        let is_async = snapshot.subscriptions.iter().any(|subscription| {
            subscription.endpoint.contains(":function:")
                && model::function_name(&subscription.endpoint) == name
        });
        if is_async
            && function.failure_targets.is_empty()
            && !snapshot.problems.contains_key(&Panel::Functions)
        {
            // Setting an on-failure destination would replace the function's on-success one and its retry limits.
            let fix = format!(
                "aws lambda update-function-configuration --function-name {} --dead-letter-config TargetArn=QUEUE_ARN",
                quoted(name)
            );
            match function.destinations_known {
                true => report.add("async-failures", Warning, name, "A topic invokes it, and it has no DLQ or on-failure destination, so an event that fails three times is lost.".into(), Some(fix)),
                false => report.add("async-failures", NotRun, name, "Not checked. Allow lambda:ListFunctionEventInvokeConfigs.".into(), None),
            }
        }
    }
}

pub(super) fn of_subscriptions(report: &mut Report) {
    for subscription in report
        .snapshot
        .subscriptions
        .iter()
        .filter(|subscription| subscription.dlq_arn.is_none())
    {
        let message = format!(
            "Its subscription to {} has no DLQ, so a message that SNS cannot deliver is lost.",
            short_name(&subscription.topic_arn)
        );
        let fix = format!(
            "aws sns set-subscription-attributes --subscription-arn {} --attribute-name RedrivePolicy --attribute-value '{{\"deadLetterTargetArn\":\"QUEUE_ARN\"}}'",
            quoted(&subscription.arn)
        );
        report.add(
            "subscription-failures",
            Warning,
            model::words::target(&subscription.endpoint),
            message,
            Some(fix),
        );
    }
}
