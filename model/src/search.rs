//! What a search found, and why finding nothing may prove nothing.

use crate::{Address, Answer, Coverage, Error, Found, Message, Place, Unknown, Unreadable, words};

/// Why a message may be there although a search did not find it.
#[derive(Clone, Debug)]
pub enum Doubt {
    Unscanned,
    Scanning,
    Partial(Coverage),
    /// Nixie has put messages into the queue since the scan.
    Refilled,
    /// SQS's count is no longer the scan's.
    Changed {
        counted: u64,
        scanned: u64,
    },
    /// The count is the scan's again, but it rose in between.
    Grew,
    OldScan {
        seconds: i64,
    },
    /// The queue has not been counted lately, so it is not known to have stayed as it was.
    Uncounted,
    Unreadable(Unreadable),
    /// This many messages have masked values that the query asks about.
    Masked(u64),
    ReadingLogs,
    /// The query asks about causes, and this many messages' logs were not read.
    LogsUnread(u64),
    /// The account's queues have not all been listed and read.
    Unlisted,
    NoDlqs,
    Failed(Error),
}

impl Doubt {
    pub fn ends_with_a_scan(&self) -> bool {
        matches!(
            self,
            Self::Unscanned
                | Self::Partial(_)
                | Self::Refilled
                | Self::Changed { .. }
                | Self::Grew
                | Self::OldScan { .. }
        )
    }

    /// Whether work that is under way will end it.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Scanning | Self::ReadingLogs)
    }

    pub fn explained(&self) -> Unknown {
        const SCAN: &str = "Scan it again.";
        const WAIT: &str = "That takes a moment.";
        match self {
            Self::Unscanned => Unknown::new("It has not been scanned.", "Scan it."),
            Self::Scanning => Unknown::new("It is being scanned.", WAIT),
            Self::Partial(coverage) => Unknown::new(
                format!("The scan saw {coverage}."),
                "Scan it again, or take custody to reach them all.",
            ),
            Self::Refilled => Unknown::new("Nixie has put messages in it since the scan.", SCAN),
            Self::Changed { counted, scanned } => {
                let so = if counted < scanned {
                    "some of those may be gone, and others may be new"
                } else {
                    "some may be new"
                };
                let reason = format!(
                    "SQS now counts about {}, and the scan has {}, so {so}.",
                    words::messages(counted),
                    words::count(scanned)
                );
                Unknown::new(reason, "Scan it again. Counts can trail by a minute.")
            }
            Self::Grew => Unknown::new("Messages have come and gone since the scan.", SCAN),
            Self::OldScan { seconds } => {
                Unknown::new(format!("The scan is {} old.", words::span(*seconds)), SCAN)
            }
            Self::Uncounted => Unknown::new(
                "Its messages have not been counted lately.",
                "Look at Nixie's status.",
            ),
            Self::Unreadable(unreadable) => {
                Unknown::new(unreadable.to_string(), "Search by an attribute or an id.")
            }
            Self::Masked(count) => Unknown::new(
                format!(
                    "Masked values are not searched, and {} may match in those.",
                    words::messages(count)
                ),
                "Search by a field that is shown, as in `$.order.id=42`.",
            ),
            Self::ReadingLogs => Unknown::new("Its consumer's logs are being read.", WAIT),
            Self::LogsUnread(count) => Unknown::new(
                format!("The logs for {} were not read.", words::messages(count)),
                "Search for `evidence:unread` to see them.",
            ),
            Self::Unlisted => Unknown::new(
                "Not all of its queues have been read, so there may be more DLQs.",
                "Try again in a moment, or look at Nixie's status.",
            ),
            Self::NoDlqs => Unknown::new(
                "It has no DLQ that you may see.",
                "Check its region and filters, and your grants.",
            ),
            Self::Failed(error) => error.clone().into(),
        }
    }
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.explained().fmt(f)
    }
}

/// Which of a search's matches to load.
#[derive(Clone, Debug)]
pub enum HitsWanted {
    /// This many from each place.
    FirstOfEach(usize),
    /// These, counting through all places.
    Rows(std::ops::Range<usize>),
}

#[derive(Clone, Debug)]
pub struct Hit {
    /// Masked.
    pub message: Message,
    pub summary: String,
}

/// The matches in one place.
#[derive(Clone, Debug)]
pub struct Hits {
    pub at: Address,
    pub place: Place,
    pub count: u64,
    pub excerpt: Vec<Hit>,
}

/// Somewhere that was not searched in full.
#[derive(Clone, Debug)]
pub struct Unsearched {
    pub account: String,
    /// None for the account as a whole.
    pub queue: Option<String>,
    pub place: Place,
    pub doubt: Doubt,
    /// A scan may help, and is neither large nor in need of a confirmation.
    pub is_easy_to_scan: bool,
}

impl Unsearched {
    pub fn address(&self) -> Option<Address> {
        Some(Address {
            account: Some(self.account.clone()),
            name: self.queue.clone()?,
        })
    }

    pub fn explained(&self) -> Unknown {
        let Unknown { reason, remedy } = self.doubt.explained();
        let name = self.name();
        Unknown::new(format!("{name} was not searched in full. {reason}"), remedy)
    }

    pub fn name(&self) -> String {
        match (&self.queue, self.place) {
            (None, _) => format!("The account {}", self.account),
            (Some(queue), Place::Queue) => queue.clone(),
            (Some(queue), place) => format!("The {place} of {queue}"),
        }
    }
}

/// A search of every DLQ, custody and the archive.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub hits: Vec<Hits>,
    pub unsearched: Vec<Unsearched>,
    /// How many DLQs there are, the empty ones too.
    pub dlqs: usize,
}

impl Search {
    pub fn is_complete(&self) -> bool {
        self.unsearched.is_empty()
    }

    /// The matches that were loaded.
    pub fn found(&self) -> impl Iterator<Item = Found> {
        self.hits.iter().flat_map(|hits| {
            let found = |hit: &Hit| Found::new(&hits.at, hits.place, hit.message.clone());
            hits.excerpt.iter().map(found)
        })
    }

    pub fn answer(&self) -> Answer<&[Hits]> {
        if !self.hits.is_empty() {
            Answer::Yes(&self.hits)
        } else if self.is_complete() {
            Answer::No
        } else {
            Answer::Unknown(Unknown::new(
                "Nothing was found, but not everything was searched.",
                "A match may be in the places that were left out.",
            ))
        }
    }
}
