//! Logs Insights, which bills by the bytes that it scans, and goes on with a query until it is stopped.

use std::{sync::Arc, time::Duration};

use evidence::Span;
use model::{ErrorKind, Result};
use tokio_util::sync::CancellationToken;

use crate::{
    Engine,
    aws::{Aws, Event, LogPage, QueryAnswer},
};

const LONGEST: Duration = Duration::from_secs(120);
const MOST_ROWS: usize = 10_000;

async fn answer(aws: &Aws, group: &str, id: &str) -> Result<QueryAnswer> {
    let mut pause = Duration::from_millis(250);
    loop {
        if let Some(answer) = aws.query_answer(group, id).await? {
            return Ok(answer);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

/// Stops the query unless it is answered.
async fn run(
    aws: Arc<Aws>,
    group: String,
    span: Span,
    query: String,
    abandoned: CancellationToken,
) -> Result<QueryAnswer> {
    let id = aws.start_query(&group, span, &query).await?;
    let waited = abandoned
        .run_until_cancelled(tokio::time::timeout(LONGEST, answer(&aws, &group, &id)))
        .await;
    let gave_up = || {
        ErrorKind::Refused.error(
            "The Logs Insights query was stopped, or took over two minutes.",
            "Try a shorter time range.",
        )
    };
    let result = waited
        .and_then(Result::ok)
        .unwrap_or_else(|| Err(gave_up()));
    if result.is_err() {
        aws.stop_query(&group, &id).await;
    }
    result
}

fn event(mut row: std::collections::HashMap<String, String>) -> Option<Event> {
    let at = chrono::NaiveDateTime::parse_from_str(row.get("@timestamp")?, "%Y-%m-%d %H:%M:%S%.f")
        .ok()?;
    Some(Event {
        at: at.and_utc().timestamp_millis(),
        stream: row.remove("@logStream").unwrap_or_default(),
        message: row.remove("@message")?,
    })
}

impl Engine {
    /// The query is stopped if the caller goes away, or the engine stops.
    pub(super) async fn ask_insights(
        &self,
        aws: &Arc<Aws>,
        group: &str,
        span: Span,
        query: String,
    ) -> Result<QueryAnswer> {
        let abandoned = self.stopping.child_token();
        let _stops_when_dropped = abandoned.clone().drop_guard();
        crate::joined(
            self.holders
                .spawn(run(aws.clone(), group.into(), span, query, abandoned))
                .await,
        )
        .await
    }

    /// As [`Aws::log_page`], and the bytes scanned. Insights has no pages, so a token is the time to go on from.
    pub(super) async fn insights_page(
        &self,
        aws: &Arc<Aws>,
        group: &str,
        span: Span,
        token: Option<String>,
    ) -> Result<(LogPage, u64)> {
        let span = Span::new(
            token
                .and_then(|from| from.parse().ok())
                .unwrap_or(span.from),
            span.to,
        );
        let query = format!(
            "fields @timestamp, @logStream, @message | sort @timestamp asc | limit {MOST_ROWS}"
        );
        let answer = self.ask_insights(aws, group, span, query).await?;
        let is_full = answer.rows.len() >= MOST_ROWS;
        let mut events: Vec<Event> = answer.rows.into_iter().filter_map(event).collect();
        events.sort_by_key(|event| event.at);
        // A query's range is in whole seconds, so the last second of a full answer is asked for again.
        let last_second = events
            .last()
            .filter(|_| is_full)
            .map(|last| last.at / 1000 * 1000);
        if last_second.is_some_and(|second| second <= span.from) {
            let message = format!(
                "{group} has more than 10,000 events in one second, which Logs Insights cannot list."
            );
            return Err(ErrorKind::TooLarge.error(message, "Log to a group of the Standard class."));
        }
        let next = last_second.filter(|second| *second < span.to);
        events.retain(|event| span.contains(event.at) && next.is_none_or(|next| event.at < next));
        Ok((
            LogPage {
                events,
                next: next.map(|from| from.to_string()),
            },
            answer.bytes_scanned,
        ))
    }
}
