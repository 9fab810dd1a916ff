//! Which queues are on someone's screen, and so how often they are worth reading.

use std::collections::HashMap;

use model::Time;

use crate::clock;

/// A page that is open asks again well within this many seconds.
const REMEMBERED: i64 = 20;
/// Seconds between reads.
const FASTEST: i64 = 4;
const SLOWEST: i64 = 60;
/// What the rows of long lists share between them, however many people are looking.
const LIST_READS_A_SECOND: usize = 20;

#[derive(Default)]
pub(crate) struct Attention {
    account_seen_at: Option<Time>,
    in_view: HashMap<String, Time>,
    in_list: HashMap<String, Time>,
}

fn is_recent(at: Time) -> bool {
    clock::seconds_since(at) < REMEMBERED
}

fn stamped<'a>(queues: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (String, Time)> {
    let now = clock::now();
    queues.into_iter().map(move |name| (name.to_owned(), now))
}

impl Attention {
    /// For the few queues that a page is about.
    pub fn view<'a>(&mut self, queues: impl IntoIterator<Item = &'a str>) {
        self.account_seen_at = Some(clock::now());
        self.in_view.extend(stamped(queues));
    }

    /// For the rest of a page's queues, of which there may be thousands.
    pub fn list<'a>(&mut self, queues: impl IntoIterator<Item = &'a str>) {
        self.account_seen_at = Some(clock::now());
        self.in_list.extend(stamped(queues));
    }

    pub fn is_on_account(&self) -> bool {
        self.account_seen_at.is_some_and(is_recent)
    }

    /// Seconds between reads, for each queue that is on a screen.
    pub fn intervals(&mut self) -> HashMap<String, i64> {
        self.in_view.retain(|_, at| is_recent(*at));
        self.in_list.retain(|_, at| is_recent(*at));
        let shared = ((self.in_list.len() / LIST_READS_A_SECOND) as i64).clamp(FASTEST, SLOWEST);
        let listed = self.in_list.keys().map(|name| (name.clone(), shared));
        let viewed = self.in_view.keys().map(|name| (name.clone(), FASTEST));
        listed.chain(viewed).collect()
    }
}
