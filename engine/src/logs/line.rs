//! Reads one log event, in Lambda's text or JSON format, or a container's.

use std::sync::LazyLock;

use model::{Fault, Level, Outcome, Start};
use regex::Regex;

use crate::payload::json::{self, Members};

#[derive(Debug, Default)]
pub(super) struct Report {
    pub request_id: String,
    pub duration_ms: Option<f64>,
    pub max_memory_mb: Option<u32>,
    pub init: Option<(Start, f64)>,
    /// The platform's verdict. A handler's exception leaves it `Ok`.
    pub outcome: Outcome,
    pub error_type: Option<String>,
}

#[derive(Debug)]
pub(super) enum Line {
    Start {
        request_id: String,
        version: Option<String>,
    },
    Report(Report),
    /// The end of an environment's start, outside any invocation.
    Init(Report),
    /// Platform chatter that tells an operator nothing.
    Noise,
    Output {
        request_id: Option<String>,
        level: Level,
        text: String,
        unhandled: Option<Fault>,
    },
}

macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
    };
}
pub(crate) use pattern;

pattern!(
    LEVEL,
    r#"(?-u)\b(?:FATAL|CRITICAL|ERROR|SEVERE|WARN(?:ING)?|INFO|DEBUG|TRACE)\b|(?i)\blevel="?[a-z]+"#
);
pattern!(TYPED, r"^([A-Za-z_][\w.$]*)(?:: ?(.*))?$");
pattern!(
    NAMED_ERROR,
    r"(?m)(?:^|\s)((?:[a-zA-Z_][\w$]*\.)*[A-Z][\w$]*(?:Error|Exception|Timeout|Fault|Exceeded|Rejected|Failure|Failed)|Error|Exception): ?(.*)$"
);
pattern!(
    RUST_SPAN,
    r#"^\s*([A-Z]+) Lambda runtime invoke\{requestId="([^"]+)"[^}]*\}: "#
);

fn outcome(status: Option<&str>, error_type: Option<&str>) -> Outcome {
    match (status, error_type) {
        (_, Some("Runtime.OutOfMemory")) => Outcome::OutOfMemory,
        (Some("timeout"), _) => Outcome::Timeout,
        (Some("error" | "failure"), _) => Outcome::Error,
        _ => Outcome::Ok,
    }
}

/// Fields are found by their whole label, since `Duration` also ends `Billed Duration`.
fn text_report(fields: &str) -> Report {
    let field = |label: &str| {
        fields
            .lines()
            .next()?
            .split('\t')
            .find_map(|field| field.trim().strip_prefix(label)?.strip_prefix(": "))
    };
    let number = |label| field(label)?.split(' ').next()?.parse::<f64>().ok();
    Report {
        request_id: field("RequestId")
            .and_then(|id| id.split(' ').next())
            .unwrap_or_default()
            .into(),
        duration_ms: number("Duration"),
        max_memory_mb: number("Max Memory Used").map(|mb| mb as u32),
        init: number("Init Duration")
            .map(|ms| (Start::OnDemand, ms))
            .or(number("Restore Duration").map(|ms| (Start::SnapStart, ms))),
        outcome: outcome(field("Status"), field("Error Type")),
        error_type: field("Error Type").map(Into::into),
    }
}

fn platform(kind: &str, record: &Members) -> Line {
    let text = |key| record.text(key).map(String::from);
    let number = |key| record.object("metrics")?.get(key)?.parse::<f64>().ok();
    let report = |init| Report {
        request_id: text("requestId").unwrap_or_default(),
        duration_ms: number("durationMs"),
        max_memory_mb: number("maxMemoryUsedMB").map(|mb| mb as u32),
        outcome: outcome(text("status").as_deref(), text("errorType").as_deref()),
        error_type: text("errorType"),
        init,
    };
    match kind {
        "start" => Line::Start {
            request_id: text("requestId").unwrap_or_default(),
            version: text("version"),
        },
        "report" => Line::Report(report(
            number("initDurationMs")
                .map(|ms| (Start::OnDemand, ms))
                .or(number("restoreDurationMs").map(|ms| (Start::SnapStart, ms))),
        )),
        "initReport" => {
            let provisioned =
                text("initializationType").is_some_and(|kind| kind == "provisioned-concurrency");
            Line::Init(report(number("durationMs").map(|ms| {
                (
                    if provisioned {
                        Start::Provisioned
                    } else {
                        Start::OnDemand
                    },
                    ms,
                )
            })))
        }
        _ => Line::Noise,
    }
}

fn level_named(name: &str) -> Option<Level> {
    Some(
        match &*name.rsplit(['=', '"']).next()?.to_ascii_lowercase() {
            "fatal" | "critical" | "crit" | "error" | "severe" | "fail" | "50" | "60" => {
                Level::Error
            }
            "warn" | "warning" | "40" => Level::Warn,
            "info" | "information" | "30" => Level::Info,
            "debug" | "trace" | "dbug" | "trce" | "10" | "20" => Level::Debug,
            _ => return None,
        },
    )
}

/// `Type: message`, from a text's first line.
fn typed(text: &str) -> Option<Fault> {
    let parts = TYPED.captures(text.lines().next()?.trim_end())?;
    Some(Fault {
        kind: Some(parts[1].into()),
        message: parts.get(2).map(|message| message.as_str().into()),
    })
}

/// Java's runtime writes `message: class`, and then the stack, which starts `class: message`.
fn java(text: &str) -> Option<Fault> {
    let (head, _) = text.split_once("\n\tat ")?;
    let (message, class) = head.lines().next()?.rsplit_once(": ")?;
    let repeated = head.lines().nth(1)?.starts_with(class) && !class.contains(' ');
    repeated.then(|| Fault {
        kind: Some(class.into()),
        message: Some(message.into()),
    })
}

/// `{errorType, errorMessage, stack}`, with the stack laid out as text.
fn error_object(error: &Members) -> Option<(Fault, String)> {
    let fault = Fault {
        kind: error.text("errorType").map(Into::into),
        message: Some(error.text("errorMessage")?.into()),
    };
    let frames = ["stack", "stackTrace", "trace"]
        .iter()
        .find_map(|key| json::array(error.get(key)?))
        .unwrap_or_default();
    let head = super::describe(&fault);
    let frames = frames
        .into_iter()
        .map(json::text)
        .filter(|frame| *frame != head);
    let text = frames.fold(head.clone(), |text, frame| text + "\n" + frame.trim_end());
    Some((fault, text))
}

fn json_output(line: &Members, whole: &str) -> Line {
    let first = |keys: &[&str]| keys.iter().find_map(|key| line.text(key));
    let request_id = first(&["requestId", "AWSRequestId", "function_request_id"]).map(String::from);
    let level = first(&["level", "log_level", "severity", "levelname"])
        .and_then(|name| level_named(&name))
        .unwrap_or_default();
    let message = first(&["message", "msg"]).unwrap_or_default();
    let from_runtime = line.0.iter().all(|(key, _)| {
        let own = [
            "timestamp",
            "level",
            "log_level",
            "requestId",
            "AWSRequestId",
            "traceId",
            "message",
            "errorType",
            "errorMessage",
            "stackTrace",
        ];
        own.contains(&&*json::text(key))
    });
    // `console.error("text", error)` also gets errorType, beside its text. Only the runtime logs an error alone.
    let error = line
        .object("message")
        .and_then(|inner| error_object(&inner))
        .or_else(|| {
            error_object(line).filter(|_| message.is_empty() || line.get("traceId").is_some())
        });
    match error.filter(|_| level == Level::Error) {
        Some((fault, text)) => Line::Output {
            request_id,
            level,
            text,
            unhandled: Some(fault),
        },
        None => {
            // An application's own fields may hold the message's id, so such a line is kept whole.
            let text = if from_runtime && line.get("errorMessage").is_none() && !message.is_empty()
            {
                message.trim_end()
            } else {
                whole
            };
            Line::Output {
                request_id,
                level,
                unhandled: java(&message),
                text: text.into(),
            }
        }
    }
}

fn text_output(line: &str) -> Line {
    let is_id = |part: &str| part.len() == 36 || part == "undefined";
    let (request_id, level, text) = match line.splitn(4, '\t').collect::<Vec<_>>()[..] {
        [_, id, level, text] if is_id(id) && level_named(level).is_some() => {
            (Some(id), Some(level), text)
        }
        [level, _, id, text] if level.starts_with('[') && is_id(id) => {
            (Some(id), Some(level.trim_matches(['[', ']'])), text)
        }
        _ => match line
            .contains(" Lambda runtime invoke{")
            .then(|| RUST_SPAN.captures(line))
            .flatten()
        {
            Some(span) => (
                span.get(2).map(|id| id.as_str()),
                span.get(1).map(|level| level.as_str()),
                &line[span[0].len()..],
            ),
            None => (None, None, line),
        },
    };
    let is_rust = level == Some("ERROR") && line.starts_with("ERROR Lambda runtime");
    let mut text = if text.contains(['\r', '\u{a0}']) {
        text.replace("\r\n", "\n")
            .replace('\r', "\n")
            .replace('\u{a0}', " ")
    } else {
        text.into()
    };
    let plain = |message: &str| {
        Some(Fault {
            kind: None,
            message: Some(message.trim().into()),
        })
    };
    let object = [
        "Invoke Error ",
        "Uncaught Exception ",
        "Unhandled Promise Rejection ",
    ]
    .iter()
    .find_map(|label| text.strip_prefix(label));
    let object = object.or_else(|| {
        text.get(20..)
            .filter(|rest| rest.starts_with("{\"errorMessage\""))
    });
    let unhandled = if let Some((fault, laid_out)) = object
        .and_then(json::object)
        .and_then(|error| error_object(&error))
    {
        text = laid_out;
        Some(fault)
    } else if let Some(error) = text
        .strip_prefix("[ERROR] ")
        .filter(|error| error.contains("\nTraceback") || error.starts_with("Runtime."))
    {
        typed(error)
    } else if level == Some("fail") {
        typed(&text).filter(|_| text.contains("\n   at "))
    } else if is_rust {
        plain(&text)
    } else if let Some(at) = text
        .find("Task timed out after")
        .filter(|_| level.is_none())
    {
        plain(&text[at..])
    } else if let Some((_, error)) = text
        .strip_prefix("RequestId: ")
        .and_then(|rest| rest.split_once(" Error: "))
    {
        plain(error.lines().next().unwrap_or_default())
    } else {
        java(&text)
    };
    let said = level
        .or_else(|| {
            LEVEL
                .find(&text[..text.floor_char_boundary(80)])
                .map(|found| found.as_str())
        })
        .and_then(level_named);
    let looks_bad = || {
        text.starts_with("Traceback (")
            || (text.contains(": ")
                && NAMED_ERROR
                    .find(&text)
                    .is_some_and(|found| found.start() == 0))
    };
    let level = if unhandled.is_some() || (said.is_none() && looks_bad()) {
        Level::Error
    } else {
        said.unwrap_or_default()
    };
    Line::Output {
        request_id: request_id.filter(|id| *id != "undefined").map(Into::into),
        level,
        text,
        unhandled,
    }
}

pub(super) fn read(event: &str) -> Line {
    let event = event.trim_end();
    if let Some(line) = json::object(event) {
        return match (
            line.text("type")
                .as_deref()
                .and_then(|kind| kind.strip_prefix("platform.")),
            line.object("record"),
            line.text("log"),
        ) {
            (Some(kind), Some(record), _) => platform(kind, &record),
            // A log shipper's wrapping.
            (_, _, Some(inner)) => json::object(&inner).map_or_else(
                || text_output(inner.trim_end()),
                |line| json_output(&line, inner.trim_end()),
            ),
            _ => json_output(&line, event),
        };
    }
    match event.split_once(' ') {
        Some(("START", rest)) if rest.starts_with("RequestId: ") => {
            let mut words = rest.split_whitespace();
            Line::Start {
                request_id: words.nth(1).unwrap_or_default().into(),
                version: words.nth(1).map(Into::into),
            }
        }
        Some(("REPORT", rest)) if rest.starts_with("RequestId: ") => {
            Line::Report(text_report(rest))
        }
        Some(("INIT_REPORT", rest)) => {
            let report = text_report(rest);
            // In text, a start that went well is reported apart only when it was provisioned ahead.
            let ahead = report
                .init
                .filter(|_| report.outcome == Outcome::Ok)
                .map(|(_, ms)| (Start::Provisioned, ms));
            Line::Init(Report {
                init: ahead.or(report.init),
                ..report
            })
        }
        Some(("END", rest)) if rest.starts_with("RequestId: ") => Line::Noise,
        Some((
            "INIT_START" | "RESTORE_START" | "RESTORE_REPORT" | "XRAY" | "EXTENSION" | "TELEMETRY",
            _,
        )) => Line::Noise,
        _ => text_output(event),
    }
}

/// The error in a line that an application logged itself.
pub(crate) fn logged_fault(text: &str) -> Fault {
    if let Some(line) = json::object(text) {
        let nested = ["error", "err", "exception"]
            .iter()
            .find_map(|key| line.object(key));
        let within = |members: &Members, keys: &[&str]| {
            keys.iter()
                .find_map(|key| members.text(key))
                .map(String::from)
        };
        let kind = nested
            .as_ref()
            .and_then(|error| within(error, &["name", "type", "errorType"]))
            .or_else(|| within(&line, &["errorType", "exception_name"]));
        let message = nested
            .as_ref()
            .and_then(|error| within(error, &["message", "errorMessage"]));
        let message = message.or_else(|| {
            within(
                &line,
                &[
                    "errorMessage",
                    "exception",
                    "exc_info",
                    "error",
                    "message",
                    "msg",
                ],
            )
        });
        let inner = message
            .filter(|message| json::object(message).is_none())
            .map(|message| logged_fault(&message))
            .unwrap_or_default();
        return Fault {
            kind: kind.or(inner.kind),
            message: inner.message,
        };
    }
    // A Python traceback ends with its error; other traces start with theirs.
    let last_line = || {
        text.rsplit_once("\n  File ")?
            .1
            .lines()
            .skip(1)
            .find(|line| !line.starts_with([' ', '\t']) && !line.is_empty())
    };
    let named = || {
        NAMED_ERROR.captures(text).map(|found| Fault {
            kind: Some(found[1].into()),
            message: Some(found[2].into()),
        })
    };
    let after_level = || {
        let first = text.lines().next().unwrap_or_default();
        let rest = LEVEL
            .find(first)
            .filter(|level| level.start() < 80)
            .map_or(first, |level| &first[level.end()..]);
        Fault {
            kind: None,
            message: Some(rest.trim_start_matches([' ', ']', ':', '\t']).into()),
        }
    };
    text.contains("Traceback (")
        .then(last_line)
        .flatten()
        .and_then(typed)
        .or_else(named)
        .unwrap_or_else(after_level)
}
