//! Gathers log events, oldest first, into invocations.

use std::collections::HashMap;

use model::{Invocation, Level, LogLine, Outcome, Start, words::clip};

use super::{
    line::{self, Line, Report},
    trace::continues,
};
use crate::payload::is_indented;

/// Bounds on what one invocation keeps in memory. Errors are kept beyond the first.
const MOST_LINES: usize = 2000;
pub(super) const MOST_CHARACTERS: usize = 20_000;

#[derive(Default)]
struct Stream {
    /// Usually one. Managed instances run several at once.
    open: Vec<Invocation>,
    /// Lines logged while the environment started, which belong to its next invocation.
    early: Vec<LogLine>,
    init: Option<Report>,
}

pub(super) struct Assembler<F> {
    streams: HashMap<String, Stream>,
    /// A container worker has no invocations, so its lines are gathered into stretches of activity.
    worker: bool,
    emit: F,
}

fn conclude(invocation: &mut Invocation, report: Report) {
    let unhandled = invocation
        .lines
        .iter()
        .rev()
        .find_map(|line| line.unhandled.clone());
    let said = |words| {
        unhandled
            .as_ref()
            .and_then(|fault| fault.message.as_ref())
            .is_some_and(|message| message.contains(words))
    };
    invocation.outcome = match report.outcome {
        _ if invocation.outcome == Outcome::InitError && report.outcome != Outcome::Ok => {
            Outcome::InitError
        }
        Outcome::Ok | Outcome::Error if said("Task timed out after") => Outcome::Timeout,
        Outcome::Ok | Outcome::Error if said("signal: killed") => Outcome::OutOfMemory,
        Outcome::Ok if unhandled.is_some() => Outcome::Error,
        outcome => outcome,
    };
    let fault = unhandled.unwrap_or_default();
    invocation.error_type = fault.kind.or(report.error_type);
    invocation.error_message = fault.message;
    (invocation.duration_ms, invocation.max_memory_mb) = (report.duration_ms, report.max_memory_mb);
    if let Some((start, ms)) = report.init {
        invocation.start = invocation
            .start
            .filter(|start| *start == Start::Provisioned)
            .or(Some(start));
        invocation.init_ms = Some(ms);
    }
    invocation.cold = matches!(invocation.start, Some(Start::OnDemand | Start::SnapStart));
}

impl<F: FnMut(Invocation)> Assembler<F> {
    pub fn new(worker: bool, emit: F) -> Self {
        Self {
            streams: HashMap::new(),
            worker,
            emit,
        }
    }

    pub fn push(&mut self, at: i64, stream_name: &str, event: &str) {
        if !self.streams.contains_key(stream_name) {
            self.streams.insert(stream_name.into(), Stream::default());
        }
        let (Some(stream), at) = (self.streams.get_mut(stream_name), model::time(at)) else {
            return;
        };
        let begin = |request_id, stream: &mut Stream| {
            let mut invocation = Invocation {
                request_id,
                started_at: at,
                ended_at: at,
                log_stream: stream_name.into(),
                ..Invocation::default()
            };
            invocation.lines = std::mem::take(&mut stream.early);
            match stream.init.take() {
                Some(init) if init.outcome != Outcome::Ok => {
                    (invocation.outcome, invocation.start, invocation.init_ms) = (
                        Outcome::InitError,
                        Some(Start::OnDemand),
                        init.init.map(|(_, ms)| ms),
                    );
                }
                init => {
                    invocation.start = init
                        .and_then(|init| init.init)
                        .map(|(start, _)| start)
                        .filter(|start| *start == Start::Provisioned);
                    // Lines from an invocation whose start was not read are not this one's.
                    invocation.lines.retain(|line| {
                        (at - line.at).num_seconds() < 10 && line.unhandled.is_none()
                    });
                }
            }
            invocation
        };
        match line::read(event) {
            Line::Noise => {}
            Line::Init(report) => stream.init = Some(report),
            Line::Start {
                request_id,
                version,
            } => {
                let invocation = Invocation {
                    version,
                    ..begin(request_id, stream)
                };
                stream.open.push(invocation);
            }
            Line::Report(report) => {
                let mut invocation = match stream
                    .open
                    .iter()
                    .position(|open| open.request_id == report.request_id)
                {
                    Some(found) => stream.open.remove(found),
                    None => {
                        let lines = std::mem::take(&mut stream.early);
                        let started_at = at
                            - chrono::Duration::milliseconds(
                                report.duration_ms.unwrap_or(0.0).clamp(0.0, 1e9) as i64,
                            );
                        Invocation {
                            lines,
                            started_at,
                            ..begin(report.request_id.clone(), stream)
                        }
                    }
                };
                invocation.ended_at = at;
                conclude(&mut invocation, report);
                (self.emit)(invocation);
            }
            Line::Output {
                request_id,
                level,
                text,
                unhandled,
            } => {
                let text = if text.len() > MOST_CHARACTERS {
                    clip(&text, MOST_CHARACTERS)
                } else {
                    text
                };
                let line = LogLine {
                    at,
                    level,
                    text,
                    unhandled: unhandled.filter(|_| !self.worker),
                };
                let is_printed = self.worker || (request_id.is_none() && line.unhandled.is_none());
                let joining = stream
                    .open
                    .last_mut()
                    .filter(|open| is_printed && continues(&open.lines, &line.text));
                if let Some(last) = joining.and_then(|open| open.lines.last_mut()) {
                    return last.text.extend(["\n", &line.text]);
                }
                if self.worker {
                    // Masks need an indented object in one stretch with its key.
                    let long = if is_indented(&line.text) {
                        MOST_LINES - 1
                    } else {
                        500
                    };
                    let is_over = |open: &mut Invocation| {
                        (at - open.ended_at).num_seconds() > 60
                            || (open.lines.len() > long && level < Level::Warn)
                    };
                    stream
                        .open
                        .pop_if(is_over)
                        .into_iter()
                        .for_each(&mut self.emit);
                }
                let named = request_id
                    .as_ref()
                    .and_then(|id| stream.open.iter().position(|open| open.request_id == *id));
                // At the WARN system log level a successful invocation has no platform lines at all.
                if (self.worker && stream.open.is_empty())
                    || (!self.worker
                        && named.is_none()
                        && request_id.is_some()
                        && stream.open.iter().all(|open| open.version.is_none()))
                {
                    stream.open.drain(..).for_each(|mut open| {
                        conclude(&mut open, Report::default());
                        (self.emit)(open);
                    });
                    let invocation = begin(
                        request_id.filter(|_| !self.worker).unwrap_or_default(),
                        stream,
                    );
                    stream.open.push(invocation);
                }
                let newest = stream.open.len().checked_sub(1);
                let lines = match named.or(newest) {
                    Some(found) => {
                        stream.open[found].ended_at = at;
                        &mut stream.open[found].lines
                    }
                    None => &mut stream.early,
                };
                if lines.len() < MOST_LINES
                    || (level == Level::Error && lines.len() < 2 * MOST_LINES)
                {
                    lines.push(line);
                }
            }
        }
    }

    /// Emits what has no report yet.
    pub fn finish(mut self) {
        for mut invocation in self.streams.into_values().flat_map(|stream| stream.open) {
            conclude(&mut invocation, Report::default());
            (self.emit)(invocation);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "11111111-2222-3333-4444-555555555555";

    fn assemble(worker: bool, events: &[&str]) -> Vec<Invocation> {
        let mut all = Vec::new();
        let mut assembler = Assembler::new(worker, |invocation| all.push(invocation));
        events
            .iter()
            .for_each(|event| assembler.push(0, "stream", &event.replace("ID", ID)));
        assembler.finish();
        all
    }

    fn run(line: &str, report_tail: &str) -> Invocation {
        let report = format!(
            "REPORT RequestId: ID\tDuration: 7.50 ms\tBilled Duration: 8 ms\tMemory Size: 128 MB\tMax Memory Used: 60 MB\t{report_tail}"
        );
        assemble(
            false,
            &[
                "START RequestId: ID Version: 3",
                line,
                "END RequestId: ID",
                &report,
            ],
        )
        .remove(0)
    }

    #[test]
    fn every_runtimes_unhandled_error_is_recognised_without_a_status() {
        let cases = [
            (
                "t\tID\tERROR\tInvoke Error \t{\"errorType\":\"Oops\",\"errorMessage\":\"no\"}",
                Some("Oops"),
            ),
            (
                "[ERROR] Oops: no\rTraceback (most recent call last):\r\u{a0}\u{a0}File \"a.py\"",
                Some("Oops"),
            ),
            (
                "no: a.Oops\na.Oops: no\n\tat a.B.c(B.java:1)",
                Some("a.Oops"),
            ),
            (
                "2027/01/02 03:04:05 {\"errorMessage\":\"no\",\"errorType\":\"Oops\"}",
                Some("Oops"),
            ),
            ("t\tID\tfail\tOops: no\n   at A.B()", Some("Oops")),
            ("ERROR Lambda runtime invoke{requestId=\"ID\"}: no", None),
            (
                r#"{"log_level":"ERROR","errorMessage":"no","errorType":"Oops","requestId":"ID"}"#,
                Some("Oops"),
            ),
            (
                r#"{"level":"ERROR","requestId":"ID","message":{"errorType":"Oops","errorMessage":"no"}}"#,
                Some("Oops"),
            ),
        ];
        for (line, kind) in cases {
            let found = run(line, "");
            assert_eq!(
                (
                    found.outcome,
                    found.error_type.as_deref(),
                    found.error_message.as_deref()
                ),
                (Outcome::Error, kind, Some("no")),
                "{line}"
            );
        }
    }

    #[test]
    fn a_logged_error_is_not_a_failed_invocation() {
        for line in [
            "t\tID\tERROR\tcould not mail",
            "[ERROR]\tt\tID\tretrying\nTraceback (most recent call last):",
            "REPORT of the day",
        ] {
            assert_eq!(run(line, "").outcome, Outcome::Ok, "{line}");
        }
    }

    #[test]
    fn timeouts_crashes_and_starts_are_told_apart() {
        assert_eq!(
            run("t ID Task timed out after 3.00 seconds", "").outcome,
            Outcome::Timeout
        );
        assert_eq!(run("x", "Status: timeout").outcome, Outcome::Timeout);
        assert_eq!(
            run(
                "RequestId: ID Error: Runtime exited with error: signal: killed",
                ""
            )
            .outcome,
            Outcome::OutOfMemory
        );
        let restored = run(
            "x",
            "Restore Duration: 300.5 ms\tBilled Restore Duration: 90 ms",
        );
        assert_eq!(
            (
                restored.cold,
                restored.start,
                restored.init_ms,
                restored.duration_ms
            ),
            (true, Some(Start::SnapStart), Some(300.5), Some(7.5))
        );
        let ahead = assemble(
            false,
            &[
                "INIT_REPORT Init Duration: 90 ms",
                "START RequestId: ID Version: 3",
                "REPORT RequestId: ID\tDuration: 1 ms",
            ],
        );
        assert_eq!(
            (ahead[0].cold, ahead[0].start),
            (false, Some(Start::Provisioned))
        );
    }

    #[test]
    fn a_trace_that_a_function_prints_is_one_line_that_names_its_error() {
        let events = [
            "START RequestId: ID Version: 3",
            "Traceback (most recent call last):",
            "  File \"h.py\"",
            "KeyError: 'tax'",
            "next record",
            "[ERROR] Oops: no\rTraceback (most recent call last):\r  File \"h.py\"",
            "goodbye",
        ];
        let found = assemble(false, &events).remove(0);
        assert_eq!(
            (found.lines.len(), found.error_type.as_deref()),
            (4, Some("Oops"))
        );
        assert_eq!(
            line::logged_fault(&found.lines[0].text).kind.as_deref(),
            Some("KeyError")
        );
    }

    #[test]
    fn one_records_error_is_never_joined_to_the_next() {
        let (head, frame) = ("Traceback (most recent call last):", "  File \"h.py\"");
        let whole = format!("ERROR 1\r{head}\r{frame}\rInvalid: 1 error\rtax\r  Field required");
        let cases: [(&[&str], &[usize]); 6] = [
            (&[head, frame, "A: 1", head, frame, "B: 2"], &[3, 3]),
            (
                &[
                    "ERROR 1", head, frame, "A: a", "ERROR 2", head, frame, "B: b",
                ],
                &[4, 4],
            ),
            (
                &[
                    head, frame, "A: a", "ERROR 1", head, frame, "B: b", "ERROR 2",
                ],
                &[3, 1, 3, 1],
            ),
            (
                &[
                    head,
                    frame,
                    "A: a",
                    "",
                    "During handling of the above",
                    "",
                    head,
                    frame,
                    "B: b",
                    "next",
                ],
                &[9, 1],
            ),
            (&[&whole, "next"], &[6, 1]),
            (&["OneException: 1", "OtherException: 2"], &[1, 1]),
        ];
        for (events, lengths) in cases {
            for worker in [false, true] {
                let lines = assemble(
                    worker,
                    &[&["START RequestId: ID Version: 3"], events].concat(),
                )
                .remove(0)
                .lines;
                assert_eq!(
                    lines
                        .iter()
                        .map(|line| line.text.lines().count())
                        .collect::<Vec<_>>(),
                    lengths,
                    "{events:?}"
                );
            }
        }
    }

    #[test]
    fn a_workers_trace_is_one_line_however_it_was_shipped() {
        let shipped = [
            "INFO got 1",
            "ERROR failed",
            "Traceback (most recent call last):",
            "  File \"w.py\"",
            "Oops: no",
            "INFO got 2",
        ];
        let shipped = shipped.map(|line| serde_json::json!({"log": line}).to_string());
        let lines = assemble(true, &shipped.each_ref().map(String::as_str))
            .remove(0)
            .lines;
        assert_eq!(
            (
                lines.len(),
                line::logged_fault(&lines[1].text).kind.as_deref()
            ),
            (3, Some("Oops"))
        );
    }
}
