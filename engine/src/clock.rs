use std::{sync::LazyLock, time::Instant};

use chrono::Utc;
use model::Time;

/// The wall clock, moved along with tokio's so that a simulation's virtual time applies to both.
pub fn now() -> Time {
    static START: LazyLock<(Instant, Time)> = LazyLock::new(|| (Instant::now(), Utc::now()));
    let (tokio, real) = (tokio::time::Instant::now().into_std(), Instant::now());
    // Only virtual time runs ahead. Counted from one fixed point, it reads the same in every replay.
    if tokio > real {
        START.1 + (tokio - START.0)
    } else {
        Utc::now() - (real - tokio)
    }
}

pub(crate) fn millis() -> i64 {
    now().timestamp_millis()
}

pub(crate) fn seconds_since(then: Time) -> i64 {
    (now() - then).num_seconds()
}
