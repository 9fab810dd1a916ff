//! In which slices to read what the cache lacks. The newest come first, so a bound on calls cuts off the oldest.

use evidence::Span;

const FIRST_SLICE_MS: i64 = 5 * 60_000;
const LONGEST_SLICE_MS: i64 = 32 * 86_400_000;
/// A slice that took no more calls than this was sparse, so the next may be longer.
const FEW_CALLS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slice {
    pub span: Span,
    /// It crosses time that nobody asked for, to save calls. That is given up if the log is busy there.
    pub bridges: bool,
}

pub(super) struct Plan {
    /// Oldest first.
    missing: Vec<Span>,
    length: i64,
    /// The last slice fitted one call.
    is_sparse: bool,
    has_met_busy_gap: bool,
}

impl Plan {
    /// `missing` is merged.
    pub fn new(missing: Vec<Span>) -> Self {
        Self {
            missing,
            length: FIRST_SLICE_MS,
            is_sparse: false,
            has_met_busy_gap: false,
        }
    }

    pub fn next(&self) -> Option<Slice> {
        let newest = *self.missing.last()?;
        let limit = newest.to.saturating_sub(self.length);
        let mut within_reach = self.missing.iter().filter(|span| span.to > limit);
        let oldest = if self.is_sparse && !self.has_met_busy_gap {
            *within_reach.next()?
        } else {
            newest
        };
        Some(Slice {
            span: Span::new(oldest.from.max(limit), newest.to),
            bridges: oldest != newest,
        })
    }

    /// What is older than this has not been read.
    pub fn unread_before(&self) -> Option<i64> {
        self.missing.last().map(|span| span.to)
    }

    pub fn was_read(&mut self, slice: Slice, calls: usize) {
        self.missing = Span::subtract(&self.missing, &[slice.span]);
        self.is_sparse = calls == 1;
        if calls <= FEW_CALLS {
            self.length = (self.length * 4).min(LONGEST_SLICE_MS);
        }
    }

    pub fn stop_bridging(&mut self) {
        self.has_met_busy_gap = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    /// Follows a plan to its end. `calls` says how many calls a slice takes.
    fn slices(wanted: &[Span], mut calls: impl FnMut(Slice) -> usize) -> Vec<Span> {
        let mut plan = Plan::new(wanted.to_vec());
        let mut read = Vec::new();
        while let Some(slice) = plan.next() {
            assert!(read.len() < 10_000, "the plan never ends");
            match calls(slice) {
                2.. if slice.bridges => plan.stop_bridging(),
                calls => {
                    plan.was_read(slice, calls);
                    read.push(slice.span);
                }
            }
        }
        read
    }

    #[test]
    fn any_plan_reads_all_that_is_wanted_once_and_newest_first() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let scale = [1, 60_000, HOUR][random.usize(..3)];
            let span = |_| {
                let from = 1_800_000_000_000 + random.i64(0..400 * scale);
                Span::new(from, from + random.i64(0..3 * scale))
            };
            let wanted = Span::merge((0..seed % 90).map(span), 0);
            let busiest = [1, 2, 9][random.usize(..3)];
            let read = slices(&wanted, |_| random.usize(1..=busiest));
            assert!(read.iter().all(|span| span.from < span.to), "seed {seed}");
            assert!(
                read.windows(2).all(|pair| pair[1].to <= pair[0].from),
                "seed {seed}"
            );
            assert_eq!(
                Span::subtract(&wanted, &Span::merge(read, 0)),
                [],
                "seed {seed}"
            );
        }
    }

    #[test]
    fn a_quiet_log_takes_few_calls_however_many_spans_are_wanted() {
        let hourly: Vec<_> = (0..336)
            .map(|hour| Span::new(hour * HOUR, hour * HOUR + 300_000))
            .collect();
        assert!(slices(&hourly, |_| 1).len() <= 10);
    }
}
