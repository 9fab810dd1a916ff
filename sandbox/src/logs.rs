//! CloudWatch Logs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    World,
    wire::{Answer, ok, parse, refuse},
};

/// Stream and message, by time and arrival.
#[derive(Default)]
pub(crate) struct LogGroup {
    events: BTreeMap<(i64, u64), (String, String)>,
    written: u64,
    /// Only Insights can read it.
    is_infrequent: bool,
}

/// A Logs Insights query.
pub struct Query {
    answer: Value,
    ready_at: i64,
    pub is_stopped: bool,
}

impl World {
    pub fn make_infrequent_access(&mut self, group: &str) {
        self.log_groups
            .entry(group.into())
            .or_default()
            .is_infrequent = true;
    }

    pub fn log(&mut self, group: &str, stream: &str, at: i64, message: String) {
        let group = self.log_groups.entry(group.into()).or_default();
        group.written += 1;
        group
            .events
            .insert((at, group.written), (stream.into(), message));
        // Keeps a demo that is left running from growing for ever.
        if group.events.len() > 600_000 {
            group.events.pop_first();
        }
    }

    pub fn drop_logs(&mut self, group: &str) {
        self.log_groups.remove(group);
    }
}

fn about_query(world: &mut World, action: &str, request: &Value) -> Answer {
    let id = request["queryId"]
        .as_str()
        .and_then(|id| id.parse::<usize>().ok());
    let query = id.and_then(|id| world.insights.get_mut(id));
    let query = query.ok_or_else(|| refuse("ResourceNotFoundException", "No such query."))?;
    query.is_stopped |= action == "StopQuery";
    ok(match action {
        "StopQuery" => json!({"success": true}),
        _ if query.is_stopped => json!({"status": "Cancelled"}),
        _ if world.now < query.ready_at => json!({"status": "Running"}),
        _ => query.answer.clone(),
    })
}

fn describe(world: &World, prefix: &str) -> Answer {
    let class = |group: &LogGroup| {
        if group.is_infrequent {
            "INFREQUENT_ACCESS"
        } else {
            "STANDARD"
        }
    };
    let groups = world
        .log_groups
        .iter()
        .filter(|(name, _)| name.starts_with(prefix));
    let groups: Vec<_> = groups
        .map(|(name, group)| json!({"logGroupName": name, "logGroupClass": class(group)}))
        .collect();
    ok(json!({"logGroups": groups}))
}

pub(crate) fn handle(world: &mut World, action: &str, body: &[u8]) -> Answer {
    let request: Value = parse(body)?;
    match action {
        "GetQueryResults" | "StopQuery" => return about_query(world, action, &request),
        "DescribeLogGroups" => {
            return describe(
                world,
                request["logGroupNamePrefix"].as_str().unwrap_or_default(),
            );
        }
        _ => {}
    }
    let group = world
        .log_groups
        .get(request["logGroupName"].as_str().unwrap_or_default());
    let group = group.ok_or_else(|| {
        refuse(
            "ResourceNotFoundException",
            "The specified log group does not exist.",
        )
    })?;
    let start = request["startTime"].as_i64().unwrap_or(0);
    let end = request["endTime"].as_i64().unwrap_or(i64::MAX);
    if start < 0 || end < start {
        return Err(refuse(
            "InvalidParameterException",
            "The time range is not valid.",
        ));
    }
    match action {
        "FilterLogEvents" if group.is_infrequent => Err(refuse(
            "InvalidOperationException",
            "This operation is only supported on the Standard log class.",
        )),
        "FilterLogEvents" => filter(group, &request, start, end.min(world.now)),
        "StartQuery" => {
            let is_statistics = request["queryString"]
                .as_str()
                .is_some_and(|query| query.contains("stats "));
            let answer = if is_statistics {
                report_statistics
            } else {
                list_events
            };
            let answer = answer(group, start * 1000, end.saturating_mul(1000));
            let ready_at = world.now + world.faults.insights_ms as i64;
            world.insights.push(Query {
                answer,
                ready_at,
                is_stopped: false,
            });
            ok(json!({"queryId": (world.insights.len() - 1).to_string()}))
        }
        _ => Err(refuse(
            "UnsupportedOperation",
            format!("The sandbox does not implement {action}."),
        )),
    }
}

/// The first 10,000 events, as Insights lists them. It scans the whole range all the same.
fn list_events(group: &LogGroup, start: i64, end: i64) -> Value {
    let events = || group.events.range((start, 0)..(end.max(start), 0));
    let row = |((at, _), (stream, message)): (&(i64, u64), &(String, String))| {
        let time = crate::runtime::timestamp(*at)
            .replace('T', " ")
            .replace('Z', "");
        json!([{"field": "@timestamp", "value": time}, {"field": "@logStream", "value": stream}, {"field": "@message", "value": message}])
    };
    let rows: Vec<Value> = events().take(10_000).map(row).collect();
    let bytes: usize = events().map(|(_, (_, message))| message.len()).sum();
    json!({"status": "Complete", "results": rows, "statistics": {"bytesScanned": bytes}})
}

/// A page ends at 1 MB or 10,000 events.
fn filter(group: &LogGroup, request: &Value, start: i64, end: i64) -> Answer {
    let token = request["nextToken"]
        .as_str()
        .and_then(|token| serde_json::from_str(token).ok());
    let limit = request["limit"].as_u64().unwrap_or(10_000) as usize;
    let (mut events, mut bytes, mut next) = (Vec::new(), 0, None);
    for (key, (stream, message)) in group
        .events
        .range(token.unwrap_or((start, 0))..)
        .take_while(|(key, _)| key.0 <= end)
    {
        if bytes > 1 << 20 || events.len() == limit {
            next = Some(json!(key).to_string());
            break;
        }
        bytes += message.len() + 26;
        events.push(
            json!({"timestamp": key.0, "logStreamName": stream, "message": message, "eventId": key.1.to_string()}),
        );
    }
    ok(json!({"events": events, "nextToken": next}))
}

/// Answers any Insights query for statistics as the one that Nixie asks: those over text REPORT lines.
fn report_statistics(group: &LogGroup, start: i64, end: i64) -> Value {
    let lines: Vec<&String> = group
        .events
        .range((start, 0)..(end.max(start), 0))
        .map(|(_, (_, line))| line)
        .collect();
    let column = |label: &str| {
        let reports = lines.iter().filter(|line| line.starts_with("REPORT"));
        let values = reports.filter_map(|line| {
            line.split('\t')
                .find_map(|f| f.strip_prefix(label)?.split(' ').next())
        });
        let mut values: Vec<f64> = values.filter_map(|value| value.parse().ok()).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let (durations, inits, memory) = (
        column("Duration: "),
        column("Init Duration: "),
        column("Max Memory Used: "),
    );
    let at = |values: &[f64], share: f64| {
        values
            .get((values.len().saturating_sub(1) as f64 * share) as usize)
            .copied()
    };
    let fields = [
        ("invocations", Some(durations.len() as f64)),
        ("cold", Some(inits.len() as f64)),
        ("p50", at(&durations, 0.5)),
        ("p95", at(&durations, 0.95)),
        ("p99", at(&durations, 0.99)),
        (
            "init_mean",
            (!inits.is_empty()).then(|| inits.iter().sum::<f64>() / inits.len() as f64),
        ),
        ("init_p95", at(&inits, 0.95)),
        ("memory", at(&memory, 1.0)),
    ];
    let row: Vec<Value> = fields
        .iter()
        .filter_map(|(k, v)| Some(json!({"field": k, "value": (*v)?.to_string()})))
        .collect();
    let bytes: usize = lines.iter().map(|line| line.len()).sum();
    json!({"status": "Complete", "results": [row], "statistics": {"bytesScanned": bytes}})
}
