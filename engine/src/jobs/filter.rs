//! Whether a Lambda trigger's filter lets a message through. Lambda deletes the messages that it does not.

use model::{Message, Trigger};
use serde_json::{Value, json};

/// Any of them. None where an operator that Nixie does not know could decide it.
fn any(results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let results: Vec<_> = results.collect();
    if results.contains(&Some(true)) {
        Some(true)
    } else {
        (!results.contains(&None)).then_some(false)
    }
}

fn all(results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let failures = results.map(|result| result.map(|passed| !passed));
    any(failures).map(|one_fails| !one_fails)
}

fn rule_matches(rule: &Value, value: Option<&Value>) -> Option<bool> {
    let Some((operator, operand)) = rule.as_object().and_then(|rule| rule.iter().next()) else {
        return Some(value == Some(rule));
    };
    let (text, wanted) = (value.and_then(Value::as_str), operand.as_str());
    Some(match operator.as_str() {
        "exists" => operand.as_bool()? == value.is_some_and(|value| !value.is_object()),
        "prefix" => text.unwrap_or_default().starts_with(wanted?) && text.is_some(),
        "suffix" => text.unwrap_or_default().ends_with(wanted?) && text.is_some(),
        "equals-ignore-case" => text.unwrap_or_default().eq_ignore_ascii_case(wanted?),
        "anything-but" => {
            value.is_some()
                && !any(operand
                    .as_array()
                    .map_or(std::slice::from_ref(operand), Vec::as_slice)
                    .iter()
                    .map(|rule| rule_matches(rule, value)))?
        }
        "numeric" => operand.as_array()?.chunks(2).all(|test| {
            let ordering = value
                .and_then(Value::as_f64)
                .zip(test.get(1).and_then(Value::as_f64))
                .and_then(|(value, bound)| value.partial_cmp(&bound));
            ordering
                .zip(test[0].as_str())
                .is_some_and(|(ordering, sign)| {
                    sign.contains(['<', '=', '>'][(ordering as i8 + 1) as usize])
                })
        }),
        _ => return None,
    })
}

fn matches(pattern: &Value, value: Option<&Value>) -> Option<bool> {
    match (pattern, value) {
        (_, Some(Value::Array(items))) if !items.is_empty() => {
            any(items.iter().map(|item| matches(pattern, Some(item))))
        }
        (Value::Array(rules), _) => any(rules.iter().map(|rule| rule_matches(rule, value))),
        (Value::Object(fields), _) => {
            let field = |(key, pattern): (&String, &Value)| match key.as_str() {
                "$or" => any(pattern
                    .as_array()?
                    .iter()
                    .map(|option| matches(option, value))),
                key => matches(pattern, value.and_then(|value| value.get(key))),
            };
            all(fields.iter().map(field))
        }
        _ => None,
    }
}

/// Lambda drops a body that is not in the pattern's format, plain text or JSON, whatever the pattern's rules say.
fn matches_record(pattern: &Value, record: &Value) -> Option<bool> {
    let field = |(key, pattern): (&String, &Value)| match (key.as_str(), record.get(key)) {
        ("$or", _) => {
            let options = pattern.as_array()?.iter();
            any(options.map(|option| matches_record(option, record)))
        }
        ("body", Some(Value::String(_))) if pattern.is_object() => Some(false),
        ("body", Some(Value::Object(_))) if pattern.is_array() => Some(false),
        ("body", Some(Value::String(_) | Value::Object(_))) | ("messageAttributes", _) => {
            matches(pattern, record.get(key))
        }
        // AWS does not say which format a list or a number is, and other fields are set only once a message is sent.
        _ => None,
    };
    all(pattern.as_object()?.iter().map(field))
}

/// None when it cannot be told.
pub(super) fn passes(trigger: &Trigger, message: &Message) -> Option<bool> {
    if trigger.filters.is_empty() {
        return (!trigger.hidden_filters).then_some(true);
    }
    let attributes = message.attributes.iter().map(|(name, a)| {
        (
            name.clone(),
            json!({"dataType": a.data_type, "stringValue": a.string_value}),
        )
    });
    let body: Value =
        serde_json::from_str(&message.body).unwrap_or_else(|_| message.body.as_str().into());
    let record =
        json!({"body": body, "messageAttributes": attributes.collect::<serde_json::Map<_, _>>()});
    any(trigger.filters.iter().map(|filter| {
        let pattern: Value = serde_json::from_str(filter).ok()?;
        matches_record(&pattern, &record)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_judged_as_lambda_would_or_not_at_all() {
        let message = Message {
            body: r#"{"kind":"order","n":5,"tags":["a","b"]}"#.into(),
            ..Message::default()
        };
        let judge = |filter: &str| {
            passes(
                &Trigger {
                    filters: vec![filter.into()],
                    ..Trigger::default()
                },
                &message,
            )
        };
        assert_eq!(
            judge(
                r#"{"body":{"kind":[{"prefix":"or"}],"n":[{"numeric":[">",0,"<=",5]}],"tags":["b"],"x":[{"exists":false}]}}"#
            ),
            Some(true)
        );
        assert_eq!(
            judge(r#"{"body":{"kind":[{"anything-but":["order"]}]}}"#),
            Some(false)
        );
        assert_eq!(judge(r#"{"body":["plain text"]}"#), Some(false));
        assert_eq!(judge(r#"{"body":{"kind":[{"wildcard":"o*"}]}}"#), None);
    }

    #[test]
    fn a_body_in_another_format_than_the_pattern_is_dropped() {
        let absent = r#"{"body":{"test":[{"exists":false}]}}"#;
        for (body, filter, expected) in [
            ("plain", absent, Some(false)),
            ("{broken", absent, Some(false)),
            ("{}", absent, Some(true)),
            ("[1]", absent, None),
            (
                "plain",
                r#"{"body":{"kind":[{"wildcard":"o*"}]}}"#,
                Some(false),
            ),
            (
                "plain",
                r#"{"$or":[{"body":{"a":[{"exists":false}]}},{"body":["x"]}]}"#,
                Some(false),
            ),
            ("plain", r#"{"body":[{"prefix":"pl"}]}"#, Some(true)),
            ("{}", r#"{"body":[{"anything-but":["x"]}]}"#, Some(false)),
            (
                "plain",
                r#"{"messageAttributes":{"a":{"stringValue":[{"exists":false}]}}}"#,
                Some(true),
            ),
            (
                "plain",
                r#"{"$or":[{"attributes":{"SenderId":["a"]}},{"body":["x"]}]}"#,
                None,
            ),
        ] {
            let message = Message {
                body: body.into(),
                ..Message::default()
            };
            let trigger = Trigger {
                filters: vec![filter.into()],
                ..Trigger::default()
            };
            assert_eq!(
                passes(&trigger, &message),
                expected,
                "{body} against {filter}"
            );
        }
    }
}
