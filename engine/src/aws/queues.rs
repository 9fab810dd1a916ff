//! SQS calls about whole queues.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_sqs::types::QueueAttributeName;
use futures::FutureExt;
use model::{Depth, ErrorKind, MoveTask, Queue, RedrivePolicy, Result, short_name};

use super::Aws;
use crate::clock;

/// Without it, lists stop at 1,000 and give no token.
const PAGE: i32 = 1000;

fn redrive_policy(json: &str) -> Option<RedrivePolicy> {
    let policy: serde_json::Value = serde_json::from_str(json).ok()?;
    let most = &policy["maxReceiveCount"];
    let most = most
        .as_u64()
        .or_else(|| most.as_str()?.parse().ok())
        .unwrap_or(10);
    Some(RedrivePolicy {
        dlq_arn: policy["deadLetterTargetArn"].as_str()?.into(),
        max_receives: most as u32,
    })
}

// `sqs.REGION.…`, `sqs-fips.REGION.…`, `vpce-….sqs.REGION.vpce.…` and `REGION.queue.…`.
evidence::pattern!(
    REGIONAL_HOST,
    r"(?i)(?:(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)|^([a-z]+(?:-[a-z]+)+-\d+)\.queue)\."
);
evidence::pattern!(
    AWS_HOST,
    r"(?i)(?:^|\.)(?:amazonaws|amazonwebservices|amazon)\.|\.(?:aws|gov)$"
);

/// None for an emulator's host, which has no region of its own.
fn region_of_host(authority: &str) -> Result<Option<&str>> {
    let without_user = authority.rsplit('@').next().unwrap_or_default();
    let host = without_user.split(':').next().unwrap_or_default();
    let host = host.trim_end_matches('.');
    if let Some(parts) = REGIONAL_HOST.captures(host) {
        Ok(parts.get(1).or(parts.get(2)).map(|region| region.as_str()))
    } else if host.eq_ignore_ascii_case("queue.amazonaws.com") {
        Ok(Some("us-east-1"))
    } else if AWS_HOST.is_match(host) {
        Err(ErrorKind::Invalid.error(
            format!("Nixie cannot tell which region {host} is in."),
            "Give the queue's ARN instead.",
        ))
    } else {
        Ok(None)
    }
}

/// As far as a queue's name, URL or ARN states them.
pub(crate) fn region_and_owner(address: &str) -> Result<(Option<&str>, Option<&str>)> {
    let path: Vec<&str> = address.trim_end_matches('/').split('/').collect();
    let arn: Vec<&str> = address.split(':').collect();
    match (&path[..], &arn[..]) {
        ([_, "", authority, .., owner, _], _) => Ok((region_of_host(authority)?, Some(owner))),
        ([_], ["arn", _, "sqs", region, owner, _]) => Ok((Some(region), Some(owner))),
        ([_], [_]) => Ok((None, None)),
        _ => Err(ErrorKind::Invalid.error(
            format!("{address} is not a queue."),
            "Give a queue's name, URL or ARN.",
        )),
    }
}

impl Aws {
    pub async fn list_queues(&self) -> Result<Vec<String>> {
        let (mut pages, mut urls) = (
            self.sqs
                .list_queues()
                .max_results(PAGE)
                .into_paginator()
                .send(),
            Vec::new(),
        );
        while let Some(page) = pages.next().await {
            urls.extend(
                self.note("sqs:ListQueues", "this account", page)?
                    .queue_urls
                    .unwrap_or_default(),
            );
        }
        Ok(urls)
    }

    pub async fn dead_letter_sources(&self, dlq: &str) -> Result<Vec<String>> {
        let request = self
            .sqs
            .list_dead_letter_source_queues()
            .queue_url(dlq)
            .max_results(PAGE);
        let (mut pages, mut urls) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            urls.extend(
                self.note("sqs:ListDeadLetterSourceQueues", short_name(dlq), page)?
                    .queue_urls,
            );
        }
        Ok(urls)
    }

    /// From a name, URL or ARN. An address in another region is refused, never matched by its name alone.
    pub async fn queue_url(&self, address: &str) -> Result<String> {
        let name = short_name(address);
        let (region, owner) = region_and_owner(address)?;
        if let Some(region) = region.filter(|region| Some(*region) != self.region().as_deref()) {
            let message = format!(
                "{name} is in {region}, and this account is set to {}.",
                self.region().unwrap_or_default()
            );
            return Err(ErrorKind::NotFound.error(
                message,
                "Set AWS_REGION, or configure an account for that region.",
            ));
        }
        let request = self
            .sqs
            .get_queue_url()
            .queue_name(name)
            .set_queue_owner_aws_account_id(owner.map(Into::into));
        Ok(self
            .note(
                "sqs:GetQueueUrl",
                &format!("the queue {name}"),
                request.send().boxed().await,
            )?
            .queue_url
            .unwrap_or_default())
    }

    pub async fn describe(&self, url: &str) -> Result<Queue> {
        let (name, request) = (
            short_name(url),
            self.sqs.get_queue_attributes().queue_url(url),
        );
        let answer = request
            .attribute_names(QueueAttributeName::All)
            .send()
            .boxed()
            .await;
        let all = self
            .note(
                "sqs:GetQueueAttributes",
                &format!("the queue {name}"),
                answer,
            )?
            .attributes
            .unwrap_or_default();
        let all: HashMap<&str, &String> = all
            .iter()
            .map(|(key, value)| (key.as_str(), value))
            .collect();
        let text = |key| {
            all.get(key)
                .map(|value| value.to_string())
                .filter(|value| !value.is_empty())
        };
        let number = |key| {
            text(key)
                .and_then(|value| value.parse::<i64>().ok())
                .unwrap_or(0)
                .max(0)
        };
        let is_on = |key| text(key).is_some_and(|value| value == "true");
        Ok(Queue {
            name: name.into(),
            url: url.into(),
            arn: text("QueueArn").unwrap_or_default(),
            read_at: Some(clock::now()),
            depth: Depth {
                visible: number("ApproximateNumberOfMessages") as u64,
                in_flight: number("ApproximateNumberOfMessagesNotVisible") as u64,
                delayed: number("ApproximateNumberOfMessagesDelayed") as u64,
            },
            visibility_timeout: number("VisibilityTimeout"),
            retention: number("MessageRetentionPeriod"),
            delay: number("DelaySeconds"),
            receive_wait: number("ReceiveMessageWaitTimeSeconds"),
            max_message_bytes: Some(number("MaximumMessageSize") as usize)
                .filter(|n| *n > 0)
                .unwrap_or(model::MAX_MESSAGE_BYTES),
            content_deduplication: is_on("ContentBasedDeduplication"),
            encryption: text("KmsMasterKeyId")
                .or_else(|| is_on("SqsManagedSseEnabled").then(|| "a key that SQS manages".into())),
            redrive_policy: text("RedrivePolicy").as_deref().and_then(redrive_policy),
            access_policy: text("Policy"),
            ..Queue::default()
        })
    }

    pub async fn tags(&self, url: &str) -> Result<BTreeMap<String, String>> {
        let answer = self
            .sqs
            .list_queue_tags()
            .queue_url(url)
            .send()
            .boxed()
            .await;
        Ok(self
            .note("sqs:ListQueueTags", short_name(url), answer)?
            .tags
            .into_iter()
            .flatten()
            .collect())
    }

    pub async fn purge(&self, queue: &Queue) -> Result<()> {
        self.note(
            "sqs:PurgeQueue",
            &queue.name,
            self.sqs_once
                .purge_queue()
                .queue_url(&queue.url)
                .send()
                .boxed()
                .await,
        )
        .map(drop)
    }

    /// Returns the task's handle.
    pub async fn start_move_task(
        &self,
        queue: &Queue,
        to: Option<String>,
        rate: Option<i32>,
    ) -> Result<Option<String>> {
        let request = self
            .sqs_once
            .start_message_move_task()
            .source_arn(&queue.arn)
            .set_destination_arn(to);
        let answer = request
            .set_max_number_of_messages_per_second(rate)
            .send()
            .boxed()
            .await;
        Ok(self
            .note("sqs:StartMessageMoveTask", &queue.name, answer)?
            .task_handle)
    }

    /// Newest first.
    pub async fn move_tasks(&self, queue: &Queue) -> Result<Vec<MoveTask>> {
        let answer = self
            .sqs
            .list_message_move_tasks()
            .source_arn(&queue.arn)
            .max_results(10)
            .send()
            .boxed()
            .await;
        let tasks = self
            .note("sqs:ListMessageMoveTasks", &queue.name, answer)?
            .results
            .into_iter()
            .flatten();
        let tasks = tasks.map(|task| MoveTask {
            handle: task.task_handle,
            status: task.status.unwrap_or_default(),
            destination: task.destination_arn,
            moved: task.approximate_number_of_messages_moved as u64,
            total: task
                .approximate_number_of_messages_to_move
                .map(|n| n as u64),
            failure: task.failure_reason,
            started_at: model::time(task.started_timestamp),
        });
        Ok(tasks.collect())
    }

    pub async fn cancel_move_task(&self, queue: &Queue, handle: &str) -> Result<()> {
        let answer = self
            .sqs
            .cancel_message_move_task()
            .task_handle(handle)
            .send()
            .boxed()
            .await;
        self.note("sqs:CancelMessageMoveTask", &queue.name, answer)
            .map(drop)
    }
}
