//! Where each message goes, and in what form. A message whose destination is not known is never guessed at.

mod event;
mod function;
mod subscriber;

use std::{collections::HashMap, sync::Arc};

pub(super) use event::event;
pub(super) use function::{Invocation, is_unsupported};
use itertools::Itertools;
use model::{
    Answer, Kind, Layer, Links, Message, Panel, Preview, Queue, Request, Result, Snapshot, Unknown,
};
use subscriber::Subscribers;

use crate::{
    Engine,
    access::Cleared,
    payload::{Decoded, Headers, decode},
    triage::hash,
};

pub(super) const NO_SOURCE: &str = "Its source is not known. Name a destination.";
const ENCRYPTED: &str = "It is still encrypted with its event bus's key, so its target could not read it. Decrypt it with the AWS Encryption SDK, and send that.";
const INVOKED: &str = "invoked with the original event";

pub(super) fn is_function(arn: &str) -> bool {
    arn.contains(":function:")
}

pub(super) fn same_account(arn: &str, other: &str) -> bool {
    arn.split(':')
        .skip(3)
        .take(2)
        .eq(other.split(':').skip(3).take(2))
}

/// The attributes that EventBridge and Lambda add to what they dead-letter.
const RULE_REPORT: [&str; 6] = [
    "RULE_ARN",
    "TARGET_ARN",
    "ERROR_CODE",
    "ERROR_MESSAGE",
    "EXHAUSTED_RETRY_CONDITION",
    "RETRY_ATTEMPTS",
];
const LAMBDA_REPORT: [&str; 3] = ["RequestID", "ErrorCode", "ErrorMessage"];

/// The consumer was never meant to see it, and after another failure it would be taken for that one's cause.
pub(super) fn drop_failure_report(message: &mut Message) {
    let is_async = decode(&message.body)
        .layers_of(message)
        .contains(&Layer::LambdaAsync);
    let report: &[&str] = if message.attributes.contains_key("TARGET_ARN") {
        &RULE_REPORT
    } else if is_async {
        &LAMBDA_REPORT
    } else {
        &[]
    };
    message
        .attributes
        .retain(|name, _| !report.contains(&name.as_str()));
}

pub(super) struct Way {
    pub target: String,
    pub how: &'static str,
    /// It goes to the consumer that missed it, and so as it was before AWS dead-lettered it.
    pub drops_failure_report: bool,
}

impl Way {
    fn new(target: &str, how: &'static str) -> Self {
        Self {
            target: target.into(),
            how,
            drops_failure_report: false,
        }
    }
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
    /// The ARN to invoke with an asynchronous event, or why that is not known.
    async_function: Result<String, &'static str>,
    is_redrive: bool,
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
            async_function: Err(NO_SOURCE),
            is_redrive: request.kind == Kind::Redrive,
        })
    }

    /// Messages that state no source may come from a function or a subscription, which takes more calls to know.
    pub async fn prepare_for_sourceless(&mut self, cleared: &Cleared) {
        if self.chosen.is_none() && self.knows_sources.is_none() {
            let (sources, ()) = tokio::join!(
                cleared.account.ensure_sources(&self.queue.name),
                cleared.account.ensure_wiring()
            );
            self.knows_sources = Some(sources.is_ok());
            self.snapshot = cleared.account.snapshot();
            self.links = self.snapshot.links(&self.queue.name);
            if let Some(arn) = self.only_failing_function() {
                self.async_function =
                    function::version_behind(&cleared.account, &arn, &self.queue.arn).await;
            }
        }
    }

    fn only_failing_function(&self) -> Option<String> {
        let problem = self.snapshot.problems.get(&Panel::Functions);
        if problem.is_some_and(|error| !is_unsupported(error)) {
            return None;
        }
        let name = self.links.failing_functions.iter().all_equal_value().ok()?;
        Some(self.snapshot.functions.get(name)?.arn.clone())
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
        match (&self.chosen, self.source_of(message)) {
            (Some(target), _) => self.to_chosen(target, message),
            (None, Some(source)) => Ok(Way::new(source, "the queue that they came from")),
            (None, None) => Ok(Way {
                drops_failure_report: true,
                ..self.replay(message)?
            }),
        }
    }

    fn to_chosen(&self, target: &str, message: &Message) -> Result<Way, &'static str> {
        if target == self.queue.arn {
            return Ok(Way::new(target, "as new messages"));
        }
        let is_own_target = self.is_redrive && message.attribute("TARGET_ARN") == Some(target);
        // A queue other than its target may be where someone keeps it.
        if (is_own_target || is_function(target)) && is_ciphertext(&decode(&message.body)) {
            return Err(ENCRYPTED);
        }
        let how = if is_function(target) {
            "invoked with each message's event"
        } else {
            "the chosen destination"
        };
        Ok(Way {
            drops_failure_report: is_own_target,
            ..Way::new(target, how)
        })
    }

    /// For the DLQs that are not another queue's: delivers to the one consumer that missed the message.
    fn replay(&self, message: &Message) -> Result<Way, &'static str> {
        let decoded = decode(&message.body);
        if is_ciphertext(&decoded) {
            return Err(ENCRYPTED);
        }
        if message.attribute("IS_PAYLOAD_TRUNCATED") == Some("true") {
            return Err("Its payload was truncated when it failed, so it cannot be replayed.");
        }
        if message.attribute("SCHEDULE_ARN").is_some() {
            return Err(
                "It is a scheduled API call, which Nixie cannot repeat. Run the schedule again.",
            );
        }
        if let Some(target) = message.attribute("TARGET_ARN") {
            if !can_deliver_to(target) {
                return Err(
                    "Its EventBridge target is neither a queue nor a function, so it cannot be replayed.",
                );
            }
            return self.to_named(
                target,
                "the EventBridge target that missed them; no rule is triggered again",
            );
        }
        if let Some(source) = &self.links.configured_source {
            return Ok(Way::new(
                &self.neighbour(source),
                "the source that the configuration names",
            ));
        }
        if let Some(source) = Headers::of(message, &decoded)
            .source()
            .and_then(|name| self.named_source(name))
        {
            let how = "the queue that their own headers name";
            return if self.expected_targets().contains(&source) {
                Ok(Way::new(&source, how))
            } else {
                self.to_named(&source, how)
            };
        }
        match decoded.layers_of(message).first() {
            Some(Layer::StreamFailure) => Err(
                "It only points at records in a stream, so it cannot be replayed. Read the stream again before they expire.",
            ),
            Some(Layer::LambdaDestination) => self.to_recorded_function(&decoded),
            Some(Layer::LambdaAsync) => Ok(Way::new(&self.async_function.clone()?, INVOKED)),
            // A bus's own dead letter has reached no rule yet.
            Some(Layer::Eventbridge) if message.attribute("ERROR_CODE").is_some() => Err(NO_SOURCE),
            _ => self.to_subscriber_or_source(&decoded),
        }
    }

    /// Anyone who can send to the DLQ can make a message name a target.
    fn to_named(&self, target: &str, how: &'static str) -> Result<Way, &'static str> {
        if !same_account(target, &self.queue.arn) {
            return Err("Its target is in another account or region. Name a destination.");
        }
        if !self.trusts_named_targets {
            return Err(
                "It names its own target, and going there takes the operator role on every queue. Name a destination.",
            );
        }
        Ok(Way::new(target, how))
    }

    fn to_recorded_function(&self, decoded: &Decoded) -> Result<Way, &'static str> {
        let arn = decoded
            .envelope(Layer::LambdaDestination)
            .and_then(|record| record.object("requestContext")?.text("functionArn"))
            .filter(|arn| is_function(arn))
            .ok_or(NO_SOURCE)?;
        let arn = arn.trim_end_matches(":$LATEST");
        let mut wired = self.links.failing_functions.iter();
        if same_account(arn, &self.queue.arn) && wired.any(|name| name == model::function_name(arn))
        {
            Ok(Way::new(arn, INVOKED))
        } else {
            self.to_named(arn, INVOKED)
        }
    }

    fn to_subscriber_or_source(&self, decoded: &Decoded) -> Result<Way, &'static str> {
        if self.knows_sources != Some(true) {
            return Err(NO_SOURCE);
        }
        let topic = topic_of(decoded);
        let sources = self.expected_targets();
        let has_other_users = !self.links.failing_subscriptions.is_empty()
            || !self.links.failing_functions.is_empty();
        match (
            self.subscribers().who_missed(topic.as_deref()),
            &sources[..],
        ) {
            (Answer::Yes(endpoint), _) if !can_deliver_to(endpoint) => {
                Err("Its subscriber is neither a queue nor a function, so it cannot be replayed.")
            }
            // With no envelope, it could as well be a source queue's.
            (Answer::Yes(endpoint), _)
                if topic.is_some() || sources.iter().all(|source| source == endpoint) =>
            {
                Ok(Way::new(
                    endpoint,
                    "the one subscriber that missed them; the topic is not published to again",
                ))
            }
            (Answer::No, [only]) if !has_other_users => Ok(Way::new(
                only,
                "this DLQ's only source; the messages state none",
            )),
            _ => Err(NO_SOURCE),
        }
    }

    fn subscribers(&self) -> Subscribers<'_> {
        Subscribers {
            snapshot: &self.snapshot,
            dlq: &self.queue,
            links: &self.links,
        }
    }

    /// For a message with no known source: why Nixie cannot say whether it is a subscription's.
    pub fn doubt_about(&self, message: &Message) -> Option<Unknown> {
        let topic = topic_of(&decode(&message.body));
        match self.subscribers().who_missed(topic.as_deref()) {
            Answer::Unknown(unknown) => Some(unknown),
            Answer::Yes(_) | Answer::No => None,
        }
    }
}

fn can_deliver_to(arn: &str) -> bool {
    matches!(arn.split(':').nth(2), Some("sqs" | "lambda"))
}

fn topic_of(decoded: &Decoded) -> Option<String> {
    Some(decoded.envelope(Layer::Sns)?.text("TopicArn")?.into())
}

/// A bus with a customer's key dead-letters its events still encrypted, inside an event of its own.
fn is_ciphertext(decoded: &Decoded) -> bool {
    let kind = decoded
        .envelope(Layer::Eventbridge)
        .and_then(|event| event.text("detail-type"));
    kind.is_some_and(|kind| kind == "Encrypted Events")
}
