use std::collections::HashMap;

use aws_sdk_cloudwatchlogs::types::{LogGroupClass, QueryStatus, ResultField};
use evidence::Span;
use futures::FutureExt;
use model::{ErrorKind, Result};

use super::{Aws, timeouts};

pub(crate) struct Event {
    pub at: i64,
    pub stream: String,
    pub message: String,
}

pub(crate) struct LogPage {
    pub events: Vec<Event>,
    /// The next page's token. A page can be empty and not the last.
    pub next: Option<String>,
}

pub(crate) struct QueryAnswer {
    pub rows: Vec<HashMap<String, String>>,
    pub bytes_scanned: u64,
}

impl Aws {
    fn logs(&self) -> &aws_sdk_cloudwatchlogs::Client {
        let config = || {
            aws_sdk_cloudwatchlogs::config::Builder::from(&self.sdk)
                .timeout_config(timeouts(30))
                .build()
        };
        self.logs
            .get_or_init(|| aws_sdk_cloudwatchlogs::Client::from_conf(config()))
    }

    /// One page of a span, oldest first.
    pub async fn log_page(
        &self,
        group: &str,
        span: Span,
        token: Option<String>,
    ) -> Result<LogPage> {
        let request = self
            .logs()
            .filter_log_events()
            .log_group_name(group)
            .start_time(span.from.max(0))
            .end_time(span.to - 1);
        let call = async {
            let answer = request.set_next_token(token).send().boxed().await;
            self.note(
                "logs:FilterLogEvents",
                &format!("the log group {group}"),
                answer,
            )
        };
        let page = self.log_pace.call(call).await?;
        let events = page.events.into_iter().flatten();
        let events = events.filter_map(|event| {
            Some(Event {
                at: event.timestamp?,
                stream: event.log_stream_name?,
                message: event.message?,
            })
        });
        Ok(LogPage {
            events: events.collect(),
            next: page.next_token,
        })
    }

    pub async fn is_infrequent_access(&self, group: &str) -> Result<bool> {
        let request = self
            .logs()
            .describe_log_groups()
            .log_group_name_prefix(group);
        let answer = self.note(
            "logs:DescribeLogGroups",
            &format!("the log group {group}"),
            request.send().boxed().await,
        )?;
        let found = answer
            .log_groups()
            .iter()
            .find(|found| found.log_group_name() == Some(group));
        Ok(found.and_then(|found| found.log_group_class())
            == Some(&LogGroupClass::InfrequentAccess))
    }

    /// Starts a Logs Insights query, and gives its id.
    pub async fn start_query(&self, group: &str, span: Span, query: &str) -> Result<String> {
        let request = self
            .logs()
            .start_query()
            .log_group_name(group)
            .query_string(query);
        let request = request
            .start_time(span.from / 1000)
            .end_time((span.to + 999) / 1000);
        let call = async {
            self.note(
                "logs:StartQuery",
                &format!("the log group {group}"),
                request.send().boxed().await,
            )
        };
        Ok(self.log_pace.call(call).await?.query_id.unwrap_or_default())
    }

    /// None while the query runs.
    pub async fn query_answer(&self, group: &str, id: &str) -> Result<Option<QueryAnswer>> {
        let request = self.logs().get_query_results().query_id(id);
        let answer = self.note(
            "logs:GetQueryResults",
            &format!("the log group {group}"),
            request.send().boxed().await,
        )?;
        match answer.status {
            Some(QueryStatus::Scheduled | QueryStatus::Running) => Ok(None),
            Some(QueryStatus::Complete) => {
                let row = |fields: Vec<ResultField>| {
                    fields
                        .into_iter()
                        .filter_map(|field| Some((field.field?, field.value?)))
                        .collect()
                };
                Ok(Some(QueryAnswer {
                    rows: answer.results.into_iter().flatten().map(row).collect(),
                    bytes_scanned: answer
                        .statistics
                        .map_or(0, |statistics| statistics.bytes_scanned as u64),
                }))
            }
            _ => Err(ErrorKind::Refused.error(
                "The Logs Insights query failed.",
                "Try a shorter time range.",
            )),
        }
    }

    /// A failure shows on the Status page. The query then ends by itself, within an hour.
    pub async fn stop_query(&self, group: &str, id: &str) {
        let answer = self.logs().stop_query().query_id(id).send().boxed().await;
        let _ = self.note("logs:StopQuery", &format!("the log group {group}"), answer);
    }
}
