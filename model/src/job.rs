//! A job, its preview and its results.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Address, Answer, Edit, Error, Kind, Place, Rate, Request, Time, TriggerChange, Unknown,
    vocabulary, words,
};

/// A number in the store, and a string everywhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId(pub i64);

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::str::FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| Self::unknown(text))
    }
}

impl JobId {
    pub fn unknown(id: impl std::fmt::Display) -> Error {
        crate::ErrorKind::NotFound.error(
            format!("There is no job {id}."),
            "See the list of jobs; an unconfirmed preview lasts an hour.",
        )
    }
}

impl Serialize for JobId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

vocabulary! {
    pub enum JobState {
        /// Not confirmed. Nothing has changed.
        Preview,
        Running,
        /// Its sample is sent, and the rest wait for the result.
        Trying,
        /// Stopped by itself, because messages came back.
        Paused,
        /// Its process, disk, network or credentials gave out.
        Interrupted,
        Cancelled,
        /// Stopped by an error that will not pass by itself.
        Failed,
        /// Ran to the end. Some messages may have failed.
        Finished,
    }
}

vocabulary! {
    pub enum ItemState {
        Waiting,
        /// The copy and the intent are committed; the send may or may not have happened.
        Sending,
        /// Delivered, and not yet known to be deleted.
        Sent,
        /// The copy is committed; the delete may or may not have happened.
        Removing,
        Done,
        Failed,
        NotFound,
    }
}

vocabulary! {
    /// What became of a redriven message.
    pub enum Fate { Processed, CameBack }
}

/// Totals across resumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub done: u64,
    pub failed: u64,
    pub not_found: u64,
    /// Overlaps the others.
    pub maybe_duplicated: u64,
    /// An estimate for a job that drains.
    pub remaining: u64,
    /// Of those done.
    pub processed: u64,
    pub came_back: u64,
}

impl Counts {
    /// Those done that were neither seen processed nor seen to come back.
    pub fn of_unknown_fate(self) -> u64 {
        self.done.saturating_sub(self.processed + self.came_back)
    }
}

/// What following a redrive could and could not see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    /// When Nixie last tried to read the DLQ for returns.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub dlq_read_at: Option<Time>,
    /// Why more may have come back than were counted.
    pub returns_unknown: Option<Unknown>,
    /// Why some are not known to be processed.
    pub processing_unknown: Option<Unknown>,
}

impl Edit {
    /// Without its value, which viewers may not see.
    pub fn summary(&self) -> String {
        match self {
            Self::Set { path, .. } | Self::SetJson { path, .. } => format!("set {path}"),
            Self::Remove(path) => format!("remove {path}"),
            Self::Payload(_) => "replace the payload".into(),
            Self::Attributes(_) => "replace the attributes".into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Route {
    /// A queue's or a function's ARN.
    pub target: String,
    /// Zero when it is not known.
    pub count: u64,
    /// Why there, and in what form.
    pub how: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Preview {
    pub count: u64,
    /// The job takes whatever matches as it goes, so `count` is an estimate.
    pub drains: bool,
    /// The selection came from a partial scan, so more may match.
    pub partial: bool,
    pub routes: Vec<Route>,
    /// Messages that have no known destination, and will stay.
    pub unrouted: u64,
    /// Messages that will stay, for that or any other reason.
    pub unsent: u64,
    /// Its author may change every queue, so a message may go to the target that it names itself.
    pub trusts_named_targets: bool,
    /// How many of the first items make up the sample.
    pub sample: u64,
    /// What could lose or bounce a message.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Job {
    #[serde(rename = "job")]
    #[schema(value_type = String)]
    pub id: JobId,
    pub kind: Kind,
    pub account: String,
    pub queue: String,
    pub state: JobState,
    #[serde(flatten)]
    pub counts: Counts,
    /// False when a partial sweep may have missed messages that match.
    pub complete: bool,
    pub author: String,
    pub reason: Option<String>,
    #[schema(value_type = String)]
    pub rate: Rate,
    /// It waits while its destination has this many messages waiting.
    pub max_backlog: Option<u32>,
    /// What it changes in each message.
    pub edits: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Time>,
    /// The time by which a message that fails again would be back.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub follow_until: Option<Time>,
    pub findings: Findings,
    /// What it is waiting for, or what it found.
    pub status: Option<String>,
    pub error: Option<Error>,
    pub preview: Preview,
    #[serde(skip)]
    pub request: Request,
    #[serde(skip)]
    pub queue_key: String,
    #[serde(skip)]
    pub cancelling: bool,
    /// No account has that name any more, so the queue is looked for in each.
    #[serde(skip)]
    pub account_is_gone: bool,
}

impl Job {
    pub fn address(&self) -> Address {
        Address {
            account: (!self.account_is_gone).then(|| self.account.clone()),
            name: self.queue.clone(),
        }
    }

    pub fn total(&self) -> u64 {
        let Counts {
            done,
            failed,
            not_found,
            remaining,
            ..
        } = self.counts;
        let known = done + failed + not_found + remaining;
        if self.preview.drains && self.state != JobState::Finished {
            known.max(self.preview.count)
        } else {
            known
        }
    }

    /// Whether it is under way, or waits for someone to go on with it or stop it.
    pub fn is_open(&self) -> bool {
        matches!(
            self.state,
            JobState::Running | JobState::Trying | JobState::Paused | JobState::Interrupted
        )
    }

    pub fn can_resume(&self) -> bool {
        let unfinished = self.counts.failed + self.counts.not_found + self.counts.remaining > 0
            || (self.preview.drains && !self.complete);
        self.kind.has_items()
            && match self.state {
                JobState::Preview | JobState::Running => false,
                JobState::Finished => unfinished,
                _ => true,
            }
    }

    /// Whether resuming sends the rest. A sample that was cut short, or could not be sent, is still a sample. One that
    /// is gone cannot be tried again.
    pub fn has_sent_sample(&self) -> bool {
        let Counts {
            done, not_found, ..
        } = self.counts;
        let is_spent = done + not_found >= self.preview.sample;
        self.request.try_first.is_some()
            && match self.state {
                JobState::Trying | JobState::Paused => done > 0 || is_spent,
                JobState::Cancelled => is_spent,
                _ => false,
            }
    }

    /// Whether any of the messages that it sent came back, and how many.
    pub fn returns(&self) -> Answer<u64> {
        if self.counts.came_back > 0 {
            return Answer::Yes(self.counts.came_back);
        }
        if self.counts.of_unknown_fate() == 0 {
            return Answer::No;
        }
        match (&self.findings.returns_unknown, self.findings.dlq_read_at) {
            (Some(unknown), _) => Answer::Unknown(unknown.clone()),
            (None, Some(_)) => Answer::No,
            (None, None) => Answer::Unknown(Unknown::new(
                "Nixie has not read the DLQ since they were sent.",
                format!(
                    "A running server will, and so does `nixie jobs follow {}`.",
                    self.id
                ),
            )),
        }
    }

    pub fn can_restore(&self) -> bool {
        self.kind == Kind::Delete && self.counts.done > 0 && self.state != JobState::Running
    }

    pub fn needs_typed_name(&self) -> bool {
        matches!(self.kind, Kind::Purge | Kind::Erase)
    }

    /// The effect, as a button would state it: "Redrive 212 messages to orders".
    pub fn title(&self) -> String {
        let queue = &self.queue;
        let mut verb = self.kind.verb().to_owned();
        if !self.edits.is_empty() {
            verb = format!("Edit and {}", verb.to_lowercase());
        }
        let estimate = self.preview.drains && self.state != JobState::Finished;
        let count = if self.state == JobState::Preview || !self.kind.has_items() {
            self.preview.count
        } else {
            self.total()
        };
        let share = match self.preview.unsent {
            _ if estimate => "about ".into(),
            unsent @ 1.. if self.state == JobState::Preview => {
                format!("{} of ", words::count(count.saturating_sub(unsent)))
            }
            _ => String::new(),
        };
        let messages = share + &words::messages(count);
        let mut targets: Vec<&str> = self
            .preview
            .routes
            .iter()
            .map(|route| words::target(&route.target))
            .collect();
        targets.dedup();
        match (self.kind, &targets[..]) {
            (Kind::Trigger, _) => match self.request.trigger {
                Some(TriggerChange::Pause) => format!("Pause the trigger on {queue}"),
                Some(TriggerChange::Cap(Some(most))) => {
                    format!("Cap the trigger on {queue} at {most}")
                }
                Some(TriggerChange::Cap(None)) => format!("Lift the cap on the trigger on {queue}"),
                _ => format!("Resume the trigger on {queue}"),
            },
            (Kind::Purge, _) => format!("Purge {queue}"),
            (Kind::MoveTask, _) => format!("Start an SQS move task on {queue}"),
            (Kind::Take, _) => format!("{verb} {messages} from {queue}"),
            (_, []) if self.request.from != Place::Queue => {
                format!(
                    "{verb} {messages} from the {} of {queue}",
                    self.request.from
                )
            }
            (_, []) => format!("{verb} {messages} from {queue}"),
            (_, [target]) => format!("{verb} {messages} to {target}"),
            (_, many) => format!("{verb} {messages} to {} destinations", many.len()),
        }
    }
}

/// One message's result in a job.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Item {
    #[schema(value_type = String)]
    pub job: JobId,
    pub id: String,
    pub state: ItemState,
    pub target: Option<String>,
    pub new_id: Option<String>,
    pub maybe_duplicated: bool,
    pub detail: Option<String>,
    pub fate: Option<Fate>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
}

/// The job that took a message into custody or the archive.
#[derive(Clone, Debug)]
pub struct Removal {
    pub job: JobId,
    pub kind: Kind,
    pub author: String,
    pub at: Time,
    /// When it leaves the archive.
    pub until: Option<Time>,
    /// What was sent differs from this original.
    pub was_edited: bool,
}

impl std::fmt::Display for Removal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = match self.kind {
            Kind::Redrive if self.was_edited => "Edited and redriven",
            Kind::Redrive => "Redriven",
            Kind::Take => "Taken into custody",
            Kind::PutBack => "Put back",
            _ => "Deleted",
        };
        write!(f, "{what} by {} in job {}", self.author, self.job)
    }
}

/// A message before and after its edits, line by line: `-`, `+` or a space, and the text.
#[derive(Clone, Debug)]
pub struct Diff {
    pub id: String,
    pub lines: Vec<(char, String)>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub actor: String,
    pub action: String,
    pub account: String,
    pub queue: String,
    #[schema(value_type = Option<String>)]
    pub job: Option<JobId>,
    pub result: String,
}
