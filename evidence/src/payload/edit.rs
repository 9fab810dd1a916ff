//! Applies an operator's edits to a message. What an edit does not touch keeps its bytes.

use std::ops::Range;

use model::{Edit, ErrorKind, Layer, Message, Result};

use super::{
    Decoded, decode,
    decode::{Level, rewrap},
    envelopes, json,
    path::{Path, Step, find},
};

/// `changes` are in rising order and do not overlap.
pub(super) fn splice(text: &str, changes: Vec<(Range<usize>, String)>) -> Option<String> {
    let (mut result, mut from) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in Some(changes).filter(|changes| !changes.is_empty())? {
        result.extend([&text[from..range.start], &replacement]);
        from = range.end;
    }
    Some(result + &text[from..])
}

/// What to write, in JSON.
struct NewValue {
    json: String,
    over_string: String,
}

impl NewValue {
    fn exactly(typed: &str) -> Self {
        let json: String = if json::is_valid(typed) {
            typed.trim().into()
        } else {
            json::quote(typed)
        };
        Self {
            over_string: json.clone(),
            json,
        }
    }

    /// Whoever types 90210 for a postcode does not mean to make it a number.
    fn keeping_strings(typed: &str) -> Self {
        let mut value = Self::exactly(typed);
        if !value.json.starts_with(['"', '{', '[']) && value.json != "null" {
            value.over_string = json::quote(typed);
        }
        value
    }

    fn in_place_of(&self, old: &str) -> String {
        if old.starts_with('"') {
            self.over_string.clone()
        } else {
            self.json.clone()
        }
    }
}

/// Replaces what is at the path, and adds the key, with any missing parents, where it is absent.
fn set(payload: &str, steps: &[Step], value: &NewValue) -> Option<String> {
    let replace = || {
        splice(
            payload,
            find(steps, payload)
                .into_iter()
                .map(|old| (json::span(payload, old), value.in_place_of(old)))
                .collect(),
        )
    };
    let Some((Step::Key(key), parents)) = steps.split_last() else {
        return replace();
    };
    let (member, found) = (
        format!("{}:{}", json::quote(key), value.json),
        find(parents, payload),
    );
    if found.is_empty() {
        return set(
            payload,
            parents,
            &NewValue::exactly(&format!("{{{member}}}")),
        );
    }
    let mut changes = Vec::new();
    for (parent, members) in found
        .into_iter()
        .filter_map(|parent| Some((parent, json::object(parent)?.0)))
    {
        let before = changes.len();
        changes.extend(
            members
                .iter()
                .filter(|(name, _)| json::text(name) == *key)
                .map(|(_, old)| (json::span(payload, old), value.in_place_of(old))),
        );
        if changes.len() == before {
            let end = members
                .last()
                .map_or(json::span(payload, parent).start + 1, |(_, last)| {
                    json::span(payload, last).end
                });
            changes.push((
                end..end,
                format!("{}{member}", if members.is_empty() { "" } else { "," }),
            ));
        }
    }
    splice(payload, changes)
}

fn remove(payload: &str, steps: &[Step]) -> Option<String> {
    let (last, parents) = steps.split_last()?;
    let mut changes = Vec::new();
    for parent in find(parents, payload) {
        let members = json::object(parent).map(|members| {
            let each = members.0.into_iter().map(|(key, value)| {
                (
                    json::span(payload, key).start..json::span(payload, value).end,
                    Step::Key(json::text(key).into()),
                )
            });
            each.collect::<Vec<_>>()
        });
        let items = || {
            Some(
                json::array(parent)?
                    .into_iter()
                    .enumerate()
                    .map(|(at, item)| (json::span(payload, item), Step::Index(at)))
                    .collect(),
            )
        };
        let entries = members.or_else(items).unwrap_or_default();
        let mut kept_one = false;
        for (at, (range, step)) in entries.iter().enumerate() {
            // An entry takes one comma with it: the one before, or the one after while nothing before it stays.
            match (step == last || *last == Step::Any, kept_one) {
                (false, _) => kept_one = true,
                (true, true) => changes.push((entries[at - 1].0.end..range.end, String::new())),
                (true, false) => changes.push((
                    range.start..entries.get(at + 1).map_or(range.end, |next| next.0.start),
                    String::new(),
                )),
            }
        }
    }
    splice(payload, changes)
}

/// Why no edit can reach this payload.
fn obstacle(decoded: &Decoded) -> Option<&'static str> {
    if decoded.layers.contains(&Layer::S3Pointer) {
        Some("its payload is in S3, and the message only points to it")
    } else if decoded.is_binary() {
        Some("its payload is binary, and Nixie has no schema to write it with")
    } else if decoded.payload.starts_with("O:") && decoded.payload.ends_with('}') {
        Some("its payload is a PHP object, which records the length of each value")
    } else if decoded
        .layers
        .last()
        .is_some_and(|layer| layer.is_framework())
        && envelopes::open(&decoded.payload)
            .is_some_and(|(layer, _)| layer != Layer::Dramatiq && layer.is_framework())
    {
        Some("its payload could not be taken out of its envelope")
    } else {
        None
    }
}

/// A path is the payload's, unless it leads only into a framework's envelope, as `$.options.retries` does.
fn depth_for(decoded: &Decoded, steps: &[Step]) -> usize {
    let innermost = decoded.envelopes.len();
    let leads_into = |text: &str| steps.len() > 1 && !find(&steps[..1], text).is_empty();
    if leads_into(&decoded.payload) {
        return innermost;
    }
    decoded
        .framework_envelopes()
        .position(leads_into)
        .map_or(innermost, |outward| innermost - 1 - outward)
}

fn set_value(
    payload: &str,
    steps: &[Step],
    path: &str,
    value: &NewValue,
) -> Result<Option<String>, String> {
    if let Some(inside) = envelopes::payload_path(payload)
        .filter(|_| find(&steps[..steps.len().min(1)], payload).is_empty())
    {
        return Err(format!(
            "{path} would be added to its envelope, and its payload is under {inside}"
        ));
    }
    let parents = &steps[..steps.len().saturating_sub(1)];
    let places = find(steps, payload).len().max(find(parents, payload).len());
    if payload.len() + places * (value.over_string.len() + path.len()) > 8 << 20 {
        return Err("it would grow far past SQS's limit of 1 MiB".into());
    }
    set(payload, steps, value)
        .map(Some)
        .ok_or_else(|| format!("{path} leads through a value that is not an object"))
}

fn replace_payload(payload: &str, new: &str) -> Result<Option<String>, String> {
    if json::is_container(payload)
        && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(new)
    {
        return Err(format!(
            "the payload was JSON, and the new one is not ({error})"
        ));
    }
    Ok((new != payload).then(|| new.into()))
}

/// Edits inside the strings on the path that hold JSON or base64. None if there are none.
fn edit_in_strings(
    payload: &str,
    edit: &Edit,
    steps: &[Step],
) -> Option<Result<Option<String>, String>> {
    let holds_json =
        |value: &&str| value.starts_with('"') && json::is_container(&decode(value).payload);
    let strings_after = |taken: usize| {
        find(&steps[..taken], payload)
            .into_iter()
            .filter(holds_json)
            .collect::<Vec<_>>()
    };
    let (taken, strings) = (1..steps.len())
        .map(|taken| (taken, strings_after(taken)))
        .find(|(_, strings)| !strings.is_empty())?;
    let change = |string: &str| {
        let changed = edit_text(string, edit, &steps[taken..]).transpose()?;
        Some(changed.map(|changed| (json::span(payload, string), changed)))
    };
    let changes: Result<Vec<_>, _> = strings.into_iter().filter_map(change).collect();
    Some(changes.map(|changes| splice(payload, changes)))
}

fn edit_payload(payload: &str, edit: &Edit, steps: &[Step]) -> Result<Option<String>, String> {
    if let Some(edited) = edit_in_strings(payload, edit, steps) {
        return edited;
    }
    match edit {
        Edit::Payload(new) => replace_payload(payload, new),
        Edit::Attributes(_) => Ok(None),
        _ if !json::is_container(payload) => Err("its payload is not JSON".into()),
        Edit::Set { path, value } => {
            set_value(payload, steps, path, &NewValue::keeping_strings(value))
        }
        Edit::SetJson { path, value } => set_value(payload, steps, path, &NewValue::exactly(value)),
        Edit::Remove(_) => Ok(remove(payload, steps)),
    }
}

/// Makes the edit in the payload inside `text`, and wraps it again. None if nothing changes.
fn edit_text(text: &str, edit: &Edit, steps: &[Step]) -> Result<Option<String>, String> {
    let decoded = decode(text);
    let is_unchanged = matches!(edit, Edit::Payload(new) if *new == decoded.payload);
    if let Some(why) = obstacle(&decoded).filter(|_| !is_unchanged) {
        return Err(why.into());
    }
    let depth = depth_for(&decoded, steps);
    rewrap(text, &|level: Level| {
        if level.depth == depth {
            edit_payload(level.text, edit, steps)
        } else {
            Ok(None)
        }
    })
}

pub struct Editor(Vec<(Edit, Path)>);

impl Editor {
    pub fn new(edits: &[Edit]) -> Result<Self> {
        let prepare = |edit: &Edit| match edit {
            Edit::Set { value, .. } | Edit::SetJson { value, .. }
                if value.trim_start().starts_with(['{', '[', '"']) && !json::is_valid(value) =>
            {
                Err(ErrorKind::Invalid.error(
                    "The new value starts like JSON, and is not valid JSON.",
                    "Correct it, or put it in double quotes as a string.",
                ))
            }
            Edit::Set { path, .. } | Edit::SetJson { path, .. } | Edit::Remove(path) => {
                let steps = Path::parse(path)?;
                if steps.0.iter().any(|step| matches!(step, Step::Anywhere(_))) {
                    return Err(ErrorKind::Invalid.error(
                        format!("An edit cannot take the two dots in {path}."),
                        "Write the whole path.",
                    ));
                }
                Ok((edit.clone(), steps))
            }
            _ => Ok((edit.clone(), Path(Vec::new()))),
        };
        edits.iter().map(prepare).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The error completes "It cannot be edited: …".
    pub fn apply(&self, message: &Message) -> Result<Message, String> {
        let mut edited = message.clone();
        for (edit, Path(steps)) in &self.0 {
            if let Edit::Attributes(attributes) = edit {
                edited.attributes = attributes.clone();
            } else if let Some(body) = edit_text(&edited.body, edit, steps)? {
                edited.body = body;
            }
        }
        edited.flaw().map_or(Ok(edited), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::payload::{
        decode,
        decode::tests::{gzip64, sns},
    };

    fn edit(body: &str, edit: Edit) -> Result<String, String> {
        Editor::new(&[edit])
            .unwrap()
            .apply(&Message {
                body: body.into(),
                ..Message::default()
            })
            .map(|m| m.body)
    }

    fn setting(path: &str, value: &str) -> Edit {
        Edit::Set {
            path: path.into(),
            value: value.into(),
        }
    }

    #[test]
    fn untouched_parts_keep_their_bytes() {
        let body = r#"{ "id": 9007199254740993, "x": 1e400, "t": {"net": 10.10 } }"#;
        assert_eq!(
            edit(body, setting("$.t.tax", "0")).unwrap(),
            r#"{ "id": 9007199254740993, "x": 1e400, "t": {"net": 10.10,"tax":0 } }"#
        );
        assert_eq!(
            edit(body, setting("$.x", "a b")).unwrap(),
            r#"{ "id": 9007199254740993, "x": "a b", "t": {"net": 10.10 } }"#
        );
        assert_eq!(
            edit("{}", setting("$.a.b", "true")).unwrap(),
            r#"{"a":{"b":true}}"#
        );
        assert!(
            edit(body, setting("$.id.x", "1"))
                .unwrap_err()
                .contains("not an object")
        );
    }

    #[test]
    fn a_string_stays_a_string_unless_json_is_asked_for() {
        let body = r#"{"zip":"1","n":1,"all":["a",2]}"#;
        for (path, value, expected) in [
            ("$.zip", "90210", r#""zip":"90210""#),
            ("$.zip", "true", r#""zip":"true""#),
            ("$.zip", "\"x\"", r#""zip":"x""#),
            ("$.zip", "null", r#""zip":null"#),
            ("$.n", "90210", r#""n":90210"#),
            ("$.new", "90210", r#""new":90210"#),
            ("$.all[*]", "7", r#"["7",7]"#),
        ] {
            let edited = edit(body, setting(path, value)).unwrap();
            assert!(edited.contains(expected), "{edited}");
        }
        let retype = Edit::SetJson {
            path: "$.zip".into(),
            value: "1".into(),
        };
        assert!(edit(body, retype).unwrap().contains(r#""zip":1,"#));
    }

    #[test]
    fn edits_that_multiply_are_refused_before_they_grow() {
        let list = format!("[{}0]", "0,".repeat(1000));
        let edits = ["$.a", "$.a[*]", "$.a[*][*]"].map(|path| setting(path, &list));
        assert!(
            Editor::new(&edits)
                .unwrap()
                .apply(&Message {
                    body: "{}".into(),
                    ..Message::default()
                })
                .unwrap_err()
                .contains("1 MiB")
        );
    }

    #[test]
    fn removing_takes_exactly_one_comma() {
        let without = |body, path: &str| edit(body, Edit::Remove(path.into())).unwrap();
        assert_eq!(
            without(r#"{"a":1, "b":2, "a":3, "c":4}"#, "$.a"),
            r#"{"b":2, "c":4}"#
        );
        assert_eq!(
            without(r#"{"l":[{"p":1},{"p":2,"q":3}]}"#, "$.l[*].p"),
            r#"{"l":[{},{"q":3}]}"#
        );
        assert_eq!(without("[1, 2, 3]", "$[2]"), "[1, 2]");
        assert_eq!(without("[1, 2, 3]", "$[*]"), "[]");
    }

    #[test]
    fn an_edited_payload_goes_back_in_its_envelopes() {
        let edited = edit(&sns(&gzip64(br#"{"a":1}"#)), setting("$.a", "2")).unwrap();
        assert!(edited.starts_with(
            "{\n  \"Type\" : \"Notification\",\n  \"TopicArn\" : \"t\",\n  \"Message\" : \"H4sI"
        ));
        assert_eq!(decode(&edited).payload, r#"{"a":2}"#);
        assert!(
            edit("{}", Edit::Payload("{oops".into()))
                .unwrap_err()
                .contains("line 1")
        );
    }
}
