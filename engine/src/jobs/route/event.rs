//! The event with which to invoke a function, as its own trigger would have shaped it.

use md5::{Digest, Md5};
use model::{Layer, Message};
use serde_json::{Map, Value, json};

use crate::payload::{decode, json};

/// Stands in for what only AWS could know. Typed handlers refuse an event that leaves such a field out.
const STAND_IN: &str = "nixie-replay";

pub(in crate::jobs) fn event(message: &Message) -> String {
    if let Some(queue_arn) = &message.source {
        return sqs_event(message, queue_arn).to_string();
    }
    let original = match decode(&message.body).layers_of(message).first() {
        Some(Layer::LambdaDestination) => request_payload(&message.body),
        Some(Layer::Sns) => sns_event(&message.body),
        _ => None,
    };
    original.unwrap_or_else(|| message.body.clone())
}

fn request_payload(failure_record: &str) -> Option<String> {
    Some(json::object(failure_record)?.get("requestPayload")?.into())
}

fn region_of(arn: &str) -> &str {
    arn.split(':').nth(3).unwrap_or_default()
}

fn sqs_event(message: &Message, queue_arn: &str) -> Value {
    let digest = Md5::digest(&message.body);
    let md5_of_body: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let record = json!({
        "messageId": message.id,
        "receiptHandle": STAND_IN,
        "body": message.body,
        "attributes": system_attributes(message),
        "messageAttributes": message_attributes(message),
        "md5OfBody": md5_of_body,
        "eventSource": "aws:sqs",
        "eventSourceARN": queue_arn,
        "awsRegion": region_of(queue_arn),
    });
    json!({"Records": [record]})
}

fn system_attributes(message: &Message) -> Value {
    let first_received_at = message.first_received_at.unwrap_or(message.sent_at);
    let mut attributes = json!({
        "ApproximateReceiveCount": "1",
        "SentTimestamp": message.sent_at.timestamp_millis().to_string(),
        "SenderId": STAND_IN,
        "ApproximateFirstReceiveTimestamp": first_received_at.timestamp_millis().to_string(),
    });
    let sequence = message.sequence.map(|number| number.to_string());
    // Lambda leaves these out when a message has none, and some models refuse a null.
    for (name, value) in [
        ("MessageGroupId", &message.group),
        ("MessageDeduplicationId", &message.deduplication_id),
        ("SequenceNumber", &sequence),
        ("AWSTraceHeader", &message.trace_header),
    ] {
        if let Some(value) = value {
            attributes[name] = json!(value);
        }
    }
    attributes
}

fn message_attributes(message: &Message) -> Map<String, Value> {
    let mut attributes = Map::new();
    for (name, attribute) in &message.attributes {
        let key = match attribute.binary_value {
            Some(_) => "binaryValue",
            None => "stringValue",
        };
        let shaped = json!({
            key: attribute.value(),
            "stringListValues": [],
            "binaryListValues": [],
            "dataType": attribute.data_type,
        });
        attributes.insert(name.clone(), shaped);
    }
    attributes
}

/// None for a body that is a function's event already.
fn sns_event(envelope: &str) -> Option<String> {
    let mut sns: Map<String, Value> = serde_json::from_str(envelope).ok()?;
    let topic_arn = sns.get("TopicArn")?.as_str()?.to_owned();
    for (in_queue, in_event) in [
        ("SigningCertURL", "SigningCertUrl"),
        ("UnsubscribeURL", "UnsubscribeUrl"),
    ] {
        if let Some(url) = sns.shift_remove(in_queue) {
            sns.insert(in_event.into(), url);
        }
    }
    let subscription_arn =
        subscription_in(&sns).unwrap_or_else(|| format!("{topic_arn}:{STAND_IN}"));
    let unsubscribe_url = format!(
        "https://sns.{}.amazonaws.com/?Action=Unsubscribe&SubscriptionArn={subscription_arn}",
        region_of(&topic_arn)
    );
    sns.entry("UnsubscribeUrl")
        .or_insert(unsubscribe_url.into());
    sns.entry("Subject").or_insert(Value::Null);
    sns.entry("MessageAttributes").or_insert(json!({}));
    let record = json!({
        "EventSource": "aws:sns",
        "EventVersion": "1.0",
        "EventSubscriptionArn": subscription_arn,
        "Sns": sns,
    });
    Some(json!({"Records": [record]}).to_string())
}

fn subscription_in(sns: &Map<String, Value>) -> Option<String> {
    let url = url::Url::parse(sns.get("UnsubscribeUrl")?.as_str()?).ok()?;
    let (_, arn) = url
        .query_pairs()
        .find(|(key, _)| key == "SubscriptionArn")?;
    Some(arn.into())
}
