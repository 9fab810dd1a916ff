//! A queue's state in words.

use model::{Links, Queue, Severity, Time, Verdict, words};

use crate::{clock, sweep::MOST_HELD};

/// Growth over less time, or by less, is noise.
const SHORTEST_TREND: i64 = 60;
const SMALLEST_BACKLOG: u64 = 20;
/// A backlog that has not risen for this many seconds is no longer growing.
const STALLED: i64 = 180;

enum Trend {
    Draining { seconds_left: i64 },
    Growing,
    Steady,
}

/// Goes by the last minute or two, since a purge or a burst before that says nothing about now.
fn trend(queue: &Queue) -> Option<Trend> {
    let &(end, total) = queue.recent.last()?;
    let age = |at: Time| (end - at).num_seconds();
    let &(start, before) = queue
        .recent
        .iter()
        .rfind(|(at, _)| age(*at) >= SHORTEST_TREND)?;
    let grew_within = |seconds| queue.last_grew_at().is_some_and(|at| age(at) < seconds);
    let last_ten_minutes = queue.recent.iter().filter(|(at, _)| age(*at) <= 600);
    let lowest = last_ten_minutes.map(|(_, total)| *total).min()?;

    Some(
        if total < before && total >= SMALLEST_BACKLOG && !grew_within(SHORTEST_TREND / 2) {
            let seconds_left = total as i64 * age(start) / (before - total) as i64;
            Trend::Draining { seconds_left }
        } else if total >= before && total - lowest >= SMALLEST_BACKLOG && grew_within(STALLED) {
            Trend::Growing
        } else {
            Trend::Steady
        },
    )
}

fn is_stuck(queue: &Queue, links: &Links) -> bool {
    matches!(queue.change(600), Some((0.., 120..)))
        && queue.depth.visible > 0
        && queue.depth.in_flight == 0
        && links.triggers.is_empty()
        && links.worker_logs.is_empty()
        && queue
            .recent
            .iter()
            .rev()
            .take(4)
            .all(|(_, total)| *total > 0)
}

/// `expires_at` is when the oldest message does, where that is known.
pub(super) fn verdict(
    queue: &Queue,
    links: &Links,
    throttled: bool,
    expires_at: Option<Time>,
) -> Option<Verdict> {
    let say = |severity, text: String| {
        Some(Verdict {
            severity,
            text,
            is_about_expiry: false,
        })
    };
    if queue.depth.total() == 0 {
        return None;
    }
    if let Some(left) = expires_at.map(|at| -clock::seconds_since(at))
        && left < (queue.retention / 2).min(86_400)
    {
        return Some(Verdict {
            severity: Severity::Error,
            text: format!("messages expiring in {}", words::span(left)),
            is_about_expiry: true,
        });
    }
    // Old counts say nothing of what a queue is doing now.
    if links.dlq_basis.is_some() || queue.problem.is_some() {
        return None;
    }
    if queue.depth.in_flight as usize > MOST_HELD * 4 / 5 {
        return say(
            Severity::Error,
            "near the limit of 120,000 in flight".into(),
        );
    }
    let is_paused =
        !links.triggers.is_empty() && links.triggers.iter().all(|trigger| !trigger.is_enabled());
    let why = if is_paused {
        "; trigger paused"
    } else if throttled {
        "; consumer throttled"
    } else {
        ""
    };
    match trend(queue) {
        Some(Trend::Draining { seconds_left }) if !is_paused => say(
            Severity::Info,
            format!("draining in about {}", words::span(seconds_left)),
        ),
        _ if is_stuck(queue, links) => say(Severity::Warning, "stuck: no consumer seen".into()),
        Some(Trend::Growing) if queue.depth.visible > 0 => {
            say(Severity::Warning, format!("backlog growing{why}"))
        }
        _ if is_paused || throttled => say(Severity::Warning, format!("waiting{why}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use model::{Depth, Trigger};

    use super::*;

    fn words_for(counts: [u64; 2], state: Option<&str>, hours_left: i64) -> String {
        words_every(300, &counts, state, hours_left)
    }

    /// The counts are `seconds` apart, and end now.
    fn words_every(seconds: i64, counts: &[u64], state: Option<&str>, hours_left: i64) -> String {
        let now = clock::now();
        let ages = (0..counts.len() as i64).rev();
        let times = ages.map(|age| now - chrono::Duration::seconds(age * seconds));
        let recent = times.zip(counts.iter().copied()).collect();
        let queue = Queue {
            depth: Depth {
                visible: counts[counts.len() - 1],
                ..Depth::default()
            },
            retention: 345_600,
            recent,
            ..Queue::default()
        };
        let links = Links {
            triggers: state
                .iter()
                .map(|state| Trigger {
                    state: state.to_string(),
                    ..Trigger::default()
                })
                .collect(),
            ..Links::default()
        };
        verdict(
            &queue,
            &links,
            false,
            Some(now + chrono::Duration::hours(hours_left)),
        )
        .map(|verdict| verdict.text)
        .unwrap_or_default()
    }

    #[test]
    fn a_trend_is_what_the_queue_is_doing_now() {
        let words = |counts: &[u64], state| words_every(60, counts, Some(state), 90);
        assert_eq!(
            words(&[900, 1000, 0, 30, 60], "Disabled"),
            "backlog growing; trigger paused"
        );
        assert_eq!(
            words(&[900, 1000, 30], "Disabled"),
            "waiting; trigger paused"
        );
        assert_eq!(words(&[0, 500, 500, 500, 500, 500], "Enabled"), "");
        assert_eq!(words(&[900, 500, 500, 500], "Enabled"), "");
        assert_eq!(
            words(&[0, 900, 800, 700], "Enabled"),
            "draining in about 7 min"
        );
    }

    #[test]
    fn a_queue_is_summed_up_in_words() {
        assert_eq!(
            words_for([1700, 1200], Some("Enabled"), 90),
            "draining in about 12 min"
        );
        assert_eq!(
            words_for([10, 500], Some("Disabled"), 90),
            "backlog growing; trigger paused"
        );
        assert_eq!(words_for([7, 7], None, 90), "stuck: no consumer seen");
        assert_eq!(
            words_for([7, 7], Some("Enabled"), 19),
            "messages expiring in 19 h"
        );
        assert_eq!(words_for([3, 4], Some("Enabled"), 90), "");
    }
}
