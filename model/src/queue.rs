//! Queues, and what is wired to them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Time, vocabulary};

/// The resource name at the end of a queue's or topic's ARN, or of a queue's URL.
pub fn short_name(address: &str) -> &str {
    address
        .trim_end_matches('/')
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default()
}

/// A function's name, from its name or its ARN, with any alias or version left off.
pub fn function_name(arn: &str) -> &str {
    arn.rsplit(":function:")
        .next()
        .and_then(|rest| rest.split(':').next())
        .unwrap_or_default()
}

/// How a person names a queue or function: the account matters only when there are several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub account: Option<String>,
    pub name: String,
}

impl From<&str> for Address {
    fn from(name: &str) -> Self {
        Self {
            account: None,
            name: name.into(),
        }
    }
}

/// SQS's approximate counters, which can trail by a minute or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
}

impl Depth {
    /// Unlike `visible`, this does not dip while Nixie holds messages.
    pub fn total(self) -> u64 {
        self.visible + self.in_flight + self.delayed
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RedrivePolicy {
    pub dlq_arn: String,
    pub max_receives: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub name: String,
    pub url: String,
    /// Empty, like the counters and settings, until the queue has been read.
    pub arn: String,
    pub read_at: Option<Time>,
    /// Why the latest read failed. Any counters are then older ones.
    pub problem: Option<Error>,
    pub depth: Depth,
    /// Durations are in seconds.
    pub visibility_timeout: i64,
    pub retention: i64,
    pub delay: i64,
    pub receive_wait: i64,
    pub max_message_bytes: usize,
    pub content_deduplication: bool,
    pub encryption: Option<String>,
    pub redrive_policy: Option<RedrivePolicy>,
    pub access_policy: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// Totals over the last hour, oldest first.
    pub recent: Vec<(Time, u64)>,
    /// When messages were last seen to arrive. `recent` is too coarse to show a dip and a rise within a minute.
    pub grew_at: Option<Time>,
    /// When the oldest message arrived, from CloudWatch. In a DLQ that is when it was moved there.
    pub oldest_since: Option<Time>,
}

impl Queue {
    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }

    pub fn dlq_name(&self) -> Option<&str> {
        self.redrive_policy
            .as_ref()
            .map(|policy| short_name(&policy.dlq_arn))
    }

    /// Whether neither a reading nor a failure has come back yet.
    pub fn is_awaited(&self) -> bool {
        self.read_at.is_none() && self.problem.is_none()
    }

    pub fn last_grew_at(&self) -> Option<Time> {
        let latest_rise = self.recent.windows(2).rfind(|pair| pair[1].1 > pair[0].1);
        let sampled = latest_rise.map(|pair| pair[1].0);
        sampled.max(self.grew_at)
    }

    /// How much the total changed over about the last `seconds`, and over how many seconds that was seen.
    pub fn change(&self, seconds: i64) -> Option<(i64, i64)> {
        let &(end, last) = self.recent.last()?;
        let &(start, first) = self
            .recent
            .iter()
            .find(|(at, _)| (end - *at).num_seconds() <= seconds)?;
        Some((last as i64 - first as i64, (end - start).num_seconds()))
            .filter(|(_, span)| *span > 0)
    }
}

/// A Lambda event source mapping.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trigger {
    pub id: String,
    pub queue_arn: String,
    /// With its alias or version, if it has one.
    pub function_arn: String,
    pub batch_size: i32,
    pub window: i64,
    pub state: String,
    pub partial_responses: bool,
    pub max_concurrency: Option<i32>,
    pub filters: Vec<String>,
    /// It has filter criteria that are encrypted, and so not listed.
    pub hidden_filters: bool,
}

impl Trigger {
    pub fn function(&self) -> &str {
        function_name(&self.function_arn)
    }

    pub fn is_enabled(&self) -> bool {
        !self.state.starts_with("Disabl")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub arn: String,
    pub runtime: Option<String>,
    pub timeout: i64,
    pub memory_mb: i32,
    pub log_group: String,
    pub modified_at: Option<Time>,
    /// The outer `None` means that it could not be read.
    pub reserved_concurrency: Option<Option<i32>>,
    /// Where failed asynchronous events go: the DLQ and any on-failure destinations.
    pub failure_targets: Vec<String>,
    pub destinations_known: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub arn: String,
    pub topic_arn: String,
    /// A queue's or a function's ARN.
    pub endpoint: String,
    pub raw: bool,
    pub filter_policy: Option<String>,
    pub dlq_arn: Option<String>,
}

vocabulary! {
    /// What says that a queue is a dead-letter queue.
    pub enum DlqBasis { RedrivePolicy, Function, Subscription, Configuration, Name }
}

vocabulary! {
    /// A part of the picture that can be dark while the rest works.
    pub enum Panel { Queues, Triggers, Functions, Subscriptions, Metrics, Tags }
}

/// One queue's neighbours.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub dlq_basis: Option<DlqBasis>,
    /// Queues whose redrive policy names this one, and the one that the configuration names.
    pub sources: Vec<String>,
    /// Where the configuration says that messages which state no source came from.
    pub configured_source: Option<String>,
    /// Functions, by name, and subscriptions that put their failures here.
    pub failing_functions: Vec<String>,
    pub failing_subscriptions: Vec<Subscription>,
    pub feeds: Vec<Subscription>,
    pub triggers: Vec<Trigger>,
    /// Container workers' log groups.
    pub worker_logs: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct AccountLabel {
    pub name: String,
    pub id: Option<String>,
    pub region: Option<String>,
    pub production: bool,
}

/// What is known of one account and region. Pages read this, never AWS.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub account: AccountLabel,
    pub listed_at: Option<Time>,
    /// When triggers, functions and subscriptions were last all asked for.
    pub wired_at: Option<Time>,
    pub queues: BTreeMap<String, Arc<Queue>>,
    pub triggers: Arc<Vec<Trigger>>,
    /// By name, and by `name:qualifier` where a trigger names an alias or version.
    pub functions: Arc<BTreeMap<String, Function>>,
    pub subscriptions: Arc<Vec<Subscription>>,
    pub problems: BTreeMap<Panel, Error>,
    pub links: HashMap<String, Arc<Links>>,
}

impl Snapshot {
    /// Whether every queue and all the wiring have been asked for, and have answered or failed.
    pub fn is_surveyed(&self) -> bool {
        self.listed_at.is_some()
            && self.wired_at.is_some()
            && !self.queues.values().any(|queue| queue.is_awaited())
    }

    /// Why it is not known which queues there are. Tags count only where the account is filtered by them.
    pub fn listing_problem(&self) -> Option<&Error> {
        let unlisted = self.problems.get(&Panel::Queues);
        unlisted.or(self.problems.get(&Panel::Tags))
    }

    pub fn links(&self, queue: &str) -> Arc<Links> {
        self.links.get(queue).cloned().unwrap_or_default()
    }

    pub fn function(&self, arn: &str) -> Option<&Function> {
        let qualified = arn.rsplit(":function:").next()?;
        self.functions
            .get(qualified)
            .or_else(|| self.functions.get(function_name(arn)))
    }
}

/// A queue as the command line and the API list it. Counts are null when it could not be read.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct QueueSummary {
    pub name: String,
    pub account: String,
    pub arn: Option<String>,
    pub visible: Option<u64>,
    pub in_flight: Option<u64>,
    pub delayed: Option<u64>,
    pub dead_letter_queue: Option<String>,
    pub is_dlq: bool,
    pub sources: Vec<String>,
    pub consumers: Vec<String>,
    /// Messages that Nixie took out of this queue and keeps.
    pub in_custody: u64,
    /// Its state in words, such as `waiting; trigger paused`. Trends need a server that has been watching.
    pub verdict: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub read_at: Option<Time>,
    pub error: Option<String>,
}

/// An SQS move task, whoever started it.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct MoveTask {
    /// Only a running task has one.
    #[serde(skip)]
    pub handle: Option<String>,
    /// As SQS words it, such as `RUNNING`.
    pub status: String,
    /// Null when each message goes to its own source.
    pub destination: Option<String>,
    pub moved: u64,
    pub total: Option<u64>,
    pub failure: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
}

impl MoveTask {
    pub fn is_running(&self) -> bool {
        self.status == "RUNNING"
    }
}
