//! One queue's messages and who may see them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Attribute {
    pub data_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub string_value: Option<String>,
    /// In base64, as on the wire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary_value: Option<String>,
}

/// What a sender chooses, and what must survive a redrive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Content {
    pub body: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub group: Option<String>,
    pub trace: Option<String>,
}

impl Content {
    pub fn new(body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    pub fn in_group(self, group: impl Into<String>) -> Self {
        Self {
            group: Some(group.into()),
            ..self
        }
    }

    pub fn with(mut self, name: &str, data_type: &str, value: impl Into<String>) -> Self {
        let (mut string_value, mut binary_value) = (Some(value.into()), None);
        if data_type.starts_with("Binary") {
            binary_value = string_value.take();
        }
        self.attributes.insert(
            name.into(),
            Attribute {
                data_type: data_type.into(),
                string_value,
                binary_value,
            },
        );
        self
    }

    pub(crate) fn size(&self) -> usize {
        let value = |a: &Attribute| match (&a.string_value, &a.binary_value) {
            (Some(text), _) => text.len(),
            (_, binary) => binary
                .as_ref()
                .map_or(0, |b| b.trim_end_matches('=').len() * 3 / 4),
        };
        self.body.len()
            + self
                .attributes
                .iter()
                .map(|(name, a)| name.len() + a.data_type.len() + value(a))
                .sum::<usize>()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub id: String,
    pub content: Arc<Content>,
    pub sent_at: i64,
    pub first_received_at: Option<i64>,
    /// Also the generation of the only receipt handle that works.
    pub receives: u32,
    /// The ARN of the queue that dead-lettered it.
    pub source: Option<String>,
    pub deduplication_id: Option<String>,
    pub(crate) hidden_until: Option<i64>,
    pub(crate) delayed: bool,
}

impl Stored {
    pub fn is_hidden(&self) -> bool {
        self.hidden_until.is_some()
    }
}

#[derive(Default)]
struct Group {
    members: BTreeSet<u64>,
    hidden: usize,
}

#[derive(Default)]
pub struct Queue {
    pub fifo: bool,
    /// As `CreateQueue` takes them.
    pub attributes: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    /// Every message that a send added, in order, when the world keeps a ledger.
    pub arrivals: Vec<Stored>,
    pub(crate) messages: BTreeMap<u64, Stored>,
    pub(crate) recent_sends: HashMap<String, (i64, String)>,
    pub(crate) purged_at: Option<i64>,
    pub(crate) wake: Arc<Notify>,
    next: u64,
    /// Visible messages; in a FIFO queue, only the head of each group that has none in flight.
    ready: BTreeSet<u64>,
    hidden: BTreeSet<(i64, u64)>,
    delayed: usize,
    groups: HashMap<String, Group>,
    counter_history: VecDeque<(i64, [usize; 3])>,
}

impl Queue {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            fifo: name.ends_with(".fifo"),
            ..Self::default()
        }
    }

    pub fn messages(&self) -> impl Iterator<Item = &Stored> {
        self.messages.values()
    }

    pub fn depth(&self) -> usize {
        self.messages.len()
    }

    pub fn in_flight(&self) -> usize {
        self.hidden.len() - self.delayed
    }

    pub(crate) fn number(&self, attribute: &str) -> i64 {
        self.attributes
            .get(attribute)
            .and_then(|value| value.parse().ok())
            .unwrap_or(0)
    }

    /// Visible, in flight and delayed.
    pub(crate) fn counters(&self) -> [usize; 3] {
        [
            self.messages.len() - self.hidden.len(),
            self.in_flight(),
            self.delayed,
        ]
    }

    pub(crate) fn lagging_counters(&mut self, now: i64, lag: i64) -> [usize; 3] {
        self.counter_history.push_back((now, self.counters()));
        while self
            .counter_history
            .get(1)
            .is_some_and(|(at, _)| *at <= now - lag)
        {
            self.counter_history.pop_front();
        }
        match self.counter_history[0] {
            (at, counters) if at > now - 2 * lag => counters,
            _ => self.counters(),
        }
    }

    pub(crate) fn push(&mut self, message: Stored) {
        self.next += 1;
        self.put(self.next, message);
    }

    fn put(&mut self, seq: u64, message: Stored) {
        if let Some(until) = message.hidden_until {
            self.hidden.insert((until, seq));
            self.delayed += usize::from(message.delayed);
        } else if !self.fifo {
            self.ready.insert(seq);
            self.wake.notify_one();
        }
        self.regroup(&message, |group| {
            group.members.insert(seq);
            group.hidden += usize::from(message.is_hidden());
        });
        self.messages.insert(seq, message);
    }

    pub(crate) fn remove(&mut self, seq: u64) -> Option<Stored> {
        let message = self.messages.remove(&seq)?;
        self.ready.remove(&seq);
        if let Some(until) = message.hidden_until {
            self.hidden.remove(&(until, seq));
            self.delayed -= usize::from(message.delayed);
        }
        self.regroup(&message, |group| {
            group.members.remove(&seq);
            group.hidden -= usize::from(message.is_hidden());
        });
        Some(message)
    }

    fn regroup(&mut self, message: &Stored, change: impl FnOnce(&mut Group)) {
        if !self.fifo {
            return;
        }
        let group = self
            .groups
            .entry(message.content.group.clone().unwrap_or_default())
            .or_default();
        if let Some(head) = group.members.first() {
            self.ready.remove(head);
        }
        change(group);
        if let (0, Some(head)) = (group.hidden, group.members.first()) {
            self.ready.insert(*head);
            self.wake.notify_one();
        }
    }

    pub(crate) fn hide(&mut self, seq: u64, until: Option<i64>) {
        if let Some(message) = self.remove(seq) {
            self.put(
                seq,
                Stored {
                    hidden_until: until,
                    delayed: false,
                    ..message
                },
            );
        }
    }

    /// Ends lapsed visibility timeouts and delays, and drops what has outlived the retention period.
    pub(crate) fn advance(&mut self, now: i64) {
        while let Some(&(_, seq)) = self.hidden.first().filter(|(until, _)| *until <= now) {
            self.hide(seq, None);
        }
        let oldest = now - self.number("MessageRetentionPeriod") * 1000;
        while let Some((&seq, _)) = self
            .messages
            .first_key_value()
            .filter(|(_, m)| m.sent_at < oldest)
        {
            self.remove(seq);
        }
    }

    /// What one receive would hand out. FIFO takes as much of one group as fits, then goes on to the next.
    pub(crate) fn next_batch(&self, most: usize) -> Vec<u64> {
        if !self.fifo {
            return self.ready.iter().take(most).copied().collect();
        }
        let group = |head: &u64| {
            &self.groups[self.messages[head]
                .content
                .group
                .as_deref()
                .unwrap_or_default()]
        };
        self.ready
            .iter()
            .flat_map(|head| &group(head).members)
            .take(most)
            .copied()
            .collect()
    }

    pub(crate) fn any_in_flight(&self, pick: usize) -> Option<u64> {
        let (_, seq) = self.hidden.iter().nth(pick % self.hidden.len().max(1))?;
        (!self.messages[seq].delayed).then_some(*seq)
    }
}
