//! A payload laid out for people: indented, as a tree, in one line, or by its shape.

use std::fmt::Write;

use itertools::Itertools;
use model::{Node, NodeValue, words::clip};

use super::{Path, json};

/// A larger payload is shown as text: a page of this many elements is already slow.
const MOST_NODES: usize = 3000;
/// Every node, and every link on it, repeats its path.
const LONGEST_PATH: usize = 400;

fn node(
    value: &str,
    key: Option<&str>,
    path: String,
    depth: usize,
    budget: &mut usize,
) -> Option<Node> {
    *budget = budget
        .checked_sub(1)
        .filter(|_| path.len() <= LONGEST_PATH)?;
    let value = if let Some(members) = json::object(value).filter(|_| depth < json::MOST_DEPTH) {
        let child = |(key, value)| {
            node(
                value,
                Some(key),
                Path::join(&path, &json::text(key)),
                depth + 1,
                budget,
            )
        };
        NodeValue::Object(members.0.into_iter().map(child).collect::<Option<_>>()?)
    } else if let Some(items) = json::array(value).filter(|_| depth < json::MOST_DEPTH) {
        NodeValue::Array(
            items
                .into_iter()
                .map(|item| node(item, None, format!("{path}[*]"), depth + 1, budget))
                .collect::<Option<_>>()?,
        )
    } else {
        NodeValue::Scalar(value.into())
    };
    Some(Node {
        key: key.map(Into::into),
        path,
        value,
    })
}

/// None when it is not a JSON object or array, or is too large.
pub fn tree(payload: &str) -> Option<Node> {
    node(
        Some(payload).filter(|payload| json::is_container(payload))?,
        None,
        "$".into(),
        0,
        &mut { MOST_NODES },
    )
}

/// Indents JSON, changing only the space between tokens. Anything else is returned as it is.
pub fn format(payload: &str) -> String {
    fn write(out: &mut String, value: &str, depth: usize) {
        let children = json::children(value)
            .filter(|children| depth < json::MOST_DEPTH && !children.is_empty());
        let Some(children) = children else {
            return out.push_str(value);
        };
        let [open, close] = if children[0].0.is_some() {
            ['{', '}']
        } else {
            ['[', ']']
        };
        for (at, (key, child)) in children.into_iter().enumerate() {
            let _ = write!(
                out,
                "{}\n{:indent$}",
                if at == 0 { open } else { ',' },
                "",
                indent = depth * 2 + 2
            );
            out.extend(key.into_iter().flat_map(|key| [key, ": "]));
            write(out, child, depth + 1);
        }
        let _ = write!(out, "\n{:indent$}{close}", "", indent = depth * 2);
    }
    let mut out = String::with_capacity(payload.len() * 2);
    write(&mut out, payload, 0);
    out
}

/// A bare `id` says little, so it goes by its parent's name.
fn name(keys: &[std::borrow::Cow<str>]) -> String {
    match keys {
        [.., key, last] if last == "id" => format!("{key} "),
        [.., key] => format!("{key} "),
        [] => String::new(),
    }
}

/// `order 48113, tenant acme, …`
pub fn summary(payload: &str) -> String {
    const LENGTH: usize = 140;
    let mut line = String::new();
    json::leaves(payload, &mut |keys, value| {
        if line.len() < LENGTH {
            let (separator, key) = (if line.is_empty() { "" } else { ", " }, name(keys));
            let _ = write!(line, "{separator}{key}{}", clip(&json::text(value), LENGTH));
        }
    });
    clip(if line.is_empty() { payload } else { &line }, LENGTH)
}

/// What kind of payload it is, whatever its values: `{amount, customer, order}`.
pub fn shape(payload: &str) -> String {
    match json::object(payload) {
        Some(members) => {
            // A key with a digit is likely an id, which would make every message its own shape.
            let keys = members.0.iter().map(|(key, _)| json::text(key)).map(|key| {
                if key.contains(char::is_numeric) {
                    "…".into()
                } else {
                    key
                }
            });
            format!("{{{}}}", clip(&keys.sorted().dedup().join(", "), 120))
        }
        None if json::is_valid(payload) => if json::is_container(payload) {
            "JSON array"
        } else {
            "JSON value"
        }
        .into(),
        None if payload.trim_start().starts_with(['{', '[']) => "broken JSON".into(),
        None if payload.trim_start().starts_with('<') => "XML or HTML".into(),
        None => "plain text".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatting_alters_no_digit_and_no_key() {
        let formatted =
            format(r#"{"n":9007199254740993,"x":[1e400,-0,10.10],"k":"\u00e9","k":{}}"#);
        assert_eq!(
            formatted,
            "{\n  \"n\": 9007199254740993,\n  \"x\": [\n    1e400,\n    -0,\n    10.10\n  ],\n  \"k\": \"\\u00e9\",\n  \"k\": {}\n}"
        );
        assert_eq!(format("{ not json"), "{ not json");
    }

    #[test]
    fn a_huge_key_is_not_repeated_for_every_value_under_it() {
        assert!(tree(&format!("{{\"{}\":[1,2,3]}}", "k".repeat(30_000))).is_none());
    }

    #[test]
    fn very_deep_json_does_not_overflow_the_stack() {
        let deep = "[".repeat(20_000) + &"]".repeat(20_000);
        assert!(
            tree(&deep).is_some() && format(&deep).len() < 50_000 && !summary(&deep).is_empty()
        );
    }
}
