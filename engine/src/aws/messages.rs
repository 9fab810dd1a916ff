//! SQS calls on messages. None is retried here.

use std::sync::Arc;

use aws_sdk_sqs::{error::BuildError, primitives::Blob, types as sqs};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use model::{Attribute, Error, ErrorKind, Message, Queue, Result};

use super::Aws;

/// Why one entry of a batch failed.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub reason: String,
    /// AWS's fault, so worth another try.
    pub passing: bool,
    /// It may have taken effect all the same.
    pub unsure: bool,
}

pub(crate) type EntryResult<T = ()> = Result<T, Refusal>;

#[derive(Clone)]
pub(crate) struct Outgoing {
    pub message: Arc<Message>,
    pub deduplication_id: Option<String>,
    pub delay: Option<i32>,
}

/// One result for each entry sent. Only what `Successful` lists counts as done.
fn by_entry<T: Clone>(
    count: usize,
    done: impl Iterator<Item = (String, T)>,
    failed: Vec<sqs::BatchResultErrorEntry>,
) -> Vec<EntryResult<T>> {
    let mut results = vec![
        Err(Refusal {
            reason: "SQS's answer left this entry out".into(),
            passing: true,
            unsure: true
        });
        count
    ];
    let failed = failed.into_iter().map(|entry| {
        let passing = !entry.sender_fault || entry.code.contains("Throttl");
        let reason = format!("{}: {}", entry.code, entry.message.unwrap_or_default());
        (
            entry.id,
            Err(Refusal {
                reason,
                passing,
                unsure: false,
            }),
        )
    });
    for (id, result) in done.map(|(id, value)| (id, Ok(value))).chain(failed) {
        if let Some(slot) = id.parse().ok().and_then(|at: usize| results.get_mut(at)) {
            *slot = result;
        }
    }
    results
}

fn entries<T, E>(
    items: &[T],
    build: impl Fn(String, &T) -> Result<E, BuildError>,
) -> Result<Option<Vec<E>>> {
    let unbuildable = |error: BuildError| -> Error {
        ErrorKind::Invalid.error(error.to_string(), "This is a fault in Nixie.")
    };
    items
        .iter()
        .enumerate()
        .map(|(at, item)| build(at.to_string(), item).map_err(unbuildable))
        .collect::<Result<_>>()
        .map(Some)
}

fn from_sqs(message: sqs::Message) -> Option<(Message, String)> {
    use sqs::MessageSystemAttributeName as System;
    let mut system = message.attributes.unwrap_or_default();
    let mut take = |name| system.remove(&name);
    let time = |millis: Option<String>| millis?.parse().ok().map(model::time);
    let attributes = message
        .message_attributes
        .into_iter()
        .flatten()
        .map(|(name, value)| {
            let binary_value = value.binary_value.map(|blob| BASE64_STANDARD.encode(blob));
            (
                name,
                Attribute {
                    data_type: value.data_type,
                    string_value: value.string_value,
                    binary_value,
                },
            )
        });
    let received = Message {
        id: message.message_id?,
        body: message.body.unwrap_or_default(),
        attributes: attributes.collect(),
        group: take(System::MessageGroupId),
        trace_header: take(System::AwsTraceHeader),
        sent_at: time(take(System::SentTimestamp)).unwrap_or_default(),
        first_received_at: time(take(System::ApproximateFirstReceiveTimestamp)),
        receives: take(System::ApproximateReceiveCount)
            .and_then(|n| n.parse().ok())
            .unwrap_or(0),
        source: take(System::DeadLetterQueueSourceArn),
        deduplication_id: take(System::MessageDeduplicationId),
        sequence: take(System::SequenceNumber).and_then(|number| number.parse().ok()),
        masked: false,
    };
    Some((received, message.receipt_handle?))
}

fn to_sqs(
    id: String,
    outgoing: &Outgoing,
) -> Result<sqs::SendMessageBatchRequestEntry, BuildError> {
    let message = &outgoing.message;
    let mut entry = sqs::SendMessageBatchRequestEntry::builder()
        .id(id)
        .message_body(&message.body)
        .set_message_group_id(message.group.clone())
        .set_message_deduplication_id(outgoing.deduplication_id.clone())
        .set_delay_seconds(outgoing.delay);
    for (name, attribute) in &message.attributes {
        let binary = attribute
            .binary_value
            .as_ref()
            .map(|text| BASE64_STANDARD.decode(text))
            .transpose()
            .map_err(BuildError::other)?;
        let value = sqs::MessageAttributeValue::builder()
            .data_type(&attribute.data_type)
            .set_string_value(attribute.string_value.clone())
            .set_binary_value(binary.map(Blob::new));
        entry = entry.message_attributes(name, value.build()?);
    }
    if let Some(trace) = &message.trace_header {
        let value = sqs::MessageSystemAttributeValue::builder()
            .data_type("String")
            .string_value(trace)
            .build()?;
        entry = entry.message_system_attributes(
            sqs::MessageSystemAttributeNameForSends::AwsTraceHeader,
            value,
        );
    }
    entry.build()
}

impl Aws {
    /// One long poll. Each message comes with its receipt handle.
    pub async fn receive(&self, queue: &Queue, hide_for: i32) -> Result<Vec<(Message, String)>> {
        let request = self
            .sqs_once
            .receive_message()
            .queue_url(&queue.url)
            .max_number_of_messages(10)
            .wait_time_seconds(1);
        let request = request
            .visibility_timeout(hide_for)
            .message_attribute_names("All");
        let answer = request
            .message_system_attribute_names(sqs::MessageSystemAttributeName::All)
            .send()
            .boxed()
            .await;
        Ok(self
            .note("sqs:ReceiveMessage", &queue.name, answer)?
            .messages
            .into_iter()
            .flatten()
            .filter_map(from_sqs)
            .collect())
    }

    /// Gives each message's new id.
    pub async fn send_batch(
        &self,
        queue: &Queue,
        batch: &[Outgoing],
    ) -> Result<Vec<EntryResult<String>>> {
        let request = self
            .sqs_once
            .send_message_batch()
            .queue_url(&queue.url)
            .set_entries(entries(batch, to_sqs)?);
        let answer = self.note("sqs:SendMessage", &queue.name, request.send().boxed().await)?;
        Ok(by_entry(
            batch.len(),
            answer
                .successful
                .into_iter()
                .map(|entry| (entry.id, entry.message_id)),
            answer.failed,
        ))
    }

    pub async fn delete_batch(
        &self,
        queue: &Queue,
        handles: &[Arc<str>],
    ) -> Result<Vec<EntryResult>> {
        let entries = entries(handles, |id, handle| {
            sqs::DeleteMessageBatchRequestEntry::builder()
                .id(id)
                .receipt_handle(&**handle)
                .build()
        })?;
        let answer = self
            .sqs_once
            .delete_message_batch()
            .queue_url(&queue.url)
            .set_entries(entries)
            .send()
            .boxed()
            .await;
        let answer = self.note("sqs:DeleteMessage", &queue.name, answer)?;
        Ok(by_entry(
            handles.len(),
            answer.successful.into_iter().map(|entry| (entry.id, ())),
            answer.failed,
        ))
    }

    pub async fn hide_batch(
        &self,
        queue: &Queue,
        handles: &[Arc<str>],
        seconds: i32,
    ) -> Result<Vec<EntryResult>> {
        let entries = entries(handles, |id, handle| {
            sqs::ChangeMessageVisibilityBatchRequestEntry::builder()
                .id(id)
                .receipt_handle(&**handle)
                .visibility_timeout(seconds)
                .build()
        })?;
        let answer = self
            .sqs_once
            .change_message_visibility_batch()
            .queue_url(&queue.url)
            .set_entries(entries)
            .send()
            .boxed()
            .await;
        let answer = self.note("sqs:ChangeMessageVisibility", &queue.name, answer)?;
        Ok(by_entry(
            handles.len(),
            answer.successful.into_iter().map(|entry| (entry.id, ())),
            answer.failed,
        ))
    }
}
