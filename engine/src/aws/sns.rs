use futures::FutureExt;
use futures::{StreamExt, TryStreamExt, stream};
use model::{ErrorKind, Result, Subscription, short_name};

use super::Aws;

const WEB: &str = "an HTTP endpoint";
const FIREHOSE: &str = "a Firehose stream";

impl Aws {
    /// Confirmed subscriptions of queues and functions, and those of other systems that have a DLQ.
    pub async fn subscriptions(&self) -> Result<Vec<Subscription>> {
        let sns = &aws_sdk_sns::Client::new(&self.sdk);
        let (mut pages, mut listed) =
            (sns.list_subscriptions().into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = self
                .note("sns:ListSubscriptions", "this account", page)?
                .subscriptions
                .into_iter()
                .flatten();
            listed.extend(page.filter_map(|s| {
                let endpoint = match s.protocol()? {
                    "sqs" | "lambda" => s.endpoint?,
                    // A URL can hold a password.
                    "http" | "https" => WEB.into(),
                    "firehose" => FIREHOSE.into(),
                    _ => return None,
                };
                let arn = s.subscription_arn.filter(|arn| arn.starts_with("arn:"))?;
                Some((arn, s.topic_arn?, endpoint))
            }));
        }
        let describe = |(arn, topic_arn, endpoint): (String, String, String)| async move {
            let answer = sns
                .get_subscription_attributes()
                .subscription_arn(&arn)
                .send()
                .boxed()
                .await;
            let mut attributes = match self.note(
                "sns:GetSubscriptionAttributes",
                short_name(&topic_arn),
                answer,
            ) {
                // A deleted topic leaves its subscriptions in the list.
                Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
                answer => answer?.attributes.unwrap_or_default(),
            };
            let policy: Option<serde_json::Value> = attributes
                .get("RedrivePolicy")
                .and_then(|p| serde_json::from_str(p).ok());
            Ok(Some(Subscription {
                raw: attributes
                    .get("RawMessageDelivery")
                    .is_some_and(|raw| raw == "true"),
                filter_policy: attributes
                    .remove("FilterPolicy")
                    .filter(|policy| !policy.is_empty()),
                dlq_arn: policy
                    .and_then(|policy| Some(policy["deadLetterTargetArn"].as_str()?.into())),
                arn,
                topic_arn,
                endpoint,
            }))
        };
        let described: Vec<_> = stream::iter(listed)
            .map(describe)
            .buffered(8)
            .try_collect()
            .await?;
        let matters =
            |s: &Subscription| s.dlq_arn.is_some() || ![WEB, FIREHOSE].contains(&&*s.endpoint);
        Ok(described.into_iter().flatten().filter(matters).collect())
    }
}
