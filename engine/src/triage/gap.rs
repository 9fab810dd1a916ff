//! Why evidence is missing or partial.

use std::fmt;

use model::{Error, words};

use crate::logs::insights_cost;

#[derive(Clone, Debug)]
pub(crate) enum Gap {
    Store(Error),
    ConsumerUnknown {
        queue: String,
        error: Error,
    },
    NoConsumer {
        queue: String,
    },
    Unread {
        consumer: String,
        error: Error,
    },
    CutShort {
        consumer: String,
        before: i64,
    },
    NothingLogged {
        consumer: String,
    },
    NeverNamed {
        consumer: String,
    },
    /// Some messages were tried so lately that their logs may be on their way.
    MayBeLate,
    /// Not a gap, but a cost.
    Billed {
        consumer: String,
        bytes: u64,
    },
}

impl Gap {
    /// How soon another look may close it.
    pub fn mends_after_ms(&self) -> Option<i64> {
        match self {
            Self::Store(_) => Some(15_000),
            Self::Unread { error, .. } | Self::ConsumerUnknown { error, .. } => (!matches!(
                error.kind,
                model::ErrorKind::NotFound | model::ErrorKind::Forbidden
            ))
            .then_some(15_000),
            Self::MayBeLate => Some(30_000),
            _ => None,
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Store(error) => write!(f, "The logs were not read. {error}"),
            Self::ConsumerUnknown { queue, error } => {
                write!(f, "The consumer of {queue} is not known. {error}")
            }
            Self::NoConsumer { queue } => write!(
                f,
                "{queue} has no Lambda trigger. If a container reads it, name its log group in the queue's nixie:log-groups tag."
            ),
            Self::Unread { consumer, error } => {
                write!(f, "The logs of {consumer} could not be read. {error}")
            }
            Self::CutShort { consumer, before } => {
                let before = model::time(*before).format("%Y-%m-%d %H:%M UTC");
                write!(
                    f,
                    "The logs of {consumer} are too large to read in full. Those from before {before} were not read."
                )
            }
            Self::NothingLogged { consumer } => {
                write!(
                    f,
                    "{consumer} logged nothing while these messages were being tried. The logs may have expired."
                )
            }
            Self::NeverNamed { consumer } => {
                write!(
                    f,
                    "The logs of {consumer} never name these messages, so only their times can tie them to an error."
                )
            }
            Self::MayBeLate => write!(
                f,
                "Logs can take ten minutes to arrive, so the newest messages may yet be explained."
            ),
            Self::Billed { consumer, bytes } => write!(
                f,
                "The logs of {consumer} are Infrequent Access, so Logs Insights read them. It scanned {}, which costs {}.",
                words::bytes(*bytes),
                insights_cost(*bytes)
            ),
        }
    }
}
