//! A queue's state in words.

use model::{Links, Queue, Severity, Time, Verdict, words};

use crate::{clock, sweep::MOST_HELD};

/// Growth over less time, or by less, is noise.
const SHORTEST_TREND: i64 = 60;
const SMALLEST_BACKLOG: i64 = 20;

/// `expires_at` is when the oldest message does, where that is known.
pub(super) fn verdict(
    queue: &Queue,
    links: &Links,
    throttled: bool,
    expires_at: Option<Time>,
) -> Option<Verdict> {
    let say = |severity, text: String| Some(Verdict { severity, text });
    let (total, trend) = (
        queue.depth.total() as i64,
        queue
            .change(600)
            .filter(|(_, span)| *span >= SHORTEST_TREND),
    );
    let left = expires_at
        .map(|at| -clock::seconds_since(at))
        .filter(|left| *left < 86_400 && *left < queue.retention / 2);
    let why = match () {
        _ if !links.triggers.is_empty()
            && links.triggers.iter().all(|trigger| !trigger.is_enabled()) =>
        {
            "; trigger paused"
        }
        _ if throttled => "; consumer throttled",
        _ => "",
    };
    match (left, trend) {
        _ if total == 0 => None,
        (Some(left), _) => say(
            Severity::Error,
            format!("messages expiring in {}", words::span(left)),
        ),
        _ if links.dlq_basis.is_some() => None,
        _ if queue.depth.in_flight as usize > MOST_HELD * 4 / 5 => say(
            Severity::Error,
            "near the limit of 120,000 in flight".into(),
        ),
        (_, Some((change, span))) if change < 0 && total >= SMALLEST_BACKLOG => say(
            Severity::Info,
            format!("draining in about {}", words::span(total * span / -change)),
        ),
        (_, Some((0.., 120..)))
            if queue.depth.visible > 0
                && queue.depth.in_flight == 0
                && links.triggers.is_empty()
                && links.worker_logs.is_empty()
                && queue.recent.iter().rev().take(4).all(|(_, n)| *n > 0) =>
        {
            say(Severity::Warning, "stuck: no consumer seen".into())
        }
        (_, Some((change, _))) if change >= SMALLEST_BACKLOG && queue.depth.visible > 0 => {
            say(Severity::Warning, format!("backlog growing{why}"))
        }
        _ => say(Severity::Warning, format!("waiting{why}")).filter(|_| !why.is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use model::{Depth, Trigger};

    use super::*;

    fn words_for(counts: [u64; 2], state: Option<&str>, hours_left: i64) -> String {
        let now = clock::now();
        let recent = vec![
            (now - chrono::Duration::seconds(300), counts[0]),
            (now, counts[1]),
        ];
        let queue = Queue {
            depth: Depth {
                visible: counts[1],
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
