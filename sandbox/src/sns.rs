//! Topics' subscriptions, and SNS's query protocol.

use serde_json::json;

use crate::{
    ACCOUNT, Content, World, queue_arn, topic_arn,
    wire::{Answer, Refused, Response, page, refuse, respond},
    world::last_part,
};

#[derive(Clone, Default)]
pub struct Subscription {
    pub topic: String,
    /// A queue's or a function's ARN, or a URL.
    pub endpoint: String,
    pub raw: bool,
    /// Shown, not applied.
    pub filter_policy: Option<String>,
    pub dlq: Option<String>,
}

impl World {
    pub fn envelope(&mut self, topic: &str, message: &str) -> String {
        let envelope = json!({
            "Type": "Notification", "MessageId": self.uuid(), "TopicArn": topic_arn(topic), "Message": message,
            "Timestamp": crate::runtime::timestamp(self.now), "SignatureVersion": "1", "Signature": "c2ltdWxhdGVk",
        });
        envelope.to_string()
    }

    /// Delivers to the topic's queues.
    pub fn publish(&mut self, topic: &str, content: Content) {
        let subscribed = self
            .subscriptions
            .iter()
            .filter(|s| s.topic == topic && s.endpoint.contains(":sqs:"));
        for subscription in subscribed.cloned().collect::<Vec<_>>() {
            let content = if subscription.raw {
                content.clone()
            } else {
                Content::new(self.envelope(topic, &content.body))
            };
            self.send(last_part(&subscription.endpoint), content);
        }
    }
}

pub(crate) fn field(body: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(body)
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

fn tag(name: &str, text: &str) -> String {
    format!(
        "<{name}>{}</{name}>",
        text.replace('&', "&amp;").replace('<', "&lt;")
    )
}

pub(crate) fn error(no: &Refused) -> Response {
    let (code, message) = (tag("Code", &no.code), tag("Message", &no.message));
    respond(
        no.status,
        &[],
        format!("<ErrorResponse><Error>{code}{message}</Error></ErrorResponse>"),
    )
}

pub(crate) fn handle(world: &World, action: &str, body: &[u8]) -> Answer {
    let result = match action {
        "ListSubscriptions" => {
            let all = world.subscriptions.iter().enumerate().collect();
            let (subscriptions, next) = page(all, field(body, "NextToken").as_deref(), 100);
            let members = subscriptions.iter().map(|(index, s)| {
                let fields = [
                    tag(
                        "SubscriptionArn",
                        &format!("{}:{index}", topic_arn(&s.topic)),
                    ),
                    tag("TopicArn", &topic_arn(&s.topic)),
                    tag("Protocol", s.endpoint.split(':').nth(2).unwrap_or("https")),
                    tag("Endpoint", &s.endpoint),
                    tag("Owner", ACCOUNT),
                ];
                format!("<member>{}</member>", fields.concat())
            });
            let next = next
                .map(|token| tag("NextToken", &token))
                .unwrap_or_default();
            format!(
                "<Subscriptions>{}</Subscriptions>{next}",
                members.collect::<String>()
            )
        }
        "GetSubscriptionAttributes" => {
            let index = field(body, "SubscriptionArn")
                .and_then(|arn| last_part(&arn).parse::<usize>().ok());
            let s = index
                .and_then(|i| world.subscriptions.get(i))
                .ok_or_else(|| refuse("NotFound", "No such subscription."))?;
            let attributes = [
                ("RawMessageDelivery", Some(s.raw.to_string())),
                ("FilterPolicy", s.filter_policy.clone()),
                (
                    "RedrivePolicy",
                    s.dlq
                        .as_ref()
                        .map(|dlq| json!({"deadLetterTargetArn": queue_arn(dlq)}).to_string()),
                ),
            ];
            let entry = |(key, value): (&str, Option<String>)| {
                Some(format!(
                    "<entry>{}{}</entry>",
                    tag("key", key),
                    tag("value", &value?)
                ))
            };
            format!(
                "<Attributes>{}</Attributes>",
                attributes.into_iter().filter_map(entry).collect::<String>()
            )
        }
        _ => {
            return Err(refuse(
                "InvalidAction",
                format!("The sandbox does not implement {action}."),
            ));
        }
    };
    Ok(respond(
        200,
        &[],
        format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"),
    ))
}
