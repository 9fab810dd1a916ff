//! Gathers log events, oldest first, into invocations.

use std::collections::BTreeMap;

use model::{Invocation, Level, Outcome, Start};

use super::{
    Record, Reporter, Stretch, Unhandled,
    joining::{Joiner, MOST_BYTES},
    output::{Event, Output},
    platform::{Platform, Report},
    unhandled,
};

/// Bounds what one invocation keeps in memory. Twice as many are kept for errors.
const MOST_RECORDS: usize = 2000;
/// A worker's stretch ends at this many records, or after this much silence.
const WORKER_RECORDS: usize = 500;
const WORKER_SILENCE_MS: i64 = 60_000;
/// What is logged longer than this before an invocation's start is not from its environment's start.
const LONGEST_INIT_MS: i64 = 10_000;

struct Open {
    invocation: Invocation,
    joiner: Joiner,
    report: Report,
}

#[derive(Default)]
struct Stream {
    /// Usually one. Managed instances run several at once.
    open: Vec<Open>,
    /// The last to end. Lambda may say that it timed out or crashed after its report.
    ended: Option<Open>,
    /// Records logged while the environment started, which belong to its next invocation.
    early: Joiner,
    init: Option<Report>,
}

pub struct Assembler<F> {
    streams: BTreeMap<String, Stream>,
    /// A container worker has no invocations, so its records are gathered into stretches of activity.
    is_worker: bool,
    emit: F,
}

/// Leaves `unhandled` only on errors that ended the invocation.
fn drop_survived(records: &mut [Record]) {
    let from_handler = |record: &Record| {
        record
            .unhandled
            .as_ref()
            .is_none_or(|it| it.reporter != Reporter::Platform)
    };
    let last = records.iter().rposition(from_handler);
    let mut survived: Vec<Unhandled> = Vec::new();
    for (at, record) in records.iter_mut().enumerate() {
        let Some(error) = record
            .unhandled
            .take_if(|it| it.reporter == Reporter::RuntimeOrHandler)
        else {
            continue;
        };
        // A handler that has survived other errors logged this way has most likely survived this one too.
        let is_habit = !survived.is_empty() && survived.last() != Some(&error);
        if Some(at) == last && !is_habit {
            record.unhandled = Some(error);
        } else {
            survived.push(error);
        }
    }
}

impl Open {
    fn conclude(self) -> Stretch {
        let Self {
            mut invocation,
            joiner,
            report,
        } = self;
        let mut records = joiner.records;
        if !invocation.request_id.is_empty() {
            let undecided = records
                .iter_mut()
                .filter(|record| record.unhandled.is_none());
            undecided.for_each(unhandled::recognise_joined);
            drop_survived(&mut records);
        }
        let reports = || {
            records
                .iter()
                .filter_map(|record| record.unhandled.as_ref())
        };
        let from_platform = reports().rfind(|it| it.reporter == Reporter::Platform);
        let from_runtime = reports().rfind(|it| it.reporter != Reporter::Platform);
        let platform_said =
            |words| from_platform.is_some_and(|it| it.fault.to_string().contains(words));
        let fault = from_runtime.or(from_platform).map(|it| it.fault.clone());
        let has_failed = report.outcome != Outcome::Ok || fault.is_some();
        invocation.outcome = match report.outcome {
            _ if invocation.outcome == Outcome::InitError && has_failed => Outcome::InitError,
            Outcome::Ok | Outcome::Error if platform_said("Task timed out after") => {
                Outcome::Timeout
            }
            Outcome::Ok | Outcome::Error if platform_said("signal: killed") => Outcome::OutOfMemory,
            Outcome::Ok if has_failed => Outcome::Error,
            outcome => outcome,
        };
        let fault = fault.unwrap_or_default();
        invocation.error_type = fault.kind.or(report.error_type);
        invocation.error_message = fault.message;
        invocation.duration_ms = report.duration_ms;
        invocation.max_memory_mb = report.max_memory_mb;
        if let Some(init) = report.init {
            invocation.init_ms = Some(init.ms);
            if invocation.start != Some(Start::Provisioned) {
                invocation.start = Some(init.start);
            }
        }
        invocation.cold = matches!(invocation.start, Some(Start::OnDemand | Start::SnapStart));
        Stretch {
            invocation,
            records,
        }
    }
}

impl Stream {
    fn begin(&mut self, request_id: String, name: &str, at: i64) -> Open {
        let mut invocation = Invocation {
            request_id,
            started_at: model::time(at),
            ended_at: model::time(at),
            log_stream: name.into(),
            ..Invocation::default()
        };
        let mut joiner = std::mem::take(&mut self.early);
        let report = self.init.take().unwrap_or_default();
        if report.outcome == Outcome::Ok {
            invocation.start = report
                .init
                .map(|init| init.start)
                .filter(|start| *start == Start::Provisioned);
            // Records of an invocation whose start was not read are not this one's.
            joiner
                .records
                .retain(|record| at - record.at < LONGEST_INIT_MS && record.unhandled.is_none());
        } else {
            invocation.outcome = Outcome::InitError;
            invocation.start = Some(Start::OnDemand);
            invocation.init_ms = report.init.map(|init| init.ms);
        }
        Open {
            invocation,
            joiner,
            report: Report::default(),
        }
    }

    fn position(&self, request_id: &str) -> Option<usize> {
        self.open
            .iter()
            .position(|open| open.invocation.request_id == request_id)
    }

    fn report(&mut self, report: Report, name: &str, at: i64) {
        let mut open = match self.position(&report.request_id) {
            Some(found) => self.open.remove(found),
            None => {
                let joiner = std::mem::take(&mut self.early);
                let took = report.duration_ms.unwrap_or(0.0).clamp(0.0, 1e9) as i64;
                Open {
                    joiner,
                    ..self.begin(report.request_id.clone(), name, at - took)
                }
            }
        };
        open.invocation.ended_at = model::time(at);
        self.ended = Some(Open { report, ..open });
    }

    fn add(&mut self, output: Output) {
        let named = output.request_id.as_ref().and_then(|id| self.position(id));
        let at = model::time(output.record.at);
        let joiner = match named.or(self.open.len().checked_sub(1)) {
            Some(found) => {
                self.open[found].invocation.ended_at = at;
                &mut self.open[found].joiner
            }
            None => &mut self.early,
        };
        let Some(Output { record, .. }) = joiner.absorb(output) else {
            return;
        };
        let matters = record.unhandled.is_some() || record.level >= Some(Level::Warn);
        if joiner.records.len() < MOST_RECORDS * if matters { 2 } else { 1 } {
            joiner.push(record);
        }
    }

    fn is_worker_stretch_over(&self, output: &Output) -> bool {
        let Some(open) = self.open.last() else {
            return true;
        };
        let length = open.joiner.records.len();
        let is_silent =
            output.record.at - open.invocation.ended_at.timestamp_millis() > WORKER_SILENCE_MS;
        is_silent || (length > WORKER_RECORDS && output.stands_alone) || length >= MOST_RECORDS
    }

    /// At the WARN system log level, a successful invocation has no platform lines at all.
    fn is_unannounced_invocation(&self, output: &Output) -> bool {
        let is_new = output
            .request_id
            .as_ref()
            .is_some_and(|id| self.position(id).is_none());
        is_new
            && self
                .open
                .iter()
                .all(|open| open.invocation.version.is_none())
    }
}

impl<F: FnMut(Stretch)> Assembler<F> {
    pub fn new(is_worker: bool, emit: F) -> Self {
        Self {
            streams: BTreeMap::new(),
            is_worker,
            emit,
        }
    }

    pub fn push(&mut self, at: i64, name: &str, event: &str) {
        if !self.streams.contains_key(name) {
            self.streams.insert(name.into(), Stream::default());
        }
        let Some(stream) = self.streams.get_mut(name) else {
            return;
        };
        let mut event = Event::read(event);
        if let Event::Output(output) = &mut event {
            let record = &mut output.record;
            record.at = at;
            record
                .text
                .truncate(record.text.floor_char_boundary(MOST_BYTES));
            if let Some(ended) = &mut stream.ended
                && output.request_id.as_ref() == Some(&ended.invocation.request_id)
                && stream.open.is_empty()
            {
                return ended.joiner.push(std::mem::take(record));
            }
        }
        if let Some(ended) = stream.ended.take() {
            (self.emit)(ended.conclude());
        }
        match event {
            Event::Platform(Platform::Noise) => {}
            Event::Platform(Platform::Init(report)) => stream.init = Some(report),
            Event::Platform(Platform::Report(report)) => stream.report(report, name, at),
            Event::Platform(Platform::Start {
                request_id,
                version,
            }) => {
                let mut open = stream.begin(request_id, name, at);
                open.invocation.version = version;
                stream.open.push(open);
            }
            Event::Output(mut output) => {
                let begins_another = if self.is_worker {
                    output.request_id = None;
                    output.record.unhandled = None;
                    stream.is_worker_stretch_over(&output)
                } else {
                    stream.is_unannounced_invocation(&output)
                };
                if begins_another {
                    stream
                        .open
                        .drain(..)
                        .for_each(|open| (self.emit)(open.conclude()));
                    let open =
                        stream.begin(output.request_id.clone().unwrap_or_default(), name, at);
                    stream.open.push(open);
                }
                stream.add(output);
            }
        }
    }

    /// Emits what is left, whether or not it has its report yet.
    pub fn finish(mut self) {
        for stream in self.streams.into_values() {
            for open in stream.ended.into_iter().chain(stream.open) {
                (self.emit)(open.conclude());
            }
        }
    }
}
