use model::Time;

/// The wall clock, moved along with tokio's so that a simulation's virtual time applies to both.
pub fn now() -> Time {
    let (tokio, real) = (tokio::time::Instant::now().into_std(), std::time::Instant::now());
    chrono::Utc::now() + tokio.saturating_duration_since(real) - real.saturating_duration_since(tokio)
}

pub(crate) fn millis() -> i64 {
    now().timestamp_millis()
}

pub(crate) fn seconds_since(then: Time) -> i64 {
    (now() - then).num_seconds()
}
