//! Scans, and what they explain.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Address, Answer, Doubt, Error, Invocation, Item, Message, Place, Time, vocabulary, words,
};

/// How much of a queue a sweep saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub seen: u64,
    /// From SQS's approximate counters.
    pub expected: u64,
    pub complete: bool,
    /// Why it is not complete.
    pub reason: Option<String>,
    /// Set when the reason is one of SQS's limits, which only custody gets past.
    #[serde(default)]
    pub limit: Option<ReadLimit>,
    #[schema(value_type = String, format = DateTime)]
    pub read_at: Time,
}

vocabulary! {
    pub enum ReadLimit { DeepGroup, InFlight }
}

impl ReadLimit {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::DeepGroup => "a FIFO queue shows at most the first ten of each group",
            Self::InFlight => "SQS lets only about 120,000 messages be read at once",
        }
    }
}

impl std::fmt::Display for Coverage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} of about {}",
            words::count(self.seen),
            words::count(self.expected)
        )?;
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, ": {reason}"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ScanProgress {
    pub seen: u64,
    pub expected: u64,
    pub waiting_for: Option<&'static str>,
    /// Nobody asked for it: a job is checking for messages that came back.
    pub in_background: bool,
    /// Set once it has ended.
    pub result: Option<Result<Coverage, Error>>,
}

vocabulary! {
    /// Strongest first.
    #[derive(Default)]
    pub enum Evidence {
        /// The message carries its error.
        Stated,
        /// An invocation's lines name the message, or quote from it.
        Logged,
        /// No line ties it to an error, and only one fits the times of its tries.
        Likely,
        #[default]
        None,
    }
}

impl Evidence {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Stated => "The message carries this error itself.",
            Self::Logged => "The consumer's logs name this message, or quote from it.",
            Self::Likely => {
                "A guess: no log line ties the two, but it is the only error that fits this message's tries."
            }
            Self::None => {
                "Nothing says why it failed, so it is grouped by the shape of its payload."
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Note {
    pub text: String,
    pub owner: String,
    #[schema(read_only)]
    pub author: String,
    /// Counts its changes. Send back the one that you read, or 0 if there was no note, and a newer note is not
    /// overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 4294967295u32)]
    pub revision: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Cause {
    pub id: String,
    /// May hold customers' data.
    pub title: String,
    /// Safe for alerts and viewers.
    pub error_type: String,
    pub count: u64,
    /// The kind that most of its messages have.
    pub evidence: Evidence,
    /// How many are here on likely evidence alone.
    pub guessed: u64,
    /// How many only shared a batch with the culprit.
    pub bystanders: u64,
    #[schema(value_type = String, format = DateTime)]
    pub first_seen: Time,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Time,
    /// Counts by time sent, over the whole list's span.
    pub trend: Vec<u64>,
    /// First met after earlier scans of this queue, within the last day.
    pub new: bool,
    /// A message's id.
    pub example: String,
    pub note: Option<Note>,
    /// False for messages whose cause is unknown because their consumer's logs were not read.
    pub logs_read: bool,
    /// For unexplained messages: the errors that were logged while they were being tried.
    pub meanwhile: Vec<Meanwhile>,
}

impl Cause {
    /// `logged`, `likely` or `logged, 3 of them guessed`.
    pub fn basis(&self) -> String {
        match self.guessed {
            _ if !self.logs_read => "not read".into(),
            guessed if guessed == 0 || guessed == self.count => self.evidence.to_string(),
            guessed => format!(
                "{}, {} of them guessed",
                self.evidence,
                words::count(guessed)
            ),
        }
    }
}

/// An error that was tied to no message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Meanwhile {
    pub title: String,
    /// How many times it was logged.
    pub count: u64,
}

/// Payloads that a search could not look into.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub count: u64,
    /// Why some could not be fetched from S3.
    pub from_s3: Option<Error>,
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} could not be read, and may match too. ",
            words::plural(self.count, "payload")
        )?;
        match &self.from_s3 {
            Some(error) => write!(f, "{error}"),
            None => write!(
                f,
                "Such a payload is encrypted, damaged or past a limit of decoding."
            ),
        }
    }
}

vocabulary! {
    /// What a body is wrapped in.
    pub enum Layer {
        Sns, Eventbridge, S3Event, LambdaDestination, LambdaAsync, StreamFailure, JsonString, Base64, Gzip, S3Pointer,
        Celery, Dramatiq, Nservicebus, Rebus, Protobuf, Binary,
    }
}

impl Layer {
    pub fn label(self) -> &'static str {
        match self {
            Self::Sns => "SNS envelope",
            Self::Eventbridge => "EventBridge event",
            Self::S3Event => "S3 event",
            Self::LambdaDestination => "Lambda failure record",
            Self::LambdaAsync => "Lambda asynchronous event",
            Self::StreamFailure => "Stream failure record",
            Self::JsonString => "JSON in a string",
            Self::Base64 => "base64",
            Self::Gzip => "gzip",
            Self::S3Pointer => "Pointer to a payload in S3",
            Self::Celery => "Celery task",
            Self::Dramatiq => "Dramatiq message",
            Self::Nservicebus => "NServiceBus message",
            Self::Rebus => "Rebus message",
            Self::Protobuf => "protobuf, shown by field number",
            Self::Binary => "binary, shown as the text in it",
        }
    }

    pub fn is_framework(self) -> bool {
        matches!(
            self,
            Self::Celery | Self::Dramatiq | Self::Nservicebus | Self::Rebus
        )
    }
}

/// One try at a message, from the logs.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// A function's name, or a worker's log group.
    pub consumer: Arc<str>,
    pub invocation: Arc<Invocation>,
    /// What went wrong for this message, or for its batch.
    pub error: Option<Arc<str>>,
    /// The batch failed on another message.
    pub bystander: bool,
    /// Something failed then that may have been this message.
    pub is_suspect: bool,
}

/// One line of a list of messages.
#[derive(Clone, Debug)]
pub struct Line {
    pub id: String,
    pub sent_at: Time,
    pub group: Option<String>,
    pub summary: String,
    pub columns: Vec<String>,
    /// Its cause is a guess.
    pub guessed: bool,
    pub duplicate: bool,
    pub bystander: bool,
    pub came_back: bool,
}

/// A value, how many messages have it, and the search term that finds them.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    pub label: String,
    pub count: u64,
    pub term: String,
}

/// Counts by time sent, in equal steps.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    pub start: Time,
    pub step_ms: i64,
    pub counts: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct ListQuery {
    pub search: String,
    /// Narrows the list, but not the causes beside it.
    pub cause: Option<String>,
    pub columns: Vec<String>,
    /// `source`, `group`, `shape`, `task`, a path or `attr.NAME`.
    pub breakdown: Option<String>,
    pub newest_first: bool,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// None for custody and the archive, which are always whole.
    pub coverage: Option<Coverage>,
    pub total: u64,
    pub matching: u64,
    pub duplicates: u64,
    pub lines: Vec<Line>,
    pub causes: Vec<Cause>,
    pub breakdown: Vec<Share>,
    pub histogram: Histogram,
    pub oldest: Option<Time>,
    /// The logs are still being read, so causes may change.
    pub explaining: bool,
    /// Why evidence is missing or partial.
    pub gaps: Vec<String>,
    pub unreadable: Option<Unreadable>,
    /// Some of its messages are a task framework's.
    pub has_tasks: bool,
    /// Why more messages may match, those about the scan first.
    pub doubts: Vec<Doubt>,
}

impl Listing {
    /// How many match the search, whichever cause is chosen.
    pub fn answer(&self) -> Answer<u64> {
        let count = self.causes.iter().map(|cause| cause.count).sum();
        match self.doubts.first() {
            _ if count > 0 => Answer::Yes(count),
            Some(doubt) => Answer::Unknown(doubt.explained()),
            None => Answer::No,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Detail {
    pub message: Message,
    pub layers: Vec<Layer>,
    pub payload: String,
    /// Why decoding stopped short.
    pub undecoded: Option<String>,
    pub evidence: Evidence,
    pub cause: Option<String>,
    pub error: Option<String>,
    pub trace: Option<String>,
    /// Whether its consumer's logs were read, if it needs them.
    pub logs_read: bool,
    /// If it is unexplained: the errors that were logged while it was being tried.
    pub meanwhile: Vec<Meanwhile>,
    pub bystander: bool,
    pub attempts: Vec<Attempt>,
    /// The sends by Nixie that led to this message, oldest first.
    pub history: Vec<Item>,
    pub removal: Option<crate::Removal>,
    /// The same message in the team's own log tool.
    pub logs_link: Option<String>,
    /// A logging line that would give evidence.
    pub logging_hint: Option<String>,
}

/// One message and why it failed, as the command line and the API give it.
#[derive(Serialize, ToSchema)]
pub struct Explained {
    pub message: Message,
    /// The envelopes around the payload, outermost first.
    pub layers: Vec<Layer>,
    pub payload: String,
    /// The id of its cause.
    pub cause: Option<String>,
    pub evidence: Evidence,
    pub error: Option<String>,
    /// False when its cause is unknown because its consumer's logs were not read.
    pub logs_read: bool,
    /// If it is unexplained: the errors that were logged while it was being tried.
    pub meanwhile: Vec<Meanwhile>,
    /// Its batch failed on another message.
    pub bystander: bool,
    pub attempts: Vec<Invocation>,
    /// The sends by Nixie that led to this message, oldest first.
    pub history: Vec<Item>,
}

impl From<Detail> for Explained {
    fn from(detail: Detail) -> Self {
        let invocation = |attempt: Attempt| Arc::unwrap_or_clone(attempt.invocation);
        Self {
            message: detail.message,
            layers: detail.layers,
            payload: detail.payload,
            cause: detail.cause,
            evidence: detail.evidence,
            error: detail.error,
            logs_read: detail.logs_read,
            meanwhile: detail.meanwhile,
            bystander: detail.bystander,
            attempts: detail.attempts.into_iter().map(invocation).collect(),
            history: detail.history,
        }
    }
}

/// A match from a search of every DLQ.
#[derive(Serialize, ToSchema)]
pub struct Found {
    pub account: String,
    pub queue: String,
    pub place: Place,
    #[serde(flatten)]
    pub message: Message,
}

impl Found {
    pub fn new(at: &Address, place: Place, message: Message) -> Self {
        Self {
            account: at.account.clone().unwrap_or_default(),
            queue: at.name.clone(),
            place,
            message,
        }
    }
}

/// A JSON value with every key and digit as written.
#[derive(Clone, Debug)]
pub struct Node {
    pub key: Option<String>,
    pub path: String,
    pub value: NodeValue,
}

#[derive(Clone, Debug)]
pub enum NodeValue {
    Scalar(String),
    Object(Vec<Node>),
    Array(Vec<Node>),
}
