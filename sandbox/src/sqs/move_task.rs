use serde_json::json;

use super::Request;
use crate::{
    World, queue_arn,
    wire::{Answer, ok, refuse},
    world::last_part,
};

pub(crate) struct MoveTask {
    source: String,
    destination: Option<String>,
    rate: usize,
    status: &'static str,
    failure: Option<&'static str>,
    moved: usize,
    total: usize,
    started_at: i64,
}

pub(super) fn start(world: &mut World, request: &Request) -> Answer {
    let source = world.existing(&request.source_arn)?;
    if world.sources_of(source).is_empty() {
        return Err(refuse(
            "InvalidParameterValue",
            "Source queue must be configured as a Dead Letter Queue.",
        ));
    }
    if world
        .move_tasks
        .iter()
        .any(|task| task.source == source && task.status == "RUNNING")
    {
        return Err(refuse(
            "InvalidParameterValue",
            "There is already a task running.",
        ));
    }
    let task = MoveTask {
        source: source.into(),
        destination: request.destination_arn.clone(),
        rate: request.max_number_of_messages_per_second.unwrap_or(500),
        status: "RUNNING",
        failure: None,
        moved: 0,
        total: world.queue(source).depth(),
        started_at: world.now,
    };
    world.move_tasks.push(task);
    ok(json!({"TaskHandle": (world.move_tasks.len() - 1).to_string()}))
}

pub(super) fn list(world: &World, request: &Request) -> Answer {
    let source = world.existing(&request.source_arn)?;
    let tasks = world
        .move_tasks
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, task)| task.source == source);
    let tasks = tasks.take(request.max_results.unwrap_or(1).min(10)).map(|(handle, task)| {
        json!({
            "TaskHandle": (task.status == "RUNNING").then(|| handle.to_string()),
            "Status": task.status, "SourceArn": queue_arn(source), "DestinationArn": task.destination,
            "ApproximateNumberOfMessagesMoved": task.moved, "ApproximateNumberOfMessagesToMove": task.total,
            "FailureReason": task.failure, "StartedTimestamp": task.started_at,
        })
    });
    ok(json!({"Results": tasks.collect::<Vec<_>>()}))
}

pub(super) fn cancel(world: &mut World, request: &Request) -> Answer {
    let task = request
        .task_handle
        .parse()
        .ok()
        .and_then(|handle: usize| world.move_tasks.get_mut(handle));
    let task = task.filter(|task| task.status == "RUNNING");
    let task = task.ok_or_else(|| refuse("ResourceNotFoundException", "Task does not exist."))?;
    task.status = "CANCELLED";
    ok(json!({"ApproximateNumberOfMessagesMoved": task.moved}))
}

impl World {
    pub(crate) fn run_move_tasks(&mut self) {
        let mut tasks = std::mem::take(&mut self.move_tasks);
        for task in tasks.iter_mut().filter(|task| task.status == "RUNNING") {
            let batch = self
                .queue(&task.source)
                .next_batch(task.rate.min(task.total - task.moved));
            if batch.is_empty() {
                task.status = "COMPLETED";
            }
            for seq in batch {
                let message = self.queue(&task.source).messages[&seq].clone();
                let Some(destination) = task.destination.as_ref().or(message.source.as_ref())
                else {
                    (task.status, task.failure) =
                        ("FAILED", Some("CouldNotDetermineMessageSource"));
                    break;
                };
                self.send(last_part(destination), (*message.content).clone());
                self.delete(&task.source, seq);
                task.moved += 1;
            }
        }
        self.move_tasks = tasks;
    }
}
