//! Step 2: a record yields a chain of errors. Wrappers are opened, and the root is the error.
//!
//! This works from shapes that all loggers share. What is known of one library is a row in `known.rs`.

mod gist;
mod known;
mod python;
mod stack;
mod structured;
#[cfg(test)]
mod tests;

pub use gist::{Gist, Substance};
pub(crate) use known::wraps_a_batch;
use model::{Fault, Level};
pub(crate) use stack::starts_with_error;

use crate::{
    fields::Fields,
    pattern,
    records::{Record, Reporter, Unhandled},
};

/// One error of a chain, as it was logged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thrown {
    pub kind: Option<String>,
    pub message: String,
    /// The innermost function of the application's own that it came through.
    pub site: Option<String>,
    /// A status or error code that was logged beside the message.
    pub code: Option<String>,
    /// The message is Nixie's own name for a failure, such as a timeout.
    pub is_named: bool,
}

/// How plainly a record says that something went wrong, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clarity {
    /// A sentence that sounds like a failure.
    Prose,
    /// An error's type, its stack, or a logger's field for errors.
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub root: Thrown,
    pub clarity: Clarity,
    /// Its record's place in the batch, where its stack says so.
    pub place: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reading {
    #[default]
    Nothing,
    One(Failure),
    /// A wrapper around the errors of several records. It may not list them.
    Batch {
        members: Vec<Failure>,
        in_order: bool,
    },
}

pattern!(
    SOUNDS_BAD,
    r"(?i-u)\b(?:fail(?:ed|ure|ing|s)?|err|error|exception|panic(?:ked)?|fatal|cannot|can't|could not|couldn't|unable to|refused|denied|timed out|timeout|invalid|rejected|unavailable|not found|missing|insufficient|unexpected|declined|exceeded|forbidden|unauthorized|is required|connection reset|EOF|status(?: code)?:? [45]\d\d)\b"
);
// Counters and settings: `0 errors`, `failed=0`, `error: null`, `timeout=30`.
pattern!(
    ALL_WELL,
    r#"(?i-u)\b(?:0|no|without) (?:errors?|fail\w*)|\b(?:errors?|err|fail\w*|invalid|rejected)"?\s*[=:]\s*(?:0\b|false|null|none|nil|<nil>|\[\]|"")|timeout"?\s*[=:]\s*\d"#
);
// What was being done, at three levels, and then a sentence. Fields would have commas or equals signs between them.
pattern!(
    WRAPPED_TEXT,
    r"^(?:[a-zA-Z][^:,=]*: ){3,}[a-z][^:=]* [^:=]+$"
);
pattern!(
    MAY_HOLD_ERROR,
    r#"(?i-u)err|exc|stack|traceback|thrown|"@x"|\n\s+at "#
);
pattern!(PLACE, r"at async Promise\.all(?:Settled)? \(index (\d+)\)");

/// Whether a sentence says that something went wrong. A payload that it quotes does not count.
pub(crate) fn sounds_bad(text: &str) -> bool {
    let line = text.lines().next().unwrap_or_default();
    let sentence = line.split('{').next().unwrap_or_default();
    let is_wrapped_text = sentence.len() == line.len() && WRAPPED_TEXT.is_match(sentence);
    is_wrapped_text
        || (SOUNDS_BAD.is_match(sentence)
            && SOUNDS_BAD.is_match(&ALL_WELL.replace_all(sentence, "")))
}

impl Thrown {
    pub fn new(kind: Option<&str>, message: &str) -> Self {
        Self {
            kind: kind.map(Into::into),
            message: message.trim().into(),
            ..Self::default()
        }
    }

    pub fn named(name: &str) -> Self {
        Self {
            is_named: true,
            ..Self::new(None, name)
        }
    }

    pub fn fault(&self) -> Fault {
        Fault {
            kind: self.kind.clone(),
            message: Some(self.message.clone()),
        }
    }
}

impl Reading {
    fn one(root: Thrown, clarity: Clarity) -> Self {
        if root.kind.as_deref().is_some_and(known::is_batch_wrapper) {
            return Self::Batch {
                members: Vec::new(),
                in_order: false,
            };
        }
        Self::One(Failure {
            root,
            clarity,
            place: None,
        })
    }

    fn batch(members: impl Iterator<Item = Reading>, in_order: bool) -> Self {
        Self::Batch {
            members: members.flat_map(Self::into_failures).collect(),
            in_order,
        }
    }

    pub fn is_failure(&self) -> bool {
        *self != Self::Nothing
    }

    fn is_clear(&self) -> bool {
        match self {
            Self::Nothing => false,
            Self::One(failure) => failure.clarity == Clarity::Error,
            Self::Batch { .. } => true,
        }
    }

    pub fn into_failures(self) -> Vec<Failure> {
        match self {
            Self::Nothing => Vec::new(),
            Self::One(failure) => vec![failure],
            Self::Batch { members, .. } => members,
        }
    }

    /// Node's stack says which of a batch's promises failed. The outermost is the batch's own.
    fn placed_by(mut self, text: &str) -> Self {
        if let Self::One(failure) = &mut self
            && failure.place.is_none()
            && text.contains("(index ")
        {
            failure.place = PLACE
                .captures_iter(text)
                .last()
                .and_then(|found| found[1].parse().ok());
        }
        self
    }
}

/// The error in a text that has a stack trace or an error's type. Prose is [`Reading::Nothing`].
fn read_trace(text: &str) -> Reading {
    python::read(text).unwrap_or_else(|| stack::read(text))
}

/// Anything that is known to be an error, however plain.
fn read_error(text: &str) -> Reading {
    let reading = match Fields::of_json(text) {
        Some(error) => structured::read_object(&error, 0),
        None => read_trace(text),
    };
    if reading.is_failure() {
        return reading;
    }
    Reading::one(Thrown::new(None, text), Clarity::Error)
}

/// A logger's message, which may end in fields as JSON or as `key=value`.
fn read_message(text: &str) -> Reading {
    let first_line = text.lines().next().unwrap_or_default();
    let has_trace = first_line.len() < text.len();
    if has_trace && let reading @ (Reading::One(_) | Reading::Batch { .. }) = read_trace(text) {
        return reading;
    }
    let in_fields = structured::read_trailing_fields(first_line);
    if in_fields.is_clear() {
        return in_fields;
    }
    match read_trace(text) {
        Reading::Nothing if in_fields.is_failure() => in_fields,
        Reading::Nothing => Reading::one(Thrown::new(None, text), Clarity::Prose),
        reading => reading,
    }
}

fn read_unhandled(unhandled: &Unhandled, text: &str) -> Reading {
    let Fault { kind, message } = &unhandled.fault;
    let reported = || {
        Reading::one(
            Thrown::new(kind.as_deref(), message.as_deref().unwrap_or_default()),
            Clarity::Error,
        )
    };
    if unhandled.reporter == Reporter::Platform {
        return reported();
    }
    let reading = if text.starts_with('{') {
        Reading::Nothing
    } else {
        read_error(text)
    };
    match &reading {
        Reading::One(failure) if failure.root.kind.is_none() && kind.is_some() => reported(),
        Reading::Nothing => reported(),
        _ => reading,
    }
}

pub fn read(record: &Record) -> Reading {
    let text = record.message();
    if let Some(object) = &record.error_object {
        return read_error(object).placed_by(object);
    }
    if let Some(unhandled) = &record.unhandled {
        return read_unhandled(unhandled, text);
    }
    let is_quiet = matches!(record.level, Some(Level::Info) | None);
    let may_fail = MAY_HOLD_ERROR.is_match(text) || sounds_bad(text) || text.starts_with('{');
    if record.level == Some(Level::Debug) || (is_quiet && !may_fail) {
        return Reading::Nothing;
    }
    if record.level == Some(Level::Info) && !MAY_HOLD_ERROR.is_match(text) {
        return Reading::Nothing;
    }
    let reading = match Fields::of_json(text) {
        Some(line) => structured::read_line(&line, 0),
        None => read_message(text),
    };
    let counts = match (&reading, record.level) {
        (Reading::One(failure), level) if failure.clarity == Clarity::Prose => match level {
            Some(Level::Error) => true,
            Some(Level::Warn) | None => sounds_bad(&failure.root.message),
            Some(Level::Info | Level::Debug) => false,
        },
        _ => true,
    };
    if counts {
        reading.placed_by(text)
    } else {
        Reading::Nothing
    }
}

/// The root of an error that a message carries, with its stack trace if it has one.
pub fn root_of_stated(fault: &Fault, trace: Option<&str>) -> Thrown {
    let root = |reading: Reading| {
        reading
            .into_failures()
            .into_iter()
            .next()
            .map(|failure| failure.root)
    };
    let message = fault.message.as_deref().unwrap_or_default();
    let own = match &fault.kind {
        Some(kind) if !message.contains("Traceback (") => Some(Thrown::new(Some(kind), message)),
        _ => root(read_error(message)),
    };
    let from_trace = trace.and_then(|trace| root(read_trace(&format!("{fault}\n{trace}"))));
    let own = own.unwrap_or_else(|| Thrown::new(fault.kind.as_deref(), message));
    match from_trace {
        Some(deeper) if deeper.kind != own.kind && trace.is_some_and(has_chain) => deeper,
        Some(same) => Thrown {
            site: same.site,
            ..own
        },
        None => own,
    }
}

/// Whether a trace holds more than the error that it starts with.
fn has_chain(trace: &str) -> bool {
    stack::has_cause(trace) || trace.contains("Traceback (")
}

/// The type of the root error in a line that is known to hold one.
pub fn kind_in(text: &str) -> Option<String> {
    let record = Record {
        level: Some(Level::Error),
        text: text.into(),
        ..Record::default()
    };
    Gist::of(&read(&record).into_failures().first()?.root).kind
}
