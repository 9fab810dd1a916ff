use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::Request;
use crate::{
    Attribute, Sandbox, Stored,
    wire::{Answer, json_bytes, refuse},
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Delivered<'a> {
    message_id: &'a str,
    receipt_handle: String,
    body: &'a str,
    attributes: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_attributes: Option<&'a BTreeMap<String, Attribute>>,
}

fn deliver<'a>(seq: u64, message: &'a Stored, request: &Request) -> Delivered<'a> {
    let all = |names: &[String]| names.iter().any(|name| name == "All");
    let is_fifo = request.queue_url.ends_with(".fifo");
    let system = [
        ("SentTimestamp", Some(message.sent_at.to_string())),
        (
            "ApproximateReceiveCount",
            Some(message.receives.to_string()),
        ),
        (
            "ApproximateFirstReceiveTimestamp",
            message.first_received_at.map(|at| at.to_string()),
        ),
        ("DeadLetterQueueSourceArn", message.source.clone()),
        ("MessageGroupId", message.content.group.clone()),
        ("MessageDeduplicationId", message.deduplication_id.clone()),
        // As in SQS, it does not fit in 64 bits.
        (
            "SequenceNumber",
            is_fifo.then(|| ((1 << 64) + u128::from(seq)).to_string()),
        ),
        ("AWSTraceHeader", message.content.trace.clone()),
    ];
    let wants_system =
        all(&request.message_system_attribute_names) || all(&request.attribute_names);
    Delivered {
        message_id: &message.id,
        // Padded to the length of a real handle, which is a fair share of the traffic.
        receipt_handle: format!("{seq}:{}:{}", message.receives, "A".repeat(340)),
        body: &message.content.body,
        attributes: system
            .into_iter()
            .filter(|_| wants_system)
            .filter_map(|(k, v)| Some((k, v?)))
            .collect(),
        message_attributes: Some(&message.content.attributes)
            .filter(|attributes| !attributes.is_empty() && all(&request.message_attribute_names)),
    }
}

pub(super) async fn long_poll(sandbox: &Sandbox, request: &Request) -> Answer {
    let (most, wait) = (
        request.max_number_of_messages.unwrap_or(1),
        request.wait_time_seconds.unwrap_or(0),
    );
    if !(1..=10).contains(&most) || !(0..=20).contains(&wait) {
        return Err(refuse(
            "InvalidParameterValue",
            "MaxNumberOfMessages or WaitTimeSeconds is out of range.",
        ));
    }
    let (deadline, blind) = {
        let world = &mut *sandbox.world();
        (
            world.now + wait * 1000,
            world.chance(world.faults.empty_receive),
        )
    };
    let received = loop {
        let (wake, left) = {
            let world = &mut *sandbox.world();
            let name = world.existing(&request.queue_url)?;
            let cap = world.faults.in_flight_cap.unwrap_or(120_000);
            let queue = world.queue(name);
            let (room, wake) = (cap.saturating_sub(queue.in_flight()), queue.wake.clone());
            if room == 0 && wait == 0 && !queue.fifo {
                return Err(refuse("OverLimit", "Too many messages are in flight."));
            }
            let visibility = request
                .visibility_timeout
                .unwrap_or(queue.number("VisibilityTimeout"));
            let is_short = !name.ends_with(".fifo") && world.chance(world.faults.short_receive);
            let most = if is_short {
                world.rng.usize(1..=most)
            } else {
                most
            };
            let received = if blind || room == 0 {
                Vec::new()
            } else {
                world.receive(name, most.min(room), visibility)
            };
            if !received.is_empty() {
                world.timeline.received();
                wake.notify_one();
            }
            if !received.is_empty() || world.now >= deadline {
                break received;
            }
            (wake, deadline - world.now)
        };
        // Visibility timeouts lapse without waking anyone.
        let _ = tokio::time::timeout(Duration::from_millis(left.min(250) as u64), wake.notified())
            .await;
    };
    let messages: Vec<_> = received
        .iter()
        .map(|(seq, message)| deliver(*seq, message, request))
        .collect();
    Ok(json_bytes(
        serde_json::to_vec(&BTreeMap::from([("Messages", messages)])).unwrap_or_default(),
    ))
}
