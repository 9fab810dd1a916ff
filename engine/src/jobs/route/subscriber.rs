//! Whether a message that states no source is an SNS subscription's dead letter, and whose.

use itertools::Itertools;
use model::{Answer, Links, Panel, Queue, Snapshot, Unknown};

use super::is_unsupported;

const NAME_ONE: &str = "Name a destination.";

pub(super) struct Subscribers<'a> {
    pub snapshot: &'a Snapshot,
    pub dlq: &'a Queue,
    pub links: &'a Links,
}

impl<'a> Subscribers<'a> {
    /// The endpoint of the subscription that could not deliver a message. `topic` is None for one with no envelope.
    pub fn who_missed(&self, topic: Option<&str>) -> Answer<&'a str> {
        let subscriptions = self.links.failing_subscriptions.iter();
        let candidates = subscriptions
            .filter(|subscription| match topic {
                Some(topic) => subscription.topic_arn == topic,
                None => subscription.raw,
            })
            .map(|subscription| subscription.endpoint.as_str());
        match (candidates.unique().at_most_one(), self.unread()) {
            (Err(_), _) => unknown("Several subscriptions use this DLQ."),
            // The last good reading will do where the message names the topic itself.
            (Ok(Some(endpoint)), _) if topic.is_some() => Answer::Yes(endpoint),
            // SNS can send only to a queue whose policy lets it, which SQS access alone shows.
            (Ok(None), _) if topic.is_none() && self.dlq.access_policy.is_none() => Answer::No,
            (_, Some(unread)) => Answer::Unknown(unread),
            (Ok(Some(endpoint)), None) => Answer::Yes(endpoint),
            (Ok(None), None) => self.rule_out(topic),
        }
    }

    fn unread(&self) -> Option<Unknown> {
        let reason = match self.snapshot.problems.get(&Panel::Subscriptions) {
            Some(error) if is_unsupported(error) => return None,
            Some(error) => &error.message,
            None if self.snapshot.wired_at.is_none() => "Subscriptions have not been read.",
            None => return None,
        };
        let reason = format!("{reason} So it may be a subscription's dead letter.");
        Some(Unknown::new(reason, NAME_ONE))
    }

    /// SNS lists only this account's subscriptions, so finding none there proves nothing by itself.
    fn rule_out(&self, topic: Option<&str>) -> Answer<&'a str> {
        let policy = self.dlq.access_policy.as_deref().unwrap_or_default();
        if policy.contains("sns.amazonaws.com") || policy.contains(":sns:") {
            return unknown(
                "This DLQ's policy lets SNS send to it, so it may be the dead letter of a subscription that Nixie cannot see.",
            );
        }
        match topic {
            Some(topic) if !self.feeds_a_source(topic) => unknown(
                "It comes from a topic that this DLQ's sources are not seen to subscribe to.",
            ),
            _ => Answer::No,
        }
    }

    fn feeds_a_source(&self, topic: &str) -> bool {
        self.links.sources.iter().any(|source| {
            let links = self.snapshot.links(source);
            links.feeds.iter().any(|feed| feed.topic_arn == topic)
        })
    }
}

fn unknown(reason: &str) -> Answer<&'static str> {
    Answer::Unknown(Unknown::new(reason, NAME_ONE))
}
