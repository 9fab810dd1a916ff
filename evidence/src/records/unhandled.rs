//! How each of Lambda's runtimes reports that a handler failed. The platform's own report does not say so.

use model::{Fault, Level};

use super::{Record, Reporter, Unhandled};
use crate::{
    fields::Fields,
    pattern,
    payload::json::{self, Members},
};

const STACK_FIELDS: [&str; 3] = ["stack", "stackTrace", "trace"];

// What stands before `{errorType, errorMessage}`: Node's and Bref's labels, Ruby's, and the time from Go's logger.
pattern!(
    BEFORE_OBJECT,
    r"^(?:[^{\n]{0,160}(?:Invoke Error|Uncaught Exception|Unhandled Promise Rejection)|Error raised from handler method|Critical exception from handler|Init error when loading handler[^{\n]*|[\d/: .]{10,30}(?:\w+\.go:\d+: |INFO )?)\s*\{"
);
pattern!(
    PYTHON,
    r"^\[ERROR\] ([A-Za-z_][\w.]*)(?:: ?(.*))?(\n(?s:.*))?$"
);
pattern!(
    DOTNET,
    r"^([A-Za-z_][\w.+`]*)(?:\[[^\n]*\])?(?: \(\w+\))?: ?(.*)(?s:.*)\n +at "
);
pattern!(JAVA, r"^((?s:.{0,4000}?)): ([\w$.]+)\n([\w$.]+)(?::|\n)");
pattern!(OLD_DOTNET, r"^(.*): (\w+Exception)\n +at ");
pattern!(TIMED_OUT, r"^\S+ \S+ (Task timed out after .*)");
pattern!(
    EXITED,
    r"^RequestId: \S+ (?:Error: (.*)|(Process exited before completing request))(?:\n(\w+\.\w+))?"
);
// Rust's runtime logs an error's Debug form. A handler's own `error!` is prose.
pattern!(
    RUST_DEBUG,
    r#"^(?:"|[A-Z]\w*(?:\(| \{|$)|user handler panicked|Request payload deserialization|lambda_runtime[:\w]*: )|\n(?:Caused by|Stack backtrace):"#
);

/// Python's runtime may join some advice to the front of its report.
pub(super) fn without_advice(event: &str) -> &str {
    match event.split_once(['\r', '\n']) {
        Some((advice, report)) if advice.starts_with("LAMBDA_WARNING: ") => report.trim_start(),
        _ => event,
    }
}

fn fault(kind: Option<&str>, message: Option<&str>) -> Fault {
    Fault {
        kind: kind.map(Into::into),
        message: message.map(|message| message.trim().into()),
    }
}

/// Go's frames are objects.
fn frame_text(frame: &str) -> String {
    let Some(frame) = json::object(frame) else {
        return json::text(frame).trim_end().into();
    };
    let part = |key| frame.text(key).unwrap_or_default();
    format!(
        "    at {} ({}:{})",
        part("label"),
        part("path"),
        part("line")
    )
}

fn lay_out(head: String, error: &Members) -> String {
    let mut lines = vec![head];
    for (key, value) in &error.0 {
        let key = json::text(key);
        if STACK_FIELDS.contains(&&*key) {
            let frames = json::array(value).unwrap_or_else(|| vec![value]);
            let frames: Vec<_> = frames
                .into_iter()
                .map(frame_text)
                .filter(|frame| *frame != lines[0])
                .collect();
            lines.extend(frames);
        } else if ![
            "errorType",
            "errorMessage",
            "timestamp",
            "level",
            "log_level",
            "requestId",
        ]
        .contains(&&*key)
        {
            lines.push(format!("  {key}: {value}"));
        }
    }
    lines.join("\n")
}

/// Takes `{errorType, errorMessage, stack}` as the record's error, and says whether `object` was that.
fn take_object(object: &str, reporter: Reporter, record: &mut Record) -> bool {
    let Some(error) = json::object(object) else {
        return false;
    };
    let Some(message) = error.text("errorMessage") else {
        return false;
    };
    let fault = fault(error.text("errorType").as_deref(), Some(&message));
    record.text = lay_out(fault.to_string(), &error);
    record.message_at = 0;
    record.error_object = Some(object.into());
    record.unhandled = Some(Unhandled { fault, reporter });
    true
}

/// Java's runtime writes `message: class`, and then the stack, which starts with the class again.
fn java(text: &str) -> Option<Fault> {
    if !text.contains("\n\tat ") {
        return None;
    }
    let found = JAVA.captures(text).filter(|found| found[2] == found[3])?;
    Some(fault(Some(&found[2]), found[1].lines().next()))
}

fn python(text: &str) -> Option<Fault> {
    let found = PYTHON.captures(text)?;
    let has_traceback = found
        .get(3)
        .is_some_and(|rest| rest.as_str().contains("\nTraceback"));
    if !has_traceback && !found[1].starts_with("Runtime.") {
        return None;
    }
    Some(fault(
        Some(&found[1]),
        found.get(2).map(|message| message.as_str()),
    ))
}

fn platform(text: &str) -> Option<Fault> {
    if text.contains("Task timed out after") {
        return Some(fault(None, Some(&TIMED_OUT.captures(text)?[1])));
    }
    let found = EXITED.captures(text)?;
    let part = |at| found.get(at).map(|part| part.as_str());
    Some(fault(part(3), part(1).or(part(2))))
}

fn rust(text: &str) -> Option<Fault> {
    RUST_DEBUG.is_match(text).then(|| fault(None, Some(text)))
}

/// `frame` is what the runtime put before the record's text.
pub(super) fn recognise_text(frame: &str, record: &mut Record) {
    let text = &record.text;
    if text.contains("errorMessage") {
        let labelled = BEFORE_OBJECT
            .find(text)
            .map(|before| text[before.end() - 1..].to_owned());
        // Go's runtime reports through whichever logger the application installed.
        let object = labelled.or_else(|| Some(Fields::of_pairs(text).text(&["msg"])?.into_owned()));
        if object.is_some_and(|object| take_object(&object, Reporter::Runtime, record)) {
            return;
        }
    }
    let text = &record.text;
    let (fault, reporter) = if frame.ends_with("\tfail\t") {
        let found = DOTNET.captures(text);
        (
            found.map(|found| fault(Some(&found[1]), Some(&found[2]))),
            Reporter::RuntimeOrHandler,
        )
    } else if frame.contains("ERROR Lambda runtime invoke") {
        (rust(text), Reporter::RuntimeOrHandler)
    } else if !frame.is_empty() {
        (java(text), Reporter::Runtime)
    } else if let Some(fault) = platform(text) {
        (Some(fault), Reporter::Platform)
    } else {
        let old_dotnet = || {
            OLD_DOTNET
                .captures(text)
                .map(|found| fault(Some(&found[2]), Some(&found[1])))
        };
        let is_trace = text.contains('\n') || text.starts_with("[ERROR] ");
        let found = is_trace.then(|| python(text).or_else(|| java(text)).or_else(old_dotnet));
        (found.flatten(), Reporter::Runtime)
    };
    record.unhandled = fault.map(|fault| Unhandled { fault, reporter });
}

pub(super) fn recognise_json(line: &Fields, whole: &str, record: &mut Record) {
    let has = |name| line.values(&[name]).next().is_some();
    let is_error = record.level == Some(Level::Error);
    let message = line.values(&["message", "msg"]).next();
    if has("errormessage") {
        let reporter = match message {
            // Python's and Ruby's runtimes write the error alone.
            None if is_error || record.level.is_none() => Reporter::Runtime,
            // `console.error("text", error)` has these fields too, beside its text. Only .NET's has a trace id.
            Some(_) if is_error && has("traceid") => Reporter::RuntimeOrHandler,
            _ => return,
        };
        if has("errortype") || is_error {
            take_object(whole, reporter, record);
        }
    } else if let Some(object) = message.filter(|message| is_error && message.starts_with('{')) {
        take_object(object, Reporter::RuntimeOrHandler, record);
    } else if let Some(text) = message.filter(|message| message.starts_with(r#""{\"errorMessage"#))
    {
        take_object(&json::text(text), Reporter::Runtime, record);
    } else if is_error {
        record.unhandled = java_or_rust(line, message);
    }
}

fn java_or_rust(line: &Fields, message: Option<&str>) -> Option<Unhandled> {
    if let Some(fault) = message.and_then(|message| java(&json::text(message))) {
        return Some(Unhandled {
            fault,
            reporter: Reporter::Runtime,
        });
    }
    let span = line.objects(&["span"]).next()?;
    if span.text(&["name"])? != "Lambda runtime invoke" {
        return None;
    }
    let fields = line.objects(&["fields"]).next();
    let text = fields.as_ref().unwrap_or(line).text(&["message"])?;
    let fault = match line.text(&["target"]) {
        Some(target) if target.starts_with("lambda_runtime") => fault(None, Some(&text)),
        Some(_) => return None,
        None => rust(&text)?,
    };
    Some(Unhandled {
        fault,
        reporter: Reporter::RuntimeOrHandler,
    })
}

/// Reports that are only recognised once their lines have been joined: a Go panic, and a traceback that starts in
/// Python's runtime.
pub(super) fn recognise_joined(record: &mut Record) {
    let mut lines = record.text.lines();
    let first = lines.next().unwrap_or_default();
    let found = if let Some(message) = first.strip_prefix("panic: ") {
        fault(Some("panic"), Some(message))
    } else if first.starts_with("Traceback (")
        && lines
            .next()
            .is_some_and(|frame| frame.contains("/var/runtime/"))
    {
        let Some(error) = lines.find(|line| !line.starts_with(' ')) else {
            return;
        };
        let (kind, message) = error.split_once(": ").unwrap_or((error, ""));
        fault(kind.rsplit('.').next(), Some(message))
    } else {
        return;
    };
    record.unhandled = Some(Unhandled {
        fault: found,
        reporter: Reporter::Runtime,
    });
}
