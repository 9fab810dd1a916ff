//! The fields of a structured log line, whose names every logger spells its own way.

use std::borrow::Cow;

use crate::{pattern, payload::json};

/// The fields that hold what a person would read.
pub(crate) const MESSAGE: &[&str] = &[
    "message",
    "msg",
    "event",
    "m",
    "renderedmessage",
    "mt",
    "messagetemplate",
    "text",
    "body",
];

/// Fields under which loggers group others.
pub(crate) const GROUPS: &[&str] = &[
    "fields",
    "record",
    "extra",
    "context",
    "contextmap",
    "mdc",
    "data",
    "meta",
    "metadata",
    "properties",
    "attributes",
    "state",
    "span",
];

/// Whether a field has this lower-case name, whatever its capitals and punctuation: `exc_info`, `@x`, `error.type`.
pub(crate) fn is_named(key: &str, name: &str) -> bool {
    let letters = key.bytes().filter(u8::is_ascii_alphanumeric);
    letters
        .map(|letter| letter.to_ascii_lowercase())
        .eq(name.bytes())
}

/// Keys, and values that are still in JSON.
#[derive(Default)]
pub(crate) struct Fields<'a>(pub Vec<(&'a str, Cow<'a, str>)>);

pattern!(
    PAIR,
    r#"(?:^|\s)([A-Za-z_@][\w.@-]*)=("(?:[^"\\]|\\.)*"|'[^']*'|[^\s]*)"#
);

impl<'a> Fields<'a> {
    pub fn of_json(text: &'a str) -> Option<Self> {
        json::object(text).map(Self::from)
    }

    /// `key=value key="a value"`, as slog, logrus and zerolog write.
    pub fn of_pairs(line: &'a str) -> Self {
        let pair = |found: regex::Captures<'a>| {
            let (_, [key, value]) = found.extract();
            if value.starts_with('"') && json::is_valid(value) {
                return (key, Cow::from(value));
            }
            (key, json::quote(value.trim_matches(['"', '\''])).into())
        };
        Self(PAIR.captures_iter(line).map(pair).collect())
    }

    /// Where a line's `key=value` pairs begin.
    pub fn start_of_pairs(line: &str) -> Option<usize> {
        PAIR.find(line).map(|pair| pair.start())
    }

    /// The values that are there under these names, in the order of the names.
    pub fn values<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = &'s str> {
        let named = |name: &'s &str| self.0.iter().filter(move |(key, _)| is_named(key, name));
        let values = names.iter().flat_map(named).map(|(_, value)| &**value);
        values.filter(|value| {
            !matches!(
                *value,
                "null" | "false" | "true" | "\"\"" | "[]" | "{}" | "\"<nil>\""
            )
        })
    }

    /// The first string or number under one of these names.
    pub fn text<'s>(&'s self, names: &'s [&str]) -> Option<Cow<'s, str>> {
        self.values(names)
            .find(|value| !value.starts_with(['{', '[']))
            .map(json::text)
    }

    pub fn objects<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = Fields<'s>> {
        self.values(names).filter_map(Fields::of_json)
    }
}

impl<'a> From<json::Members<'a>> for Fields<'a> {
    fn from(members: json::Members<'a>) -> Self {
        Self(
            members
                .0
                .into_iter()
                .map(|(key, value)| (key, value.into()))
                .collect(),
        )
    }
}
