//! Hides configured values wherever a payload or a log line is shown, searched or exported. Masks apply to every
//! queue, so they follow a message wherever it is moved or copied.

mod escapes;
mod extent;
mod reach;
#[cfg(test)]
mod tests;
mod text;

use std::{borrow::Cow, cmp::Reverse, ops::Range};

pub use extent::is_indented;
use itertools::Itertools;
use model::{Attribute, ErrorKind, Message, Result};
use regex::{Regex, escape};

use super::{
    decode::{Level, decode, rewrap},
    edit::splice,
    encoded::{self, Opened},
    envelopes::{self, Call},
    json,
    path::{Path, Step},
};

pub const MASK: &str = "•••";
/// Each is searched for in a message's errors, so their number is bounded.
const MOST_SECRETS: usize = 200;
/// A shorter value recurs in its own payload by chance.
const DISTINCTIVE: usize = 6;
/// JSON inside a string inside JSON, and so on. What lies deeper is hidden whole.
const MOST_NESTED: usize = 8;

// A UUID, or a number such as `ORD-48113`.
crate::pattern!(
    REFERENCE,
    r#"^"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Z]{3,5}-\d+)"$"#
);

fn holds_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"']) && json::is_valid(text)
}

fn response(envelope: &str) -> Option<&str> {
    Some(envelope)
        .filter(|text| text.contains("responsePayload"))
        .and_then(json::object)?
        .get("responsePayload")
}

#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskSettings {
    pub paths: Vec<String>,
    pub attributes: Vec<String>,
    pub patterns: Vec<String>,
}

#[derive(Default)]
pub struct Masks {
    paths: Vec<Path>,
    attributes: Vec<String>,
    patterns: Vec<Regex>,
    /// The last key of each path.
    keys: Vec<String>,
    /// A masked key or attribute up to its value, as text that is not well-formed JSON would show it.
    key_in_text: Option<Regex>,
}

impl Masks {
    pub fn new(config: &MaskSettings) -> Result<Self> {
        let pattern = |text: &String| {
            Regex::new(text).map_err(|error| {
                ErrorKind::Invalid.error(
                    format!("A mask pattern is wrong: {error}."),
                    "Correct it in the configuration.",
                )
            })
        };
        let paths: Vec<Path> = config
            .paths
            .iter()
            .map(|path| Path::parse(path))
            .try_collect()?;
        let last_key = |path: &Path| {
            path.0.iter().rev().find_map(|step| {
                if let Step::Key(key) | Step::Anywhere(key) = step {
                    Some(key.clone())
                } else {
                    None
                }
            })
        };
        let last_keys = paths.iter().filter_map(last_key).collect_vec();
        let keys = last_keys
            .iter()
            .map(|key| escape(key))
            .chain(
                config
                    .attributes
                    .iter()
                    .map(|name| format!("(?i:{})", escape(name))),
            )
            .join("|");
        let in_text = format!(r#"(?:^|\W|\\0)(?:{keys})["']?\s*(?:=>|[:=]|;s:\d+:)\s*"#);
        Ok(Self {
            key_in_text: (!keys.is_empty()).then(|| pattern(&in_text)).transpose()?,
            patterns: config.patterns.iter().map(pattern).try_collect()?,
            attributes: config.attributes.clone(),
            keys: last_keys,
            paths,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.attributes.is_empty() && self.patterns.is_empty()
    }

    pub(crate) fn hides_attribute(&self, name: &str) -> bool {
        self.attributes
            .iter()
            .any(|masked| masked.eq_ignore_ascii_case(name))
    }

    /// The values of masked attributes in an SNS envelope, or in the records of a function's event.
    fn attribute_values<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut values = Vec::new();
        if !self.attributes.is_empty() && text.contains("essageAttributes") {
            json::leaves(text, &mut |keys, leaf| {
                if let [.., all, name, field] = keys
                    && all.eq_ignore_ascii_case("messageAttributes")
                    && self.hides_attribute(name)
                    && field.ends_with("Value")
                {
                    values.push(leaf);
                }
            });
        }
        values
    }

    /// For JSON in which it is not known where paths start, so that each is recognised by its last key.
    fn keyed_values<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let is_masked = |key: &Cow<str>| {
            self.keys.iter().any(|masked| masked == key) || self.hides_attribute(key)
        };
        let mut values = Vec::new();
        json::leaves(text, &mut |keys, leaf| {
            values.extend(keys.iter().any(is_masked).then_some(leaf))
        });
        values
    }

    /// Adds the masked values that the strings in this JSON hold or quote.
    fn find_in_strings(&self, text: &str, depth: usize, found: &mut Vec<String>) {
        json::tokens(text, &mut |token| match json::text(token) {
            _ if !token.starts_with('"') || depth == MOST_NESTED => {}
            inner if holds_json(&inner) => {
                found.extend(
                    self.keyed_values(&inner)
                        .into_iter()
                        .map(|value| json::text(value).into()),
                );
                self.find_in_strings(inner.trim(), depth + 1, found);
            }
            prose => found.extend(self.quoted_in_text(&prose).map(Into::into)),
        });
    }

    /// The values that masks hide in this message, longest first, for hiding them where an error quotes one bare.
    pub fn secrets(&self, message: &Message) -> Vec<String> {
        let hidden = message
            .attributes
            .iter()
            .filter(|(name, _)| self.hides_attribute(name));
        let mut secrets: Vec<String> = hidden
            .map(|(_, attribute)| attribute.value().into())
            .collect();
        if self.key_in_text.is_some() || !self.paths.is_empty() {
            let decoded = decode(&message.body);
            for (depth, layer) in decoded.texts().enumerate() {
                let is_envelope = depth < decoded.envelopes.len();
                for value in self
                    .path_values(layer, is_envelope)
                    .into_iter()
                    .chain(self.attribute_values(layer))
                {
                    json::leaves(value, &mut |_, leaf| secrets.push(json::text(leaf).into()));
                }
                for inner in
                    encoded::in_fields(layer).filter(|inner| !is_envelope && holds_json(inner))
                {
                    secrets.extend(
                        self.keyed_values(&inner)
                            .into_iter()
                            .map(|value| json::text(value).into()),
                    );
                }
                match if is_envelope {
                    response(layer)
                } else {
                    Some(layer)
                } {
                    Some(text) if !holds_json(text) => {
                        secrets.extend(self.quoted_in_text(text).map(Into::into))
                    }
                    Some(text) if text.contains(['\\', '\'']) => {
                        self.find_in_strings(text, 0, &mut secrets)
                    }
                    _ => {}
                }
            }
        }
        // A log breaks a value into its lines.
        let lines = secrets
            .iter()
            .filter(|secret| secret.contains('\n'))
            .flat_map(|secret| secret.lines());
        secrets.extend(lines.map(|line| line.trim().to_owned()).collect_vec());
        let tells = |secret: &String| {
            secret.len() >= 3
                && !secret.contains('•')
                && !["null", "true", "false", "String"].contains(&&**secret)
        };
        secrets
            .into_iter()
            .filter(tells)
            .unique()
            .sorted_by_key(|secret| Reverse(secret.len()))
            .take(MOST_SECRETS)
            .collect()
    }

    /// A payload that is kept apart from its message.
    pub fn payload(&self, body: String) -> String {
        self.message(Message {
            body,
            ..Message::default()
        })
        .body
    }

    /// The hidden values that an edit makes show: masks know each only by where it stood.
    pub fn lifted(&self, before: &Message, after: &Message) -> Vec<String> {
        let secrets = self.secrets(before);
        let shown = |message: &Message| {
            let message = self.message(message.clone());
            let (decoded, mut texts) = (decode(&message.body), String::new());
            for layer in decoded.texts() {
                json::tokens(layer, &mut |token| texts.extend([&json::text(token), "\n"]));
            }
            let others = message
                .attributes
                .values()
                .map(Attribute::value)
                .chain(message.group.as_deref());
            texts + &others.collect_vec().join("\n")
        };
        let after = if secrets.is_empty() {
            String::new()
        } else {
            shown(after)
        };
        let mut secrets = Self::repeated(secrets, &after);
        // A short value may have shown by chance all along.
        let before = if secrets.is_empty() {
            String::new()
        } else {
            shown(before)
        };
        secrets.retain(|secret| {
            let times = |text| {
                text::occurrences(std::slice::from_ref(secret), text)
                    .into_iter()
                    .unique()
                    .count()
            };
            times(&after) > times(&before)
        });
        secrets
    }

    /// A path of one key is meant for the payload, and not for the `id` or `detail` of one of AWS's envelopes. A
    /// function's response, which a failure record has beside its payload, counts as one, and so do a task's arguments.
    fn path_values<'a>(&self, layer: &'a str, is_envelope: bool) -> Vec<&'a str> {
        let is_frameworks = || envelopes::open(layer).is_none_or(|(layer, _)| layer.is_framework());
        let others = response(layer).into_iter().chain(
            Call::of_any(layer)
                .map(|call| call.roots())
                .unwrap_or_default(),
        );
        let mut values = others
            .cartesian_product(&self.paths)
            .flat_map(|(root, path)| path.find(root))
            .collect_vec();
        for path in &self.paths {
            let found = path.find(layer);
            let is_for_payload = is_envelope
                && matches!(path.0[..], [] | [Step::Key(_) | Step::Index(_) | Step::Any]);
            if !found.is_empty() && (!is_for_payload || (!path.0.is_empty() && is_frameworks())) {
                values.extend(found);
            }
        }
        values
    }

    /// A binary payload has no keys, so any of its texts may be one that a path means. Only references stay.
    fn in_binary(&self, fields: &str, secrets: &[String]) -> Option<String> {
        let mut values = Vec::new();
        json::leaves(fields, &mut |_, leaf| {
            values.extend((!self.paths.is_empty() && !REFERENCE.is_match(leaf)).then_some(leaf));
        });
        self.in_json(fields, values, 0..0, secrets, 0)
    }

    /// None if `text` is not base64 with something to hide in it.
    fn in_base64<'a>(
        &self,
        text: &'a str,
        secrets: &[String],
        depth: usize,
    ) -> Option<Cow<'a, str>> {
        let Opened::Text(inner, encoding) = encoded::open(text.trim())? else {
            return Some(MASK.into());
        };
        let masked = match encoding.binary {
            Some(_) => self.in_binary(&inner, secrets),
            None if depth == MOST_NESTED => Some(MASK.into()),
            None => Some(self.string(&inner, secrets, depth + 1).into_owned())
                .filter(|masked| *masked != inner),
        };
        Some(encoding.encode(&masked?).unwrap_or(MASK.into()).into())
    }

    /// Hides each of `values` whole, and masks within every other key and scalar outside `inner`. None if nothing is hidden.
    fn in_json(
        &self,
        text: &str,
        values: Vec<&str>,
        inner: Range<usize>,
        secrets: &[String],
        depth: usize,
    ) -> Option<String> {
        let mut changes = values
            .into_iter()
            .map(|value| (json::span(text, value), json::quote(MASK)))
            .collect_vec();
        json::tokens(text, &mut |token| {
            let at = json::span(text, token);
            if inner.contains(&at.start) {
                return;
            }
            let plain = json::text(token);
            // An error may quote a secret, but a key or a number has one only by being it.
            let is_prose =
                token.starts_with(['"', '{', '[']) && !text[at.end..].trim_start().starts_with(':');
            let shown = match () {
                _ if is_prose => self.string(&plain, secrets, depth),
                _ if secrets.iter().any(|secret| *secret == plain) => MASK.into(),
                _ => self.text(&plain),
            };
            changes.extend((shown != plain).then(|| (at, json::quote(&shown))));
        });
        // One change may lie within another.
        changes.sort_by_key(|(at, _)| at.start);
        changes.dedup_by(|(next, _), (outer, _)| next.start < outer.end);
        splice(text, changes).filter(|masked| masked != text)
    }

    /// JSON in a string stays JSON, since it may state the message's error.
    fn string<'a>(&self, text: &'a str, secrets: &[String], depth: usize) -> Cow<'a, str> {
        match text.trim() {
            _ if secrets.iter().any(|secret| secret == text) => MASK.into(),
            _ if !holds_json(text) => self
                .in_base64(text, secrets, depth)
                .unwrap_or_else(|| self.quoting(secrets, text)),
            _ if depth == MOST_NESTED => MASK.into(),
            json => self
                .in_json(json, self.keyed_values(json), 0..0, secrets, depth + 1)
                .map_or(text.into(), Cow::from),
        }
    }

    /// `inner` is where the next layer in lies, which is masked already.
    fn layer(&self, text: &str, inner: Option<Range<usize>>, secrets: &[String]) -> Option<String> {
        let secrets = secrets
            .iter()
            .filter(|secret| inner.is_some() || secret.len() >= DISTINCTIVE)
            .cloned()
            .collect_vec();
        if !holds_json(text) {
            return inner
                .is_none()
                .then(|| self.quoting(&secrets, text).into_owned())
                .filter(|masked| masked != text);
        }
        let answered = response(text)
            .map(|response| self.keyed_values(response))
            .unwrap_or_default();
        let values = [
            self.path_values(text, inner.is_some()),
            self.attribute_values(text),
            answered,
        ]
        .concat();
        self.in_json(text, values, inner.unwrap_or_default(), &secrets, 0)
    }

    pub fn message(&self, mut message: Message) -> Message {
        if self.is_empty() {
            return message;
        }
        let secrets = self.secrets(&message);
        // What cannot be decoded cannot be checked, so none of it is shown.
        let decoded = decode(&message.body);
        let is_binary = decoded.is_binary();
        let mask = |level: Level| match level.inner {
            None if is_binary => Ok(self.in_binary(level.text, &secrets)),
            inner => Ok(self.layer(level.text, inner, &secrets)),
        };
        let masked = match decoded.undecoded {
            Some(_) => Some(MASK.into()),
            None => rewrap(&message.body, &mask).unwrap_or(Some(MASK.into())),
        };
        message.masked = masked.is_some();
        message.body = masked.unwrap_or(message.body);
        for id in message
            .group
            .iter_mut()
            .chain(&mut message.deduplication_id)
        {
            let hidden = self.quoting(&secrets, id).into_owned();
            message.masked |= std::mem::replace(id, hidden) != *id;
        }
        for (name, attribute) in &mut message.attributes {
            let hidden = if self.hides_attribute(name) {
                MASK.into()
            } else {
                self.string(attribute.value(), &secrets, 0).into_owned()
            };
            if hidden != attribute.value() {
                (*attribute, message.masked) = (Attribute::new("String", hidden), true);
            }
        }
        message
    }
}
