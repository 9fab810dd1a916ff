use std::{collections::HashMap, time::Duration};

use aws_sdk_cloudwatchlogs::types::QueryStatus;
use futures::FutureExt;
use model::{ErrorKind, Result};

use super::{Aws, timeouts};

pub(crate) struct Event {
    pub at: i64,
    pub stream: String,
    pub message: String,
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

    /// One page of `from..to`, oldest first, and the next page's token. A page can be empty and not the last.
    pub async fn log_page(
        &self,
        group: &str,
        (from, to): (i64, i64),
        token: Option<String>,
    ) -> Result<(Vec<Event>, Option<String>)> {
        let request = self
            .logs()
            .filter_log_events()
            .log_group_name(group)
            .start_time(from)
            .end_time(to - 1);
        let call = async {
            self.note(
                "logs:FilterLogEvents",
                &format!("the log group {group}"),
                request.set_next_token(token).send().boxed().await,
            )
        };
        let page = self.log_pace.call(call).await?;
        let events = page.events.into_iter().flatten();
        let events = events.filter_map(|e| {
            Some(Event {
                at: e.timestamp?,
                stream: e.log_stream_name?,
                message: e.message?,
            })
        });
        Ok((events.collect(), page.next_token))
    }

    /// Runs a Logs Insights query whose answer is one row of numbers. Also gives the bytes scanned.
    pub async fn insights(
        &self,
        group: &str,
        (from, to): (i64, i64),
        query: &str,
    ) -> Result<(HashMap<String, f64>, u64)> {
        let request = self
            .logs()
            .start_query()
            .log_group_name(group)
            .start_time(from / 1000)
            .end_time(to / 1000);
        let id = self
            .note(
                "logs:StartQuery",
                &format!("the log group {group}"),
                request.query_string(query).send().boxed().await,
            )?
            .query_id;
        for _ in 0..120 {
            let answer = self.note(
                "logs:GetQueryResults",
                group,
                self.logs()
                    .get_query_results()
                    .set_query_id(id.clone())
                    .send()
                    .boxed()
                    .await,
            )?;
            match answer.status {
                Some(QueryStatus::Scheduled | QueryStatus::Running) => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                Some(QueryStatus::Complete) => {
                    let row = answer.results.into_iter().flatten().take(1).flatten();
                    let numbers = row
                        .filter_map(|field| Some((field.field?, field.value?.parse().ok()?)))
                        .collect();
                    return Ok((
                        numbers,
                        answer.statistics.map_or(0, |s| s.bytes_scanned as u64),
                    ));
                }
                _ => break,
            }
        }
        Err(ErrorKind::Refused.error(
            "The Logs Insights query failed, or took over two minutes.",
            "Try a shorter time range.",
        ))
    }
}
