//! `POST /_sandbox/…`: how a test or benchmark in another process sets the stage and reads the ledger.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Content, World, incident,
    wire::{Answer, ok, parse, refuse},
};

/// When a client last received, and last changed something, in real milliseconds since the epoch.
#[derive(Default)]
pub(crate) struct Timeline {
    last_receive: i64,
    last_change: i64,
    /// The longest pause between two effects after the last receive: the closing wait for empty long polls.
    closing_wait: i64,
}

impl Timeline {
    pub fn received(&mut self) {
        (self.last_receive, self.closing_wait) = (crate::now(), 0);
    }

    pub fn changed(&mut self) {
        let now = crate::now();
        self.closing_wait = self
            .closing_wait
            .max(now - self.last_receive.max(self.last_change));
        self.last_change = now;
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Request {
    queue: String,
    dlq: String,
    count: usize,
    bytes: usize,
    groups: usize,
    seed: u64,
}

fn order(world: &mut World, n: usize, bytes: usize) -> String {
    let tenant = ["acme", "globex", "initech", "umbrella"][world.rng.usize(..4)];
    let (customer, amount) = (world.rng.u32(..5000), world.rng.u32(100..90_000));
    let head = format!(
        r#"{{"n":{n},"order":"ORD-{n:07}","customer":{{"id":{customer},"tenant":"{tenant}"}},"amount":{amount},"note":""#
    );
    let note: String = (head.len() + 2..bytes)
        .map(|at| {
            if at % 7 == 0 {
                ' '
            } else {
                world.rng.lowercase()
            }
        })
        .collect();
    head + &note + "\"}"
}

pub(crate) fn handle(world: &mut World, command: &str, body: &[u8]) -> Answer {
    if command == "faults" {
        world.faults = parse(body)?;
        return ok(json!({}));
    }
    let request: Request = parse(body)?;
    match command {
        "reset" => {
            *world = World {
                endpoint: std::mem::take(&mut world.endpoint),
                ..World::new(request.seed)
            }
        }
        "queues" => (0..request.count)
            .for_each(|n| _ = world.create_queue(&format!("{}-{n:05}", request.queue), &[])),
        "dead-letters" => {
            world.create_pair(&request.queue, &request.dlq, 5);
            for n in 0..request.count {
                let content = Content::new(order(world, n, request.bytes));
                let group = (request.groups > 0).then(|| format!("g{}", n % request.groups));
                world.dead_letter(&request.queue, Content { group, ..content });
            }
        }
        "incident" => drop(incident::stage(
            world,
            &incident::Plan {
                messages: request.count,
                ..incident::Plan::numbered(request.seed)
            },
        )),
        "ledger" => return ledger(world, &request.queue),
        _ => {
            return Err(refuse(
                "UnsupportedOperation",
                format!("The sandbox has no command {command}."),
            ));
        }
    }
    ok(json!({}))
}

fn ledger(world: &mut World, name: &str) -> Answer {
    let (calls, timeline) = (json!(world.calls), &world.timeline);
    let times = json!({"last_receive": timeline.last_receive, "last_change": timeline.last_change, "closing_wait": timeline.closing_wait});
    if !world.queues.contains_key(name) {
        return ok(json!({"calls": calls, "times": times}));
    }
    let queue = world.queue(name);
    let (mut distinct, mut latest, mut in_order) = (HashSet::new(), HashMap::new(), true);
    for message in queue.messages() {
        let n = message
            .content
            .body
            .split([':', ','])
            .nth(1)
            .and_then(|n| n.parse::<u64>().ok());
        distinct.insert(n);
        in_order &=
            message.content.group.is_none() || latest.insert(&message.content.group, n) < Some(n);
    }
    let first_ids: Vec<Value> = queue
        .messages()
        .step_by((queue.depth() / 100).max(1))
        .take(100)
        .map(|m| json!(m.id))
        .collect();
    ok(json!({
        "calls": calls, "times": times, "depth": queue.depth(), "in_flight": queue.in_flight(),
        "distinct": distinct.len(), "in_order": in_order, "some_ids": first_ids,
    }))
}
