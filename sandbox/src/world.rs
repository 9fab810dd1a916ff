//! Everything in the simulated account.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    Content, Faults, Queue, Stored, Subscription,
    cloudwatch::Metrics,
    consumer::{Function, Trigger},
    control::Timeline,
    logs::{LogGroup, Query},
    sqs::MoveTask,
};

pub const ACCOUNT: &str = "000000000000";
pub const REGION: &str = "eu-west-1";

pub fn queue_arn(name: &str) -> String {
    format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{name}")
}

pub fn function_arn(name: &str) -> String {
    format!("arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}")
}

pub fn topic_arn(name: &str) -> String {
    format!("arn:aws:sns:{REGION}:{ACCOUNT}:{name}")
}

/// The name at the end of a queue's URL or ARN.
pub(crate) fn last_part(address: &str) -> &str {
    address.rsplit(['/', ':']).next().unwrap_or_default()
}

pub struct Recorded {
    pub id: String,
    pub content: Content,
    pub sent_at: i64,
    pub first_received_at: Option<i64>,
    pub receives: u32,
    /// The name of the queue that dead-lettered it.
    pub source: Option<String>,
}

type Producer = Box<dyn FnMut(&mut World) + Send>;

#[derive(Default)]
pub struct World {
    /// Milliseconds since the epoch. History is made by setting it back and ticking.
    pub now: i64,
    pub rng: fastrand::Rng,
    pub faults: Faults,
    pub queues: BTreeMap<String, Queue>,
    pub functions: BTreeMap<String, Function>,
    pub triggers: Vec<Trigger>,
    pub subscriptions: Vec<Subscription>,
    /// Names of the queues that a CloudWatch alarm watches.
    pub alarms: Vec<String>,
    /// Runs at each tick.
    pub producer: Option<Producer>,
    /// Whether queues remember their arrivals, and `trail` is kept.
    pub keeps_ledger: bool,
    /// When, to which message id, and what happened: each delivery and each use of a handle.
    pub trail: Vec<(i64, String, String)>,
    /// API calls served, by action.
    pub calls: BTreeMap<String, u64>,
    /// The access keys that calls were signed with.
    pub signers: BTreeSet<String>,
    /// S3's objects, by `bucket/key`.
    pub objects: BTreeMap<String, Vec<u8>>,
    pub insights: Vec<Query>,
    pub(crate) endpoint: String,
    pub(crate) log_groups: BTreeMap<String, LogGroup>,
    pub(crate) metrics: Metrics,
    pub(crate) move_tasks: Vec<MoveTask>,
    pub(crate) timeline: Timeline,
    pub(crate) quota_use: HashMap<(String, String), (i64, u32)>,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            endpoint: "http://127.0.0.1:9".into(),
            ..Self::default()
        }
    }

    pub fn uuid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.rng.u128(..).to_le_bytes())
            .into_uuid()
            .to_string()
    }

    pub(crate) fn note(&mut self, id: &str, what: std::fmt::Arguments) {
        if self.keeps_ledger {
            self.trail.push((self.now, id.into(), what.to_string()));
        }
    }

    pub fn chance(&mut self, of: f64) -> bool {
        of > 0.0 && self.rng.f64() < of
    }

    pub fn create_queue(&mut self, name: &str, attributes: &[(&str, &str)]) -> &mut Queue {
        let created = (self.now / 1000).to_string();
        let defaults = [
            ("VisibilityTimeout", "30"),
            ("MessageRetentionPeriod", "345600"),
            ("MaximumMessageSize", "1048576"),
            ("DelaySeconds", "0"),
            ("ReceiveMessageWaitTimeSeconds", "0"),
            ("CreatedTimestamp", &created),
        ];
        self.queues.entry(name.into()).or_insert_with(|| {
            let mut queue = Queue::new(name);
            let fifo = queue.fifo.then_some(("FifoQueue", "true"));
            let all = defaults.iter().chain(&fifo).chain(attributes);
            queue.attributes = all
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect();
            queue
        })
    }

    /// A queue and the DLQ that its redrive policy names.
    pub fn create_pair(&mut self, source: &str, dlq: &str, max_receives: u32) -> &mut Queue {
        self.create_queue(dlq, &[("MessageRetentionPeriod", "1209600")]);
        let policy =
            json!({"deadLetterTargetArn": queue_arn(dlq), "maxReceiveCount": max_receives})
                .to_string();
        self.create_queue(source, &[("RedrivePolicy", &policy)])
    }

    /// # Panics
    /// If there is no such queue.
    pub fn queue(&mut self, name: &str) -> &mut Queue {
        let queue = self
            .queues
            .get_mut(name)
            .unwrap_or_else(|| panic!("the sandbox has no queue {name}"));
        queue.advance(self.now);
        queue
    }

    /// Adds a message with no validation or deduplication, and returns its id.
    pub fn send(&mut self, queue: &str, content: Content) -> String {
        self.add(queue, content, None, 0)
    }

    pub(crate) fn add(
        &mut self,
        name: &str,
        content: Content,
        deduplication_id: Option<String>,
        delay: i64,
    ) -> String {
        let (id, now, keeps_ledger) = (self.uuid(), self.now, self.keeps_ledger);
        let message = Stored {
            id: id.clone(),
            content: Arc::new(content),
            sent_at: now,
            deduplication_id,
            hidden_until: (delay > 0).then_some(now + delay * 1000),
            delayed: delay > 0,
            ..Stored::default()
        };
        let queue = self.queue(name);
        if keeps_ledger {
            queue.arrivals.push(message.clone());
        }
        queue.push(message);
        self.metrics.add("NumberOfMessagesSent", name, now, 1.0);
        id
    }

    /// Puts a message straight into `source`'s DLQ, as if it had used up its receives, and returns its id.
    pub fn dead_letter(&mut self, source: &str, content: Content) -> String {
        let (id, sent_at) = (self.uuid(), self.now);
        let receives = self.redrive_policy(source).map_or(1, |(_, most)| most);
        self.bury(
            source,
            Stored {
                id: id.clone(),
                content: Arc::new(content),
                sent_at,
                first_received_at: Some(sent_at),
                receives,
                ..Stored::default()
            },
        );
        id
    }

    /// Puts a message that was recorded elsewhere into a queue, with the id, times and count that it had there.
    pub fn plant(&mut self, queue: &str, recorded: Recorded) {
        self.queue(queue).push(Stored {
            id: recorded.id,
            content: Arc::new(recorded.content),
            sent_at: recorded.sent_at,
            first_received_at: recorded.first_received_at,
            receives: recorded.receives,
            source: recorded.source.as_deref().map(queue_arn),
            ..Stored::default()
        });
    }

    /// Dead-letters all that a queue holds, as a consumer that fails at once would.
    pub fn bounce(&mut self, source: &str) {
        let all: Vec<u64> = self.queue(source).messages.keys().copied().collect();
        for seq in all {
            if let Some(message) = self.queue(source).remove(seq) {
                self.bury(source, message);
            }
        }
    }

    pub(crate) fn redrive_policy(&self, name: &str) -> Option<(String, u32)> {
        let policy: Value =
            serde_json::from_str(self.queues.get(name)?.attributes.get("RedrivePolicy")?).ok()?;
        let most = &policy["maxReceiveCount"];
        let most = most
            .as_u64()
            .or_else(|| most.as_str()?.parse().ok())
            .unwrap_or(10);
        let dlq = last_part(policy["deadLetterTargetArn"].as_str()?);
        self.queues
            .contains_key(dlq)
            .then(|| (dlq.to_owned(), most as u32))
    }

    fn bury(&mut self, source: &str, mut message: Stored) {
        let (dlq, _) = self
            .redrive_policy(source)
            .expect("only a queue with a DLQ dead-letters");
        let now = self.now;
        let dlq = self.queue(&dlq);
        if dlq.fifo {
            message.sent_at = now;
            message.deduplication_id = Some(message.id.clone());
        }
        dlq.push(Stored {
            source: Some(queue_arn(source)),
            hidden_until: None,
            delayed: false,
            ..message
        });
    }

    /// Hands out up to `most` messages with their sequence numbers, and dead-letters those out of receives.
    pub fn receive(&mut self, name: &str, most: usize, visibility: i64) -> Vec<(u64, Stored)> {
        let (now, limit) = (
            self.now,
            self.redrive_policy(name).map_or(u32::MAX, |(_, most)| most),
        );
        let mut batch = loop {
            let queue = self.queue(name);
            let batch = queue.next_batch(most);
            let spent: Vec<u64> = batch
                .iter()
                .copied()
                .filter(|seq| queue.messages[seq].receives >= limit)
                .collect();
            if spent.is_empty() {
                break batch;
            }
            for message in spent
                .into_iter()
                .filter_map(|seq| queue.remove(seq))
                .collect::<Vec<_>>()
            {
                self.bury(name, message);
            }
        };
        if batch.len() < most
            && !self.queues[name].fifo
            && self.chance(self.faults.duplicate_delivery)
        {
            batch.extend(self.queues[name].any_in_flight(self.rng.usize(..)));
        }
        let queue = self.queue(name);
        let mut received = Vec::with_capacity(batch.len());
        for seq in batch {
            queue.hide(seq, Some(now + visibility * 1000));
            if let Some(message) = queue.messages.get_mut(&seq) {
                message.receives += 1;
                message.first_received_at.get_or_insert(now);
                received.push((seq, message.clone()));
            }
        }
        for (_, message) in &received {
            self.note(
                &message.id,
                format_args!(
                    "handed out for {visibility} s under handle {}",
                    message.receives
                ),
            );
        }
        self.metrics
            .add("NumberOfMessagesReceived", name, now, received.len() as f64);
        received
    }

    pub fn delete(&mut self, name: &str, seq: u64) {
        if self.queue(name).remove(seq).is_some() {
            self.metrics
                .add("NumberOfMessagesDeleted", name, self.now, 1.0);
        }
    }

    /// One step of the account's own life: producers send, consumers poll, move tasks move, metrics are taken.
    pub fn tick(&mut self) {
        if let Some(mut producer) = self.producer.take() {
            producer(self);
            self.producer = Some(producer);
        }
        self.run_triggers();
        self.run_move_tasks();
        self.sample_metrics();
    }

    /// Replays the last `seconds`, one tick every `step` seconds.
    pub fn live_through(&mut self, seconds: i64, step: usize) {
        let present = self.now;
        for ago in (1..=seconds).rev().step_by(step) {
            self.now = present - ago * 1000;
            self.tick();
        }
        self.now = present;
    }
}
