//! Spaces calls out once AWS throttles, and stays well under the rate at which it did: the quota is shared with
//! the team's own producers.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);
/// After this long with no throttling, the limit is doubled.
const PROBE_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Pace {
    ceiling: Option<f64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_second: VecDeque<Instant>,
    /// Calls a second, and when that was set.
    limit: Option<(f64, Instant)>,
}

impl Pace {
    pub fn at_most(calls_per_second: f64) -> Self {
        Self {
            ceiling: Some(calls_per_second),
            ..Self::default()
        }
    }

    pub async fn turn(&self) {
        while let Some(free_at) = self.try_turn() {
            tokio::time::sleep_until(free_at).await;
        }
    }

    fn try_turn(&self) -> Option<Instant> {
        let (now, mut state) = (Instant::now(), self.state.lock());
        while state
            .last_second
            .pop_front_if(|at| now - *at >= SECOND)
            .is_some()
        {}
        if let Some((limit, since)) = state
            .limit
            .as_mut()
            .filter(|(_, since)| now - *since > PROBE_AFTER)
        {
            (*limit, *since) = (*limit * 2.0, now);
        }
        let limit = state
            .limit
            .map(|(limit, _)| limit)
            .into_iter()
            .chain(self.ceiling)
            .fold(f64::INFINITY, f64::min);
        if state.last_second.len() as f64 >= limit {
            return state.last_second.front().map(|at| *at + SECOND);
        }
        state.last_second.push_back(now);
        None
    }

    pub fn throttled(&self) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        // One burst of refusals is one signal.
        if state.limit.is_none_or(|(_, since)| now - since > SECOND) {
            let floor = self.ceiling.map_or(20.0, |_| 1.0);
            state.limit = Some(((state.last_second.len() as f64 / 2.0).max(floor), now));
        }
    }

    /// Takes a turn, makes the call, and learns from its answer.
    pub async fn call<T>(&self, call: impl Future<Output = model::Result<T>>) -> model::Result<T> {
        self.turn().await;
        call.await.inspect_err(|error| {
            if error.kind == model::ErrorKind::Throttled {
                self.throttled();
            }
        })
    }
}
