//! SQS's JSON protocol.

mod batches;
mod move_task;
mod receive;

use std::collections::BTreeMap;

pub(crate) use move_task::MoveTask;
use serde::Deserialize;
use serde_json::json;

use crate::{
    ACCOUNT, Sandbox, World, queue_arn,
    wire::{Answer, ok, page, parse, refuse},
    world::last_part,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Request {
    queue_url: String,
    queue_name: String,
    #[serde(rename = "QueueOwnerAWSAccountId")]
    owner: Option<String>,
    queue_name_prefix: String,
    attributes: BTreeMap<String, String>,
    max_results: Option<usize>,
    next_token: Option<String>,
    entries: Vec<batches::Entry>,
    max_number_of_messages: Option<usize>,
    visibility_timeout: Option<i64>,
    wait_time_seconds: Option<i64>,
    message_attribute_names: Vec<String>,
    message_system_attribute_names: Vec<String>,
    attribute_names: Vec<String>,
    source_arn: String,
    destination_arn: Option<String>,
    max_number_of_messages_per_second: Option<usize>,
    task_handle: String,
}

impl World {
    fn queue_url(&self, name: &str) -> String {
        format!("{}/{ACCOUNT}/{name}", self.endpoint)
    }

    fn existing<'a>(&self, address: &'a str) -> Answer<&'a str> {
        let name = Some(last_part(address)).filter(|name| self.queues.contains_key(*name));
        name.ok_or_else(|| refuse("QueueDoesNotExist", "The specified queue does not exist."))
    }

    fn sources_of(&self, dlq: &str) -> Vec<&String> {
        self.queues
            .keys()
            .filter(|name| {
                self.redrive_policy(name)
                    .is_some_and(|(target, _)| target == dlq)
            })
            .collect()
    }

    fn spend_quota(&mut self, action: &str, name: &str) -> Answer<()> {
        let Some(quota) = self.faults.fifo_quota.filter(|_| name.ends_with(".fifo")) else {
            return Ok(());
        };
        let (second, used) = self
            .quota_use
            .entry((action.into(), name.into()))
            .or_default();
        (*second, *used) = (
            self.now / 1000,
            if *second == self.now / 1000 {
                *used + 1
            } else {
                1
            },
        );
        if *used > quota {
            Err(refuse("RequestThrottled", "Rate exceeded."))
        } else {
            Ok(())
        }
    }

    /// Without `MaxResults` SQS cuts a list at 1,000 and gives no token.
    fn list(&self, key: &str, names: Vec<&String>, request: &Request) -> Answer {
        let (names, next) = page(
            names,
            request.next_token.as_deref(),
            request.max_results.unwrap_or(1000).min(1000),
        );
        let urls: Vec<String> = names.iter().map(|name| self.queue_url(name)).collect();
        ok(json!({key: urls, "NextToken": request.max_results.and(next)}))
    }
}

pub(crate) async fn handle(sandbox: &Sandbox, action: &str, body: &[u8]) -> Answer {
    let request: Request = parse(body)?;
    sandbox
        .world()
        .spend_quota(action, last_part(&request.queue_url))?;
    if action == "ReceiveMessage" {
        return receive::long_poll(sandbox, &request).await;
    }
    let world = &mut *sandbox.world();
    match action {
        "CreateQueue" => {
            let attributes: Vec<_> = request
                .attributes
                .iter()
                .map(|(k, v)| (k.as_str(), v.as_str()))
                .collect();
            world.create_queue(&request.queue_name, &attributes);
            ok(json!({"QueueUrl": world.queue_url(&request.queue_name)}))
        }
        "GetQueueUrl" if request.owner.as_ref().is_some_and(|owner| owner != ACCOUNT) => Err(
            refuse("QueueDoesNotExist", "The specified queue does not exist."),
        ),
        "GetQueueUrl" => {
            ok(json!({"QueueUrl": world.queue_url(world.existing(&request.queue_name)?)}))
        }
        "ListQueues" => {
            let names = world
                .queues
                .keys()
                .filter(|name| name.starts_with(&request.queue_name_prefix))
                .collect();
            world.list("QueueUrls", names, &request)
        }
        "StartMessageMoveTask" => move_task::start(world, &request),
        "ListMessageMoveTasks" => move_task::list(world, &request),
        "CancelMessageMoveTask" => move_task::cancel(world, &request),
        _ => on_queue(world, action, request),
    }
}

fn on_queue(world: &mut World, action: &str, request: Request) -> Answer {
    let (name, now) = (&world.existing(&request.queue_url)?.to_owned(), world.now);
    match action {
        "GetQueueAttributes" => {
            let lag = world.faults.counter_lag_ms;
            let queue = world.queue(name);
            let mut attributes = queue.attributes.clone();
            for (suffix, count) in ["", "NotVisible", "Delayed"]
                .iter()
                .zip(queue.lagging_counters(now, lag))
            {
                attributes.insert(
                    format!("ApproximateNumberOfMessages{suffix}"),
                    count.to_string(),
                );
            }
            attributes.insert("QueueArn".into(), queue_arn(name));
            ok(json!({"Attributes": attributes}))
        }
        "ListQueueTags" => ok(json!({"Tags": world.queue(name).tags})),
        "ListDeadLetterSourceQueues" => world.list("queueUrls", world.sources_of(name), &request),
        "DeleteQueue" => {
            world.queues.remove(name);
            ok(json!({}))
        }
        "PurgeQueue" => {
            let queue = world.queue(name);
            if queue.purged_at.is_some_and(|at| now - at < 60_000) {
                return Err(refuse(
                    "PurgeQueueInProgress",
                    "Only one PurgeQueue operation is allowed every 60 seconds.",
                ));
            }
            queue.purged_at = Some(now);
            while let Some(&seq) = queue.messages.keys().next() {
                queue.remove(seq);
            }
            ok(json!({}))
        }
        "SendMessageBatch" | "DeleteMessageBatch" | "ChangeMessageVisibilityBatch" => {
            batches::handle(world, action, name, request.entries)
        }
        _ => Err(refuse(
            "UnsupportedOperation",
            format!("The sandbox does not implement {action}."),
        )),
    }
}
