//! Hides configured values wherever a payload or a log line is shown, searched or exported. Masks apply to every
//! queue, so they follow a message wherever it is moved or copied.

use std::{borrow::Cow, cmp::Reverse, ops::Range, sync::LazyLock};

use itertools::Itertools;
use model::{Attribute, ErrorKind, Message, Result};
use regex::{Captures, Regex, escape};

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
/// A shorter value recurs in its own payload by chance.
const DISTINCTIVE: usize = 6;
/// JSON inside a string inside JSON, and so on. What lies deeper is hidden whole.
const MOST_NESTED: usize = 8;

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:\\u[0-9a-fA-F]{4})+|\\["\\/nrt]"#).expect("the pattern is valid"));

fn response(envelope: &str) -> Option<&str> {
    Some(envelope).filter(|text| text.contains("responsePayload")).and_then(json::object)?.get("responsePayload")
}

#[derive(Default)]
pub(crate) struct Masks {
    paths: Vec<Path>,
    attributes: Vec<String>,
    patterns: Vec<Regex>,
    /// The last key of each path.
    keys: Vec<String>,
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
            path.0.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key.clone()) } else { None })
        };
        let last_keys = paths.iter().filter_map(last_key).collect_vec();
        let keys = last_keys
            .iter()
            .map(|key| escape(key))
            .chain(config.attributes.iter().map(|name| format!("(?i:{})", escape(name))))
            .join("|");
        // A quoted value runs to its closing quote, a bare one to a separator, and an object or list to the line's end.
        let value = r#"\\+".*?\\+"(?:\s*[,}\]]|$)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\[{"'\\].*|[^,}\]\n]+"#;
        let in_text = format!(r#"(?m)((?:^|\W)(?:{keys})\\*["']?\s*[:=]\s*)({value})"#);
        Ok(Self {
            quoted_in_text: (!keys.is_empty()).then(|| pattern(&in_text)).transpose()?,
            patterns: config.patterns.iter().map(pattern).try_collect()?,
            attributes: config.attributes.clone(),
            keys: last_keys,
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

    fn hides_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|masked| masked.eq_ignore_ascii_case(name))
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

    fn has_masked_key(&self, keys: &[Cow<str>]) -> bool {
        keys.iter().any(|key| self.keys.iter().any(|masked| masked == key) || self.hides_attribute(key))
    }

    /// Masks what a string holds or quotes, and adds what that hides to `hidden`. Where its own paths start is not
    /// known, so each is recognised by its last key. None if it is no such string, or nothing is hidden.
    fn in_string(&self, token: &str, depth: usize, hidden: &mut Vec<String>) -> Option<String> {
        let text = Some(token)
            .filter(|token| token.starts_with('"'))
            .map(json::text)
            .filter(|text| text.contains([':', '=']))?;
        if depth == MOST_NESTED {
            return Some(json::quote(MASK));
        }
        if !text.trim_start().starts_with(['{', '[', '"']) || !json::is_valid(&text) {
            // Only quotes show where a value ends, and so what else would repeat it.
            let values =
                self.quoted_in_text.iter().flat_map(|keys| keys.captures_iter(&text)).filter_map(|found| found.get(2));
            let quoted = values.map(|value| value.as_str()).filter(|value| value.starts_with(['"', '\'', '\\']));
            hidden.extend(quoted.map(|value| value.trim_matches(['"', '\'', '\\', ',', '}', ']', ' ']).to_owned()));
            return Some(self.text(&text)).filter(|masked| *masked != text).map(|masked| json::quote(&masked));
        }
        let mut changes = Vec::new();
        json::leaves(&text, &mut |keys, leaf| {
            let masked = if self.has_masked_key(keys) {
                hidden.push(json::text(leaf).into());
                Some(json::quote(MASK))
            } else {
                let nested = self.in_string(leaf, depth + 1, hidden);
                let plain = json::text(nested.as_deref().unwrap_or(leaf));
                let shown = self.by_pattern(plain.clone());
                (nested.is_some() || shown != plain).then(|| json::quote(&shown))
            };
            changes.extend(masked.map(|masked| (json::span(&text, leaf), masked)));
        });
        splice(&text, changes).map(|masked| json::quote(&masked))
    }

    /// The values that masks hide in this message, longest first, for hiding them where an error quotes one bare.
    pub fn secrets(&self, message: &Message) -> Vec<String> {
        let hidden = message.attributes.iter().filter(|(name, _)| self.hides_attribute(name));
        let mut secrets: Vec<String> = hidden.map(|(_, attribute)| attribute.value().into()).collect();
        if self.quoted_in_text.is_some() || !self.paths.is_empty() {
            let decoded = decode(&message.body);
            for (depth, layer) in decoded.texts().enumerate() {
                let is_envelope = depth < decoded.envelopes.len();
                for value in self.path_values(layer, is_envelope).into_iter().chain(self.attribute_values(layer)) {
                    json::leaves(value, &mut |_, leaf| secrets.push(json::text(leaf).into()));
                }
                let quoting = if is_envelope { response(layer) } else { Some(layer) };
                if let Some(text) = quoting.filter(|text| text.contains(['\\', '\''])) {
                    json::tokens(text, &mut |token| drop(self.in_string(token, 0, &mut secrets)));
                }
            }
        }
        let tells = |secret: &String| {
            secret.len() >= 3 && !secret.contains('•') && !["null", "true", "false", "String"].contains(&&**secret)
        };
        secrets
            .into_iter()
            .filter(tells)
            .unique()
            .sorted_by_key(|secret| Reverse(secret.len()))
            .take(MOST_SECRETS)
            .collect()
    }

    /// Whether an edit makes a value show that was hidden: masks know it only by where it stood.
    pub fn are_lifted(&self, before: &Message, after: &Message) -> bool {
        let secrets = self.secrets(before);
        let shown = |message: &Message| {
            let message = self.message(message.clone());
            let (decoded, mut texts) = (decode(&message.body), String::new());
            for layer in decoded.texts() {
                json::tokens(layer, &mut |token| texts.extend([&json::text(token), "\n"]));
            }
            let others = message.attributes.values().map(Attribute::value).chain(message.group.as_deref());
            texts + &others.collect_vec().join("\n")
        };
        !secrets.is_empty() && {
            let (before, after) = (shown(before), shown(after));
            secrets.iter().any(|secret| after.contains(secret) && !before.contains(secret))
        }
    }

    pub fn without(secrets: &[String], text: &str) -> String {
        let hide = |text: &str| {
            let hide_one =
                |text: String, secret: &String| if text.contains(secret) { text.replace(secret, MASK) } else { text };
            secrets.iter().fold(text.into(), hide_one)
        };
        // An error that prints a value as JSON may escape any of its characters.
        let text = hide(text);
        let plain =
            ESCAPE.replace_all(&text, |escape: &Captures| json::text(&format!("\"{}\"", &escape[0])).into_owned());
        if plain != text && secrets.iter().any(|secret| plain.contains(secret)) { hide(&plain) } else { text }
    }

    /// A path of one key is meant for the payload, and not for an envelope's own `id` or `detail`. A function's
    /// response, which a failure record has beside its payload, counts as one.
    fn path_values<'a>(&self, layer: &'a str, is_envelope: bool) -> Vec<&'a str> {
        let own = self.paths.iter().filter(|path| !is_envelope || path.0.len() > 1).flat_map(|path| path.find(layer));
        let answered =
            response(layer).into_iter().cartesian_product(&self.paths).flat_map(|(response, path)| path.find(response));
        own.chain(answered).collect()
    }

    /// `inner` is where the next layer in lies, which is masked already.
    fn layer(&self, original: &str, inner: Option<Range<usize>>, secrets: &[String]) -> Option<String> {
        let secrets =
            secrets.iter().filter(|secret| inner.is_some() || secret.len() >= DISTINCTIVE).cloned().collect_vec();
        if !json::is_container(original) {
            return inner
                .is_none()
                .then(|| Self::without(&secrets, &self.text(original)))
                .filter(|masked| masked != original);
        }
        let mut changes = Vec::new();
        json::tokens(original, &mut |token| {
            let at = json::span(original, token);
            if inner.as_ref().is_some_and(|inner| inner.contains(&at.start)) {
                return;
            }
            let nested = self.in_string(token, 0, &mut Vec::new());
            let plain = json::text(nested.as_deref().unwrap_or(token));
            // An error may quote a secret, but a key or a number has one only by being it.
            let is_prose = token.starts_with('"') && !original[at.end..].trim_start().starts_with(':');
            let hidden = match is_prose {
                true => Self::without(&secrets, &plain),
                false if secrets.iter().any(|secret| *secret == plain) => MASK.into(),
                false => plain.to_string(),
            };
            let hidden = self.by_pattern(hidden.into());
            changes.extend((nested.is_some() || hidden != plain).then(|| (at, json::quote(&hidden))));
        });
        let hide = |text: &str, values: Vec<&str>| {
            // One path may lie within another.
            let spans = values.into_iter().map(|value| json::span(text, value)).sorted_by_key(|at| at.start);
            let outermost =
                spans.coalesce(|outer, next| if next.start < outer.end { Ok(outer) } else { Err((outer, next)) });
            splice(text, outermost.map(|at| (at, json::quote(MASK))).collect())
        };
        let mut text = splice(original, changes).unwrap_or_else(|| original.into());
        text = hide(&text, self.attribute_values(&text)).unwrap_or(text);
        text = hide(&text, self.path_values(&text, inner.is_some())).unwrap_or(text);
        Some(text).filter(|masked| masked != original)
    }

    pub fn message(&self, mut message: Message) -> Message {
        if self.is_empty() {
            return message;
        }
        let secrets = self.secrets(&message);
        // What cannot be decoded cannot be checked, so none of it is shown.
        let masked = match decode(&message.body).undecoded {
            Some(_) => Some(MASK.into()),
            None => {
                rewrap(&message.body, &|text, inner| Ok(self.layer(text, inner, &secrets))).unwrap_or(Some(MASK.into()))
            }
        };
        message.masked = masked.is_some();
        message.body = masked.unwrap_or(message.body);
        for id in message.group.iter_mut().chain(&mut message.deduplication_id) {
            let hidden = Self::without(&secrets, &self.by_pattern(id.as_str().into()));
            message.masked |= std::mem::replace(id, hidden) != *id;
        }
        for (name, attribute) in &mut message.attributes {
            let hidden = if self.hides_attribute(name) {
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
    use serde_json::json;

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
    fn masks_reach_a_value_that_is_repeated_or_inside_a_string() {
        let order = r#"{"card":{"number":"4111-SECRET"}}"#;
        let in_sns =
            r#"{"Type":"Notification","TopicArn":"t","Message":"x","MessageAttributes":{"TOKEN":{"Value":"SECRET"}}}"#;
        let failure = |response| {
            json!({"requestContext": {"functionArn": "f"}, "requestPayload": {}, "responsePayload": response})
                .to_string()
        };
        for body in [
            json!({"card": {"number": "4111-SECRET"}, "error": "declined 4111-SECRET"}).to_string(),
            json!({"card": r#"{"number":"4111-SECRET"}"#}).to_string(),
            json!({"Records": [{"Sns": {"Message": "{}"}}, {"Sns": {"Message": order}}]}).to_string(),
            json!({"requestContext": {"functionArn": "f"}, "requestPayload": {"Records": [{"body": sns(order)}]}, "responsePayload": "bad 4111-SECRET"}).to_string(),
            in_sns.replace(r#""x""#, r#""bad SECRET""#),
            json!({"Records": [{"messageAttributes": {"token": {"stringValue": "SECRET", "dataType": "String"}}}]}).to_string(),
            json!({"body": "{\n \"number\": {\n  \"cvv\": \"SECRET\"\n }\n}"}).to_string(),
            json!({"card": {"number": ["411111", "411111SECRET"]}, "error": "bad 411111SECRET"}).to_string(),
            json!({"body": r#"{"number":"SECRET","cut sho"#}).to_string(),
            json!({"error": format!("Failed to process {order}")}).to_string(),
            json!({"body": json!(order).to_string()}).to_string(),
            json!({"body": r#"{"to":"SECRET\u0040b.example"}"#}).to_string(),
            json!({"card": {"number": "SECRÉT\"SECRET"}, "error": r#"bad "SECR\u00c9T\"SECRET""#}).to_string(),
            failure(json!({"errorMessage": "bad input number=SECRET"})),
            failure(json!({"card": {"number": "SECRET"}})),
            failure(json!({"errorMessage": json!({"number": "SECRET", "why": "SECRET declined"}).to_string()})),
            json!({"error": "declined number=SECRET"}).to_string(),
            json!({"first": format!("Failed to process {order}"), "then": "4111-SECRET declined"}).to_string(),
            json!({"card": {"number": "é & SECRET"}, "error": r"bad \u00E9 \u0026 SECRET"}).to_string(),
            json!({"source": "s", "detail-type": "t", "detail": {}, "card": {"number": "SECRET"}}).to_string(),
            (0..12).fold(order.to_owned(), |inner, _| json!([inner]).to_string()),
            in_sns.into(),
        ] {
            let attributes = [("Token".into(), Attribute::new("String", "SECRET"))].into_iter().filter(|_| body == in_sns).collect();
            let masked = masks().message(Message { body, attributes, ..Message::default() });
            assert!(masked.masked && json::is_valid(&masked.body) && !format!("{masked:?}").contains("SECRET"), "{masked:?}");
        }
    }

    #[test]
    fn masks_leave_the_rest_of_a_payload_as_it_is() {
        for payload in [
            r#"{"number":7,"card":{"number":"123"},"amount":1234}"#,
            r#"{"card":{"number":"credit"},"credit_limit":5,"error":"Missing number, see https://x/?phone_number=1"}"#,
            r#"{"card":{"number":"100000"},"at":1710000012,"body":"{\"number\":\"100000\",\"order\":1}"}"#,
            r#"{"card":{"number":"Top"}}"#,
        ] {
            let masked = masks().message(Message { body: sns(payload), ..Message::default() });
            let expected = ["123", "credit", "100000", "Top"].iter().fold(payload.to_owned(), |text, secret| {
                text.replace(&format!("\"{secret}\""), "\"•••\"").replace(&format!("\"{secret}\\"), "\"•••\\")
            });
            assert_eq!(masked.body, sns(&expected));
        }
    }

    #[test]
    fn paths_may_overlap_and_a_short_one_leaves_an_envelopes_own_fields() {
        let paths =
            ["$.id", "$.detail", "$.detail.ssn", "$.card", "$.card.number", "$.customer.name"].map(String::from).into();
        let masks = Masks::new(&config::Mask { paths, ..Default::default() }).unwrap();
        for shown in [
            r#"{"id":"e1","source":"s","detail-type":"t","detail":{"id":"•••","ssn":"•••","card":"•••","n":1}}"#,
            r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"card":"•••"},"responsePayload":{"name":"Timeout"}}"#,
        ] {
            let body = shown.replace(r#""card":"•••""#, r#""card":{"number":"4111"}"#).replace(MASK, "secret");
            assert_eq!(masks.message(Message { body, ..Message::default() }).body, shown);
        }
    }

    #[test]
    fn an_edit_lifts_a_mask_only_if_the_old_value_then_shows() {
        let message = |body: &str| Message { body: body.into(), ..Message::default() };
        let lifts = |before, after| masks().are_lifted(&message(before), &message(after));
        assert!(lifts(r#"{"card":{"number":"411111"},"e":"bad 411111"}"#, r#"{"card":{},"e":"bad 411111"}"#));
        assert!(!lifts(
            r#"{"card":{"number":"411111"}}"#,
            r#"{"card":{"number":"411111"},"source":"s","detail-type":"t","detail":{}}"#
        ));
        assert!(!lifts(r#"{"card":{"number":"411111"}}"#, r#"{"card":{"number":"422222"}}"#));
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
