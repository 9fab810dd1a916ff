//! Where each message goes, and in what form. A message whose destination is not known is never guessed at.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::{Layer, Links, Message, Preview, Queue, Request, Result, Snapshot};
use serde_json::json;

use crate::{
    Engine,
    access::Cleared,
    payload::{Headers, decode, json},
    triage::hash,
};

pub(super) const NO_SOURCE: &str = "Its source is not known. Name a destination.";

pub(super) fn is_function(arn: &str) -> bool {
    arn.contains(":function:")
}

pub(super) fn same_account(arn: &str, other: &str) -> bool {
    arn.split(':')
        .skip(3)
        .take(2)
        .eq(other.split(':').skip(3).take(2))
}

pub(super) struct Way {
    pub target: String,
    pub how: &'static str,
}

pub(super) struct Router {
    chosen: Option<String>,
    queue: Arc<Queue>,
    snapshot: Arc<Snapshot>,
    links: Arc<Links>,
    origins: HashMap<u128, String>,
    trusts_named_targets: bool,
    /// None until a message that states no source makes it matter.
    knows_sources: Option<bool>,
}

impl Router {
    /// `request.to` is an ARN by now.
    pub async fn new(
        engine: &Engine,
        cleared: &Cleared,
        request: &Request,
        preview: &Preview,
    ) -> Result<Self> {
        let chosen = request
            .to
            .clone()
            .or_else(|| (!request.goes_home()).then(|| cleared.queue.arn.clone()));
        let snapshot = cleared.account.snapshot();
        Ok(Self {
            chosen,
            queue: cleared.queue.clone(),
            links: snapshot.links(&cleared.queue.name),
            snapshot,
            origins: engine.origins(&cleared.key).await?,
            trusts_named_targets: preview.trusts_named_targets,
            knows_sources: None,
        })
    }

    /// Messages that state no source may come from a function or a subscription, which takes more calls to know.
    pub async fn prepare_for_sourceless(&mut self, cleared: &Cleared) {
        if self.chosen.is_none() && self.knows_sources.is_none() {
            let (sources, ()) = tokio::join!(
                cleared.account.ensure_sources(&self.queue.name),
                cleared.account.ensure_wiring()
            );
            (self.knows_sources, self.snapshot) =
                (Some(sources.is_ok()), cleared.account.snapshot());
            self.links = self.snapshot.links(&self.queue.name);
        }
    }

    pub fn source_of<'a>(&'a self, message: &'a Message) -> Option<&'a String> {
        message
            .source
            .as_ref()
            .or_else(|| self.origins.get(&hash(&message.id)))
    }

    /// The ARNs that messages can be expected to go to, for a preview that has read none.
    pub fn expected_targets(&self) -> Vec<String> {
        let sources = self
            .links
            .sources
            .iter()
            .filter_map(|name| self.snapshot.queues.get(name))
            .map(|queue| queue.arn.clone());
        self.chosen
            .clone()
            .map_or_else(|| sources.collect(), |chosen| vec![chosen])
    }

    fn neighbour(&self, name: &str) -> String {
        format!(
            "{}:{name}",
            self.queue.arn.rsplit_once(':').unwrap_or_default().0
        )
    }

    /// The ARN of the queue that a message's header names, if the header decides where it goes.
    pub fn named_source(&self, name: &str) -> Option<String> {
        if self.chosen.is_some() || self.links.configured_source.is_some() {
            return None;
        }
        // A framework may put a prefix before every queue's name, and leave it out of its headers.
        let own = &self.queue.name;
        let stem = ["_dlq", "_error"]
            .iter()
            .find_map(|end| own.strip_suffix(end));
        let prefixed = stem.filter(|stem| {
            stem.strip_suffix(name)
                .is_some_and(|prefix| prefix.ends_with(['_', '-']))
        });
        let name = prefixed.unwrap_or(name);
        let is_name = name.len() <= 80
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        (is_name && name != own).then(|| self.neighbour(name))
    }

    pub fn way(&self, message: &Message) -> Result<Way, &'static str> {
        let way = |target: &str, how| {
            Ok(Way {
                target: target.into(),
                how,
            })
        };
        match (&self.chosen, self.source_of(message)) {
            (Some(target), _) if *target == self.queue.arn => way(target, "as new messages"),
            (Some(target), _) if is_function(target) => {
                way(target, "invoked with each message's event")
            }
            (Some(target), _) => way(target, "the chosen destination"),
            (None, Some(source)) => way(source, "the queue that they came from"),
            (None, None) => self.replay(message),
        }
    }

    /// For the DLQs that are not another queue's: delivers to the one consumer that missed the message.
    fn replay(&self, message: &Message) -> Result<Way, &'static str> {
        let (decoded, links) = (decode(&message.body), &self.links);
        let way = |target: &str, how| {
            Ok(Way {
                target: target.into(),
                how,
            })
        };
        // Anyone who can send to the DLQ can make a message name a target.
        let named = |target: &str, how| match () {
            _ if !same_account(target, &self.queue.arn) => {
                Err("Its target is in another account or region. Name a destination.")
            }
            _ if !self.trusts_named_targets => Err(
                "It names its own target, and going there takes the operator role on every queue. Name a destination.",
            ),
            _ => way(target, how),
        };
        if message.attribute("IS_PAYLOAD_TRUNCATED") == Some("true") {
            return Err("Its payload was truncated when it failed, so it cannot be replayed.");
        }
        if message.attribute("SCHEDULE_ARN").is_some() {
            return Err(
                "It is a scheduled API call, which Nixie cannot repeat. Run the schedule again.",
            );
        }
        if let Some(target) = message.attribute("TARGET_ARN") {
            return match target.split(':').nth(2) {
                Some("sqs" | "lambda") => named(
                    target,
                    "the EventBridge target that missed them; no rule is triggered again",
                ),
                _ => Err(
                    "Its EventBridge target is neither a queue nor a function, so it cannot be replayed.",
                ),
            };
        }
        if let Some(source) = &links.configured_source {
            return way(
                &self.neighbour(source),
                "the source that the configuration names",
            );
        }
        if let Some(source) = Headers::of(message, &decoded)
            .source()
            .and_then(|name| self.named_source(name))
        {
            let how = "the queue that their own headers name";
            return if self.expected_targets().contains(&source) {
                way(&source, how)
            } else {
                named(&source, how)
            };
        }
        match decoded.layers_of(message).first() {
            Some(Layer::StreamFailure) => {
                return Err(
                    "It only points at records in a stream, so it cannot be replayed. Read the stream again before they expire.",
                );
            }
            Some(Layer::LambdaDestination) => {
                let arn = decoded
                    .envelope(Layer::LambdaDestination)
                    .and_then(|record| {
                        Some(
                            record
                                .object("requestContext")?
                                .text("functionArn")?
                                .into_owned(),
                        )
                    });
                let arn = arn.filter(|arn| is_function(arn)).ok_or(NO_SOURCE)?;
                let is_wired = same_account(&arn, &self.queue.arn)
                    && links
                        .failing_functions
                        .iter()
                        .any(|name| name == model::function_name(&arn));
                let (arn, how) = (
                    arn.trim_end_matches(":$LATEST"),
                    "invoked with the original event",
                );
                return if is_wired {
                    way(arn, how)
                } else {
                    named(arn, how)
                };
            }
            Some(Layer::LambdaAsync) => {
                let function = links
                    .failing_functions
                    .iter()
                    .unique()
                    .exactly_one()
                    .ok()
                    .and_then(|name| self.snapshot.functions.get(name));
                return way(
                    &function.ok_or(NO_SOURCE)?.arn,
                    "invoked with the original event",
                );
            }
            _ => {}
        }
        let topic = decoded
            .envelope(Layer::Sns)
            .and_then(|envelope| envelope.text("TopicArn").map(String::from));
        let subscriptions = links
            .failing_subscriptions
            .iter()
            .filter(|s| topic.as_ref().map_or(s.raw, |topic| *topic == s.topic_arn));
        match (
            subscriptions
                .map(|subscription| &subscription.endpoint)
                .unique()
                .at_most_one(),
            &self.expected_targets()[..],
        ) {
            _ if self.knows_sources != Some(true) => Err(NO_SOURCE),
            (Ok(Some(endpoint)), sources)
                if sources.iter().all(|source| source == endpoint) || topic.is_some() =>
            {
                way(
                    endpoint,
                    "the one subscriber that missed them; the topic is not published to again",
                )
            }
            (Ok(None), [only])
                if links.failing_subscriptions.is_empty() && links.failing_functions.is_empty() =>
            {
                way(only, "this DLQ's only source; the messages state none")
            }
            _ => Err(NO_SOURCE),
        }
    }
}

/// The event with which to invoke a function, as its own trigger would have shaped it.
pub(super) fn event(message: &Message) -> String {
    let (decoded, body) = (decode(&message.body), json::object(&message.body));
    if let Some(queue) = &message.source {
        let attributes = message.attributes.iter().map(|(name, a)| {
            (
                name.clone(),
                json!({"dataType": a.data_type, "stringValue": a.string_value, "binaryValue": a.binary_value}),
            )
        });
        let system = json!({"SentTimestamp": message.sent_at.timestamp_millis().to_string(), "ApproximateReceiveCount": "1", "MessageGroupId": message.group});
        let record = json!({
            "messageId": message.id, "body": message.body, "attributes": system, "eventSource": "aws:sqs", "eventSourceARN": queue,
            "messageAttributes": attributes.collect::<serde_json::Map<_, _>>(),
        });
        return json!({"Records": [record]}).to_string();
    }
    match (decoded.layers_of(message).first(), body) {
        (Some(Layer::LambdaDestination), Some(record)) => {
            record.get("requestPayload").unwrap_or("null").into()
        }
        (Some(Layer::Sns), Some(envelope)) if envelope.get("Records").is_none() => {
            // Lambda's copy of the envelope spells these two differently, and always has the other two.
            let renamed = envelope
                .0
                .iter()
                .map(|(key, value)| format!("{}:{value}", key.replace("URL\"", "Url\"")));
            let missing = [("Subject", "null"), ("MessageAttributes", "{}")]
                .into_iter()
                .filter(|(key, _)| envelope.get(key).is_none());
            let sns = renamed
                .chain(missing.map(|(key, value)| format!("\"{key}\":{value}")))
                .join(",");
            format!(
                r#"{{"Records":[{{"EventSource":"aws:sns","EventVersion":"1.0","Sns":{{{sns}}}}}]}}"#
            )
        }
        _ => message.body.clone(),
    }
}
