//! What Nixie relies on SQS to do. It runs against the sandbox, or with `NIXIE_CONTRACT=environment` against
//! whatever the standard AWS settings point at. It touches only queues that it makes, and deletes them.
//!
//! `NIXIE_CONTRACT_SKIP` lists, with commas, the behaviours that an emulator is known to lack.

use std::time::Duration;

use aws_sdk_sqs::{
    Client,
    types::{
        MessageSystemAttributeName, QueueAttributeName as Setting,
        SendMessageBatchRequestEntry as Entry,
    },
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use futures::FutureExt;
use model::{Attribute, Confirmation, Kind, Message, Place, Request, Selection};
use nixie_engine::{Config, Engine, ScanOptions, SdkConfig};

use crate::support::{messages, operator, request, scratch};

struct Pair {
    sqs: Client,
    sdk: SdkConfig,
    source: String,
    dlq: String,
}

impl Pair {
    async fn make(sdk: &SdkConfig, suffix: &str, max_receives: u32) -> Self {
        let (sqs, name) = (
            Client::new(sdk),
            format!("nixie-contract-{}", uuid::Uuid::new_v4().simple()),
        );
        let create = |name: String| {
            let request = sqs.create_queue().queue_name(name + suffix);
            if suffix.is_empty() {
                request
            } else {
                request.attributes(Setting::FifoQueue, "true")
            }
        };
        let dlq = create(format!("{name}-dlq"))
            .send()
            .boxed()
            .await
            .unwrap()
            .queue_url
            .unwrap();
        let arn = &sqs
            .get_queue_attributes()
            .queue_url(&dlq)
            .attribute_names(Setting::QueueArn)
            .send()
            .boxed()
            .await
            .unwrap()
            .attributes
            .unwrap()[&Setting::QueueArn];
        let policy =
            serde_json::json!({"deadLetterTargetArn": arn, "maxReceiveCount": max_receives})
                .to_string();
        let source = create(name)
            .attributes(Setting::RedrivePolicy, policy)
            .send()
            .boxed()
            .await
            .unwrap()
            .queue_url
            .unwrap();
        Self {
            sqs,
            sdk: sdk.clone(),
            source,
            dlq,
        }
    }

    /// Each is a body and, for a FIFO queue, a deduplication id. Gives how many were accepted.
    async fn send(&self, url: &str, messages: &[(&str, &str)]) -> Result<usize, String> {
        let entry = |(n, (body, id)): (usize, &(&str, &str))| {
            let fifo = |value: &str| url.ends_with(".fifo").then(|| value.to_owned());
            Entry::builder()
                .id(n.to_string())
                .message_body(*body)
                .set_message_group_id(fifo("g"))
                .set_message_deduplication_id(fifo(id))
                .build()
                .unwrap()
        };
        let answer = self
            .sqs
            .send_message_batch()
            .queue_url(url)
            .set_entries(Some(messages.iter().enumerate().map(entry).collect()))
            .send()
            .boxed()
            .await;
        answer
            .map(|answer| answer.successful.len())
            .map_err(|error| format!("{error:?}"))
    }

    async fn receive(&self, url: &str, hide_for: i32) -> Vec<aws_sdk_sqs::types::Message> {
        let request = self
            .sqs
            .receive_message()
            .queue_url(url)
            .max_number_of_messages(10)
            .wait_time_seconds(1)
            .visibility_timeout(hide_for);
        request
            .message_system_attribute_names(MessageSystemAttributeName::All)
            .send()
            .boxed()
            .await
            .unwrap()
            .messages
            .unwrap_or_default()
    }

    async fn holds(&self, behaviour: &str) -> bool {
        let (source, dlq) = (&self.source, &self.dlq);
        match behaviour {
            "entries-fail-alone" => self.send(dlq, &[("fine", ""), ("\u{1}", "")]).await == Ok(1),
            "batch-size-limit" => self
                .send(dlq, &[(&*"x".repeat(600_000), ""); 2])
                .await
                .is_err(),
            "receives-count-and-hide" => {
                self.send(dlq, &[("a", "")]).await.unwrap();
                let (first, hidden) = (self.receive(dlq, 8).await, self.receive(dlq, 8).await);
                tokio::time::sleep(Duration::from_secs(8)).await;
                let again = self.receive(dlq, 2).await.remove(0);
                hidden.is_empty()
                    && again.receipt_handle != first[0].receipt_handle
                    && again.attributes.unwrap()
                        [&MessageSystemAttributeName::ApproximateReceiveCount]
                        == "2"
            }
            "dead-letters-keep-id" | "dead-letters-name-source" => {
                self.send(source, &[("a", "")]).await.unwrap();
                let first = self.receive(source, 1).await.remove(0);
                tokio::time::sleep(Duration::from_secs(2)).await;
                let (moved, dead) = (
                    self.receive(source, 1).await.is_empty(),
                    self.receive(dlq, 1).await.remove(0),
                );
                moved
                    && dead.message_id == first.message_id
                    && (behaviour.ends_with("id")
                        || dead
                            .attributes
                            .unwrap()
                            .contains_key(&MessageSystemAttributeName::DeadLetterQueueSourceArn))
            }
            "dlq-lists-sources" => self
                .sqs
                .list_dead_letter_source_queues()
                .queue_url(dlq)
                .send()
                .boxed()
                .await
                .is_ok_and(|answer| answer.queue_urls.len() == 1),
            "fifo-discards-repeats" => {
                self.send(dlq, &[("a", "same"), ("b", "same")]).await == Ok(2)
                    && self.receive(dlq, 5).await.len() == 1
            }
            "fifo-group-blocks" => {
                let ids: Vec<String> = (0..12).map(|n| n.to_string()).collect();
                for chunk in ids.chunks(10) {
                    self.send(
                        dlq,
                        &chunk.iter().map(|id| (&**id, &**id)).collect::<Vec<_>>(),
                    )
                    .await
                    .unwrap();
                }
                let first = self.receive(dlq, 30).await;
                let number = |message: &aws_sdk_sqs::types::Message| {
                    message.attributes.as_ref().unwrap()
                        [&MessageSystemAttributeName::SequenceNumber]
                        .parse::<u128>()
                        .unwrap()
                };
                first.len() == 10
                    && first.is_sorted_by(|a, b| number(a) < number(b))
                    && self.receive(dlq, 30).await.is_empty()
            }
            _ => {
                self.redrive_is_exact(behaviour == "trace-header-survives")
                    .await
            }
        }
    }

    async fn redrive_is_exact(&self, with_trace: bool) -> bool {
        let (dir, actor, fifo) = (scratch(), operator(), self.dlq.ends_with(".fifo"));
        let engine = Engine::open(Config::default(), dir.path(), Some(self.sdk.clone())).unwrap();
        let attributes = [
            ("a", "Binary.png", "AP8="),
            ("b", "Number.int", "7"),
            ("c", "String", "Zoë"),
        ]
        .map(|(name, kind, value)| (name.into(), Attribute::new(kind, value)));
        let message = |n| Message {
            body: format!("{{\"n\": {n}}}\r\n"),
            attributes: attributes.clone().into(),
            group: fifo.then(|| "g".into()),
            trace_header: with_trace.then(|| "Root=1-5759e988-bd862e3fe1be46a994272793".into()),
            ..Message::default()
        };
        let sent: Vec<Message> = (0..9).map(message).collect();
        let run = async |id| {
            engine
                .wait(
                    &actor,
                    engine
                        .confirm(&actor, id, Confirmation::default())
                        .await
                        .unwrap()
                        .id,
                    |_| {},
                )
                .await
                .unwrap()
        };
        run(engine
            .preview_send(
                &actor,
                Request::new(Kind::Send, &self.dlq.as_str().into()),
                sent.clone(),
            )
            .await
            .unwrap()
            .id)
        .await;
        let job = run(engine
            .preview(
                &actor,
                Request {
                    to: Some(self.source.clone()),
                    ..request(Kind::Redrive, &self.dlq, Selection::All)
                },
            )
            .await
            .unwrap()
            .id)
        .await;
        Engine::scanned(
            engine
                .scan(
                    &actor,
                    &self.source.as_str().into(),
                    ScanOptions {
                        live: true,
                        sample: None,
                    },
                )
                .await
                .unwrap(),
        )
        .await
        .unwrap();
        let mut arrived = messages(&engine, &self.source, Place::Queue).await.unwrap();
        arrived.sort_by_key(|message| (!fifo).then(|| message.body.clone()));
        let content = |m: &Message| {
            (
                m.body.clone(),
                m.attributes.clone(),
                m.group.clone(),
                m.trace_header.clone(),
            )
        };
        job.counts.done == 9 && arrived.iter().map(content).eq(sent.iter().map(content))
    }
}

#[tokio::test]
async fn sqs_behaves_as_nixie_expects() {
    let sdk = match std::env::var("NIXIE_CONTRACT") {
        Ok(_) => {
            let http = aws_smithy_http_client::Builder::new()
                .tls_provider(Provider::Rustls(CryptoMode::Ring))
                .build_https();
            aws_config::defaults(aws_config::BehaviorVersion::latest())
                .http_client(http)
                .load()
                .await
        }
        Err(_) => sandbox::Sandbox::new(1).sdk_config(),
    };
    let behaviours = [
        "entries-fail-alone",
        "batch-size-limit",
        "receives-count-and-hide",
        "dead-letters-keep-id",
        "dead-letters-name-source",
        "dlq-lists-sources",
        "fifo-discards-repeats",
        "fifo-group-blocks",
        "redrive-is-exact",
        "fifo-redrive-is-exact",
        "trace-header-survives",
    ];
    let skipped = std::env::var("NIXIE_CONTRACT_SKIP").unwrap_or_default();
    let check = async |behaviour: &'static str| {
        let suffix = if behaviour.starts_with("fifo") {
            ".fifo"
        } else {
            ""
        };
        // Some checks have Nixie read the source, which it does only with receives to spare.
        let reads_source = behaviour.contains("redrive") || behaviour.starts_with("trace");
        let pair = Pair::make(&sdk, suffix, if reads_source { 5 } else { 1 }).await;
        let holds = std::panic::AssertUnwindSafe(pair.holds(behaviour).boxed_local())
            .catch_unwind()
            .await;
        for url in [&pair.source, &pair.dlq] {
            pair.sqs
                .delete_queue()
                .queue_url(url)
                .send()
                .boxed()
                .await
                .unwrap();
        }
        (!holds.unwrap_or(false)).then_some(behaviour)
    };
    let checks = behaviours
        .into_iter()
        .filter(|behaviour| !skipped.split(',').any(|name| name == *behaviour))
        .map(check);
    assert_eq!(
        futures::future::join_all(checks)
            .await
            .into_iter()
            .flatten()
            .collect::<Vec<_>>(),
        [""; 0],
        "these behaviours differ"
    );
}
