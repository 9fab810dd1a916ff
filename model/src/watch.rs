//! History, verdicts, checks and alerts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Time, vocabulary};

vocabulary! {
    /// Worst first.
    pub enum Severity {
        Error,
        Warning,
        Info,
        /// A check that could not be made: neither a finding nor a pass.
        NotRun,
    }
}

/// A queue's state in words.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub severity: Severity,
    pub text: String,
    /// It already says when messages expire.
    pub is_about_expiry: bool,
}

/// Values in equal steps. A missing value is a gap, not a zero.
#[derive(Clone, Debug, Default)]
pub struct Series {
    pub name: &'static str,
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub start: Time,
    /// In seconds.
    pub step: i64,
    pub series: Vec<Series>,
    /// Redrives and function updates.
    pub events: Vec<(Time, String)>,
    /// Why CloudWatch's part is missing.
    pub problem: Option<Error>,
}

/// Someone's decision to hear less: an acknowledged DLQ, a muted finding or a silenced alert.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Hush {
    pub author: String,
    pub reason: String,
    /// The depth at which a DLQ was acknowledged.
    pub depth: Option<u64>,
    /// When it was decided.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub account: String,
    /// A queue's or a function's name.
    pub resource: String,
    pub is_queue: bool,
    /// The values found, and what will go wrong.
    pub message: String,
    /// A command to copy.
    pub fix: Option<String>,
    pub muted: Option<Hush>,
}

vocabulary! {
    pub enum AlertRule { DlqGrowing, NewCause, NearExpiry, BacklogAging, ErrorRate, ColdStarts, AwsUnreachable }
}

/// Never holds a payload or a cause's title.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    pub rule: AlertRule,
    pub account: String,
    /// A queue's or function's name, or empty for the account.
    pub resource: String,
    pub text: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub silenced: Option<Hush>,
}

/// One IAM action: how often it was called, and how the latest call went.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub calls: u64,
    /// What AWS bills for: requests, or metrics asked for.
    pub units: u64,
    pub problem: Option<Error>,
}
