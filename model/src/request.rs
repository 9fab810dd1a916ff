//! What an operator asks a job to do.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Address, Attribute, vocabulary};

vocabulary! {
    #[derive(Default)]
    pub enum Kind {
        #[default]
        Redrive,
        Delete,
        /// From the archive back into the queue.
        Restore,
        /// From the queue into custody.
        Take,
        /// From custody back into the queue.
        PutBack,
        Copy,
        Import,
        Send,
        /// Out of the archive or custody, for good.
        Erase,
        Purge,
        MoveTask,
        Trigger,
    }
}

impl Kind {
    pub fn sends(self) -> bool {
        matches!(
            self,
            Self::Redrive | Self::Restore | Self::PutBack | Self::Copy | Self::Import | Self::Send
        )
    }

    /// Whether it acts on a selection of known messages.
    pub fn selects(self) -> bool {
        matches!(
            self,
            Self::Redrive
                | Self::Delete
                | Self::Restore
                | Self::Take
                | Self::PutBack
                | Self::Copy
                | Self::Erase
        )
    }

    /// Whether what it sends is meant to be processed.
    pub fn feeds_consumer(self) -> bool {
        matches!(
            self,
            Self::Redrive | Self::Copy | Self::Import | Self::Send | Self::MoveTask
        )
    }

    /// None for a kind that can work from more than one.
    pub fn only_place(self) -> Option<Place> {
        match self {
            Self::Redrive | Self::Delete | Self::Copy | Self::Erase => None,
            Self::Restore => Some(Place::Archive),
            Self::PutBack => Some(Place::Custody),
            _ => Some(Place::Queue),
        }
    }

    /// Whether it has a result for each message.
    pub fn has_items(self) -> bool {
        !matches!(self, Self::Purge | Self::MoveTask | Self::Trigger)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Redrive => "Redrive",
            Self::Delete => "Delete",
            Self::Restore => "Restore",
            Self::Take => "Take custody of",
            Self::PutBack => "Put back",
            Self::Copy => "Copy",
            Self::Import => "Import",
            Self::Send => "Send",
            Self::Erase => "Erase",
            Self::Purge => "Purge",
            Self::MoveTask => "Move",
            Self::Trigger => "Change",
        }
    }
}

vocabulary! {
    /// Where a queue's messages can be.
    #[derive(Default)]
    pub enum Place {
        /// In SQS; Nixie lists them from its latest scan.
        #[default]
        Queue,
        Custody,
        Archive,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    All,
    Where(String),
    Ids(Vec<String>),
}

/// Messages a second; `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate(pub Option<NonZeroU32>);

impl Rate {
    pub const MAX: Self = Self(None);
    /// The consumer has just been ill.
    pub const GENTLE: Self = Self(NonZeroU32::new(50));
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(rate) => Ok(Self(Some(rate))),
            _ if text.trim().eq_ignore_ascii_case("max") => Ok(Self::MAX),
            _ => Err(format!(
                "“{text}” is not a rate. Give messages a second, from 1 up, or “max”."
            )),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(rate) => rate.fmt(f),
            None => f.write_str("max"),
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// One change to a message before it is sent. Paths start at the innermost decoded payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    /// `value` is JSON, or else taken as a string. Where it replaces a string, a number or a boolean is a string too.
    Set {
        path: String,
        value: String,
    },
    /// As `set`, whatever type the old value had.
    SetJson {
        path: String,
        value: String,
    },
    Remove(String),
    /// Replaces the decoded payload, and wraps it again in its envelopes.
    Payload(String),
    Attributes(BTreeMap<String, Attribute>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TriggerChange {
    Pause,
    Resume,
    /// The most concurrent invocations, or null to lift the cap.
    Cap(Option<i32>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub kind: Kind,
    pub account: Option<String>,
    pub queue: String,
    #[serde(default)]
    pub from: Place,
    pub selection: Option<Selection>,
    /// A queue's name, URL or ARN, or a function's ARN.
    pub to: Option<String>,
    /// For messages that have no group and go to a FIFO queue.
    pub group: Option<String>,
    /// In seconds.
    pub delay: Option<i32>,
    #[serde(default)]
    pub edits: Vec<Edit>,
    /// Messages a second, or `max`.
    #[schema(value_type = Option<String>, pattern = "^([1-9][0-9]{0,8}|max)$")]
    pub rate: Option<Rate>,
    /// Redrive this many, spread over the causes, and watch them before the rest.
    #[schema(maximum = 1000)]
    pub try_first: Option<u32>,
    /// Go on unasked once the whole sample is seen to be processed.
    #[serde(default)]
    pub auto_continue: bool,
    /// Wait while the destination has more than this many messages.
    #[schema(format = Int64, maximum = 4294967295u32)]
    pub max_backlog: Option<u32>,
    /// Do not pause when messages come back.
    #[serde(default)]
    pub ignore_returns: bool,
    /// Confirms receiving from a queue that has a consumer or a redrive policy.
    #[serde(default)]
    pub live: bool,
    /// Nobody will read the preview, so choose messages during the job's own sweep where that is safe.
    #[serde(default)]
    pub one_pass: bool,
    /// Which of the queue's triggers, when it has several.
    pub function: Option<String>,
    pub trigger: Option<TriggerChange>,
    pub reason: Option<String>,
}

impl Request {
    pub fn new(kind: Kind, queue: &Address) -> Self {
        Self {
            kind,
            account: queue.account.clone(),
            queue: queue.name.clone(),
            ..Self::default()
        }
    }

    /// Whether each message goes to its own source.
    pub fn goes_home(&self) -> bool {
        matches!(self.kind, Kind::Redrive | Kind::MoveTask) && self.to.is_none()
    }

    pub fn address(&self) -> Address {
        Address {
            account: self.account.clone(),
            name: self.queue.clone(),
        }
    }

    /// Whether the job receives from the queue, as against working from Nixie's store.
    pub fn sweeps(&self) -> bool {
        self.from == Place::Queue && matches!(self.kind, Kind::Redrive | Kind::Delete | Kind::Take)
    }
}

/// What can still be chosen when a preview is confirmed.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Confirmation {
    #[schema(value_type = Option<String>, pattern = "^([1-9][0-9]{0,8}|max)$")]
    pub rate: Option<Rate>,
    pub reason: Option<String>,
    /// The queue's name, for what cannot be undone.
    pub typed_name: Option<String>,
    /// Redrive the preview's sample first. Defaults to whether the request asked for one.
    pub try_first: Option<bool>,
    pub auto_continue: bool,
    #[schema(format = Int64, maximum = 4294967295u32)]
    pub max_backlog: Option<u32>,
}

/// The start of a new message, masked, as its preview shows it.
#[derive(Clone, Debug)]
pub struct Excerpt {
    /// Such as `line 2`.
    pub id: String,
    pub body: String,
    pub group: Option<String>,
    /// Their names.
    pub attributes: Vec<String>,
}

impl Excerpt {
    pub fn heading(&self) -> String {
        let mut heading = format!("The body of {}", self.id);
        if let Some(group) = &self.group {
            heading += &format!(", in group {group}");
        }
        if !self.attributes.is_empty() {
            heading += &format!(", with the attributes {}", self.attributes.join(", "));
        }
        heading
    }
}
