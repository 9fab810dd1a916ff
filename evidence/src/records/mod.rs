//! Step 1: log events become records. A stack trace is joined again, and each record keeps its level and its strand.

mod assemble;
mod joining;
mod output;
mod platform;
mod prefix;
#[cfg(test)]
mod tests;
mod unhandled;

pub use assemble::Assembler;
use model::{Fault, Invocation, Level, LogLine};

use crate::errors;

/// One call of a logger, however many events it was split into.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Milliseconds since the epoch.
    pub at: i64,
    /// None when the line states none.
    pub level: Option<Level>,
    /// A hash of the thread, task or request that wrote it.
    pub strand: Option<u64>,
    pub text: String,
    /// Where in `text` the logger's own prefix ends.
    pub message_at: usize,
    /// The JSON of an error that `text` lays out for people.
    pub error_object: Option<String>,
    pub unhandled: Option<Unhandled>,
}

/// A runtime's report that the handler failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Unhandled {
    pub fault: Fault,
    pub reporter: Reporter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reporter {
    /// Only the language's runtime writes such a line.
    Runtime,
    /// A handler that logs an error and carries on writes the same line.
    RuntimeOrHandler,
    /// Lambda itself, which knows that the process ended and not why.
    Platform,
}

/// An invocation, or some minutes of a container's log.
#[derive(Clone, Debug, Default)]
pub struct Stretch {
    /// Its `lines` are empty until [`Self::into_invocation`].
    pub invocation: Invocation,
    pub records: Vec<Record>,
}

impl Record {
    pub fn message(&self) -> &str {
        &self.text[self.message_at..]
    }

    fn shown_level(&self) -> Level {
        match self.level {
            _ if self.unhandled.is_some() => Level::Error,
            Some(level) => level,
            None if errors::read(self).is_failure() => Level::Error,
            None => Level::Info,
        }
    }
}

impl Stretch {
    pub fn is_worker(&self) -> bool {
        self.invocation.request_id.is_empty()
    }

    pub fn into_invocation(self) -> Invocation {
        let line = |record: Record| LogLine {
            at: model::time(record.at),
            level: record.shown_level(),
            text: record.text,
        };
        Invocation {
            lines: self.records.into_iter().map(line).collect(),
            ..self.invocation
        }
    }
}
