//! Invocations, as their log lines tell them.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{Time, vocabulary};

vocabulary! {
    #[derive(Default)]
    pub enum Outcome {
        #[default]
        Ok,
        Error,
        Timeout,
        OutOfMemory,
        InitError,
    }
}

impl Outcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Error => "Error",
            Self::Timeout => "Timed out",
            Self::OutOfMemory => "Out of memory",
            Self::InitError => "Failed to start",
        }
    }
}

vocabulary! {
    #[derive(Default)]
    pub enum Level {
        Debug,
        #[default]
        Info,
        Warn,
        Error,
    }
}

vocabulary! {
    /// How the environment that ran an invocation had just been started.
    pub enum Start { OnDemand, SnapStart, Provisioned }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fault {
    pub kind: Option<String>,
    pub message: Option<String>,
}

/// `Type: message`, or whichever of the two there is.
impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [&self.kind, &self.message]
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty());
        f.write_str(&parts.map(String::as_str).collect::<Vec<_>>().join(": "))
    }
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct LogLine {
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Invocation {
    /// Empty for a container worker's lines.
    pub request_id: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Time,
    pub outcome: Outcome,
    /// Whether a caller waited for an environment to start. Reinitialising after a crash is not logged.
    pub cold: bool,
    pub start: Option<Start>,
    pub init_ms: Option<f64>,
    /// Null when its report has not been logged.
    pub duration_ms: Option<f64>,
    pub max_memory_mb: Option<u32>,
    pub error_type: Option<String>,
    pub error_message: Option<String>,
    pub version: Option<String>,
    pub log_stream: String,
    pub lines: Vec<LogLine>,
}

/// Figures over a set of invocations.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub invocations: u64,
    pub errors: u64,
    pub timeouts: u64,
    pub out_of_memory: u64,
    pub cold: u64,
    pub snap_starts: u64,
    pub provisioned_starts: u64,
    /// Keep-warm pings, which the cold share leaves out.
    pub pings: u64,
    pub init_mean: Option<f64>,
    pub init_p95: Option<f64>,
    /// The median, p95 and p99.
    pub durations: Option<[f64; 3]>,
    pub max_memory_mb: Option<u32>,
}

impl Statistics {
    pub fn cold_share(&self) -> f64 {
        self.cold as f64 / self.invocations.saturating_sub(self.pings).max(1) as f64
    }

    pub fn failures(&self) -> u64 {
        self.errors + self.timeouts + self.out_of_memory
    }
}

/// A message that the logs show being tried more than once.
#[derive(Clone, Debug)]
pub struct Repeat {
    pub id: String,
    pub group: Option<String>,
    pub failures: u32,
    pub successes: u32,
    pub last_at: Time,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LogQuery {
    /// In seconds.
    pub since: i64,
    pub until: Option<Time>,
    pub text: String,
    pub level: Option<Level>,
    pub failed_only: bool,
    /// How many of the newest matching invocations to return.
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct LogReport {
    pub from: Time,
    pub to: Time,
    /// Set when the read hit its bound: only what came after this time was read.
    pub cut_short_at: Option<Time>,
    /// What reading it cost, for a group that only Logs Insights can read.
    pub billed: Option<String>,
    pub statistics: Statistics,
    pub by_version: Vec<(String, Statistics)>,
    pub over_time: Vec<(Time, Statistics)>,
    pub matching: u64,
    /// Newest first.
    pub invocations: Vec<Arc<Invocation>>,
    pub repeats: Vec<Repeat>,
}

/// Statistics that Logs Insights worked out.
#[derive(Clone, Debug)]
pub struct Insights {
    pub statistics: Statistics,
    pub bytes_scanned: u64,
    pub since: i64,
    pub at: Time,
}
