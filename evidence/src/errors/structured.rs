//! Errors in the fields of a structured line: pino's, winston's, slog's, structlog's, Serilog's, and their like.

use super::{Clarity, Reading, Thrown, has_chain, known, read_error, read_message, read_trace};
use crate::{
    fields::{self, Fields},
    payload::json,
};

/// Errors inside errors are followed this deep.
const MOST_DEPTH: usize = 12;

const ERROR: &[&str] = &[
    "exception",
    "excinfo",
    "err",
    "error",
    "thrown",
    "throwable",
    "exc",
    "ex",
    "e",
    "x",
];
const STACK: &[&str] = &[
    "stack",
    "stacktrace",
    "traceback",
    "trace",
    "errorstacktrace",
    "exceptionstacktrace",
    "errorstack",
    "stacktracestring",
    "backtrace",
];
const KIND: &[&str] = &[
    "errortype",
    "exctype",
    "exceptionname",
    "exceptiontype",
    "exceptionclass",
    "errorkind",
    "errorclass",
];
const MESSAGE: &[&str] = &[
    "errormessage",
    "excvalue",
    "exceptionmessage",
    "errormsg",
    "errmsg",
];
/// These mean the error's type and message only inside an error.
const OWN_KIND: &[&str] = &["name", "type", "kind", "class", "classname"];
const OWN_MESSAGE: &[&str] = &["message", "msg", "value", "detail", "reason", "error"];
const CAUSE: &[&str] = &[
    "cause",
    "innerexception",
    "inner",
    "previous",
    "original",
    "originalerror",
    "rootcause",
];
const MEMBERS: &[&str] = &[
    "recorderrors",
    "aggregateerrors",
    "innerexceptions",
    "exceptions",
    "errors",
];
const CODE: &[&str] = &["errorcode", "code", "statuscode", "httpstatus", "status"];
/// Fields that hold an error only on a line that says that something failed.
const REASON: &[&str] = &["cause", "reason", "errors", "detail", "details"];

/// A stack is one text, or a list of its lines.
fn stack_of(error: &Fields) -> Option<String> {
    let value = error.values(STACK).find(|value| !value.starts_with('{'))?;
    let Some(lines) = json::array(value) else {
        return Some(json::text(value).into());
    };
    let line = |frame: &str| match Fields::of_json(frame) {
        Some(frame) => {
            let part = |name| frame.text(&[name]).unwrap_or_default().into_owned();
            format!("    at {} ({})", part("label"), part("path"))
        }
        None => json::text(frame).trim_end().to_owned(),
    };
    Some(lines.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// structlog lists frames as objects, outermost first.
fn site_in_frames(error: &Fields) -> Option<String> {
    let frames = json::array(error.values(&["frames"]).next()?)?;
    frames.into_iter().rev().find_map(|frame| {
        let frame = Fields::of_json(frame)?;
        let function = frame.text(&["name", "function"])?;
        let file = frame.text(&["filename", "file"])?;
        known::is_own_frame(&function, &file).then(|| function.into_owned())
    })
}

/// `failed` and `0` are no codes.
fn code_of(fields: &Fields) -> Option<String> {
    let is_code = |code: &String| match code.parse::<u32>() {
        Ok(number) => number >= 300,
        Err(_) => {
            code.len() < 60
                && !code.contains(' ')
                && code.contains(|c: char| c == '_' || c.is_ascii_uppercase())
        }
    };
    let codes = fields
        .values(CODE)
        .filter(|code| !code.starts_with(['{', '[']));
    let mut codes = codes.map(|code| json::text(code).into_owned());
    codes.find(|code| is_code(code) && !["FAILED", "ERROR", "Failed", "Error"].contains(&&**code))
}

fn read_value(value: &str, depth: usize) -> Reading {
    if depth > MOST_DEPTH {
        return Reading::Nothing;
    }
    if let Some(error) = Fields::of_json(value) {
        return read_object(&error, depth + 1);
    }
    match json::array(value) {
        // structlog lists a chain from the outermost error to the root.
        Some(chain) if chain.iter().all(|error| error.starts_with('{')) => chain
            .last()
            .map_or(Reading::Nothing, |root| read_value(root, depth + 1)),
        Some(lines) => read_error(
            &lines
                .into_iter()
                .map(json::text)
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        None if value.starts_with('"') => read_error(&json::text(value)),
        None => Reading::Nothing,
    }
}

/// An error whose type, message and stack are apart.
fn assemble(kind: Option<&str>, message: &str, stack: Option<&str>) -> Reading {
    let own = Thrown::new(kind, message);
    if message.contains("Traceback (") {
        return read_trace(&own.fault().to_string());
    }
    let Some(stack) = stack else {
        return match kind {
            Some(_) => Reading::one(own, Clarity::Error),
            None => read_error(message),
        };
    };
    // Python's runtime leaves the first and last line of a traceback out.
    let heading = if stack.starts_with("  File ") {
        "Traceback (most recent call last):\n"
    } else {
        ""
    };
    match read_trace(&format!("{}\n{heading}{stack}", own.fault())) {
        Reading::One(same) if kind.is_some() && !has_chain(stack) => Reading::one(
            Thrown {
                site: same.root.site,
                ..own
            },
            Clarity::Error,
        ),
        Reading::Nothing => Reading::one(own, Clarity::Error),
        deeper => deeper,
    }
}

fn with_code(mut reading: Reading, fields: &Fields) -> Reading {
    if let Reading::One(failure) = &mut reading {
        failure.root.code = failure.root.code.take().or_else(|| code_of(fields));
    }
    reading
}

/// An object that is an error.
pub(super) fn read_object(error: &Fields, depth: usize) -> Reading {
    let kind = error.text(KIND).or_else(|| error.text(OWN_KIND));
    let members = error
        .values(MEMBERS)
        .find_map(json::array)
        .unwrap_or_default();
    let mut members = members
        .into_iter()
        .map(|member| read_value(member, depth).placed_by(member));
    let mut kinds = error.values(KIND).chain(error.values(OWN_KIND));
    if kinds.any(|kind| known::is_batch_wrapper(&json::text(kind))) {
        let listed = Reading::batch(members, false);
        let message = error
            .text(MESSAGE)
            .or_else(|| error.text(OWN_MESSAGE))
            .unwrap_or_default();
        if message.contains("Traceback (") {
            return read_trace(&format!("{}: {message}", kind.unwrap_or_default()));
        }
        return listed;
    }
    let mut causes = error
        .values(CAUSE)
        .chain(error.values(&["reason"]).filter(|it| it.starts_with('{')));
    if let Some(cause) =
        causes.find_map(|cause| Some(read_value(cause, depth)).filter(Reading::is_failure))
    {
        return cause;
    }
    let is_aggregate = kind
        .as_ref()
        .is_some_and(|kind| kind.contains("Aggregate") || kind.ends_with("Group"));
    if is_aggregate && let Some(first) = members.find(Reading::is_failure) {
        return first;
    }
    let message = error.text(MESSAGE).or_else(|| error.text(OWN_MESSAGE));
    let stack = stack_of(error);
    let mut reading = match (&kind, &message, &stack) {
        (None, None, None) => code_of(error).map_or(Reading::Nothing, |code| read_error(&code)),
        _ => assemble(
            kind.as_deref(),
            message.as_deref().unwrap_or_default(),
            stack.as_deref(),
        ),
    };
    if let Reading::One(failure) = &mut reading {
        failure.root.site = failure.root.site.take().or_else(|| site_in_frames(error));
    }
    with_code(reading, error)
}

/// A line that keeps its error's parts among its own fields.
fn read_flat(line: &Fields, sentence: &str, depth: usize) -> Reading {
    let kind = line.text(KIND);
    let stack = stack_of(line);
    let in_field = line
        .values(ERROR)
        .map(|value| read_value(value, depth))
        .find(Reading::is_failure);
    let message = match in_field {
        Some(Reading::One(failure)) if failure.root.kind.is_none() => Some(failure.root.message),
        Some(reading) => return reading,
        None => line.text(MESSAGE).map(String::from),
    };
    // A stack that names no error is the logger's own, as zap's is.
    let in_stack = stack
        .as_deref()
        .map(read_trace)
        .filter(|reading| match reading {
            Reading::One(failure) => failure.root.kind.is_some(),
            reading => reading.is_failure(),
        });
    let nested = line
        .objects(STACK)
        .map(|error| read_object(&error, depth + 1))
        .find(Reading::is_failure);
    let cause = line
        .values(CAUSE)
        .filter(|cause| cause.starts_with('{'))
        .map(|cause| read_value(cause, depth))
        .next();
    if let Some(reading) = cause.filter(Reading::is_failure).or(in_stack).or(nested) {
        return reading;
    }
    match (kind, message) {
        (Some(kind), message) => assemble(
            Some(&kind),
            message.as_deref().unwrap_or(sentence),
            stack.as_deref(),
        ),
        // `EOF` says little without what was being done.
        (None, Some(message)) if !message.contains(' ') && !sentence.is_empty() => {
            read_error(&format!("{sentence}: {message}"))
        }
        (None, Some(message)) => Reading::one(Thrown::new(None, &message), Clarity::Error),
        (None, None) => Reading::Nothing,
    }
}

fn read_fields(line: &Fields, sentence: &str, depth: usize) -> Reading {
    let own = read_flat(line, sentence, depth);
    if own.is_failure() {
        return with_code(own, line);
    }
    if depth < 2 {
        let mut groups = line.objects(fields::GROUPS);
        if let Some(reading) =
            groups.find_map(|group| Some(read_line(&group, depth + 1)).filter(Reading::is_clear))
        {
            return reading;
        }
    }
    if super::sounds_bad(sentence)
        && let Some(reason) = line
            .values(REASON)
            .map(|value| read_value(value, depth))
            .find(Reading::is_failure)
    {
        return with_code(reason, line);
    }
    Reading::Nothing
}

/// A whole line of a logger.
pub(super) fn read_line(line: &Fields, depth: usize) -> Reading {
    let sentence = line.text(fields::MESSAGE).unwrap_or_default();
    // loguru has the whole traceback only in the text that it would have printed.
    if sentence.contains("Traceback (") && line.values(ERROR).next().is_none() {
        return read_message(&sentence);
    }
    let in_fields = read_fields(line, &sentence, depth);
    if in_fields.is_failure() || depth > 2 {
        return in_fields;
    }
    let mut inner = line.objects(&["message", "msg", "fields"]);
    match Fields::of_json(&sentence).or_else(|| inner.next()) {
        Some(inner) => read_line(&inner, depth + 1),
        None if sentence.is_empty() => Reading::Nothing,
        None => with_code(read_message(&sentence), line),
    }
}

/// A line of text that ends in fields.
pub(super) fn read_trailing_fields(line: &str) -> Reading {
    if let Some(at) = line.find("{\"")
        && let Some(object) = json::first_value(&line[at..])
        && let Some(fields) = Fields::of_json(object)
        && let reading @ (Reading::One(_) | Reading::Batch { .. }) =
            read_fields(&fields, line[..at].trim(), 1)
    {
        return reading;
    }
    let Some(at) = Fields::start_of_pairs(line) else {
        return Reading::Nothing;
    };
    let fields = Fields::of_pairs(line);
    let sentence = fields
        .text(&["msg", "message", "event"])
        .unwrap_or(line[..at].trim().into());
    // A value with no quotes ends at its first space, which cuts an error short.
    let bare = ["err=", "error="]
        .iter()
        .find_map(|key| line[at..].split_once(&format!(" {key}")));
    if let Some((_, rest)) =
        bare.filter(|(_, rest)| !rest.starts_with(['"', '\'']) && rest.contains(' '))
    {
        let end = Fields::start_of_pairs(rest)
            .filter(|end| *end > 0)
            .unwrap_or(rest.len());
        if rest[..end].contains(' ') {
            return read_error(&rest[..end]);
        }
    }
    match read_fields(&fields, &sentence, 1) {
        Reading::Nothing if at == 0 && !sentence.contains('=') => {
            with_code(read_message(&sentence), &fields)
        }
        reading => reading,
    }
}
