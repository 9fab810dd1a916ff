//! Reads one event that an application or its runtime wrote.

use std::borrow::Cow;

use model::Level;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Record,
    platform::Platform,
    prefix::{Prefix, STRAND_FIELDS, level_named},
    unhandled,
};
use crate::{
    fields::{self, Fields},
    pattern,
    payload::json,
};

pub(super) struct Output {
    pub request_id: Option<String>,
    pub record: Record,
    /// It has a prefix or fields of its own, so it cannot be the rest of another record.
    pub stands_alone: bool,
}

pub(super) enum Event {
    Platform(Platform),
    Output(Output),
}

const LEVEL_FIELDS: &[&str] = &[
    "level",
    "loglevel",
    "severity",
    "levelname",
    "severitytext",
    "lvl",
    "l",
];
const REQUEST_ID_FIELDS: [&str; 3] = ["requestId", "AWSRequestId", "function_request_id"];
/// A line with no other field is the runtime's wrapping of its message.
const RUNTIME_FIELDS: [&str; 7] = [
    "timestamp",
    "level",
    "log_level",
    "requestId",
    "AWSRequestId",
    "traceId",
    "message",
];

pattern!(COLOUR, r"\x1b\[[0-9;]*m");
pattern!(
    RUST_SPAN,
    r#"^(?:\S+Z)?\s*([A-Z]+) Lambda runtime invoke\{requestId="([^"]+)"[^}]*\}:"#
);
pattern!(
    PLATFORM_NOTE,
    r"^(?:\S+Z (\S{36}) Task timed out|RequestId: (\S{36}) )"
);

/// pino and bunyan count in tens.
fn level_of(value: &str) -> Option<Level> {
    match value.parse::<u32>() {
        Ok(10..30) => Some(Level::Debug),
        Ok(30..40) => Some(Level::Info),
        Ok(40..50) => Some(Level::Warn),
        Ok(50..=60) => Some(Level::Error),
        Ok(_) => None,
        Err(_) => level_named(value),
    }
}

fn level_in(line: &Fields) -> Option<Level> {
    let named = |value: &str| match Fields::of_json(value) {
        Some(level) => level_named(&level.text(&["name"])?),
        None => level_of(&json::text(value)),
    };
    let own = line.values(LEVEL_FIELDS).find_map(named);
    own.or_else(|| {
        line.objects(&["record", "log"])
            .find_map(|inner| inner.values(LEVEL_FIELDS).find_map(named))
    })
}

fn strand_in(line: &Fields) -> Option<u64> {
    let mut hash = None;
    let mut add = |fields: &Fields| {
        for value in fields.values(STRAND_FIELDS) {
            hash.get_or_insert_with(Xxh3Default::new)
                .update(value.as_bytes());
        }
    };
    add(line);
    line.objects(fields::GROUPS).for_each(|group| add(&group));
    hash.map(|hash| hash.digest())
}

fn json_output(members: json::Members, whole: &str) -> Output {
    let own_id = REQUEST_ID_FIELDS.iter().find_map(|key| members.text(key));
    let request_id = own_id
        .or_else(|| members.object("span")?.text("requestId"))
        .map(String::from);
    let is_wrapping = members
        .0
        .iter()
        .all(|(key, _)| RUNTIME_FIELDS.contains(&&*json::text(key)));
    let wrapped = members
        .get("message")
        .filter(|message| is_wrapping && message.starts_with('"'));
    let line = Fields::from(members);
    let mut record = Record {
        level: level_in(&line),
        strand: strand_in(&line),
        // An application's own fields may hold the message's id, so such a line is kept whole.
        text: wrapped.map_or(whole.into(), |message| {
            json::text(message).trim_end().into()
        }),
        ..Record::default()
    };
    unhandled::recognise_json(&line, whole, &mut record);
    Output {
        request_id,
        record,
        stands_alone: true,
    }
}

/// What Lambda's runtimes put before a handler's text.
struct Framing<'a> {
    request_id: Option<&'a str>,
    level: Option<&'a str>,
    text: &'a str,
}

fn unframe(line: &str) -> Framing<'_> {
    let is_id = |part: &str| part.len() == 36 || part == "undefined";
    let framed = |id, level, text| Framing {
        request_id: Some(id),
        level: Some(level),
        text,
    };
    match line.splitn(4, '\t').collect::<Vec<_>>()[..] {
        [_, id, level, text] if is_id(id) && level_named(level).is_some() => {
            return framed(id, level, text);
        }
        [level, _, id, text] if level.starts_with('[') && is_id(id) => {
            return framed(id, level.trim_matches(['[', ']']), text);
        }
        _ => {}
    }
    if line.contains(" Lambda runtime invoke{")
        && let Some(span) = RUST_SPAN.captures(line)
    {
        let (whole, [level, id]) = span.extract();
        return framed(id, level, line[whole.len()..].trim_start());
    }
    let noted = PLATFORM_NOTE
        .captures(line)
        .and_then(|note| note.get(1).or(note.get(2)));
    Framing {
        request_id: noted.map(|id| id.as_str()),
        level: None,
        text: line,
    }
}

/// Runtimes join a trace with carriage returns and indent it with no-break spaces, and some loggers add colours.
fn plain(line: &str) -> Cow<'_, str> {
    if !line.contains(['\r', '\u{a0}', '\u{1b}']) {
        return line.into();
    }
    let line = line
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " ");
    COLOUR.replace_all(&line, "").into_owned().into()
}

fn text_output(line: &str) -> Output {
    let line = plain(line);
    let framing = unframe(&line);
    let mut prefix = Prefix::of(framing.text);
    let first_line = framing.text.lines().next().unwrap_or_default();
    let is_pairs = first_line.contains("level=") && !first_line.starts_with([' ', '\t']);
    let fields = match Fields::of_json(framing.text) {
        Some(fields) => fields,
        None if is_pairs || (prefix.length > 0 && first_line.contains('=')) => {
            Fields::of_pairs(first_line)
        }
        None => Fields::default(),
    };
    prefix.level = prefix.level.or_else(|| level_in(&fields));
    let mut record = Record {
        // A logger that prints to standard output is framed as INFO, whatever its own level.
        level: prefix.level.or_else(|| level_named(framing.level?)),
        strand: prefix.strand.or_else(|| strand_in(&fields)),
        text: framing.text.into(),
        message_at: prefix.length,
        ..Record::default()
    };
    let stands_alone = record.level.is_some() || prefix.length > 0;
    let frame = &line[..line.len() - framing.text.len()];
    unhandled::recognise_text(frame, &mut record);
    Output {
        request_id: framing
            .request_id
            .filter(|id| *id != "undefined")
            .map(Into::into),
        stands_alone: stands_alone || record.unhandled.is_some(),
        record,
    }
}

fn output(line: &str) -> Output {
    match json::object(line) {
        Some(members) => json_output(members, line),
        None => text_output(line),
    }
}

impl Event {
    pub fn read(event: &str) -> Self {
        let event = unhandled::without_advice(event.trim_end());
        let Some(members) = json::object(event) else {
            return Platform::from_text(event)
                .map_or_else(|| Self::Output(text_output(event)), Self::Platform);
        };
        if let Some(platform) = Platform::from_json(&members) {
            return Self::Platform(platform);
        }
        // A log shipper's wrapping.
        match members.get("log").filter(|inner| inner.starts_with('"')) {
            Some(inner) => Self::Output(output(json::text(inner).trim_end())),
            None => Self::Output(json_output(members, event)),
        }
    }
}
