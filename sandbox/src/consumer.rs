//! Functions and container workers that poll queues, fail as told, and log like real ones.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    Runtime, Stored, World,
    runtime::{Report, structured_line, wrapped_error},
};

const HIDDEN_ERROR: &str = "Lager nicht erreichbar";

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Ok,
    /// An error's type and message.
    Throw(String, String),
    Timeout,
    OutOfMemory,
}

pub fn throw(kind: &str, message: impl Into<String>) -> Verdict {
    Verdict::Throw(kind.into(), message.into())
}

/// What a handler logs as it starts on each record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Logs {
    #[default]
    MessageId,
    Body,
    /// The payload's value under this key.
    Field(&'static str),
    Nothing,
}

/// Decides from the payload, out of its SNS envelope, and the time.
pub type Handler = Arc<dyn Fn(&Value, i64) -> Verdict + Send + Sync>;

#[derive(Clone)]
pub struct Function {
    pub runtime: Runtime,
    pub logs: Logs,
    pub handler: Handler,
    pub timeout: u32,
    pub memory: u32,
    pub init_ms: f64,
    pub reserved_concurrency: Option<u32>,
    /// A group that others may share, in place of `/aws/lambda/NAME`.
    pub custom_log_group: Option<String>,
    /// Queue names: the asynchronous DLQ and the on-failure destination.
    pub dlq: Option<String>,
    pub on_failure: Option<String>,
    pub on_success: Option<String>,
    pub aliases: Vec<String>,
    /// A container worker, which Lambda's API does not know and whose lines a log shipper wraps.
    pub container: bool,
    /// It logs as JSON, and wraps each record's error in one of its own.
    pub wraps_errors: bool,
    /// What it logs when it fails does not look like an error.
    pub hides_errors: bool,
    pub modified_at: i64,
    /// Events that direct invokes handled, when the world keeps a ledger.
    pub handled: Vec<Stored>,
    /// The ARN that each of those was sent to.
    pub invoked_as: Vec<String>,
    /// Each warm environment's log stream, and when it is free again.
    environments: Vec<(String, i64)>,
}

impl Function {
    pub fn new(
        runtime: Runtime,
        logs: Logs,
        handler: impl Fn(&Value, i64) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self {
            runtime,
            logs,
            handler: Arc::new(handler),
            timeout: 3,
            memory: 256,
            init_ms: 280.0,
            reserved_concurrency: None,
            custom_log_group: None,
            dlq: None,
            on_failure: None,
            on_success: None,
            aliases: Vec::new(),
            container: false,
            wraps_errors: false,
            hides_errors: false,
            modified_at: 1_790_000_000_000,
            handled: Vec::new(),
            invoked_as: Vec::new(),
            environments: Vec::new(),
        }
    }

    pub(crate) fn log_group(&self, name: &str) -> String {
        self.custom_log_group
            .clone()
            .unwrap_or_else(|| format!("/aws/lambda/{name}"))
    }
}

#[derive(Clone, Default)]
pub struct Trigger {
    pub queue: String,
    pub function: String,
    pub alias: Option<String>,
    pub batch_size: usize,
    pub window: u32,
    pub disabled: bool,
    pub partial_responses: bool,
    pub max_concurrency: Option<u64>,
    /// Shown, not applied.
    pub filter: Option<String>,
}

fn payload(message: &Stored) -> Value {
    let body: Value = serde_json::from_str(&message.content.body).unwrap_or_default();
    body["Message"]
        .as_str()
        .and_then(|inner| serde_json::from_str(inner).ok())
        .unwrap_or(body)
}

fn opening_line(logs: Logs, message: &Stored, payload: &Value) -> Option<String> {
    match logs {
        Logs::MessageId => Some(format!("processing message {}", message.id)),
        Logs::Body => Some(format!("Processed message: {}", message.content.body)),
        Logs::Field(key) => Some(format!(
            "handling {key} {}",
            payload[key].to_string().trim_matches('"')
        )),
        Logs::Nothing => None,
    }
}

impl World {
    pub fn add_function(&mut self, name: &str, function: Function) -> &mut Function {
        self.functions.entry(name.into()).or_insert(function)
    }

    pub fn add_trigger(&mut self, queue: &str, function: &str, batch_size: usize) -> &mut Trigger {
        let at = self.triggers.len();
        self.triggers.push(Trigger {
            queue: queue.into(),
            function: function.into(),
            batch_size,
            ..Trigger::default()
        });
        &mut self.triggers[at]
    }

    pub(crate) fn run_triggers(&mut self) {
        for trigger in self
            .triggers
            .clone()
            .iter()
            .filter(|trigger| !trigger.disabled)
        {
            let Some(function) = self.functions.get(&trigger.function) else {
                continue;
            };
            let (reserved, container) = (function.reserved_concurrency, function.container);
            let Some(visibility) = self
                .queues
                .get(&trigger.queue)
                .map(|q| q.number("VisibilityTimeout"))
            else {
                continue;
            };
            for running in 1..=trigger.max_concurrency.unwrap_or(200) {
                let (seqs, batch): (Vec<u64>, Vec<Stored>) = self
                    .receive(&trigger.queue, trigger.batch_size, visibility)
                    .into_iter()
                    .unzip();
                if batch.is_empty() {
                    break;
                }
                if reserved.is_some_and(|most| running > u64::from(most)) {
                    self.metrics
                        .add("Throttles", &trigger.function, self.now, 1.0);
                    break;
                }
                self.metrics.peak(
                    "ConcurrentExecutions",
                    &trigger.function,
                    self.now,
                    running as f64,
                );
                let (whole_batch_failed, verdicts) = match container {
                    true => (
                        false,
                        batch
                            .iter()
                            .map(|message| self.work(&trigger.function, message))
                            .collect(),
                    ),
                    false => self.invoke(&trigger.function, &batch, trigger.partial_responses),
                };
                for (seq, verdict) in seqs.into_iter().zip(verdicts) {
                    if !whole_batch_failed && verdict == Verdict::Ok {
                        self.delete(&trigger.queue, seq);
                    }
                }
            }
        }
    }

    /// One message through a container worker: each physical line is an event of its own.
    fn work(&mut self, name: &str, message: &Stored) -> Verdict {
        let (function, payload) = (&self.functions[name], payload(message));
        let (verdict, group) = (
            (function.handler)(&payload, self.now),
            function.log_group(name),
        );
        let mut lines = Vec::from_iter(
            opening_line(function.logs, message, &payload).map(|text| format!("INFO {text}")),
        );
        if function.hides_errors && verdict != Verdict::Ok {
            lines.push(format!("INFO {HIDDEN_ERROR}"));
        } else if let Verdict::Throw(kind, text) = &verdict {
            lines.extend([
                "ERROR task failed, leaving it for a retry".into(),
                "Traceback (most recent call last):".into(),
                "  File \"/app/worker.py\", line 57, in run".into(),
                "    handle(task)".into(),
                format!("{kind}: {text}"),
            ]);
        }
        for line in lines {
            let wrapped =
                json!({"log": line + "\n", "stream": "stderr", "container_name": name}).to_string();
            self.log(&group, &format!("ecs/{name}/5f1c"), self.now, wrapped);
        }
        verdict
    }

    /// Runs one invocation. Returns whether it failed as a whole, and the verdicts up to the record that ended it.
    pub(crate) fn invoke(
        &mut self,
        name: &str,
        batch: &[Stored],
        partial_responses: bool,
    ) -> (bool, Vec<Verdict>) {
        let (id, fresh, start) = (self.uuid(), self.uuid().replace('-', ""), self.now);
        let (spread, recycled) = (self.rng.f64(), self.chance(0.03));
        let Some(function) = self.functions.get_mut(name) else {
            return (true, vec![Verdict::Timeout]);
        };
        function
            .environments
            .retain(|(_, free)| start - free < 300_000 && !(recycled && *free <= start));
        let warm = function
            .environments
            .iter()
            .position(|(_, free)| *free <= start);
        let owner = if function.custom_log_group.is_some() {
            name
        } else {
            ""
        };
        let stream = warm.map_or_else(
            || format!("2027/01/01/{owner}[$LATEST]{fresh}"),
            |at| function.environments.remove(at).0,
        );
        let (runtime, mut at, mut verdicts) = (function.runtime, start, Vec::new());
        let mut report = Report {
            duration: 0.0,
            init: warm
                .is_none()
                .then_some((function.init_ms * (0.8 + spread * 0.5) * 100.0).round() / 100.0),
            memory: function.memory,
            used: function.memory * 3 / 10 + (spread * 20.0) as u32,
            failure: None,
        };
        let (mut lines, mut failed) = (vec![(at, runtime.start(at, &id))], false);
        let wraps_errors = function.wraps_errors;
        let info = |at, text: &str| match wraps_errors {
            true => structured_line(at, &id, "INFO", text).to_string(),
            false => runtime.line(at, &id, "INFO", text),
        };
        for message in batch {
            let payload = payload(message);
            at += 2;
            lines.extend(
                opening_line(function.logs, message, &payload).map(|text| (at, info(at, &text))),
            );
            at += 8 + (spread * spread * 70.0) as i64;
            let verdict = (function.handler)(&payload, start);
            failed = !matches!(
                (&verdict, partial_responses),
                (Verdict::Ok, _) | (Verdict::Throw(..), true)
            );
            match &verdict {
                Verdict::Ok => {}
                Verdict::Throw(..) if function.hides_errors => {
                    lines.push((at, info(at, HIDDEN_ERROR)))
                }
                Verdict::Throw(kind, text) if partial_responses && wraps_errors => {
                    let mut line = structured_line(at, &id, "ERROR", "Failed to process record");
                    line["error"] = wrapped_error(kind, text);
                    lines.push((at, line.to_string()));
                }
                Verdict::Throw(kind, text) if partial_responses => {
                    lines.push((
                        at,
                        runtime.line(at, &id, "ERROR", &format!("record failed: {kind}: {text}")),
                    ));
                }
                Verdict::Throw(kind, text) => {
                    lines.push((at, runtime.unhandled(at, &id, kind, text)))
                }
                Verdict::Timeout => {
                    (at, report.failure) = (
                        start + i64::from(function.timeout) * 1000,
                        Some(("timeout", None)),
                    )
                }
                Verdict::OutOfMemory => {
                    (report.used, report.failure) = (
                        function.memory - 1,
                        Some(("error", Some("Runtime.OutOfMemory"))),
                    );
                }
            }
            verdicts.push(verdict);
            if failed {
                break;
            }
        }
        report.duration = (at - start) as f64;
        lines.extend(
            runtime
                .end(at, &id, &report)
                .into_iter()
                .map(|line| (at, line)),
        );
        function.environments.push((stream.clone(), at + 1));
        let group = function.log_group(name);
        for (at, line) in lines {
            self.log(&group, &stream, at, line);
        }
        self.metrics.add("Invocations", name, start, 1.0);
        self.metrics.add("Errors", name, start, f64::from(failed));
        (failed, verdicts)
    }
}
