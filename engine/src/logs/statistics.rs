//! Figures over invocations.

use model::{Invocation, Outcome, Start, Statistics};

/// What the common keep-warm plugins make a handler log.
const PING_SIGNS: [&str; 4] = [
    "serverless-plugin-warmup",
    "WarmUp - Lambda is warm",
    "\"warmer\"",
    "keep_warm_callback",
];

#[derive(Default)]
pub(super) struct Tally {
    figures: Statistics,
    durations: Vec<f32>,
    inits: Vec<f32>,
}

fn percentile(sorted: &[f32], share: f64) -> Option<f64> {
    sorted
        .get(((sorted.len() as f64 * share).ceil() as usize).checked_sub(1)?)
        .map(|value| f64::from(*value))
}

impl Tally {
    pub fn add(&mut self, invocation: &Invocation) {
        let figures = &mut self.figures;
        figures.invocations += 1;
        match invocation.outcome {
            Outcome::Ok => {}
            Outcome::Error | Outcome::InitError => figures.errors += 1,
            Outcome::Timeout => figures.timeouts += 1,
            Outcome::OutOfMemory => figures.out_of_memory += 1,
        }
        figures.max_memory_mb = figures.max_memory_mb.max(invocation.max_memory_mb);
        if invocation.lines.len() < 5
            && invocation
                .lines
                .iter()
                .any(|line| PING_SIGNS.iter().any(|sign| line.text.contains(sign)))
        {
            return figures.pings += 1;
        }
        figures.cold += u64::from(invocation.cold);
        figures.snap_starts += u64::from(invocation.start == Some(Start::SnapStart));
        figures.provisioned_starts += u64::from(invocation.start == Some(Start::Provisioned));
        self.durations
            .extend(invocation.duration_ms.map(|ms| ms as f32));
        self.inits.extend(
            invocation
                .init_ms
                .filter(|_| invocation.cold)
                .map(|ms| ms as f32),
        );
    }

    pub fn finish(mut self) -> Statistics {
        self.durations.sort_by(f32::total_cmp);
        self.inits.sort_by(f32::total_cmp);
        let at = |share| percentile(&self.durations, share);
        Statistics {
            durations: at(0.5)
                .zip(at(0.95))
                .zip(at(0.99))
                .map(|((median, p95), p99)| [median, p95, p99]),
            init_mean: (!self.inits.is_empty()).then(|| {
                self.inits.iter().copied().map(f64::from).sum::<f64>() / self.inits.len() as f64
            }),
            init_p95: percentile(&self.inits, 0.95),
            ..self.figures
        }
    }
}

#[cfg(test)]
mod tests {
    use model::LogLine;

    use super::*;

    #[test]
    fn keep_warm_pings_are_left_out_of_the_cold_share() {
        let ping = LogLine {
            text: "WarmUp - Lambda is warm!".into(),
            ..LogLine::default()
        };
        let mut tally = Tally::default();
        for (cold, init_ms, lines) in [
            (true, Some(900.0), vec![ping]),
            (true, Some(300.0), vec![]),
            (false, None, vec![]),
        ] {
            tally.add(&Invocation {
                cold,
                init_ms,
                lines,
                ..Invocation::default()
            });
        }
        let figures = tally.finish();
        assert_eq!(
            (figures.cold_share(), figures.init_mean, figures.pings),
            (0.5, Some(300.0), 1)
        );
    }
}
