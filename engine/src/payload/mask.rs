//! Hides configured values wherever a payload or a log line is shown, searched or exported. Masks apply to every
//! queue, so they follow a message wherever it is moved or copied.

use std::borrow::Cow;

use itertools::Itertools;
use model::{Attribute, ErrorKind, Message, Result};
use regex::{Regex, escape};

use super::{
    decode::{decode, rewrap},
    edit::splice,
    json,
    path::{Path, Step},
};
use crate::config;

pub(crate) const MASK: &str = "•••";
/// Each is searched for in a message's errors, so their number is bounded.
const MOST_SECRETS: usize = 200;

#[derive(Default)]
pub(crate) struct Masks {
    paths: Vec<Path>,
    attributes: Vec<String>,
    patterns: Vec<Regex>,
    /// A masked key or attribute and its value, as text that is not well-formed JSON would show them.
    quoted_in_text: Option<Regex>,
}

impl Masks {
    pub fn new(config: &config::Mask) -> Result<Self> {
        let pattern = |text: &String| {
            Regex::new(text).map_err(|error| {
                ErrorKind::Invalid
                    .error(format!("A mask pattern is wrong: {error}."), "Correct it in the configuration.")
            })
        };
        let paths: Vec<Path> = config.paths.iter().map(|path| Path::parse(path)).try_collect()?;
        let last_key = |path: &Path| {
            path.0.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(escape(key)) } else { None })
        };
        let keys = paths.iter().filter_map(last_key).chain(config.attributes.iter().map(|name| escape(name))).join("|");
        // A quoted value runs to its closing quote, a bare one to a separator, and an object or list to the line's end.
        let value = r#"\\+".*?\\+"(?:\s*[,}\]]|$)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\[{"'\\].*|[^,}\]\n]+"#;
        let in_text = format!(r#"(?m)((?:^|\W)(?:{keys})\\*["']?\s*[:=]\s*)(?:{value})"#);
        Ok(Self {
            quoted_in_text: (!keys.is_empty()).then(|| pattern(&in_text)).transpose()?,
            patterns: config.patterns.iter().map(pattern).try_collect()?,
            attributes: config.attributes.clone(),
            paths,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.attributes.is_empty() && self.patterns.is_empty()
    }

    fn by_pattern<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        self.patterns.iter().fold(text, |text, pattern| {
            if pattern.is_match(&text) { pattern.replace_all(&text, MASK).into_owned().into() } else { text }
        })
    }

    /// For log lines, errors and bodies that are not JSON.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.by_pattern(
            self.quoted_in_text.as_ref().map_or(text.into(), |keys| keys.replace_all(text, format!("${{1}}{MASK} "))),
        )
    }

    /// The values that masks hide in this message, for hiding them where an error quotes one bare.
    pub fn secrets(&self, message: &Message) -> Vec<String> {
        let mut secrets: Vec<String> =
            self.attributes.iter().filter_map(|name| message.attribute(name)).map(Into::into).collect();
        if !self.paths.is_empty() {
            let payload = decode(&message.body).payload;
            for value in self.paths.iter().flat_map(|path| path.find(&payload)) {
                json::leaves(value, &mut |_, leaf| secrets.push(json::text(leaf).into()));
            }
        }
        secrets
            .into_iter()
            .filter(|secret| secret.len() >= 3 && !secret.contains('•'))
            .unique()
            .take(MOST_SECRETS)
            .collect()
    }

    /// Whether a change at this path could touch a masked value.
    pub fn covers(&self, path: &Path) -> bool {
        self.paths
            .iter()
            .any(|masked| masked.0.iter().zip(&path.0).all(|(a, b)| a == b || [a, b].contains(&&Step::Any)))
    }

    pub fn without(secrets: &[String], text: &str) -> String {
        secrets.iter().fold(text.into(), |text, secret| text.replace(secret, MASK))
    }

    fn layer(&self, original: &str, innermost: bool, secrets: &[String]) -> Option<String> {
        if !json::is_container(original) {
            return innermost.then(|| self.text(original).into_owned()).filter(|masked| masked != original);
        }
        let mut text = original.to_owned();
        let in_envelope = self
            .attributes
            .iter()
            .map(|name| Path(["MessageAttributes", name, "Value"].map(|key| Step::Key(key.into())).into()));
        for path in self.paths.iter().filter(|_| innermost).cloned().chain(in_envelope) {
            text = splice(
                &text,
                path.find(&text).into_iter().map(|value| (json::span(&text, value), json::quote(MASK))).collect(),
            )
            .unwrap_or(text);
        }
        let mut changes = Vec::new();
        json::tokens(&text, &mut |token| {
            let plain = json::text(token);
            // An envelope's error may quote a secret.
            let hidden = self.by_pattern(if innermost { plain.clone() } else { Self::without(secrets, &plain).into() });
            if hidden != plain {
                changes.push((json::span(&text, token), json::quote(&hidden)));
            }
        });
        Some(splice(&text, changes).unwrap_or(text)).filter(|masked| masked != original)
    }

    pub fn message(&self, mut message: Message) -> Message {
        if self.is_empty() {
            return message;
        }
        let secrets = self.secrets(&message);
        // What cannot be decoded cannot be checked, so none of it is shown.
        let masked = match decode(&message.body).undecoded {
            Some(_) => Some(MASK.into()),
            None => rewrap(&message.body, &|text, innermost| Ok(self.layer(text, innermost, &secrets)))
                .unwrap_or(Some(MASK.into())),
        };
        message.masked = masked.is_some();
        message.body = masked.unwrap_or(message.body);
        for id in message.group.iter_mut().chain(&mut message.deduplication_id) {
            let hidden = Self::without(&secrets, &self.by_pattern(id.as_str().into()));
            message.masked |= std::mem::replace(id, hidden) != *id;
        }
        for (name, attribute) in &mut message.attributes {
            let hidden = if self.attributes.contains(name) {
                MASK.into()
            } else {
                Self::without(&secrets, &self.text(attribute.value()))
            };
            if hidden != attribute.value() {
                (*attribute, message.masked) = (Attribute::new("String", hidden), true);
            }
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::payload::decode::tests::{gzip64, sns};

    fn masks() -> Masks {
        let config = config::Mask {
            paths: vec!["$.card.number".into()],
            attributes: vec!["token".into()],
            patterns: vec![r"\S+@\S+".into()],
        };
        Masks::new(&config).unwrap()
    }

    #[test]
    fn masks_reach_through_every_envelope() {
        let body = sns(&gzip64(br#"{"card":{"number":4111111111111111},"to":"a\u0040b.example","n":1}"#));
        let attributes = [("token", "s3cret"), ("ErrorMessage", "4111111111111111 declined")]
            .map(|(k, v)| (k.into(), Attribute::new("String", v)));
        let masked = masks().message(Message { body, attributes: attributes.into(), ..Message::default() });
        assert_eq!(decode(&masked.body).payload, r#"{"card":{"number":"•••"},"to":"•••","n":1}"#);
        assert_eq!(
            (masked.attribute("token"), masked.attribute("ErrorMessage"), masked.masked),
            (Some(MASK), Some("••• declined"), true)
        );
    }

    #[test]
    fn masks_reach_keys_groups_and_an_envelopes_json_error() {
        let body = r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"card":{"number":["4111","•"]},"a@b.example":1},"responsePayload":{"errorMessage":"{\"n\":\"4111\"}"}}"#;
        let masked =
            masks().message(Message { body: body.into(), group: Some("a@b.example".into()), ..Message::default() });
        assert!(!format!("{masked:?}").contains("4111") && !format!("{masked:?}").contains("b.example"), "{masked:?}");
    }

    #[test]
    fn log_lines_lose_masked_keys_however_they_are_quoted() {
        for line in [
            r#"got {"number": "4111 1111", "n": 1}"#,
            r#"{\"number\":\"4111\"}"#,
            "{'number': 4111}",
            "number=4111 ok",
            "token: Bearer 4111",
            r#"number="4 111" status=500"#,
            r#""token":{"stringValue":"4111"}"#,
        ] {
            assert!(!masks().text(line).contains("111"), "{}", masks().text(line));
        }
    }
}
