//! A queue's access policy: whether its topics may send, and whether anyone may.

use model::{Links, Queue, Severity, short_name};
use serde_json::{Value, json};

use super::{Report, set_attribute};
use crate::config::matches;

fn each(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn any_matches(patterns: &Value, text: &str) -> bool {
    each(patterns)
        .iter()
        .filter_map(Value::as_str)
        .any(|pattern| matches(&pattern.to_lowercase(), &text.to_lowercase()))
}

fn is_everyone(principal: &Value) -> bool {
    principal == "*" || each(&principal["AWS"]).contains(&json!("*"))
}

fn allows_send(statement: &Value, queue: &Queue) -> bool {
    statement["Effect"] == "Allow"
        && any_matches(&statement["Action"], "sqs:SendMessage")
        && (statement["Resource"].is_null() || any_matches(&statement["Resource"], &queue.arn))
}

/// The conditions, as operator, key and values. Requiring TLS narrows nobody out.
fn conditions(statement: &Value) -> impl Iterator<Item = (&String, &String, &Value)> {
    let all = statement["Condition"].as_object().into_iter().flatten();
    all.flat_map(|(operator, keys)| {
        keys.as_object()
            .into_iter()
            .flatten()
            .map(move |(key, values)| (operator, key, values))
    })
    .filter(|(_, key, _)| !key.eq_ignore_ascii_case("aws:SecureTransport"))
}

pub(super) fn check(report: &mut Report, queue: &Queue, links: &Links) {
    let policy: Value = queue
        .access_policy
        .as_deref()
        .and_then(|policy| serde_json::from_str(policy).ok())
        .unwrap_or_default();
    let statements: Vec<&Value> = each(&policy["Statement"])
        .iter()
        .filter(|statement| !statement.is_null())
        .collect();
    let is_open = |statement: &Value| {
        allows_send(statement, queue)
            && is_everyone(&statement["Principal"])
            && conditions(statement).next().is_none()
    };
    let grant = |topic: &str| {
        let condition = json!({"ArnEquals": {"aws:SourceArn": topic}});
        json!({"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": queue.arn, "Condition": condition})
    };
    let replace_with = |statements: Vec<Value>| {
        set_attribute(
            queue,
            "Policy",
            if statements.is_empty() {
                String::new()
            } else {
                json!({"Version": "2012-10-17", "Statement": statements}).to_string()
            },
        )
    };
    if statements.iter().any(|statement| is_open(statement)) {
        let kept = statements
            .iter()
            .filter(|statement| !is_open(statement))
            .map(|statement| (*statement).clone());
        let fix = replace_with(
            kept.chain(links.feeds.iter().map(|feed| grant(&feed.topic_arn)))
                .collect(),
        );
        report.add(
            "policy-open",
            Severity::Error,
            &queue.name,
            "Its policy lets anyone on the internet send to it. The fix lets in only its topics, so first give any other service or account that sends to it a statement of its own.".into(),
            fix,
        );
    }
    for topic in links.feeds.iter().map(|feed| &feed.topic_arn) {
        let admits = |statement: &&Value| {
            let source_fits = conditions(statement)
                .filter(|(operator, key, _)| {
                    key.eq_ignore_ascii_case("aws:SourceArn") && !operator.contains("Not")
                })
                .all(|(.., values)| any_matches(values, topic));
            allows_send(statement, queue)
                && source_fits
                && (is_everyone(&statement["Principal"])
                    || any_matches(&statement["Principal"]["Service"], "sns.amazonaws.com"))
        };
        if !statements.iter().any(admits) {
            let message = format!(
                "It subscribes to {}, and its policy does not let that topic send, so those messages never arrive.",
                short_name(topic)
            );
            report.add(
                "topic-cannot-send",
                Severity::Error,
                &queue.name,
                message,
                replace_with(
                    statements
                        .iter()
                        .map(|s| (*s).clone())
                        .chain([grant(topic)])
                        .collect(),
                ),
            );
        }
    }
}
