use std::collections::HashSet;

use aws_sdk_cloudwatch::{primitives::DateTime, types as cloudwatch};
use model::{ErrorKind, Result};

use super::Aws;

#[derive(Clone)]
pub(crate) struct Metric {
    namespace: &'static str,
    dimension: &'static str,
    name: &'static str,
    resource: String,
}

impl Metric {
    pub fn of_queue(name: &'static str, queue: &str) -> Self {
        Self {
            namespace: "AWS/SQS",
            dimension: "QueueName",
            name,
            resource: queue.into(),
        }
    }

    pub fn of_function(name: &'static str, function: &str) -> Self {
        Self {
            namespace: "AWS/Lambda",
            dimension: "FunctionName",
            name,
            resource: function.into(),
        }
    }

    fn query(&self, index: usize, period: i64) -> cloudwatch::MetricDataQuery {
        let is_level = self.name.starts_with("Approximate") || self.name == "ConcurrentExecutions";
        let dimension = cloudwatch::Dimension::builder()
            .name(self.dimension)
            .value(&self.resource)
            .build();
        let metric = cloudwatch::Metric::builder()
            .namespace(self.namespace)
            .metric_name(self.name)
            .dimensions(dimension)
            .build();
        let stat = cloudwatch::MetricStat::builder()
            .metric(metric)
            .period(period as i32)
            .stat(if is_level { "Maximum" } else { "Sum" });
        cloudwatch::MetricDataQuery::builder()
            .id(format!("m{index}"))
            .metric_stat(stat.build())
            .build()
    }
}

/// CloudWatch can fail one metric inside a good answer, and its empty list is then no zero.
fn check_status(result: &cloudwatch::MetricDataResult) -> Result<()> {
    match result.status_code() {
        Some(cloudwatch::StatusCode::InternalError) => {
            Err(ErrorKind::Unanswered
                .error("CloudWatch failed on a metric.", "Try again in a moment."))
        }
        Some(cloudwatch::StatusCode::Forbidden) => Err(ErrorKind::Denied.error(
            "CloudWatch withheld a metric.",
            "Allow cloudwatch:GetMetricData in Nixie's IAM policy.",
        )),
        _ => Ok(()),
    }
}

impl Aws {
    /// Each metric's points in `from..to`, oldest first, as milliseconds and value. `period` is in seconds.
    pub async fn metrics(
        &self,
        metrics: &[Metric],
        (from, to): (i64, i64),
        period: i64,
    ) -> Result<Vec<Vec<(i64, f64)>>> {
        const ACTION: &str = "cloudwatch:GetMetricData";
        let (client, mut series) = (
            aws_sdk_cloudwatch::Client::new(&self.sdk),
            vec![Vec::new(); metrics.len()],
        );
        let queries: Vec<_> = metrics
            .iter()
            .enumerate()
            .map(|(index, metric)| metric.query(index, period))
            .collect();
        for chunk in queries.chunks(500) {
            let request = client
                .get_metric_data()
                .start_time(DateTime::from_millis(from))
                .end_time(DateTime::from_millis(to));
            let mut pages = request
                .set_metric_data_queries(Some(chunk.to_vec()))
                .into_paginator()
                .send();
            while let Some(page) = pages.next().await {
                for result in self
                    .note(ACTION, "this account", page)?
                    .metric_data_results()
                {
                    check_status(result)?;
                    let Some(points) = result
                        .id()
                        .and_then(|id| series.get_mut(id.get(1..)?.parse::<usize>().ok()?))
                    else {
                        continue;
                    };
                    points.extend(
                        result
                            .timestamps()
                            .iter()
                            .map(|at| at.secs() * 1000)
                            .zip(result.values().iter().copied()),
                    );
                }
            }
            self.meter.lock().entry(ACTION).or_default().units += chunk.len() as u64 - 1;
        }
        series
            .iter_mut()
            .for_each(|points| points.sort_by_key(|(at, _)| *at));
        Ok(series)
    }

    /// The names of queues that some alarm watches.
    pub async fn alarmed_queues(&self) -> Result<HashSet<String>> {
        let mut pages = aws_sdk_cloudwatch::Client::new(&self.sdk)
            .describe_alarms()
            .into_paginator()
            .send();
        let mut queues = HashSet::new();
        while let Some(page) = pages.next().await {
            for alarm in self
                .note("cloudwatch:DescribeAlarms", "this account", page)?
                .metric_alarms()
            {
                let in_formulas = alarm
                    .metrics()
                    .iter()
                    .filter_map(|query| query.metric_stat()?.metric())
                    .flat_map(|m| m.dimensions());
                let dimensions = alarm
                    .dimensions()
                    .iter()
                    .chain(in_formulas)
                    .filter(|d| d.name() == Some("QueueName"));
                queues.extend(dimensions.filter_map(|d| d.value.clone()));
            }
        }
        Ok(queues)
    }
}
