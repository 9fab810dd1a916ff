//! Hides configured values wherever a payload or a log line is shown, searched or exported. Masks apply to every
//! queue, so they follow a message wherever it is moved or copied.

mod text;

use std::{borrow::Cow, cmp::Reverse, ops::Range};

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
/// A shorter value recurs in its own payload by chance.
const DISTINCTIVE: usize = 6;
/// JSON inside a string inside JSON, and so on. What lies deeper is hidden whole.
const MOST_NESTED: usize = 8;

fn holds_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"']) && json::is_valid(text)
}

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
        let in_text = format!(r#"(?m)(?:^|\W)(?:{keys})\\*["']?\s*[:=]\s*({value})"#);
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

    /// For JSON in which it is not known where paths start, so that each is recognised by its last key.
    fn keyed_values<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let is_masked = |key: &Cow<str>| self.keys.iter().any(|masked| masked == key) || self.hides_attribute(key);
        let mut values = Vec::new();
        json::leaves(text, &mut |keys, leaf| values.extend(keys.iter().any(is_masked).then_some(leaf)));
        values
    }

    /// Adds the masked values that the strings in this JSON hold or quote.
    fn find_in_strings(&self, text: &str, depth: usize, found: &mut Vec<String>) {
        json::tokens(text, &mut |token| match json::text(token) {
            _ if !token.starts_with('"') || depth == MOST_NESTED => {}
            inner if holds_json(&inner) => {
                found.extend(self.keyed_values(&inner).into_iter().map(|value| json::text(value).into()));
                self.find_in_strings(inner.trim(), depth + 1, found);
            }
            // Only quotes show where a value ends, and so what else would repeat it.
            prose => {
                let values = self.keyed_in_text(&prose).map(|value| value.as_str());
                let quoted = values.filter(|value| value.starts_with(['"', '\'', '\\']));
                found.extend(quoted.map(|value| value.trim_matches(['"', '\'', '\\', ',', '}', ']', ' ']).into()));
            }
        });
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
                    self.find_in_strings(text, 0, &mut secrets);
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

    /// A path of one key is meant for the payload, and not for an envelope's own `id` or `detail`. A function's
    /// response, which a failure record has beside its payload, counts as one.
    fn path_values<'a>(&self, layer: &'a str, is_envelope: bool) -> Vec<&'a str> {
        let own = self.paths.iter().filter(|path| !is_envelope || path.0.len() > 1).flat_map(|path| path.find(layer));
        let answered =
            response(layer).into_iter().cartesian_product(&self.paths).flat_map(|(response, path)| path.find(response));
        own.chain(answered).collect()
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
        let mut changes = values.into_iter().map(|value| (json::span(text, value), json::quote(MASK))).collect_vec();
        json::tokens(text, &mut |token| {
            let at = json::span(text, token);
            if inner.contains(&at.start) {
                return;
            }
            let plain = json::text(token);
            // An error may quote a secret, but a key or a number has one only by being it.
            let is_prose = token.starts_with(['"', '{', '[']) && !text[at.end..].trim_start().starts_with(':');
            let shown = match () {
                _ if secrets.iter().any(|secret| *secret == plain) => MASK.into(),
                _ if !is_prose => self.text(&plain),
                _ if !holds_json(&plain) => self.quoting(secrets, &plain),
                _ if depth == MOST_NESTED => MASK.into(),
                _ => {
                    let nested = plain.trim();
                    self.in_json(nested, self.keyed_values(nested), 0..0, secrets, depth + 1)
                        .map_or(Cow::from(&*plain), Cow::from)
                }
            };
            changes.extend((shown != plain).then(|| (at, json::quote(&shown))));
        });
        // One change may lie within another.
        changes.sort_by_key(|(at, _)| at.start);
        changes.dedup_by(|(next, _), (outer, _)| next.start < outer.end);
        splice(text, changes).filter(|masked| masked != text)
    }

    /// `inner` is where the next layer in lies, which is masked already.
    fn layer(&self, text: &str, inner: Option<Range<usize>>, secrets: &[String]) -> Option<String> {
        let secrets =
            secrets.iter().filter(|secret| inner.is_some() || secret.len() >= DISTINCTIVE).cloned().collect_vec();
        if !json::is_container(text) {
            return inner.is_none().then(|| self.quoting(&secrets, text).into_owned()).filter(|masked| masked != text);
        }
        let answered = response(text).map(|response| self.keyed_values(response)).unwrap_or_default();
        let values = [self.path_values(text, inner.is_some()), self.attribute_values(text), answered].concat();
        self.in_json(text, values, inner.unwrap_or_default(), &secrets, 0)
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
            let hidden = self.quoting(&secrets, id).into_owned();
            message.masked |= std::mem::replace(id, hidden) != *id;
        }
        for (name, attribute) in &mut message.attributes {
            let hidden = if self.hides_attribute(name) {
                MASK.into()
            } else {
                self.quoting(&secrets, attribute.value()).into_owned()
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
            failure(json!({"config": {"headers": {"Token": "SECRET"}}, "body": {"card": {"number": "SECRET2"}}})),
            failure(json!({"errorMessage": r#"{"number=SECRET": 1}"#})),
            json!({"card": {"number": "12, SECRET} St"}, "error": "bad number: 12, SECRET} St"}).to_string(),
            json!({"card": {"number": "SECRET <a@b>"}, "error": "Error: cannot mail SECRET <a@b>"}).to_string(),
            json!({"card": {"number": ["SECRET é Hartmann", "Hartmann"]}, "error": r"SECRET \u00e9 Hartmann"}).to_string(),
            json!({"card": {"number": "😀\u{8}SECRET"}, "error": r"bad \ud83d\ude00\bSECRET \ud83d"}).to_string(),
            json!({"cc": r#"["SECRET\u0040b.example"]"#}).to_string(),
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
            r#"{"requestContext":{"functionArn":"f"},"requestPayload":{"card":"•••"},"responsePayload":{"name":"•••","errorType":"secret"}}"#,
        ] {
            let body = shown.replace(r#""card":"•••""#, r#""card":{"number":"4111"}"#).replace(MASK, "secret");
            assert_eq!(masks.message(Message { body, ..Message::default() }).body, shown);
        }
    }

    #[test]
    fn hiding_one_value_neither_uncovers_another_nor_alters_the_text_around_it() {
        let paths = ["$.payment.cvv", "$.customer.name"].map(String::from).into();
        let masks = Masks::new(&config::Mask { paths, ..Default::default() }).unwrap();
        let body = r#"{"payment":{"cvv":"737"},"error":"Invalid(name='payment')"}"#.into();
        assert!(!masks.message(Message { body, ..Message::default() }).body.contains("737"));
        assert_eq!(Masks::without(&["Zoë".into()], r"C:\new\temp Zo\u00eb!"), r"C:\new\temp •••!");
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
