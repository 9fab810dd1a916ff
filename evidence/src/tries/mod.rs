//! Step 3: each error is tied to a message by the strongest link there is: the same record, the same strand, its
//! place in the batch, or time alone. A message is tried several times, in different company, so what all its tries
//! agree on is much surer than any one.

mod agreement;
mod clues;
mod habits;
mod log;
mod mentions;
mod named;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::Arc;

pub use clues::{Clue, Clues, Strength};
pub use log::{Log, LoggedError};
use model::Invocation;

use crate::Span;

/// What is known of a message's time with its consumer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject {
    /// Every try lies within this.
    pub window: Span,
    pub first_received_at: Option<i64>,
    /// How many times the consumer received it.
    pub receives: u32,
}

/// What is known of the consumer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consumer {
    pub visibility_ms: i64,
    /// The most records that one error can fail.
    pub batch_size: u32,
    /// It cannot fail one record of a batch and keep the others.
    pub fails_whole_batches: bool,
    /// How long a trigger may gather a batch before it invokes.
    pub batch_window_ms: i64,
    /// An error that names no message may then be another queue's.
    pub reads_other_queues: bool,
}

/// One try at a message, as the logs show it.
#[derive(Clone, Debug)]
pub struct Try {
    /// Without its lines. For a worker, it spans only this try.
    pub invocation: Arc<Invocation>,
    /// What went wrong for this message, or for its batch, if that is known.
    pub error: Option<Arc<LoggedError>>,
    /// Its batch failed on another message.
    pub bystander: bool,
    /// Something failed that may have been this message.
    pub is_suspect: bool,
    /// How well the logs identify the message. None when only its time does.
    pub named_by: Option<Strength>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub error: Arc<LoggedError>,
    /// No record or order of records ties the two. It is the only error that fits.
    pub is_guess: bool,
    /// The error's own record names the message.
    pub is_named: bool,
    pub bystander: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Story {
    /// Oldest first.
    pub tries: Vec<Try>,
    pub finding: Option<Finding>,
}

/// An error that was not tied to any message.
#[derive(Clone, Debug)]
pub struct Stray {
    pub at: i64,
    pub error: Arc<LoggedError>,
}

#[derive(Debug, Default)]
pub struct Stories {
    /// One for each subject.
    pub of_subjects: Vec<Story>,
    /// Oldest first.
    pub strays: Vec<Stray>,
    /// How many invocations or stretches the log had in all.
    pub stretches: usize,
}

/// A position in [`Log::occurrences`].
type OccurrenceId = usize;

/// What ties one try to an error.
#[derive(Clone, Debug, Default, PartialEq)]
enum Link {
    #[default]
    Silent,
    /// One record has both.
    Named(OccurrenceId),
    /// The error came from its place in the batch, or next in its strand.
    Ordered(OccurrenceId),
    /// One of these is its error, and the others are those of the messages beside it.
    OneOf(Vec<OccurrenceId>),
    /// Its batch failed on some record that cannot be told.
    Shared(OccurrenceId),
    /// Its batch failed on another record.
    Bystander(OccurrenceId),
}

/// A try, before all of a message's are compared.
#[derive(Clone, Debug)]
struct Sighting {
    subject: usize,
    scene: usize,
    span: Span,
    link: Link,
    named_by: Option<Strength>,
    is_suspect: bool,
}

impl Log<'_> {
    /// `subjects` are in the order of the messages that the clues were made from. None stands for another queue's.
    pub fn into_stories(mut self, subjects: &[Option<Subject>], consumer: Consumer) -> Stories {
        mentions::drop_doubtful(&mut self, subjects);
        let habits = habits::learn(&mut self, consumer);
        let mut sightings = named::sightings(&self, &habits, consumer);
        let mut retries = timing::Retries::default();
        if !consumer.reads_other_queues {
            retries = timing::add_sightings(&self, subjects, consumer, &mut sightings);
        }
        agreement::decide(&self, subjects.len(), sightings, &retries)
    }
}
