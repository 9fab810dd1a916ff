//! What a job that waits for its operator says of the messages that it has sent.

use std::fmt;

use model::{Answer, Job, JobState, Unknown, words};

pub(in crate::jobs) enum Verdict {
    CameBack {
        back: u64,
        sent: u64,
        was_sample: bool,
        /// Some of the DLQ could not be read.
        may_be_more: bool,
    },
    Passed {
        tried: u64,
    },
    NothingTried {
        are_gone: bool,
    },
    Undecided {
        tried: u64,
        processed: u64,
        returns_unknown: Option<Unknown>,
        processing_unknown: Option<Unknown>,
    },
}

impl Verdict {
    /// None when the job's status needs no change. `is_over` says that there is nothing more to wait for.
    pub fn of(job: &Job, is_over: bool) -> Option<Self> {
        let counts = job.counts;
        let has_stopped_short = match job.state {
            JobState::Trying | JobState::Paused => true,
            JobState::Cancelled => counts.remaining > 0 || job.preview.drains,
            _ => false,
        };
        if has_stopped_short && counts.came_back > 0 {
            return Some(Self::CameBack {
                back: counts.came_back,
                sent: counts.done.max(counts.came_back),
                was_sample: job.request.try_first.is_some(),
                may_be_more: counts.of_unknown_fate() > 0 && job.findings.returns_unknown.is_some(),
            });
        }
        if job.state != JobState::Trying || !is_over {
            return None;
        }
        if counts.done == 0 {
            let are_gone = counts.failed == 0;
            return Some(Self::NothingTried { are_gone });
        }
        if counts.processed == counts.done && counts.failed == 0 {
            return Some(Self::Passed { tried: counts.done });
        }
        Some(Self::Undecided {
            tried: counts.done,
            processed: counts.processed,
            returns_unknown: match job.returns() {
                Answer::Unknown(unknown) => Some(unknown),
                Answer::Yes(_) | Answer::No => None,
            },
            processing_unknown: job.findings.processing_unknown.clone(),
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CameBack {
                back,
                sent,
                was_sample,
                may_be_more,
            } => write!(
                f,
                "{}{} of the {} {} came back, so the rest were not sent.",
                if *may_be_more { "At least " } else { "" },
                words::count(*back),
                words::count(*sent),
                if *was_sample { "tried" } else { "sent" },
            ),
            Self::Passed { tried } => {
                write!(f, "All {} tried were processed.", words::count(*tried))
            }
            Self::NothingTried { are_gone: true } => write!(
                f,
                "The sample's messages were not found, so nothing was tried. Continuing sends the rest untried."
            ),
            Self::NothingTried { are_gone: false } => {
                write!(f, "The sample could not be sent, so nothing was tried.")
            }
            Self::Undecided {
                tried,
                processed,
                returns_unknown,
                processing_unknown,
            } => {
                let tried = words::count(*tried);
                match returns_unknown {
                    Some(unknown) => write!(
                        f,
                        "Nixie cannot tell whether the {tried} tried came back. {} ",
                        unknown.reason
                    )?,
                    None => write!(f, "None of the {tried} tried came back. ")?,
                }
                write!(f, "{} were seen processed. ", words::count(*processed))?;
                if let Some(unknown) = processing_unknown {
                    write!(f, "{} ", unknown.reason)?;
                }
                write!(f, "Silence is not success, so the rest wait for you.")
            }
        }
    }
}
