//! Minute metrics and alarms, over CBOR.

use std::collections::{BTreeMap, HashMap};

use ciborium::{Value, cbor};
use serde::Deserialize;

use crate::{
    World,
    wire::{Answer, Refused, Response, refuse, respond},
};

/// Values by metric, then queue or function, then minute.
#[derive(Default)]
pub(crate) struct Metrics {
    series: HashMap<&'static str, HashMap<String, BTreeMap<i64, f64>>>,
    sampled_minute: i64,
}

impl Metrics {
    pub fn add(&mut self, metric: &'static str, resource: &str, now: i64, value: f64) {
        let series = self
            .series
            .entry(metric)
            .or_default()
            .entry(resource.into())
            .or_default();
        *series.entry(now / 60_000).or_default() += value;
    }

    pub fn peak(&mut self, metric: &'static str, resource: &str, now: i64, value: f64) {
        let series = self
            .series
            .entry(metric)
            .or_default()
            .entry(resource.into())
            .or_default();
        let peak = series.entry(now / 60_000).or_default();
        *peak = peak.max(value);
    }
}

impl World {
    pub(crate) fn sample_metrics(&mut self) {
        let now = self.now;
        if std::mem::replace(&mut self.metrics.sampled_minute, now / 60_000) == now / 60_000 {
            return;
        }
        for (name, queue) in &mut self.queues {
            queue.advance(now);
            let [visible, in_flight, delayed] = queue.counters();
            let age = queue
                .messages()
                .next()
                .map_or(0, |oldest| (now - oldest.sent_at) / 1000);
            self.metrics.add(
                "ApproximateNumberOfMessagesVisible",
                name,
                now,
                visible as f64,
            );
            self.metrics.add(
                "ApproximateNumberOfMessagesNotVisible",
                name,
                now,
                in_flight as f64,
            );
            self.metrics.add(
                "ApproximateNumberOfMessagesDelayed",
                name,
                now,
                delayed as f64,
            );
            self.metrics
                .add("ApproximateAgeOfOldestMessage", name, now, age as f64);
            for counter in [
                "NumberOfMessagesSent",
                "NumberOfMessagesReceived",
                "NumberOfMessagesDeleted",
            ] {
                self.metrics.add(counter, name, now, 0.0);
            }
        }
    }

    /// Sets down a metric that nothing in the sandbox produces by itself.
    pub fn record_metric(&mut self, metric: &'static str, resource: &str, value: f64) {
        self.metrics.add(metric, resource, self.now, value);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    start_time: Value,
    end_time: Value,
    metric_data_queries: Vec<Query>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Query {
    id: String,
    metric_stat: Stat,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stat {
    metric: Metric,
    period: i64,
    stat: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metric {
    metric_name: String,
    dimensions: Vec<HashMap<String, String>>,
}

fn reply(status: u16, value: Result<Value, ciborium::value::Error>) -> Response {
    let mut body = Vec::new();
    ciborium::into_writer(&value.unwrap_or(Value::Null), &mut body)
        .expect("a vector takes any write");
    respond(
        status,
        &[
            ("content-type", "application/cbor"),
            ("smithy-protocol", "rpc-v2-cbor"),
        ],
        body,
    )
}

pub(crate) fn error(no: &Refused) -> Response {
    reply(
        no.status,
        cbor!({"__type" => no.code, "message" => no.message}),
    )
}

fn minute(time: &Value) -> i64 {
    let seconds = time.as_tag().map_or(time, |(_, seconds)| seconds);
    let whole = seconds
        .as_integer()
        .and_then(|whole| i64::try_from(whole).ok());
    whole
        .or(seconds.as_float().map(|seconds| seconds as i64))
        .unwrap_or(0)
        / 60
}

fn series(world: &World, query: &Query, from: i64, to: i64) -> Option<Value> {
    let Stat {
        metric,
        period,
        stat,
    } = &query.metric_stat;
    let resource = metric.dimensions.first()?.get("Value")?;
    let points = world
        .metrics
        .series
        .get(metric.metric_name.as_str())
        .and_then(|all| all.get(resource));
    let mut buckets = BTreeMap::<i64, f64>::new();
    for (minute, value) in points
        .into_iter()
        .flat_map(|points| points.range(from..=to.max(from)))
    {
        let bucket = buckets.entry(minute * 60 / period * period).or_default();
        *bucket = if stat == "Sum" {
            *bucket + value
        } else {
            bucket.max(*value)
        };
    }
    let times: Vec<Value> = buckets
        .keys()
        .rev()
        .map(|at| Value::Tag(1, Box::new((*at).into())))
        .collect();
    let values: Vec<f64> = buckets.into_values().rev().collect();
    cbor!({"Id" => query.id, "Timestamps" => times, "Values" => values, "StatusCode" => "Complete"})
        .ok()
}

pub(crate) fn handle(world: &World, action: &str, body: &[u8]) -> Answer {
    match action {
        "GetMetricData" => {
            let request: Request = ciborium::from_reader(body)
                .map_err(|e| refuse("InvalidParameterValue", e.to_string()))?;
            let (from, to) = (minute(&request.start_time), minute(&request.end_time));
            let results: Vec<Value> = request
                .metric_data_queries
                .iter()
                .filter_map(|q| series(world, q, from, to))
                .collect();
            Ok(reply(200, cbor!({"MetricDataResults" => results})))
        }
        "DescribeAlarms" => {
            let alarm = |queue: &String| {
                cbor!({"AlarmName" => queue, "Namespace" => "AWS/SQS", "MetricName" => "ApproximateNumberOfMessagesVisible",
                       "Dimensions" => [{"Name" => "QueueName", "Value" => queue}]})
            };
            Ok(reply(
                200,
                cbor!({"MetricAlarms" => world.alarms.iter().flat_map(alarm).collect::<Vec<_>>()}),
            ))
        }
        _ => Err(refuse(
            "InvalidAction",
            format!("The sandbox does not implement {action}."),
        )),
    }
}
