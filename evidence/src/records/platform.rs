//! The lines that Lambda itself writes around an invocation, in its text and JSON formats.

use model::{Outcome, Start};

use crate::payload::json::Members;

#[derive(Debug, Default)]
pub(super) struct Report {
    pub request_id: String,
    pub duration_ms: Option<f64>,
    pub max_memory_mb: Option<u32>,
    pub init: Option<Init>,
    /// The platform's verdict. A handler's exception leaves it `Ok`.
    pub outcome: Outcome,
    pub error_type: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Init {
    pub start: Start,
    pub ms: f64,
}

#[derive(Debug)]
pub(super) enum Platform {
    Start {
        request_id: String,
        version: Option<String>,
    },
    Report(Report),
    /// The end of an environment's start, outside any invocation.
    Init(Report),
    /// Chatter that tells an operator nothing.
    Noise,
}

const NOISE: [&str; 6] = [
    "INIT_START",
    "RESTORE_START",
    "RESTORE_REPORT",
    "XRAY",
    "EXTENSION",
    "TELEMETRY",
];

fn outcome(status: Option<&str>, error_type: Option<&str>) -> Outcome {
    match (status, error_type) {
        (_, Some("Runtime.OutOfMemory")) => Outcome::OutOfMemory,
        (Some("timeout"), _) => Outcome::Timeout,
        (Some("error" | "failure"), _) => Outcome::Error,
        _ => Outcome::Ok,
    }
}

fn init(on_demand_ms: Option<f64>, restore_ms: Option<f64>) -> Option<Init> {
    match (on_demand_ms, restore_ms) {
        (Some(ms), _) => Some(Init {
            start: Start::OnDemand,
            ms,
        }),
        (None, Some(ms)) => Some(Init {
            start: Start::SnapStart,
            ms,
        }),
        (None, None) => None,
    }
}

fn provisioned(mut report: Report) -> Report {
    if let Some(init) = &mut report.init {
        init.start = Start::Provisioned;
    }
    report
}

/// Fields are found by their whole label, since `Duration` also ends `Billed Duration`.
fn text_report(fields: &str) -> Report {
    let first_line = fields.lines().next().unwrap_or_default();
    let field = |label: &str| {
        let mut fields = first_line.split('\t');
        fields.find_map(|field| field.trim().strip_prefix(label)?.strip_prefix(": "))
    };
    let first_word = |label| field(label)?.split(' ').next();
    let number = |label| first_word(label)?.parse::<f64>().ok();
    Report {
        request_id: first_word("RequestId").unwrap_or_default().into(),
        duration_ms: number("Duration"),
        max_memory_mb: number("Max Memory Used").map(|mb| mb as u32),
        init: init(number("Init Duration"), number("Restore Duration")),
        outcome: outcome(field("Status"), field("Error Type")),
        error_type: field("Error Type").map(Into::into),
    }
}

impl Platform {
    pub fn from_text(event: &str) -> Option<Self> {
        let (word, rest) = event.split_once(' ')?;
        let has_request_id = rest.starts_with("RequestId: ");
        match word {
            "START" if has_request_id => {
                let mut words = rest.split_whitespace();
                Some(Self::Start {
                    request_id: words.nth(1).unwrap_or_default().into(),
                    version: words.nth(1).map(Into::into),
                })
            }
            "REPORT" if has_request_id => Some(Self::Report(text_report(rest))),
            "END" if has_request_id => Some(Self::Noise),
            "INIT_REPORT" => {
                let report = text_report(rest);
                // A start that went well is reported apart only when it was provisioned ahead.
                if report.outcome == Outcome::Ok {
                    return Some(Self::Init(provisioned(report)));
                }
                Some(Self::Init(report))
            }
            _ => NOISE.contains(&word).then_some(Self::Noise),
        }
    }

    pub fn from_json(line: &Members) -> Option<Self> {
        let kind = line.text("type")?;
        let kind = kind.strip_prefix("platform.")?;
        let record = line.object("record")?;
        let metrics = record.object("metrics");
        let text = |key| record.text(key).map(String::from);
        let number = |key| metrics.as_ref()?.get(key)?.parse::<f64>().ok();
        let report = |init| Report {
            request_id: text("requestId").unwrap_or_default(),
            duration_ms: number("durationMs"),
            max_memory_mb: number("maxMemoryUsedMB").map(|mb| mb as u32),
            outcome: outcome(text("status").as_deref(), text("errorType").as_deref()),
            error_type: text("errorType"),
            init,
        };
        Some(match kind {
            "start" => Self::Start {
                request_id: text("requestId").unwrap_or_default(),
                version: text("version"),
            },
            "report" => Self::Report(report(init(
                number("initDurationMs"),
                number("restoreDurationMs"),
            ))),
            "initReport" => {
                let report = report(init(number("durationMs"), None));
                match text("initializationType").as_deref() {
                    Some("provisioned-concurrency") => Self::Init(provisioned(report)),
                    _ => Self::Init(report),
                }
            }
            _ => Self::Noise,
        })
    }
}
