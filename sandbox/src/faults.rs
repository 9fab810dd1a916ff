use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use tokio::sync::Notify;

use crate::Content;

type Refusal = Box<dyn FnMut(&str, &Content) -> bool + Send>;

/// How the sandbox misbehaves. Fractions are chances per call or per entry, drawn from the world's seed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    pub latency_ms: u64,
    /// Up to this much more, so that answers overtake each other.
    pub jitter_ms: u64,
    /// How long a Logs Insights query runs.
    pub insights_ms: u64,
    pub throttle: f64,
    /// A 500 before the call takes effect.
    pub server_error: f64,
    /// A 500 after it has.
    pub lost_answer: f64,
    /// One entry of a batch fails inside HTTP 200.
    pub entry_failure: f64,
    pub empty_receive: f64,
    /// A standard queue hands out fewer messages than were asked for, although it has more.
    pub short_receive: f64,
    /// A call is refused as if the credentials had just expired.
    pub expired_token: f64,
    /// A standard queue hands out a message that is in flight, which makes its earlier handle stale.
    pub duplicate_delivery: f64,
    /// Defaults to SQS's 120,000.
    pub in_flight_cap: Option<usize>,
    /// How far the approximate counters trail.
    pub counter_lag_ms: i64,
    /// Calls a second, for each action on each FIFO queue.
    pub fifo_quota: Option<u32>,
    /// The error code that an action, or `*`, always answers with.
    pub errors: HashMap<String, String>,
    /// Chooses batch entries that fail, given the action and the message.
    #[serde(skip)]
    pub refuse: Option<Refusal>,
    /// When a receive last lost its answer, or a change of visibility failed. Either can leave a message hidden.
    #[serde(skip)]
    pub holds_disturbed_at: Option<i64>,
    /// Counts down at each call's start and end. At zero the call hangs and this is notified.
    #[serde(skip)]
    pub crash: Option<(u32, Arc<Notify>)>,
}

impl Faults {
    pub(crate) fn crashes_now(&mut self) -> bool {
        let Some((steps, _)) = &mut self.crash else {
            return false;
        };
        *steps = steps.saturating_sub(1);
        *steps == 0
            && self.crash.take().is_some_and(|(_, crashed)| {
                crashed.notify_one();
                true
            })
    }
}
