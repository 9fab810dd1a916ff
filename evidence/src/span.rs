/// A stretch of time in milliseconds since the epoch, from `from` up to `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub from: i64,
    pub to: i64,
}

impl Span {
    pub fn new(from: i64, to: i64) -> Self {
        Self { from, to }
    }

    pub fn contains(self, at: i64) -> bool {
        (self.from..self.to).contains(&at)
    }

    /// Sorts spans, drops the empty ones, and joins those that overlap or lie within `slack` of each other.
    pub fn merge(spans: impl IntoIterator<Item = Self>, slack: i64) -> Vec<Self> {
        let mut spans: Vec<Self> = spans
            .into_iter()
            .filter(|span| span.from < span.to)
            .collect();
        spans.sort_unstable();
        let mut merged: Vec<Self> = Vec::new();
        for span in spans {
            match merged.last_mut() {
                Some(last) if span.from <= last.to + slack => last.to = last.to.max(span.to),
                _ => merged.push(span),
            }
        }
        merged
    }

    /// The parts of `wanted` that `have` leaves out. Both are merged already.
    pub fn subtract(wanted: &[Self], have: &[Self]) -> Vec<Self> {
        let mut missing = Vec::new();
        for span in wanted {
            let mut from = span.from;
            let first = have.partition_point(|held| held.to <= span.from);
            for held in have[first..].iter().take_while(|held| held.from < span.to) {
                if from < held.from {
                    missing.push(Self::new(from, held.from));
                }
                from = held.to;
            }
            if from < span.to {
                missing.push(Self::new(from, span.to));
            }
        }
        missing
    }
}
